package tasks

import (
	"context"
	"errors"
	"maps"
	"slices"
	"time"

	"github.com/mayfly/mayfly/mcp"
)

// A watch is one listener's interest in some tasks.
type watch struct {
	sink  mcp.Sink
	wake  chan struct{}
	stale map[string]bool      // guarded by signals.mu
	sent  map[string]time.Time // the last update sent of each unfinished task
}

// Listen serves the task ids of a subscriptions/listen request. It returns those
// that are the caller's, and sends their present state and every later change to
// sink, which must not block, until leave is called. [Manager.Extend] does this
// for a server.
func (m *Manager) Listen(ctx context.Context, req *mcp.Request, ids []string, sink mcp.Sink) (agreed []string, leave func(), err error) {
	if len(ids) > 0 && !declared(req) {
		return nil, nil, notDeclared()
	}
	w := &watch{sink: sink, wake: make(chan struct{}, 1), stale: map[string]bool{}, sent: map[string]time.Time{}}
	unwatch := m.signals.add(w, ids) // first, so that no change falls between reading and watching
	for i, id := range ids {
		if slices.Contains(ids[:i], id) {
			continue
		}
		switch err := m.report(ctx, w, id); {
		case err == nil:
			agreed = append(agreed, id)
		case !errors.Is(err, mcp.ErrNotFound):
			unwatch()
			return nil, nil, err
		}
	}
	if len(w.sent) == 0 {
		unwatch()
		return agreed, func() {}, nil
	}
	ctx, cancel := context.WithCancel(ctx)
	done := make(chan struct{})
	go func() {
		defer close(done)
		defer unwatch()
		m.keepReporting(ctx, w)
	}()
	return agreed, func() { cancel(); <-done }, nil
}

// report sends a task's state, unless that was sent already.
func (m *Manager) report(ctx context.Context, w *watch, id string) error {
	r, err := m.find(ctx, id)
	if err != nil {
		return err
	}
	if r = m.attend(ctx, r); r.Updated.Equal(w.sent[id]) {
		return nil
	}
	if w.sent[id] = r.Updated; r.Status.Ended() {
		delete(w.sent, id)
	}
	n, err := mcp.NewNotification(mcp.NotifyTask, m.view(r))
	if err != nil {
		return err
	}
	return w.sink.Send(n)
}

func (m *Manager) keepReporting(ctx context.Context, w *watch) {
	check := time.NewTicker(m.opts.Lease / 3)
	defer check.Stop()
	for len(w.sent) > 0 {
		var ids []string
		select {
		case <-ctx.Done():
			return
		case <-m.life.Done():
			return
		case <-check.C:
			ids = slices.Collect(maps.Keys(w.sent))
		case <-w.wake:
			m.signals.mu.Lock()
			ids = slices.Collect(maps.Keys(w.stale))
			clear(w.stale)
			m.signals.mu.Unlock()
		}
		for _, id := range ids {
			// After any other error, the next check tries again.
			if _, open := w.sent[id]; open && errors.Is(m.report(ctx, w, id), mcp.ErrNotFound) {
				delete(w.sent, id)
			}
		}
	}
}

func (s *signals) add(w *watch, ids []string) (remove func()) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.watches == nil {
		s.watches = map[string]map[*watch]struct{}{}
	}
	for _, id := range ids {
		if s.watches[id] == nil {
			s.watches[id] = map[*watch]struct{}{}
		}
		s.watches[id][w] = struct{}{}
	}
	return func() {
		s.mu.Lock()
		defer s.mu.Unlock()
		for _, id := range ids {
			if delete(s.watches[id], w); len(s.watches[id]) == 0 {
				delete(s.watches, id)
			}
		}
	}
}
