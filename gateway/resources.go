package gateway

import (
	"context"
	"net/url"
	"slices"

	"github.com/mayfly/mayfly/mcp"
)

// A claim is how strongly a server's lists say that a URI is its own.
type claim int

const (
	claimNone claim = iota
	claimScheme
	claimTemplate
	claimListed
)

// resourceLists are one server's resources and templates. Either is nil if it is not known.
type resourceLists struct{ resources, templates *index }

func (l resourceLists) claimOn(uri string) claim {
	switch scheme := schemeOf(uri); {
	case l.resources.find(uri) != nil, l.templates.find(uri) != nil: // completion names a template by its text
		return claimListed
	case l.templates != nil && slices.ContainsFunc(l.templates.items, func(it item) bool { return it.pattern() != nil && it.pattern().MatchString(uri) }):
		return claimTemplate
	case l.resources != nil && l.resources.schemes[scheme], l.templates != nil && l.templates.schemes[scheme]:
		return claimScheme
	}
	return claimNone
}

// locate returns the one server that a URI belongs to. It never tries one after another.
func (v *view) locate(ctx context.Context, uri string, meta mcp.RequestMeta) (*server, error) {
	claimants, best, complete := v.claimants(ctx, uri, meta, false)
	if best < claimTemplate { // the lists may have grown unannounced
		claimants, best, complete = v.claimants(ctx, uri, meta, true)
	}
	switch {
	case ctx.Err() != nil:
		return nil, context.Cause(ctx)
	case len(claimants) > 1:
		a, b := claimants[0].name, claimants[1].name
		return nil, mcp.Errorf(mcp.CodeInvalidParams, "the servers %q and %q both claim %.200q; use /mcp/%s or /mcp/%s",
			a, b, uri, url.PathEscape(a), url.PathEscape(b))
	case best < claimTemplate && !complete:
		return nil, mcp.Errorf(mcp.CodeUnavailable, "no server that is up lists %.200q, and one that is down may; use /mcp/SERVER", uri)
	case best == claimNone:
		return nil, mcp.ResourceNotFound(uri)
	}
	return claimants[0], nil
}

// claimants returns the servers with the best claim on a URI, among those that may serve it to the caller.
func (v *view) claimants(ctx context.Context, uri string, meta mcp.RequestMeta, fresh bool) (servers []*server, best claim, complete bool) {
	complete = true
	for _, a := range askAll(ctx, v, func(ctx context.Context, s *server) (resourceLists, error) {
		return resourceLists{s.routingList(ctx, listResources, meta, fresh), s.routingList(ctx, listTemplates, meta, fresh)}, nil
	}) {
		if !a.server.access(ctx).allows(kindResource, uri) {
			continue
		}
		complete = complete && a.value.resources != nil && a.value.templates != nil
		switch c := a.value.claimOn(uri); {
		case c > best:
			servers, best = []*server{a.server}, c
		case c == best && c != claimNone:
			servers = append(servers, a.server)
		}
	}
	return servers, best, complete
}

// routingList returns the caller's list, or failing that the last one seen.
func (s *server) routingList(ctx context.Context, list mcp.List, meta mcp.RequestMeta, fresh bool) *index {
	if fresh || s.backend.listsVary() {
		x, _, err := s.fetch(ctx, list, meta)
		if mcp.CodeOf(err) == mcp.CodeMethodNotFound {
			return &index{}
		}
		if err == nil {
			return x
		}
	}
	return s.known(ctx, list)
}
