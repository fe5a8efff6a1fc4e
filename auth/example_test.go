package auth_test

import (
	"context"
	"fmt"
	"log"
	"net/http"
	"net/http/httptest"

	"github.com/mayfly/mayfly/auth"
	"github.com/mayfly/mayfly/client"
	"github.com/mayfly/mayfly/mcp"
	"github.com/mayfly/mayfly/server"
	"github.com/mayfly/mayfly/transport"
)

func Example() {
	s := server.New("notes", "1.0.0", nil)
	server.Tool(s, "whoami", "Name the caller.", func(ctx context.Context, _ struct{}) (string, error) {
		return mcp.CallerFrom(ctx).Subject, nil
	})

	guard, err := auth.New(auth.Options{
		Issuer:    "https://login.example.com",
		PublicURL: "https://mcp.example.com",
		APIKeys:   map[string]string{"ci": "a-long-random-key"},
	})
	if err != nil {
		log.Fatal(err)
	}
	h := auth.ToolScopes(s, map[string][]string{"erase": {"notes:write"}})
	h = auth.NewLimiter(auth.Limits{RequestsPerSecond: 20, Concurrent: 8}).Wrap(h)
	endpoint, err := transport.NewHTTP(h, &transport.HTTPOptions{Authenticate: guard.Authenticate})
	if err != nil {
		log.Fatal(err)
	}
	mux := http.NewServeMux()
	mux.Handle("/mcp", endpoint)
	mux.Handle("/.well-known/", guard.Metadata())

	web := httptest.NewServer(mux)
	defer web.Close()
	resp, err := http.Post(web.URL+"/mcp", "application/json", nil)
	if err != nil {
		log.Fatal(err)
	}
	resp.Body.Close()
	fmt.Println(resp.StatusCode, resp.Header.Get("WWW-Authenticate"))

	conn, err := transport.Dial(web.URL+"/mcp", &transport.DialOptions{Header: http.Header{"Authorization": {"Bearer a-long-random-key"}}})
	if err != nil {
		log.Fatal(err)
	}
	defer conn.Close()
	result, err := client.New(conn, nil).CallTool(context.Background(), "whoami", nil)
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(result.Text())
	// Output:
	// 401 Bearer resource_metadata="https://mcp.example.com/.well-known/oauth-protected-resource/mcp"
	// ci
}

func ExampleRequire() {
	ctx := mcp.WithCaller(context.Background(), mcp.Caller{Subject: "alice", Scopes: []string{"notes:read"}})
	fmt.Println(auth.Require(ctx, "notes:read"))
	fmt.Println(auth.Require(ctx, "notes:read", "notes:write"))
	// Output:
	// <nil>
	// this request needs the scopes "notes:read notes:write"
}
