package cluster

import (
	"context"
	"sync"
	"time"
)

// A lifetime holds a node's background work.
type lifetime struct {
	ctx     context.Context
	cancel  context.CancelFunc
	mu      sync.Mutex
	running sync.WaitGroup
}

func newLifetime() *lifetime {
	ctx, cancel := context.WithCancel(context.Background())
	return &lifetime{ctx: ctx, cancel: cancel}
}

// spawn runs work, which must return once l.ctx ends, unless that has happened.
func (l *lifetime) spawn(work func()) (started bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.ctx.Err() != nil {
		return false
	}
	l.running.Go(work)
	return true
}

// every runs work again and again, a period apart.
func (l *lifetime) every(period time.Duration, work func(context.Context)) {
	l.spawn(func() {
		for pause(l.ctx, period) == nil {
			work(l.ctx)
		}
	})
}

// end stops the work and waits for it.
func (l *lifetime) end() {
	l.mu.Lock()
	l.cancel()
	l.mu.Unlock()
	l.running.Wait()
}

func pause(ctx context.Context, d time.Duration) error {
	select {
	case <-ctx.Done():
		return ctx.Err()
	case <-time.After(d):
		return nil
	}
}

// signal wakes whoever waits on a channel of capacity one.
func signal(wake chan<- struct{}) {
	select {
	case wake <- struct{}{}:
	default:
	}
}
