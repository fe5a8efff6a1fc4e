package legacy

import (
	"context"
	"sync"
	"time"

	"github.com/go-json-experiment/json"

	"github.com/mayfly/mayfly/internal/scan"
	"github.com/mayfly/mayfly/internal/wire"
	"github.com/mayfly/mayfly/mcp"
)

// A StdioFront serves the one legacy client that a pipe may have. Its methods
// are called by the pipe's reader, in the order of the messages, and do not wait.
type StdioFront struct {
	Front
	// Go runs a request off the reader's goroutine. It reports false if there is no room for one.
	Go func(work func(ctx context.Context)) bool
	// Roots, if set, is given the client's roots before any later request runs.
	Roots func(ctx context.Context, roots []mcp.Root)

	ctx        context.Context
	out        *wire.LineWriter
	session    *session
	watching   bool
	background sync.WaitGroup
	rootsKnown <-chan struct{}
}

// NewStdioFront returns a front for h that writes to out until ctx ends.
func NewStdioFront(ctx context.Context, h mcp.Handler, out *wire.LineWriter) *StdioFront {
	sessions, _ := newSessions(nil) // only a bus can fail
	return &StdioFront{Front: Front{handler: h, sessions: sessions}, ctx: ctx, out: out, rootsKnown: closed}
}

// Wait returns when the front has stopped writing, some time after its context ends.
func (f *StdioFront) Wait() { f.background.Wait() }

// Post sends a message to the client.
func (f *StdioFront) Post(m wire.Message) error {
	buf := wire.NewBuffer()
	defer buf.Release()
	buf.Bytes = m.Append(buf.Bytes)
	return f.out.Write(context.WithoutCancel(f.ctx), buf.Bytes)
}

// Take handles m if it is a legacy client's, and reports whether it was.
func (f *StdioFront) Take(m *wire.Message) bool {
	switch {
	case IsHandshake(m):
		s, err := newSession(m)
		if err != nil {
			_ = f.out.Post(wire.Message{ID: m.ID, Error: mcp.AsError(err)}) // a client that is gone closes the pipe
			return true
		}
		if f.session != nil {
			s.ID = f.session.ID
		}
		f.session = s
	case m.IsModern():
		return false
	case f.session == nil:
		if m.Method == methodPing && m.IsRequest() {
			_ = f.out.Post(wire.Message{ID: m.ID})
		}
		return m.Method == methodPing
	}
	switch s := f.session; {
	case m.IsRequest():
		f.run(s, m)
	case m.Method == notifyInitialized && !f.watching:
		f.watching = true
		f.background.Go(func() { f.keepWatching(s) })
		fallthrough
	case m.Method == notifyRootsChanged:
		f.fetchRoots(s)
	default:
		f.accept(s, m)
	}
	return true
}

// run starts a request. It can be cancelled from this moment, as the next line may do that.
func (f *StdioFront) run(s *session, m *wire.Message) {
	withdrawn, withdraw := context.WithCancelCause(context.Background())
	done, rootsKnown := f.sessions.track(s.ID, m.ID, withdraw), f.rootsKnown
	started := f.Go(func(ctx context.Context) {
		defer done()
		ctx, cancel := context.WithCancel(ctx)
		defer cancel()
		defer context.AfterFunc(withdrawn, cancel)()
		<-rootsKnown
		if response := f.serve(ctx, s, m, f); withdrawn.Err() == nil {
			_ = f.Post(response)
		}
	})
	if !started {
		done()
		_ = f.out.Post(wire.Message{ID: m.ID, Error: mcp.Errorf(mcp.CodeOverloaded, "too many requests are in flight")})
	}
}

// TakeBatch handles a line that holds a JSON array.
func (f *StdioFront) TakeBatch(parser wire.Parser, line []byte) error {
	s, rootsKnown := f.session, f.rootsKnown
	messages, refusals, err := parseBatch(s, parser, line)
	if err == nil && !f.Go(func(ctx context.Context) {
		<-rootsKnown
		if response := joinResponses(append(refusals, f.serveAll(ctx, s, messages, f)...)); response != nil {
			_ = f.out.Write(ctx, response)
		}
	}) {
		return mcp.Errorf(mcp.CodeOverloaded, "too many requests are in flight")
	}
	return err
}

func (f *StdioFront) keepWatching(s *session) {
	for failures := 1; ; failures++ {
		began := time.Now()
		err := f.watch(f.ctx, s, f, func() {})
		if time.Since(began) > time.Minute {
			failures = 1
		}
		if mcp.CodeOf(err) == mcp.CodeMethodNotFound || !wire.Pause(f.ctx, wire.Backoff(failures)) {
			return
		}
	}
}

func (f *StdioFront) fetchRoots(s *session) {
	if f.Roots == nil || s.Capabilities.Roots == nil {
		return
	}
	earlier, known := f.rootsKnown, make(chan struct{})
	if f.Go(func(ctx context.Context) {
		defer close(known)
		<-earlier
		asking, cancel := context.WithTimeout(ctx, housekeepingTimeout)
		defer cancel()
		var result mcp.ListRootsResult
		if answer, err := f.askClient(asking, s, wire.Message{Method: mcp.MethodListRoots}, f); err == nil && json.Unmarshal(answer, &result, scan.Lenient) == nil {
			f.Roots(ctx, result.Roots)
		}
	}) {
		f.rootsKnown = known
	}
}
