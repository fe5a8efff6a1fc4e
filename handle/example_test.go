package handle_test

import (
	"context"
	"fmt"
	"log"
	"os"
	"time"

	"github.com/mayfly/mayfly/cluster"
	"github.com/mayfly/mayfly/handle"
	"github.com/mayfly/mayfly/mcp"
)

func ExampleSealed() {
	ctx := mcp.WithCaller(context.Background(), mcp.Caller{Subject: "ci"})

	type quote struct {
		SKU   string
		Cents int
	}
	quotes := handle.NewSealed[quote]("quote", &handle.SealedOptions{Life: 15 * time.Minute})

	h, err := quotes.Create(ctx, quote{"tea", 350}) // in one tool
	if err != nil {
		log.Fatal(err)
	}
	q, err := quotes.Read(ctx, h) // in another, on any replica
	fmt.Println(q, err)

	_, err = quotes.Read(mcp.WithCaller(ctx, mcp.Caller{Subject: "another"}), h)
	fmt.Println(err)
	// Output:
	// {tea 350} <nil>
	// this quote handle is unknown or has expired; create a new quote
}

func ExampleStored() {
	ctx := context.Background()
	dir, _ := os.MkdirTemp("", "state")
	defer os.RemoveAll(dir)
	node, err := cluster.Open(ctx, cluster.Options{Dir: dir})
	if err != nil {
		log.Fatal(err)
	}
	defer node.Close()

	drafts := handle.NewStored[[]string](node.Store(), "draft", nil)
	h, _ := drafts.Create(ctx, []string{"first"})
	fmt.Println(drafts.Update(ctx, h, func(lines *[]string) error {
		*lines = append(*lines, "second")
		return nil
	}))
	// Output: [first second] <nil>
}
