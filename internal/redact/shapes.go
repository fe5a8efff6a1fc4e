package redact

import (
	"regexp"
	"slices"
	"strings"
	"sync"
)

// credentialEndings are how the names of credentials end, in lower case.
var credentialEndings = []string{
	"authorization", "cookie", "dpop", "password", "passwd", "passphrase", "secret", "token", "assertion",
	"apikey", "api-key", "api_key", "access_key", "access-key", "accesskey", "secret_key", "secret-key", "secretkey",
	"private_key", "private-key", "privatekey", "code_verifier",
}

// endsIn reports whether s ends, in any case, in a word that begins with a small letter.
func endsIn(s, word string) bool {
	from := len(s) - len(word)
	return from >= 0 && s[from]|0x20 == word[0] && strings.EqualFold(s[from:], word)
}

// namesCredential reports whether a header, member or variable holds a credential.
func namesCredential(name string) bool {
	for _, ending := range credentialEndings {
		if endsIn(name, ending) {
			return !endsIn(name, "progressToken") && !endsIn(name, "pageToken") && !endsIn(name, "page_token")
		}
	}
	return false
}

func isScheme(word string) bool {
	return slices.Contains([]string{"bearer", "basic", "dpop", "token"}, strings.ToLower(word))
}

// A shape is a pattern in which the group that matches, if any does, is a secret.
type shape func() *regexp.Regexp

// anchored returns a shape that is compiled when it is first needed. Shapes are
// tried only where [shapeAt] says, since searching with them is a hundred times slower.
func anchored(pattern string) shape {
	return sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(`^(?i:` + pattern + `)`) })
}

const (
	// quoted is a string, perhaps in a list, or within another JSON string.
	quoted = ` ?(?:\[ ?|\[\]string\{)?(?:"((?:[^"\\]|\\.)+)|'((?:[^'\\]|\\.)+)|\\"([^\\]+))`
	scheme = `(?:(?:(?:bearer|basic|dpop|token) +)+)`
	word   = `[^\s"'\\,;\[\]{}]+`
)

var (
	webUser       = anchored(`://(?:[^\s/?#:@"]*:([^\s/?#"]+)|([^\s/?#:@"]+))@`)
	urlPassword   = anchored(`://[^\s/?#:@"]*:([^\s/?#"]+)@`)
	variable      = anchored(`=(?:` + quoted + `|` + scheme + `?([^\s"'&]+))`)
	quotedMember  = anchored(`:` + quoted)
	header        = anchored(`:(?:` + quoted + `| ?\[?` + scheme + `?(` + word + `))`)
	authorization = anchored(`:(?:` + quoted + `| ?\[?(?:` + scheme + `(` + word + `)|(` + word + `(?: ` + word + `)?)))`)
	cookie        = anchored(`:(?:` + quoted + `| ?\[?([^\r\n\]"']+))`)
	// The first choice is prose, or the parameters of a challenge.
	bearer    = anchored(`(?:bearer +)+(?:(?:tokens?|auth|authentication|scheme)[.,:;]?(?:[\s"'\\)]|$)|(?:realm|error|error_description|scope|resource_metadata)=|([\w.~+/|:-]+=*))`)
	jwt       = anchored(`(eyJ[\w-]{8,}(?:\.[\w-]*){2,4})|[\w-]+`)
	parameter = anchored(`[?#&;][^\s"<>=&#?;]*=([^\s"<>&#]+)`)
)

// shapeAt returns the shape of the credential that may begin at s[i], or nil.
func shapeAt(s string, i int) shape {
	switch before, rest := s[:i], s[i:]; rest[0] {
	case 'b', 'B':
		if len(rest) > len("bearer ") && strings.EqualFold(rest[:len("bearer ")], "bearer ") {
			return bearer
		}
	case 'e':
		if strings.HasPrefix(rest, "eyJ") {
			return jwt
		}
	case ':', '=':
		switch isURL := strings.HasPrefix(rest, "://"); {
		case isURL && (endsIn(before, "https") || endsIn(before, "http")):
			return webUser
		case isURL:
			return urlPassword
		}
		if name := strings.TrimRight(before, `\"' `); namesCredential(name) {
			return valueShape(name, rest[0])
		}
	}
	return nil
}

func valueShape(name string, separator byte) shape {
	lastWord := name[strings.LastIndexAny(name, " \t\n:=")+1:]
	switch {
	case separator == '=':
		return variable
	case endsIn(name, "authorization"):
		return authorization
	case endsIn(name, "cookie"):
		return cookie
	case lastWord == "token" || lastWord == "secret" || lastWord == "assertion":
		return quotedMember // "get token: connection refused" is prose
	}
	return header
}

func maskCredentials(s string) string {
	if isPlain(s) {
		return s
	}
	return hide(s, func(i int) shape { return shapeAt(s, i) })
}

// isPlain reports that s lacks the punctuation that every shape has.
func isPlain(s string) bool {
	for i := range len(s) {
		if c := s[i]; c == ' ' || c == ':' || c == '=' || c == '.' {
			return false
		}
	}
	return true
}

// maskParameters hides the values in the queries and fragments of URLs.
func maskParameters(s string) string {
	if !strings.Contains(s, "://") {
		return s
	}
	inURL := false
	return hide(s, func(i int) shape {
		switch s[i] {
		case ':':
			inURL = inURL || strings.HasPrefix(s[i:], "://")
		case ' ', '\t', '\r', '\n', '"', '<', '>':
			inURL = false
		case '?', '#', '&', ';':
			if inURL {
				return parameter
			}
		}
		return nil
	})
}

// hide walks s, and tries at each place the shape that at returns for it.
func hide(s string, at func(i int) shape) string {
	var out []byte
	copied := 0
	for i := 0; i < len(s); i++ {
		pattern := at(i)
		if pattern == nil {
			continue
		}
		match := pattern().FindStringSubmatchIndex(s[i:])
		if match == nil {
			continue
		}
		for group := range slices.Chunk(match[2:], 2) {
			if group[0] >= 0 {
				out, copied = append(append(out, s[copied:i+group[0]]...), Hidden...), i+group[1]
			}
		}
		i += match[1] - 1
	}
	if out == nil {
		return s
	}
	return string(append(out, s[copied:]...))
}
