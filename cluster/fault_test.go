package cluster_test

import (
	"context"
	"errors"
	"os"
	"regexp"
	"slices"
	"strconv"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/mayfly/mayfly/cluster"
	"github.com/mayfly/mayfly/internal/testkit"
	"github.com/mayfly/mayfly/internal/testkit/natstest"
	"github.com/mayfly/mayfly/mcp"
)

func counter(t *testing.T, s mcp.Store) int64 {
	t.Helper()
	r, err := s.Get(t.Context(), "counter")
	if err != nil {
		t.Fatal(err)
	}
	count, _ := strconv.ParseInt(string(r.Value), 10, 64)
	return count
}

func streamInfo(t *testing.T, url, name string) *jetstream.StreamInfo {
	t.Helper()
	js, _ := jetstream.New(spy(t, url))
	stream, err := js.Stream(t.Context(), name)
	if err != nil {
		t.Fatal(err)
	}
	return stream.CachedInfo()
}

func TestKillingTheEmbeddedStoreLosesNoAcknowledgedWrite(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	for round := range 3 {
		writer := start(t, "writer", dir)
		var acknowledged int64
		read := func() bool {
			if all := regexp.MustCompile(`acknowledged (\d+)\.`).FindAllStringSubmatch(writer.Output.String(), -1); all != nil {
				acknowledged, _ = strconv.ParseInt(all[len(all)-1][1], 10, 64)
				return len(all) > 20*(round+1)
			}
			return false
		}
		testkit.Eventually(t, "the writer has written", read)
		if _, err := cluster.Open(t.Context(), cluster.Options{Dir: dir}); !errors.Is(err, cluster.ErrLocked) {
			t.Fatalf("Open of another process's folder = %v", err)
		}
		kill(t, writer)
		read()
		n := open(t, cluster.Options{Dir: dir})
		if got := counter(t, n.Store()); got != acknowledged && got != acknowledged+1 {
			t.Fatalf("the counter is %d after %d was acknowledged", got, acknowledged)
		}
		n.Close()
	}
}

func TestKillingAnOwnerFailsItsCallsAndFreesItsLease(t *testing.T) {
	t.Parallel()
	url := natstest.Start(t, 1).URL
	process := start(t, "owner", url)
	awaitOutput(t, process, "ready")
	n := open(t, cluster.Options{URL: url})
	owner, err := n.Claim(t.Context(), "k")
	if err != nil || owner == n.Self() {
		t.Fatalf("Claim = %q, %v", owner, err)
	}
	ended := hang(t.Context(), t, n, owner)
	kill(t, process)
	died := time.Now()
	wantCode(t, receive(t, ended), mcp.CodeOutcomeUnknown, "died")
	failed := time.Since(died)
	wantCode(t, echo(t.Context(), n, owner, `{}`), mcp.CodeUnavailable, "did not run")
	testkit.Eventually(t, "the lease passes", func() bool {
		owner, _ := n.Claim(t.Context(), "k")
		return owner == n.Self()
	})
	if t.Logf("the call failed after %v, and the lease passed after %v", failed, time.Since(died)); time.Since(died) > 10*time.Second {
		t.Error("that is more than the promised 10 s")
	}
}

func TestKillingANATSServerLosesNothing(t *testing.T) {
	t.Parallel()
	servers := natstest.Start(t, 3)
	open(t, cluster.Options{URL: servers.URL}).Close()
	for _, stream := range []string{"MAYFLY_RECORDS", "MAYFLY_LEASES"} {
		servers.AwaitHealth()
		info := streamInfo(t, servers.URL, stream)
		if info.Config.Replicas != 3 {
			t.Fatalf("%s has %d copies", stream, info.Config.Replicas)
		}
		leader := servers.Servers[slices.IndexFunc(servers.Servers, func(s *natstest.Server) bool { return s.Name == info.Cluster.Leader })]
		t.Run("the leader of "+stream, func(t *testing.T) { loseServer(t, leader, servers.URL) })
		leader.Restart()
	}
}

// loseServer kills the server of two replicas that write and forward.
func loseServer(t *testing.T, server *natstest.Server, url string) {
	a, b := open(t, cluster.Options{URL: server.Addr}), open(t, cluster.Options{URL: server.Addr})
	var runs, answered, acknowledged, doubtful atomic.Int64
	b.Accept(func(ctx context.Context, key string, req *mcp.Request) (mcp.Result, error) {
		runs.Add(1)
		return tools(ctx, key, req)
	}, func(string) { t.Error("a live owner lost its lease") })
	wantOwner(t, b, "k", b)
	if err := a.Store().Delete(t.Context(), "counter"); err != nil {
		t.Fatal(err)
	}
	var wg sync.WaitGroup
	var done atomic.Bool
	stop := func() { done.Store(true); wg.Wait() }
	defer stop()
	repeat := func(work func()) {
		wg.Go(func() {
			for ; !done.Load(); time.Sleep(2 * time.Millisecond) {
				work()
			}
		})
	}
	for _, n := range []*cluster.Node{a, b} {
		repeat(func() {
			if _, err := increment(t.Context(), n.Store(), "counter"); err == nil {
				acknowledged.Add(1)
			} else if mcp.CodeOf(err) == mcp.CodeOutcomeUnknown {
				doubtful.Add(1)
			}
		})
		repeat(func() {
			if err := echo(t.Context(), a, b.Self(), `{}`); err != nil {
				t.Errorf("a forwarded call failed: %v", err)
			}
			answered.Add(1)
		})
		repeat(func() {
			if owner, err := n.Claim(t.Context(), "k"); err == nil && owner != b.Self() {
				t.Errorf("the lease passed to %s", owner)
			}
		})
	}
	moreWrites := func() {
		from := acknowledged.Load()
		testkit.Eventually(t, "writes are acknowledged", func() bool { return acknowledged.Load() > from+50 })
	}
	moreWrites()
	server.Kill()
	moreWrites()
	newcomer := open(t, cluster.Options{URL: url})
	wantOwner(t, newcomer, "k", b)
	wantOwner(t, b, "k", b)
	stop()
	if got := counter(t, a.Store()); got < acknowledged.Load() || got > acknowledged.Load()+doubtful.Load() {
		t.Errorf("the counter is %d after %d acknowledged and %d doubtful writes", got, acknowledged.Load(), doubtful.Load())
	}
	if runs.Load() != answered.Load() {
		t.Errorf("%d calls ran %d times", answered.Load(), runs.Load())
	}
}

func TestNothingHangsWhileNATSIsDown(t *testing.T) {
	t.Parallel()
	servers := natstest.Start(t, 1)
	server := servers.Servers[0]
	a, b := open(t, cluster.Options{URL: servers.URL}), open(t, cluster.Options{URL: servers.URL})
	b.Accept(tools, func(string) { t.Error("a live owner lost its lease") })
	wantOwner(t, b, "k", b)
	put(t, a.Store(), "kept", mcp.Record{Value: []byte("v")})
	ended := hang(t.Context(), t, a, b.Self())

	server.Kill()
	_, err := a.Store().Get(t.Context(), "kept")
	wantCode(t, err, mcp.CodeUnavailable, "not connected to NATS")
	_, err = a.Store().Put(t.Context(), "unwritten", mcp.Record{})
	wantCode(t, err, mcp.CodeUnavailable, "not connected to NATS")
	wantCode(t, echo(t.Context(), a, b.Self(), `{}`), mcp.CodeUnavailable, "")
	wantCode(t, receive(t, ended), mcp.CodeOutcomeUnknown, "cut off")
	here, _ := subscribe(t, a, "t")
	there, _ := subscribe(t, b, "t")
	if err := a.Bus().Publish("t", []byte("local")); err == nil || string(receive(t, here)) != "local" {
		t.Errorf("Publish = %v", err)
	}
	testkit.Eventually(t, "the owner stops trusting its lease", func() bool {
		_, err := b.Claim(t.Context(), "k")
		return mcp.CodeOf(err) == mcp.CodeUnavailable
	})

	server.Restart()
	awaitBus(t, a, b)
	wantValue(t, a.Store(), "kept", []byte("v"))
	wantAbsent(t, a.Store(), "unwritten")
	wantOwner(t, a, "k", b)
	wantOwner(t, b, "k", b)
	if err := echo(t.Context(), a, b.Self(), `{}`); err != nil || len(there) > 0 {
		t.Fatalf("after the outage: %v, and %d stale messages", err, len(there))
	}

	server.Kill()
	if err := os.RemoveAll(server.Dir); err != nil {
		t.Fatal(err)
	}
	server.Restart()
	awaitBus(t, a, b)
	put(t, a.Store(), "kept", mcp.Record{}) // a server that comes back empty gets new streams
	awaitOwner(t, open(t, cluster.Options{URL: servers.URL}), "k", b.Self())
}

func TestStreamsMadeWhileAServerWasDownGetTheirThirdCopy(t *testing.T) {
	t.Parallel()
	servers := natstest.Start(t, 3)
	down := servers.Follower()
	down.Kill()
	put(t, open(t, cluster.Options{URL: servers.URL}).Store(), "k", mcp.Record{Value: []byte("v")})
	down.Restart()
	servers.AwaitHealth()
	testkit.Eventually(t, "a replica's start raises the copies", func() bool {
		open(t, cluster.Options{URL: servers.URL, MaxBytes: 8 << 20}).Close()
		return streamInfo(t, servers.URL, "MAYFLY_RECORDS").Config.Replicas == 3
	})
	wantValue(t, open(t, cluster.Options{URL: servers.URL}).Store(), "k", []byte("v"))
	if limit := streamInfo(t, servers.URL, "MAYFLY_RECORDS").Config.MaxBytes; limit != 8<<20 {
		t.Errorf("after a start that asks for no size, the limit is %d", limit)
	}
}
