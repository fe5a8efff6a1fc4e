package cli

import (
	"path/filepath"
	"strings"
	"testing"

	"github.com/mayfly/mayfly/internal/scan"
	"github.com/mayfly/mayfly/mcp"
)

func FuzzArguments(f *testing.F) {
	f.Add(`{"properties":{"a":{"type":"array","items":{"type":"integer"}}}}`, "a=1", "a=2")
	f.Add(`{"properties":{"a":{"$ref":"#"}},"anyOf":[{"$ref":"#"},{"$ref":"#"}]}`, "a.a.a=x", `{"a":1}`)
	f.Add(`{"properties":{"a":{"enum":[1,"b"],"enumNames":["x"]}},"required":7}`, "a=b", "b:= null")
	f.Add(`true`, "\xff=\xff", "\xfe=")
	f.Fuzz(func(t *testing.T, schema, first, second string) {
		if strings.HasPrefix(first, "@") || strings.HasPrefix(second, "@") {
			t.Skip("it names a file")
		}
		input := shapeOf(mcp.Raw(schema))
		fieldRows(input, "", 0)
		settings, err := parseSettings([]string{first, second}, strings.NewReader(""))
		if err != nil {
			return
		}
		if object, err := input.build(settings); err == nil && !object.Raw().IsValid(scan.Lenient) {
			t.Errorf("made %s", object.Raw())
		}
	})
}

func FuzzASavedFileStaysInItsFolder(f *testing.F) {
	for _, uri := range []string{"file:///a/../../.profile", "..", "/", `a\..\b`, "NUL", "-rf", strings.Repeat("é", 300), "a?x=/y"} {
		f.Add(uri, "image/../png")
	}
	f.Fuzz(func(t *testing.T, uri, mimeType string) {
		name := fileName(uri, mimeType)
		if !filepath.IsLocal(name) || strings.ContainsAny(name, `/\:`) || strings.ContainsAny(name[:1], ".-") || len(name) > 240 {
			t.Errorf("%q is saved as %q", uri, name)
		}
	})
}

func TestAdviceQuotesAServersWords(t *testing.T) {
	for text, want := range map[string]string{"a-b.c": "a-b.c", "": "''", "a;b": "'a;b'", "it's $(x)": `'it'\''s $(x)'`} {
		if got := shellWord(text); got != want {
			t.Errorf("%q is written %s", text, got)
		}
	}
}
