// Package quota bounds what each caller keeps in a store that all callers
// share. The count is itself a record, so it holds on any number of replicas.
package quota

import (
	"context"
	"errors"
	"time"

	"github.com/mayfly/mayfly/mcp"
)

// DefaultLimit is a sixteenth of the default store.
const DefaultLimit = 64 << 20

// ErrExceeded means that a write was not made because its caller has no room.
var ErrExceeded = errors.New("the caller's share of the store is used up")

// A Meter writes records on behalf of callers. A record counts in whole KiB,
// until it is deleted or for up to a 24th of Life after it expires, so that
// most changes to one leave the count alone. A count that a failed store has
// left wrong is right again once those records have expired.
//
// The anonymous caller is everyone, and is not counted.
type Meter struct {
	Store  mcp.Store
	Prefix string        // of the keys of the counts
	Life   time.Duration // the longest that a record lasts from its last write
}

// A charge is so many bytes until a time, in Unix milliseconds.
type charge struct{ until, bytes int64 }

func (m Meter) chargeOf(r mcp.Record) charge {
	if len(r.Value) == 0 {
		return charge{}
	}
	const unit = 1 << 10
	step := max(m.Life.Milliseconds()/24, 1)
	return charge{roundUp(r.Expires.UnixMilli(), step), roundUp(int64(len(r.Value)), unit)}
}

func roundUp(n, step int64) int64 { return (n + step - 1) / step * step }

// Put replaces old, as Get returned it or zero for none, with value. It fails
// as the store's Put does, or with [ErrExceeded] if the record grows and would
// take its caller past limit.
func (m Meter) Put(ctx context.Context, caller, key string, old mcp.Record, value []byte, expires time.Time, limit int64) error {
	r := mcp.Record{Value: value, Expires: expires, Revision: old.Revision}
	if caller == "" {
		_, err := m.Store.Put(ctx, key, r)
		return err
	}
	from, to := m.chargeOf(old), m.chargeOf(r)
	growth := max(to.bytes-from.bytes, 0)
	if growth > 0 {
		if err := m.reserve(ctx, caller, charge{to.until, growth}, limit); err != nil {
			return err
		}
	}
	_, err := m.Store.Put(ctx, key, r)
	switch {
	case err == nil:
		m.settle(ctx, caller, charge{from.until, -from.bytes}, charge{to.until, to.bytes - growth})
	case mcp.CodeOf(err) != mcp.CodeOutcomeUnknown && ctx.Err() == nil:
		m.settle(ctx, caller, charge{to.until, -growth})
	}
	return err
}

// Delete removes the record that Get returned as old.
func (m Meter) Delete(ctx context.Context, caller, key string, old mcp.Record) error {
	if caller != "" {
		// Deletions at the same moment all succeed, but only one can do this, and be given the room.
		_ = m.Put(ctx, caller, key, old, nil, time.Unix(1, 0), 0) // expired by any clock
	}
	return m.Store.Delete(ctx, key)
}
