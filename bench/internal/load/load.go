// Package load keeps a number of operations in flight for a while, and times them.
package load

import (
	"context"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"
)

// A Timing describes the operations of one run, all of which succeeded.
type Timing struct {
	Count             int
	Elapsed, P50, P99 time.Duration
}

// Run has each worker repeat op, at least once, until d has passed. It returns
// when the last operation has ended, so none is counted in part. The first
// error stops the run.
func Run(ctx context.Context, workers int, d time.Duration, op func(worker int) error) (Timing, error) {
	group, ctx := errgroup.WithContext(ctx)
	latencies := make([][]time.Duration, workers)
	start := time.Now()
	for worker := range workers {
		group.Go(func() error {
			for before := time.Now(); ctx.Err() == nil; {
				if err := op(worker); err != nil {
					return err
				}
				after := time.Now()
				latencies[worker] = append(latencies[worker], after.Sub(before))
				if before = after; after.Sub(start) >= d {
					return nil
				}
			}
			return ctx.Err()
		})
	}
	if err := group.Wait(); err != nil {
		return Timing{}, err
	}
	elapsed, all := time.Since(start), slices.Concat(latencies...)
	slices.Sort(all)
	return Timing{Count: len(all), Elapsed: elapsed, P50: all[len(all)/2], P99: all[len(all)*99/100]}, nil
}
