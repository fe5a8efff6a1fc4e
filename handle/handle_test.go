package handle_test

import (
	"context"
	"errors"
	"reflect"
	"regexp"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/mayfly/mayfly/cluster"
	"github.com/mayfly/mayfly/handle"
	"github.com/mayfly/mayfly/internal/testkit"
	"github.com/mayfly/mayfly/internal/testkit/natstest"
	"github.com/mayfly/mayfly/mcp"
	"github.com/mayfly/mayfly/seal"
)

const unknown = "this note handle is unknown or has expired; create a new note"

type note struct {
	Text  string
	Marks []int64
}

var keys, _ = seal.ParseKeys("MDEyMzQ1Njc4OWFiY2RlZjAxMjM0NTY3ODlhYmNkZWY=")

func as(t *testing.T, subject string) context.Context {
	return mcp.WithCaller(t.Context(), mcp.Caller{Issuer: "https://login.example", Subject: subject})
}

func openStore(t *testing.T, url string) mcp.Store {
	t.Helper()
	n, err := cluster.Open(t.Context(), cluster.Options{URL: url, Dir: t.TempDir(), Keys: keys})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { n.Close() })
	return n.Store()
}

func wantUnknown(t *testing.T, what string, err error) {
	t.Helper()
	if !errors.Is(err, handle.ErrUnknown) || err.Error() != unknown {
		t.Errorf("%s: got %v, want %q", what, err, unknown)
	}
}

// handles is what both kinds have in common.
type handles interface {
	Create(context.Context, note) (string, error)
	Read(context.Context, string) (note, error)
}

func TestAHandleWorksOnlyForItsCallerAndKind(t *testing.T) {
	store := openStore(t, "")
	for name, of := range map[string]func(kind string) handles{
		"sealed": func(kind string) handles { return handle.NewSealed[note](kind, &handle.SealedOptions{Keys: keys}) },
		"stored": func(kind string) handles { return handle.NewStored[note](store, kind, nil) },
	} {
		t.Run(name, func(t *testing.T) {
			want := note{"secret", []int64{7960607143101464576}}
			h, err := of("note").Create(as(t, "a"), want)
			again, _ := of("note").Create(as(t, "a"), want)
			if err != nil || h == again || !regexp.MustCompile(`^note_[\w-]{26,}$`).MatchString(h) {
				t.Fatalf("Create = %q and then %q, %v", h, again, err)
			}
			if got, err := of("note").Read(as(t, "a"), h); err != nil || got.Text != want.Text || !slices.Equal(got.Marks, want.Marks) {
				t.Errorf("Read = %v, %v", got, err)
			}
			otherKind, _ := of("Note").Create(as(t, "a"), want)
			for _, bad := range []string{"", "note_", h[:len(h)-1], h + "a", h[5:], otherKind, "note_*.>\r\n", strings.Repeat("x", 1<<20)} {
				_, err := of("note").Read(as(t, "a"), bad)
				wantUnknown(t, "a bad handle", err)
			}
			for _, ctx := range []context.Context{as(t, "b"), t.Context(), mcp.WithCaller(t.Context(), mcp.Caller{Subject: "a"})} {
				_, err := of("note").Read(ctx, h)
				wantUnknown(t, "another caller", err)
			}
			if _, err := of("note").Create(as(t, "a"), note{Text: strings.Repeat("x", 1<<20)}); err == nil || !strings.Contains(err.Error(), "the limit is") {
				t.Errorf("Create of a large value = %v", err)
			}
		})
	}
}

func TestAValueComesBackAsItWas(t *testing.T) {
	type query struct {
		Filter map[string]any
		Within time.Duration
	}
	queries, want := handle.NewSealed[query]("query", nil), query{map[string]any{"id": int64(7960607143101464577)}, time.Minute}
	h, err := queries.Create(t.Context(), want)
	if got, _ := queries.Read(t.Context(), h); err != nil || !reflect.DeepEqual(got, want) {
		t.Errorf("got %#v, %v", got, err)
	}
}

func TestASealedHandleExpires(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		notes := handle.NewSealed[note]("note", nil)
		h, _ := notes.Create(t.Context(), note{})
		time.Sleep(24*time.Hour - time.Second)
		if _, err := notes.Read(t.Context(), h); err != nil {
			t.Fatal(err)
		}
		time.Sleep(time.Second)
		_, err := notes.Read(t.Context(), h)
		wantUnknown(t, "after a day", err)
	})
}

func TestAServerlessHostWithoutKeysIsTold(t *testing.T) {
	t.Setenv(seal.KeysVariable, "")
	t.Setenv("AWS_LAMBDA_FUNCTION_NAME", "f")
	if _, err := handle.NewSealed[note]("note", nil).Create(t.Context(), note{}); !errors.Is(err, seal.ErrNoKeys) {
		t.Fatal(err)
	}
}

func TestStoredHandles(t *testing.T) {
	store, ctx := openStore(t, ""), as(t, "a")
	notes := handle.NewStored[note](store, "note", nil)
	mark := func(n *note) error { n.Marks = append(n.Marks, 1); return nil }
	wantGone := func(ctx context.Context, what, h string) {
		t.Helper()
		_, err := notes.Update(ctx, h, mark)
		wantUnknown(t, what, err)
		wantUnknown(t, what, notes.Delete(ctx, h))
	}
	h, _ := notes.Create(ctx, note{Text: "kept"})
	wantGone(as(t, "b"), "another caller", h)

	refusal := errors.New("no")
	if _, err := notes.Update(ctx, h, func(n *note) error { n.Text = "spoilt"; return refusal }); !errors.Is(err, refusal) {
		t.Errorf("a refused change = %v", err)
	}
	if _, err := notes.Update(ctx, h, func(n *note) error { n.Text = strings.Repeat("x", 1<<20); return nil }); err == nil {
		t.Error("a value grew past the limit")
	}
	if got, err := notes.Read(ctx, h); err != nil || got.Text != "kept" || len(got.Marks) > 0 {
		t.Errorf("after failed changes: %.20v, %v", got, err)
	}

	_, err := notes.Update(ctx, h, func(*note) error { return notes.Delete(ctx, h) })
	wantUnknown(t, "deleted during an update", err)
	wantGone(ctx, "deleted", h)

	brief := handle.NewStored[note](store, "note", &handle.StoredOptions{Life: 50 * time.Millisecond})
	h, _ = notes.Create(ctx, note{})
	if _, err := brief.Update(ctx, h, mark); err != nil { // an update sets the expiry anew
		t.Fatal(err)
	}
	testkit.Eventually(t, "the handle expires", func() bool { _, err := notes.Read(ctx, h); return err != nil })
	wantGone(ctx, "expired", h)
}

func TestUpdatesFromSeveralReplicasLoseNothing(t *testing.T) {
	var replicas []*handle.Stored[note]
	for _, server := range natstest.Start(t, 3).Servers {
		replicas = append(replicas, handle.NewStored[note](openStore(t, server.Addr), "note", nil))
	}
	h, err := replicas[0].Create(t.Context(), note{})
	if err != nil {
		t.Fatal(err)
	}
	var want []int64
	var wg sync.WaitGroup
	for i := range int64(90) {
		want = append(want, i)
		wg.Go(func() {
			if _, err := replicas[i%3].Update(t.Context(), h, func(n *note) error { n.Marks = append(n.Marks, i); return nil }); err != nil {
				t.Error(err)
			}
		})
	}
	wg.Wait()
	got, err := replicas[1].Read(t.Context(), h)
	if slices.Sort(got.Marks); err != nil || !slices.Equal(got.Marks, want) {
		t.Fatalf("got %v, %v", got.Marks, err)
	}
}

func TestOneCallerCannotFillTheStore(t *testing.T) {
	const room = 20 // small notes
	store, ctx := openStore(t, ""), as(t, "a")
	replica := func() *handle.Stored[note] {
		return handle.NewStored[note](store, "note", &handle.StoredOptions{MaxBytesPerCaller: room << 10})
	}
	fill := func(ctx context.Context, want int) []string {
		t.Helper()
		made := make([]string, 2*room)
		var wg sync.WaitGroup
		for i := range made {
			wg.Go(func() {
				var err error
				if made[i], err = replica().Create(ctx, note{}); err != nil && mcp.CodeOf(err) != mcp.CodeOverloaded {
					t.Error(err)
				}
			})
		}
		wg.Wait()
		if made = slices.DeleteFunc(made, func(h string) bool { return h == "" }); len(made) != want {
			t.Fatalf("there was room for %d, want %d", len(made), want)
		}
		return made
	}
	resize := func(h string, size int) error {
		_, err := replica().Update(ctx, h, func(n *note) error { n.Text = strings.Repeat("x", size); return nil })
		return err
	}
	made := fill(ctx, room)
	fill(as(t, "b"), room)
	fill(t.Context(), 2*room)
	if err := resize(made[0], 1<<10); mcp.CodeOf(err) != mcp.CodeOverloaded || !strings.Contains(err.Error(), "delete some") {
		t.Errorf("growing past the limit: %v", err)
	}

	var wg sync.WaitGroup
	for i := range 30 { // ten deletions of each make room for one
		wg.Go(func() { _ = replica().Delete(ctx, made[1+i%3]) })
	}
	wg.Wait()
	if err := errors.Join(resize(made[0], 2<<10), resize(made[0], 1<<10), resize(made[4], 100)); err != nil {
		t.Fatal(err)
	}
	fill(ctx, 2)
}

type brokenStore struct{ mcp.Store }

func (brokenStore) Get(context.Context, string) (mcp.Record, error) {
	return mcp.Record{}, errors.New("dial db.internal")
}

func TestAFailingStoreIsNotAnUnknownHandle(t *testing.T) {
	_, err := handle.NewStored[note](brokenStore{}, "note", nil).Read(t.Context(), "note_x")
	if errors.Is(err, handle.ErrUnknown) || mcp.AsError(err).Message != "the store that keeps the note failed" {
		t.Fatal(err)
	}
}

// The fixtures are of format 1, which later versions must go on reading.
func TestFixtures(t *testing.T) {
	const sealed = "note_AZPMrs0AAAdfWe7OH5PWRkZbso3EzuaTD0EBjLANE261Z53J-42VgBy7X4zy9SZWY7tRmiNro30LHd-4P8IMoxR4VoqJxc7_bNaZ7i10FA"
	if got, err := handle.NewSealed[note]("note", &handle.SealedOptions{Keys: keys}).Read(as(t, "a"), sealed); err != nil || got.Text != "old" {
		t.Errorf("the sealed fixture: %v, %v", got, err)
	}
	store := openStore(t, "")
	notes := handle.NewStored[note](store, "note", nil)
	const key = "handle/note/F4SH_fwCBmDghBiw62JHD2J8cEChqbPJsjtPRi5pUgc"
	revision, _ := store.Put(t.Context(), key, mcp.Record{Value: []byte("\x01" + `{"Text":"old","Marks":[]}`)})
	if got, err := notes.Read(as(t, "a"), "note_fixture"); err != nil || got.Text != "old" {
		t.Errorf("the stored fixture: %v, %v", got, err)
	}
	_, _ = store.Put(t.Context(), key, mcp.Record{Value: []byte("\x02{}"), Revision: revision})
	if _, err := notes.Read(as(t, "a"), "note_fixture"); err == nil || !strings.Contains(err.Error(), "later version") {
		t.Errorf("a later format: %v", err)
	}
}
