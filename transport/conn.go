package transport

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"net/http"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sync/semaphore"

	"github.com/mayfly/mayfly/internal/host"
	"github.com/mayfly/mayfly/internal/legacy"
	"github.com/mayfly/mayfly/internal/wire"
	"github.com/mayfly/mayfly/mcp"
)

// DialOptions configure a [Conn]. The zero value suits one user's client.
type DialOptions struct {
	// HTTPClient makes the requests of [Dial]. Whatever it says, redirects are
	// followed only within the URL's origin.
	HTTPClient *http.Client
	// Header is sent with every HTTP request.
	Header http.Header
	// SSE makes Dial use the HTTP+SSE transport of 2024 without trying the newer ones.
	SSE bool

	// StartTimeout is how long a server has to start and say which era it is
	// of. Default 2 min, since npx may have to download it first.
	StartTimeout time.Duration
	// MaxConcurrent bounds the calls that the server has at once; the others wait. Default no bound.
	MaxConcurrent int
	// MessageSize is the most bytes in a message from the server. Default 32 MiB.
	MessageSize int64
	// RequestSize is the most bytes in a request to a child process. Default
	// 8 MiB: a little above that, common servers exit without a word.
	RequestSize int64

	Legacy LegacyOptions
	// Logger gets a child's standard error, restarts and skipped output. Default [slog.Default].
	Logger *slog.Logger
	// Trace, if set, is shown every message. It must not keep the bytes.
	Trace func(sent bool, message []byte)
}

// LegacyOptions apply where the server turns out to be of a revision before 2026-07-28.
type LegacyOptions struct {
	// Shared says that the connection serves several callers. The server may
	// then ask no questions, and its log messages are dropped: neither says whom it is for.
	Shared bool
	// ListsOnly refuses all but lists, discovery and listening, where a call belongs in a session of its caller's own.
	ListsOnly bool
	// Roots are the only roots that the server is ever given. If nil, it is told that there is no such thing.
	Roots []mcp.Root
	// ListTTL is how long the server's lists may be cached. Default 0.
	ListTTL time.Duration
	// MaxParked is how many calls may wait for an answer to the server's question. Default 256.
	MaxParked int
	// ParkTimeout is how long one may wait before it is cancelled. Default 10 min.
	ParkTimeout time.Duration
}

// A Conn is someone else's server as an [mcp.Handler], whatever its era. It
// connects on first use, and again when the connection has ended.
//
// A request is never sent twice unless the server refused it before running it.
// An error has [mcp.CodeUnavailable] if the request did not run, and
// [mcp.CodeOutcomeUnknown] if it may have.
type Conn struct {
	opts   DialOptions
	dialer dialer
	slots  *semaphore.Weighted // nil for no bound
	roots  atomic.Pointer[[]mcp.Root]

	open    context.Context
	close   context.CancelFunc
	links   sync.WaitGroup
	current atomic.Pointer[link]
	active  atomic.Int64 // requests but for listen streams

	mu       sync.Mutex
	attempt  *attempt
	connects int
	failures int // in a row
	retryAt  time.Time
	problem  error
}

// A dialer makes the links of one kind of transport, one at a time.
type dialer interface {
	dial(ctx context.Context) (*link, error)
	// describe adds what is known whether or not there is a link.
	describe(*Status)
}

// A link is one life of a connection: one process, or one legacy handshake.
type link struct {
	mcp.Handler
	legacy    *legacy.Upstream // nil for a modern server
	life      context.Context  // ends, with the reason, when the link takes no more requests
	close     func()
	transport string
	pid       int
	since     time.Time
	users     atomic.Int64
}

type attempt struct {
	done chan struct{}
	link *link
	err  error
}

func newConn(options *DialOptions) *Conn {
	c := &Conn{opts: valueOrZero(options)}
	c.opts.Logger = loggerOrDefault(c.opts.Logger)
	c.opts.StartTimeout = cmp.Or(c.opts.StartTimeout, 2*time.Minute)
	c.opts.MessageSize = Limits{MessageSize: c.opts.MessageSize}.withDefaults().MessageSize
	c.opts.RequestSize = cmp.Or(c.opts.RequestSize, 8<<20)
	if c.opts.MaxConcurrent > 0 {
		c.slots = semaphore.NewWeighted(int64(c.opts.MaxConcurrent))
	}
	c.roots.Store(&c.opts.Legacy.Roots)
	c.open, c.close = context.WithCancel(context.Background())
	return c
}

var self = sync.OnceValue(func() *mcp.Implementation { return &mcp.Implementation{Name: "mayfly", Version: host.Version()} })

func (c *Conn) legacyOptions() legacy.Options {
	given := &c.opts.Legacy
	opts := legacy.Options{
		Client: *self(), Logger: c.opts.Logger, Slots: c.slots, Shared: given.Shared, ListTTL: given.ListTTL,
		MaxParked: cmp.Or(given.MaxParked, 256), ParkTimeout: cmp.Or(given.ParkTimeout, 10*time.Minute),
	}
	if given.Roots != nil {
		opts.Roots = func() []mcp.Root { return *c.roots.Load() }
	}
	return opts
}

// ServeMCP sends req to the server.
func (c *Conn) ServeMCP(ctx context.Context, req *mcp.Request) (mcp.Result, error) {
	if req.Method != mcp.MethodListen {
		c.active.Add(1)
		defer c.active.Add(-1)
	}
	res, err := c.send(ctx, req)
	if err != nil && errors.Is(err, wire.ErrStale) && req.Method != mcp.MethodListen {
		return c.send(ctx, req)
	}
	return res, err
}

func (c *Conn) send(ctx context.Context, req *mcp.Request) (mcp.Result, error) {
	l, err := c.link(ctx)
	if err != nil {
		return mcp.Result{}, err
	}
	if l.legacy != nil && c.opts.Legacy.ListsOnly && !wire.IsListing(req.Method) && req.Method != mcp.MethodListen {
		return mcp.Result{}, wire.ErrListsOnly
	}
	l.users.Add(1)
	defer l.users.Add(-1)
	// A legacy link takes slots itself, since its calls outlive their requests.
	if c.slots != nil && l.legacy == nil && mcp.MayAsk(req.Method) {
		if err := c.slots.Acquire(ctx, 1); err != nil {
			return mcp.Result{}, err
		}
		defer c.slots.Release(1)
	}
	return l.ServeMCP(ctx, req)
}

// Connect connects now, if there is no connection, rather than on first use.
func (c *Conn) Connect(ctx context.Context) error {
	_, err := c.link(ctx)
	return err
}

// restartPatience is the longest back-off that a request waits out instead of failing.
const restartPatience = 2 * time.Second

var errClosed = mcp.Errorf(mcp.CodeUnavailable, "the connection to the server is closed")

func (c *Conn) link(ctx context.Context) (*link, error) {
	if l := c.current.Load(); l != nil && l.life.Err() == nil {
		return l, nil
	}
	a, err := c.joinAttempt(ctx)
	if err != nil {
		return nil, err
	}
	select {
	case <-a.done:
		return a.link, a.err
	case <-ctx.Done():
		return nil, context.Cause(ctx)
	}
}

func (c *Conn) joinAttempt(ctx context.Context) (*attempt, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.noteLoss()
	wait := time.Until(c.retryAt)
	switch {
	case c.open.Err() != nil:
		return nil, errClosed
	case c.attempt != nil:
		return c.attempt, nil
	case wait > restartPatience:
		return nil, mcp.Errorf(mcp.CodeUnavailable, "%s; it is started again in %v", mcp.AsError(c.problem).Message, wait.Round(time.Second))
	}
	a := &attempt{done: make(chan struct{}), link: c.current.Load()}
	if a.link != nil {
		close(a.done)
		return a, nil
	}
	c.attempt = a
	// The attempt is shared, so it keeps the values of the request that began it but not its deadline.
	c.links.Go(func() { c.run(context.WithoutCancel(ctx), a, wait) })
	return a, nil
}

// run makes a link, and closes it when its time has come.
func (c *Conn) run(ctx context.Context, a *attempt, wait time.Duration) {
	a.link, a.err = c.connect(ctx, wait)
	c.mu.Lock()
	if c.attempt = nil; a.err != nil {
		c.noteFailure(a.err)
	} else {
		a.link.since, c.problem = time.Now(), nil
		c.connects++
		c.current.Store(a.link)
	}
	c.mu.Unlock()
	close(a.done)
	if a.err != nil {
		return
	}

	l := a.link
	select {
	case <-c.open.Done():
	case <-l.life.Done():
		c.mu.Lock()
		c.noteLoss()
		c.mu.Unlock()
		// Requests that are under way get their own verdict, which may allow a retry.
		for l.users.Load() > 0 && wire.Pause(c.open, 50*time.Millisecond) {
		}
	}
	l.close()
}

func (c *Conn) connect(ctx context.Context, wait time.Duration) (*link, error) {
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	defer context.AfterFunc(c.open, func() { cancel(errClosed) })()
	if wait > 0 && !wire.Pause(ctx, wait) {
		return nil, errClosed
	}
	ctx, stop := context.WithTimeoutCause(ctx, c.opts.StartTimeout,
		mcp.Errorf(mcp.CodeUnavailable, "the server did not answer within %v of starting", c.opts.StartTimeout))
	defer stop()
	l, err := c.dialer.dial(ctx)
	if e, ok := errors.AsType[*mcp.Error](err); ok && e.Code != mcp.CodeUnavailable && e.Code != mcp.CodeOverloaded {
		// Whatever became of the handshake, the request that is waiting has not run.
		err = &mcp.Error{Code: mcp.CodeUnavailable, Message: "cannot connect to the server: " + e.Message, Cause: e.Cause}
	}
	return l, err
}

// stableAfter is how long a process must have lived for its exit to start the back-off afresh.
const stableAfter = 10 * time.Second

// noteLoss forgets the current link if it has ended.
func (c *Conn) noteLoss() {
	if l := c.current.Load(); l != nil && l.life.Err() != nil {
		c.current.Store(nil)
		if time.Since(l.since) > stableAfter {
			c.failures = 0
		}
		c.noteFailure(context.Cause(l.life))
	}
}

func (c *Conn) noteFailure(err error) {
	if c.open.Err() != nil {
		return
	}
	var status Status
	c.dialer.describe(&status)
	if c.problem == nil || c.problem.Error() != err.Error() {
		attrs := []any{"error", err}
		if len(status.Stderr) > 0 {
			attrs = append(attrs, "stderr", strings.Join(status.Stderr[max(0, len(status.Stderr)-10):], "\n"))
		}
		c.opts.Logger.Warn("no connection to the server", attrs...)
	}
	c.problem = err
	if status.Transport == transportStdio { // another HTTP request costs nothing
		c.failures++
		c.retryAt = time.Now().Add(wire.Backoff(c.failures))
	}
}

// SetRoots replaces [LegacyOptions.Roots], which must not have been nil, and
// returns when a server that is running has taken them up.
func (c *Conn) SetRoots(ctx context.Context, roots []mcp.Root) error {
	c.roots.Store(&roots)
	c.mu.Lock()
	starting := c.attempt != nil
	c.mu.Unlock()
	if c.opts.Legacy.Roots == nil || !starting && c.current.Load() == nil {
		return nil
	}
	l, err := c.link(ctx)
	if err != nil || l.legacy == nil {
		return err
	}
	return l.legacy.RootsChanged(ctx)
}

// Close ends the connection, fails the requests in flight, and returns when a
// child process and all that it started have gone. The error is always nil.
func (c *Conn) Close() error {
	c.mu.Lock()
	c.close()
	c.current.Store(nil)
	c.mu.Unlock()
	c.links.Wait()
	c.current.Store(nil)
	return nil
}
