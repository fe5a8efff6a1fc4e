package legacy

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"time"

	"github.com/mayfly/mayfly/internal/wire"
	"github.com/mayfly/mayfly/mcp"
)

const (
	// clarityWait is how long a question waits for all but one of the calls that might have asked it to end.
	clarityWait = 3 * time.Second
	// stopWait is how long new calls wait for the server to show that it has read a cancellation.
	stopWait = 500 * time.Millisecond
	// maxAloneTools bounds Upstream.alone, whose keys are names that clients choose.
	maxAloneTools = 4096
)

// question hands a request of the server's to the call that it belongs to.
func (u *Upstream) question(m wire.Message, call *wire.Call) {
	if u.opts.Shared || (m.Method != mcp.MethodElicit && m.Method != mcp.MethodCreateMessage) {
		u.refuse(m.ID, mcp.MethodNotFound(m.Method))
		return
	}
	u.mu.Lock()
	_, repeated := u.questions[m.ID]
	full := len(u.questions) >= 2*u.opts.MaxParked
	suspects := u.suspects(call)
	if !repeated && !full {
		u.questions[m.ID] = nil
		if !u.assign(m, suspects) {
			go u.awaitClarity(m, suspects)
		}
	}
	u.mu.Unlock()
	if full && !repeated {
		u.refuse(m.ID, mcp.Errorf(mcp.CodeOverloaded, "too many questions are waiting for an answer"))
	}
}

// suspects returns the calls that may have sent a message just now: the
// running ones or, if there are none, those that wait for an answer.
func (u *Upstream) suspects(call *wire.Call) []*exchange {
	if call != nil {
		if x := u.exchanges[call]; x != nil {
			return []*exchange{x}
		}
		return nil
	}
	var running, waiting []*exchange
	for _, x := range u.exchanges {
		switch {
		case x.cleared():
		case x.asking > 0 && !x.cancelled:
			waiting = append(waiting, x)
		default:
			running = append(running, x)
		}
	}
	if len(running) > 0 {
		return running
	}
	return waiting
}

// cleared reports that x ended by itself, and so is not waiting for an answer.
func (x *exchange) cleared() bool { return !x.cancelled && x.call.Ended() && !x.task.pending.Load() }

// holdCalls keeps new calls back until release, or for stopWait. The cancelled
// x is still a suspect, so a question that they asked now would be refused.
func (u *Upstream) holdCalls(x *exchange) (release func()) {
	if u.opts.Shared { // it asks nothing
		return func() {}
	}
	held, stop := context.WithTimeout(u.life, stopWait)
	u.mu.Lock()
	defer u.mu.Unlock()
	u.stopping[x] = held.Done()
	return func() {
		stop()
		u.mu.Lock()
		defer u.mu.Unlock()
		delete(u.stopping, x)
	}
}

// awaitStopping waits for the holds that are in force now, and not for later ones.
func (u *Upstream) awaitStopping(ctx context.Context) error {
	u.mu.Lock()
	holds := slices.Collect(maps.Values(u.stopping))
	u.mu.Unlock()
	for _, released := range holds {
		select {
		case <-released:
		case <-ctx.Done():
			return context.Cause(ctx)
		}
	}
	return nil
}

// newest returns the call that a message goes to: the only suspect, or the
// newest if all are from one client. It never chooses between clients.
func newest(suspects []*exchange) *exchange {
	if len(suspects) == 0 {
		return nil
	}
	if source := suspects[0].source; len(suspects) > 1 &&
		(source == "" || slices.ContainsFunc(suspects, func(x *exchange) bool { return x.source != source })) {
		return nil
	}
	if x := slices.MaxFunc(suspects, func(a, b *exchange) int { return cmp.Compare(a.order, b.order) }); !x.cancelled {
		return x
	}
	return nil
}

// owner returns the call that a log message belongs to, or nil if that is unclear.
func (u *Upstream) owner(call *wire.Call) *exchange { return newest(u.suspects(call)) }

func (u *Upstream) assign(m wire.Message, suspects []*exchange) bool {
	x := newest(suspects)
	if x != nil {
		u.questions[m.ID] = x
		x.asking++
		x.call.Deliver(m)
	}
	return x != nil
}

// awaitClarity waits for one suspect to remain. Failing that it refuses the
// question, and has the suspects' tools run alone from now on.
func (u *Upstream) awaitClarity(m wire.Message, suspects []*exchange) {
	ctx, cancel := context.WithTimeout(u.life, clarityWait)
	defer cancel()
	for len(suspects) > 1 && wire.Pause(ctx, 10*time.Millisecond) {
		u.mu.Lock()
		_, open := u.questions[m.ID]
		suspects = slices.DeleteFunc(suspects, (*exchange).cleared)
		settled := !open || u.assign(m, suspects)
		u.mu.Unlock()
		if settled {
			return
		}
	}
	u.mu.Lock()
	u.forget(m.ID)
	for _, x := range suspects {
		if len(suspects) > 1 && len(u.alone) < maxAloneTools {
			u.alone[x.name] = true
		}
	}
	u.mu.Unlock()
	if len(suspects) <= 1 {
		u.refuse(m.ID, mcp.Errorf(mcp.CodeInternal, "no call is running whose client could be asked"))
		return
	}
	u.opts.Logger.Warn("refused a question that one of several clients' calls asked; those tools now run alone", "calls", len(suspects))
	u.refuse(m.ID, mcp.Errorf(mcp.CodeInternal, "several clients' calls are running and it is unclear whose question this is; call the tool again"))
}

// forget closes a question, and reports whether it was open.
func (u *Upstream) forget(id mcp.ID) bool {
	x, open := u.questions[id]
	if x != nil {
		x.asking--
	}
	delete(u.questions, id)
	return open
}
