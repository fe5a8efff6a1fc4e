// Command mayfly serves the fixture through Mayfly's typed API, with default settings.
package main

import (
	"context"
	"log"

	"github.com/mayfly/mayfly/bench/internal/fixture"
	"github.com/mayfly/mayfly/mcp"
	"github.com/mayfly/mayfly/server"
	"github.com/mayfly/mayfly/transport"
)

func main() {
	settings := fixture.ParseFlags()
	s := server.New("bench", "1.0.0", nil)
	server.Tool(s, "echo", fixture.EchoDescription, func(_ context.Context, in fixture.Echo) (string, error) {
		return in.Text, nil
	})
	for name := range fixture.QuoteTools(settings.Tools) {
		server.Tool(s, name, fixture.QuoteDescription, fixture.Price)
	}
	if settings.Progress {
		server.Tool(s, "count", fixture.CountDescription, count)
	}
	for uri, text := range settings.Resources {
		server.Resource(s, mcp.Resource{URI: uri, MIMEType: "text/plain"}, func(context.Context) (string, error) {
			return text, nil
		})
	}

	if settings.Listen != "" {
		log.Fatal(transport.ListenAndServe(context.Background(), settings.Listen, s, nil))
	}
	if err := transport.ServeStdio(context.Background(), s, nil); err != nil {
		log.Fatal(err)
	}
}

func count(ctx context.Context, in fixture.Count) (string, error) {
	for step := range in.Steps {
		server.Progress(ctx, float64(step+1), float64(in.Steps), "")
	}
	return fixture.Counted, nil
}
