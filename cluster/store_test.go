package cluster_test

import (
	"bytes"
	"context"
	"crypto/rand"
	"errors"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/mayfly/mayfly/cluster"
	"github.com/mayfly/mayfly/internal/testkit"
	"github.com/mayfly/mayfly/internal/testkit/natstest"
	"github.com/mayfly/mayfly/mcp"
)

func put(t *testing.T, s mcp.Store, key string, r mcp.Record) uint64 {
	t.Helper()
	revision, err := s.Put(t.Context(), key, r)
	if err != nil {
		t.Fatalf("Put(%.40q): %v", key, err)
	}
	return revision
}

func wantValue(t *testing.T, s mcp.Store, key string, want []byte) mcp.Record {
	t.Helper()
	r, err := s.Get(t.Context(), key)
	if err != nil || !bytes.Equal(r.Value, want) {
		t.Fatalf("Get(%.40q) = %.40q (%d bytes), %v; want %.40q (%d bytes)", key, r.Value, len(r.Value), err, want, len(want))
	}
	return r
}

func wantAbsent(t *testing.T, s mcp.Store, key string) {
	t.Helper()
	if _, err := s.Get(t.Context(), key); !errors.Is(err, mcp.ErrNotFound) {
		t.Fatalf("Get(%q) = %v, want ErrNotFound", key, err)
	}
}

func wantConflict(t *testing.T, s mcp.Store, key string, revision uint64) {
	t.Helper()
	if _, err := s.Put(t.Context(), key, mcp.Record{Revision: revision}); !errors.Is(err, mcp.ErrConflict) {
		t.Fatalf("Put(%q) over revision %d = %v, want ErrConflict", key, revision, err)
	}
}

func keysOf(t *testing.T, s mcp.Store, prefix string) (keys []string) {
	t.Helper()
	for key, err := range s.Keys(t.Context(), prefix) {
		if err != nil {
			t.Fatal(err)
		}
		keys = append(keys, key)
	}
	slices.Sort(keys)
	return keys
}

func random(size int) []byte {
	data := make([]byte, size)
	rand.Read(data)
	return data
}

// increment adds one to a counter.
func increment(ctx context.Context, s mcp.Store, key string) (count int, err error) {
	for {
		r, err := s.Get(ctx, key)
		if err != nil && !errors.Is(err, mcp.ErrNotFound) {
			return 0, err
		}
		n, _ := strconv.Atoi(string(r.Value))
		r.Value = []byte(strconv.Itoa(n + 1))
		if _, err = s.Put(ctx, key, r); !errors.Is(err, mcp.ErrConflict) {
			return n + 1, err
		}
	}
}

func TestStore(t *testing.T) {
	everywhere(t, func(t *testing.T, first, second *cluster.Node) {
		a, b := first.Store(), second.Store()

		t.Run("a write needs the current revision", func(t *testing.T) {
			wantAbsent(t, a, "k")
			wantConflict(t, a, "k", 7)
			one := put(t, a, "k", mcp.Record{Value: []byte("one")})
			if r := wantValue(t, b, "k", []byte("one")); r.Revision != one || !r.Expires.IsZero() {
				t.Fatalf("read back %+v, want revision %d and no expiry", r, one)
			}
			wantConflict(t, b, "k", 0)
			two := put(t, b, "k", mcp.Record{Revision: one})
			wantValue(t, a, "k", nil)
			wantConflict(t, a, "k", one)
			for range 2 {
				if err := a.Delete(t.Context(), "k"); err != nil {
					t.Fatal(err)
				}
			}
			wantAbsent(t, b, "k")
			wantConflict(t, b, "k", two)
			if three := put(t, b, "k", mcp.Record{}); three <= two {
				t.Fatalf("revision %d after %d", three, two)
			}
		})

		t.Run("any text is a key", func(t *testing.T) {
			keys := []string{"", ">", "*", "a", "a.*", "a.>", "a.b", "a b\r\nPUB x 0\r\n", "\x00\xff", "é", strings.Repeat("long", 2000), strings.Repeat("long", 2000) + "er"}
			for _, key := range keys {
				put(t, a, key, mcp.Record{Value: []byte(key)})
			}
			for _, key := range keys {
				wantValue(t, b, key, []byte(key))
			}
			for prefix, want := range map[string][]string{"a.": {"a.*", "a.>", "a.b"}, "*": {"*"}, keys[10] + "e": keys[11:], "none": nil} {
				if got := keysOf(t, b, prefix); !slices.Equal(got, want) {
					t.Errorf("Keys(%.20q) = %.20q, want %.20q", prefix, got, want)
				}
			}
			if all := keysOf(t, b, ""); slices.ContainsFunc(keys, func(key string) bool { return !slices.Contains(all, key) }) {
				t.Errorf("Keys of everything = %.20q", all)
			}
		})

		t.Run("an expired record is absent", func(t *testing.T) {
			later := time.Now().Add(time.Hour)
			revision := put(t, a, "x/kept", mcp.Record{Expires: later})
			if r := wantValue(t, b, "x/kept", nil); !r.Expires.Equal(later) {
				t.Fatalf("expires %v, want %v", r.Expires, later)
			}
			put(t, a, "x/far", mcp.Record{Expires: time.Date(9999, 1, 1, 0, 0, 0, 0, time.UTC)})
			revision = put(t, a, "x/kept", mcp.Record{Expires: time.Now().Add(-time.Second), Revision: revision})
			wantAbsent(t, b, "x/kept")
			wantConflict(t, b, "x/kept", revision)
			if got := keysOf(t, b, "x/"); !slices.Equal(got, []string{"x/far"}) {
				t.Fatalf("Keys = %q", got)
			}
			put(t, b, "x/kept", mcp.Record{Value: []byte("anew")})
			wantValue(t, a, "x/kept", []byte("anew"))
		})

		t.Run("concurrent updates lose nothing", func(t *testing.T) {
			var wg sync.WaitGroup
			for _, s := range []mcp.Store{a, b, a, b} {
				wg.Go(func() {
					for range 20 {
						if _, err := increment(t.Context(), s, "counter"); err != nil {
							t.Error(err)
						}
					}
				})
			}
			wg.Wait()
			wantValue(t, a, "counter", []byte("80"))
		})

		t.Run("a reader never sees half a replacement", func(t *testing.T) {
			fill := func(i int) []byte { return bytes.Repeat([]byte{byte(i)}, 600<<10) }
			revision := put(t, a, "torn", mcp.Record{Value: fill(0)})
			var wg sync.WaitGroup
			defer wg.Wait()
			wg.Go(func() {
				for range 10 {
					if r, err := b.Get(t.Context(), "torn"); err != nil || !bytes.Equal(r.Value, fill(int(r.Value[0]))) {
						t.Errorf("read a mixed value of %d bytes: %v", len(r.Value), err)
					}
				}
			})
			for i := range 10 {
				revision = put(t, a, "torn", mcp.Record{Value: fill(i + 1), Revision: revision})
			}
		})

		t.Run("a value may be larger than a message", func(t *testing.T) {
			value := random(33 << 20)
			put(t, a, "large", mcp.Record{Value: value})
			wantValue(t, b, "large", value)
			if _, err := a.Put(t.Context(), "too large", mcp.Record{Value: make([]byte, 49<<20)}); err == nil || !strings.Contains(err.Error(), "48 MiB") {
				t.Fatalf("Put past the limit = %v", err)
			}
		})
	})
}

func TestStoreIsBoundedAndFreesWhatIsGone(t *testing.T) {
	t.Parallel()
	for name, url := range map[string]string{"embedded": "", "three servers": natstest.Start(t, 3).URL} {
		t.Run(name, func(t *testing.T) {
			fillStore(t, open(t, cluster.Options{URL: url, Dir: t.TempDir(), MaxBytes: 4 << 20}).Store())
		})
	}
}

func fillStore(t *testing.T, s mcp.Store) {
	value := random(1500 << 10)
	revision := put(t, s, "first", mcp.Record{Value: value})
	for range 5 {
		revision = put(t, s, "first", mcp.Record{Value: value, Revision: revision})
	}
	put(t, s, "second", mcp.Record{Value: value})
	for range 3 {
		if _, err := s.Put(t.Context(), "third", mcp.Record{Value: value}); mcp.CodeOf(err) != mcp.CodeOverloaded {
			t.Fatalf("Put into a full store = %v", err)
		}
	}
	wantValue(t, s, "first", value)
	wantAbsent(t, s, "third")
	if err := s.Delete(t.Context(), "second"); err != nil {
		t.Fatal(err)
	}
	put(t, s, "third", mcp.Record{Value: value, Expires: time.Now().Add(time.Second)})
	testkit.Eventually(t, "the expired record is swept", func() bool {
		_, err := s.Put(t.Context(), "fourth", mcp.Record{Value: value})
		return err == nil
	})

	for i, size := 0, 32<<10; size > 0; i++ { // to the last byte
		if _, err := s.Put(t.Context(), strconv.Itoa(i), mcp.Record{Value: value[:size-1]}); mcp.CodeOf(err) == mcp.CodeOverloaded {
			size /= 8
		} else if err != nil {
			t.Fatal(err)
		}
	}
	if err := s.Delete(t.Context(), "first"); err != nil {
		t.Fatal(err)
	}
	wantAbsent(t, s, "first")
	put(t, s, "fifth", mcp.Record{Value: value[:1<<20]})
}
