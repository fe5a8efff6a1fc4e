// Package gateway makes one stateless [mcp.Handler] of many servers of any era.
//
// A request passes through two halves. The first runs on whichever replica got
// the request: it resolves names, applies the rules and binds state to the
// caller (a server). The second runs where the upstream's process or
// connection lives, and holds its cache (a backend and its instances).
package gateway

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"github.com/mayfly/mayfly/internal/cache"
	"github.com/mayfly/mayfly/internal/host"
	"github.com/mayfly/mayfly/mcp"
	"github.com/mayfly/mayfly/seal"
	"github.com/mayfly/mayfly/tasks"
	"github.com/mayfly/mayfly/telemetry"
)

// Options configure a [Gateway] for its lifetime. The zero value suits one replica with one caller.
type Options struct {
	// MultiUser says that requests are authenticated, so that callers must be kept apart.
	MultiUser bool
	// Operator, if set, is a caller whom rules and scopes do not restrict.
	Operator *mcp.Caller
	// Keys seal request state and task ids. Default [seal.FromEnv].
	Keys *seal.Keys
	// Replicas and Bus connect several replicas. Both are nil for one.
	Replicas Replicas
	Bus      mcp.Bus
	// Tasks runs the tasks of [Upstream.TaskAfter].
	Tasks *tasks.Manager
	// Dir is where the folders of [CallerDir] are made.
	Dir string
	// LocalRoots declares roots to every stdio upstream that has none of its
	// own, for [Gateway.SetRoots] to supply.
	LocalRoots bool
	// CacheSize is the most bytes of cached results. Default 64 MiB.
	CacheSize int64
	// ListTimeout is how long a joined list waits for an upstream. Default 5 s.
	ListTimeout time.Duration
	// Telemetry, if set, traces and measures the requests to upstreams.
	Telemetry *telemetry.Options
	// Logger defaults to [slog.Default].
	Logger *slog.Logger
}

// Replicas decides which replica owns a process or a legacy connection, and
// carries requests there. *cluster.Node implements it.
type Replicas interface {
	Self() string
	// Claim returns the replica that holds the lease on key, taking it if it is free.
	Claim(ctx context.Context, key string) (owner string, err error)
	// Owner returns the replica that holds the lease on key, or "".
	Owner(ctx context.Context, key string) (string, error)
	Release(key string)
	Forward(ctx context.Context, replica, key string, req *mcp.Request) (mcp.Result, error)
	// Accept names what serves forwarded requests, and what hears of lost leases.
	Accept(serve func(ctx context.Context, key string, req *mcp.Request) (mcp.Result, error), lost func(key string))
}

// A Gateway is many upstreams as one Handler.
type Gateway struct {
	opts    Options
	self    mcp.Object // the _meta that names the gateway
	cache   *cache.Cache
	indexes indexes
	changes changes
	roots   atomic.Pointer[[]mcp.Root]

	view     atomic.Pointer[view]
	updating sync.Mutex
	open     context.Context
	close    context.CancelFunc
	workers  sync.WaitGroup
}

// A view is one Config in force. It never changes.
type view struct {
	servers  []*server
	byName   map[string]*server
	byPrefix map[string]*server
	single   *server // nil if the servers are joined
	policy   *policy
}

// New returns a Gateway that serves config, and connects to its upstreams in the background.
func New(config Config, options *Options) (*Gateway, error) {
	g := &Gateway{}
	if options != nil {
		g.opts = *options
	}
	var err error
	if g.opts.Keys == nil {
		if g.opts.Keys, err = seal.FromEnv(); err != nil {
			return nil, err
		}
	}
	g.opts.Logger = cmp.Or(g.opts.Logger, slog.Default())
	g.opts.ListTimeout = cmp.Or(g.opts.ListTimeout, 5*time.Second)
	g.cache, g.indexes = cache.New(cmp.Or(g.opts.CacheSize, 64<<20)), newIndexes()
	info, err := mcp.ObjectOf(mcp.Implementation{Name: "mayfly", Version: host.Version()})
	if err != nil {
		return nil, err
	}
	g.self = mcp.Object{{Name: mcp.MetaServerInfo, Value: info.Raw()}}
	g.open, g.close = context.WithCancel(context.Background())
	g.view.Store(&view{})
	if err := g.changes.start(g); err != nil {
		return nil, err
	}
	if g.opts.Replicas != nil {
		g.opts.Replicas.Accept(g.serveForwarded, g.leaseLost)
	}
	if err := g.Update(config); err != nil {
		g.Close()
		return nil, err
	}
	return g, nil
}

// Update puts a new Config in force, or returns an error and changes nothing.
// Unchanged upstreams keep their processes, calls in flight finish, and
// listeners hear that the lists may have changed.
func (g *Gateway) Update(config Config) error {
	g.updating.Lock()
	defer g.updating.Unlock()
	if err := config.check(g.opts.MultiUser); err != nil {
		return err
	}
	for i := range config.Upstreams {
		if config.Upstreams[i].TaskAfter > 0 && g.opts.Tasks == nil {
			return errors.New("taskAfter needs a store for its tasks")
		}
	}
	if g.open.Err() != nil {
		return errors.New("the gateway is closed")
	}
	old := g.view.Load()
	v := &view{byName: map[string]*server{}, byPrefix: map[string]*server{}, policy: newPolicy(&config, g.opts.Operator)}
	var fresh []*backend
	for _, u := range config.Upstreams {
		s := newServer(g, u, v.policy, config.nameLength())
		if was := old.byName[u.Name]; was != nil && was.backend.equal(u.Connection) {
			s.backend = was.backend
		} else {
			s.backend = newBackend(g, u.Name, u.Connection, was)
			fresh = append(fresh, s.backend)
		}
		v.servers, v.byName[u.Name], v.byPrefix[s.prefix] = append(v.servers, s), s, s
	}
	if config.Single {
		v.single = v.servers[0]
	}
	g.view.Store(v)
	for _, was := range old.servers {
		if now := v.byName[was.name]; now == nil || now.backend != was.backend {
			was.backend.retire()
		}
	}
	for _, b := range fresh {
		g.workers.Go(b.run)
	}
	g.changes.reconfigured()
	return nil
}

// Close stops every upstream, and returns when their processes have gone.
func (g *Gateway) Close() {
	g.updating.Lock()
	g.close()
	g.updating.Unlock()
	g.changes.stop()
	g.workers.Wait()
}

type serverKey struct{}

// WithServer returns a context whose requests are for one upstream, under its own names.
func WithServer(ctx context.Context, name string) context.Context {
	return context.WithValue(ctx, serverKey{}, name)
}

// Has reports whether there is an upstream of that name.
func (g *Gateway) Has(name string) bool { return g.view.Load().byName[name] != nil }

// addressed returns the one server that ctx is for, or nil for all of them joined.
func (v *view) addressed(ctx context.Context) (*server, error) {
	name, named := ctx.Value(serverKey{}).(string)
	if !named {
		return v.single, nil
	}
	if s := v.byName[name]; s != nil {
		return s, nil
	}
	return nil, mcp.Errorf(mcp.CodeUnavailable, "there is no server %.100q", name)
}

// joins reports whether ctx is for all servers joined.
func (g *Gateway) joins(ctx context.Context) bool {
	s, err := g.view.Load().addressed(ctx)
	return s == nil && err == nil
}

// ServeMCP implements [mcp.Handler].
func (g *Gateway) ServeMCP(ctx context.Context, req *mcp.Request) (mcp.Result, error) {
	v := g.view.Load()
	s, err := v.addressed(ctx)
	var res mcp.Result
	switch {
	case err != nil:
	case req.Method == mcp.MethodListen:
		res, err = g.listen(ctx, v, s, req)
	case req.Method == mcp.MethodGetTask, req.Method == mcp.MethodUpdateTask, req.Method == mcp.MethodCancelTask:
		res, err = g.serveTask(ctx, v, s, req)
	case s != nil:
		res, err = s.ServeMCP(ctx, req)
	default:
		res, err = g.serveJoined(ctx, v, req)
	}
	if err == nil && res.Meta.Get(mcp.MetaServerInfo) == nil {
		res.Meta = res.Meta.With(mcp.MetaServerInfo, g.self[0].Value)
	}
	return res, err
}

// Admit refuses a request that the rules are known to forbid from its method
// and name alone. It asks no upstream, and ServeMCP decides again.
func (g *Gateway) Admit(ctx context.Context, method, name string) error {
	v := g.view.Load()
	kind := kindOf(method)
	s, err := v.addressed(ctx)
	if err != nil || kind == kindOther || name == "" || !v.policy.restricts() {
		return nil
	}
	if s == nil {
		var known bool
		if s, name, known = v.split(name); kind == kindResource || !known || looksAltered(name) {
			return nil
		}
	}
	return s.permit(ctx, kind, name)
}

// SetRoots gives the one local client's roots to the upstreams that
// [Options.LocalRoots] covers, and returns when they are in force.
func (g *Gateway) SetRoots(ctx context.Context, roots []mcp.Root) {
	g.roots.Store(&roots)
	var each sync.WaitGroup
	for _, s := range g.view.Load().servers {
		if in := s.backend.existing(place{}); in != nil && s.backend.takesLocalRoots() {
			each.Go(func() {
				ctx, cancel := context.WithTimeout(ctx, g.opts.ListTimeout)
				defer cancel()
				if err := in.conn.SetRoots(ctx, roots); err != nil {
					s.backend.logger.Warn("the client's roots have not reached the server", "error", err)
				}
				in.cached.Clear()
			})
		}
	}
	each.Wait()
}
