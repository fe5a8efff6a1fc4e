package cluster

import (
	"bytes"
	"crypto/sha256"
	"errors"
	"fmt"
	"log/slog"
	"sync"
	"sync/atomic"
)

var errBusFull = errors.New("too many messages are waiting on the bus")

// A topicID stands for a topic of any length.
type topicID = [sha256.Size]byte

type busMessage struct {
	topic topicID
	data  []byte
}

type subscriber struct {
	receive   func([]byte)
	cancelled atomic.Bool
}

type delivery struct {
	to   []*subscriber
	data []byte
}

// A bus is an [mcp.Bus]. It delivers here from memory, so that a replica's own
// subscribers depend on no server, and has its mirror tell the other replicas.
type bus struct {
	life   *lifetime
	log    *slog.Logger
	inbox  *queue[delivery]
	mirror *mirror // nil when alone

	mu          sync.RWMutex
	subscribers map[topicID][]*subscriber // the slices are replaced, never changed
}

func newBus(life *lifetime, log *slog.Logger) *bus {
	b := &bus{life: life, log: log, inbox: newQueue[delivery](3 * maxMessage), subscribers: map[topicID][]*subscriber{}}
	life.spawn(b.dispatch)
	return b
}

func (b *bus) Publish(topic string, message []byte) error {
	if b.life.ctx.Err() != nil {
		return ErrClosed
	}
	if len(message) > maxMessage {
		return fmt.Errorf("a message on the bus is limited to %d MiB", maxMessage>>20)
	}
	m := busMessage{sha256.Sum256([]byte(topic)), bytes.Clone(message)}
	err := b.deliver(m)
	if b.mirror != nil {
		err = errors.Join(err, b.mirror.send(m))
	}
	return err
}

func (b *bus) Subscribe(topic string, receive func([]byte)) (cancel func(), err error) {
	if b.life.ctx.Err() != nil {
		return nil, ErrClosed
	}
	id, s := sha256.Sum256([]byte(topic)), &subscriber{receive: receive}
	b.mu.Lock()
	defer b.mu.Unlock()
	b.subscribers[id] = append(b.subscribers[id], s)
	return func() {
		s.cancelled.Store(true)
		b.mu.Lock()
		defer b.mu.Unlock()
		var left []*subscriber
		for _, other := range b.subscribers[id] {
			if other != s {
				left = append(left, other)
			}
		}
		if b.subscribers[id] = left; left == nil {
			delete(b.subscribers, id)
		}
	}, nil
}

func (b *bus) subscribersOf(topic topicID) []*subscriber {
	b.mu.RLock()
	defer b.mu.RUnlock()
	return b.subscribers[topic]
}

// deliver queues m for those who are subscribed here now.
func (b *bus) deliver(m busMessage) error {
	if to := b.subscribersOf(m.topic); to != nil && !b.inbox.put(delivery{to, m.data}, len(m.data)) {
		return errBusFull
	}
	return nil
}

func (b *bus) dispatch() {
	for {
		select {
		case <-b.life.ctx.Done():
			return
		case <-b.inbox.wake:
		}
		for _, d := range b.inbox.take() {
			for _, s := range d.to {
				if !s.cancelled.Load() {
					s.receive(d.data)
				}
			}
		}
	}
}
