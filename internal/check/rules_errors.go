package check

import (
	"context"
	"net/http"
	"slices"

	"github.com/mayfly/mayfly/internal/headers"
	"github.com/mayfly/mayfly/internal/scan"
	"github.com/mayfly/mayfly/mcp"
)

// Codes of earlier revisions, which this one forbids.
const (
	codeOldNotFound  mcp.Code = -32002
	codeOldURLNeeded mcp.Code = -32042
)

const futureVersion = "2999-01-01"

// harmless returns a correct request that the server answers and that has no effect.
func (s *server) harmless() probe {
	for _, list := range mcp.Lists() {
		if l, read := s.lists[list.Method]; read && l.err == nil {
			return request(list.Method)
		}
	}
	return request(mcp.MethodDiscover)
}

func errorRules() []rule {
	return []rule{{
		id: "unsupported-version", severity: Error, only: onModern,
		problem: "A request in an unknown revision is not refused as it must be.",
		fix:     "Answer with error -32022 (HTTP 400), whose data holds supported and requested.",
		find: func(ctx context.Context, s *server, found evidence) {
			x := s.send(ctx, s.harmless().withMeta(mcp.MetaProtocolVersion, mcp.Quote(futureVersion)).withHeader(headers.Version, futureVersion))
			if !x.refused(http.StatusBadRequest, mcp.CodeUnsupportedVersion) {
				found("version %s got %s", futureVersion, x)
			} else if data := x.answer.Error.Data; !slices.Contains(texts(object(data).Get("supported")), mcp.Version) || object(data).Text("requested") != futureVersion {
				found("the error's data is %s", shown(data))
			}
		},
	}, {
		id: "required-meta", severity: Error, only: onModern,
		problem: "A request without the client's capabilities is not refused, so the server assumes or remembers them.",
		fix:     "Answer with error -32602 (HTTP 400) when _meta lacks a required key.",
		find: func(ctx context.Context, s *server, found evidence) {
			if x := s.send(ctx, s.harmless().withMeta(mcp.MetaClientCapabilities, nil)); !x.refused(http.StatusBadRequest, mcp.CodeInvalidParams) {
				found("%s without %s got %s", x.probe.Method, mcp.MetaClientCapabilities, x)
			}
		},
	}, {
		id: "unknown-method", severity: Error, only: onModern,
		problem: "An unknown method is not refused as it must be.",
		fix:     "Answer with error -32601 (HTTP 404).",
		find: func(ctx context.Context, s *server, found evidence) {
			if x := s.send(ctx, request(absent)); !x.refused(http.StatusNotFound, mcp.CodeMethodNotFound) {
				found("%s got %s", absent, x)
			}
		},
	}, {
		id: "removed-method", severity: Warning, only: onModern,
		problem: "Modern requests can use methods that " + mcp.Version + " removed.",
		fix:     "Keep them for legacy clients, and answer the others with error -32601 (HTTP 404).",
		find: func(ctx context.Context, s *server, found evidence) {
			for _, p := range []probe{request("ping"), request("logging/setLevel", text("level", "error")), request("resources/unsubscribe", text("uri", absent+":///"))} {
				if x := s.send(ctx, p); x.succeeded() {
					found("%s got %s", p.Method, x)
				}
			}
		},
	}, {
		id: "missing-resource", severity: Error, only: onModern,
		problem: "Reading a resource that does not exist is not refused as it must be.",
		fix:     "Answer with error -32602, not with -32002 or an empty list of contents.",
		find: func(ctx context.Context, s *server, found evidence) {
			if s.capabilities().Get("resources") == nil {
				return
			}
			x := s.send(ctx, request(mcp.MethodReadResource, text("uri", absent+":///")))
			if x.code() == mcp.CodeUnavailable { // a gateway cannot say while one of its servers is down
				return
			}
			result, _ := x.result()
			if contents, _ := scan.Elements(result.Get("contents")); len(contents) == 0 && x.code() != mcp.CodeInvalidParams {
				found("%s:/// got %s", absent, x) // with contents, a template took it
			}
		},
	}, {
		id: "invalid-params", severity: Warning, only: onModern,
		problem: "An unknown name or cursor does not get the error that clients expect.",
		fix:     "Answer with error -32602.",
		find: func(ctx context.Context, s *server, found evidence) {
			expect := func(what string, p probe) {
				if x := s.send(ctx, p); x.code() != mcp.CodeInvalidParams {
					found("%s with an unknown %s got %s", p.Method, what, x)
				}
			}
			if s.capabilities().Get("prompts") != nil {
				expect("name", request(mcp.MethodGetPrompt, text("name", absent)))
			}
			if s.opts.Call != nil {
				expect("name", request(mcp.MethodCallTool, text("name", absent)))
			}
			if method := s.harmless().Method; method != mcp.MethodDiscover {
				expect("cursor", request(method, text("cursor", absent)))
			}
		},
	}, {
		id: "parse-error", severity: Warning, only: onModern | onHTTP,
		problem: "A body that is not JSON does not get JSON-RPC's error.",
		fix:     "Answer with error -32700 (HTTP 400).",
		find: func(ctx context.Context, s *server, found evidence) {
			p := s.harmless()
			p.body, p.Meta = `{"jsonrpc":`, nil
			if x := s.send(ctx, p); x.code() != mcp.CodeParse {
				found("half a message got %s", x)
			}
		},
	}}
}
