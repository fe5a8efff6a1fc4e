package cluster_test

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"os/signal"
	"strings"
	"testing"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/mayfly/mayfly/cluster"
	"github.com/mayfly/mayfly/internal/testkit"
	"github.com/mayfly/mayfly/internal/testkit/natstest"
	"github.com/mayfly/mayfly/seal"
)

const testKey = "MDEyMzQ1Njc4OWFiY2RlZjAxMjM0NTY3ODlhYmNkZWY="

func ring(text string) *seal.Keys {
	keys, err := seal.ParseKeys(text)
	if err != nil {
		panic(err)
	}
	return keys
}

func open(t testing.TB, opts cluster.Options) *cluster.Node {
	t.Helper()
	if opts.Keys == nil && opts.URL != "" {
		opts.Keys = ring(testKey)
	}
	opts.Logger = slog.New(slog.NewTextHandler(t.Output(), nil))
	n, err := cluster.Open(t.Context(), opts)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() {
		if err := n.Close(); err != nil {
			t.Error(err)
		}
	})
	return n
}

// everywhere runs a test on the embedded server, where both nodes are the same, and on external ones.
func everywhere(t *testing.T, test func(t *testing.T, a, b *cluster.Node)) {
	t.Run("embedded", func(t *testing.T) {
		n := open(t, cluster.Options{Dir: t.TempDir()})
		test(t, n, n)
	})
	t.Run("three servers", func(t *testing.T) {
		servers := natstest.Start(t, 3).Servers
		test(t, open(t, cluster.Options{URL: servers[0].Addr}), open(t, cluster.Options{URL: servers[1].Addr}))
	})
}

func receive[T any](t testing.TB, from <-chan T) T {
	t.Helper()
	select {
	case v := <-from:
		return v
	case <-time.After(testkit.Patience):
		t.Fatal("gave up waiting")
		panic("unreachable")
	}
}

// roleVariable makes the test binary play a replica that a test can kill.
const roleVariable = "MAYFLY_TEST_ROLE"

func TestMain(m *testing.M) {
	if role := os.Getenv(roleVariable); role != "" {
		if err := play(role, os.Args[1:]); err != nil {
			fmt.Println(err)
			os.Exit(1)
		}
		return
	}
	os.Unsetenv(seal.KeysVariable)
	os.Exit(m.Run())
}

func play(role string, args []string) error {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt)
	defer stop()
	opts := cluster.Options{URL: args[0], Keys: ring(testKey)}
	if role == "writer" {
		opts = cluster.Options{Dir: args[0]}
	}
	n, err := cluster.Open(ctx, opts)
	if err != nil {
		return err
	}
	defer n.Close()
	switch role {
	case "writer": // counts up, and prints each count once it is acknowledged
		for {
			count, err := increment(ctx, n.Store(), "counter")
			if err != nil {
				return err
			}
			fmt.Printf("acknowledged %d.\n", count)
		}
	case "forwarder":
		_, err := n.Forward(ctx, args[1], "k", call("hang", `{}`))
		return err
	}
	n.Accept(tools, func(key string) { fmt.Println("lost", key) })
	if _, err := n.Claim(ctx, "k"); err != nil {
		return err
	}
	fmt.Println("ready")
	<-ctx.Done()
	return nil
}

func start(t *testing.T, role string, args ...string) *testkit.Process {
	t.Helper()
	return testkit.Start(t, []string{roleVariable + "=" + role}, os.Args[0], args...)
}

func awaitOutput(t *testing.T, p *testkit.Process, text string) {
	t.Helper()
	testkit.Eventually(t, "the replica prints "+text, func() bool { return strings.Contains(p.Output.String(), text) })
}

func kill(t *testing.T, p *testkit.Process) {
	t.Helper()
	if err := p.Process.Kill(); err != nil {
		t.Fatal(err)
	}
	<-p.Exited
}

// spy connects to NATS as someone without the key ring.
func spy(t testing.TB, url string) *nats.Conn {
	t.Helper()
	conn, err := nats.Connect(url)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(conn.Close)
	return conn
}

// watch returns copies of the messages on a subject from now on.
func watch(t testing.TB, conn *nats.Conn, subject string) chan *nats.Msg {
	t.Helper()
	seen := make(chan *nats.Msg, 1<<16)
	_, err := conn.ChanSubscribe(subject, seen)
	if err := errors.Join(err, conn.Flush()); err != nil {
		t.Fatal(err)
	}
	return seen
}
