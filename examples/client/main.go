// Command client starts a server, lists its tools and calls one:
//
//	go run ./examples/client go run ./examples/hello
package main

import (
	"context"
	"fmt"
	"log"
	"os"

	"github.com/mayfly/mayfly/client"
	"github.com/mayfly/mayfly/transport"
)

func main() {
	if len(os.Args) < 2 {
		log.Fatal("usage: client COMMAND [ARG...]")
	}
	if err := run(context.Background(), os.Args[1], os.Args[2:]); err != nil {
		log.Fatal(err)
	}
}

func run(ctx context.Context, command string, args []string) error {
	conn := transport.Spawn(transport.Command{Path: command, Args: args}, nil)
	defer conn.Close()
	c := client.New(conn, nil)

	for tool, err := range c.Tools(ctx) {
		if err != nil {
			return err
		}
		fmt.Printf("%s: %s\n", tool.Name, tool.Description)
	}

	greeting, err := client.Call[string](ctx, c, "greet", map[string]string{"name": "Ada"})
	if err != nil {
		return err
	}
	fmt.Println(greeting)
	return nil
}
