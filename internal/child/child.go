// Package child runs a server as a child process, and ends it together with
// every process that it started.
package child

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"strings"
	"sync"
	"time"
)

// A Spec says how to start a child.
type Spec struct {
	Path string
	Args []string
	Env  []string // NAME=value adds to the inherited variables, and a bare NAME takes one away
	Dir  string
	// Grace is how long Stop waits after closing stdin, and again after TERM.
	Grace time.Duration
	// Stderr is given each line of the child's standard error.
	Stderr func(line string)
}

// A Process is a running child.
type Process struct {
	Stdin  io.WriteCloser
	Stdout io.Reader

	cmd      *exec.Cmd
	tree     tree
	grace    time.Duration
	outputs  [2]*os.File
	exited   chan struct{}
	drained  chan struct{} // stderr has been read to its end
	stopOnce sync.Once
}

// maxStderrLine is where a longer line of standard error is cut.
const maxStderrLine = 4096

// Start starts a child. Stop must be called, also after it has exited.
func Start(spec Spec) (*Process, error) {
	cmd, err := command(spec)
	if err != nil {
		return nil, err
	}
	p := &Process{cmd: cmd, grace: spec.Grace, exited: make(chan struct{}), drained: make(chan struct{})}
	// With pipes of our own, Wait does not close them while there is still output to read.
	var ours, theirs [3]*os.File
	defer closeAll(&theirs)
	for i := range ours {
		if ours[i], theirs[i], err = os.Pipe(); err != nil {
			closeAll(&ours)
			return nil, err
		}
	}
	ours[0], theirs[0] = theirs[0], ours[0]
	cmd.Stdin, cmd.Stdout, cmd.Stderr = theirs[0], theirs[1], theirs[2]
	if p.tree, err = startTree(cmd); err != nil {
		closeAll(&ours)
		return nil, err
	}
	p.Stdin, p.Stdout, p.outputs = ours[0], ours[1], [2]*os.File(ours[1:])
	go p.readStderr(ours[2], spec.Stderr)
	go func() {
		_ = cmd.Wait() // Status reads the result
		close(p.exited)
	}()
	return p, nil
}

func closeAll(files *[3]*os.File) {
	for _, f := range files {
		_ = f.Close() // nil ones too
	}
}

func (p *Process) readStderr(stderr io.Reader, each func(string)) {
	defer close(p.drained)
	r := bufio.NewReaderSize(stderr, maxStderrLine)
	for continued := false; ; {
		line, more, err := r.ReadLine()
		if err != nil {
			return
		}
		if text := strings.TrimSpace(string(line)); !continued && text != "" && each != nil {
			each(text)
		}
		continued = more
	}
}

// PID returns the child's process id.
func (p *Process) PID() int { return p.cmd.Process.Pid }

// Exited is closed when the child has exited.
func (p *Process) Exited() <-chan struct{} { return p.exited }

// Status says how the child ended, such as "exit status 3". It waits for that.
func (p *Process) Status() string {
	<-p.exited
	return p.cmd.ProcessState.String()
}

// Stop closes the child's stdin, then terminates and at last kills its whole
// process tree. It returns when the child has gone.
func (p *Process) Stop() {
	p.stopOnce.Do(func() {
		_ = p.Stdin.Close()
		within(p.grace, p.exited)
		if p.tree.terminate() {
			for deadline := time.Now().Add(p.grace); p.tree.alive() && time.Now().Before(deadline); {
				time.Sleep(10 * time.Millisecond)
			}
		}
		p.tree.kill()
		<-p.exited
		// Output normally ends with the tree, but a daemon that left it may hold the pipes.
		p.AwaitStderr(time.Second)
		_ = p.outputs[1].Close()
	})
}

// AwaitStderr waits at most d for the last of standard error to be read.
func (p *Process) AwaitStderr(d time.Duration) { within(d, p.drained) }

// CloseStdout ends the reading of Stdout.
func (p *Process) CloseStdout() { _ = p.outputs[0].Close() }

func within(d time.Duration, done <-chan struct{}) {
	timer := time.NewTimer(d)
	defer timer.Stop()
	select {
	case <-done:
	case <-timer.C:
	}
}

func command(spec Spec) (*exec.Cmd, error) {
	if spec.Dir != "" {
		if _, err := os.Stat(spec.Dir); err != nil {
			return nil, fmt.Errorf("its working folder: %w", err)
		}
	}
	env := environment(spec.Env)
	cmd := exec.Command(lookPath(spec.Path, env), spec.Args...)
	if errors.Is(cmd.Err, exec.ErrNotFound) {
		return nil, fmt.Errorf("the command %q is not on PATH: %w", spec.Path, exec.ErrNotFound)
	}
	cmd.Env, cmd.Dir = env, spec.Dir
	return cmd, errors.Join(cmd.Err, checkArguments(cmd))
}
