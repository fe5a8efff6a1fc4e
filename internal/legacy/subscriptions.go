package legacy

import (
	"context"
	"slices"

	"golang.org/x/sync/semaphore"

	"github.com/mayfly/mayfly/internal/hub"
	"github.com/mayfly/mayfly/mcp"
)

// maxSubscriptions is how many resources one session subscribes to.
const maxSubscriptions = 16_384

// subscriptions counts the listeners of each resource, so that the server is told of the first and the last.
type subscriptions struct {
	lock      *semaphore.Weighted // held while the server is told
	listeners map[string]int
}

// listen serves a listen stream from the server's notifications. It fails when
// the session ends, so that the listener subscribes again on the next one.
func (u *Upstream) listen(ctx context.Context, req *mcp.Request) (mcp.Result, error) {
	asked, err := hub.Requested(req)
	if err != nil {
		return mcp.Result{}, err
	}
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	defer context.AfterFunc(u.life, cancel)()

	agreed, listener := u.offers.Honoured(asked), hub.NewListener()
	defer u.changes.Join(listener, agreed)()
	agreed.Resources = slices.DeleteFunc(slices.Clone(agreed.Resources), func(uri string) bool { return !u.subscribe(ctx, uri, +1) })
	defer func() {
		ctx, cancel := context.WithTimeout(u.life, housekeepingTimeout)
		defer cancel()
		for _, uri := range agreed.Resources {
			u.subscribe(ctx, uri, -1)
		}
	}()
	res, err := listener.Serve(ctx, req, agreed)
	if err == nil {
		err = context.Cause(u.life)
	}
	return res, err
}

// subscribe adds or removes one listener of a resource, and reports whether the server agreed.
func (u *Upstream) subscribe(ctx context.Context, uri string, change int) bool {
	s := &u.subscriptions
	if change < 0 {
		_ = s.lock.Acquire(context.Background(), 1) // the count must fall whatever ctx says
	} else if s.lock.Acquire(ctx, 1) != nil {
		return false
	}
	defer s.lock.Release(1)
	ctx, cancel := context.WithTimeout(ctx, housekeepingTimeout)
	defer cancel()
	switch count := s.listeners[uri] + change; {
	case count == 0:
		delete(s.listeners, uri)
		_, _ = u.ask(ctx, methodUnsubscribe, member("uri", mcp.Quote(uri))) // at worst, updates that nobody gets
	case count > 1 || change < 0:
		s.listeners[uri] = count
	case len(s.listeners) >= maxSubscriptions:
		return false
	default:
		if _, err := u.ask(ctx, methodSubscribe, member("uri", mcp.Quote(uri))); err != nil {
			return false
		}
		s.listeners[uri] = count
	}
	return true
}
