package quota

import (
	"context"
	"crypto/sha256"
	"encoding/base64"
	"errors"
	"maps"
	"math/rand/v2"
	"time"

	"github.com/go-json-experiment/json"

	"github.com/mayfly/mayfly/mcp"
)

const (
	ledgerFormat = 1
	// settleWithin bounds the counting that follows a write, which outlasts its request.
	settleWithin = 2 * time.Second
)

// A ledger is one caller's count.
type ledger struct {
	Format int `json:"v"`
	// Bytes holds the charges by when they end. A sum is negative while a refund is ahead of its charge.
	Bytes map[int64]int64 `json:"bytes"`
}

func (l *ledger) add(charges ...charge) {
	for _, c := range charges {
		l.Bytes[c.until] += c.bytes
	}
	now := time.Now().UnixMilli()
	maps.DeleteFunc(l.Bytes, func(until, bytes int64) bool { return until <= now || bytes == 0 })
}

func newLedger() *ledger { return &ledger{ledgerFormat, map[int64]int64{}} }

// total returns what is in use, and when the last charge ends.
func (l *ledger) total() (all charge) {
	for until, bytes := range l.Bytes {
		all = charge{max(all.until, until), all.bytes + max(bytes, 0)}
	}
	return all
}

// reserve makes a charge before its record is written.
func (m Meter) reserve(ctx context.Context, caller string, c charge, limit int64) error {
	err := m.update(ctx, caller, func(l *ledger) error {
		if l.add(c); l.total().bytes > limit {
			return ErrExceeded
		}
		return nil
	})
	if err == nil || errors.Is(err, ErrExceeded) || mcp.CodeOf(err) == mcp.CodeOverloaded {
		return err
	}
	return mcp.Errorf(mcp.CodeUnavailable, "the store is unavailable, and nothing was changed").Because(err)
}

// settle makes the charges for a write that is over, whatever the limit.
func (m Meter) settle(ctx context.Context, caller string, charges ...charge) {
	net := newLedger()
	if net.add(charges...); len(net.Bytes) == 0 {
		return
	}
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), settleWithin)
	defer cancel()
	_ = m.update(ctx, caller, func(l *ledger) error { // see Meter
		l.add(charges...)
		return nil
	})
}

// update stores what change makes of a ledger, trying again while others are quicker.
func (m Meter) update(ctx context.Context, caller string, change func(*ledger) error) error {
	digest := sha256.Sum256([]byte(caller))
	key := m.Prefix + base64.RawURLEncoding.EncodeToString(digest[:])
	for rest := time.Millisecond; ; rest = min(2*rest, 64*time.Millisecond) {
		if err := m.tryUpdate(ctx, key, change); !errors.Is(err, mcp.ErrConflict) {
			return err
		}
		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-time.After(rand.N(rest)):
		}
	}
}

func (m Meter) tryUpdate(ctx context.Context, key string, change func(*ledger) error) error {
	l := newLedger()
	stored, err := m.Store.Get(ctx, key)
	switch {
	case errors.Is(err, mcp.ErrNotFound):
	case err != nil:
		return err
	case json.Unmarshal(stored.Value, l) != nil || l.Format != ledgerFormat || l.Bytes == nil:
		return errors.New("a caller's count was stored by another version of this server")
	}
	if err := change(l); err != nil {
		return err
	}
	value, err := json.Marshal(l)
	if err == nil {
		expires := time.UnixMilli(max(l.total().until, time.Now().UnixMilli()))
		_, err = m.Store.Put(ctx, key, mcp.Record{Value: value, Expires: expires, Revision: stored.Revision})
	}
	return err
}
