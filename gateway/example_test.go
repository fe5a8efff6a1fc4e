package gateway_test

import (
	"context"
	"fmt"
	"log"
	"net/http/httptest"

	"github.com/mayfly/mayfly/client"
	"github.com/mayfly/mayfly/gateway"
	"github.com/mayfly/mayfly/server"
	"github.com/mayfly/mayfly/transport"
)

func Example() {
	clock := server.New("clock", "1.0.0", nil)
	server.Tool(clock, "today", "Say what day it is.", func(context.Context, struct{}) (string, error) { return "Tuesday", nil })
	endpoint, err := transport.NewHTTP(clock, nil)
	if err != nil {
		log.Fatal(err)
	}
	web := httptest.NewServer(endpoint)
	defer web.Close()

	g, err := gateway.New(gateway.Config{Upstreams: []gateway.Upstream{
		{Name: "clock", Connection: gateway.Connection{URL: web.URL}},
	}}, nil)
	if err != nil {
		log.Fatal(err)
	}
	defer g.Close()
	for tool, err := range client.New(g, nil).Tools(context.Background()) {
		fmt.Println(tool.Name, err)
	}
	// Output: clock__today <nil>
}
