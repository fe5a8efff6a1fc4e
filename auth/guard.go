// Package auth is the serving side of MCP authorization.
//
// A [Guard] is HTTP middleware that verifies access tokens and API keys and
// puts the [mcp.Caller] in the request's context. [ToolScopes] and [Limiter]
// wrap an [mcp.Handler], so they hold for clients of every revision. The
// dialling side is package oauth.
package auth

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"

	"github.com/mayfly/mayfly/internal/bearer"
	"github.com/mayfly/mayfly/mcp"
)

const maxToken = 32 << 10

// A Guard admits the requests that carry a valid token or key.
type Guard struct {
	keys      apiKeys
	keyNames  map[string]bool
	tokens    *verifier // nil without an issuer
	site      site
	audiences []string
	required  []string
	offered   []string // what a client should ask for at first
}

// New returns a Guard. It does not contact the issuer: while that cannot be
// reached, tokens that need it are refused with 503. A Guard needs no closing.
func New(o Options) (*Guard, error) {
	if err := o.check(); err != nil {
		return nil, fmt.Errorf("auth: %w", err)
	}
	g := &Guard{audiences: slices.Clone(o.Audiences), required: slices.Clone(o.RequiredScopes), offered: slices.Clone(o.Scopes)}
	if len(g.offered) == 0 {
		g.offered = g.required
	}
	var err error
	if g.keys, err = newAPIKeys(o.APIKeys, withImplied(g.required, o.ImpliedScopes)); err != nil {
		return nil, fmt.Errorf("auth: %w", err)
	}
	g.keyNames = map[string]bool{}
	for name := range o.APIKeys {
		g.keyNames[name] = true
	}
	if o.Issuer != "" {
		g.site = newSite(o.PublicURL)
		g.tokens = newVerifier(&o, g.site)
	}
	return g, nil
}

// Authenticate is middleware: next sees only admitted requests, with their
// caller in the context. A request for [MetadataPath] is answered as by
// [Guard.Metadata].
//
// A stream of notifications ends when its token expires. Calls run on.
func (g *Guard) Authenticate(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if strings.HasPrefix(r.URL.Path, MetadataPath) {
			g.serveMetadata(w, r)
			return
		}
		presented := &bearer.Credential{Resource: g.site.resource(r.URL)}
		who, err := g.admit(r, presented)
		if err != nil {
			g.refuse(w, presented.Resource, err)
			return
		}
		ctx := bearer.With(mcp.WithCaller(r.Context(), who.caller), presented)
		if !who.expires.IsZero() && (r.Method == http.MethodGet || r.Header.Get("Mcp-Method") == mcp.MethodListen) {
			var cancel context.CancelFunc
			ctx, cancel = context.WithDeadline(ctx, who.expires)
			defer cancel()
		}
		next.ServeHTTP(w, r.WithContext(ctx))
	})
}

// admit returns who is behind r, and notes a verified token in presented.
func (g *Guard) admit(r *http.Request, presented *bearer.Credential) (*identity, error) {
	token, err := bearerToken(r.Header)
	if err != nil {
		return nil, err
	}
	who := g.tokens.cached(token)
	if who == nil {
		if who = g.keys.find(token); who != nil {
			return who, nil
		}
		if g.tokens == nil {
			return nil, invalidToken("the API key is not known")
		}
		if who, err = g.tokens.verify(r.Context(), token, r.RemoteAddr); err != nil {
			return nil, err
		}
	}
	if !slices.ContainsFunc(who.audiences, func(audience string) bool {
		return g.site.covers(audience, presented.Resource) || slices.Contains(g.audiences, audience)
	}) {
		return nil, invalidToken("the token's audience is not this server")
	}
	if g.keyNames[who.caller.Subject] { // rules and logs go by the name alone
		return nil, &refusal{http.StatusForbidden, "access_denied", "the token's subject is the name of an API key"}
	}
	if !holdsAll(who.caller, g.required) {
		return nil, &refusal{http.StatusForbidden, insufficientScope, "the token lacks a required scope"}
	}
	presented.Token = token
	return who, nil
}

func bearerToken(h http.Header) (string, error) {
	if len(h["Authorization"]) > 1 {
		return "", &refusal{http.StatusBadRequest, "invalid_request", "there is more than one Authorization header"}
	}
	scheme, token, _ := strings.Cut(h.Get("Authorization"), " ")
	token = strings.TrimSpace(token)
	switch {
	case !strings.EqualFold(scheme, "Bearer") || token == "":
		return "", &refusal{http.StatusUnauthorized, "", "this server needs a bearer token"}
	case len(token) > maxToken:
		return "", invalidToken("the token is over the limit of 32 KiB")
	}
	return token, nil
}

// refuse answers a request that was not admitted. Any error but a refusal
// means that the token could not be checked.
func (g *Guard) refuse(w http.ResponseWriter, resource string, err error) {
	no, ok := errors.AsType[*refusal](err)
	if ok {
		w.Header().Set("WWW-Authenticate", no.challenge(resource, union(g.offered, g.required)))
	} else {
		no = &refusal{http.StatusServiceUnavailable, "temporarily_unavailable", "the token cannot be checked with its issuer just now"}
		w.Header().Set("Retry-After", "1")
	}
	w.Header().Set("Content-Type", "application/json")
	w.Header().Set("Cache-Control", "no-store")
	w.WriteHeader(no.status)
	_, _ = w.Write(mcp.Object{
		{Name: "error", Value: mcp.Quote(cmp.Or(no.code, "unauthorized"))},
		{Name: "error_description", Value: mcp.Quote(no.reason)},
	}.Raw())
}
