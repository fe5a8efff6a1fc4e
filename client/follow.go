package client

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/mayfly/mayfly/mcp"
)

const (
	defaultPoll, minPoll, maxPoll = time.Second, 20 * time.Millisecond, 5 * time.Minute
	// outagePatience is how long a task's server may be out of reach.
	outagePatience   = time.Minute
	maxTaskQuestions = 10_000
)

// A follower takes one task to its end. It polls as the server suggests, and
// listens too, so that it learns of a change at once where the server announces it.
type follower struct {
	*Client
	id       string
	task     mcp.Task // as last seen
	answered map[string]bool
	news     chan mcp.Object // the latest announced state; nil says to poll now
}

// follow starts from the state that the task was created with, if that is known.
func (c *Client) follow(ctx context.Context, id string, seed mcp.Object) (mcp.Result, error) {
	f := &follower{Client: c, id: id, answered: map[string]bool{}, news: make(chan mcp.Object, 1)}
	var listening sync.WaitGroup
	defer listening.Wait()
	ctx, stop := context.WithCancel(ctx)
	defer stop()

	// A new task's state lacks the result and the questions, so it only tells whether to wait.
	var err error
	state := seed
	if seed.Text("status") != string(mcp.TaskWorking) {
		state, err = f.poll(ctx)
	}
	for first := true; err == nil; first = false {
		if err = f.take(ctx, state); err != nil {
			break
		}
		if f.task.Status.Ended() {
			return f.outcome()
		}
		if first {
			listening.Go(func() { f.listen(ctx) })
		}
		state, err = f.await(ctx)
	}
	return mcp.Result{}, &TaskError{ID: id, Resumable: mcp.CodeOf(err) != mcp.CodeInvalidParams, Err: err}
}

// take notes a state of the task, and answers the questions in it that are new.
func (f *follower) take(ctx context.Context, state mcp.Object) error {
	before := f.task
	f.task = mcp.Task{}
	if err := state.Decode(&f.task); err != nil {
		return invalidResult(mcp.MethodGetTask, err)
	}
	if f.opts.Task != nil && (f.task.Status != before.Status || f.task.StatusMessage != before.StatusMessage) {
		f.opts.Task(ctx, f.task)
	}
	if f.task.Status == mcp.TaskWorking || f.task.Status.Ended() {
		return nil
	}
	if f.task.Status != mcp.TaskInputRequired {
		return invalidResult(mcp.MethodGetTask, fmt.Errorf("unknown status %.100q", f.task.Status))
	}
	questions, err := questionsIn(state)
	if err != nil {
		return invalidResult(mcp.MethodGetTask, err)
	}
	if questions = slices.DeleteFunc(questions, func(q question) bool { return f.answered[q.key] }); len(questions) == 0 {
		return nil
	}
	if len(f.answered)+len(questions) > maxTaskQuestions {
		return fmt.Errorf("%w: gave up after %d questions", ErrTooManyRounds, len(f.answered))
	}
	answers, err := f.answerAll(ctx, questions)
	if err != nil {
		return err
	}
	for _, q := range questions {
		f.answered[q.key] = true
	}
	_, err = f.insist(ctx, mcp.MethodUpdateTask, mcp.Object{{Name: "inputResponses", Value: answers.Raw()}})
	return err
}

func (f *follower) outcome() (mcp.Result, error) {
	var err error
	switch t := f.task; {
	case t.Status == mcp.TaskCancelled:
		err = ErrTaskCancelled
	case t.Status == mcp.TaskFailed && t.Error != nil:
		t.Error.Peer, err = true, t.Error
	case t.Status == mcp.TaskFailed:
		err = fmt.Errorf("it failed: %.500q", t.StatusMessage)
	case t.Result == nil:
		err = invalidResult(mcp.MethodGetTask, errors.New("a completed task has no result"))
	case !t.Result.IsComplete():
		err = unexpectedType(mcp.MethodGetTask, t.Result.Type)
	default:
		return *t.Result, nil
	}
	return mcp.Result{}, &TaskError{ID: f.id, Err: err}
}

// await returns the task's next state.
func (f *follower) await(ctx context.Context) (mcp.Object, error) {
	interval := defaultPoll
	if ms := f.task.PollIntervalMs; ms > 0 {
		interval = max(time.Duration(min(ms, maxPoll.Milliseconds()))*time.Millisecond, minPoll)
	}
	select {
	case <-ctx.Done():
		return nil, ctx.Err()
	case state := <-f.news:
		if state != nil {
			return state, nil
		}
	case <-time.After(interval):
	}
	return f.poll(ctx)
}

func (f *follower) poll(ctx context.Context) (mcp.Object, error) {
	res, err := f.insist(ctx, mcp.MethodGetTask, nil)
	return res.Members, err
}

// insist makes a request about the task, riding out a restart or a failover.
func (f *follower) insist(ctx context.Context, method string, params mcp.Object) (mcp.Result, error) {
	for attempt, start := 0, time.Now(); ; attempt++ {
		res, err := f.Start(ctx, mcp.Request{Method: method, Name: f.id, Params: params})
		if !passing(err) || time.Since(start) > outagePatience {
			return res, err
		}
		if err := backOff(ctx, attempt); err != nil {
			return res, err
		}
	}
}

// listen feeds news for as long as one stream lasts. Polling does without it.
func (f *follower) listen(ctx context.Context) {
	_ = f.stream(ctx, mcp.Filter{Tasks: []string{f.id}}, func(n mcp.Notification) bool {
		var state mcp.Object
		switch {
		case n.Method == mcp.NotifyTask && n.Params.Text("taskId") == f.id:
			state = n.Params
		case n.Method != mcp.NotifyAcknowledged:
			return true
		case !slices.Contains(agreedIn(n).Tasks, f.id):
			return false
		}
		select {
		case <-f.news:
		default:
		}
		f.news <- state
		return true
	})
}
