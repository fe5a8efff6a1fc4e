package tasks

import (
	"context"
	"errors"
	"sync"
	"time"

	"github.com/mayfly/mayfly/mcp"
)

// A lease is this replica's sign of life, one for all its tasks.
type lease struct {
	turn     chan struct{} // held to write it; guards the next three
	revision uint64
	until    time.Time
	written  bool

	mu    sync.Mutex
	term  context.Context // ends just before others may think this replica dead
	lapse *time.Timer
}

// current returns a context that ends when the lease does, or nil if it is not held.
func (l *lease) current() context.Context {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.term == nil || l.term.Err() != nil {
		return nil
	}
	return l.term
}

func (l *lease) extend(life context.Context, by time.Duration) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.lapse != nil && l.lapse.Stop() {
		l.lapse.Reset(by)
		return
	}
	var end context.CancelFunc
	l.term, end = context.WithCancel(life)
	l.lapse = time.AfterFunc(by, end)
}

// holdLease returns nil when at least two thirds of the lease are left.
func (m *Manager) holdLease(ctx context.Context) error {
	l, length := &m.lease, m.opts.Lease
	select {
	case l.turn <- struct{}{}:
		defer func() { <-l.turn }()
	case <-ctx.Done():
		return ctx.Err()
	}
	for time.Until(l.until) < length*2/3 {
		key, until := m.leaseKey(m.self), time.Now().Add(length)
		revision, err := m.opts.Store.Put(ctx, key, mcp.Record{Value: []byte{recordFormat}, Expires: until, Revision: l.revision})
		if errors.Is(err, mcp.ErrConflict) { // it expired, or a write that seemed to fail was made
			var stored mcp.Record
			if stored, err = m.opts.Store.Get(ctx, key); err == nil || errors.Is(err, mcp.ErrNotFound) {
				l.revision = stored.Revision
				continue
			}
		}
		if err != nil {
			return m.noteTrouble(ctx, err)
		}
		l.revision, l.until, l.written = revision, until, true
		l.extend(m.life, time.Until(until)-length/10)
		break
	}
	return nil
}

// keepLease renews the lease for as long as there are tasks here.
func (m *Manager) keepLease() {
	for pause(m.life, m.opts.Lease/12) {
		m.mu.Lock()
		busy := len(m.jobs) > 0
		m.mu.Unlock()
		if busy {
			ctx, cancel := context.WithTimeout(m.life, m.opts.Lease/3)
			if err := m.holdLease(ctx); err != nil && m.life.Err() == nil {
				m.opts.Logger.Warn("the lease on this replica's tasks was not renewed", "error", err)
			}
			cancel()
		}
	}
}

// giveUpLease spares the other replicas the wait for it to expire.
func (m *Manager) giveUpLease() {
	ctx, cancel := context.WithTimeout(context.Background(), time.Second)
	defer cancel()
	select {
	case m.lease.turn <- struct{}{}:
		defer func() { <-m.lease.turn }()
	case <-ctx.Done():
		return
	}
	if m.lease.written {
		m.lease.lapse.Stop()
		_ = m.opts.Store.Delete(ctx, m.leaseKey(m.self)) // or it expires
	}
}
