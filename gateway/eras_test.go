package gateway_test

import (
	"context"
	"fmt"
	"io"
	"log/slog"
	"strings"
	"testing"

	"go.uber.org/goleak"

	"github.com/mayfly/mayfly/gateway"
	"github.com/mayfly/mayfly/internal/testkit"
	"github.com/mayfly/mayfly/internal/testkit/fixture"
	"github.com/mayfly/mayfly/internal/testkit/rawclient"
	"github.com/mayfly/mayfly/mcp"
	"github.com/mayfly/mayfly/transport"
)

func TestMain(m *testing.M) {
	slog.SetDefault(slog.New(slog.DiscardHandler))
	goleak.VerifyTestMain(m)
}

func start(t *testing.T, config gateway.Config, opts *gateway.Options) *gateway.Gateway {
	t.Helper()
	g, err := gateway.New(config, opts)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(g.Close)
	g.AwaitStart(t.Context())
	return g
}

func child(t *testing.T, name string, args ...string) gateway.Upstream {
	return gateway.Upstream{Name: name, Connection: gateway.Connection{Command: fixture.Child(t, args...)}}
}

func remote(name, url string) gateway.Upstream {
	return gateway.Upstream{Name: name, Connection: gateway.Connection{URL: url}}
}

func joined(upstreams ...gateway.Upstream) gateway.Config {
	return gateway.Config{Upstreams: upstreams}
}

func single(u gateway.Upstream) gateway.Config {
	return gateway.Config{Upstreams: []gateway.Upstream{u}, Single: true}
}

// everyUpstream makes one upstream of each era and transport.
var everyUpstream = map[string]func(*testing.T) gateway.Upstream{
	"modern HTTP":  func(t *testing.T) gateway.Upstream { return remote("up", fixture.Serve(t, fixture.Modern(nil), nil)) },
	"modern stdio": func(t *testing.T) gateway.Upstream { return child(t, "up", "modern") },
	"legacy stdio": func(t *testing.T) gateway.Upstream { return child(t, "up", "legacy") },
	"legacy HTTP": func(t *testing.T) gateway.Upstream {
		return remote("up", fixture.Listen(t, &fixture.LegacyHTTP{})+"/mcp")
	},
	"HTTP+SSE": func(t *testing.T) gateway.Upstream {
		return remote("up", fixture.Listen(t, &fixture.LegacyHTTP{})+"/sse")
	},
}

func overStdio(t *testing.T, h mcp.Handler, version string, opts transport.StdioOptions) *rawclient.Client {
	var toServer *io.PipeWriter
	var fromServer *io.PipeReader
	opts.In, toServer = io.Pipe()
	fromServer, opts.Out = io.Pipe()
	served := make(chan error, 1)
	go func() { served <- transport.ServeStdio(context.Background(), h, &opts) }()
	t.Cleanup(func() {
		toServer.Close()
		if err := <-served; err != nil {
			t.Error(err)
		}
		fromServer.Close()
	})
	return rawclient.Pipes(t, version, fromServer, toServer)
}

func wantText(t *testing.T, got string, wants ...string) {
	t.Helper()
	for _, want := range wants {
		if !strings.Contains(got, want) {
			t.Fatalf("%.2000s\nlacks %s", got, want)
		}
	}
}

func TestEveryClientWorksWithEveryUpstream(t *testing.T) {
	for kind, upstream := range everyUpstream {
		for _, version := range []string{rawclient.Modern, "2025-11-25"} {
			for _, over := range []string{"HTTP", "stdio"} {
				t.Run(fmt.Sprintf("%s over %s to %s", version, over, kind), func(t *testing.T) {
					t.Parallel()
					g := start(t, joined(upstream(t)), nil)
					var c *rawclient.Client
					if over == "HTTP" {
						c = rawclient.HTTP(t, version, fixture.Serve(t, g, nil))
					} else {
						c = overStdio(t, g, version, transport.StdioOptions{})
					}
					c.Initialize()
					c.Listen()
					exercise(t, g, c)
				})
			}
		}
	}
}

func exercise(t *testing.T, g *gateway.Gateway, c *rawclient.Client) {
	count := func(what string) int { return fixture.StatsOf(t.Context(), t, g, "up__stats").Counts[what] }
	wantText(t, c.Result("tools/list", ""), `"up__echo"`, `"up__regional"`)

	const payload = `{"big":7960607143101464576,"half":"\ud83d","fine":1.10}`
	wantText(t, c.Result("tools/call", `"name":"up__echo","arguments":`+payload), payload)

	c.Result("tools/call", `"name":"up__progress","arguments":{"who":"me"}`)
	for step := 1; step <= 3; step++ {
		wantText(t, string(c.Await(mcp.NotifyProgress).Params), fmt.Sprint(`"progress":`, step), `"message":"me"`)
	}

	ctx, cancel := context.WithCancel(t.Context())
	go c.Request(ctx, "tools/call", `"name":"up__hang"`)
	testkit.Eventually(t, "the call runs", func() bool { return count("hang") == 1 })
	cancel()
	testkit.Eventually(t, "the upstream hears of the cancellation", func() bool { return count("cancelled") == 1 })

	wantText(t, c.Result("tools/call", `"name":"up__ask2","arguments":{"who":"me"}`), "FIRST ME, SECOND ME")
	if runs := count("ask2"); runs != 1 {
		t.Errorf("the tool that asks ran %d times", runs)
	}

	c.Result("tools/call", `"name":"up__grow"`)
	c.Await(mcp.NotifyToolsChanged)
	wantText(t, c.Result("tools/list", ""), `"up__grown1"`)
}
