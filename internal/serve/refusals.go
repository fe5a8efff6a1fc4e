package serve

import (
	"cmp"
	"context"
	"log/slog"
	"net/http"
	"strings"
	"sync/atomic"

	"go.opentelemetry.io/otel"
	"go.opentelemetry.io/otel/metric"
	semconv "go.opentelemetry.io/otel/semconv/v1.41.0"
	"golang.org/x/time/rate"

	"github.com/mayfly/mayfly/mcp"
	"github.com/mayfly/mayfly/telemetry"
)

const (
	maxRefusalText = 2048
	// Anyone can be refused, so refusals must not crowd calls out of the log.
	refusalLinesPerSecond, refusalLinesAtOnce = 10, 100
)

// refusals logs and counts the requests that get an HTTP error without ever becoming a call.
type refusals struct {
	log      *slog.Logger
	mask     func(string) string
	count    metric.Int64Counter
	lines    *rate.Limiter
	unlogged atomic.Int64
}

func newRefusals(observe *telemetry.Options) *refusals {
	count, err := observe.MeterProvider.Meter("github.com/mayfly/mayfly/internal/serve").Int64Counter("mayfly.http.refusals",
		metric.WithUnit("{request}"), metric.WithDescription("Requests that were refused before they became calls."))
	if err != nil {
		otel.Handle(err) // the instrument still works
	}
	return &refusals{log: observe.Logger, mask: observe.Mask, count: count, lines: rate.NewLimiter(refusalLinesPerSecond, refusalLinesAtOnce)}
}

// An exchange is one request, its context and its reply, in one allocation.
type exchange struct {
	context.Context
	http.ResponseWriter
	request http.Request

	isCall atomic.Bool
	status int
	body   []byte // the start of an error's
}

type exchangeKey struct{}

func (x *exchange) Value(key any) any {
	if key == (exchangeKey{}) {
		return x
	}
	return x.Context.Value(key)
}

// Unwrap is for [http.ResponseController].
func (x *exchange) Unwrap() http.ResponseWriter { return x.ResponseWriter }

func (x *exchange) WriteHeader(status int) {
	x.status = status
	x.ResponseWriter.WriteHeader(status)
}

func (x *exchange) Write(p []byte) (int, error) {
	if x.isRefused() {
		x.body = append(x.body, p[:min(len(p), maxRefusalText-len(x.body))]...)
	}
	return x.ResponseWriter.Write(p)
}

func (x *exchange) isRefused() bool { return x.status >= http.StatusBadRequest && !x.isCall.Load() }

// asCalls marks the requests that reach next, which records them itself.
func asCalls(next mcp.Handler) mcp.Handler {
	return mcp.HandlerFunc(func(ctx context.Context, req *mcp.Request) (mcp.Result, error) {
		if x, ok := ctx.Value(exchangeKey{}).(*exchange); ok {
			x.isCall.Store(true)
		}
		return next.ServeMCP(ctx, req)
	})
}

// watch serves a request, and records it if it is refused.
func (f *refusals) watch(w http.ResponseWriter, r *http.Request, serve http.HandlerFunc) {
	x := &exchange{Context: r.Context(), ResponseWriter: w}
	x.request = *r.WithContext(x)
	if serve(x, &x.request); x.isRefused() {
		f.record(r, x.status, x.body)
	}
}

func (f *refusals) record(r *http.Request, status int, body []byte) {
	f.count.Add(r.Context(), 1, metric.WithAttributes(semconv.HTTPResponseStatusCode(status)))
	level := slog.LevelWarn
	if status == http.StatusMethodNotAllowed { // legacy clients try GET and DELETE as a matter of course
		level = slog.LevelDebug
	}
	if !f.log.Enabled(r.Context(), level) {
		return
	}
	if !f.lines.Allow() {
		f.unlogged.Add(1)
		return
	}
	request := f.mask(r.Method + " " + r.URL.Path)
	attrs := []slog.Attr{
		slog.Int("status", status), slog.String("request", strings.ToValidUTF8(request[:min(len(request), 256)], "")),
		slog.String("from", r.RemoteAddr), slog.String("error", cmp.Or(reasonIn(body), http.StatusText(status))),
	}
	if n := f.unlogged.Swap(0); n > 0 {
		attrs = append(attrs, slog.Int64("unlogged", n))
	}
	f.log.LogAttrs(r.Context(), level, "refused", attrs...)
}

// reasonIn returns the message of a JSON-RPC or an OAuth error.
func reasonIn(body []byte) string {
	members, _ := mcp.ParseObject(body)
	failure, _ := mcp.ParseObject(members.Get("error"))
	return cmp.Or(failure.Text("message"), members.Text("error_description"))
}
