package telemetry_test

import (
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"strings"
	"testing"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
	sdkmetric "go.opentelemetry.io/otel/sdk/metric"
	"go.opentelemetry.io/otel/sdk/metric/metricdata"
	"go.opentelemetry.io/otel/trace/noop"

	"github.com/mayfly/mayfly/internal/redact"
	"github.com/mayfly/mayfly/internal/testkit"
	"github.com/mayfly/mayfly/mcp"
	"github.com/mayfly/mayfly/telemetry"
)

func call(tool string) *mcp.Request {
	return &mcp.Request{
		ID: "7", Method: mcp.MethodCallTool, Name: tool, Arguments: mcp.Raw(`{"city":"Oslo","password":"planted"}`),
		Meta: mcp.RequestMeta{ProtocolVersion: mcp.Version},
	}
}

var toolError = mcp.Result{Members: mcp.Object{{Name: "isError", Value: mcp.Raw("true")}}}

func answering(res mcp.Result, err error) mcp.HandlerFunc {
	return func(context.Context, *mcp.Request) (mcp.Result, error) { return res, err }
}

// measured returns Options that record metrics, and a function that returns each series' count.
func measured(t testing.TB) (*telemetry.Options, func() map[string]uint64) {
	reader := sdkmetric.NewManualReader()
	provider := sdkmetric.NewMeterProvider(sdkmetric.WithReader(reader), sdkmetric.WithCardinalityLimit(0))
	return &telemetry.Options{MeterProvider: provider, TracerProvider: noop.NewTracerProvider()}, func() map[string]uint64 {
		var data metricdata.ResourceMetrics
		if err := reader.Collect(t.Context(), &data); err != nil {
			t.Fatal(err)
		}
		counts := map[string]uint64{}
		for _, m := range data.ScopeMetrics[0].Metrics {
			for _, p := range m.Data.(metricdata.Histogram[float64]).DataPoints {
				key := strings.Split(m.Name, ".")[1]
				for _, a := range p.Attributes.ToSlice() {
					if strings.Contains("error.type gen_ai.tool.name mayfly.server mcp.method.name mcp.protocol.version", string(a.Key)) {
						key += " " + a.Value.AsString()
					}
				}
				counts[key] += p.Count
			}
		}
		return counts
	}
}

func TestAClientCannotMultiplyLabels(t *testing.T) {
	opts, counts := measured(t)
	h := telemetry.Server(mcp.HandlerFunc(func(_ context.Context, req *mcp.Request) (mcp.Result, error) {
		switch {
		case req.Name == "real", req.Method == mcp.MethodReadResource:
			return mcp.Result{}, nil
		case req.Method == mcp.MethodCallTool:
			return toolError, nil // as many servers answer an unknown tool
		}
		return mcp.Result{}, mcp.Errorf(mcp.Code(len(req.Method)), "no")
	}), opts)
	for i := range 50 {
		made := strings.Repeat("x", i+1)
		for _, req := range []*mcp.Request{
			call("real"), call(made),
			{Method: made, Meta: mcp.RequestMeta{ProtocolVersion: made}},
			{Method: mcp.MethodReadResource, Name: "file:///" + made},
		} {
			_, _ = h.ServeMCP(t.Context(), req)
		}
	}
	want := map[string]uint64{
		"server real tools/call 2026-07-28": 50, "server tool_error _OTHER tools/call 2026-07-28": 50,
		"server _OTHER _OTHER _OTHER": 50, "server resources/read": 50,
	}
	if got := counts(); !maps.Equal(got, want) {
		t.Errorf("got %v", got)
	}
}

func TestSeriesAreBoundedWhenEveryNameSucceeds(t *testing.T) {
	for vouched, want := range map[bool]int{false: 512 + 1, true: 4096 + 1} {
		opts, counts := measured(t)
		h := telemetry.Server(mcp.HandlerFunc(func(ctx context.Context, req *mcp.Request) (mcp.Result, error) {
			if vouched {
				telemetry.Routed(ctx, "big", req.Name, true)
			}
			return mcp.Result{}, nil
		}), opts)
		for i := range 5000 {
			_, _ = h.ServeMCP(t.Context(), call(fmt.Sprint("tool", i)))
		}
		if got := len(counts()); got != want {
			t.Errorf("vouched %v: %d series, want %d", vouched, got, want)
		}
	}
}

func TestRoutedDecidesTheLabelsOnBothSides(t *testing.T) {
	opts, counts := measured(t)
	upstream := telemetry.Client(answering(mcp.Result{}, nil), telemetry.Peer{Name: "files"}, opts)
	h := telemetry.Server(mcp.HandlerFunc(func(ctx context.Context, req *mcp.Request) (mcp.Result, error) {
		inner := *req
		inner.Name = strings.TrimPrefix(req.Name, "files__")
		telemetry.Routed(ctx, "files", inner.Name, inner.Name == "read")
		return upstream.ServeMCP(ctx, &inner)
	}), opts)
	for _, name := range []string{"files__read", "files__a", "files__b"} {
		_, _ = h.ServeMCP(t.Context(), call(name))
	}
	want := map[string]uint64{
		"server read files tools/call 2026-07-28": 1, "server _OTHER files tools/call 2026-07-28": 2,
		"client read files tools/call 2026-07-28": 1, "client _OTHER files tools/call 2026-07-28": 2,
	}
	if got := counts(); !maps.Equal(got, want) {
		t.Errorf("got %v", got)
	}
	telemetry.Routed(t.Context(), "files", "read", true) // outside a wrapper it does nothing
}

type preparer struct{ mcp.Handler }

func (preparer) PrepareArguments(tool string) mcp.ArgumentDecoder {
	if tool != "typed" {
		return nil
	}
	return func(*jsontext.Decoder) (any, error) { return "prepared", nil }
}

func TestPreparerIsPassedOnAndVouchesForItsTools(t *testing.T) {
	opts, counts := measured(t)
	h := telemetry.Server(preparer{answering(toolError, nil)}, opts)
	if v, _ := h.(mcp.Preparer).PrepareArguments("typed")(nil); v != "prepared" {
		t.Errorf("decoded %v", v)
	}
	_, _ = h.ServeMCP(t.Context(), call("typed"))
	if got := counts(); got["server tool_error typed tools/call 2026-07-28"] != 1 {
		t.Errorf("got %v", got)
	}
}

type line struct {
	Level, Msg, Method, Caller, Server, Tool, URI, Outcome, Error, Arguments string
	Duration                                                                 *int64
	Code                                                                     int
	TraceID                                                                  string
}

// logged serves one request and returns its log line.
func logged(ctx context.Context, t *testing.T, opts telemetry.Options, next mcp.Handler, req *mcp.Request) (l line, raw string) {
	t.Helper()
	var out testkit.Buffer
	log := telemetry.NewLog(&out, nil)
	opts.Logger = log.Logger
	func() {
		defer func() { _ = recover() }()
		_, _ = telemetry.Server(next, &opts).ServeMCP(ctx, req)
	}()
	if err := log.Flush(t.Context()); err != nil {
		t.Fatal(err)
	}
	if err := json.Unmarshal([]byte(out.String()), &l, json.MatchCaseInsensitiveNames(true)); err != nil {
		t.Fatalf("%v in %s", err, out.String())
	}
	return l, out.String()
}

func TestOneLineSaysWhoCalledWhat(t *testing.T) {
	req := call("weather__forecast")
	req.Meta.Extra = incoming
	got, _ := logged(mcp.WithCaller(t.Context(), mcp.Caller{Subject: "ci"}), t, telemetry.Options{},
		mcp.HandlerFunc(func(ctx context.Context, _ *mcp.Request) (mcp.Result, error) {
			telemetry.Routed(ctx, "weather", "forecast", true)
			return mcp.Result{}, nil
		}), req)
	want := line{
		Level: "INFO", Msg: "call", Method: "tools/call", Caller: "ci", Server: "weather", Tool: "forecast",
		Outcome: "ok", Duration: got.Duration, TraceID: traceID,
	}
	if got != want || got.Duration == nil {
		t.Errorf("got %+v", got)
	}
}

func TestOutcomes(t *testing.T) {
	gone, cancel := context.WithCancel(t.Context())
	cancel()
	for _, c := range []struct {
		ctx  context.Context
		next mcp.HandlerFunc
		want string
	}{
		{t.Context(), answering(toolError, nil), "WARN tool_error 0 "},
		{t.Context(), answering(mcp.Result{Type: mcp.ResultInputRequired}, nil), "INFO input_required 0 "},
		{t.Context(), answering(mcp.Result{Type: mcp.ResultTask}, nil), "INFO task 0 "},
		{t.Context(), answering(mcp.Result{}, mcp.Errorf(mcp.CodeUnavailable, "down").Because(io.EOF)), "WARN error -31000 down: EOF"},
		{t.Context(), answering(mcp.Result{}, context.DeadlineExceeded), "WARN timeout -32603 context deadline exceeded"},
		{gone, answering(mcp.Result{}, context.Canceled), "INFO cancelled 0 "},
		{t.Context(), func(context.Context, *mcp.Request) (mcp.Result, error) { panic("boom") }, "WARN error -32603 the handler panicked"},
	} {
		l, _ := logged(c.ctx, t, telemetry.Options{}, c.next, call("a"))
		if got := fmt.Sprintf("%s %s %d %s", l.Level, l.Outcome, l.Code, l.Error); got != c.want {
			t.Errorf("got %q, want %q", got, c.want)
		}
	}
}

func TestArgumentsAreLoggedMaskedWhenAskedFor(t *testing.T) {
	got, _ := logged(t.Context(), t, telemetry.Options{Arguments: true}, answering(mcp.Result{}, nil), call("a"))
	if got.Arguments != `{"city":"Oslo","password":"***"}` {
		t.Errorf("got %s", got.Arguments)
	}
}

func TestATaskIDIsNeverLogged(t *testing.T) {
	if _, raw := logged(t.Context(), t, telemetry.Options{}, answering(mcp.Result{}, nil), &mcp.Request{Method: mcp.MethodGetTask, Name: "planted"}); strings.Contains(raw, "planted") {
		t.Error(raw)
	}
}

func TestLongTextIsCutWithoutExposingHalfASecret(t *testing.T) {
	var masker redact.Masker
	masker.SetSecrets("planted-secret-value")
	name := strings.Repeat("é", 123) + "planted-secret-value" + strings.Repeat("x", 1<<20)
	_, raw := logged(t.Context(), t, telemetry.Options{Mask: masker.Mask}, answering(mcp.Result{}, errors.New(name)), call(name))
	if strings.Contains(raw, "plant") || len(raw) > 3000 {
		t.Errorf("%d bytes: %.400s", len(raw), raw)
	}
}

// gatewayCall returns one call through what `mayfly serve` sets up by default.
func gatewayCall(t testing.TB) func() {
	var masker redact.Masker
	masker.SetSecrets("first-secret", "second-secret", "third secret")
	log := telemetry.NewLog(io.Discard, &telemetry.LogOptions{Mask: masker.Mask})
	opts, _ := measured(t)
	opts.Logger, opts.Feed, opts.Mask = log.Logger, new(telemetry.Feed), masker.Mask
	upstream := telemetry.Client(answering(mcp.Result{}, nil), telemetry.Peer{Name: "weather"}, opts)
	h := telemetry.Server(mcp.HandlerFunc(func(ctx context.Context, req *mcp.Request) (mcp.Result, error) {
		telemetry.Routed(ctx, "weather", req.Name, true)
		return upstream.ServeMCP(ctx, req)
	}), opts)
	ctx, req := mcp.WithCaller(t.Context(), mcp.Caller{Subject: "ci-runner"}), call("forecast")
	return func() { _, _ = h.ServeMCP(ctx, req) }
}

func TestTheDefaultSetUpAllocatesLittle(t *testing.T) {
	if n := testing.AllocsPerRun(1000, gatewayCall(t)); n > 6 { // 2, and more under the race detector, which empties pools
		t.Errorf("%v allocations a call", n)
	}
}

func BenchmarkDefaultSetUp(b *testing.B) {
	call := gatewayCall(b)
	b.ReportAllocs()
	for b.Loop() {
		call()
	}
}
