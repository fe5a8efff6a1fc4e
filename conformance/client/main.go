// Command client is the program that the official conformance suite runs in
// its client scenarios. It uses only Mayfly's public API.
//
// The suite passes the server's URL as the last argument, and names the
// scenario in MCP_CONFORMANCE_SCENARIO.
package main

import (
	"context"
	"fmt"
	"log"
	"os"

	"github.com/mayfly/mayfly/client"
	"github.com/mayfly/mayfly/mcp"
	"github.com/mayfly/mayfly/transport"
)

func main() {
	if len(os.Args) != 2 {
		fmt.Fprintln(os.Stderr, "usage: MCP_CONFORMANCE_SCENARIO=NAME client URL")
		os.Exit(2)
	}
	if err := run(context.Background(), os.Getenv("MCP_CONFORMANCE_SCENARIO"), os.Args[1]); err != nil {
		log.Fatal(err)
	}
}

func run(ctx context.Context, scenario, serverURL string) error {
	web, err := httpClient(ctx, scenario, serverURL)
	if err != nil {
		return err
	}
	conn, err := transport.Dial(serverURL, &transport.DialOptions{HTTPClient: web})
	if err != nil {
		return err
	}
	defer conn.Close()

	user := &client.Options{Form: agree, Sample: greet, Roots: noRoots}
	if scenario == "sep-2322-client-request-state" {
		return interleave(ctx, conn, user)
	}
	c := client.New(conn, user)
	switch scenario {
	case "initialize":
		_, err = c.Discover(ctx)
	case "request-metadata", "json-schema-ref-no-deref":
		_, err = client.Collect(c.Tools(ctx))
	case "json-schema-2020-12-preservation":
		err = echoSchema(ctx, c)
	case "http-custom-headers":
		err = makeGivenCalls(ctx, c)
	case "http-standard-headers":
		err = useEverything(ctx, c)
	case "tools_call":
		err = callEveryTool(ctx, c, map[string]int{"a": 2, "b": 3})
	case "http-invalid-tool-headers":
		err = callEveryTool(ctx, c, map[string]string{"region": "us-west1"})
	default:
		err = callEveryTool(ctx, c, nil)
	}
	return err
}

// agree accepts every form as it stands, defaults and all.
func agree(context.Context, mcp.ElicitParams) (mcp.ElicitResult, error) {
	return mcp.ElicitResult{Action: mcp.ElicitAccept}, nil
}

func greet(context.Context, mcp.CreateMessageParams) (mcp.CreateMessageResult, error) {
	message := mcp.SamplingMessage{Role: mcp.RoleAssistant, Content: mcp.Blocks{mcp.Text("Hello.")}}
	return mcp.CreateMessageResult{SamplingMessage: message, Model: "none"}, nil
}

func noRoots(context.Context) ([]mcp.Root, error) { return nil, nil }
