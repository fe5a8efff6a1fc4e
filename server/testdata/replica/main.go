// Command replica serves a tool that says which process took each of its three rounds.
package main

import (
	"context"
	"fmt"
	"log"
	"os"

	"github.com/mayfly/mayfly/server"
	"github.com/mayfly/mayfly/transport"
)

type form struct {
	Word string `json:"word"`
}

func trail(ctx context.Context, _ struct{}) (trail string, _ error) {
	for _, key := range []string{"one", "two"} {
		pid, err := server.Once(ctx, key, func() (int, error) { return os.Getpid(), nil })
		if err != nil {
			return "", err
		}
		answer, err := server.Ask[form](ctx, key, key)
		if err != nil {
			return "", err
		}
		trail += fmt.Sprintf("%d %s ", pid, answer.Word)
	}
	return fmt.Sprint(trail, os.Getpid()), nil
}

func main() {
	s := server.New("replica", "1", nil)
	server.Tool(s, "trail", "", trail)
	log.Fatal(transport.ListenAndServe(context.Background(), os.Args[1], s, nil))
}
