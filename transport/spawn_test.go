package transport_test

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/mayfly/mayfly/internal/testkit"
	"github.com/mayfly/mayfly/internal/testkit/fixture"
	"github.com/mayfly/mayfly/mcp"
	"github.com/mayfly/mayfly/transport"
)

// journal returns a quirk that has a child note its events, and a function that reads them.
func journal(t *testing.T) (quirk string, read func() string) {
	path := filepath.Join(t.TempDir(), "journal")
	return "journal=" + path, func() string {
		data, _ := os.ReadFile(path)
		return strings.Join(strings.Split(strings.TrimSpace(string(data)), "\n"), ", ")
	}
}

func TestBannersOnStdoutAreLoggedAndSkipped(t *testing.T) {
	t.Parallel()
	var log testkit.Buffer
	conn := spawn(t, fixture.Child(t, "legacy", "noisy"), &transport.DialOptions{Logger: logTo(&log)})
	for range 2 {
		equal(t, "text", fixture.Text(call(t, conn, "progress", `{"who":"me"}`)), "me")
	}
	wantText(t, log.String(), "Listening...", "[INFO] ready", `\"msg\":\"hi\"`)
}

func TestLargeReplySplitInsideACharacterIsIntact(t *testing.T) {
	t.Parallel()
	conn := spawn(t, fixture.Child(t, "legacy"), nil)
	if fixture.Text(call(t, conn, "big", `{"size":8000000}`)) != strings.Repeat("é", 4_000_000) {
		t.Fatal("the text was changed")
	}
}

func TestUnreadableReplyFailsOnlyItsCall(t *testing.T) {
	t.Parallel()
	for name, connect := range everyLegacyUpstream {
		t.Run(name, func(t *testing.T) {
			conn := connect(t, &transport.DialOptions{MessageSize: 1 << 20})
			hung := make(chan error, 1)
			ctx, cancel := context.WithCancel(t.Context())
			go func() {
				_, err := conn.ServeMCP(ctx, fixture.Call("hang", "{}"))
				hung <- err
			}()
			awaitCount(t, conn, "hang", 1)
			fails(t, conn, fixture.Call("big", `{"size":3000000}`), mcp.CodeInternal, "1 MiB", "limits.messageSize")
			fails(t, conn, fixture.Call("duplicate", `{}`), mcp.CodeInternal, "occurs twice")
			equal(t, "calls on the same connection", stats(t, conn).Counts["big"], 1)
			cancel()
			equal(t, "the other call's end", <-hung, context.Canceled)
		})
	}
}

func TestRequestPastTheChildsLimitIsNotSent(t *testing.T) {
	t.Parallel()
	conn := spawn(t, fixture.Child(t, "legacy"), nil)
	pid := stats(t, conn).PID
	fails(t, conn, fixture.Call("echo", `{"x":"`+strings.Repeat("x", 11<<20)+`"}`), mcp.CodeInvalidRequest, "8 MiB", "maxRequestSize")
	equal(t, "the child", stats(t, conn).PID, pid)
}

func TestCrashFailsTheCallWithTheStatusAndRestarts(t *testing.T) {
	t.Parallel()
	var log testkit.Buffer
	conn := spawn(t, fixture.Child(t, "legacy"), &transport.DialOptions{Logger: logTo(&log)})
	pid := stats(t, conn).PID
	_, err := conn.ServeMCP(t.Context(), fixture.Call("crash", "{}"))
	fixture.WantError(t, err, mcp.CodeOutcomeUnknown, "exit status 3")
	if strings.Contains(err.Error(), "last words") {
		t.Error("the client was shown the child's stderr")
	}
	after := stats(t, conn)
	wantText(t, log.String(), "last words")
	if after.PID == pid || after.Counts["crash"] != 0 || after.Counts["server/discover"] != 0 || conn.Status().Restarts != 1 {
		t.Errorf("want a new child that is neither probed nor given the call again, got %+v", after.Counts)
	}
}

func TestChildThatKeepsFailingIsRestartedWithBackoff(t *testing.T) {
	t.Parallel()
	quirk, events := journal(t)
	conn := spawn(t, fixture.Child(t, "legacy", "broken", quirk), nil)
	attempts := 0
	for ; ; attempts++ {
		_, err := conn.ServeMCP(t.Context(), fixture.Call("echo", "{}"))
		fixture.WantError(t, err, mcp.CodeUnavailable, "exit status 1")
		if strings.Contains(err.Error(), "started again in") {
			break
		}
	}
	equal(t, "attempts before requests stop waiting", attempts, 6)
	equal(t, "starts, with and without the probe", strings.Count(events(), "start"), 2*attempts)
	wantText(t, strings.Join(conn.Status().Stderr, "\n"), "no database")
}

func TestMissingCommandIsDownWithTheReason(t *testing.T) {
	t.Parallel()
	conn := spawn(t, transport.Command{Path: "no-such-mcp-server"}, nil)
	fails(t, conn, fixture.Call("echo", "{}"), mcp.CodeUnavailable, "no-such-mcp-server", "PATH")
	wantText(t, fmt.Sprint(conn.Status().Err), "no-such-mcp-server")
	command := fixture.Child(t, "legacy")
	command.Dir = filepath.Join(t.TempDir(), "gone")
	fails(t, spawn(t, command, nil), fixture.Call("echo", "{}"), mcp.CodeUnavailable, "working folder")
}

func TestChildGetsOneHandshake(t *testing.T) {
	t.Parallel()
	conn := spawn(t, fixture.Child(t, "legacy"), nil)
	var calls sync.WaitGroup
	for range 20 {
		calls.Go(func() { call(t, conn, "echo", "{}") })
	}
	calls.Wait()
	equal(t, "handshakes", stats(t, conn).Counts["initialize"], 1)
}

func TestEraIsFoundHoweverTheChildTakesTheProbe(t *testing.T) {
	t.Parallel()
	for _, test := range []struct {
		args   []string
		legacy bool
		starts string
	}{
		{[]string{"modern"}, false, "start"},
		{[]string{"legacy"}, true, "start"},
		{[]string{"legacy", "exit-on-probe"}, true, "start, start"},
		{[]string{"legacy", "ignore-probe"}, true, "start"},
		{[]string{"legacy", "slow"}, true, "start"},
		{[]string{"modern", "slow"}, false, "start, start"}, // it also took the initialize, which may have pinned it
	} {
		t.Run(strings.Join(test.args, " "), func(t *testing.T) {
			t.Parallel()
			quirk, events := journal(t)
			var log testkit.Buffer
			conn := spawn(t, fixture.Child(t, append(test.args, quirk)...), &transport.DialOptions{Logger: logTo(&log)})
			call(t, conn, "echo", "{}")
			status := conn.Status()
			equal(t, "legacy", status.Legacy, test.legacy)
			equal(t, "restarts", status.Restarts, 0)
			equal(t, "log", log.String(), "")
			if got := events(); got != test.starts && (test.legacy || got != "start, start") { // on a busy machine any child is slow
				t.Errorf("got %s, want %s", got, test.starts)
			}
		})
	}
}

func TestChildThatNeverAnswersIsGivenUpOn(t *testing.T) {
	t.Parallel()
	conn := spawn(t, fixture.Child(t, "legacy", "slow"), &transport.DialOptions{StartTimeout: 100 * time.Millisecond})
	fails(t, conn, fixture.Call("echo", "{}"), mcp.CodeUnavailable, "within 100ms")
}

func TestChildGetsASmallEnvironment(t *testing.T) {
	t.Setenv("MAYFLY_KEYS", "secret")
	t.Setenv("AWS_SECRET_ACCESS_KEY", "secret")
	t.Setenv("LC_ALL", "C")
	t.Setenv("https_proxy", "http://proxy.invalid")
	command := fixture.Child(t, "legacy")
	command.Env = []string{"GIVEN=$HOME", "NO_PROXY"}
	t.Setenv("NO_PROXY", "secret")
	env := stats(t, spawn(t, command, nil)).Env
	for _, want := range []string{"GIVEN=$HOME", "LC_ALL=C", "https_proxy=http://proxy.invalid", "PATH=" + os.Getenv("PATH")} {
		if !slices.Contains(env, want) {
			t.Errorf("the child lacks %s", want)
		}
	}
	if strings.Contains(strings.Join(env, "\n"), "=secret") {
		t.Errorf("the child got a secret: %q", env)
	}
}

func TestCommandIsFoundOnTheChildsOwnPath(t *testing.T) {
	t.Parallel()
	binary := fixture.Child(t).Path
	call(t, spawn(t, transport.Command{Path: filepath.Base(binary), Env: []string{"PATH=" + filepath.Dir(binary)}}, nil), "echo", "{}")
}

func TestMaxConcurrentCountsParkedCalls(t *testing.T) {
	t.Parallel()
	conn := spawn(t, fixture.Child(t, "legacy"), &transport.DialOptions{MaxConcurrent: 1})
	req := fixture.Call("ask2", `{"who":"me"}`)
	res := fixture.Must(t.Context(), t, conn, req)
	waiting, cancel := context.WithTimeout(t.Context(), 100*time.Millisecond)
	defer cancel()
	_, err := conn.ServeMCP(waiting, fixture.Call("echo", "{}"))
	equal(t, "a second call", err, context.DeadlineExceeded)
	fixture.Must(t.Context(), t, conn, &mcp.Request{Method: mcp.MethodListTools})
	for range 2 {
		res = fixture.Must(t.Context(), t, conn, fixture.Answer(t, req, res))
	}
	equal(t, "calls that overlapped", stats(t, conn).Counts["echo"], 0)
}
