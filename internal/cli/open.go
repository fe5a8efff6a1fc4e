package cli

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"strings"

	"github.com/mayfly/mayfly/auth/oauth"
	"github.com/mayfly/mayfly/gateway"
	"github.com/mayfly/mayfly/internal/redact"
	"github.com/mayfly/mayfly/internal/serve"
	"github.com/mayfly/mayfly/mcp"
	"github.com/mayfly/mayfly/transport"
)

// open returns a Handler for t. It connects on first use, and done stops whatever that started.
// subject is the tool or prompt that will be asked for, if any.
func (a *app) open(t *target, subject string) (h mcp.Handler, done func(), err error) {
	if t.config != "" {
		return a.openConfig(t, subject)
	}
	a.masker.SetSecrets(t.secrets()...)
	opts := &transport.DialOptions{Header: t.header, Logger: a.logger(t)}
	if t.verbose {
		opts.Trace = a.trace
	}
	if t.command != nil {
		conn := transport.Spawn(transport.Command{Path: t.command[0], Args: t.command[1:], Env: t.env}, opts)
		return withStderr{conn}, func() { _ = conn.Close() }, nil
	}
	tokens, err := oauth.New(t.url, &oauth.Options{StoreDir: oauth.DefaultStoreDir()})
	if err != nil {
		return nil, nil, usageError{err}
	}
	opts.HTTPClient = tokens.Client()
	conn, err := transport.Dial(t.url, opts)
	if err != nil {
		return nil, nil, usageError{err}
	}
	return conn, func() { _ = conn.Close() }, nil
}

// openConfig joins a file's servers. done also tells of those that were down.
func (a *app) openConfig(t *target, subject string) (h mcp.Handler, done func(), err error) {
	var trace func(sent bool, message []byte)
	if t.verbose {
		trace = a.trace
	}
	g, warnings, err := serve.Open(t.config, subject, &a.masker, a.logger(t), trace)
	if err != nil {
		return nil, nil, explainServe(serve.UsageError{Err: err})
	}
	a.showWarnings(warnings)
	return failIfAllDown(g), func() {
		banner{a}.Upstreams(slices.DeleteFunc(g.Status(), isNotDown))
		g.Close()
	}, nil
}

func (a *app) showWarnings(warnings []string) {
	for _, warning := range warnings {
		a.stderr.linef("%s", a.stderr.paint(dim, warning))
	}
}

func isNotDown(u gateway.Status) bool { return u.Health != gateway.Down }

var errAllDown = advise(errors.New("no server that was needed is up"), "Put right what is said above; --verbose shows more.")

// failIfAllDown keeps the empty list of a gateway that reached nobody from passing for an answer.
func failIfAllDown(g *gateway.Gateway) mcp.Handler {
	return mcp.HandlerFunc(func(ctx context.Context, req *mcp.Request) (mcp.Result, error) {
		res, err := g.ServeMCP(ctx, req)
		if _, isList := mcp.ListOf(req.Method); isList && err == nil {
			if all := g.Status(); len(all) > 0 && !slices.ContainsFunc(all, isNotDown) {
				return mcp.Result{}, errAllDown
			}
		}
		return res, err
	})
}

// withStderr adds the last words of a child that has died to the error.
type withStderr struct{ conn *transport.Conn }

func (w withStderr) ServeMCP(ctx context.Context, req *mcp.Request) (mcp.Result, error) {
	const shown = 20
	res, err := w.conn.ServeMCP(ctx, req)
	if err == nil || mcp.AsError(err).Peer {
		return res, err
	}
	if s := w.conn.Status(); !s.Connected && len(s.Stderr) > 0 {
		err = fmt.Errorf("%w\nIts standard error ended:\n  %s", err, strings.Join(s.Stderr[max(0, len(s.Stderr)-shown):], "\n  "))
	}
	return res, err
}

func (a *app) trace(sent bool, message []byte) {
	arrow := "<"
	if sent {
		arrow = ">"
	}
	text := a.masker.MaskAt(redact.Credentials, strings.TrimSpace(string(message)))
	a.stderr.linef("%s %s", a.stderr.paint(bold, arrow), a.stderr.paint(dim, text))
}

// logger shows a connection's log, a child's standard error included, under --verbose.
func (a *app) logger(t *target) *slog.Logger {
	if !t.verbose {
		return slog.New(slog.DiscardHandler)
	}
	return slog.New(redact.Handler(slog.NewTextHandler(logWriter{a.stderr}, &slog.HandlerOptions{Level: slog.LevelDebug}), a.masker.Mask))
}

type logWriter struct{ to *stream }

func (w logWriter) Write(line []byte) (int, error) {
	w.to.text("* " + string(line))
	return len(line), nil
}
