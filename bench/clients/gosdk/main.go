// Command gosdk calls echo with the official Go SDK's client, over pooled connections.
package main

import (
	"context"
	"fmt"
	"net/http"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/mayfly/mayfly/bench/internal/fixture"
	"github.com/mayfly/mayfly/bench/internal/load"
)

func main() {
	load.Client(func(ctx context.Context, url string) (load.Echo, error) {
		transport := &mcp.StreamableClientTransport{Endpoint: url, HTTPClient: &http.Client{Transport: load.PooledTransport()}, DisableStandaloneSSE: true}
		c, err := mcp.NewClient(&mcp.Implementation{Name: "bench", Version: "1.0.0"}, nil).Connect(ctx, transport, nil)
		if err != nil {
			return nil, err
		}
		if version := c.InitializeResult().ProtocolVersion; version != "2026-07-28" {
			return nil, fmt.Errorf("the client fell back to revision %s", version)
		}
		return func(ctx context.Context, text string) (string, error) {
			result, err := c.CallTool(ctx, &mcp.CallToolParams{Name: "echo", Arguments: fixture.Echo{Text: text}})
			if err != nil || len(result.Content) != 1 {
				return "", err
			}
			return result.Content[0].(*mcp.TextContent).Text, nil
		}, nil
	})
}
