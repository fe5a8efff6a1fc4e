// Package cache keeps the results of cacheable methods for as long, and for
// whom, their hints allow. The client and the gateway both use it.
package cache

import (
	"math"
	"strconv"
	"sync/atomic"
	"time"

	"github.com/maypok86/otter/v2"

	"github.com/mayfly/mayfly/mcp"
)

// What an entry and each of its members take beside their text, in bytes.
const entryOverhead, memberOverhead = 384, 40

// A Cache is memory that any number of Handlers share. It starts no goroutine
// and needs no closing.
type Cache struct {
	entries  *otter.Cache[key, *entry]
	largest  int64 // of one entry
	handlers atomic.Uint64
}

// New returns a Cache that holds about maxBytes. With 0 or less it keeps
// nothing, but concurrent requests are still merged.
func New(maxBytes int64) *Cache {
	return &Cache{
		largest: min(maxBytes, math.MaxUint32),
		entries: otter.Must(&otter.Options[key, *entry]{
			MaximumWeight: uint64(max(maxBytes, 1)),
			Weigher:       func(_ key, e *entry) uint32 { return e.size },
			Executor:      func(maintain func()) { maintain() },
		}),
	}
}

// Size returns how many bytes are in use.
func (c *Cache) Size() int64 {
	c.entries.CleanUp()
	return int64(c.entries.WeightedSize())
}

// An entry is a result, or under a public key the note that results are private.
type entry struct {
	result  mcp.Result
	expires time.Time
	epoch   uint64
	private bool
	size    uint32
}

// put keeps a copy of e, which shares no bytes with the message that it came in.
func (c *Cache) put(k key, e entry) {
	members, meta := e.result.Members, e.result.Meta
	text := members.Size() + meta.Size()
	size := int64(text + entryOverhead + memberOverhead*(len(members)+len(meta)) + k.owner.size())
	if size > c.largest {
		c.entries.Invalidate(k)
		return
	}
	buffer := make([]byte, 0, text)
	e.result.Members, buffer = clone(members, buffer)
	e.result.Meta, _ = clone(meta, buffer)
	e.size = uint32(size)
	c.entries.Set(k, &e)
}

func clone(o mcp.Object, buffer []byte) (mcp.Object, []byte) {
	if o == nil {
		return nil, buffer
	}
	cloned := make(mcp.Object, len(o))
	for i, m := range o {
		from := len(buffer)
		buffer = append(buffer, m.Value...)
		cloned[i] = mcp.Member{Name: m.Name, Value: buffer[from:len(buffer):len(buffer)]}
	}
	return cloned, buffer
}

// fresh returns e's result with what is left of its life. A nil e is stale.
func (e *entry) fresh(epoch uint64) (mcp.Result, bool) {
	if e == nil || e.epoch != epoch {
		return mcp.Result{}, false
	}
	left := time.Until(e.expires)
	if left <= 0 {
		return mcp.Result{}, false
	}
	res := e.result
	res.Members = res.Members.With("ttlMs", strconv.AppendInt(nil, left.Milliseconds(), 10))
	return res, true
}
