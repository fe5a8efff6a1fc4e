// Command hello is a complete MCP server, on standard input and output.
package main

import (
	"context"
	"log"

	"github.com/mayfly/mayfly/server"
	"github.com/mayfly/mayfly/transport"
)

type person struct {
	Name string `json:"name" description:"Who to greet."`
}

func main() {
	s := server.New("hello", "1.0.0", nil)
	server.Tool(s, "greet", "Say hello.", func(_ context.Context, p person) (string, error) {
		return "Hello, " + p.Name + "!", nil
	})
	if err := transport.ServeStdio(context.Background(), s, nil); err != nil {
		log.Fatal(err)
	}
}
