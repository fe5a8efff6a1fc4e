package legacy

import (
	"context"
	"time"

	"github.com/mayfly/mayfly/internal/wire"
	"github.com/mayfly/mayfly/mcp"
)

const (
	// rootsAskedWithin is how long a server that cares about roots takes to ask for them.
	rootsAskedWithin = 2 * time.Second
	// rootsSettle is for the server to act on them. Nothing says when it has.
	rootsSettle = 250 * time.Millisecond
)

// serveRoots answers roots/list from the options, and never from a client:
// some servers replace their allowed folders with the answer.
func (u *Upstream) serveRoots(id mcp.ID) {
	var roots []mcp.Root
	if u.opts.Roots != nil {
		roots = u.opts.Roots()
	}
	result, err := mcp.ObjectOf(mcp.ListRootsResult{Roots: roots})
	if u.opts.Roots == nil || err != nil {
		u.refuse(id, mcp.MethodNotFound(mcp.MethodListRoots))
		return
	}
	u.reply(wire.Message{ID: id, Members: result})
	select {
	case u.rootsServed <- struct{}{}:
	default:
	}
}

// RootsChanged tells the server so, and returns when the new roots are in force.
func (u *Upstream) RootsChanged(ctx context.Context) error {
	select {
	case <-u.rootsServed:
	default:
	}
	if err := u.link.Post(wire.Message{Method: notifyRootsChanged}); err != nil {
		return err
	}
	return u.awaitRoots(ctx)
}

func (u *Upstream) awaitRoots(ctx context.Context) error {
	select {
	case <-u.rootsServed:
	case <-time.After(rootsAskedWithin):
		return nil
	case <-ctx.Done():
		return context.Cause(ctx)
	}
	ping, cancel := context.WithTimeout(ctx, housekeepingTimeout)
	defer cancel()
	_, _ = u.ask(ping, methodPing, nil) // any answer shows that the roots were read
	wire.Pause(ctx, rootsSettle)
	return context.Cause(ctx)
}
