package cluster

import (
	"context"
	"runtime/debug"

	"github.com/mayfly/mayfly/mcp"
)

// Claim returns the replica that holds key's lease, and takes the lease if it
// is free. The answer is cached, so it normally costs no round trip. A lease
// lasts until it is released or its owner is closed, and is free within 10 s
// of its owner's death. While this replica cannot renew its leases, Claim never
// returns [Node.Self]: it waits out an election, and then fails with [mcp.CodeUnavailable].
func (n *Node) Claim(ctx context.Context, key string) (owner string, err error) {
	switch {
	case n.life.ctx.Err() != nil:
		return "", unavailable(ErrClosed)
	case n.leases == nil:
		n.alone.Store(key, nil)
		return n.self, nil
	}
	return n.leases.claim(ctx, key)
}

// Owner returns the replica that holds key's lease, or "" if none does.
func (n *Node) Owner(ctx context.Context, key string) (string, error) {
	if n.life.ctx.Err() != nil {
		return "", unavailable(ErrClosed)
	}
	if n.leases != nil {
		return n.leases.owner(ctx, key)
	}
	if _, held := n.alone.Load(key); held {
		return n.self, nil
	}
	return "", nil
}

// Release gives up key's lease, if this replica holds it. It does not wait for
// the other replicas to learn of that.
func (n *Node) Release(key string) {
	if n.leases != nil {
		n.leases.release(key)
	}
	n.alone.Delete(key)
}

// Forward has a replica serve req for the caller of ctx, and passes that
// replica's notifications to req. The replica need not hold key's lease.
//
// If the replica dies, Forward fails within seconds: with [mcp.CodeUnavailable]
// if the request cannot have run, and otherwise with [mcp.CodeOutcomeUnknown].
// The loss of one NATS server of several only delays it.
func (n *Node) Forward(ctx context.Context, replica, key string, req *mcp.Request) (mcp.Result, error) {
	switch {
	case replica == n.self:
		return n.serve(ctx, key, req)
	case n.exchange == nil || !validName(replica):
		return mcp.Result{}, mcp.Errorf(mcp.CodeUnavailable, "the replica that owned this request's server is gone; the request did not run")
	}
	result, err := n.exchange.forward(ctx, replica, key, req)
	if code := mcp.CodeOf(err); code == mcp.CodeUnavailable || code == mcp.CodeOutcomeUnknown {
		n.leases.doubt(key)
	}
	return result, err
}

type acceptor struct {
	serve serveFunc
	lost  func(key string)
}

type serveFunc = func(ctx context.Context, key string, req *mcp.Request) (mcp.Result, error)

// Accept has serve answer what is forwarded here; its ctx holds the caller, and
// ends if the forwarder cancels or dies. lost, unless nil, is called when a
// lease of this replica's has passed to another. Accept may be called once.
func (n *Node) Accept(serve func(ctx context.Context, key string, req *mcp.Request) (mcp.Result, error), lost func(key string)) {
	if !n.acceptor.CompareAndSwap(nil, &acceptor{serve, lost}) {
		panic("cluster: Accept was called twice")
	}
}

func (n *Node) serve(ctx context.Context, key string, req *mcp.Request) (result mcp.Result, err error) {
	a := n.acceptor.Load()
	if a == nil {
		return result, mcp.Errorf(mcp.CodeUnavailable, "the replica that owns this request's server is still starting")
	}
	defer func() {
		if p := recover(); p != nil {
			n.log.Error("a forwarded request panicked", "method", req.Method, "panic", p, "stack", string(debug.Stack()))
			err = mcp.Errorf(mcp.CodeInternal, "internal error")
		}
	}()
	return a.serve(ctx, key, req)
}

func (n *Node) lost(key string) {
	if a := n.acceptor.Load(); a != nil && a.lost != nil {
		go a.lost(key) // whoever called Claim may hold a lock that lost needs
	}
}
