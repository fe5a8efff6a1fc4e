package check

import (
	"context"
	"net/http"
	"regexp"
	"strings"

	"github.com/mayfly/mayfly/internal/wire"
	"github.com/mayfly/mayfly/mcp"
)

var wholeNumber = regexp.MustCompile(`^\d+(\.0*)?([eE]\+?\d+)?$`)

func messageRules() []rule {
	return []rule{{
		id: "listen", severity: Error, only: onModern,
		problem: "The server declares change notifications, but its subscriptions/listen stream does not open as it must.",
		fix:     "Begin it with notifications/subscriptions/acknowledged, whose _meta has the request's id as subscriptionId.",
		find:    findBadStream,
	}, {
		id: "stream-buffering", severity: Note, only: onModern | onHTTP,
		problem: "A proxy such as nginx may hold back the server's events.",
		fix:     "Send X-Accel-Buffering: no with every event stream. If such a proxy is in front already, it removes the header.",
		find: func(_ context.Context, s *server, found evidence) {
			for _, x := range s.exchanges {
				if wire.MediaType(x.header) == wire.EventStream && !strings.EqualFold(x.header.Get("X-Accel-Buffering"), "no") {
					found("the stream that answers %s lacks the header", x.probe.Method)
					return
				}
			}
		},
	}, {
		id: "cache-hints", severity: Error, only: onModern,
		problem: "Results do not say how they may be cached.",
		fix:     `Give server/discover, the lists and resources/read a ttlMs of 0 or more and a cacheScope of "public" or "private", the same on every page.`,
		find:    findBadHints,
	}, {
		id: "result-type", severity: Error, only: onModern,
		problem: "Results lack a valid resultType.",
		fix:     `Add "resultType": "complete" to every ordinary result.`,
		find: eachResult(func(x *exchange, result mcp.Object, found evidence) {
			switch kind, method := mcp.ResultType(result.Text("resultType")), x.probe.Method; {
			case kind == mcp.ResultComplete, kind == mcp.ResultInputRequired && mcp.MayAsk(method):
			case kind == mcp.ResultTask && method == mcp.MethodCallTool:
			default:
				found("in the result of %s, resultType is %s", method, shown(result.Get("resultType")))
			}
		}),
	}, {
		id: "server-info", severity: Warning, only: onModern,
		problem: "Results do not say which server sent them.",
		fix:     "Put the server's name and version in every result's _meta, as " + mcp.MetaServerInfo + ".",
		find: eachResult(func(x *exchange, _ mcp.Object, found evidence) {
			if object(x.answer.Meta.Get(mcp.MetaServerInfo)).Text("name") == "" {
				found("the result of %s has none", x.probe.Method)
			}
		}),
	}, {
		id: "json-rpc", severity: Error, only: onModern,
		problem: "Answers are not JSON-RPC as MCP has it.",
		fix:     "Answer each request with one response that has its id, as application/json or in a text/event-stream.",
		find: eachExchange(func(x *exchange, found evidence) {
			switch media := wire.MediaType(x.header); {
			case x.status == http.StatusOK && x.malformed != "":
				found("%s got %s", x.probe.Method, x)
			case x.answer == nil:
			case x.answer.ID != x.probe.ID && x.answer.ID != "":
				found("the answer to %s has another id", x.probe.Method)
			case x.status == http.StatusOK && media != wire.JSON && media != wire.EventStream:
				found("the answer to %s has the Content-Type %.60q", x.probe.Method, media)
			}
		}),
	}, {
		id: "error-code", severity: Error, only: onModern,
		problem: "The server sends error codes that " + mcp.Version + " forbids.",
		fix:     "Use -32602 for -32002, input_required for -32042, and codes outside -32768 to -32000 for errors of your own.",
		find: eachExchange(func(x *exchange, found evidence) {
			if code := x.code(); code == codeOldNotFound || (code < mcp.CodeUnsupportedVersion && code >= -32099) {
				found("%s got %s", x.probe.Method, x)
			}
		}),
	}, {
		id: "unasked-message", severity: Error, only: onModern,
		problem: "The server sends messages that the client did not ask for.",
		fix:     "Ask through input_required results, log only where _meta has a logLevel, and announce changes only on subscriptions/listen.",
		find: eachExchange(func(x *exchange, found evidence) {
			for _, m := range x.before {
				if m.IsRequest() {
					found("during %s it sent the request %.60q", x.probe.Method, m.Method)
				} else if m.Method == mcp.NotifyLog || (x.probe.Method != mcp.MethodListen && announces(m.Method)) {
					found("during %s it sent %s", x.probe.Method, m.Method)
				}
			}
		}),
	}, {
		id: "stdout", severity: Error,
		problem: "The server writes other things than messages to standard output, which ends the connection in some clients.",
		fix:     "Write banners and logs to standard error.",
		find: func(_ context.Context, s *server, found evidence) {
			_, noise, _ := s.overheard()
			for _, line := range noise {
				found("it wrote %s", line)
			}
		},
	}}
}

func announces(method string) bool {
	return method == mcp.NotifyToolsChanged || method == mcp.NotifyPromptsChanged || method == mcp.NotifyResourcesChanged || method == mcp.NotifyResourceUpdated
}

func eachExchange(find func(x *exchange, found evidence)) func(context.Context, *server, evidence) {
	return func(_ context.Context, s *server, found evidence) {
		for _, x := range s.exchanges {
			find(x, found)
		}
	}
}

// eachResult passes over the results of requests that should have been refused.
func eachResult(find func(x *exchange, result mcp.Object, found evidence)) func(context.Context, *server, evidence) {
	return eachExchange(func(x *exchange, found evidence) {
		if result, ok := x.result(); ok && x.probe.CheckModern() == nil && !wire.Removed(x.probe.Method) && x.probe.Method != absent {
			find(x, result, found)
		}
	})
}

func findBadHints(ctx context.Context, s *server, found evidence) {
	if resources := s.lists[mcp.MethodListResources].order; len(resources) > 0 {
		s.send(ctx, request(mcp.MethodReadResource, text("uri", resources[0])))
	}
	firstScope := map[string]string{}
	eachResult(func(x *exchange, result mcp.Object, found evidence) {
		method, scope := x.probe.Method, result.Text("cacheScope")
		if !mcp.Cacheable(method) || result.Text("resultType") == string(mcp.ResultInputRequired) {
			return
		}
		if !wholeNumber.Match(result.Get("ttlMs")) {
			found("in the result of %s, ttlMs is %s", method, shown(result.Get("ttlMs")))
		}
		switch {
		case scope != string(mcp.CachePublic) && scope != string(mcp.CachePrivate):
			found("in the result of %s, cacheScope is %s", method, shown(result.Get("cacheScope")))
		case x.probe.Members.Get("cursor") == nil:
			firstScope[method] = scope
		case scope != firstScope[method]:
			found("the pages of %s differ in cacheScope", method)
		}
	})(ctx, s, found)
}

func findBadStream(ctx context.Context, s *server, found evidence) {
	var filter mcp.Object
	for _, capability := range []string{"tools", "prompts", "resources"} {
		if string(object(s.capabilities().Get(capability)).Get("listChanged")) == "true" {
			filter = filter.With(capability+"ListChanged", mcp.Raw("true"))
		}
	}
	if filter == nil {
		return
	}
	p := request(mcp.MethodListen, mcp.Member{Name: "notifications", Value: filter.Raw()})
	p.first = true
	x := s.send(ctx, p)
	if x.answer != nil || x.err != nil || len(x.before) == 0 {
		found("%s got %s", p.Method, x)
	} else if m := x.before[len(x.before)-1]; m.Method != mcp.NotifyAcknowledged {
		found("the stream began with %.60q", m.Method)
	} else if id := m.Meta.Get(mcp.MetaSubscriptionID); mcp.ID(id) != x.probe.ID {
		found("the acknowledgement's subscriptionId is %s", shown(id))
	}
}
