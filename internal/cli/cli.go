// Package cli is the mayfly command: its flags, its output and its exit statuses.
package cli

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/signal"
	"syscall"

	"github.com/spf13/cobra"

	"github.com/mayfly/mayfly/internal/host"
	"github.com/mayfly/mayfly/internal/redact"
)

// The exit statuses.
const (
	exitDone   = 0
	exitFailed = 1 // the work failed, or a tool reported an error
	exitUsage  = 2 // wrong usage or config
)

// An app is what the commands of one run share.
type app struct {
	stdin  *os.File
	input  io.Reader // stdin, until a signal
	stdout *stream   // for results
	stderr *stream   // for all else
	masker redact.Masker
}

func (a *app) commands() []*cobra.Command {
	return []*cobra.Command{
		a.serveCommand(),
		a.listCommand(),
		a.callCommand(),
		a.readCommand(),
		a.promptCommand(),
		a.listenCommand(),
		a.taskCommand(),
		a.checkCommand(),
		a.loginCommand(), a.logoutCommand(),
	}
}

// Main runs a command line, without the program's name, and returns the exit
// status. The first SIGINT or SIGTERM ends the command's context, and a second the process.
func Main(args []string) int {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	context.AfterFunc(ctx, stop)

	a := &app{stdin: os.Stdin, input: interruptible{ctx, os.Stdin}, stdout: newStream(os.Stdout), stderr: newStream(os.Stderr)}
	root := &cobra.Command{
		Use:   "mayfly",
		Short: "Serve, call and check MCP servers of any era",
		Long: `Mayfly puts any MCP server behind a stateless endpoint, and talks to servers
from a terminal or a script.

` + targetHelp,
		Version:       host.Version(),
		SilenceErrors: true,
		SilenceUsage:  true,
	}
	root.SetVersionTemplate("mayfly {{.Version}}\n")
	root.SetArgs(args)

	// Whatever fails before a command starts is cobra's verdict on the command line.
	started := false
	for _, cmd := range a.commands() {
		if run := cmd.RunE; run != nil {
			cmd.RunE = func(cmd *cobra.Command, args []string) error {
				started = true
				return run(cmd, args)
			}
		}
		root.AddCommand(cmd)
	}
	cmd, err := root.ExecuteContextC(ctx)
	if err == nil && a.stdout.err != nil {
		err = fmt.Errorf("writing the result: %w", a.stdout.err)
	} else if err != nil && !started {
		err = usageError{err}
	}
	return a.report(cmd, err)
}

var errInterrupted = errors.New("interrupted")

// An interruptible stops waiting for a read when ctx ends.
type interruptible struct {
	ctx  context.Context
	from io.Reader
}

func (r interruptible) Read(p []byte) (int, error) {
	var n int
	own, done := make([]byte, len(p)), make(chan error, 1) // the read may outlast p
	go func() {
		var err error
		n, err = r.from.Read(own)
		done <- err
	}()
	select {
	case err := <-done:
		return copy(p, own[:n]), err
	case <-r.ctx.Done():
		return 0, errInterrupted
	}
}

// A usageError is a fault in the command line or the config.
type usageError struct{ error }

func (e usageError) Unwrap() error { return e.error }

func usagef(format string, args ...any) error { return usageError{fmt.Errorf(format, args...)} }

// errReported fails a command that has said all there is to say.
var errReported = errors.New("failed")

// An advised error says what to do next.
type advised struct {
	error
	advice string
}

func (e advised) Unwrap() error { return e.error }

func advise(err error, format string, args ...any) error {
	return advised{err, fmt.Sprintf(format, args...)}
}

// report prints a failure, with its outermost advice, and returns the exit status.
func (a *app) report(cmd *cobra.Command, err error) int {
	if err == nil {
		return exitDone
	}
	status, advice := exitFailed, ""
	if errors.As(err, new(usageError)) && !errors.Is(err, errInterrupted) {
		status, advice = exitUsage, fmt.Sprintf("Run `%s --help` for usage.", cmd.CommandPath())
	}
	if e, ok := errors.AsType[advised](err); ok {
		advice = e.advice
	}
	if !errors.Is(err, errReported) {
		a.stderr.linef("%s %s", a.stderr.paint(red, "mayfly:"), a.masker.MaskAt(redact.Credentials, err.Error()))
	}
	if advice != "" {
		a.stderr.linef("%s", a.masker.MaskAt(redact.Credentials, advice))
	}
	return status
}
