package tasks

import (
	"strings"
	"sync"
)

// signals say that a task has changed. They carry only its id and may be lost:
// the store is the truth, and whoever waits also looks there now and then.
type signals struct {
	subscribing sync.Mutex
	cancel      func()

	mu      sync.Mutex
	watches map[string]map[*watch]struct{}
}

// subscribe does nothing once it has worked.
func (m *Manager) subscribe() {
	s := &m.signals
	s.subscribing.Lock()
	defer s.subscribing.Unlock()
	if m.opts.Bus == nil || s.cancel != nil || m.life.Err() != nil {
		return
	}
	cancel, err := m.opts.Bus.Subscribe(m.space, func(message []byte) {
		if sender, id, _ := strings.Cut(string(message), " "); sender != m.self {
			m.deliver(id)
		}
	})
	if err != nil {
		m.opts.Logger.Warn("changes to tasks on other replicas will be noticed late", "error", err)
		return
	}
	s.cancel = cancel
}

func (m *Manager) unsubscribe() {
	m.signals.subscribing.Lock()
	defer m.signals.subscribing.Unlock()
	if m.signals.cancel != nil {
		m.signals.cancel()
	}
}

func (m *Manager) announce(id string) {
	m.deliver(id)
	if m.opts.Bus != nil {
		_ = m.opts.Bus.Publish(m.space, []byte(m.self+" "+id)) // see signals
	}
}

func (m *Manager) deliver(id string) {
	if j := m.job(id); j != nil {
		nudge(j.changed)
	}
	m.signals.mu.Lock()
	defer m.signals.mu.Unlock()
	for w := range m.signals.watches[id] {
		w.stale[id] = true
		nudge(w.wake)
	}
}
