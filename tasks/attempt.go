package tasks

import (
	"context"
	"errors"
	"fmt"
	"runtime/debug"

	"github.com/mayfly/mayfly/mcp"
)

// errInterrupted is why a function is stopped when its task has to move.
var errInterrupted = errors.New("the task cannot go on in this replica")

// An attempt is one round of a call, on a goroutine of its own.
type attempt struct {
	cancel context.CancelCauseFunc
	done   chan struct{} // closed when the rest is set

	result      mcp.Result
	err         error
	interrupted bool
}

// launch runs round with the values of one context, interrupting it when term ends.
func launch(values, term context.Context, round func(context.Context) (mcp.Result, error)) *attempt {
	ctx, cancel := context.WithCancelCause(values)
	a := &attempt{cancel: cancel, done: make(chan struct{})}
	go func() {
		defer close(a.done)
		defer context.AfterFunc(term, func() { cancel(errInterrupted) })()
		defer func() {
			if p := recover(); p != nil {
				a.err = fmt.Errorf("panic: %v\n%s", p, debug.Stack())
			}
			a.interrupted = errors.Is(context.Cause(ctx), errInterrupted)
			cancel(nil)
		}()
		a.err = errors.New("the handler ended its goroutine")
		a.result, a.err = round(ctx)
	}()
	return a
}

// abandon stops an attempt, if there is one, and waits for it, so that a
// function that ignores its context still counts against the limits.
func (a *attempt) abandon() {
	if a != nil {
		a.cancel(nil)
		<-a.done
	}
}

// begin starts the round that r is ready for. A restartable task runs only
// under the lease, since without it another replica may run it too.
func (j *job) begin(r *record) *attempt {
	req, term := j.req, context.Background()
	req.RequestState, req.InputResponses = j.state, r.Answers
	if j.restartable {
		if req.RequestState, term = r.Restart.State, j.m.lease.current(); term == nil {
			return nil
		}
	}
	return launch(j.values, term, func(ctx context.Context) (mcp.Result, error) { return j.round(ctx, &req) })
}

// round returns an outcome or questions.
func (j *job) round(ctx context.Context, req *mcp.Request) (mcp.Result, error) {
	if j.followed != "" {
		return j.follow(ctx, req.InputResponses)
	}
	result, err := j.next.ServeMCP(ctx, req)
	return j.pursue(ctx, result, err)
}

// pursue sees through the results that only say "not yet".
func (j *job) pursue(ctx context.Context, result mcp.Result, err error) (mcp.Result, error) {
	for err == nil && result.Type == mcp.ResultInputRequired {
		if questions, _ := mcp.ParseObject(result.Members.Get("inputRequests")); len(questions) > 0 {
			break
		}
		if !pause(ctx, j.m.opts.PollInterval) {
			return mcp.Result{}, ctx.Err()
		}
		req := j.req
		req.RequestState = result.Members.Text("requestState")
		if req.RequestState == "" {
			return mcp.Result{}, mcp.Errorf(mcp.CodeInternal, "the tool asked for input with neither questions nor state")
		}
		result, err = j.next.ServeMCP(ctx, &req)
	}
	if err == nil && result.Type == mcp.ResultTask {
		j.followed = result.Members.Text("taskId")
		return j.follow(ctx, nil)
	}
	return result, err
}

// settle records how a round ended, and returns the task as it then is.
func (j *job) settle(a *attempt) *record {
	j.note.Store(nil)
	if a.interrupted {
		return j.writeOrFail(func(*record) bool { return false }) // whatever it returned, it runs again
	}
	var asked mcp.InputRequired
	if a.err == nil && a.result.Type == mcp.ResultInputRequired {
		if a.err = a.result.Decode(&asked); a.err == nil {
			return j.recordQuestions(asked)
		}
	}
	if a.err == nil {
		return j.writeOrFail(func(r *record) bool {
			r.end(mcp.TaskCompleted, j.m.opts.TTL)
			r.Result = &a.result
			return true
		})
	}
	reason := mcp.AsError(a.err)
	if reason.Cause != nil {
		j.m.opts.Logger.ErrorContext(j.values, "task failed", "task", j.id, "tool", j.req.Name, "error", a.err)
	}
	return j.writeOrFail(func(r *record) bool {
		r.fail(reason, j.m.opts.TTL)
		return true
	})
}

func (j *job) recordQuestions(asked mcp.InputRequired) *record {
	j.state = asked.RequestState
	round := -1
	return j.writeOrFail(func(r *record) bool {
		if round >= 0 && r.Round != round {
			return false // an earlier try was written after all
		}
		round = r.Round
		if r.ask(asked.InputRequests); r.Restart != nil {
			r.Restart.State = asked.RequestState
		}
		return true
	})
}

// checkpoint makes a restartable task's steps durable.
func (j *job) checkpoint(state string) error {
	r, err := j.write(func(r *record) bool {
		r.Restart.State, r.Answers = state, nil
		return true
	})
	if err == nil && !j.owns(r) {
		nudge(j.changed)
		return errInterrupted
	}
	return err
}
