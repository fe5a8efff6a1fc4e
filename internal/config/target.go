package config

import (
	"maps"
	"slices"
	"strings"
)

// SecretsOf returns the values to mask for a server that no file describes,
// such as one on a command line. They are told as in [Load].
func SecretsOf(s Server) []string {
	r := reader{secrets: map[string]bool{}}
	r.noteArgs(s.Args)
	r.noteURL(s.URL)
	for _, variable := range s.Env {
		name, value, _ := strings.Cut(variable, "=")
		r.noteNamed(name, value)
	}
	for name, values := range s.Headers {
		for _, value := range values {
			r.noteHeader(name, value)
		}
	}
	return slices.Sorted(maps.Keys(r.secrets))
}
