package main

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/mayfly/mayfly/mcp"
	"github.com/mayfly/mayfly/server"
)

func fromUser(blocks ...mcp.Content) (messages []mcp.PromptMessage) {
	for _, block := range blocks {
		messages = append(messages, mcp.PromptMessage{Role: mcp.RoleUser, Content: block})
	}
	return messages
}

func addPrompts(s *server.Server) {
	server.Prompt(s, "test_simple_prompt", "Has no arguments.", always("This is a simple prompt for testing."))
	server.Prompt(s, "test_prompt_with_image", "Has a picture.",
		always(fromUser(mcp.Image(pixel(), "image/png"), mcp.Text("Please analyze the image above."))))

	type pair struct {
		First  string `json:"arg1" description:"The first argument."`
		Second string `json:"arg2" description:"The second argument."`
	}
	server.Prompt(s, "test_prompt_with_arguments", "Repeats its arguments.", func(_ context.Context, in pair) (string, error) {
		return fmt.Sprintf("Prompt with arguments: arg1='%s', arg2='%s'", in.First, in.Second), nil
	})

	type embedding struct {
		URI string `json:"resourceUri" description:"The resource to embed."`
	}
	server.Prompt(s, "test_prompt_with_embedded_resource", "Embeds a resource.", func(_ context.Context, in embedding) ([]mcp.PromptMessage, error) {
		return fromUser(
			mcp.Embed(mcp.ResourceContents{URI: in.URI, MIMEType: "text/plain", Text: "Embedded resource content for testing."}),
			mcp.Text("Please process the embedded resource above."),
		), nil
	})
}

func complete(_ context.Context, p mcp.CompleteParams) ([]string, error) {
	return slices.DeleteFunc([]string{"paris", "park", "party", "test"}, func(word string) bool {
		return !strings.HasPrefix(word, p.Argument.Value)
	}), nil
}
