//go:build unix

package transport_test

import (
	"os"
	"os/exec"
	"strconv"
	"strings"
	"testing"

	"github.com/mayfly/mayfly/internal/testkit"
	"github.com/mayfly/mayfly/internal/testkit/fixture"
	"github.com/mayfly/mayfly/transport"
)

// running is false for a zombie too, which a container's first process may never reap.
func running(t *testing.T, pid int) bool {
	state, err := exec.Command(testkit.Program(t, "ps"), "-o", "stat=", "-p", strconv.Itoa(pid)).Output()
	return err == nil && !strings.HasPrefix(strings.TrimSpace(string(state)), "Z")
}

// grandchild runs a server that outlasts the end of its input and TERM, under a shell that stays its parent.
func grandchild(binary, journal string) transport.Command {
	return transport.Command{Path: "sh", Args: []string{"-c", `"$0" legacy stubborn "$1"; true`, binary, journal}}
}

func TestCloseEndsTheWholeProcessTree(t *testing.T) {
	t.Parallel()
	quirk, events := journal(t)
	conn := spawn(t, grandchild(fixture.Child(t).Path, quirk), nil)
	pid := stats(t, conn).PID
	if pid == conn.Status().PID || !running(t, pid) {
		t.Fatal("the server is not a running grandchild")
	}
	conn.Close()
	equal(t, "events", events(), "start, input closed, terminated")
	testkit.Eventually(t, "the grandchild is killed", func() bool { return !running(t, pid) })
}

func TestNoChildOutlivesAKilledParent(t *testing.T) {
	if binary := os.Getenv("PARENT_OF"); binary != "" {
		t.Log("grandchild", stats(t, spawn(t, grandchild(binary, ""), nil)).PID, "runs")
		select {}
	}
	t.Parallel()
	parent := testkit.Start(t, []string{"PARENT_OF=" + fixture.Child(t).Path}, os.Args[0], "-test.v", "-test.run=^"+t.Name()+"$")
	testkit.Eventually(t, "the grandchild runs", func() bool { return strings.Contains(parent.Output.String(), " runs") })
	_, rest, _ := strings.Cut(parent.Output.String(), "grandchild ")
	pid, err := strconv.Atoi(strings.Fields(rest)[0])
	if err != nil || !running(t, pid) || parent.Process.Kill() != nil {
		t.Fatal("no grandchild to outlive its parent", err)
	}
	testkit.Eventually(t, "the grandchild is killed", func() bool { return !running(t, pid) })
}
