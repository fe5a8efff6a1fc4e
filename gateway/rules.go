package gateway

import (
	"net/url"
	"path"
	"slices"
	"strings"

	"github.com/mayfly/mayfly/mcp"
)

// A Rule allows or denies some callers some things. A denial beats an allowance.
// In a pattern, * stands for any text.
type Rule struct {
	Deny bool
	// A caller must match each of these lists that is not empty: Callers by
	// pattern on the subject or API key's name, the others by having one of them.
	Callers, Scopes, Groups []string
	// Servers are patterns of server names; empty for all.
	Servers []string
	// Tools, Prompts and Resources are patterns of a server's own names and
	// URIs. If all three are empty, the rule covers everything on those servers.
	Tools, Prompts, Resources []string
}

// A kind is what a request or a list's item is about.
type kind string

const (
	kindTool     kind = "tool"
	kindPrompt   kind = "prompt"
	kindResource kind = "resource"
	kindOther    kind = "method" // one that the gateway does not know
)

func kindOf(method string) kind {
	switch method {
	case mcp.MethodCallTool, mcp.MethodListTools:
		return kindTool
	case mcp.MethodGetPrompt, mcp.MethodListPrompts:
		return kindPrompt
	case mcp.MethodReadResource, mcp.MethodListResources, mcp.MethodListResourceTemplates:
		return kindResource
	}
	return kindOther
}

// A policy is the rules and scopes of one Config.
type policy struct {
	rules    []Rule
	scopes   map[string][]string
	operator *mcp.Caller
}

func newPolicy(config *Config, operator *mcp.Caller) *policy {
	return &policy{config.Rules, config.ToolScopes, operator}
}

func (p *policy) restricts() bool { return len(p.rules) > 0 }

func (p *policy) exempts(c *mcp.Caller) bool {
	return p.operator != nil && c.Issuer == p.operator.Issuer && c.Subject == p.operator.Subject
}

// An access is the rules that bear on one caller and one server.
type access struct {
	unlimited bool
	rules     []*Rule
}

func (p *policy) access(c mcp.Caller, server string) access {
	if !p.restricts() || p.exempts(&c) {
		return access{unlimited: true}
	}
	var a access
	for i := range p.rules {
		if r := &p.rules[i]; (len(r.Servers) == 0 || matchesAny(r.Servers, server)) && (len(r.Callers) == 0 || matchesAny(r.Callers, c.Subject)) &&
			holdsOne(c.Scopes, r.Scopes) && holdsOne(c.Groups, r.Groups) {
			a.rules = append(a.rules, r)
		}
	}
	return a
}

func holdsOne(held, wanted []string) bool {
	return len(wanted) == 0 || slices.ContainsFunc(wanted, func(w string) bool { return slices.Contains(held, w) })
}

// reaches reports whether anything on the server may be allowed.
func (a access) reaches() bool {
	return a.unlimited || slices.ContainsFunc(a.rules, func(r *Rule) bool { return !r.Deny }) &&
		!slices.ContainsFunc(a.rules, func(r *Rule) bool { return r.Deny && r.coversAll() })
}

// allows is the one decision behind listing, using, completing and listening.
func (a access) allows(k kind, name string) bool {
	if a.unlimited {
		return true
	}
	if k == kindResource {
		// The upstream may resolve the URI, so that must be allowed too.
		if resolved := resolveURI(name); resolved != name && !a.decide(k, resolved) {
			return false
		}
	}
	return a.decide(k, name)
}

func (a access) decide(k kind, name string) (allowed bool) {
	for _, r := range a.rules {
		switch {
		case !r.Deny:
			allowed = allowed || r.coversAll() || matchesAny(r.patterns(k), name)
		case r.coversAll(), k == kindOther: // an unknown method might reach what is denied
			return false
		case slices.ContainsFunc(r.patterns(k), func(pattern string) bool { return matches(strings.ToLower(pattern), strings.ToLower(name)) }):
			return false // some upstreams ignore case
		}
	}
	return allowed
}

func (r *Rule) coversAll() bool { return len(r.Tools)+len(r.Prompts)+len(r.Resources) == 0 }

func (r *Rule) patterns(k kind) []string {
	switch k {
	case kindTool:
		return r.Tools
	case kindPrompt:
		return r.Prompts
	case kindResource:
		return r.Resources
	}
	return nil
}

// resolveURI returns a URI as a server is likely to take it: without white
// space that parsers drop, escapes, dot segments, doubled slashes, query or fragment.
func resolveURI(uri string) string {
	uri = strings.NewReplacer("\t", "", "\n", "", "\r", "").Replace(strings.TrimSpace(uri))
	if end := strings.IndexAny(uri, "?#"); end >= 0 {
		uri = uri[:end]
	}
	scheme, rest, _ := strings.Cut(uri, ":")
	var decoded strings.Builder
	for i := 0; i < len(rest); i++ { // one escape at a time, so that a broken one hides no other
		if c, err := url.PathUnescape(rest[i:min(i+3, len(rest))]); rest[i] == '%' && err == nil {
			decoded.WriteString(c)
			i += 2
		} else {
			decoded.WriteByte(rest[i])
		}
	}
	rest = strings.ReplaceAll(decoded.String(), `\`, "/")
	start := scheme + ":"
	if strings.EqualFold(scheme, "file") {
		start, rest = "file://", "/"+strings.TrimPrefix(rest, "//localhost/")
	} else if after, hierarchical := strings.CutPrefix(rest, "//"); hierarchical {
		start, rest = start+"//", after
	}
	switch cleaned := path.Clean(rest); {
	case rest == "":
		return uri
	case strings.HasSuffix(rest, "/") && cleaned != "/":
		return start + cleaned + "/"
	default:
		return start + cleaned
	}
}

// scopesFor returns the scopes that calling a tool takes.
func (p *policy) scopesFor(own, joined string) (scopes []string) {
	for pattern, needed := range p.scopes {
		if matches(pattern, own) || matches(pattern, joined) {
			scopes = append(scopes, needed...)
		}
	}
	slices.Sort(scopes)
	return slices.Compact(scopes)
}

func matchesAny(patterns []string, text string) bool {
	return slices.ContainsFunc(patterns, func(pattern string) bool { return matches(pattern, text) })
}

// matches reports whether text fits a pattern in which * is any text, slashes included.
func matches(pattern, text string) bool {
	head, pattern, wild := strings.Cut(pattern, "*")
	if !wild {
		return text == head
	}
	text, fits := strings.CutPrefix(text, head)
	for fits {
		var part string
		if part, pattern, wild = strings.Cut(pattern, "*"); !wild {
			return strings.HasSuffix(text, part)
		}
		_, text, fits = strings.Cut(text, part)
	}
	return false
}
