package cli_test

import (
	"context"
	"fmt"
	"io"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"runtime"
	"strings"
	"testing"

	"github.com/mayfly/mayfly/auth"
	"github.com/mayfly/mayfly/internal/testkit"
	"github.com/mayfly/mayfly/internal/testkit/oidctest"
	"github.com/mayfly/mayfly/mcp"
	"github.com/mayfly/mayfly/server"
	"github.com/mayfly/mayfly/transport"
)

// A desk is one user's machine, with a provider and a server that trusts it.
type desk struct {
	*testing.T
	provider *oidctest.Provider
	url, dir string
	env      []string
}

func newDesk(t *testing.T) *desk {
	d := &desk{T: t, provider: oidctest.Start(t, oidctest.Options{Groups: map[string][]string{"alice": {"staff"}}}), dir: t.TempDir()}
	d.env = []string{"MAYFLY_CREDENTIALS=" + filepath.Join(d.dir, "credentials"), "GORACE=atexit_sleep_ms=0"}
	s := server.New("whoami", "1", nil)
	for _, name := range []string{"whoami", "erase"} {
		server.Tool(s, name, "Name the caller.", func(ctx context.Context, _ struct{}) (string, error) {
			return "you are " + mcp.CallerFrom(ctx).Subject, nil
		})
	}
	web := httptest.NewUnstartedServer(nil)
	d.url = "http://" + web.Listener.Addr().String() + "/mcp"
	guard, err := auth.New(auth.Options{Issuer: d.provider.Issuer, PublicURL: d.url, RequiredScopes: []string{"read"}})
	if err != nil {
		t.Fatal(err)
	}
	h := auth.ToolScopes(s, map[string][]string{"erase": {"write"}})
	if web.Config.Handler, err = transport.NewHTTP(h, &transport.HTTPOptions{Authenticate: guard.Authenticate}); err != nil {
		t.Fatal(err)
	}
	web.Start()
	t.Cleanup(web.Close)
	return d
}

// jwt needs its dot: a page's random code challenge may have "eyJ" in it.
var jwt = regexp.MustCompile(`eyJ[\w-]+\.`)

// start runs mayfly, and returns its input, its output, and a function that awaits a status and a text.
func (d *desk) start(args ...string) (io.Writer, *testkit.Buffer, func(status int, text string)) {
	ctx, cancel := context.WithTimeout(d.Context(), testkit.Patience)
	d.Cleanup(cancel)
	cmd, out := exec.CommandContext(ctx, "mayfly", args...), new(testkit.Buffer)
	cmd.Env, cmd.Stdout, cmd.Stderr = append(os.Environ(), d.env...), out, out
	in, _ := cmd.StdinPipe()
	if err := cmd.Start(); err != nil {
		d.Fatal(err)
	}
	return in, out, func(status int, text string) {
		d.Helper()
		if err := cmd.Wait(); cmd.ProcessState.ExitCode() != status || !strings.Contains(out.String(), text) || jwt.MatchString(out.String()) {
			d.Fatalf("mayfly %q: %v; want status %d, %q and no token:\n%s", args, err, status, text, out)
		}
	}
}

func (d *desk) run(status int, text string, args ...string) {
	d.Helper()
	_, _, expect := d.start(args...)
	expect(status, text)
}

func (d *desk) awaitPage(text func() string) (page string) {
	testkit.Eventually(d, "a page is shown", func() bool {
		page = regexp.MustCompile(`http://\S+/authorize\S+\n`).FindString(text())
		return page != ""
	})
	return strings.TrimSpace(page)
}

// login signs in from a browser on another machine.
func (d *desk) login(user string, args ...string) {
	d.Helper()
	in, out, expect := d.start(append([]string{"login", "--no-browser"}, args...)...)
	back, err := d.provider.Redirect(d.Context(), user, d.awaitPage(out.String))
	if err != nil {
		d.Fatal(err)
	}
	fmt.Fprintf(in, "something else\n %s \r\n", back)
	expect(0, "Signed in.")
}

func TestLoginServesOtherCommandsUntilLogout(t *testing.T) {
	d := newDesk(t)
	d.run(1, "run `mayfly login "+d.url+"`", "call", "whoami", d.url)
	d.run(1, "give its client id", "login", "--no-browser", d.url)
	d.login("alice", "--client-id", oidctest.PublicClient, d.url)
	d.run(0, "you are alice", "call", "whoami", d.url)

	d.run(1, "run `mayfly login --scope=write "+d.url+"`", "call", "erase", d.url)
	d.login("alice", "--scope=write", d.url) // just as advised: the client and the first scope are remembered
	d.run(0, "you are alice", "call", "erase", d.url)

	d.run(0, "Signed out.", "logout", d.url)
	d.run(1, "sign-in is required", "call", "whoami", d.url)
	d.run(0, "not signed in", "logout", d.url)
}

func TestLoginOpensTheBrowser(t *testing.T) {
	if runtime.GOOS == "windows" {
		t.Skip("the stand-in for a browser is a shell script")
	}
	d := newDesk(t)
	script := filepath.Join(d.dir, "my browser")
	if err := os.WriteFile(script, []byte("#!/bin/sh\necho \"$1\" > \"$0.page\"\n"), 0o700); err != nil {
		t.Fatal(err)
	}
	d.env = append(d.env, "BROWSER="+script, "MAYFLY_CLIENT_SECRET="+oidctest.ServiceSecret)
	_, _, expect := d.start("login", "--client-id", oidctest.ServiceClient, "--redirect-url", "http://127.0.0.1/callback", d.url)
	page := d.awaitPage(func() string {
		data, _ := os.ReadFile(script + ".page")
		return string(data)
	})
	if err := d.provider.Browser("bob")(t.Context(), page); err != nil {
		t.Fatal(err)
	}
	expect(0, "Signed in.")
	d.run(0, "you are bob", "call", "whoami", d.url)
}

func TestLoginTakesItsClientFromAConfigFile(t *testing.T) {
	d := newDesk(t)
	file := filepath.Join(d.dir, "mcp.json")
	if err := os.WriteFile(file, fmt.Appendf(nil, `{"mcpServers": {"work": {"url": %q, "oauth": {"clientId": %q}}}}`, d.url, oidctest.PublicClient), 0o600); err != nil {
		t.Fatal(err)
	}
	d.run(2, "no remote server", "login", "--config", file, "play")
	d.login("alice", "--config", file, "work")
	d.run(0, "you are alice", "call", "whoami", d.url)
	d.run(0, "Signed out.", "logout", "--config", file, "work")
}

func TestLoginExplainsItself(t *testing.T) {
	d := newDesk(t)
	d.run(0, "does not ask for a sign-in", "login", "--no-browser", serveFixture(t)+"/mcp")
	d.run(2, "not an absolute http or https URL", "login", "example")
	d.run(2, "redirect URL must be http on this machine", "login", "--redirect-url", "https://app.test/callback", d.url)
	d.run(2, "1 arg", "logout")
}
