package schema_test

import (
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"testing/synctest"

	"github.com/mayfly/mayfly/internal/schema"
	"github.com/mayfly/mayfly/mcp"
)

const draft7 = `"$schema":"http://json-schema.org/draft-07/schema#",`

func compile(text string) *schema.Schema { return must(schema.Compile(mcp.Raw(text))) }

func TestHandWrittenSchemas(t *testing.T) {
	for _, c := range []struct{ schema, good, bad, want string }{
		{`{"prefixItems":[{"type":"string"}],"items":false}`, `["a"]`, `["a",1]`, `"[1]" is not allowed`},
		{`{` + draft7 + `"items":[{"type":"string"}],"additionalItems":false}`, `["a"]`, `["a",1]`, `the value has too many items, by 1`},
		{`{` + draft7 + `"dependencies":{"a":["b"]}}`, `{"a":1,"b":1}`, `{"a":1}`, `"b" is required with "a"`},
		{`{` + draft7 + `"format":"date"}`, `"2026-07-28"`, `"28/07"`, `the value must be a valid date`},
		{`{"format":"date","type":"string"}`, `"only an annotation"`, `1`, `the value must be a string, not a number`},
		{`{"maximum":7960607143101464576}`, `7960607143101464576`, `7960607143101464577`, `the value must be at most 7960607143101464576`},
		{`{"enum":[7960607143101464576,"<a>"]}`, `"<a>"`, `7960607143101464577`, `the value must be one of 7960607143101464576, "<a>"`},
		{`{"not":{"enum":[1,2]}}`, `3`, `2`, `the value must not match the schema under "not"`},
		{`{"multipleOf":0.01}`, `19.99`, `19.999`, `the value must be a multiple of 0.01`},
		{`{"type":"integer"}`, `5.0`, `5.5`, `the value must be an integer, with no fraction`},
		{`{"items":{"minimum":1}}`, `[1e308]`, `[1,1e999999999]`, `"[1]" must have at most 400 digits and an exponent within ±400`},
		{`{"pattern":"^(?!\\.)[\\u0061.]+$"}`, `"a."`, `".a"`, `the value must match the pattern ^(?!\.)[\u0061.]+$`},
		{`{"anyOf":[{"type":"string"},{"type":"null"}]}`, `null`, `1`, `the value must be null or a string, not a number`},
		{`{"anyOf":[{"type":"object","required":["a"]},{"type":"null"}]}`, `null`, `{}`, `"a" is required`},
		{`{"oneOf":[{"const":"a"},{"const":"b"}]}`, `"b"`, `"c"`, `the value must be one of "a", "b"`},
		{`{"anyOf":[{"required":["a"]},{"required":["b"]}]}`, `{"b":1}`, `{}`, `the value matches no alternative ("a" is required, or "b" is required)`},
		{`{"properties":{"dryRun":{}},"additionalProperties":false}`, `{}`, `{"dry_run":1}`, `"dry_run" is not a known field (did you mean "dryRun"?)`},
		{`{"allOf":[{"properties":{"a":{}}}],"unevaluatedProperties":false}`, `{"a":1}`, `{"b":1}`, `"b" is not allowed`},
		{`{"type":"object"}`, "{\"a\":\"\\ud83d\"}", `{"a":1,"a":2}`, `the value is not valid JSON: duplicate object member name "a"`},
	} {
		s := compile(c.schema)
		if err := s.Validate(mcp.Raw(c.good)); err != nil {
			t.Errorf("%s refused %s: %v", c.schema, c.good, err)
		}
		err := s.Validate(mcp.Raw(c.bad))
		if _, ok := errors.AsType[*schema.Error](err); !ok || err.Error() != c.want {
			t.Errorf("%s on %s\ngot  %v\nwant %s", c.schema, c.bad, err, c.want)
		}
	}
}

func TestArgumentsForgiveWhatModelsSend(t *testing.T) {
	s := compile(`{"type":"object","required":["id"],"properties":{"id":{"type":"integer"},"note":{"type":"string"},
		"clear":{"type":["string","null"]},"rows":{"items":{"properties":{"n":{"anyOf":[{"type":"integer"}]}}}}}}`)
	got := must(s.Arguments(mcp.Raw(`{"rows":[{"n":null},{"n":2e1}], "note":null, "clear":null, "id":5.0, "x":[7960607143101464577,1.50]}`)))
	wantJSON(t, got, `{"rows":[{},{"n":20}],"clear":null,"id":5,"x":[7960607143101464577,1.50]}`)
	if clean := mcp.Raw(`{ "id": 1 }`); &must(s.Arguments(clean))[0] != &clean[0] {
		t.Error("clean arguments were copied")
	}
	for _, text := range []string{``, `{"id":null}`} {
		_, err := s.Arguments(mcp.Raw(text))
		wantError(t, err, `"id" is required`)
	}
}

func TestReferencesAreNeverFetched(t *testing.T) {
	site := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		t.Error("a reference was fetched")
		fmt.Fprint(w, "{}")
	}))
	defer site.Close()
	file := filepath.Join(t.TempDir(), "other.json")
	if err := os.WriteFile(file, []byte("{}"), 0o600); err != nil {
		t.Fatal(err)
	}
	t.Chdir(filepath.Dir(file))
	for _, ref := range []string{site.URL, "file:///" + strings.TrimPrefix(filepath.ToSlash(file), "/"), "other.json"} {
		_, err := schema.Compile(fmt.Appendf(nil, `{"properties":{"a":{"$ref":%q}}}`, ref))
		wantError(t, err, "other documents are never fetched")
	}
	_, err := schema.Compile(fmt.Appendf(nil, `{"$schema":"%s/mine#"}`, site.URL))
	wantError(t, err, `/mine" is not supported: use 2020-12 or draft-07`)
}

func TestBadSchemasAreRefused(t *testing.T) {
	for want, text := range map[string]string{
		`invalid schema: "properties.a.minLength" must be at least 0`: `{"properties":{"a":{"minLength":-1}}}`,
		`"pattern" must be a valid regex`:                             `{"pattern":"("}`,
		"#/$defs/missing":                                             `{"$ref":"#/$defs/missing"}`,
		"not valid JSON":                                              ``,
		`"minimum" must have at most 400 digits`:                      `{"minimum":1e999999999}`,
		"limit of 1048576 bytes":                                      `{"title":"` + strings.Repeat("a", 1<<20) + `"}`,
		"limit of 128 levels":                                         strings.Repeat(`{"not":`, 128) + "{}" + strings.Repeat("}", 128),
		"limit of 5000 subschemas":                                    `{"allOf":[` + strings.Repeat("true,", 5000) + `{}]}`,
		"limit of 200000 instructions":                                `{"pattern":"` + strings.Repeat("a{1000}", 200) + `"}`,
	} {
		_, err := schema.Compile(mcp.Raw(text))
		wantError(t, err, want)
	}
}

// doubling returns definitions in which d0 reaches last by 2^40 routes.
func doubling(keyword, ref, last string) string {
	var defs strings.Builder
	for i := range 40 {
		fmt.Fprintf(&defs, `"d%d":{%q:[{"$ref":"#/%s/d%d"},{"$ref":"#/%[3]s/d%[4]d"}]},`, i, keyword, ref, i+1)
	}
	return fmt.Sprintf(`%q:{%s"d40":%s}`, ref, &defs, last)
}

func TestValidationWorkIsBounded(t *testing.T) {
	for name, c := range map[string]struct{ schema, value string }{
		"allOf":    {`{"$ref":"#/$defs/d0",` + doubling("allOf", "$defs", "true") + `}`, `1`},
		"not":      {`{"not":{"$ref":"#/$defs/d0"},` + doubling("anyOf", "$defs", "false") + `}`, `1`},
		"draft-07": {`{` + draft7 + `"items":[{"$ref":"#/definitions/d0"}],` + doubling("oneOf", "definitions", "false") + `}`, `[1]`},
		"names":    {`{"propertyNames":{"$ref":"#/$defs/d0"},` + doubling("allOf", "$defs", "true") + `}`, `{"a":1}`},
		"dynamic": {`{"$ref":"inner",` + doubling("allOf", "$defs", `true, "a/b %":{"$dynamicAnchor":"x","$ref":"#/$defs/d0"},
			"inner":{"$id":"inner","$dynamicRef":"#x","$defs":{"x":{"$dynamicAnchor":"x"}}}`) + `}`, `1`},
		"recursion":    {`{"allOf":[{"items":{"$ref":"#"}},{"items":{"$ref":"#"}}]}`, strings.Repeat("[", 60) + strings.Repeat("]", 60)},
		"enum":         {`{"items":{"enum":[` + strings.Repeat("1,", 20000) + `1]}}`, "[" + strings.Repeat("2,", 500) + "2]"},
		"backtracking": {`{"pattern":"^(?=a)(a|aa|a?a)+\\1$"}`, `"` + strings.Repeat("a", 80) + `!"`},
	} {
		t.Run(name, func(t *testing.T) {
			wantError(t, compile(c.schema).Validate(mcp.Raw(c.value)), "takes more work")
		})
	}
	wantError(t, compile(`{"$ref":"#"}`).Validate(mcp.Raw(`1`)), "go round in a circle")
}

func TestLargeHonestValuesAreWithinTheBound(t *testing.T) {
	synctest.Test(t, validateLargeValue) // with the clock stopped, only steps count
}

func validateLargeValue(t *testing.T) {
	s := compile(`{"items":{"type":"object","properties":{"n":{"enum":[1,2,3]},"s":{"type":"string","pattern":"^.{1,900}$"}}}}`)
	if err := s.Validate(mcp.Raw("[" + strings.Repeat(`{"n":1,"s":"x"},`, 20000) + `{"s":"` + strings.Repeat("x", 900) + `"}]`)); err != nil {
		t.Error(err)
	}
}

func TestValidationsRunConcurrently(t *testing.T) {
	s := compile(`{"items":{"pattern":"^a"}}`)
	var group sync.WaitGroup
	for range 16 {
		group.Go(func() {
			for range 50 {
				if s.Validate(mcp.Raw(`["a"]`)) != nil || s.Validate(mcp.Raw(`["b"]`)) == nil {
					t.Error("wrong verdict")
				}
			}
		})
	}
	group.Wait()
}

func FuzzSchema(f *testing.F) {
	f.Add(`{"type":"object","properties":{"a":{"type":"integer"},"b":{"$ref":"#"}}}`, `{"a":5.0,"b":{"a":null}}`)
	f.Add(`{`+draft7+`"items":[{"enum":[1,"a"]},{"oneOf":[{"pattern":"(?=a)"},false]}]}`, `[1e2,"a"]`)
	f.Add(`{"propertyNames":{"maxLength":1},"contains":{"const":{}},"uniqueItems":true}`, `{"ab":[0.0]}`)
	f.Fuzz(func(t *testing.T, text, value string) {
		s, err := schema.Compile(mcp.Raw(text))
		if err != nil {
			return
		}
		repaired, err := s.Arguments(mcp.Raw(value))
		if err != nil {
			return
		}
		if err := s.Validate(repaired); err != nil {
			t.Errorf("%s was repaired to %s, which fails: %v", value, repaired, err)
		}
	})
}
