package cache_test

import (
	"context"
	"errors"
	"fmt"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/mayfly/mayfly/internal/cache"
	"github.com/mayfly/mayfly/mcp"
)

// upstream answers with who asked, and counts requests.
type upstream struct {
	hint     mcp.CacheHint
	kind     mcp.ResultType
	err      error
	delay    time.Duration
	padding  int
	requests atomic.Int64
}

func (u *upstream) ServeMCP(ctx context.Context, req *mcp.Request) (mcp.Result, error) {
	n := u.requests.Add(1)
	if u.delay > 0 && req.Method != mcp.MethodCallTool {
		select {
		case <-time.After(u.delay):
		case <-ctx.Done():
			return mcp.Result{}, ctx.Err()
		}
	}
	caller := mcp.CallerFrom(ctx)
	if u.err != nil {
		return mcp.Result{}, fmt.Errorf("%s: %w", caller.Subject, u.err)
	}
	return mcp.Result{Type: u.kind, Members: mcp.Object{
		{Name: "for", Value: mcp.Quote(caller.Subject + caller.Grant)},
		{Name: "request", Value: mcp.Quote(strconv.FormatInt(n, 10))},
		{Name: "padding", Value: mcp.Quote(strings.Repeat("x", u.padding))},
	}}.WithCacheHint(u.hint), nil
}

func (u *upstream) expect(t *testing.T, want int64) {
	t.Helper()
	if got := u.requests.Load(); got != want {
		t.Errorf("the upstream got %d requests, want %d", got, want)
	}
}

func public(ms int64) mcp.CacheHint     { return mcp.CacheHint{TTLMs: ms, Scope: mcp.CachePublic} }
func private(ms int64) mcp.CacheHint    { return mcp.CacheHint{TTLMs: ms, Scope: mcp.CachePrivate} }
func list() *mcp.Request                { return &mcp.Request{Method: mcp.MethodListTools} }
func read(uri string) *mcp.Request      { return &mcp.Request{Method: mcp.MethodReadResource, Name: uri} }
func wrap(u mcp.Handler) *cache.Handler { return cache.New(1 << 20).Wrap(u) }

func ask(t *testing.T, h mcp.Handler, who string, req *mcp.Request) mcp.Result {
	t.Helper()
	res, err := h.ServeMCP(mcp.WithCaller(t.Context(), mcp.Caller{Subject: who}), req)
	if err != nil {
		t.Error(err)
	}
	return res
}

func TestAResultLivesForItsTTLAndPassesOnWhatIsLeft(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		u := &upstream{hint: public(1000)}
		h := wrap(u)
		ask(t, h, "ann", list())
		time.Sleep(600 * time.Millisecond)
		if got := ask(t, h, "bob", list()).CacheHint(); got != public(400) {
			t.Errorf("hint = %v", got)
		}
		u.expect(t, 1)
		time.Sleep(400 * time.Millisecond)
		ask(t, h, "ann", list())
		u.expect(t, 2)
	})
}

func TestPrivateResultsAreKeptPerCallerAndGrant(t *testing.T) {
	u := &upstream{hint: private(60_000)}
	h := wrap(u)
	callers := []mcp.Caller{{}, {Subject: "ann"}, {Subject: "ann", Grant: "2"}, {Subject: "ann", Issuer: "other"}, {Subject: "bob"}}
	for range 2 {
		for i, caller := range callers {
			res, _ := h.ServeMCP(mcp.WithCaller(t.Context(), caller), list())
			if got := res.Members.Text("request"); got != strconv.Itoa(i+1) {
				t.Errorf("%+v got the answer to request %s", caller, got)
			}
		}
	}
}

func TestWhatAffectsAResultIsInTheKey(t *testing.T) {
	member := func(name string) mcp.Object { return mcp.Object{{Name: name, Value: mcp.Quote("")}} }
	for name, c := range map[string]struct {
		change   func(*mcp.Request)
		requests int64
	}{
		"method":        {func(r *mcp.Request) { r.Method = mcp.MethodListPrompts }, 2},
		"name":          {func(r *mcp.Request) { r.Name = "x" }, 2},
		"empty cursor":  {func(r *mcp.Request) { r.Params = member("cursor") }, 2},
		"capabilities":  {func(r *mcp.Request) { r.Meta.Capabilities.Roots = &mcp.Settings{} }, 2},
		"version":       {func(r *mcp.Request) { r.Meta.ProtocolVersion = "2025-06-18" }, 2},
		"unknown _meta": {func(r *mcp.Request) { r.Meta.Extra = member("com.example/locale") }, 2},
		"trace":         {func(r *mcp.Request) { r.Meta.Extra = member("traceparent") }, 1},
		"id and token":  {func(r *mcp.Request) { r.ID, r.Meta.ProgressToken = "7", "7" }, 1},
	} {
		t.Run(name, func(t *testing.T) {
			u := &upstream{hint: public(60_000)}
			h, req := wrap(u), list()
			c.change(req)
			ask(t, h, "", list())
			ask(t, h, "", req)
			u.expect(t, c.requests)
		})
	}
}

func TestWhatIsNeverKept(t *testing.T) {
	for name, c := range map[string]struct {
		u   *upstream
		req *mcp.Request
	}{
		"a tool call":    {&upstream{hint: public(60_000)}, &mcp.Request{Method: mcp.MethodCallTool}},
		"a retry":        {&upstream{hint: public(60_000)}, &mcp.Request{Method: mcp.MethodReadResource, RequestState: "s"}},
		"a question":     {&upstream{hint: public(60_000), kind: mcp.ResultInputRequired}, read("a")},
		"an error":       {&upstream{err: errors.New("down")}, list()},
		"a stale one":    {&upstream{hint: public(0)}, list()},
		"an outsize one": {&upstream{hint: public(60_000), padding: 2 << 20}, list()},
	} {
		t.Run(name, func(t *testing.T) {
			h := wrap(c.u)
			for range 2 {
				_, _ = h.ServeMCP(t.Context(), c.req)
			}
			c.u.expect(t, 2)
		})
	}
}

func TestAThousandConcurrentMisses(t *testing.T) {
	for name, c := range map[string]struct {
		u        *upstream
		callers  int
		requests int64
	}{
		"public":               {&upstream{hint: public(1000)}, 1000, 1},
		"public and stale":     {&upstream{hint: public(0)}, 1000, 1},
		"private, one caller":  {&upstream{hint: private(0)}, 1, 1},
		"private, ten callers": {&upstream{hint: private(0)}, 10, 10},
		"errors, ten callers":  {&upstream{err: errors.New("down")}, 10, 10},
		"questions":            {&upstream{kind: mcp.ResultInputRequired}, 1, 1000},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				c.u.delay = time.Second
				h := wrap(c.u)
				var all sync.WaitGroup
				for i := range 1000 {
					all.Go(func() {
						who := strconv.Itoa(i % c.callers)
						res, err := h.ServeMCP(mcp.WithCaller(t.Context(), mcp.Caller{Subject: who}), read("a"))
						if err != nil && err.Error() != who+": down" || err == nil && c.u.hint.Scope != mcp.CachePublic && res.Members.Text("for") != who {
							t.Errorf("caller %s got %s, %v", who, res.Members.Raw(), err)
						}
					})
				}
				all.Wait()
				c.u.expect(t, c.requests)
			})
		})
	}
}

func TestCallersDoNotQueueForAListKnownToBePrivate(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		h := wrap(&upstream{hint: private(0), delay: time.Second})
		ask(t, h, "ann", list())
		start := time.Now()
		var all sync.WaitGroup
		all.Go(func() { ask(t, h, "bob", list()) })
		all.Go(func() { ask(t, h, "cat", list()) })
		if all.Wait(); time.Since(start) != time.Second {
			t.Errorf("took %v", time.Since(start))
		}
	})
}

func TestCancellingOneRequestFailsNoOther(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		u := &upstream{hint: public(0), delay: time.Second}
		h := wrap(u)
		var all sync.WaitGroup
		for _, patience := range []time.Duration{500 * time.Millisecond, time.Hour, time.Millisecond, time.Hour} {
			all.Go(func() {
				ctx, cancel := context.WithTimeout(t.Context(), patience)
				defer cancel()
				if _, err := h.ServeMCP(ctx, list()); (err == nil) != (patience == time.Hour) {
					t.Errorf("with %v of patience: %v", patience, err)
				}
			})
			synctest.Wait()
		}
		all.Wait()
		u.expect(t, 2)
	})
}

func TestAPanicReleasesThoseWaiting(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var once sync.Once
		h := wrap(mcp.HandlerFunc(func(context.Context, *mcp.Request) (mcp.Result, error) {
			time.Sleep(time.Second)
			once.Do(func() { panic("boom") })
			return mcp.Result{}, nil
		}))
		go func() {
			defer func() { _ = recover() }()
			ask(t, h, "", list())
		}()
		synctest.Wait()
		ask(t, h, "", list())
	})
}

func TestNotificationsOutdateWhatTheyName(t *testing.T) {
	changed := func(method string) mcp.Notification { return mcp.Notification{Method: method} }
	for _, c := range []struct {
		n        mcp.Notification
		req      *mcp.Request
		requests int64
	}{
		{changed(mcp.NotifyToolsChanged), list(), 2},
		{changed(mcp.NotifyPromptsChanged), list(), 1},
		{changed(mcp.NotifyResourcesChanged), &mcp.Request{Method: mcp.MethodListResourceTemplates}, 2},
		{mcp.ResourceUpdated("file:///a/b"), read("file:///a/b"), 2},
		{mcp.ResourceUpdated("file:///a/b"), read("file:///a/"), 2},
		{mcp.ResourceUpdated("file:///a/b"), list(), 1},
	} {
		u := &upstream{hint: private(60_000)}
		h := wrap(u)
		ask(t, h, "ann", c.req)
		h.Invalidate(c.n)
		ask(t, h, "ann", c.req)
		u.expect(t, c.requests)
		h.Clear()
		ask(t, h, "ann", c.req)
		u.expect(t, c.requests+1)
	}
}

func TestAResultThatAChangeOvertookIsNeitherKeptNorShared(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		u := &upstream{hint: public(60_000), delay: time.Second}
		h := wrap(u)
		go func() {
			if hint := ask(t, h, "", list()).CacheHint(); hint.TTLMs != 0 {
				t.Errorf("an outdated result was passed on with %v", hint)
			}
		}()
		time.Sleep(time.Millisecond)
		h.Invalidate(mcp.Notification{Method: mcp.NotifyToolsChanged})
		for range 2 {
			if got := ask(t, h, "", list()).Members.Text("request"); got != "2" {
				t.Errorf("got the answer to request %s", got)
			}
		}
	})
}

func TestAReadAfterAToolCallDoesNotShareAnEarlierOne(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		u := &upstream{delay: time.Second}
		h := wrap(u)
		go ask(t, h, "", read("a"))
		time.Sleep(time.Millisecond)
		ask(t, h, "", &mcp.Request{Method: mcp.MethodCallTool})
		ask(t, h, "", read("a"))
		u.expect(t, 3)
	})
}

func TestHandlersShareMemoryButNotEntries(t *testing.T) {
	const limit = 100_000
	c := cache.New(limit)
	u := &upstream{hint: public(60_000), padding: 5000}
	for i := range 200 {
		ask(t, c.Wrap(u), "", list())
		if size := c.Size(); size > limit || size < 5000 {
			t.Fatalf("%d bytes after %d results", size, i+1)
		}
	}
	u.expect(t, 200)
}

func TestEntriesDoNotPointIntoTheMessage(t *testing.T) {
	message := []byte(`{"tools":[1],"ttlMs":60000}`)
	h := wrap(mcp.HandlerFunc(func(context.Context, *mcp.Request) (mcp.Result, error) {
		members, err := mcp.ParseObject(message)
		return mcp.Result{Members: members}, err
	}))
	ask(t, h, "", list())
	clear(message)
	if got := ask(t, h, "", list()).Members.Get("tools"); string(got) != "[1]" {
		t.Errorf("tools = %q", got)
	}
}

func TestAHitAllocatesLittle(t *testing.T) {
	h, req, ctx := wrap(&upstream{hint: public(60_000), padding: 100_000}), list(), t.Context()
	if n := testing.AllocsPerRun(200, func() { _, _ = h.ServeMCP(ctx, req) }); n > 8 {
		t.Errorf("%v allocations", n)
	}
}
