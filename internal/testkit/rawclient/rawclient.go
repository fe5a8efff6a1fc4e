// Package rawclient is a client for tests that speaks either era over HTTP or
// pipes. It is written with encoding/json and shares no code with Mayfly.
package rawclient

import (
	"bufio"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/mayfly/mayfly/internal/testkit"
)

// Modern is the version that has no handshake.
const Modern = "2026-07-28"

// Meta is the members of a modern request's _meta.
const Meta = `"io.modelcontextprotocol/protocolVersion":"` + Modern + `","io.modelcontextprotocol/clientCapabilities":{"elicitation":{},"sampling":{}}`

// A Message is any JSON-RPC message.
type Message struct {
	ID     json.RawMessage
	Method string
	Params json.RawMessage
	Result json.RawMessage
	Error  *struct {
		Code    int
		Message string
	}
}

// A Client is one connection. It answers a form with the form's message in capitals, and refuses other questions.
type Client struct {
	// Heard gets every notification.
	Heard chan Message
	// Session is the id that a legacy HTTP server gave.
	Session string
	// Header is sent with every HTTP request.
	Header http.Header

	t       testing.TB
	version string
	url     func() string
	pipe    io.Writer

	mu      sync.Mutex
	last    int
	waiting map[string]chan Message
}

func newClient(t testing.TB, version string) *Client {
	return &Client{Heard: make(chan Message, 1024), Header: http.Header{}, t: t, version: version, waiting: map[string]chan Message{}}
}

// HTTP returns a client that sends its requests to each of the URLs in turn.
func HTTP(t testing.TB, version string, urls ...string) *Client {
	c, turn := newClient(t, version), 0
	c.url = func() string {
		c.mu.Lock()
		defer c.mu.Unlock()
		turn++
		return urls[turn%len(urls)]
	}
	return c
}

// Pipes returns a client of a server that reads w and writes r.
func Pipes(t testing.TB, version string, r io.Reader, w io.Writer) *Client {
	c := newClient(t, version)
	c.pipe = w
	go c.read(r)
	return c
}

// Initialize makes the handshake, if the client's version has one, and returns its result.
func (c *Client) Initialize() string {
	if c.version == Modern {
		return ""
	}
	result := c.Result("initialize", fmt.Sprintf(
		`"protocolVersion":%q,"clientInfo":{"name":"raw","version":"1"},"capabilities":{"elicitation":{"form":{},"url":{}},"sampling":{},"roots":{}}`, c.version))
	c.Send(c.t.Context(), `{"jsonrpc":"2.0","method":"notifications/initialized"}`)
	return result
}

// Listen asks for tool changes, and returns when they will be heard.
func (c *Client) Listen() {
	switch {
	case c.version == Modern:
		go c.Request(c.t.Context(), "subscriptions/listen", `"notifications":{"toolsListChanged":true}`)
		c.Await("notifications/subscriptions/acknowledged")
	case c.pipe == nil:
		if resp := c.Do(c.t.Context(), http.MethodGet, ""); resp != nil {
			go c.read(resp.Body)
		}
	}
}

// Await returns the next notification with a method, skipping others.
func (c *Client) Await(method string) Message {
	c.t.Helper()
	for timeout := time.After(testkit.Patience); ; {
		select {
		case m := <-c.Heard:
			if m.Method == method {
				return m
			}
		case <-timeout:
			c.t.Fatalf("never heard %s", method)
		}
	}
}

// Result makes a request, through all its rounds, and returns its result. Members are those of params.
func (c *Client) Result(method, members string) string {
	c.t.Helper()
	ctx, cancel := context.WithTimeout(c.t.Context(), testkit.Patience)
	defer cancel()
	for retry := ""; ; {
		m := c.Request(ctx, method, members+retry)
		var round struct {
			ResultType, RequestState string
			InputRequests            map[string]Message
		}
		if json.Unmarshal(m.Result, &round) != nil {
			c.t.Fatalf("%s: no result: %+v", method, m.Error)
		}
		if round.ResultType != "input_required" {
			return string(m.Result)
		}
		var answers []string
		for key, q := range round.InputRequests {
			answers = append(answers, strconv.Quote(key)+":"+accept(q))
		}
		retry = fmt.Sprintf(`,"requestState":%q,"inputResponses":{%s}`, round.RequestState, strings.Join(answers, ","))
	}
}

func accept(question Message) string {
	var form struct{ Message string }
	_ = json.Unmarshal(question.Params, &form)
	return fmt.Sprintf(`{"action":"accept","content":{"word":%q}}`, strings.ToUpper(form.Message))
}

// Request makes one request, with its id as the progress token. If ctx ends it is cancelled, as the era demands.
func (c *Client) Request(ctx context.Context, method, members string) Message {
	c.mu.Lock()
	c.last++
	id, response := strconv.Itoa(c.last), make(chan Message, 1)
	c.waiting[id] = response
	c.mu.Unlock()
	meta := `"progressToken":` + id
	if c.version == Modern {
		meta += "," + Meta
	}
	c.Send(ctx, fmt.Sprintf(`{"jsonrpc":"2.0","id":%s,"method":%q,"params":{%s}}`, id, method, strings.TrimPrefix(members+`,"_meta":{`+meta+"}", ",")))
	select {
	case m := <-response:
		return m
	case <-ctx.Done():
		if c.pipe != nil || c.version != Modern {
			c.Send(c.t.Context(), `{"jsonrpc":"2.0","method":"notifications/cancelled","params":{"requestId":`+id+`}}`)
		}
		return Message{}
	}
}

// Send sends a message, and deals with whatever comes back.
func (c *Client) Send(ctx context.Context, message string) {
	if c.pipe != nil {
		_, _ = io.WriteString(c.pipe, message+"\n")
	} else if resp := c.Do(ctx, http.MethodPost, message); resp != nil {
		defer resp.Body.Close()
		c.read(resp.Body)
	}
}

// Do makes an HTTP request with the headers that the body calls for. It returns nil if ctx ends.
func (c *Client) Do(ctx context.Context, method, body string) *http.Response {
	req, _ := http.NewRequestWithContext(ctx, method, c.url(), strings.NewReader(body))
	req.Header = http.Header{"Content-Type": {"application/json"}, "Accept": {"application/json, text/event-stream"}, "Mcp-Protocol-Version": {c.version}}
	var m struct {
		Method string
		Params struct{ Name, URI, TaskID string }
	}
	if _ = json.Unmarshal([]byte(body), &m); c.version == Modern {
		req.Header.Set("Mcp-Method", m.Method)
		req.Header.Set("Mcp-Name", m.Params.Name+m.Params.URI+m.Params.TaskID)
	} else if c.Session != "" {
		req.Header.Set("Mcp-Session-Id", c.Session)
	}
	for key, values := range c.Header {
		req.Header[key] = values
	}
	req.Host = req.Header.Get("Host")
	resp, err := http.DefaultClient.Do(req)
	if err != nil {
		if ctx.Err() == nil {
			c.t.Error(err)
		}
		return nil
	}
	if m.Method == "initialize" {
		c.Session = resp.Header.Get("Mcp-Session-Id")
	}
	return resp
}

// Post sends a body and returns the status and body of the reply.
func (c *Client) Post(body string) (int, string) {
	resp := c.Do(c.t.Context(), http.MethodPost, body)
	if resp == nil {
		return 0, ""
	}
	defer resp.Body.Close()
	reply, _ := io.ReadAll(resp.Body)
	return resp.StatusCode, string(reply)
}

func (c *Client) read(r io.Reader) {
	lines := bufio.NewScanner(r)
	lines.Buffer(nil, 64<<20)
	for lines.Scan() {
		var m Message
		switch {
		case json.Unmarshal([]byte(strings.TrimPrefix(lines.Text(), "data: ")), &m) != nil:
		case m.Method == "":
			c.mu.Lock()
			response := c.waiting[string(m.ID)]
			delete(c.waiting, string(m.ID))
			c.mu.Unlock()
			if response == nil {
				response = c.Heard
			}
			response <- m
		case m.ID == nil:
			c.Heard <- m
		default:
			outcome := map[string]string{"elicitation/create": `"result":` + accept(m), "roots/list": `"result":{"roots":[{"uri":"file:///from/client"}]}`}[m.Method]
			if outcome == "" {
				outcome = `"error":{"code":-1,"message":"the user said no"}`
			}
			go c.Send(c.t.Context(), fmt.Sprintf(`{"jsonrpc":"2.0","id":%s,%s}`, m.ID, outcome))
		}
	}
}
