package check_test

import (
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"testing"

	"github.com/mayfly/mayfly/internal/check"
	"github.com/mayfly/mayfly/internal/testkit"
	"github.com/mayfly/mayfly/internal/testkit/natstest"
	"github.com/mayfly/mayfly/mcp"
	"github.com/mayfly/mayfly/seal"
	"github.com/mayfly/mayfly/transport"
)

// Both conformance servers declare logging, and have a fixture with allOf at its top level.
const fixtureFindings = "logging tool-portability"

func onStdio(program string, args ...string) check.Target {
	return check.Target{Command: transport.Command{Path: program, Args: args}}
}

// listening starts a program with a loopback address as its last argument, and returns its URL.
func listening(t *testing.T, env []string, program string, args ...string) string {
	t.Helper()
	addr := testkit.FreeAddr(t)
	testkit.Start(t, env, program, append(args, addr)...)
	testkit.AwaitPort(t, addr)
	return "http://" + addr + "/mcp"
}

func calling(tool, arguments string) check.Options {
	return check.Options{Call: &check.Call{Tool: tool, Arguments: func(mcp.Raw) (mcp.Raw, error) { return mcp.Raw(arguments), nil }}}
}

func wantServer(t *testing.T, report *check.Report, name, via string, era check.Era, version string) {
	t.Helper()
	if s := report.Servers[0]; s.Name != name || s.Transport != via || s.Era != era || !slices.Contains(s.Versions, version) || report.Context.Tokens == 0 {
		t.Errorf("got %+v, %+v", s, report.Context)
	}
}

func TestMayflysOwnServer(t *testing.T) {
	t.Parallel()
	program := testkit.Build(t, "./conformance/server")
	report := run(t, onStdio(program), check.Options{})
	wantServer(t, report, "mayfly-conformance", "stdio", check.Dual, mcp.Version)
	wantFindings(t, report, fixtureFindings)

	replica := func(key string) string {
		return listening(t, []string{seal.KeysVariable + "=" + key}, program, "-listen")
	}
	key := seal.NewKey()
	a, b, stranger := replica(key), replica(key), replica(seal.NewKey())
	question := calling("test_elicitation", `{"message":"Who?"}`)
	wantFindings(t, run(t, check.Target{URLs: []string{a, b}}, question), fixtureFindings)
	wantFindings(t, run(t, check.Target{URLs: []string{a, stranger}}, question), fixtureFindings+" replica-rounds replica-affinity", seal.KeysVariable)
	wantFindings(t, run(t, check.Target{URLs: []string{a}}, calling("test_sampling", `{"prompt":"p"}`)), fixtureFindings+" sampling")
	wantFindings(t, run(t, onStdio(program), calling("test_trigger_tool_change", `{}`)), fixtureFindings)
}

func TestTheBasketsReplicasHaveNoFinding(t *testing.T) {
	t.Parallel()
	url, env := natstest.Start(t, 1).URL, []string{seal.KeysVariable + "=" + seal.NewKey()}
	replica := func() string {
		return listening(t, env, testkit.Build(t, "./examples/basket"), "-cluster", url, "-listen")
	}
	report := run(t, check.Target{URLs: []string{replica(), replica()}}, calling("create_basket", `{}`))
	if report.Count(check.Error) > 0 || len(report.Rounds) != 1 || report.Rounds[0].Outcome != "complete" {
		t.Errorf("got %+v", report)
	}
}

// loopbackOnly keeps a Node server, which would listen on every address, to the local one.
const loopbackOnly = `const { Server } = require("node:net"), listen = Server.prototype.listen;
Server.prototype.listen = function (port, ...rest) { return listen.call(this, port, "127.0.0.1", ...rest) };`

func TestServerEverything(t *testing.T) {
	t.Parallel()
	const (
		name   = "mcp-servers/everything"
		always = "era replaced-feature list-capabilities roots logging"
	)
	program := testkit.NPM(t, "@modelcontextprotocol/server-everything/dist/index.js")
	report := run(t, onStdio("node", program, "stdio"), calling("trigger-sampling-request", `{"prompt":"p"}`))
	wantServer(t, report, name, "stdio", check.Legacy, "2025-11-25")
	wantFindings(t, report, always+" sampling", "resources/subscribe", "experimental tasks", `lacks "get-roots-list"`)

	preload, addr := filepath.Join(t.TempDir(), "loopback.cjs"), testkit.FreeAddr(t)
	if err := os.WriteFile(preload, []byte(loopbackOnly), 0o600); err != nil {
		t.Fatal(err)
	}
	_, port, _ := net.SplitHostPort(addr)
	testkit.Start(t, []string{"PORT=" + port}, "node", "--require", preload, program, "streamableHttp")
	testkit.AwaitPort(t, addr)
	report = run(t, check.Target{URLs: []string{"http://" + addr + "/mcp"}}, calling("get-roots-list", `{}`))
	wantServer(t, report, name, "http", check.Legacy, "2025-11-25")
	wantFindings(t, report, always+" origin session-id")
}

func TestTheGoSDKsConformanceServer(t *testing.T) {
	if os.Getenv("MAYFLY_TEST_ALL") == "" {
		testkit.Missing(t, "MAYFLY_TEST_ALL=1, since it downloads and builds go-sdk")
	}
	t.Parallel()
	program := filepath.Join(t.TempDir(), "go-sdk.exe")
	build := exec.Command("go", "build", "-o", program, "github.com/modelcontextprotocol/go-sdk/conformance/everything-server")
	build.Dir = filepath.Join(testkit.Root(), "interop", "go")
	if out, err := build.CombinedOutput(); err != nil {
		t.Fatalf("%v\n%s", err, out)
	}
	const name = "mcp-conformance-test-server"
	report := run(t, onStdio(program), check.Options{})
	wantServer(t, report, name, "stdio", check.Dual, mcp.Version)
	wantFindings(t, report, fixtureFindings)

	// Its handler checks Origin only if it is given a CrossOriginProtection, and answers bad JSON in plain text.
	report = run(t, check.Target{URLs: []string{listening(t, nil, program, "-http")}}, check.Options{})
	wantServer(t, report, name, "http", check.Dual, mcp.Version)
	wantFindings(t, report, fixtureFindings+" origin parse-error")

	report = run(t, check.Target{URLs: []string{listening(t, nil, program, "-stateless=false", "-http")}}, check.Options{})
	wantServer(t, report, name, "http", check.Legacy, "2025-11-25")
	wantFindings(t, report, fixtureFindings+" era origin session-id replaced-feature")
}
