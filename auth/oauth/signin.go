package oauth

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"maps"
	"net/url"
	"slices"
	"strings"

	"github.com/mayfly/mayfly/auth/internal/discovery"
)

const (
	pkceMethod = "S256"
	// A URL may hold these as they are, and programs that open browsers are often shell scripts.
	shellCharacters = `!"$&'()*,;<>`
)

// signIn takes the user through the browser and stores the result. It asks for
// more on top of the usual scopes and those of an earlier sign-in. With reuse,
// an earlier dynamic registration is taken to be still good.
func (g AuthorizationCode) signIn(ctx context.Context, t *Transport, a *authority, more []string, reuse bool) (*token, error) {
	page, err := t.authorizationPage(ctx, a)
	if err != nil {
		return nil, err
	}
	name := loginName(a.Server.Issuer, a.Resource)
	earlier, _ := t.store.login(name) // a damaged one is replaced
	earlier = cmp.Or(earlier, &login{})
	c, back, err := g.prepare(ctx, t, a, earlier.Client, reuse)
	if err != nil {
		return nil, err
	}
	defer back.close()

	scopes := t.options.Scopes
	if len(scopes) == 0 {
		scopes = a.scopes
	}
	if scopes = union(earlier.Scopes, scopes, more); len(scopes) > 0 && slices.Contains(a.Server.Scopes, "offline_access") {
		scopes = union(scopes, []string{"offline_access"}) // alone, it would displace the issuer's default scopes
	}
	verifier := rand.Text() + rand.Text()
	query := page.Query()
	maps.Copy(query, withScopes(url.Values{
		"response_type": {"code"}, "client_id": {c.ID}, "redirect_uri": {back.url}, "state": {back.state},
		"code_challenge": {digest(verifier)}, "code_challenge_method": {pkceMethod}, "resource": {a.Resource},
	}, scopes))
	page.RawQuery = query.Encode()
	if err := g.Open(ctx, page.String()); err != nil {
		return nil, fmt.Errorf("opening the sign-in page: %w", err)
	}
	code, err := back.awaitCode(ctx, a)
	if err != nil {
		return nil, err
	}

	key, err := t.newProofKey(a)
	if err != nil {
		return nil, err
	}
	tok, err := t.requestToken(ctx, a, c, key, url.Values{
		"grant_type": {"authorization_code"}, "code": {code}, "redirect_uri": {back.url}, "code_verifier": {verifier},
	})
	if err != nil {
		return nil, err
	}
	if tok.Scopes = scopes; tok.Refresh == "" {
		tok.Due = tok.Expires // only the user can replace it
	}
	if err := t.store.locked(ctx, name, func() error { return write(t.store, name, &login{*a, *c, tok, scopes}) }); err != nil {
		return nil, fmt.Errorf("storing the sign-in: %w", err)
	}
	t.bindClient(ctx, a)
	return tok, t.bindLogin(ctx, a)
}

// authorizationPage returns the issuer's sign-in page, if it is fit to be opened.
func (t *Transport) authorizationPage(ctx context.Context, a *authority) (*url.URL, error) {
	if offered := a.Server.PKCEMethods; !slices.Contains(offered, pkceMethod) && (len(offered) > 0 || !a.Named) {
		return nil, fmt.Errorf("issuer %.200q does not say that it supports PKCE with S256; if you know that it does, name the issuer yourself", a.Server.Issuer)
	}
	page, err := discovery.SecureURL(a.Server.AuthorizationEndpoint)
	if err == nil && strings.ContainsAny(page.Host, shellCharacters) {
		err = errors.New("its host is not a host name")
	}
	if err == nil && !a.Named && !discovery.SameOrigin(page, t.server) {
		err = t.network.checkForOthers(ctx, page.Hostname())
	}
	if err != nil {
		return nil, fmt.Errorf("authorization_endpoint: %w", err)
	}
	page.Fragment, page.RawPath = "", page.EscapedPath()
	for _, c := range shellCharacters {
		page.RawPath = strings.ReplaceAll(page.RawPath, string(c), fmt.Sprintf("%%%02X", c))
	}
	return page, nil
}

// prepare chooses the client, in the specification's order, and starts to
// listen at its redirect URL.
func (g AuthorizationCode) prepare(ctx context.Context, t *Transport, a *authority, earlier client, reuse bool) (*client, *callback, error) {
	c, err := t.configuredClient(a)
	if err != nil {
		return nil, nil, err
	}
	if t.options.ClientID == "" && earlier.ID != "" && !earlier.Dynamic {
		c = new(earlier)
	}
	if c == nil && reuse && earlier.Dynamic && g.RedirectURL == "" {
		if back, err := listen(earlier.RedirectURL); err == nil { // else the port is taken, and the issuer may insist on it
			return &earlier, back, nil
		}
	}
	if c != nil {
		if c.RedirectURL = g.RedirectURL; c.RedirectURL == "" && c.ID == earlier.ID {
			c.RedirectURL = earlier.RedirectURL
		}
		back, err := listen(c.RedirectURL)
		return c, back, err
	}
	back, err := listen(g.RedirectURL)
	if err != nil {
		return nil, nil, err
	}
	if c, err = t.register(ctx, a, back.url); err != nil {
		back.close()
		if a.guessed {
			err = errors.Join(errors.New("the server wants credentials, but publishes no OAuth metadata"), err)
		}
	}
	return c, back, err
}
