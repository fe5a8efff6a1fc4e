// Package serve is `mayfly serve`: it wires a config, the gateway, a transport
// and telemetry together, and keeps them running until it is told to stop.
package serve

import (
	"cmp"
	"context"
	"io"
	"os"
	"runtime"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"go.opentelemetry.io/otel/metric/noop"

	"github.com/mayfly/mayfly/auth"
	"github.com/mayfly/mayfly/gateway"
	"github.com/mayfly/mayfly/internal/config"
	"github.com/mayfly/mayfly/internal/console"
	"github.com/mayfly/mayfly/internal/host"
	"github.com/mayfly/mayfly/internal/redact"
	"github.com/mayfly/mayfly/mcp"
	"github.com/mayfly/mayfly/tasks"
	"github.com/mayfly/mayfly/telemetry"
	"github.com/mayfly/mayfly/telemetry/export"
	"github.com/mayfly/mayfly/transport"
)

// Options are what a command line says. Only Trace may be nil.
type Options struct {
	Target Target
	Flags  Flags
	// Stdio serves one local client on standard input and output, and opens no port.
	Stdio bool

	Stderr io.Writer
	Log    telemetry.LogOptions
	// Masker is given every secret.
	Masker *redact.Masker
	// Trace is shown every message to and from an upstream.
	Trace  func(sent bool, message []byte)
	Banner Banner
}

// A UsageError is a fault in the command line, the environment or the config.
type UsageError struct{ Err error }

func (e UsageError) Error() string { return e.Err.Error() }

// Unwrap returns the fault.
func (e UsageError) Unwrap() error { return e.Err }

// flushLimit is how long the exit waits for a collector, and again for the log's reader.
const flushLimit = 3 * time.Second

// A service is one running `mayfly serve`.
type service struct {
	Options
	log      *telemetry.Log
	source   *source
	settings settings
	ports    *ports // nil with Stdio

	state     *state
	providers *export.Providers
	observe   *telemetry.Options
	upstreams *upstreams
	inForce   *plan
	access    access
	inbound   atomic.Pointer[inbound]
	tasks     *tasks.Manager // nil without a store
	gateway   *gateway.Gateway
	handler   mcp.Handler // the gateway, as clients reach it
}

// ballast is never touched, but counts as live. With a heap of only a few
// megabytes, the collector would otherwise run every few hundred calls.
const ballast = 6 << 20

// Run serves until ctx ends or, with Stdio, the client leaves. It returns when
// the work in flight has drained and every child process has gone.
func Run(ctx context.Context, opts Options) error {
	opts.Log.Mask = opts.Masker.Mask
	s := &service{Options: opts, log: telemetry.NewLog(opts.Stderr, &opts.Log)}
	defer func() { _ = within(flushLimit, s.log.Flush) }() // there is nowhere left to complain
	defer runtime.KeepAlive(make([]byte, ballast))
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	hangUps := catchHangUps()
	defer hangUps.stop()

	defer s.close()
	if err := s.open(ctx); err != nil {
		return err
	}
	defer s.followChanges(ctx, hangUps, stop)()
	if s.Stdio {
		return s.serveStdio(ctx)
	}
	return s.serveHTTP(ctx)
}

// open makes all that can be refused, and starts the upstreams last.
func (s *service) open(ctx context.Context) (err error) {
	if s.source, err = newSource(s.Target, s.Masker); err != nil {
		return UsageError{err}
	}
	file, err := s.source.load()
	if err != nil {
		return UsageError{err}
	}
	s.warnOf(file)
	if s.settings, err = resolve(s.Flags, os.Getenv, file.Settings, s.Stdio); err != nil {
		return UsageError{err}
	}
	for url := range strings.SplitSeq(s.settings.Cluster.URL, ",") {
		s.source.addSecrets(config.SecretsOf(config.Server{URL: url}))
	}
	if !s.Stdio {
		if s.ports, err = openPorts(&s.settings); err != nil {
			return err
		}
	}
	if s.state, err = openState(ctx, &s.settings, s.source.id, s.log.Logger); err != nil {
		return err
	}
	if s.providers, err = export.Start(ctx, &export.Options{Service: "mayfly", Version: host.Version(), Logger: s.log.Logger}); err != nil {
		return UsageError{err}
	}
	s.observe = &telemetry.Options{
		TracerProvider: s.providers.Tracer, MeterProvider: s.providers.Meter, Logger: s.log.Logger,
		Arguments: s.settings.LogArguments, Mask: s.Masker.Mask,
	}
	if s.ports != nil && s.ports.admin != nil {
		s.observe.Feed = new(telemetry.Feed)
	} else if !slices.ContainsFunc(os.Environ(), configuresExport) {
		s.observe.MeterProvider = noop.NewMeterProvider() // nobody could read the metrics
	}
	s.upstreams = &upstreams{
		lineage: s.source.lineage, deployment: s.state.deployment(),
		dial: transport.DialOptions{MessageSize: s.settings.Limits.MessageSize, Trace: s.Trace},
	}
	p, err := s.plan(file)
	if err != nil {
		return UsageError{err}
	}
	if s.gateway, err = gateway.New(p.gateway, s.gatewayOptions()); err != nil {
		return UsageError{err}
	}
	s.adopt(p)

	s.handler = maskErrors(s.gateway, s.Masker)
	if l := s.settings.Limits.PerCaller; l != (config.CallerLimits{}) && !s.Stdio {
		s.handler = auth.NewLimiter(auth.Limits{RequestsPerSecond: l.RequestsPerSecond, Burst: l.Burst, Concurrent: l.Concurrent}).Wrap(s.handler)
	}
	s.handler = telemetry.Server(s.handler, s.observe)
	return nil
}

func configuresExport(variable string) bool {
	return strings.HasPrefix(variable, "OTEL_") && strings.IndexByte(variable, '=') < len(variable)-1
}

func (s *service) gatewayOptions() *gateway.Options {
	opts := &gateway.Options{
		MultiUser: s.settings.Auth != nil, Operator: new(console.Caller()),
		Keys: s.state.keys, Bus: s.state.bus, Dir: s.state.dir,
		LocalRoots: s.Stdio, CacheSize: cacheSize(&s.settings.Settings),
		Telemetry: s.observe, Logger: s.log.Logger,
	}
	if s.state.replicas != nil {
		opts.Replicas = s.state.replicas
	}
	if s.state.node != nil {
		s.tasks = tasks.New(tasks.Options{Store: s.state.node.Store(), Bus: s.state.bus, Logger: s.log.Logger})
		opts.Tasks = s.tasks
	}
	return opts
}

func cacheSize(s *config.Settings) int64 {
	if s.CacheSize == nil {
		return 0
	}
	return cmp.Or(*s.CacheSize, -1)
}

func (s *service) warnOf(file *config.Config) {
	for _, warning := range file.Warnings {
		s.log.Warn("config", "warning", warning)
	}
}

// finishWork waits for the tasks, and for the calls that other replicas have sent here, until ctx ends.
func (s *service) finishWork(ctx context.Context) {
	if s.tasks != nil {
		if err := s.tasks.Shutdown(ctx); err != nil {
			s.log.Warn("tasks were still running at shutdown", "error", err)
		}
	}
	if s.state.replicas != nil {
		s.state.replicas.drain(ctx)
	}
}

// close undoes as much of open as was done.
func (s *service) close() {
	if s.ports != nil {
		s.ports.close()
	}
	if s.gateway != nil {
		s.gateway.Close()
	}
	if s.state != nil && s.state.node != nil {
		if err := s.state.node.Close(); err != nil {
			s.log.Warn("the state was not closed cleanly", "error", err)
		}
	}
	if s.providers != nil {
		if err := within(flushLimit, s.providers.Shutdown); err != nil {
			s.log.Warn("the last telemetry was not exported", "error", err)
		}
	}
}

func within(limit time.Duration, do func(context.Context) error) error {
	ctx, cancel := context.WithTimeout(context.Background(), limit)
	defer cancel()
	return do(ctx)
}
