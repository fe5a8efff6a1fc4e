// Package fileuri holds the checks that the protocol asks for on file URIs.
package fileuri

import (
	"net/url"
	"slices"
	"strings"
)

// Is reports whether a URI, or a template of one, has the scheme file.
func Is(uri string) bool {
	scheme, _, found := strings.Cut(uri, ":")
	return found && strings.EqualFold(scheme, "file")
}

// Climbs reports whether a decoded path has a ".." segment, on any system.
func Climbs(path string) bool {
	return slices.Contains(strings.FieldsFunc(path, func(r rune) bool { return r == '/' || r == '\\' }), "..")
}

// Plain reports whether uri is a well-formed file URI whose path does not climb.
func Plain(uri string) bool {
	path, err := url.PathUnescape(uri)
	return Is(uri) && err == nil && !Climbs(path)
}
