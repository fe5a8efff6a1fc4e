package transport_test

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/mayfly/mayfly/internal/testkit"
	"github.com/mayfly/mayfly/internal/testkit/fixture"
	"github.com/mayfly/mayfly/internal/testkit/rawclient"
	"github.com/mayfly/mayfly/mcp"
	"github.com/mayfly/mayfly/transport"
)

func modernClient(t *testing.T, h mcp.Handler, opts *transport.HTTPOptions) *rawclient.Client {
	return rawclient.HTTP(t, rawclient.Modern, fixture.Serve(t, h, opts))
}

func wantReply(t *testing.T, c *rawclient.Client, body string, status int, words ...string) {
	t.Helper()
	got, reply := c.Post(body)
	if got != status {
		t.Fatalf("got HTTP %d, want %d: %s", got, status, reply)
	}
	wantText(t, reply, words...)
}

var echo = request("1", "tools/call", `"name":"echo","arguments":{}`)

func TestBadRequestsGetTheSpecifiedError(t *testing.T) {
	t.Parallel()
	url := fixture.Serve(t, mcp.HandlerFunc(func(_ context.Context, req *mcp.Request) (mcp.Result, error) {
		t.Errorf("%s reached the handler", req.Method)
		return mcp.Result{}, nil
	}), &transport.HTTPOptions{Limits: transport.Limits{MessageSize: 4096, Nesting: 20}})
	edit := func(old, replacement string) string { return strings.Replace(echo, old, replacement, 1) }
	for name, test := range map[string]struct {
		body, header string
		status       int
		want         string
	}{
		"empty":                 {"", "", 400, "-32700"},
		"cut short":             {echo[:len(echo)-2], "", 400, "-32700"},
		"two values":            {echo + echo, "", 400, "-32700"},
		"not an object":         {`"hello"`, "", 400, "-32600"},
		"batch":                 {"[" + echo + "]", "", 400, "-32600"},
		"no jsonrpc":            {edit(`"jsonrpc":"2.0",`, ""), "", 400, "-32600"},
		"null id":               {edit(`"id":1`, `"id":null`), "", 400, "-32600"},
		"fractional id":         {edit(`"id":1`, `"id":1.5`), "", 400, "-32600"},
		"duplicate name":        {edit(`"name":"echo"`, `"name":"echo","name":"echo"`), "", 400, `"id":1,"error":{"code":-32600`},
		"escaped duplicate":     {edit(`"name":"echo"`, `"name":"echo","n\u0061me":"echo"`), "", 400, "occurs twice"},
		"duplicate argument":    {edit(`"arguments":{}`, `"arguments":{"a":{"b":1,"b":2}}`), "", 400, "/params/arguments/a/b"},
		"name in other case":    {edit(`"name":"echo"`, `"name":"echo","Name":"rm"`), "", 400, "only by case"},
		"long s in arguments":   {edit(`"name":"echo"`, `"name":"echo","argumentſ":{}`), "", 400, "only by case"},
		"method in other case":  {edit(`"id":1`, `"id":1,"METHOD":"x"`), "", 400, "only by case"},
		"half a character":      {edit(`"echo"`, `"\ud83d"`), "", 400, "valid Unicode"},
		"arguments not object":  {edit(`"arguments":{}`, `"arguments":[]`), "", 400, "-32602"},
		"no meta":               {edit(rawclient.Meta, ""), "", 400, "-32602"},
		"bad log level":         {edit(rawclient.Meta, rawclient.Meta+`,"io.modelcontextprotocol/logLevel":"loud"`), "", 400, "-32602"},
		"unknown version":       {edit(rawclient.Modern, "2030-01-01"), "Mcp-Protocol-Version: 2030-01-01", 400, `"supported":["2026-07-28"],"requested":"2030-01-01"`},
		"version mismatch":      {echo, "Mcp-Protocol-Version: 2025-11-25", 400, "-32020"},
		"method mismatch":       {echo, "Mcp-Method: tools/list", 400, "-32020"},
		"name mismatch":         {echo, "Mcp-Name: Echo", 400, "-32020"},
		"bad base64":            {echo, "Mcp-Name: =?base64?ZWNobw?=", 400, "base64"},
		"wrong content type":    {echo, "Content-Type: text/plain", 415, "-32600"},
		"too large":             {edit(`"arguments":{}`, `"arguments":{"a":"`+strings.Repeat("a", 4096)+`"}`), "", 413, "4 KiB (limits.messageSize)"},
		"too deep":              {edit(`"arguments":{}`, `"arguments":{"a":`+strings.Repeat("[", 20)+strings.Repeat("]", 20)+`}`), "", 400, "20 levels (limits.nesting)"},
		"a response":            {`{"jsonrpc":"2.0","id":1,"result":{}}`, "", 400, "-32600"},
		"listen without stream": {request("1", "subscriptions/listen", ""), "Accept: application/json", 406, "text/event-stream"},
	} {
		t.Run(name, func(t *testing.T) {
			c := rawclient.HTTP(t, rawclient.Modern, url)
			if key, value, ok := strings.Cut(test.header, ": "); ok {
				c.Header.Set(key, value)
			}
			wantReply(t, c, test.body, test.status, test.want)
		})
	}
	for _, method := range strings.Fields("initialize ping logging/setLevel resources/subscribe resources/unsubscribe tasks/list tasks/result notifications/initialized") {
		wantReply(t, rawclient.HTTP(t, rawclient.Modern, url), request("7", method, ""), 404, `"id":7,"error":{"code":-32601`)
	}
}

func TestWellFormedOdditiesAreServed(t *testing.T) {
	t.Parallel()
	c := modernClient(t, fixture.Modern(nil), &transport.HTTPOptions{Limits: transport.Limits{Nesting: 20}})
	for _, id := range []string{`0`, `"0"`, `""`, `-1`, `7960607143101464576`, `"\u0061"`} {
		wantReply(t, c, request(id, "tools/call", `"name":"echo"`), 200, `"id":`+id+`,"result":{"resultType":"complete"`)
	}
	wantReply(t, c, request("1", "tools/call", `"name":"echo","arguments":{"code":"`+strings.Repeat("{[", 50)+`"}`), 200, "result")
	wantReply(t, c, `{"jsonrpc":"2.0","method":"notifications/whatever"}`, 202)
	c.Header = http.Header{"Mcp-Name": {"=?base64?ZWNobw==?="}, "Content-Type": {"Application/JSON; charset=utf-8"}}
	wantReply(t, c, echo, 200, "result")
}

func TestLineBreaksInARequestDoNotSplitItOnAPipe(t *testing.T) {
	t.Parallel()
	c := modernClient(t, spawn(t, fixture.Child(t, "legacy"), nil), nil)
	wantReply(t, c, request("1", "tools/call", "\"name\":\"echo\",\"arguments\":{\r\n\"a\":\n\"b\\n\"}"), 200, `"structuredContent":{  "a": "b\n"}`)
}

func TestCallsWithOneIdGetTheirOwnResultAndProgress(t *testing.T) {
	t.Parallel()
	for _, era := range []string{"modern", "legacy"} {
		url := fixture.Serve(t, spawn(t, fixture.Child(t, era), nil), nil)
		for version, meta := range map[string]string{rawclient.Modern: "," + rawclient.Meta, "2025-11-25": ""} {
			c := rawclient.HTTP(t, version, url)
			c.Initialize()
			var calls sync.WaitGroup
			for i := range 8 {
				calls.Go(func() {
					who := fmt.Sprint("caller", i)
					_, reply := c.Post(`{"jsonrpc":"2.0","id":1,"method":"tools/call","params":{"name":"progress","arguments":{"who":"` + who + `"},"_meta":{"progressToken":"t"` + meta + `}}}`)
					if strings.Count(reply, who) != 4 || strings.Count(reply, "caller") != 4 || strings.Count(reply, `"progressToken":"t"`) != 3 {
						t.Errorf("%s of %s got %s", who, version, reply)
					}
				})
			}
			calls.Wait()
		}
	}
}

func TestHostAndOriginAreChecked(t *testing.T) {
	t.Parallel()
	url := fixture.Serve(t, fixture.Modern(nil), &transport.HTTPOptions{
		PublicURL: "https://mcp.example.com/mcp", AllowedHosts: []string{"Inner:8080"}, AllowedOrigins: []string{"https://app.example.com/"},
	})
	for header, setting := range map[string]string{
		"Host: localhost:1": "", "Host: [::1]": "", "Host: MCP.example.com": "", "Host: inner:8080": "",
		"Host: inner:1": "allowedHosts", "Host: evil.example": "allowedHosts", "Host: localhost.evil.example": "allowedHosts",
		"Origin: http://localhost:3000": "", "Origin: https://mcp.example.com": "", "Origin: https://app.example.com": "",
		"Origin: http://app.example.com": "allowedOrigins", "Origin: https://evil.example": "allowedOrigins", "Origin: null": "allowedOrigins",
	} {
		t.Run(header, func(t *testing.T) {
			c := rawclient.HTTP(t, rawclient.Modern, url)
			key, value, _ := strings.Cut(header, ": ")
			c.Header.Set(key, value)
			wantReply(t, c, echo, map[bool]int{true: 200, false: 403}[setting == ""], setting)
		})
	}
}

func TestAllowedOriginGetsCORSAnswersBeforeAuthentication(t *testing.T) {
	t.Parallel()
	c := modernClient(t, fixture.Modern(nil), &transport.HTTPOptions{
		AllowedOrigins: []string{"https://app.example.com"},
		Authenticate: func(http.Handler) http.Handler {
			return http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(http.StatusUnauthorized) })
		},
	})
	c.Header = http.Header{"Origin": {"https://app.example.com"}, "Access-Control-Request-Headers": {"mcp-param-region"}}
	for method, want := range map[string]string{http.MethodOptions: "204 https://app.example.com mcp-param-region", http.MethodPost: "401 https://app.example.com WWW-Authenticate"} {
		resp := c.Do(t.Context(), method, "")
		resp.Body.Close()
		h := resp.Header
		wantText(t, fmt.Sprint(resp.StatusCode, " ", h.Get("Access-Control-Allow-Origin"), " ", h.Get("Access-Control-Allow-Headers"), h.Get("Access-Control-Expose-Headers")), want)
	}
}

func TestSilentCallTurnsIntoAStreamAndADisconnectCancelsIt(t *testing.T) {
	t.Parallel()
	s := fixture.Modern(nil)
	c := modernClient(t, s, &transport.HTTPOptions{KeepAlive: 20 * time.Millisecond, Limits: transport.Limits{ReadTimeout: 200 * time.Millisecond}})
	resp := c.Do(t.Context(), http.MethodPost, request("1", "tools/call", `"name":"hang"`))
	equal(t, "headers", resp.Header.Get("Content-Type")+" "+resp.Header.Get("X-Accel-Buffering"), "text/event-stream no")
	comments := make([]byte, 3*20) // for longer than the read timeout
	if _, err := io.ReadFull(resp.Body, comments); err != nil || string(comments) != strings.Repeat(":\n\n", 20) {
		t.Fatalf("got %q, %v", comments, err)
	}
	equal(t, "cancelled early", stats(t, s).Counts["cancelled"], 0)
	resp.Body.Close()
	awaitCount(t, s, "cancelled", 1)
}

func TestReplyIsJSONUnlessThereIsSomethingToStream(t *testing.T) {
	t.Parallel()
	c := modernClient(t, fixture.Modern(nil), nil)
	progress := strings.Replace(request("1", "tools/call", `"name":"progress"`), `"_meta":{`, `"_meta":{"progressToken":0,`, 1)
	wantReply(t, c, progress, 200, "event: message\ndata: {", `"progressToken":0`)
	for body, accept := range map[string]string{echo: "application/json, text/event-stream", progress: "application/json"} {
		c.Header.Set("Accept", accept)
		_, reply := c.Post(body)
		equal(t, "one JSON object", mcp.Raw(reply).IsValid(), true)
	}
}

func TestFailuresTellTheClientNothingPrivate(t *testing.T) {
	t.Parallel()
	var log testkit.Buffer
	c := modernClient(t, mcp.HandlerFunc(func(_ context.Context, req *mcp.Request) (mcp.Result, error) {
		if req.Name == "panic" {
			panic("private panic")
		}
		return mcp.Result{}, errors.New("private cause")
	}), &transport.HTTPOptions{Logger: logTo(&log)})
	for _, name := range []string{"panic", "fail"} {
		_, reply := c.Post(request("1", "tools/call", `"name":"`+name+`"`))
		equal(t, "reply", reply, `{"jsonrpc":"2.0","id":1,"error":{"code":-32603,"message":"internal error"}}`)
	}
	wantText(t, log.String(), "private panic", "http_test.go", "private cause")
}

func TestCallsInFlightAreBounded(t *testing.T) {
	t.Parallel()
	s := fixture.Modern(nil)
	c := modernClient(t, s, &transport.HTTPOptions{Limits: transport.Limits{CallsInFlight: 1, Listeners: 1}})
	c.Listen()
	wantReply(t, c, request("1", "subscriptions/listen", `"notifications":{}`), 503, "limits.listeners")
	ctx, cancel := context.WithCancel(t.Context())
	go c.Request(ctx, "tools/call", `"name":"hang"`)
	awaitCount(t, s, "hang", 1)
	wantReply(t, c, echo, 503, "limits.callsInFlight")
	cancel()
	testkit.Eventually(t, "there is room again", func() bool { status, _ := c.Post(echo); return status == 200 })
}

// stall sends a request's headers and none of its body.
func stall(t *testing.T, url string, length int) *bufio.Reader {
	conn, err := net.Dial("tcp", strings.TrimSuffix(strings.TrimPrefix(url, "http://"), "/mcp"))
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { conn.Close() })
	fmt.Fprintf(conn, "POST /mcp HTTP/1.1\r\nHost: localhost\r\nContent-Type: application/json\r\nContent-Length: %d\r\n\r\n", length)
	return bufio.NewReader(conn)
}

func TestStalledRequestIsCutOff(t *testing.T) {
	t.Parallel()
	url := fixture.Serve(t, fixture.Modern(nil), &transport.HTTPOptions{Limits: transport.Limits{ReadTimeout: 50 * time.Millisecond}})
	reply, _ := io.ReadAll(stall(t, url, 100))
	wantText(t, string(reply), "408", "limits.readTimeout")
}

func TestLargeBodiesShareABudgetThatSmallOnesDoNotNeed(t *testing.T) {
	t.Parallel()
	url := fixture.Serve(t, fixture.Modern(nil), &transport.HTTPOptions{Limits: transport.Limits{BufferedSize: 300 << 10}})
	c, large := rawclient.HTTP(t, rawclient.Modern, url), request("1", "tools/call", `"name":"echo","arguments":{"a":"`+strings.Repeat("a", 200<<10)+`"}`)
	for range 3 {
		wantReply(t, c, large, 200)
	}
	testkit.Eventually(t, "the budget is taken", func() bool {
		stall(t, url, 200<<10)
		_, reply := c.Post(large)
		return strings.Contains(reply, "limits.bufferedSize")
	})
	wantReply(t, c, echo, 200)
}

func TestWriterThatCanNeitherFlushNorSetDeadlinesStillWorks(t *testing.T) {
	t.Parallel()
	endpoint, err := transport.NewHTTP(fixture.Modern(nil), nil)
	if err != nil {
		t.Fatal(err)
	}
	defer endpoint.Close()
	r := httptest.NewRequest(http.MethodPost, "/", strings.NewReader(`{"jsonrpc":"2.0","id":1,"method":"tools/call","params":{"name":"progress","_meta":{"progressToken":1,`+rawclient.Meta+`}}}`))
	r.Header = http.Header{"Content-Type": {"application/json"}, "Mcp-Protocol-Version": {mcp.Version}, "Mcp-Method": {"tools/call"}, "Mcp-Name": {"progress"}}
	w := httptest.NewRecorder()
	endpoint.ServeHTTP(struct{ http.ResponseWriter }{w}, r)
	wantText(t, w.Body.String(), `"progress":3`, `"resultType":"complete"`)
}

func TestShutdownClosesListenersAndDrainsCalls(t *testing.T) {
	t.Parallel()
	s, addr, running, release := fixture.Modern(nil), testkit.FreeAddr(t), make(chan struct{}), make(chan struct{})
	ctx, stop := context.WithCancel(t.Context())
	served := make(chan error, 1)
	go func() {
		served <- transport.ListenAndServe(ctx, addr, mcp.HandlerFunc(func(ctx context.Context, req *mcp.Request) (mcp.Result, error) {
			if req.Name == "echo" {
				close(running)
				<-release
			}
			return s.ServeMCP(ctx, req)
		}), &transport.HTTPOptions{Limits: transport.Limits{HeaderSize: 1024}})
	}()
	testkit.AwaitPort(t, addr)
	bloated := rawclient.HTTP(t, rawclient.Modern, "http://"+addr+"/mcp")
	bloated.Header.Set("Cookie", strings.Repeat("a", 8192))
	wantReply(t, bloated, echo, 431)

	c := rawclient.HTTP(t, rawclient.Modern, "http://"+addr+"/mcp")
	listening := c.Do(t.Context(), http.MethodPost, request(`"l"`, "subscriptions/listen", `"notifications":{"toolsListChanged":true}`))
	defer listening.Body.Close()
	var calls sync.WaitGroup
	calls.Go(func() { wantReply(t, c, echo, 200, "complete") })
	<-running
	stop()
	events, _ := io.ReadAll(listening.Body)
	wantText(t, string(events), `"id":"l","result":{"resultType":"complete"`, `"io.modelcontextprotocol/subscriptionId":"l"}}}`)
	close(release)
	calls.Wait()
	equal(t, "ListenAndServe", <-served, nil)
}
