package wire

import (
	"context"
	"time"
)

// Pause waits for d, and reports false if ctx ended first.
func Pause(ctx context.Context, d time.Duration) bool {
	timer := time.NewTimer(d)
	defer timer.Stop()
	select {
	case <-timer.C:
		return true
	case <-ctx.Done():
		return false
	}
}

// Backoff returns how long to wait after a number of failures in a row:
// 100 ms after the first, doubling up to 30 s.
func Backoff(failures int) time.Duration {
	return min(100*time.Millisecond<<min(max(failures-1, 0), 10), 30*time.Second)
}
