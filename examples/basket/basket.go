package main

import (
	"context"
	"fmt"

	"github.com/mayfly/mayfly/handle"
	"github.com/mayfly/mayfly/mcp"
	"github.com/mayfly/mayfly/server"
)

type basket struct {
	Items map[string]int `json:"items" description:"Quantities by SKU."`
}

type reference struct {
	Basket string `json:"basket" description:"The handle that create_basket returned."`
}

type change struct {
	reference
	SKU      string `json:"sku" minLength:"1" maxLength:"64"`
	Quantity int    `json:"quantity" minimum:"-1000" maximum:"1000" default:"1" description:"Negative to take some out."`
}

func addBaskets(s *server.Server, store mcp.Store) {
	baskets := handle.NewStored[basket](store, "basket", nil)

	server.Tool(s, "create_basket", "Start a shopping basket. It expires 24 hours after its last change.",
		func(ctx context.Context, _ struct{}) (reference, error) {
			h, err := baskets.Create(ctx, basket{Items: map[string]int{}})
			return reference{h}, err
		})

	server.Tool(s, "add_item", "Put an item in a basket.", func(ctx context.Context, in change) (basket, error) {
		return baskets.Update(ctx, in.Basket, func(b *basket) error {
			if b.Items[in.SKU] += in.Quantity; b.Items[in.SKU] < 0 {
				return fmt.Errorf("the basket does not hold that many of %q", in.SKU) // nothing is stored
			} else if b.Items[in.SKU] == 0 {
				delete(b.Items, in.SKU)
			}
			return nil
		})
	})

	server.Tool(s, "show_basket", "List what is in a basket.", func(ctx context.Context, in reference) (basket, error) {
		return baskets.Read(ctx, in.Basket)
	}, server.ToolOptions{Annotations: &mcp.ToolAnnotations{ReadOnly: true}})

	server.Tool(s, "discard_basket", "Throw a basket away.", func(ctx context.Context, in reference) (string, error) {
		return "Discarded.", baskets.Delete(ctx, in.Basket)
	})
}
