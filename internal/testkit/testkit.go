// Package testkit starts the real programs that tests run against.
package testkit

import (
	"bytes"
	"context"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/mayfly/mayfly/internal/testkit/freeport"
)

// Patience is how long a test waits for something that should happen.
const Patience = 30 * time.Second

// Root returns the folder of the repository.
func Root() string {
	_, file, _, _ := runtime.Caller(0)
	return filepath.Join(filepath.Dir(file), "..", "..")
}

// Missing skips a test for want of a program. With MAYFLY_TEST_ALL set, as in CI, it fails the test.
func Missing(t testing.TB, what string) {
	t.Helper()
	if os.Getenv("MAYFLY_TEST_ALL") != "" {
		t.Fatalf("needs %s", what)
	}
	t.Skipf("needs %s", what)
}

// Program returns the path of a program on PATH.
func Program(t testing.TB, name string) string {
	t.Helper()
	path, err := exec.LookPath(name)
	if err != nil {
		Missing(t, name+" on PATH")
	}
	return path
}

var nodeMajor = sync.OnceValue(func() int {
	out, _ := exec.Command("node", "-p", "parseInt(process.versions.node)").Output()
	major, _ := strconv.Atoi(strings.TrimSpace(string(out)))
	return major
})

// NPM returns the path of a file under interop/node_modules, such as ".bin/conformance".
func NPM(t testing.TB, file string) string {
	t.Helper()
	path := filepath.Join(Root(), "interop", "node_modules", filepath.FromSlash(file))
	if _, err := os.Stat(path); err != nil || nodeMajor() < 22 {
		Missing(t, "Node 22 and `npm ci` in interop/")
	}
	return path
}

// Build returns the binary of a main package, such as "./cmd/mayfly", built under .tools/test.
func Build(t testing.TB, pkg string) string {
	t.Helper()
	builds.Lock()
	defer builds.Unlock()
	if builds.paths[pkg] == "" {
		binary := filepath.Join(Root(), ".tools", "test", strings.ReplaceAll(filepath.ToSlash(filepath.Clean(pkg)), "/", "-"))
		if runtime.GOOS == "windows" {
			binary += ".exe"
		}
		build := exec.Command("go", "build", "-o", binary, pkg)
		build.Dir = Root()
		if out, err := build.CombinedOutput(); err != nil {
			t.Fatalf("go build %s: %v\n%s", pkg, err, out)
		}
		builds.paths[pkg] = binary
	}
	return builds.paths[pkg]
}

var builds = struct {
	sync.Mutex
	paths map[string]string
}{paths: map[string]string{}}

// FreeAddr returns a loopback address that nothing listens on, and that stays the test's own until it ends.
func FreeAddr(t testing.TB) string {
	t.Helper()
	addr, release, err := freeport.Claim()
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(release)
	return addr
}

// Eventually waits for done to return true.
func Eventually(t testing.TB, what string, done func() bool) {
	t.Helper()
	for deadline := time.Now().Add(Patience); !done(); time.Sleep(10 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("gave up waiting until %s", what)
		}
	}
}

// AwaitPort waits until addr accepts connections.
func AwaitPort(t testing.TB, addr string) {
	t.Helper()
	Eventually(t, addr+" listens", func() bool {
		conn, err := net.Dial("tcp", addr)
		return err == nil && conn.Close() == nil
	})
}

// A Process is a program that is stopped when its test ends.
type Process struct {
	*exec.Cmd
	Output Buffer // standard output and error
	Exited <-chan struct{}
}

// Start runs a program with env added to this process's environment. Its output is logged if the test fails.
func Start(t testing.TB, env []string, program string, args ...string) *Process {
	t.Helper()
	ctx, stop := context.WithCancel(context.Background())
	exited := make(chan struct{})
	p := &Process{Cmd: exec.CommandContext(ctx, program, args...), Exited: exited}
	p.Env = append(os.Environ(), env...)
	p.Stdout, p.Stderr = &p.Output, &p.Output
	p.Cancel = func() error { return p.Process.Signal(os.Interrupt) }
	p.WaitDelay = 10 * time.Second
	if err := p.Start(); err != nil {
		stop()
		t.Fatal(err)
	}
	go func() {
		_ = p.Wait() // tests read ProcessState
		close(exited)
	}()
	t.Cleanup(func() {
		stop()
		<-exited
		if t.Failed() {
			out := p.Output.String()
			t.Logf("%s wrote:\n%s", filepath.Base(program), out[max(0, len(out)-8000):])
		}
	})
	return p
}

// A Buffer collects output from several goroutines.
type Buffer struct {
	mu   sync.Mutex
	data bytes.Buffer
}

func (b *Buffer) Write(p []byte) (int, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.data.Write(p)
}

func (b *Buffer) String() string {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.data.String()
}
