package gateway

import (
	"context"
	"strconv"
	"sync"
	"time"

	"github.com/mayfly/mayfly/internal/paging"
	"github.com/mayfly/mayfly/internal/scan"
	"github.com/mayfly/mayfly/mcp"
)

const (
	// pageBytes is large because many clients read only a list's first page.
	pageBytes = 8 << 20
	// incompleteTTL is the life of a joined result that lacks an upstream.
	incompleteTTL = 2 * time.Second
	// hurry is how long a joined result waits for an upstream that was too slow last time.
	hurry = 250 * time.Millisecond
)

// list serves one upstream's list under its own names.
func (s *server) list(ctx context.Context, list mcp.List, req *mcp.Request) (mcp.Result, error) {
	x, res, err := s.fetch(ctx, list, req.Meta)
	if err != nil {
		return res, err
	}
	return page(s.scoped(res), list, s.visible(ctx, list, x, nil, func(it *item) mcp.Raw { return it.own }), req)
}

// visible appends the items that the caller may see.
func (s *server) visible(ctx context.Context, list mcp.List, x *index, items []mcp.Raw, form func(*item) mcp.Raw) []mcp.Raw {
	access, k := s.access(ctx), kindOf(list.Method)
	for i := range x.items {
		if it := &x.items[i]; form(it) != nil && !s.switchedOff(k, it.name) && access.allows(k, it.name) {
			items = append(items, form(it))
		}
	}
	return items
}

// page puts into res the items that a request's cursor asks for. A cursor is a position, so it works on any replica.
func page(res mcp.Result, list mcp.List, items []mcp.Raw, req *mcp.Request) (mcp.Result, error) {
	start := 0
	if cursor := req.Params.Get("cursor"); cursor != nil && cursor.Kind() != 'n' {
		var err error
		if start, err = strconv.Atoi(scan.Text(cursor)); err != nil || start < 0 || start > len(items) {
			return mcp.Result{}, mcp.Errorf(mcp.CodeInvalidParams, "the cursor is not valid; list again from the start")
		}
	}
	end := start
	for size := 0; end < len(items) && size < pageBytes; end++ {
		size += len(items[end])
	}
	res.Members = res.Members.With(list.Member, scan.Array(items[start:end]))
	if end < len(items) {
		res.Members = res.Members.With("nextCursor", mcp.Quote(strconv.Itoa(end)))
	}
	return res, nil
}

// An answer is what one upstream gave to a joined request.
type answer[T any] struct {
	server *server
	value  T
	err    error
}

// askAll asks every server that the caller can reach, at once and within the
// deadline, and returns their answers in order.
func askAll[T any](ctx context.Context, v *view, ask func(context.Context, *server) (T, error)) []answer[T] {
	var answers []answer[T]
	for _, s := range v.servers {
		if s.access(ctx).reaches() {
			answers = append(answers, answer[T]{server: s})
		}
	}
	var each sync.WaitGroup
	for i := range answers {
		a := &answers[i]
		each.Go(func() {
			asking, cancel := context.WithTimeout(ctx, a.server.backend.listTimeout())
			defer cancel()
			a.value, a.err = ask(asking, a.server)
			if b, late := a.server.backend, asking.Err() != nil && ctx.Err() == nil; (late || wentWithout(a.err)) && !b.listsOwn(ctx) {
				if wentWithout(a.err) {
					b.missed.Store(true)
				}
				if late {
					b.noteSlow()
				}
			}
		})
	}
	each.Wait()
	return answers
}

// wentWithout reports whether an error leaves a client without a list that the server has.
func wentWithout(err error) bool { return err != nil && mcp.CodeOf(err) != mcp.CodeMethodNotFound }

// joinedHint returns the shortest life and the narrowest scope of the answers.
func joinedHint[T any](v *view, answers []answer[T], hintOf func(T) mcp.CacheHint) mcp.CacheHint {
	whole := mcp.CacheHint{TTLMs: time.Hour.Milliseconds(), Scope: mcp.CachePublic}
	if v.policy.restricts() {
		whole.Scope = mcp.CachePrivate
	}
	for _, a := range answers {
		switch mcp.CodeOf(a.err) {
		case 0:
			whole = paging.Narrowest(whole, hintOf(a.value))
		case mcp.CodeMethodNotFound: // it has no such list
		default:
			whole = paging.Narrowest(whole, mcp.CacheHint{TTLMs: incompleteTTL.Milliseconds()})
		}
	}
	if len(answers) == 0 {
		whole.TTLMs = 0
	}
	return whole
}

func (g *Gateway) listJoined(ctx context.Context, v *view, list mcp.List, req *mcp.Request) (mcp.Result, error) {
	type listing struct {
		*index
		hint mcp.CacheHint
	}
	answers := askAll(ctx, v, func(ctx context.Context, s *server) (listing, error) {
		x, res, err := s.fetch(ctx, list, req.Meta)
		return listing{x, res.CacheHint()}, err
	})
	var items []mcp.Raw
	for _, a := range answers {
		if a.err == nil {
			items = a.server.visible(ctx, list, a.value.index, items, func(it *item) mcp.Raw { return it.joined })
		}
	}
	hint := joinedHint(v, answers, func(l listing) mcp.CacheHint { return l.hint })
	return page(mcp.Result{}.WithCacheHint(hint), list, items, req)
}
