package client

import (
	"context"
	"errors"
	"iter"
	"slices"
	"time"

	"github.com/mayfly/mayfly/mcp"
)

const (
	// backlog is how many notifications may wait for a slow reader before its stream is opened anew.
	backlog = 1024
	// A stream that lasted for steady is opened again with the shortest delay.
	steady = 10 * time.Second
)

var errFellBehind = mcp.Errorf(mcp.CodeOverloaded, "notifications came faster than they were read")

// Listen yields the change notifications that filter selects, until ctx ends
// or the loop is left. Each outdates the Client's cache before it is yielded,
// and the loop's body may use the Client.
//
// The first is [mcp.NotifyAcknowledged], with the part of the filter that the
// server honours. A stream that ends or breaks after that is opened again,
// with growing delays. Changes may have been missed meanwhile, so the new
// acknowledgement is followed by a notification for every list and resource in it.
// An error is the last thing yielded; the end of ctx is not one.
func (c *Client) Listen(ctx context.Context, filter mcp.Filter) iter.Seq2[mcp.Notification, error] {
	return func(yield func(mcp.Notification, error) bool) {
		l := listener{yield: yield}
		for attempt := 0; ; attempt++ {
			opened := time.Now()
			err := c.stream(ctx, filter, l.hear)
			switch {
			case l.left, ctx.Err() != nil:
				return
			case l.err != nil:
				err = l.err
			case l.acknowledged && (err == nil || passing(err)):
				if time.Since(opened) > steady {
					attempt = 0
				}
				if backOff(ctx, attempt) != nil {
					return
				}
				continue
			case err == nil:
				err = invalidResult(mcp.MethodListen, errors.New("the stream ended without an acknowledgement"))
			}
			yield(mcp.Notification{}, err)
			return
		}
	}
}

// A listener is what one Listen loop remembers across streams.
type listener struct {
	yield              func(mcp.Notification, error) bool
	acknowledged, left bool
	err                error
}

func (l *listener) hear(n mcp.Notification) (more bool) {
	news := []mcp.Notification{n}
	if n.Method == mcp.NotifyAcknowledged {
		agreed := agreedIn(n)
		changes := changesUnder(agreed)
		if len(changes) == 0 && len(agreed.Tasks) == 0 && len(agreed.Extra) == 0 {
			l.err = ErrNothingToHear
			return false
		}
		if l.acknowledged {
			news = append(news, changes...)
		}
		l.acknowledged = true
	}
	l.left = slices.ContainsFunc(news, func(n mcp.Notification) bool { return !l.yield(n, nil) })
	return !l.left
}

func agreedIn(ack mcp.Notification) mcp.Filter {
	var params mcp.ListenParams
	_ = ack.Decode(&params) // what cannot be read was not agreed
	return params.Notifications
}

// changesUnder returns a notification for each list and resource that f selects.
func changesUnder(f mcp.Filter) []mcp.Notification {
	var changes []mcp.Notification
	add := func(selected bool, method string) {
		if selected {
			changes = append(changes, mcp.Notification{Method: method})
		}
	}
	add(f.ToolsChanged, mcp.NotifyToolsChanged)
	add(f.PromptsChanged, mcp.NotifyPromptsChanged)
	add(f.ResourcesChanged, mcp.NotifyResourcesChanged)
	for _, uri := range f.Resources {
		changes = append(changes, mcp.ResourceUpdated(uri))
	}
	return changes
}

// stream makes one listen request and calls hear, on this goroutine, until
// that returns false. The connection's reader never waits for it.
func (c *Client) stream(ctx context.Context, filter mcp.Filter, hear func(mcp.Notification) bool) error {
	params, err := mcp.ObjectOf(mcp.ListenParams{Notifications: filter})
	if err != nil {
		return err
	}
	ctx, stop := context.WithCancelCause(ctx)
	queue := make(chan mcp.Notification, backlog)
	req := &mcp.Request{Method: mcp.MethodListen, Params: params, Sink: mcp.SinkFunc(func(n mcp.Notification) error {
		c.next.Invalidate(n)
		if n.Method == mcp.NotifyAcknowledged { // no one vouched for what was kept before
			for _, change := range changesUnder(filter) {
				c.next.Invalidate(change)
			}
		}
		select {
		case queue <- n:
			return nil
		default:
			stop(errFellBehind)
			return errFellBehind
		}
	})}
	c.identify(req)

	ended := make(chan struct{})
	go func() {
		defer close(ended)
		_, err = c.next.ServeMCP(ctx, req)
	}()
	defer func() { stop(nil); <-ended }()
	for done := false; !done || len(queue) > 0; {
		select {
		case n := <-queue:
			if !hear(n) {
				return nil
			}
		case <-ended:
			done = true
		}
	}
	if ctx.Err() != nil {
		return context.Cause(ctx)
	}
	return err
}
