package main

import (
	"context"
	"fmt"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
	"golang.org/x/sync/errgroup"

	"github.com/mayfly/mayfly/internal/sse"
)

// withListeners opens idle listen streams, and times one change on its way to
// all of them. Each round has new processes, which have no memory to reuse.
func withListeners(count int) driver {
	return func(ctx context.Context, r *rig) (round, error) {
		r.cold = true
		return func(time.Duration) (sample, error) {
			defer r.stop()
			if err := r.start(ctx); err != nil {
				return nil, err
			}
			return measureListeners(r, count)
		}, nil
	}
}

func measureListeners(r *rig, count int) (sample, error) {
	var n ids
	control, err := dialHTTP(r)
	if err != nil {
		return nil, err
	}
	if err := perform(echo("echo", word), &n, control.send); err != nil {
		return nil, err
	}
	before, err := r.front().memory("VmRSS")
	if err != nil {
		return nil, err
	}

	listen := &call{method: "subscriptions/listen", params: params{Notifications: jsontext.Value(`{"toolsListChanged":true}`)}}
	listeners := make([]*listener, count)
	var group errgroup.Group
	group.SetLimit(r.inFlight)
	for i := range listeners {
		group.Go(func() (err error) {
			listeners[i], err = openListener(r, listen, n.next())
			return err
		})
	}
	if err := group.Wait(); err != nil {
		return nil, err
	}
	after, err := r.front().memory("VmRSS")
	if err != nil {
		return nil, err
	}

	start := time.Now()
	if err := perform(echo("change", word), &n, control.send); err != nil {
		return nil, err
	}
	for _, l := range listeners {
		if err := l.await("notifications/tools/list_changed"); err != nil {
			return nil, err
		}
	}
	s := sample{memoryEach: (after - before) / float64(count), reachTime: time.Since(start).Seconds()}
	s[peakMemory], err = r.front().memory("VmHWM")
	return s, err
}

type listener struct {
	id     []byte
	events *sse.Reader
}

func openListener(r *rig, listen *call, id []byte) (*listener, error) {
	conn, err := dialHTTP(r)
	if err != nil {
		return nil, err
	}
	res, err := conn.open(listen, id)
	if err != nil {
		return nil, err
	}
	l := &listener{id, sse.NewReader(res.Body, 1<<20)}
	return l, l.await("notifications/subscriptions/acknowledged")
}

// await checks that the next message is a notification for this listener.
func (l *listener) await(method string) error {
	event, err := l.events.Next()
	if err != nil {
		return fmt.Errorf("waiting for %s: %w", method, err)
	}
	var m struct {
		Method string `json:"method"`
		Params struct {
			Meta map[string]jsontext.Value `json:"_meta"`
		} `json:"params"`
	}
	if json.Unmarshal(event.Data, &m) != nil || m.Method != method || string(m.Params.Meta["io.modelcontextprotocol/subscriptionId"]) != string(l.id) {
		return fmt.Errorf("want %s for the subscription %s; got %.400s", method, l.id, event.Data)
	}
	return nil
}
