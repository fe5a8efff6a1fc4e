package server_test

import (
	"context"
	"errors"
	"fmt"
	"log"
	"slices"

	"github.com/mayfly/mayfly/client"
	"github.com/mayfly/mayfly/mcp"
	"github.com/mayfly/mayfly/server"
)

func ExampleTool() {
	type Order struct {
		SKU      string `json:"sku" pattern:"^[A-Z]+-[0-9]+$" description:"From the catalogue."`
		Quantity int    `json:"quantity" minimum:"1" default:"1"`
	}
	type Quote struct {
		Pence int `json:"pence"`
	}
	s := server.New("shop", "1.0.0", nil)
	server.Tool(s, "quote", "Price an order.", func(ctx context.Context, in Order) (Quote, error) {
		return Quote{Pence: 250 * in.Quantity}, nil
	}, server.ToolOptions{Annotations: &mcp.ToolAnnotations{ReadOnly: true}})

	c := client.New(s, nil) // a Server is a Handler, so a test needs no socket
	quote, err := client.Call[Quote](context.Background(), c, "quote", Order{SKU: "TEA-1", Quantity: 2})
	fmt.Println(quote.Pence, err)
	// Output: 500 <nil>
}

func ExampleAsk() {
	type Seat struct {
		Side string `json:"side" enum:"aisle,window"`
	}
	type Meal struct {
		Vegan bool `json:"vegan"`
	}
	s := server.New("airline", "1.0.0", nil)
	server.Tool(s, "check_in", "Check in.", func(ctx context.Context, _ struct{}) (string, error) {
		seat, seatErr := server.Ask[Seat](ctx, "seat", "Where would you like to sit?")
		meal, mealErr := server.Ask[Meal](ctx, "meal", "What would you like to eat?")
		if err := errors.Join(seatErr, mealErr); err != nil {
			return "", err
		}
		return fmt.Sprint(seat.Side, " ", meal.Vegan), nil
	})

	answers := map[string]string{"Where would you like to sit?": `{"side":"aisle"}`, "What would you like to eat?": `{"vegan":true}`}
	c := client.New(s, &client.Options{Form: func(_ context.Context, q mcp.ElicitParams) (mcp.ElicitResult, error) {
		return mcp.ElicitResult{Action: mcp.ElicitAccept, Content: mcp.Raw(answers[q.Message])}, nil
	}})
	result, _ := c.CallTool(context.Background(), "check_in", nil)
	fmt.Println(result.Text())
	// Output: aisle true
}

func ExampleOnce() {
	s := server.New("shop", "1.0.0", nil)
	server.Tool(s, "pay", "Pay for the basket.", func(ctx context.Context, _ struct{}) (string, error) {
		fmt.Println("the function runs")
		invoice, err := server.Once(ctx, "invoice", func() (string, error) {
			fmt.Println("the step runs")
			return "inv-7", nil
		})
		if err != nil {
			return "", err
		}
		return "Sent to " + invoice, server.AskURL(ctx, "pay", "Pay here.", "https://shop.example/pay/"+invoice)
	})

	c := client.New(s, &client.Options{URL: func(context.Context, mcp.ElicitParams) (mcp.ElicitAction, error) { return mcp.ElicitAccept, nil }})
	result, _ := c.CallTool(context.Background(), "pay", nil)
	fmt.Println(result.Text())
	// Output:
	// the function runs
	// the step runs
	// the function runs
	// Sent to inv-7
}

func ExamplePrompt() {
	s := server.New("editor", "1.0.0", nil)
	type Edit struct {
		Text string `json:"text"`
		Tone string `json:"tone" enum:"plain,formal" default:"plain"`
	}
	server.Prompt(s, "rewrite", "Rewrite some text.", func(ctx context.Context, in Edit) (string, error) {
		return "Rewrite this in a " + in.Tone + " tone: " + in.Text, nil
	})

	prompt, _ := client.New(s, nil).Prompt(context.Background(), "rewrite", map[string]string{"text": "Hi."})
	fmt.Println(prompt.Messages[0].Content.Text)
	// Output: Rewrite this in a plain tone: Hi.
}

func ExampleTemplate() {
	s := server.New("tracker", "1.0.0", nil)
	type Ticket struct {
		ID int `json:"id" minimum:"1"`
	}
	server.Template(s, mcp.ResourceTemplate{URITemplate: "tickets://{id}", MIMEType: "text/plain"},
		func(ctx context.Context, in Ticket) (string, error) {
			return fmt.Sprintf("Ticket %d is open.", in.ID), nil
		})

	read, _ := client.New(s, nil).Read(context.Background(), "tickets://42")
	fmt.Println(read.Contents[0].Text)
	// Output: Ticket 42 is open.
}

func ExampleOptions_allow() {
	s := server.New("ops", "1.0.0", &server.Options{
		Allow: func(ctx context.Context, kind server.Kind, name string) bool {
			return name != "reboot" || slices.Contains(mcp.CallerFrom(ctx).Groups, "admins")
		},
	})
	server.Tool(s, "reboot", "Restart the host.", func(context.Context, struct{}) (string, error) { return "Rebooting.", nil })

	_, err := s.ServeMCP(context.Background(), &mcp.Request{Method: mcp.MethodCallTool, Name: "reboot"})
	fmt.Println(err)
	// Output: unknown tool: "reboot"
}

func ExampleServer_Extend() {
	s := server.New("ops", "1.0.0", nil)
	s.Extend(server.Extension{
		Name: "com.example/health",
		Methods: map[string]mcp.Handler{
			"health/get": mcp.HandlerFunc(func(context.Context, *mcp.Request) (mcp.Result, error) {
				return mcp.NewResult(mcp.ResultComplete, map[string]bool{"well": true})
			}),
		},
	})

	result, _ := client.New(s, nil).Do(context.Background(), mcp.Request{Method: "health/get"})
	fmt.Println(result.Members.Raw())
	// Output: {"well":true}
}

func ExampleResource() {
	s := server.New("docs", "1.0.0", nil)
	server.Resource(s, mcp.Resource{URI: "docs://hours", MIMEType: "text/plain"}, func(context.Context) (string, error) {
		return "Open from 9 to 5.", nil
	})

	hours, err := client.New(s, nil).Read(context.Background(), "docs://hours")
	fmt.Println(hours.Contents[0].Text, err)
	// Output: Open from 9 to 5. <nil>
}

func ExampleServer_SetTool() {
	s := server.New("reports", "1.0.0", nil)
	err := s.SetTool(mcp.Tool{
		Name:        "sales",
		InputSchema: mcp.Raw(`{"type": "object", "properties": {"year": {"type": "integer", "minimum": 2020}}}`),
	}, func(_ context.Context, arguments mcp.Raw) (*mcp.CallToolResult, error) {
		return &mcp.CallToolResult{Content: []mcp.Content{mcp.Text("Sales for " + string(arguments))}}, nil
	})
	if err != nil {
		log.Fatal(err)
	}

	_, err = client.Call[string](context.Background(), client.New(s, nil), "sales", map[string]int{"year": 1999})
	fmt.Println(err)
	// Output: tool "sales" failed: invalid arguments: "year" must be at least 2020
}

func ExampleProgress() {
	s := server.New("backup", "1.0.0", nil)
	server.Tool(s, "copy", "Copy the disks.", func(ctx context.Context, _ struct{}) (string, error) {
		for i, disk := range []string{"a", "b"} {
			server.Progress(ctx, float64(i), 2, "Copying "+disk)
		}
		server.Log(ctx).Warn("the target is nearly full")
		return "Copied.", nil
	})

	c := client.New(s, &client.Options{
		Progress: func(_ context.Context, p mcp.Progress) { fmt.Println(p.Progress, "of", p.Total, p.Message) },
		Log:      func(_ context.Context, m mcp.LogMessage) { fmt.Println(m.Level, m.Data) },
	})
	fmt.Println(client.Call[string](context.Background(), c, "copy", nil))
	// Output:
	// 0 of 2 Copying a
	// 1 of 2 Copying b
	// warning "the target is nearly full"
	// Copied. <nil>
}

func ExampleSuspend() {
	const receipt mcp.ResultType = "com.example/receipt"
	s := server.New("post", "1.0.0", nil)
	s.Extend(server.Extension{Name: "com.example/receipts"})
	server.Tool(s, "send", "Send a parcel.", func(ctx context.Context, _ struct{}) (string, error) {
		return "", server.Suspend(ctx, func(context.Context, string) (mcp.Result, error) {
			return mcp.NewResult(receipt, map[string]int{"number": 7})
		})
	})

	c := client.New(s, &client.Options{
		Extensions:  map[string]mcp.Raw{"com.example/receipts": mcp.Raw("{}")},
		ResultTypes: []mcp.ResultType{receipt},
	})
	result, err := c.Do(context.Background(), mcp.Request{Method: mcp.MethodCallTool, Name: "send"})
	fmt.Println(result.Type, result.Members.Get("number"), err)
	// Output: com.example/receipt 7 <nil>
}
