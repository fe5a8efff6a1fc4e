package wire

import (
	"context"
	"io"
	"net/http"
	"sync"
	"sync/atomic"

	"github.com/mayfly/mayfly/mcp"
)

// FreeBytes is how much of each message counts against no budget, so that small ones are always served.
const FreeBytes = 16 << 10

// A Room bounds the bytes of replies between an upstream and a client.
//
// A reply that is being read from an HTTP server waits for room. One such reply
// at a time may go on without, or all could be stuck half read. A reply that is
// in memory already cannot wait: it may overfill the Room to twice its size.
type Room struct {
	size int64

	mu     sync.Mutex
	used   int64
	exempt *meter
	freed  chan struct{} // closed when there is more room; nil if nobody waits
}

// NewRoom returns a Room of size bytes.
func NewRoom(size int64) *Room { return &Room{size: size} }

// A Share is what one request holds of a Room, and the context that it is served in.
type Share struct {
	context.Context
	room *Room
	// A request with small replies never takes the Room's lock.
	used, closed atomic.Bool

	// These are guarded by room.mu.
	held int64
	read int64 // the part of held that is of responses read to their end
}

// Enter returns the Share of a request that is served in ctx.
func (r *Room) Enter(ctx context.Context) *Share { return &Share{Context: ctx, room: r} }

type shareKey struct{}

// Value implements [context.Context].
func (s *Share) Value(key any) any {
	if key == (shareKey{}) && s.room != nil {
		return s
	}
	return s.Context.Value(key)
}

func (s *Share) lock() (unlock func()) {
	s.used.Store(true)
	s.room.mu.Lock()
	return s.room.mu.Unlock
}

// add changes what s holds, which is nothing once its request is answered. room.mu is held.
func (s *Share) add(n int64) {
	r := s.room
	if s.closed.Load() {
		n = -s.held
	}
	s.held, r.used = s.held+n, r.used+n
	if n <= 0 && r.freed != nil {
		close(r.freed)
		r.freed = nil
	}
}

// Hold counts a whole response of so many bytes until Close. If that does not fit,
// it returns the error to send in its place.
func (s *Share) Hold(bytes int) *mcp.Error {
	r, size := s.room, int64(bytes)
	if size <= FreeBytes || r == nil {
		return nil
	}
	defer s.lock()()
	more := size - FreeBytes - s.held
	switch {
	case more <= 0:
	case r.used > s.held && r.used+more > 2*r.size:
		return mcp.Errorf(mcp.CodeOutcomeUnknown,
			"the request ran, but its reply of %s was dropped: too many large replies are waiting to be sent (limits.bufferedSize)", Size(size))
	default:
		s.add(more)
	}
	return nil
}

// Close gives back all that s holds.
func (s *Share) Close() {
	if s.closed.Store(true); s.used.Load() {
		defer s.lock()()
		s.add(0)
	}
}

// Meter counts what is read of a response against the Room of the request that ctx belongs to, if there is one.
func Meter(ctx context.Context, resp *http.Response) {
	if resp.ContentLength >= 0 && resp.ContentLength <= FreeBytes {
		return
	}
	if s, ok := ctx.Value(shareKey{}).(*Share); ok {
		resp.Body = &meter{ReadCloser: resp.Body, ctx: ctx, share: s}
	}
}

// PassedOn gives back the room of what has been read of a body so far, which was not the response.
func PassedOn(body io.Reader) {
	if m, ok := body.(*meter); ok {
		if m.read > FreeBytes {
			defer m.share.lock()()
			m.share.add(-m.settle())
		}
		m.read = 0
	}
}

type meter struct {
	io.ReadCloser
	ctx     context.Context
	share   *Share
	read    int64
	counted int64 // guarded by room.mu
	closed  atomic.Bool
}

// meterStep bounds what is read before it is counted.
const meterStep = 256 << 10

func (m *meter) Read(p []byte) (int, error) {
	n, err := m.ReadCloser.Read(p[:min(len(p), meterStep)])
	m.read += int64(n)
	if over := min(int64(n), m.read-FreeBytes); over > 0 {
		if err := m.count(over); err != nil {
			return n, err
		}
	}
	return n, err
}

// count waits until n more bytes may be held.
func (m *meter) count(n int64) error {
	s, r := m.share, m.share.room
	defer s.lock()()
	if s.read > 0 { // a request that asks again has done with the earlier answer
		s.add(-s.read)
		s.read = 0
	}
	for !s.closed.Load() && !m.closed.Load() {
		if r.used+n > r.size && r.exempt == nil && r.used <= r.size+r.size/4 {
			r.exempt = m
		}
		if r.used+n <= r.size || r.exempt == m {
			m.counted += n
			s.add(n)
			break
		}
		if r.freed == nil {
			r.freed = make(chan struct{})
		}
		freed := r.freed
		r.mu.Unlock()
		select {
		case <-freed:
		case <-m.ctx.Done():
		}
		if r.mu.Lock(); m.ctx.Err() != nil {
			return context.Cause(m.ctx)
		}
	}
	return nil
}

// settle ends a message, and returns the bytes that were counted for it. room.mu is held.
func (m *meter) settle() (counted int64) {
	if r := m.share.room; r.exempt == m {
		r.exempt = nil
	}
	counted, m.counted = m.counted, 0
	return counted
}

func (m *meter) Close() error {
	if m.closed.Store(true); m.share.used.Load() {
		unlock := m.share.lock()
		m.share.read += m.settle()
		m.share.add(0) // wakes those who wait for the exemption
		unlock()
	}
	return m.ReadCloser.Close()
}
