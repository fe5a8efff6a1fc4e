package telemetry_test

import (
	"context"
	"maps"
	"strings"
	"testing"

	"go.opentelemetry.io/otel/baggage"
	"go.opentelemetry.io/otel/codes"
	sdktrace "go.opentelemetry.io/otel/sdk/trace"
	"go.opentelemetry.io/otel/sdk/trace/tracetest"
	"go.opentelemetry.io/otel/trace"
	"go.opentelemetry.io/otel/trace/noop"

	"github.com/mayfly/mayfly/mcp"
	"github.com/mayfly/mayfly/telemetry"
)

const traceID, spanID = "0af7651916cd43dd8448eb211c80319c", "00f067aa0ba902b7"

var incoming = mcp.Object{
	{Name: "traceparent", Value: mcp.Quote("00-" + traceID + "-" + spanID + "-01")},
	{Name: "tracestate", Value: mcp.Quote("b=2, a=1")},
	{Name: "baggage", Value: mcp.Quote("tier = gold%20star")},
}

// hop serves req and dials onward, with req itself or with a new request, and returns the _meta that was sent.
func hop(ctx context.Context, provider trace.TracerProvider, req *mcp.Request, forward bool) (sent mcp.Object) {
	opts := &telemetry.Options{TracerProvider: provider}
	upstream := telemetry.Client(mcp.HandlerFunc(func(_ context.Context, req *mcp.Request) (mcp.Result, error) {
		sent = req.Meta.Extra
		return mcp.Result{}, nil
	}), telemetry.Peer{URL: "https://user:planted@example.com/mcp?key=planted"}, opts)
	_, _ = telemetry.Server(mcp.HandlerFunc(func(ctx context.Context, req *mcp.Request) (mcp.Result, error) {
		if !forward {
			req = call("other")
		}
		return upstream.ServeMCP(ctx, req)
	}), opts).ServeMCP(ctx, req)
	return sent
}

func with(meta mcp.Object) *mcp.Request {
	req := call("forecast")
	req.Meta.Extra = meta
	return req
}

func recording() (*sdktrace.TracerProvider, *tracetest.SpanRecorder) {
	spans := tracetest.NewSpanRecorder()
	return sdktrace.NewTracerProvider(sdktrace.WithSpanProcessor(spans)), spans
}

func attributes(span sdktrace.ReadOnlySpan) map[string]string {
	attrs := map[string]string{}
	for _, a := range span.Attributes() {
		attrs[string(a.Key)] = a.Value.String()
	}
	return attrs
}

func TestContextPassesIntactWithoutAnExporter(t *testing.T) {
	malformed := mcp.Object{{Name: "traceparent", Value: mcp.Raw("7")}, {Name: "baggage", Value: mcp.Quote("=,=")}}
	for _, provider := range []trace.TracerProvider{nil, noop.NewTracerProvider()} {
		for _, meta := range []mcp.Object{incoming, malformed, nil} {
			if got := hop(t.Context(), provider, with(meta), true).Raw(); string(got) != string(meta.Raw()) {
				t.Errorf("%s became %s", meta.Raw(), got)
			}
		}
		got := hop(t.Context(), provider, with(incoming), false)
		if got.Text("traceparent") != incoming.Text("traceparent") || got.Text("tracestate") != "b=2,a=1" || got.Text("baggage") != "tier=gold%20star" {
			t.Errorf("a tool's own request carried %s", got.Raw())
		}
	}
}

func TestSpansChainByTheConventions(t *testing.T) {
	provider, recorder := recording()
	req := with(incoming)
	sent := hop(t.Context(), provider, req, true)
	client, server := recorder.Ended()[0], recorder.Ended()[1]
	if server.Parent().SpanID().String() != spanID || client.Parent().SpanID() != server.SpanContext().SpanID() ||
		sent.Text("traceparent") != "00-"+traceID+"-"+client.SpanContext().SpanID().String()+"-01" {
		t.Errorf("broken chain: sent %s", sent.Raw())
	}
	if sent.Text("tracestate") != "b=2,a=1" || sent.Text("baggage") != incoming.Text("baggage") || !strings.Contains(req.Meta.Extra.Text("traceparent"), spanID) {
		t.Errorf("sent %s, and left the request as %s", sent.Raw(), req.Meta.Extra.Raw())
	}
	shared := map[string]string{
		"mcp.method.name": "tools/call", "mcp.protocol.version": mcp.Version, "gen_ai.tool.name": "forecast", "gen_ai.operation.name": "execute_tool",
	}
	for span, want := range map[sdktrace.ReadOnlySpan]map[string]string{
		server: {"jsonrpc.request.id": "7"},
		client: {"server.address": "example.com", "server.port": "443", "network.transport": "tcp", "network.protocol.name": "http"},
	} {
		maps.Copy(want, shared)
		if got := attributes(span); !maps.Equal(got, want) || span.Name() != "tools/call forecast" {
			t.Errorf("%s span %q has %v", span.SpanKind(), span.Name(), got)
		}
	}
}

func TestTheTransportsSpanIsLinkedNotTheParent(t *testing.T) {
	provider, recorder := recording()
	ctx, http := provider.Tracer("http").Start(t.Context(), "POST")
	hop(ctx, provider, with(incoming), true)
	server := recorder.Ended()[1]
	if server.SpanContext().TraceID().String() != traceID || len(server.Links()) != 1 || !server.Links()[0].SpanContext.Equal(http.SpanContext()) {
		t.Errorf("trace %s, links %v", server.SpanContext().TraceID(), server.Links())
	}
}

func TestARequestThatIsForwardedUnwrappedStaysInTheTrace(t *testing.T) {
	provider, _ := recording()
	req := with(incoming.Without("traceparent"))
	req.SetPreparedArguments("prepared")
	_, _ = telemetry.Server(mcp.HandlerFunc(func(ctx context.Context, req *mcp.Request) (mcp.Result, error) {
		own := trace.SpanContextFromContext(ctx)
		if meta := req.Meta.Extra; !own.IsValid() || !strings.Contains(meta.Text("traceparent"), own.SpanID().String()) || meta.Get("tracestate") != nil {
			t.Errorf("_meta is %s", meta.Raw())
		}
		if req.PreparedArguments() != "prepared" || baggage.FromContext(ctx).Member("tier").Value() != "gold star" {
			t.Error("the prepared arguments or the baggage were lost")
		}
		return mcp.Result{}, nil
	}), &telemetry.Options{TracerProvider: provider}).ServeMCP(t.Context(), req)
}

func TestAFailedSpanHasExactValuesButNoSecrets(t *testing.T) {
	provider, recorder := recording()
	h := telemetry.Server(answering(mcp.Result{}, mcp.Errorf(4711, "refused Bearer planted")), &telemetry.Options{TracerProvider: provider})
	_, _ = h.ServeMCP(t.Context(), &mcp.Request{Method: mcp.MethodReadResource, Name: "https://h/a?sig=planted"})
	span := recorder.Ended()[0]
	want := map[string]string{
		"mcp.method.name": "resources/read", "mcp.resource.uri": "https://h/a?sig=***", "error.type": "4711", "rpc.response.status_code": "4711",
	}
	if got := attributes(span); !maps.Equal(got, want) || span.Name() != "resources/read" ||
		span.Status() != (sdktrace.Status{Code: codes.Error, Description: "refused Bearer ***"}) {
		t.Errorf("%q has %v and %v", span.Name(), got, span.Status())
	}
}
