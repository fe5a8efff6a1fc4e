package client_test

import (
	"context"
	"fmt"
	"log"
	"os"

	"github.com/mayfly/mayfly/client"
	"github.com/mayfly/mayfly/cluster"
	"github.com/mayfly/mayfly/mcp"
	"github.com/mayfly/mayfly/server"
	"github.com/mayfly/mayfly/tasks"
)

type Order struct {
	Item string `json:"item"`
}

type Receipt struct {
	Item  string `json:"item"`
	Count int    `json:"count"`
}

// shop has a tool that asks a question. Any connection could stand in its place.
func shop() *server.Server {
	s := server.New("shop", "1.0.0", nil)
	server.Tool(s, "buy", "Buy something.", func(ctx context.Context, o Order) (Receipt, error) {
		answer, err := server.Ask[struct {
			Count int `json:"count"`
		}](ctx, "count", "How many?")
		return Receipt{o.Item, answer.Count}, err
	})
	server.Resource(s, mcp.Resource{URI: "shop:stock", Name: "stock"}, func(context.Context) (string, error) {
		return "12 pears", nil
	})
	return s
}

func Example() {
	ctx, conn := context.Background(), shop()

	c := client.New(conn, &client.Options{
		Form: func(_ context.Context, q mcp.ElicitParams) (mcp.ElicitResult, error) {
			fmt.Println(q.Message) // and show the fields of q.Schema
			return mcp.ElicitResult{Action: mcp.ElicitAccept, Content: mcp.Raw(`{"count": 3}`)}, nil
		},
	})
	receipt, err := client.Call[Receipt](ctx, c, "buy", Order{Item: "pear"})
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(receipt.Count, receipt.Item)
	// Output:
	// How many?
	// 3 pear
}

func ExampleClient_Tools() {
	for tool, err := range client.New(shop(), nil).Tools(context.Background()) {
		if err != nil {
			log.Fatal(err)
		}
		fmt.Println(tool.Name)
	}
	// Output: buy
}

func ExampleClient_Listen() {
	ctx, c := context.Background(), client.New(shop(), nil)

	// The first notification is the acknowledgement, so this reads once at the start too.
	for _, err := range c.Listen(ctx, mcp.Filter{Resources: []string{"shop:stock"}}) {
		if err != nil {
			log.Fatal(err)
		}
		stock, err := c.Read(ctx, "shop:stock")
		if err != nil {
			log.Fatal(err)
		}
		if text := stock.Contents[0].Text; text != "sold out" {
			fmt.Println(text)
			break
		}
	}
	// Output: 12 pears
}

// workshop has a tool that runs as a task.
func workshop(ctx context.Context) (s *server.Server, stop func()) {
	dir, err := os.MkdirTemp("", "workshop")
	if err != nil {
		log.Fatal(err)
	}
	node, err := cluster.Open(ctx, cluster.Options{Dir: dir})
	if err != nil {
		log.Fatal(err)
	}
	s = server.New("workshop", "1.0.0", nil)
	m := tasks.New(tasks.Options{Store: node.Store(), Bus: node.Bus()})
	m.Extend(s)
	server.Tool(s, "build", "Build something.", func(ctx context.Context, o Order) (string, error) {
		return "one " + o.Item, m.Detach(ctx, nil)
	})
	return s, func() {
		_ = m.Shutdown(ctx)
		_ = node.Close()
		_ = os.RemoveAll(dir)
	}
}

func ExampleClient_StartTool() {
	ctx := context.Background()
	conn, stop := workshop(ctx)
	defer stop()
	c := client.New(conn, nil)

	id, result, err := c.StartTool(ctx, "build", Order{Item: "shed"})
	if id != "" { // keep it: any process of the same caller can wait, now or later
		result, err = c.Wait(ctx, id)
	}
	if err != nil {
		fmt.Println(err)
		return
	}
	fmt.Println(id != "", result.Text())
	// Output: true one shed
}
