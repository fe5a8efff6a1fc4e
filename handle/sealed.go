package handle

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/mayfly/mayfly/mcp"
	"github.com/mayfly/mayfly/seal"
)

// SealedOptions are the optional settings of a [Sealed].
type SealedOptions struct {
	// Keys must be the same on every replica. The default is [seal.FromEnv].
	Keys *seal.Keys
	// Life is how long a handle lasts. The default is 24 hours.
	Life time.Duration
	// MaxSize is the most bytes of JSON in a value. The default is 1,024, since
	// a model has to copy the handle without a slip.
	MaxSize int
}

// Sealed makes handles that hold their value, encrypted. They need no store, so
// they work on a serverless host, and they can be neither changed nor revoked.
// It is safe for concurrent use.
type Sealed[T any] struct {
	kind kind[T]
	keys *seal.Keys
}

// NewSealed returns the handles of one kind of thing, which name tells the
// model, such as "quote". Options may be nil. It panics if name is empty, an
// option is negative, or MAYFLY_KEYS is malformed.
func NewSealed[T any](name string, opts *SealedOptions) *Sealed[T] {
	o := *cmp.Or(opts, &SealedOptions{})
	if o.Keys == nil {
		var err error
		if o.Keys, err = seal.FromEnv(); err != nil {
			panic("handle: " + err.Error())
		}
	}
	return &Sealed[T]{newKind[T](name, o.Life, cmp.Or(o.MaxSize, 1<<10)), o.Keys}
}

func (s *Sealed[T]) binding(ctx context.Context) seal.Binding {
	return seal.Binding{Purpose: "handle", Caller: mcp.CallerFrom(ctx).ID(), Subject: []byte(s.kind.name)}
}

// Create returns a handle that holds v.
func (s *Sealed[T]) Create(ctx context.Context, v T) (string, error) {
	data, err := s.kind.encode(&v)
	if err != nil {
		return "", err
	}
	token, err := s.keys.Seal(s.binding(ctx), data, s.kind.life)
	if err != nil {
		return "", fmt.Errorf("sealing a %s: %w", s.kind.name, err)
	}
	return s.kind.prefix + token, nil
}

// Read returns the value in a handle, or [ErrUnknown].
func (s *Sealed[T]) Read(ctx context.Context, handle string) (v T, err error) {
	token, ours := strings.CutPrefix(handle, s.kind.prefix)
	if !ours {
		return v, s.kind.unknown()
	}
	data, err := s.keys.Open(s.binding(ctx), token)
	switch {
	case errors.Is(err, seal.ErrNoKeys):
		return v, fmt.Errorf("opening a %s: %w", s.kind.name, err)
	case err != nil:
		return v, s.kind.unknown()
	}
	return s.kind.decode(data)
}
