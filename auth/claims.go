package auth

import (
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/mayfly/mayfly/internal/scan"
	"github.com/mayfly/mayfly/mcp"
)

// claims is the payload of a JWT, or the result of introspection.
type claims mcp.Object

// find returns the claim of that very name, or else at that path of names
// apart by dots. A null is as good as absent.
func (c claims) find(path string) mcp.Raw {
	if value := mcp.Object(c).Get(path); value != nil && value.Kind() != 'n' {
		return value
	}
	for _, m := range c {
		if rest, ok := strings.CutPrefix(path, m.Name); ok && strings.HasPrefix(rest, ".") {
			inner, _ := mcp.ParseObject(m.Value)
			if value := claims(inner).find(rest[1:]); value != nil {
				return value
			}
		}
	}
	return nil
}

// text returns a claim that is a string or a number, and otherwise "".
func (c claims) text(path string) string { return claimText(c.find(path)) }

func claimText(value mcp.Raw) string {
	if value.Kind() == '0' {
		return string(value)
	}
	// Mending broken Unicode could make one name of two.
	if s, ok := scan.Name(value); ok {
		return s
	}
	return ""
}

// list returns a claim that is an array of texts, or just one.
func (c claims) list(path string) []string {
	values := []mcp.Raw{c.find(path)}
	if values[0].Kind() == '[' {
		values, _ = scan.Elements(values[0]) // it was checked with the whole object
	}
	var texts []string
	for _, value := range values {
		if s := claimText(value); s != "" {
			texts = append(texts, s)
		}
	}
	return slices.Clip(texts)
}

// words returns a claim that is a list, or one text apart by spaces.
func (c claims) words(path string) []string { return strings.Fields(strings.Join(c.list(path), " ")) }

// time returns a claim in seconds since 1970, or the zero Time if it is absent.
func (c claims) time(name string) (t time.Time, ok bool) {
	value := c.find(name)
	if value == nil {
		return time.Time{}, true
	}
	seconds, err := strconv.ParseFloat(string(value), 64)
	return time.UnixMilli(int64(min(max(seconds, 0), 1e12) * 1000)), err == nil
}

// declaresOtherUse reports an ID or refresh token, in the words of Keycloak,
// Cognito and introspection endpoints.
func (c claims) declaresOtherUse() bool {
	return slices.ContainsFunc([]string{"typ", "token_use", "token_type"}, func(name string) bool {
		use := strings.TrimSuffix(strings.ToLower(c.text(name)), "_token")
		return use == "id" || use == "refresh" || use == "offline" || use == "logout"
	})
}
