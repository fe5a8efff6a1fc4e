package check

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/mayfly/mayfly/internal/legacy"
	"github.com/mayfly/mayfly/internal/wire"
	"github.com/mayfly/mayfly/mcp"
	"github.com/mayfly/mayfly/transport"
)

// A server is one replica under examination, and what is known of it.
type server struct {
	target Target
	opts   Options
	url    string    // "" on stdio
	others []*server // the other replicas; set on the first
	call   *called   // set on the first

	line      line
	conn      *transport.Conn // for a legacy server, whose messages need translating
	status    transport.Status
	startup   time.Duration
	modern    bool
	discover  *exchange // nil for a legacy server
	greeted   *exchange // a modern server's answer to a legacy client
	lists     map[string]listing
	rereads   []map[string]listing
	varies    map[string]bool // the lists that differ between connections
	lastID    int
	exchanges []*exchange
	unchecked []string

	mu        sync.Mutex // the rest is written by readers of pipes and streams
	heard     []wire.Message
	noise     []string
	handshake mcp.Object // the first result of initialize
}

// open finds the server's era, and reads its lists.
func (s *server) open(ctx context.Context) (err error) {
	if s.line, err = s.dial(); err != nil {
		return err
	}
	began := time.Now()
	s.conn, err = s.connect(ctx, true)
	s.startup, s.status = time.Since(began), s.conn.Status()
	if s.modern = err == nil && !s.status.Legacy; !s.modern {
		if err := s.lookCloser(ctx, err); err != nil {
			return err
		}
	}
	if s.modern || s.discover != nil {
		s.conn.Close()
		s.conn = nil
		s.forget()
		s.discover = s.send(ctx, request(mcp.MethodDiscover))
		s.greetAfresh(ctx)
	}
	if !s.modern {
		s.skip("the wire format of "+mcp.Version, "run the check again once the server speaks it")
	}
	if s.traits()&onAnyEra != 0 {
		s.lists = s.readLists(ctx, s.handler())
	}
	return nil
}

// lookCloser looks for a modern server in one that a client took for a legacy
// one, or failed to connect to.
func (s *server) lookCloser(ctx context.Context, failure error) error {
	if status, _ := transport.HTTPStatus(failure); status == http.StatusUnauthorized || status == http.StatusForbidden || ctx.Err() != nil {
		return failure
	}
	brief := func(method string) *exchange {
		p := request(method)
		p.wait = min(s.opts.Timeout, 2*time.Second) // a legacy server may ignore it
		return s.send(ctx, p)
	}
	list, _ := brief(mcp.MethodListTools).result()
	if s.modern = list.Get("resultType") != nil; !s.modern && failure != nil {
		x := brief(mcp.MethodDiscover)
		result, _ := x.result()
		if result.Get("resultType") == nil && result.Get("supportedVersions") == nil && x.code() != mcp.CodeUnsupportedVersion {
			return withStderr(failure, s.status.Stderr)
		}
		s.modern, s.discover = x.succeeded(), x
	}
	if s.url == "" {
		s.line.close() // it has served its purpose, or starts afresh
	}
	s.exchanges = nil
	return nil
}

func withStderr(err error, stderr []string) error {
	if len(stderr) == 0 {
		return err
	}
	return fmt.Errorf("%w\nIts standard error ended:\n  %s", err, strings.Join(stderr[max(0, len(stderr)-20):], "\n  "))
}

// forget drops what a modern server said while it was taken for a legacy one.
func (s *server) forget() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.heard = nil
}

// greetAfresh plays a legacy client on a connection of its own.
func (s *server) greetAfresh(ctx context.Context) {
	other, err := s.dial()
	if err != nil {
		s.greeted = &exchange{err: err}
		return
	}
	defer other.close()
	s.greeted = s.sendOn(ctx, other, greeting())
	s.hangUp(ctx, s.greeted)
}

// hangUp frees whatever an HTTP server set aside for a greeting.
func (s *server) hangUp(ctx context.Context, x *exchange) {
	if id := x.header.Get(legacy.Headers); id != "" {
		s.bare(ctx, http.MethodDelete, http.Header{legacy.Headers: {id}})
	}
}

func (s *server) bare(ctx context.Context, method string, header http.Header) (status int) {
	ctx, cancel := context.WithTimeout(ctx, s.opts.Timeout)
	defer cancel()
	return s.line.(*httpLine).bare(ctx, method, header)
}

func (s *server) dial() (line, error) {
	if s.url == "" {
		return &stdioLine{server: s, abandoned: map[mcp.ID]bool{}}, nil
	}
	l, err := s.dialHTTP()
	if err != nil {
		return nil, err
	}
	return l, nil
}

// connect opens an ordinary connection, which must be closed even after an
// error. A capable one declares elicitation, sampling and roots to a legacy server.
func (s *server) connect(ctx context.Context, capable bool) (*transport.Conn, error) {
	opts := &transport.DialOptions{Header: s.target.Header, Logger: s.opts.Logger, Trace: s.overhear, Legacy: transport.LegacyOptions{Shared: !capable}}
	if capable {
		opts.Legacy.Roots = []mcp.Root{}
	}
	opts.StartTimeout = 4 * s.opts.Timeout // npx may have to download the server
	conn := transport.Spawn(s.target.Command, opts)
	if s.url != "" {
		l, err := s.dialHTTP()
		if err != nil {
			return conn, err
		}
		opts.HTTPClient, opts.StartTimeout = l.Client, s.opts.Timeout
		remote, err := transport.Dial(s.url, opts)
		if err != nil {
			return conn, err
		}
		conn = remote
	}
	return conn, conn.Connect(ctx)
}

// overhear keeps what a legacy server says, which translation would hide.
func (s *server) overhear(sent bool, data []byte) {
	if s.opts.Trace.Show(sent, data); sent {
		return
	}
	m, malformed := parse(slices.Clone(data))
	if malformed != "" {
		if s.url == "" {
			s.noteNoise(malformed)
		}
		return
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if m.IsResponse() && s.handshake == nil && m.Members.Get("protocolVersion") != nil {
		s.handshake = m.Members
	} else if (!m.IsResponse() || m.Error != nil) && len(s.heard) < maxHeard {
		s.heard = append(s.heard, m)
	}
}

func (s *server) noteNoise(malformed string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if len(s.noise) < maxEvidence {
		s.noise = append(s.noise, malformed)
	}
}

// overheard returns what came from the server other than as the answer to a probe.
func (s *server) overheard() (heard []wire.Message, noise []string, handshake mcp.Object) {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.Clone(s.heard), slices.Clone(s.noise), s.handshake
}

func (s *server) send(ctx context.Context, p probe) *exchange { return s.sendOn(ctx, s.line, p) }

func (s *server) sendOn(ctx context.Context, l line, p probe) *exchange {
	wait := cmp.Or(p.wait, s.opts.Timeout)
	if stdio, ok := l.(*stdioLine); ok && stdio.process == nil {
		wait += 2 * min(s.startup, s.opts.Timeout)
	}
	ctx, cancel := context.WithTimeoutCause(ctx, wait, fmt.Errorf("waited %v", cmp.Or(p.wait, s.opts.Timeout)))
	defer cancel()
	if s.lastID++; !strings.HasPrefix(p.Method, "notifications/") {
		p.ID = mcp.ID(strconv.Itoa(s.lastID))
	}
	x := l.send(ctx, p)
	for x.status == http.StatusTooManyRequests && wire.Pause(ctx, time.Second) { // it says nothing about the probe
		x = l.send(ctx, p)
	}
	if p.IsModern() {
		s.exchanges = append(s.exchanges, x)
	}
	return x
}

// handler returns the server's first connection as a Handler.
func (s *server) handler() mcp.Handler {
	if s.conn != nil {
		return s.timed(s.conn)
	}
	return s.handlerOn(s.line)
}

func (s *server) timed(h mcp.Handler) mcp.Handler {
	return mcp.HandlerFunc(func(ctx context.Context, req *mcp.Request) (mcp.Result, error) {
		ctx, cancel := context.WithTimeoutCause(ctx, s.opts.Timeout, fmt.Errorf("no answer (waited %v)", s.opts.Timeout))
		defer cancel()
		return h.ServeMCP(ctx, req)
	})
}

func (s *server) handlerOn(l line) mcp.Handler {
	return mcp.HandlerFunc(func(ctx context.Context, req *mcp.Request) (mcp.Result, error) {
		return s.sendOn(ctx, l, probeOf(req)).outcome()
	})
}

// probeOf returns req as a probe, with the Mcp-Param-* headers that req has.
func probeOf(req *mcp.Request) probe {
	data, _ := wire.AppendRequest(nil, req) // the requests of this package encode
	m, _ := parse(data)
	p := request(req.Method, m.Members...).withMeta(mcp.MetaClientCapabilities, m.Meta.Get(mcp.MetaClientCapabilities))
	for name, value := range req.ParamHeaders {
		p.header.Set(name, value)
	}
	return p
}

func (x *exchange) outcome() (mcp.Result, error) {
	if x.answer == nil {
		return mcp.Result{}, errors.New(x.String())
	}
	return x.answer.Outcome()
}

// another returns a new connection, as another client would have.
func (s *server) another(ctx context.Context, capable bool) (h mcp.Handler, done func(), err error) {
	if s.modern {
		l, err := s.dial()
		if err != nil {
			return nil, func() {}, err
		}
		return s.handlerOn(l), l.close, nil
	}
	conn, err := s.connect(ctx, capable)
	return s.timed(conn), func() { conn.Close() }, err
}

func (s *server) close() {
	if s.conn != nil {
		s.conn.Close()
	}
	if s.line != nil {
		s.line.close()
	}
}

func (s *server) skip(rule, format string, args ...any) {
	s.unchecked = append(s.unchecked, rule+": "+fmt.Sprintf(format, args...))
}

func (s *server) traits() (t traits) {
	for trait, has := range map[traits]bool{
		onModern | onAnyEra: s.modern, onLegacy | onAnyEra: s.conn != nil,
		onHTTP: s.url != "", onSet: len(s.others) > 0, onCall: s.call != nil,
	} {
		if has {
			t |= trait
		}
	}
	return t
}
