package telemetry

import (
	"context"
	"io"
	"sync"
	"time"
)

const (
	maxPending = 1 << 20
	batchPause = 20 * time.Millisecond
)

// A batcher is a Writer of whole lines that never waits for w. Its goroutine
// runs only while there is something to write.
type batcher struct {
	w      io.Writer
	report func(dropped int) // writes to w

	mu       sync.Mutex
	pending  []byte
	dropped  int
	flushers []chan struct{}
	hurry    chan struct{} // cuts the pause short; nil while no goroutine runs
}

func (b *batcher) Write(line []byte) (int, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if len(b.pending) >= maxPending {
		b.dropped++
		return len(line), nil
	}
	b.pending = append(b.pending, line...)
	if b.hurry == nil || len(b.pending) >= maxPending/8 {
		b.wake()
	}
	return len(line), nil
}

// wake has pending written without a pause. The caller holds mu.
func (b *batcher) wake() {
	if b.hurry == nil {
		b.hurry = make(chan struct{}, 1)
		go b.drain(b.hurry)
		return
	}
	select {
	case b.hurry <- struct{}{}:
	default:
	}
}

func (b *batcher) drain(hurry <-chan struct{}) {
	var lines []byte
	for {
		b.mu.Lock()
		lines, b.pending = b.pending, lines[:0]
		dropped, flushers := b.dropped, b.flushers
		b.dropped, b.flushers = 0, nil
		if len(hurry) > 0 {
			<-hurry // it was about these lines
		}
		if len(lines) == 0 {
			b.hurry, b.pending = nil, nil
		}
		b.mu.Unlock()

		if len(lines) > 0 {
			_, _ = b.w.Write(lines) // there is nowhere to report it
		}
		if dropped > 0 {
			b.report(dropped)
		}
		for _, done := range flushers {
			close(done)
		}
		if len(lines) == 0 {
			return
		}
		select {
		case <-hurry:
		case <-time.After(batchPause):
		}
	}
}

func (b *batcher) flush(ctx context.Context) error {
	done := make(chan struct{})
	b.mu.Lock()
	b.flushers = append(b.flushers, done)
	b.wake()
	b.mu.Unlock()
	select {
	case <-done:
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}
