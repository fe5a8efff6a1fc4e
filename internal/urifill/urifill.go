// Package urifill expands URI templates as a client would.
package urifill

import "github.com/yosida95/uritemplate/v3"

// Expand fills in a template. Text is percent-encoded as UTF-8.
func Expand(template *uritemplate.Template, variables map[string]string) (string, error) {
	values := uritemplate.Values{}
	for name, text := range variables {
		octets := make([]rune, len(text)) // the library encodes code points, so it is given one for each byte
		for i := range octets {
			octets[i] = rune(text[i])
		}
		values.Set(name, uritemplate.String(string(octets)))
	}
	return template.Expand(values)
}
