package conformance_test

import (
	"net/http"
	"testing"

	"github.com/mayfly/mayfly/internal/testkit"
)

// startGateway runs `mayfly serve` in front of a TARGET, and returns its URL.
func startGateway(t *testing.T, target ...string) string {
	t.Helper()
	addr := testkit.FreeAddr(t)
	args := append([]string{"serve", "--listen", addr, "--admin", "off", "--state", t.TempDir()}, target...)
	testkit.Start(t, []string{"MAYFLY_CLUSTER=", "MAYFLY_CREDENTIALS=" + t.TempDir()}, testkit.Build(t, "./cmd/mayfly"), args...)
	testkit.Eventually(t, "the gateway is ready", func() bool {
		resp, err := http.Get("http://" + addr + "/readyz")
		return err == nil && resp.Body.Close() == nil && resp.StatusCode == http.StatusOK
	})
	return "http://" + addr + "/mcp"
}

func TestServerThroughTheGateway(t *testing.T) {
	if testing.Short() {
		t.Skip("it runs the suite four times")
	}
	testkit.NPM(t, ".bin/conformance")
	for _, revision := range revisions {
		t.Run(revision+"/URL", func(t *testing.T) { runServerSuite(t, revision, startGateway(t, startServer(t))) })
		t.Run(revision+"/command", func(t *testing.T) {
			runServerSuite(t, revision, startGateway(t, "--", testkit.Build(t, "./conformance/server")))
		})
	}
}
