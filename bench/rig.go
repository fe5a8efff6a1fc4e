package main

import (
	"cmp"
	"context"
	"crypto/rand"
	"encoding/base64"
	"fmt"
	"log"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"syscall"
	"time"

	"github.com/mayfly/mayfly/internal/testkit/freeport"
)

// A rig is one contender, set up for one workload.
type rig struct {
	contender
	lab      *lab
	label    string // names its folder and its profiles
	inFlight int
	cold     bool // its driver wants no warm-up

	dir      string // its processes' working and home folder
	keys     string
	addrs    map[string]string
	issuer   *issuer    // once a program has named it
	running  []*process // in the order of programs
	mu       sync.Mutex
	cleanups []func()
}

func newRig(l *lab, c contender, label string, inFlight int) *rig {
	key := make([]byte, 32)
	rand.Read(key)
	return &rig{
		contender: c, lab: l, label: label, inFlight: inFlight,
		dir: filepath.Join(l.scratch, label), keys: base64.StdEncoding.EncodeToString(key), addrs: map[string]string{},
	}
}

// start runs the contender's programs, each when the one before it is ready.
func (r *rig) start(ctx context.Context) error {
	for _, prog := range r.programs {
		p, err := r.launch(ctx, prog)
		if err != nil {
			return err
		}
		r.running = append(r.running, p)
		r.onClose(p.stop)
	}
	return nil
}

// front is the process that the driver talks to.
func (r *rig) front() *process { return r.running[len(r.running)-1] }

func (r *rig) addr(name string) string { return r.addrs[name] }

func (r *rig) onClose(cleanup func()) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.cleanups = append(r.cleanups, cleanup)
}

// stop ends all that the rig has started. It can be started again.
func (r *rig) stop() {
	for _, cleanup := range slices.Backward(r.cleanups) {
		cleanup()
	}
	r.cleanups, r.running, r.issuer = nil, nil, nil
}

func (r *rig) launch(ctx context.Context, prog program) (*process, error) {
	failure := os.MkdirAll(r.dir, 0o700)
	expand := func(text string) string {
		return os.Expand(text, func(name string) string {
			value, err := r.resolve(name)
			failure = cmp.Or(failure, err)
			return value
		})
	}
	args := []string{"-c", r.lab.testedCore}
	if prog.beside {
		args[1] = r.lab.driverCore
	}
	for _, arg := range strings.Fields(prog.command) {
		args = append(args, expand(arg))
	}
	for name, text := range prog.data {
		failure = cmp.Or(failure, os.WriteFile(filepath.Join(r.dir, name), []byte(text), 0o600))
	}
	if prog.config != "" {
		text := expand(prog.config)
		failure = cmp.Or(failure, os.WriteFile(filepath.Join(r.dir, "config"), []byte(text), 0o600))
	}
	ready := expand(prog.ready)
	if failure != nil {
		return nil, failure
	}

	cmd := exec.CommandContext(ctx, "taskset", args...)
	cmd.Dir = r.dir
	cmd.Env = []string{"PATH=" + os.Getenv("PATH"), "HOME=" + r.dir, "MAYFLY_KEYS=" + r.keys, "NODE_ENV=production"}
	var profile string
	if strings.HasSuffix(args[2], "-profiled") && !prog.beside {
		profile = filepath.Join(r.lab.profiles, fmt.Sprintf("%s.%d.pprof", r.label, len(r.running)))
		cmd.Env = append(cmd.Env, "BENCH_PROFILE="+profile)
	}
	p, err := startProcess(cmd, filepath.Join(r.dir, "log"))
	if err != nil {
		return nil, err
	}
	p.profile = profile
	if ready != "" {
		if err := p.await(ctx, ready); err != nil {
			p.stop()
			return nil, err
		}
	}
	return p, nil
}

// resolve returns the value of a placeholder. See [program].
func (r *rig) resolve(placeholder string) (value string, err error) {
	switch kind, name, _ := strings.Cut(placeholder, ":"); kind {
	case "go":
		return r.lab.build(name)
	case "path":
		return installed(name)
	case "node":
		return r.lab.node()
	case "root":
		return r.lab.root, nil
	case "dir":
		return r.dir, nil
	case "driverCore":
		return r.lab.driverCore, nil
	case "addr":
		return r.reserve(name)
	case "port":
		addr, err := r.reserve(name)
		return strings.TrimPrefix(addr, "127.0.0.1:"), err
	case "issuer":
		if r.issuer == nil {
			if r.issuer, err = newIssuer(); err != nil {
				return "", err
			}
			r.onClose(r.issuer.Close)
		}
		return r.issuer.URL, nil
	}
	return "", fmt.Errorf("unknown placeholder %q", placeholder)
}

// reserve returns the loopback address of that name, which was free when it was first asked for.
func (r *rig) reserve(name string) (string, error) {
	if r.addrs[name] == "" {
		addr, release, err := freeport.Claim()
		if err != nil {
			return "", err
		}
		r.onClose(release)
		r.addrs[name] = addr
	}
	return r.addrs[name], nil
}

// logTail returns the last that the rig's processes wrote to standard error.
func (r *rig) logTail() []byte {
	text, _ := os.ReadFile(filepath.Join(r.dir, "log")) // none may have started
	return text[max(len(text)-2000, 0):]
}

// startProfiles and saveProfiles speak to testdata/profile.go.
func (r *rig) startProfiles() {
	for _, p := range r.running {
		if p.profile != "" {
			_ = p.cmd.Process.Signal(syscall.SIGUSR1) // the next round reports a process that has gone
		}
	}
}

func (r *rig) saveProfiles() {
	for _, p := range slices.Backward(r.running) {
		if p.profile == "" || p.cmd.Process.Signal(syscall.SIGUSR2) != nil {
			continue
		}
		select {
		case <-p.exited:
			log.Print("wrote ", p.profile)
		case <-time.After(patience):
			log.Print("gave up waiting for ", p.profile)
		}
	}
}
