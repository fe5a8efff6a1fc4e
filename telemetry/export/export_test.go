package export_test

import (
	"context"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"os"
	"slices"
	"strings"
	"testing"

	"go.opentelemetry.io/otel/trace/noop"

	"github.com/mayfly/mayfly/internal/testkit"
	"github.com/mayfly/mayfly/internal/testkit/otlptest"
	"github.com/mayfly/mayfly/mcp"
	"github.com/mayfly/mayfly/telemetry"
	"github.com/mayfly/mayfly/telemetry/export"
)

// TestMain keeps the tests from exporting to the developer's own collector.
func TestMain(m *testing.M) {
	for _, pair := range os.Environ() {
		if name, _, _ := strings.Cut(pair, "="); strings.HasPrefix(name, "OTEL_") {
			os.Unsetenv(name)
		}
	}
	m.Run()
}

func setenv(t *testing.T, pairs ...string) {
	for _, pair := range pairs {
		name, value, _ := strings.Cut(pair, "=")
		t.Setenv(name, value)
	}
}

// serveOnce starts the SDK, serves one call with it, and returns its Prometheus page after shutting it down.
func serveOnce(t *testing.T, log *slog.Logger) (p *export.Providers, page string) {
	t.Helper()
	p, err := export.Start(t.Context(), &export.Options{Service: "shop", Logger: log})
	if err != nil {
		t.Fatal(err)
	}
	h := telemetry.Server(mcp.HandlerFunc(func(ctx context.Context, req *mcp.Request) (mcp.Result, error) {
		telemetry.Routed(ctx, "till", req.Name, true)
		return mcp.Result{}, mcp.Errorf(mcp.CodeUnavailable, "https://user:planted@h/?key=planted refused \xff")
	}), &telemetry.Options{TracerProvider: p.Tracer, MeterProvider: p.Meter, Arguments: true})
	_, _ = h.ServeMCP(t.Context(), &mcp.Request{Method: mcp.MethodCallTool, Name: "pay", Arguments: mcp.Raw(`{"token":"planted"}`)})
	scrape := httptest.NewRecorder()
	p.Prometheus.ServeHTTP(scrape, httptest.NewRequest(http.MethodGet, "/metrics", nil))
	if err := p.Shutdown(t.Context()); err != nil {
		t.Fatal(err)
	}
	return p, scrape.Body.String()
}

func TestWithoutAnEndpointThereIsOnlyPrometheus(t *testing.T) {
	p, page := serveOnce(t, nil)
	if _, off := p.Tracer.(noop.TracerProvider); !off {
		t.Errorf("tracing is on: %T", p.Tracer)
	}
	for _, want := range []string{
		`mcp_server_operation_duration_seconds_count{error_type="-31000",gen_ai_operation_name="execute_tool",gen_ai_tool_name="pay",` +
			`mayfly_server="till",mcp_method_name="tools/call",rpc_response_status_code="-31000"} 1`,
		`service_name="shop"`, "go_goroutines",
	} {
		if !strings.Contains(page, want) {
			t.Errorf("no %s in:\n%s", want, page)
		}
	}
}

func TestBothProtocolsDeliverBothSignalsWithoutSecrets(t *testing.T) {
	for _, protocol := range []string{"http/protobuf", "grpc"} {
		t.Run(protocol, func(t *testing.T) {
			r := otlptest.Start(t)
			endpoint := map[string]string{"http/protobuf": r.URL, "grpc": r.GRPCURL}[protocol]
			setenv(t, "OTEL_EXPORTER_OTLP_PROTOCOL="+protocol, "OTEL_EXPORTER_OTLP_ENDPOINT="+endpoint, "OTEL_SERVICE_NAME=renamed")
			_, page := serveOnce(t, nil)
			if span := r.Await(t, "renamed", "server", "tools/call pay"); !span.Failed || span.Attributes["gen_ai.tool.call.arguments"] != `{"token":"***"}` {
				t.Errorf("got %+v", span)
			}
			if !slices.Contains(r.Metrics(), "mcp.server.operation.duration") || strings.Contains(r.Raw()+page, "planted") {
				t.Errorf("metrics %v; or a secret was exported", r.Metrics())
			}
		})
	}
}

func TestEachSignalCanBeSwitchedOff(t *testing.T) {
	for variable, want := range map[string][2]int{
		"OTEL_SDK_DISABLED=TRUE": {0, 0}, "OTEL_TRACES_EXPORTER=none": {0, 1}, "OTEL_METRICS_EXPORTER=prometheus": {1, 0}, "OTEL_TRACES_SAMPLER=always_off": {0, 1},
	} {
		t.Run(variable, func(t *testing.T) {
			r := otlptest.Start(t)
			setenv(t, "OTEL_EXPORTER_OTLP_ENDPOINT="+r.URL, variable)
			serveOnce(t, nil)
			if got := [2]int{len(r.Spans()), len(r.Metrics())}; got != want {
				t.Errorf("spans and metrics: %v, want %v", got, want)
			}
		})
	}
}

func TestAFailedExportIsLoggedMasked(t *testing.T) {
	collector := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		http.Error(w, "refused "+r.Header.Get("Authorization"), http.StatusUnauthorized)
	}))
	defer collector.Close()
	setenv(t, "OTEL_EXPORTER_OTLP_ENDPOINT="+collector.URL, "OTEL_EXPORTER_OTLP_HEADERS=Authorization=Bearer%20planted")
	var out testkit.Buffer
	log := telemetry.NewLog(&out, nil)
	serveOnce(t, log.Logger)
	if err := log.Flush(t.Context()); err != nil || strings.Count(out.String(), "refused Bearer ***") != 2 {
		t.Errorf("%v: %s", err, out.String())
	}
}
