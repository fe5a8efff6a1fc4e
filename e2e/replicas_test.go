package e2e_test

import (
	"context"
	"fmt"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/mayfly/mayfly/internal/testkit"
	"github.com/mayfly/mayfly/internal/testkit/fixture"
	"github.com/mayfly/mayfly/internal/testkit/natstest"
	"github.com/mayfly/mayfly/internal/testkit/rawclient"
	"github.com/mayfly/mayfly/mcp"
	"github.com/mayfly/mayfly/seal"
)

// askOnEveryReplica takes a call of ask2 through its three rounds, beginning on each replica in turn.
func askOnEveryReplica(t *testing.T, conns []mcp.Handler, processes int) {
	ctx := bounded(t)
	for first := range conns {
		req := fixture.Call("ask2", fmt.Sprintf(`{"who":"w%d"}`, first))
		res := fixture.Must(ctx, t, conns[first], req)
		for round := 1; round <= 2; round++ {
			res = fixture.Must(ctx, t, conns[(first+round)%3], fixture.Answer(t, req, res))
		}
		if got, want := fixture.Text(res), fmt.Sprintf("FIRST W%d, SECOND W%[1]d", first); got != want {
			t.Fatalf("got %q, want %q", got, want)
		}
	}
	runs, total := map[int]int{}, 0
	for _, conn := range conns {
		stats := fixture.StatsOf(ctx, t, conn, "stats")
		runs[stats.PID] = stats.Counts["ask2"]
	}
	for _, n := range runs {
		total += n
	}
	if len(runs) != processes || total != 3 {
		t.Errorf("three calls ran so often in each process: %v; want 3 in all, in %d", runs, processes)
	}
}

func TestALegacyToolRunsOnceWithEveryRoundOnAnotherReplica(t *testing.T) {
	t.Parallel()
	web := obj{"url": fixture.Listen(t, &fixture.LegacyHTTP{}) + "/mcp"}
	alone := newFleet(t, obj{"single": child(t, "legacy", nil), "shared": child(t, "legacy", obj{"isolation": "shared"}), "web": web}, nil)
	t.Run("single", func(t *testing.T) { askOnEveryReplica(t, alone.dial("single", ""), 1) })
	t.Run("shared", func(t *testing.T) { askOnEveryReplica(t, alone.dial("shared", ""), 3) })
	t.Run("HTTP", func(t *testing.T) { askOnEveryReplica(t, alone.dial("web", ""), 1) })

	several := newFleet(t, obj{"own": child(t, "legacy", obj{"isolation": "caller"}), "web": web}, twoCallers())
	for _, key := range []string{keyOfAnn, keyOfBob} {
		t.Run("caller", func(t *testing.T) { askOnEveryReplica(t, several.dial("own", key), 1) })
		t.Run("HTTP for a caller", func(t *testing.T) { askOnEveryReplica(t, several.dial("web", key), 1) })
	}
}

// heardWithin reports whether a client gets a notification soon. It is for loops that try again.
func heardWithin(c *rawclient.Client, method string, d time.Duration) bool {
	for timeout := time.After(d); ; {
		select {
		case m := <-c.Heard:
			if m.Method == method {
				return true
			}
		case <-timeout:
			return false
		}
	}
}

// awaitLogs waits until three calls in a row, one on each replica, have brought a log message.
func awaitLogs(t *testing.T, c *rawclient.Client) {
	t.Helper()
	inARow := 0
	testkit.Eventually(t, "every replica knows the log level", func() bool {
		if c.Result("tools/call", `"name":"log","arguments":{"who":"me"}`); heardWithin(c, mcp.NotifyLog, 50*time.Millisecond) {
			inARow++
		} else {
			inARow = 0
		}
		return inARow == 3
	})
}

func awaitUpdate(t *testing.T, c *rawclient.Client) {
	t.Helper()
	testkit.Eventually(t, "an update of the resource is heard", func() bool {
		c.Result("tools/call", `"name":"touch","arguments":{}`)
		return heardWithin(c, mcp.NotifyResourceUpdated, 50*time.Millisecond)
	})
}

func TestALegacyClientIsServedRoundRobin(t *testing.T) {
	t.Parallel()
	f := newFleet(t, obj{"old": child(t, "legacy", nil), "new": child(t, "modern", nil)}, nil)
	session := func(t *testing.T, server string) *rawclient.Client {
		c := rawclient.HTTP(t, "2025-11-25", f.urls(server)...)
		c.Initialize()
		return c
	}
	for _, server := range []string{"old", "new"} {
		t.Run("answers "+server, func(t *testing.T) {
			c := session(t, server)
			for range 3 {
				wantWords(t, c.Result("tools/call", `"name":"ask2","arguments":{"who":"me"}`), "FIRST ME, SECOND ME")
				c.Result("ping", "") // so that the next call begins elsewhere
			}
			awaitCount(t, f.dial(server, "")[0], "ask2", 3)
		})
		t.Run("cancellation "+server, func(t *testing.T) {
			c, watcher := session(t, server), f.dial(server, "")[0]
			for n := 1; n <= 3; n++ {
				ctx, cancel := context.WithCancel(t.Context())
				go c.Request(ctx, "tools/call", `"name":"hang","arguments":{}`)
				awaitCount(t, watcher, "hang", n)
				cancel()
				awaitCount(t, watcher, "cancelled", n)
			}
		})
	}
	t.Run("log level", func(t *testing.T) {
		c := session(t, "old")
		if c.Result("tools/call", `"name":"log","arguments":{}`); len(c.Heard) > 0 {
			t.Fatalf("heard %s without having asked", (<-c.Heard).Method)
		}
		c.Result("logging/setLevel", `"level":"info"`)
		awaitLogs(t, c)
	})
	t.Run("subscriptions", func(t *testing.T) {
		c := session(t, "old")
		c.Listen()
		c.Result("resources/subscribe", `"uri":"old://note"`)
		awaitUpdate(t, c)
		c.Result("resources/unsubscribe", `"uri":"old://note"`)
		watcher := f.dial("old", "")[0]
		testkit.Eventually(t, "the server is told to stop", func() bool { return len(fixture.StatsOf(t.Context(), t, watcher, "stats").Subscribed) == 0 })
	})
}

func TestALegacyClientsSettingsOutlastARestartOfEveryReplica(t *testing.T) {
	t.Parallel()
	f := newFleet(t, obj{"old": child(t, "legacy", nil)}, nil)
	c := rawclient.HTTP(t, "2025-11-25", f.urls("old")...)
	c.Initialize()
	c.Result("resources/subscribe", `"uri":"old://note"`)
	c.Result("logging/setLevel", `"level":"info"`)
	awaitLogs(t, c)
	for i, g := range f.replicas {
		g.Stop()
		f.start(i)
		awaitLogs(t, c)
	}
	c.Listen()
	awaitUpdate(t, c)
}

func TestAChangeIsHeardOnEveryReplica(t *testing.T) {
	t.Parallel()
	own := obj{"isolation": "caller"}
	one := obj{"isolation": "single"}
	servers := obj{
		"old": child(t, "legacy", one), "new": child(t, "modern", one), "own": child(t, "legacy", own),
		"oldweb": obj{"url": fixture.Listen(t, &fixture.LegacyHTTP{}) + "/mcp"}, "newweb": obj{"url": fixture.Serve(t, fixture.Modern(nil), nil)},
	}
	f := newFleet(t, servers, twoCallers())
	for server := range servers {
		t.Run(server, func(t *testing.T) {
			ctx, conns, uri := bounded(t), f.dial(server, keyOfAnn), "old://note"
			if strings.HasPrefix(server, "new") {
				uri = "new://note"
			}
			var streams []*fixture.Stream
			for _, conn := range conns {
				streams = append(streams, fixture.Open(ctx, t, conn, mcp.Filter{ToolsChanged: true, Resources: []string{uri}}))
				if hasTool(t, conn, "grown1") {
					t.Fatal("the tool is there already")
				}
			}
			fixture.Must(ctx, t, conns[1], fixture.Call("grow", "{}"))
			for i, stream := range streams {
				if stream.Expect(t, mcp.NotifyToolsChanged); !hasTool(t, conns[i], "grown1") {
					t.Errorf("replica %d announced a change that it does not list", i)
				}
			}
			fixture.Must(ctx, t, conns[2], fixture.Call("touch", "{}"))
			for _, stream := range streams {
				stream.Expect(t, mcp.NotifyResourceUpdated)
			}
		})
	}
}

func TestAReplicaThatIsNotTheOwnerStreamsCancelsAndCarriesAFullSizeMessage(t *testing.T) {
	t.Parallel()
	f := newFleet(t, obj{"new": child(t, "modern", obj{"maxRequestSize": "32MiB"})}, nil)
	ctx, conns := bounded(t), f.dial("new", "")
	owner, other := conns[0], conns[2]
	if a, b := fixture.StatsOf(ctx, t, owner, "stats").PID, fixture.StatsOf(ctx, t, other, "stats").PID; a != b {
		t.Fatalf("there are two processes, %d and %d", a, b)
	}
	f.replicas[2].Await("another replica runs it")

	var heard testkit.Buffer
	fixture.Must(ctx, t, other, hearing(fixture.Call("progress", `{"who":"me"}`), &heard))
	wantWords(t, heard.String(), `"progress":1`, `"progress":3`)

	hanging, cancel := context.WithCancel(ctx)
	inBackground(hanging, other, fixture.Call("hang", "{}"))
	awaitCount(t, owner, "hang", 1)
	cancel()
	awaitCount(t, owner, "cancelled", 1)

	full := strings.Repeat("0123456789abcdef", (32<<20-1024)/16)
	if got := fixture.Text(fixture.Must(ctx, t, other, fixture.Call("progress", `{"who":"`+full+`"}`))); got != full {
		t.Errorf("sent %d bytes, and got %d others", len(full), len(got))
	}
}

func TestAKilledOwnersCallsFailPromptlyAndAnotherReplicaTakesOver(t *testing.T) {
	takesLong(t)
	t.Parallel()
	f := newFleet(t, obj{"old": child(t, "legacy", nil)}, nil)
	ctx, conns := bounded(t), f.dial("old", "")
	before := fixture.StatsOf(ctx, t, conns[1], "stats").PID
	lists := fixture.Open(ctx, t, conns[2], mcp.Filter{ToolsChanged: true})
	updates := fixture.Open(ctx, t, conns[2], mcp.Filter{Resources: []string{"old://note"}})
	fixture.Must(ctx, t, conns[1], fixture.Call("grow", "{}"))
	lists.Expect(t, mcp.NotifyToolsChanged)
	ask := fixture.Call("ask2", "{}")
	retry := fixture.Answer(t, ask, fixture.Must(ctx, t, conns[1], ask))
	hanging := inBackground(ctx, conns[1], fixture.Call("hang", "{}"))
	awaitCount(t, conns[1], "hang", 1)

	f.replicas[0].Signal(syscall.SIGKILL)
	killed := time.Now()
	fixture.WantError(t, <-hanging, mcp.CodeOutcomeUnknown, "the replica that owns")
	failed := time.Since(killed)
	after := fixture.StatsOf(ctx, t, conns[1], "stats").PID // a new call waits for the new owner
	tookOver := time.Since(killed)
	t.Logf("the call failed after %v, and a new process answered after %v", failed, tookOver)
	if failed > 5*time.Second || tookOver > 10*time.Second {
		t.Error("that is too late")
	}
	if same := fixture.StatsOf(ctx, t, conns[2], "stats").PID; after == before || same != after {
		t.Errorf("the process was %d, and is %d for one replica and %d for the other", before, after, same)
	}
	_, err := conns[2].ServeMCP(ctx, retry)
	fixture.WantError(t, err, mcp.CodeInvalidParams, "no call is waiting")
	if lists.Expect(t, mcp.NotifyToolsChanged); hasTool(t, conns[2], "grown1") {
		t.Error("the dead process's tool is still listed")
	}
	updates.Expect(t, mcp.NotifyResourceUpdated) // the subscription has followed
}

func TestAServerThatIsDownOnItsOwnerIsReportedAtOnceByEveryReplica(t *testing.T) {
	t.Parallel()
	f := newFleet(t, obj{"gone": obj{"command": "mayfly-no-such-program"}}, nil)
	for _, url := range f.urls("gone") {
		began := time.Now()
		if postCall(t, url, "echo", "{}").Want(t, 200, "not on PATH"); time.Since(began) > 9*time.Second {
			t.Error("the call waited for another owner")
		}
	}
}

func TestPlainCallsGoOnWhileNATSIsDown(t *testing.T) {
	takesLong(t)
	t.Parallel()
	f := newFleet(t, obj{
		"web": obj{"url": fixture.Serve(t, fixture.Modern(nil), nil)}, "shared": child(t, "legacy", obj{"isolation": "shared"}), "single": child(t, "legacy", nil),
	}, nil)
	ctx, conns := bounded(t), f.dial("", "")
	pid := fixture.StatsOf(ctx, t, conns[1], "single__stats").PID
	old := rawclient.HTTP(t, "2025-11-25", f.urls("")...)
	old.Initialize()

	f.nats.Servers[0].Kill()
	owned := inBackground(ctx, conns[1], fixture.Call("single__echo", "{}"))
	for until := time.Now().Add(7 * time.Second); time.Now().Before(until); time.Sleep(50 * time.Millisecond) { // past every lease
		for _, tool := range []string{"web__echo", "shared__echo"} {
			for _, conn := range conns {
				fixture.Must(ctx, t, conn, fixture.Call(tool, "{}"))
			}
			old.Result("tools/call", `"name":"`+tool+`","arguments":{}`)
		}
	}
	if code := mcp.CodeOf(<-owned); code != mcp.CodeUnavailable && code != mcp.CodeOutcomeUnknown {
		t.Errorf("a call that needs another replica ended with code %d", code)
	}
	if !hasTool(t, conns[2], "web__echo") {
		t.Error("the joined list lacks a server that is up")
	}
	lists := fixture.Open(ctx, t, conns[2], mcp.Filter{ToolsChanged: true})

	f.nats.Servers[0].Restart()
	lists.Expect(t, mcp.NotifyToolsChanged) // the list that lacked a server is whole again
	for _, conn := range conns {
		testkit.Eventually(t, "the owned server is back", func() bool { return <-inBackground(ctx, conn, fixture.Call("single__echo", "{}")) == nil })
	}
	now := fixture.StatsOf(ctx, t, conns[0], "single__stats").PID
	if other := fixture.StatsOf(ctx, t, conns[2], "single__stats").PID; other != now {
		t.Errorf("there are two processes, %d and %d", now, other)
	}
	testkit.Eventually(t, "just one process is left", func() bool { return now == pid || !alive(pid) })
}

func TestACallThatBecameATaskIsFollowedOnOtherReplicas(t *testing.T) {
	t.Parallel()
	w, soon := newWaiter(t), obj{"taskAfter": "1ms"}
	f := newFleet(t, obj{"w": obj{"url": w.url, "taskAfter": "1ms"}, "old": child(t, "legacy", soon)}, nil)
	ctx, conns := bounded(t), f.dial("", "")

	id := fixture.Must(ctx, t, conns[1], acceptingTasks(fixture.Call("w__wait", "{}"))).Members.Text("taskId")
	awaitTask(t, conns[2], id, mcp.TaskWorking)
	close(w.release)
	awaitTask(t, conns[2], id, mcp.TaskCompleted)

	hung := fixture.Must(ctx, t, conns[1], acceptingTasks(fixture.Call("old__hang", "{}"))).Members.Text("taskId")
	old := f.dial("old", "")[0]
	awaitCount(t, old, "hang", 1)
	fixture.Must(ctx, t, conns[2], aboutTask(mcp.MethodCancelTask, hung))
	awaitCount(t, old, "cancelled", 1)

	f.replicas[1].Signal(syscall.SIGKILL)
	if got := fixture.Text(*awaitTask(t, conns[0], id, mcp.TaskCompleted).Result); got != "released" {
		t.Errorf("the result is %q", got)
	}
}

func TestAReplicaWithoutTheSharedKeyDoesNotStartAndSaysWhatToDo(t *testing.T) {
	t.Parallel()
	args := []string{"--cluster", natstest.Start(t, 1).URL, "--", fixture.Child(t).Path, "legacy"}
	command, key := append([]string{"serve"}, args...), seal.NewKey()
	mayfly(t, nil, command...).Want(t, 2, "MAYFLY_KEYS", "openssl rand -base64 32")
	serve(t, []string{"MAYFLY_KEYS=" + key}, args...)
	mayfly(t, []string{"MAYFLY_KEYS=" + seal.NewKey()}, command...).Want(t, 2, "shares no key", "set MAYFLY_KEYS")
	rotating := serve(t, []string{"MAYFLY_KEYS=" + key + "," + seal.NewKey()}, args...)
	fixture.Must(bounded(t), t, dial(t, rotating.URL), fixture.Call("echo", "{}"))
}
