package console_test

import (
	"context"
	"fmt"
	"net/http"
	"net/http/httptest"
	"strconv"
	"strings"
	"testing"

	"github.com/mayfly/mayfly/internal/console"
	"github.com/mayfly/mayfly/internal/redact"
	"github.com/mayfly/mayfly/internal/scan"
	"github.com/mayfly/mayfly/mcp"
)

const secret = "planted-secret"

// raw is a server written in JSON, so that it can send what no typed one would.
type raw struct {
	lists map[string][]string // items, by the member that holds them
	call  mcp.HandlerFunc
}

func result(json string) (res mcp.Result, err error) {
	err = res.UnmarshalJSON([]byte(json))
	return res, err
}

func textResult(text string) (mcp.Result, error) {
	return mcp.NewResult(mcp.ResultComplete, mcp.CallToolResult{Content: []mcp.Content{mcp.Text(text)}})
}

func (s raw) ServeMCP(ctx context.Context, req *mcp.Request) (mcp.Result, error) {
	if req.Method == mcp.MethodDiscover {
		return result(`{"supportedVersions":["2026-07-28"],"capabilities":{"tools":{},"prompts":{},"resources":{}}}`)
	}
	list, ok := mcp.ListOf(req.Method)
	if !ok {
		return s.call(ctx, req)
	}
	from, _ := strconv.Atoi(req.Params.Text("cursor"))
	items, next := s.lists[list.Member][from:], ""
	if len(items) > 500 {
		items, next = items[:500], fmt.Sprintf(`,"nextCursor":"%d"`, from+500)
	}
	return result(fmt.Sprintf(`{%q:[%s]%s}`, list.Member, strings.Join(items, ","), next))
}

func tool(name, description, schema string) string {
	return fmt.Sprintf(`{"name":%s,"description":%s,"inputSchema":%s}`, scan.AppendQuote(nil, name), scan.AppendQuote(nil, description), schema)
}

func tools(call mcp.HandlerFunc, items ...string) raw {
	return raw{lists: map[string][]string{"tools": items}, call: call}
}

// A running is a console on loopback that knows the planted secret.
type running struct{ url, link, token string }

func start(t *testing.T, opts console.Options) running {
	opts.Masker = new(redact.Masker)
	opts.Masker.SetSecrets(secret)
	c := console.New(opts)
	server := httptest.NewServer(c)
	t.Cleanup(server.Close)
	link := c.Link(server.Listener.Addr().String())
	_, token, _ := strings.Cut(link, "#token=")
	return running{server.URL, link, token}
}

func (r running) request(t *testing.T, path, body string) *http.Request {
	t.Helper()
	method := http.MethodGet
	if body != "" {
		method = http.MethodPost
	}
	req, err := http.NewRequestWithContext(t.Context(), method, r.url+path, strings.NewReader(body))
	if err != nil {
		t.Fatal(err)
	}
	req.Header.Set("Authorization", "Bearer "+r.token)
	return req
}
