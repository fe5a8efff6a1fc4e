//go:build unix

package e2e_test

import (
	"context"
	"syscall"
	"testing"

	"github.com/mayfly/mayfly/internal/testkit"
	"github.com/mayfly/mayfly/internal/testkit/fixture"
	"github.com/mayfly/mayfly/mcp"
)

// agreedPID waits until every replica's calls reach one process that is not old, and returns it.
func agreedPID(t *testing.T, conns []mcp.Handler, old int) (pid int) {
	t.Helper()
	testkit.Eventually(t, "the replicas agree on a new process", func() bool {
		pid = 0
		for _, conn := range conns {
			if <-inBackground(bounded(t), conn, fixture.Call("echo", "{}")) != nil {
				return false
			}
			now := fixture.StatsOf(bounded(t), t, conn, "stats").PID
			if now == old || pid != 0 && now != pid {
				return false
			}
			pid = now
		}
		return true
	})
	return pid
}

func TestAnOwnerThatWasFrozenStopsItsCopyOfTheProcess(t *testing.T) {
	takesLong(t)
	t.Parallel()
	f := newFleet(t, obj{"old": child(t, "legacy", nil)}, nil)
	conns := f.dial("old", "")
	first := agreedPID(t, conns, 0)
	f.replicas[0].Signal(syscall.SIGSTOP)
	defer f.replicas[0].Signal(syscall.SIGCONT)
	second := agreedPID(t, conns[1:], first)

	f.replicas[0].Signal(syscall.SIGCONT)
	if got := fixture.StatsOf(bounded(t), t, conns[0], "stats").PID; got != second {
		t.Errorf("the former owner's call reached process %d, not %d", got, second)
	}
	testkit.Eventually(t, "the first process has gone", func() bool { return !alive(first) })
}

func TestAReloadOnEveryReplicaLeavesOneProcess(t *testing.T) {
	t.Parallel()
	f := newFleet(t, obj{"old": child(t, "legacy", nil)}, nil)
	conns := f.dial("old", "")
	first := agreedPID(t, conns, 0)
	writeConfig(t, f.config, obj{"old": child(t, "legacy", obj{"env": obj{"ROUND": "2"}})}, nil)
	agreedPID(t, conns, first)
	testkit.Eventually(t, "the first process has gone", func() bool { return !alive(first) })
}

func TestACallersIdleProcessStopsAndStartsAgainOnAnyReplica(t *testing.T) {
	t.Parallel()
	f := newFleet(t, obj{"own": child(t, "legacy", obj{"isolation": "caller", "idleTimeout": "1s"})}, twoCallers())
	conns := f.dial("own", keyOfAnn)
	for first := range conns {
		ctx, stop := context.WithCancel(t.Context())
		inBackground(ctx, conns[first], fixture.Call("hang", "{}")) // it keeps the process from idling
		for _, conn := range conns {
			awaitCount(t, conn, "hang", 1)
		}
		pid := agreedPID(t, conns, 0)
		stop()
		testkit.Eventually(t, "the idle process has gone", func() bool { return !alive(pid) })
	}
}
