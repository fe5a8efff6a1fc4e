package tasks_test

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/mayfly/mayfly/internal/testkit"
	"github.com/mayfly/mayfly/internal/testkit/natstest"
	"github.com/mayfly/mayfly/mcp"
	"github.com/mayfly/mayfly/seal"
	"github.com/mayfly/mayfly/transport"
)

func TestTasksAfterSIGKILL(t *testing.T) {
	program := testkit.Build(t, "./tasks/testdata/replica")
	t.Run("on another replica", func(t *testing.T) {
		t.Parallel()
		killAndContinue(t, program, natstest.Start(t, 1).URL)
	})
	t.Run("after a restart with the embedded store", func(t *testing.T) {
		t.Parallel()
		killAndContinue(t, program, "")
	})
}

func killAndContinue(t *testing.T, program, natsURL string) {
	folder, env := t.TempDir(), []string{"MAYFLY_KEYS=" + seal.NewKey()}
	launch := func() (*testkit.Process, mcp.Handler) {
		addr := testkit.FreeAddr(t)
		process := testkit.Start(t, env, program, addr, folder, natsURL)
		testkit.AwaitPort(t, addr)
		conn, err := transport.Dial("http://"+addr+"/mcp", nil)
		if err != nil {
			t.Fatal(err)
		}
		t.Cleanup(func() { conn.Close() })
		return process, conn
	}
	steps := func(tool string) string {
		diary, _ := os.ReadFile(filepath.Join(folder, tool))
		return strings.TrimSpace(string(diary))
	}
	outcome := func(h mcp.Handler, id string) string {
		testkit.Eventually(t, "the task ends", func() bool { return get(t, h, id).Status.Ended() })
		return summary(get(t, h, id))
	}

	victim, first := launch()
	large := start(t, first, request(mcp.MethodCallTool, "large"))
	outcome(first, large)
	durable := start(t, first, request(mcp.MethodCallTool, "restartable"))
	fragile := start(t, first, request(mcp.MethodCallTool, "fragile"))
	testkit.Eventually(t, "both are in their second step", func() bool { return steps("restartable") == "one two" && steps("fragile") == "one two" })
	if err := victim.Process.Kill(); err != nil {
		t.Fatal(err)
	}
	<-victim.Exited
	if err := os.WriteFile(filepath.Join(folder, "go"), nil, 0o600); err != nil {
		t.Fatal(err)
	}

	heir, second := launch()
	if got := outcome(second, large); got != "completed "+strings.Repeat("0123456789", 500_000) {
		t.Errorf("the finished task is now %.100s (%d bytes)", got, len(got))
	}
	if got, want := outcome(second, durable), fmt.Sprint("completed ", victim.Process.Pid, " ", heir.Process.Pid); got != want {
		t.Errorf("the restartable task is %s, want %s", got, want)
	}
	if got := outcome(second, fragile); !strings.HasPrefix(got, "failed the replica that ran this task died") {
		t.Errorf("the other task is %s", got)
	}
	if steps("restartable") != "one two two" || steps("fragile") != "one two" {
		t.Errorf("the restartable task took the steps %q and the other %q", steps("restartable"), steps("fragile"))
	}
}
