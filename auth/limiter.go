package auth

import (
	"context"
	"math"
	"net/http"
	"strconv"
	"sync"
	"time"

	"golang.org/x/time/rate"

	"github.com/mayfly/mayfly/mcp"
)

const (
	maxCallers = 100_000
	minListens = 32
)

// Limits are what each caller may use of one process. A zero field sets no
// limit, unless it says otherwise.
type Limits struct {
	// RequestsPerSecond is the sustained rate, and Burst how many requests may
	// come at once. Burst defaults to one second's worth.
	RequestsPerSecond float64
	Burst             int
	// Concurrent is how many requests may be running, listen streams aside.
	Concurrent int
	// Listens is how many listen streams may be open. If Concurrent is set, it
	// defaults to that or 32, whichever is more.
	Listens int
}

// A Limiter holds each caller to [Limits] of their own. A request past them is
// refused at once, with [mcp.CodeOverloaded] and over HTTP a 429 with
// Retry-After; it uses up nothing and waits in no queue that others share.
// Without authentication everyone is one caller.
type Limiter struct {
	limits   Limits
	capacity int

	mu      sync.Mutex
	callers map[callerID]*usage
}

type callerID struct{ issuer, subject string }

type usage struct {
	bucket         *rate.Limiter // nil without a rate
	calls, listens int
}

// NewLimiter returns a Limiter. It needs no closing.
func NewLimiter(l Limits) *Limiter {
	if l.Burst <= 0 {
		l.Burst = int(math.Ceil(min(l.RequestsPerSecond, math.MaxInt32)))
	}
	if l.Listens <= 0 && l.Concurrent > 0 {
		l.Listens = max(l.Concurrent, minListens)
	}
	return &Limiter{limits: l, capacity: maxCallers, callers: map[callerID]*usage{}}
}

// Wrap returns next under the limits. Handlers wrapped by one Limiter share each caller's allowance.
func (l *Limiter) Wrap(next mcp.Handler) mcp.Handler {
	if l.limits.RequestsPerSecond <= 0 && l.limits.Concurrent <= 0 && l.limits.Listens <= 0 {
		return next
	}
	return wrap(next, func(ctx context.Context, req *mcp.Request) (mcp.Result, error) {
		caller := mcp.CallerFrom(ctx)
		running, err := l.enter(callerID{caller.Issuer, caller.Subject}, req.Method == mcp.MethodListen)
		if err != nil {
			return mcp.Result{}, err
		}
		defer l.leave(running)
		return next.ServeMCP(ctx, req)
	})
}

// enter counts a request in, and returns the count to give to leave.
func (l *Limiter) enter(id callerID, listen bool) (*int, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	u := l.callers[id]
	if u == nil {
		if len(l.callers) >= l.capacity && !l.forgetOne() {
			return nil, overloaded(1, "too many callers have requests running")
		}
		u = &usage{}
		if l.limits.RequestsPerSecond > 0 {
			u.bucket = rate.NewLimiter(rate.Limit(l.limits.RequestsPerSecond), l.limits.Burst)
		}
		l.callers[id] = u
	}
	running, most, what := &u.calls, l.limits.Concurrent, "concurrent requests"
	if listen {
		running, most, what = &u.listens, l.limits.Listens, "open listen streams"
	}
	if most > 0 && *running >= most {
		return nil, overloaded(1, "the limit of %d %s for each caller is reached", most, what)
	}
	if u.bucket != nil && !u.bucket.Allow() {
		wait := (1 - u.bucket.Tokens()) / l.limits.RequestsPerSecond
		return nil, overloaded(wait, "the limit of %g requests a second for each caller is reached", l.limits.RequestsPerSecond)
	}
	*running++
	return running, nil
}

func (l *Limiter) leave(running *int) {
	l.mu.Lock()
	defer l.mu.Unlock()
	*running--
}

// forgetOne drops an idle caller. Of a sample it takes the one with most of
// their burst left, who gains least by starting afresh.
func (l *Limiter) forgetOne() bool {
	var best callerID
	bestLeft, sampled, now := -1.0, 0, time.Now()
	for id, u := range l.callers {
		if u.calls+u.listens > 0 {
			continue
		}
		var left float64
		if u.bucket != nil {
			left = max(u.bucket.TokensAt(now), 0)
		}
		if left > bestLeft {
			best, bestLeft = id, left
		}
		if sampled++; sampled == 16 {
			break
		}
	}
	if sampled > 0 {
		delete(l.callers, best)
	}
	return sampled > 0
}

func overloaded(seconds float64, format string, args ...any) *mcp.Error {
	err := mcp.Errorf(mcp.CodeOverloaded, format, args...)
	err.Status = http.StatusTooManyRequests
	err.Header = http.Header{"Retry-After": {strconv.FormatFloat(max(1, math.Ceil(seconds)), 'f', 0, 64)}}
	return err
}
