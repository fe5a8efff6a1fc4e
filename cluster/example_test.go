package cluster_test

import (
	"context"
	"fmt"
	"log"
	"os"

	"github.com/mayfly/mayfly/cluster"
	"github.com/mayfly/mayfly/mcp"
)

func ExampleOpen() {
	ctx := context.Background()
	dir, _ := os.MkdirTemp("", "state")
	defer os.RemoveAll(dir)

	// With a URL the node joins the other replicas. Without one it keeps to dir.
	node, err := cluster.Open(ctx, cluster.Options{URL: os.Getenv("EXAMPLE_NATS_URL"), Dir: dir})
	if err != nil {
		log.Fatal(err)
	}
	defer node.Close()

	store := node.Store()
	_, err = store.Put(ctx, "greeting", mcp.Record{Value: []byte("hello")})
	fmt.Println(err)
	_, err = store.Put(ctx, "greeting", mcp.Record{Value: []byte("goodbye")})
	fmt.Println(err)
	// Output:
	// <nil>
	// the record was written by someone else
}
