package legacy

import (
	"context"
	"crypto/rand"
	"sync"
	"time"

	"github.com/mayfly/mayfly/internal/wire"
	"github.com/mayfly/mayfly/mcp"
)

// A stream is where a session's change notifications go: its GET request, or its stdio.
type stream struct {
	id   string
	stop context.CancelFunc
	wake chan struct{}

	mu       sync.Mutex
	followed chan struct{} // for those who wait on the next refresh
}

// refresh has the stream listen anew. The channel is closed when it does, or has ended.
func (st *stream) refresh() <-chan struct{} {
	st.mu.Lock()
	defer st.mu.Unlock()
	if st.followed == nil {
		st.followed = make(chan struct{})
	}
	select {
	case st.wake <- struct{}{}:
	default:
	}
	return st.followed
}

// takeWaiters returns a function that releases those who have called refresh so far.
func (st *stream) takeWaiters() (release func()) {
	st.mu.Lock()
	defer st.mu.Unlock()
	followed := st.followed
	st.followed = nil
	return func() {
		if followed != nil {
			close(followed)
		}
	}
}

// watch sends a session's change notifications to out, until ctx ends, another
// stream replaces this one or the Handler ends it. It calls opened once it listens.
func (f *Front) watch(ctx context.Context, s *session, out outlet, opened func()) error {
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	st := &stream{id: rand.Text(), stop: stop, wake: make(chan struct{}, 1)}
	defer func() { st.takeWaiters()() }()
	defer f.sessions.adopt(s.ID, st)()

	var current *listening
	defer func() { current.stop() }()
	for shortfalls := 0; ; {
		release := st.takeWaiters()
		filter := mcp.Filter{ToolsChanged: true, PromptsChanged: true, ResourcesChanged: true, Resources: f.sessions.settingsOf(s.ID).uris}
		next, err := f.listen(ctx, s, filter, out) // before the old one stops, so that nothing falls between
		if current == nil && err == nil {
			opened()
		}
		current.stop()
		release()
		if current = next; err != nil {
			return err
		}
		// The client was told that it is subscribed, so what a server that is down left out is asked for again.
		var again <-chan time.Time
		if shortfalls++; len(current.agreed.Resources) < len(filter.Resources) {
			again = time.After(max(time.Second, wire.Backoff(shortfalls)))
		} else {
			shortfalls = 0
		}
		select {
		case <-st.wake:
		case <-again:
		case <-current.ended:
			return current.err
		}
	}
}

// A listening is one subscriptions/listen request made on a session's behalf.
type listening struct {
	agreed mcp.Filter
	cancel context.CancelFunc
	ended  chan struct{}
	err    error
}

// listen returns once the Handler has acknowledged. With a nil out, notifications are dropped.
func (f *Front) listen(ctx context.Context, s *session, filter mcp.Filter, out outlet) (*listening, error) {
	req := s.request(mcp.MethodListen)
	var err error
	if req.Params, err = mcp.ObjectOf(mcp.ListenParams{Notifications: filter}); err != nil {
		return nil, err
	}
	acknowledged := make(chan mcp.Notification, 1)
	req.Sink = mcp.SinkFunc(func(n mcp.Notification) error {
		switch {
		case n.Method == mcp.NotifyAcknowledged:
			select {
			case acknowledged <- n:
			default:
			}
		case out != nil:
			return out.Post(wire.Message{Method: n.Method, Meta: n.Meta.Without(mcp.MetaSubscriptionID), Members: n.Params})
		}
		return nil
	})
	ctx, cancel := context.WithCancel(ctx)
	l := &listening{cancel: cancel, ended: make(chan struct{})}
	go func() {
		defer close(l.ended)
		_, l.err = f.handler.ServeMCP(ctx, req)
	}()
	select {
	case ack := <-acknowledged:
		var params mcp.ListenParams
		_ = ack.Decode(&params) // a malformed one agrees to nothing
		l.agreed = params.Notifications
	case <-l.ended:
		if l.err != nil {
			cancel()
			return nil, l.err
		}
	}
	return l, nil
}

func (l *listening) stop() {
	if l != nil {
		l.cancel()
		<-l.ended
	}
}
