package cli_test

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/rogpeppe/go-internal/testscript"

	"github.com/mayfly/mayfly/cluster"
	"github.com/mayfly/mayfly/internal/cli"
	"github.com/mayfly/mayfly/internal/testkit"
	"github.com/mayfly/mayfly/tasks"
	"github.com/mayfly/mayfly/transport"
)

// TestMain puts the programs mayfly, modern, legacy and sloppy on PATH.
func TestMain(m *testing.M) {
	testscript.Main(m, map[string]func(){
		"mayfly": func() { os.Exit(cli.Main(os.Args[1:])) },
		"modern": modernMain,
		"legacy": legacyMain,
		"sloppy": sloppyMain,
	})
}

// serveFixture serves the fixture at /mcp, and to one token at /private, and returns the origin.
func serveFixture(t *testing.T) string {
	t.Helper()
	quiet := slog.New(slog.DiscardHandler)
	node, err := cluster.Open(t.Context(), cluster.Options{Dir: t.TempDir(), Logger: quiet})
	if err != nil {
		t.Fatal(err)
	}
	m := tasks.New(tasks.Options{Store: node.Store(), Bus: node.Bus(), PollInterval: 50 * time.Millisecond, Logger: quiet})
	endpoint, err := transport.NewHTTP(fixture(m), &transport.HTTPOptions{Logger: quiet})
	if err != nil {
		t.Fatal(err)
	}
	mux := http.NewServeMux()
	mux.Handle("/mcp", endpoint)
	mux.HandleFunc("/private", func(w http.ResponseWriter, r *http.Request) {
		if r.Header.Get("Authorization") != "Bearer open-sesame" {
			w.Header().Set("WWW-Authenticate", "Bearer")
			http.Error(w, "who are you?", http.StatusUnauthorized)
			return
		}
		endpoint.ServeHTTP(w, r)
	})
	mux.HandleFunc("/{$}", func(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, "<html>Welcome</html>") })
	web := httptest.NewServer(mux)
	t.Cleanup(func() {
		web.CloseClientConnections()
		web.Close()
		ctx, cancel := context.WithTimeout(context.Background(), 100*time.Millisecond)
		defer cancel()
		_ = m.Shutdown(ctx) // a script may leave a task running
		_ = node.Close()
	})
	return web.URL
}

func TestScripts(t *testing.T) {
	origin := serveFixture(t)
	testscript.Run(t, testscript.Params{
		Dir: "testdata/scripts",
		Setup: func(env *testscript.Env) error {
			env.Setenv("ORIGIN", origin)
			env.Setenv("URL", origin+"/mcp")
			env.Setenv("ADDR", strings.TrimPrefix(origin, "http://"))
			env.Setenv("NOWHERE", "http://"+testkit.FreeAddr(t)+"/mcp")
			env.Setenv("MAYFLY_CREDENTIALS", env.WorkDir+"/credentials")
			env.Setenv("GORACE", "atexit_sleep_ms=0")
			return nil
		},
		Cmds: map[string]func(*testscript.TestScript, bool, []string){
			// fails STATUS ARG... runs mayfly and expects that exit status.
			"fails": func(ts *testscript.TestScript, _ bool, args []string) {
				err := ts.Exec("mayfly", args[1:]...)
				if exit, ok := errors.AsType[*exec.ExitError](err); !ok || strconv.Itoa(exit.ExitCode()) != args[0] {
					ts.Fatalf("got %v, want exit status %s", err, args[0])
				}
			},
			// await FILE waits until it exists.
			"await": func(ts *testscript.TestScript, _ bool, args []string) {
				for deadline := time.Now().Add(testkit.Patience); ; time.Sleep(10 * time.Millisecond) {
					if _, err := os.Stat(ts.MkAbs(args[0])); err == nil || time.Now().After(deadline) {
						ts.Check(err)
						return
					}
				}
			},
			// keep NAME sets a variable to the last standard output.
			"keep": func(ts *testscript.TestScript, _ bool, args []string) {
				ts.Setenv(args[0], strings.TrimSpace(ts.ReadFile("stdout")))
			},
			// bytes FILE QUOTED writes a Go string to a file.
			"bytes": func(ts *testscript.TestScript, _ bool, args []string) {
				data, err := strconv.Unquote(args[1])
				ts.Check(errors.Join(err, os.WriteFile(ts.MkAbs(args[0]), []byte(data), 0o600)))
			},
		},
	})
}

func TestARealLegacyServer(t *testing.T) {
	everything := testkit.NPM(t, ".bin/mcp-server-everything")
	for want, args := range map[string][]string{
		"get-sum":          {"ls"},
		"is 5":             {"call", "get-sum", "a=2", "b=3"},
		"Ada Lovelace":     {"call", "trigger-elicitation-request", "--answer", "name=Ada Lovelace"},
		"weather in Paris": {"prompt", "args-prompt", "city=Paris"},
	} {
		t.Run(want, func(t *testing.T) {
			t.Parallel()
			out, err := exec.CommandContext(t.Context(), "mayfly", append(args, "--", everything, "stdio")...).CombinedOutput()
			if err != nil || !strings.Contains(string(out), want) {
				t.Errorf("%v\n%s", err, out)
			}
		})
	}
}
