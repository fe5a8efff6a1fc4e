package cluster

import (
	"context"
	"maps"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/mayfly/mayfly/mcp"
)

const (
	linkPrefix   = "mayfly.link."
	bouncePrefix = "mayfly.bounce."
	// idleLink is how long a forwarder keeps a link without calls.
	idleLink = time.Minute
	// maxCalls bounds the calls that one replica serves for another, listen streams included.
	maxCalls = 1 << 16
	// credit is how many bytes of notifications an owner sends ahead of a slow client.
	credit = 256 << 10
	// replyRoom is for the large replies that an owner holds for one other replica.
	replyRoom = 256 << 20
)

// An exchange holds a replica's links: one to each replica that it forwards
// to, and one from each that forwards to it.
type exchange struct {
	post  *post
	self  string
	serve serveFunc

	mu       sync.RWMutex
	serial   uint64
	links    map[uint64]*link // by serial number
	outgoing map[string]*outgoing
	incoming map[string]*incoming
	closing  bool
}

func newExchange(p *post, self string, serve serveFunc) (*exchange, error) {
	x := &exchange{post: p, self: self, serve: serve, links: map[uint64]*link{}, outgoing: map[string]*outgoing{}, incoming: map[string]*incoming{}}
	if _, err := p.conn.Subscribe(bouncePrefix+self+".*.*", x.bounce); err != nil {
		return nil, err
	}
	return x, p.listen(linkPrefix+self, x.receive)
}

// newLink returns a link to a peer, whose id is its serial number unless one is given. x.mu is held.
func (x *exchange) newLink(peer string, own header) (l *link, serial uint64) {
	if x.serial++; own.link == 0 {
		own.link = x.serial
	}
	l = &link{
		post: x.post, subject: linkPrefix + peer, bounces: bouncePrefix + x.self + "." + strconv.FormatUint(x.serial, 10) + ".",
		own: own, piece: x.post.pieceSize(), wake: make(chan struct{}, 1), heard: time.Now(),
	}
	l.ctx, l.stop = context.WithCancelCause(context.Background())
	x.links[x.serial] = l
	return l, x.serial
}

// run keeps a link going, and then forgets it. x.mu is held, also when forget is called.
func (x *exchange) run(l *link, serial uint64, idle, forget func()) {
	if !x.post.life.spawn(func() {
		l.run(idle)
		x.mu.Lock()
		defer x.mu.Unlock()
		delete(x.links, serial)
		forget()
	}) {
		l.end(ErrClosed, 0)
		l.farewell()
	}
}

func (x *exchange) forward(ctx context.Context, replica, key string, req *mcp.Request) (mcp.Result, error) {
	if x.post.downFor() > reconnectGrace {
		return mcp.Result{}, mcp.Errorf(mcp.CodeUnavailable, "another replica owns this request's server, and NATS is unavailable")
	}
	for {
		out := x.dial(replica)
		if out == nil {
			return mcp.Result{}, mcp.Errorf(mcp.CodeUnavailable, "this replica is shutting down").Because(ErrClosed)
		}
		if c := out.open(); c != nil {
			defer out.close(c)
			return out.call(ctx, c, key, req)
		}
	}
}

// dial returns the link to a replica, or nil during shutdown.
func (x *exchange) dial(replica string) *outgoing {
	x.mu.RLock()
	out := x.outgoing[replica]
	x.mu.RUnlock()
	if out != nil && out.ctx.Err() == nil {
		return out
	}
	x.mu.Lock()
	defer x.mu.Unlock()
	if out = x.outgoing[replica]; out != nil && out.ctx.Err() == nil {
		return out
	}
	if x.closing {
		return nil
	}
	l, serial := x.newLink(replica, header{flags: fromForwarder})
	out = newOutgoing(l)
	x.outgoing[replica] = out
	x.run(l, serial, out.endIfIdle, func() {
		if x.outgoing[replica] == out {
			delete(x.outgoing, replica)
		}
	})
	return out
}

// answer begins a link that a replica has opened, in place of its earlier one.
func (x *exchange) answer(replica string, id uint64) *link {
	x.mu.Lock()
	defer x.mu.Unlock()
	if old := x.incoming[replica]; old != nil {
		old.end(errPeerClosed, 0)
	}
	l, serial := x.newLink(replica, header{link: id})
	in := newIncoming(l, x.serve)
	if x.closing {
		in.shutDown()
	}
	x.incoming[replica] = in
	x.run(l, serial, func() {}, func() {
		if x.incoming[replica] == in {
			delete(x.incoming, replica)
		}
	})
	return l
}

func (x *exchange) receive(from *sender, packet []byte) {
	if len(packet) < packetHeader {
		return
	}
	h := readHeader(packet)
	forwarded := h.flags&fromForwarder != 0
	var l *link
	x.mu.RLock()
	if forwarded && x.incoming[from.name] != nil {
		l = x.incoming[from.name].link
	} else if !forwarded && x.outgoing[from.name] != nil {
		l = x.outgoing[from.name].link
	}
	x.mu.RUnlock()
	switch {
	case l != nil && l.own.link == h.link:
		l.receive(h, packet[packetHeader:])
	case h.flags&(flagClosed|flagUnknown) != 0:
	case forwarded && h.link > from.link: // an id is taken once, or a resent request could run twice
		from.link = h.link
		x.answer(from.name, h.link).receive(h, packet[packetHeader:])
	default:
		refusal := header{flags: flagUnknown | ^h.flags&fromForwarder, link: h.link}
		_ = x.post.send(linkPrefix+from.name, "", refusal.put(make([]byte, packetHeader))) // without it, the peer times out
	}
}

func (x *exchange) bounce(m *nats.Msg) {
	serialText, numberText, _ := strings.Cut(strings.TrimPrefix(m.Subject, bouncePrefix+x.self+"."), ".")
	serial, _ := strconv.ParseUint(serialText, 10, 64)
	number, _ := strconv.ParseUint(numberText, 10, 64)
	x.mu.RLock()
	l := x.links[serial]
	x.mu.RUnlock()
	if l != nil && m.Header.Get("Status") == "503" {
		l.bounced(number)
	}
}

// close ends the calls that are served here, and gives their replies a moment to get out.
func (x *exchange) close() {
	x.mu.Lock()
	x.closing = true
	served := slices.Collect(maps.Values(x.incoming))
	x.mu.Unlock()
	for _, in := range served {
		in.shutDown()
	}
	busy := func(in *incoming) bool { return in.busy() || !in.settled() }
	for began := time.Now(); slices.ContainsFunc(served, busy) && time.Since(began) < leaveWait; {
		time.Sleep(5 * time.Millisecond)
	}
}
