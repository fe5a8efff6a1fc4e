package main

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"os"
	"os/exec"
	"strings"
	"sync"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

// patience bounds every wait for a contender.
const patience = 30 * time.Second

// A process is a running program, in a process group of its own.
type process struct {
	cmd           *exec.Cmd
	stdin, stdout *os.File
	started       time.Time
	exited        chan struct{}
	stopping      sync.Once
	profile       string // the file that it writes, or ""
}

// startProcess runs cmd, with its standard error going to the end of the file log.
func startProcess(cmd *exec.Cmd, log string) (*process, error) {
	stderr, err := os.OpenFile(log, os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o600)
	if err != nil {
		return nil, err
	}
	defer stderr.Close()
	stdin, inErr := cmd.StdinPipe()
	stdout, childOut, outErr := os.Pipe() // StdoutPipe would be closed by Wait, unread
	if err := errors.Join(inErr, outErr); err != nil {
		return nil, err
	}
	defer childOut.Close()
	cmd.Stdout, cmd.Stderr = childOut, stderr
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true, Pdeathsig: syscall.SIGKILL}
	p := &process{cmd: cmd, stdin: stdin.(*os.File), stdout: stdout, started: time.Now(), exited: make(chan struct{})}
	if err := cmd.Start(); err != nil {
		stdout.Close()
		return nil, err
	}
	go func() {
		_ = cmd.Wait() // callers read ProcessState
		close(p.exited)
	}()
	return p, nil
}

// stop kills the process and its group. A gateway's children, in groups of their own, end with their input.
func (p *process) stop() {
	p.stopping.Do(func() {
		select {
		case <-p.exited:
		default:
			_ = syscall.Kill(-p.cmd.Process.Pid, syscall.SIGKILL) // it may just have ended
			<-p.exited
		}
		p.stdout.Close()
	})
}

func (p *process) setDeadline(t time.Time) error {
	_ = p.stdin.SetDeadline(t) // it is closed once the process has ended, and the output says more
	return p.stdout.SetDeadline(t)
}

// await returns when a host:port accepts connections, or a URL answers 200.
func (p *process) await(ctx context.Context, ready string) error {
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	for !isReady(ready) {
		select {
		case <-p.exited:
			return fmt.Errorf("it ended before it was ready: %v", p.cmd.ProcessState)
		case <-ctx.Done():
			return fmt.Errorf("waiting for %s: %w", ready, ctx.Err())
		case <-time.After(5 * time.Millisecond):
		}
	}
	return nil
}

func isReady(ready string) bool {
	if !strings.HasPrefix(ready, "http://") {
		conn, err := net.DialTimeout("tcp", ready, time.Second)
		return err == nil && conn.Close() == nil
	}
	client := http.Client{Transport: &http.Transport{DisableKeepAlives: true}, Timeout: time.Second}
	res, err := client.Get(ready)
	return err == nil && res.Body.Close() == nil && res.StatusCode == http.StatusOK
}

// cpu returns the seconds that the process's threads have run, to the nanosecond.
func (p *process) cpu() (float64, error) {
	const schedulerClock = 2
	var t unix.Timespec
	err := unix.ClockGettime(int32(^p.cmd.Process.Pid<<3|schedulerClock), &t) // as clock_getcpuclockid(3) makes it
	return time.Duration(t.Nano()).Seconds(), os.NewSyscallError("clock_gettime", err)
}

// memory returns a size from the process's status, such as VmRSS, in bytes.
func (p *process) memory(key string) (float64, error) {
	return procSize(fmt.Sprintf("/proc/%d/status", p.cmd.Process.Pid), key)
}

func procSize(file, key string) (float64, error) {
	var kibibytes float64
	if _, err := fmt.Sscan(procField(file, key), &kibibytes); err != nil {
		return 0, fmt.Errorf("%s has no %s", file, key)
	}
	return kibibytes * 1024, nil
}

// procField returns the first value for a key in a file of "key: value" lines, or "".
func procField(file, key string) string {
	text, _ := os.ReadFile(file) // then it has no such key
	for line := range strings.Lines(string(text)) {
		if name, value, _ := strings.Cut(line, ":"); strings.TrimSpace(name) == key {
			return strings.TrimSpace(value)
		}
	}
	return ""
}
