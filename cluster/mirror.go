package cluster

import (
	"crypto/sha256"
	"encoding/binary"
	"slices"
	"time"
)

const (
	busSubject = "mayfly.bus"
	// A piece of a message is: topic (32 bytes) | message's number (4) | its size (4) | offset (4) | data.
	pieceHeader = sha256.Size + 12
	// maxUnflushed is how far a sender gets ahead of its server.
	maxUnflushed = 2 << 20
	maxPartials  = 64
)

// A mirror carries a bus's messages to and from the other replicas. All topics
// share one subject, so a subscription is in force as soon as it is made.
type mirror struct {
	post   *post
	bus    *bus
	outbox *queue[busMessage]
	idle   chan struct{} // takes a value when everything queued has been sent

	number    uint32              // the sender's
	unflushed int                 // the sender's
	partials  map[string]*partial // the receiver's, by sender
}

type partial struct {
	number uint32
	data   []byte
	began  time.Time
}

func newMirror(p *post, b *bus) (*mirror, error) {
	m := &mirror{post: p, bus: b, outbox: newQueue[busMessage](3 * maxMessage), idle: make(chan struct{}), partials: map[string]*partial{}}
	p.life.spawn(m.run)
	return m, p.listen(busSubject, m.receive)
}

// send queues a message, since a write to a stalled connection waits.
func (m *mirror) send(message busMessage) error {
	if m.post.downFor() > 0 {
		return errDisconnected
	}
	if !m.outbox.put(message, len(message.data)) {
		return errBusFull
	}
	return nil
}

// drain waits a while for what is queued to be sent.
func (m *mirror) drain() {
	select {
	case m.idle <- struct{}{}:
	case <-time.After(time.Second):
	}
}

func (m *mirror) run() {
	for {
		messages := m.outbox.take()
		for _, message := range messages {
			if err := m.publish(message); err != nil {
				m.post.log.Debug("a message did not reach the other replicas", "error", err)
			}
		}
		if len(messages) == 0 {
			select {
			case <-m.post.life.ctx.Done():
				return
			case <-m.outbox.wake:
			case <-m.idle:
			}
		}
	}
}

func (m *mirror) publish(message busMessage) error {
	m.number++
	size := m.post.pieceSize()
	piece := make([]byte, 0, pieceHeader+min(size, len(message.data)))
	for offset := 0; offset == 0 || offset < len(message.data); offset += size {
		piece = append(piece[:0], message.topic[:]...)
		for _, field := range []uint32{m.number, uint32(len(message.data)), uint32(offset)} {
			piece = binary.BigEndian.AppendUint32(piece, field)
		}
		piece = append(piece, message.data[offset:min(offset+size, len(message.data))]...)
		if err := m.post.send(busSubject, "", piece); err != nil {
			return err
		}
		if m.unflushed += len(piece); m.unflushed > maxUnflushed {
			m.unflushed = 0
			if err := m.post.conn.FlushTimeout(lastAttempt); err != nil {
				return err
			}
		}
	}
	return nil
}

func (m *mirror) receive(from *sender, piece []byte) {
	if len(piece) < pieceHeader {
		return
	}
	topic, fields, data := topicID(piece), piece[sha256.Size:], piece[pieceHeader:]
	number, size, offset := binary.BigEndian.Uint32(fields), int(binary.BigEndian.Uint32(fields[4:])), int(binary.BigEndian.Uint32(fields[8:]))
	p := m.partials[from.name]
	delete(m.partials, from.name)
	for name, other := range m.partials {
		if time.Since(other.began) > time.Minute { // its sender died
			delete(m.partials, name)
		}
	}
	switch {
	case size > maxMessage || m.bus.subscribersOf(topic) == nil:
		return
	case offset == 0:
		p = &partial{number, data, time.Now()}
	case p != nil && p.number == number && len(p.data) == offset:
		p.data = append(slices.Grow(p.data, max(size-offset, 0)), data...)
	default:
		return // a piece was lost, and with it the message
	}
	if len(p.data) < size {
		if len(m.partials) < maxPartials {
			m.partials[from.name] = p
		}
	} else if err := m.bus.deliver(busMessage{topic, p.data}); err != nil {
		m.post.log.Warn("dropped a message from another replica", "error", err)
	}
}
