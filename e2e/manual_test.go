package e2e_test

import (
	"context"
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/mayfly/mayfly/cluster"
	"github.com/mayfly/mayfly/internal/testkit"
	"github.com/mayfly/mayfly/internal/testkit/fixture"
	"github.com/mayfly/mayfly/internal/testkit/manual"
	"github.com/mayfly/mayfly/internal/testkit/natstest"
	"github.com/mayfly/mayfly/server"
	"github.com/mayfly/mayfly/tasks"
)

// notRun begins the commands that need what a test cannot have, or that run the tests themselves.
var notRun = []string{"docker ", "aws ", "CGO_ENABLED=0 GOOS=linux", "go test ", "MAYFLY_TEST_FULL_SIZE=1 go test ", "cd bench", "(cd interop && npm ci)", "nats-server ", "mayfly login --client-id "}

// manualServer has the tools that the manual's commands call.
func manualServer(t *testing.T) string {
	node, err := cluster.Open(t.Context(), cluster.Options{Dir: t.TempDir()})
	must(t, err)
	s, m := server.New("manual", "1", nil), tasks.New(tasks.Options{Store: node.Store(), Bus: node.Bus()})
	t.Cleanup(func() { _, _ = m.Shutdown(t.Context()), node.Close() })
	m.Extend(s)
	type arguments struct {
		Query string `json:"query,omitzero"`
		Path  string `json:"path,omitzero"`
		Repo  string `json:"repo,omitzero"`
	}
	type confirmation struct {
		Confirm bool `json:"confirm"`
	}
	for _, name := range []string{"search", "read", "list_allowed_directories"} {
		server.Tool(s, name, "Does nothing.", func(context.Context, arguments) (string, error) { return "done", nil })
	}
	server.Tool(s, "build", "Takes a while.", func(ctx context.Context, _ arguments) (string, error) { return "done", m.Detach(ctx, nil) })
	server.Tool(s, "prune", "Asks twice.", func(ctx context.Context, _ arguments) (_ string, err error) {
		for _, key := range []string{"first", "second"} {
			if _, err = server.Ask[confirmation](ctx, key, "Prune?"); err != nil {
				break
			}
		}
		return "done", err
	})
	return fixture.Serve(t, s, nil)
}

var (
	anyURL      = regexp.MustCompile(`https?://[^\s"']+`)
	natsURL     = regexp.MustCompile(`nats://[^\s"']+`)
	listenFlag  = regexp.MustCompile(`--listen \S+`)
	endsComment = regexp.MustCompile(`(?m) +#.*$`)
)

// The manual's commands run as written, but for addresses and folders, which become this test's own.
func TestTheManualsCommandsWork(t *testing.T) {
	t.Parallel()
	shell, url := testkit.Program(t, "sh"), manualServer(t)
	for name, page := range manual.Pages(t) {
		for _, block := range manual.Blocks(page, "sh") {
			var script []string
			for _, command := range strings.Split(strings.TrimSpace(endsComment.ReplaceAllString(strings.NewReplacer("\\\n", " ", "\n ", " ").Replace(block.Text), "")), "\n") {
				command = listenFlag.ReplaceAllString(anyURL.ReplaceAllString(command, url), "--listen "+testkit.FreeAddr(t))
				switch {
				case slices.ContainsFunc(notRun, func(start string) bool { return strings.HasPrefix(command, start) }):
				case strings.Contains(command, "mayfly serve "), strings.Contains(command, "npx "):
					t.Run(name, func(t *testing.T) { runManual(t, shell, url, command) })
				default:
					script = append(script, command)
				}
			}
			if len(script) > 0 {
				t.Run(name, func(t *testing.T) { runManual(t, shell, url, strings.Join(script, "\n")) })
			}
		}
	}
}

func runManual(t *testing.T, shell, url, script string) {
	t.Log(script)
	dir, bin, web := t.TempDir(), t.TempDir(), once
	must(t, os.Symlink(binary(t), filepath.Join(bin, "mayfly")))
	for _, name := range []string{"mcp.json", ".mcp.json"} {
		writeConfig(t, filepath.Join(dir, name), obj{"up": obj{"url": url}}, obj{})
	}
	script = strings.NewReplacer("/srv/docs", dir, "~/notes", dir).Replace(script)
	switch {
	case strings.Contains(script, "npx "):
		testkit.NPM(t, ".bin")
		dir = filepath.Join(testkit.Root(), "interop")
	case strings.Contains(script, "go run "):
		dir = testkit.Root()
		script = strings.Replace(script, "go run ./cmd/mayfly", "mayfly", 1) // go run would not pass on the signal
	case strings.Contains(script, "curl "):
		testkit.Program(t, "curl")
		script += ` | grep '"result"'`
	case strings.Contains(script, "--tls-cert"):
		web = certify(t, filepath.Join(dir, "fullchain.pem"), filepath.Join(dir, "key.pem"))
	case natsURL.MatchString(script):
		script = natsURL.ReplaceAllString(script, natstest.Start(t, 1).URL)
	}
	env := isolated(t, "PATH="+bin+string(os.PathListSeparator)+os.Getenv("PATH"), "url="+url, "dir="+dir, "npm_config_offline=true", "MAYFLY_KEYS="+manualKey)
	if before, serving, found := strings.Cut(script, "mayfly serve "); found {
		g := &gateway{Process: testkit.Start(t, env, shell, "-ec", `cd "$dir"; `+before+"exec mayfly serve "+serving), t: t}
		origin := g.Await(`(?m)^Serving (https?://[^/\s]+)`)
		g.Await(`\d+ tools`)
		resp, err := web.Get(origin + "/healthz")
		must(t, err)
		must(t, resp.Body.Close())
		if resp.StatusCode != http.StatusOK {
			t.Error(resp.Status)
		}
		return
	}
	switch result := run(t, env, shell, "-ec", `cd "$dir"; `+script); {
	case strings.Contains(script, "server-everything"):
		result.Want(t, 1, "legacy")
	default:
		result.Want(t, 0)
	}
}

const manualKey = "AAECAwQFBgcICQoLDA0ODxAREhMUFRYXGBkaGxwdHh8="
