package check

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/mayfly/mayfly/internal/child"
	"github.com/mayfly/mayfly/internal/wire"
	"github.com/mayfly/mayfly/mcp"
)

// A stdioLine is a process of the server's, started again if a probe ends it.
type stdioLine struct {
	server    *server
	abandoned map[mcp.ID]bool // requests whose answers may yet come

	process  *child.Process // nil until first use
	in       *wire.LineWriter
	messages chan wire.Message // closed when the output ends
}

func (l *stdioLine) start() (err error) {
	s, command := l.server, l.server.target.Command
	l.process, err = child.Start(child.Spec{
		Path: command.Path, Args: command.Args, Env: command.Env, Dir: command.Dir, Grace: 2 * time.Second,
		Stderr: func(line string) { s.opts.Logger.Debug("stderr", "line", line) },
	})
	if err != nil {
		return err
	}
	messages, out := make(chan wire.Message), wire.NewLineReader(l.process.Stdout, messageLimit)
	l.in, l.messages = wire.NewLineWriter(l.process.Stdin), messages
	go func() {
		defer close(messages)
		for {
			data, err := out.Next()
			if err != nil {
				return
			}
			s.opts.Trace.Show(false, data)
			if m, malformed := parse(data); malformed == "" {
				messages <- m
			} else {
				s.noteNoise(malformed)
			}
		}
	}()
	return nil
}

func (l *stdioLine) close() {
	if l.process == nil {
		return
	}
	go func(messages <-chan wire.Message) {
		for range messages {
		}
	}(l.messages)
	l.in.Close()
	l.process.Stop()
	l.process.CloseStdout()
	l.process = nil
}

func (l *stdioLine) send(ctx context.Context, p probe) *exchange {
	x := &exchange{probe: p}
	if l.process == nil {
		if x.err = l.start(); x.err != nil {
			return x
		}
	}
	l.server.opts.Trace.Show(true, p.encode())
	_ = l.in.Write(ctx, p.encode()) // a closed pipe shows as the end of the output
	for {
		select {
		case m, open := <-l.messages:
			if !open {
				process := l.process
				l.close()
				x.err = fmt.Errorf("the process ended: %s", process.Status())
				return x
			}
			if l.abandoned[m.ID] && m.IsResponse() || l.abandoned[mcp.ID(m.Meta.Get(mcp.MetaSubscriptionID))] || !x.hear(m) {
				continue
			}
		case <-ctx.Done():
			x.err = context.Cause(ctx)
		}
		if x.answer == nil {
			l.abandoned[p.ID] = true
			x.err = errors.Join(x.err, l.in.Post(wire.Cancelled(p.ID)))
		}
		return x
	}
}
