// Command features serves what only Mayfly is measured on: questions, handles,
// tasks, cache hints and change notifications. Its store is the embedded one.
package main

import (
	"context"
	"crypto/rand"
	"log"
	"sync/atomic"

	"github.com/mayfly/mayfly/bench/internal/fixture"
	"github.com/mayfly/mayfly/cluster"
	"github.com/mayfly/mayfly/handle"
	"github.com/mayfly/mayfly/mcp"
	"github.com/mayfly/mayfly/server"
	"github.com/mayfly/mayfly/tasks"
	"github.com/mayfly/mayfly/transport"
)

type confirmation struct {
	Confirm bool `json:"confirm"`
}

func main() {
	settings := fixture.ParseFlags()
	node, err := cluster.Open(context.Background(), cluster.Options{Dir: "features-state"})
	if err != nil {
		log.Fatal(err)
	}
	s := server.New("features", "1.0.0", nil)
	manager := tasks.New(tasks.Options{Store: node.Store(), Bus: node.Bus()})
	manager.Extend(s)
	sealed := handle.NewSealed[string]("note", nil)
	stored := handle.NewStored[string](node.Store(), "note", nil)

	textTool(s, "echo", fixture.EchoDescription, func(_ context.Context, text string) (string, error) { return text, nil })
	textTool(s, "confirm", "Return a text once the user agrees.", func(ctx context.Context, text string) (string, error) {
		answer, err := server.Ask[confirmation](ctx, "confirm", "Return the text?")
		if err != nil || !answer.Confirm {
			return "", err
		}
		return text, nil
	})
	textTool(s, "later", "Return a text as a task.", func(ctx context.Context, text string) (string, error) {
		return text, manager.Detach(ctx, nil)
	})
	textTool(s, "seal", "Put a text in a sealed handle.", sealed.Create)
	textTool(s, "unseal", "Return a sealed handle's text.", sealed.Read)
	textTool(s, "store", "Put a text behind a stored handle.", stored.Create)
	textTool(s, "take", "Return a stored handle's text, and delete it.", func(ctx context.Context, id string) (string, error) {
		text, err := stored.Read(ctx, id)
		if err != nil {
			return "", err
		}
		return text, stored.Delete(ctx, id)
	})
	textTool(s, "change", "Change the list of tools, and return a text.", func(_ context.Context, text string) (string, error) {
		server.Tool(s, "quote_"+rand.Text(), fixture.QuoteDescription, fixture.Price)
		return text, nil
	})
	for uri, text := range settings.Resources {
		var served atomic.Bool
		server.Resource(s, mcp.Resource{URI: uri}, func(context.Context) (*mcp.ReadResourceResult, error) {
			if served.Swap(true) {
				return nil, mcp.Errorf(mcp.CodeInternal, "%s should have come from a cache", uri)
			}
			return &mcp.ReadResourceResult{
				Contents:  []mcp.ResourceContents{{MIMEType: "text/plain", Text: text}},
				CacheHint: mcp.CacheHint{TTLMs: 3_600_000, Scope: mcp.CachePublic},
			}, nil
		})
	}
	log.Fatal(transport.ListenAndServe(context.Background(), settings.Listen, s, nil))
}

func textTool(s *server.Server, name, description string, fn func(context.Context, string) (string, error)) {
	server.Tool(s, name, description, func(ctx context.Context, in fixture.Echo) (string, error) { return fn(ctx, in.Text) })
}
