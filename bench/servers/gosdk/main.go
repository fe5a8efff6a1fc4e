// Command gosdk serves the fixture with the official Go SDK: stateless, with
// JSON replies and its schema cache. Its typed API always validates.
package main

import (
	"context"
	"log"
	"net/http"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/mayfly/mayfly/bench/internal/fixture"
)

func main() {
	settings := fixture.ParseFlags()
	s := mcp.NewServer(&mcp.Implementation{Name: "bench", Version: "1.0.0"}, &mcp.ServerOptions{SchemaCache: mcp.NewSchemaCache()})
	mcp.AddTool(s, &mcp.Tool{Name: "echo", Description: fixture.EchoDescription}, echo)
	for name := range fixture.QuoteTools(settings.Tools) {
		mcp.AddTool(s, &mcp.Tool{Name: name, Description: fixture.QuoteDescription}, quote)
	}
	if settings.Progress {
		mcp.AddTool(s, &mcp.Tool{Name: "count", Description: fixture.CountDescription}, count)
	}
	for uri, text := range settings.Resources {
		s.AddResource(&mcp.Resource{URI: uri, Name: uri}, func(context.Context, *mcp.ReadResourceRequest) (*mcp.ReadResourceResult, error) {
			return &mcp.ReadResourceResult{Contents: []*mcp.ResourceContents{{URI: uri, MIMEType: "text/plain", Text: text}}}, nil
		})
	}

	if settings.Listen != "" {
		options := &mcp.StreamableHTTPOptions{Stateless: true, JSONResponse: !settings.Progress} // JSON has no room for progress
		log.Fatal(http.ListenAndServe(settings.Listen, mcp.NewStreamableHTTPHandler(func(*http.Request) *mcp.Server { return s }, options)))
	}
	if err := s.Run(context.Background(), &mcp.StdioTransport{}); err != nil {
		log.Fatal(err)
	}
}

func textResult(text string) *mcp.CallToolResult {
	return &mcp.CallToolResult{Content: []mcp.Content{&mcp.TextContent{Text: text}}}
}

func echo(_ context.Context, _ *mcp.CallToolRequest, in fixture.Echo) (*mcp.CallToolResult, any, error) {
	return textResult(in.Text), nil, nil
}

func quote(ctx context.Context, _ *mcp.CallToolRequest, in fixture.Order) (*mcp.CallToolResult, fixture.Quote, error) {
	out, err := fixture.Price(ctx, in)
	return nil, out, err
}

func count(ctx context.Context, req *mcp.CallToolRequest, in fixture.Count) (*mcp.CallToolResult, any, error) {
	for step := range in.Steps {
		progress := &mcp.ProgressNotificationParams{ProgressToken: req.Params.GetProgressToken(), Progress: float64(step + 1), Total: float64(in.Steps)}
		if err := req.Session.NotifyProgress(ctx, progress); err != nil {
			return nil, nil, err
		}
	}
	return textResult(fixture.Counted), nil, nil
}
