package telemetry_test

import (
	"context"
	"fmt"

	"github.com/mayfly/mayfly/mcp"
	"github.com/mayfly/mayfly/telemetry"
)

// A proxy records each call as a server, and passes its trace on as a client.
func Example() {
	var conn mcp.Handler = mcp.HandlerFunc(func(_ context.Context, req *mcp.Request) (mcp.Result, error) {
		fmt.Println("the upstream got", req.Meta.Extra.Text("traceparent"))
		return mcp.Result{}, nil
	})
	opts := &telemetry.Options{Feed: new(telemetry.Feed)}
	upstream := telemetry.Client(conn, telemetry.Peer{Name: "weather"}, opts)
	proxy := telemetry.Server(mcp.HandlerFunc(func(ctx context.Context, req *mcp.Request) (mcp.Result, error) {
		telemetry.Routed(ctx, "weather", req.Name, req.Name == "forecast")
		return upstream.ServeMCP(ctx, req)
	}), opts)

	req := &mcp.Request{Method: mcp.MethodCallTool, Name: "forecast"}
	req.Meta.Extra = req.Meta.Extra.With("traceparent", mcp.Quote("00-0af7651916cd43dd8448eb211c80319c-00f067aa0ba902b7-01"))
	if _, err := proxy.ServeMCP(context.Background(), req); err != nil {
		fmt.Println(err)
	}
	calls, _ := opts.Feed.Recent()
	fmt.Println(calls[0].Server, calls[0].Name, calls[0].Outcome, calls[0].TraceID)
	// Output:
	// the upstream got 00-0af7651916cd43dd8448eb211c80319c-00f067aa0ba902b7-01
	// weather forecast ok 0af7651916cd43dd8448eb211c80319c
}
