package check

import (
	"context"
	"net/http"

	"github.com/mayfly/mayfly/internal/headers"
	"github.com/mayfly/mayfly/internal/legacy"
	"github.com/mayfly/mayfly/mcp"
)

const foreignOrigin = "https://mayfly-check.invalid"

func httpRules() []rule {
	return []rule{{
		id: "header-validation", severity: Error, only: onModern | onHTTP,
		problem: "Headers are not checked against the body, so a proxy that routes or authorises by them can be misled.",
		fix:     "Answer a missing or differing Mcp-* header with error -32020 (HTTP 400).",
		find:    findUncheckedHeaders,
	}, {
		id: "origin", severity: Error, only: onAnyEra | onHTTP,
		problem: "The Origin header is not checked, so a web page can reach the server through its visitor's browser.",
		fix:     "Answer an Origin that is not on a list of your own with HTTP 403.",
		find: func(ctx context.Context, s *server, found evidence) {
			var status int
			switch {
			case s.modern:
				status = s.send(ctx, s.harmless().withHeader("Origin", foreignOrigin)).status
			case s.status.Transport == "sse":
				status = s.bare(ctx, http.MethodGet, http.Header{"Origin": {foreignOrigin}})
			default:
				x := s.send(ctx, greeting().withHeader("Origin", foreignOrigin))
				s.hangUp(ctx, x)
				status = x.status
			}
			if status == 0 {
				s.skip("origin", "the request got no answer")
			} else if status != http.StatusForbidden {
				found("a request from %s got HTTP %d", foreignOrigin, status)
			}
		},
	}, {
		id: "session-id", severity: Error, only: onAnyEra | onHTTP,
		problem: "The server keeps clients apart by " + legacy.Headers + ", which " + mcp.Version + " removed.",
		fix:     "Neither send nor read the header on modern requests. Keep state behind handles that tools take as arguments.",
		find: func(ctx context.Context, s *server, found evidence) {
			if !s.modern {
				x := s.send(ctx, greeting())
				if s.hangUp(ctx, x); x.header.Get(legacy.Headers) != "" {
					found("the answer to initialize has the header")
				}
				return
			}
			if x := s.send(ctx, s.harmless().withHeader(legacy.Headers, absent)); !x.succeeded() {
				found("%s with an unknown id got %s", x.probe.Method, x)
			}
			for _, x := range s.exchanges {
				if x.header.Get(legacy.Headers) != "" {
					found("the answer to %s has the header", x.probe.Method)
					return
				}
			}
		},
	}, {
		id: "http-methods", severity: Warning, only: onModern | onHTTP,
		problem: "A server without legacy clients answers the GET or DELETE of earlier revisions.",
		fix:     "Answer both with HTTP 405.",
		find: func(ctx context.Context, s *server, found evidence) {
			if s.greeted.succeeded() {
				return
			}
			for _, method := range []string{http.MethodGet, http.MethodDelete} {
				if status := s.bare(ctx, method, http.Header{}); status != http.StatusMethodNotAllowed && status != 0 {
					found("%s got HTTP %d", method, status)
				}
			}
		},
	}}
}

func findUncheckedHeaders(ctx context.Context, s *server, found evidence) {
	expect := func(what string, p probe) {
		if x := s.send(ctx, p); !x.refused(http.StatusBadRequest, mcp.CodeHeaderMismatch) {
			found("%s %s got %s", p.Method, what, x)
		}
	}
	p := s.harmless()
	expect("without Mcp-Method", p.withHeader(headers.Method, ""))
	expect("with another Mcp-Method", p.withHeader(headers.Method, mcp.MethodComplete))
	expect("whose body and MCP-Protocol-Version differ", p.withMeta(mcp.MetaProtocolVersion, mcp.Quote(futureVersion)))
	if !s.greeted.succeeded() { // a server with legacy clients may take it for one of theirs
		expect("without MCP-Protocol-Version", p.withHeader(headers.Version, ""))
	}
	switch {
	case s.opts.Call != nil:
		p = request(mcp.MethodCallTool, text("name", absent))
	case s.capabilities().Get("prompts") != nil:
		p = request(mcp.MethodGetPrompt, text("name", absent))
	case s.capabilities().Get("resources") != nil:
		p = request(mcp.MethodReadResource, text("uri", absent+":///"))
	default:
		s.skip("header-validation", "Mcp-Name, since the server has only tools and none was named")
		return
	}
	expect("without Mcp-Name", p.withHeader(headers.Name, ""))
	expect("with another Mcp-Name", p.withHeader(headers.Name, absent+"-too"))
	if s.call != nil && s.call.unchecked != "" {
		found("%s", s.call.unchecked)
	}
}
