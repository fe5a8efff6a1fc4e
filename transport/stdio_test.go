package transport_test

import (
	"context"
	"strings"
	"testing"

	"github.com/mayfly/mayfly/internal/testkit"
	"github.com/mayfly/mayfly/internal/testkit/fixture"
	"github.com/mayfly/mayfly/mcp"
	"github.com/mayfly/mayfly/transport"
)

// pipeThrough gives a server all its input at once, as a shell script does, and returns its output.
func pipeThrough(t *testing.T, h mcp.Handler, lines ...string) string {
	t.Helper()
	var out testkit.Buffer
	in := strings.NewReader(strings.Join(lines, "\r\n"))
	if err := transport.ServeStdio(context.Background(), h, &transport.StdioOptions{In: in, Out: &out, Limits: transport.Limits{MessageSize: 100 << 10}}); err != nil {
		t.Fatal(err)
	}
	return out.String()
}

func TestStdioAnswersEachLineWhateverCameBefore(t *testing.T) {
	t.Parallel()
	huge := `{"method":"tools/call","params":{"a":"` + strings.Repeat("a", 500<<10) + `"},"jsonrpc":"2.0","id":"huge"}`
	wantText(t, pipeThrough(t, fixture.Modern(nil), "\uFEFF"+request("0", "server/discover", ""), "", "nonsense", huge,
		`{"jsonrpc":"2.0","id":2,"method":"tools/list"}`, request("3", "ping", ""), echo),
		`"id":0,"result"`, `"code":-32700`, `"id":"huge","error":{"code":-32600,"message":"the request is larger than the limit of 100 KiB`,
		`"id":2,"error":{"code":-32602`, `"id":3,"error":{"code":-32601`, `"id":1,"result"`)
}

func TestStdioSaysNothingAboutACancelledRequest(t *testing.T) {
	t.Parallel()
	const cancel = `{"jsonrpc":"2.0","method":"notifications/cancelled","params":{"requestId":9}}`
	equal(t, "output", pipeThrough(t, fixture.Modern(nil), request("9", "tools/call", `"name":"hang"`), cancel), "")
	out := pipeThrough(t, fixture.Modern(nil), `{"jsonrpc":"2.0","id":1,"method":"initialize","params":{"protocolVersion":"2025-03-26","capabilities":{}}}`,
		`{"jsonrpc":"2.0","id":9,"method":"tools/call","params":{"name":"hang"}}`, cancel, "["+ping+"]")
	wantText(t, out, `"protocolVersion":"2025-03-26"`, `[{"jsonrpc":"2.0","id":1,"result":{}}]`)
	equal(t, "lines", strings.Count(out, "\n"), 2)
}

func TestStdioDoesNotAnswerANotificationWithBadParams(t *testing.T) {
	t.Parallel()
	equal(t, "output", pipeThrough(t, fixture.Modern(nil), `{"jsonrpc":"2.0","method":"notifications/cancelled","params":[1]}`), "")
}

func TestEndOfInputClosesListeners(t *testing.T) {
	t.Parallel()
	wantText(t, pipeThrough(t, fixture.Modern(nil), request("4", "subscriptions/listen", `"notifications":{"toolsListChanged":true}`)),
		`"id":4,"result":{"resultType":"complete"`, `"method":"notifications/cancelled","params":{"requestId":4}`)
}
