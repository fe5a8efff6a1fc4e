package redact

import (
	"net/url"
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/mayfly/mayfly/internal/scan"
)

const (
	headSize = 4  // of the shortest secret; secrets are indexed by this many bytes
	partSize = 16 // of the shortest line that is a secret without the lines around it
)

// An index finds secrets in one pass, however many there are.
type index struct {
	maybe  [1 << 10]uint64 // a bit for the hash of every head
	byHead map[string][]string
}

func newIndex(secrets []string) *index {
	x := &index{byHead: map[string][]string{}}
	for _, secret := range secrets {
		for _, part := range parts(secret) {
			if len(part) >= headSize {
				x.add(spellings(part))
			}
		}
	}
	return x
}

func (x *index) add(forms []string) {
	for _, form := range forms {
		if len(form) < headSize {
			continue
		}
		if head := form[:headSize]; !slices.Contains(x.byHead[head], form) {
			x.byHead[head] = append(x.byHead[head], form)
			x.maybe[hash(head)/64] |= 1 << (hash(head) % 64)
		}
	}
}

func hash(s string) uint32 {
	return (uint32(s[0]) | uint32(s[1])<<8 | uint32(s[2])<<16 | uint32(s[3])<<24) * 2654435761 >> 16
}

// parts returns a secret and the pieces of it that get printed alone: the
// token of a header's value, and the lines of a key file.
func parts(secret string) []string {
	secret = strings.TrimSpace(secret)
	all := []string{secret}
	if scheme, token, ok := strings.Cut(secret, " "); ok && isScheme(scheme) {
		all = append(all, strings.TrimSpace(token))
	}
	for line := range strings.Lines(secret) {
		if line = strings.TrimSpace(line); len(line) >= partSize && line != secret {
			all = append(all, line)
		}
	}
	return all
}

// spellings returns s as the common encoders write it.
func spellings(s string) []string {
	inner := func(quoted string) string { return quoted[1 : len(quoted)-1] }
	plain := inner(string(scan.AppendQuote(nil, s)))
	forHTML, _ := json.Marshal(s, scan.Lenient, jsontext.EscapeForHTML(true)) // a string always encodes
	query := url.QueryEscape(s)
	percent := strings.ReplaceAll(query, "+", "%20")
	return []string{
		s, plain, inner(string(forHTML)), inner(strconv.Quote(s)), inner(strconv.Quote(plain)),
		strings.ReplaceAll(plain, "/", `\/`),
		escape(plain, func(r rune) bool { return r >= utf8.RuneSelf }),
		query, percent, url.PathEscape(s), url.User(s).String(),
		strings.ReplaceAll(percent, "%2F", "/"),                                                          // Python's quote
		strings.NewReplacer("%21", "!", "%27", "'", "%28", "(", "%29", ")", "%2A", "*").Replace(percent), // encodeURIComponent
	}
}

// mask hides every byte that belongs to a secret, also where secrets overlap.
func (x *index) mask(s string) string {
	if x == nil {
		return s
	}
	var out []byte
	hiddenTo := 0
	for i := 0; i+headSize <= len(s); i++ {
		head := s[i : i+headSize]
		if h := hash(head); x.maybe[h/64]&(1<<(h%64)) == 0 {
			continue
		}
		for _, secret := range x.byHead[head] {
			if !strings.HasPrefix(s[i:], secret) {
				continue
			}
			if i >= hiddenTo {
				out = append(append(out, s[hiddenTo:i]...), Hidden...)
			}
			hiddenTo = max(hiddenTo, i+len(secret))
		}
	}
	if out == nil {
		return s
	}
	return string(append(out, s[hiddenTo:]...))
}
