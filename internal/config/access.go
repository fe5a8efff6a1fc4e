package config

import (
	"regexp"
	"slices"
	"strings"

	"github.com/mayfly/mayfly/internal/spelling"
)

func (r *reader) auth(v *value) *Auth {
	a := new(Auth)
	r.only(v, keys{
		"issuer":         into(&a.Issuer, r.webURL),
		"audiences":      into(&a.Audiences, r.words),
		"scopes":         into(&a.Scopes, r.scopes),
		"requiredScopes": into(&a.RequiredScopes, r.someScopes),
		"toolScopes":     into(&a.ToolScopes, r.toolScopes),
		"identityClaim":  into(&a.IdentityClaim, r.word),
		"groupsClaim":    into(&a.GroupsClaim, r.word),
		"introspection":  into(&a.Introspection, r.introspection),
		"apiKeys":        into(&a.APIKeys, r.apiKeys),
	})
	if a.Issuer != "" {
		return a
	}
	if len(a.APIKeys) == 0 {
		r.fail(v, `needs an "issuer", "apiKeys" or both`)
	}
	for _, member := range r.all(v, "audiences", "identityClaim", "groupsClaim", "introspection") {
		r.fail(member, `is for tokens, so it needs an "issuer"`)
	}
	return a
}

// someScopes are scopes that guard something, so an empty variable must not pass for none.
func (r *reader) someScopes(v *value) []string {
	r.words(v)
	return r.scopes(v)
}

func (r *reader) toolScopes(v *value) map[string][]string {
	scopes := map[string][]string{}
	for _, member := range r.members(v) {
		scopes[member.name] = r.someScopes(member)
	}
	return scopes
}

func (r *reader) introspection(v *value) *Introspection {
	i := new(Introspection)
	r.only(v, keys{
		"url":          into(&i.URL, r.webURL),
		"clientId":     into(&i.ClientID, r.word),
		"clientSecret": into(&i.ClientSecret, r.secret),
	})
	if i.ClientID == "" {
		r.fail(v, `needs a "clientId"`)
	}
	return i
}

func (r *reader) apiKeys(v *value) map[string]string {
	byName, owners := map[string]string{}, map[string]string{}
	for _, member := range r.members(v) {
		key := r.secret(member)
		if owner, taken := owners[key]; taken {
			r.fail(member, "is the same key as that of %.80q; give each caller its own", owner)
		}
		if member.name == "" {
			r.fail(member, "give the key's caller a name")
		}
		byName[member.name], owners[key] = key, member.name
	}
	return byName
}

func (r *reader) rules(v *value) (rules []Rule) {
	if r.is(v, listKind) {
		for _, item := range v.children {
			rules = append(rules, r.rule(item))
		}
	}
	return rules
}

func (r *reader) isRule(v *value) bool {
	for _, effect := range r.all(v, "allow", "deny") {
		if r.all(effect, "servers", "tools", "prompts", "resources") != nil {
			return true
		}
	}
	return false
}

func (r *reader) rule(v *value) (rule Rule) {
	effect := func(v *value) {
		rule.Deny = v.name == "deny"
		r.noNulls(v)
		r.only(v, keys{
			"servers":   into(&rule.Servers, r.patterns),
			"tools":     into(&rule.Tools, r.patterns),
			"prompts":   into(&rule.Prompts, r.patterns),
			"resources": into(&rule.Resources, r.patterns),
		})
		if len(v.children) == 0 {
			r.fail(v, `names nothing; for everything, write {"servers": ["*"]}`)
		}
		r.checkServers(v)
		r.checkOwnNames(v, &rule)
	}
	r.noNulls(v)
	r.only(v, keys{
		"allow":   effect,
		"deny":    effect,
		"callers": into(&rule.Callers, r.patterns),
		"scopes":  into(&rule.Scopes, r.patterns),
		"groups":  into(&rule.Groups, r.patterns),
	})
	if len(r.all(v, "allow", "deny")) != 1 {
		r.fail(v, `needs either "allow" or "deny"`)
	}
	return rule
}

// checkServers finds the names of servers that the file does not have. A
// misspelt one in a denial would leave open what it was meant to close.
func (r *reader) checkServers(effect *value) {
	for _, item := range r.items(r.get(effect, "servers")) {
		name := r.word(item)
		if strings.Contains(name, "*") || slices.Contains(r.listed, name) {
			continue
		}
		if nearest := spelling.Nearest(name, r.listed); nearest != "" && effect.name == "deny" {
			r.fail(item, "names no server of this file, so it denies nothing; did you mean %q?", nearest)
		}
		r.warn(item, "names no server of this file")
	}
}

// hashedPrefix ends the part of a joined name that stands for a server with an awkward name.
var hashedPrefix = regexp.MustCompile(`(?:^|_)[0-9a-f]{8}$`)

// checkOwnNames refuses SERVER__NAME, which is what clients see but no rule ever matches.
// Under other "servers" it may be the own name of a tool of another gateway.
func (r *reader) checkOwnNames(effect *value, rule *Rule) {
	for _, list := range r.all(effect, "tools", "prompts") {
		for _, item := range r.items(list) {
			server, _, joined := strings.Cut(r.word(item), "__")
			everywhere := rule.Servers == nil || slices.Contains(rule.Servers, "*")
			if joined && (slices.Contains(r.listed, server) || hashedPrefix.MatchString(server)) && (everywhere || slices.Contains(rule.Servers, server)) {
				r.fail(item, `is a joined name, but rules match a server's own; write {"servers": ["SERVER"], %q: ["NAME"]}`, list.name)
			}
		}
	}
}

// A missing list puts no limit on a rule, so an empty or null one could mean all or none.
const emptyInRule = "is empty, which could mean all or none; fill it in, or remove it or the rule"

func (r *reader) patterns(v *value) []string {
	list := r.words(v)
	if len(list) == 0 {
		r.fail(v, emptyInRule)
	}
	return list
}

func (r *reader) noNulls(v *value) {
	for _, member := range r.members(v) {
		if member.kind == nullKind {
			r.fail(member, emptyInRule)
		}
	}
}
