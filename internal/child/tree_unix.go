//go:build unix

package child

import (
	"os/exec"
	"strconv"
	"syscall"
)

// A tree is a child's process group.
type tree struct {
	group  int
	warden *exec.Cmd // holds its own input open
}

// wardenScript ends a process group when its input closes, which the kernel
// sees to however this process dies. A parent-death signal would reach only
// the child, and a server under sh or npx is a grandchild.
const wardenScript = `read _; sleep 1; kill -s TERM -- "-$0" && sleep 2 && kill -s KILL -- "-$0"`

func startTree(cmd *exec.Cmd) (tree, error) {
	// In a mere background group, a child that prompts on the terminal would be stopped without a word.
	cmd.SysProcAttr = &syscall.SysProcAttr{Setsid: true}
	if err := cmd.Start(); err != nil {
		return tree{}, err
	}
	t := tree{group: cmd.Process.Pid}
	warden := exec.Command("/bin/sh", "-c", wardenScript, strconv.Itoa(t.group))
	warden.Env, warden.Dir = environment(nil), "/"
	warden.SysProcAttr = &syscall.SysProcAttr{Setpgid: true} // out of reach of Ctrl-C
	// An image without a shell goes without; there the children end with the container.
	if _, err := warden.StdinPipe(); err == nil && warden.Start() == nil {
		t.warden = warden
	}
	return t, nil
}

// terminate asks the tree to end, and reports whether there was anything to ask.
func (t tree) terminate() bool { return syscall.Kill(-t.group, syscall.SIGTERM) == nil }

func (t tree) alive() bool { return syscall.Kill(-t.group, 0) == nil }

func (t tree) kill() {
	_ = syscall.Kill(-t.group, syscall.SIGKILL) // fails if it is gone
	if t.warden != nil {
		_ = t.warden.Process.Kill()
		_ = t.warden.Wait()
	}
}

// checkArguments has nothing to refuse: no shell reads a command's arguments.
func checkArguments(*exec.Cmd) error { return nil }
