package auth

import (
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"net/http"
	"slices"

	"github.com/mayfly/mayfly/auth/internal/discovery"
)

// Options says whom a [Guard] admits. It needs an Issuer, APIKeys or both.
type Options struct {
	// Issuer is the authorization server, spelt exactly as in its tokens.
	Issuer string
	// PublicURL is where clients reach this server, such as
	// "https://mcp.example.com". An Issuer needs it. A token is good for the
	// endpoint that its audience names and for those below it, and PublicURL
	// itself names them all.
	PublicURL string
	// Audiences are accepted too, at every endpoint. They are for issuers
	// that put something other than a URL in "aud", such as an application id.
	Audiences []string

	// Scopes are what clients are told to ask for. They default to RequiredScopes.
	Scopes []string
	// RequiredScopes must all be in every token.
	RequiredScopes []string
	// ImpliedScopes maps a broad scope to the narrower ones that come with it.
	ImpliedScopes map[string][]string

	// IdentityClaim becomes the caller's Subject, and defaults to "sub".
	// GroupsClaim becomes its Groups, and defaults to "groups". Either may be
	// a path with dots, such as "realm_access.roles".
	IdentityClaim, GroupsClaim string

	// Introspection checks tokens that are not JWTs. Without it they are refused.
	Introspection *Introspection

	// APIKeys maps callers' names to keys, which they send as bearer tokens.
	// Such a caller has the RequiredScopes and no others.
	APIKeys map[string]string

	// Transport reaches the issuer. It defaults to [http.DefaultTransport].
	Transport http.RoundTripper
	// Logger hears why the issuer could not be used. It defaults to [slog.Default].
	Logger *slog.Logger
}

// Introspection says how to ask the issuer about a token (RFC 7662).
type Introspection struct {
	URL                    string // defaults to the one in the issuer's metadata
	ClientID, ClientSecret string
}

func (o *Options) check() error {
	if o.Issuer == "" {
		switch {
		case len(o.APIKeys) == 0:
			return errors.New("an issuer or an API key is needed")
		case o.Introspection != nil:
			return errors.New("introspection needs an issuer")
		}
	} else {
		if _, err := discovery.SecureURL(o.Issuer); err != nil {
			return fmt.Errorf("issuer: %w", err)
		}
		if u, err := discovery.WebURL(o.PublicURL); err != nil || u.User != nil || u.RawQuery != "" || u.Fragment != "" {
			return errors.New("an issuer needs the public URL of this server, such as https://mcp.example.com")
		}
	}
	if o.Introspection != nil && o.Introspection.URL != "" {
		if _, err := discovery.SecureURL(o.Introspection.URL); err != nil {
			return fmt.Errorf("introspection URL: %w", err)
		}
	}
	if slices.Contains(o.Audiences, "") {
		return errors.New("an audience is empty")
	}
	if slices.Contains(slices.Concat(o.Scopes, o.RequiredScopes), "offline_access") {
		return errors.New(`leave out the scope "offline_access": it is the issuer's, and a client that wants a refresh token asks for it itself`)
	}
	for _, scope := range slices.Concat(o.Scopes, o.RequiredScopes, slices.Collect(maps.Keys(o.ImpliedScopes))) {
		if !discovery.ValidScope(scope) {
			return fmt.Errorf("%q is not one scope: a scope is ASCII, without spaces or quotes", scope)
		}
	}
	return nil
}
