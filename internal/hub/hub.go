// Package hub fans change notifications out to subscriptions/listen streams.
// Publishing never waits: what a slow listener has not yet taken is coalesced,
// so it holds at most one notification for each thing that it asked about.
package hub

import (
	"context"
	"sync"

	"github.com/mayfly/mayfly/mcp"
)

// MaxNames is how many resources and tasks one listener may ask about.
const MaxNames = 1024

// A topic is one thing that can change.
type topic struct{ method, name string }

func topicOf(n mcp.Notification) topic {
	switch n.Method {
	case mcp.NotifyResourceUpdated:
		return topic{n.Method, n.Params.Text("uri")}
	case mcp.NotifyTask:
		return topic{n.Method, n.Params.Text("taskId")}
	}
	return topic{method: n.Method}
}

func topicsOf(f mcp.Filter) []topic {
	var topics []topic
	if f.ToolsChanged {
		topics = append(topics, topic{method: mcp.NotifyToolsChanged})
	}
	if f.PromptsChanged {
		topics = append(topics, topic{method: mcp.NotifyPromptsChanged})
	}
	if f.ResourcesChanged {
		topics = append(topics, topic{method: mcp.NotifyResourcesChanged})
	}
	for _, uri := range f.Resources {
		topics = append(topics, topic{mcp.NotifyResourceUpdated, uri})
	}
	for _, id := range f.Tasks {
		topics = append(topics, topic{mcp.NotifyTask, id})
	}
	return topics
}

// Requested returns the filter of a listen request.
func Requested(req *mcp.Request) (mcp.Filter, error) {
	if req.Params.Get("notifications").Kind() != '{' {
		return mcp.Filter{}, mcp.Errorf(mcp.CodeInvalidParams, `%s needs a "notifications" object`, req.Method)
	}
	var params mcp.ListenParams
	if err := req.DecodeParams(&params); err != nil {
		return mcp.Filter{}, err
	}
	if f := params.Notifications; len(f.Resources)+len(f.Tasks) > MaxNames {
		return mcp.Filter{}, mcp.Errorf(mcp.CodeInvalidParams, "one stream may listen to at most %d resources and tasks", MaxNames)
	}
	return params.Notifications, nil
}

// A Hub knows who listens to what. The zero Hub is ready.
type Hub struct {
	mu        sync.RWMutex
	listeners map[topic]map[*Listener]struct{}
}

// Publish hands n to the listeners that asked for it.
func (h *Hub) Publish(n mcp.Notification) {
	t := topicOf(n)
	h.mu.RLock()
	defer h.mu.RUnlock()
	for l := range h.listeners[t] {
		l.offer(t, &n)
	}
}

// Join has l receive what h publishes under f, until leave is called. One
// Listener may join several hubs.
func (h *Hub) Join(l *Listener, f mcp.Filter) (leave func()) {
	topics := topicsOf(f)
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.listeners == nil {
		h.listeners = map[topic]map[*Listener]struct{}{}
	}
	for _, t := range topics {
		if h.listeners[t] == nil {
			h.listeners[t] = map[*Listener]struct{}{}
		}
		h.listeners[t][l] = struct{}{}
	}
	return func() {
		h.mu.Lock()
		defer h.mu.Unlock()
		for _, t := range topics {
			if delete(h.listeners[t], l); len(h.listeners[t]) == 0 {
				delete(h.listeners, t)
			}
		}
	}
}

// Serve answers a listen request with what h publishes under agreed.
func (h *Hub) Serve(ctx context.Context, req *mcp.Request, agreed mcp.Filter) (mcp.Result, error) {
	l := NewListener()
	defer h.Join(l, agreed)()
	return l.Serve(ctx, req, agreed)
}

// A Listener holds the notifications that one stream has yet to send.
type Listener struct {
	wake    chan struct{}
	mu      sync.Mutex
	order   []topic
	pending map[topic]*mcp.Notification
	events  int   // of those pending
	overrun error // an event was refused
}

// NewListener returns a Listener that has joined no hub.
func NewListener() *Listener { return &Listener{wake: make(chan struct{}, 1)} }

// Send queues n whatever the filter, which makes a Listener an [mcp.Sink].
func (l *Listener) Send(n mcp.Notification) error {
	l.offer(topicOf(n), &n)
	return nil
}

func (l *Listener) offer(t topic, n *mcp.Notification) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.queue(t, n)
}

// queue needs l.mu.
func (l *Listener) queue(t topic, n *mcp.Notification) {
	if l.pending == nil {
		l.pending = map[topic]*mcp.Notification{}
	}
	if l.pending[t] == nil {
		l.order = append(l.order, t)
	}
	l.pending[t] = n
	select {
	case l.wake <- struct{}{}:
	default:
	}
}

// Serve acknowledges agreed, then sends what is queued until ctx ends or the
// client is gone.
func (l *Listener) Serve(ctx context.Context, req *mcp.Request, agreed mcp.Filter) (mcp.Result, error) {
	ack, err := mcp.NewNotification(mcp.NotifyAcknowledged, mcp.ListenParams{Notifications: agreed})
	if err != nil {
		return mcp.Result{}, err
	}
	if err := req.Notify(ack); err != nil {
		return mcp.Result{}, err
	}
	return mcp.Result{}, l.Drain(ctx, req.Notify)
}

// Drain passes what is queued to send, until send fails or, with a nil error, ctx ends.
func (l *Listener) Drain(ctx context.Context, send func(mcp.Notification) error) error {
	for {
		select {
		case <-ctx.Done():
			return nil
		case <-l.wake:
		}
		l.mu.Lock()
		order, pending, overrun := l.order, l.pending, l.overrun
		l.order, l.pending, l.events = nil, nil, 0
		l.mu.Unlock()
		for _, t := range order {
			if err := send(*pending[t]); err != nil {
				return err
			}
		}
		if overrun != nil {
			return overrun
		}
	}
}
