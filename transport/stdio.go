package transport

import (
	"context"
	"crypto/rand"
	"errors"
	"io"
	"log/slog"
	"os"
	"slices"
	"sync"
	"time"

	"github.com/mayfly/mayfly/internal/legacy"
	"github.com/mayfly/mayfly/internal/wire"
	"github.com/mayfly/mayfly/mcp"
)

// StdioOptions configure [ServeStdio].
type StdioOptions struct {
	// In and Out replace standard input and output.
	In  io.Reader
	Out io.Writer
	// Roots, if set, is given a legacy client's roots, and again when they
	// change. Later requests wait for it to return.
	Roots  func(ctx context.Context, roots []mcp.Root)
	Limits Limits
	// Logger gets panics and internal errors. Default [slog.Default].
	Logger *slog.Logger
}

// stdioGrace is how long calls in flight have to finish once the client has closed the input.
const stdioGrace = 5 * time.Second

// ServeStdio serves h on standard input and output until the input or ctx ends,
// and then gives calls in flight 5 s to finish. The options may be nil.
//
// Meanwhile [os.Stdout] is standard error, so that a stray Println cannot corrupt the protocol.
func ServeStdio(ctx context.Context, h mcp.Handler, options *StdioOptions) error {
	opts := valueOrZero(options)
	if opts.In == nil {
		opts.In = os.Stdin
	}
	if opts.Out == nil {
		stdout := os.Stdout
		opts.Out, os.Stdout = stdout, os.Stderr
		defer func() { os.Stdout = stdout }()
	}
	s := &stdioServer{
		guard:   newGuard(h, opts.Limits.withDefaults(), opts.Logger),
		out:     wire.NewLineWriter(opts.Out),
		source:  rand.Text(),
		running: map[mcp.ID][]*stdioCall{},
	}
	work, abandon := context.WithCancel(context.WithoutCancel(ctx))
	defer abandon()
	watching, stopWatching := context.WithCancel(work)
	s.work, s.parser, s.legacy = work, s.guard.parser(), legacy.NewStdioFront(watching, s.guard, s.out)
	s.legacy.Go, s.legacy.Roots = s.start, opts.Roots

	ended := make(chan error, 1)
	go func() { ended <- s.read(opts.In) }()
	var err error
	select {
	case err = <-ended:
	case <-s.out.Done():
	case <-ctx.Done():
	}

	s.reading.Lock()
	s.stopped = true
	s.reading.Unlock()
	stopWatching()
	s.guard.drain()
	defer time.AfterFunc(stdioGrace, abandon).Stop()
	go func() {
		s.workers.Wait()
		s.legacy.Wait()
		s.out.Close()
	}()
	select {
	case <-s.out.Done():
	case <-time.After(stdioGrace + time.Second):
		s.out.Close()
	}
	return err
}

type stdioServer struct {
	guard  *guard
	parser wire.Parser
	legacy *legacy.StdioFront
	out    *wire.LineWriter
	source string

	reading sync.Mutex // held while a line is dealt with
	stopped bool

	work    context.Context // of all requests
	workers sync.WaitGroup

	mu      sync.Mutex
	active  int
	running map[mcp.ID][]*stdioCall
}

func (s *stdioServer) read(in io.Reader) error {
	lines := wire.NewLineReader(in, s.guard.limits.MessageSize)
	for {
		line, err := lines.Next()
		if oversize, ok := errors.AsType[*wire.OversizeError](err); ok {
			s.refuse(&oversize.Salvaged, wire.RequestTooLarge(s.guard.limits.MessageSize, "limits.messageSize"))
			continue
		}
		if errors.Is(err, io.EOF) {
			return nil
		}
		if err != nil {
			return err
		}
		s.reading.Lock()
		stopped := s.stopped
		if !stopped {
			s.dispatch(line)
		}
		s.reading.Unlock()
		if stopped {
			return nil
		}
	}
}

func (s *stdioServer) dispatch(line []byte) {
	if line[0] == '[' {
		if err := s.legacy.TakeBatch(s.parser, line); err != nil {
			s.refuse(&wire.Message{}, err)
		}
		return
	}
	m, err := s.parser.Parse(line)
	if err != nil {
		s.refuse(&m, err)
		return
	}
	if id := m.CancelledID(); id != "" {
		s.cancel(id)
	}
	if !s.legacy.Take(&m) && m.IsRequest() {
		s.serve(&m)
	}
}

func (s *stdioServer) refuse(m *wire.Message, err error) {
	if m.Method != "" && m.ID == "" && mcp.CodeOf(err) == mcp.CodeInvalidParams {
		return // a notification gets no response, whatever its params
	}
	_ = s.out.Post(wire.Message{ID: m.ID, Error: mcp.AsError(err)}) // a client that is gone closes the input
}

// start runs work on a goroutine of its own. The guard's limits come first;
// this one bounds the requests that only wait for the client to read.
func (s *stdioServer) start(work func(context.Context)) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.active >= 2*(s.guard.limits.CallsInFlight+s.guard.limits.Listeners) {
		return false
	}
	s.active++
	s.workers.Go(func() {
		work(s.work)
		s.mu.Lock()
		defer s.mu.Unlock()
		s.active--
	})
	return true
}

// A stdioCall is a modern request in flight, and its sink.
type stdioCall struct {
	ctx    context.Context
	cancel context.CancelFunc
	out    *wire.LineWriter
}

func (c *stdioCall) Send(n mcp.Notification) error {
	buf := wire.NewBuffer()
	defer buf.Release()
	buf.Bytes = wire.AppendNotification(buf.Bytes, n)
	return c.write(buf.Bytes)
}

// write sends nothing more about a cancelled request.
func (c *stdioCall) write(message []byte) error {
	if err := c.ctx.Err(); err != nil {
		return err
	}
	return c.out.Write(c.ctx, message)
}

func (s *stdioServer) serve(m *wire.Message) {
	req, err := modernRequest(m)
	if err != nil {
		s.refuse(m, err)
		return
	}
	call := &stdioCall{out: s.out}
	call.ctx, call.cancel = context.WithCancel(s.work)
	req.Source, req.Sink = s.source, call
	s.mu.Lock()
	s.running[req.ID] = append(s.running[req.ID], call)
	s.mu.Unlock()
	if !s.start(func(context.Context) {
		defer s.forget(req.ID, call)
		res, err := s.guard.ServeMCP(call.ctx, req)
		buf := wire.NewBuffer()
		defer buf.Release()
		buf.Bytes = wire.AppendResponse(buf.Bytes, req.ID, res, err)
		if call.write(buf.Bytes) == nil && req.Method == mcp.MethodListen && err == nil {
			_ = s.out.Post(wire.Cancelled(req.ID)) // the specification asks for both when the server ends a stream
		}
	}) {
		s.forget(req.ID, call)
		s.refuse(m, mcp.Errorf(mcp.CodeOverloaded, "too many requests are in flight"))
	}
}

func (s *stdioServer) forget(id mcp.ID, call *stdioCall) {
	call.cancel()
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.running[id] = slices.DeleteFunc(s.running[id], func(c *stdioCall) bool { return c == call }); len(s.running[id]) == 0 {
		delete(s.running, id)
	}
}

func (s *stdioServer) cancel(id mcp.ID) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if calls := s.running[id]; len(calls) == 1 { // of two with one id, it is unclear which is meant
		calls[0].cancel()
	}
}
