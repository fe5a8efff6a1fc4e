package e2e_test

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/mayfly/mayfly/internal/testkit"
	"github.com/mayfly/mayfly/internal/testkit/fixture"
	"github.com/mayfly/mayfly/internal/testkit/natstest"
	"github.com/mayfly/mayfly/internal/wire"
	"github.com/mayfly/mayfly/mcp"
	"github.com/mayfly/mayfly/seal"
)

// faultSeed fixes what the workers of the fault and soak tests do, and who is killed.
const faultSeed = 7728

// A ledger is a process of the library server in internal/testkit/ledger.
type ledger struct {
	*testkit.Process
	t         *testing.T
	addr, url string
	env, args []string
}

func newLedger(t *testing.T, env []string, args ...string) *ledger {
	addr := testkit.FreeAddr(t)
	l := &ledger{t: t, addr: addr, url: "http://" + addr + "/mcp", env: isolated(t, env...), args: append([]string{"-listen", addr}, args...)}
	l.start()
	return l
}

func (l *ledger) start() {
	l.Process = testkit.Start(l.t, l.env, testkit.Build(l.t, "./internal/testkit/ledger"), l.args...)
	testkit.AwaitPort(l.t, l.addr)
}

func (l *ledger) kill() {
	must(l.t, l.Cmd.Process.Kill())
	<-l.Exited
}

// A job is a task whose id was given out.
type job struct {
	id, name    string
	restartable bool
	completed   bool // it was seen so before the faults had passed
}

// A workload is mixed requests to ledgers, and its record of what they acknowledged.
type workload struct {
	t       *testing.T
	conns   []mcp.Handler
	journal string
	lists   []string
	stop    func()

	served, refused atomic.Int64
	mu              sync.Mutex
	appended        map[string][]string // by handle
	jobs            []*job
}

func startWorkload(t *testing.T, journal string, ledgers ...*ledger) *workload {
	w := &workload{t: t, journal: journal, appended: map[string][]string{}}
	for _, l := range ledgers {
		w.conns = append(w.conns, dial(t, l.url))
	}
	for range 3 { // fewer than there are workers, so that their updates collide
		w.lists = append(w.lists, fixture.Text(fixture.Must(bounded(t), t, w.conns[0], fixture.Call("create", "{}"))))
	}
	ctx, cancel := context.WithCancel(t.Context())
	var workers sync.WaitGroup
	for worker := range 8 {
		workers.Go(func() {
			random := rand.New(rand.NewPCG(faultSeed, uint64(worker)))
			for step := 0; wire.Pause(ctx, 20*time.Millisecond); step++ {
				w.step(random, fmt.Sprintf("w%d.%d", worker, step))
			}
		})
	}
	w.stop = func() { cancel(); workers.Wait() }
	t.Cleanup(w.stop)
	return w
}

// send reports whether a request succeeded. It may fail, but it must not hang.
func (w *workload) send(conn mcp.Handler, req *mcp.Request) (mcp.Result, bool) {
	ctx, cancel := context.WithTimeout(w.t.Context(), 2*testkit.Patience)
	defer cancel()
	res, err := conn.ServeMCP(ctx, req)
	if errors.Is(ctx.Err(), context.DeadlineExceeded) {
		w.t.Errorf("%s %s hung", req.Method, req.Name)
	}
	if err != nil || string(res.Members.Get("isError")) == "true" {
		w.refused.Add(1)
		return res, false
	}
	w.served.Add(1)
	return res, true
}

func (w *workload) step(random *rand.Rand, name string) {
	conn := w.conns[random.IntN(len(w.conns))]
	switch kind, pick := random.IntN(10), random.IntN(1<<20); {
	case kind < 2:
		if res, ok := w.send(conn, fixture.Call("echo", fmt.Sprintf(`{"text":%q}`, name))); ok && fixture.Text(res) != name {
			w.t.Errorf("sent %s, and got %s", name, fixture.Text(res))
		}
	case kind < 6:
		list := w.lists[pick%len(w.lists)]
		if _, ok := w.send(conn, fixture.Call("append", fmt.Sprintf(`{"handle":%q,"text":%q}`, list, name))); ok {
			w.mu.Lock()
			defer w.mu.Unlock()
			w.appended[list] = append(w.appended[list], name)
		}
	case kind < 8:
		w.startJob(conn, name, pick%500, kind == 6)
	default:
		w.pollJob(conn, pick)
	}
}

func (w *workload) startJob(conn mcp.Handler, name string, millis int, restartable bool) *job {
	res, ok := w.send(conn, acceptingTasks(fixture.Call("work", fmt.Sprintf(`{"name":%q,"millis":%d,"restartable":%t}`, name, millis, restartable))))
	if !ok {
		return nil
	}
	j := &job{id: res.Members.Text("taskId"), name: name, restartable: restartable}
	w.mu.Lock()
	defer w.mu.Unlock()
	w.jobs = append(w.jobs, j)
	return j
}

func (w *workload) pollJob(conn mcp.Handler, pick int) {
	w.mu.Lock()
	jobs := w.jobs
	w.mu.Unlock()
	if len(jobs) == 0 {
		return
	}
	j := jobs[pick%len(jobs)]
	if res, ok := w.send(conn, aboutTask(mcp.MethodGetTask, j.id)); ok && res.Members.Text("status") == string(mcp.TaskCompleted) {
		w.mu.Lock()
		defer w.mu.Unlock()
		j.completed = true
	}
}

// goOn waits until some more updates have been acknowledged.
func (w *workload) goOn() {
	w.t.Helper()
	enough := w.updates() + 40
	testkit.Eventually(w.t, "updates are acknowledged", func() bool { return w.updates() >= enough })
}

func (w *workload) updates() (n int) {
	w.mu.Lock()
	defer w.mu.Unlock()
	for _, names := range w.appended {
		n += len(names)
	}
	return n
}

func (w *workload) journalled() map[string]int {
	data, _ := os.ReadFile(w.journal) // there is none before the first task
	counts := map[string]int{}
	for line := range strings.Lines(string(data)) {
		counts[strings.TrimSpace(line)]++
	}
	return counts
}

// killAtWork kills a ledger while it is in the middle of a task of each kind, and returns those.
func (w *workload) killAtWork(l *ledger, name string) (restartable, other *job) {
	w.t.Helper()
	conn := dial(w.t, l.url)
	restartable, other = w.startJob(conn, name+"-restartable", 5000, true), w.startJob(conn, name+"-other", 3_600_000, false)
	if restartable == nil || other == nil {
		w.t.Fatal("a healthy replica made no task")
	}
	testkit.Eventually(w.t, "the tasks have begun", func() bool {
		counts := w.journalled()
		return counts["work "+restartable.name] == 1 && counts["work "+other.name] == 1
	})
	l.kill()
	return restartable, other
}

// audit stops the load, and checks that all that was acknowledged is there, once.
func (w *workload) audit(conn mcp.Handler, restarted, lost *job) {
	t := w.t
	w.stop()
	for list, acknowledged := range w.appended {
		stored := strings.Fields(fixture.Text(fixture.Must(bounded(t), t, conn, fixture.Call("read", fmt.Sprintf(`{"handle":%q}`, list)))))
		if slices.Sort(stored); len(slices.Compact(slices.Clone(stored))) != len(stored) {
			t.Errorf("an update was made twice: %v", stored)
		}
		if missing := slices.DeleteFunc(slices.Clone(acknowledged), func(name string) bool { return slices.Contains(stored, name) }); len(missing) > 0 {
			t.Errorf("acknowledged updates were lost: %v", missing)
		}
	}
	failed := 0
	for _, j := range w.jobs {
		switch task := w.awaitEnd(conn, j); {
		case task.Status == mcp.TaskCompleted && fixture.Text(*task.Result) == "did "+j.name && j != lost:
		case task.Status == mcp.TaskFailed && !j.restartable && !j.completed && task.Error.Message != "":
			failed++
		default:
			t.Errorf("%+v ended as %+v (%v)", *j, task, task.Error)
		}
	}
	counts := w.journalled()
	for _, j := range w.jobs {
		if runs := counts["work "+j.name]; !j.restartable && runs > 1 {
			t.Errorf("%s is not restartable, and ran %d times", j.name, runs)
		}
	}
	if steps, runs := counts["begin "+restarted.name], counts["work "+restarted.name]; steps != 1 || runs < 2 {
		t.Errorf("the interrupted task made its finished step %d times in %d runs, want once in two", steps, runs)
	}
	t.Logf("%d requests were served and %d failed; %d updates were kept; of %d tasks, %d failed", w.served.Load(), w.refused.Load(), w.updates(), len(w.jobs), failed)
}

func (w *workload) awaitEnd(conn mcp.Handler, j *job) mcp.Task {
	for ctx := bounded(w.t); ; time.Sleep(100 * time.Millisecond) {
		task, err := fetchTask(ctx, conn, j.id)
		if err != nil {
			w.t.Fatalf("the task %s: %v", j.name, err)
		}
		if task.Status.Ended() {
			return task
		}
	}
}

func TestNothingAcknowledgedIsLostWhenAReplicaAndANATSServerAreKilled(t *testing.T) {
	takesLong(t)
	t.Parallel()
	nats, journal := natstest.Start(t, 3), filepath.Join(t.TempDir(), "journal")
	env := []string{"MAYFLY_KEYS=" + seal.NewKey(), "MAYFLY_CLUSTER=" + nats.URL}
	var ledgers []*ledger
	for range 3 {
		ledgers = append(ledgers, newLedger(t, env, "-journal", journal))
	}
	random := rand.New(rand.NewPCG(faultSeed, 0))
	victim := ledgers[random.IntN(3)]

	w := startWorkload(t, journal, ledgers...)
	w.goOn()
	restarted, lost := w.killAtWork(victim, "doomed")
	for _, i := range random.Perm(3) { // one of them is the leader
		nats.Servers[i].Kill()
		w.goOn()
		nats.Servers[i].Restart()
		nats.AwaitHealth()
	}
	victim.start()
	w.goOn()
	w.audit(dial(t, victim.url), restarted, lost)
}

func TestNothingAcknowledgedIsLostWhenTheEmbeddedStoreIsKilled(t *testing.T) {
	takesLong(t)
	t.Parallel()
	journal := filepath.Join(t.TempDir(), "journal")
	l := newLedger(t, nil, "-state", t.TempDir(), "-journal", journal)
	w := startWorkload(t, journal, l)
	for range 2 {
		w.goOn()
		l.kill()
		l.start()
	}
	w.goOn()
	restarted, lost := w.killAtWork(l, "doomed")
	l.start()
	w.goOn()
	w.audit(dial(t, l.url), restarted, lost)
}
