package gateway_test

import (
	"bytes"
	"context"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/mayfly/mayfly/auth"
	"github.com/mayfly/mayfly/gateway"
	"github.com/mayfly/mayfly/internal/testkit"
	"github.com/mayfly/mayfly/internal/testkit/fixture"
	"github.com/mayfly/mayfly/internal/testkit/rawclient"
	"github.com/mayfly/mayfly/mcp"
	"github.com/mayfly/mayfly/transport"
)

// bodyHas reports whether a request's body holds some text, and leaves it to be read.
func bodyHas(r *http.Request, text string) bool {
	body, _ := io.ReadAll(r.Body)
	r.Body = io.NopCloser(bytes.NewReader(body))
	return bytes.Contains(body, []byte(text))
}

func TestCallersAreKeptApartWhenAnUpstreamIsRolledBackToALegacyVersion(t *testing.T) {
	t.Parallel()
	modern, err := transport.NewHTTP(fixture.Modern(nil), nil)
	if err != nil {
		t.Fatal(err)
	}
	defer modern.Close()
	var rolledBack atomic.Bool
	old := &fixture.LegacyHTTP{}
	url := fixture.Listen(t, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		map[bool]http.Handler{false: modern, true: old}[rolledBack.Load()].ServeHTTP(w, r)
	}))
	g := start(t, single(remote("up", url+"/mcp")), multiUser(t))
	fixture.Must(as(t, "a"), t, g, fixture.Call("echo", "{}"))

	rolledBack.Store(true)
	fixture.Must(as(t, "a"), t, g, fixture.Call("log", "{}"))
	equal(t, "a's calls in b's session", fixture.StatsOf(as(t, "b"), t, g, "stats").Counts["log"], 0)
	equal(t, "a's calls in a's session", fixture.StatsOf(as(t, "a"), t, g, "stats").Counts["log"], 1)
}

func TestToolThatBeganAnOldTaskIsNotRunAgainWhenItsSessionIsLost(t *testing.T) {
	t.Parallel()
	var runs atomic.Int64
	old := &fixture.LegacyHTTP{}
	url := fixture.Listen(t, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if bodyHas(r, `"research"`) {
			runs.Add(1)
		}
		if bodyHas(r, "tasks/result") {
			old.Forget()
		}
		old.ServeHTTP(w, r)
	}))
	g := start(t, single(remote("up", url+"/mcp")), nil)
	_, err := g.ServeMCP(t.Context(), fixture.Call("research", "{}"))
	equal(t, "runs", runs.Load(), 1)
	fixture.WantError(t, err, mcp.CodeOutcomeUnknown)
}

// lateChild returns a server that runs a shell command in place of starting, until arrive is called.
func lateChild(t *testing.T, name, meanwhile string) (u gateway.Upstream, arrive func()) {
	u, flag := child(t, name, "legacy"), filepath.Join(t.TempDir(), "ready")
	u.Command = transport.Command{
		Path: testkit.Program(t, "sh"), Dir: filepath.Dir(flag),
		Args: []string{"-c", `[ -e ready ] || { ` + meanwhile + `; }; exec "$0" legacy`, u.Command.Path},
	}
	return u, func() {
		if err := os.WriteFile(flag, nil, 0o600); err != nil {
			t.Fatal(err)
		}
	}
}

const awaitArrival = `while [ ! -e ready ]; do sleep 0.05; done`

func TestJoinedRequestsDoNotWaitForAServerThatFailedToStart(t *testing.T) {
	t.Parallel()
	late, arrive := lateChild(t, "late", `[ -e again ] || exit 1; `+awaitArrival)
	g := start(t, joined(late, child(t, "up", "legacy")), &gateway.Options{ListTimeout: time.Hour})
	equal(t, "the next start hangs", os.WriteFile(filepath.Join(late.Command.Dir, "again"), nil, 0o600), nil)
	ctx, cancel := context.WithTimeout(t.Context(), testkit.Patience)
	defer cancel()
	stream := fixture.Open(t.Context(), t, g, mcp.Filter{ToolsChanged: true})
	wantText(t, reply(ctx, t, g, &mcp.Request{Method: mcp.MethodDiscover}), "## up")
	equal(t, "waited", ctx.Err(), nil)
	arrive()
	stream.Expect(t, mcp.NotifyToolsChanged)
	equal(t, "first tool", tools(ctx, t, g)[0], "late__echo")
}

func TestOneCallersSlowStartTakesOnePlaceInTheQueue(t *testing.T) {
	t.Parallel()
	u := isolated(t, gateway.IsolationCaller, "legacy")
	u.Command = transport.Command{
		Path: testkit.Program(t, "sh"), Dir: gateway.CallerDir,
		Args: []string{"-c", `case $PWD in */catalogue) ;; *) mkdir ../slow 2>/dev/null && cat >/dev/null;; esac; exec "$0" legacy`, u.Command.Path},
	}
	opts := multiUser(t)
	g := start(t, single(u), opts)
	slow, leave := context.WithCancel(as(t, "slow"))
	var calls sync.WaitGroup
	defer calls.Wait()
	defer leave()
	for range 8 {
		calls.Go(func() { _, _ = g.ServeMCP(slow, fixture.Call("echo", "{}")) })
	}
	testkit.Eventually(t, "the slow one has begun", func() bool {
		_, err := os.Stat(filepath.Join(opts.Dir, "callers", "up", "slow"))
		return err == nil
	})
	ctx, cancel := context.WithTimeout(as(t, "quick"), testkit.Patience)
	defer cancel()
	fixture.Must(ctx, t, g, fixture.Call("echo", "{}"))
}

func TestLegacyClientsSubscriptionOutlastsAStreamOpenedWhileTheServerIsDown(t *testing.T) {
	t.Parallel()
	var down atomic.Bool
	old := &fixture.LegacyHTTP{}
	g := start(t, joined(remote("up", fixture.Listen(t, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if down.Load() {
			http.Error(w, "", http.StatusServiceUnavailable)
			return
		}
		old.ServeHTTP(w, r)
	}))+"/mcp")), nil)
	subscribed := func() bool { return len(fixture.StatsOf(t.Context(), t, g, "up__stats").Subscribed) > 0 }
	c := rawclient.HTTP(t, "2025-11-25", fixture.Serve(t, g, nil))
	c.Initialize()
	c.Result("resources/subscribe", `"uri":"old://note"`)
	equal(t, "subscribed without a stream", subscribed(), false)
	down.Store(true)
	c.Listen()
	down.Store(false)
	testkit.Eventually(t, "the server is asked again", subscribed)
	c.Result("tools/call", `"name":"up__touch"`)
	c.Await(mcp.NotifyResourceUpdated)
}

func TestLegacyClientsAnswerIsNotLostToItsRateLimit(t *testing.T) {
	t.Parallel()
	g := start(t, single(child(t, "up", "legacy")), nil)
	c := rawclient.HTTP(t, "2025-11-25", fixture.Serve(t, auth.NewLimiter(auth.Limits{RequestsPerSecond: 2, Burst: 2}).Wrap(g), nil))
	c.Initialize()
	wantText(t, c.Result("tools/call", `"name":"ask2","arguments":{"who":"me"}`), "FIRST ME, SECOND ME")
}

func TestLegacyClientIsNeverToldThatACallWhichAskedDidNotRun(t *testing.T) {
	t.Parallel()
	g := start(t, single(child(t, "up", "legacy")), nil)
	var cut atomic.Bool
	c := rawclient.HTTP(t, "2025-11-25", fixture.Serve(t, mcp.HandlerFunc(func(ctx context.Context, req *mcp.Request) (mcp.Result, error) {
		if req.IsRetry() && !cut.Swap(true) {
			return mcp.Result{}, mcp.Errorf(mcp.CodeUnavailable, "cut off")
		}
		return g.ServeMCP(ctx, req)
	}), nil))
	c.Initialize()
	equal(t, "code", mcp.Code(c.Request(t.Context(), "tools/call", `"name":"ask2"`).Error.Code), mcp.CodeOutcomeUnknown)
	testkit.Eventually(t, "the parked call is cancelled", func() bool { return fixture.StatsOf(t.Context(), t, g, "stats").Counts["cancelled"] == 1 })
}

func TestParkedCallIsAnsweredAfterItsServerHasChanged(t *testing.T) {
	t.Parallel()
	u := isolated(t, gateway.IsolationShared, "legacy")
	g, ctx, req := start(t, single(u), nil), t.Context(), fixture.Call("ask2", `{"who":"me"}`)
	res := fixture.Must(ctx, t, g, req)
	for _, quirk := range []string{"noisy", "burst"} {
		equal(t, "update", g.Update(single(isolated(t, gateway.IsolationShared, "legacy", quirk))), nil)
		other := fixture.Call("ask2", `{"who":"new"}`)
		equal(t, "a call on the new process", fixture.Must(ctx, t, g, fixture.Answer(t, other, fixture.Must(ctx, t, g, other))).Type, mcp.ResultInputRequired)
		res = fixture.Must(ctx, t, g, fixture.Answer(t, req, res))
	}
	equal(t, "result", fixture.Text(res), "FIRST ME, SECOND ME")
}

func TestCallersOwnSlowProcessConcernsNoOtherCaller(t *testing.T) {
	t.Parallel()
	u, opts := isolated(t, gateway.IsolationCaller, "legacy"), multiUser(t)
	u.Command = transport.Command{
		Path: testkit.Program(t, "sh"), Dir: gateway.CallerDir,
		Args: []string{"-c", `case $PWD in */catalogue) ;; *) cd ..; : >begun; ` + awaitArrival + `;; esac; exec "$0" legacy`, u.Command.Path},
	}
	opts.ListTimeout = 300 * time.Millisecond
	g, folder := start(t, joined(u), opts), filepath.Join(opts.Dir, "callers", "up")
	changes := mcp.Filter{ToolsChanged: true}
	own, other := fixture.Open(as(t, "a"), t, g, changes), fixture.Open(as(t, "b"), t, g, changes)
	go func() { _, _ = g.ServeMCP(as(t, "a"), fixture.Call("up__echo", "{}")) }()
	testkit.Eventually(t, "a's process has begun", func() bool {
		_, err := os.Stat(filepath.Join(folder, "begun"))
		return err == nil
	})
	equal(t, "a's tools", len(tools(as(t, "a"), t, g)), 0)
	equal(t, "health", g.Status()[0].Health, gateway.Up)
	equal(t, "arrival", os.WriteFile(filepath.Join(folder, "ready"), nil, 0o600), nil)
	own.Expect(t, mcp.NotifyToolsChanged)
	equal(t, "notifications to the other", len(other.Heard), 0)
}
