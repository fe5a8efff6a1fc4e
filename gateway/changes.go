package gateway

import (
	"context"
	"sync"

	"github.com/mayfly/mayfly/internal/hub"
	"github.com/mayfly/mayfly/mcp"
)

// changes tells listeners, on every replica, of the changes to lists that they may see.
type changes struct {
	g      *Gateway
	mirror *hub.Mirror // nil with one replica

	mu        sync.RWMutex
	listeners map[*listener]struct{}
}

// A listener is one client's listen stream.
type listener struct {
	*hub.Listener
	caller mcp.Caller
	values context.Context // the request's, for its credentials
	server string          // "" for all
	agreed mcp.Filter
}

func (l *listener) wants(changed string) bool {
	return changed == mcp.NotifyToolsChanged && l.agreed.ToolsChanged ||
		changed == mcp.NotifyPromptsChanged && l.agreed.PromptsChanged ||
		changed == mcp.NotifyResourcesChanged && l.agreed.ResourcesChanged
}

func (c *changes) start(g *Gateway) (err error) {
	c.g, c.listeners = g, map[*listener]struct{}{}
	if g.opts.Bus != nil {
		c.mirror, err = hub.NewMirror(g.opts.Bus, "gateway.changes", func(n mcp.Notification) {
			if b, p := g.parseKey(n.Params.Text("place")); b != nil {
				c.deliver(b, p, n.Method)
			}
		})
	}
	return err
}

func (c *changes) stop() {
	if c.mirror != nil {
		c.mirror.Close()
	}
}

func (c *changes) join(l *listener) (leave func()) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.listeners[l] = struct{}{}
	return func() {
		c.mu.Lock()
		defer c.mu.Unlock()
		delete(c.listeners, l)
	}
}

// announce says that an instance's list has changed.
func (c *changes) announce(b *backend, p place, changed string) {
	c.deliver(b, p, changed)
	if c.mirror != nil && (b.isStdio() || p.personal) { // every replica hears an HTTP server itself
		n := mcp.Notification{Method: changed, Params: mcp.Object{{Name: "place", Value: mcp.Quote(b.key(p))}}}
		if err := c.mirror.Send(n); err != nil {
			b.logger.Warn("the other replicas have not heard of a change", "error", err)
		}
	}
}

func (c *changes) deliver(b *backend, p place, changed string) {
	if !p.personal {
		b.outdate(changed)
		if b.common.Load() == nil { // its owner has had an answer
			b.slow.Store(false)
		}
	}
	private, policy := p.personal && c.g.opts.MultiUser, c.g.view.Load().policy
	c.mu.RLock()
	defer c.mu.RUnlock()
	for l := range c.listeners {
		if l.wants(changed) && (l.server == "" || l.server == b.name) &&
			(!private || l.caller.ID() == p.caller) && (!p.personal || b.credentialsIn(l.values) == p.credentials) &&
			policy.access(l.caller, b.name).reaches() {
			_ = l.Send(mcp.Notification{Method: changed}) // it only queues
		}
	}
}

// reconfigured tells everyone that any list may have changed.
func (c *changes) reconfigured() {
	c.mu.RLock()
	defer c.mu.RUnlock()
	for l := range c.listeners {
		for _, changed := range listChanges {
			if l.wants(changed) {
				_ = l.Send(mcp.Notification{Method: changed})
			}
		}
	}
}
