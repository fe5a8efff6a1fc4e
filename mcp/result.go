package mcp

import (
	"bytes"
	"cmp"
	"math"
	"strconv"
	"time"

	"github.com/mayfly/mayfly/internal/scan"
)

// A ResultType says how to read a [Result]. Extensions may add their own.
type ResultType string

// The result types.
const (
	ResultComplete      ResultType = "complete"
	ResultInputRequired ResultType = "input_required" // see [InputRequired]
	ResultTask          ResultType = "task"           // see [Task]
)

// A Result is the answer to a request. The zero Result is complete and empty.
type Result struct {
	Type    ResultType // "" is ResultComplete
	Meta    Object     // _meta
	Members Object     // everything else
}

// NewResult encodes a typed result, such as a [CallToolResult]. A zero
// [CacheHint] in it is left out, and one without a scope is private.
func NewResult[T any](kind ResultType, v T) (Result, error) {
	o, err := ObjectOf(v)
	if err != nil {
		return Result{}, err
	}
	if string(o.Get("cacheScope")) == `""` {
		if o = o.With("cacheScope", Quote(string(CachePrivate))); string(o.Get("ttlMs")) == "0" {
			o = o.Without("ttlMs", "cacheScope")
		}
	}
	members, meta, err := splitMeta(o)
	return Result{Type: kind, Meta: meta, Members: members}, err
}

// IsComplete reports whether r is the method's ordinary, final result.
func (r Result) IsComplete() bool { return r.Type == "" || r.Type == ResultComplete }

// Decode unmarshals r's members and _meta into v, which must be a pointer.
func (r Result) Decode(v any) error { return decodeWithMeta(r.Members, r.Meta, v) }

// AppendJSON appends r as JSON.
func (r Result) AppendJSON(dst []byte) []byte {
	dst = scan.AppendQuote(append(dst, `{"resultType":`...), string(cmp.Or(r.Type, ResultComplete)))
	return appendWithMeta(dst, r.Members, r.Meta)
}

// MarshalJSON implements [json.Marshaler].
func (r Result) MarshalJSON() ([]byte, error) { return r.AppendJSON(nil), nil }

// UnmarshalJSON implements [json.Unmarshaler].
func (r *Result) UnmarshalJSON(data []byte) error {
	o, err := ParseObject(bytes.Clone(data))
	if err != nil {
		return err
	}
	r.Type = ResultType(o.Text("resultType"))
	r.Members, r.Meta, err = splitMeta(o.Without("resultType"))
	return err
}

// A CacheScope says who may be served a cached result.
type CacheScope string

// The cache scopes.
const (
	CachePrivate CacheScope = "private" // only the same authorization context
	CachePublic  CacheScope = "public"  // anyone
)

// A CacheHint says for how long, and for whom, a result stays fresh.
type CacheHint struct {
	TTLMs int64      `json:"ttlMs"`
	Scope CacheScope `json:"cacheScope"`
}

// TTL returns TTLMs as a duration that is never negative.
func (h CacheHint) TTL() time.Duration {
	return time.Duration(min(max(h.TTLMs, 0), math.MaxInt64/int64(time.Millisecond))) * time.Millisecond
}

// CacheHint returns r's hint. A missing or malformed one is stale and private.
func (r Result) CacheHint() CacheHint {
	hint := CacheHint{Scope: CachePrivate}
	if ms, err := strconv.ParseFloat(string(r.Members.Get("ttlMs")), 64); err == nil {
		hint.TTLMs = milliseconds(ms)
	}
	if r.Members.Text("cacheScope") == string(CachePublic) {
		hint.Scope = CachePublic
	}
	return hint
}

// milliseconds makes a count of whatever number a peer wrote.
func milliseconds(number float64) int64 { return int64(min(max(number, 0), 1<<53)) }

// WithCacheHint returns r with its hint set. An empty scope is private.
func (r Result) WithCacheHint(h CacheHint) Result {
	r.Members = r.Members.
		With("ttlMs", strconv.AppendInt(nil, max(h.TTLMs, 0), 10)).
		With("cacheScope", Quote(string(cmp.Or(h.Scope, CachePrivate))))
	return r
}
