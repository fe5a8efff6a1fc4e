// Package redact keeps secrets out of logs, traces, errors and pages, and
// control characters away from terminals.
package redact

import (
	"bytes"
	"sync/atomic"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/mayfly/mayfly/internal/scan"
)

// Hidden stands where a secret stood.
const Hidden = "***"

// A Level says how much is masked. Each includes those before it.
type Level int

// The levels.
const (
	// Known is the secrets given to [Masker.SetSecrets].
	Known Level = iota
	// Credentials is also bearer tokens, JWTs, passwords in URLs, and the values
	// of headers, members and parameters that are named like a credential.
	Credentials
	// All is also every value in the query or fragment of a URL.
	All
)

// A Masker replaces secrets with [Hidden]. It is safe for concurrent use. The
// zero Masker, and a nil one, know no secrets but still mask by shape.
type Masker struct {
	known atomic.Pointer[index]
}

// SetSecrets replaces the known secrets. They are also found when escaped for
// JSON, Go or a URL. One of fewer than four bytes is ignored.
func (m *Masker) SetSecrets(secrets ...string) { m.known.Store(newIndex(secrets)) }

// Mask is [Masker.MaskAt] with [All], the level for logs, traces and errors.
// Mask text before shortening it: half a secret is not recognised.
func (m *Masker) Mask(s string) string { return m.MaskAt(All, s) }

// MaskAt returns s without the secrets of a level.
func (m *Masker) MaskAt(level Level, s string) string {
	if m != nil {
		s = m.known.Load().mask(s)
	}
	if level >= Credentials {
		s = maskCredentials(s)
	}
	if level >= All {
		s = maskParameters(s)
	}
	return s
}

// MaskJSON masks the names, strings and numbers of a JSON value, and leaves
// its other bytes as they are. Malformed input comes back as one masked string.
func (m *Masker) MaskJSON(level Level, value jsontext.Value) jsontext.Value {
	dec := jsontext.NewDecoder(bytes.NewBuffer(value), scan.Lenient, jsontext.AllowDuplicateNames(true))
	var out []byte
	var copied int
	var name string // of the member whose value comes next
	for {
		var err error
		member := name
		name = ""
		if kind := dec.PeekKind(); kind != '"' && kind != '0' {
			_, err = dec.ReadToken()
		} else {
			var raw jsontext.Value
			raw, err = dec.ReadValue()
			text := string(raw)
			if kind == '"' {
				text = scan.Text(raw)
			}
			if in, n := dec.StackIndex(dec.StackDepth()); in == '{' && n%2 == 1 {
				name = text
			}
			masked := m.MaskAt(level, text)
			if level >= Credentials && text != "" && namesCredential(member) {
				masked = Hidden
			}
			if masked != text {
				end := int(dec.InputOffset())
				out = scan.AppendQuote(append(out, value[copied:end-len(raw)]...), masked)
				copied = end
			}
		}
		switch {
		case err != nil, dec.StackDepth() == 0 && len(bytes.TrimLeft(value[dec.InputOffset():], " \t\r\n")) > 0:
			return scan.AppendQuote(nil, m.MaskAt(level, string(value)))
		case dec.StackDepth() > 0:
		case out == nil:
			return value
		default:
			return append(out, value[copied:]...)
		}
	}
}
