package wire

import (
	"hash/maphash"
	"sync/atomic"

	"github.com/go-json-experiment/json"

	"github.com/mayfly/mayfly/internal/scan"
	"github.com/mayfly/mayfly/mcp"
)

// With no handshake, a client repeats these in every request.
var (
	knownCapabilities memo[mcp.ClientCapabilities]
	knownClients      memo[*mcp.Implementation]
)

// A memo keeps what short JSON texts decode to. A text takes the slot of whichever had it before.
type memo[T any] [256]atomic.Pointer[decoded[T]]

type decoded[T any] struct {
	text  string
	value T
}

const longestMemo = 1 << 10

var memoSeed = maphash.MakeSeed()

// decode returns the value of raw, whose pointers and maps are shared, and whether raw fits T.
func (m *memo[T]) decode(raw mcp.Raw) (T, bool) {
	slot := &m[maphash.Bytes(memoSeed, raw)%uint64(len(m))]
	if known := slot.Load(); known != nil && known.text == string(raw) {
		return known.value, true
	}
	fresh := new(decoded[T])
	err := json.Unmarshal(raw, &fresh.value, scan.Lenient)
	if err == nil && len(raw) <= longestMemo {
		fresh.text = string(raw)
		slot.Store(fresh)
	}
	return fresh.value, err == nil
}
