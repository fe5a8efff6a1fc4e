package auth

import (
	"net/http"
	"net/url"
	"strings"

	"github.com/go-json-experiment/json"

	"github.com/mayfly/mayfly/auth/internal/discovery"
)

// MetadataPath is where clients look for protected-resource metadata, with an
// endpoint's path after it or without.
const MetadataPath = discovery.ResourcePath

// Metadata returns the handler for MetadataPath and all paths below it. Each
// endpoint's document names that endpoint as its resource, since clients
// compare it with the URL that they dial. Without an issuer it answers 404.
func (g *Guard) Metadata() http.Handler { return http.HandlerFunc(g.serveMetadata) }

func (g *Guard) serveMetadata(w http.ResponseWriter, r *http.Request) {
	path := strings.TrimPrefix(r.URL.EscapedPath(), MetadataPath)
	if path == "" || path == "/" {
		path = g.site.path
	}
	if g.tokens == nil || !discovery.Within(path, g.site.path) {
		http.NotFound(w, r)
		return
	}
	w.Header().Set("Access-Control-Allow-Origin", "*") // the document is public, and browsers' clients need it
	switch r.Method {
	case http.MethodGet, http.MethodHead:
		w.Header().Set("Content-Type", "application/json")
		w.Header().Set("Cache-Control", "max-age=300")
		_ = json.MarshalWrite(w, discovery.Resource{ // only the write can fail
			Resource:      g.site.origin + path,
			Issuers:       []string{g.tokens.issuer.name},
			Scopes:        union(g.offered, g.required),
			BearerMethods: []string{"header"},
		})
	case http.MethodOptions:
		w.Header().Set("Access-Control-Allow-Headers", "*")
		w.WriteHeader(http.StatusNoContent)
	default:
		w.Header().Set("Allow", "GET, HEAD, OPTIONS")
		http.Error(w, "method not allowed", http.StatusMethodNotAllowed)
	}
}

// A site is the public URL, under which every endpoint is a resource.
type site struct {
	origin string
	path   string // escaped, without a trailing slash
}

func newSite(publicURL string) site {
	u, _ := url.Parse(publicURL) // checked with the options
	return site{discovery.Origin(u), strings.TrimSuffix(u.EscapedPath(), "/")}
}

// resource returns the public URL of the endpoint that a request arrived at.
// It puts back whatever part of the site's path a proxy took off. The Host
// header has no say, since the client chooses it.
func (s site) resource(request *url.URL) string {
	if s.origin == "" {
		return ""
	}
	path := strings.TrimSuffix(request.EscapedPath(), "/")
	if strings.Contains(request.Path, "/..") {
		path = "" // whichever endpoint this reaches, only a token for all of them will do
	}
	for i := range len(s.path) {
		if s.path[i] == '/' && discovery.Within(path, s.path[i:]) {
			return s.origin + s.path[:i] + path
		}
	}
	return s.origin + s.path + path
}

// covers reports whether a token for audience is good at resource.
func (s site) covers(audience, resource string) bool {
	n := len(s.origin)
	return len(audience) >= n && strings.EqualFold(audience[:n], s.origin) &&
		discovery.Within(audience[n:], s.path) && discovery.Within(resource[n:], audience[n:])
}
