package transport_test

import (
	"context"
	"fmt"
	"log"
	"net/http/httptest"

	"github.com/mayfly/mayfly/client"
	"github.com/mayfly/mayfly/server"
	"github.com/mayfly/mayfly/transport"
)

func Example() {
	s := server.New("clock", "1.0.0", nil)
	server.Tool(s, "today", "Say what day it is.", func(context.Context, struct{}) (string, error) { return "Tuesday", nil })

	endpoint, err := transport.NewHTTP(s, nil)
	if err != nil {
		log.Fatal(err)
	}
	defer endpoint.Close()
	web := httptest.NewServer(endpoint)
	defer web.Close()

	conn, err := transport.Dial(web.URL, nil)
	if err != nil {
		log.Fatal(err)
	}
	defer conn.Close()
	result, err := client.New(conn, nil).CallTool(context.Background(), "today", nil)
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(result.Text(), "by", conn.Status().Version)
	// Output: Tuesday by 2026-07-28
}
