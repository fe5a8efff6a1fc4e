package quota_test

import (
	"context"
	"errors"
	"math/rand/v2"
	"strconv"
	"testing"
	"testing/synctest"
	"time"

	"github.com/mayfly/mayfly/internal/quota"
	"github.com/mayfly/mayfly/mcp"
)

// A memory is a store for one goroutine on a fake clock. Package handle's tests have the real one.
type memory struct {
	mcp.Store
	records map[string]mcp.Record
	writes  uint64
}

func (m *memory) Get(_ context.Context, key string) (mcp.Record, error) {
	if r := m.records[key]; r.Expires.After(time.Now()) {
		return r, nil
	}
	return mcp.Record{}, mcp.ErrNotFound
}

func (m *memory) Put(ctx context.Context, key string, r mcp.Record) (uint64, error) {
	if old, _ := m.Get(ctx, key); old.Revision != r.Revision {
		return 0, mcp.ErrConflict
	}
	m.writes++
	r.Revision = m.writes
	m.records[key] = r
	return r.Revision, nil
}

func (m *memory) Delete(_ context.Context, key string) error {
	delete(m.records, key)
	return nil
}

const life, limit = 24 * time.Hour, 40 << 10

func newMeter() (quota.Meter, *memory) {
	store := &memory{records: map[string]mcp.Record{}}
	return quota.Meter{Store: store, Prefix: "usage/", Life: life}, store
}

func TestAWriteIsRefusedExactlyWhenItDoesNotFit(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		m, store := newMeter()
		random, ctx := rand.New(rand.NewPCG(1, 2)), t.Context()
		for step := range 5000 {
			time.Sleep(time.Duration(random.IntN(2)) * time.Hour) // whole 24ths of life, so that no expiry is late
			used := 0
			for i := range 20 {
				r, _ := store.Get(ctx, strconv.Itoa(i))
				used += len(r.Value)
			}
			key, size := strconv.Itoa(random.IntN(20)), (1+random.IntN(8))<<10
			old, _ := store.Get(ctx, key)
			var want error
			switch random.IntN(8) {
			case 0:
				if err := errors.Join(m.Delete(ctx, "ada", key, old), m.Delete(ctx, "ada", key, old)); err != nil {
					t.Fatal(err)
				}
				continue
			case 1: // someone else was quicker
				old.Revision, want = old.Revision+1, mcp.ErrConflict
			}
			if used-len(old.Value)+size > limit {
				want = quota.ErrExceeded
			}
			if err := m.Put(ctx, "ada", key, old, make([]byte, size), time.Now().Add(life), limit); !errors.Is(err, want) {
				t.Fatalf("step %d, with %d bytes in use, from %d to %d: got %v, want %v", step, used, len(old.Value), size, err, want)
			}
		}
	})
}

func TestASmallChangeIsOneWrite(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		m, store := newMeter()
		for size := 1; size <= 100; size++ {
			time.Sleep(time.Second)
			old, _ := store.Get(t.Context(), "k")
			if err := m.Put(t.Context(), "ada", "k", old, make([]byte, size), time.Now().Add(life), limit); err != nil {
				t.Fatal(err)
			}
		}
		if store.writes != 101 {
			t.Errorf("a hundred changes took %d writes", store.writes)
		}
	})
}

func TestACountOfFormat1IsStillRead(t *testing.T) {
	const key = "usage/_e5DDUC9V97qwYbNl5ADPQ8G-QmogG585ucXq3x9UCk"
	for count, code := range map[string]mcp.Code{`{"v":1,"bytes":{"4102444800000":40960}}`: mcp.CodeOf(quota.ErrExceeded), `{"v":2}`: mcp.CodeUnavailable} {
		m, store := newMeter()
		store.records[key] = mcp.Record{Value: []byte(count), Expires: time.Now().Add(life), Revision: 1}
		if err := m.Put(t.Context(), "ada", "k", mcp.Record{}, []byte("x"), time.Now().Add(life), limit); mcp.CodeOf(err) != code {
			t.Errorf("with %s: %v", count, err)
		}
	}
}
