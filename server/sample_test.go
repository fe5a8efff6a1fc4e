package server_test

import (
	"context"
	"strings"
	"testing"

	"github.com/mayfly/mayfly/mcp"
	"github.com/mayfly/mayfly/server"
)

func sampling(params mcp.CreateMessageParams) (*server.Server, *mcp.Request) {
	return withTool(func(ctx context.Context, _ none) (string, error) {
		_, err := server.Sample(ctx, "say", params)
		return "", err
	})
}

func TestEveryToolUseInSamplingIsAnsweredAtOnce(t *testing.T) {
	type messages = []mcp.SamplingMessage
	from := func(role mcp.Role, blocks ...mcp.Content) mcp.SamplingMessage {
		return mcp.SamplingMessage{Role: role, Content: blocks}
	}
	a, b := mcp.Content{Type: mcp.ContentToolResult, ToolUseID: "a"}, mcp.Content{Type: mcp.ContentToolResult, ToolUseID: "b"}
	hello := mcp.Text("hello")
	uses := from(mcp.RoleAssistant, hello, mcp.Content{Type: mcp.ContentToolUse, ID: "a"}, mcp.Content{Type: mcp.ContentToolUse, ID: "b"})
	for _, c := range []struct {
		says     string
		messages messages
	}{
		{"role", messages{from("system", hello)}},
		{`"a" has no result`, messages{uses}},
		{`"b" has no result`, messages{uses, from(mcp.RoleUser, a), from(mcp.RoleUser, b)}},
		{"only tool results", messages{uses, from(mcp.RoleUser, a, b, hello)}},
		{"only tool results", messages{uses, from(mcp.RoleAssistant, a, b)}},
		{`"a" answers no tool use`, messages{from(mcp.RoleUser, a)}},
	} {
		s, req := sampling(mcp.CreateMessageParams{Messages: c.messages})
		wantRefusal(t, "", s, req, mcp.CodeInternal, c.says)
	}
	s, req := sampling(mcp.CreateMessageParams{Messages: messages{from(mcp.RoleUser, hello), uses, from(mcp.RoleUser, b, a)}})
	wantAsked(t, serve(t, s, req), "say")
}

func TestContextIsAskedOnlyOfAClientThatDeclaresIt(t *testing.T) {
	s, req := sampling(mcp.CreateMessageParams{IncludeContext: "allServers"})
	for _, declared := range []*mcp.Settings{nil, {}} {
		req.Meta.Capabilities.Sampling.Context = declared
		if asked := string(serve(t, s, req).Members.Get("inputRequests")); strings.Contains(asked, "allServers") != (declared != nil) {
			t.Errorf("with the capability %v: %s", declared, asked)
		}
	}
}
