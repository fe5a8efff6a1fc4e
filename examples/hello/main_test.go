package main

import (
	"testing"

	"github.com/mayfly/mayfly/client"
	"github.com/mayfly/mayfly/internal/testkit"
	"github.com/mayfly/mayfly/transport"
)

func TestItGreets(t *testing.T) {
	conn := transport.Spawn(transport.Command{Path: testkit.Build(t, "./examples/hello")}, nil)
	defer conn.Close()
	result, err := client.New(conn, nil).CallTool(t.Context(), "greet", person{"Ada"})
	if err != nil || result.Text() != "Hello, Ada!" {
		t.Fatalf("got %+v, %v", result, err)
	}
}
