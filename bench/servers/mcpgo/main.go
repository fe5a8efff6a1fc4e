// Command mcpgo serves the fixture with mcp-go: stateless, with each schema
// derived once. It validates nothing, which is its default and its fastest.
package main

import (
	"context"
	"log"

	"github.com/mark3labs/mcp-go/mcp"
	"github.com/mark3labs/mcp-go/server"

	"github.com/mayfly/mayfly/bench/internal/fixture"
)

func main() {
	settings := fixture.ParseFlags()
	s := server.NewMCPServer("bench", "1.0.0")
	s.AddTool(mcp.NewTool("echo", mcp.WithDescription(fixture.EchoDescription), mcp.WithInputSchema[fixture.Echo]()), mcp.NewTypedToolHandler(echo))
	tool := mcp.NewTool("quote", mcp.WithDescription(fixture.QuoteDescription), mcp.WithInputSchema[fixture.Order](), mcp.WithOutputSchema[fixture.Quote]())
	var quotes []server.ServerTool
	for tool.Name = range fixture.QuoteTools(settings.Tools) {
		quotes = append(quotes, server.ServerTool{Tool: tool, Handler: mcp.NewStructuredToolHandler(quote)})
	}
	s.AddTools(quotes...)
	if settings.Progress {
		s.AddTool(mcp.NewTool("count", mcp.WithDescription(fixture.CountDescription), mcp.WithInputSchema[fixture.Count]()), mcp.NewTypedToolHandler(count))
	}
	for uri, text := range settings.Resources {
		s.AddResource(mcp.NewResource(uri, uri), func(context.Context, mcp.ReadResourceRequest) ([]mcp.ResourceContents, error) {
			return []mcp.ResourceContents{mcp.TextResourceContents{URI: uri, MIMEType: "text/plain", Text: text}}, nil
		})
	}

	if settings.Listen != "" {
		log.Fatal(server.NewStreamableHTTPServer(s, server.WithStateLess(true)).Start(settings.Listen))
	}
	if err := server.ServeStdio(s); err != nil {
		log.Fatal(err)
	}
}

func echo(_ context.Context, _ mcp.CallToolRequest, in fixture.Echo) (*mcp.CallToolResult, error) {
	return mcp.NewToolResultText(in.Text), nil
}

func quote(ctx context.Context, _ mcp.CallToolRequest, in fixture.Order) (fixture.Quote, error) {
	return fixture.Price(ctx, in)
}

func count(ctx context.Context, req mcp.CallToolRequest, in fixture.Count) (*mcp.CallToolResult, error) {
	for step := range in.Steps {
		progress := map[string]any{"progressToken": req.Params.Meta.ProgressToken, "progress": step + 1, "total": in.Steps}
		if err := server.ServerFromContext(ctx).SendNotificationToClient(ctx, "notifications/progress", progress); err != nil {
			return nil, err
		}
	}
	return mcp.NewToolResultText(fixture.Counted), nil
}
