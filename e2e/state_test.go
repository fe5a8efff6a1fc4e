package e2e_test

import (
	"context"
	"net/http"
	"os"
	"path/filepath"
	"syscall"
	"testing"

	"github.com/mayfly/mayfly/client"
	"github.com/mayfly/mayfly/internal/testkit"
	"github.com/mayfly/mayfly/internal/testkit/fixture"
	"github.com/mayfly/mayfly/internal/testkit/rawclient"
	"github.com/mayfly/mayfly/mcp"
	"github.com/mayfly/mayfly/seal"
	"github.com/mayfly/mayfly/server"
)

func (g *gateway) stateDir() string { return g.Await(`(?m)^State +(.+)$`) }

// A waiter is an upstream whose tool "wait" returns when it is released.
type waiter struct {
	url              string
	entered, release chan struct{}
}

func newWaiter(t *testing.T) *waiter {
	w := &waiter{entered: make(chan struct{}, 16), release: make(chan struct{})}
	s := fixture.Modern(nil)
	server.Tool(s, "wait", "", func(ctx context.Context, _ struct{}) (string, error) {
		w.entered <- struct{}{}
		select {
		case <-w.release:
		case <-ctx.Done():
		}
		return "released", ctx.Err()
	})
	w.url = fixture.Serve(t, s, nil)
	return w
}

// call starts a call of tool, and returns when it has reached the waiter. Its text or error comes later.
func (w *waiter) call(t *testing.T, h mcp.Handler, tool string) <-chan string {
	t.Helper()
	ended := make(chan string, 1)
	go func() {
		if res, err := h.ServeMCP(t.Context(), fixture.Call(tool, "{}")); err != nil {
			ended <- err.Error()
		} else {
			ended <- fixture.Text(res)
		}
	}()
	select {
	case <-w.entered:
	case early := <-ended:
		t.Fatalf("the call ended early: %s", early)
	}
	return ended
}

func TestARestartWithDefaultsFindsTheSameKeyAndTasks(t *testing.T) {
	w, env, addr := newWaiter(t), []string{"XDG_STATE_HOME=" + t.TempDir()}, testkit.FreeAddr(t)
	args := []string{"--listen", addr, "--config", newConfig(t, obj{"w": obj{"url": w.url, "taskAfter": "10ms"}}, nil)}
	g := serve(t, env, args...)
	old := rawclient.HTTP(t, "2025-11-25", g.URL)
	old.Initialize()
	id, _, err := client.New(dial(t, g.URL), nil).StartTool(t.Context(), "w__wait", nil)
	if err != nil || id == "" {
		t.Fatalf("no task: %v", err)
	}

	// The task outlasts the port, so the next process starts while this one holds the folder.
	g.Signal(syscall.SIGTERM)
	testkit.Eventually(t, "the port is closed", func() bool { return status(g.Origin+"/healthz") == 0 })
	next := testkit.Start(t, isolated(t, env...), binary(t), append([]string{"serve"}, args...)...)
	restarted := &gateway{Process: next, t: t}
	restarted.Await("waiting for the previous instance")
	close(w.release)
	if g.ExitCode() != 0 || restarted.stateDir() != g.stateDir() {
		t.Fatalf("%v; the state moved from %s to %s", g.ProcessState, g.stateDir(), restarted.stateDir())
	}

	if res, err := client.New(dial(t, g.URL), nil).Wait(t.Context(), id); err != nil || res.Text() != "released" {
		t.Errorf("the task after the restart: %v, %v", res, err)
	}
	wantWords(t, old.Result("tools/call", `"name":"w__echo","arguments":{"still":"here"}`), `"still":"here"`)
}

func TestTwoInstancesWithDefaultsBothWorkAndEachFindsItsOwnState(t *testing.T) {
	env := []string{"XDG_STATE_HOME=" + t.TempDir(), "MAYFLY_ADMIN="}
	start := func(addr string) *gateway {
		g := serve(t, env, "--listen", addr, "--", fixture.Child(t).Path, "modern")
		admin, _ := g.Admin()
		postCall(t, g.URL, "echo", "{}").Want(t, http.StatusOK, `"result"`)
		fetch(t, admin+"/metrics", "").Want(t, http.StatusOK, "tools/call")
		return g
	}
	one, two := testkit.FreeAddr(t), testkit.FreeAddr(t)
	first, second := start(one), start(two)
	if third := start("127.0.0.1:0"); first.stateDir() == second.stateDir() || third.stateDir() == first.stateDir() {
		t.Fatal("two instances share a folder")
	}
	first.Stop()
	second.Stop()
	if start(two).stateDir() != second.stateDir() || start(one).stateDir() != first.stateDir() {
		t.Error("started in the other order, they swapped their state")
	}
}

func TestTwoInstancesGivenOneStateFolderAreRefused(t *testing.T) {
	args := []string{"--state", t.TempDir(), "--", fixture.Child(t).Path, "modern"}
	g := serve(t, nil, args...)
	mayfly(t, nil, append([]string{"serve"}, args...)...).Want(t, 1, args[1], "another instance")
	postCall(t, g.URL, "echo", "{}").Want(t, http.StatusOK, `"result"`)
}

func TestWithoutAPlaceForStateItServesAllButTasks(t *testing.T) {
	file := filepath.Join(t.TempDir(), "file")
	must(t, os.WriteFile(file, nil, 0o600))
	env := []string{"XDG_STATE_HOME=" + file}
	g := serve(t, env, "--", fixture.Child(t).Path, "modern")
	g.Await("no state folder")
	mayfly(t, nil, "call", "echo", "{}", g.URL).Want(t, 0)
	mayfly(t, env, "serve", "--config", newConfig(t, obj{"a": child(t, "modern", obj{"taskAfter": "1s"})}, nil)).Want(t, 2, "taskAfter", "--state")
}

func TestOnAServerlessHostNoKeyIsMadeUp(t *testing.T) {
	state, upstream := t.TempDir(), fixture.Serve(t, fixture.Modern(nil), nil)
	env := []string{"K_SERVICE=test", "MAYFLY_STATE=" + state}
	g := serve(t, env, upstream)
	postCall(t, g.URL, "echo", "{}").Want(t, http.StatusOK, `"result"`)
	wantWords(t, postCall(t, g.URL, "ask2", "{}").Body, `"error"`, "MAYFLY_KEYS")
	if files, _ := os.ReadDir(state); len(files) > 0 {
		t.Errorf("it kept %v", files)
	}

	env = append(env, "MAYFLY_KEYS="+seal.NewKey())
	req := fixture.Call("ask2", `{"who":"me"}`)
	for range 2 { // each round on an instance of its own
		req = fixture.Answer(t, req, fixture.Must(t.Context(), t, dial(t, serve(t, env, upstream).URL), req))
	}
	if got := fixture.Text(fixture.Must(t.Context(), t, dial(t, serve(t, env, upstream).URL), req)); got != "FIRST ME, SECOND ME" {
		t.Errorf("got %q", got)
	}
}
