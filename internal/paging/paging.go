// Package paging reads a whole list from a Handler.
package paging

import (
	"bytes"
	"context"

	"github.com/mayfly/mayfly/internal/scan"
	"github.com/mayfly/mayfly/mcp"
)

// The most that one list may take.
const (
	maxPages = 10_000
	maxBytes = 128 << 20
)

// A Listing is all the pages of a list.
type Listing struct {
	Array mcp.Raw       // of the items
	Hint  mcp.CacheHint // the shortest life and narrowest scope of any page
	First mcp.Result    // the first page, for its other members
	// Cut says why the list was not read to its end, if it was not.
	Cut string
}

// Items splits the listing's array.
func (l Listing) Items() []mcp.Raw {
	items, _ := scan.Elements(l.Array) // it is valid, or the Listing is zero
	return items
}

// All reads every page of a list, with meta on each request.
func All(ctx context.Context, h mcp.Handler, list mcp.List, meta mcp.RequestMeta) (Listing, error) {
	var all Listing
	var cursor mcp.Raw
	var runs []mcp.Raw // each page's items, without the brackets
	seen := map[string]bool{}
	for pages, size := 0, 0; ; pages++ {
		res, err := h.ServeMCP(ctx, &mcp.Request{Method: list.Method, Meta: meta, Params: mcp.Object{}.With("cursor", cursor)})
		if err != nil {
			return Listing{}, err
		}
		switch items := mcp.Raw(bytes.TrimSpace(res.Members.Get(list.Member))); items.Kind() {
		case '[':
			if run := bytes.TrimSpace(items[1 : len(items)-1]); len(run) > 0 {
				runs = append(runs, run)
			}
		case 'n': // Go servers send null for none
		default:
			return Listing{}, mcp.Errorf(mcp.CodeInternal, "the server's answer to %s has no %q array", list.Method, list.Member)
		}
		if pages == 0 {
			all.Hint, all.First = res.CacheHint(), res
		}
		all.Hint = Narrowest(all.Hint, res.CacheHint())
		size += res.Members.Size()
		switch cursor = res.Members.Get("nextCursor"); {
		case cursor.Kind() != '"':
		case seen[string(cursor)]:
			all.Cut = "the server repeats a cursor"
		case pages+1 >= maxPages || size > maxBytes:
			all.Cut = "the list is longer than 10,000 pages or 128 MiB"
		default:
			seen[string(cursor)] = true
			continue
		}
		all.Array = scan.Array(runs)
		return all, nil
	}
}

// Narrowest returns the hint that is safe for a result made of two others.
func Narrowest(a, b mcp.CacheHint) mcp.CacheHint {
	if b.Scope != mcp.CachePublic {
		a.Scope = mcp.CachePrivate
	}
	a.TTLMs = min(a.TTLMs, b.TTLMs)
	return a
}

// Tools returns the list of tools.
func Tools() mcp.List { return mcp.Lists()[0] }
