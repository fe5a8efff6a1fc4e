package server_test

import (
	"context"
	"fmt"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/mayfly/mayfly/mcp"
	"github.com/mayfly/mayfly/server"
)

func TestAnExtensionAddsACapabilityAMethodAndAResultType(t *testing.T) {
	var parked *mcp.Request
	var saved []string
	s, req := withTool(func(ctx context.Context, in none) (string, error) {
		who, _ := askName(ctx, in)
		if parked == nil {
			_ = server.Suspend(ctx, func(_ context.Context, state string) (mcp.Result, error) {
				parked = toolCall("t", "")
				parked.RequestState = state
				return mcp.Result{Type: "com.example/parked"}, nil
			})
		}
		return server.Once(ctx, "greet", func() (string, error) { return "Hello, " + who, nil })
	})
	resume := mcp.HandlerFunc(func(ctx context.Context, _ *mcp.Request) (mcp.Result, error) {
		return s.Resume(ctx, parked, func(state string) error { saved = append(saved, state); return nil })
	})
	s.Extend(server.Extension{Name: "com.example/park", Settings: object(`{"max":1}`), Methods: map[string]mcp.Handler{"park/resume": resume}})

	if got := string(serve(t, s, request(mcp.MethodDiscover, "", "")).Members.Get("capabilities")); !strings.Contains(got, `"extensions":{"com.example/park":{"max":1}}`) {
		t.Errorf("it declares %s", got)
	}
	asked := wantAsked(t, serve(t, s, req), "name")
	if got := serve(t, s, retry(req, asked, ada)); got.Type != "com.example/parked" {
		t.Fatalf("got %s", got.AppendJSON(nil))
	}
	wantText(t, serve(t, s, request("park/resume", "", "")), "Hello, Ada")
	if len(saved) != 1 || !strings.Contains(saved[0], "Hello, Ada") {
		t.Errorf("saved %q", saved)
	}

	wantPanic(t, func() { s.Extend(server.Extension{Name: "park"}) }, "prefix")
	wantPanic(t, func() { s.Extend(server.Extension{Name: "com.example/park"}) }, "already")
	for _, method := range []string{"park/resume", mcp.MethodCallTool} {
		wantPanic(t, func() {
			s.Extend(server.Extension{Name: "com.example/b", Methods: map[string]mcp.Handler{method: resume}})
		}, method)
	}
}

func TestAnExtensionsNameIsAMetaKeyWithAPrefix(t *testing.T) {
	for _, name := range []string{"audit", "com.example/", "1com/audit", "com..example/audit", "com.example-/audit", "com.example/a/b", "com.example/my audit", "com.example/-a"} {
		wantPanic(t, func() { server.New("test", "1", nil).Extend(server.Extension{Name: name}) }, name, "com.example/audit")
	}
	server.New("test", "1", nil).Extend(server.Extension{Name: "a.b-2/c_d.e-f"})
}

func TestAnExtensionsNotificationsAllArriveOrTheStreamEnds(t *testing.T) {
	for _, c := range []struct {
		sent, heard int
		code        mcp.Code
	}{{20, 20, 0}, {5000, 1024, mcp.CodeOverloaded}} {
		synctest.Test(t, func(t *testing.T) {
			s := server.New("test", "1", nil)
			s.Extend(server.Extension{Name: "com.example/events",
				Listen: func(_ context.Context, _ *mcp.Request, asked mcp.Filter, agreed *mcp.Filter, sink mcp.Sink) (func(), error) {
					agreed.Extra = asked.Extra
					for i := range c.sent {
						err := sink.Send(mcp.Notification{Method: "notifications/event", Params: object(fmt.Sprintf(`{"n":%d}`, i))})
						if (err == nil) != (i < c.heard) {
							t.Fatalf("sending event %d: %v", i, err)
						}
					}
					return nil, nil
				}})
			got, req := make(stream, c.sent+1), withParams(mcp.MethodListen, `{"notifications":{"events":true}}`)
			req.Sink = got
			ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
			defer cancel()
			if _, err := s.ServeMCP(ctx, req); mcp.CodeOf(err) != c.code {
				t.Errorf("the stream ended with %v", err)
			}
			want := []string{`subscriptions/acknowledged {"notifications":{"events":true}}`}
			for i := range c.heard {
				want = append(want, fmt.Sprintf(`event {"n":%d}`, i))
			}
			got.wantOnly(t, want...)
		})
	}
}
