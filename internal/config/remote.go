package config

import (
	"net/http"
	"regexp"
	"slices"
	"strings"
	"unicode"
)

func (r *reader) remote(s *Server, v, address *value, transport Transport) {
	r.environment(new(Server), v) // only for the variables below
	s.URL, s.Transport = r.webURL(address), transport
	for _, list := range r.all(v, "headers", "http_headers") {
		for _, header := range r.members(list) {
			if header.kind != nullKind {
				text := strings.ReplaceAll(r.literal(header), "\u00a0", " ") // as pasted from a web page
				r.setHeader(s, header, header.name, r.settled(header, r.expand(header, text, r.noteVariable)))
			}
		}
	}
	for _, header := range r.members(r.get(v, "env_http_headers")) {
		r.setHeader(s, header, header.name, r.valueOfVariable(header))
	}
	r.some(v, keys{
		"bearer_token":         func(token *value) { r.setHeader(s, token, "Authorization", "Bearer "+r.word(token)) },
		"bearer_token_env_var": func(name *value) { r.setHeader(s, name, "Authorization", "Bearer "+r.valueOfVariable(name)) },
		"forwardHeaders":       into(&s.ForwardHeaders, r.listOf(r.forwardedHeader)),
		"oauth":                into(&s.OAuth, r.oauth),
	})
}

var variableName = regexp.MustCompile(`^[A-Z_][A-Z0-9_]*$`)

// valueOfVariable reads a key that holds a variable's name.
func (r *reader) valueOfVariable(v *value) string {
	name := r.literal(v)
	value, _ := r.lookup(reference{kind: "env", name: name})
	switch {
	case value != "":
	case variableName.MatchString(name):
		r.fail(v, "the variable %s is not set; set it", name)
	default: // it may be the secret itself
		r.fail(v, "must be the name of a variable that is set, not its value")
	}
	return value
}

var headerName = regexp.MustCompile("^[-!#$%&'*+.^_`|~0-9A-Za-z]+$")

func (r *reader) setHeader(s *Server, v *value, name, text string) {
	name, text = http.CanonicalHeaderKey(name), strings.TrimSpace(text)
	switch {
	case !headerName.MatchString(name):
		r.fail(v, `is not the name of a header; write "Name": "value"`)
	case strings.ContainsFunc(text, func(c rune) bool { return unicode.IsControl(c) && c != '\t' }):
		r.fail(v, "has a line break or another control character, which a header cannot carry; remove it")
	case s.Headers[name] != nil:
		r.fail(v, "sets the header %s a second time; keep one", name)
	case s.Headers == nil:
		s.Headers = http.Header{name: {text}}
	default:
		s.Headers[name] = []string{text}
	}
	r.noteHeader(name, text)
}

func (r *reader) forwardedHeader(v *value) string {
	name := http.CanonicalHeaderKey(r.word(v))
	perHop := []string{"Accept", "Accept-Encoding", "Connection", "Host", "Keep-Alive", "Last-Event-Id", "Te", "Trailer", "Transfer-Encoding", "Upgrade"}
	switch {
	case !headerName.MatchString(name) || strings.Contains(name, "*"):
		r.fail(v, "must be the name of one header")
	case slices.Contains([]string{"Authorization", "Proxy-Authorization", "Dpop"}, name):
		r.fail(v, `a caller's own token is never passed on; use "oauth": {"grant": "token_exchange"} to act for the caller`)
	case slices.Contains(perHop, name) || strings.HasPrefix(name, "Mcp-") || strings.HasPrefix(name, "Content-"):
		r.fail(v, "%s is made afresh for each hop; remove it", name)
	}
	return name
}

// oauth reads a key that other programs have too, with members of their own.
func (r *reader) oauth(v *value) *OAuth {
	enabled := r.get(v, "enabled")
	if v.kind == boolKind {
		enabled = v
	} else if !r.is(v, objectKind) {
		return nil
	}
	if enabled != nil && !r.boolean(enabled) {
		return nil
	}
	o := &OAuth{Grant: GrantLogin}
	known := keys{
		"grant":          into(&o.Grant, oneOf(r, GrantLogin, GrantClientCredentials, GrantTokenExchange)),
		"clientId":       into(&o.ClientID, r.string),
		"clientSecret":   into(&o.ClientSecret, r.string),
		"privateKeyFile": into(&o.PrivateKeyFile, r.pemFile),
		"issuer":         into(&o.Issuer, r.webURL),
		"scopes":         into(&o.Scopes, r.scopes),
	}
	r.some(v, known)
	r.noteSecret(o.ClientSecret)
	for _, member := range v.children {
		if nearest := misspelt(member, known.names()); nearest != "" {
			r.warn(member, "is ignored; did you mean %q?", nearest)
		}
	}
	switch hasProof := o.ClientSecret != "" || o.PrivateKeyFile != ""; {
	case o.ClientSecret != "" && o.PrivateKeyFile != "":
		r.fail(v, `has both "clientSecret" and "privateKeyFile"; keep one`)
	case o.ClientID == "" && (hasProof || o.Grant != GrantLogin):
		r.fail(v, `needs a "clientId"`)
	case o.Grant == GrantClientCredentials && !hasProof:
		r.fail(v, `needs a "clientSecret" or a "privateKeyFile" for this grant`)
	}
	return o
}
