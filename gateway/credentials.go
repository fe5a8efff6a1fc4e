package gateway

import (
	"context"
	"time"
)

type credentialsKey struct{}

// WithCredentials returns a context whose requests bring credentials beside the
// caller's identity, such as headers that are passed on. of returns a digest,
// in hex, of those that go to one upstream, or "" if none do. An upstream that
// is [Connection.PerCaller] gets a connection and a cache for each digest.
func WithCredentials(ctx context.Context, of func(server string) string) context.Context {
	return context.WithValue(ctx, credentialsKey{}, of)
}

// credentialsIn returns the digest of the credentials that ctx brings for the upstream.
func (b *backend) credentialsIn(ctx context.Context) string {
	if b.PerCaller {
		if of, ok := ctx.Value(credentialsKey{}).(func(string) string); ok {
			return of(b.name)
		}
	}
	return ""
}

// A borrower is a follow-up from another replica, which comes without its
// credentials, with those of the latest request that its instance served.
type borrower struct {
	context.Context
	lender context.Context
}

type borrowerKey struct{}

func (b borrower) Value(key any) any {
	if key == (borrowerKey{}) {
		return true
	}
	if own := b.Context.Value(key); own != nil {
		return own
	}
	return b.lender.Value(key)
}

func hasBorrowed(ctx context.Context) bool { return ctx.Value(borrowerKey{}) != nil }

// lendCredentials returns ctx as a borrower, if the place or what it replaced has an instance to borrow from.
func (b *backend) lendCredentials(ctx context.Context, p place) context.Context {
	for _, holder := range append([]*backend{b}, b.draining()...) {
		if in := holder.existing(p); in != nil && in.values.Load() != nil {
			return borrower{ctx, *in.values.Load()}
		}
	}
	return ctx
}

// evictFor makes room for a place by stopping the idle instance with credentials
// that was used longest ago, and reports whether there was one. A caller's own
// go first, since a client can make up any number. b.mu must be held.
func (b *backend) evictFor(p place) bool {
	var oldest *instance
	now := time.Now().UnixMilli() // one with a task running counts as used later
	for _, in := range b.instances {
		if in.place.credentials == "" || in.users.Load() > 0 || in.usedAt.Load() > now {
			continue
		}
		if oldest != nil {
			own, oldestOwn := in.place.caller == p.caller, oldest.place.caller == p.caller
			if own == oldestOwn && in.usedAt.Load() >= oldest.usedAt.Load() || oldestOwn && !own {
				continue
			}
		}
		if !in.conn.Status().Busy {
			oldest = in
		}
	}
	if oldest != nil {
		b.remove(oldest)
	}
	return oldest != nil
}
