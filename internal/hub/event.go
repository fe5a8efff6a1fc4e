package hub

import (
	"strconv"

	"github.com/mayfly/mayfly/mcp"
)

// maxEvents is how many events may wait for one listener.
const maxEvents = 1024

// SendEvent queues a notification that a later one does not replace, such as an
// extension's. A listener that is too far behind to take it gets those before
// it and then an error that ends its stream, so nothing is missed in silence.
func (l *Listener) SendEvent(n mcp.Notification) error {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.events == maxEvents {
		l.overrun = mcp.Errorf(mcp.CodeOverloaded, "the listener fell more than %d notifications behind", maxEvents)
	}
	if l.overrun == nil {
		l.events++
		l.queue(topic{name: strconv.Itoa(l.events)}, &n)
	}
	return l.overrun
}
