package telemetry

import (
	"context"
	"slices"
	"strconv"
	"sync"
	"time"

	"go.opentelemetry.io/otel"
	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/metric"
	semconv "go.opentelemetry.io/otel/semconv/v1.41.0"

	"github.com/mayfly/mayfly/internal/host"
	"github.com/mayfly/mayfly/mcp"
)

const (
	// other replaces a value that a client or an upstream could vary at will.
	other = "_OTHER"
	// serverKey names the upstream.
	serverKey attribute.Key = "mayfly.server"

	maxSeries  = 4096 // past this many, new series go without a name
	maxLearned = 512  // names that are taken as listed because a call succeeded
)

var (
	knownMethods = []string{
		mcp.MethodCallTool, mcp.MethodListTools, mcp.MethodDiscover, mcp.MethodReadResource, mcp.MethodGetPrompt,
		mcp.MethodListPrompts, mcp.MethodListResources, mcp.MethodListResourceTemplates, mcp.MethodComplete,
		mcp.MethodListen, mcp.MethodGetTask, mcp.MethodUpdateTask, mcp.MethodCancelTask,
	}
	// A request that is about to be dialled may have no version yet.
	knownVersions = []string{mcp.Version, "2025-11-25", "2025-06-18", "2025-03-26", "2024-11-05", ""}
	knownCodes    = []mcp.Code{
		mcp.CodeParse, mcp.CodeInvalidRequest, mcp.CodeMethodNotFound, mcp.CodeInvalidParams, mcp.CodeInternal,
		mcp.CodeHeaderMismatch, mcp.CodeMissingCapability, mcp.CodeUnsupportedVersion,
		mcp.CodeUnavailable, mcp.CodeOutcomeUnknown, mcp.CodeOverloaded, mcp.CodeForbidden,
	}
	// The conventions' buckets, in seconds, after two for calls that never leave the host.
	buckets = []float64{0.001, 0.005, 0.01, 0.02, 0.05, 0.1, 0.2, 0.5, 1, 2, 5, 10, 30, 60, 120, 300}
)

// labels identifies a series. Every field is drawn from a bounded set.
type labels struct {
	method, version, server, name, errorType string
}

func oneOf(known []string, s string) string {
	if slices.Contains(known, s) {
		return s
	}
	return other
}

func (w *wrapper) labels(req *mcp.Request, to route, outcome Outcome, code mcp.Code) labels {
	l := labels{method: oneOf(knownMethods, req.Method), version: oneOf(knownVersions, req.Meta.ProtocolVersion), server: to.server}
	switch {
	case outcome == OutcomeError && slices.Contains(knownCodes, code):
		l.errorType = strconv.FormatInt(int64(code), 10)
	case outcome == OutcomeError:
		l.errorType = other
	case outcome.Failed() || outcome == OutcomeCancelled:
		l.errorType = string(outcome)
	}
	switch {
	case req.Method != mcp.MethodCallTool && req.Method != mcp.MethodGetPrompt:
	case to.told && to.listed:
		l.name = to.name
	case !to.told && w.isListed(req, l.errorType == ""):
		l.name = req.Name
	default:
		l.name = other
	}
	return l
}

// isListed judges a name that nobody vouched for. A tool error proves nothing:
// many servers answer an unknown name with one.
func (w *wrapper) isListed(req *mcp.Request, succeeded bool) bool {
	if req.Method == mcp.MethodCallTool && w.PrepareArguments(req.Name) != nil {
		return true
	}
	m, key := w.meter, [2]string{req.Method, req.Name}
	m.mu.RLock()
	learned, room := m.learned[key], len(m.learned) < maxLearned
	m.mu.RUnlock()
	if learned || !room || !succeeded || len(req.Name) > maxName {
		return learned
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	if len(m.learned) < maxLearned {
		m.learned[key] = true
	}
	return m.learned[key]
}

// An instrument describes one of the conventions' metrics.
type instrument interface {
	Name() string
	Unit() string
	Description() string
}

// A meter records durations. It keeps each series' attributes, which cost
// more to build than to record.
type meter struct {
	histogram metric.Float64Histogram
	fixed     []attribute.KeyValue
	clean     func(string) string

	mu      sync.RWMutex
	series  map[labels]*series
	learned map[[2]string]bool
}

type series struct {
	labels  labels
	attrs   []attribute.KeyValue
	options []metric.RecordOption
}

func newMeter(provider metric.MeterProvider, about instrument, fixed []attribute.KeyValue, clean func(string) string) *meter {
	histogram, err := provider.Meter(scope, metric.WithInstrumentationVersion(host.Version()), metric.WithSchemaURL(semconv.SchemaURL)).
		Float64Histogram(about.Name(), metric.WithUnit(about.Unit()), metric.WithDescription(about.Description()),
			metric.WithExplicitBucketBoundaries(buckets...))
	if err != nil {
		otel.Handle(err) // the instrument still works
	}
	return &meter{histogram: histogram, fixed: fixed, clean: clean, series: map[labels]*series{}, learned: map[[2]string]bool{}}
}

func (m *meter) record(ctx context.Context, l labels, took time.Duration) *series {
	s := m.seriesFor(l)
	m.histogram.Record(ctx, took.Seconds(), s.options...)
	return s
}

func (m *meter) seriesFor(l labels) *series {
	m.mu.RLock()
	s, full := m.series[l], len(m.series) >= maxSeries
	m.mu.RUnlock()
	if s != nil {
		return s
	}
	if full && l.name != "" && l.name != other {
		l.name = other
		return m.seriesFor(l)
	}
	s = &series{labels: l, attrs: m.attributes(l)}
	s.options = []metric.RecordOption{metric.WithAttributes(s.attrs...)}
	m.mu.Lock()
	defer m.mu.Unlock()
	if len(m.series) < 2*maxSeries {
		m.series[l] = s
	}
	return s
}

func (m *meter) attributes(l labels) []attribute.KeyValue {
	attrs := slices.Clone(m.fixed)
	add := func(key attribute.Key, value string) {
		if value != "" {
			attrs = append(attrs, key.String(m.clean(value)))
		}
	}
	add(semconv.McpMethodNameKey, l.method)
	add(semconv.McpProtocolVersionKey, l.version)
	add(semconv.ErrorTypeKey, l.errorType)
	add(serverKey, l.server)
	add(nameAttribute(l.method), l.name)
	if l.method == mcp.MethodCallTool {
		attrs = append(attrs, semconv.GenAIOperationNameExecuteTool)
	}
	if _, err := strconv.Atoi(l.errorType); err == nil || l.errorType == other {
		add(semconv.RPCResponseStatusCodeKey, l.errorType)
	}
	return attrs
}

// nameAttribute returns the attribute for a method's name, or "" if it has none.
func nameAttribute(method string) attribute.Key {
	switch method {
	case mcp.MethodCallTool:
		return semconv.GenAIToolNameKey
	case mcp.MethodGetPrompt:
		return semconv.GenAIPromptNameKey
	case mcp.MethodReadResource:
		return semconv.McpResourceURIKey
	}
	return ""
}
