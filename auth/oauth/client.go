package oauth

import (
	"bytes"
	"cmp"
	"context"
	"fmt"
	"net/http"
	"net/url"
	"slices"

	"github.com/go-json-experiment/json"

	"github.com/mayfly/mayfly/auth/internal/discovery"
	"github.com/mayfly/mayfly/mcp"
)

// The ways in which a client authenticates.
const (
	methodNone  = "none"
	methodBasic = "client_secret_basic"
	methodPost  = "client_secret_post"
	methodKey   = "private_key_jwt"
)

// A client is this program as one issuer knows it.
type client struct {
	ID          string `json:"id"`
	Secret      string `json:"secret,omitzero"`
	Method      string `json:"method"`
	RedirectURL string `json:"redirectUrl,omitzero"`
	Dynamic     bool   `json:"dynamic,omitzero"`
}

func newClient(a *authority, id, secret string) *client {
	if secret == "" {
		return &client{ID: id, Method: methodNone}
	}
	return &client{ID: id, Secret: secret, Method: secretMethod(a)}
}

// secretMethod returns how an issuer takes a client's secret.
func secretMethod(a *authority) string {
	if offered := a.Server.AuthMethods; slices.Contains(offered, methodPost) && !slices.Contains(offered, methodBasic) {
		return methodPost
	}
	return methodBasic
}

// configuredClient returns the client that the options give for a, or nil.
func (t *Transport) configuredClient(a *authority) (*client, error) {
	id := t.options.ClientID
	if id == "" && a.Server.TakesClientDocuments {
		id = t.options.ClientMetadataURL
	}
	if id == "" {
		return nil, nil
	}
	if t.options.Issuer == "" && t.options.ClientID != "" {
		if bound := t.store.issuerOf(t.server, id); bound != "" && bound != a.Server.Issuer {
			return nil, fmt.Errorf("client %q belongs to issuer %q, but the server now names %.200q; if that is right, name the new issuer", id, bound, a.Server.Issuer)
		}
	}
	c := newClient(a, id, t.options.ClientSecret)
	if t.key != nil {
		c.Method = methodKey
	}
	return c, nil
}

// identify adds to a form what c's method puts there.
func (t *Transport) identify(c *client, form url.Values, audience string) error {
	if c.Method != methodBasic && c.ID != "" {
		form.Set("client_id", c.ID)
	}
	switch c.Method {
	case methodPost:
		form.Set("client_secret", c.Secret)
	case methodKey:
		if t.key == nil {
			return fmt.Errorf("client %q needs its private key", c.ID)
		}
		assertion, err := t.key.assert(c.ID, audience)
		form.Set("client_assertion_type", "urn:ietf:params:oauth:client-assertion-type:jwt-bearer")
		form.Set("client_assertion", assertion)
		return err
	}
	return nil
}

// register makes a client by dynamic registration (RFC 7591).
func (t *Transport) register(ctx context.Context, a *authority, redirectURL string) (*client, error) {
	if a.Server.RegistrationEndpoint == "" {
		return nil, fmt.Errorf("issuer %.200q does not register clients by itself: register one there, and give its client id", a.Server.Issuer)
	}
	if _, err := discovery.SecureURL(a.Server.RegistrationEndpoint); err != nil {
		return nil, fmt.Errorf("registration_endpoint: %w", err)
	}
	method := methodNone
	if offered := a.Server.AuthMethods; len(offered) > 0 && !slices.Contains(offered, methodNone) {
		method = secretMethod(a)
	}
	document, err := json.Marshal(struct {
		Name      string   `json:"client_name"`
		Kind      string   `json:"application_type"`
		Redirects []string `json:"redirect_uris"`
		Grants    []string `json:"grant_types"`
		Responses []string `json:"response_types"`
		Method    string   `json:"token_endpoint_auth_method"`
	}{cmp.Or(t.options.ClientName, "Mayfly"), "native", []string{redirectURL}, []string{"authorization_code", "refresh_token"}, []string{"code"}, method})
	if err != nil {
		return nil, err
	}
	req, err := http.NewRequestWithContext(ctx, http.MethodPost, a.Server.RegistrationEndpoint, bytes.NewReader(document))
	if err != nil {
		return nil, err
	}
	req.Header.Set("Content-Type", "application/json")
	resp, body, err := discovery.Do(t.network.client(a.Named), req)
	if err != nil {
		return nil, fmt.Errorf("registering a client: %w", err)
	}
	reply, _ := mcp.ParseObject(body)
	if resp.StatusCode/100 != 2 || reply.Text("client_id") == "" {
		return nil, fmt.Errorf("registering a client for %s: %w", redirectURL, newIssuerError(a, resp.StatusCode, reply.Text))
	}
	c := newClient(a, reply.Text("client_id"), reply.Text("client_secret"))
	if method := reply.Text("token_endpoint_auth_method"); c.Secret != "" && slices.Contains([]string{methodNone, methodBasic, methodPost}, method) {
		c.Method = method
	}
	c.RedirectURL, c.Dynamic = redirectURL, true
	return c, nil
}
