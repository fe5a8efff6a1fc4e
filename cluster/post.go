package cluster

import (
	"crypto/aes"
	"crypto/cipher"
	"crypto/rand"
	"encoding/binary"
	"errors"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/maypok86/otter/v2"
	"github.com/nats-io/nats.go"

	"github.com/mayfly/mayfly/seal"
)

const (
	envelopeFormat = 1
	nameSize       = 16
	maxSenders     = 4096
	// maxBacklog is how many bytes may wait for one subscription's reader.
	maxBacklog = 4 * maxMessage
)

var errForged = errors.New("it was not sealed by a replica")

// A post sends and receives the messages between replicas, so that access to
// NATS is not enough to read, forge or repeat one. A message is
//
//	format (1 byte) | sender (16) | badge's length (2) | badge | count (8) | AES-256-GCM ciphertext
//
// A badge is the sender's own random key, sealed with each key of the ring. A
// receiver opens it once, which makes a message cheaper than a sealed token.
type post struct {
	*engine
	keys     *seal.Keys
	preamble []byte // all that precedes the count
	aead     cipher.AEAD

	listening []*nats.Subscription // fixed once the node is open

	sending sync.Mutex // counts must reach NATS in order
	count   uint64
	nonce   [12]byte
	buffer  []byte
	subject []byte
}

func badgeBinding(sender string) seal.Binding {
	return seal.Binding{Purpose: "cluster.badge", Subject: []byte(sender)}
}

func newPost(e *engine, keys *seal.Keys, self string) (*post, error) {
	key := make([]byte, 32)
	rand.Read(key)
	var badge []byte
	for _, one := range keys.Split() {
		sealed, err := one.Seal(badgeBinding(self), key, 100*365*24*time.Hour)
		if err != nil {
			return nil, err
		}
		badge = append(append(badge, sealed...), ',')
	}
	preamble := binary.BigEndian.AppendUint16(append([]byte{envelopeFormat}, self...), uint16(len(badge)))
	aead, err := newAEAD(key)
	return &post{engine: e, keys: keys, preamble: append(preamble, badge...), aead: aead}, err
}

func newAEAD(key []byte) (cipher.AEAD, error) {
	block, err := aes.NewCipher(key)
	if err != nil {
		return nil, err
	}
	return cipher.NewGCM(block)
}

// send publishes data. If nobody listens to subject, NATS says so on bounce.
func (p *post) send(subject, bounce string, data []byte) error {
	p.sending.Lock()
	defer p.sending.Unlock()
	p.count++
	binary.BigEndian.PutUint64(p.nonce[4:], p.count)
	p.subject = append(p.subject[:0], subject...)
	p.buffer = append(append(p.buffer[:0], p.preamble...), p.nonce[4:]...)
	p.buffer = p.aead.Seal(p.buffer, p.nonce[:], data, p.subject)
	return p.conn.PublishMsg(&nats.Msg{Subject: subject, Reply: bounce, Data: p.buffer})
}

// listen calls receive, which must not block, with each genuine message on a subject.
func (p *post) listen(subject string, receive func(from *sender, data []byte)) error {
	in := newMailbox(p.keys, subject)
	var complained time.Time
	sub, err := p.conn.Subscribe(subject, func(m *nats.Msg) {
		from, data, err := in.open(m.Data)
		if err == nil {
			receive(from, data)
		} else if time.Since(complained) > time.Minute {
			complained = time.Now()
			p.log.Warn("ignoring a message between replicas", "subject", subject, "reason", err)
		}
	})
	if err != nil {
		return err
	}
	p.listening = append(p.listening, sub)
	return sub.SetPendingLimits(-1, maxBacklog)
}

// close takes what is already on its way here, so that each packet is either
// refused or bounced, and its sender can tell that a request did not run.
func (p *post) close() {
	for _, sub := range p.listening {
		_ = sub.Drain() // it fails only without a connection
	}
	for began := time.Now(); slices.ContainsFunc(p.listening, (*nats.Subscription).IsValid); time.Sleep(time.Millisecond) {
		if p.downFor() > 0 || time.Since(began) > leaveWait {
			return
		}
	}
}

// A mailbox opens the messages of one subject, one at a time.
type mailbox struct {
	keys    *seal.Keys
	subject []byte
	nonce   [12]byte
	senders *otter.Cache[[nameSize]byte, *sender]
}

// A sender is what a mailbox remembers of a replica.
type sender struct {
	name  string
	aead  cipher.AEAD
	count uint64 // of its last message
	link  uint64 // the last one that it opened
}

func newMailbox(keys *seal.Keys, subject string) *mailbox {
	return &mailbox{keys: keys, subject: []byte(subject), senders: otter.Must(&otter.Options[[nameSize]byte, *sender]{
		MaximumSize: maxSenders, Executor: func(work func()) { work() },
	})}
}

// open decrypts a message in place.
func (m *mailbox) open(message []byte) (from *sender, data []byte, err error) {
	const badgeAt = 1 + nameSize + 2
	if len(message) < badgeAt || message[0] != envelopeFormat {
		return nil, nil, errForged
	}
	countAt := badgeAt + int(binary.BigEndian.Uint16(message[badgeAt-2:]))
	if len(message) < countAt+8 {
		return nil, nil, errForged
	}
	name := [nameSize]byte(message[1:])
	s, known := m.senders.GetIfPresent(name)
	if !known {
		if s, err = m.identify(string(name[:]), string(message[badgeAt:countAt])); err != nil {
			return nil, nil, err
		}
		m.senders.Set(name, s)
	}
	count, sealed := binary.BigEndian.Uint64(message[countAt:]), message[countAt+8:]
	if count <= s.count {
		return nil, nil, errors.New("it is a repeat, or out of order")
	}
	binary.BigEndian.PutUint64(m.nonce[4:], count)
	if data, err = s.aead.Open(sealed[:0], m.nonce[:], sealed, m.subject); err != nil {
		return nil, nil, errForged
	}
	s.count = count
	return s, data, nil
}

func (m *mailbox) identify(name, badge string) (*sender, error) {
	for sealed := range strings.SplitSeq(badge, ",") {
		if key, err := m.keys.Open(badgeBinding(name), sealed); err == nil {
			aead, err := newAEAD(key)
			return &sender{name: name, aead: aead}, err
		}
	}
	return nil, errForged
}
