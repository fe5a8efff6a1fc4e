package auth_test

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/mayfly/mayfly/auth"
	"github.com/mayfly/mayfly/auth/oauth"
	"github.com/mayfly/mayfly/client"
	"github.com/mayfly/mayfly/internal/testkit/oidctest"
	"github.com/mayfly/mayfly/mcp"
	"github.com/mayfly/mayfly/server"
	"github.com/mayfly/mayfly/transport"
)

// whoami is a server whose tools name their caller. The tool "erase" needs the scope "write".
func whoami() mcp.Handler {
	s := server.New("whoami", "1", nil)
	for _, name := range []string{"whoami", "erase"} {
		server.Tool(s, name, "Name the caller.", func(ctx context.Context, _ struct{}) (string, error) {
			caller := mcp.CallerFrom(ctx)
			return fmt.Sprint(caller.Subject, caller.Groups), nil
		})
	}
	return auth.ToolScopes(s, map[string][]string{"erase": {"write"}})
}

// protect serves h behind a Guard for the provider, and returns its endpoint.
func protect(t *testing.T, p *oidctest.Provider, h mcp.Handler) string {
	web := httptest.NewUnstartedServer(nil)
	public := "http://" + web.Listener.Addr().String()
	guard, err := auth.New(auth.Options{
		Issuer: p.Issuer, PublicURL: public, RequiredScopes: []string{"read"}, APIKeys: map[string]string{"ci": "ci-key"},
		Introspection: &auth.Introspection{ClientID: oidctest.ServiceClient, ClientSecret: oidctest.ServiceSecret},
	})
	if err != nil {
		t.Fatal(err)
	}
	endpoint, err := transport.NewHTTP(h, &transport.HTTPOptions{Authenticate: guard.Authenticate})
	if err != nil {
		t.Fatal(err)
	}
	web.Config.Handler = endpoint
	web.Start()
	t.Cleanup(func() { endpoint.Close(); web.Close() })
	return public + "/mcp"
}

func dial(t *testing.T, url string, options *oauth.Options, header http.Header) *transport.Conn {
	tokens, err := oauth.New(url, options)
	if err != nil {
		t.Fatal(err)
	}
	conn, err := transport.Dial(url, &transport.DialOptions{HTTPClient: tokens.Client(), Header: header})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { conn.Close() })
	return conn
}

func expectText(t *testing.T, h mcp.Handler, tool, want string) {
	t.Helper()
	result, err := client.New(h, nil).CallTool(t.Context(), tool, nil)
	if err != nil || result.Text() != want {
		t.Fatalf("%s: %+v, %v; want %q", tool, result, err, want)
	}
}

func TestSignInAndStepUpWithARealProvider(t *testing.T) {
	for name, opaque := range map[string]bool{"JWT": false, "opaque": true} {
		t.Run(name, func(t *testing.T) {
			p := oidctest.Start(t, oidctest.Options{Opaque: opaque, Groups: map[string][]string{"alice": {"ops"}}})
			url, dir := protect(t, p, whoami()), t.TempDir()
			_, err := client.New(dial(t, url, &oauth.Options{StoreDir: dir}, nil), nil).CallTool(t.Context(), "whoami", nil)
			if !errors.As(err, new(*oauth.LoginRequiredError)) || mcp.CodeOf(err) != mcp.CodeUnavailable {
				t.Fatalf("before signing in: %v", err)
			}

			conn := dial(t, url, &oauth.Options{ClientID: oidctest.PublicClient, StoreDir: dir, Grant: oauth.AuthorizationCode{Open: p.Browser("alice")}}, nil)
			for _, tool := range []string{"whoami", "erase", "whoami", "erase"} {
				expectText(t, conn, tool, "alice[ops]")
			}
			expectText(t, dial(t, url, &oauth.Options{StoreDir: dir}, nil), "erase", "alice[ops]")
			if n := p.Grants("authorization_code"); n != 2 {
				t.Errorf("%d sign-ins, want one and a step-up", n)
			}
		})
	}
}

func TestClientCredentialsWithARealProvider(t *testing.T) {
	p := oidctest.Start(t, oidctest.Options{})
	options := &oauth.Options{ClientID: oidctest.ServiceClient, ClientSecret: oidctest.ServiceSecret, Grant: oauth.ClientCredentials{}}
	expectText(t, dial(t, protect(t, p, whoami()), options, nil), "whoami", oidctest.ServiceClient+"[]")
}

func TestEachCallerReachesTheUpstreamAsThemselves(t *testing.T) {
	p := oidctest.Start(t, oidctest.Options{})
	upstream := dial(t, protect(t, p, whoami()), &oauth.Options{ClientID: oidctest.ServiceClient, ClientSecret: oidctest.ServiceSecret, Grant: oauth.TokenExchange{}}, nil)
	front := protect(t, p, upstream)
	as := func(token string) mcp.Handler {
		return dial(t, front, nil, http.Header{"Authorization": {"Bearer " + token}})
	}
	alice, bob := as(p.Token(t, "alice", front, "read")), as(p.Token(t, "bob", front, "read"))
	for range 3 {
		expectText(t, alice, "whoami", "alice[]")
		expectText(t, bob, "whoami", "bob[]")
	}
	if n := p.Grants("urn:ietf:params:oauth:grant-type:token-exchange"); n != 2 {
		t.Errorf("%d exchanges for two callers", n)
	}
	if result, err := client.New(as("ci-key"), nil).CallTool(t.Context(), "whoami", nil); mcp.CodeOf(err) != mcp.CodeUnavailable {
		t.Errorf("a caller without a token: %+v, %v", result, err)
	}
}

func TestLegacyClientGetsTheStepUpChallenge(t *testing.T) {
	p := oidctest.Start(t, oidctest.Options{})
	url := protect(t, p, whoami())
	header := http.Header{
		"Authorization": {"Bearer " + p.Token(t, "alice", url, "read")},
		"Content-Type":  {"application/json"}, "Accept": {"application/json, text/event-stream"},
	}
	post := func(body string) *http.Response {
		req, _ := http.NewRequestWithContext(t.Context(), http.MethodPost, url, strings.NewReader(body))
		req.Header = header
		resp, err := http.DefaultClient.Do(req)
		if err != nil {
			t.Fatal(err)
		}
		_, _ = io.Copy(io.Discard, resp.Body)
		resp.Body.Close()
		return resp
	}
	opened := post(`{"jsonrpc":"2.0","id":1,"method":"initialize","params":{"protocolVersion":"2025-11-25","capabilities":{},"clientInfo":{"name":"old","version":"1"}}}`)
	header["Mcp-Session-Id"], header["Mcp-Protocol-Version"] = opened.Header["Mcp-Session-Id"], []string{"2025-11-25"}
	resp := post(`{"jsonrpc":"2.0","id":2,"method":"tools/call","params":{"name":"erase"}}`)
	want := `Bearer error="insufficient_scope", resource_metadata="` + strings.TrimSuffix(url, "/mcp") + auth.MetadataPath + `/mcp", scope="write"`
	if got := resp.Header.Get("WWW-Authenticate"); resp.StatusCode != http.StatusForbidden || !strings.HasPrefix(got, want) {
		t.Errorf("status %d, challenge %s", resp.StatusCode, got)
	}
}
