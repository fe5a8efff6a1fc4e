package telemetry

import (
	"context"
	"sync"

	"github.com/mayfly/mayfly/mcp"
)

// Routed tells the enclosing [Server] wrapper, if there is one, which upstream
// serves the request (empty for none) and that upstream's name for the tool or
// prompt. listed says that the name is in a catalogue, and so was not made up
// by the client: only then does it become a metric's label.
//
// Without Routed, a name counts as listed once a call to it has succeeded, or
// if the Handler is an [mcp.Preparer] with a decoder for it.
func Routed(ctx context.Context, server, name string, listed bool) {
	if r, ok := ctx.Value(routingKey{}).(*routing); ok {
		r.mu.Lock()
		defer r.mu.Unlock()
		r.route = route{told: true, listed: listed, server: server, name: name}
	}
}

type route struct {
	told, listed bool
	server, name string
}

// onward returns what r says about a request that is sent while serving its call.
func (r route) onward(req *mcp.Request) route {
	if r.name != req.Name {
		return route{}
	}
	r.server = "" // the Peer names it
	return r
}

type routingKey struct{}

// A routing is a context with room for a route, in one allocation.
type routing struct {
	context.Context
	mu    sync.Mutex
	route route
}

func (r *routing) Value(key any) any {
	if key == (routingKey{}) {
		return r
	}
	return r.Context.Value(key)
}

func routeOf(ctx context.Context) route {
	r, ok := ctx.Value(routingKey{}).(*routing)
	if !ok {
		return route{}
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.route
}
