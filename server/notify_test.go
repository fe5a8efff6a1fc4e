package server_test

import (
	"context"
	"errors"
	"log/slog"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/mayfly/mayfly/internal/testkit"
	"github.com/mayfly/mayfly/mcp"
	"github.com/mayfly/mayfly/server"
)

// A stream holds notifications, each as its short method and its params.
type stream chan string

func (s stream) Send(n mcp.Notification) error {
	s <- strings.TrimPrefix(n.Method, "notifications/") + " " + string(n.Params.Raw())
	return nil
}

func (s stream) want(t *testing.T, want ...string) {
	t.Helper()
	for _, w := range want {
		select {
		case got := <-s:
			if got != w {
				t.Errorf("got %s, want %s", got, w)
			}
		case <-time.After(testkit.Patience):
			t.Fatalf("%s never came", w)
		}
	}
}

// wantOnly is want for a stream that has been sent all it will get.
func (s stream) wantOnly(t *testing.T, want ...string) {
	t.Helper()
	if s.want(t, want...); len(s) > 0 {
		t.Errorf("also got %s", <-s)
	}
}

func TestProgressOnlyGrowsAndStopsWithTheCall(t *testing.T) {
	var leftOver context.Context
	s, req := withTool(func(ctx context.Context, _ none) (string, error) {
		for _, done := range []float64{0, 2, 2, 1, 3} {
			server.Progress(ctx, done, 3, "")
		}
		leftOver = ctx
		return "", nil
	})
	got := make(stream, 9)
	req.Sink = got
	serve(t, s, req)
	got.wantOnly(t)

	req.Meta.ProgressToken, req.Meta.LogLevel = `"p"`, mcp.LogDebug
	serve(t, s, req)
	server.Progress(leftOver, 4, 4, "")
	server.Log(leftOver).Error("late")
	got.wantOnly(t, `progress {"progress":0,"total":3,"progressToken":"p"}`,
		`progress {"progress":2,"total":3,"progressToken":"p"}`, `progress {"progress":3,"total":3,"progressToken":"p"}`)
}

func TestLogsGoOnlyToAClientThatAsks(t *testing.T) {
	s, req := withTool(func(ctx context.Context, _ none) (string, error) {
		log := server.Log(ctx)
		log.Debug("detail")
		log.Info("started")
		log.With("n", 1).WithGroup("db").Warn("slow", "n", 2, "n", 3, "took", time.Second, slog.Group("last",
			"error", mcp.Errorf(mcp.CodeUnavailable, "away").Because(errors.New("hunter2"))))
		return "", nil
	})
	got := make(stream, 9)
	req.Sink = got
	serve(t, s, req)
	got.wantOnly(t)
	req.Meta.LogLevel = mcp.LogInfo
	serve(t, s, req)
	got.wantOnly(t, `message {"level":"info","data":"started"}`,
		`message {"level":"warning","data":{"msg":"slow","n":1,"db.n":3,"db.took":"1s","db.last.error":"away"}}`)
}

// listen opens a stream, which ends with the test, and checks its acknowledgement.
func listen(t *testing.T, subject string, s *server.Server, room int, asked, agreed string) stream {
	t.Helper()
	got, done := make(stream, room), make(chan struct{})
	req := withParams(mcp.MethodListen, `{"notifications":`+asked+`}`)
	req.Sink = got
	go func() {
		defer close(done)
		if _, err := s.ServeMCP(as(t.Context(), subject), req); err != nil {
			t.Error(err)
		}
	}()
	t.Cleanup(func() { <-done })
	got.want(t, `subscriptions/acknowledged {"notifications":`+agreed+`}`)
	return got
}

func withResources(opts server.Options, uris ...string) *server.Server {
	s := server.New("test", "1", &opts)
	for _, uri := range uris {
		server.Resource(s, mcp.Resource{URI: uri}, func(context.Context) (string, error) { return "", nil })
	}
	return s
}

func TestAListenerGetsOnlyWhatItAskedFor(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := withResources(server.Options{}, "a://1", "a://2")
		got := listen(t, "", s, 9, `{"toolsListChanged":true,"promptsListChanged":true,"resourceSubscriptions":["a://1"],"taskIds":["t"]}`,
			`{"toolsListChanged":true,"resourceSubscriptions":["a://1"]}`)
		s.ResourceUpdated("a://2")
		s.Remove(server.KindResource, "a://2")
		s.ResourceUpdated("a://1")
		for range 2 { // the second changes nothing
			if err := s.SetTool(mcp.Tool{Name: "new"}, nil); err != nil {
				t.Fatal(err)
			}
			synctest.Wait()
		}
		got.wantOnly(t, `resources/updated {"uri":"a://1"}`, "tools/list_changed {}")
	})
}

func TestAListenerHearsNothingOfWhatItMayNotSee(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := withResources(server.Options{Allow: adminsOnly}, "a://1", "a://x")
		const all = `{"toolsListChanged":true,"resourceSubscriptions":["a://1","a://x"]}`
		admin := listen(t, "admin", s, 9, all, all)
		user := listen(t, "ada", s, 9, all, `{"toolsListChanged":true,"resourceSubscriptions":["a://1"]}`)
		server.Tool(s, "x", "", ok)
		s.ResourceUpdated("a://x")
		synctest.Wait()
		admin.wantOnly(t, "tools/list_changed {}", `resources/updated {"uri":"a://x"}`)
		user.wantOnly(t)
		server.Tool(s, "open", "", ok)
		user.wantOnly(t, "tools/list_changed {}")
	})
}

func TestASlowListenerSlowsNoPublisher(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := withResources(server.Options{}, "a://1")
		const filter = `{"resourceSubscriptions":["a://1"]}`
		got := listen(t, "", s, 0, filter, filter)
		for range 1000 {
			s.ResourceUpdated("a://1")
			synctest.Wait()
		}
		got.want(t, `resources/updated {"uri":"a://1"}`, `resources/updated {"uri":"a://1"}`)
		synctest.Wait()
		select {
		case extra := <-got:
			t.Errorf("the backlog was not coalesced: %s", extra)
		default:
		}
	})
}

func TestChangesReachListenersOnOtherReplicas(t *testing.T) {
	bus := embedded(t).Bus()
	a, b := withResources(server.Options{Bus: bus}, "a://1"), withResources(server.Options{Bus: bus}, "a://1")
	const filter = `{"resourceSubscriptions":["a://1"]}`
	got := listen(t, "", b, 9, filter, filter)
	a.ResourceUpdated("a://1")
	got.want(t, `resources/updated {"uri":"a://1"}`)
}

func TestAServerlessHostHoldsNoStreamOpen(t *testing.T) {
	t.Setenv("AWS_LAMBDA_FUNCTION_NAME", "test")
	s := withResources(server.Options{}, "a://1")
	server.Prompt(s, "p", "", ok)
	if got := string(serve(t, s, request(mcp.MethodDiscover, "", "")).Members.Get("capabilities")); strings.Contains(got, "true") {
		t.Errorf("it declares %s", got)
	}
	got := make(stream, 9)
	req := withParams(mcp.MethodListen, `{"notifications":{"toolsListChanged":true,"resourceSubscriptions":["a://1"]}}`)
	req.Sink = got
	wantMembers(t, serve(t, s, req), "{}")
	got.wantOnly(t, `subscriptions/acknowledged {"notifications":{}}`)
}
