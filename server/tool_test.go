package server_test

import (
	"context"
	"errors"
	"fmt"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/mayfly/mayfly/client"
	"github.com/mayfly/mayfly/internal/scan"
	"github.com/mayfly/mayfly/mcp"
	"github.com/mayfly/mayfly/server"
	"github.com/mayfly/mayfly/transport"
)

func returning[Out any](out Out) func(context.Context, none) (Out, error) {
	return func(context.Context, none) (Out, error) { return out, nil }
}

func TestTheReturnTypeDecidesTheResult(t *testing.T) {
	type sum struct {
		ID    int64    `json:"id"`
		Notes []string `json:"notes"`
	}
	s := server.New("test", "1", nil)
	server.Tool(s, "string", "", returning("a \"b\"\n\xf0\x9f"))
	server.Tool(s, "struct", "", returning(sum{ID: 7960607143101464576}))
	server.Tool(s, "pointer", "", returning(&sum{ID: 1}))
	server.Tool(s, "slice", "", returning([]int{1}))
	server.Tool(s, "block", "", returning(mcp.Image([]byte{1}, "image/png")))
	server.Tool(s, "blocks", "", returning([]mcp.Content(nil)))
	server.Tool(s, "named", "", returning(mcp.Blocks{mcp.Text("a")}))
	server.Tool(s, "full", "", returning(&mcp.CallToolResult{StructuredContent: mcp.Raw(`{"a":1}`), IsError: true}))
	server.Tool(s, "nil", "", returning((*mcp.CallToolResult)(nil)))
	for name, want := range map[string]string{
		"string":  `{"content":[{"type":"text","text":"a \"b\"\n` + "\ufffd\ufffd" + `"}]}`,
		"struct":  `{"content":[{"type":"text","text":"{\"id\":7960607143101464576,\"notes\":[]}"}],"structuredContent":{"id":7960607143101464576,"notes":[]}}`,
		"pointer": `{"content":[{"type":"text","text":"{\"id\":1,\"notes\":[]}"}],"structuredContent":{"id":1,"notes":[]}}`,
		"slice":   `{"content":[{"type":"text","text":"[1]"}],"structuredContent":[1]}`,
		"block":   `{"content":[{"type":"image","data":"AQ==","mimeType":"image/png"}]}`,
		"blocks":  `{"content":[]}`,
		"named":   `{"content":[{"type":"text","text":"a"}]}`,
		"full":    `{"content":[{"type":"text","text":"{\"a\":1}"}],"structuredContent":{"a":1},"isError":true}`,
		"nil":     `{"content":[]}`,
	} {
		wantMembers(t, serve(t, s, toolCall(name, "")), want)
		def, err := client.New(s, nil).Tool(t.Context(), name)
		if structured := name == "struct" || name == "pointer" || name == "slice"; err != nil || (def.OutputSchema != nil) != structured {
			t.Errorf("%s has the output schema %s, %v", name, def.OutputSchema, err)
		}
	}
}

func TestEveryResultNamesTheServer(t *testing.T) {
	s := server.New("test", "1", &server.Options{Title: "Test"})
	server.Tool(s, "ok", "", ok)
	server.Tool(s, "ask", "", askName)
	server.Tool(s, "meta", "", returning(&mcp.CallToolResult{Meta: object(`{"x":1}`)}))
	for _, req := range []*mcp.Request{
		toolCall("ok", ""), toolCall("ok", `{"bad":1}`), toolCall("ask", ""), toolCall("meta", ""),
		request(mcp.MethodListTools, "", ""), request(mcp.MethodDiscover, "", ""),
	} {
		meta := serve(t, s, req).Meta
		if got := string(meta.Get(mcp.MetaServerInfo)); got != `{"name":"test","version":"1","title":"Test"}` || (meta.Get("x") != nil) != (req.Name == "meta") {
			t.Errorf("%s %s has the _meta %s", req.Method, req.Name, meta.Raw())
		}
	}
}

func TestArgumentsAreReadAsAModelMeansThem(t *testing.T) {
	type args struct {
		N    int     `json:"n" minimum:"1"`
		Note *string `json:"note" maxLength:"5"`
	}
	s := server.New("test", "1", nil)
	server.Tool(s, "typed", "", func(_ context.Context, in args) (string, error) { return fmt.Sprint(in.N, in.Note == nil), nil })
	err := s.SetTool(mcp.Tool{Name: "raw", InputSchema: mcp.Raw(`{"type":"object","required":["n"],
		"properties":{"n":{"type":"integer","minimum":1},"note":{"type":"string","maxLength":5}}}`)},
		func(_ context.Context, arguments mcp.Raw) (*mcp.CallToolResult, error) {
			o := object(string(arguments))
			return &mcp.CallToolResult{Content: []mcp.Content{mcp.Text(fmt.Sprintf("%s %t", o.Get("n"), o.Get("note") == nil))}}, nil
		})
	if err != nil {
		t.Fatal(err)
	}
	for _, name := range []string{"typed", "raw"} {
		wantText(t, serve(t, s, toolCall(name, `{"n":5.0,"note":null}`)), "5 true")
		if got := toolError(t, serve(t, s, toolCall(name, ""))); !strings.Contains(got, `"n"`) {
			t.Errorf("%s without arguments: %s", name, got)
		}
		got := toolError(t, serve(t, s, toolCall(name, `{"n":1,"note":"`+strings.Repeat("x", 1<<20)+`"}`)))
		if len(got) > 300 || !strings.Contains(got, `"note"`) || !strings.Contains(got, "5") {
			t.Errorf("%s with a huge value: %.400s", name, got)
		}
	}
}

func TestAResultThatBreaksItsSchemaIsNotSent(t *testing.T) {
	type grade struct {
		Grade string `json:"grade" enum:"a,b"`
	}
	s := server.New("test", "1", nil)
	server.Tool(s, "typed", "", returning(grade{"z"}))
	server.Tool(s, "nil", "", returning((*grade)(nil)))
	err := s.SetTool(mcp.Tool{Name: "raw", InputSchema: mcp.Raw(`{"type":"object"}`), OutputSchema: mcp.Raw(`{"type":"object","required":["x"]}`)},
		func(_ context.Context, arguments mcp.Raw) (*mcp.CallToolResult, error) {
			return &mcp.CallToolResult{StructuredContent: arguments}, nil
		})
	if err != nil {
		t.Fatal(err)
	}
	for _, name := range []string{"typed", "nil", "raw"} {
		wantRefusal(t, "", s, toolCall(name, ""), mcp.CodeInternal, "its result is invalid")
	}
	serve(t, s, toolCall("raw", `{"x":1}`))
}

func TestToolErrorsShowNoCauseAndBorrowNoCode(t *testing.T) {
	const secret = "postgres://admin:hunter2@db"
	hidden := func(code mcp.Code) *mcp.Error { return mcp.Errorf(code, "it is away").Because(errors.New(secret)) }
	for name, c := range map[string]struct {
		err  error
		want string
	}{
		"plain":       {errors.New("no such city"), "no such city"},
		"peer":        {&mcp.Error{Code: mcp.CodeInvalidParams, Message: "unknown tool", Peer: true}, "unknown tool"},
		"unavailable": {fmt.Errorf("billing: %w", hidden(mcp.CodeUnavailable)), "billing: it is away"},
		"joined":      {errors.Join(hidden(mcp.CodeOutcomeUnknown), errors.New("and more")), "it is away\nand more"},
		"store full":  {hidden(mcp.CodeOverloaded), "it is away"},
		"reworded":    {reworded{hidden(mcp.CodeUnavailable)}, "it is away"},
	} {
		s, log := logged(server.Options{})
		server.Tool(s, "fail", "", func(context.Context, none) (string, error) { return "", c.err })
		if got := toolError(t, serve(t, s, toolCall("fail", ""))); got != c.want {
			t.Errorf("%s: the model reads %q, want %q", name, got, c.want)
		}
		if strings.Contains(c.err.Error(), secret) && !strings.Contains(log.String(), secret) {
			t.Errorf("%s: the cause is not in the log: %s", name, log)
		}
	}

	s := server.New("test", "1", nil)
	server.Tool(s, "own", "", func(context.Context, none) (string, error) { return "", hidden(mcp.CodeForbidden) })
	wantRefusal(t, "", s, toolCall("own", ""), mcp.CodeForbidden, "it is away")
}

type reworded struct{ inner *mcp.Error }

func (r reworded) Error() string { return "because of " + r.inner.Cause.Error() }
func (r reworded) Unwrap() error { return r.inner }

func TestAPanicFailsOnlyItsCall(t *testing.T) {
	s, log := logged(server.Options{})
	server.Tool(s, "ok", "", ok)
	server.Tool(s, "panic", "", func(context.Context, none) (string, error) { panic("hunter2") })
	_, err := s.ServeMCP(t.Context(), toolCall("panic", ""))
	if e := mcp.AsError(err); e.Code != mcp.CodeInternal || e.Message != "internal error" {
		t.Errorf("got %v", err)
	}
	if !strings.Contains(log.String(), "hunter2") || !strings.Contains(log.String(), "tool_test.go") {
		t.Errorf("the log lacks the value or the stack: %s", log)
	}
	wantText(t, serve(t, s, toolCall("ok", "")), "ok")
}

func TestABadDefinitionNamesTheToolAndTheField(t *testing.T) {
	s := server.New("test", "1", nil)
	server.Tool(s, "taken", "", ok)
	type badTag struct {
		Count int `json:"count" minimum:"few"`
	}
	type badHeader struct {
		Ratio float64 `json:"ratio" header:"Ratio"`
	}
	wantPanic(t, func() { server.Tool(s, "taken", "", ok) }, `tool "taken"`, "already")
	wantPanic(t, func() { server.Tool(s, "two words", "", ok) }, `tool "two words"`, "letters")
	wantPanic(t, func() { server.Tool(s, "pay", "", ok, server.ToolOptions{SingleUse: true}) }, `tool "pay"`, "Options.Store")
	wantPanic(t, func() { server.Tool(s, "a", "", func(context.Context, badTag) (string, error) { return "", nil }) }, `tool "a"`, "ount", "minimum")
	wantPanic(t, func() { server.Tool(s, "b", "", func(context.Context, badHeader) (string, error) { return "", nil }) }, `tool "b"`, "atio")
	wantPanic(t, func() { server.Tool(s, "c", "", returning(struct{ Feed chan int }{})) }, `tool "c"`, "output", "Feed")
	wantPanic(t, func() { server.Tool(s, "d", "", func(context.Context, int) (string, error) { return "", nil }) }, `tool "d"`, "input")
	for schema, says := range map[string]string{
		`{"type":"array"}`: `"object"`,
		`{"type":"object","properties":{"a":{"$ref":"other.json"}}}`: "other.json",
		`{"type":"object"`: "inputSchema",
	} {
		if err := s.SetTool(mcp.Tool{Name: "e", InputSchema: mcp.Raw(schema)}, nil); err == nil || !strings.Contains(err.Error(), `tool "e"`) || !strings.Contains(err.Error(), says) {
			t.Errorf("%s: got %v", schema, err)
		}
	}
}

func TestMalformedKeysStopTheProgram(t *testing.T) {
	t.Setenv("MAYFLY_KEYS", "secret")
	wantPanic(t, func() { server.New("test", "1", nil) }, "MAYFLY_KEYS", "openssl")
}

func TestAHeaderMismatchIsRefusedBeforeTheToolRuns(t *testing.T) {
	type routed struct {
		Region string `json:"region" header:"Region"`
	}
	s, runs := server.New("test", "1", nil), 0
	server.Tool(s, "route", "", func(_ context.Context, in routed) (string, error) { runs++; return in.Region, nil })
	req := toolCall("route", `{"region":"eu"}`)
	for _, req.ParamHeaders = range []map[string]string{{}, {"region": "us"}} {
		wantRefusal(t, "", s, req, mcp.CodeHeaderMismatch, "Mcp-Param-Region")
	}
	for _, req.ParamHeaders = range []map[string]string{nil, {"region": "eu"}} {
		wantText(t, serve(t, s, req), "eu")
	}
	if runs != 2 {
		t.Errorf("the tool ran %d times", runs)
	}
}

// prepared returns a call whose arguments were decoded for a tool as a transport does it.
func prepared(t testing.TB, s *server.Server, tool, arguments string) *mcp.Request {
	req := toolCall(tool, arguments)
	scanner := scan.New(req.Arguments, 0)
	defer scanner.Release()
	value, err := s.PrepareArguments(tool)(&scanner.Decoder)
	if err != nil {
		t.Fatal(err)
	}
	req.SetPreparedArguments(value)
	return req
}

func TestPreparedArgumentsServeOneRunOfOneTool(t *testing.T) {
	type list struct {
		Items []int `json:"items"`
	}
	s := server.New("test", "1", nil)
	bump := func(_ context.Context, in list) (string, error) {
		in.Items[0]++
		return fmt.Sprint(in.Items), nil
	}
	server.Tool(s, "bump", "", bump)
	server.Tool(s, "echo", "", echo)
	req := prepared(t, s, "bump", `{"items":[1]}`)
	renamed := *req
	renamed.Name = "echo"
	toolError(t, serve(t, s, &renamed))
	wantText(t, serve(t, s, req), "[2]")
	wantText(t, serve(t, s, req), "[2]")
}

func dial(t *testing.T, url string) *transport.Conn {
	conn, err := transport.Dial(url, nil)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { conn.Close() })
	return conn
}

func overHTTP(t *testing.T, s *server.Server) *transport.Conn {
	endpoint, err := transport.NewHTTP(s, nil)
	if err != nil {
		t.Fatal(err)
	}
	web := httptest.NewServer(endpoint)
	t.Cleanup(web.Close)
	t.Cleanup(endpoint.Close)
	return dial(t, web.URL)
}

func TestADisconnectCancelsTheTool(t *testing.T) {
	ctx, disconnect := context.WithCancel(t.Context())
	ended := make(chan error)
	s := server.New("test", "1", nil)
	server.Tool(s, "wait", "", func(ctx context.Context, _ none) (string, error) {
		disconnect()
		<-ctx.Done()
		ended <- ctx.Err()
		return "", ctx.Err()
	})
	_, err := overHTTP(t, s).ServeMCP(ctx, toolCall("wait", ""))
	if cause := <-ended; err == nil || !errors.Is(cause, context.Canceled) {
		t.Errorf("the client got %v and the tool %v", err, cause)
	}
}

func TestAnotherServersRefusalIsAToolError(t *testing.T) {
	other := server.New("other", "1", nil)
	for name, h := range map[string]mcp.Handler{"dialled": overHTTP(t, other), "in process": other} {
		s := server.New("test", "1", nil)
		server.Tool(s, "relay", "", func(ctx context.Context, _ none) (*mcp.CallToolResult, error) {
			return client.New(h, nil).CallTool(ctx, "missing", nil)
		})
		t.Run(name, func(t *testing.T) {
			if got := toolError(t, serve(t, s, toolCall("relay", ""))); !strings.Contains(got, "missing") {
				t.Errorf("the model reads %q", got)
			}
		})
	}
}

func TestAnOutputSchemaIsAnObject(t *testing.T) {
	err := server.New("test", "1", nil).SetTool(mcp.Tool{Name: "t", OutputSchema: mcp.Raw("true")}, nil)
	if err == nil || !strings.Contains(err.Error(), "outputSchema") {
		t.Errorf("got %v", err)
	}
}
