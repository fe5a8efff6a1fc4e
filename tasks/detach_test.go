package tasks_test

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/mayfly/mayfly/mcp"
	"github.com/mayfly/mayfly/server"
	"github.com/mayfly/mayfly/tasks"
)

func aMinute(ctx context.Context) (string, error) {
	return "done for " + mcp.CallerFrom(ctx).Subject, work(ctx, time.Minute)
}

func TestATaskOutlivesItsRequestAndIsReadAnywhere(t *testing.T) {
	onTwoReplicas(t, tasks.Options{TTL: time.Hour}, detached(nil, aMinute), func(t *testing.T, a, b replica) {
		id := start(t, a, toolCall())
		want(t, b, id, "working")
		pass(time.Minute)
		want(t, b, id, "completed done for ada")
		serve(t, b, request(mcp.MethodCancelTask, id))
		pass(time.Hour - time.Second)
		want(t, a, id, "completed done for ada")
		if task := get(t, a, id); *task.TTLMs != (61 * time.Minute).Milliseconds() {
			t.Errorf("ttlMs is %d", *task.TTLMs)
		}
		pass(time.Second)
		wantRefusal(t, "ada", a, request(mcp.MethodGetTask, id), mcp.CodeInvalidParams, "expired")
		pass(time.Hour / 24) // for the caller's count
		if left := a.link.keys(""); len(left) > 0 {
			t.Errorf("the store still has %q", left)
		}
	})
}

func TestNothingIsTouchedUntilATaskIsNeeded(t *testing.T) {
	onTwoReplicas(t, tasks.Options{}, detached(nil, aMinute), func(t *testing.T, a, _ replica) {
		if result := serve(t, a, withoutTasks(toolCall())); textOf(&result) != "done for ada" {
			t.Errorf("a client without the extension got %s", result.AppendJSON(nil))
		}
		serve(t, after(a.m, time.Hour, a), withoutTasks(toolCall()))
		serve(t, after(a.m, time.Hour, answering("quick", time.Second)), toolCall())
		wantRefusal(t, "ada", a, request(mcp.MethodGetTask, "../other"), mcp.CodeInvalidParams, "unknown")
		listen(t, "ada", a)
		pass(time.Hour)
		if err := a.m.Shutdown(t.Context()); err != nil || a.link.uses.Load() != 0 {
			t.Errorf("the store and bus were used %d times; %v", a.link.uses.Load(), err)
		}
	})
}

func TestARequiredTaskRefusesAClientWithoutTheExtension(t *testing.T) {
	swallowing := func(ctx context.Context, m *tasks.Manager) (string, error) {
		_ = m.Detach(ctx, &tasks.DetachOptions{Required: true})
		return "done", nil
	}
	onTwoReplicas(t, tasks.Options{}, swallowing, func(t *testing.T, a, _ replica) {
		id := start(t, a, toolCall())
		for _, req := range []*mcp.Request{toolCall(), request(mcp.MethodGetTask, id), request(mcp.MethodUpdateTask, id), request(mcp.MethodCancelTask, id), listenTo(id)} {
			wantRefusal(t, "ada", a, withoutTasks(req), mcp.CodeMissingCapability, mcp.ExtensionTasks)
		}
	})
}

func TestATaskIsItsCallersAlone(t *testing.T) {
	onTwoReplicas(t, tasks.Options{}, detached(nil, aMinute), func(t *testing.T, a, b replica) {
		id := start(t, a, toolCall())
		for _, method := range []string{mcp.MethodGetTask, mcp.MethodUpdateTask, mcp.MethodCancelTask} {
			wantRefusal(t, "eve", b, request(method, id), mcp.CodeInvalidParams, "unknown or has expired")
			wantRefusal(t, "", b, request(method, id), mcp.CodeInvalidParams, "unknown or has expired")
		}
		other := a.link.replica(t, "another server", tasks.Options{}, nil)
		wantRefusal(t, "ada", other, request(mcp.MethodGetTask, id), mcp.CodeInvalidParams, "unknown")
		heard := listen(t, "eve", b, id)
		pass(time.Minute)
		heard.want(t, "acknowledged 0")
		if !b.m.Owns(id) || b.m.Owns(id+"A") || b.m.Owns(id[:10]+"/"+id[11:]) || b.m.Owns("") {
			t.Error("Owns misjudges a form")
		}
	})
}

func TestOnlyAProtocolErrorFailsATask(t *testing.T) {
	for summary, fn := range map[string]func(context.Context) (string, error){
		"completed error: no such city": func(context.Context) (string, error) { return "", errors.New("no such city") },
		"failed internal error":         func(context.Context) (string, error) { panic("hunter2") },
		"failed not yours": func(context.Context) (string, error) {
			return "", mcp.Errorf(mcp.CodeForbidden, "not yours").Because(errors.New("hunter2"))
		},
	} {
		onTwoReplicas(t, tasks.Options{}, detached(nil, fn), func(t *testing.T, a, b replica) {
			id := start(t, a, toolCall())
			want(t, b, id, summary)
			if wire := serve(t, b, request(mcp.MethodGetTask, id)).AppendJSON(nil); strings.Contains(string(wire), "hunter2") {
				t.Errorf("a cause leaked: %s", wire)
			}
		})
	}
}

func TestQuestionsAreRoundsBeforeDetachAndUpdatesAfter(t *testing.T) {
	var steps atomic.Int32
	step := func(ctx context.Context, key string) (int32, error) {
		return server.Once(ctx, key, func() (int32, error) { return steps.Add(1), nil })
	}
	fn := func(ctx context.Context, m *tasks.Manager) (string, error) {
		early, _ := step(ctx, "early")
		first, _ := ask(ctx, "first", "One?")
		if err := m.Detach(ctx, nil); err != nil {
			return "", err
		}
		late, _ := step(ctx, "late")
		x, xErr := ask(ctx, "x", "Two?")
		y, yErr := ask(ctx, "y", "Three?")
		return fmt.Sprint(early, late, " ", first, x, y), errors.Join(xErr, yErr)
	}
	onTwoReplicas(t, tasks.Options{}, fn, func(t *testing.T, a, b replica) {
		req := toolCall()
		req.RequestState, req.InputResponses = serve(t, b, req).Members.Text("requestState"), accept("first", "A")
		id := start(t, a, req)
		want(t, b, id, "input_required 1-x 1-y")
		pass(50 * time.Minute) // longer than sealed state lasts
		answer(t, b, id, append(accept("1-x", "B"), accept("2-y", "early")...))
		want(t, b, id, "input_required 1-y")
		answer(t, b, id, append(accept("1-x", "replaced"), mcp.Member{Name: "1-y", Value: mcp.Raw(`"invalid"`)}))
		want(t, b, id, "input_required 2-y")
		answer(t, b, id, accept("1-y", "stale"))
		want(t, b, id, "input_required 2-y")
		answer(t, b, id, accept("2-y", "C"))
		want(t, b, id, "completed 1 2 ABC")
		wantRefusal(t, "ada", b, request(mcp.MethodUpdateTask, id), mcp.CodeInvalidParams, "inputResponses")
	})
}

func asking(ctx context.Context) (string, error) { return ask(ctx, "q", "Well?") }

func TestALostSignalOnlyDelays(t *testing.T) {
	onTwoReplicas(t, tasks.Options{}, detached(nil, asking), func(t *testing.T, a, b replica) {
		a.link.deaf.Store(true)
		id := start(t, a, toolCall())
		want(t, b, id, "input_required 1-q")
		answer(t, b, id, accept("1-q", "yes"))
		want(t, b, id, "working")
		pass(lease)
		want(t, b, id, "completed yes")
	})
}

func TestCancellingAnywhereStopsTheFunction(t *testing.T) {
	var stopped atomic.Bool
	fn := detached(nil, func(ctx context.Context) (string, error) {
		<-ctx.Done()
		stopped.Store(true)
		return "finished anyway", nil
	})
	onTwoReplicas(t, tasks.Options{}, fn, func(t *testing.T, a, b replica) {
		id := start(t, a, toolCall())
		want(t, b, id, "working")
		serve(t, b, request(mcp.MethodCancelTask, id))
		want(t, a, id, "cancelled")
		if !stopped.Load() {
			t.Error("the function is still running")
		}
	})
}

func TestNoTaskWaitsOrWorksForEver(t *testing.T) {
	onTwoReplicas(t, tasks.Options{}, detached(nil, asking), func(t *testing.T, a, b replica) {
		id := start(t, a, toolCall())
		pass(time.Hour + time.Second)
		want(t, b, id, "failed the task's question was not answered within 1h0m0s")
	})
	onTwoReplicas(t, tasks.Options{TTL: time.Second, MaxTasks: 1}, detached(nil, aMinute), func(t *testing.T, a, _ replica) {
		id := start(t, a, toolCall())
		pass(time.Second)
		wantRefusal(t, "ada", a, request(mcp.MethodGetTask, id), mcp.CodeInvalidParams, "expired")
		start(t, a, toolCall()) // there is room again
	})
}

func TestUnfinishedTasksAreBounded(t *testing.T) {
	onTwoReplicas(t, tasks.Options{MaxTasks: 3, MaxPerCaller: 2}, detached(nil, aMinute), func(t *testing.T, a, _ replica) {
		start(t, a, toolCall())
		start(t, a, toolCall())
		wantRefusal(t, "ada", a, toolCall(), mcp.CodeOverloaded, "at most 2")
		if _, err := a.ServeMCP(as(t.Context(), "bob"), toolCall()); err != nil {
			t.Error(err)
		}
		wantRefusal(t, "cy", a, toolCall(), mcp.CodeOverloaded, "limit of 3")
		pass(time.Minute)
		start(t, a, toolCall())
	})
}

// heard holds a summary of each notification on a stream.
type heard chan string

func (h heard) Send(n mcp.Notification) error {
	var params mcp.ListenParams
	var task mcp.Task
	err := errors.Join(n.Decode(&params), n.Decode(&task))
	switch n.Method {
	case mcp.NotifyAcknowledged:
		h <- fmt.Sprint("acknowledged ", len(params.Notifications.Tasks))
	case mcp.NotifyTask:
		h <- summary(task)
	default:
		h <- n.Method
	}
	return err
}

func (h heard) want(t *testing.T, want string) {
	t.Helper()
	synctest.Wait()
	var got []string
	for len(h) > 0 {
		got = append(got, <-h)
	}
	if strings.Join(got, ", ") != want {
		t.Errorf("heard %q, want %s", got, want)
	}
}

func listenTo(ids ...string) *mcp.Request {
	req := request(mcp.MethodListen, "")
	req.Params, _ = mcp.ObjectOf(mcp.ListenParams{Notifications: mcp.Filter{Tasks: ids}})
	return req
}

func listen(t *testing.T, subject string, h mcp.Handler, ids ...string) heard {
	req, got := listenTo(ids...), make(heard, 100)
	req.Sink = got
	go func() { _, _ = h.ServeMCP(as(t.Context(), subject), req) }()
	synctest.Wait()
	return got
}

func TestListenersOnAnyReplicaHearEachChange(t *testing.T) {
	fn := detached(nil, func(ctx context.Context) (string, error) {
		word, err := asking(ctx)
		if err != nil {
			return "", err
		}
		for i := range 1000 {
			_ = work(ctx, time.Millisecond)
			server.Progress(ctx, float64(i+1), 1000, "")
			server.Log(ctx).Error("never sent")
		}
		return word, work(ctx, time.Minute)
	})
	onTwoReplicas(t, tasks.Options{}, fn, func(t *testing.T, a, b replica) {
		id := start(t, a, toolCall())
		want(t, a, id, "input_required 1-q")
		got := listen(t, "ada", b, id, id, "task_AAAAAAAAAAAAAAAAAAAAAAAAAA")
		got.want(t, "acknowledged 1, input_required 1-q")
		answer(t, b, id, accept("1-q", "yes"))
		pass(2 * time.Minute)
		got.want(t, "working, working 1 of 1000, working 1000 of 1000, completed yes")
		listen(t, "ada", b, id).want(t, "acknowledged 1, completed yes")
	})
}

func TestOneCallersFinishedTasksCannotFillTheStore(t *testing.T) {
	result := strings.Repeat("x", 9<<10) // 10 KiB with its record
	fn := detached(nil, func(ctx context.Context) (string, error) { return result, work(ctx, time.Minute) })
	onTwoReplicas(t, tasks.Options{TTL: time.Hour, MaxBytesPerCaller: 16 << 10}, fn, func(t *testing.T, a, b replica) {
		var ids []string
		for _, on := range []replica{a, b, a, b} {
			ids = append(ids, start(t, on, toolCall()))
			pass(time.Second)
		}
		pass(2 * time.Minute)
		for _, id := range ids[:3] {
			want(t, b, id, "completed "+result)
		}
		want(t, a, ids[3], "failed the task ran, but the store refused its outcome...")
		wantRefusal(t, "ada", b, toolCall(), mcp.CodeOverloaded, "may take 16384 bytes")
		for _, other := range []string{"bob", ""} {
			if got, err := b.ServeMCP(as(t.Context(), other), toolCall()); err != nil || got.Type != mcp.ResultTask {
				t.Errorf("the caller %q got %s, %v", other, got.AppendJSON(nil), err)
			}
		}
		pass(time.Hour + time.Hour/24)
		start(t, a, toolCall())
	})
}
