// Package telemetry wraps an [mcp.Handler] with traces, metrics and a log line
// for each call, by the OpenTelemetry semantic conventions for MCP (1.41).
//
// It links only the OpenTelemetry API. Package export sets up the SDK with
// OTLP and Prometheus, or bring providers of your own.
package telemetry

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"net/url"
	"strconv"
	"time"

	"go.opentelemetry.io/otel"
	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/metric"
	semconv "go.opentelemetry.io/otel/semconv/v1.41.0"
	"go.opentelemetry.io/otel/semconv/v1.41.0/mcpconv"
	"go.opentelemetry.io/otel/trace"
	"go.opentelemetry.io/otel/trace/noop"

	"github.com/mayfly/mayfly/internal/host"
	"github.com/mayfly/mayfly/internal/redact"
	"github.com/mayfly/mayfly/mcp"
)

const scope = "github.com/mayfly/mayfly/telemetry"

// Options configures a wrapper. Nil is the zero Options: OpenTelemetry's
// global providers, and no log.
type Options struct {
	// TracerProvider makes the spans; nil is the global one. With
	// [noop.TracerProvider], tracing costs nothing.
	TracerProvider trace.TracerProvider
	// MeterProvider records the durations; nil is the global one.
	MeterProvider metric.MeterProvider
	// Logger, if set, gets a line for each call that is served. See [NewLog].
	Logger *slog.Logger
	// Feed, if set, gets each call that is served.
	Feed *Feed
	// Arguments adds a call's arguments, masked and shortened, to its log line and span.
	Arguments bool
	// Mask removes secrets from all text that is recorded. Nil removes what
	// looks like a credential: bearer tokens, and passwords and queries in URLs.
	Mask func(string) string
}

// A Peer is the server that a dialled Handler reaches.
type Peer struct {
	Name string // recorded as mayfly.server, if set
	URL  string // empty for a child process; only its host and port are recorded
}

// Server wraps a Handler that is being served. The trace context and baggage
// of a request's _meta are in the context that next gets, and the request that
// next gets names the new span as its parent, so it can be forwarded as it is.
//
// The result is an [mcp.Preparer] that asks next.
func Server(next mcp.Handler, opts *Options) mcp.Handler {
	return newWrapper(next, trace.SpanKindServer, opts, nil)
}

// Client wraps a dialled Handler, and sends the context's span and baggage in
// each request's _meta. Those that a request already carries are left as they
// are, unless there is a new span to name as the parent.
//
// The result is an [mcp.Preparer] that asks next.
func Client(next mcp.Handler, peer Peer, opts *Options) mcp.Handler {
	return newWrapper(next, trace.SpanKindClient, opts, peer.attributes())
}

func (p Peer) attributes() []attribute.KeyValue {
	var attrs []attribute.KeyValue
	if p.Name != "" {
		attrs = append(attrs, serverKey.String(p.Name))
	}
	if p.URL == "" {
		return append(attrs, semconv.NetworkTransportPipe)
	}
	attrs = append(attrs, semconv.NetworkTransportTCP, semconv.NetworkProtocolName("http"))
	if u, err := url.Parse(p.URL); err == nil {
		attrs = append(attrs, semconv.ServerAddress(u.Hostname()))
		if port, err := strconv.Atoi(cmp.Or(u.Port(), map[string]string{"http": "80", "https": "443"}[u.Scheme])); err == nil {
			attrs = append(attrs, semconv.ServerPort(port))
		}
	}
	return attrs
}

type wrapper struct {
	Options
	next   mcp.Handler
	kind   trace.SpanKind
	tracer trace.Tracer // nil when nothing is traced
	meter  *meter
}

func newWrapper(next mcp.Handler, kind trace.SpanKind, opts *Options, fixed []attribute.KeyValue) *wrapper {
	w := &wrapper{Options: *cmp.Or(opts, &Options{}), next: next, kind: kind}
	if w.Mask == nil {
		w.Mask = new(redact.Masker).Mask
	}
	if w.TracerProvider == nil {
		w.TracerProvider = otel.GetTracerProvider()
	}
	if w.MeterProvider == nil {
		w.MeterProvider = otel.GetMeterProvider()
	}
	if _, off := w.TracerProvider.(noop.TracerProvider); !off {
		w.tracer = w.TracerProvider.Tracer(scope, trace.WithInstrumentationVersion(host.Version()), trace.WithSchemaURL(semconv.SchemaURL))
	}
	var about instrument = mcpconv.ServerOperationDuration{}
	if kind == trace.SpanKindClient {
		about, w.Logger, w.Feed = mcpconv.ClientOperationDuration{}, nil, nil
	}
	w.meter = newMeter(w.MeterProvider, about, fixed, w.name)
	return w
}

// PrepareArguments implements [mcp.Preparer].
func (w *wrapper) PrepareArguments(tool string) mcp.ArgumentDecoder {
	if p, ok := w.next.(mcp.Preparer); ok {
		return p.PrepareArguments(tool)
	}
	return nil
}

var errPanicked = errors.New("the handler panicked")

// ServeMCP implements [mcp.Handler].
func (w *wrapper) ServeMCP(ctx context.Context, req *mcp.Request) (res mcp.Result, err error) {
	began := time.Now()
	ctx, sent, span := w.propagate(ctx, req)
	if w.kind == trace.SpanKindServer {
		ctx = &routing{Context: ctx}
	}
	err = errPanicked // unless next returns
	defer func() { w.finish(ctx, req, span, began, &res, err) }()
	return w.next.ServeMCP(ctx, sent)
}

func (w *wrapper) finish(ctx context.Context, req *mcp.Request, span trace.Span, began time.Time, res *mcp.Result, err error) {
	took := time.Since(began)
	outcome, code := classify(ctx, req, res, err)
	to := routeOf(ctx)
	if w.kind == trace.SpanKindClient {
		to = to.onward(req)
	}
	series := w.meter.record(ctx, w.labels(req, to, outcome, code), took)
	if span != nil {
		w.end(span, req, series, err)
	}
	if w.Logger == nil && w.Feed == nil {
		return
	}
	call := w.describe(ctx, req, to, err)
	call.Ended, call.Duration, call.Outcome, call.Code = began.Add(took), took, outcome, code
	if w.Feed != nil {
		w.Feed.Add(call)
	}
	if w.Logger != nil {
		w.log(ctx, &call, req)
	}
}
