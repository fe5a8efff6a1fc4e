package e2e_test

import (
	"net/http"
	"syscall"
	"testing"

	"github.com/mayfly/mayfly/internal/testkit"
	"github.com/mayfly/mayfly/internal/testkit/fixture"
	"github.com/mayfly/mayfly/internal/testkit/natstest"
	"github.com/mayfly/mayfly/mcp"
	"github.com/mayfly/mayfly/seal"
)

func TestShutdownDrainsCallsClosesStreamsAndEndsChildren(t *testing.T) {
	t.Parallel()
	w := newWaiter(t)
	g := serve(t, nil, "--config", newConfig(t, obj{"w": obj{"url": w.url}, "kid": child(t, "legacy", nil)}, nil))
	conn := dial(t, g.URL)
	pid := fixture.StatsOf(t.Context(), t, conn, "kid__stats").PID
	stream := fixture.Open(t.Context(), t, conn, mcp.Filter{ToolsChanged: true})
	call := w.call(t, conn, "w__wait")

	g.Signal(syscall.SIGTERM)
	if err := <-stream.Ended; err != nil {
		t.Errorf("the stream got no closing result: %v", err)
	}
	fetch(t, g.Origin+"/readyz", "").Want(t, http.StatusServiceUnavailable)
	testkit.Eventually(t, "the port is closed", func() bool { return status(g.Origin+"/healthz") == 0 })
	if !alive(pid) {
		t.Error("the child ended before the calls had")
	}
	close(w.release)
	if got := <-call; got != "released" || g.ExitCode() != 0 || alive(pid) {
		t.Errorf("the call gave %q; %v; the child is alive: %v", got, g.ProcessState, alive(pid))
	}
}

func TestACallThatOutlastsTheShutdownTimeoutIsToldSo(t *testing.T) {
	w := newWaiter(t)
	g := serve(t, nil, "--config", newConfig(t, obj{"w": obj{"url": w.url}}, obj{"shutdownTimeout": "50ms"}))
	call := w.call(t, dial(t, g.URL), "w__wait")
	g.Stop()
	wantWords(t, <-call, "unknown")
	g.Await("calls were still running")
}

func TestASecondSignalEndsItAtOnce(t *testing.T) {
	t.Parallel()
	w := newWaiter(t)
	g := serve(t, nil, "--config", newConfig(t, obj{"w": obj{"url": w.url}, "kid": child(t, "legacy", nil)}, obj{"shutdownTimeout": "1h"}))
	pid := fixture.StatsOf(t.Context(), t, dial(t, g.URL), "kid__stats").PID
	w.call(t, dial(t, g.URL), "w__wait")
	g.Signal(syscall.SIGTERM)
	testkit.Eventually(t, "the port is closed", func() bool { return status(g.Origin+"/healthz") == 0 })
	if g.Signal(syscall.SIGTERM); g.ExitCode() == 0 {
		t.Error("an interrupted shutdown counts as a clean one")
	}
	testkit.Eventually(t, "the child has gone", func() bool { return !alive(pid) })
}

func TestAHangUpWithNothingToReloadIsAShutdown(t *testing.T) {
	g := serve(t, nil, "--", fixture.Child(t).Path, "legacy")
	if g.Signal(syscall.SIGHUP); g.ExitCode() != 0 {
		t.Error(g.ProcessState)
	}
}

func TestAnOwnerFinishesTheCallsOfOtherReplicasBeforeItGoes(t *testing.T) {
	t.Parallel()
	w := newWaiter(t)
	env := []string{"MAYFLY_KEYS=" + seal.NewKey(), "MAYFLY_CLUSTER=" + natstest.Start(t, 1).URL}
	bridge := []string{"--", binary(t), "serve", "--stdio", w.url} // a child whose calls the test can hold
	owner := serve(t, env, bridge...)
	other := serve(t, env, bridge...)
	other.Await("another replica runs it")
	conn := dial(t, other.URL)
	call := w.call(t, conn, "wait")

	owner.Signal(syscall.SIGTERM)
	testkit.Eventually(t, "the port is closed", func() bool { return status(owner.Origin+"/healthz") == 0 })
	fixture.Must(t.Context(), t, conn, fixture.Call("echo", "{}"))
	close(w.release)
	if got := <-call; got != "released" || owner.ExitCode() != 0 {
		t.Errorf("the call gave %q; %v", got, owner.ProcessState)
	}
	fixture.Must(t.Context(), t, conn, fixture.Call("echo", "{}"))
}
