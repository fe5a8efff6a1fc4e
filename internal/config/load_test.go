package config

import (
	"errors"
	"io/fs"
	"net/http"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"

	"golang.org/x/text/encoding/unicode"
)

func environ(entries ...string) func(string) (string, bool) {
	return func(name string) (string, bool) {
		for _, entry := range entries {
			if value, ok := strings.CutPrefix(entry, name+"="); ok {
				return value, true
			}
		}
		return "", false
	}
}

func write(t *testing.T, path, text string) string {
	t.Helper()
	if err := errors.Join(os.MkdirAll(filepath.Dir(path), 0o700), os.WriteFile(path, []byte(text), 0o600)); err != nil {
		t.Fatal(err)
	}
	return path
}

func load(t *testing.T, path string, env ...string) *Config {
	t.Helper()
	c, err := Load(path, environ(env...))
	if err != nil {
		t.Fatal(err)
	}
	return c
}

func loadText(t *testing.T, text string, env ...string) *Config {
	t.Helper()
	return load(t, write(t, filepath.Join(t.TempDir(), "mcp.json"), text), env...)
}

func withServer(members string) string { return `{"mcpServers": {"s": {` + members + `}}}` }

func withSettings(members string) string { return `{"mcpServers": {}, "mayfly": {` + members + `}}` }

func equal[T any](t *testing.T, got, want T) {
	t.Helper()
	if !reflect.DeepEqual(got, want) {
		t.Errorf("got  %+v\nwant %+v", got, want)
	}
}

// eachSaving runs check on a file as each kind of editor would save it.
func eachSaving(t *testing.T, path string, check func(t *testing.T, path string)) {
	data, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	plain := strings.ReplaceAll(string(data), "\r\n", "\n")
	crlf := strings.ReplaceAll(plain, "\n", "\r\n")
	little, _ := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(crlf)
	big, _ := unicode.UTF16(unicode.BigEndian, unicode.UseBOM).NewEncoder().String(plain)
	for name, text := range map[string]string{
		"plain": plain, "CRLF": crlf, "BOM": "\ufeff" + crlf, "UTF-16LE": little, "UTF-16BE": big, "unended": strings.TrimSpace(plain),
	} {
		t.Run(filepath.Base(path)+"/"+name, func(t *testing.T) {
			check(t, write(t, filepath.Join(t.TempDir(), filepath.Base(path)), text))
		})
	}
}

func TestEveryClientsFileGivesTheSameServers(t *testing.T) {
	for name, want := range map[string]struct {
		transport Transport
		canErase  bool
	}{
		"claude.json": {TransportHTTP, true}, "vscode.json": {TransportHTTP, true}, "vscode-settings.json": {TransportAuto, true},
		"windsurf.json": {TransportAuto, false}, "gemini.json": {TransportHTTP, false}, "cline.json": {TransportHTTP, true},
		"zed.json": {TransportAuto, true}, "codex.toml": {TransportAuto, false},
	} {
		eachSaving(t, filepath.Join("testdata", "clients", name), func(t *testing.T, path string) {
			c := load(t, path, "WIKI_TOKEN=w1k1-token", "NOTES_PORT=9000")
			notes := &c.Servers[0]
			equal(t, []bool{notes.HasTool("read"), notes.HasTool("erase")}, []bool{true, want.canErase})
			notes.IncludeTools, notes.ExcludeTools = nil, nil
			equal(t, c, &Config{
				Servers: []Server{
					{Name: "notes", Command: "notes-server", Args: []string{"--title", "Café ☕"}, Env: []string{"PORT=9000"}},
					{Name: "wiki", URL: "https://wiki.example/mcp", Transport: want.transport, Headers: http.Header{"Authorization": {"Bearer w1k1-token"}}},
				},
				Secrets: []string{"Bearer w1k1-token", "w1k1-token"},
				Files:   []string{path},
			})
		})
	}
}

func TestSamplesBesideTheRepository(t *testing.T) {
	folder := filepath.Join("..", "..", "..", "shared", "configs")
	if _, err := os.Stat(folder); err != nil {
		t.Skip("there are no samples beside the repository")
	}
	for name, want := range map[string]struct {
		env      []string
		canWrite bool
	}{
		"claude.json": {[]string{"PASSWORD=pa$$w0rd$HOME"}, true}, "vscode.json": {[]string{"PORT=8080"}, true},
		"gemini.json": {[]string{"API_TOKEN=t0k"}, false}, "codex.toml": {nil, false},
	} {
		eachSaving(t, filepath.Join(folder, name), func(t *testing.T, path string) {
			servers := load(t, path, "TOKEN=t0k", "HOME=/home/me").Servers
			if len(servers) != 2 {
				t.Fatalf("got %+v", servers)
			}
			files, tracker := servers[0], servers[1]
			equal(t, []string{files.Name, files.Command, files.Args[2]}, []string{"files", "npx", "/srv/docs"})
			equal(t, files.Env, want.env)
			equal(t, files.HasTool("write_file"), want.canWrite)
			equal(t, []string{tracker.Name, tracker.URL, tracker.Headers.Get("Authorization")}, []string{"tracker", "https://tracker.example/mcp", "Bearer t0k"})
		})
	}
}

func TestEveryKeyOfMayflysIsRead(t *testing.T) {
	c := load(t, "testdata/everything.json", "TRACKER_SECRET=tracker-secret", "LOGIN_SECRET=login-secret", "CI_KEY=ci-key\n")
	equal(t, c.Servers, []Server{{
		Name: "memory", Command: "memory-server", Env: []string{"MEMORY_FILE=" + CallerDir + "/memory.json"},
		Isolation: IsolationCaller, MaxConcurrent: 1, MaxProcesses: 20, MaxRequestSize: 2 << 20, IdleTimeout: 15 * time.Minute,
		ListTTL: new(time.Duration), Roots: []string{"file:///srv/My%20Docs", "file:///srv/shared"},
	}, {
		Name: "tracker", URL: "https://tracker.example/mcp", Transport: TransportAuto, TaskAfter: 10 * time.Second, ForwardHeaders: []string{"X-Request-Id"},
		OAuth: &OAuth{Grant: GrantClientCredentials, ClientID: "gateway", ClientSecret: "tracker-secret", Issuer: "https://login.example", Scopes: []string{"read", "write"}},
	}})
	path := filepath.FromSlash
	equal(t, c.Settings, Settings{
		Listen: ":8443", Admin: "off", State: path("/var/lib/mayfly"),
		Cluster:   Cluster{"nats://a.example:4222,nats://b.example:4222", path("/etc/nats.creds"), path("/etc/ca.pem"), KeyPair{path("/etc/nats.pem"), path("/etc/nats.key")}},
		PublicURL: "https://mcp.example.com", AllowedHosts: []string{"mcp.internal"}, AllowedOrigins: []string{"https://app.example.com"},
		TLS: KeyPair{path("/etc/site.pem"), path("/etc/site.key")}, MaxNameLength: 48, LogArguments: true,
		ShutdownTimeout: 90 * time.Second, KeepAlive: 20 * time.Second, CacheSize: new(int64(1_500_000)),
		Limits: Limits{
			MessageSize: 8 << 20, Nesting: 64, HeaderSize: 32 << 10, ReadTimeout: 500 * time.Millisecond,
			CallsInFlight: 100, Listeners: 200, BufferedSize: 1 << 30, PerCaller: CallerLimits{0.5, 10, 4},
		},
		Auth: &Auth{
			Issuer: "https://login.example.com/", Audiences: []string{"api://mayfly"}, Scopes: []string{"mcp", "mcp:write"}, RequiredScopes: []string{"mcp"},
			ToolScopes: map[string][]string{"tracker__delete_*": {"mcp:write"}}, IdentityClaim: "oid", GroupsClaim: "roles",
			Introspection: &Introspection{"https://login.example.com/introspect", "mayfly", "login-secret"}, APIKeys: map[string]string{"ci": "ci-key"},
		},
		Rules: []Rule{
			{Servers: []string{"*"}, Groups: []string{"staff"}, Scopes: []string{"mcp"}},
			{Deny: true, Tools: []string{"delete_*"}, Prompts: []string{"admin"}, Resources: []string{"file:///etc/*"}, Callers: []string{"ci"}},
		},
	})
	equal(t, c.Secrets, []string{"ci-key", "login-secret", "tracker-secret"})
	equal(t, c.Warnings, nil)
	equal(t, c.CheckIsolation(), nil)
}

func TestVariablesExpandAndOtherDollarsStay(t *testing.T) {
	for text, want := range map[string]string{
		"${A}/${env:A}": "a/a", "${ A }${env:UNSET:-http://d}": "ahttp://d", "${UNSET:-x y}": "x y", "${EMPTY:-d}": "d", "${EMPTY}": "", "${UNSET:-}": "", "${UNSET:-${A}}!": "a!",
		`${UNSET:-{\"k\":1}}`: `{"k":1}`, "$A": "a", "--token=$A": "--token=a", "$A/bin:$A": "a/bin:a", "${TRICK}": "${A} $A",
		"${$}A ${$}{A}": "$A ${A}", "${userHome}": "/home/me", "${OWN} $OWN ${env:OWN}": "inner inner outer",
	} {
		c := loadText(t, withServer(`"command": "c", "env": {"OWN": "inner"}, "args": ["`+text+`"]`), "A=a", "EMPTY=", "TRICK=${A} $A", "HOME=/home/me", "OWN=outer")
		equal(t, c.Servers[0].Args, []string{want})
	}
	for _, password := range []string{"pa$$w0rd$A", "$", "$a", "$Abc", "$2b$10$A", "$A$A", "x!$A", "${", "a${!}b", "${}", "US$ 5"} {
		equal(t, loadText(t, withServer(`"command": "c", "env": {"P": "`+password+`"}`), "A=a").Servers[0].Env, []string{"P=" + password})
	}
}

func TestPathsStartFromTheProject(t *testing.T) {
	project, home, here := t.TempDir(), t.TempDir(), t.TempDir()
	t.Chdir(here)
	const text = `{"servers": {"a": {"command": "~/bin/a", "args": ["${workspaceFolder}"]}, "b": {"command": "b", "cwd": "sub"}}}`
	for path, want := range map[string]struct{ workspace, dir string }{
		filepath.Join(project, ".vscode", "mcp.json"): {project, project},
		filepath.Join(project, ".mcp.json"):           {project, project},
		filepath.Join(project, "mayfly.json"):         {project, ""},
		filepath.Join(home, ".cursor", "mcp.json"):    {here, ""}, // never the whole home folder
	} {
		s := load(t, write(t, path, text), "HOME="+home).Servers
		equal(t, []string{s[0].Command, s[0].Args[0], s[0].Dir, s[1].Dir}, []string{home + "/bin/a", want.workspace, want.dir, filepath.Join(want.workspace, "sub")})
	}
}

func TestAnEnvFileIsReadAsWritten(t *testing.T) {
	sample := write(t, filepath.Join(t.TempDir(), ".env"), `# Keys
export PASSWORD=pa$$w0rd$HOME#1
SPACED = two words  # a comment
QUOTED="a \"b\" #c\nd"
LINES='one
two\n'
EMPTY= # nothing

REPLACED=file
REMOVED=file
`)
	eachSaving(t, sample, func(t *testing.T, envFile string) {
		path := write(t, filepath.Join(filepath.Dir(envFile), "mcp.json"), withServer(
			`"command": "c", "args": ["${env:SPACED}"], "envFile": ".env", "env": {"REPLACED": true, "REMOVED": null}, "env_vars": ["PASSED", "ABSENT"]`))
		c := load(t, path, "PASSED=1")
		s := c.Servers[0]
		equal(t, s.Env, []string{"EMPTY=", "LINES=one\ntwo\\n", "PASSED=1", "PASSWORD=pa$$w0rd$HOME#1", "QUOTED=a \"b\" #c\nd", "REPLACED=true", "SPACED=two words"})
		equal(t, [][]string{s.Args, s.UnsetEnv, c.Files, c.Secrets}, [][]string{{"two words"}, {"REMOVED"}, {path, envFile}, {"pa$$w0rd$HOME#1"}})
	})
}

func TestACommandLineIsSplitButAPathIsNot(t *testing.T) {
	s := loadText(t, withServer(`"command": "npx -y server ${DIR}"`), "DIR=My Docs").Servers[0]
	equal(t, append(s.Args, s.Command), []string{"-y", "server", "My Docs", "npx"})
	equal(t, loadText(t, withServer(`"command": "C:\\Program Files\\a.exe"`)).Servers[0].Command, `C:\Program Files\a.exe`)
}

func TestAPastedHeaderIsSentClean(t *testing.T) {
	c := loadText(t, withServer(`"url": " https://h.example ", "headers": {"Authorization": "Bearer\u00a0$TOKEN"}`), "TOKEN=abc\n")
	equal(t, []string{c.Servers[0].URL, c.Servers[0].Headers.Get("Authorization")}, []string{"https://h.example", "Bearer abc"})
}

func TestAnEmptyListOfToolsIsNone(t *testing.T) {
	equal(t, loadText(t, withServer(`"command": "c", "includeTools": []`)).Servers[0].HasTool("any"), false)
}

func TestSecretsAreFoundWhereverTheyAre(t *testing.T) {
	c := loadText(t, `{"mcpServers": {
		"a": {"command": "c",
			"args": ["--api-key", "s1", "--token=s2", "--verbose", "plain", "postgres://me:s%403@db/x", "--header", "Authorization: Bearer s4", "--key-file", "/k"],
			"env": {"DB_PASSWORD": "s5", "FROM": "${ANY}", "ODD": "ghp_s7aaaaaaaa", "DSN_TEXT": "", "CONN": "Server=db;Password=s8;",
				"PATH": "${PATH}", "LEVEL": "${LEVEL}", "MAX_TOKENS": "100000", "TOKEN_FILE": "/t", "REGION": "eu-west-1"}},
		"b": {"url": "https://u:s9@host.example/${HOOK}/mcp?apiKey=s11&page=first", "headers": {"X-Custom": "s12", "Accept": "text/plain"}}},
		"mayfly": {"cluster": "nats://s13@n.example"}}`, "ANY=s6", "PATH=/usr/bin", "LEVEL=debug", "HOOK=s10-0123456789")
	equal(t, c.Secrets, slices.Sorted(slices.Values([]string{
		"s1", "s2", "s%403", "s@3", "Bearer s4", "s4", "s5", "s6", "ghp_s7aaaaaaaa", "s8", "s9", "s10-0123456789", "s11", "s12", "s13",
	})))
}

func TestWhatIsPassedOverIsReported(t *testing.T) {
	c := loadText(t, `{"context_servers": {"ext": {"settings": {}}, "s": {"command": "c", "isolaton": "single", "timeout": 1}}}`)
	if len(c.Servers) != 1 || len(c.Warnings) != 2 || !strings.Contains(c.Warnings[0], "context_servers.ext: passed over") ||
		!strings.Contains(c.Warnings[1], `s.isolaton: is ignored; did you mean "isolation"?`) {
		t.Errorf("got %+v", c)
	}
}

func TestAuthenticationNeedsEachIsolationStated(t *testing.T) {
	const servers = `"mcpServers": {"a": {"command": "a"}, "b": {"command": "b", "isolation": "shared"}, "c": {"url": "https://c.example"}, "d": {"command": "d"}}`
	equal(t, loadText(t, "{"+servers+"}").CheckIsolation(), nil)
	err := loadText(t, "{"+servers+`, "mayfly": {"auth": {"apiKeys": {"ci": "k"}}}}`).CheckIsolation()
	for _, want := range []string{`add "isolation" to "a", "d":`, "one for each caller", "one in the whole cluster", "one on every replica"} {
		if err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%v\nlacks %s", err, want)
		}
	}
}

func TestAMissingFileIsRecognisable(t *testing.T) {
	if _, err := Load(filepath.Join(t.TempDir(), "none.json"), environ()); !errors.Is(err, fs.ErrNotExist) || strings.Count(err.Error(), "none.json") != 1 {
		t.Error(err)
	}
}
