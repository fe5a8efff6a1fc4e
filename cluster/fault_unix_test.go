//go:build unix

package cluster_test

import (
	"syscall"
	"testing"

	"github.com/mayfly/mayfly/cluster"
	"github.com/mayfly/mayfly/internal/testkit/natstest"
	"github.com/mayfly/mayfly/mcp"
)

func TestAFrozenOwnerLearnsThatItsLeaseHasPassed(t *testing.T) {
	t.Parallel()
	url := natstest.Start(t, 1).URL
	process := start(t, "owner", url)
	awaitOutput(t, process, "ready")
	n := open(t, cluster.Options{URL: url})
	owner, _ := n.Owner(t.Context(), "k")
	ended := hang(t.Context(), t, n, owner)
	if err := process.Process.Signal(syscall.SIGSTOP); err != nil {
		t.Fatal(err)
	}
	wantCode(t, receive(t, ended), mcp.CodeOutcomeUnknown, "died")
	awaitOwner(t, n, "k", "")
	wantOwner(t, n, "k", n)
	if err := process.Process.Signal(syscall.SIGCONT); err != nil {
		t.Fatal(err)
	}
	awaitOutput(t, process, "lost k")
	wantOwner(t, n, "k", n)
}
