package gateway

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"
	"time"

	"golang.org/x/sync/semaphore"

	"github.com/mayfly/mayfly/internal/cache"
	"github.com/mayfly/mayfly/internal/paging"
	"github.com/mayfly/mayfly/internal/wire"
	"github.com/mayfly/mayfly/mcp"
	"github.com/mayfly/mayfly/telemetry"
	"github.com/mayfly/mayfly/transport"
)

// An instance is one process of an upstream, or one connection to it, with its cache.
type instance struct {
	b       *backend
	place   place
	conn    *transport.Conn
	traced  mcp.Handler // conn
	cached  *cache.Handler
	watcher watcher

	life context.Context
	stop context.CancelFunc

	users     atomic.Int64
	usedAt    atomic.Int64 // Unix ms; later while an upstream's task may be running
	connected atomic.Bool  // as far as is known
	confirmed atomic.Bool  // its lease was seen to stand after it was made
	missed    atomic.Bool  // its caller may hold lists that lack it
	problem   atomic.Pointer[error]
	unstarted atomic.Pointer[error] // why its last start failed
	// All who wait for it to start share one place in the backend's queue.
	queueing *semaphore.Weighted
	starters atomic.Int64
	// values is the latest request's context, where credentials come from that.
	values atomic.Pointer[context.Context]
}

func newInstance(b *backend, p place) (*instance, error) {
	in := &instance{b: b, place: p, queueing: semaphore.NewWeighted(1)}
	opts := b.Dial
	opts.Logger = b.logger
	opts.Legacy.Shared = b.g.opts.MultiUser && b.isStdio() && b.Isolation != IsolationCaller
	opts.Legacy.ListsOnly = !p.personal && b.keepsSessionsApart()
	opts.Legacy.ListTTL = max(cmp.Or(opts.Legacy.ListTTL, 30*time.Second), 0)
	if roots := b.g.roots.Load(); b.takesLocalRoots() {
		if opts.Legacy.Roots = []mcp.Root{}; roots != nil {
			opts.Legacy.Roots = append(opts.Legacy.Roots, *roots...)
		}
	}
	var err error
	if b.isStdio() {
		var command transport.Command
		command, err = b.command(p)
		in.conn = transport.Spawn(command, &opts)
	} else {
		in.conn, err = transport.Dial(b.URL, &opts)
	}
	if err != nil {
		return nil, mcp.Errorf(mcp.CodeUnavailable, "the server %q cannot be set up", b.name).Because(err)
	}
	if in.traced = in.conn; b.g.opts.Telemetry != nil {
		in.traced = telemetry.Client(in.conn, telemetry.Peer{Name: b.name, URL: b.URL}, b.g.opts.Telemetry)
	}
	in.cached = b.g.cache.Wrap(mcp.HandlerFunc(in.fetch))
	in.watcher.init()
	in.life, in.stop = context.WithCancel(context.Background())
	in.usedAt.Store(time.Now().UnixMilli())
	return in, nil
}

// command returns the upstream's command with CallerDir filled in.
func (b *backend) command(p place) (transport.Command, error) {
	c := b.Command
	uses := func(text string) bool { return strings.Contains(text, CallerDir) }
	if !slices.ContainsFunc(c.Args, uses) && !slices.ContainsFunc(c.Env, uses) && !uses(c.Dir) {
		return c, nil
	}
	if b.g.opts.Dir == "" {
		return c, errors.New(CallerDir + " needs a state folder")
	}
	owner := "anonymous"
	if digest := sha256.Sum256([]byte(p.caller)); p.personal {
		owner = hex.EncodeToString(digest[:16])
	} else if b.callersHaveProcesses() {
		owner = "catalogue"
	}
	dir, err := filepath.Abs(filepath.Join(b.g.opts.Dir, "callers", prefixOf(b.name, 64), owner))
	if err != nil {
		return c, err
	}
	c.Args, c.Env, c.Dir = slices.Clone(c.Args), slices.Clone(c.Env), strings.ReplaceAll(c.Dir, CallerDir, dir)
	for _, texts := range [][]string{c.Args, c.Env} {
		for i := range texts {
			texts[i] = strings.ReplaceAll(texts[i], CallerDir, dir)
		}
	}
	return c, os.MkdirAll(dir, 0o700)
}

func (in *instance) release() {
	if in.place.personal {
		in.keepUntil(time.Now())
	}
	in.users.Add(-1)
}

func (in *instance) keepUntil(t time.Time) {
	for was := in.usedAt.Load(); was < t.UnixMilli() && !in.usedAt.CompareAndSwap(was, t.UnixMilli()); was = in.usedAt.Load() {
	}
}

func (in *instance) idleFor(d time.Duration) bool {
	return time.Since(time.UnixMilli(in.usedAt.Load())) > d
}

// connect waits for the instance's turn to start, and starts it.
func (in *instance) connect(ctx context.Context) error {
	if in.connected.Load() {
		return nil
	}
	if in.b.predecessor != nil {
		select {
		case <-in.b.predecessor:
		case <-time.After(successionWait):
		case <-ctx.Done():
		}
	}
	if in.place.personal && in.b.isStdio() {
		if err := in.awaitTurn(ctx); err != nil {
			return err
		}
		defer in.endTurn()
	}
	err := in.conn.Connect(ctx)
	if err != nil && ctx.Err() == nil {
		in.unstarted.Store(&err)
	}
	if in.note(ctx, err); err == nil {
		in.unstarted.Store(nil)
		if status := in.conn.Status(); status.Connected && (!in.place.personal || in.b.isStdio() || in.b.PerCaller) {
			in.b.noteEra(status.Legacy)
		}
		in.connected.Store(true)
	}
	return err
}

func (in *instance) awaitTurn(ctx context.Context) error {
	if err := in.queueing.Acquire(ctx, 1); err != nil {
		return err
	}
	defer in.queueing.Release(1)
	if in.starters.Add(1) > 1 {
		return nil
	}
	err := in.b.starts.Acquire(ctx, 1)
	if err != nil {
		in.starters.Add(-1)
	}
	return err
}

func (in *instance) endTurn() {
	if in.starters.Add(-1) == 0 {
		in.b.starts.Release(1)
	}
}

// note keeps, for the operator, why the upstream last could not be reached.
func (in *instance) note(ctx context.Context, err error) {
	switch code := mcp.CodeOf(err); {
	case ctx.Err() != nil:
	case code == mcp.CodeUnavailable && !mcp.AsError(err).Peer:
		in.problem.Store(&err)
		in.connected.Store(false)
	case in.problem.Load() != nil:
		in.problem.Store(nil)
	}
}

// ServeMCP serves a request from the cache or the upstream.
func (in *instance) ServeMCP(ctx context.Context, req *mcp.Request) (mcp.Result, error) {
	res, err := in.serve(ctx, req)
	if wentWithout(err) && in.place.personal && wire.IsListing(req.Method) {
		if in.missed.Store(true); ctx.Err() != nil {
			in.recheck()
		}
	}
	return res, err
}

func (in *instance) serve(ctx context.Context, req *mcp.Request) (mcp.Result, error) {
	if in.place.personal && (in.b.PerCaller && !hasBorrowed(ctx) || in.values.Load() == nil) {
		in.values.Store(new(context.WithoutCancel(ctx)))
		in.watcher.begin()
	}
	lists := wire.IsListing(req.Method)
	if failure := in.unstarted.Load(); failure != nil && lists && !in.place.personal && in.b.isStdio() && in.b.g.joins(ctx) {
		return mcp.Result{}, *failure // the other servers need not wait for its next start, which the watcher announces
	}
	if err := in.connect(ctx); err != nil {
		return mcp.Result{}, err
	}
	switch {
	case req.Method == mcp.MethodListen:
		return in.listen(ctx, req)
	case lists && in.b.legacy.Load() && !in.b.PerCaller:
		// A legacy server is told nothing about who asks, so one answer serves all who use this instance.
		return in.cached.ServeMCP(mcp.WithCaller(ctx, mcp.Caller{}), &mcp.Request{Method: req.Method})
	}
	res, err := in.cached.ServeMCP(ctx, req)
	if res.Type == mcp.ResultTask {
		in.keepUntil(time.Now().Add(taskHold(res)))
	}
	return res, err
}

// taskHold is how long a process that has begun a task counts as in use.
func taskHold(task mcp.Result) time.Duration {
	const longest = 24 * time.Hour
	if ms, err := strconv.ParseInt(string(task.Members.Get("ttlMs")), 10, 64); err == nil && ms < longest.Milliseconds() {
		return time.Duration(ms) * time.Millisecond
	}
	return longest
}

// listen passes on a stream about resources or tasks, and keeps the cache in step with it.
func (in *instance) listen(ctx context.Context, req *mcp.Request) (mcp.Result, error) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	defer context.AfterFunc(in.b.active, cancel)() // a stream must not keep a replaced upstream alive
	inner := *req
	inner.Sink = mcp.SinkFunc(func(n mcp.Notification) error {
		in.cached.Invalidate(n)
		return req.Notify(n)
	})
	return in.conn.ServeMCP(ctx, &inner)
}

// fetch asks the upstream. Of a list it reads every page.
func (in *instance) fetch(ctx context.Context, req *mcp.Request) (mcp.Result, error) {
	list, isList := mcp.ListOf(req.Method)
	if !isList {
		res, err := in.traced.ServeMCP(ctx, req)
		in.note(ctx, err)
		return res, err
	}
	if can := in.watcher.offers.Load(); can != nil && !offersList(can, list) {
		return mcp.Result{}, mcp.MethodNotFound(req.Method)
	}
	all, err := paging.All(ctx, in.traced, list, req.Meta)
	if in.note(ctx, err); err != nil {
		return mcp.Result{}, err
	}
	if all.Cut != "" {
		in.b.logger.Warn("a list was cut short", "list", list.Method, "reason", all.Cut, "items", len(all.Items()))
		in.watcher.warning.Store(new(list.Method + " was cut short: " + all.Cut))
	}
	items, res := all.Array, all.First.WithCacheHint(all.Hint)
	in.watcher.firstSight(list, items)
	res.Members = res.Members.Without("nextCursor").With(list.Member, items)
	return res, nil
}

// offersList goes by the capabilities, but for tools, which some servers have without saying so.
func offersList(can *mcp.ServerCapabilities, list mcp.List) bool {
	switch kindOf(list.Method) {
	case kindPrompt:
		return can.Prompts != nil
	case kindResource:
		return can.Resources != nil
	}
	return true
}

// run watches the upstream until the instance is stopped, and then ends its process.
func (in *instance) run() {
	in.watch()
	_ = in.conn.Close() // always nil
	b := in.b
	switch successor := b.g.view.Load().byName[b.name]; {
	case !b.leased(in.place):
	case successor == nil || b.g.open.Err() != nil || !successor.backend.leased(in.place):
		b.g.opts.Replicas.Release(b.key(in.place))
	default:
		successor.backend.vacate(in.place)
	}
}
