package cluster

import (
	"context"
	"encoding/binary"
	"errors"
	"sync"
	"time"

	"github.com/mayfly/mayfly/internal/wire"
	"github.com/mayfly/mayfly/mcp"
)

// An outgoing is the forwarder's end of a link.
type outgoing struct {
	*link

	mu     sync.Mutex
	calls  map[uint64]*forwarded
	lastID uint64
	used   time.Time
}

// A forwarded call waits for its owner's messages.
type forwarded struct {
	id       uint64
	inbox    *queue[message]
	partial  []byte // the receiver's
	answered bool   // the caller's
}

type message struct {
	kind frameKind
	data []byte
}

func newOutgoing(l *link) *outgoing {
	out := &outgoing{link: l, calls: map[uint64]*forwarded{}, used: time.Now()}
	l.deliver = out.take
	context.AfterFunc(l.ctx, func() {
		out.mu.Lock()
		defer out.mu.Unlock()
		for _, c := range out.calls {
			signal(c.inbox.wake)
		}
	})
	return out
}

// open adds a call, or returns nil if the link has ended.
func (out *outgoing) open() *forwarded {
	out.mu.Lock()
	defer out.mu.Unlock()
	if out.ctx.Err() != nil {
		return nil
	}
	out.lastID++
	// Past its credit, an owner sends one more notification and its reply.
	c := &forwarded{id: out.lastID, inbox: newQueue[message](credit + 2*(maxMessage+overhead))}
	out.calls[c.id] = c
	return c
}

func (out *outgoing) close(c *forwarded) {
	if !c.answered {
		out.control(frameCancel, c.id, nil)
	}
	out.mu.Lock()
	defer out.mu.Unlock()
	delete(out.calls, c.id)
	out.used = time.Now()
}

func (out *outgoing) endIfIdle() {
	out.mu.Lock()
	defer out.mu.Unlock()
	if len(out.calls) == 0 && time.Since(out.used) > idleLink {
		out.end(ErrClosed, 0)
	}
}

func (out *outgoing) take(kind frameKind, id uint64, frame []byte) {
	out.mu.Lock()
	c := out.calls[id]
	out.mu.Unlock()
	if c == nil {
		return
	}
	data, whole := assemble(&c.partial, kind, frame)
	if len(c.partial) > maxMessage || (whole && !c.inbox.put(message{kind, data}, len(data))) {
		out.end(errPeerBroke, 0)
	}
}

// assemble adds a frame to the unfinished message in partial.
func assemble(partial *[]byte, kind frameKind, frame []byte) (data []byte, whole bool) {
	if *partial == nil && kind != frameMore {
		return frame, true
	}
	if len(*partial)+len(frame) > cap(*partial) { // doubling, where append would grow by a quarter
		*partial = append(make([]byte, 0, 2*(len(*partial)+len(frame))), *partial...)
	}
	if *partial = append(*partial, frame...); kind == frameMore {
		return nil, false
	}
	data, *partial = *partial, nil
	return data, true
}

func (out *outgoing) call(ctx context.Context, c *forwarded, key string, req *mcp.Request) (mcp.Result, error) {
	number, err := out.send(ctx, c, key, req)
	if err != nil && out.ctx.Err() == nil {
		return mcp.Result{}, err
	}
	for passed := 0; ; {
		ended := out.ctx.Err() != nil
		for _, m := range c.inbox.take() {
			if m.kind == frameReply {
				c.answered = true
				return decodeReply(m.data)
			}
			if n, err := (wire.Parser{}).Parse(m.data); err == nil {
				_ = req.Notify(n.Notification()) // a client that is gone ends ctx
			}
			if passed += len(m.data) + overhead; passed >= credit/2 {
				out.control(frameCredit, c.id, binary.AppendUvarint(nil, uint64(passed)))
				passed = 0
			}
		}
		if ended {
			return mcp.Result{}, out.failure(number)
		}
		select {
		case <-c.inbox.wake:
		case <-ctx.Done():
			return mcp.Result{}, context.Cause(ctx)
		}
	}
}

func (out *outgoing) send(ctx context.Context, c *forwarded, key string, req *mcp.Request) (number uint64, err error) {
	if ctx.Err() != nil {
		return 0, context.Cause(ctx)
	}
	buffer := wire.NewBuffer()
	defer buffer.Release()
	if buffer.Bytes, err = appendRequest(buffer.Bytes, key, mcp.CallerFrom(ctx), req); err != nil {
		return 0, err
	}
	if len(buffer.Bytes) > maxMessage {
		return 0, tooLarge(mcp.CodeInvalidRequest, "request")
	}
	return out.write(ctx, frameRequest, c.id, buffer.Bytes)
}

func tooLarge(code mcp.Code, what string) error {
	return mcp.Errorf(code, "the %s is larger than the %d MiB that can pass between replicas", what, maxMessage>>20)
}

// failure is the error of a request, sent in a numbered packet, whose link has ended.
func (out *outgoing) failure(number uint64) error {
	cause := context.Cause(out.ctx)
	what := "the replica that owns this request's server " + cause.Error()
	if errors.Is(cause, ErrClosed) {
		what = "this replica shut down"
	}
	if out.mayHaveSeen(number) {
		return mcp.Errorf(mcp.CodeOutcomeUnknown, "%s; the request may have run", what)
	}
	return mcp.Errorf(mcp.CodeUnavailable, "%s; the request did not run", what)
}
