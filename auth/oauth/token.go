package oauth

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"
	"time"

	"github.com/go-jose/go-jose/v4"

	"github.com/mayfly/mayfly/auth/internal/discovery"
	"github.com/mayfly/mayfly/mcp"
)

const maxEarly = time.Minute // how long before its expiry a token may be replaced

// A token is an access token with what it takes to use and replace it.
type token struct {
	Access  string           `json:"access"`
	Refresh string           `json:"refresh,omitzero"`
	Expires time.Time        `json:"expires,omitzero"` // zero if not known
	Due     time.Time        `json:"due,omitzero"`     // when to replace it
	Scopes  []string         `json:"scopes,omitempty"` // as asked for
	Key     *jose.JSONWebKey `json:"dpopKey,omitzero"` // what the grant was bound to
	DPoP    bool             `json:"dpop,omitzero"`    // whether Access is bound too

	header    []string
	received  time.Time // zero if read from the store
	refreshed bool
	accepted  atomic.Bool
}

func (tok *token) ready() *token {
	tok.header = []string{"Bearer " + tok.Access}
	if tok.bound() {
		tok.header = []string{"DPoP " + tok.Access}
	}
	return tok
}

// Times are compared on the wall clock, which runs on while a laptop sleeps.
func passed(t time.Time) bool { return !t.IsZero() && !time.Now().Before(t.Round(0)) }

func (tok *token) due() bool     { return passed(tok.Due) }
func (tok *token) expired() bool { return passed(tok.Expires) }
func (tok *token) bound() bool   { return tok != nil && tok.DPoP && tok.Key != nil }

func (tok *token) markAccepted() {
	if tok != nil && !tok.accepted.Load() {
		tok.accepted.Store(true)
	}
}

// requestToken asks for an access token, bound to key if that is not nil.
func (t *Transport) requestToken(ctx context.Context, a *authority, c *client, key *jose.JSONWebKey, form url.Values) (*token, error) {
	form.Set("resource", a.Resource)
	asked := time.Now()
	reply, err := t.callTokenEndpoint(ctx, a, c, key, form)
	if err != nil {
		return nil, err
	}
	tok := &token{Access: reply.Text("access_token"), Refresh: reply.Text("refresh_token"), Key: key, received: time.Now()}
	switch kind := strings.ToLower(reply.Text("token_type")); {
	case kind == "dpop" && key != nil:
		tok.DPoP = true
	case kind == "dpop", kind == "n_a": // other names, such as "user", are bearer tokens by another name
		return nil, fmt.Errorf("issuer %.200q returned a token of type %q, not a bearer token", a.Server.Issuer, kind)
	}
	// Some issuers quote the number.
	if seconds, err := strconv.ParseFloat(strings.Trim(string(reply.Get("expires_in")), `"`), 64); err == nil && seconds > 0 {
		life := time.Duration(min(seconds, 1e9) * float64(time.Second))
		tok.Expires = asked.Add(life)
		tok.Due = tok.Expires.Add(-min(life/10, maxEarly))
	}
	return tok.ready(), nil
}

// callTokenEndpoint returns a reply that has an access_token.
func (t *Transport) callTokenEndpoint(ctx context.Context, a *authority, c *client, key *jose.JSONWebKey, form url.Values) (mcp.Object, error) {
	reply, err := t.post(ctx, a, c, key, a.Server.TokenEndpoint, form)
	if access := reply.Text("access_token"); err == nil && (access == "" || strings.ContainsFunc(access, func(r rune) bool { return r < ' ' || r > '~' })) {
		err = fmt.Errorf("issuer %.200q returned no usable access token", a.Server.Issuer)
	}
	return reply, err
}

// post sends a form as c. It tries again for a DPoP nonce, and for an issuer
// that wants a client assertion addressed to the endpoint rather than to itself.
func (t *Transport) post(ctx context.Context, a *authority, c *client, key *jose.JSONWebKey, endpoint string, form url.Values) (mcp.Object, error) {
	audience := a.Server.Issuer
	for tries := 1; ; tries++ {
		reply, err := t.postOnce(ctx, a, c, key, endpoint, audience, maps.Clone(form))
		switch code := errorCode(err); {
		case tries == 3:
			return reply, err
		case code == useNonce && key != nil:
		case code == "invalid_client" && c.Method == methodKey && audience != endpoint:
			audience = endpoint
		default:
			return reply, err
		}
	}
}

func (t *Transport) postOnce(ctx context.Context, a *authority, c *client, key *jose.JSONWebKey, endpoint, audience string, form url.Values) (mcp.Object, error) {
	if err := t.identify(c, form, audience); err != nil {
		return nil, err
	}
	req, err := discovery.NewForm(ctx, endpoint, form)
	if err != nil {
		return nil, fmt.Errorf("an endpoint of issuer %.200q: %w", a.Server.Issuer, err)
	}
	if c.Method == methodBasic {
		discovery.SetBasicAuth(req, c.ID, c.Secret)
	}
	if key != nil {
		if err := prove(req, key, "", t.issuerNonce.get()); err != nil {
			return nil, err
		}
	}
	resp, body, err := discovery.Do(t.network.client(a.Named), req)
	if err != nil {
		return nil, err
	}
	t.issuerNonce.note(resp)
	reply, _ := mcp.ParseObject(body)
	if resp.StatusCode == http.StatusOK && reply.Text("error") == "" {
		return reply, nil
	}
	secrets := []string{c.Secret, strings.TrimPrefix(req.Header.Get("Authorization"), "Basic ")}
	for _, name := range []string{"code", "code_verifier", "refresh_token", "assertion", "client_assertion", "subject_token", "token"} {
		secrets = append(secrets, form.Get(name))
	}
	return nil, newIssuerError(a, resp.StatusCode, reply.Text, secrets...)
}

// An IssuerError is a refusal by an authorization server.
type IssuerError struct {
	Issuer      string
	Status      int    // 0 if it came through the browser
	Code        string // such as "invalid_client"; "" if none was given
	Description string // the issuer's words, less any credential that they repeat
}

func newIssuerError(a *authority, status int, member func(string) string, secrets ...string) *IssuerError {
	slices.SortFunc(secrets, func(a, b string) int { return len(b) - len(a) })
	var masks []string
	for _, secret := range secrets {
		if secret != "" {
			masks = append(masks, secret, "[redacted]", url.QueryEscape(secret), "[redacted]")
		}
	}
	mask := strings.NewReplacer(masks...).Replace
	code := member("error")
	if !slices.Contains([]string{useNonce, "invalid_client", "invalid_grant"}, code) { // a very short secret must not hide these
		code = mask(code)
	}
	return &IssuerError{a.Server.Issuer, status, code, mask(member("error_description"))}
}

// Error quotes what the issuer said.
func (e *IssuerError) Error() string {
	if e.Code == "" {
		return fmt.Sprintf("issuer %.200q answered with status %d", e.Issuer, e.Status)
	}
	return fmt.Sprintf("issuer %.200q refused: %.500q", e.Issuer, strings.TrimSuffix(e.Code+": "+e.Description, ": "))
}

func errorCode(err error) string {
	if e, ok := errors.AsType[*IssuerError](err); ok {
		return e.Code
	}
	return ""
}
