package cluster

import (
	"context"
	"encoding/binary"
	"errors"
	"sync"
	"sync/atomic"

	"github.com/mayfly/mayfly/internal/wire"
	"github.com/mayfly/mayfly/mcp"
)

// An incoming is the owner's end of a link.
type incoming struct {
	*link
	serve    serveFunc
	room     *wire.Room
	work     context.Context // the parent of every call's
	stopWork context.CancelCauseFunc

	mu    sync.Mutex
	calls map[uint64]*served
}

// A served call is a forwarded request at its owner, and that request's [mcp.Sink].
type served struct {
	in      *incoming
	id      uint64
	partial []byte // the receiver's
	ctx     context.Context
	cancel  context.CancelFunc

	writing  sync.Mutex   // one message's frames at a time
	ahead    atomic.Int64 // bytes of notifications that the forwarder has not passed on
	credited chan struct{}
}

func newIncoming(l *link, serve serveFunc) *incoming {
	in := &incoming{link: l, serve: serve, room: wire.NewRoom(replyRoom), calls: map[uint64]*served{}}
	in.work, in.stopWork = context.WithCancelCause(l.ctx)
	l.deliver = in.take
	return in
}

// shutDown cancels the calls that run, and refuses later ones.
func (in *incoming) shutDown() { in.stopWork(ErrClosed) }

func (in *incoming) busy() bool {
	in.mu.Lock()
	defer in.mu.Unlock()
	return len(in.calls) > 0
}

func (in *incoming) take(kind frameKind, id uint64, frame []byte) {
	in.mu.Lock()
	defer in.mu.Unlock()
	c := in.calls[id]
	if c == nil && (kind == frameMore || kind == frameRequest) {
		c = &served{in: in, id: id, credited: make(chan struct{}, 1)}
		in.calls[id] = c
	}
	switch {
	case c == nil:
	case kind == frameCredit:
		passed, _ := binary.Uvarint(frame)
		c.ahead.Add(-int64(passed))
		signal(c.credited)
	case kind == frameCancel && c.cancel == nil:
		delete(in.calls, id)
	case kind == frameCancel:
		c.cancel()
	case len(c.partial) > maxMessage:
		in.end(errPeerBroke, 0)
	default:
		if request, whole := assemble(&c.partial, kind, frame); whole {
			c.ctx, c.cancel = context.WithCancel(in.work)
			go c.run(request, len(in.calls) > maxCalls)
		}
	}
}

func (c *served) run(request []byte, overloaded bool) {
	share := c.in.room.Enter(c.ctx)
	defer share.Close()
	result, err := c.answer(share, request, overloaded)
	if full := share.Hold(result.Members.Size()); full != nil {
		result, err = mcp.Result{}, full
	}
	buffer := wire.NewBuffer()
	defer buffer.Release()
	if buffer.Bytes = appendReply(buffer.Bytes, result, err); len(buffer.Bytes) > maxMessage {
		buffer.Bytes = appendReply(nil, mcp.Result{}, tooLarge(mcp.CodeOutcomeUnknown, "result"))
	}
	c.cancel() // frees a stray Send, and refuses later ones
	c.writing.Lock()
	_, _ = c.in.write(c.in.ctx, frameReply, c.id, buffer.Bytes) // it fails only if the forwarder is gone
	c.writing.Unlock()
	c.in.mu.Lock()
	defer c.in.mu.Unlock()
	delete(c.in.calls, c.id)
}

func (c *served) answer(ctx context.Context, request []byte, overloaded bool) (mcp.Result, error) {
	switch {
	case overloaded:
		return mcp.Result{}, mcp.Errorf(mcp.CodeOverloaded, "one replica serves at most %d requests for another", maxCalls)
	case c.ctx.Err() != nil:
		return mcp.Result{}, mcp.Errorf(mcp.CodeUnavailable, "the replica that owns this request's server is shutting down; the request did not run")
	}
	key, caller, req, err := decodeRequest(request, c)
	if err != nil {
		return mcp.Result{}, err
	}
	result, err := c.in.serve(mcp.WithCaller(ctx, caller), key, req)
	if c.in.work.Err() != nil && (errors.Is(err, context.Canceled) || errors.Is(err, ErrClosed)) {
		err = mcp.Errorf(mcp.CodeOutcomeUnknown, "the replica that owns this request's server shut down; the request may have run")
	}
	return result, err
}

// Send waits while the forwarder's client is slow.
func (c *served) Send(n mcp.Notification) error {
	buffer := wire.NewBuffer()
	defer buffer.Release()
	if buffer.Bytes = wire.AppendNotification(buffer.Bytes, n); len(buffer.Bytes) > maxMessage {
		return tooLarge(mcp.CodeInternal, "notification")
	}
	c.writing.Lock()
	defer c.writing.Unlock()
	for c.ahead.Load() >= credit && c.ctx.Err() == nil {
		select {
		case <-c.credited:
		case <-c.ctx.Done():
		}
	}
	if c.ctx.Err() != nil {
		return context.Cause(c.ctx)
	}
	c.ahead.Add(int64(len(buffer.Bytes) + overhead))
	// Not c.ctx: a message given up half way would spoil the reply that follows it.
	_, err := c.in.write(c.in.ctx, frameNotify, c.id, buffer.Bytes)
	return err
}
