package gateway_test

import (
	"context"
	"fmt"
	"os"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/mayfly/mayfly/cluster"
	"github.com/mayfly/mayfly/gateway"
	"github.com/mayfly/mayfly/internal/testkit"
	"github.com/mayfly/mayfly/internal/testkit/fixture"
	"github.com/mayfly/mayfly/internal/testkit/rawclient"
	"github.com/mayfly/mayfly/mcp"
	"github.com/mayfly/mayfly/server"
	"github.com/mayfly/mayfly/tasks"
	"github.com/mayfly/mayfly/transport"
)

func as(t *testing.T, subject string) context.Context {
	return mcp.WithCaller(t.Context(), mcp.Caller{Issuer: "test", Subject: subject, Grant: subject})
}

func isolated(t *testing.T, isolation gateway.Isolation, args ...string) gateway.Upstream {
	u := child(t, "up", args...)
	u.Isolation = isolation
	return u
}

func multiUser(t *testing.T) *gateway.Options {
	return &gateway.Options{MultiUser: true, Dir: t.TempDir()}
}

func TestSeveralCallersNeedAStatedIsolation(t *testing.T) {
	t.Parallel()
	_, err := gateway.New(single(child(t, "up", "legacy")), multiUser(t))
	wantText(t, fmt.Sprint(err), `"up"`, "isolation")
}

func TestCallersWhoOnlyListStartOneChild(t *testing.T) {
	t.Parallel()
	g := start(t, single(isolated(t, gateway.IsolationCaller, "legacy")), multiUser(t))
	var callers sync.WaitGroup
	for i := range 500 {
		callers.Go(func() { tools(as(t, fmt.Sprint(i)), t, g) })
	}
	callers.Wait()
	equal(t, "processes", len(g.Status()[0].Processes), 1)
}

func TestEachCallerHasAProcessAFolderAndAListOfTheirOwn(t *testing.T) {
	t.Parallel()
	g := start(t, single(isolated(t, gateway.IsolationCaller, "legacy", gateway.CallerDir)), multiUser(t))
	a, b := as(t, "a"), as(t, "../a")
	catalogue, ofA, ofB := g.Status()[0].Processes[0].PID, fixture.StatsOf(a, t, g, "stats"), fixture.StatsOf(b, t, g, "stats")
	if ofA.PID == ofB.PID || ofA.PID == catalogue || ofA.Args[1] == ofB.Args[1] {
		t.Fatalf("processes %d, %d and %d; folders %q and %q", catalogue, ofA.PID, ofB.PID, ofA.Args[1], ofB.Args[1])
	}
	if info, err := os.Stat(ofB.Args[1]); err != nil || !info.IsDir() {
		t.Fatal("the folder was not made", err)
	}

	filter := mcp.Filter{ToolsChanged: true, Resources: []string{"old://note"}}
	heardByA, heardByB := fixture.Open(a, t, g, filter), fixture.Open(b, t, g, filter)
	tools(a, t, g)
	fixture.Must(a, t, g, fixture.Call("grow", "{}"))
	heardByA.Expect(t, mcp.NotifyToolsChanged)
	fixture.Must(b, t, g, fixture.Call("touch", "{}"))
	heardByB.Expect(t, mcp.NotifyResourceUpdated) // and not the other's change before it
	equal(t, "the other's update was heard", len(heardByA.Heard), 0)
	for ctx, want := range map[context.Context]bool{a: true, b: false, as(t, "c"): false} {
		equal(t, "sees the new tool", slices.Contains(tools(ctx, t, g), "grown1"), want)
	}
}

func TestLegacyHTTPUpstreamGetsASessionForEachCaller(t *testing.T) {
	t.Parallel()
	g := start(t, single(everyUpstream["legacy HTTP"](t)), multiUser(t))
	fixture.Must(as(t, "a"), t, g, fixture.Call("echo", "{}"))
	equal(t, "calls in a's session", fixture.StatsOf(as(t, "a"), t, g, "stats").Counts["echo"], 1)
	equal(t, "calls in b's session", fixture.StatsOf(as(t, "b"), t, g, "stats").Counts["echo"], 0)
}

func TestCallersProcessesAreBoundedAndStopWhenIdle(t *testing.T) {
	t.Parallel()
	u := isolated(t, gateway.IsolationCaller, "legacy")
	u.MaxProcesses, u.IdleTimeout = 2, 50*time.Millisecond
	g, req := start(t, single(u), multiUser(t)), fixture.Call("ask2", `{"who":"a"}`)
	res := fixture.Must(as(t, "a"), t, g, req)
	stream := fixture.Open(as(t, "b"), t, g, mcp.Filter{Resources: []string{"old://note"}})
	fails(as(t, "c"), t, g, fixture.Call("echo", "{}"), mcp.CodeOverloaded, "maxProcesses")
	stream.Stop()
	testkit.Eventually(t, "b's process stops", func() bool { return len(g.Status()[0].Processes) == 2 })
	for range 2 { // a's was idle for longer, but has a parked call
		res = fixture.Must(as(t, "a"), t, g, fixture.Answer(t, req, res))
	}
	equal(t, "text", fixture.Text(res), "FIRST A, SECOND A")
	fixture.Must(as(t, "c"), t, g, fixture.Call("echo", "{}"))
}

func TestProcessThatMayHoldEveryonesDataIsNeverStopped(t *testing.T) {
	t.Parallel()
	for isolation, opts := range map[gateway.Isolation]*gateway.Options{gateway.IsolationSingle: multiUser(t), gateway.IsolationCaller: nil} {
		u := isolated(t, isolation, "legacy")
		u.IdleTimeout = time.Millisecond
		g := start(t, single(u), opts)
		before := fixture.StatsOf(as(t, "a"), t, g, "stats")
		time.Sleep(100 * time.Millisecond)
		equal(t, "the process", fixture.StatsOf(as(t, "b"), t, g, "stats").PID, before.PID)
		equal(t, "may ask questions", before.Declared != "{}", opts == nil)
	}
}

func TestRequestStateIsBoundToItsCallerAndCall(t *testing.T) {
	t.Parallel()
	for kind, upstream := range everyUpstream {
		t.Run(kind, func(t *testing.T) {
			u := upstream(t)
			u.Isolation = gateway.IsolationCaller
			twin := u
			twin.Name = "twin"
			g, req := start(t, joined(u, twin), multiUser(t)), fixture.Call("up__ask2", `{"who":"a"}`)
			retry := fixture.Answer(t, req, fixture.Must(as(t, "a"), t, g, req))
			fails(as(t, "b"), t, g, retry, mcp.CodeInvalidParams, "requestState")
			elsewhere := *retry
			elsewhere.Name = "twin__ask2"
			fails(as(t, "a"), t, g, &elsewhere, mcp.CodeInvalidParams, "requestState")
			equal(t, "type", fixture.Must(as(t, "a"), t, g, retry).Type, mcp.ResultInputRequired)
		})
	}
}

func TestPrivateResultsAreCachedForOneGrant(t *testing.T) {
	t.Parallel()
	var reads atomic.Int64
	s := server.New("counter", "1", nil)
	server.Resource(s, mcp.Resource{URI: "n://n"}, func(context.Context) (*mcp.ReadResourceResult, error) {
		return &mcp.ReadResourceResult{Contents: []mcp.ResourceContents{{Text: fmt.Sprint("read ", reads.Add(1))}}, CacheHint: mcp.CacheHint{TTLMs: 600_000}}, nil
	})
	g := start(t, single(remote("up", fixture.Serve(t, s, nil))), multiUser(t))
	stream := fixture.Open(as(t, "a"), t, g, mcp.Filter{Resources: []string{"n://n"}})
	for _, step := range [][2]string{{"a", "read 1"}, {"b", "read 2"}, {"a", "read 1"}, {"b", "read 2"}} {
		wantText(t, reply(as(t, step[0]), t, g, read("n://n")), step[1])
	}
	s.ResourceUpdated("n://n")
	stream.Expect(t, mcp.NotifyResourceUpdated)
	wantText(t, reply(as(t, "b"), t, g, read("n://n")), "read 3")
}

func newTasks(t *testing.T) *tasks.Manager {
	node, err := cluster.Open(t.Context(), cluster.Options{Dir: t.TempDir()})
	if err != nil {
		t.Fatal(err)
	}
	m := tasks.New(tasks.Options{Store: node.Store(), Bus: node.Bus()})
	t.Cleanup(func() {
		_ = m.Shutdown(t.Context()) // which has ended, so it does not wait
		node.Close()
	})
	return m
}

func withTasks(req *mcp.Request) *mcp.Request {
	req.Meta.Capabilities.Extensions = map[string]mcp.Raw{mcp.ExtensionTasks: mcp.Raw("{}")}
	return req
}

func TestTasksBelongToTheirCaller(t *testing.T) {
	t.Parallel()
	for _, whose := range []string{"the upstream's", "the gateway's"} {
		t.Run(whose, func(t *testing.T) {
			s, m, release := server.New("slow", "1", nil), newTasks(t), make(chan struct{})
			if whose == "the upstream's" {
				m.Extend(s)
			}
			server.Tool(s, "slow", "", func(ctx context.Context, _ struct{}) (string, error) {
				if whose == "the upstream's" {
					if err := m.Detach(ctx, nil); err != nil {
						return "", err
					}
				}
				<-release
				return "at last", nil
			})
			u, opts := remote("up", fixture.Serve(t, s, nil)), multiUser(t)
			if whose == "the gateway's" {
				u.TaskAfter, opts.Tasks = time.Millisecond, m
			}
			g := start(t, joined(u), opts)
			wantText(t, reply(as(t, "a"), t, g, &mcp.Request{Method: mcp.MethodDiscover}), mcp.ExtensionTasks)
			id := fixture.Must(as(t, "a"), t, g, withTasks(fixture.Call("up__slow", "{}"))).Members.Text("taskId")
			for _, method := range []string{mcp.MethodGetTask, mcp.MethodCancelTask} {
				fails(as(t, "b"), t, g, withTasks(&mcp.Request{Method: method, Name: id}), mcp.CodeInvalidParams)
			}
			fails(as(t, "a"), t, g, &mcp.Request{Method: mcp.MethodGetTask, Name: id}, mcp.CodeMissingCapability)
			equal(t, "tasks that b may hear of", len(fixture.Open(as(t, "b"), t, g, mcp.Filter{Tasks: []string{id}}).Agreed.Tasks), 0)

			stream := fixture.Open(as(t, "a"), t, g, mcp.Filter{Tasks: []string{id}})
			close(release)
			for n := (mcp.Notification{}); n.Params.Text("status") != "completed"; {
				n = stream.Expect(t, mcp.NotifyTask)
				equal(t, "task", n.Params.Text("taskId"), id)
			}
			wantText(t, reply(as(t, "a"), t, g, withTasks(&mcp.Request{Method: mcp.MethodGetTask, Name: id})), "at last", id)
		})
	}
}

func TestRootsComeFromALocalClientButNeverFromANetworkCaller(t *testing.T) {
	t.Parallel()
	g := start(t, single(child(t, "up", "legacy")), &gateway.Options{LocalRoots: true})
	for _, test := range []struct {
		client *rawclient.Client
		want   string
	}{
		{rawclient.HTTP(t, "2025-11-25", fixture.Serve(t, g, nil)), `{\"roots\":[]}`},
		{overStdio(t, g, "2025-11-25", transport.StdioOptions{Roots: g.SetRoots}), "file:///from/client"},
	} {
		test.client.Initialize()
		testkit.Eventually(t, "the server has asked", func() bool { return fixture.StatsOf(t.Context(), t, g, "stats").Roots != "" })
		wantText(t, test.client.Result("tools/call", `"name":"stats"`), test.want)
	}
}
