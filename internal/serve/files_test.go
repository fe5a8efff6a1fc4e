package serve

import (
	"os"
	"path/filepath"
	"testing"
)

func TestAFileCountsAsChangedOnlyOnceItHasStoppedChanging(t *testing.T) {
	path := filepath.Join(t.TempDir(), "config.toml")
	files := fileSet{}
	files.add(path)
	for i, step := range []struct {
		write   string
		changed bool
	}{{}, {write: "half"}, {write: "half and the rest"}, {changed: true}, {}} {
		if step.write != "" {
			if err := os.WriteFile(path, []byte(step.write), 0o600); err != nil {
				t.Fatal(err)
			}
		}
		if files.changed() != step.changed {
			t.Fatalf("step %d: changed is %v", i, !step.changed)
		}
		if step.changed {
			files.markRead()
		}
	}
}
