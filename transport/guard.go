package transport

import (
	"context"
	"log/slog"
	"runtime/debug"
	"sync/atomic"

	"github.com/mayfly/mayfly/internal/wire"
	"github.com/mayfly/mayfly/mcp"
)

// A guard stands between every serving transport and its Handler. It bounds
// the load, contains panics, logs what clients are not told, and ends listen
// streams at shutdown.
type guard struct {
	next   mcp.Handler
	limits Limits
	logger *slog.Logger

	calls, listeners atomic.Int64
	serving          context.Context // ends when shutdown begins
	drain            context.CancelFunc
}

func newGuard(next mcp.Handler, limits Limits, logger *slog.Logger) *guard {
	g := &guard{next: next, limits: limits, logger: loggerOrDefault(logger)}
	g.serving, g.drain = context.WithCancel(context.Background())
	return g
}

func (g *guard) parser() wire.Parser {
	preparer, _ := g.next.(mcp.Preparer)
	return wire.Parser{MaxDepth: g.limits.Nesting, Preparer: preparer}
}

func (g *guard) ServeMCP(ctx context.Context, req *mcp.Request) (res mcp.Result, err error) {
	count, limit, setting := &g.calls, g.limits.CallsInFlight, "callsInFlight"
	if req.Method == mcp.MethodListen {
		count, limit, setting = &g.listeners, g.limits.Listeners, "listeners"
	}
	defer count.Add(-1)
	if count.Add(1) > int64(limit) {
		return res, mcp.Errorf(mcp.CodeOverloaded, "the server is at its limit of %d (limits.%s); try again shortly", limit, setting)
	}
	defer func() {
		if cause := recover(); cause != nil {
			g.logger.ErrorContext(ctx, "panic", "method", req.Method, "name", req.Name, "panic", cause, "stack", string(debug.Stack()))
			res, err = mcp.Result{}, mcp.Errorf(mcp.CodeInternal, "internal error")
		}
	}()
	if req.Method == mcp.MethodListen {
		res, err = g.listen(ctx, req)
	} else {
		res, err = g.next.ServeMCP(ctx, req)
	}
	if err != nil && ctx.Err() == nil {
		if e := mcp.AsError(err); e.Code == mcp.CodeInternal && e.Cause != nil {
			g.logger.ErrorContext(ctx, "request failed", "method", req.Method, "name", req.Name, "error", err)
		}
	}
	return res, err
}

func (g *guard) listen(ctx context.Context, req *mcp.Request) (mcp.Result, error) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	defer context.AfterFunc(g.serving, cancel)()
	res, err := g.next.ServeMCP(ctx, req)
	if err != nil && g.serving.Err() == nil {
		return res, err
	}
	if req.ID != "" {
		res.Meta = res.Meta.With(mcp.MetaSubscriptionID, mcp.Raw(req.ID))
	}
	return res, nil
}

// modernRequest returns the request that m holds, if it is a well-formed one of this revision.
func modernRequest(m *wire.Message) (*mcp.Request, error) {
	if err := m.CheckModern(); err != nil {
		return nil, err
	}
	if wire.Removed(m.Method) {
		return nil, mcp.Errorf(mcp.CodeMethodNotFound, "protocol version %s has no method %.100q", mcp.Version, m.Method)
	}
	return m.Request()
}
