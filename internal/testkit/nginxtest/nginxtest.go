// Package nginxtest runs real nginx, with the project's own deploy/nginx.conf, for tests.
package nginxtest

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/mayfly/mayfly/internal/testkit"
)

// Start runs nginx in front of three replicas' addresses until the test ends,
// and returns its origin. Only addresses and paths differ from the shipped file,
// but for edits: texts to find and what replaces them, in turn.
func Start(t testing.TB, replicas [3]string, edits ...string) string {
	t.Helper()
	program, dir, addr := testkit.Program(t, "nginx"), t.TempDir(), testkit.FreeAddr(t)
	shipped, err := os.ReadFile(filepath.Join(testkit.Root(), "deploy", "nginx.conf"))
	if err != nil {
		t.Fatal(err)
	}
	edits = append(edits,
		"127.0.0.1:7731", replicas[0], "127.0.0.1:7732", replicas[1], "127.0.0.1:7733", replicas[2], "127.0.0.1:8080", addr,
		"/var/log/nginx/error.log", "stderr", "/var/log/nginx", dir, "/var/lib/nginx", dir, "/run/nginx.pid", dir+"/nginx.pid")
	for i := 0; i < len(edits); i += 2 {
		if !strings.Contains(string(shipped), edits[i]) {
			t.Fatalf("deploy/nginx.conf has no %q", edits[i])
		}
	}
	config := filepath.Join(dir, "nginx.conf")
	if err := os.WriteFile(config, []byte(strings.NewReplacer(edits...).Replace(string(shipped))), 0o600); err != nil {
		t.Fatal(err)
	}
	global := "daemon off;"
	if os.Geteuid() == 0 { // the workers must be able to enter dir
		global += " user root;"
	}
	testkit.Start(t, nil, program, "-p", dir, "-c", config, "-e", "stderr", "-g", global)
	testkit.AwaitPort(t, addr)
	return "http://" + addr
}
