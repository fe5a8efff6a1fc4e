package telemetry

import (
	"math"
	"sync"
	"time"

	"github.com/mayfly/mayfly/mcp"
)

const (
	feedCalls = 200
	feedSteps = 60
	feedStep  = 5 * time.Second
	// Latencies are counted in bins that are 9% wide, from a microsecond to an hour.
	binsPerDoubling = 8
	latencyBins     = 32 * binsPerDoubling
)

// A Feed keeps the last 200 calls, the last 200 failures and five minutes of
// totals, in a fixed amount of memory, for a live display. The zero Feed is ready.
type Feed struct {
	mu       sync.Mutex
	recent   ring
	failures ring
	steps    [feedSteps + 1]step // the last is still filling
}

type ring struct {
	added uint64
	calls [feedCalls]Call
}

func (r *ring) add(c *Call) {
	r.calls[r.added%feedCalls] = *c
	r.added++
}

func (r *ring) newestFirst() ([]Call, uint64) {
	calls := make([]Call, min(r.added, feedCalls))
	for i := range calls {
		calls[i] = r.calls[(r.added-1-uint64(i))%feedCalls]
	}
	return calls, r.added
}

type step struct {
	number        int64 // steps since 1970
	calls, failed int
	latency       [latencyBins]uint32
}

// A Point sums up the calls that ended in one stretch of time.
type Point struct {
	From          time.Time
	Length        time.Duration
	Calls, Failed int
	// P50 and P99 are within 5% of the true latencies, streams of
	// notifications aside, and zero if there were no calls.
	P50, P99 time.Duration
}

// Add records a call. A [Server] wrapper does this for its Feed.
func (f *Feed) Add(c Call) {
	number := c.Ended.UnixNano() / int64(feedStep)
	bin := min(int(binsPerDoubling*math.Log2(max(float64(c.Duration)/float64(time.Microsecond), 1))), latencyBins-1)
	f.mu.Lock()
	defer f.mu.Unlock()
	f.recent.add(&c)
	s := f.step(number)
	if s.number != number {
		*s = step{number: number}
	}
	s.calls++
	if c.Outcome.Failed() {
		s.failed++
		f.failures.add(&c)
	}
	if c.Method != mcp.MethodListen {
		s.latency[bin]++
	}
}

func (f *Feed) step(number int64) *step { return &f.steps[uint64(number)%uint64(len(f.steps))] }

// Recent returns the last calls, newest first, and how many there have ever been.
func (f *Feed) Recent() (calls []Call, total uint64) {
	f.mu.Lock()
	defer f.mu.Unlock()
	return f.recent.newestFirst()
}

// Failures is [Feed.Recent] for calls that failed, which a busy server would crowd out.
func (f *Feed) Failures() (calls []Call, total uint64) {
	f.mu.Lock()
	defer f.mu.Unlock()
	return f.failures.newestFirst()
}

// Points returns the last five minutes in steps of five seconds, oldest
// first, and then the shorter step that is in progress.
func (f *Feed) Points() []Point {
	now := time.Now()
	points := make([]Point, len(f.steps))
	f.mu.Lock()
	defer f.mu.Unlock()
	for i := range points {
		number := now.UnixNano()/int64(feedStep) - feedSteps + int64(i)
		p := &points[i]
		p.From = time.Unix(0, number*int64(feedStep))
		p.Length = min(now.Sub(p.From), feedStep)
		if s := f.step(number); s.number == number {
			p.Calls, p.Failed, p.P50, p.P99 = s.calls, s.failed, s.quantile(0.5), s.quantile(0.99)
		}
	}
	return points
}

func (s *step) quantile(q float64) time.Duration {
	var total, seen float64
	for _, n := range s.latency {
		total += float64(n)
	}
	for bin, n := range s.latency {
		if seen += float64(n); n > 0 && seen >= q*total {
			return time.Duration(math.Exp2((float64(bin)+0.5)/binsPerDoubling) * float64(time.Microsecond))
		}
	}
	return 0
}
