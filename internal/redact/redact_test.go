package redact_test

import (
	"bytes"
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"net/url"
	"strings"
	"testing"
	"time"
	"unicode"
	"unicode/utf8"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/mayfly/mayfly/internal/redact"
	"github.com/mayfly/mayfly/internal/scan"
)

func knowing(secrets ...string) *redact.Masker {
	m := new(redact.Masker)
	m.SetSecrets(secrets...)
	return m
}

func TestKnownSecretsAreMaskedInEverySpelling(t *testing.T) {
	m := knowing(`p"ß w/<d>!`)
	for _, spelt := range []string{
		`p"ß w/<d>!`, `p\"ß w/<d>!`, `p\"ß w/\u003cd\u003e!`, `p\"\u00df w/<d>!`, `p\"ß w\/<d>!`, `p\\\"ß w/<d>!`,
		`p%22%C3%9F+w%2F%3Cd%3E%21`, `p%22%C3%9F%20w%2F%3Cd%3E!`, `p%22%C3%9F%20w/%3Cd%3E%21`,
	} {
		if got := m.MaskAt(redact.Known, "a "+spelt+" b"); got != "a *** b" {
			t.Errorf("%s became %s", spelt, got)
		}
	}
}

func TestPartsAndOverlapsOfSecretsAreMasked(t *testing.T) {
	m := knowing("abcdef", "defghi", "abcd", "Bearer tok-123", "first-line-of-a-key\r\nsecond-line-of-a-key\n", "on", "")
	for in, want := range map[string]string{
		"<abcdefghi>":                "<***>",
		"abcd abcdef":                "*** ***",
		"refused tok-123":            "refused ***",
		"bad: second-line-of-a-key.": "bad: ***.",
		"one moment":                 "one moment",
	} {
		if got := m.Mask(in); got != want {
			t.Errorf("%q became %q, want %q", in, got, want)
		}
	}
}

func TestSetSecretsReplaces(t *testing.T) {
	m := knowing("old-value")
	m.SetSecrets("new-value")
	if got := m.Mask("old-value new-value"); got != "old-value ***" {
		t.Error(got)
	}
}

var shapes = map[string]string{
	"sent Bearer abc.DEF-123= twice":                    "sent Bearer *** twice",
	"Authorization: Basic dTpw\r\nAccept: */*":          "Authorization: Basic ***\r\nAccept: */*",
	"map[Authorization:[Bearer abc] X-Api-Key:[k1]]":    "map[Authorization:[Bearer ***] X-Api-Key:[***]]",
	`{"x-auth-token": "a\"b", "client_secret":"c d"}`:   `{"x-auth-token": "***", "client_secret":"***"}`,
	`{ authorization: 'Basic dTpw', accept: 'x' }`:      `{ authorization: '***', accept: 'x' }`,
	`body "{\"access_token\":\"abc\"}"`:                 `body "{\"access_token\":\"***\"}"`,
	"Authorization: ApiKey abc then more":               "Authorization: *** then more",
	"{accessToken: abc, Token: def}":                    "{accessToken: ***, Token: ***}",
	"Authorization: Bearer Bearer abc":                  "Authorization: Bearer Bearer ***",
	"Bearer token-123":                                  "Bearer ***",
	"Cookie: a=1; b=2":                                  "Cookie: ***",
	"GITHUB_TOKEN=ghp_1 HOME=/root --api-key=k":         "GITHUB_TOKEN=*** HOME=/root --api-key=***",
	"nats://user:p@ss@host:4222,nats://u:q@other":       "nats://user:***@host:4222,nats://u:***@other",
	"dial postgres://app:hunter2@db/main failed":        "dial postgres://app:***@db/main failed",
	"https://ghp_1@example.com/repo":                    "https://***@example.com/repo",
	`Post "https://h/mcp?key=abc&x=1#state=2": EOF`:     `Post "https://h/mcp?key=***&x=***#state=***": EOF`,
	"got eyJhbGciOiJSUzI1NiJ9.eyJzdWIiOiIxIn0.c2ln end": "got *** end",
}

func TestCredentialsAreMaskedByShape(t *testing.T) {
	var m *redact.Masker
	for in, want := range shapes {
		if got := m.Mask(in); got != want {
			t.Errorf("%s\n got %s\nwant %s", in, got, want)
		}
	}
}

func TestOrdinaryMessagesStayReadable(t *testing.T) {
	for _, s := range []string{
		"get token: connection refused", "the bearer token has expired", "ann@example.com", "is it https://example.com/a? yes",
		`{"error":"this server needs a bearer token"}`, `401: "{\"error\":\"no Bearer token\"}"`,
		`Bearer resource_metadata="https://example.com/.well-known/x"`, "https://registry.example/@scope/name", "ssh://git@example.com/a",
	} {
		if got := knowing("hunter2").Mask(s); got != s {
			t.Errorf("%s became %s", s, got)
		}
	}
}

func TestMaskJSONKeepsTheRestByteForByte(t *testing.T) {
	in := `{ "n": 7960607143101464576, "a": ["hunter\u0032", "\ud83d"], "password": "x", "hunter2": {"token": {"type": "string"}}, "pin": 4711, "u": "https://h/?q=1" }`
	want := `{ "n": 7960607143101464576, "a": ["***", "\ud83d"], "password": "***", "***": {"token": {"type": "string"}}, "pin": "***", "u": "https://h/?q=1" }`
	if got := knowing("hunter2", "4711").MaskJSON(redact.Credentials, jsontext.Value(in)); string(got) != want {
		t.Errorf("got %s", got)
	}
}

func TestTerminal(t *testing.T) {
	for in, want := range map[string]string{
		"plain\n\tcafé 👩‍🔬\r\n": "plain\n\tcafé 👩‍🔬\n",
		"\x1b[2Jgone\rover\a":   `\u001b[2Jgone\u000dover\u0007`,
		"\u009b1m\u202egpj\x7f": `\u009b1m\u202egpj\u007f`,
		"cut\x9b":               "cut\ufffd",
	} {
		if got := redact.Terminal(in); got != want {
			t.Errorf("%q became %q, want %q", in, got, want)
		}
	}
}

type lazy string

func (l lazy) LogValue() slog.Value { return slog.StringValue(string(l)) }

func TestHandlerMasksEveryKindOfValue(t *testing.T) {
	var out bytes.Buffer
	log := slog.New(redact.Handler(slog.NewJSONHandler(&out, nil), knowing("hunter2").Mask))
	log.With("bound", "hunter2").WithGroup("g").Info("message hunter2",
		"error", fmt.Errorf("wrapped: %w", errors.New("hunter2")),
		"url", &url.URL{Scheme: "https", Host: "h", RawQuery: "k=planted"},
		"header", http.Header{"X-Api-Key": {"planted"}},
		"args", []string{"--key", "hunter2"}, "bytes", []byte("hunter2"), "lazy", lazy("hunter2"),
		"refresh_token", "planted", slog.Group("inner", "deep", "hunter2"), "count", 3, "nothing", nil)
	line := out.String()
	if strings.Contains(line, "hunter2") || strings.Contains(line, "planted") || strings.Count(line, "***") != 10 ||
		!strings.Contains(line, `"count":3,"nothing":null`) {
		t.Error(line)
	}
}

func TestCleanRecordsCostNoAllocation(t *testing.T) {
	h := redact.Handler(slog.DiscardHandler, knowing("hunter2").Mask)
	r := slog.NewRecord(time.Now(), slog.LevelInfo, "call", 0)
	r.AddAttrs(slog.String("caller", "ann@example.com"), slog.String("line", "Ready: 14 tools"), slog.Int("n", 1))
	if n := testing.AllocsPerRun(200, func() { _ = h.Handle(t.Context(), r) }); n > 0 {
		t.Errorf("%v allocations", n)
	}
}

func FuzzMask(f *testing.F) {
	for in := range shapes {
		f.Add(in)
	}
	f.Add(`{"a":["hunter2",1]} x`)
	f.Add("0\f")
	m := knowing("hunter2")
	f.Fuzz(func(t *testing.T, s string) {
		if got := m.Mask(s + "hunter2" + s); strings.Contains(got, "hunter2") {
			t.Errorf("Mask gave %q", got)
		}
		if got := m.MaskJSON(redact.All, jsontext.Value(s)); !got.IsValid(scan.Lenient, jsontext.AllowDuplicateNames(true)) {
			t.Errorf("MaskJSON gave %q", got)
		}
		acts := func(r rune) bool { return unicode.IsControl(r) && r != '\n' && r != '\t' }
		if got := redact.Terminal(s); !utf8.ValidString(got) || strings.ContainsFunc(got, acts) {
			t.Errorf("Terminal gave %q", got)
		}
	})
}
