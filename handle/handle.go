// Package handle carries state from one tool call to the next. A tool returns
// a handle, and the model passes it to later calls, on any replica.
//
// A [Sealed] handle holds a small value inside itself and needs no store. A
// [Stored] handle names a value that can change. Both are opaque, expire, and
// work only for the [mcp.Caller] in the context that created them.
//
// Values are kept as JSON, so only exported fields last.
package handle

import (
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/go-json-experiment/json"
	jsonv1 "github.com/go-json-experiment/json/v1"

	"github.com/mayfly/mayfly/internal/scan"
	"github.com/mayfly/mayfly/internal/schema"
)

// ErrUnknown is the one error for a handle that never existed, has expired, was
// deleted or is another caller's. A tool should return the error that it got:
// its text tells the model to create a new handle.
var ErrUnknown = errors.New("handle is unknown or has expired")

const (
	format      = 1
	defaultLife = 24 * time.Hour
)

var valueFormat = json.JoinOptions(scan.Lenient, jsonv1.FormatDurationAsNano(true))

// A kind is what handles stand for, such as "basket", and how their values are encoded.
type kind[T any] struct {
	name    string
	prefix  string // lets a model tell one kind of handle from another
	life    time.Duration
	maxSize int
}

func newKind[T any](name string, life time.Duration, maxSize int) kind[T] {
	if name == "" || life < 0 || maxSize < 0 {
		panic(fmt.Sprintf("handle: %q needs a name, and options that are not negative", name))
	}
	if life == 0 {
		life = defaultLife
	}
	prefix := strings.Map(func(r rune) rune {
		if (r < 'a' || r > 'z') && (r < '0' || r > '9') {
			return '_'
		}
		return r
	}, strings.ToLower(name))
	return kind[T]{name, prefix + "_", life, maxSize}
}

func (k kind[T]) unknown() error {
	return fmt.Errorf("this %s %w; create a new %[1]s", k.name, ErrUnknown)
}

// encode returns a value as the format's number and then JSON.
func (k kind[T]) encode(v *T) ([]byte, error) {
	data, err := schema.Marshal(v, valueFormat)
	if err != nil {
		return nil, fmt.Errorf("encoding a %s: %w", k.name, err)
	}
	if len(data) > k.maxSize {
		return nil, fmt.Errorf("the %s would take %d bytes, and the limit is %d", k.name, len(data), k.maxSize)
	}
	return append([]byte{format}, data...), nil
}

func (k kind[T]) decode(data []byte) (T, error) {
	var v, none T
	if len(data) == 0 || data[0] != format {
		return none, fmt.Errorf("the %s was saved by a later version of this server", k.name)
	}
	if err := schema.Unmarshal(data[1:], &v, valueFormat); err != nil {
		return none, fmt.Errorf("decoding a %s: %w", k.name, err)
	}
	return v, nil
}
