package e2e_test

import (
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"syscall"
	"testing"

	"github.com/mayfly/mayfly/internal/testkit"
	"github.com/mayfly/mayfly/internal/testkit/natstest"
	"github.com/mayfly/mayfly/seal"
)

// deployed returns the first group of a pattern in a file of deploy/.
func deployed(t *testing.T, file, pattern string) string {
	t.Helper()
	text, err := os.ReadFile(filepath.Join(testkit.Root(), "deploy", file))
	must(t, err)
	found := regexp.MustCompile(pattern).FindStringSubmatch(strings.ReplaceAll(string(text), "\r\n", "\n"))
	if found == nil {
		t.Fatalf("%s has no %s", file, pattern)
	}
	return found[1]
}

func TestTheSystemdUnitsCommandServesReloadsAndStops(t *testing.T) {
	path := newConfig(t, obj{"a": child(t, "modern", nil)}, nil)
	args := strings.Fields(deployed(t, "mayfly.service", `(?m)^ExecStart=/usr/local/bin/mayfly serve (.*)`))
	for i := range args {
		args[i] = strings.NewReplacer("/etc/mayfly/mcp.json", path, "/var/lib/mayfly", t.TempDir()).Replace(args[i])
	}
	g := serve(t, nil, args...)
	g.Reload(func() { g.Signal(syscall.SIGHUP) })
	postCall(t, g.URL, "a__echo", "{}").Want(t, http.StatusOK, `"result"`)
	g.Stop()
}

func TestTheKubernetesManifestsConfigServes(t *testing.T) {
	reference(t, "everything")
	path := filepath.Join(t.TempDir(), "mcp.json")
	must(t, os.WriteFile(path, []byte(deployed(t, "kubernetes.yaml", `(?s)mcp\.json: \|\n(.*?)\n---`)), 0o600))
	t.Chdir(filepath.Join(testkit.Root(), "interop")) // where npx finds the package installed
	g := serve(t, []string{"CI_KEY=" + aliceKey, "MAYFLY_KEYS=" + seal.NewKey(), "MAYFLY_CLUSTER=" + natstest.Start(t, 1).URL}, "--config", path)
	postCall(t, g.URL, "everything__echo", `{"message":"hi"}`).Want(t, http.StatusUnauthorized)
	postCall(t, g.URL, "everything__echo", `{"message":"hi"}`, bearer(aliceKey)...).Want(t, http.StatusOK, "Echo: hi")
}
