// Command mcpgo calls echo with mcp-go's client, over pooled connections.
package main

import (
	"context"
	"fmt"
	"net/http"

	"github.com/mark3labs/mcp-go/client"
	"github.com/mark3labs/mcp-go/client/transport"
	"github.com/mark3labs/mcp-go/mcp"

	"github.com/mayfly/mayfly/bench/internal/fixture"
	"github.com/mayfly/mayfly/bench/internal/load"
)

func main() {
	load.Client(func(ctx context.Context, url string) (load.Echo, error) {
		c, err := client.NewStreamableHttpClient(url, transport.WithHTTPBasicClient(&http.Client{Transport: load.PooledTransport()}))
		if err != nil {
			return nil, err
		}
		if err := c.Start(ctx); err != nil {
			return nil, err
		}
		agreed, err := c.Initialize(ctx, mcp.InitializeRequest{Params: mcp.InitializeParams{ClientInfo: mcp.Implementation{Name: "bench", Version: "1.0.0"}}})
		if err != nil {
			return nil, err
		}
		if agreed.ProtocolVersion != "2026-07-28" {
			return nil, fmt.Errorf("the client fell back to revision %s", agreed.ProtocolVersion)
		}
		return func(ctx context.Context, text string) (string, error) {
			result, err := c.CallTool(ctx, mcp.CallToolRequest{Params: mcp.CallToolParams{Name: "echo", Arguments: fixture.Echo{Text: text}}})
			if err != nil || len(result.Content) != 1 {
				return "", err
			}
			return result.Content[0].(mcp.TextContent).Text, nil
		}, nil
	})
}
