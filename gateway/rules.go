package gateway

import (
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
	if k == kindResource && a.namesResources() {
		// The upstream may resolve the URI, so that must be allowed too.
		resolved, climbs := resolveURI(name)
		if climbs || !a.grants(k, resolved, unescape) || a.denies(k, resolved, unescape) || a.denies(k, bareURI(name), unescape) {
			return false
		}
	}
	return a.grants(k, name, asWritten) && !a.denies(k, name, asWritten)
}

func (a access) namesResources() bool {
	return slices.ContainsFunc(a.rules, func(r *Rule) bool { return len(r.Resources) > 0 })
}

func asWritten(pattern string) string { return pattern }

func (a access) grants(k kind, name string, read func(pattern string) string) bool {
	fits := func(pattern string) bool { return matches(read(pattern), name) }
	return slices.ContainsFunc(a.rules, func(r *Rule) bool { return !r.Deny && (r.coversAll() || slices.ContainsFunc(r.patterns(k), fits)) })
}

func (a access) denies(k kind, name string, read func(pattern string) string) bool {
	fits := func(pattern string) bool { return matchesAnyCase(read(pattern), name) }
	return slices.ContainsFunc(a.rules, func(r *Rule) bool {
		// An unknown method might reach what is denied.
		return r.Deny && (r.coversAll() || k == kindOther || slices.ContainsFunc(r.patterns(k), fits))
	})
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

// scopesFor returns the scopes that calling a tool takes.
func (p *policy) scopesFor(own, joined string) (scopes []string) {
	for pattern, needed := range p.scopes {
		if matchesAnyCase(pattern, own) || matchesAnyCase(pattern, joined) {
			scopes = append(scopes, needed...)
		}
	}
	slices.Sort(scopes)
	return slices.Compact(scopes)
}

func matchesAny(patterns []string, text string) bool {
	return slices.ContainsFunc(patterns, func(pattern string) bool { return matches(pattern, text) })
}

// matchesAnyCase is for patterns that restrict, since some upstreams ignore case.
func matchesAnyCase(pattern, text string) bool {
	return matches(strings.ToLower(pattern), strings.ToLower(text))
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
