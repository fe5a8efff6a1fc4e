// Package e2e_test tests the built binary from outside, with real programs, on loopback.
package e2e_test

import (
	"bytes"
	"context"
	"encoding/json"
	"io"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"runtime"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/mayfly/mayfly/internal/testkit"
	"github.com/mayfly/mayfly/internal/testkit/fixture"
	"github.com/mayfly/mayfly/transport"
)

func binary(t testing.TB) string { return testkit.Build(t, "./cmd/mayfly") }

// isolated returns variables that keep mayfly from this machine's settings, state and sign-ins, and then env.
func isolated(t testing.TB, env ...string) []string {
	var blank []string
	for _, entry := range os.Environ() {
		if name, _, _ := strings.Cut(entry, "="); name == "PORT" || strings.HasPrefix(name, "MAYFLY_") || strings.HasPrefix(name, "OTEL_") {
			blank = append(blank, name+"=")
		}
	}
	home := t.TempDir()
	return slices.Concat(blank, []string{
		"MAYFLY_LISTEN=127.0.0.1:0", "MAYFLY_ADMIN=127.0.0.1:0",
		"XDG_STATE_HOME=" + filepath.Join(home, "state"), "MAYFLY_CREDENTIALS=" + filepath.Join(home, "credentials"),
	}, env)
}

// A gateway is a running `mayfly serve`. Its Output is the banner and the log.
type gateway struct {
	*testkit.Process
	t      testing.TB
	Origin string // such as http://127.0.0.1:1234
	URL    string // of the endpoint, on Origin
}

// serve runs `mayfly serve` with args until the test ends, and returns when it
// is ready. Unless env or args say otherwise it has free ports and its own state.
func serve(t testing.TB, env []string, args ...string) *gateway {
	t.Helper()
	g := launch(t, env, args...)
	testkit.Eventually(t, "the gateway is ready", func() bool { return status(g.Origin+"/readyz") == http.StatusOK })
	return g
}

// launch is serve, but returns as soon as the gateway listens.
func launch(t testing.TB, env []string, args ...string) *gateway {
	t.Helper()
	g := &gateway{Process: testkit.Start(t, isolated(t, env...), binary(t), append([]string{"serve"}, args...)...), t: t}
	g.Origin = g.Await(`(?m)^Serving (https?://[^/\s]+)`)
	if listen := regexp.MustCompile(`(?m)^Listen +(\S+)`).FindStringSubmatch(g.Output.String()); listen != nil {
		g.Origin = "http://" + listen[1]
	}
	g.URL = g.Origin + "/mcp"
	return g
}

// Await waits for the output to match a pattern, and returns the pattern's last group.
func (g *gateway) Await(pattern string) string {
	g.t.Helper()
	var found []string
	re := regexp.MustCompile(pattern)
	testkit.Eventually(g.t, "the gateway prints "+pattern, func() bool {
		exited := g.hasExited()
		if found = re.FindStringSubmatch(g.Output.String()); found == nil && exited {
			g.t.Fatalf("the gateway exited without printing %s", pattern)
		}
		return found != nil
	})
	return found[len(found)-1]
}

func (g *gateway) hasExited() bool {
	select {
	case <-g.Exited:
		return true
	default:
		return false
	}
}

// Admin returns the origin of the console and /metrics, and the console's token.
func (g *gateway) Admin() (origin, token string) {
	g.t.Helper()
	origin, token, _ = strings.Cut(g.Await(`(?m)^Console (\S+)`), "/#token=")
	return origin, token
}

// Signal sends a signal, or skips the test where there are none.
func (g *gateway) Signal(sig syscall.Signal) {
	g.t.Helper()
	if runtime.GOOS == "windows" {
		g.t.Skip("Windows has no signals")
	}
	if err := g.Process.Process.Signal(sig); err != nil {
		g.t.Fatal(err)
	}
}

// ExitCode waits for the gateway to end. It is -1 after a fatal signal.
func (g *gateway) ExitCode() int {
	g.t.Helper()
	testkit.Eventually(g.t, "the gateway exits", g.hasExited)
	return g.ProcessState.ExitCode()
}

// Stop shuts the gateway down, which must succeed.
func (g *gateway) Stop() {
	g.t.Helper()
	if g.Signal(syscall.SIGTERM); g.ExitCode() != 0 {
		g.t.Fatalf("the gateway ended with %v", g.ProcessState)
	}
}

// Reload runs change, and waits until the gateway has read its config again, well or badly.
func (g *gateway) Reload(change func()) {
	g.t.Helper()
	reloads := func() int { return strings.Count(g.Output.String(), `"the config was`) }
	before := reloads()
	change()
	testkit.Eventually(g.t, "the config is read again", func() bool { return reloads() > before })
}

// dial returns a connection that sends headers, given as names and values in turn.
func dial(t testing.TB, url string, headers ...string) *transport.Conn {
	t.Helper()
	conn, err := transport.Dial(url, &transport.DialOptions{Header: headerOf(headers)})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = conn.Close() })
	return conn
}

// dialAs returns a connection that presents a token or an API key.
func dialAs(t testing.TB, url, token string) *transport.Conn {
	t.Helper()
	return dial(t, url, "Authorization", "Bearer "+token)
}

func headerOf(pairs []string) http.Header {
	header := http.Header{}
	for pair := range slices.Chunk(pairs, 2) {
		header.Add(pair[0], pair[1])
	}
	return header
}

// obj is a JSON object of a config.
type obj = map[string]any

// child returns the config of the fixture's stdio server, "modern" or "legacy", with further keys.
func child(t testing.TB, era string, keys obj) obj {
	server := obj{"command": fixture.Child(t).Path, "args": []string{era}}
	for key, value := range keys {
		server[key] = value
	}
	return server
}

// newConfig writes a config file with servers and Mayfly's settings, and returns its path.
func newConfig(t testing.TB, servers, settings obj) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), "mcp.json")
	writeConfig(t, path, servers, settings)
	return path
}

func writeConfig(t testing.TB, path string, servers, settings obj) {
	t.Helper()
	data, err := json.MarshalIndent(obj{"mcpServers": servers, "mayfly": settings}, "", "  ")
	must(t, err)
	must(t, os.WriteFile(path, data, 0o600))
}

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// An outcome is how a program ended.
type outcome struct {
	Stdout, Stderr string
	Code           int
}

// run runs a program to its end, with env added to this process's environment.
func run(t testing.TB, env []string, program string, args ...string) outcome {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), 3*testkit.Patience)
	defer cancel()
	var stdout, stderr bytes.Buffer
	cmd := exec.CommandContext(ctx, program, args...)
	cmd.Env, cmd.Stdout, cmd.Stderr, cmd.WaitDelay = append(os.Environ(), env...), &stdout, &stderr, time.Second
	if err := cmd.Run(); cmd.ProcessState == nil || ctx.Err() != nil {
		t.Fatalf("%s: %v\n%s", program, err, &stderr)
	}
	return outcome{stdout.String(), stderr.String(), cmd.ProcessState.ExitCode()}
}

// mayfly runs a command of the binary to its end.
func mayfly(t testing.TB, env []string, args ...string) outcome {
	t.Helper()
	return run(t, isolated(t, env...), binary(t), args...)
}

// Want fails the test unless the program ended with code, and printed each of the words.
func (o outcome) Want(t testing.TB, code int, words ...string) {
	t.Helper()
	if o.Code != code {
		t.Fatalf("exit status %d, want %d\n%s%s", o.Code, code, o.Stdout, o.Stderr)
	}
	wantWords(t, o.Stdout+o.Stderr, words...)
}

func wantWords(t testing.TB, text string, words ...string) {
	t.Helper()
	for _, word := range words {
		if !strings.Contains(text, word) {
			t.Errorf("%q is missing from:\n%.4000s", word, text)
		}
	}
}

// once makes a new connection for each request, so that none holds up a shutdown.
var once = &http.Client{Transport: &http.Transport{DisableKeepAlives: true}, Timeout: testkit.Patience}

// status returns the status of a GET, or 0 if there is no answer.
func status(url string) int {
	resp, err := once.Get(url)
	if err != nil {
		return 0
	}
	defer resp.Body.Close()
	return resp.StatusCode
}

// A reply is an HTTP response, read to its end.
type reply struct {
	Status int
	Header http.Header
	Body   string
}

// fetch makes a GET, or with a body a POST of JSON. Headers are names and values in turn.
func fetch(t testing.TB, url, body string, headers ...string) reply {
	t.Helper()
	req, err := http.NewRequestWithContext(t.Context(), http.MethodGet, url, strings.NewReader(body))
	must(t, err)
	if req.Header = headerOf(headers); body != "" {
		req.Method = http.MethodPost
		req.Header.Set("Content-Type", "application/json")
		req.Header.Set("Accept", "application/json, text/event-stream")
	}
	req.Host = req.Header.Get("Host")
	resp, err := once.Do(req)
	must(t, err)
	defer resp.Body.Close()
	data, err := io.ReadAll(resp.Body)
	must(t, err)
	return reply{resp.StatusCode, resp.Header, string(data)}
}

const modernMeta = `"_meta":{"io.modelcontextprotocol/protocolVersion":"2026-07-28","io.modelcontextprotocol/clientCapabilities":{"elicitation":{}}}`

func callBody(tool, arguments string) string {
	return `{"jsonrpc":"2.0","id":1,"method":"tools/call","params":{"name":"` + tool + `","arguments":` + arguments + `,` + modernMeta + `}}`
}

// postCall calls a tool with one plain POST.
func postCall(t testing.TB, url, tool, arguments string, headers ...string) reply {
	t.Helper()
	return fetch(t, url, callBody(tool, arguments), append(headers, "MCP-Protocol-Version", "2026-07-28", "Mcp-Method", "tools/call", "Mcp-Name", tool)...)
}

// Want fails the test unless the reply has a status, and each of the words in its body.
func (r reply) Want(t testing.TB, status int, words ...string) {
	t.Helper()
	if r.Status != status {
		t.Fatalf("HTTP %d, want %d: %.2000s", r.Status, status, r.Body)
	}
	wantWords(t, r.Body, words...)
}

// alive reports whether there is a process with that id.
func alive(pid int) bool {
	p, err := os.FindProcess(pid)
	return err == nil && (runtime.GOOS == "windows" || p.Signal(syscall.Signal(0)) == nil)
}
