// Command mayfly calls echo with Mayfly's client, with default settings.
package main

import (
	"context"

	"github.com/mayfly/mayfly/bench/internal/fixture"
	"github.com/mayfly/mayfly/bench/internal/load"
	"github.com/mayfly/mayfly/client"
	"github.com/mayfly/mayfly/transport"
)

func main() {
	load.Client(func(_ context.Context, url string) (load.Echo, error) {
		conn, err := transport.Dial(url, nil)
		if err != nil {
			return nil, err
		}
		c := client.New(conn, nil)
		return func(ctx context.Context, text string) (string, error) {
			result, err := c.CallTool(ctx, "echo", fixture.Echo{Text: text})
			if err != nil {
				return "", err
			}
			return result.Text(), nil
		}, nil
	})
}
