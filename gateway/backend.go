package gateway

import (
	"cmp"
	"context"
	"log/slog"
	"maps"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sync/semaphore"

	"github.com/mayfly/mayfly/internal/wire"
	"github.com/mayfly/mayfly/mcp"
)

const (
	// startsAtOnce is how many callers' processes start at a time; the others queue.
	startsAtOnce = 4
	// drainLimit is how long an upstream that has left the config may finish its calls.
	drainLimit = 10 * time.Minute
	// successionWait is how long a changed upstream's new process waits for the old one to go.
	successionWait = 5 * time.Second
	upkeepEvery    = 250 * time.Millisecond
)

// A backend is the instances of one upstream on this replica.
type backend struct {
	Connection
	g      *Gateway
	name   string
	logger *slog.Logger
	starts *semaphore.Weighted

	legacy    atomic.Bool // as last seen
	sightings [4]atomic.Pointer[sighting]
	slow      atomic.Bool // it missed a joined list's deadline, and has not listed since
	missed    atomic.Bool // clients may hold lists that lack it, or are another process's
	cutOff    bool        // run could not ask who owns it

	active      context.Context // ends when it has left the config
	retire      context.CancelFunc
	predecessor <-chan struct{}
	tried       chan struct{} // closed when the first attempt to connect is over
	markTried   func()
	gone        chan struct{}
	running     sync.WaitGroup

	common    atomic.Pointer[instance]
	mu        sync.Mutex
	instances map[place]*instance
	replaced  []*backend // its forms in earlier configs
	closed    bool
}

func newBackend(g *Gateway, name string, c Connection, replaces *server) *backend {
	b := &backend{
		Connection: c, g: g, name: name, logger: g.opts.Logger.With("server", name),
		starts: semaphore.NewWeighted(startsAtOnce), instances: map[place]*instance{},
		tried: make(chan struct{}), gone: make(chan struct{}),
	}
	b.markTried = sync.OnceFunc(func() { close(b.tried) })
	b.active, b.retire = context.WithCancel(g.open)
	if replaces != nil {
		b.replaced = append(replaces.backend.draining(), replaces.backend)
	}
	if replaces != nil && b.isStdio() && b.Isolation != IsolationShared { // both may use the same files
		b.predecessor = replaces.backend.gone
	}
	return b
}

func (b *backend) sighting(list mcp.List) *atomic.Pointer[sighting] {
	lists := mcp.Lists()
	return &b.sightings[slices.IndexFunc(lists[:], func(l mcp.List) bool { return l.Method == list.Method })]
}

// outdate makes routing read the lists that a notification is about again.
func (b *backend) outdate(changed string) {
	for _, list := range mcp.Lists() {
		if slot := b.sighting(list); list.Changed == changed {
			outdated := &sighting{}
			if last := slot.Load(); last != nil {
				outdated.index = last.index
			}
			slot.Store(outdated)
		}
	}
}

func (b *backend) listTimeout() time.Duration {
	if b.slow.Load() {
		return min(hurry, b.g.opts.ListTimeout)
	}
	return b.g.opts.ListTimeout
}

// noteSlow keeps an upstream that hangs from holding up every joined list, until its watcher has had an answer.
func (b *backend) noteSlow() {
	if in := b.common.Load(); (in != nil || b.leased(place{})) && !b.slow.Swap(true) {
		b.logger.Warn("left out of a joined list: no answer in time", "timeout", b.g.opts.ListTimeout)
		if in != nil {
			in.recheck()
		}
	}
}

// noteMissedElsewhere has the watcher announce the lists when it can read them, since another replica has gone without one.
func (b *backend) noteMissedElsewhere(gaveUp bool) {
	b.missed.Store(true)
	if in := b.common.Load(); in != nil && gaveUp {
		in.recheck()
	}
}

func (b *backend) takesLocalRoots() bool {
	return b.g.opts.LocalRoots && b.isStdio() && b.Dial.Legacy.Roots == nil
}

// learnEra connects the common instance, if it is not connected. Its connection
// follows a server that is replaced by one of the other era, so it is asked every time.
func (b *backend) learnEra(ctx context.Context) error {
	if in := b.common.Load(); in != nil && in.connected.Load() {
		if status := in.conn.Status(); status.Connected {
			b.noteEra(status.Legacy)
			return nil
		}
		in.connected.Store(false)
	}
	in, err := b.acquire(place{})
	if err != nil {
		return err
	}
	defer in.release()
	return in.connect(ctx)
}

func (b *backend) noteEra(legacy bool) {
	if b.legacy.Load() != legacy {
		b.legacy.Store(legacy)
	}
}

func (b *backend) existing(p place) *instance {
	if !p.personal {
		return b.common.Load()
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.instances[p]
}

// draining returns the replaced backends that are still finishing their calls, and forgets the others.
func (b *backend) draining() []*backend {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.replaced = slices.DeleteFunc(b.replaced, func(old *backend) bool {
		select {
		case <-old.gone:
			return true
		default:
			return false
		}
	})
	return slices.Clone(b.replaced)
}

// resumeReplaced gives a retry to the process or connection of an earlier config, if its call is parked there.
func (b *backend) resumeReplaced(ctx context.Context, p place, req *mcp.Request) (_ mcp.Result, parked bool, _ error) {
	for _, old := range b.draining() {
		if in := old.existing(p); in != nil && old.legacy.Load() && in.conn.Status().Busy {
			if res, err := in.ServeMCP(ctx, req); mcp.CodeOf(err) != mcp.CodeInvalidParams || mcp.AsError(err).Peer {
				return res, true, err
			}
		}
	}
	return mcp.Result{}, false, nil
}

func (b *backend) serveAt(ctx context.Context, p place, req *mcp.Request) (mcp.Result, error) {
	if req.RequestState != "" {
		if res, parked, err := b.resumeReplaced(ctx, p, req); parked {
			return res, err
		}
	}
	in, err := b.acquire(p)
	if err != nil {
		if b.leased(p) && b.active.Err() == nil {
			b.vacate(p) // another replica may have room
		}
		return mcp.Result{}, err
	}
	defer in.release()
	if p.personal && b.leased(p) && !in.confirmed.Load() {
		// Its predecessor may have given up the lease since this request asked. From now on none will.
		owner, err := b.g.opts.Replicas.Claim(ctx, b.key(p))
		if err == nil && owner != b.g.opts.Replicas.Self() {
			b.drop(in)
		}
		if owner != b.g.opts.Replicas.Self() {
			return mcp.Result{}, b.errMoving(err)
		}
		in.confirmed.Store(true)
	}
	return in.ServeMCP(ctx, req)
}

// vacate gives up the lease on a place, unless it has an instance again.
func (b *backend) vacate(p place) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.instances[p] == nil {
		b.g.opts.Replicas.Release(b.key(p))
	}
}

// acquire returns the instance at a place, which is not stopped for idleness until it is released.
func (b *backend) acquire(p place) (*instance, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	in := b.instances[p]
	if in == nil {
		limit := cmp.Or(b.MaxProcesses, map[bool]int{true: 64, false: 1024}[b.isStdio()])
		others := len(b.instances)
		if b.instances[place{}] != nil {
			others--
		}
		switch {
		case b.closed:
			return nil, mcp.Errorf(mcp.CodeUnavailable, "the server %q is being stopped", b.name)
		case p.personal && others >= limit && !b.evictFor(p):
			return nil, mcp.Errorf(mcp.CodeOverloaded, "the server %q is in use by %d callers, which is its limit (maxProcesses); try again later", b.name, limit)
		}
		var err error
		if in, err = newInstance(b, p); err != nil {
			return nil, err
		}
		if b.instances[p] = in; !p.personal {
			b.common.Store(in)
		}
		b.running.Go(in.run)
	}
	in.users.Add(1)
	return in, nil
}

func (b *backend) all() []*instance {
	b.mu.Lock()
	defer b.mu.Unlock()
	return slices.Collect(maps.Values(b.instances))
}

// drop stops an instance, whatever it is doing.
func (b *backend) drop(in *instance) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.remove(in)
}

func (b *backend) remove(in *instance) {
	if b.instances[in.place] == in {
		delete(b.instances, in.place)
		b.common.CompareAndSwap(in, nil)
	}
	in.stop()
}

// dropIdle stops the instances that have nothing in flight and that expendable agrees to.
func (b *backend) dropIdle(expendable func(*instance) bool) (left int) {
	b.mu.Lock()
	defer b.mu.Unlock()
	for _, in := range b.instances {
		if in.users.Load() == 0 && expendable(in) && !in.conn.Status().Busy {
			b.remove(in)
		}
	}
	return len(b.instances)
}

// run keeps the common instance going and stops idle ones, until the backend has left the config and is drained.
func (b *backend) run() {
	defer close(b.gone)
	defer b.markTried()
	idleTimeout := cmp.Or(b.IdleTimeout, 30*time.Minute)
	for ok := true; ok; ok = wire.Pause(b.active, min(upkeepEvery, idleTimeout)) {
		b.keepCommon()
		// With one caller, an instance's memory may be that user's data.
		b.dropIdle(func(in *instance) bool {
			return (in.place.personal && b.g.opts.MultiUser || in.place.credentials != "") && in.idleFor(idleTimeout)
		})
	}
	draining, cancel := context.WithTimeout(b.g.open, drainLimit)
	defer cancel()
	for wire.Pause(draining, upkeepEvery/5) && b.dropIdle(func(*instance) bool { return true }) > 0 {
	}
	b.mu.Lock()
	b.closed, b.replaced = true, nil
	for _, in := range b.instances {
		b.remove(in)
	}
	b.mu.Unlock()
	b.running.Wait()
}

// claimCommon reports whether the common instance belongs on this replica.
func (b *backend) claimCommon() bool {
	ctx, cancel := context.WithTimeout(b.active, 2*time.Second)
	defer cancel()
	owner, err := b.g.opts.Replicas.Claim(ctx, b.key(place{}))
	if owner == b.g.opts.Replicas.Self() {
		return true
	}
	b.missed.Store(true)        // for the day that this replica takes over
	if err == nil && b.cutOff { // the owner's announcements may not have got through
		for _, changed := range listChanges {
			b.g.changes.deliver(b, place{}, changed)
		}
	}
	b.cutOff = err != nil
	return false
}

// keepCommon starts the common instance if it belongs here, which is how a dead owner's is taken over.
func (b *backend) keepCommon() {
	if b.common.Load() != nil {
		return
	}
	if b.PerCaller || b.leased(place{}) && !b.claimCommon() {
		b.markTried()
		return
	}
	in, err := b.acquire(place{})
	if err != nil {
		b.markTried()
		return
	}
	in.release()
}
