package cache

import (
	"context"
	"hash/maphash"
	"sync"
	"sync/atomic"
	"time"

	"github.com/mayfly/mayfly/mcp"
)

// A Handler answers cacheable requests from its [Cache] where it can, and
// passes on everything else. Of equal requests that miss at the same time, one
// goes on and the others share its answer, even one that is not kept.
type Handler struct {
	cache  *Cache
	next   mcp.Handler
	id     uint64
	epochs epochs
	calls  atomic.Uint64 // tool calls that have returned

	mu      sync.Mutex
	flights map[flightKey]*flight
}

// Wrap returns a Handler in front of next. Handlers never see each other's entries.
func (c *Cache) Wrap(next mcp.Handler) *Handler {
	h := &Handler{cache: c, next: next, id: c.handlers.Add(1), flights: map[flightKey]*flight{}}
	h.epochs.seed = maphash.MakeSeed()
	return h
}

// Invalidate outdates, for every caller, what a change notification is about,
// results that are on their way included. It ignores other notifications, and never blocks.
func (h *Handler) Invalidate(n mcp.Notification) { h.epochs.advance(n) }

// Clear outdates everything, as is right when notifications may have been missed.
func (h *Handler) Clear() { h.epochs.all.Add(1) }

// ServeMCP implements [mcp.Handler].
func (h *Handler) ServeMCP(ctx context.Context, req *mcp.Request) (mcp.Result, error) {
	if req.Method == mcp.MethodCallTool {
		defer h.calls.Add(1)
		return h.next.ServeMCP(ctx, req)
	}
	if !mcp.Cacheable(req.Method) || req.IsRetry() {
		return h.next.ServeMCP(ctx, req)
	}
	request, err := digest(req)
	if err != nil {
		return mcp.Result{}, err
	}
	own := key{h.id, request, ownerOf(mcp.CallerFrom(ctx))}

	for apart := false; ; {
		epoch := h.epochs.of(req)
		res, hit, private := h.lookup(own, epoch)
		if hit {
			return res, nil
		}
		at := flightKey{key: own, epoch: epoch}
		if !private && !apart {
			at.key = own.public()
		}
		if req.Method == mcp.MethodReadResource {
			at.calls = h.calls.Load()
		}
		f, first := h.join(at, own.owner)
		if first {
			return h.lead(ctx, req, own, at, f)
		}
		select {
		case <-ctx.Done():
			return mcp.Result{}, ctx.Err()
		case <-f.done:
		}
		switch {
		case !f.answered: // its caller left, so one of those waiting takes over
		case f.err == nil && !f.result.IsComplete(): // a question is for one request
			return h.fetch(ctx, req, own, h.epochs.of(req))
		case f.owner == own.owner, f.err == nil && f.result.CacheHint().Scope == mcp.CachePublic:
			return f.result, f.err
		default:
			apart = true
		}
	}
}

// lookup returns a fresh result, or else whether the last one was private, in
// which case there is no point in waiting for another caller's.
func (h *Handler) lookup(own key, epoch uint64) (res mcp.Result, hit, private bool) {
	e, _ := h.cache.entries.GetIfPresent(own)
	if res, hit = e.fresh(epoch); hit {
		return res, true, true
	}
	e, _ = h.cache.entries.GetIfPresent(own.public())
	res, hit = e.fresh(epoch)
	return res, hit, e != nil && e.private
}

func (h *Handler) fetch(ctx context.Context, req *mcp.Request, own key, epoch uint64) (mcp.Result, error) {
	res, err := h.next.ServeMCP(ctx, req)
	if err != nil || !res.IsComplete() {
		return res, err
	}
	hint := res.CacheHint()
	if h.epochs.of(req) != epoch {
		hint.TTLMs = 0 // nor may anyone downstream keep it
		return res.WithCacheHint(hint), nil
	}
	at := own
	if hint.Scope == mcp.CachePublic {
		at = own.public()
	} else if own.owner != ownerOf(mcp.Caller{}) {
		h.cache.put(own.public(), entry{private: true})
	}
	if hint.TTLMs > 0 {
		h.cache.put(at, entry{result: res, expires: time.Now().Add(hint.TTL()), epoch: epoch})
	} else {
		h.cache.entries.Invalidate(at)
	}
	return res, nil
}

// A flightKey says which requests may share an answer. A read that follows a
// tool call does not share one that began before it, so it sees the call's effect.
type flightKey struct {
	key
	epoch, calls uint64
}

// A flight is one request on its way, on the goroutine of the first to make it.
type flight struct {
	owner owner
	done  chan struct{}

	answered bool
	result   mcp.Result
	err      error
}

func (h *Handler) join(at flightKey, o owner) (f *flight, first bool) {
	h.mu.Lock()
	defer h.mu.Unlock()
	if f = h.flights[at]; f != nil {
		return f, false
	}
	f = &flight{owner: o, done: make(chan struct{})}
	h.flights[at] = f
	return f, true
}

func (h *Handler) lead(ctx context.Context, req *mcp.Request, own key, at flightKey, f *flight) (mcp.Result, error) {
	defer func() {
		h.mu.Lock()
		delete(h.flights, at)
		h.mu.Unlock()
		close(f.done)
	}()
	// Another flight may have landed since the miss.
	if res, hit, _ := h.lookup(own, at.epoch); hit {
		f.result = res
	} else {
		f.result, f.err = h.fetch(ctx, req, own, at.epoch)
	}
	f.answered = ctx.Err() == nil
	return f.result, f.err
}
