package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"

	"github.com/mayfly/mayfly/client"
	"github.com/mayfly/mayfly/mcp"
)

func callEveryTool(ctx context.Context, c *client.Client, arguments any) error {
	tools, err := client.Collect(c.Tools(ctx))
	for _, tool := range tools {
		_, callErr := c.CallTool(ctx, tool.Name, arguments)
		err = errors.Join(err, callErr)
	}
	return err
}

func useEverything(ctx context.Context, c *client.Client) error {
	for resource, err := range c.Resources(ctx) {
		if err == nil {
			_, err = c.Read(ctx, resource.URI)
		}
		if err != nil {
			return err
		}
	}
	for prompt, err := range c.Prompts(ctx) {
		if err == nil {
			_, err = c.Prompt(ctx, prompt.Name, nil)
		}
		if err != nil {
			return err
		}
	}
	return callEveryTool(ctx, c, nil)
}

// echoSchema shows the server what became of a schema on its way through the client.
func echoSchema(ctx context.Context, c *client.Client) error {
	tool, err := c.Tool(ctx, "json_schema_2020_12_tool")
	if err == nil {
		_, err = c.CallTool(ctx, "json_schema_echo", map[string]mcp.Raw{"schema": tool.InputSchema})
	}
	return err
}

// makeGivenCalls makes the calls that the suite spells out.
func makeGivenCalls(ctx context.Context, c *client.Client) error {
	var given struct {
		ToolCalls []struct {
			Name      string
			Arguments mcp.Raw
		}
	}
	if err := json.Unmarshal([]byte(os.Getenv("MCP_CONFORMANCE_CONTEXT")), &given); err != nil {
		return fmt.Errorf("MCP_CONFORMANCE_CONTEXT: %w", err)
	}
	_, err := client.Collect(c.Tools(ctx))
	for _, call := range given.ToolCalls {
		_, callErr := c.CallTool(ctx, call.Name, call.Arguments)
		err = errors.Join(err, callErr)
	}
	return err
}

// interleave makes an unrelated call while each question is open, to show that
// one call's state stays out of another.
func interleave(ctx context.Context, conn mcp.Handler, user *client.Options) error {
	var c *client.Client
	user.Form = func(ctx context.Context, q mcp.ElicitParams) (mcp.ElicitResult, error) {
		if _, err := c.CallTool(ctx, "test_mrtr_unrelated", nil); err != nil {
			return mcp.ElicitResult{}, err
		}
		return agree(ctx, q)
	}
	c = client.New(conn, user)
	return callEveryTool(ctx, c, nil)
}
