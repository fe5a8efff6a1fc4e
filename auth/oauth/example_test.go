package oauth_test

import (
	"context"
	"fmt"
	"log"
	"net/http"
	"net/http/httptest"

	"github.com/mayfly/mayfly/auth/oauth"
	"github.com/mayfly/mayfly/client"
	"github.com/mayfly/mayfly/server"
	"github.com/mayfly/mayfly/transport"
)

func Example() {
	web := protectedServer()
	defer web.Close()
	url, issuer, secret := web.URL+"/mcp", web.URL, "a-secret"

	tokens, err := oauth.New(url, &oauth.Options{
		Grant:        oauth.ClientCredentials{},
		Issuer:       issuer,
		ClientID:     "reports",
		ClientSecret: secret,
	})
	if err != nil {
		log.Fatal(err)
	}
	conn, err := transport.Dial(url, &transport.DialOptions{HTTPClient: tokens.Client()})
	if err != nil {
		log.Fatal(err)
	}
	defer conn.Close()

	result, err := client.New(conn, nil).CallTool(context.Background(), "greet", nil)
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(result.Text())
	// Output: hello
}

// protectedServer is an MCP server that is its own, very small, issuer.
func protectedServer() *httptest.Server {
	s := server.New("greeter", "1.0.0", nil)
	server.Tool(s, "greet", "Say hello.", func(context.Context, struct{}) (string, error) { return "hello", nil })
	endpoint, err := transport.NewHTTP(s, nil)
	if err != nil {
		log.Fatal(err)
	}
	return httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		switch _, secret, _ := r.BasicAuth(); {
		case r.URL.Path == "/.well-known/oauth-authorization-server":
			fmt.Fprintf(w, `{"issuer":"http://%s","token_endpoint":"http://%[1]s/token"}`, r.Host)
		case secret == "a-secret":
			fmt.Fprint(w, `{"access_token":"a-token","token_type":"Bearer"}`)
		case r.Header.Get("Authorization") == "Bearer a-token":
			endpoint.ServeHTTP(w, r)
		default:
			w.WriteHeader(http.StatusUnauthorized)
		}
	}))
}
