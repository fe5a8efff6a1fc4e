package conformance_test

import (
	"testing"

	"github.com/mayfly/mayfly/internal/testkit"
)

// startServer runs the conformance server, with env added to its environment, and returns its URL.
func startServer(t *testing.T, env ...string) string {
	t.Helper()
	testkit.NPM(t, ".bin/conformance")
	program, addr := testkit.Build(t, "./conformance/server"), testkit.FreeAddr(t)
	testkit.Start(t, env, program, "-listen", addr)
	testkit.AwaitPort(t, addr)
	return "http://" + addr + "/mcp"
}

func TestServer(t *testing.T) {
	for _, revision := range revisions {
		t.Run(revision, func(t *testing.T) { runServerSuite(t, revision, startServer(t)) })
	}
}
