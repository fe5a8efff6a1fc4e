package redact

import (
	"fmt"
	"strings"
	"unicode"
	"unicode/utf16"
	"unicode/utf8"
)

// Terminal returns s with nothing that a terminal would act on, except line
// feeds and tabs. CRLF becomes LF, invalid UTF-8 becomes U+FFFD, and other
// control characters and those that reorder text are spelt out, as in \u001b.
// That is JSON's spelling, so JSON keeps its meaning.
func Terminal(s string) string {
	if IsPrintable(s) {
		return s
	}
	return escape(strings.ReplaceAll(s, "\r\n", "\n"), func(r rune) bool {
		return r != '\n' && r != '\t' && unicode.In(r, unicode.Cc, unicode.Bidi_Control, unicode.Zl, unicode.Zp)
	})
}

// IsPrintable reports whether text is lines of printable ASCII, which [Terminal] leaves alone.
func IsPrintable[T string | []byte](text T) bool {
	for i := range len(text) {
		if c := text[i]; (c < ' ' || c > '~') && c != '\n' {
			return false
		}
	}
	return true
}

// escape writes the chosen characters as JSON escapes.
func escape(s string, chosen func(rune) bool) string {
	out := make([]byte, 0, len(s))
	for _, r := range s {
		if !chosen(r) {
			out = utf8.AppendRune(out, r)
			continue
		}
		for _, unit := range utf16.AppendRune(nil, r) {
			out = fmt.Appendf(out, `\u%04x`, unit)
		}
	}
	return string(out)
}
