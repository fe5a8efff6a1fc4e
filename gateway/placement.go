package gateway

import (
	"context"
	"errors"
	"strings"
	"time"

	"github.com/mayfly/mayfly/internal/wire"
	"github.com/mayfly/mayfly/mcp"
)

// A place names one of an upstream's instances. The zero place is the common
// one: the only process, or else the catalogue, which runs no calls.
type place struct {
	personal bool
	caller   string // the ID of the caller whose it is
	// credentials is the digest of what that caller's requests bring. See [WithCredentials].
	credentials string
}

// key names a place to the other replicas.
func (b *backend) key(p place) string {
	if p.personal && b.PerCaller {
		return b.name + "\x00" + p.credentials + "\x00" + p.caller
	}
	if p.personal {
		return b.name + "\x00" + p.caller
	}
	return b.name
}

func (g *Gateway) parseKey(key string) (*backend, place) {
	name, caller, personal := strings.Cut(key, "\x00")
	if s := g.view.Load().byName[name]; s != nil {
		p := place{personal: personal, caller: caller}
		if s.backend.PerCaller {
			p.credentials, p.caller, _ = strings.Cut(caller, "\x00")
		}
		return s.backend, p
	}
	return nil, place{}
}

func (b *backend) isStdio() bool { return b.URL == "" }

// leased reports whether a place exists on just one replica of several.
func (b *backend) leased(p place) bool {
	switch {
	case b.g.opts.Replicas == nil, b.PerCaller: // a caller's credentials do not travel between replicas
		return false
	case p.personal:
		return true
	}
	return b.isStdio() && b.Isolation != IsolationShared && !b.callersHaveProcesses()
}

func (b *backend) callersHaveProcesses() bool {
	return b.isStdio() && b.Isolation == IsolationCaller && b.g.opts.MultiUser
}

// listsVary reports whether callers have instances of their own, as far as is known.
func (b *backend) listsVary() bool {
	return b.PerCaller || b.callersHaveProcesses() || b.legacy.Load() && b.keepsSessionsApart()
}

// keepsSessionsApart reports whether calls stay out of the common instance's session, should the upstream be a legacy one.
func (b *backend) keepsSessionsApart() bool {
	return !b.isStdio() && (b.g.opts.MultiUser || b.g.opts.Replicas != nil)
}

// checksHeaders reports whether the connection compares Mcp-Param-* headers itself.
func (b *backend) checksHeaders() bool { return !b.isStdio() && !b.legacy.Load() }

// placeOf returns the instance that serves a request.
func (b *backend) placeOf(ctx context.Context, req *mcp.Request) (place, error) {
	if !b.isStdio() && !b.PerCaller { // the era decides
		if err := b.learnEra(ctx); err != nil {
			return place{}, err
		}
	}
	if !b.listsVary() {
		return place{}, nil
	}
	own := place{personal: true, credentials: b.credentialsIn(ctx)}
	if b.g.opts.MultiUser {
		own.caller = mcp.CallerFrom(ctx).ID()
	}
	if b.PerCaller || !wire.IsListing(req.Method) || b.existing(own) != nil {
		return own, nil
	}
	if b.leased(own) {
		if owner, err := b.g.opts.Replicas.Owner(ctx, b.key(own)); err == nil && owner != "" {
			return own, nil
		}
	}
	return place{}, nil // listing starts nothing
}

// listsOwn reports whether the caller's lists come from an instance of their own, whose troubles are no one else's.
func (b *backend) listsOwn(ctx context.Context) bool {
	if !b.listsVary() {
		return false
	}
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), hurry)
	defer cancel()
	p, _ := b.placeOf(ctx, &mcp.Request{Method: mcp.MethodListTools})
	return p.personal
}

// send serves a request where it belongs, or on the replica that is named. It
// returns the replica that a follow-up has to reach, if that is not implied.
func (b *backend) send(ctx context.Context, req *mcp.Request, replica string) (_ mcp.Result, followUpAt string, _ error) {
	res, followUpAt, err := b.sendOnce(ctx, req, replica)
	if errors.Is(err, wire.ErrListsOnly) { // the upstream has just turned legacy, so the request belongs elsewhere
		return b.sendOnce(ctx, req, replica)
	}
	return res, followUpAt, err
}

func (b *backend) sendOnce(ctx context.Context, req *mcp.Request, replica string) (_ mcp.Result, followUpAt string, _ error) {
	p, err := b.placeOf(ctx, req)
	if err != nil {
		return mcp.Result{}, "", err
	}
	replicas := b.g.opts.Replicas
	if replicas == nil || b.leased(p) {
		res, err := b.sendTo(ctx, p, req)
		return res, "", err
	}
	if replica != "" && replica != replicas.Self() {
		// If that replica is gone, this one's process can still say what it makes of
		// the request. While NATS is away it may not be gone, and a call may be parked there.
		if res, arrived, err := b.forward(ctx, replica, p, req); arrived || b.legacy.Load() && !b.reachesCluster(ctx) {
			return res, replica, err
		}
	}
	res, err := b.serveAt(ctx, p, req)
	if b.isStdio() || b.legacy.Load() {
		followUpAt = replicas.Self()
	}
	return res, followUpAt, err
}

func (b *backend) reachesCluster(ctx context.Context) bool {
	_, err := b.g.opts.Replicas.Owner(ctx, b.key(place{}))
	return err == nil
}

// sendCommon serves a request of the gateway's own from the common instance.
func (b *backend) sendCommon(ctx context.Context, req *mcp.Request) (mcp.Result, error) {
	return b.sendTo(mcp.WithCaller(ctx, mcp.Caller{}), place{}, req)
}

// handoverWait is how long a request that no owner has taken waits for a new
// one. It outlasts both a dead owner's lease and a stopping owner's processes.
const handoverWait = 12 * time.Second

// ownersVerdict is the header that marks, between replicas, an error about the
// upstream itself. Without it, [mcp.CodeUnavailable] is about the way there.
const ownersVerdict = "Mayfly-Owners-Verdict"

func (b *backend) sendTo(ctx context.Context, p place, req *mcp.Request) (mcp.Result, error) {
	if !b.leased(p) {
		return b.serveAt(ctx, p, req)
	}
	replicas, key := b.g.opts.Replicas, b.key(p)
	for attempt, deadline := 1, time.Now().Add(handoverWait); ; attempt++ {
		owner, err := replicas.Claim(ctx, key)
		switch {
		case err != nil:
			return mcp.Result{}, mcp.Errorf(mcp.CodeUnavailable, "the cluster cannot say which replica runs the server %q", b.name).Because(err)
		case owner == replicas.Self():
			return b.serveAt(ctx, p, req)
		}
		res, arrived, err := b.forward(ctx, owner, p, req)
		if arrived || time.Now().After(deadline) || !wire.Pause(ctx, min(wire.Backoff(attempt)/4, upkeepEvery)) {
			return res, err
		}
	}
}

// forward has another replica serve a request. Unless it has arrived, it may be sent again.
func (b *backend) forward(ctx context.Context, replica string, p place, req *mcp.Request) (_ mcp.Result, arrived bool, _ error) {
	res, err := b.g.opts.Replicas.Forward(ctx, replica, b.key(p), req)
	if mcp.CodeOf(err) != mcp.CodeUnavailable {
		return res, true, err
	}
	e := *mcp.AsError(err)
	_, arrived = e.Header[ownersVerdict]
	e.Header = nil
	return res, arrived, &e
}

// serveForwarded serves a request that another replica has checked and routed.
func (g *Gateway) serveForwarded(ctx context.Context, key string, req *mcp.Request) (mcp.Result, error) {
	b, p := g.parseKey(key)
	if b == nil {
		g.opts.Replicas.Release(key)
		return mcp.Result{}, mcp.Errorf(mcp.CodeUnavailable, "the owning replica no longer has that server in its config")
	}
	if b.leased(p) {
		if owner, err := g.opts.Replicas.Claim(ctx, key); err != nil || owner != g.opts.Replicas.Self() {
			return mcp.Result{}, b.errMoving(err)
		}
	}
	if b.PerCaller {
		if ctx = b.lendCredentials(ctx, p); !hasBorrowed(ctx) {
			return mcp.Result{}, b.errMoving(nil)
		}
	}
	res, err := b.serveAt(ctx, p, req)
	if wentWithout(err) && !p.personal && wire.IsListing(req.Method) {
		b.noteMissedElsewhere(ctx.Err() != nil)
	}
	if mcp.CodeOf(err) == mcp.CodeUnavailable && b.active.Err() == nil {
		verdict := *mcp.AsError(err)
		verdict.Header = map[string][]string{ownersVerdict: nil}
		return res, &verdict
	}
	return res, err
}

func (b *backend) errMoving(cause error) error {
	return mcp.Errorf(mcp.CodeUnavailable, "the server %q is moving to another replica", b.name).Because(cause)
}

// leaseLost stops an instance that another replica now runs.
func (g *Gateway) leaseLost(key string) {
	if b, p := g.parseKey(key); b != nil {
		if in := b.existing(p); in != nil {
			b.logger.Warn("another replica has taken over the server")
			b.drop(in)
		}
	}
}
