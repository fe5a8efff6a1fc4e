package gateway

import (
	"context"
	"fmt"
	"strings"

	"github.com/mayfly/mayfly/internal/host"
	"github.com/mayfly/mayfly/mcp"
)

// serveJoined serves all upstreams as one server.
func (g *Gateway) serveJoined(ctx context.Context, v *view, req *mcp.Request) (mcp.Result, error) {
	if list, isList := mcp.ListOf(req.Method); isList {
		return g.listJoined(ctx, v, list, req)
	}
	var s *server
	var err error
	own := *req
	switch req.Method {
	case mcp.MethodDiscover:
		return discoverJoined(ctx, v, req)
	case mcp.MethodCallTool, mcp.MethodGetPrompt, mcp.MethodReadResource:
		s, own.Name, err = v.resolve(ctx, kindOf(req.Method), req.Name, req.Meta)
	case mcp.MethodComplete:
		var ref reference
		if ref, err = referenceOf(req); err == nil {
			s, ref.name, err = v.resolve(ctx, ref.kind, ref.name, req.Meta)
		}
		if ref.kind == kindPrompt {
			own.Params = own.Params.With("ref", ref.members.With("name", mcp.Quote(ref.name)).Raw())
		}
	default:
		err = mcp.Errorf(mcp.CodeMethodNotFound, "method not found: %.200q; a server's own methods are at /mcp/SERVER", req.Method)
	}
	if err != nil {
		return mcp.Result{}, err
	}
	res, err := s.ServeMCP(ctx, &own)
	if req.Method == mcp.MethodComplete && mcp.CodeOf(err) == mcp.CodeMethodNotFound { // the gateway declared it for another server
		return mcp.NewResult(mcp.ResultComplete, mcp.CompleteResult{})
	}
	return res, err
}

// resolve returns the server that a joined name or a URI belongs to, and what it is called there.
func (v *view) resolve(ctx context.Context, k kind, name string, meta mcp.RequestMeta) (*server, string, error) {
	if k == kindResource {
		s, err := v.locate(ctx, name, meta)
		return s, name, err
	}
	s, rest, known := v.split(name)
	if !known {
		return nil, "", mcp.Errorf(mcp.CodeInvalidParams, "unknown %s: %.200q; names here are SERVER%sNAME", k, name, separator)
	}
	if !looksAltered(rest) || !s.access(ctx).reaches() {
		return s, rest, nil
	}
	x := s.known(ctx, listOfKind(k))
	if x == nil || x.byAlias[rest] == nil && x.byName[rest] == nil { // it may be new, or only this caller's
		var err error
		if x, _, err = s.fetch(ctx, listOfKind(k), meta); err != nil {
			return nil, "", err
		}
	}
	if it := x.byAlias[rest]; it != nil {
		return s, it.name, nil
	}
	return s, rest, nil
}

func discoverJoined(ctx context.Context, v *view, req *mcp.Request) (mcp.Result, error) {
	answers := askAll(ctx, v, func(ctx context.Context, s *server) (mcp.DiscoverResult, error) { return s.offers(ctx, req.Meta) })
	hint := joinedHint(v, answers, func(found mcp.DiscoverResult) mcp.CacheHint { return found.CacheHint })
	// A legacy client asks only once, so what a later server may bring is declared now.
	changing := !host.Serverless()
	can := mcp.ServerCapabilities{
		Tools:       &mcp.ListCapability{ListChanged: changing},
		Prompts:     &mcp.ListCapability{ListChanged: changing},
		Resources:   &mcp.ResourceCapability{ListChanged: changing, Subscribe: changing},
		Completions: &mcp.Settings{},
	}
	var instructions []string
	for _, a := range answers {
		offered := a.value.Capabilities
		if offered.Logging != nil {
			can.Logging = offered.Logging
		}
		if offered.Extensions[mcp.ExtensionTasks] != nil || a.server.taskAfter > 0 {
			declareTasks(&can)
		}
		if text := strings.TrimSpace(a.value.Instructions); text != "" {
			instructions = append(instructions, fmt.Sprintf("## %s (its tools and prompts begin with %s%s)\n\n%s", a.server.name, a.server.prefix, separator, text))
		}
	}
	return mcp.NewResult(mcp.ResultComplete, mcp.DiscoverResult{
		SupportedVersions: []string{mcp.Version}, Capabilities: can, Instructions: strings.Join(instructions, "\n\n"), CacheHint: hint,
	})
}
