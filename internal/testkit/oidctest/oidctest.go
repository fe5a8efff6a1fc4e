// Package oidctest runs a real OpenID provider, zitadel/oidc, on loopback.
//
// It signs in any user by name and gives any scope that is asked for. A token's
// audience is the resource of its request. Refresh tokens rotate.
package oidctest

import (
	"context"
	"crypto/rand"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"net/url"
	"strings"
	"sync"
	"testing"

	"github.com/go-json-experiment/json"
	"github.com/zitadel/oidc/v3/pkg/oidc"
	"github.com/zitadel/oidc/v3/pkg/op"
)

// The clients that a Provider knows. It has no dynamic registration.
const (
	// PublicClient signs users in at http://127.0.0.1/callback, on any port.
	PublicClient = "desktop"
	// ServiceClient may use client credentials, token exchange and introspection.
	ServiceClient = "service"
	ServiceSecret = "service-secret-8c1f4a"
)

// Options configure a Provider.
type Options struct {
	Opaque bool                // access tokens need introspection, rather than being JWTs
	Groups map[string][]string // the "groups" claim, by user
}

// A Provider is stopped when its test ends.
type Provider struct {
	Issuer string

	mu     sync.Mutex
	grants map[string]int
}

// Start runs a Provider.
func Start(t testing.TB, options Options) *Provider {
	t.Helper()
	server := httptest.NewUnstartedServer(nil)
	t.Cleanup(server.Close)
	p := &Provider{Issuer: "http://" + server.Listener.Addr().String(), grants: map[string]int{}}
	records := newRecords(options)
	config := &op.Config{CodeMethodS256: true, GrantTypeRefreshToken: true, CryptoKeyId: "1"}
	rand.Read(config.CryptoKey[:])
	provider, err := op.NewProvider(config, records, op.StaticIssuer(p.Issuer), op.WithAllowInsecure())
	if err != nil {
		t.Fatal(err)
	}
	server.Config.Handler = http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		p.mu.Lock() // the example storage is not wholly safe for concurrent use
		defer p.mu.Unlock()
		if user, _, _ := r.BasicAuth(); r.URL.Path == "/login/username" {
			id := r.FormValue("authRequestID")
			if err := records.CheckUsernamePassword(user, "", id); err != nil {
				http.Error(w, err.Error(), http.StatusForbidden)
				return
			}
			http.Redirect(w, r, op.AuthCallbackURL(provider)(op.ContextWithIssuer(r.Context(), p.Issuer), id), http.StatusFound)
			return
		}
		p.grants[r.FormValue("grant_type")]++
		if r.FormValue("grant_type") == string(oidc.GrantTypeTokenExchange) && !r.Form.Has("audience") {
			r.Form["audience"] = r.Form["resource"]
		}
		provider.ServeHTTP(w, r.WithContext(context.WithValue(r.Context(), resourceKey{}, r.Form["resource"])))
	})
	server.Start()
	return p
}

// Grants returns how many token requests had a grant_type.
func (p *Provider) Grants(grantType string) int {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.grants[grantType]
}

// Browser returns a function that opens a sign-in page as user, and follows it back to the client.
func (p *Provider) Browser(user string) func(ctx context.Context, pageURL string) error {
	return func(ctx context.Context, pageURL string) error {
		_, err := p.browse(ctx, user, pageURL, true)
		return err
	}
}

// Redirect opens a sign-in page as user, and returns the address that it leads back to, unvisited.
func (p *Provider) Redirect(ctx context.Context, user, pageURL string) (*url.URL, error) {
	return p.browse(ctx, user, pageURL, false)
}

func (p *Provider) browse(ctx context.Context, user, pageURL string, deliver bool) (last *url.URL, err error) {
	req, err := http.NewRequestWithContext(ctx, http.MethodGet, pageURL, nil)
	if err != nil {
		return nil, err
	}
	browser := http.Client{CheckRedirect: func(next *http.Request, _ []*http.Request) error {
		if last = next.URL; strings.HasPrefix(last.String(), p.Issuer+"/") {
			next.SetBasicAuth(user, "")
		} else if !deliver {
			return http.ErrUseLastResponse
		}
		return nil
	}}
	resp, err := browser.Do(req)
	if err != nil {
		return nil, err
	}
	defer resp.Body.Close()
	if page, _ := io.ReadAll(resp.Body); resp.StatusCode >= http.StatusBadRequest {
		return nil, fmt.Errorf("%s: %s", resp.Status, page)
	}
	return last, nil
}

// Token signs user in, and returns an access token for resource.
func (p *Provider) Token(t testing.TB, user, resource string, scopes ...string) string {
	t.Helper()
	verifier := rand.Text() + rand.Text()
	form := url.Values{
		"client_id": {PublicClient}, "redirect_uri": {redirectURL}, "response_type": {"code"}, "resource": {resource},
		"scope":          {strings.Join(append([]string{oidc.ScopeOpenID}, scopes...), " ")},
		"code_challenge": {oidc.NewSHACodeChallenge(verifier)}, "code_challenge_method": {"S256"},
	}
	back, err := p.Redirect(t.Context(), user, p.Issuer+"/authorize?"+form.Encode())
	if err != nil {
		t.Fatal(err)
	}
	form["grant_type"], form["code"], form["code_verifier"] = []string{"authorization_code"}, back.Query()["code"], []string{verifier}
	resp, err := http.PostForm(p.Issuer+"/oauth/token", form)
	if err != nil {
		t.Fatal(err)
	}
	defer resp.Body.Close()
	var reply struct {
		Token string `json:"access_token"`
		Error string `json:"error_description"`
	}
	if err := json.UnmarshalRead(resp.Body, &reply); err != nil || reply.Token == "" {
		t.Fatalf("no token: %v %s", err, reply.Error)
	}
	return reply.Token
}
