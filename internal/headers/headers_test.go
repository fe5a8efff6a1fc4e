package headers_test

import (
	"fmt"
	"net/http"
	"strings"
	"testing"

	"github.com/mayfly/mayfly/internal/headers"
	"github.com/mayfly/mayfly/mcp"
)

var encodings = map[string]string{
	"us-west1":           "us-west1",
	"":                   "",
	"Hello, 世界":          "=?base64?SGVsbG8sIOS4lueVjA==?=",
	" padded ":           "=?base64?IHBhZGRlZCA=?=",
	"line1\nline2":       "=?base64?bGluZTEKbGluZTI=?=",
	"=?base64?literal?=": "=?base64?PT9iYXNlNjQ/bGl0ZXJhbD89?=",
	"=?BASE64?eA==?=":    "=?BASE64?eA==?=",
}

func TestValuesEncodeAsSpecified(t *testing.T) {
	for value, want := range encodings {
		if got := headers.Encode(value); got != want {
			t.Errorf("%q: got %q, want %q", value, got, want)
		}
	}
}

func FuzzAnyTextSurvivesAHeader(f *testing.F) {
	for value := range encodings {
		f.Add(value)
	}
	f.Add("=?base64?=")
	f.Fuzz(func(t *testing.T, value string) {
		var written strings.Builder
		_ = http.Header{"K": {headers.Encode(value)}}.Write(&written)
		if got, err := headers.Decode(strings.TrimSuffix(strings.TrimPrefix(written.String(), "K: "), "\r\n")); got != value || err != nil {
			t.Errorf("got %q, %v", got, err)
		}
		_, _ = headers.Decode(value)
	})
}

func TestInvalidAnnotationsAreRefused(t *testing.T) {
	const good = `{"type":"string","x-mcp-header":"A"}`
	for schema, want := range map[string]string{
		`{"properties":{"a":{"properties":{"b":` + good + `}}}}`:                     "",
		`{"properties":{"x-mcp-header":{"default":{"x-mcp-header":1}}}}`:             "",
		`{"properties":{"a":{"type":["string","null"],"x-mcp-header":"A"}}}`:         "",
		`{"properties":{"a":{"type":"number","x-mcp-header":"A"}}}`:                  "string, integer or boolean",
		`{"properties":{"a":{"type":"string","x-mcp-header":"A B"}}}`:                "header name",
		`{"properties":{"a":{"type":"string","x-mcp-header":""}}}`:                   "header name",
		`{"properties":{"a":{"type":"string","x-mcp-header":"a"},"b":` + good + `}}`: "twice",
		`{"properties":{"a":{"items":` + good + `}}}`:                                "lead to",
		`{"anyOf":[{"properties":{"a":` + good + `}}]}`:                              "lead to",
		`{"$defs":{"a":` + good + `}}`:                                               "lead to",
	} {
		if _, err := headers.ParseParams(mcp.Raw(schema)); (err == nil) != (want == "") || !strings.Contains(fmt.Sprint(err), want) {
			t.Errorf("%s: got %v, want %q", schema, err, want)
		}
	}
}

func TestHeadersMustRepeatTheArguments(t *testing.T) {
	params, err := headers.ParseParams(mcp.Raw(`{"properties":{"o":{"properties":{"v":{"type":"integer","x-mcp-header":"V"}}}}}`))
	if err != nil {
		t.Fatal(err)
	}
	const absent = "(absent)"
	for _, test := range []struct {
		inner, header string
		want          mcp.Code
	}{
		{`"v":42`, "42", 0}, {`"v":42.0`, "42", 0}, {`"v":42`, "4.2e1", 0}, {`"v":true`, "true", 0}, {`"v":"é"`, "=?base64?w6k=?=", 0},
		{`"v":null`, absent, 0}, {``, absent, 0},
		{`"v":42`, absent, mcp.CodeHeaderMismatch}, {``, "42", mcp.CodeHeaderMismatch}, {`"v":"42"`, "42.0", mcp.CodeHeaderMismatch},
		{`"v":"é"`, "é", mcp.CodeHeaderMismatch}, {`"v":9007199254740993`, "9007199254740992", mcp.CodeHeaderMismatch},
		{`"v":1,"V":2`, "1", mcp.CodeInvalidParams},
	} {
		req := &mcp.Request{Arguments: mcp.Raw(`{"o":{` + test.inner + `}}`), ParamHeaders: map[string]string{}}
		if test.header != absent {
			req.ParamHeaders["v"] = test.header
		}
		if err := params.Check(req); mcp.CodeOf(err) != test.want {
			t.Errorf("%s with %q: got %v, want code %d", test.inner, test.header, err, test.want)
		}
	}
}
