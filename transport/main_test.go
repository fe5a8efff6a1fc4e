package transport_test

import (
	"log/slog"
	"strings"
	"testing"

	"go.uber.org/goleak"

	"github.com/mayfly/mayfly/internal/testkit"
	"github.com/mayfly/mayfly/internal/testkit/fixture"
	"github.com/mayfly/mayfly/internal/testkit/rawclient"
	"github.com/mayfly/mayfly/mcp"
	"github.com/mayfly/mayfly/transport"
)

func TestMain(m *testing.M) {
	slog.SetDefault(slog.New(slog.DiscardHandler))
	goleak.VerifyTestMain(m)
}

func spawn(t *testing.T, command transport.Command, opts *transport.DialOptions) *transport.Conn {
	conn := transport.Spawn(command, opts)
	t.Cleanup(func() { conn.Close() })
	return conn
}

func dial(t *testing.T, url string, opts *transport.DialOptions) *transport.Conn {
	t.Helper()
	conn, err := transport.Dial(url, opts)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { conn.Close() })
	return conn
}

func logTo(log *testkit.Buffer) *slog.Logger { return slog.New(slog.NewTextHandler(log, nil)) }

func call(t *testing.T, h mcp.Handler, tool, arguments string) mcp.Result {
	t.Helper()
	return fixture.Must(t.Context(), t, h, fixture.Call(tool, arguments))
}

func fails(t *testing.T, h mcp.Handler, req *mcp.Request, code mcp.Code, words ...string) {
	t.Helper()
	_, err := h.ServeMCP(t.Context(), req)
	fixture.WantError(t, err, code, words...)
}

func stats(t *testing.T, h mcp.Handler) fixture.Stats {
	t.Helper()
	return fixture.StatsOf(t.Context(), t, h, "stats")
}

func awaitCount(t *testing.T, h mcp.Handler, what string, want int) {
	t.Helper()
	testkit.Eventually(t, what+" is counted", func() bool { return stats(t, h).Counts[what] == want })
}

func wantText(t *testing.T, got string, wants ...string) {
	t.Helper()
	for _, want := range wants {
		if !strings.Contains(got, want) {
			t.Fatalf("%.2000s\nlacks %s", got, want)
		}
	}
}

func equal[T comparable](t *testing.T, what string, got, want T) {
	t.Helper()
	if got != want {
		t.Fatalf("%s: got %v, want %v", what, got, want)
	}
}

// request returns a modern request. Members are those of params.
func request(id, method, members string) string {
	return `{"jsonrpc":"2.0","id":` + id + `,"method":"` + method + `","params":{"_meta":{` + rawclient.Meta + `}` + strings.TrimSuffix(","+members, ",") + `}}`
}
