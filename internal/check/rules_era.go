package check

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/mayfly/mayfly/mcp"
)

func eraRules() []rule {
	return []rule{{
		id: "era", severity: Error,
		problem: "The server does not speak revision " + mcp.Version + ".",
		fix:     "Move to an SDK release that does, or put `mayfly serve` in front of the server as it is.",
		find: func(_ context.Context, s *server, found evidence) {
			if s.conn != nil {
				found("it needs the initialize handshake, and agreed on %.40q", s.status.Version)
			} else if !s.modern {
				found("server/discover got %s; it supports %.40q", s.discover, s.versions())
			}
		},
	}, {
		id: "discover", severity: Error, only: onModern,
		problem: "server/discover does not say what the server offers.",
		fix:     "Answer it with supportedVersions, which includes " + mcp.Version + ", and a capabilities object.",
		find: func(_ context.Context, s *server, found evidence) {
			if !s.discover.succeeded() {
				found("server/discover got %s", s.discover)
				return
			}
			if !slices.Contains(s.versions(), mcp.Version) {
				found("supportedVersions is %s", shown(s.about().Get("supportedVersions")))
			}
			if capabilities := s.about().Get("capabilities"); capabilities.Kind() != '{' {
				found("capabilities is %s", shown(capabilities))
			}
		},
	}, {
		id: "legacy-refusal", severity: Warning, only: onModern,
		problem: "A legacy client is not told why it cannot connect.",
		fix:     "Refuse initialize with an error that names " + mcp.Version + ", or serve it.",
		find: func(_ context.Context, s *server, found evidence) {
			x := s.greeted
			if !x.succeeded() && (x.answer == nil || !strings.Contains(x.answer.Error.Message+string(x.answer.Error.Data), mcp.Version)) {
				found("initialize got %s", x)
			}
		},
	}, {
		id: "replaced-feature", severity: Warning, only: onLegacy,
		problem: "The server relies on features that " + mcp.Version + " has replaced.",
		fix:     "Port each one to its replacement when you move. `mayfly serve` translates them.",
		find: func(ctx context.Context, s *server, found evidence) {
			offers := s.capabilities()
			if string(object(offers.Get("resources")).Get("subscribe")) == "true" {
				found("it offers resources/subscribe; use subscriptions/listen")
			}
			if offers.Get("tasks") != nil {
				found("it offers the experimental tasks of 2025-11-25; use the extension %s", mcp.ExtensionTasks)
			}
			if offers.Get("resources") != nil {
				_, _ = s.handler().ServeMCP(ctx, &mcp.Request{Method: mcp.MethodReadResource, Name: absent + ":///"}) // its code is overheard
			}
			heard, _, _ := s.overheard()
			for _, m := range heard {
				switch {
				case m.IsRequest() && m.Method != "ping":
					found("it sent the request %.60q; return input_required instead", m.Method)
				case m.Error != nil && m.Error.Code == codeOldNotFound:
					found("it sent error %d for a missing resource; use %d", codeOldNotFound, mcp.CodeInvalidParams)
				case m.Error != nil && m.Error.Code == codeOldURLNeeded:
					found("it sent error %d to ask for a web page; return input_required instead", codeOldURLNeeded)
				}
			}
		},
	}}
}

// shown returns a value for use as evidence.
func shown(value mcp.Raw) string {
	if value == nil {
		return "missing"
	}
	return fmt.Sprintf("%.100s", strings.Join(strings.Fields(string(value)), " "))
}
