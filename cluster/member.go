package cluster

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/mayfly/mayfly/mcp"
	"github.com/mayfly/mayfly/seal"
)

const (
	memberPrefix = "mayfly.replica."
	pingPrefix   = "mayfly.ping."
	leaseFormat  = 1

	renewPeriod = time.Second
	// memberLife is how long NATS keeps a record that is not renewed. Its owner
	// trusts it for less, which leaves room for clocks that differ.
	memberLife  = 6 * time.Second
	memberTrust = 5 * time.Second
	pingWait    = time.Second
	// leaveWait bounds each step of a shutdown.
	leaveWait = 2 * time.Second
)

// A leaseRecord is a replica's own record, or that of a key which it owns.
type leaseRecord struct {
	Format  int      `json:"format"`
	Replica string   `json:"replica"`
	Keys    []string `json:"keys,omitzero"` // the ids of its ring
}

func (r leaseRecord) encode() []byte {
	r.Format = leaseFormat
	data, _ := json.Marshal(r) // cannot fail: the strings are ASCII
	return data
}

func decodeLease(data []byte) (r leaseRecord, err error) {
	if json.Unmarshal(data, &r) != nil || r.Format != leaseFormat || !validName(r.Replica) {
		return r, fmt.Errorf("a stored lease is not of format %d, which this version of Mayfly reads", leaseFormat)
	}
	return r, nil
}

// validName reports whether text could be a replica's name, and so is safe in a subject.
func validName(text string) bool {
	return len(text) == nameSize && !strings.ContainsFunc(text, func(r rune) bool { return (r < 'A' || r > 'Z') && (r < '2' || r > '7') })
}

// A member keeps the record that says this replica is alive. All its leases
// hang on that record, so one write a second renews any number of them.
type member struct {
	self   string
	post   *post
	stream *stream
	ping   *nats.Subscription
	seq    uint64 // of the record; the renewer's

	standing atomic.Pointer[standing]
	newTerm  chan struct{}
}

// A standing says until when a replica may act on its leases. Each time the
// record may have lapsed a new term begins, and older leases need confirming.
type standing struct {
	term  uint64
	until time.Time
}

func newMember(p *post, self string) *member {
	m := &member{self: self, post: p, newTerm: make(chan struct{}, 1),
		stream: newStream(p.engine, "MAYFLY_LEASES", 128<<20, memberPrefix+"*", leasePrefix+"*")}
	m.standing.Store(&standing{})
	return m
}

func (m *member) join(ctx context.Context) (err error) {
	if err := m.stream.declare(ctx); err != nil {
		return err
	}
	if m.ping, err = m.post.conn.Subscribe(pingPrefix+m.self, func(ping *nats.Msg) { _ = ping.Respond(nil) }); err != nil {
		return err
	}
	// The first look keeps a wrong key from disturbing anyone. The second sees
	// those who started at the same moment.
	for _, step := range []func(context.Context) error{m.compareKeys, m.renew, m.compareKeys} {
		if err := step(ctx); err != nil {
			return err
		}
	}
	failing := false
	m.post.life.every(renewPeriod, func(ctx context.Context) {
		err := m.renew(ctx)
		if err != nil && !failing && ctx.Err() == nil {
			m.post.log.Warn("cannot renew this replica's leases; what it owns takes no new calls meanwhile", "error", err)
		}
		failing = err != nil
	})
	return nil
}

func (m *member) compareKeys(ctx context.Context) error {
	subjects, err := m.stream.subjects(ctx, memberPrefix+"*")
	if err != nil {
		return err
	}
	mine := m.post.keys.IDs()
	for subject := range subjects {
		other, seq, err := m.read(ctx, subject)
		if err != nil {
			return err
		}
		shared := slices.ContainsFunc(other.Keys, func(id string) bool { return slices.Contains(mine, id) })
		if seq == 0 || (shared && slices.Contains(other.Keys, mine[0]) && slices.Contains(mine, other.Keys[0])) {
			continue
		}
		if alive, err := m.answers(ctx, other.Replica); err != nil {
			return err
		} else if alive && !shared {
			return fmt.Errorf("%w (its keys have the ids %s, and a running replica's %s)", ErrKeysMismatch, mine, other.Keys)
		} else if alive {
			m.post.log.Warn("one replica cannot open what another seals: to rotate "+seal.KeysVariable+", add the new key last everywhere before it goes first anywhere", "here", mine, "there", other.Keys)
		}
	}
	return nil
}

func (m *member) read(ctx context.Context, subject string) (r leaseRecord, seq uint64, err error) {
	e, err := m.stream.read(ctx, subject)
	if err != nil || e.seq == 0 {
		return r, 0, err
	}
	r, err = decodeLease(e.data)
	return r, e.seq, err
}

func (m *member) renew(ctx context.Context) error {
	subject, record := memberPrefix+m.self, leaseRecord{Replica: m.self, Keys: m.post.keys.IDs()}.encode()
	for {
		old, sent := m.standing.Load(), time.Now()
		seq, err := m.stream.write(ctx, subject, record, m.seq, memberLife)
		if errors.Is(err, errStale) || mcp.CodeOf(err) == mcp.CodeOutcomeUnknown {
			current, err := m.stream.read(ctx, subject)
			if err != nil {
				return err
			}
			if m.seq = current.seq; m.seq == 0 && time.Now().Before(old.until) {
				m.standing.Store(&standing{old.term, time.Now()})
			}
			continue
		}
		if err != nil {
			return err
		}
		next := &standing{old.term, sent.Add(memberTrust)}
		if !time.Now().Before(old.until) {
			next.term++
		}
		m.seq = seq
		if m.standing.Store(next); next.term != old.term {
			signal(m.newTerm)
		}
		if time.Since(sent) < renewPeriod {
			return nil
		}
	}
}

// term returns the current term, or 0 if the leases have not been renewed in time.
func (m *member) term() uint64 {
	if s := m.standing.Load(); time.Until(s.until) > 0 {
		return s.term
	}
	return 0
}

// awaitTerm is term, waiting through an election if need be.
func (m *member) awaitTerm(ctx context.Context) (uint64, error) {
	for {
		if term := m.term(); term != 0 {
			return term, nil
		}
		if m.post.downFor() > reconnectGrace || time.Since(m.standing.Load().until) > patience || pause(ctx, 20*time.Millisecond) != nil {
			return 0, mcp.Errorf(mcp.CodeUnavailable, "this replica cannot renew its leases while NATS is unavailable")
		}
	}
}

// alive reports whether a replica's leases stand. An election can outlast its
// record, so one that still answers keeps them.
func (m *member) alive(ctx context.Context, replica string) (bool, error) {
	if e, err := m.stream.read(ctx, memberPrefix+replica); err != nil || e.seq != 0 {
		return err == nil, err
	}
	if back := m.post.backSince.Load(); back != nil { // after an outage, it may reconnect a moment later
		if err := pause(ctx, reconnectGrace-time.Since(*back)); err != nil {
			return false, unavailable(err)
		}
	}
	return m.answers(ctx, replica)
}

func (m *member) answers(ctx context.Context, replica string) (bool, error) {
	wait, cancel := context.WithTimeout(ctx, pingWait)
	defer cancel()
	_, err := m.post.conn.RequestWithContext(wait, pingPrefix+replica, nil)
	if errors.Is(err, nats.ErrNoResponders) || (ctx.Err() == nil && wait.Err() != nil) {
		return false, nil
	}
	return err == nil, unavailable(err)
}

// leave frees all of this replica's leases at once. If it fails, they lapse.
func (m *member) leave() {
	handle := m.stream.handle.Load()
	if m.ping == nil || handle == nil || m.post.downFor() > 0 {
		return
	}
	ctx, cancel := context.WithTimeout(context.Background(), leaveWait)
	defer cancel()
	_ = m.ping.Unsubscribe()
	_ = (*handle).Purge(ctx, jetstream.WithPurgeSubject(memberPrefix+m.self))
	_ = m.post.send(newsSubject, "", []byte{newsLeaving})
}
