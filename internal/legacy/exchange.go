package legacy

import (
	"context"
	"time"

	"github.com/mayfly/mayfly/internal/wire"
	"github.com/mayfly/mayfly/mcp"
)

// An exchange is one request to the legacy server. It outlives the modern
// request that began it if it is parked on a question.
type exchange struct {
	u      *Upstream
	call   *wire.Call
	abort  func()
	name   string
	source string
	order  int64
	task   taskPhase

	// The rest is guarded by u.mu.
	slot      bool  // it holds one of Options.Slots
	turn      int64 // what it holds of u.turns
	asking    int   // its questions that have no answer yet
	cancelled bool
	parking   *parking
}

// everyTurn is more than the calls that can run at once.
const everyTurn = 1 << 30

// start sends a request and waits for its result or its first question.
func (u *Upstream) start(ctx context.Context, req *mcp.Request) (mcp.Result, error) {
	x := &exchange{u: u, name: req.Name, source: req.Source}
	params := lowerParams(req)
	if u.needsTask(ctx, req) {
		params, x.task.creating = params.With("task", mcp.Raw("{}")), true
		x.task.pending.Store(true)
	}
	_, isList := mcp.ListOf(req.Method)
	if !isList { // a list asks nothing, and must not wait behind calls
		if err := x.admit(ctx); err != nil {
			return mcp.Result{}, err
		}
	}
	x.call = u.calls.Open(req.Method)
	if !isList {
		u.mu.Lock()
		u.started++
		x.order, u.exchanges[x.call] = u.started, x
		u.mu.Unlock()
	}
	meta := req.Meta.Extra.Without(metaRefusal, metaAbandoned)
	if req.Meta.ProgressToken != "" {
		meta = meta.With(mcp.MetaProgressToken, mcp.Raw(x.call.ID))
	}
	var err error
	if x.abort, err = u.link.Request(ctx, x.call, wire.Message{ID: x.call.ID, Method: req.Method, Meta: meta, Members: params}); err != nil {
		x.finish()
		return mcp.Result{}, err
	}
	return x.await(ctx, req)
}

func (x *exchange) admit(ctx context.Context) error {
	if err := x.u.awaitStopping(ctx); err != nil {
		return err
	}
	if slots := x.u.opts.Slots; slots != nil {
		if err := slots.Acquire(ctx, 1); err != nil {
			return err
		}
		x.slot = true
	}
	err := x.takeTurn(ctx)
	if err != nil && x.slot {
		x.u.opts.Slots.Release(1)
	}
	return err
}

// takeTurn waits until x may run: at once, unless it or a call ahead of it is
// to a tool that has to run alone.
func (x *exchange) takeTurn(ctx context.Context) error {
	u, turn := x.u, int64(1)
	u.mu.Lock()
	if u.alone[x.name] {
		turn = everyTurn
	}
	u.mu.Unlock()
	if err := u.turns.Acquire(ctx, turn); err != nil {
		return err
	}
	u.mu.Lock()
	defer u.mu.Unlock()
	x.turn = turn
	return nil
}

// await passes the call's messages to req, until it ends or is parked.
func (x *exchange) await(ctx context.Context, req *mcp.Request) (mcp.Result, error) {
	for {
		m, err := x.call.Next(ctx)
		switch {
		case err != nil:
			x.cancel()
			return mcp.Result{}, x.task.failure(err)
		case m.IsRequest():
			if res, parked, err := x.park(ctx, req, m); parked || err != nil {
				return res, err
			}
		case !m.IsResponse():
			_ = req.Notify(m.Notification()) // a client that is gone ends ctx
		case x.task.creating && x.followTask(ctx, &m):
		default:
			x.finish()
			return x.u.lower(req, &m)
		}
	}
}

// cancel tells the server to stop. Until a ping shows that the server has read
// that, a question may still be this call's, so it stays in the table.
func (x *exchange) cancel() {
	if x.call.Answered() || x.u.life.Err() != nil && x.abort == nil {
		x.finish()
		return
	}
	u := x.u
	u.mu.Lock()
	x.cancelled = true
	u.mu.Unlock()
	release := u.holdCalls(x)
	unanswered := x.closeQuestions()
	tell := func() {
		ctx, stop := context.WithTimeout(u.life, housekeepingTimeout)
		defer stop()
		if x.task.id != nil {
			_, _ = u.ask(ctx, mcp.MethodCancelTask, member("taskId", x.task.id)) // it may have just ended
		}
		u.reply(wire.Cancelled(x.task.requestID(x.call)))
		u.refuseAll(unanswered)            // after the cancellation, so that the tool does not go on without them
		_, _ = u.ask(ctx, methodPing, nil) // any answer will do
		if x.abort != nil {
			x.abort()
		}
		x.finish()
	}
	// What x holds should be free when its request returns, but that does not wait for a stuck server.
	told := make(chan struct{})
	go func() {
		defer close(told)
		defer release()
		tell()
	}()
	select {
	case <-told:
	case <-time.After(100 * time.Millisecond):
	}
}

// closeQuestions returns the questions of x that were still open.
func (x *exchange) closeQuestions() (ids []mcp.ID) {
	u := x.u
	u.mu.Lock()
	defer u.mu.Unlock()
	for id, asker := range u.questions {
		if asker == x {
			ids = append(ids, id)
			u.forget(id)
		}
	}
	return ids
}

func (u *Upstream) refuseAll(questions []mcp.ID) {
	for _, id := range questions {
		u.refuse(id, mcp.Errorf(mcp.CodeInternal, "the client will not answer this question"))
	}
}

// finish gives back everything that x holds.
func (x *exchange) finish() {
	u := x.u
	x.call.Close()
	u.mu.Lock()
	delete(u.exchanges, x.call)
	x.yieldTurn()
	x.yieldSlot()
	asking := x.asking > 0
	u.mu.Unlock()
	if asking {
		u.refuseAll(x.closeQuestions())
	}
}

func (x *exchange) yieldTurn() {
	if x.turn > 0 {
		x.u.turns.Release(x.turn)
		x.turn = 0
	}
}

func (x *exchange) yieldSlot() {
	if x.slot {
		x.u.opts.Slots.Release(1)
		x.slot = false
	}
}

// noteEnded frees the slot of a parked call that ended without its answer.
// Its result waits for the retry.
func (u *Upstream) noteEnded(call *wire.Call, ended bool) {
	if !ended || u.opts.Slots == nil {
		return
	}
	u.mu.Lock()
	defer u.mu.Unlock()
	if x := u.exchanges[call]; x != nil && x.parking != nil {
		x.yieldSlot()
	}
}
