package conformance_test

import (
	"path/filepath"
	"strconv"
	"testing"

	"github.com/mayfly/mayfly/internal/testkit"
)

// Each scenario has a run of its own. Given all at once the suite starts them
// together, which upsets those that measure time, and overlooks a client that fails.
func TestClient(t *testing.T) {
	for _, revision := range revisions {
		t.Run(revision, func(t *testing.T) {
			for _, scenario := range scenarios(t, revision, "client") {
				t.Run(scenario, func(t *testing.T) {
					if scenario != "sse-retry" {
						t.Parallel()
					}
					dir, command := t.TempDir(), strconv.Quote(testkit.Build(t, "./conformance/client"))
					out, err := suite(t, "client", "--scenario", scenario, "--spec-version", revision, "--force",
						"--command", command, "--output-dir", dir)
					if err != nil {
						t.Errorf("the suite: %v\n%s", err, tail(out))
					}
					judge(t, scenario, filepath.Join(dir, filepath.FromSlash(scenario)))
				})
			}
		})
	}
}
