package gateway_test

import (
	"context"
	"regexp"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/mayfly/mayfly/gateway"
	"github.com/mayfly/mayfly/internal/paging"
	"github.com/mayfly/mayfly/internal/testkit"
	"github.com/mayfly/mayfly/internal/testkit/fixture"
	"github.com/mayfly/mayfly/mcp"
	"github.com/mayfly/mayfly/server"
	"github.com/mayfly/mayfly/transport"
)

func equal[T comparable](t *testing.T, what string, got, want T) {
	t.Helper()
	if got != want {
		t.Fatalf("%s: got %v, want %v", what, got, want)
	}
}

func fails(ctx context.Context, t *testing.T, h mcp.Handler, req *mcp.Request, code mcp.Code, words ...string) {
	t.Helper()
	_, err := h.ServeMCP(ctx, req)
	fixture.WantError(t, err, code, words...)
}

// listed returns the names or URIs in a list, and its hint.
func listed(ctx context.Context, t *testing.T, h mcp.Handler, method string) ([]string, mcp.CacheHint) {
	t.Helper()
	list, _ := mcp.ListOf(method)
	all, err := paging.All(ctx, h, list, mcp.RequestMeta{})
	if err != nil {
		t.Error(err)
	}
	var names []string
	for _, raw := range all.Items() {
		item, _ := mcp.ParseObject(raw)
		names = append(names, item.Text(list.Key))
	}
	return names, all.Hint
}

func tools(ctx context.Context, t *testing.T, h mcp.Handler) []string {
	t.Helper()
	names, _ := listed(ctx, t, h, mcp.MethodListTools)
	return names
}

func read(uri string) *mcp.Request { return &mcp.Request{Method: mcp.MethodReadResource, Name: uri} }

func complete(ref string) *mcp.Request {
	params, _ := mcp.ParseObject(mcp.Raw(`{"ref":` + ref + `,"argument":{"name":"id","value":""}}`))
	return &mcp.Request{Method: mcp.MethodComplete, Params: params}
}

func reply(ctx context.Context, t *testing.T, h mcp.Handler, req *mcp.Request) string {
	t.Helper()
	return string(fixture.Must(ctx, t, h, req).AppendJSON(nil))
}

func oldAndNew(t *testing.T) gateway.Config {
	return joined(child(t, "old", "legacy"), remote("new", fixture.Serve(t, fixture.Modern(nil), nil)))
}

func TestBothErasAreOneServer(t *testing.T) {
	t.Parallel()
	g, ctx := start(t, oldAndNew(t), nil), t.Context()
	wantText(t, strings.Join(tools(ctx, t, g), " "), "old__echo", "old__research", "new__echo") // research is on a second page
	wantText(t, reply(ctx, t, g, &mcp.Request{Method: mcp.MethodListTools}), `{"name":"old__echo","inputSchema":{"type":"object"},"acme":1.50}`)
	wantText(t, reply(ctx, t, g, &mcp.Request{Method: mcp.MethodGetPrompt, Name: "old__greet"}), `"text":"greet"`)
	wantText(t, reply(ctx, t, g, &mcp.Request{Method: mcp.MethodDiscover}), `## old`, "Be old.", `"name":"mayfly"`)
	wantText(t, reply(ctx, t, g, complete(`{"type":"ref/prompt","name":"old__greet"}`)), `["old"]`)
	wantText(t, reply(ctx, t, g, complete(`{"type":"ref/resource","uri":"mix://old/{id}"}`)), `["old"]`)
	fails(ctx, t, g, fixture.Call("echo", "{}"), mcp.CodeInvalidParams, "SERVER__NAME")
	fails(ctx, t, g, &mcp.Request{Method: "acme/ping"}, mcp.CodeMethodNotFound, "/mcp/SERVER")

	own := gateway.WithServer(ctx, "old")
	equal(t, "first tool", tools(own, t, g)[0], "echo")
	wantText(t, reply(own, t, g, &mcp.Request{Method: "acme/ping"}), `"acme":"pong"`)
}

func TestJoinedNamesAreSafeStableAndCallable(t *testing.T) {
	t.Parallel()
	s := server.New("odd", "1", nil)
	own := []string{"plain", "a.b", "a_b", "x__y", strings.Repeat("long", 20) + "1", strings.Repeat("long", 20) + "2"}
	for _, name := range own {
		server.Tool(s, name, "", func(context.Context, struct{}) (string, error) { return name, nil })
	}
	url := fixture.Serve(t, s, nil)
	for _, limit := range []int{64, 32} {
		config := joined(remote("My Files (work)", url), child(t, "old", "legacy"))
		config.MaxNameLength = limit
		before := tools(t.Context(), t, start(t, config, nil))
		config.Upstreams = append(config.Upstreams, remote("My_Files_work", url), remote("a__b", url), remote("a", url), remote("файлы", url), remote(strings.Repeat("s", 70), url))
		g := start(t, config, nil)
		var called []string
		for _, name := range before[:len(own)] { // on a replica that has not listed
			called = append(called, fixture.Text(fixture.Must(t.Context(), t, g, fixture.Call(name, "{}"))))
		}
		equal(t, "tools called", strings.Join(called, " "), strings.Join(slices.Sorted(slices.Values(own)), " "))
		after := tools(t.Context(), t, g)
		equal(t, "names after adding servers", strings.Join(after[:len(before)], " "), strings.Join(before, " "))
		equal(t, "distinct names", len(slices.Compact(slices.Sorted(slices.Values(after)))), len(before)+5*len(own))
		for _, name := range after {
			if !regexp.MustCompile(`^[A-Za-z0-9_-]+$`).MatchString(name) || len(name) > limit {
				t.Errorf("%q is not a safe name", name)
			}
		}
		if limit == 64 { // clients keep these names, so they must not drift
			wantText(t, strings.Join(after, " "), "My_Files_work_b0709fba__plain", "old__a_b_c_fc7cd9c4")
			fixture.Must(t.Context(), t, g, fixture.Call("old__a_b_c_fc7cd9c4", "{}"))
		}
	}
}

func TestResourcesRouteByListingThenTemplateThenScheme(t *testing.T) {
	t.Parallel()
	g, ctx := start(t, oldAndNew(t), nil), t.Context()
	for uri, want := range map[string]string{"old://note": "old", "new://note": "new", "mix://old/1": "old", "mix://new/1": "new", "old://unlisted": "old"} {
		wantText(t, reply(ctx, t, g, read(uri)), `"text":"`+want+`"`, `"uri":"`+uri+`"`)
	}
	for _, uri := range []string{"both://x", "mix://neither"} {
		fails(ctx, t, g, read(uri), mcp.CodeInvalidParams, `"old"`, `"new"`, "/mcp/old")
	}
	fails(ctx, t, g, read("none://x"), mcp.CodeInvalidParams, "not found")
	equal(t, "reads that reached old", fixture.StatsOf(ctx, t, g, "old__stats").Counts["resources/read"], 3)
	wantText(t, reply(gateway.WithServer(ctx, "new"), t, g, read("both://x")), `"text":"new"`)
}

func TestCursorLoopIsCutAndReported(t *testing.T) {
	t.Parallel()
	g := start(t, joined(child(t, "up", "legacy", "cursor-loop")), nil)
	names := tools(t.Context(), t, g)
	equal(t, "the end of the list", slices.Index(names, "up__again"), len(names)-1)
	wantText(t, g.Status()[0].Reason, "repeats a cursor")
}

func TestLongListIsPaged(t *testing.T) {
	t.Parallel()
	s := server.New("big", "1", &server.Options{PageSize: 2})
	for _, name := range []string{"a", "b", "c"} {
		server.Tool(s, name, strings.Repeat("x", 4<<20), func(context.Context, struct{}) (string, error) { return "", nil })
	}
	g := start(t, single(remote("up", fixture.Serve(t, s, nil))), nil)
	equal(t, "cursor", fixture.Must(t.Context(), t, g, &mcp.Request{Method: mcp.MethodListTools}).Members.Text("nextCursor"), "2")
	equal(t, "tools", strings.Join(tools(t.Context(), t, g), ""), "abc")
	fails(t.Context(), t, g, &mcp.Request{Method: mcp.MethodListTools, Params: mcp.Object{{Name: "cursor", Value: mcp.Quote("-1")}}}, mcp.CodeInvalidParams, "cursor")
}

func TestDownOrHungUpstreamLeavesTheOthersListed(t *testing.T) {
	t.Parallel()
	release, late := make(chan struct{}), fixture.Modern(nil)
	hung := fixture.Serve(t, mcp.HandlerFunc(func(ctx context.Context, req *mcp.Request) (mcp.Result, error) {
		if req.Method == mcp.MethodListTools {
			select {
			case <-release:
			case <-ctx.Done():
			}
		}
		return late.ServeMCP(ctx, req)
	}), nil)
	missing := gateway.Upstream{Name: "missing", Connection: gateway.Connection{Command: transport.Command{Path: "no-such-server"}}}
	g, err := gateway.New(joined(remote("hung", hung), missing, child(t, "up", "legacy")), &gateway.Options{ListTimeout: 300 * time.Millisecond})
	if err != nil {
		t.Fatal(err)
	}
	defer g.Close()
	testkit.Eventually(t, "the good one is up", func() bool { return g.Status()[2].Tools > 0 })
	stream := fixture.Open(t.Context(), t, g, mcp.Filter{ToolsChanged: true})
	names, hint := listed(t.Context(), t, g, mcp.MethodListTools)
	equal(t, "first tool", names[0], "up__echo")
	equal(t, "a short life", hint.TTLMs <= 2000, true)
	status := g.Status()
	wantText(t, string(status[0].Health)+" "+status[0].Reason, "down", "in time")
	wantText(t, string(status[1].Health)+" "+status[1].Reason, "down", "no-such-server")
	fails(t.Context(), t, g, read("old://unlisted"), mcp.CodeUnavailable, "down")

	close(release)
	stream.Expect(t, mcp.NotifyToolsChanged)
	equal(t, "first tool", tools(t.Context(), t, g)[0], "hung__ask2")
}

func TestOnlyRealChangesAreAnnouncedAndSubscriptionsSurviveARestart(t *testing.T) {
	t.Parallel()
	g, ctx := start(t, single(child(t, "up", "legacy", "burst")), nil), t.Context()
	stream := fixture.Open(ctx, t, g, mcp.Filter{ToolsChanged: true, Resources: []string{"old://note"}})
	fails(ctx, t, g, fixture.Call("crash", "{}"), mcp.CodeOutcomeUnknown)
	stream.Expect(t, mcp.NotifyResourceUpdated) // it may have changed meanwhile
	testkit.Eventually(t, "the new child's list is read", func() bool { return fixture.StatsOf(ctx, t, g, "stats").Counts["resources/templates/list"] > 0 })
	fixture.Must(ctx, t, g, fixture.Call("touch", "{}"))
	stream.Expect(t, mcp.NotifyResourceUpdated)
	fixture.Must(ctx, t, g, fixture.Call("grow", "{}"))
	stream.Expect(t, mcp.NotifyToolsChanged)
}

func TestSwitchedOffToolsAreNeitherListedNorCallable(t *testing.T) {
	t.Parallel()
	a, b := child(t, "a", "legacy"), child(t, "b", "legacy")
	a.IncludeTools, b.ExcludeTools = []string{"stats"}, []string{"echo"}
	g := start(t, joined(a, b), nil)
	equal(t, "first tools", strings.Join(tools(t.Context(), t, g)[:2], " "), "a__stats b__stats")
	for _, name := range []string{"a__echo", "b__echo", "b__ECHO"} {
		fails(t.Context(), t, g, fixture.Call(name, "{}"), mcp.CodeInvalidParams, "unknown tool")
	}
	fails(gateway.WithServer(t.Context(), "b"), t, g, fixture.Call("echo", "{}"), mcp.CodeInvalidParams, "unknown tool")
}

func TestParamHeadersAreCheckedForEveryUpstream(t *testing.T) {
	t.Parallel()
	for kind, upstream := range everyUpstream {
		t.Run(kind, func(t *testing.T) {
			g, req := start(t, joined(upstream(t)), nil), fixture.Call("up__regional", `{"region":"eu"}`)
			fixture.Must(t.Context(), t, g, req) // from a client that cannot send headers
			req.ParamHeaders = map[string]string{"region": "eu"}
			fixture.Must(t.Context(), t, g, req)
			for _, req.ParamHeaders = range []map[string]string{{}, {"region": "us"}} {
				fails(t.Context(), t, g, req, mcp.CodeHeaderMismatch)
			}
		})
	}
}

func TestJoinedListTakesTheShortestLifeAndNarrowestScope(t *testing.T) {
	t.Parallel()
	var lists atomic.Int64
	hinted := func(name string, ttl int64, scope mcp.CacheScope) gateway.Upstream {
		s := fixture.Modern(&server.Options{Cache: mcp.CacheHint{TTLMs: ttl, Scope: scope}})
		return remote(name, fixture.Serve(t, mcp.HandlerFunc(func(ctx context.Context, req *mcp.Request) (mcp.Result, error) {
			if req.Method == mcp.MethodListTools && req.Meta.Capabilities.Sampling == nil { // not the watcher's
				lists.Add(1)
			}
			return s.ServeMCP(ctx, req)
		}), nil))
	}
	config := joined(hinted("a", 900_000, mcp.CachePublic), hinted("b", 600_000, mcp.CachePublic))
	g := start(t, config, nil)
	for range 3 {
		_, hint := listed(t.Context(), t, g, mcp.MethodListTools)
		equal(t, "public, within the shorter life", hint.Scope == mcp.CachePublic && hint.TTLMs <= 600_000 && hint.TTLMs > 500_000, true)
	}
	equal(t, "requests to the upstreams", lists.Load(), 2)

	for _, edit := range []func(*gateway.Config){
		func(c *gateway.Config) { c.Rules = []gateway.Rule{{}} },
		func(c *gateway.Config) { c.Upstreams = append(c.Upstreams, hinted("c", 900_000, mcp.CachePrivate)) },
	} {
		next := config
		edit(&next)
		equal(t, "update", g.Update(next), nil)
		_, hint := listed(t.Context(), t, g, mcp.MethodListTools)
		equal(t, "scope", hint.Scope, mcp.CachePrivate)
	}
}

func TestUpdateKeepsUnchangedProcessesAndFinishesCalls(t *testing.T) {
	t.Parallel()
	ctx, kept := t.Context(), child(t, "kept", "legacy")
	g := start(t, joined(kept, child(t, "changed", "legacy"), child(t, "gone", "legacy")), nil)
	pid := func(server string) int { return fixture.StatsOf(ctx, t, g, server+"__stats").PID }
	keptPID, changedPID := pid("kept"), pid("changed")
	stream := fixture.Open(ctx, t, g, mcp.Filter{ToolsChanged: true})

	underWay, proceed, finished := make(chan struct{}, 3), make(chan struct{}), make(chan string)
	slow := fixture.Call("gone__progress", `{"who":"finished"}`)
	slow.Meta.ProgressToken, slow.Sink = "1", mcp.SinkFunc(func(mcp.Notification) error { underWay <- struct{}{}; <-proceed; return nil })
	go func() { res, _ := g.ServeMCP(ctx, slow); finished <- fixture.Text(res) }()
	<-underWay

	equal(t, "a bad config is refused", g.Update(joined(kept, kept)) != nil, true)
	kept.ExcludeTools = []string{"echo"}
	equal(t, "update", g.Update(joined(kept, child(t, "changed", "legacy", "noisy"))), nil)
	stream.Expect(t, mcp.NotifyToolsChanged)
	equal(t, "the same process, and a new one", [2]bool{pid("kept") == keptPID, pid("changed") != changedPID}, [2]bool{true, true})
	fails(ctx, t, g, fixture.Call("gone__echo", "{}"), mcp.CodeInvalidParams)
	close(proceed)
	equal(t, "the call in flight", <-finished, "finished")
}
