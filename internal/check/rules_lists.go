package check

import (
	"context"

	"github.com/mayfly/mayfly/mcp"
)

func listRules() []rule {
	return []rule{{
		id: "list", severity: Error, only: onAnyEra,
		problem: "A list that the server declares cannot be read.",
		fix:     "Answer it, with no nextCursor on its last page, or do not declare the capability.",
		find: func(_ context.Context, s *server, found evidence) {
			for _, list := range mcp.Lists() {
				switch l := s.lists[list.Method]; {
				case list.Method == mcp.MethodListResourceTemplates && mcp.CodeOf(l.err) == mcp.CodeMethodNotFound: // templates are optional
				case l.err != nil && s.capabilities() != nil:
					found("%s got %s", list.Method, failure(l.err))
				case l.Cut != "":
					found("%s does not end: %s", list.Method, l.Cut)
				}
			}
		},
	}, {
		id: "list-order", severity: Warning, only: onAnyEra,
		problem: "A list changes its order between calls, which defeats clients' caches and models' prompt caches.",
		fix:     "Sort it.",
		find: func(ctx context.Context, s *server, found evidence) {
			findBetweenCalls(ctx, s, found, reordering)
		},
	}, {
		id: "list-drift", severity: Warning, only: onAnyEra,
		problem: "A list's items change from one call to the next.",
		fix:     "Keep times and counters out of descriptions. Behind a load balancer, give every replica the same items.",
		find: func(ctx context.Context, s *server, found evidence) {
			findBetweenCalls(ctx, s, found, difference)
		},
	}, {
		id: "list-connection", severity: Error, only: onAnyEra,
		problem: "A list depends on the connection that asks.",
		fix:     "Let a list depend on nothing but the request's credentials.",
		find: func(ctx context.Context, s *server, found evidence) {
			findOnAnother(ctx, s, "list-connection", true, func(method, how string) { found("on a second connection, %s %s", method, how) })
		},
	}, {
		id: "list-capabilities", severity: Warning, only: onLegacy,
		problem: "A list depends on what the client declared in its handshake, which modern clients do not make.",
		fix:     "List everything, and answer a call that needs a missing capability with error -32021.",
		find: func(ctx context.Context, s *server, found evidence) {
			findOnAnother(ctx, s, "list-capabilities", false, func(method, how string) {
				if !s.varies[method] {
					found("for a client without capabilities, %s %s", method, how)
				}
			})
		},
	}}
}

// findBetweenCalls reports, for each list, the first two readings in a row between which differ finds something.
func findBetweenCalls(ctx context.Context, s *server, found evidence, differ func(a, b listing) string) {
	readings, reported := s.reread(ctx), map[string]bool{}
	for i := range readings[1:] {
		compare(readings[i], readings[i+1], func(method string, a, b listing) {
			if how := differ(a, b); how != "" && !reported[method] {
				reported[method] = true
				found("asked again, %s %s", method, how)
			}
		})
	}
}

// findOnAnother reports what a new connection lists differently. A list that
// is changing on the first connection too proves nothing, and is passed over.
func findOnAnother(ctx context.Context, s *server, rule string, capable bool, found func(method, how string)) {
	before := s.reread(ctx)[rereadings-1]
	h, done, err := s.another(ctx, capable)
	defer done()
	if err != nil {
		s.skip(rule, "a second connection failed: %.200v", err)
		return
	}
	s.readLists(ctx, h) // a server may add items just after it starts
	other, after := s.readLists(ctx, h), s.readLists(ctx, s.handler())
	for _, list := range mcp.Lists() {
		if err := other[list.Method].err; err != nil {
			s.skip(rule, "on a second connection, %s got %s", list.Method, failure(err))
		}
	}
	compare(before, other, func(method string, a, b listing) {
		if s.url == "" && s.call != nil && difference(a, s.lists[method]) != "" {
			return // the call changed this process, and the second is another server
		}
		if how := difference(a, b); how != "" && difference(a, after[method]) == "" {
			found(method, how)
			s.varies[method] = true
		}
	})
}
