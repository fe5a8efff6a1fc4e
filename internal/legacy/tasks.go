package legacy

import (
	"context"
	"sync"
	"sync/atomic"

	"golang.org/x/sync/semaphore"

	"github.com/mayfly/mayfly/internal/paging"
	"github.com/mayfly/mayfly/internal/scan"
	"github.com/mayfly/mayfly/internal/wire"
	"github.com/mayfly/mayfly/mcp"
)

// taskTools knows which tools can be called only through the experimental tasks of 2025-11-25.
type taskTools struct {
	lock     *semaphore.Weighted // held while listing
	current  atomic.Bool
	required sync.Map // names
}

func (t *taskTools) outdate() { t.current.Store(false) }

// hideTaskSupport notes what a listed tool says about tasks, and takes that out of it.
func (u *Upstream) hideTaskSupport(tool mcp.Object) mcp.Object {
	if u.hasTasks && scan.Text(dig(tool, "execution", "taskSupport")) == "required" {
		u.taskTools.required.Store(tool.Text("name"), true)
	}
	return tool.Without("execution")
}

func (u *Upstream) needsTask(ctx context.Context, req *mcp.Request) bool {
	t := &u.taskTools
	if !u.hasTasks || req.Method != mcp.MethodCallTool || t.lock.Acquire(ctx, 1) != nil {
		return false
	}
	defer t.lock.Release(1)
	if !t.current.Swap(true) {
		t.required.Clear()
		ctx, cancel := context.WithTimeout(ctx, housekeepingTimeout)
		defer cancel()
		if _, err := paging.All(ctx, u, paging.Tools(), mcp.RequestMeta{}); err != nil {
			t.outdate() // the call can still be tried
		}
	}
	_, required := t.required.Load(req.Name)
	return required
}

// A taskPhase follows a call that is made in two steps: one request creates a
// task, and a second waits for its result.
type taskPhase struct {
	creating bool
	pending  atomic.Bool // between the two steps, when the call looks ended and is not
	id       mcp.Raw
	waitID   mcp.ID
}

func (t *taskPhase) requestID(call *wire.Call) mcp.ID {
	if t.waitID != "" {
		return t.waitID
	}
	return call.ID
}

// failure keeps a refusal of the second request from saying that the call did not run, and so having it made again.
func (t *taskPhase) failure(err error) error {
	if code := mcp.CodeOf(err); t.id == nil || code != mcp.CodeUnavailable && code != mcp.CodeOverloaded {
		return err
	}
	return mcp.Errorf(mcp.CodeOutcomeUnknown, "the tool began, but its result cannot be fetched: %s", mcp.AsError(err).Message)
}

// followTask asks for the result of the task that m announces. It reports false if m is the outcome itself.
func (x *exchange) followTask(ctx context.Context, m *wire.Message) bool {
	defer x.task.pending.Store(false)
	x.task.creating = false
	if x.task.id = dig(m.Members, "task", "taskId"); x.task.id == nil {
		return false
	}
	x.task.waitID = x.call.Continue()
	var err error
	if x.abort, err = x.u.link.Request(ctx, x.call, wire.Message{ID: x.task.waitID, Method: methodTaskResult, Members: member("taskId", x.task.id)}); err != nil {
		x.call.Fail(wire.Lost(err))
	}
	return true
}
