package handle

import (
	"cmp"
	"context"
	"crypto/rand"
	"crypto/sha256"
	"encoding/base64"
	"errors"
	"fmt"
	mathrand "math/rand/v2"
	"strings"
	"time"

	"github.com/mayfly/mayfly/internal/quota"
	"github.com/mayfly/mayfly/mcp"
)

// StoredOptions are the optional settings of a [Stored].
type StoredOptions struct {
	// Life is how long a handle lasts after its last change. The default is 24 hours.
	Life time.Duration
	// MaxSize is the most bytes of JSON in a value. The default is 1 MiB.
	MaxSize int
	// MaxBytesPerCaller bounds the values of this kind that one authenticated
	// caller has, on all replicas, each counted in whole KiB. The default is 64 MiB.
	MaxBytesPerCaller int64
}

// Stored makes handles that name a value in a store. It is safe for concurrent use.
type Stored[T any] struct {
	kind  kind[T]
	store mcp.Store
	meter quota.Meter
	limit int64
}

// NewStored returns the handles of one kind of thing, which name tells the
// model, such as "basket". Options may be nil. It panics if store is nil, name
// is empty or an option is negative.
func NewStored[T any](store mcp.Store, name string, opts *StoredOptions) *Stored[T] {
	if store == nil {
		panic(fmt.Sprintf("handle: %q needs a store", name))
	}
	opts = cmp.Or(opts, &StoredOptions{})
	if opts.MaxBytesPerCaller < 0 {
		panic(fmt.Sprintf("handle: %q needs options that are not negative", name))
	}
	k := newKind[T](name, opts.Life, cmp.Or(opts.MaxSize, 1<<20))
	meter := quota.Meter{Store: store, Prefix: "usage/handle/" + name + "/", Life: k.life}
	return &Stored[T]{k, store, meter, cmp.Or(opts.MaxBytesPerCaller, quota.DefaultLimit)}
}

// key hashes in the caller, so another's handle names nothing, and the store's keys reveal no handle.
func (s *Stored[T]) key(ctx context.Context, handle string) string {
	caller := mcp.CallerFrom(ctx).ID()
	digest := sha256.Sum256(fmt.Appendf(nil, "%d:%s%s", len(caller), caller, handle))
	return "handle/" + s.kind.name + "/" + base64.RawURLEncoding.EncodeToString(digest[:])
}

// Create stores v and returns its handle. A caller who has no room for it gets
// [mcp.CodeOverloaded], as from an Update that makes a value larger.
func (s *Stored[T]) Create(ctx context.Context, v T) (string, error) {
	handle := s.kind.prefix + strings.ToLower(rand.Text())
	if err := s.put(ctx, s.key(ctx, handle), &v, mcp.Record{}); err != nil {
		return "", err
	}
	return handle, nil
}

// Read returns a handle's value, or [ErrUnknown].
func (s *Stored[T]) Read(ctx context.Context, handle string) (T, error) {
	v, _, err := s.get(ctx, s.key(ctx, handle))
	return v, err
}

// Update has change edit a handle's value, stores the result and returns it.
// If someone else stored theirs first, change runs again on that, so it must
// have no other effect. An error from change leaves the value as it was.
//
// After an error with [mcp.CodeOutcomeUnknown] the change may have been stored.
func (s *Stored[T]) Update(ctx context.Context, handle string, change func(*T) error) (T, error) {
	var none T
	key := s.key(ctx, handle)
	for rest := time.Millisecond; ; rest = min(2*rest, 64*time.Millisecond) {
		v, old, err := s.get(ctx, key)
		if err != nil {
			return none, err
		}
		if err := change(&v); err != nil {
			return none, err
		}
		if err := s.put(ctx, key, &v, old); err == nil {
			return v, nil
		} else if !errors.Is(err, mcp.ErrConflict) {
			return none, err
		}
		select { // at random, so that rivals take turns
		case <-ctx.Done():
			return none, context.Cause(ctx)
		case <-time.After(mathrand.N(rest)):
		}
	}
}

// Delete removes a handle's value, or returns [ErrUnknown]. Deletions at the
// same moment may all succeed: to act on a value only once, mark it in Update.
func (s *Stored[T]) Delete(ctx context.Context, handle string) error {
	key := s.key(ctx, handle)
	old, err := s.record(ctx, key)
	if err != nil {
		return err
	}
	return s.failure(s.meter.Delete(ctx, mcp.CallerFrom(ctx).ID(), key, old))
}

func (s *Stored[T]) record(ctx context.Context, key string) (mcp.Record, error) {
	r, err := s.store.Get(ctx, key)
	if errors.Is(err, mcp.ErrNotFound) {
		return r, s.kind.unknown()
	}
	return r, s.failure(err)
}

func (s *Stored[T]) get(ctx context.Context, key string) (v T, r mcp.Record, err error) {
	if r, err = s.record(ctx, key); err == nil {
		v, err = s.kind.decode(r.Value)
	}
	return v, r, err
}

func (s *Stored[T]) put(ctx context.Context, key string, v *T, old mcp.Record) error {
	data, err := s.kind.encode(v)
	if err != nil {
		return err
	}
	err = s.meter.Put(ctx, mcp.CallerFrom(ctx).ID(), key, old, data, time.Now().Add(s.kind.life), s.limit)
	if errors.Is(err, quota.ErrExceeded) {
		return mcp.Errorf(mcp.CodeOverloaded, "one caller's %s handles may hold %d bytes in all; delete some, or wait until they expire", s.kind.name, s.limit)
	}
	return s.failure(err)
}

// failure keeps the text of a store's own error, which may name its host or
// password, out of what a tool tells the model.
func (s *Stored[T]) failure(err error) error {
	if err == nil || errors.Is(err, mcp.ErrConflict) || errors.As(err, new(*mcp.Error)) {
		return err
	}
	return mcp.Errorf(mcp.CodeOutcomeUnknown, "the store that keeps the %s failed", s.kind.name).Because(err)
}
