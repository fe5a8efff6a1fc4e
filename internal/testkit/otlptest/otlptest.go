// Package otlptest is an OTLP receiver on loopback, over HTTP and gRPC, for tests.
package otlptest

import (
	"context"
	"encoding/hex"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync"
	"testing"

	metricsv1 "go.opentelemetry.io/proto/otlp/collector/metrics/v1"
	tracev1 "go.opentelemetry.io/proto/otlp/collector/trace/v1"
	commonv1 "go.opentelemetry.io/proto/otlp/common/v1"
	"google.golang.org/grpc"
	"google.golang.org/protobuf/proto"

	"github.com/mayfly/mayfly/internal/testkit"
)

// A Receiver collects what is exported to it until its test ends.
type Receiver struct {
	URL     string // for http/protobuf
	GRPCURL string

	mu      sync.Mutex
	spans   []Span
	metrics []string
	raw     strings.Builder
}

// A Span is a span as it was received. Ids are in hex.
type Span struct {
	Service, Name         string
	Kind                  string // "client", "server", "internal"...
	TraceID, ID, ParentID string
	TraceState            string
	Attributes            map[string]string // those that are strings
	Failed                bool
}

// Start returns a listening Receiver.
func Start(t testing.TB) *Receiver {
	t.Helper()
	r := new(Receiver)
	mux := http.NewServeMux()
	mux.Handle("POST /v1/traces", overHTTP(traces{r: r}.Export))
	mux.Handle("POST /v1/metrics", overHTTP(metrics{r: r}.Export))
	web := httptest.NewServer(mux)
	t.Cleanup(web.Close)

	l, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	rpc := grpc.NewServer()
	tracev1.RegisterTraceServiceServer(rpc, traces{r: r})
	metricsv1.RegisterMetricsServiceServer(rpc, metrics{r: r})
	go func() { _ = rpc.Serve(l) }() // ends with Stop
	t.Cleanup(rpc.Stop)
	r.URL, r.GRPCURL = web.URL, "http://"+l.Addr().String()
	return r
}

// Env returns the variables that make a program export to r, promptly, as the named service.
func (r *Receiver) Env(service string) []string {
	return []string{
		"OTEL_EXPORTER_OTLP_ENDPOINT=" + r.URL, "OTEL_EXPORTER_OTLP_PROTOCOL=http/protobuf", "OTEL_SERVICE_NAME=" + service,
		"OTEL_BSP_SCHEDULE_DELAY=20", "OTEL_METRIC_EXPORT_INTERVAL=200",
	}
}

// Setenv sets [Receiver.Env] in this process until the test ends.
func (r *Receiver) Setenv(t testing.TB, service string) {
	for _, pair := range r.Env(service) {
		name, value, _ := strings.Cut(pair, "=")
		t.Setenv(name, value)
	}
}

// Spans returns the spans so far.
func (r *Receiver) Spans() []Span {
	r.mu.Lock()
	defer r.mu.Unlock()
	return slices.Clone(r.spans)
}

// Await returns the first span of a service with a kind and a name, waiting for it if need be.
func (r *Receiver) Await(t testing.TB, service, kind, name string) (span Span) {
	t.Helper()
	testkit.Eventually(t, service+" exports the "+kind+" span "+name, func() bool {
		return slices.ContainsFunc(r.Spans(), func(s Span) bool {
			span = s
			return s.Service == service && s.Kind == kind && s.Name == name
		})
	})
	return span
}

// Metrics returns the names of the metrics so far.
func (r *Receiver) Metrics() []string {
	r.mu.Lock()
	defer r.mu.Unlock()
	return slices.Clone(r.metrics)
}

// Raw returns every message so far as protobuf, in which strings stand as they are: for searching.
func (r *Receiver) Raw() string {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.raw.String()
}

func (r *Receiver) keep(m proto.Message) error {
	data, err := proto.Marshal(m)
	r.raw.Write(data)
	return err
}

func overHTTP[T any, Request interface {
	*T
	proto.Message
}, Response any](export func(context.Context, Request) (Response, error)) http.HandlerFunc {
	return func(w http.ResponseWriter, req *http.Request) {
		message := Request(new(T))
		body, err := io.ReadAll(req.Body)
		if err == nil {
			err = proto.Unmarshal(body, message)
		}
		if err == nil {
			_, err = export(req.Context(), message)
		}
		if err != nil {
			http.Error(w, err.Error(), http.StatusBadRequest)
			return
		}
		w.Header().Set("Content-Type", "application/x-protobuf")
	}
}

type traces struct {
	tracev1.UnimplementedTraceServiceServer
	r *Receiver
}

func (t traces) Export(_ context.Context, req *tracev1.ExportTraceServiceRequest) (*tracev1.ExportTraceServiceResponse, error) {
	t.r.mu.Lock()
	defer t.r.mu.Unlock()
	for _, resource := range req.GetResourceSpans() {
		service := texts(resource.GetResource().GetAttributes())["service.name"]
		for _, scope := range resource.GetScopeSpans() {
			for _, s := range scope.GetSpans() {
				t.r.spans = append(t.r.spans, Span{
					Service: service, Name: s.GetName(), Kind: strings.ToLower(strings.TrimPrefix(s.GetKind().String(), "SPAN_KIND_")),
					TraceID: hex.EncodeToString(s.GetTraceId()), ID: hex.EncodeToString(s.GetSpanId()), ParentID: hex.EncodeToString(s.GetParentSpanId()),
					TraceState: s.GetTraceState(), Attributes: texts(s.GetAttributes()), Failed: s.GetStatus().GetCode().String() == "STATUS_CODE_ERROR",
				})
			}
		}
	}
	return &tracev1.ExportTraceServiceResponse{}, t.r.keep(req)
}

type metrics struct {
	metricsv1.UnimplementedMetricsServiceServer
	r *Receiver
}

func (m metrics) Export(_ context.Context, req *metricsv1.ExportMetricsServiceRequest) (*metricsv1.ExportMetricsServiceResponse, error) {
	m.r.mu.Lock()
	defer m.r.mu.Unlock()
	for _, resource := range req.GetResourceMetrics() {
		for _, scope := range resource.GetScopeMetrics() {
			for _, metric := range scope.GetMetrics() {
				if !slices.Contains(m.r.metrics, metric.GetName()) {
					m.r.metrics = append(m.r.metrics, metric.GetName())
				}
			}
		}
	}
	return &metricsv1.ExportMetricsServiceResponse{}, m.r.keep(req)
}

func texts(attrs []*commonv1.KeyValue) map[string]string {
	values := map[string]string{}
	for _, a := range attrs {
		values[a.GetKey()] = a.GetValue().GetStringValue()
	}
	return values
}
