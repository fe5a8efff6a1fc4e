package oauth

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/url"
	"strings"

	"github.com/mayfly/mayfly/auth/internal/discovery"
	"github.com/mayfly/mayfly/mcp"
)

const (
	grantExchange = "urn:ietf:params:oauth:grant-type:token-exchange"
	grantJWT      = "urn:ietf:params:oauth:grant-type:jwt-bearer"
	tokenType     = "urn:ietf:params:oauth:token-type:"
)

// ErrNoCallerToken means that the server wants a token, and that the request
// has no caller whose token [TokenExchange] could trade for one.
var ErrNoCallerToken = errors.New("token exchange needs a caller who presented an access token")

// A Grant is a way to get tokens: [AuthorizationCode], [ClientCredentials],
// [Enterprise], [Workload] or [TokenExchange]. One never falls back on another.
type Grant interface {
	check(o *Options) error
	// renew returns a new token, or nil if there is none to try.
	renew(ctx context.Context, t *Transport, n *need) (*token, error)
}

// ClientCredentials gets tokens for the client itself. It needs a ClientID,
// and a ClientSecret or a PrivateKey.
type ClientCredentials struct{}

func (ClientCredentials) check(o *Options) error {
	if o.ClientSecret == "" && o.PrivateKey == nil {
		return errors.New("client credentials need a client id, and a secret or a private key")
	}
	return nil
}

func (ClientCredentials) renew(ctx context.Context, t *Transport, n *need) (*token, error) {
	return t.unattended(ctx, n, t.options.Issuer, func(*authority, []string) (url.Values, error) {
		return url.Values{"grant_type": {"client_credentials"}}, nil
	})
}

// Workload gets tokens with a JWT that the platform gave this workload, such
// as a Kubernetes service account token (RFC 7523).
type Workload struct {
	// Assertion is called for every new token, with the issuer that will be
	// shown the JWT. Unless the JWT is made for that audience, set
	// Options.Issuer, or the MCP server chooses who sees it.
	Assertion func(ctx context.Context, audience string) (string, error)
}

func (g Workload) check(*Options) error {
	if g.Assertion == nil {
		return errors.New("workload identity needs an Assertion")
	}
	return nil
}

func (g Workload) renew(ctx context.Context, t *Transport, n *need) (*token, error) {
	return t.unattended(ctx, n, t.options.Issuer, func(a *authority, _ []string) (url.Values, error) {
		assertion, err := g.Assertion(ctx, a.Server.Issuer)
		return url.Values{"grant_type": {grantJWT}, "assertion": {strings.TrimSpace(assertion)}}, err
	})
}

// Enterprise is enterprise-managed authorization. The company's identity
// provider trades the user's single sign-on for a grant, which the server's
// issuer trades for a token. Options.ClientID is the client at that issuer.
type Enterprise struct {
	// Issuer is the identity provider; ClientID and ClientSecret are the client there.
	Issuer, ClientID, ClientSecret string
	// Assertion returns the user's current ID token, or with SAML an assertion.
	Assertion func(ctx context.Context) (string, error)
	SAML      bool
}

func (g Enterprise) check(*Options) error {
	if _, err := discovery.SecureURL(g.Issuer); err != nil {
		return fmt.Errorf("the identity provider's issuer: %w", err)
	}
	if g.Assertion == nil {
		return errors.New("enterprise-managed authorization needs an Assertion")
	}
	return nil
}

func (g Enterprise) renew(ctx context.Context, t *Transport, n *need) (*token, error) {
	return t.unattended(ctx, n, t.options.Issuer, func(a *authority, scopes []string) (url.Values, error) {
		assertion, err := g.Assertion(ctx)
		if err != nil {
			return nil, err
		}
		server, err := discovery.FindServer(ctx, t.network.client(true), g.Issuer)
		if err != nil {
			return nil, err
		}
		provider, kind := &authority{Server: *server, Named: true}, "id_token"
		if g.SAML {
			kind = "saml2"
		}
		reply, err := t.callTokenEndpoint(ctx, provider, newClient(provider, g.ClientID, g.ClientSecret), nil, withScopes(url.Values{
			"grant_type": {grantExchange}, "requested_token_type": {tokenType + "id-jag"},
			"audience": {a.Server.Issuer}, "resource": {a.Resource},
			"subject_token": {assertion}, "subject_token_type": {tokenType + kind},
		}, scopes))
		if err == nil && reply.Text("issued_token_type") != tokenType+"id-jag" {
			err = fmt.Errorf("identity provider %q returned something other than an ID-JAG", g.Issuer)
		}
		return url.Values{"grant_type": {grantJWT}, "assertion": {reply.Text("access_token")}}, err
	})
}

// TokenExchange trades the token that an auth.Guard verified, which it finds
// in the request's context, for one that is good at the server (RFC 8693).
// Each caller gets a token of their own. The caller's token goes only to
// Options.Issuer, or without that to its own issuer, and never to the server.
type TokenExchange struct {
	// Audience is sent beside the resource, for issuers that name servers so.
	Audience string
}

func (TokenExchange) check(o *Options) error {
	if o.ClientID == "" {
		return errors.New("token exchange needs a client id")
	}
	return nil
}

func (g TokenExchange) renew(ctx context.Context, t *Transport, n *need) (*token, error) {
	issuer := cmp.Or(t.options.Issuer, mcp.CallerFrom(ctx).Issuer)
	if n.subject == "" || issuer == "" {
		if n.demand == nil {
			return nil, nil
		}
		return nil, ErrNoCallerToken
	}
	tok, err := t.unattended(ctx, n, issuer, func(*authority, []string) (url.Values, error) {
		form := url.Values{
			"grant_type": {grantExchange}, "requested_token_type": {tokenType + "access_token"},
			"subject_token": {n.subject}, "subject_token_type": {tokenType + "access_token"},
		}
		if g.Audience != "" {
			form.Set("audience", g.Audience)
		}
		return form, nil
	})
	if tok != nil && tok.Access == n.subject {
		return nil, fmt.Errorf("issuer %q returned the caller's own token, which is never passed on", issuer)
	}
	return tok, err
}

// unattended renews a token by a grant that needs no person. Such tokens are
// not stored, and are replaced rather than refreshed.
func (t *Transport) unattended(ctx context.Context, n *need, issuer string, grant func(a *authority, scopes []string) (url.Values, error)) (*token, error) {
	var held []string
	if n.used != nil {
		held = n.used.Scopes
	}
	if n.neverWorked() || n.stepUp() && n.used != nil && (len(t.options.Scopes) > 0 || includes(held, n.demand.scopes)) {
		return nil, nil
	}
	a := t.authority.Load()
	if n.demand != nil {
		var err error
		if a, err = t.discover(ctx, n.demand, issuer); err != nil {
			return nil, err
		}
		if !n.stepUp() || t.authority.Load() == nil { // one caller's step-up is no reason for others to ask for more
			t.authority.Store(a)
		}
	}
	if a == nil || issuer != "" && a.Server.Issuer != issuer {
		return nil, nil // the server's challenge will say
	}
	c, err := t.configuredClient(a)
	if err != nil {
		return nil, err
	}
	c = cmp.Or(c, &client{Method: methodNone})
	scopes := t.options.Scopes
	if len(scopes) == 0 {
		scopes = union(held, a.scopes)
	}
	form, err := grant(a, scopes)
	if err != nil {
		return nil, err
	}
	key, err := t.newProofKey(a)
	if err != nil {
		return nil, err
	}
	tok, err := t.requestToken(ctx, a, c, key, withScopes(form, scopes))
	if err != nil {
		return nil, err
	}
	tok.Scopes, tok.Refresh = scopes, ""
	t.bindClient(ctx, a)
	return tok, nil
}

// bindClient notes which issuer took a client whose issuer was not named.
func (t *Transport) bindClient(ctx context.Context, a *authority) {
	if t.options.ClientID != "" && t.options.Issuer == "" {
		t.store.bindClient(ctx, t.server, t.options.ClientID, a.Server.Issuer)
	}
}

func withScopes(form url.Values, scopes []string) url.Values {
	if len(scopes) > 0 {
		form.Set("scope", strings.Join(scopes, " "))
	}
	return form
}
