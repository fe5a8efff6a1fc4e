package client_test

import (
	"context"
	"errors"
	"fmt"
	"reflect"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"

	"github.com/go-json-experiment/json"
	"go.uber.org/goleak"

	"github.com/mayfly/mayfly/client"
	"github.com/mayfly/mayfly/mcp"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

var (
	errLost = mcp.Errorf(mcp.CodeOutcomeUnknown, "the stream broke")
	errDown = mcp.Errorf(mcp.CodeUnavailable, "connection refused")
)

const done = `{"content":[{"type":"text","text":"done"}]}`

// A script answers each method with its steps in turn, and then with the last
// for ever. A step is a result as JSON, an error or a function.
type script struct {
	steps map[string][]any

	mu   sync.Mutex
	seen map[string][]mcp.Request
}

func play(method string, steps ...any) *script {
	return (&script{steps: map[string][]any{}, seen: map[string][]mcp.Request{}}).and(method, steps...)
}

func (s *script) and(method string, steps ...any) *script {
	s.steps[method] = steps
	return s
}

func (s *script) requests(method string) []mcp.Request {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.Clone(s.seen[method])
}

func (s *script) ServeMCP(ctx context.Context, req *mcp.Request) (res mcp.Result, err error) {
	s.mu.Lock()
	steps, turn := s.steps[req.Method], len(s.seen[req.Method])
	s.seen[req.Method] = append(s.seen[req.Method], *req)
	s.mu.Unlock()
	if len(steps) == 0 {
		return res, mcp.MethodNotFound(req.Method)
	}
	switch step := steps[min(turn, len(steps)-1)].(type) {
	case string:
		if err := res.UnmarshalJSON([]byte(step)); err != nil {
			panic(err)
		}
	case error:
		err = step
	case func(context.Context, *mcp.Request) (mcp.Result, error):
		return step(ctx, req)
	}
	return res, err
}

func notification(method, params string) mcp.Notification {
	members, err := mcp.ParseObject(mcp.Raw(params))
	if err != nil {
		panic(err)
	}
	return mcp.Notification{Method: method, Params: members}
}

func expect[T any](t *testing.T, what string, got, want T) {
	t.Helper()
	if !reflect.DeepEqual(got, want) {
		t.Errorf("%s = %v, want %v", what, got, want)
	}
}

func expectError(t *testing.T, err, target error, text string) {
	t.Helper()
	if err == nil || target != nil && !errors.Is(err, target) || !strings.Contains(err.Error(), text) {
		t.Errorf("error = %v, want %v with %q", err, target, text)
	}
}

func TestCapabilitiesFollowTheCallbacks(t *testing.T) {
	for want, opts := range map[string]*client.Options{
		`{"extensions":{"io.modelcontextprotocol/tasks":{}}}`: nil,
		`{}`:                                   {NoTasks: true},
		`{"elicitation":{"form":{}}}`:          {NoTasks: true, Form: accept("")},
		`{"elicitation":{"url":{}}}`:           {NoTasks: true, URL: consent},
		`{"sampling":{"tools":{}},"roots":{}}`: {NoTasks: true, Sample: sample, SampleWithTools: true, Roots: noRoots},
		`{"extensions":{"a/b":{"c":1}}}`:       {NoTasks: true, Extensions: map[string]mcp.Raw{"a/b": mcp.Raw(`{"c":1}`)}},
	} {
		s := play(mcp.MethodCallTool, done)
		if _, err := client.New(s, opts).CallTool(t.Context(), "t", nil); err != nil {
			t.Fatal(err)
		}
		meta := s.requests(mcp.MethodCallTool)[0].Meta
		got, _ := json.Marshal(meta.Capabilities)
		expect(t, "capabilities", string(got), want)
		expect(t, "unasked for", string(meta.ProgressToken)+string(meta.LogLevel), "")
	}
}

func TestEachClientIsOneSource(t *testing.T) {
	s := play(mcp.MethodCallTool, done)
	one := client.New(s, nil)
	for _, c := range []*client.Client{one, one, client.New(s, nil)} {
		_, _ = c.CallTool(t.Context(), "t", nil)
	}
	if r := s.requests(mcp.MethodCallTool); r[0].Source == "" || r[0].Source != r[1].Source || r[0].Source == r[2].Source {
		t.Errorf("sources %q, %q, %q", r[0].Source, r[1].Source, r[2].Source)
	}
}

func TestProgressAndLogsReachTheirCallbacks(t *testing.T) {
	var heard []string
	c := client.New(play(mcp.MethodCallTool, func(_ context.Context, req *mcp.Request) (mcp.Result, error) {
		return mcp.Result{}, errors.Join(
			req.Notify(notification(mcp.NotifyProgress, `{"progress":1,"total":2}`)),
			req.Notify(notification(mcp.NotifyLog, `{"level":"debug","data":"no"}`)),
			req.Notify(notification(mcp.NotifyLog, `{"level":"error","data":"yes"}`)))
	}), &client.Options{
		Progress: func(_ context.Context, p mcp.Progress) { heard = append(heard, fmt.Sprint(p.Progress, p.Total)) },
		Log:      func(_ context.Context, m mcp.LogMessage) { heard = append(heard, string(m.Data)) },
	})
	if _, err := c.CallTool(t.Context(), "t", nil); err != nil {
		t.Fatal(err)
	}
	expect(t, "heard", heard, []string{"1 2", `"yes"`})
}

func TestAResultTypeThatDoesNotBelongIsRefused(t *testing.T) {
	for _, c := range []struct{ method, kind string }{
		{mcp.MethodCallTool, "receipt"}, {mcp.MethodListTools, "input_required"}, {mcp.MethodReadResource, "task"},
	} {
		_, err := client.New(play(c.method, `{"resultType":"`+c.kind+`"}`), nil).Do(t.Context(), mcp.Request{Method: c.method})
		expectError(t, err, client.ErrInvalidResult, c.kind)
	}
	c := client.New(play(mcp.MethodCallTool, `{"resultType":"receipt"}`), &client.Options{ResultTypes: []mcp.ResultType{"receipt"}})
	if res, err := c.Do(t.Context(), mcp.Request{Method: mcp.MethodCallTool}); err != nil || res.Type != "receipt" {
		t.Errorf("a declared type gave %v, %v", res, err)
	}
	_, err := c.CallTool(t.Context(), "t", nil)
	expectError(t, err, client.ErrInvalidResult, "receipt")
}

func TestALostAnswerIsAskedForAgainOnlyWhereThatIsSafe(t *testing.T) {
	const tools = `{"tools":[{"name":"pay"},{"name":"look","annotations":{"readOnlyHint":true}},{"name":"set","annotations":{"idempotentHint":true}}]}`
	for _, c := range []struct {
		method, name string
		steps        []any
		requests     int
		want         mcp.Code
	}{
		{mcp.MethodCallTool, "pay", []any{errLost, done}, 1, mcp.CodeOutcomeUnknown},
		{mcp.MethodCallTool, "unlisted", []any{errLost, done}, 1, mcp.CodeOutcomeUnknown},
		{"com.example/act", "", []any{errLost, done}, 1, mcp.CodeOutcomeUnknown},
		{mcp.MethodCallTool, "look", []any{errLost, done}, 2, 0},
		{mcp.MethodCallTool, "set", []any{errLost, errDown, done}, 3, 0},
		{mcp.MethodCallTool, "set", []any{errLost, errDown}, 3, mcp.CodeOutcomeUnknown},
		{mcp.MethodReadResource, "a:b", []any{errLost, done}, 2, 0},
		{mcp.MethodReadResource, "a:b", []any{errDown, done}, 1, mcp.CodeUnavailable},
	} {
		synctest.Test(t, func(t *testing.T) {
			s := play(c.method, c.steps...).and(mcp.MethodListTools, tools)
			_, err := client.New(s, nil).Do(t.Context(), mcp.Request{Method: c.method, Name: c.name})
			expect(t, c.name+": code", mcp.CodeOf(err), c.want)
			expect(t, c.name+": requests", len(s.requests(c.method)), c.requests)
		})
	}
}

func TestListsAreReadPageByPageAndKept(t *testing.T) {
	s := play(mcp.MethodListPrompts,
		`{"prompts":[{"name":"a"}],"nextCursor":"","ttlMs":60000}`,
		`{"prompts":[],"nextCursor":"2","ttlMs":60000}`,
		`{"prompts":[{"name":"b"}],"nextCursor":null,"ttlMs":60000}`)
	c := client.New(s, nil)
	for range c.Prompts(t.Context()) {
		break
	}
	expect(t, "pages for one item", len(s.requests(mcp.MethodListPrompts)), 1)
	for range 2 {
		prompts, err := client.Collect(c.Prompts(t.Context()))
		expect(t, "error", err, nil)
		expect(t, "prompts", prompts, []mcp.Prompt{{Name: "a"}, {Name: "b"}})
	}
	var params []string
	for _, req := range s.requests(mcp.MethodListPrompts) {
		params = append(params, string(req.Params.Raw()))
	}
	expect(t, "params", params, []string{`{}`, `{"cursor":""}`, `{"cursor":"2"}`})
}

func TestAListWithoutEndIsCut(t *testing.T) {
	_, err := client.Collect(client.New(play(mcp.MethodListTools,
		`{"tools":[],"nextCursor":"a"}`, `{"tools":[],"nextCursor":"b"}`, `{"tools":[],"nextCursor":"a"}`), nil).Tools(t.Context()))
	expectError(t, err, client.ErrInvalidResult, "repeats a cursor")

	page := 0
	_, err = client.Collect(client.New(mcp.HandlerFunc(func(context.Context, *mcp.Request) (mcp.Result, error) {
		page++
		return mcp.NewResult("", mcp.ListToolsResult{Page: mcp.Page{NextCursor: new(fmt.Sprint(page))}})
	}), nil).Tools(t.Context()))
	expectError(t, err, client.ErrInvalidResult, "more than 10000 pages")
}

func TestARefusedCursorStartsTheListAgainOnce(t *testing.T) {
	const first = `{"resources":[{"uri":"a:1"}],"nextCursor":"next","ttlMs":60000}`
	refused := mcp.Errorf(mcp.CodeInvalidParams, "bad cursor")
	resources, err := client.Collect(client.New(play(mcp.MethodListResources, first, refused,
		`{"resources":[{"uri":"a:0"},{"uri":"a:1"}],"nextCursor":"next"}`, `{"resources":[{"uri":"a:2"}]}`), nil).Resources(t.Context()))
	expect(t, "error", err, nil)
	expect(t, "resources", resources, []mcp.Resource{{URI: "a:1"}, {URI: "a:0"}, {URI: "a:2"}})

	s := play(mcp.MethodListResources, first, refused, first, refused)
	_, err = client.Collect(client.New(s, nil).Resources(t.Context()))
	expectError(t, err, nil, "bad cursor")
	expect(t, "requests", len(s.requests(mcp.MethodListResources)), 4)
}

func TestAnOddCacheHintCostsNoResult(t *testing.T) {
	for hint, want := range map[string]int64{`60000.0`: 60000, `6e4`: 60000, `-1`: 0, `"soon"`: 0} {
		got, err := client.New(play(mcp.MethodReadResource, `{"contents":[],"ttlMs":`+hint+`}`), nil).Read(t.Context(), "a:b")
		if err != nil || got.TTLMs != want {
			t.Errorf("ttlMs %s: got %+v, %v", hint, got, err)
		}
	}
}
