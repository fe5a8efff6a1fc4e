package transport

import (
	"context"
	"errors"
	"sync/atomic"
	"time"

	"github.com/mayfly/mayfly/internal/child"
	"github.com/mayfly/mayfly/internal/legacy"
	"github.com/mayfly/mayfly/internal/wire"
	"github.com/mayfly/mayfly/mcp"
)

// stopGrace is how long a child has to exit after its input is closed, and again after TERM.
const stopGrace = 2 * time.Second

// A pipe is the standard input and output of one child. It is the Handler of a
// modern child, and the link under a legacy one.
type pipe struct {
	opts    *DialOptions
	process *child.Process
	out     *wire.LineWriter
	calls   wire.Calls
	legacy  atomic.Pointer[legacy.Upstream] // takes the messages if set

	life  context.Context
	end   context.CancelCauseFunc
	ended chan struct{} // the process is gone and its calls have failed
	stop  context.CancelFunc
}

func startPipe(command Command, opts *DialOptions, stderr func(string)) (*pipe, error) {
	process, err := child.Start(child.Spec{
		Path: command.Path, Args: command.Args, Env: command.Env, Dir: command.Dir, Grace: stopGrace, Stderr: stderr,
	})
	if err != nil {
		return nil, err
	}
	p := &pipe{opts: opts, process: process, out: wire.NewLineWriter(process.Stdin), ended: make(chan struct{})}
	p.life, p.end = context.WithCancelCause(context.Background())
	var wanted context.Context
	wanted, p.stop = context.WithCancel(context.Background())
	go p.supervise(wanted)
	return p, nil
}

// supervise reads until the child goes or is no longer wanted, and then clears up.
func (p *pipe) supervise(wanted context.Context) {
	defer close(p.ended)
	reading := begin(func() (struct{}, error) { return struct{}{}, p.read() })
	exit := begin(func() (string, error) { return p.process.Status(), nil })
	select {
	case <-reading.done:
	case <-exit.done:
	case <-p.out.Done():
	case <-wanted.Done():
	}
	reason := "was stopped"
	if wanted.Err() == nil {
		if reason = "closed its input or output"; exit.within(time.Second) {
			reason = "exited (" + exit.value + ")"
		}
		reading.within(time.Second / 4) // its last answers count, but a grandchild may hold the pipe open
		p.process.AwaitStderr(time.Second / 4)
	}
	p.end(mcp.Errorf(mcp.CodeUnavailable, "the server %s", reason))
	lost := mcp.Errorf(mcp.CodeOutcomeUnknown, "the server %s before it answered, so the outcome is unknown", reason)
	p.calls.Fail(lost)
	if upstream := p.legacy.Load(); upstream != nil {
		upstream.End(lost)
	}
	p.out.Close()
	select {
	case <-p.out.Done():
	case <-time.After(straggleWait):
	}
	p.process.Stop()
	p.process.CloseStdout()
	<-reading.done
}

func (p *pipe) close() {
	p.stop()
	<-p.ended
}

func (p *pipe) read() error {
	lines := wire.NewLineReader(p.process.Stdout, p.opts.MessageSize)
	for {
		line, err := lines.Next()
		if oversize, ok := errors.AsType[*wire.OversizeError](err); ok {
			p.reject(&oversize.Salvaged, wire.ReplyTooLarge(p.opts.MessageSize), nil)
			continue
		}
		if err != nil {
			return err
		}
		wire.Trace(p.opts.Trace).Show(false, line)
		m, err := wire.Parser{}.Parse(line)
		if upstream := p.legacy.Load(); err != nil {
			p.reject(&m, wire.BadReply(err), line)
		} else if upstream != nil {
			upstream.Receive(m, nil)
		} else {
			p.receive(m)
		}
	}
}

// reject fails the call that an unreadable line belongs to. Any other line, such as a banner, is skipped.
func (p *pipe) reject(salvaged *wire.Message, err *mcp.Error, line []byte) {
	switch {
	case salvaged.IsRequest():
		_ = p.Post(wire.Message{ID: salvaged.ID, Error: err}) // a child that is gone is noticed elsewhere
	case salvaged.IsResponse() && p.calls.Reject(salvaged.ID, err):
	case line == nil:
		p.opts.Logger.Warn("skipped a line of the server's output", "error", err)
	default:
		p.opts.Logger.Info("skipped a line of the server's output that is not MCP", "line", string(line[:min(len(line), 500)]))
	}
}

// receive routes a modern child's message.
func (p *pipe) receive(m wire.Message) {
	call := p.calls.Find(&m)
	switch {
	case m.IsRequest():
		_ = p.Post(wire.Message{ID: m.ID, Error: mcp.MethodNotFound(m.Method)}) // a legacy server, before its handshake
	case m.Method == mcp.NotifyCancelled: // it ends a listen stream
		if call = p.calls.Get(m.CancelledID()); call != nil && call.Method() == mcp.MethodListen {
			call.Deliver(wire.Message{ID: call.ID})
		}
	case call != nil:
		call.Deliver(m)
	case m.Method == mcp.NotifyLog && !p.opts.Legacy.Shared: // nothing says which request it is about
		if call = p.calls.Only(); call != nil {
			call.Deliver(m)
		}
	}
}

// ServeMCP sends a request to a modern child.
func (p *pipe) ServeMCP(ctx context.Context, req *mcp.Request) (mcp.Result, error) {
	return p.send(ctx, req, true)
}

func (p *pipe) send(ctx context.Context, req *mcp.Request, cancellable bool) (mcp.Result, error) {
	call := p.calls.Open(req.Method)
	defer call.Close()
	buf := wire.NewBuffer()
	var err error
	if buf.Bytes, err = appendAs(buf.Bytes, call.ID, req); err == nil {
		err = p.write(ctx, buf.Bytes)
	}
	buf.Release()
	if err != nil {
		return mcp.Result{}, err
	}
	res, err := call.Await(ctx, req)
	if cancellable && !call.Answered() {
		_ = p.Post(wire.Cancelled(call.ID))
	}
	return res, err
}

// Request implements [legacy.Link].
func (p *pipe) Request(ctx context.Context, _ *wire.Call, m wire.Message) (abort func(), err error) {
	buf := wire.NewBuffer()
	defer buf.Release()
	buf.Bytes = m.Append(buf.Bytes)
	return nil, p.write(ctx, buf.Bytes)
}

func (p *pipe) write(ctx context.Context, message []byte) error {
	if int64(len(message)) > p.opts.RequestSize {
		return wire.RequestTooLarge(p.opts.RequestSize, "maxRequestSize")
	}
	wire.Trace(p.opts.Trace).Show(true, message)
	err := p.out.Write(ctx, message)
	if err == nil || ctx.Err() != nil {
		return err
	}
	<-p.life.Done() // soon, as the writer has stopped
	return context.Cause(p.life)
}

// Post implements [legacy.Link].
func (p *pipe) Post(m wire.Message) error {
	if int64(m.Members.Size()) > p.opts.RequestSize {
		return wire.RequestTooLarge(p.opts.RequestSize, "maxRequestSize")
	}
	if p.opts.Trace != nil {
		p.opts.Trace(true, m.Append(nil))
	}
	return p.out.Post(m)
}
