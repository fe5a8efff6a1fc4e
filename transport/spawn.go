package transport

import (
	"context"
	"errors"
	"slices"
	"sync"
	"time"

	"github.com/mayfly/mayfly/internal/legacy"
	"github.com/mayfly/mayfly/mcp"
)

// A Command is a server that runs as a child process.
type Command struct {
	Path string // looked up on PATH if it has no slash
	Args []string
	// Env holds NAME=value entries. Beside them the child gets only a small safe
	// part of this process's environment: PATH, HOME, the locale, the temporary
	// folder, and proxy and certificate settings. A bare NAME withholds one of those.
	Env []string
	Dir string
}

// Spawn returns a connection to a child process, which starts on first use.
// After a crash it is started again by the next request, with back-off. The options may be nil.
func Spawn(command Command, options *DialOptions) *Conn {
	c := newConn(options)
	c.dialer = &spawner{conn: c, command: command}
	return c
}

const (
	// probePatience is how long the probe goes unanswered before initialize follows it.
	probePatience = time.Second
	// straggleWait is how long the one answer may trail the other.
	straggleWait = 100 * time.Millisecond
	stderrLines  = 50
)

type spawner struct {
	conn    *Conn
	command Command
	era     era // remembered from the last start

	mu     sync.Mutex
	stderr []string
}

func (s *spawner) describe(status *Status) {
	s.mu.Lock()
	defer s.mu.Unlock()
	status.Transport, status.Stderr = transportStdio, slices.Clone(s.stderr)
}

func (s *spawner) noteStderr(line string) {
	s.conn.opts.Logger.Debug("stderr", "line", line)
	s.mu.Lock()
	defer s.mu.Unlock()
	if len(s.stderr) == stderrLines {
		s.stderr = slices.Delete(s.stderr, 0, 1)
	}
	s.stderr = append(s.stderr, line)
}

// errPinned means that a server of both eras has taken an initialize that it did not need.
var errPinned = errors.New("the server is modern but has been initialized")

func (s *spawner) dial(ctx context.Context) (*link, error) {
	l, exited, err := s.start(ctx, s.era)
	switch {
	case errors.Is(err, errPinned):
		l, _, err = s.start(ctx, eraModern)
	case exited && s.era == eraUnknown && ctx.Err() == nil: // some servers exit on a method that they do not know
		l, _, err = s.start(ctx, eraLegacy)
	}
	switch {
	case err != nil:
		s.era = eraUnknown // it may have been upgraded
	case l.legacy != nil:
		s.era = eraLegacy
	default:
		s.era = eraModern
	}
	return l, err
}

// start runs the command once. On failure it reports whether the child exited by itself.
func (s *spawner) start(ctx context.Context, assumed era) (l *link, exited bool, err error) {
	s.mu.Lock()
	s.stderr = nil
	s.mu.Unlock()
	p, err := startPipe(s.command, &s.conn.opts, s.noteStderr)
	if err != nil {
		return nil, false, mcp.Errorf(mcp.CodeUnavailable, "the server cannot be started: %v", err)
	}
	upstream, err := s.negotiate(ctx, p, assumed)
	if err != nil {
		if exited = p.life.Err() != nil; exited {
			err = mcp.Errorf(mcp.CodeUnavailable, "the server exited at start-up (%s)", p.process.Status())
		}
		p.close()
		return nil, exited, err
	}
	l = &link{Handler: p, life: p.life, close: p.close, transport: transportStdio, pid: p.process.PID()}
	if p.legacy.Store(upstream); upstream != nil {
		l.Handler, l.legacy = upstream, upstream
	}
	return l, false, nil
}

// negotiate finds the child's era, and returns nil for a modern one.
func (s *spawner) negotiate(ctx context.Context, p *pipe, assumed era) (*legacy.Upstream, error) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	var probe *outcome[era]
	if assumed != eraLegacy {
		probe = begin(func() (era, error) { return eraOf(p.send(ctx, probeRequest(), false)) })
		if assumed == eraModern {
			<-probe.done
		}
		if probe.within(probePatience) && probe.value != eraLegacy {
			return nil, probe.err
		}
	}

	upstream := legacy.NewUpstream(p, &p.calls, s.conn.legacyOptions())
	p.legacy.Store(upstream)
	handshake := begin(func() (struct{}, error) { return struct{}{}, upstream.Initialize(ctx) })
	if probe == nil || probe.within(0) && probe.value == eraLegacy {
		<-handshake.done
		return upstream, handshake.err
	}

	// The child is slow to start or ignores the probe. A modern answer still wins.
	select {
	case <-probe.done:
	case <-handshake.done:
	}
	answered := probe.within(straggleWait) || handshake.err != nil && probe.within(probePatience)
	if !answered || probe.value != eraModern {
		<-handshake.done
		return upstream, handshake.err
	}
	if handshake.within(probePatience) && handshake.err == nil {
		return nil, errPinned
	}
	return nil, nil
}

// An outcome is the result of a function that runs beside its caller.
type outcome[T any] struct {
	done  chan struct{}
	value T
	err   error
}

func begin[T any](f func() (T, error)) *outcome[T] {
	o := &outcome[T]{done: make(chan struct{})}
	go func() {
		defer close(o.done)
		o.value, o.err = f()
	}()
	return o
}

// within reports whether the outcome is known after waiting at most d.
func (o *outcome[T]) within(d time.Duration) bool {
	select {
	case <-o.done:
		return true
	default:
	}
	select {
	case <-o.done:
		return true
	case <-time.After(d):
		return false
	}
}
