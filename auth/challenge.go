package auth

import (
	"net/http"
	"net/url"
	"slices"
	"strings"

	"github.com/mayfly/mayfly/auth/internal/discovery"
)

const insufficientScope = "insufficient_scope"

// A refusal is a verdict against a request. Its reason is shown to the client
// and holds nothing that the client sent.
type refusal struct {
	status int
	code   string // RFC 6750's; "" when no credential was offered
	reason string
}

func invalidToken(reason string) *refusal {
	return &refusal{http.StatusUnauthorized, "invalid_token", reason}
}

func (r *refusal) Error() string { return r.reason }

// challenge returns the WWW-Authenticate header for a request to resource,
// which is "" where there is no issuer to send the client to.
func (r *refusal) challenge(resource string, scopes []string) string {
	var params []string
	add := func(name, value string) {
		if value != "" {
			params = append(params, name+`="`+value+`"`)
		}
	}
	add("error", r.code)
	if u, err := url.Parse(resource); err == nil && resource != "" {
		add("resource_metadata", discovery.MetadataURL(u))
	} else {
		add("realm", "mcp")
	}
	add("scope", strings.Join(slices.DeleteFunc(slices.Clone(scopes), func(s string) bool { return !discovery.ValidScope(s) }), " "))
	if r.code != "" {
		add("error_description", strings.NewReplacer(`"`, "'", `\`, "/").Replace(r.reason))
	}
	return "Bearer " + strings.Join(params, ", ")
}
