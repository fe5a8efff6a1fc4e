package conformance_test

import (
	"net/http"
	"net/url"
	"testing"

	"github.com/mayfly/mayfly/internal/testkit"
	"github.com/mayfly/mayfly/internal/testkit/natstest"
	"github.com/mayfly/mayfly/internal/testkit/nginxtest"
	"github.com/mayfly/mayfly/seal"
)

// throughNginx holds three replicas of one cluster to the whole suite of each
// revision, round-robin. start runs a replica with env and returns its URL.
func throughNginx(t *testing.T, start func(env ...string) string) {
	if testing.Short() {
		t.Skip("it runs the whole suite")
	}
	testkit.NPM(t, ".bin/conformance")
	testkit.Program(t, "nginx")
	env := []string{"MAYFLY_KEYS=" + seal.NewKey(), "MAYFLY_CLUSTER=" + natstest.Start(t, 1).URL}
	var replicas [3]string
	for i := range replicas {
		u, err := url.Parse(start(env...))
		if err != nil {
			t.Fatal(err)
		}
		replicas[i] = u.Host
	}
	endpoint := nginxtest.Start(t, replicas) + "/mcp"
	for _, revision := range revisions {
		t.Run(revision, func(t *testing.T) { runServerSuite(t, revision, endpoint) })
	}
}

func startGatewayReplica(t *testing.T, env []string, target ...string) string {
	t.Helper()
	addr := testkit.FreeAddr(t)
	args := append([]string{"serve", "--listen", addr, "--admin", "off", "--state", t.TempDir(), "--log-level", "warn"}, target...)
	testkit.Start(t, env, testkit.Build(t, "./cmd/mayfly"), args...)
	testkit.Eventually(t, "the replica is ready", func() bool {
		resp, err := http.Get("http://" + addr + "/readyz")
		return err == nil && resp.Body.Close() == nil && resp.StatusCode == http.StatusOK
	})
	return "http://" + addr + "/mcp"
}

func TestThreeServersBehindNginx(t *testing.T) {
	t.Parallel()
	throughNginx(t, func(env ...string) string { return startServer(t, env...) })
}

func TestThreeGatewaysBehindNginxInFrontOfAnHTTPServer(t *testing.T) {
	t.Parallel()
	upstream := startServer(t)
	throughNginx(t, func(env ...string) string { return startGatewayReplica(t, env, upstream) })
}

// Two of every three requests reach the one child through another replica.
func TestThreeGatewaysBehindNginxInFrontOfAStdioServer(t *testing.T) {
	t.Parallel()
	throughNginx(t, func(env ...string) string {
		return startGatewayReplica(t, env, "--", testkit.Build(t, "./conformance/server"))
	})
}
