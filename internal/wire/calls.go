package wire

import (
	"context"
	"strconv"
	"sync"

	"github.com/mayfly/mayfly/mcp"
)

// A call's mailbox holds this many messages and bytes that it has not yet taken.
// Once all of a connection's hold backlogBytes, every one that is not empty is full.
const (
	mailboxLength = 4096
	mailboxBytes  = 8 << 20
	backlogBytes  = 64 << 20
)

// Calls is the table of requests that share one connection. Each gets an id of
// its own, which is also its progress token. The zero Calls is ready.
type Calls struct {
	mu      sync.Mutex
	last    int64
	open    map[mcp.ID]*Call
	err     error
	backlog int // bytes
}

// A Call is the mailbox of one request. Delivering to it never waits, so a
// slow client cannot hold up the connection.
type Call struct {
	ID     mcp.ID
	method string
	calls  *Calls
	wake   chan struct{}

	// The rest is guarded by calls.mu.
	alias  mcp.ID
	queue  []Message
	first  [1]Message // backs queue for the usual lone response
	queued int        // bytes
	ended  bool
	closed bool
	err    error
}

// Open adds a call. After Fail, the call has failed already.
func (cs *Calls) Open(method string) *Call {
	c := &Call{method: method, calls: cs, wake: make(chan struct{}, 1)}
	c.queue = c.first[:0]
	cs.mu.Lock()
	defer cs.mu.Unlock()
	c.ID = cs.add(c)
	if cs.err != nil {
		c.fail(cs.err)
	}
	return c
}

func (cs *Calls) add(c *Call) mcp.ID {
	if cs.open == nil {
		cs.open = map[mcp.ID]*Call{}
	}
	cs.last++
	id := mcp.ID(strconv.FormatInt(cs.last, 10))
	cs.open[id] = c
	return id
}

// Find returns the open call that m belongs to by its id, progress token or subscription id.
func (cs *Calls) Find(m *Message) *Call {
	id := m.ID
	switch {
	case m.IsRequest():
		return nil
	case m.Method == mcp.NotifyProgress:
		id = mcp.ID(m.Members.Get(mcp.MetaProgressToken))
	case !m.IsResponse():
		id = mcp.ID(m.Meta.Get(mcp.MetaSubscriptionID))
	}
	return cs.Get(id)
}

// Get returns the open call with an id, or nil.
func (cs *Calls) Get(id mcp.ID) *Call {
	cs.mu.Lock()
	defer cs.mu.Unlock()
	return cs.open[id]
}

// Reject fails the call with an id, whose response could not be read. It reports whether there is one.
func (cs *Calls) Reject(id mcp.ID, err error) bool {
	c := cs.Get(id)
	if c != nil {
		c.Fail(err)
	}
	return c != nil
}

// Only returns the call in flight if there is just one, listen streams aside.
func (cs *Calls) Only() (only *Call) {
	cs.mu.Lock()
	defer cs.mu.Unlock()
	for _, c := range cs.open {
		if c.method == mcp.MethodListen {
			continue
		}
		if only != nil {
			return nil
		}
		only = c
	}
	return only
}

// Fail ends every call, now and later, with err.
func (cs *Calls) Fail(err error) {
	cs.mu.Lock()
	defer cs.mu.Unlock()
	if cs.err == nil {
		cs.err = err
	}
	for _, c := range cs.open {
		c.fail(err)
	}
}

// Deliver adds m to the mailbox. A full one drops progress and log messages,
// and fails the call rather than lose anything else.
func (c *Call) Deliver(m Message) {
	c.calls.mu.Lock()
	defer c.calls.mu.Unlock()
	size, crowded := m.Members.Size(), len(c.queue) > 0 && c.calls.backlog >= backlogBytes
	full := crowded || len(c.queue) >= mailboxLength || c.queued >= mailboxBytes
	switch {
	case c.ended:
	case !full || m.IsResponse() && (!crowded || size <= FreeBytes):
		c.queue, c.ended = append(c.queue, m), m.IsResponse()
		c.count(size)
		c.signal()
	case m.Method != mcp.NotifyProgress && m.Method != mcp.NotifyLog:
		c.fail(mcp.Errorf(mcp.CodeOutcomeUnknown, "the client fell too far behind the server's messages"))
	}
}

// Fail ends the call with err, unless it has been answered.
func (c *Call) Fail(err error) {
	c.calls.mu.Lock()
	defer c.calls.mu.Unlock()
	c.fail(err)
}

func (c *Call) fail(err error) {
	if !c.ended {
		c.ended, c.err = true, err
		c.signal()
	}
}

func (c *Call) signal() {
	select {
	case c.wake <- struct{}{}:
	default:
	}
}

// Ended reports whether the call has been answered or has failed.
func (c *Call) Ended() bool {
	c.calls.mu.Lock()
	defer c.calls.mu.Unlock()
	return c.ended
}

// Answered reports whether the call's response has arrived.
func (c *Call) Answered() bool {
	c.calls.mu.Lock()
	defer c.calls.mu.Unlock()
	return c.ended && c.err == nil
}

// Method returns the method that the call was opened for.
func (c *Call) Method() string { return c.method }

// Next waits for the next message. A response is the last one.
func (c *Call) Next(ctx context.Context) (Message, error) {
	for {
		if m, ok, err := c.take(); ok || err != nil {
			return m, err
		}
		select {
		case <-c.wake:
		case <-ctx.Done():
			return Message{}, context.Cause(ctx)
		}
	}
}

func (c *Call) take() (m Message, ok bool, err error) {
	c.calls.mu.Lock()
	defer c.calls.mu.Unlock()
	if len(c.queue) == 0 {
		return m, false, c.err
	}
	m, c.queue[0] = c.queue[0], Message{}
	c.queue = c.queue[1:]
	c.count(-m.Members.Size())
	return m, true, nil
}

func (c *Call) count(bytes int) {
	if !c.closed {
		c.queued += bytes
		c.calls.backlog += bytes
	}
}

// Await returns the call's outcome, and passes its notifications to req.
func (c *Call) Await(ctx context.Context, req *mcp.Request) (mcp.Result, error) {
	for {
		m, err := c.Next(ctx)
		switch {
		case err != nil:
			return mcp.Result{}, err
		case m.IsResponse():
			return m.Outcome()
		case !m.IsRequest():
			_ = req.Notify(m.Notification()) // a client that is gone ends ctx
		}
	}
}

// Continue reopens an answered call for a follow-up request, and returns that
// request's id. Progress under the first id still arrives.
func (c *Call) Continue() mcp.ID {
	c.calls.mu.Lock()
	defer c.calls.mu.Unlock()
	delete(c.calls.open, c.alias)
	c.alias, c.ended = c.calls.add(c), false
	if c.calls.err != nil {
		c.fail(c.calls.err)
	}
	return c.alias
}

// Close takes the call out of the table.
func (c *Call) Close() {
	c.calls.mu.Lock()
	defer c.calls.mu.Unlock()
	c.count(-c.queued)
	c.closed = true
	delete(c.calls.open, c.ID)
	delete(c.calls.open, c.alias)
}
