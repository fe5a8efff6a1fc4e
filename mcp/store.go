package mcp

import (
	"context"
	"errors"
	"iter"
	"time"
)

// The errors of a [Store].
var (
	ErrNotFound = errors.New("no such record")
	ErrConflict = errors.New("the record was written by someone else")
)

// A Store keeps the records that all replicas share. A write that returned
// nil is durable, and every later read sees it. An expired record is absent.
// Keys are any text; values may be as large as a message.
type Store interface {
	// Get returns a record, or ErrNotFound.
	Get(ctx context.Context, key string) (Record, error)
	// Put writes r if the stored record still has r.Revision, where 0 stands
	// for an absent one, and returns the new revision. Otherwise it returns ErrConflict.
	Put(ctx context.Context, key string, r Record) (revision uint64, err error)
	// Delete removes a record, if there is one.
	Delete(ctx context.Context, key string) error
	// Keys yields the keys that begin with prefix, in any order.
	Keys(ctx context.Context, prefix string) iter.Seq2[string, error]
}

// A Record is one value in a [Store].
type Record struct {
	Value    []byte
	Expires  time.Time // zero for never
	Revision uint64
}

// A Bus carries messages to every replica that is subscribed at that moment,
// the sender included, in each sender's order and at most once. Topics are any
// text; messages may be as large as an MCP message.
type Bus interface {
	// Publish does not wait for delivery, nor for a network that is down.
	Publish(topic string, message []byte) error
	// Subscribe calls receive, which must not block, with one message at a
	// time until cancel is called.
	Subscribe(topic string, receive func(message []byte)) (cancel func(), err error)
}
