package oauth

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/url"
	"slices"

	"github.com/mayfly/mayfly/auth/internal/discovery"
)

// An authority is an authorization server, as the source of tokens for one resource.
type authority struct {
	Resource string           `json:"resource"` // spelt as the MCP server spells it
	Server   discovery.Server `json:"server"`
	Named    bool             `json:"named,omitzero"` // by the user, rather than by the MCP server alone

	scopes  []string // what the MCP server suggests
	dpop    bool     // the MCP server takes bound tokens
	guessed bool     // there was no metadata at all
}

// discover follows a challenge to the authority. If issuer is not "", no other will do.
func (t *Transport) discover(ctx context.Context, demand *challenge, issuer string) (*authority, error) {
	resource, err := t.findResource(ctx, demand)
	unpublished := errors.Is(err, discovery.ErrAbsent) && demand.metadataURL == ""
	_, exposed := discovery.SecureURL(discovery.Origin(t.server))
	switch {
	case exposed != nil && (err == nil || issuer != ""): // otherwise nothing says that it uses OAuth
		return nil, fmt.Errorf("the server asks for a token, which is not sent in the clear: %w", exposed)
	case unpublished: // as in revision 2025-03-26, where the server's origin is the issuer
		resource = &discovery.Resource{Resource: t.publicURL(), Issuers: []string{cmp.Or(issuer, discovery.Origin(t.server))}}
	case err != nil:
		return nil, err
	case issuer != "" && !slices.Contains(resource.Issuers, issuer):
		return nil, fmt.Errorf("the server takes tokens from %.200q, not from the expected issuer %q", resource.Issuers[0], issuer)
	}
	a := &authority{
		Resource: resource.Resource,
		Named:    issuer != "",
		scopes:   demand.scopes,
		dpop:     demand.dpop || resource.DPoPRequired || len(resource.DPoPAlgorithms) > 0,
	}
	if len(a.scopes) == 0 {
		a.scopes = union(resource.Scopes)
	}
	if issuer == "" {
		earlier, _ := t.store.binding(t.server) // a damaged one is reported where it is needed
		issuer = resource.Issuers[0]
		if slices.Contains(resource.Issuers, earlier.Issuer) && earlier.Issuer != "" {
			issuer, a.Named = earlier.Issuer, earlier.Named
		}
	}
	server, err := discovery.FindServer(ctx, t.network.client(a.Named), issuer)
	if _, insecure := discovery.SecureURL(issuer); unpublished && !a.Named && (insecure != nil || errors.Is(err, discovery.ErrAbsent)) {
		a.guessed, err = true, nil
		server = &discovery.Server{
			Issuer: issuer, PKCEMethods: []string{pkceMethod},
			AuthorizationEndpoint: issuer + "/authorize", TokenEndpoint: issuer + "/token", RegistrationEndpoint: issuer + "/register",
		}
	}
	if err != nil {
		return nil, err
	}
	a.Server = *server
	return a, nil
}

// findResource reads the server's metadata, and checks that it is about this server.
func (t *Transport) findResource(ctx context.Context, demand *challenge) (*discovery.Resource, error) {
	places := slices.Compact([]string{discovery.MetadataURL(t.server), discovery.Origin(t.server) + discovery.ResourcePath})
	if demand.metadataURL != "" {
		if u, err := discovery.WebURL(demand.metadataURL); err != nil || !discovery.SameOrigin(u, t.server) {
			if _, err := discovery.SecureURL(demand.metadataURL); err != nil {
				return nil, fmt.Errorf("the server's resource_metadata: %w", err)
			}
		}
		places = []string{demand.metadataURL}
	}
	var err error
	for _, place := range places {
		var resource discovery.Resource
		if err = discovery.Get(ctx, t.network.client(false), place, &resource); err == nil && resource.Resource == "" {
			err = fmt.Errorf("%w at %.200q", discovery.ErrAbsent, place)
		}
		if err == nil {
			return &resource, t.checkResource(&resource)
		}
		if !errors.Is(err, discovery.ErrAbsent) {
			break
		}
	}
	return nil, fmt.Errorf("the server's metadata: %w", err)
}

// checkResource keeps a server from being handed a token that is meant for another.
func (t *Transport) checkResource(resource *discovery.Resource) error {
	u, err := url.Parse(resource.Resource)
	if err != nil || !discovery.SameOrigin(u, t.server) || !discovery.Within(t.server.Path, u.Path) || u.Fragment != "" {
		return fmt.Errorf("the server's metadata is for the resource %.200q, which does not cover %s", resource.Resource, t.publicURL())
	}
	if len(resource.Issuers) == 0 {
		return errors.New("the server's metadata names no authorization server")
	}
	return nil
}
