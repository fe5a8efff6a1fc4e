package cluster_test

import (
	"strconv"
	"strings"
	"sync"
	"testing"

	"github.com/mayfly/mayfly/cluster"
	"github.com/mayfly/mayfly/internal/testkit"
	"github.com/mayfly/mayfly/internal/testkit/natstest"
)

func wantOwner(t *testing.T, claimant *cluster.Node, key string, owner *cluster.Node) {
	t.Helper()
	if got, err := claimant.Claim(t.Context(), key); err != nil || got != owner.Self() {
		t.Fatalf("Claim(%q) = %q, %v; want %q", key, got, err, owner.Self())
	}
}

func awaitOwner(t *testing.T, asker *cluster.Node, key, owner string) {
	t.Helper()
	testkit.Eventually(t, "the owner is "+strconv.Quote(owner), func() bool {
		got, err := asker.Owner(t.Context(), key)
		return err == nil && got == owner
	})
}

func TestALeaseIsClaimedAndReleased(t *testing.T) {
	everywhere(t, func(t *testing.T, a, b *cluster.Node) {
		const key = "server > caller.*"
		awaitOwner(t, b, key, "")
		wantOwner(t, a, key, a)
		wantOwner(t, b, key, a)
		awaitOwner(t, a, key, a.Self())
		awaitOwner(t, b, key, a.Self())
		a.Release(key)
		awaitOwner(t, b, key, "")
		wantOwner(t, b, key, b)
		wantOwner(t, a, key, b)
	})
}

func TestLeases(t *testing.T) {
	t.Parallel()
	url := natstest.Start(t, 1).URL
	a, b, c := open(t, cluster.Options{URL: url}), open(t, cluster.Options{URL: url}), open(t, cluster.Options{URL: url})
	const keys = 2000
	owners := make([][6]string, keys)

	t.Run("rivals agree on one owner", func(t *testing.T) {
		var wg sync.WaitGroup
		for rival, n := range []*cluster.Node{a, b, c, a, b, c} {
			wg.Go(func() {
				for i := range keys {
					var err error
					if owners[i][rival], err = n.Claim(t.Context(), strconv.Itoa(i)); err != nil {
						t.Error(err)
					}
				}
			})
		}
		wg.Wait()
		for i, o := range owners {
			if strings.Join(o[:], "") != strings.Repeat(o[0], len(o)) {
				t.Fatalf("key %d has the owners %v", i, o)
			}
		}
	})

	t.Run("neither renewing nor claiming again touches a key's record", func(t *testing.T) {
		conn := spy(t, url)
		writes, reads, renewals := watch(t, conn, "mayfly.lease.*"), watch(t, conn, "$JS.API.STREAM.MSG.GET.*"), watch(t, conn, "mayfly.replica.*")
		for range 6 {
			receive(t, renewals)
		}
		for i := range keys {
			if owner, err := a.Claim(t.Context(), strconv.Itoa(i)); err != nil || owner != owners[i][0] {
				t.Fatalf("key %d moved from %s to %s: %v", i, owners[i][0], owner, err)
			}
		}
		if err := conn.Flush(); err != nil || len(writes)+len(reads) > 0 {
			t.Fatalf("%d writes and %d reads: %v", len(writes), len(reads), err)
		}
	})

	t.Run("only the owner can release", func(t *testing.T) {
		wantOwner(t, a, "mine", a)
		b.Release("mine")
		wantOwner(t, c, "mine", a)
		a.Release("mine")
		wantOwner(t, a, "mine", a)
		wantOwner(t, b, "mine", a)
	})

	t.Run("closing frees every lease at once", func(t *testing.T) {
		a.Close()
		if owner, err := a.Claim(t.Context(), "mine"); err == nil {
			t.Errorf("a closed node's Claim = %q", owner)
		}
		newcomer := open(t, cluster.Options{URL: url})
		wantOwner(t, newcomer, "mine", newcomer)
		awaitOwner(t, b, "mine", newcomer.Self())
	})
}
