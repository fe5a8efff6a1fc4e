package config

import (
	"errors"
	"os"
	"path/filepath"
	"reflect"
	"strings"
	"testing"
	"unicode"
)

// Wherever a value is wrong below, it is this, which no message may repeat.
const planted = "hunter2"

func refused(t *testing.T, name, text, want string) {
	t.Helper()
	_, err := Load(write(t, name, text), environ("SECRET="+planted, "EMPTY=", "LINES=a\n"+planted))
	if _, ok := errors.AsType[*Error](err); !ok || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), planted) {
		t.Errorf("%.200s\ngot  %v\nwant %s", text, err, want)
	}
}

func TestBrokenSyntaxGetsTheLineAndTheFix(t *testing.T) {
	t.Chdir(t.TempDir())
	for text, want := range map[string]string{
		"":                                     "c.json: is empty",
		"{\n\"a\": 1\n\"hunter2\": 2}":         "c.json:3: not valid JSON at column 1: a comma is missing",
		"{\n\"a\": \"C:\\Users\\hunter2\"}":    "c.json:2: not valid JSON at column 6: write each backslash twice",
		"{\"a\": \"hunter2,\n\"b\": 1}":        "c.json:1: not valid JSON at column 7: close the string",
		"{\"a\": hunter2}":                     "put keys and text in double quotes",
		"{\"a\": 'hunter2'}":                   "straight double quotes",
		"{“a”: 1}":                             "straight double quotes",
		"{\u00a0\"a\": 1}":                     "non-breaking space",
		"# hunter2\n{}":                        "start a comment with //",
		"{\"a\" 1}":                            "put a colon",
		"{\"a\": 1,,}":                         "a comma or bracket too many",
		"\"mcpServers\": {}":                   "inside one pair of { }",
		"{\"a\": {\n":                          "c.json:2: the file ends too soon",
		"[mcp_servers.a]":                      "must end in .toml",
		"{\n\"a\": \"caf\xe9\"}":               "c.json:2: is not UTF-8 text; save the file as UTF-8",
		"{\x00}\x00":                           "save the file as UTF-8",
		strings.Repeat("[", maxBrackets):       "ends too soon",
		strings.Repeat("[", maxBrackets+1):     "limit of 200000 lists and objects",
		strings.Repeat(" ", maxFileSize) + "1": "limit of 16 MiB",
	} {
		refused(t, "c.json", text, want)
	}
	for text, want := range map[string]string{
		"[mcp_servers.a]\ncommand = hunter2":         `c.toml:2: not valid TOML at column 11: write key = "text"`,
		"a\u00a0= 1":                                 "non-breaking space",
		"a = 1\rb = 2":                               "LF or CRLF",
		"```toml\na = 1\n```":                        "remove the backticks",
		"a = 1hunter2":                               "c.toml:1: not valid TOML",
		`a = "C:\Users\hunter2"`:                     "write each backslash twice",
		"[mcp_servers.a]\n[mcp_servers.a]":           "defined twice",
		"[mcp_servers.a]\ncommand = \"c\"\nargs = 1": "c.toml: mcp_servers.a.args: must be a list, not a number",
	} {
		refused(t, "c.toml", text, want)
	}
	write(t, "bad.env", "A=1\nB=\"hunter2\nC=3\n")
	refused(t, "c.json", withServer(`"command": "c", "envFile": "bad.env"`), "bad.env:2: write NAME=value")
}

func TestABadServerGetsItsKeyAndTheFix(t *testing.T) {
	t.Chdir(t.TempDir())
	for text, want := range map[string]string{
		`[]`:                   "must be an object, not a list",
		`{"theme": 1}`:         `lists no servers; put them under "mcpServers"`,
		`{"mcpservers": {}}`:   `mcpservers: is not where servers are listed; did you mean "mcpServers"?`,
		`{"mcpServers": [{}]}`: "mcpServers: must be an object, not a list",
		"{\"servers\": {\"My Files\": {\"command\": \"c\"},\n\"My Files\": {}}}":      `c.json:2: servers."My Files": appears twice`,
		`{"servers": {"a": {"command": "c"}}, "mcpServers": {"a": {"command": "c"}}}`: "mcpServers.a: is also at servers.a",
		`{"servers": {"\u001b[2J": {"command": "c"}}}`:                                `servers."\x1b[2J": give the server a name`,
	} {
		refused(t, "c.json", text, want)
	}
	const local, remote = `"command": "c", `, `"url": "https://h.example", `
	for members, want := range map[string]string{
		``:                                `mcpServers.s: needs a "command" or a "url"`,
		`"comand": "c"`:                   `s.comand: is not a key of a server; did you mean "command"?`,
		local + remote:                    `has both "command" and "url"`,
		local + `"type": "http"`:          `s.type: does not fit`,
		remote + `"type": "ws"`:           `s.type: must be "stdio", "http" or "sse"`,
		local + `"command": "d"`:          "s.command: appears twice",
		`"command": "sh -c 'x hunter2'"`:  "is not run by a shell",
		local + `"args": "--key hunter2"`: "s.args: must be a list, not a string",
		local + `"args": ["a", null]`:     "s.args[1]: must be a string, not null",
		local + `"disabled": "hunter2"`:   "s.disabled: must be true or false",

		local + `"env": {"K": "hunter2${UNSET}"}`:   "c.json:1: mcpServers.s.env.K: the variable UNSET is not set",
		local + `"args": ["$UNSET"]`:                "mcpServers.s.args[0]: the variable UNSET is not set",
		local + `"args": ["${input:api-key}"]`:      "mcpServers.s.args[0]: ${input:api-key} can only be filled in by",
		local + `"args": ["${vault:1/db}"]`:         "${vault:1/db} can only be filled in by",
		local + `"args": ["${mayfly:callerdir}"]`:   "the only one is ${mayfly:callerDir}",
		local + `"args": ["${mayfly:callerDir}"]`:   `needs "isolation": "caller"`,
		local + `"cwd": "${mayfly:callerDir}"`:      "works only in a server's args and env",
		local + `"env": {"K=hunter2": ""}`:          `s.env."K=…": is not the name of a variable`,
		local + `"envFile": "none.env"`:             "create it, or remove this key",
		local + `"isolation": "hunter2"`:            `s.isolation: must be one of ["caller" "single" "shared"]`,
		local + `"taskAfter": 10`:                   "s.taskAfter: must be a time with its unit",
		local + `"idleTimeout": "0s"`:               "must be above 0",
		local + `"maxRequestSize": 1024`:            "must be a size with its unit",
		local + `"maxRequestSize": "1,5MB"`:         "must be a size with its unit",
		local + `"maxConcurrent": 1.5`:              "must be a whole number",
		local + `"maxProcesses": -1`:                "must be a number above 0",
		local + `"roots": ["https://hunter2/docs"]`: "s.roots[0]: must be a path",
		local + `"roots": ["file://srv/docs"]`:      "such as file:///srv/docs",
		local + `"roots": ["${EMPTY}"]`:             "s.roots[0]: is empty",
		local + `"forwardHeaders": ["X-A"]`:         `is only for a server with a "url"`,

		`"url": "h.example/hunter2"`:                                       "s.url: must be a URL",
		`"url": "https://u:${SECRET}%@h.example"`:                          "s.url: must be a URL",
		remote + `"headers": {"X-Key": "${LINES}"}`:                        "s.headers.X-Key: has a line break",
		remote + `"headers": {"X-Key: hunter2": ""}`:                       "is not the name of a header",
		remote + `"headers": {"a": "hunter2", "A": "b"}`:                   "sets the header A a second time",
		remote + `"bearer_token_env_var": "UNSET"`:                         "the variable UNSET is not set",
		remote + `"bearer_token_env_var": "hunter2"`:                       "must be the name of a variable",
		remote + `"forwardHeaders": ["authorization"]`:                     "a caller's own token is never passed on",
		remote + `"forwardHeaders": ["mcp-name"]`:                          "made afresh for each hop",
		remote + `"oauth": {"clientSecret": "hunter2"}`:                    `s.oauth: needs a "clientId"`,
		remote + `"oauth": {"grant": "client_credentials", "clientId": 1}`: `needs a "clientSecret" or a "privateKeyFile"`,
		remote + `"oauth": {"privateKeyFile": "-----BEGIN hunter2"}`:       "must be the path of a file",
	} {
		refused(t, "c.json", withServer(members), want)
	}
}

func TestABadSettingIsNeverIgnored(t *testing.T) {
	t.Chdir(t.TempDir())
	for members, want := range map[string]string{
		`"lisen": ":1"`:                                                         `mayfly.lisen: is not a key of Mayfly's; did you mean "listen"?`,
		`"limits": {"perCaller": {"xyz": 1}}`:                                   "the keys here are burst, concurrent, requestsPerSecond",
		`"auth": {"api_keys": {"ci": "hunter2"}}`:                               `mayfly.auth.api_keys: is not a key of Mayfly's; did you mean "apiKeys"?`,
		`"listen": 7728`:                                                        "mayfly.listen: must be a host and a port",
		`"cluster": "http://u:hunter2@n.example"`:                               "mayfly.cluster: must be a URL such as",
		`"tls": {"cert": "c.pem"}`:                                              `needs both "cert" and "key"`,
		`"allowedOrigins": ["app.example"]`:                                     "must be a scheme and a host",
		`"allowedHosts": ["https://a.example"]`:                                 "with no scheme or path",
		`"auth": {}`:                                                            `needs an "issuer", "apiKeys" or both`,
		`"auth": {"apiKeys": {"ci": "${EMPTY}"}}`:                               "mayfly.auth.apiKeys.ci: is empty",
		`"auth": {"apiKeys": ["hunter2"]}`:                                      "must be an object, not a list",
		`"auth": {"apiKeys": {"a": "hunter2", "b": "$SECRET"}}`:                 `apiKeys.b: is the same key as that of "a"`,
		`"auth": {"apiKeys": {"a": "k"}}, "noAuth": true`:                       `has both "auth" and "noAuth"`,
		`"auth": {"issuer": "https://i.example", "requiredScopes": "${EMPTY}"}`: "requiredScopes: is empty",
		`"rules": [{"callers": ["a"]}]`:                                         `mayfly.rules[0]: needs either "allow" or "deny"`,
		`"rules": [{"allow": {"tools": "a"}, "deny": {"tools": "b"}}]`:          `needs either "allow" or "deny"`,
		`"rules": [{"allow": {}}]`:                                              "names nothing",
		`"rules": [{"allow": {"tools": "a"}, "callers": []}]`:                   "rules[0].callers: is empty, which could mean all or none",
		`"rules": [{"allow": {"tools": "a"}, "groups": null}]`:                  "rules[0].groups: is empty",
		`"rules": [{"allow": {"tools": "a"}, "group": ["x"]}]`:                  `did you mean "groups"?`,
	} {
		refused(t, "c.json", withSettings(members), want)
	}
	for text, want := range map[string]string{
		`{"mcpServers": {}, "MayFly": {}}`:                                      `MayFly: must be spelt "mayfly"`,
		`{"mcpServers": {}, "auth": {"apiKeys": {"a": "hunter2"}}}`:             `auth: has no effect here; move it under "mayfly"`,
		`{"mcpServers": {}, "rules": [{"deny": {"tools": ["*"]}}]}`:             `rules: has no effect here`,
		`{"mcpServers": {"mayfly": {"auth": {"issuer": "https://i.example"}}}}`: `needs a "command" or a "url"`,
	} {
		refused(t, "c.json", text, want)
	}
}

func FuzzConfig(f *testing.F) {
	samples, _ := filepath.Glob("testdata/clients/*")
	for _, path := range append(samples, "testdata/everything.json") {
		data, err := os.ReadFile(path)
		if err != nil {
			f.Fatal(err)
		}
		f.Add(string(data), filepath.Ext(path) == ".toml")
	}
	f.Fuzz(func(t *testing.T, text string, isTOML bool) {
		name := "c.json"
		if isTOML {
			name = "c.toml"
		}
		if strings.Contains(text, planted) || strings.Contains(text, "envFile") || strings.Contains(text, `\u0`) {
			t.Skip("it could read another file, or quote the secret by itself")
		}
		lookup := func(name string) (string, bool) { return name + planted, name != "NOT_SET" }
		c, err := parse(name, text, lookup)
		if err != nil {
			if _, ok := errors.AsType[*Error](err); !ok || strings.Contains(err.Error(), planted) || strings.ContainsFunc(err.Error(), unicode.IsControl) {
				t.Fatalf("bad error: %q", err)
			}
			return
		}
		if again, _ := parse(name, text, lookup); !reflect.DeepEqual(c, again) {
			t.Fatalf("read as %+v and as %+v", c, again)
		}
		for _, s := range c.Servers {
			if (s.Command == "") == (s.URL == "") {
				t.Fatalf("accepted %+v", s)
			}
		}
	})
}

func FuzzEnvFile(f *testing.F) {
	f.Add("# c\nexport A = b # c\r\nB=\"x\\\"\ny\"\nC='$D'\nE=\n")
	f.Fuzz(func(t *testing.T, text string) {
		env, _ := parseEnv(".env", text)
		for name, value := range env {
			quoted := strings.NewReplacer(`\`, `\\`, `"`, `\"`, "\r", `\r`).Replace(value)
			if again, err := parseEnv(".env", name+`="`+quoted+`"`); err != nil || again[name] != value {
				t.Fatalf("%q came back as %q, %v", value, again[name], err)
			}
		}
	})
}
