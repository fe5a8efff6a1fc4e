package gateway_test

import (
	"bufio"
	"encoding/json"
	"flag"
	"fmt"
	"io"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"

	"pgregory.net/rapid"

	"github.com/mayfly/mayfly/internal/testkit/fixture"
	"github.com/mayfly/mayfly/internal/testkit/rawclient"
)

var (
	anySpace  = rapid.SampledFrom([]string{"", "", "", " ", "\t", "\n", "\r\n"})
	anyNumber = rapid.OneOf(
		rapid.StringMatching(`-?(0|[1-9][0-9]{0,24})(\.[0-9]{1,24})?([eE][-+]?[0-9]{1,3})?`),
		rapid.SampledFrom([]string{"7960607143101464576", "-0", "1.0", "1e400", "0.10"}))
	anyString = rapid.Custom(func(t *rapid.T) string {
		pieces := []string{
			"a", " ", "é", "😀", "\u2028", "<&>", "{[", "data: ", "\x7f", "\xff", "\xe2\x82",
			`\"`, `\\`, `\/`, `\n`, `\r`, `\u0000`, `\u00e9`, `\u00E9`, `\ud83d`, `\ude00`, `\ud83d\ude00`,
		}
		return `"` + strings.Join(rapid.SliceOfN(rapid.SampledFrom(pieces), 0, 6).Draw(t, "pieces"), "") + `"`
	})
	// Inside a payload, the protocol's own names mean nothing.
	anyNames = rapid.SliceOfNDistinct(rapid.SampledFrom([]string{
		`""`, `"a"`, `"A"`, `"é"`, `"\u0062"`, `"\ud83d"`, `"a\nb"`, `"id"`, `"_meta"`, `"name"`, `"Name"`, `"resultType"`, `"progressToken"`, `"jsonrpc"`,
	}), 0, 4, rapid.ID)
)

func drawObject(t *rapid.T, depth int) string {
	var members []string
	for _, name := range anyNames.Draw(t, "names") {
		members = append(members, anySpace.Draw(t, "space")+name+":"+anySpace.Draw(t, "space")+drawValue(t, depth-1))
	}
	return "{" + strings.Join(members, ",") + anySpace.Draw(t, "space") + "}"
}

func drawValue(t *rapid.T, depth int) string {
	switch kind := rapid.IntRange(0, 2+2*min(depth, 1)).Draw(t, "kind"); kind {
	case 0:
		return anyNumber.Draw(t, "number")
	case 1:
		return anyString.Draw(t, "string")
	case 2:
		return rapid.SampledFrom([]string{"null", "true", "false"}).Draw(t, "literal")
	case 3:
		return drawObject(t, depth)
	}
	elements := make([]string, rapid.IntRange(0, 3).Draw(t, "length"))
	for i := range elements {
		elements[i] = drawValue(t, depth-1) + anySpace.Draw(t, "space")
	}
	return "[" + strings.Join(elements, ",") + "]"
}

// A parrot is an HTTP server of either era that answers a call as it is told to, and keeps the request.
type parrot struct {
	modern bool
	script atomic.Pointer[script]
	heard  atomic.Pointer[[]byte]
	calls  atomic.Int64
}

type script struct {
	outcome  string // the "result" or "error" member
	progress string // a value to send in a notification first, on a stream; "" for plain JSON
}

func (p *parrot) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	body, _ := io.ReadAll(r.Body)
	outcome := `"error":{"code":-32601,"message":"no"}`
	switch method := dig(body, "method"); {
	case dig(body, "id") == "":
		w.WriteHeader(map[string]int{http.MethodPost: http.StatusAccepted, http.MethodGet: http.StatusMethodNotAllowed}[r.Method])
		return
	case method == `"server/discover"` && p.modern:
		outcome = `"result":{"supportedVersions":["2026-07-28"],"capabilities":{"tools":{}}}`
	case method == `"initialize"`:
		outcome = `"result":{"protocolVersion":"2025-11-25","capabilities":{"tools":{}},"serverInfo":{"name":"parrot","version":"1"}}`
	case method == `"tools/list"`:
		outcome = `"result":{"tools":[{"name":"say","inputSchema":{"type":"object"}}]}`
	case method == `"tools/call"`:
		p.heard.Store(&body)
		p.calls.Add(1)
		s := p.script.Load()
		if outcome = s.outcome; s.progress != "" {
			w.Header().Set("Content-Type", "text/event-stream")
			writeEvent(w, fmt.Sprintf(`{"jsonrpc":"2.0","method":"notifications/progress","params":{"progressToken":%s,"progress":1,"acme":%s}}`,
				dig(body, "params", "_meta", "progressToken"), s.progress))
			writeEvent(w, fmt.Sprintf(`{%s,"jsonrpc":"2.0","id":%s}`, outcome, dig(body, "id")))
			return
		}
	}
	w.Header().Set("Content-Type", "application/json")
	fmt.Fprintf(w, `{"jsonrpc":"2.0","id":%s,%s}`, dig(body, "id"), outcome)
}

func writeEvent(w io.Writer, message string) {
	fmt.Fprintf(w, "data: %s\n\n", strings.ReplaceAll(message, "\n", "\ndata: "))
}

// dig returns the bytes at a path in JSON, or "".
func dig(data []byte, path ...string) string {
	for _, name := range path {
		var members map[string]json.RawMessage
		_ = json.Unmarshal(data, &members)
		data = members[name]
	}
	return string(data)
}

// sameBytes allows one difference: framing by lines respells the line breaks between tokens.
func sameBytes(t *rapid.T, want string, message []byte, path ...string) {
	unbroken := strings.NewReplacer("\r\n", "", "\n", "", " ", "")
	got := dig(message, path...)
	if got != want && (!strings.Contains(want, "\n") || unbroken.Replace(got) != unbroken.Replace(want)) {
		t.Fatalf("%v is\n%q, want\n%q, in\n%q", path, got, want, message)
	}
}

// messagesOf splits a reply, whether it is JSON or events.
func messagesOf(reply string) (messages [][]byte) {
	if strings.HasPrefix(reply, "{") {
		return [][]byte{[]byte(reply)}
	}
	for lines := bufio.NewScanner(strings.NewReader(reply)); lines.Scan(); {
		if data, ok := strings.CutPrefix(lines.Text(), "data: "); ok {
			messages = append(messages, []byte(data))
		}
	}
	return messages
}

func TestWhateverTheJSONItPassesThroughUnchanged(t *testing.T) {
	if seed := flag.Lookup("rapid.seed"); seed.Value.String() == "0" {
		_ = seed.Value.Set("7728")
	}
	for _, modern := range []bool{true, false} {
		up := &parrot{modern: modern}
		url := fixture.Serve(t, start(t, joined(remote("up", fixture.Listen(t, up))), nil), nil)
		for _, version := range []string{rawclient.Modern, "2025-11-25"} {
			t.Run(fmt.Sprintf("from %s to a server that is modern: %t", version, modern), func(t *testing.T) {
				c, meta := rawclient.HTTP(t, version, url), ""
				if c.Initialize(); version == rawclient.Modern {
					meta = "," + rawclient.Meta
				}
				rapid.Check(t, func(t *rapid.T) { passesThrough(t, c, meta, up) })
			})
		}
	}
}

func passesThrough(t *rapid.T, c *rawclient.Client, meta string, up *parrot) {
	anyID := rapid.SampledFrom([]string{`0`, `"0"`, `""`, `-1`, `7960607143101464576123`, `"\u00e9"`})
	id, token := anyID.Draw(t, "id"), anyID.Draw(t, "token")
	sent, answered := [3]string{drawObject(t, 3), drawValue(t, 2), drawValue(t, 2)}, [3]string{drawObject(t, 3), drawValue(t, 2), drawValue(t, 2)}
	s := &script{outcome: fmt.Sprintf(`"result":{"structuredContent":%s,"content":[%[1]s],"acme":%s,"_meta":{"acme/key":%s}}`, answered[0], answered[1], answered[2])}
	fails := rapid.Bool().Draw(t, "fails")
	if fails {
		s.outcome = fmt.Sprintf(`"error":{"code":42,"message":"no","data":%s}`, answered[0])
	}
	if rapid.Bool().Draw(t, "streams") {
		s.progress = drawValue(t, 2)
	}
	up.script.Store(s)

	_, reply := c.Post(fmt.Sprintf(`{"jsonrpc":"2.0","id":%s,"method":"tools/call","params":{"name":"up__say","arguments":%s,"acme":%s,"_meta":{"acme/key":%s,"progressToken":%s%s}}}`,
		id, sent[0], sent[1], sent[2], token, meta))
	messages, heard := messagesOf(reply), up.heard.Swap(nil)
	if heard == nil || len(messages) != 1+min(len(s.progress), 1) {
		t.Fatalf("the reply is %q", reply)
		return
	}
	sameBytes(t, sent[0], *heard, "params", "arguments")
	sameBytes(t, sent[1], *heard, "params", "acme")
	sameBytes(t, sent[2], *heard, "params", "_meta", "acme/key")
	if s.progress != "" {
		sameBytes(t, token, messages[0], "params", "progressToken")
		sameBytes(t, s.progress, messages[0], "params", "acme")
	}
	response := messages[len(messages)-1]
	if sameBytes(t, id, response, "id"); fails {
		sameBytes(t, "42", response, "error", "code")
		sameBytes(t, answered[0], response, "error", "data")
		return
	}
	sameBytes(t, answered[0], response, "result", "structuredContent")
	sameBytes(t, "["+answered[0]+"]", response, "result", "content")
	sameBytes(t, answered[1], response, "result", "acme")
	sameBytes(t, answered[2], response, "result", "_meta", "acme/key")
}
