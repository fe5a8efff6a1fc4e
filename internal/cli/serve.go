package cli

import (
	"cmp"
	"errors"
	"log/slog"
	"os"

	"github.com/spf13/cobra"

	"github.com/mayfly/mayfly/internal/config"
	"github.com/mayfly/mayfly/internal/serve"
	"github.com/mayfly/mayfly/telemetry"
)

// serveLine is the command line of `mayfly serve`.
type serveLine struct {
	target              target
	flags               serve.Flags
	stdio, noAuth       bool
	logLevel, logFormat string
}

func (a *app) serveCommand() *cobra.Command {
	var line serveLine
	cmd := &cobra.Command{
		Use:   "serve [--stdio] TARGET",
		Short: "Put servers behind one stateless endpoint",
		Long: `Serve a TARGET at http://` + serve.DefaultListen + `/mcp, to clients of any era. A config's
servers are joined there as SERVER__NAME, and each is also at /mcp/SERVER.

Each setting has a variable, such as MAYFLY_LISTEN for --listen. A flag beats its
variable, which beats the config file. MAYFLY_KEYS is the key ring of a cluster.

` + targetHelp,
		Example: `  mayfly serve -- npx -y @modelcontextprotocol/server-filesystem ~/notes
  mayfly serve --config mcp.json
  mayfly serve --stdio https://mcp.example.com/mcp`,
		RunE: func(cmd *cobra.Command, args []string) error {
			opts, err := line.options(cmd, args)
			if err != nil {
				return err
			}
			opts.Stderr, opts.Masker, opts.Banner = a.stderr.file, &a.masker, banner{a}
			if line.target.verbose {
				opts.Trace = a.trace
			}
			return explainServe(serve.Run(cmd.Context(), opts))
		},
	}
	line.addFlags(cmd)
	cmd.SetFlagErrorFunc(func(cmd *cobra.Command, err error) error {
		if before := cmd.Flags().Args(); len(before) > 0 && runnable(before[0]) {
			return advise(err, `Put "--" before the command, so that its flags stay its own.`)
		}
		return err
	})
	return cmd
}

func (l *serveLine) addFlags(cmd *cobra.Command) {
	l.target.addFlags(cmd)
	flags := cmd.Flags()
	flags.BoolVar(&l.stdio, "stdio", false, "serve one client on standard input and output, and open no port")
	flags.StringVar(&l.flags.Listen, "listen", "", "listen on `ADDR` (default "+serve.DefaultListen+", or the variable PORT)")
	flags.StringVar(&l.flags.Admin, "admin", "", "serve the console and /metrics on `ADDR`, or off (default "+serve.DefaultAdmin+")")
	flags.StringVar(&l.flags.State, "state", "", "keep the key, tasks and callers' folders in `DIR`")
	flags.StringVar(&l.flags.Cluster, "cluster", "", "join the other replicas at `NATS_URL`")
	flags.BoolVar(&l.noAuth, "no-auth", false, "allow an address other than loopback without authentication")
	flags.StringVar(&l.flags.PublicURL, "public-url", "", "the `URL` at which clients reach this through a proxy")
	flags.StringSliceVar(&l.flags.AllowedHosts, "allowed-hosts", nil, "further `NAMES` that the Host header may have")
	flags.StringSliceVar(&l.flags.AllowedOrigins, "allowed-origins", nil, "the `ORIGINS` of web pages that may call")
	flags.StringVar(&l.flags.TLS.CertFile, "tls-cert", "", "serve HTTPS with the certificate in this PEM `FILE`")
	flags.StringVar(&l.flags.TLS.KeyFile, "tls-key", "", "the PEM `FILE` of that certificate's key")
	flags.StringVar(&l.logLevel, "log-level", "", "log from `LEVEL` up: debug, info, warn or error (default info)")
	flags.StringVar(&l.logFormat, "log-format", "", "log in this `FORMAT`: text or json (default text on a terminal)")
	for _, name := range []string{"listen", "admin", "cluster", "no-auth", "public-url", "allowed-hosts", "allowed-origins", "tls-cert", "tls-key"} {
		cmd.MarkFlagsMutuallyExclusive("stdio", name)
	}
	_ = cmd.MarkFlagDirname("state") // it fails only for a flag that does not exist
}

func (l *serveLine) options(cmd *cobra.Command, args []string) (opts serve.Options, err error) {
	t := &l.target
	if args, err = t.parse(cmd, args); err != nil {
		return opts, err
	}
	if len(args) > 0 {
		return opts, advise(usagef("unexpected argument %q before the TARGET", args[0]), targetHelp)
	}
	opts = serve.Options{
		Target: serve.Target{Config: t.config, URL: t.url, Header: t.header, Command: t.command, Env: t.env},
		Flags:  l.flags, Stdio: l.stdio,
	}
	if cmd.Flags().Changed("no-auth") {
		opts.Flags.NoAuth = &l.noAuth
	}
	if t.verbose {
		l.logLevel = cmp.Or(l.logLevel, "debug")
	}
	var level slog.Level
	if text := cmp.Or(l.logLevel, os.Getenv("MAYFLY_LOG_LEVEL"), "info"); level.UnmarshalText([]byte(text)) != nil {
		return opts, usagef("the log level is %.40q; it must be debug, info, warn or error", text)
	}
	format := telemetry.LogFormat(cmp.Or(l.logFormat, os.Getenv("MAYFLY_LOG_FORMAT")))
	if format != telemetry.LogAuto && format != telemetry.LogText && format != telemetry.LogJSON {
		return opts, usagef("the log format is %.40q; it must be text or json", format)
	}
	opts.Log = telemetry.LogOptions{Level: level, Format: format}
	return opts, nil
}

func explainServe(err error) error {
	switch {
	case errors.As(err, new(*config.Error)):
		return advised{usageError{err}, ""} // it says where and how; --help does not
	case errors.As(err, new(serve.UsageError)):
		return usageError{err}
	}
	return err
}
