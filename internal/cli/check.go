package cli

import (
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/mayfly/mayfly/auth/oauth"
	"github.com/mayfly/mayfly/internal/check"
	"github.com/mayfly/mayfly/internal/config"
	"github.com/mayfly/mayfly/mcp"
	"github.com/mayfly/mayfly/transport"
)

// A checker is one run of `mayfly check`.
type checker struct {
	visit
	tool     string
	settings []setting
	urls     []string
}

func (a *app) checkCommand() *cobra.Command {
	c := &checker{visit: visit{app: a}}
	cmd := &cobra.Command{
		Use:   "check [--tool TOOL [key=value...]] TARGET [URL...]",
		Short: "Say what stands between a server and stateless operation",
		Long: `Report a server's era, its departures from revision ` + mcp.Version + `, the deprecated
features that it uses, and tools that model APIs refuse. Several URLs are
checked as the replicas of one server, and the servers of a config one by one.

No tool is called unless --tool names one. That tool really runs, once, with
each round on the next replica. Its questions are declined unless --answer or
--accept answers them.

The exit status is 1 if there are errors.

` + targetHelp,
		Example: `  mayfly check -- npx -y @modelcontextprotocol/server-everything
  mayfly check --tool prune repo=docs http://10.0.0.1:7728/mcp http://10.0.0.2:7728/mcp`,
		RunE: func(cmd *cobra.Command, args []string) error {
			if err := c.parse(cmd, args); err != nil {
				return err
			}
			err := c.run(cmd.Context())
			if cmd.Context().Err() != nil {
				return errInterrupted
			}
			return err
		},
	}
	c.target.addFlags(cmd)
	c.answers.addFlags(cmd)
	cmd.Flags().BoolVar(&c.json, "json", false, "print the report as JSON")
	cmd.Flags().StringVar(&c.tool, "tool", "", "call this `TOOL`, with arguments as for mayfly call")
	cmd.Flags().DurationVar(&c.timeout, "timeout", 30*time.Second, "wait at most this `DURATION` for each answer, and for a task")
	return cmd
}

func (c *checker) parse(cmd *cobra.Command, args []string) (err error) {
	if args, err = c.target.parse(cmd, args); err != nil {
		return err
	}
	if c.target.url != "" {
		c.urls = []string{c.target.url}
		for ; len(args) > 0 && checkURL(args[len(args)-1]) == nil; args = args[:len(args)-1] {
			c.urls = slices.Insert(c.urls, 0, args[len(args)-1])
		}
	}
	switch {
	case c.timeout <= 0:
		return usagef("--timeout must be more than 0")
	case c.tool == "" && len(args) > 0:
		return usagef("%q is not a URL, and a tool's arguments need --tool", args[0])
	case c.tool == "" && (c.answers.flags != nil || c.answers.accept):
		return usagef("--answer and --accept need --tool")
	case c.tool != "" && c.target.config != "":
		return usagef("--tool needs one server as the TARGET, not --config")
	}
	c.answers.decline, c.meter.to = !c.answers.accept, c.stderr
	c.settings, err = parseSettings(args, c.input)
	if err := errors.Join(err, c.answers.parse(c.input)); err != nil {
		return usageError{err}
	}
	return nil
}

func (c *checker) run(ctx context.Context) error {
	if c.target.config != "" {
		return c.runConfig(ctx)
	}
	c.masker.SetSecrets(c.target.secrets()...)
	t := check.Target{URLs: c.urls, Header: c.target.header, OAuth: oauth.Options{StoreDir: oauth.DefaultStoreDir()}}
	if command := c.target.command; command != nil {
		t.Command = transport.Command{Path: command[0], Args: command[1:], Env: c.target.env}
	}
	return c.examine(ctx, "", t)
}

// runConfig checks every server of a file, whatever becomes of the ones before it.
func (c *checker) runConfig(ctx context.Context) (failure error) {
	file, err := config.Load(c.target.config, os.LookupEnv)
	if err != nil {
		return explainServe(err)
	}
	c.masker.SetSecrets(file.Secrets...)
	c.showWarnings(file.Warnings)
	if len(file.Servers) == 0 { // or a gate in CI would pass on nothing
		return advised{usagef("%s has no server that is switched on, so nothing was checked", c.target.config), ""}
	}
	scratch, err := os.MkdirTemp("", "mayfly-check")
	if err != nil {
		return err
	}
	defer os.RemoveAll(scratch)
	for _, s := range file.Servers {
		t, err := checkTarget(s, scratch)
		if err == nil {
			err = c.examine(ctx, s.Name, t)
		}
		if ctx.Err() != nil {
			return ctx.Err()
		}
		if err != nil {
			if failure = errReported; !errors.Is(err, errReported) {
				c.showUnreachable(s.Name, err)
			}
		}
	}
	return failure
}

// checkTarget gives a server of a config an empty folder as its caller's.
func checkTarget(s config.Server, callerDir string) (t check.Target, err error) {
	t = check.Target{Header: s.Headers, OAuth: oauth.Options{StoreDir: oauth.DefaultStoreDir()}}
	if s.URL != "" {
		t.URLs = []string{s.URL}
	}
	fill := func(words []string) (filled []string) {
		for _, word := range words {
			filled = append(filled, strings.ReplaceAll(word, config.CallerDir, callerDir))
		}
		return filled
	}
	t.Command = transport.Command{Path: s.Command, Args: fill(s.Args), Env: append(fill(s.Env), s.UnsetEnv...), Dir: strings.ReplaceAll(s.Dir, config.CallerDir, callerDir)}
	if o := s.OAuth; o != nil {
		t.OAuth.ClientID, t.OAuth.ClientSecret, t.OAuth.Issuer, t.OAuth.Scopes = o.ClientID, o.ClientSecret, o.Issuer, o.Scopes
		switch o.Grant {
		case config.GrantClientCredentials:
			t.OAuth.Grant = oauth.ClientCredentials{}
		case config.GrantTokenExchange:
			return t, errors.New("it exchanges a caller's token, so give its URL as the TARGET, with a token in --header")
		}
		if o.PrivateKeyFile != "" {
			t.OAuth.PrivateKey, err = os.ReadFile(o.PrivateKeyFile)
		}
	}
	return t, err
}

func (c *checker) examine(ctx context.Context, name string, t check.Target) error {
	opts := check.Options{Timeout: c.timeout, Logger: c.logger(&c.target)}
	if c.target.verbose {
		opts.Trace = c.trace
	}
	if c.tool != "" {
		opts.Call = &check.Call{Tool: c.tool, Arguments: c.arguments, Answer: c.answer}
	}
	report, err := check.Run(ctx, t, opts)
	if unreached, ok := errors.AsType[*check.ReachError](err); ok && name == "" {
		one := c.target
		one.url = unreached.URL
		if len(c.urls) > 1 {
			err = fmt.Errorf("replica %d: %w", slices.Index(c.urls, one.url)+1, err)
		}
		return one.explain(err)
	}
	switch {
	case errors.Is(err, check.ErrNoSuchTool):
		return advise(usageError{err}, "Run `mayfly ls %s` to see what the server offers.", &c.target)
	case err != nil:
		return err
	}
	if err := c.showReport(name, report); err != nil {
		return err
	}
	if report.Count(check.Error) > 0 {
		return errReported
	}
	return nil
}

func (c *checker) arguments(schema mcp.Raw) (mcp.Raw, error) {
	input := shapeOf(schema)
	arguments, err := input.build(c.settings)
	if missing := input.missingFrom(arguments); err == nil && missing != nil {
		err = fmt.Errorf("the tool needs %s", strings.Join(missing, ", "))
	}
	if err != nil {
		return nil, usageError{err}
	}
	return arguments.Raw(), nil
}

// answer never agrees to open a page, since nobody is going to.
func (c *checker) answer(ctx context.Context, q mcp.ElicitParams) (mcp.ElicitResult, error) {
	if q.Mode == mcp.ElicitURL {
		return mcp.ElicitResult{Action: mcp.ElicitDecline}, nil
	}
	return c.askForm(ctx, q)
}
