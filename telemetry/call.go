package telemetry

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"strings"
	"time"

	"go.opentelemetry.io/otel/trace"

	"github.com/mayfly/mayfly/mcp"
)

// An Outcome is how a call ended.
type Outcome string

// The outcomes.
const (
	OutcomeOK            Outcome = "ok"
	OutcomeInputRequired Outcome = "input_required"
	OutcomeTask          Outcome = "task"
	OutcomeToolError     Outcome = "tool_error" // a result with isError
	OutcomeError         Outcome = "error"      // a JSON-RPC error
	OutcomeTimeout       Outcome = "timeout"
	OutcomeCancelled     Outcome = "cancelled" // the client stopped waiting
)

// Failed reports whether o counts as an error. Cancelling does not.
func (o Outcome) Failed() bool {
	return o == OutcomeToolError || o == OutcomeError || o == OutcomeTimeout
}

func classify(ctx context.Context, req *mcp.Request, res *mcp.Result, err error) (Outcome, mcp.Code) {
	switch {
	case err != nil && errors.Is(ctx.Err(), context.Canceled) && req.Method == mcp.MethodListen:
		return OutcomeOK, 0 // the usual end of a stream
	case err != nil && errors.Is(ctx.Err(), context.Canceled):
		return OutcomeCancelled, 0
	case errors.Is(err, context.DeadlineExceeded):
		return OutcomeTimeout, mcp.CodeOf(err)
	case err != nil:
		return OutcomeError, mcp.CodeOf(err)
	case res.Type == mcp.ResultInputRequired:
		return OutcomeInputRequired, 0
	case res.Type == mcp.ResultTask:
		return OutcomeTask, 0
	case req.Method == mcp.MethodCallTool && string(res.Members.Get("isError")) == "true":
		return OutcomeToolError, 0
	}
	return OutcomeOK, 0
}

// A Call is the record of one request that was served. Its text is masked and short.
type Call struct {
	Ended    time.Time
	Duration time.Duration
	Caller   string // the subject; empty for the anonymous caller
	Server   string // see [Routed]
	Method   string
	Name     string // the tool, prompt or resource; never a task's id
	Outcome  Outcome
	Code     mcp.Code      // of an error
	Error    string        // with its cause, which the client was not told
	TraceID  trace.TraceID // zero if the call is in no trace
}

func (w *wrapper) describe(ctx context.Context, req *mcp.Request, to route, err error) Call {
	call := Call{
		Caller:  w.name(mcp.CallerFrom(ctx).Subject),
		Server:  w.name(to.server),
		Method:  w.name(req.Method),
		TraceID: trace.SpanContextFromContext(ctx).TraceID(),
	}
	if nameKey(req.Method) != "" {
		call.Name = w.name(cmp.Or(to.name, req.Name))
	}
	if err != nil {
		call.Error = w.clean(err.Error(), maxText)
	}
	return call
}

// nameKey returns the log's key for a method's name. A task's id opens the
// task, so it has none.
func nameKey(method string) string {
	switch method {
	case mcp.MethodCallTool:
		return "tool"
	case mcp.MethodGetPrompt:
		return "prompt"
	case mcp.MethodReadResource:
		return "uri"
	}
	return ""
}

func (w *wrapper) log(ctx context.Context, call *Call, req *mcp.Request) {
	level := slog.LevelInfo
	if call.Outcome.Failed() {
		level = slog.LevelWarn
	}
	handler := w.Logger.Handler()
	if !handler.Enabled(ctx, level) {
		return
	}
	attrs := make([]slog.Attr, 0, 10)
	for _, field := range [...][2]string{
		{"method", call.Method}, {"caller", call.Caller}, {"server", call.Server},
		{nameKey(req.Method), call.Name}, {"outcome", string(call.Outcome)},
	} {
		if field[1] != "" {
			attrs = append(attrs, slog.String(field[0], field[1]))
		}
	}
	attrs = append(attrs, slog.Duration("duration", call.Duration.Round(time.Microsecond)))
	if call.TraceID.IsValid() {
		attrs = append(attrs, slog.String("trace_id", call.TraceID.String()))
	}
	if call.Code != 0 {
		attrs = append(attrs, slog.Int64("code", int64(call.Code)), slog.String("error", call.Error))
	}
	if w.Arguments && req.Arguments != nil {
		attrs = append(attrs, slog.String("arguments", w.arguments(req)))
	}
	// Straight to the Handler: the Logger would walk the stack and read the clock again.
	record := slog.NewRecord(call.Ended, level, "call", 0)
	record.AddAttrs(attrs...)
	_ = handler.Handle(ctx, record) // a log that fails must not fail the call
}

const (
	maxName = 256
	maxText = 2048
	// maskAhead is how far past a limit text is masked, so that a secret which
	// straddles the limit is still recognised.
	maskAhead = 8192
)

func (w *wrapper) name(s string) string { return w.clean(s, maxName) }

func (w *wrapper) arguments(req *mcp.Request) string {
	return w.clean(string(req.Arguments[:min(len(req.Arguments), maxText+maskAhead)]), maxText)
}

// clean masks and shortens s, and makes it valid UTF-8, as exporters require.
func (w *wrapper) clean(s string, limit int) string {
	if s == "" {
		return ""
	}
	masked := w.Mask(s[:min(len(s), limit+maskAhead)])
	if len(masked) > limit || len(s) > limit+maskAhead {
		masked = masked[:min(len(masked), limit)] + "…"
	}
	return strings.ToValidUTF8(masked, "\ufffd")
}
