package tasks_test

import (
	"context"
	"errors"
	"fmt"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/mayfly/mayfly/mcp"
	"github.com/mayfly/mayfly/server"
	"github.com/mayfly/mayfly/tasks"
)

func after(m *tasks.Manager, d time.Duration, next mcp.Handler) mcp.Handler {
	return mcp.HandlerFunc(func(ctx context.Context, req *mcp.Request) (mcp.Result, error) {
		return m.After(context.WithValue(ctx, routeKey{}, "route"), req, d, next)
	})
}

type routeKey struct{}

// upstream returns a server that knows nothing of tasks.
func upstream(fn func(context.Context) (string, error)) mcp.Handler {
	s := server.New("upstream", "1", nil)
	server.Tool(s, "t", "", func(ctx context.Context, _ struct{}) (string, error) { return fn(ctx) })
	return s
}

func answering(text string, d time.Duration) mcp.Handler {
	return upstream(func(ctx context.Context) (string, error) { return text, work(ctx, d) })
}

func onTwoManagers(t *testing.T, test func(t *testing.T, a, b *tasks.Manager, aLink *link)) {
	synctest.Test(t, func(t *testing.T) {
		w := newWorld()
		a, aLink := w.manager(t, tasks.Options{})
		b, _ := w.manager(t, tasks.Options{})
		test(t, a, b, aLink)
	})
}

func TestALongCallBecomesATaskAndRunsOnce(t *testing.T) {
	onTwoManagers(t, func(t *testing.T, a, b *tasks.Manager, _ *link) {
		var runs atomic.Int32
		next := upstream(func(ctx context.Context) (string, error) {
			_, err := server.Once(ctx, "slow", func() (int32, error) {
				server.Progress(ctx, 1, 0, "early")
				_ = work(ctx, 20*time.Second)
				server.Progress(ctx, 2, 0, "late")
				return runs.Add(1), work(ctx, time.Minute)
			})
			if err != nil {
				return "", err
			}
			word, err := asking(ctx)
			return fmt.Sprint(word, " by ", ctx.Value(routeKey{}), " for ", mcp.CallerFrom(ctx).Subject), err
		})
		req, got, began := toolCall(), make(heard, 9), time.Now()
		req.Sink, req.Meta.ProgressToken = got, "7"
		id := start(t, after(a, 10*time.Second, next), req)
		if took := time.Since(began); took != 10*time.Second {
			t.Errorf("the task came after %s", took)
		}
		pass(15 * time.Second)
		want(t, b, id, "working late")
		pass(time.Minute)
		want(t, b, id, "input_required 1-q")
		answer(t, b, id, accept("1-q", "yes"))
		want(t, b, id, "completed yes by route for ada")
		got.want(t, mcp.NotifyProgress)
		if runs.Load() != 1 {
			t.Errorf("it ran %d times", runs.Load())
		}
	})
}

func TestACallStaysOrdinaryIfItIsQuickOrNoTaskCanBeMade(t *testing.T) {
	onTwoManagers(t, func(t *testing.T, a, _ *tasks.Manager, aLink *link) {
		ordinary := func(d time.Duration, req *mcp.Request) {
			t.Helper()
			if result := serve(t, after(a, 10*time.Second, answering("plain", d)), req); !result.IsComplete() || textOf(&result) != "plain" {
				t.Errorf("got %s", result.AppendJSON(nil))
			}
		}
		ordinary(time.Second, toolCall())
		ordinary(time.Minute, withoutTasks(toolCall()))
		aLink.cut.Store(true)
		ordinary(time.Minute, toolCall())
	})
}

func TestTheCallEndsWithItsRequestOrItsTask(t *testing.T) {
	onTwoManagers(t, func(t *testing.T, a, b *tasks.Manager, _ *link) {
		var stopped atomic.Int32
		h := after(a, 10*time.Second, upstream(func(ctx context.Context) (string, error) {
			<-ctx.Done()
			stopped.Add(1)
			return "", ctx.Err()
		}))
		ctx, cancel := context.WithTimeout(t.Context(), time.Second)
		defer cancel()
		if _, err := h.ServeMCP(ctx, toolCall()); !errors.Is(err, context.DeadlineExceeded) || stopped.Load() != 1 {
			t.Errorf("got %v after %d stops", err, stopped.Load())
		}
		id := start(t, h, toolCall())
		serve(t, b, request(mcp.MethodCancelTask, id))
		want(t, b, id, "cancelled")
		if stopped.Load() != 2 {
			t.Error("the call outlived its task")
		}
	})
}

func TestALatePanicFailsOnlyItsTask(t *testing.T) {
	onTwoManagers(t, func(t *testing.T, a, b *tasks.Manager, _ *link) {
		id := start(t, after(a, time.Second, mcp.HandlerFunc(func(context.Context, *mcp.Request) (mcp.Result, error) {
			time.Sleep(time.Minute)
			panic("hunter2")
		})), toolCall())
		pass(time.Minute)
		want(t, b, id, "failed internal error")
	})
}

func TestARoundWithoutQuestionsIsRetried(t *testing.T) {
	onTwoManagers(t, func(t *testing.T, a, b *tasks.Manager, _ *link) {
		id := start(t, after(a, time.Second, mcp.HandlerFunc(func(ctx context.Context, req *mcp.Request) (mcp.Result, error) {
			if len(req.RequestState) == 2 {
				return mcp.NewResult(mcp.ResultComplete, mcp.CallToolResult{Content: []mcp.Content{mcp.Text(req.RequestState)}})
			}
			_ = work(ctx, 2*time.Second)
			return mcp.NewResult(mcp.ResultInputRequired, mcp.InputRequired{RequestState: req.RequestState + "x"})
		})), toolCall())
		pass(time.Minute)
		want(t, b, id, "completed xx")
	})
}

func TestALateTaskOfTheUpstreamsOwnIsFollowed(t *testing.T) {
	onTwoManagers(t, func(t *testing.T, a, b *tasks.Manager, _ *link) {
		up := newWorld().replica(t, "upstream", tasks.Options{MaxTasks: 1}, func(ctx context.Context, m *tasks.Manager) (string, error) {
			_, _ = server.Once(ctx, "slow", func() (bool, error) { return true, work(ctx, 5*time.Second) })
			return detached(nil, asking)(ctx, m)
		})
		id := start(t, after(a, time.Second, up), toolCall())
		pass(10 * time.Second)
		want(t, b, id, "input_required 1-1-q")
		serve(t, b, request(mcp.MethodCancelTask, id)) // which has to free the upstream's one place

		id = start(t, after(a, time.Second, up), toolCall())
		pass(10 * time.Second)
		up.link.cut.Store(true)
		answer(t, b, id, accept("1-1-q", "yes"))
		pass(3 * time.Second)
		up.link.cut.Store(false)
		pass(10 * time.Second)
		want(t, b, id, "completed yes")
	})
}
