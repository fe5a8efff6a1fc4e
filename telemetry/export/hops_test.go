package export_test

import (
	"context"
	"net/http/httptest"
	"os/exec"
	"strings"
	"testing"

	"go.opentelemetry.io/otel/baggage"
	"go.opentelemetry.io/otel/trace"

	"github.com/mayfly/mayfly/client"
	"github.com/mayfly/mayfly/internal/testkit"
	"github.com/mayfly/mayfly/internal/testkit/otlptest"
	"github.com/mayfly/mayfly/mcp"
	"github.com/mayfly/mayfly/telemetry"
	"github.com/mayfly/mayfly/telemetry/export"
	"github.com/mayfly/mayfly/transport"
)

func exporting(t *testing.T, r *otlptest.Receiver, service string) *telemetry.Options {
	r.Setenv(t, service)
	p, err := export.Start(t.Context(), nil)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = p.Shutdown(context.Background()) })
	return &telemetry.Options{TracerProvider: p.Tracer, MeterProvider: p.Meter}
}

// relay puts a Handler behind an HTTP endpoint, and returns a connection to that.
func relay(t *testing.T, next mcp.Handler, opts *telemetry.Options) mcp.Handler {
	endpoint, err := transport.NewHTTP(telemetry.Server(telemetry.Client(next, telemetry.Peer{}, opts), opts), nil)
	if err != nil {
		t.Fatal(err)
	}
	web := httptest.NewServer(endpoint)
	t.Cleanup(web.Close)
	conn, err := transport.Dial(web.URL+"/mcp", nil)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = conn.Close() })
	return conn
}

func TestOneTraceFromAClientToAStdioServer(t *testing.T) {
	binary := testkit.Build(t, "./internal/testkit/otlptest/tracedserver")
	for _, way := range []string{"direct", "through a relay that exports nothing", "through a traced relay"} {
		t.Run(way, func(t *testing.T) {
			r := otlptest.Start(t)
			child := transport.Spawn(transport.Command{Path: binary, Env: r.Env("child")}, nil)
			t.Cleanup(func() { _ = child.Close() })
			var conn mcp.Handler = child
			hops := [][2]string{{"agent", "client"}}
			switch way {
			case "through a relay that exports nothing":
				conn = relay(t, child, nil)
			case "through a traced relay":
				conn = relay(t, child, exporting(t, r, "relay"))
				hops = append(hops, [2]string{"relay", "server"}, [2]string{"relay", "client"})
			}
			hops = append(hops, [2]string{"child", "server"})

			bag, _ := baggage.Parse("tier=gold")
			state, _ := trace.ParseTraceState("vendor=7")
			root := trace.NewSpanContext(trace.SpanContextConfig{TraceID: trace.TraceID{1}, SpanID: trace.SpanID{2}, TraceFlags: trace.FlagsSampled, TraceState: state})
			ctx := baggage.ContextWithBaggage(trace.ContextWithSpanContext(t.Context(), root), bag)
			res, err := client.New(telemetry.Client(conn, telemetry.Peer{}, exporting(t, r, "agent")), nil).CallTool(ctx, "baggage", nil)
			if err != nil || res.Text() != "tier=gold" {
				t.Fatalf("got %v, %v", res, err)
			}
			parent := root.SpanID().String()
			for _, hop := range hops {
				span := r.Await(t, hop[0], hop[1], "tools/call baggage")
				if span.TraceID != root.TraceID().String() || span.ParentID != parent || span.TraceState != "vendor=7" {
					t.Errorf("want a child of %s, got %+v", parent, span)
				}
				parent = span.ID
			}
		})
	}
}

func TestTheWrappersLinkNoSDK(t *testing.T) {
	out, err := exec.Command("go", "list", "-deps", "..").Output()
	if err != nil {
		t.Fatal(err)
	}
	for _, heavy := range []string{"go.opentelemetry.io/otel/sdk", "google.golang.org/", "github.com/prometheus/"} {
		if strings.Contains(string(out), heavy) {
			t.Errorf("package telemetry imports %s", heavy)
		}
	}
}
