package server

import (
	"context"
	"encoding/base64"
	"hash/maphash"
	"sort"
	"strings"
	"sync"

	"github.com/mayfly/mayfly/internal/scan"
	"github.com/mayfly/mayfly/mcp"
)

// A listing is a catalogue at one moment, in order of name.
type listing[T any] struct {
	entries []*entry[T]
	pages   sync.Map // the mcp.Result that starts at an index, where all callers get the same
}

func (c *catalogue[T]) list(ctx context.Context, s *Server, req *mcp.Request) (mcp.Result, error) {
	l, start := c.listing(), 0
	if cursor := req.Params.Get("cursor"); cursor != nil && cursor.Kind() != 'n' {
		after, ok := c.kind.openCursor(scan.Text(cursor))
		if !ok {
			return mcp.Result{}, mcp.Errorf(mcp.CodeInvalidParams, "the cursor is not one that %s gave out", req.Method)
		}
		start = sort.Search(len(l.entries), func(i int) bool { return l.entries[i].name > after })
	}
	if s.opts.Allow != nil || start%s.opts.PageSize != 0 {
		return c.page(ctx, s, l.entries[start:]), nil
	}
	page, ok := l.pages.Load(start)
	if !ok {
		page, _ = l.pages.LoadOrStore(start, c.page(ctx, s, l.entries[start:]))
	}
	return page.(mcp.Result), nil
}

func (c *catalogue[T]) page(ctx context.Context, s *Server, entries []*entry[T]) mcp.Result {
	definitions := make([]mcp.Raw, 0, min(len(entries), s.opts.PageSize))
	var last string
	var next mcp.Raw
	for _, e := range entries {
		if !s.allows(ctx, c.kind, e.name) {
			continue
		}
		if len(definitions) == s.opts.PageSize {
			next = mcp.Quote(c.kind.cursor(last))
			break
		}
		definitions, last = append(definitions, e.definition), e.name
	}
	members := mcp.Object{{Name: c.kind.list().Member, Value: scan.Array(definitions)}}.With("nextCursor", next)
	return mcp.Result{Members: members}.WithCacheHint(s.opts.Cache)
}

// cursor holds the last name that the caller was shown. That is no secret and
// grants nothing, so it is not sealed, and paging needs no shared key.
func (k Kind) cursor(after string) string {
	return base64.RawURLEncoding.EncodeToString([]byte(k.cursorPrefix() + after))
}

func (k Kind) openCursor(cursor string) (after string, ok bool) {
	text, err := base64.RawURLEncoding.DecodeString(cursor)
	after, ok = strings.CutPrefix(string(text), k.cursorPrefix())
	return after, ok && err == nil
}

func (k Kind) cursorPrefix() string { return "1 " + k.String() + " " }

// hashVisible adds what the caller would be listed to h.
func (c *catalogue[T]) hashVisible(ctx context.Context, s *Server, h *maphash.Hash) {
	for _, e := range c.listing().entries {
		if s.allows(ctx, c.kind, e.name) {
			_, _ = h.Write(e.definition) // never fails
		}
	}
}
