package cli

import (
	"context"
	"errors"
	"fmt"
	"os"
	"time"

	"github.com/spf13/cobra"

	"github.com/mayfly/mayfly/client"
	"github.com/mayfly/mayfly/internal/scan"
	"github.com/mayfly/mayfly/mcp"
)

// A visit is one everyday command's dealings with its target.
type visit struct {
	*app
	*client.Client // set while the command's work runs
	target         target
	subject        string // the tool, prompt or resource that is asked for
	interrupt      func()

	json     bool
	timeout  time.Duration
	logLevel string
	saveDir  string
	answers  answers
	meter    meter
}

// everyday makes cmd open its TARGET and then do work with the arguments before that.
// check, which runs first, returns what is wrong with those arguments.
func (v *visit) everyday(cmd *cobra.Command, check func(args []string) error, work func(ctx context.Context, args []string) error) *cobra.Command {
	v.target.addFlags(cmd)
	cmd.Flags().BoolVar(&v.json, "json", false, "print exact results as JSON")
	cmd.Flags().DurationVar(&v.timeout, "timeout", 0, "give up after a `DURATION`, such as 30s")
	cmd.Long += "\n\n" + targetHelp
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		args, err := v.target.parse(cmd, args)
		if err != nil {
			return err
		}
		if err := errors.Join(check(args), v.answers.parse(v.input)); err != nil {
			return usageError{err}
		}
		if v.logLevel != "" && !mcp.LogLevel(v.logLevel).Valid() {
			return usagef("--log-level must be debug, info, notice, warning, error, critical, alert or emergency")
		}
		if v.timeout < 0 {
			return usagef("--timeout must not be negative")
		}
		if v.saveDir != "" { // before the request, whose result could not be had again
			if err := os.MkdirAll(v.saveDir, 0o777); err != nil {
				return usagef("--save: %w", err)
			}
		}
		ctx, interrupt := context.WithCancel(cmd.Context())
		defer interrupt()
		v.interrupt = interrupt
		if v.timeout > 0 {
			var cancel context.CancelFunc
			ctx, cancel = context.WithTimeout(ctx, v.timeout)
			defer cancel()
		}
		h, done, err := v.open(&v.target, v.subject)
		if err != nil {
			return err
		}
		defer done()
		v.Client = client.New(h, v.options())
		defer v.meter.stop()
		if err = work(ctx, args); err == nil {
			v.showUnusedAnswers()
		}
		return v.explain(ctx, err)
	}
	return cmd
}

// interactive adds the flags of a command whose request may ask questions and return content.
func (v *visit) interactive(cmd *cobra.Command) *cobra.Command {
	v.answers.addFlags(cmd)
	cmd.Flags().StringVar(&v.saveDir, "save", "", "save images, audio and blobs as files in `DIR`")
	cmd.Flags().StringVar(&v.logLevel, "log-level", "", "show the server's log messages from `LEVEL` up, such as info")
	_ = cmd.MarkFlagDirname("save") // it fails only for a flag that does not exist
	return cmd
}

func (v *visit) options() *client.Options {
	v.meter.to = v.stderr
	opts := &client.Options{Form: v.askForm, URL: v.askURL, Progress: v.meter.progress, Task: v.meter.task}
	if v.logLevel != "" {
		opts.LogLevel = mcp.LogLevel(v.logLevel)
		opts.Log = func(_ context.Context, m mcp.LogMessage) {
			v.stderr.linef("%s %s", v.stderr.paint(dim, oneLine(fmt.Sprintf("[%s] %s", m.Level, m.Logger))), display(m.Data))
		}
	}
	return opts
}

// display returns a string's text, and any other value's JSON.
func display(value mcp.Raw) string {
	if value.Kind() == '"' {
		return scan.Text(value)
	}
	return string(value)
}

// needs returns a check for arguments that begin with one called name, if that is not "", and number at most most.
func needs(name string, most int) func([]string) error {
	return func(args []string) error {
		switch {
		case name != "" && len(args) == 0:
			return fmt.Errorf("the %s is missing before the TARGET", name)
		case most >= 0 && len(args) > most:
			return fmt.Errorf("unexpected argument %q before the TARGET", args[most])
		}
		return nil
	}
}
