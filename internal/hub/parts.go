package hub

import (
	"iter"
	"strings"

	"github.com/mayfly/mayfly/mcp"
)

// An update may name a part of the resource that was subscribed to.
const (
	// maxWholeLength bounds the work on a long URI: longer resources have no parts.
	maxWholeLength = 2048
	// maxPartBytes and MaxNames bound the updates of parts that wait for one listener.
	maxPartBytes = 4096
)

// Wholes yields uri and then the resources that it is a part of, nearest first.
func Wholes(uri string) iter.Seq[string] {
	return func(yield func(string) bool) {
		if !yield(uri) {
			return
		}
		for rest := uri[:min(len(uri), maxWholeLength)]; ; {
			cut := strings.LastIndexAny(rest, "/?#")
			if cut <= 0 || rest[cut] == '/' && cut+1 < len(rest) && !yield(rest[:cut+1]) {
				return
			}
			if rest = rest[:cut]; !yield(rest) {
				return
			}
		}
	}
}

// PublishUpdate hands a resource's update to those who listen to it or to
// something that it is a part of; with nearestOnly, just to the nearest that has listeners.
func (h *Hub) PublishUpdate(n mcp.Notification, nearestOnly bool) {
	h.mu.RLock()
	defer h.mu.RUnlock()
	for whole := range Wholes(n.Params.Text("uri")) {
		listeners := h.listeners[topic{mcp.NotifyResourceUpdated, whole}]
		for l := range listeners {
			l.SendPart(whole, n)
		}
		if nearestOnly && len(listeners) > 0 {
			return
		}
	}
}

// SendPart queues an update of whole or of a part of it. A listener that is far behind hears of the whole instead.
func (l *Listener) SendPart(whole string, n mcp.Notification) {
	l.mu.Lock()
	behind := len(l.pending) >= MaxNames
	l.mu.Unlock()
	if n.Params.Text("uri") != whole && (behind || n.Params.Size()+n.Meta.Size() > maxPartBytes) {
		n = mcp.ResourceUpdated(whole)
	}
	l.offer(topicOf(n), &n)
}
