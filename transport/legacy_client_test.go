package transport_test

import (
	"context"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/santhosh-tekuri/jsonschema/v6"

	"github.com/mayfly/mayfly/cluster"
	"github.com/mayfly/mayfly/internal/testkit"
	"github.com/mayfly/mayfly/internal/testkit/fixture"
	"github.com/mayfly/mayfly/internal/testkit/rawclient"
	"github.com/mayfly/mayfly/mcp"
	"github.com/mayfly/mayfly/seal"
	"github.com/mayfly/mayfly/server"
	"github.com/mayfly/mayfly/transport"
)

const (
	ping    = `{"jsonrpc":"2.0","id":1,"method":"ping"}`
	testKey = "AAECAwQFBgcICQoLDA0ODxAREhMUFRYXGBkaGxwdHh8="
)

func legacyClient(t *testing.T, version string, urls ...string) *rawclient.Client {
	c := rawclient.HTTP(t, version, urls...)
	c.Initialize()
	return c
}

// byHeader authenticates whoever the Authorization header names.
func byHeader(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		next.ServeHTTP(w, r.WithContext(mcp.WithCaller(r.Context(), mcp.Caller{Subject: r.Header.Get("Authorization")})))
	})
}

func parseKeys(t *testing.T, text string) *seal.Keys {
	keys, err := seal.ParseKeys(text)
	if err != nil {
		t.Fatal(err)
	}
	return keys
}

func TestSessionIdWorksOnAnyReplicaForItsCallerOnly(t *testing.T) {
	t.Parallel()
	replica := func(key string) string {
		return fixture.Serve(t, fixture.Modern(nil), &transport.HTTPOptions{Keys: parseKeys(t, key), Authenticate: byHeader})
	}
	session := legacyClient(t, "2025-11-25", replica(testKey)).Session
	for _, test := range []struct {
		key, caller, session string
		status               int
		want                 string
	}{
		{testKey, "", session, 200, "result"},
		{testKey, "other", session, 404, "initialize again"},
		{testKey, "", "made-up", 404, "initialize again"},
		{seal.NewKey(), "", session, 404, "MAYFLY_KEYS"},
	} {
		c := rawclient.HTTP(t, "2025-11-25", replica(test.key))
		c.Session = test.session
		c.Header.Set("Authorization", test.caller)
		wantReply(t, c, ping, test.status, test.want)
	}
}

func TestSessionOfFormat1StillOpens(t *testing.T) {
	t.Parallel()
	keys := parseKeys(t, testKey)
	c := rawclient.HTTP(t, "2025-06-18", fixture.Serve(t, fixture.Modern(nil), &transport.HTTPOptions{Keys: keys}))
	var err error
	c.Session, err = keys.Seal(seal.Binding{Purpose: "legacy session"},
		[]byte(`{"f":1,"id":"S","v":"2025-06-18","can":{"elicitation":{}},"client":{"name":"raw","version":"1"}}`), testkit.Patience)
	if err != nil {
		t.Fatal(err)
	}
	wantText(t, c.Result("tools/call", `"name":"ask2","arguments":{"who":"me"}`), "FIRST ME, SECOND ME")
}

func TestLegacyErrorsTravelWith200(t *testing.T) {
	t.Parallel()
	c := legacyClient(t, "2025-11-25", fixture.Serve(t, fixture.Modern(nil), nil))
	wantReply(t, c, `{"jsonrpc":"2.0","id":1,"method":"nothing"}`, 200, "-32601")
	wantReply(t, c, `{"jsonrpc":"2.0","id":1,"method":"resources/read","params":{"uri":"new://missing"}}`, 200, "-32002")
	wantReply(t, c, `{"jsonrpc":"2.0","id":1,"method":"logging/setLevel","params":{"level":"loud"}}`, 200, "-32602")
	resp := c.Do(t.Context(), http.MethodDelete, "")
	resp.Body.Close()
	equal(t, "DELETE", resp.StatusCode, 405)
	c.Header.Set("Mcp-Method", "tools/list")
	wantReply(t, c, ping, 400, "-32020")
}

func TestLegacyDisconnectDoesNotCancel(t *testing.T) {
	t.Parallel()
	s := fixture.Modern(nil)
	c := legacyClient(t, "2025-11-25", fixture.Serve(t, s, nil))
	ctx, disconnect := context.WithCancel(t.Context())
	gone := make(chan struct{})
	go func() {
		defer close(gone)
		c.Send(ctx, `{"jsonrpc":"2.0","id":"h","method":"tools/call","params":{"name":"hang"}}`)
	}()
	awaitCount(t, s, "hang", 1)
	disconnect()
	<-gone
	const cancel = `{"jsonrpc":"2.0","method":"notifications/cancelled","params":{"requestId":"h"}}`
	wantReply(t, legacyClient(t, "2025-11-25", fixture.Serve(t, s, nil)), cancel, 202) // another client's
	c.Result("tools/call", `"name":"progress"`)
	equal(t, "cancelled", stats(t, s).Counts["cancelled"], 0)
	wantReply(t, c, cancel, 202)
	awaitCount(t, s, "cancelled", 1)
}

func TestOnlyMarch2025HasBatches(t *testing.T) {
	t.Parallel()
	url := fixture.Serve(t, fixture.Modern(nil), nil)
	const note = `{"jsonrpc":"2.0","method":"notifications/x"}`
	batch := `[` + ping + `,` + note + `,{"jsonrpc":"2.0","id":2,"method":"tools/call","params":{"name":"echo"}},5]`
	c := legacyClient(t, "2025-03-26", url)
	wantReply(t, c, batch, 200, `[{`, `{"jsonrpc":"2.0","id":1,"result":{}}`, `"id":2,"result":{"content"`, `"id":null,"error":{"code":-32600`)
	wantReply(t, c, "["+note+"]", 202)
	wantReply(t, c, "[]", 400, "-32600")
	wantReply(t, legacyClient(t, "2025-06-18", url), batch, 400, "batches")
}

func TestSecondGetStreamReplacesTheFirst(t *testing.T) {
	t.Parallel()
	conn := spawn(t, fixture.Child(t, "legacy"), nil)
	c := legacyClient(t, "2025-11-25", fixture.Serve(t, conn, nil))
	pid := stats(t, conn).PID
	first := c.Do(t.Context(), http.MethodGet, "")
	defer first.Body.Close()
	c.Result("resources/subscribe", `"uri":"old://note"`)
	c.Listen()
	if _, err := io.ReadAll(first.Body); err != nil {
		t.Fatal(err)
	}
	c.Result("tools/call", `"name":"touch"`)
	equal(t, "params", string(c.Await(mcp.NotifyResourceUpdated).Params), `{"uri":"old://note"}`)
	c.Result("resources/unsubscribe", `"uri":"old://note"`)
	after := stats(t, conn)
	equal(t, "the child, its handshakes and subscriptions", [3]int{after.PID, after.Counts["initialize"], len(after.Subscribed)}, [3]int{pid, 1, 0})
}

func TestServerThatNeverChangesOffersNoGetStream(t *testing.T) {
	t.Parallel()
	resp := legacyClient(t, "2025-11-25", fixture.Serve(t, fixture.Modern(&server.Options{Static: true}), nil)).Do(t.Context(), http.MethodGet, "")
	resp.Body.Close()
	equal(t, "status", resp.StatusCode, 405)
}

func TestLegacyClientsRefusalReachesTheParkedCall(t *testing.T) {
	t.Parallel()
	conn := spawn(t, fixture.Child(t, "legacy"), nil)
	c := legacyClient(t, "2025-11-25", fixture.Serve(t, conn, nil))
	wantText(t, c.Result("tools/call", `"name":"sample"`), "the user said no")
	equal(t, "busy", conn.Status().Busy, false)
}

func TestLegacyClientIsServedAcrossReplicas(t *testing.T) {
	t.Parallel()
	node, err := cluster.Open(t.Context(), cluster.Options{Dir: t.TempDir()})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { node.Close() })
	conn, opts := spawn(t, fixture.Child(t, "legacy"), nil), &transport.HTTPOptions{Bus: node.Bus()}
	c := legacyClient(t, "2025-11-25", fixture.Serve(t, conn, opts), fixture.Serve(t, conn, opts))
	wantText(t, c.Result("tools/call", `"name":"ask2","arguments":{"who":"me"}`), "FIRST ME, SECOND ME")

	c.Listen()
	c.Result("resources/subscribe", `"uri":"old://note"`)
	c.Result("logging/setLevel", `"level":"info"`)
	for tool, want := range map[string]string{"log": mcp.NotifyLog, "touch": mcp.NotifyResourceUpdated} {
		heard := 0
		testkit.Eventually(t, "both replicas send "+want, func() bool {
			c.Result("tools/call", `"name":"`+tool+`"`)
			if heard++; len(c.Heard) == 0 || (<-c.Heard).Method != want {
				heard = 0
			}
			return heard == 2
		})
	}

	ctx, cancel := context.WithCancel(t.Context())
	go c.Request(ctx, "tools/call", `"name":"hang"`)
	awaitCount(t, conn, "hang", 1)
	cancel()
	awaitCount(t, conn, "cancelled", 1)
}

func TestOnAServerlessHostALegacyClientCannotBeAsked(t *testing.T) {
	t.Setenv("AWS_LAMBDA_FUNCTION_NAME", "f")
	c := legacyClient(t, "2025-11-25", fixture.Serve(t, fixture.Modern(nil), nil))
	equal(t, "a session without keys", c.Session, "")
	c.Result("tools/call", `"name":"echo"`)
	t.Setenv(seal.KeysVariable, testKey)
	c = legacyClient(t, "2025-11-25", fixture.Serve(t, fixture.Modern(nil), nil))
	wantReply(t, c, `{"jsonrpc":"2.0","id":1,"method":"tools/call","params":{"name":"ask2"}}`, 200, "serverless")
}

func TestResultsAreValidInTheNegotiatedRevision(t *testing.T) {
	t.Parallel()
	schemas := filepath.Join(testkit.Root(), "..", "shared", "mcp-schema")
	if _, err := os.Stat(schemas); err != nil {
		t.Skip("the protocol's published schemas are not beside the repository")
	}
	blocks := []mcp.Content{mcp.Audio([]byte("a"), "audio/wav"), mcp.Link(mcp.Resource{URI: "new://note", Name: "note"})}
	s := fixture.Modern(nil)
	server.Tool(s, "blocks", "", func(context.Context, struct{}) ([]mcp.Content, error) { return blocks, nil })
	server.Tool(s, "array", "", func(context.Context, struct{}) ([]int, error) { return []int{1, 2}, nil })
	server.Prompt(s, "blocks", "", func(context.Context, struct{}) ([]mcp.PromptMessage, error) {
		return []mcp.PromptMessage{{Role: mcp.RoleUser, Content: blocks[0]}, {Role: mcp.RoleUser, Content: blocks[1]}}, nil
	})
	if err := s.SetTool(mcp.Tool{Name: "bare", InputSchema: mcp.Raw(`{"type":"object","properties":{"a":true,"b":false}}`)}, fixture.Done); err != nil {
		t.Fatal(err)
	}
	url := fixture.Serve(t, s, nil)
	for _, version := range []string{"2024-11-05", "2025-03-26", "2025-06-18", "2025-11-25"} {
		c, compiler := rawclient.HTTP(t, version, url), jsonschema.NewCompiler()
		check := func(definition, result string) {
			t.Helper()
			schema, err := compiler.Compile(filepath.Join(schemas, version, "schema.json") + map[bool]string{true: "#/$defs/", false: "#/definitions/"}[version == "2025-11-25"] + definition)
			if err != nil {
				t.Fatal(err)
			}
			value, _ := jsonschema.UnmarshalJSON(strings.NewReader(result))
			if err := schema.Validate(value); err != nil || strings.Contains(result, "resultType") {
				t.Errorf("%s in %s: %s\n%v", definition, version, result, err)
			}
		}
		hello := c.Initialize()
		wantText(t, hello, `"protocolVersion":"`+version+`"`)
		check("InitializeResult", hello)
		check("ListToolsResult", c.Result("tools/list", ""))
		check("CallToolResult", c.Result("tools/call", `"name":"blocks"`))
		check("CallToolResult", c.Result("tools/call", `"name":"array"`))
		check("GetPromptResult", c.Result("prompts/get", `"name":"blocks"`))
		check("ReadResourceResult", c.Result("resources/read", `"uri":"new://note"`))
	}
}
