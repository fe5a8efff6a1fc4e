package console_test

import (
	"context"
	"errors"
	"io"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/mayfly/mayfly/internal/console"
	"github.com/mayfly/mayfly/mcp"
	"github.com/mayfly/mayfly/telemetry"
)

const aCall = `{"method":"tools/call","name":"a","arguments":{}}`

func do(t *testing.T, req *http.Request) (*http.Response, string) {
	t.Helper()
	res, err := http.DefaultClient.Do(req)
	if err != nil {
		t.Fatal(err)
	}
	defer res.Body.Close()
	body, err := io.ReadAll(res.Body)
	if err != nil {
		t.Fatal(err)
	}
	return res, string(body)
}

func TestWhoIsLetIn(t *testing.T) {
	var calls atomic.Int32
	c := start(t, console.Options{
		Handler: tools(func(ctx context.Context, _ *mcp.Request) (mcp.Result, error) {
			if mcp.CallerFrom(ctx).ID() != console.Caller().ID() {
				t.Errorf("called as %v", mcp.CallerFrom(ctx))
			}
			calls.Add(1)
			return mcp.Result{}, nil
		}),
		Metrics: http.HandlerFunc(func(http.ResponseWriter, *http.Request) {}),
		Hosts:   []string{"admin.example"},
	})
	noToken := func(r *http.Request) { r.Header.Del("Authorization") }
	host := func(name string) func(*http.Request) { return func(r *http.Request) { r.Host = name } }
	for name, test := range map[string]struct {
		path, body string
		change     func(*http.Request)
		want       int
	}{
		"the page without a token":      {"/", "", noToken, 200},
		"metrics without a token":       {"/metrics", "", noToken, 200},
		"status without a token":        {"/api/status", "", noToken, 401},
		"the catalogue without a token": {"/api/catalogue", "", noToken, 401},
		"a call without a token":        {"/api/call", aCall, noToken, 401},
		"a token in the query":          {"/api/call?token=" + c.token, aCall, noToken, 401},
		"an earlier run's token":        {"/api/call", aCall, func(r *http.Request) { r.Header.Set("Authorization", "Bearer "+start(t, console.Options{}).token) }, 401},
		"another site's request":        {"/api/call", aCall, func(r *http.Request) { r.Header.Set("Origin", "https://other.example") }, 403},
		"a rebound name":                {"/api/call", aCall, host("other.example:7729"), 403},
		"metrics by a rebound name":     {"/metrics", "", host("localhost.other.example"), 403},
		"a configured name":             {"/api/status", "", host("admin.example"), 200},
		"a tunnel to localhost":         {"/api/call", aCall, host("localhost:9000"), 200},
		"another method":                {"/api/call", `{"method":"tasks/cancel"}`, host("[::1]:7729"), 400},
		"arguments that are no object":  {"/api/call", `{"method":"tools/call","arguments":[]}`, host("localhost"), 400},
	} {
		req := c.request(t, test.path, test.body)
		test.change(req)
		res, body := do(t, req)
		if res.StatusCode != test.want || strings.Contains(body, c.token) || !strings.HasPrefix(res.Header.Get("Content-Security-Policy"), "default-src 'none'") {
			t.Errorf("%s: %s, want %d", name, res.Status, test.want)
		}
	}
	if calls.Load() != 1 {
		t.Errorf("%d calls ran, want 1", calls.Load())
	}
}

func TestAnOversizedCallIsRefusedWithTheLimit(t *testing.T) {
	c := start(t, console.Options{})
	res, body := do(t, c.request(t, "/api/call", `{"name":"`+strings.Repeat("x", 4<<20)+`"}`))
	if res.StatusCode != http.StatusRequestEntityTooLarge || !strings.Contains(body, "4 MiB") {
		t.Errorf("%s: %s", res.Status, body)
	}
}

func TestTheLinkOfAWildcardAddressIsOnLoopback(t *testing.T) {
	c := console.New(console.Options{})
	for addr, want := range map[string]string{":7729": "127.0.0.1:7729", "[::]:1": "127.0.0.1:1", "[::1]:2": "[::1]:2"} {
		if got := c.Link(addr); !strings.HasPrefix(got, "http://"+want+"/#token=") {
			t.Errorf("%s gave %s", addr, got)
		}
	}
}

func TestNoSecretReachesThePage(t *testing.T) {
	const leak = "x " + secret + " Bearer planted-token"
	const uri = "postgres://app:planted-password@db/main"
	var feed telemetry.Feed
	feed.Add(telemetry.Call{Ended: time.Now(), Caller: leak, Server: leak, Method: leak, Name: leak, Error: leak})
	server := tools(func(_ context.Context, req *mcp.Request) (mcp.Result, error) {
		switch req.Name {
		case "fails":
			return mcp.Result{}, errors.New(leak)
		case "asks":
			return result(`{"resultType":"input_required","inputRequests":{"q":{"method":"elicitation/create","params":{"mode":"url","message":"` + leak + `","url":"https://h/?k=` + secret + `"}}}}`)
		case uri, "a":
			n, _ := mcp.NewNotification(mcp.NotifyLog, mcp.LogMessage{Level: mcp.LogError, Data: mcp.Quote(leak)})
			_ = req.Notify(n)
			return textResult(leak)
		}
		return mcp.Result{}, mcp.ResourceNotFound("")
	}, tool("a", leak, "{}"))
	server.lists["resources"] = []string{`{"uri":"` + uri + `"}`}
	c := start(t, console.Options{Handler: server, Feed: &feed, Endpoint: "http://h/mcp?k=planted", Upstreams: func() []console.Upstream {
		return []console.Upstream{{Name: leak, Reason: leak, Processes: []console.Process{{Caller: leak}}, Stderr: []string{leak, "planted-\x1b[1msecret"}}}
	}})
	for _, ask := range [][2]string{
		{"/api/status"}, {"/api/catalogue?list=tools"}, {"/api/catalogue?list=resources"}, {"/api/call", aCall},
		{"/api/call", `{"method":"tools/call","name":"fails"}`}, {"/api/call", `{"method":"tools/call","name":"asks"}`},
		{"/api/call", `{"method":"resources/read","name":"postgres://app:***@db/main"}`}, // and it can still be read
	} {
		if _, body := do(t, c.request(t, ask[0], ask[1])); strings.Contains(body, "planted") || !strings.Contains(body, "***") {
			t.Errorf("%v: %s", ask, body)
		}
	}
	if _, body := do(t, c.request(t, "/api/catalogue?list=tools&q=planted", "")); !strings.Contains(body, `"tools":0`) {
		t.Errorf("a search sees masked text: %s", body)
	}
}

func TestAListThatLoopsOrFailsIsReportedBesideTheRest(t *testing.T) {
	c := start(t, console.Options{Handler: mcp.HandlerFunc(func(ctx context.Context, req *mcp.Request) (mcp.Result, error) {
		switch req.Method {
		case mcp.MethodListTools:
			return result(`{"tools":[{"name":"a"},7],"nextCursor":"again"}`)
		case mcp.MethodListPrompts:
			return mcp.Result{}, mcp.Errorf(mcp.CodeUnavailable, "it is down")
		case mcp.MethodListResourceTemplates:
			return mcp.Result{}, mcp.MethodNotFound(req.Method)
		}
		return raw{}.ServeMCP(ctx, req)
	})})
	_, body := do(t, c.request(t, "/api/catalogue?list=tools", ""))
	if !strings.Contains(body, `{"name":"a"}`) || !strings.Contains(body, `"problems":["tools/list: the list does not end; showing the first 2","prompts/list: it is down"]`) {
		t.Error(body)
	}
}

func TestSamplingIsRefusedPlainly(t *testing.T) {
	c := start(t, console.Options{Handler: tools(func(_ context.Context, req *mcp.Request) (mcp.Result, error) {
		if req.Name == "a" {
			return mcp.Result{}, req.Meta.Capabilities.Check(mcp.InputRequest{Method: mcp.MethodCreateMessage})
		}
		return result(`{"resultType":"input_required","inputRequests":{"q":{"method":"sampling/createMessage","params":{}}}}`)
	})})
	for _, call := range []string{aCall, `{"method":"tools/call","name":"asks-anyway"}`} {
		if _, body := do(t, c.request(t, "/api/call", call)); !strings.Contains(body, "the console has no model") {
			t.Error(body)
		}
	}
}
