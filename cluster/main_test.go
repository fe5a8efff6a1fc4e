package cluster_test

import (
	"log/slog"
	"testing"
	"time"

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
