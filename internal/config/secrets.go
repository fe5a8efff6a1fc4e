package config

import (
	"net/url"
	"regexp"
	"slices"
	"strings"
)

// tokenLength is the least at which a value of no telling name is taken for a key.
const tokenLength = 12

var (
	secretName = regexp.MustCompile(`(?i)(token|secret|passw(or)?d|passphrase|credential|authorization|cookie|signature|key|` +
		`(^|[_-])(pass|pw|pat|auth|sig|dsn|jwt)|[_-]pwd)s?($|[_-])`)
	publicName = regexp.MustCompile(`(?i)[_-](file|path|dir|id|limit|type|mode)$|max[_-]|` +
		`^(path|home|pwd|user|username|logname|shell|term|lang|lc_\w+|tz|tmpdir|temp|tmp|userprofile|(local)?appdata)$`)
	secretValue = regexp.MustCompile(`^(sk[-_]|rk_|gh[pousr]_|github_pat_|glpat-|xox[a-z]-|xapp-|AKIA|AIza|hf_|ntn_|eyJ|-----BEGIN )[^\n]{8}`)
	// dullValue is too common in logs to mask merely because it came from a variable.
	dullValue = regexp.MustCompile(`(?i)^(true|false|\d{1,5}|trace|debug|info|warn|warning|error|localhost|127\.0\.0\.1)$`)
	anyURL    = regexp.MustCompile(`[A-Za-z][\w+.-]*://[^\s,]+`)
	password  = regexp.MustCompile(`\b(?i:password|pwd)=([^;&\s]+)`)
)

// publicHeaders are those whose values any log may show.
var publicHeaders = []string{"Accept", "Accept-Encoding", "Accept-Language", "Content-Type", "User-Agent", "Mcp-Protocol-Version"}

func looksSecret(name string) bool {
	return secretName.MatchString(name) && !publicName.MatchString(name)
}

func (r *reader) noteSecret(value string) {
	if value = strings.TrimSpace(value); value != "" {
		r.secrets[value] = true
	}
}

// secret reads a value that is one.
func (r *reader) secret(v *value) string {
	text := r.word(v)
	r.noteSecret(text)
	return text
}

// noteVariable notes the value of a variable that went into an env or a header.
func (r *reader) noteVariable(name, value string) {
	if !publicName.MatchString(name) && !dullValue.MatchString(value) {
		r.noteSecret(value)
	}
}

// noteNamed notes whatever looks like a credential in a variable, option or parameter.
func (r *reader) noteNamed(name, value string) {
	if looksSecret(name) && !dullValue.MatchString(value) || secretValue.MatchString(value) {
		r.noteCredential(value)
	}
	for _, match := range password.FindAllStringSubmatch(value, -1) {
		r.noteSecret(match[1])
	}
	for _, address := range anyURL.FindAllString(value, -1) {
		r.noteURL(address)
	}
}

// noteCredential notes a value such as "Bearer abc", and the token by itself.
func (r *reader) noteCredential(value string) {
	r.noteSecret(value)
	if words := strings.Fields(value); len(words) == 2 {
		r.noteSecret(words[1])
	}
}

func (r *reader) noteHeader(name, value string) {
	if !slices.Contains(publicHeaders, name) && (looksSecret(name) || !dullValue.MatchString(value)) {
		r.noteCredential(value)
	}
}

// noteArgs looks at --token=abc, at --token abc and at "Authorization: abc".
func (r *reader) noteArgs(args []string) {
	option := ""
	for _, arg := range args {
		if i := strings.IndexAny(arg, "=:"); i > 0 && !strings.HasPrefix(arg[i:], "://") {
			r.noteNamed(arg[:i], strings.TrimSpace(arg[i+1:]))
		}
		if strings.HasPrefix(arg, "-") && !strings.Contains(arg, "=") {
			option = arg
			continue
		}
		r.noteNamed(option, arg)
		option = ""
	}
}

// noteURL notes a URL's password, or its user if that is all there is, and its telling parameters.
func (r *reader) noteURL(address string) {
	_, rest, _ := strings.Cut(address, "://")
	rest, query, _ := strings.Cut(rest, "?")
	authority, _, _ := strings.Cut(rest, "/")
	if at := strings.LastIndexByte(authority, '@'); at >= 0 {
		user, pass, hasPassword := strings.Cut(authority[:at], ":")
		if !hasPassword {
			pass = user
		}
		r.noteEscaped(pass)
	}
	for parameter := range strings.SplitSeq(query, "&") {
		if name, value, _ := strings.Cut(parameter, "="); looksSecret(name) || secretValue.MatchString(value) {
			r.noteEscaped(value)
		}
	}
}

func (r *reader) noteEscaped(value string) {
	r.noteSecret(value)
	if plain, err := url.PathUnescape(value); err == nil {
		r.noteSecret(plain)
	}
}
