package cluster

import (
	"context"
	"errors"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/maypok86/otter/v2"
	"golang.org/x/sync/singleflight"

	"github.com/mayfly/mayfly/mcp"
)

const (
	leasePrefix = "mayfly.lease."
	maxLeases   = 100_000

	// Another replica's lease is remembered for a while, as long as that replica is heard from.
	rememberFor = time.Minute
	heardWithin = 3 * renewPeriod
)

// What a replica tells all the others. It only keeps their caches fresh.
const (
	newsSubject  = "mayfly.news"
	newsAlive    = 'a'
	newsLeaving  = 'l'
	newsReleased = 'r' // followed by the key's token
)

// leases says who owns each key. A key's record names a replica, and counts for
// as long as that replica is alive.
type leases struct {
	*member
	lost   func(key string)
	flight singleflight.Group

	mu       sync.RWMutex
	held     map[string]lease
	released map[string]uint64 // the records yet to be removed, by key
	others   *otter.Cache[string, sighting]
	heard    *otter.Cache[string, time.Time] // by replica
	tidy     chan struct{}
}

type lease struct{ seq, term uint64 }

// A sighting is another replica's lease.
type sighting struct {
	owner string
	at    time.Time
}

func newLeases(m *member, lost func(string)) *leases {
	inline := func(work func()) { work() }
	return &leases{
		member: m, lost: lost, held: map[string]lease{}, released: map[string]uint64{}, tidy: make(chan struct{}, 1),
		others: otter.Must(&otter.Options[string, sighting]{MaximumSize: maxLeases, Executor: inline}),
		heard:  otter.Must(&otter.Options[string, time.Time]{MaximumSize: maxSenders, Executor: inline}),
	}
}

func (l *leases) start() error {
	life := l.post.life
	life.spawn(l.maintain)
	life.every(renewPeriod, func(context.Context) { _ = l.post.send(newsSubject, "", []byte{newsAlive}) })
	life.every(sweepPeriod, func(ctx context.Context) {
		if err := l.sweep(ctx); err != nil && ctx.Err() == nil {
			l.post.log.Warn("could not sweep the leases", "error", err)
		}
	})
	return l.post.listen(newsSubject, func(from *sender, news []byte) {
		switch {
		case len(news) == 0:
		case news[0] == newsAlive:
			l.heard.Set(from.name, time.Now())
		case news[0] == newsLeaving:
			l.heard.Invalidate(from.name)
		case news[0] == newsReleased:
			l.others.Invalidate(string(news[1:]))
		}
	})
}

// cached returns key's owner if that is known without asking, or else "".
func (l *leases) cached(key string) string {
	l.mu.RLock()
	mine, held := l.held[key]
	l.mu.RUnlock()
	if held {
		if mine.term == l.term() {
			return l.self
		}
	} else if seen, ok := l.others.GetIfPresent(token(key)); ok && time.Since(seen.at) < rememberFor {
		if at, ok := l.heard.GetIfPresent(seen.owner); ok && time.Since(at) < heardWithin {
			return seen.owner
		}
	}
	return ""
}

// doubt makes the next look at another replica's lease ask NATS.
func (l *leases) doubt(key string) { l.others.Invalidate(token(key)) }

func (l *leases) claim(ctx context.Context, key string) (string, error) {
	for {
		if owner := l.cached(key); owner != "" {
			return owner, nil
		}
		if rival, err := l.contest(ctx, key, true); rival != "" || err != nil {
			return rival, err
		}
	}
}

func (l *leases) owner(ctx context.Context, key string) (string, error) {
	for {
		if owner := l.cached(key); owner != "" {
			return owner, nil
		}
		if !l.holds(key) {
			rival, _, err := l.rival(ctx, key)
			return rival, err
		}
		if rival, err := l.contest(ctx, key, false); rival != "" || err != nil {
			return rival, err
		}
	}
}

func (l *leases) holds(key string) bool {
	l.mu.RLock()
	defer l.mu.RUnlock()
	_, held := l.held[key]
	return held
}

// rival returns the other live replica that owns key, if any, and the number of key's record.
func (l *leases) rival(ctx context.Context, key string) (rival string, seq uint64, err error) {
	record, seq, err := l.read(ctx, leasePrefix+token(key))
	if err != nil || seq == 0 || record.Replica == l.self {
		return "", seq, err
	}
	if alive, err := l.alive(ctx, record.Replica); !alive {
		return "", seq, err
	}
	l.others.Set(token(key), sighting{record.Replica, time.Now()})
	l.heard.SetIfAbsent(record.Replica, time.Now())
	return record.Replica, seq, nil
}

// contest is take, shared by all who want it at once.
func (l *leases) contest(ctx context.Context, key string, evenIfNew bool) (rival string, err error) {
	outcome := l.flight.DoChan(key, func() (any, error) { return l.take(l.post.life.ctx, key, evenIfNew) })
	select {
	case <-ctx.Done():
		return "", context.Cause(ctx)
	case o := <-outcome:
		return o.Val.(string), o.Err
	}
}

// take writes key's record for the current term, unless a rival owns it.
// Writing even a record that names this replica already is what fails a rival
// who read it while this replica's own record was missing.
func (l *leases) take(ctx context.Context, key string, evenIfNew bool) (rival string, err error) {
	for (evenIfNew || l.holds(key)) && l.cached(key) != l.self {
		term, err := l.awaitTerm(ctx)
		if err != nil {
			return "", err
		}
		rival, seq, err := l.rival(ctx, key)
		if err != nil {
			return "", err
		}
		if rival != "" {
			l.lose(key, rival)
			return rival, nil
		}
		seq, err = l.stream.write(ctx, leasePrefix+token(key), leaseRecord{Replica: l.self}.encode(), seq, 0)
		if errors.Is(err, errStale) || mcp.CodeOf(err) == mcp.CodeOutcomeUnknown {
			continue
		}
		if err != nil {
			return "", err
		}
		return "", l.keep(key, lease{seq, term}, evenIfNew)
	}
	return "", nil
}

func (l *leases) keep(key string, taken lease, evenIfNew bool) (err error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if _, held := l.held[key]; held || (evenIfNew && len(l.held) < maxLeases) {
		l.held[key] = taken
		delete(l.released, key)
		return nil
	}
	l.released[key] = taken.seq
	signal(l.tidy)
	if evenIfNew {
		return mcp.Errorf(mcp.CodeOverloaded, "a replica holds at most %d leases", maxLeases)
	}
	return nil // it was released meanwhile
}

func (l *leases) lose(key, rival string) {
	l.mu.Lock()
	_, held := l.held[key]
	delete(l.held, key)
	l.mu.Unlock()
	if held {
		l.post.log.Warn("a lease has passed to another replica", "replica", rival)
		l.lost(key)
	}
}

func (l *leases) release(key string) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if mine, held := l.held[key]; held {
		delete(l.held, key)
		l.released[key] = mine.seq
		signal(l.tidy)
	}
}

// maintain confirms the leases of an earlier term, and removes released ones.
func (l *leases) maintain() {
	ctx := l.post.life.ctx
	for unconfirmed := false; ; {
		var again <-chan time.Time
		unconfirmed = unconfirmed && l.confirm(ctx) != nil
		if l.removeReleased(ctx) != nil || unconfirmed {
			again = time.After(renewPeriod)
		}
		select {
		case <-ctx.Done():
			return
		case <-l.newTerm:
			unconfirmed = true
		case <-l.tidy:
		case <-again:
		}
	}
}

func (l *leases) confirm(ctx context.Context) error {
	l.mu.RLock()
	keys := slices.Collect(maps.Keys(l.held))
	l.mu.RUnlock()
	for _, key := range keys {
		if _, err := l.contest(ctx, key, false); err != nil {
			return err
		}
	}
	return nil
}

func (l *leases) removeReleased(ctx context.Context) error {
	l.mu.RLock()
	released := maps.Clone(l.released)
	l.mu.RUnlock()
	for key, seq := range released {
		if err := l.stream.purge(ctx, leasePrefix+token(key), seq); err != nil {
			return err
		}
		_ = l.post.send(newsSubject, "", append([]byte{newsReleased}, token(key)...)) // a cache that misses this finds out by forwarding
		l.mu.Lock()
		if l.released[key] == seq {
			delete(l.released, key)
		}
		l.mu.Unlock()
	}
	return nil
}

// sweep removes the records of dead replicas that nobody has claimed since.
func (l *leases) sweep(ctx context.Context) error {
	subjects, err := l.stream.subjects(ctx, leasePrefix+"*")
	if err != nil {
		return err
	}
	living := map[string]bool{l.self: true}
	for subject := range subjects {
		record, seq, err := l.read(ctx, subject)
		if err != nil {
			return err
		}
		if seq == 0 || living[record.Replica] {
			continue
		}
		if living[record.Replica], err = l.alive(ctx, record.Replica); err == nil && !living[record.Replica] {
			err = l.stream.purge(ctx, subject, seq)
		}
		if err != nil {
			return err
		}
	}
	return nil
}
