package tasks

import (
	"context"
	"errors"
	"sync"
	"time"

	"github.com/mayfly/mayfly/mcp"
)

// After runs a request on next. A tool call that is still running after d, from
// a client with the extension, goes on as a task that is not restartable. If no
// task can be made, it stays an ordinary call.
//
// The task's later rounds go to next too, with ctx's values, and so do the
// tasks/* requests for a task that next makes of it. They use req's bytes.
func (m *Manager) After(ctx context.Context, req *mcp.Request, d time.Duration, next mcp.Handler) (mcp.Result, error) {
	if req.Method != mcp.MethodCallTool || !declared(req) {
		return next.ServeMCP(ctx, req)
	}
	sink := &switchedSink{to: req.Sink}
	call := *req
	call.Sink = sink
	first := launch(context.WithoutCancel(ctx), context.Background(), func(ctx context.Context) (mcp.Result, error) {
		return next.ServeMCP(ctx, &call)
	})
	for due := time.After(d); ; due = nil {
		select {
		case <-first.done:
			return first.result, first.err
		case <-ctx.Done():
			first.cancel(context.Cause(ctx))
			if <-first.done; errors.Is(first.err, context.Canceled) {
				return mcp.Result{}, ctx.Err() // which may be a deadline
			}
			return first.result, first.err
		case <-due:
		}
		j := m.newJob(ctx, newID(), req)
		j.next = next
		r, result, err := j.create(ctx, nil)
		if err != nil {
			m.opts.Logger.WarnContext(ctx, "a long call stays an ordinary one", "tool", req.Name, "error", err)
			continue
		}
		sink.switchTo(j)
		go j.drive(r, launch(j.values, context.Background(), func(ctx context.Context) (mcp.Result, error) {
			defer context.AfterFunc(ctx, func() { first.cancel(context.Cause(ctx)) })()
			<-first.done
			return j.pursue(ctx, first.result, first.err)
		}))
		return result, nil
	}
}

// A switchedSink sends nothing to its first sink once switchTo has returned.
type switchedSink struct {
	mu sync.RWMutex
	to mcp.Sink
}

func (s *switchedSink) Send(n mcp.Notification) error {
	s.mu.RLock()
	defer s.mu.RUnlock()
	if s.to == nil {
		return nil
	}
	return s.to.Send(n)
}

func (s *switchedSink) switchTo(to mcp.Sink) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.to = to
}
