package main

import (
	"errors"
	"fmt"
	"log"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"runtime/debug"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"
)

// errSkipped marks a contender that is not installed.
var errSkipped = errors.New("skipped")

// A lab is what all contenders share: the two cores, and the programs.
type lab struct {
	root       string // of the repository
	scratch    string
	profiles   string // a folder, or ""
	driverCore string
	testedCore string
	cores      int
	built      map[string]error // by package
}

func newLab(profiles string) (*lab, error) {
	var allowed unix.CPUSet
	if err := unix.SchedGetaffinity(0, &allowed); err != nil {
		return nil, err
	}
	var cores []string
	for core := 0; len(cores) < allowed.Count(); core++ {
		if allowed.IsSet(core) {
			cores = append(cores, strconv.Itoa(core))
		}
	}
	l := &lab{driverCore: cores[0], testedCore: cores[len(cores)-1], cores: len(cores), built: map[string]error{}}
	if _, err := os.Stat("servers/mayfly"); err != nil {
		return nil, errors.New("run this in the folder bench")
	}
	var err error
	if l.root, err = filepath.Abs(".."); err != nil {
		return nil, err
	}
	if profiles != "" {
		if l.profiles, err = filepath.Abs(profiles); err != nil {
			return nil, err
		}
		if err := os.MkdirAll(l.profiles, 0o755); err != nil {
			return nil, err
		}
	}
	l.scratch, err = os.MkdirTemp("", "mayfly-bench-")
	return l, err
}

func (l *lab) close() { os.RemoveAll(l.scratch) }

// pinDriver confines this process to its core.
func (l *lab) pinDriver() error {
	if l.cores < 2 {
		return errors.New("the comparison needs two cores")
	}
	if out, err := exec.Command("taskset", "-apc", l.driverCore, strconv.Itoa(os.Getpid())).CombinedOutput(); err != nil {
		return fmt.Errorf("taskset: %w: %s", err, out)
	}
	runtime.GOMAXPROCS(1)
	debug.SetGCPercent(400)
	return nil
}

// build returns the binary of a main package, named by its folder in the
// repository or by its import path. Binaries stay in .tools/bench, for pprof.
func (l *lab) build(pkg string) (string, error) {
	name := strings.ReplaceAll(strings.TrimPrefix(pkg, "./"), "/", "-")
	profiled := l.profiles != "" && isMayfly(pkg)
	if profiled {
		name += "-profiled"
	}
	binary := filepath.Join(l.root, ".tools", "bench", name)
	if _, tried := l.built[pkg]; !tried {
		l.built[pkg] = l.compile(pkg, binary, profiled)
	}
	return binary, l.built[pkg]
}

func isMayfly(pkg string) bool {
	return strings.HasSuffix(pkg, "/mayfly") || strings.HasSuffix(pkg, "/features")
}

func (l *lab) compile(pkg, binary string, profiled bool) error {
	log.Print("building ", pkg)
	cmd := exec.Command("taskset", "-c", l.driverCore+","+l.testedCore, "go", "build", "-buildvcs=false", "-o", binary)
	cmd.Dir, cmd.Env = l.root, append(os.Environ(), "CGO_ENABLED=0")
	if profiled {
		overlay := filepath.Join(l.scratch, "overlay.json")
		text := fmt.Appendf(nil, `{"Replace":{%q:%q}}`, filepath.Join(l.root, pkg, "profile.go"), filepath.Join(l.root, "bench", "testdata", "profile.go"))
		if err := os.WriteFile(overlay, text, 0o600); err != nil {
			return err
		}
		cmd.Args = append(cmd.Args, "-overlay", overlay)
	}
	if strings.HasPrefix(pkg, "./") { // it may be of either module
		cmd.Dir, pkg = filepath.Join(l.root, pkg), "."
	}
	cmd.Args = append(cmd.Args, pkg)
	if out, err := cmd.CombinedOutput(); err != nil {
		return fmt.Errorf("go build: %w\n%s", err, out)
	}
	return nil
}

// installed returns the path of a program on PATH.
func installed(name string) (string, error) {
	path, err := exec.LookPath(name)
	if err != nil {
		return "", fmt.Errorf("%w: %s is not on PATH", errSkipped, name)
	}
	return path, nil
}

// node returns the path of a Node that can run the peers in interop/.
func (l *lab) node() (string, error) {
	if _, err := os.Stat(filepath.Join(l.root, "interop", "node_modules")); err != nil {
		return "", fmt.Errorf("%w: needs `npm ci` in interop/", errSkipped)
	}
	if major, _ := strconv.Atoi(output("node", "-p", "parseInt(process.versions.node)")); major < 22 {
		return "", fmt.Errorf("%w: needs Node 22 on PATH", errSkipped)
	}
	return installed("node")
}

// output returns what a command prints, or "none" if it fails.
func output(program string, args ...string) string {
	out, err := exec.Command(program, args...).CombinedOutput()
	if err != nil {
		return "none"
	}
	return strings.TrimSpace(string(out))
}
