package oauth

import (
	"net/http"
	"slices"
	"strings"

	"github.com/mayfly/mayfly/auth/internal/discovery"
)

const (
	insufficientScope = "insufficient_scope"
	useNonce          = "use_dpop_nonce"
	maxScopes         = 256
)

// A challenge is what a server's Bearer and DPoP challenges say between them.
type challenge struct {
	code        string
	metadataURL string
	scopes      []string
	dpop        bool // DPoP is one of the schemes
}

// challengeOf returns what a reply demands, or nil if it is not about the token.
func challengeOf(resp *http.Response) *challenge {
	if resp.StatusCode != http.StatusUnauthorized && resp.StatusCode != http.StatusForbidden {
		return nil
	}
	c := parseChallenge(strings.Join(resp.Header.Values("WWW-Authenticate"), ","))
	if resp.StatusCode == http.StatusForbidden && c.code != insufficientScope {
		return nil
	}
	return c
}

// parseChallenge reads a WWW-Authenticate header (RFC 9110, section 11.6.1).
// It also takes unquoted URLs, and parameters apart by spaces only.
func parseChallenge(header string) *challenge {
	c, ours := &challenge{}, false
	for {
		header = strings.TrimLeft(header, " \t,=")
		if header == "" {
			return c
		}
		var name, value string
		name, header = cutBefore(header, " \t,=")
		rest, isParam := strings.CutPrefix(strings.TrimLeft(header, " \t"), "=")
		if name = strings.ToLower(name); !isParam {
			ours = name == "bearer" || name == "dpop"
			c.dpop = c.dpop || name == "dpop"
			continue
		}
		switch value, header = cutValue(strings.TrimLeft(rest, " \t")); {
		case !ours:
		case name == "error" && (c.code == "" || value == useNonce):
			c.code = value
		case name == "resource_metadata" && c.metadataURL == "":
			c.metadataURL = value
		case name == "scope":
			c.scopes = union(c.scopes, strings.Fields(value))
		}
	}
}

func cutBefore(s, stops string) (before, rest string) {
	if i := strings.IndexAny(s, stops); i >= 0 {
		return s[:i], s[i:]
	}
	return s, ""
}

func cutValue(s string) (value, rest string) {
	if !strings.HasPrefix(s, `"`) {
		return cutBefore(s, " \t,")
	}
	var text []byte
	for i := 1; i < len(s); i++ {
		if s[i] == '"' {
			return string(text), s[i+1:]
		}
		if s[i] == '\\' && i+1 < len(s) {
			i++
		}
		text = append(text, s[i])
	}
	return string(text), ""
}

// union returns the well-formed scopes of lists, each once.
func union(lists ...[]string) []string {
	var all []string
	for _, scope := range slices.Concat(lists...) {
		if len(all) < maxScopes && discovery.ValidScope(scope) && !slices.Contains(all, scope) {
			all = append(all, scope)
		}
	}
	return all
}

func includes(scopes, wanted []string) bool { return len(union(scopes, wanted)) == len(union(scopes)) }
