package server_test

import (
	"context"
	"fmt"
	"log/slog"
	"strings"
	"testing"

	"github.com/mayfly/mayfly/internal/testkit"
	"github.com/mayfly/mayfly/mcp"
	"github.com/mayfly/mayfly/seal"
	"github.com/mayfly/mayfly/server"
)

const testKey = "MDEyMzQ1Njc4OWFiY2RlZjAxMjM0NTY3ODlhYmNkZWY="

type none struct{}

type text struct {
	Text string `json:"text"`
}

func echo(_ context.Context, in text) (string, error) { return in.Text, nil }

func ok(context.Context, none) (string, error) { return "ok", nil }

func ring(text string) *seal.Keys {
	keys, err := seal.ParseKeys(text)
	if err != nil {
		panic(err)
	}
	return keys
}

// logged returns a server and what it logs.
func logged(opts server.Options) (*server.Server, *testkit.Buffer) {
	log := new(testkit.Buffer)
	opts.Logger = slog.New(slog.NewTextHandler(log, nil))
	return server.New("test", "1", &opts), log
}

func as(ctx context.Context, subject string) context.Context {
	return mcp.WithCaller(ctx, mcp.Caller{Subject: subject})
}

func object(text string) mcp.Object {
	o, err := mcp.ParseObject(mcp.Raw(text))
	if err != nil {
		panic(err)
	}
	return o
}

// request returns a request from a client that can be asked anything.
func request(method, name, arguments string) *mcp.Request {
	req := &mcp.Request{ID: "1", Method: method, Name: name, Meta: mcp.RequestMeta{
		ProtocolVersion: mcp.Version,
		Capabilities: mcp.ClientCapabilities{
			Elicitation: &mcp.ElicitationCapability{Form: &mcp.Settings{}, URL: &mcp.Settings{}},
			Sampling:    &mcp.SamplingCapability{},
			Roots:       &mcp.Settings{},
		},
	}}
	if arguments != "" {
		req.Arguments = mcp.Raw(arguments)
	}
	return req
}

func toolCall(name, arguments string) *mcp.Request {
	return request(mcp.MethodCallTool, name, arguments)
}

func withParams(method, params string) *mcp.Request {
	req := request(method, "", "")
	req.Params = object(params)
	return req
}

// retry returns req with the answers to what it was asked.
func retry(req *mcp.Request, asked mcp.Result, responses string) *mcp.Request {
	next := *req
	next.RequestState, next.InputResponses = asked.Members.Text("requestState"), object(responses)
	return &next
}

func serve(t testing.TB, h mcp.Handler, req *mcp.Request) mcp.Result {
	t.Helper()
	return serveAs(t, "", h, req)
}

func serveAs(t testing.TB, subject string, h mcp.Handler, req *mcp.Request) mcp.Result {
	t.Helper()
	result, err := h.ServeMCP(as(t.Context(), subject), req)
	if err != nil {
		t.Fatalf("%s %s: %v", req.Method, req.Name, err)
	}
	return result
}

func wantMembers(t testing.TB, result mcp.Result, want string) {
	t.Helper()
	if got := string(result.Members.Raw()); got != want || !result.IsComplete() {
		t.Errorf("got the %s result\n%s\nwant\n%s", result.Type, got, want)
	}
}

func wantText(t testing.TB, result mcp.Result, want string) {
	t.Helper()
	wantMembers(t, result, fmt.Sprintf(`{"content":[{"type":"text","text":%s}]}`, mcp.Quote(want)))
}

// toolError returns the text of a result that must be a tool error.
func toolError(t testing.TB, result mcp.Result) string {
	t.Helper()
	var out mcp.CallToolResult
	if err := result.Decode(&out); err != nil || !out.IsError {
		t.Fatalf("got %s, %v; want a tool error", result.AppendJSON(nil), err)
	}
	return out.Text()
}

func wantRefusal(t testing.TB, subject string, h mcp.Handler, req *mcp.Request, code mcp.Code, says string) {
	t.Helper()
	result, err := h.ServeMCP(as(t.Context(), subject), req)
	if mcp.CodeOf(err) != code || !strings.Contains(mcp.AsError(err).Message, says) {
		t.Errorf("%s %s: got %s, error %d %v; want error %d with %q", req.Method, req.Name, result.AppendJSON(nil), mcp.CodeOf(err), err, code, says)
	}
}

// wantAsked checks that result asks exactly these questions.
func wantAsked(t testing.TB, result mcp.Result, keys string) mcp.Result {
	t.Helper()
	questions, _ := mcp.ParseObject(result.Members.Get("inputRequests"))
	var got []string
	for _, q := range questions {
		got = append(got, q.Name)
	}
	if result.Type != mcp.ResultInputRequired || strings.Join(got, " ") != keys {
		t.Fatalf("got %s; want the questions %q", result.AppendJSON(nil), keys)
	}
	return result
}

func wantPanic(t testing.TB, define func(), says ...string) {
	t.Helper()
	defer func() {
		t.Helper()
		got := fmt.Sprint(recover())
		for _, part := range says {
			if !strings.Contains(got, part) {
				t.Errorf("the panic was %s; want %q in it", got, part)
			}
		}
	}()
	define()
}
