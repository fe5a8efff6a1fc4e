package cluster

import (
	"context"
	"encoding/binary"
	"errors"
	"runtime"
	"slices"
	"strconv"
	"sync"
	"time"

	"github.com/nats-io/nats.go"
)

const (
	linkTick    = 250 * time.Millisecond
	resendAfter = 3 * linkTick
	keepAlive   = 2 * linkTick
	// A peer is dead after this much silence, or after less if NATS says that it
	// is not connected, which is also so while it moves to another server.
	deadIfSilent = 6 * time.Second
	deadIfAbsent = 2 * time.Second

	// window is how much a link sends ahead of its peer's acknowledgement. NATS
	// disconnects a reader that falls 64 MiB behind. Small frames may go further
	// ahead, so that they do not queue behind large messages.
	window     = 2 << 20
	smallFrame = 16 << 10
)

// A packet is: flags (1 byte) | link (8) | number (8) | acknowledged (8) | frames.
// One without frames has the number 0.
const packetHeader = 25

// A packet's flags.
const (
	fromForwarder = 1 << iota
	flagClosed    // the sender has taken what it acknowledges, and will take no more
	flagUnknown   // the sender has no such link
)

type header struct {
	flags             byte
	link, number, ack uint64
}

func (h header) put(packet []byte) []byte {
	packet[0] = h.flags
	binary.BigEndian.PutUint64(packet[1:], h.link)
	binary.BigEndian.PutUint64(packet[9:], h.number)
	binary.BigEndian.PutUint64(packet[17:], h.ack)
	return packet
}

func readHeader(packet []byte) header {
	return header{packet[0], binary.BigEndian.Uint64(packet[1:]), binary.BigEndian.Uint64(packet[9:]), binary.BigEndian.Uint64(packet[17:])}
}

// A frame is: kind (1 byte) | call (varint) | size (varint) | data.
type frameKind byte

const (
	frameMore    frameKind = iota // the next frame of this call continues it
	frameRequest                  // from the forwarder
	frameCancel                   // from the forwarder
	frameCredit                   // from the forwarder: it has passed on so many bytes of notifications
	frameNotify                   // from the owner
	frameReply                    // from the owner
)

// Why a link ends.
var (
	errPeerDied   = errors.New("died or was cut off")
	errPeerClosed = errors.New("shut down")
	errPeerBroke  = errors.New("broke the protocol between replicas")
)

type packet struct {
	data   []byte
	number uint64
	copies int // how many were sent and did not bounce
}

// A link carries frames between a forwarder and an owner, in order and exactly
// once, over NATS messages that may be lost. Frames that are ready together
// share a packet, and acknowledgements ride on packets that go anyway.
type link struct {
	post    *post
	subject string // the peer's
	bounces string // what the subjects begin with on which NATS returns a packet
	own     header // the flags and the link's id
	piece   int
	deliver func(kind frameKind, call uint64, data []byte) // must not block

	ctx  context.Context // ends with the link, for the cause
	stop context.CancelCauseFunc
	wake chan struct{}

	mu       sync.Mutex
	packets  []*packet // not yet acknowledged
	sent     int       // how many of them have been sent
	buffered int       // their bytes
	last     uint64    // the number of the newest
	resend   bool
	room     chan struct{} // closed when buffered falls; nil if nobody waits
	received uint64
	owed     int // bytes received since the last acknowledgement
	// unseen is, once the link has ended, the first packet that the peer cannot have taken.
	unseen uint64

	everHeard, absent      bool
	heard, spoke, progress time.Time
}

// write queues a message, and returns the number of the packet that ends it.
func (l *link) write(ctx context.Context, kind frameKind, call uint64, data []byte) (number uint64, err error) {
	for {
		frame, as := data, kind
		if len(data) > l.piece {
			frame, as = data[:l.piece], frameMore
		}
		limit := window
		if len(frame) < smallFrame {
			limit += window / 2
		}
		l.mu.Lock()
		for l.buffered > limit {
			if l.room == nil {
				l.room = make(chan struct{})
			}
			room := l.room
			l.mu.Unlock()
			select {
			case <-room:
			case <-ctx.Done():
				return 0, context.Cause(ctx)
			case <-l.ctx.Done():
				return 0, context.Cause(l.ctx)
			}
			l.mu.Lock()
		}
		number, err = l.add(as, call, frame)
		l.mu.Unlock()
		if data = data[len(frame):]; len(data) == 0 || err != nil {
			return number, err
		}
	}
}

// control queues a tiny frame without waiting.
func (l *link) control(kind frameKind, call uint64, data []byte) {
	l.mu.Lock()
	defer l.mu.Unlock()
	_, _ = l.add(kind, call, data) // the end of the link says it all
}

func (l *link) add(kind frameKind, call uint64, frame []byte) (number uint64, err error) {
	if l.unseen != 0 {
		return 0, context.Cause(l.ctx)
	}
	if n := len(l.packets); n == l.sent || len(l.packets[n-1].data)+len(frame) > l.piece {
		l.last++
		l.packets = append(l.packets, &packet{data: make([]byte, packetHeader, packetHeader+len(frame)+16), number: l.last})
		l.buffered += packetHeader
		signal(l.wake)
	}
	p := l.packets[len(l.packets)-1]
	before := len(p.data)
	p.data = binary.AppendUvarint(binary.AppendUvarint(append(p.data, byte(kind)), call), uint64(len(frame)))
	p.data = append(p.data, frame...)
	l.buffered += len(p.data) - before
	return p.number, nil
}

// run sends until the link ends. It calls idle now and then, which may end it.
func (l *link) run(idle func()) {
	ticker := time.NewTicker(linkTick)
	defer ticker.Stop()
	for {
		select {
		case <-l.wake:
			runtime.Gosched() // writers that are ready to run join the packet
			l.flush(false)
		case <-ticker.C:
			idle()
			l.flush(l.tick())
		case <-l.post.life.ctx.Done():
			l.end(ErrClosed, 0)
		case <-l.ctx.Done():
			l.farewell()
			return
		}
	}
}

// farewell tells the peer of an ended link what was taken. Without it, the peer times out.
func (l *link) farewell() {
	l.mu.Lock()
	last := header{l.own.flags | flagClosed, l.own.link, 0, l.received}
	l.mu.Unlock()
	_ = l.post.send(l.subject, "", last.put(make([]byte, packetHeader)))
}

// tick judges the peer, resends what seems lost, and reports whether it is time to speak.
func (l *link) tick() (speak bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	limit := deadIfSilent
	if l.absent && l.everHeard {
		limit = deadIfAbsent
	} else if l.absent {
		limit = keepAlive
	}
	if time.Since(l.heard) > limit {
		l.endLocked(errPeerDied, 0)
	}
	for _, p := range l.packets[:l.sent] {
		if p.copies == 0 || time.Since(l.progress) > resendAfter {
			l.resend, l.progress = true, time.Now()
			break
		}
	}
	return l.owed > 0 || time.Since(l.spoke) > keepAlive-linkTick/2
}

// flush sends the packets that are due. If there are none it may send a bare acknowledgement.
func (l *link) flush(speak bool) {
	var few [4]*packet
	l.mu.Lock()
	if l.unseen != 0 {
		l.mu.Unlock()
		return
	}
	if l.sent == 0 {
		l.progress = time.Now()
	}
	due := append(few[:0], l.packets[l.sent:]...)
	if l.resend {
		due = slices.Clone(l.packets)
	}
	if len(due) == 0 && (speak || l.owed > window/4) {
		due = append(due, &packet{data: make([]byte, packetHeader)})
	}
	for _, p := range due {
		p.copies++
	}
	h := l.own
	if len(due) > 0 {
		l.sent, l.resend, l.owed, l.spoke, h.ack = len(l.packets), false, 0, time.Now(), l.received
	}
	l.mu.Unlock()
	for _, p := range due {
		h.number = p.number
		if err := l.post.send(l.subject, l.bounces+strconv.FormatUint(p.number, 10), h.put(p.data)); errors.Is(err, nats.ErrReconnectBufExceeded) {
			l.bounced(p.number)
		}
	}
}

// bounced notes that one copy of a packet reached nobody.
func (l *link) bounced(number uint64) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.absent = true
	if len(l.packets) > 0 && number-l.packets[0].number < uint64(l.sent) {
		l.packets[number-l.packets[0].number].copies--
	}
}

// receive takes a packet. It is called by one goroutine.
func (l *link) receive(h header, frames []byte) {
	switch {
	case h.flags&flagClosed != 0:
		l.end(errPeerClosed, h.ack+1)
	case h.flags&flagUnknown != 0:
		l.end(errPeerDied, 0)
	case l.admit(h, len(frames)):
		for r := (reader{data: frames}); len(r.data) > 0; {
			kind, call, data := frameKind(r.number()), r.number(), r.bytes()
			if !r.failed {
				l.deliver(kind, call, data)
			}
		}
	}
}

// admit notes a packet's header, and reports whether it is the next one.
func (l *link) admit(h header, size int) bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.heard, l.everHeard, l.absent = time.Now(), true, false
	taken := 0
	for ; taken < l.sent && l.packets[taken].number <= h.ack; taken++ {
		l.buffered -= len(l.packets[taken].data)
	}
	if taken > 0 {
		l.packets, l.sent, l.progress = slices.Delete(l.packets, 0, taken), l.sent-taken, l.heard
		if l.room != nil {
			close(l.room)
			l.room = nil
		}
	}
	if l.owed += size; l.owed > window/4 {
		signal(l.wake)
	}
	if h.number != l.received+1 || l.unseen != 0 {
		return false
	}
	l.received++
	return true
}

// end ends the link. unseen, unless 0, is the first packet that the peer says it did not take.
func (l *link) end(cause error, unseen uint64) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.endLocked(cause, unseen)
}

func (l *link) endLocked(cause error, unseen uint64) {
	if l.unseen != 0 {
		return
	}
	if l.unseen = unseen; unseen == 0 {
		l.unseen = l.last + 1
		if i := slices.IndexFunc(l.packets, func(p *packet) bool { return p.copies == 0 }); i >= 0 {
			l.unseen = l.packets[i].number // packets are taken in order, so none after it was
		}
	}
	l.stop(cause)
}

// mayHaveSeen reports whether the peer of an ended link may have taken a packet.
func (l *link) mayHaveSeen(number uint64) bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	return number != 0 && number < l.unseen
}

// settled reports whether there is nothing left to send.
func (l *link) settled() bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	return len(l.packets) == 0 || l.unseen != 0
}
