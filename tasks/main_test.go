package tasks_test

import (
	"context"
	"errors"
	"iter"
	"log/slog"
	"maps"
	"slices"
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

// A world is a store and a bus in memory, for tests on a fake clock.
// replicas_test.go has the real ones.
type world struct {
	mu        sync.Mutex
	records   map[string]mcp.Record
	revision  uint64
	receivers map[*func([]byte)]string
}

func newWorld() *world {
	return &world{records: map[string]mcp.Record{}, receivers: map[*func([]byte)]string{}}
}

// A link is one replica's connection to a world.
type link struct {
	*world
	cut      atomic.Bool  // everything fails
	deaf     atomic.Bool  // messages are lost
	unsure   atomic.Int32 // this many writes to tasks are made, but reported as failed
	maxValue atomic.Int32
	uses     atomic.Int32
}

func (l *link) use() error {
	if l.uses.Add(1); l.cut.Load() {
		return mcp.Errorf(mcp.CodeUnavailable, "the store is away")
	}
	return nil
}

func (w *world) live(key string) mcp.Record {
	if r := w.records[key]; r.Expires.IsZero() || r.Expires.After(time.Now()) {
		return r
	}
	return mcp.Record{}
}

func (l *link) Get(_ context.Context, key string) (mcp.Record, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if err := l.use(); err != nil {
		return mcp.Record{}, err
	}
	if r := l.live(key); r.Revision != 0 {
		return r, nil
	}
	return mcp.Record{}, mcp.ErrNotFound
}

func (l *link) Put(_ context.Context, key string, r mcp.Record) (uint64, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if err := l.use(); err != nil {
		return 0, err
	}
	if limit := int(l.maxValue.Load()); limit > 0 && len(r.Value) > limit {
		return 0, errors.New("too large")
	}
	if l.live(key).Revision != r.Revision {
		return 0, mcp.ErrConflict
	}
	l.revision++
	r.Revision = l.revision
	l.records[key] = r
	if strings.Contains(key, "/task/") && l.unsure.Add(-1) >= 0 {
		return 0, mcp.Errorf(mcp.CodeOutcomeUnknown, "no confirmation")
	}
	return r.Revision, nil
}

func (l *link) Delete(_ context.Context, key string) error {
	l.mu.Lock()
	defer l.mu.Unlock()
	err := l.use()
	if err == nil {
		delete(l.records, key)
	}
	return err
}

func (w *world) keys(prefix string) []string {
	w.mu.Lock()
	defer w.mu.Unlock()
	return slices.DeleteFunc(slices.Sorted(maps.Keys(w.records)), func(key string) bool {
		return !strings.HasPrefix(key, prefix) || w.live(key).Revision == 0
	})
}

func (l *link) Keys(_ context.Context, prefix string) iter.Seq2[string, error] {
	return func(yield func(string, error) bool) {
		if err := l.use(); err != nil {
			yield("", err)
			return
		}
		for _, key := range l.keys(prefix) {
			if !yield(key, nil) {
				return
			}
		}
	}
}

func (l *link) Publish(topic string, message []byte) error {
	l.mu.Lock()
	defer l.mu.Unlock()
	if err := l.use(); err != nil {
		return err
	}
	for receive, subscribed := range l.receivers {
		if subscribed == topic {
			(*receive)(message)
		}
	}
	return nil
}

func (l *link) Subscribe(topic string, receive func([]byte)) (func(), error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	hear := func(message []byte) {
		if !l.deaf.Load() && !l.cut.Load() {
			receive(message)
		}
	}
	l.receivers[&hear] = topic
	return func() {
		l.mu.Lock()
		defer l.mu.Unlock()
		delete(l.receivers, &hear)
	}, l.use()
}

const lease = 15 * time.Second // the default

type replica struct {
	*server.Server
	m    *tasks.Manager
	link *link
}

// A tool is the one tool, "t", of the replicas in a test.
type tool func(ctx context.Context, m *tasks.Manager) (string, error)

func (w *world) manager(t *testing.T, opts tasks.Options) (*tasks.Manager, *link) {
	l := &link{world: w}
	opts.Store, opts.Bus, opts.Logger = l, l, slog.New(slog.DiscardHandler)
	m := tasks.New(opts)
	t.Cleanup(func() { _ = m.Shutdown(t.Context()) }) // which has ended, so it does not wait
	return m, l
}

func (w *world) replica(t *testing.T, name string, opts tasks.Options, fn tool) replica {
	m, l := w.manager(t, opts)
	s := server.New(name, "1", &server.Options{Logger: slog.New(slog.DiscardHandler)})
	m.Extend(s)
	server.Tool(s, "t", "", func(ctx context.Context, _ struct{}) (string, error) { return fn(ctx, m) })
	return replica{s, m, l}
}

// onTwoReplicas runs a test on a fake clock, which also fails it if a goroutine is left over.
func onTwoReplicas(t *testing.T, opts tasks.Options, fn tool, test func(t *testing.T, a, b replica)) {
	synctest.Test(t, func(t *testing.T) {
		w := newWorld()
		test(t, w.replica(t, "test", opts, fn), w.replica(t, "test", opts, fn))
	})
}

// detached returns a tool that is a task from its start.
func detached(opts *tasks.DetachOptions, fn func(context.Context) (string, error)) tool {
	return func(ctx context.Context, m *tasks.Manager) (string, error) {
		if err := m.Detach(ctx, opts); err != nil {
			return "", err
		}
		return fn(ctx)
	}
}

func work(ctx context.Context, d time.Duration) error {
	select {
	case <-ctx.Done():
	case <-time.After(d):
	}
	return ctx.Err()
}

func pass(d time.Duration) {
	time.Sleep(d)
	synctest.Wait()
}

func ask(ctx context.Context, key, message string) (string, error) {
	answer, err := server.Ask[struct {
		Word string `json:"word"`
	}](ctx, key, message)
	return answer.Word, err
}

func accept(key, word string) mcp.Object {
	return mcp.Object{{Name: key, Value: mcp.Raw(`{"action":"accept","content":{"word":"` + word + `"}}`)}}
}

func request(method, name string) *mcp.Request {
	return &mcp.Request{ID: "1", Method: method, Name: name, Meta: mcp.RequestMeta{
		ProtocolVersion: mcp.Version,
		Capabilities: mcp.ClientCapabilities{
			Elicitation: &mcp.ElicitationCapability{},
			Extensions:  map[string]mcp.Raw{mcp.ExtensionTasks: mcp.Raw("{}")},
		},
	}}
}

func toolCall() *mcp.Request { return request(mcp.MethodCallTool, "t") }

func withoutTasks(req *mcp.Request) *mcp.Request {
	req.Meta.Capabilities.Extensions = nil
	return req
}

func as(ctx context.Context, subject string) context.Context {
	return mcp.WithCaller(ctx, mcp.Caller{Subject: subject})
}

// serve sends a request of ada's, whose context ends with it.
func serve(t *testing.T, h mcp.Handler, req *mcp.Request) mcp.Result {
	t.Helper()
	ctx, cancel := context.WithCancel(as(t.Context(), "ada"))
	defer cancel()
	result, err := h.ServeMCP(ctx, req)
	if err != nil {
		t.Fatalf("%s: %v", req.Method, err)
	}
	return result
}

func wantRefusal(t *testing.T, subject string, h mcp.Handler, req *mcp.Request, code mcp.Code, says string) {
	t.Helper()
	if _, err := h.ServeMCP(as(t.Context(), subject), req); mcp.CodeOf(err) != code || !strings.Contains(err.Error(), says) {
		t.Errorf("%s: got error %d %v; want %d with %q", req.Method, mcp.CodeOf(err), err, code, says)
	}
}

func start(t *testing.T, h mcp.Handler, req *mcp.Request) (id string) {
	t.Helper()
	result := serve(t, h, req)
	if result.Type != mcp.ResultTask {
		t.Fatalf("got %s; want a task", result.AppendJSON(nil))
	}
	return result.Members.Text("taskId")
}

func get(t *testing.T, h mcp.Handler, id string) (task mcp.Task) {
	t.Helper()
	if err := serve(t, h, request(mcp.MethodGetTask, id)).Decode(&task); err != nil {
		t.Fatal(err)
	}
	return task
}

func answer(t *testing.T, h mcp.Handler, id string, responses mcp.Object) {
	t.Helper()
	req := request(mcp.MethodUpdateTask, id)
	req.Params = mcp.Object{{Name: "inputResponses", Value: responses.Raw()}}
	serve(t, h, req)
}

func textOf(result *mcp.Result) string {
	var out mcp.CallToolResult
	if err := result.Decode(&out); err != nil {
		return err.Error()
	}
	if out.IsError {
		return "error: " + out.Text()
	}
	return out.Text()
}

// summary gives a task's status and then its result, its questions' keys or its message.
func summary(task mcp.Task) string {
	detail := task.StatusMessage
	if task.Result != nil {
		detail = textOf(task.Result)
	} else if task.InputRequests != nil {
		detail = strings.Join(slices.Sorted(maps.Keys(task.InputRequests)), " ")
	}
	return strings.TrimSpace(string(task.Status) + " " + detail)
}

// want checks a task's summary once all that can happen without time passing has.
func want(t *testing.T, h mcp.Handler, id, want string) {
	t.Helper()
	synctest.Wait()
	got := summary(get(t, h, id))
	if start, open := strings.CutSuffix(want, "..."); got != want && (!open || !strings.HasPrefix(got, start)) {
		t.Fatalf("the task is %.300q, want %.300q", got, want)
	}
}
