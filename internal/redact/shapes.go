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

// namesCredential reports whether a header, member or variable holds a credential.
func namesCredential(name string) bool {
	ends := func(ending string) bool {
		from := len(name) - len(ending)
		return from >= 0 && name[from]|0x20 == ending[0] && strings.EqualFold(name[from:], ending)
	}
	return slices.ContainsFunc(credentialEndings, ends) && !ends("progressToken") && !ends("pageToken") && !ends("page_token")
}

func isScheme(word string) bool {
	return slices.Contains([]string{"bearer", "basic", "dpop", "token"}, strings.ToLower(word))
}

// A shape is a pattern whose last matching group is a secret.
type shape struct {
	likely  func(s string) bool // spares most text the pattern
	pattern func() *regexp.Regexp
	unless  func(secret string) bool
}

func lazily(pattern string) func() *regexp.Regexp {
	return sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(pattern) })
}

func hasURLWith(chars string) func(string) bool {
	return func(s string) bool { return strings.ContainsAny(s, chars) && strings.Contains(s, "://") }
}

// assignsCredential reports whether a credential's name stands before a colon or an equals sign.
func assignsCredential(s string) bool {
	for {
		i := strings.IndexAny(s, ":=")
		if i < 0 {
			return false
		}
		if namesCredential(strings.TrimRight(s[:i], `\"' `)) {
			return true
		}
		s = s[i+1:]
	}
}

var (
	credential = `(?:` + strings.Join(credentialEndings, "|") + `)`
	bareWord   = `[^\s"'\\,;&\[\]{}]+`
	parameter  = lazily(`[?#&;][^=&#]*=([^&#]+)`)
	address    = lazily(`://[^\s"<>]+`)
)

var shapes = []shape{
	{
		likely:  hasURLWith("@"),
		pattern: lazily(`://[^\s/?#:@"]*:([^\s/?#"]+)@|(?i:https?)://([^\s/?#:@"]+)@`),
	},
	{
		likely: assignsCredential,
		pattern: lazily(`(?i)` + strings.Join([]string{
			credential + `["']? ?[:=] ?(?:\[ ?|\[\]string\{)?(?:"((?:[^"\\]|\\.)+)|'((?:[^'\\]|\\.)+))`,
			credential + `\\" ?: ?\[?\\"([^\\]+)`, // JSON within a string
			`cookie: ?\[?([^\r\n\]"']+)`,
			// "get token: connection refused" is prose, so a colon counts only after a header's name.
			`(?:authorization|dpop|apikey|api[-_]key|password|[-_]` + credential + `): ?\[?(?:(?:bearer|basic|dpop|token) +)?(` + bareWord + `)`,
			credential + `=(?:(?:bearer|basic|dpop|token) +)?([^\s"'&]+)`,
		}, "|")),
	},
	{
		likely:  func(s string) bool { return strings.Contains(s, "earer ") || strings.Contains(s, "EARER ") },
		pattern: lazily(`(?i)bearer +([\w.~+/|:-]+=*)`),
		unless: func(word string) bool { // prose, and the parameters of a challenge
			return slices.Contains([]string{
				"token", "tokens", "auth", "authentication", "scheme",
				"realm=", "error=", "error_description=", "scope=", "resource_metadata=",
			}, strings.ToLower(strings.TrimRight(word, ".:")))
		},
	},
	{
		likely:  func(s string) bool { return strings.Contains(s, "eyJ") },
		pattern: lazily(`(eyJ[\w-]{8,}(?:\.[\w-]*){2,4})`),
	},
}

func maskShapes(level Level, s string) string {
	if isPlain(s) {
		return s
	}
	for i := range shapes {
		if sh := &shapes[i]; sh.likely(s) {
			s = hide(s, sh.pattern(), sh.unless)
		}
	}
	if level == All && hasURLWith("?#")(s) {
		s = address().ReplaceAllStringFunc(s, func(url string) string { return hide(url, parameter(), nil) })
	}
	return s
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

// hide replaces the last matching group of every match.
func hide(s string, pattern *regexp.Regexp, unless func(string) bool) string {
	var out []byte
	copied := 0
	for _, match := range pattern.FindAllStringSubmatchIndex(s, -1) {
		for match[len(match)-1] < 0 {
			match = match[:len(match)-2]
		}
		from, to := match[len(match)-2], match[len(match)-1]
		if unless == nil || !unless(s[from:to]) {
			out, copied = append(append(out, s[copied:from]...), Hidden...), to
		}
	}
	if out == nil {
		return s
	}
	return string(append(out, s[copied:]...))
}
