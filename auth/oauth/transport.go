// Package oauth is the dialling side of MCP authorization: an
// [http.RoundTripper] that finds a server's authorization server, gets tokens
// from it, and keeps them fresh.
//
// No error from this package holds a token or a secret.
package oauth

import (
	"context"
	"fmt"
	"io"
	"maps"
	"net/http"
	"net/url"
	"sync/atomic"

	"github.com/maypok86/otter/v2"

	"github.com/mayfly/mayfly/auth/internal/discovery"
	"github.com/mayfly/mayfly/mcp"
)

// maxSends bounds the tries of one request: without a token, with one, after a
// step-up, and two to spare for a nonce or a token that expired on the way.
const maxSends = 5

// A Transport sends requests to one MCP server with an access token. It does
// nothing about OAuth until the server asks, unless a sign-in is stored.
type Transport struct {
	options Options
	server  *url.URL
	key     *signingKey // nil without Options.PrivateKey
	network *network
	store   *store

	own       *holder
	perCaller *otter.Cache[string, *holder] // for TokenExchange, by the caller's token
	authority atomic.Pointer[authority]     // as last discovered

	serverNonce, issuerNonce nonce
}

// New returns the Transport for the MCP endpoint at serverURL. It touches
// neither the network nor the disk. Options may be nil.
func New(serverURL string, options *Options) (*Transport, error) {
	t := &Transport{own: newHolder("")}
	if options != nil {
		t.options = *options
	}
	if t.options.Grant == nil {
		t.options.Grant = AuthorizationCode{}
	}
	var err error
	if t.server, err = discovery.WebURL(serverURL); err != nil {
		return nil, fmt.Errorf("oauth: the server's URL is %w", err)
	}
	if err := t.options.check(); err != nil {
		return nil, fmt.Errorf("oauth: %w", err)
	}
	if t.options.PrivateKey != nil {
		if t.key, err = parseSigningKey(t.options.PrivateKey); err != nil {
			return nil, fmt.Errorf("oauth: private key: %w", err)
		}
	}
	switch t.options.Grant.(type) {
	case TokenExchange, *TokenExchange:
		t.perCaller = newHolders()
	}
	t.network = newNetwork(t.server, t.options.Base, t.options.Resolver)
	t.store = &store{dir: t.options.StoreDir}
	return t, nil
}

// Client returns an HTTP client that uses t and follows no redirect to another origin.
func (t *Transport) Client() *http.Client {
	return &http.Client{Transport: t, CheckRedirect: discovery.KeepOrigin}
}

// CloseIdleConnections closes the connections that no request is using.
func (t *Transport) CloseIdleConnections() { t.network.base.CloseIdleConnections() }

// RoundTrip implements [http.RoundTripper]. It answers a 401, or a 403 for want
// of scope, by getting a token and sending the request again, which takes a
// GetBody. A refusal that no token would mend is returned as it came. A request
// to another origin, or with an Authorization header of its own, is only sent.
//
// If no token can be had, the error is an [*mcp.Error] with
// [mcp.CodeUnavailable], since the request did not run; its Cause says why.
func (t *Transport) RoundTrip(req *http.Request) (*http.Response, error) {
	if !discovery.SameOrigin(req.URL, t.server) || req.Header["Authorization"] != nil || t.server.User != nil {
		return t.network.base.RoundTrip(req)
	}
	ctx, body := req.Context(), req.Body
	h := t.holderFor(ctx)
	tok, err := t.current(ctx, h)
	for sends := 1; err == nil; sends++ {
		var resp *http.Response
		if resp, err = t.send(req, body, tok); err != nil {
			return nil, err
		}
		demand := challengeOf(resp)
		if resp.StatusCode != http.StatusUnauthorized {
			tok.markAccepted()
		}
		if demand == nil {
			return resp, nil
		}
		again := tok
		if demand.code != useNonce || !tok.bound() {
			again, err = t.renew(ctx, h, tok, demand)
		}
		if err == nil && (again == nil || sends == maxSends || body != nil && body != http.NoBody && req.GetBody == nil) {
			return resp, nil
		}
		resp.Body.Close()
		if tok, body = again, nil; err == nil && req.GetBody != nil {
			body, err = req.GetBody()
		}
	}
	if body != nil {
		body.Close()
	}
	return nil, unauthorized(ctx, err)
}

func (t *Transport) send(req *http.Request, body io.ReadCloser, tok *token) (*http.Response, error) {
	if tok == nil {
		return t.network.base.RoundTrip(req)
	}
	out := *req
	out.Body = body
	out.Header = make(http.Header, len(req.Header)+2)
	maps.Copy(out.Header, req.Header)
	out.Header["Authorization"] = tok.header
	if !tok.bound() {
		return t.network.base.RoundTrip(&out)
	}
	if err := prove(&out, tok.Key, tok.Access, t.serverNonce.get()); err != nil {
		if body != nil {
			body.Close()
		}
		return nil, unauthorized(req.Context(), err)
	}
	resp, err := t.network.base.RoundTrip(&out)
	if err == nil {
		t.serverNonce.note(resp)
	}
	return resp, err
}

func unauthorized(ctx context.Context, cause error) error {
	if ctx.Err() != nil {
		return ctx.Err()
	}
	return mcp.Errorf(mcp.CodeUnavailable, "no access token for the server").Because(cause)
}

// publicURL returns the server's URL without the parts that may be secret.
func (t *Transport) publicURL() string { return discovery.Origin(t.server) + t.server.EscapedPath() }
