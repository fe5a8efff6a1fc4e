package tasks

import (
	"context"
	"errors"
	"strings"
	"sync/atomic"
	"time"

	"github.com/mayfly/mayfly/mcp"
)

// A job is a task on the replica that owns it.
type job struct {
	m      *Manager
	id     string
	caller string
	values context.Context // of the request that made it; never ends
	req    mcp.Request
	next   mcp.Handler

	restartable bool
	state       string // the requestState of the next round, unless the record has it
	followed    string // the id of next's own task, until that ends

	changed chan struct{} // the record may have
	noted   chan struct{} // there is a new note
	note    atomic.Pointer[string]
}

func (m *Manager) newJob(ctx context.Context, id string, req *mcp.Request) *job {
	j := &job{
		m: m, id: id, caller: mcp.CallerFrom(ctx).ID(), values: context.WithoutCancel(ctx),
		req:     mcp.Request{ID: req.ID, Method: req.Method, Name: req.Name, Arguments: req.Arguments, Params: req.Params, Meta: req.Meta, Source: req.Source},
		changed: make(chan struct{}, 1), noted: make(chan struct{}, 1),
	}
	j.req.Sink, j.req.Meta.ProgressToken, j.req.Meta.LogLevel = j, mcp.ID(mcp.Quote(id)), ""
	return j
}

// create stores a new task for j, and returns the result that announces it.
// The caller then has to drive j.
func (j *job) create(ctx context.Context, from *restart) (*record, mcp.Result, error) {
	m := j.m
	if err := m.admit(j); err != nil {
		return nil, mcp.Result{}, err
	}
	m.start()
	created := now()
	r := &record{
		Format: recordFormat, ID: j.id, Caller: j.caller, Owner: m.self, Status: mcp.TaskWorking,
		Created: created, Updated: created, Expires: created.Add(m.opts.TTL), Restart: from,
	}
	result, err := mcp.NewResult(mcp.ResultTask, m.view(r))
	if err == nil {
		err = m.holdLease(ctx)
	}
	if err == nil {
		err = m.store(ctx, r, mcp.Record{})
	}
	if err != nil {
		m.dismiss(j)
		if mcp.CodeOf(err) == mcp.CodeOverloaded {
			return nil, mcp.Result{}, mcp.AsError(err)
		}
		return nil, mcp.Result{}, mcp.Errorf(mcp.CodeUnavailable, "the task was not started, because it could not be stored").Because(err)
	}
	// Only now, so that no sweep continues a task whose client was told of a failure.
	if err := m.markOpen(ctx, r); err != nil {
		m.opts.Logger.WarnContext(ctx, "if this replica dies, a task will wait until it is asked for", "task", j.id, "error", err)
	}
	return r, result, nil
}

func (j *job) owns(r *record) bool { return r != nil && r.Owner == j.m.self && !r.Status.Ended() }

const (
	maxNote      = 1000
	noteInterval = time.Second
)

// Send implements [mcp.Sink]. Progress becomes the task's status message.
func (j *job) Send(n mcp.Notification) error {
	if n.Method != mcp.NotifyProgress {
		return nil
	}
	note := n.Params.Text("message")
	if note == "" {
		note = string(n.Params.Get("progress"))
		if total := n.Params.Get("total"); total != nil {
			note += " of " + string(total)
		}
	}
	j.setNote(note)
	return nil
}

func (j *job) setNote(note string) {
	j.note.Store(new(strings.ToValidUTF8(note[:min(len(note), maxNote)], "")))
	nudge(j.noted)
}

// drive runs the task's rounds until it ends or is no longer this replica's.
func (j *job) drive(r *record, run *attempt) {
	m := j.m
	defer m.dismiss(j)
	defer func() {
		run.abandon()
		j.unfollow()
		if r == nil || r.Status.Ended() || (r.Owner != m.self && r.Owner != "") {
			_ = m.opts.Store.Delete(m.life, m.openKey(m.self, j.id)) // or it expires
		}
	}()
	expired := time.After(time.Until(r.Expires))
	check := time.NewTicker(m.opts.Lease / 3) // a signal may be lost
	defer check.Stop()
	var noteDue <-chan time.Time
	for j.owns(r) {
		if run == nil && r.Status == mcp.TaskWorking {
			run = j.begin(r)
		}
		var done, draining, noted <-chan struct{}
		var unanswered <-chan time.Time
		if run != nil {
			done = run.done
		} else {
			draining = m.draining
		}
		if r.Status == mcp.TaskInputRequired {
			unanswered = time.After(time.Until(r.Updated.Add(m.opts.AnswerWithin)))
		}
		if noteDue == nil {
			noted = j.noted
		}
		select {
		case <-done:
			r, run = j.settle(run), nil
		case <-j.changed:
			r = j.refresh(r)
		case <-check.C:
			r = j.refresh(r)
		case <-noted:
			noteDue = time.After(noteInterval)
			r = j.writeNote(r)
		case <-noteDue:
			noteDue = nil
		case <-unanswered:
			r = j.failUnanswered(r.Updated)
		case <-expired:
			r = nil
		case <-draining:
			r = j.leave(nil)
			return
		case <-m.stopping:
			r = j.leave(run)
			return
		}
	}
}

// refresh returns the task as it is stored, nil if it is gone, or last if the store is away.
func (j *job) refresh(last *record) *record {
	ctx, cancel := context.WithTimeout(j.m.life, j.m.opts.Lease/3)
	defer cancel()
	r, _, err := j.m.load(ctx, j.id)
	if err != nil && !errors.Is(err, mcp.ErrNotFound) {
		return last
	}
	return r
}

func (j *job) writeNote(last *record) *record {
	note := j.note.Load()
	r, err := j.m.modify(j.m.life, j.id, func(r *record) bool {
		if !j.owns(r) || r.Status != mcp.TaskWorking || note == nil || r.Message == *note {
			return false
		}
		r.Message = *note
		r.touch()
		return true
	})
	if err != nil {
		return last // a later note will do
	}
	return r
}

func (j *job) failUnanswered(since time.Time) *record {
	return j.writeOrFail(func(r *record) bool {
		if !r.Updated.Equal(since) {
			return false
		}
		r.fail(mcp.Errorf(mcp.CodeInternal, "the task's question was not answered within %s", j.m.opts.AnswerWithin), j.m.opts.TTL)
		return true
	})
}

// leave gives up the task at shutdown.
func (j *job) leave(run *attempt) *record {
	if run != nil {
		select {
		case <-run.done:
			j.settle(run)
		default:
			run.cancel(errInterrupted)
		}
		if j.restartable {
			<-run.done // so that it never runs in two places, and its last step is saved
		}
	}
	return j.writeOrFail(func(r *record) bool {
		if j.restartable {
			r.Owner = ""
		} else {
			r.fail(mcp.Errorf(mcp.CodeOutcomeUnknown, "the replica that ran this task shut down, and the task is not restartable; part of its work may have been done"), j.m.opts.TTL)
		}
		return true
	})
}

// maxRefusals is how often a store that can be read may refuse one write.
const maxRefusals = 6

// write changes the task if it is still this replica's, waiting out a store
// that is away. change must be safe to repeat after a write that was made.
func (j *job) write(change func(*record) bool) (*record, error) {
	wait, refusals := 50*time.Millisecond, 0
	for deadline := time.Now().Add(j.m.opts.TTL); ; wait = min(2*wait, j.m.opts.Lease/6) {
		r, err := j.m.modify(j.m.life, j.id, func(r *record) bool { return j.owns(r) && change(r) })
		if code := mcp.CodeOf(err); errors.Is(err, errNotWritten) && code != mcp.CodeUnavailable && code != mcp.CodeOutcomeUnknown {
			refusals++
		}
		if err == nil || errors.Is(err, mcp.ErrNotFound) || refusals == maxRefusals || time.Now().After(deadline) || !pause(j.m.life, wait) {
			return r, err
		}
	}
}

// writeOrFail is write, failing the task if the store will not take the change.
// It returns nil if the task is gone, and one that nobody owns if nothing could be written.
func (j *job) writeOrFail(change func(*record) bool) *record {
	r, err := j.write(change)
	if errors.Is(err, errNotWritten) {
		j.m.opts.Logger.Error("the store refused a task's outcome", "task", j.id, "error", err)
	}
	for errors.Is(err, errNotWritten) && j.m.life.Err() == nil { // until it is taken, or the task expires
		r, err = j.write(func(r *record) bool {
			r.fail(mcp.Errorf(mcp.CodeInternal, "the task ran, but the store refused its outcome: that is too large, or the store or the caller's share of it is full"), j.m.opts.TTL)
			return true
		})
	}
	if err != nil && !errors.Is(err, mcp.ErrNotFound) {
		j.m.opts.Logger.Error("a task was given up unrecorded", "task", j.id, "error", err)
		return &record{}
	}
	return r
}
