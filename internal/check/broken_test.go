package check_test

import (
	"bufio"
	"encoding/json"
	"fmt"
	"io"
	"maps"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
)

type obj = map[string]any

const version = "2026-07-28"

// A broken server is correct but for its faults. It is written from the
// specification, and shares no code with Mayfly.
type broken struct {
	faults []string
	name   string // tells replicas apart
	origin string

	limited atomic.Bool
	lists   atomic.Int64
	calls   atomic.Int64 // of tools/call, whatever they name
	runs    atomic.Int64 // of the tool's effect
}

func (b *broken) has(fault string) bool { return slices.Contains(b.faults, fault) }

// when returns faulty if the server has a fault, and otherwise right.
func when[T any](b *broken, fault string, faulty, right T) T {
	if b.has(fault) {
		return faulty
	}
	return right
}

type incoming struct {
	ID     any
	Method string
	Params struct {
		Meta                                    obj `json:"_meta"`
		Name, URI, Cursor, RequestState, TaskID string
		Arguments, InputResponses               obj
	}
	header http.Header // nil on stdio
	peer   string
}

type reply struct {
	status   int
	messages []obj
	stream   bool
}

func (in *incoming) refuse(status, code int, data any) reply {
	return reply{status: status, messages: []obj{{"jsonrpc": "2.0", "id": in.ID, "error": obj{"code": code, "message": "refused", "data": data}}}}
}

func (b *broken) answer(in *incoming) reply {
	asked, _ := in.Params.Meta["io.modelcontextprotocol/protocolVersion"].(string)
	differs := func(header, want string) bool {
		return in.header != nil && in.header.Get(header) != want && !b.has("ignores "+header)
	}
	supported := []string{when(b, "later revision", "2031-01-01", version)}
	switch {
	case in.Method == "initialize":
		return in.refuse(400, -32600, when(b, "mute to legacy clients", nil, supported))
	case differs("Mcp-Method", in.Method), differs("Mcp-Name", in.Params.Name+in.Params.URI+in.Params.TaskID), differs("Mcp-Protocol-Version", asked):
		return in.refuse(400, -32020, nil)
	case asked != supported[0] && !b.has("takes any version"):
		return in.refuse(400, -32022, when(b, "names no versions", nil, obj{"supported": supported, "requested": asked}))
	case in.Params.Meta["io.modelcontextprotocol/clientCapabilities"] == nil && !b.has("assumes capabilities"):
		return in.refuse(400, -32602, nil)
	case in.Method == "subscriptions/listen":
		params := obj{"_meta": obj{"io.modelcontextprotocol/subscriptionId": when(b, "wrong subscription id", "x", in.ID)}}
		method := when(b, "no acknowledgement", "notifications/tools/list_changed", "notifications/subscriptions/acknowledged")
		return reply{200, []obj{{"jsonrpc": "2.0", "method": method, "params": params}}, true}
	}
	result, status, code := b.result(in)
	if result == nil {
		return in.refuse(status, code, nil)
	}
	if result["resultType"] == nil && !b.has("no resultType") {
		result["resultType"] = "complete"
	}
	if !b.has("no serverInfo") {
		result["_meta"] = obj{"io.modelcontextprotocol/serverInfo": obj{"name": "broken", "version": when(b, "newer release", "2", "1")}}
	}
	r := reply{status: 200, messages: []obj{{"jsonrpc": "2.0", "id": when(b, "wrong id", any(9999), in.ID), "result": result}}}
	for fault, m := range map[string]obj{
		"logs unasked":   {"jsonrpc": "2.0", "method": "notifications/message", "params": obj{"level": "info", "data": "x"}},
		"sends requests": {"jsonrpc": "2.0", "id": "s", "method": "ping"},
	} {
		if b.has(fault) && in.Method == "prompts/list" {
			r.messages, r.stream = append([]obj{m}, r.messages...), true
		}
	}
	return r
}

func (b *broken) cached(result obj) obj {
	result["ttlMs"], result["cacheScope"] = when(b, "negative ttl", -1, 0), when(b, "unknown scope", "shared", "private")
	return result
}

func (b *broken) result(in *incoming) (result obj, status, code int) {
	switch p := in.Params; {
	case in.Method == "server/discover" && !b.has("no discover"):
		capabilities := obj{"tools": obj{"listChanged": true}, "prompts": obj{}, "resources": obj{}}
		if b.has("declares logging") {
			capabilities["logging"] = obj{}
		}
		return b.cached(obj{when(b, "no supportedVersions", "versions", "supportedVersions"): []string{version}, "capabilities": capabilities}), 0, 0
	case in.Method == "tools/list" && p.Cursor == "":
		return b.cached(obj{"tools": b.tools(in), "nextCursor": b.cursor()}), 0, 0
	case in.Method == "tools/list" && (p.Cursor == b.cursor() || b.has("takes any cursor")):
		page := b.cached(obj{"tools": []obj{}, "nextCursor": when(b, "endless list", any(p.Cursor), nil)})
		page["cacheScope"] = when(b, "mixed scopes", "public", page["cacheScope"])
		return page, 0, 0
	case in.Method == "prompts/list" && !b.has("declared but absent"):
		return b.cached(obj{"prompts": []obj{}}), 0, 0
	case in.Method == "resources/list":
		return b.cached(obj{"resources": []obj{{"uri": "test:a", "name": "a"}}}), 0, 0
	case in.Method == "resources/read" && p.URI == "test:a":
		read := obj{"contents": []obj{{"uri": p.URI, "text": ""}}}
		return when(b, "read without hints", obj{"contents": read["contents"]}, b.cached(read)), 0, 0
	case in.Method == "resources/read":
		return when(b, "empty contents", b.cached(obj{"contents": []obj{}}), nil), 200, when(b, "old not-found code", -32002, -32602)
	case in.Method == "tools/call":
		return b.call(in)
	case in.Method == "tasks/get" && (p.TaskID == b.name || !b.has("local tasks")):
		return obj{"taskId": p.TaskID, "status": when(b, "endless task", "working", "completed"), "result": b.done()}, 0, 0
	case in.Method == "tasks/cancel", in.Method == "ping" && b.has("answers ping"):
		return obj{}, 0, 0
	case in.Method == "tools/list", in.Method == "prompts/get", in.Method == "tasks/get":
		return nil, 200, when(b, "reserved code", -32050, -32602)
	}
	return nil, when(b, "no 404", 200, 404), -32601
}

func (b *broken) cursor() string { return when(b, "local cursors", b.name, "next") }

func (b *broken) tools(in *incoming) []obj {
	schema := func(properties obj) obj {
		return obj{"type": "object", "properties": properties, "additionalProperties": false}
	}
	tools := []obj{
		{"name": "ask", "inputSchema": schema(obj{"region": obj{"type": "string", "x-mcp-header": "Region"}}),
			"outputSchema": schema(obj{"n": obj{"type": "integer"}})},
		{"name": "other", "inputSchema": schema(obj{"type": obj{"anyOf": []obj{{"type": "string"}, {"type": "null"}}}})},
	}
	count := b.lists.Add(1)
	for fault, tool := range map[string]obj{
		"dotted name":      {"name": "a.b"},
		"long name":        {"name": strings.Repeat("n", 65)},
		"repeated name":    {"name": "other"},
		"escapes":          {"name": "a\x1b[2J\nerror"},
		"no input schema":  {"inputSchema": nil},
		"invalid schema":   {"inputSchema": schema(obj{"n": obj{"type": "int"}})},
		"invalid header":   {"inputSchema": schema(obj{"n": obj{"type": "number", "x-mcp-header": "N"}})},
		"list of types":    {"inputSchema": schema(obj{"n": obj{"type": []string{"null", "string"}}})},
		"bare true":        {"inputSchema": schema(obj{"n": schema(obj{"m": true})})},
		"no items":         {"inputSchema": schema(obj{"n": obj{"type": "array"}})},
		"top-level choice": {"inputSchema": obj{"type": "object", "oneOf": []obj{{"required": []string{"a"}}}}},
		"wordy":            {"description": strings.Repeat("word ", 20_000)},
		"counts":           {"description": fmt.Sprint(count)},
		"per connection":   {"description": in.peer},
		"extra tool":       {},
	} {
		if b.has(fault) {
			tools = append(tools, obj{"name": "extra", "inputSchema": schema(obj{})})
			maps.Copy(tools[len(tools)-1], tool)
		}
	}
	if b.has("shuffles") && count%2 == 0 || b.has("reversed") {
		slices.Reverse(tools)
	}
	return tools
}

func (b *broken) done() obj {
	return obj{"resultType": "complete", "content": []obj{}, "structuredContent": obj{"n": when(b, "wrong output", any("one"), 1)}}
}

// call asks one question, and then runs.
func (b *broken) call(in *incoming) (result obj, status, code int) {
	b.calls.Add(1)
	p, state := in.Params, when(b, "local state", b.name, "state")
	region, _ := p.Arguments["region"].(string)
	switch {
	case p.Name != "ask":
		return nil, 200, -32602
	case in.header != nil && in.header.Get("Mcp-Param-Region") != region && !b.has("ignores Mcp-Param"):
		return nil, 400, -32020
	case b.has("asks nothing"):
		return obj{"resultType": "input_required"}, 0, 0
	case p.RequestState != "" && p.RequestState != state && !b.has("starts over"), p.RequestState != "" && b.has("refuses answers"):
		return nil, 200, -32602
	case p.RequestState != state || p.InputResponses["q"] == nil:
		question := obj{"method": "elicitation/create", "params": obj{"message": "Sure?", "requestedSchema": obj{"type": "object", "properties": obj{}}}}
		question = when(b, "asks for roots", obj{"method": "roots/list"}, question)
		question = when(b, "samples", obj{"method": "sampling/createMessage", "params": obj{"includeContext": when(b, "includes context", "allServers", "none")}}, question)
		return obj{"resultType": "input_required", "inputRequests": obj{"q": question}, "requestState": state}, 0, 0
	}
	b.runs.Add(1)
	return when(b, "makes a task", obj{"resultType": "task", "taskId": b.name, "status": "working"}, b.done()), 0, 0
}

func (b *broken) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	in, protected := &incoming{header: r.Header, peer: r.RemoteAddr}, b.has("dynamic registration")
	body, _ := io.ReadAll(r.Body)
	var out reply
	switch {
	case protected && r.URL.Path == "/.well-known/oauth-protected-resource/mcp":
		out = reply{status: 200, messages: []obj{{"resource": b.origin + "/mcp", "authorization_servers": []string{b.origin}}}}
	case protected && r.URL.Path == "/.well-known/oauth-authorization-server":
		out = reply{status: 200, messages: []obj{{
			"issuer": b.origin, "authorization_endpoint": b.origin + "/a", "token_endpoint": b.origin + "/t", "registration_endpoint": b.origin + "/r",
			"client_id_metadata_document_supported": b.has("client documents"),
		}}}
	case r.URL.Path != "/mcp":
		out.status = http.StatusNotFound
	case r.Header.Get("Origin") != "" && b.has("limits the rate") && !b.limited.Swap(true):
		out.status = http.StatusTooManyRequests
	case r.Header.Get("Origin") != "" && !b.has("ignores Origin"):
		out.status = http.StatusForbidden
	case r.Method != http.MethodPost:
		out.status = when(b, "answers GET", http.StatusNoContent, http.StatusMethodNotAllowed)
	case r.Header.Get("Mcp-Session-Id") != "" && b.has("reads ids"):
		out.status = http.StatusNotFound
	case json.Unmarshal(body, in) != nil:
		out = in.refuse(400, when(b, "no parse error", -32600, -32700), nil)
	default:
		out = b.answer(in)
	}
	if b.has("mints ids") {
		w.Header().Set("Mcp-Session-Id", "1")
	}
	if !b.has("buffered streams") {
		w.Header().Set("X-Accel-Buffering", "no")
	}
	media, format := "application/json", "%s"
	if out.stream {
		media, format = "text/event-stream", ": hello\r\ndata: %s\r\n\r\n"
	} else if b.has("plain text") && in.Method == "prompts/list" {
		media = "text/plain"
	}
	w.Header().Set("Content-Type", media)
	w.WriteHeader(out.status)
	for _, m := range out.messages {
		data, _ := json.Marshal(m)
		fmt.Fprintf(w, format, data)
	}
}

func (b *broken) listen(t *testing.T) string {
	web := httptest.NewUnstartedServer(b)
	b.origin, b.name = "http://"+web.Listener.Addr().String(), fmt.Sprint(web.Listener.Addr().(*net.TCPAddr).Port)
	web.Start()
	t.Cleanup(web.Close)
	return b.origin + "/mcp"
}

func (b *broken) serveStdio() {
	if b.has("banner") {
		fmt.Println("Server running on stdio")
	}
	for lines := bufio.NewScanner(os.Stdin); lines.Scan(); {
		in := &incoming{peer: fmt.Sprint(os.Getpid())}
		switch {
		case json.Unmarshal(lines.Bytes(), in) != nil || in.ID == nil:
		case strings.HasSuffix(in.Method, "absent") && b.has("dies of unknown methods"):
			os.Exit(3)
		case strings.HasSuffix(in.Method, "absent") && b.has("ignores unknown methods"):
		default:
			for _, m := range b.answer(in).messages {
				_ = json.NewEncoder(os.Stdout).Encode(m)
			}
		}
	}
}
