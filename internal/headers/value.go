// Package headers mirrors parts of a request into HTTP headers, and checks
// that headers and body agree.
package headers

import (
	"encoding/base64"
	"errors"
	"strings"
)

// The protocol's headers, spelt as net/http keys them.
const (
	Version     = "Mcp-Protocol-Version"
	Method      = "Mcp-Method"
	Name        = "Mcp-Name"
	ParamPrefix = "Mcp-Param-"
)

const base64Open, base64Close = "=?base64?", "?="

// Encode returns s as a header value: itself if that is safe, else in base64 form.
func Encode(s string) string {
	if _, wrapped := unwrap(s); !wrapped && printable(s) && strings.Trim(s, " ") == s && !strings.Contains(s, "\t") {
		return s
	}
	return base64Open + base64.StdEncoding.EncodeToString([]byte(s)) + base64Close
}

// Decode reverses Encode.
func Decode(value string) (string, error) {
	if !printable(value) {
		return "", errors.New("has characters that need the base64 form")
	}
	inner, wrapped := unwrap(value)
	if !wrapped {
		return value, nil
	}
	decoded, err := base64.StdEncoding.Strict().DecodeString(inner)
	if err != nil {
		return "", errors.New("is not valid base64")
	}
	return string(decoded), nil
}

func unwrap(value string) (inner string, wrapped bool) {
	if !strings.HasPrefix(value, base64Open) || !strings.HasSuffix(value, base64Close) {
		return "", false
	}
	return strings.TrimSuffix(value[len(base64Open):], base64Close), true
}

func printable(s string) bool {
	return !strings.ContainsFunc(s, func(r rune) bool { return (r < ' ' && r != '\t') || r > '~' })
}
