package transport

import (
	"context"
	"maps"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sync/singleflight"

	"github.com/mayfly/mayfly/internal/headers"
	"github.com/mayfly/mayfly/internal/paging"
	"github.com/mayfly/mayfly/internal/scan"
	"github.com/mayfly/mayfly/mcp"
)

const (
	// maxHeaderTools bounds the tools with x-mcp-header that one connection remembers.
	maxHeaderTools = 100_000
	listTimeout    = 30 * time.Second
)

// toolHeaders knows which arguments of a server's tools travel as headers too.
// It learns from every tools/list that passes.
type toolHeaders struct {
	listed  atomic.Bool
	listing singleflight.Group
	mu      sync.Mutex // held by writers
	byTool  atomic.Pointer[map[string]headers.Params]
}

func (t *toolHeaders) known() map[string]headers.Params { return valueOrZero(t.byTool.Load()) }

// callTool derives the Mcp-Param-* headers, from a fresh list if the server finds them wrong.
func (h *modernHTTP) callTool(ctx context.Context, req *mcp.Request) (mcp.Result, error) {
	if !h.tools.listed.Load() {
		h.listTools(ctx, req)
	}
	params := h.tools.known()[req.Name]
	if err := params.Check(req); err != nil {
		return mcp.Result{}, err
	}
	res, err := h.send(ctx, req, params)
	if mcp.CodeOf(err) != mcp.CodeHeaderMismatch {
		return res, err
	}
	h.listTools(ctx, req)
	params = h.tools.known()[req.Name]
	if err := params.Check(req); err != nil {
		return mcp.Result{}, err
	}
	return h.send(ctx, req, params)
}

// listTools reads the list for its headers. If that fails, the call is tried without.
func (h *modernHTTP) listTools(ctx context.Context, call *mcp.Request) {
	meta := mcp.RequestMeta{ClientInfo: call.Meta.ClientInfo, Capabilities: call.Meta.Capabilities}
	select {
	case <-ctx.Done():
	case <-h.tools.listing.DoChan("", func() (any, error) {
		ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), listTimeout)
		defer cancel()
		_, err := paging.All(ctx, h, paging.Tools(), meta)
		h.tools.listed.Store(mcp.CodeOf(err) != mcp.CodeUnavailable)
		return nil, nil
	}):
	}
}

// learnTools notes a page's headers, and takes out the tools that the specification makes invalid.
func (h *modernHTTP) learnTools(page mcp.Result) mcp.Result {
	t, raw := &h.tools, page.Members.Get("tools")
	if page.Members.Get("nextCursor").Kind() != '"' {
		defer t.listed.Store(true)
	}
	if len(t.known()) == 0 && !headers.MayHaveParams(raw) {
		return page
	}
	tools, err := scan.Elements(raw)
	if err != nil {
		return page
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	known, valid := map[string]headers.Params{}, tools[:0]
	if len(t.known()) < maxHeaderTools {
		maps.Copy(known, t.known())
	}
	for _, raw := range tools {
		tool, _ := mcp.ParseObject(raw)
		name := tool.Text("name")
		delete(known, name)
		params, err := headers.ParseParams(tool.Get("inputSchema"))
		if err != nil {
			h.logger.Warn("left an invalid tool out of the list", "tool", name, "error", err)
			continue
		}
		if valid = append(valid, raw); len(params) > 0 {
			known[name] = params
		}
	}
	t.byTool.Store(&known)
	if len(valid) < len(tools) {
		page.Members = page.Members.With("tools", scan.Array(valid))
	}
	return page
}
