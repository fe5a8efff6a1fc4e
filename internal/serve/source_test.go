package serve

import (
	"os"
	"testing"

	"github.com/mayfly/mayfly/internal/redact"
)

func TestAnEnvFileThatFailedALoadIsWatched(t *testing.T) {
	t.Chdir(t.TempDir())
	write := func(name, text string) {
		if err := os.WriteFile(name, []byte(text), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	write("mcp.json", `{"mcpServers": {"a": {"command": "c", "envFile": "later.env"}}}`)
	s, err := newSource(Target{Config: "mcp.json"}, new(redact.Masker))
	if err != nil {
		t.Fatal(err)
	}
	if _, err := s.load(); err == nil || s.files.changed() {
		t.Fatalf("got %v, and want a fault and no change", err)
	}
	write("later.env", "A=1")
	s.files.changed() // it must stay still for one look
	if !s.files.changed() {
		t.Error("creating the file went unnoticed")
	}
}
