// Package discovery holds the metadata documents that both sides of OAuth
// read, and the rules for finding them.
package discovery

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"slices"
	"strings"

	"github.com/go-json-experiment/json"

	"github.com/mayfly/mayfly/internal/scan"
)

// ResourcePath is where protected-resource metadata is published.
const ResourcePath = "/.well-known/oauth-protected-resource"

const maxDocument = 1 << 20

// ErrAbsent means that a server answered, but not with the document.
var ErrAbsent = errors.New("no metadata is published")

// Resource is protected-resource metadata (RFC 9728).
type Resource struct {
	Resource       string   `json:"resource"`
	Issuers        []string `json:"authorization_servers"`
	Scopes         []string `json:"scopes_supported,omitempty"`
	BearerMethods  []string `json:"bearer_methods_supported,omitempty"`
	DPoPAlgorithms []string `json:"dpop_signing_alg_values_supported,omitempty"`
	DPoPRequired   bool     `json:"dpop_bound_access_tokens_required,omitzero"`
}

// Server is authorization server metadata (RFC 8414).
type Server struct {
	Issuer                string   `json:"issuer"`
	AuthorizationEndpoint string   `json:"authorization_endpoint,omitzero"`
	TokenEndpoint         string   `json:"token_endpoint,omitzero"`
	RegistrationEndpoint  string   `json:"registration_endpoint,omitzero"`
	RevocationEndpoint    string   `json:"revocation_endpoint,omitzero"`
	IntrospectionEndpoint string   `json:"introspection_endpoint,omitzero"`
	KeysURL               string   `json:"jwks_uri,omitzero"`
	Scopes                []string `json:"scopes_supported,omitempty"`
	AuthMethods           []string `json:"token_endpoint_auth_methods_supported,omitempty"`
	PKCEMethods           []string `json:"code_challenge_methods_supported,omitempty"`
	DPoPAlgorithms        []string `json:"dpop_signing_alg_values_supported,omitempty"`
	SendsIssuer           bool     `json:"authorization_response_iss_parameter_supported,omitzero"`
	TakesClientDocuments  bool     `json:"client_id_metadata_document_supported,omitzero"`
}

// FindServer reads an issuer's metadata from the first well-known place that
// has it, and checks that it is that issuer's.
func FindServer(ctx context.Context, client *http.Client, issuer string) (*Server, error) {
	u, err := SecureURL(issuer)
	if err != nil {
		return nil, fmt.Errorf("issuer: %w", err)
	}
	const oauth, openID = "/.well-known/oauth-authorization-server", "/.well-known/openid-configuration"
	origin, path := Origin(u), strings.TrimSuffix(u.EscapedPath(), "/")
	failure := ErrAbsent
	for _, place := range slices.Compact([]string{origin + oauth + path, origin + openID + path, origin + path + openID}) {
		var server Server
		switch err := Get(ctx, client, place, &server); {
		case errors.Is(err, ErrAbsent), err == nil && server.Issuer == "":
		case errors.As(err, new(*url.Error)): // the other places are on the same host
			return nil, fmt.Errorf("issuer %.200q: %w", issuer, err)
		case err != nil:
			failure = err
		case server.Issuer != issuer:
			failure = fmt.Errorf("its metadata names another issuer, %.200q", server.Issuer)
		default:
			return &server, nil
		}
	}
	return nil, fmt.Errorf("issuer %.200q: %w", issuer, failure)
}

// Get reads a JSON document into v. A reply that is neither the document nor a
// passing failure is [ErrAbsent].
func Get(ctx context.Context, client *http.Client, place string, v any) error {
	req, err := http.NewRequestWithContext(ctx, http.MethodGet, place, nil)
	if err != nil {
		return err
	}
	resp, body, err := Do(client, req)
	switch {
	case errors.Is(err, errOtherOrigin): // as sites do with any path that they do not know
		return fmt.Errorf("%w at %.200q (it redirects to another origin)", ErrAbsent, place)
	case err != nil:
		return err
	case resp.StatusCode >= http.StatusInternalServerError, resp.StatusCode == http.StatusTooManyRequests:
		return fmt.Errorf("%.200q answered with status %d", place, resp.StatusCode)
	case resp.StatusCode != http.StatusOK:
		return fmt.Errorf("%w at %.200q (status %d)", ErrAbsent, place, resp.StatusCode)
	case json.Unmarshal(body, v, scan.Lenient) != nil:
		return fmt.Errorf("%w at %.200q (the reply is not the JSON document)", ErrAbsent, place)
	}
	return nil
}

// Do sends a request for JSON and returns the reply with its whole body.
func Do(client *http.Client, req *http.Request) (*http.Response, []byte, error) {
	req.Header.Set("Accept", "application/json")
	resp, err := client.Do(req)
	if err != nil {
		return nil, nil, err
	}
	defer resp.Body.Close()
	body, err := io.ReadAll(io.LimitReader(resp.Body, maxDocument+1))
	if len(body) > maxDocument {
		err = fmt.Errorf("the reply of %.200q is over the limit of %d bytes", req.URL.Redacted(), maxDocument)
	}
	return resp, body, err
}

// NewForm returns a POST of form.
func NewForm(ctx context.Context, endpoint string, form url.Values) (*http.Request, error) {
	if _, err := SecureURL(endpoint); err != nil {
		return nil, err
	}
	req, err := http.NewRequestWithContext(ctx, http.MethodPost, endpoint, strings.NewReader(form.Encode()))
	if err == nil {
		req.Header.Set("Content-Type", "application/x-www-form-urlencoded")
	}
	return req, err
}

// SetBasicAuth authenticates a client as RFC 6749 has it: both parts are form-encoded first.
func SetBasicAuth(req *http.Request, id, secret string) {
	req.SetBasicAuth(url.QueryEscape(id), url.QueryEscape(secret))
}
