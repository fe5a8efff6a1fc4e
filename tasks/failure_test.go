package tasks_test

import (
	"context"
	"errors"
	"fmt"
	"iter"
	"os"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/mayfly/mayfly/mcp"
	"github.com/mayfly/mayfly/server"
	"github.com/mayfly/mayfly/tasks"
)

var restartable = &tasks.DetachOptions{Restartable: true}

// A diary records the steps of a job that takes a minute for each of two.
type diary struct {
	mu      sync.Mutex
	entries []string
}

func (d *diary) add(entry string) {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.entries = append(d.entries, entry)
}

func (d *diary) twoSteps(ctx context.Context) (string, error) {
	for _, step := range []string{"one", "two"} {
		_, err := server.Once(ctx, step, func() (bool, error) {
			d.add(step)
			err := work(ctx, time.Minute)
			if err != nil {
				d.add("stopped")
			}
			return true, err
		})
		if err != nil {
			return "", errors.New("reworded") // so that nothing shows it was interrupted
		}
	}
	return "done for " + mcp.CallerFrom(ctx).Subject, nil
}

func (d *diary) want(t *testing.T, want string) {
	t.Helper()
	d.mu.Lock()
	defer d.mu.Unlock()
	if got := strings.Join(d.entries, " "); got != want {
		t.Errorf("the steps were %q, want %q", got, want)
	}
}

func TestACutOffReplicaStopsBeforeAnotherContinuesItsTask(t *testing.T) {
	var d diary
	onTwoReplicas(t, tasks.Options{}, detached(restartable, d.twoSteps), func(t *testing.T, a, b replica) {
		if err := b.m.Recover(t.Context()); err != nil {
			t.Fatal(err)
		}
		id := start(t, a, toolCall())
		pass(70 * time.Second)
		a.link.cut.Store(true)
		pass(2 * lease) // and nobody asks
		d.want(t, "one two stopped two")
		a.link.cut.Store(false)
		pass(time.Minute)
		want(t, a, id, "completed done for ada")
		d.want(t, "one two stopped two")
		if left := a.link.keys("open/"); len(left) > 0 {
			t.Errorf("the store still has %q", left)
		}
	})
}

func TestAnOrphanThatIsNotRestartableFailsAndStaysFailed(t *testing.T) {
	var d diary
	onTwoReplicas(t, tasks.Options{}, detached(nil, d.twoSteps), func(t *testing.T, a, b replica) {
		id := start(t, a, toolCall())
		got := listen(t, "ada", b, id)
		a.link.cut.Store(true)
		pass(2 * lease)
		const reason = "failed the replica that ran this task died, and the task is not restartable; part of its work may have been done"
		got.want(t, "acknowledged 1, working, "+reason)
		a.link.cut.Store(false)
		pass(5 * time.Minute)
		want(t, a, id, reason)
		d.want(t, "one stopped")
	})
}

func TestAnOutageOfTheStoreLosesNoTask(t *testing.T) {
	for steps, opts := range map[string]*tasks.DetachOptions{"one two": nil, "one stopped one two": restartable} {
		var d diary
		onTwoReplicas(t, tasks.Options{}, detached(opts, d.twoSteps), func(t *testing.T, a, b replica) {
			id := start(t, a, toolCall())
			want(t, b, id, "working")
			a.link.cut.Store(true)
			b.link.cut.Store(true)
			pass(3 * time.Minute)
			wantRefusal(t, "ada", b, request(mcp.MethodGetTask, id), mcp.CodeUnavailable, "away")
			wantRefusal(t, "ada", b, toolCall(), mcp.CodeUnavailable, "not started")
			a.link.cut.Store(false)
			b.link.cut.Store(false)
			want(t, b, id, "working") // though no lease has been renewed yet
			pass(3 * time.Minute)
			want(t, b, id, "completed done for ada")
			d.want(t, steps)
		})
	}
}

func TestAnUnconfirmedWriteIsNotMadeTwice(t *testing.T) {
	fn := detached(restartable, func(ctx context.Context) (string, error) {
		_ = work(ctx, time.Second)
		return asking(ctx)
	})
	onTwoReplicas(t, tasks.Options{}, fn, func(t *testing.T, a, b replica) {
		id := start(t, a, toolCall())
		a.link.unsure.Store(2)
		pass(2 * time.Second)
		want(t, b, id, "input_required 1-q")
		answer(t, b, id, accept("1-q", "yes"))
		pass(2 * time.Second)
		want(t, b, id, "completed yes")
	})
}

func TestATaskWhoseCreationWasReportedAsFailedNeverRuns(t *testing.T) {
	var d diary
	onTwoReplicas(t, tasks.Options{}, detached(restartable, d.twoSteps), func(t *testing.T, a, b replica) {
		a.link.unsure.Store(1)
		wantRefusal(t, "ada", a, toolCall(), mcp.CodeUnavailable, "not started")
		if err := errors.Join(a.m.Shutdown(t.Context()), b.m.Recover(t.Context())); err != nil {
			t.Fatal(err)
		}
		pass(time.Hour)
		d.want(t, "")
	})
}

func TestAResultThatTheStoreRefusesFailsTheTask(t *testing.T) {
	fn := detached(nil, func(context.Context) (string, error) { return strings.Repeat("x", 5000), nil })
	onTwoReplicas(t, tasks.Options{}, fn, func(t *testing.T, a, b replica) {
		a.link.maxValue.Store(1000)
		id := start(t, a, toolCall())
		pass(time.Minute)
		want(t, b, id, "failed the task ran, but the store refused its outcome...")
	})
}

func TestATaskThatKillsItsReplicasIsGivenUp(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		w := newWorld()
		var runs atomic.Int32
		deadly := func() (r replica) {
			r = w.replica(t, "test", tasks.Options{}, detached(restartable, func(ctx context.Context) (string, error) {
				_ = work(ctx, time.Second)
				runs.Add(1)
				r.link.cut.Store(true)
				return "", work(ctx, time.Hour)
			}))
			return r
		}
		id := start(t, deadly(), toolCall())
		for range 6 {
			pass(2 * lease)
			get(t, deadly(), id)
		}
		want(t, deadly(), id, "failed 4 replicas died...")
		if runs.Load() != 4 {
			t.Errorf("it ran %d times", runs.Load())
		}
	})
}

func shutDown(t *testing.T, r replica, grace time.Duration) error {
	ctx, cancel := context.WithTimeout(t.Context(), grace)
	defer cancel()
	return r.m.Shutdown(ctx)
}

func TestShutdownWaitsThenHandsOverOrFails(t *testing.T) {
	for _, c := range []struct {
		opts         *tasks.DetachOptions
		grace        time.Duration
		err          error
		ended, steps string
	}{
		{nil, time.Hour, nil, "completed done for ada", "one two"},
		{nil, 90 * time.Second, context.DeadlineExceeded, "failed the replica that ran this task shut down...", "one two stopped"},
		{restartable, 90 * time.Second, context.DeadlineExceeded, "completed done for ada", "one two stopped two"},
	} {
		var d diary
		onTwoReplicas(t, tasks.Options{}, detached(c.opts, d.twoSteps), func(t *testing.T, a, b replica) {
			id := start(t, a, toolCall())
			if err := shutDown(t, a, c.grace); !errors.Is(err, c.err) {
				t.Errorf("Shutdown returned %v", err)
			}
			wantRefusal(t, "ada", a, toolCall(), mcp.CodeUnavailable, "shutting down")
			get(t, b, id)
			pass(time.Minute)
			want(t, b, id, c.ended)
			d.want(t, c.steps)
		})
	}
}

func TestAWaitingTaskKeepsItsQuestionThroughAHandover(t *testing.T) {
	onTwoReplicas(t, tasks.Options{}, detached(restartable, asking), func(t *testing.T, a, b replica) {
		id := start(t, a, toolCall())
		want(t, a, id, "input_required 1-q")
		if err := shutDown(t, a, time.Second); err != nil {
			t.Errorf("Shutdown waited for an answer: %v", err)
		}
		answer(t, b, id, accept("1-q", "yes"))
		want(t, b, id, "completed yes")
	})
}

func signing(ctx context.Context) (string, error) {
	kept, _ := server.Once(ctx, "step", func() (string, error) { return "lost", nil })
	return fmt.Sprint(kept, " for ", mcp.CallerFrom(ctx).Subject), server.AskURL(ctx, "sign", "Sign.", "https://example.com/sign")
}

// The record is of a restartable task whose replica died while a question was out.
func TestARecordOfFormat1IsStillRead(t *testing.T) {
	onTwoReplicas(t, tasks.Options{}, detached(restartable, signing), func(t *testing.T, a, _ replica) {
		value, err := os.ReadFile("testdata/record-1.json")
		if err != nil {
			t.Fatal(err)
		}
		members, _ := mcp.ParseObject(value)
		id := members.Text("id")
		if _, err := a.link.Put(t.Context(), "tasks/@test/task/"+id, mcp.Record{Value: value}); err != nil {
			t.Fatal(err)
		}
		want(t, a, id, "input_required 1-sign")
		answer(t, a, id, mcp.Object{{Name: "1-sign", Value: mcp.Raw(`{"action":"accept"}`)}})
		want(t, a, id, "completed kept for ada")
	})
}

// A listingStore notes what it was last asked to list.
type listingStore struct {
	*link
	prefix string
}

func (s *listingStore) Keys(ctx context.Context, prefix string) iter.Seq2[string, error] {
	s.prefix = prefix
	return s.link.Keys(ctx, prefix)
}

func TestASweepPassesOverNoFinishedTask(t *testing.T) {
	const name, indexed = "a server with a long name", 16 // bytes of a key, in package cluster's store
	synctest.Test(t, func(t *testing.T) {
		w := newWorld()
		a := w.replica(t, name, tasks.Options{}, detached(nil, func(context.Context) (string, error) { return "done", nil }))
		want(t, a, start(t, a, toolCall()), "completed done")
		store := &listingStore{link: a.link}
		m := tasks.New(tasks.Options{Store: store})
		m.Extend(server.New(name, "1", nil))
		if err := errors.Join(m.Recover(t.Context()), m.Shutdown(t.Context())); err != nil {
			t.Fatal(err)
		}
		if read := w.keys(store.prefix[:indexed]); len(read) > 0 {
			t.Errorf("listing %q reads %q", store.prefix, read)
		}
	})
}
