package telemetry

import (
	"cmp"
	"context"
	"strconv"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/baggage"
	"go.opentelemetry.io/otel/codes"
	"go.opentelemetry.io/otel/propagation"
	semconv "go.opentelemetry.io/otel/semconv/v1.41.0"
	"go.opentelemetry.io/otel/trace"

	"github.com/mayfly/mayfly/internal/scan"
	"github.com/mayfly/mayfly/mcp"
)

// The keys of _meta. The protocol fixes their formats as the W3C's, so the
// process's propagator is not consulted.
const (
	parentKey  = "traceparent"
	stateKey   = "tracestate"
	baggageKey = "baggage"
)

// A carrier is a request's _meta as a [propagation.TextMapCarrier].
type carrier struct{ meta mcp.Object }

func (c *carrier) Get(key string) string { return c.meta.Text(key) }
func (c *carrier) Set(key, value string) { c.meta = c.meta.With(key, mcp.Quote(value)) }
func (c *carrier) Keys() []string        { return []string{parentKey, stateKey, baggageKey} }

// carried returns the span that a request names as its parent, if any.
func carried(meta mcp.Object) trace.SpanContext {
	if meta.Get(parentKey) == nil {
		return trace.SpanContext{}
	}
	return trace.SpanContextFromContext(propagation.TraceContext{}.Extract(context.Background(), &carrier{meta}))
}

// propagate starts the call's span, which is nil if none is recorded, and
// returns the context and the request for the next Handler.
func (w *wrapper) propagate(ctx context.Context, req *mcp.Request) (context.Context, *mcp.Request, trace.Span) {
	meta, serving := req.Meta.Extra, w.kind == trace.SpanKindServer
	ambient, remote := trace.SpanContextFromContext(ctx), carried(meta)
	parent := ambient
	if remote.IsValid() && (serving || !ambient.IsValid()) {
		parent, ctx = remote, trace.ContextWithRemoteSpanContext(ctx, remote)
	}
	if raw := meta.Get(baggageKey); raw != nil && serving {
		if bag, err := baggage.Parse(scan.Text(raw)); err == nil {
			ctx = baggage.ContextWithBaggage(ctx, bag)
		}
	}

	var span trace.Span
	current := parent
	if w.tracer != nil {
		ctx, span = w.start(ctx, req, ambient, parent)
		if current = span.SpanContext(); !span.IsRecording() {
			span = nil
		}
	}

	changed := false
	if current.IsValid() && (current.SpanID() != parent.SpanID() || !remote.IsValid() && !serving) {
		meta, changed = withParent(ctx, meta, remote.TraceID() == current.TraceID()), true
	}
	if bag := baggage.FromContext(ctx); !serving && bag.Len() > 0 && meta.Get(baggageKey) == nil {
		meta, changed = meta.With(baggageKey, mcp.Quote(bag.String())), true
	}
	if !changed {
		return ctx, req, span
	}
	sent := *req
	sent.Meta.Extra = meta
	return ctx, &sent, span
}

// withParent names ctx's span in meta. Within one trace, a tracestate that
// OpenTelemetry could not read is kept.
func withParent(ctx context.Context, meta mcp.Object, sameTrace bool) mcp.Object {
	if !sameTrace {
		meta = meta.Without(stateKey)
	}
	c := carrier{meta}
	propagation.TraceContext{}.Inject(ctx, &c)
	return c.meta
}

func (w *wrapper) start(ctx context.Context, req *mcp.Request, ambient, parent trace.SpanContext) (context.Context, trace.Span) {
	method := oneOf(knownMethods, req.Method)
	options := []trace.SpanStartOption{trace.WithSpanKind(w.kind), trace.WithAttributes(semconv.McpMethodNameKey.String(method))}
	if ambient.IsValid() && ambient.SpanID() != parent.SpanID() { // such as the HTTP request's span
		options = append(options, trace.WithLinks(trace.Link{SpanContext: ambient}))
	}
	return w.tracer.Start(ctx, method, options...)
}

// end gives a span its series' attributes, then the exact values that a metric cannot afford.
func (w *wrapper) end(span trace.Span, req *mcp.Request, s *series, err error) {
	if name := s.labels.name; name != "" && name != other {
		span.SetName(s.labels.method + " " + w.name(name))
	}
	attrs := append(make([]attribute.KeyValue, 0, len(s.attrs)+6), s.attrs...)
	attrs = append(attrs, semconv.McpMethodNameKey.String(w.name(req.Method)))
	if key := nameAttribute(req.Method); key != "" && (s.labels.name == "" || s.labels.name == other) {
		attrs = append(attrs, key.String(w.name(req.Name)))
	}
	if req.ID != "" && w.kind == trace.SpanKindServer { // a dialled connection chooses its own
		attrs = append(attrs, semconv.JSONRPCRequestID(w.name(cmp.Or(scan.Text(mcp.Raw(req.ID)), string(req.ID)))))
	}
	if w.Arguments && req.Method == mcp.MethodCallTool && req.Arguments != nil {
		attrs = append(attrs, semconv.GenAIToolCallArgumentsKey.String(w.arguments(req)))
	}
	if s.labels.errorType == other {
		code := strconv.FormatInt(int64(mcp.CodeOf(err)), 10)
		attrs = append(attrs, semconv.ErrorTypeKey.String(code), semconv.RPCResponseStatusCode(code))
	}
	span.SetAttributes(attrs...)
	if s.labels.errorType != "" {
		var description string
		if err != nil && s.labels.errorType != string(OutcomeCancelled) {
			description = w.clean(mcp.AsError(err).Message, maxText)
		}
		span.SetStatus(codes.Error, description)
	}
	span.End()
}
