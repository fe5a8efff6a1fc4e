package client_test

import (
	"context"
	"net/http/httptest"
	"sync/atomic"
	"testing"

	"github.com/mayfly/mayfly/client"
	"github.com/mayfly/mayfly/internal/testkit"
	"github.com/mayfly/mayfly/mcp"
	"github.com/mayfly/mayfly/server"
	"github.com/mayfly/mayfly/transport"
)

func overHTTP(t *testing.T, s *server.Server) (*client.Client, *httptest.Server) {
	t.Helper()
	endpoint, err := transport.NewHTTP(s, nil)
	if err != nil {
		t.Fatal(err)
	}
	web := httptest.NewServer(endpoint)
	t.Cleanup(web.Close)
	conn, err := transport.Dial(web.URL, nil)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { conn.Close() })
	return client.New(conn, nil), web
}

func TestACutConnectionRunsOnlyASafeToolAgain(t *testing.T) {
	for _, safe := range []bool{true, false} {
		s := server.New("s", "1", nil)
		c, web := overHTTP(t, s)
		var runs atomic.Int64
		server.Tool(s, "t", "", func(context.Context, struct{}) (string, error) {
			if runs.Add(1) == 1 {
				web.CloseClientConnections()
			}
			return "done", nil
		}, server.ToolOptions{Annotations: &mcp.ToolAnnotations{Idempotent: safe}})

		_, err := c.CallTool(t.Context(), "t", nil)
		if safe {
			expect(t, "error", err, nil)
			expect(t, "runs", runs.Load(), 2)
		} else {
			expectError(t, err, nil, "outcome is unknown")
			expect(t, "runs", runs.Load(), 1)
		}
	}
}

func TestAChangeWhileTheStreamIsCutIsNotMissed(t *testing.T) {
	s := server.New("s", "1", &server.Options{Cache: mcp.CacheHint{TTLMs: 3_600_000}})
	add := func(name string) {
		server.Tool(s, name, "", func(context.Context, struct{}) (string, error) { return "", nil })
	}
	add("old")
	c, web := overHTTP(t, s)
	ctx, cancel := context.WithTimeout(t.Context(), testkit.Patience)
	defer cancel()
	cut := false
	for n, err := range c.Listen(ctx, mcp.Filter{ToolsChanged: true}) {
		tools, listErr := client.Collect(c.Tools(ctx))
		switch {
		case err != nil || listErr != nil:
			t.Fatal(err, listErr)
		case !cut:
			web.CloseClientConnections()
			add("new")
			cut = true
		case n.Method == mcp.NotifyToolsChanged:
			expect(t, "tools", len(tools), 2)
			return
		}
	}
	t.Error("no change was reported")
}
