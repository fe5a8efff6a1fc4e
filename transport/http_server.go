package transport

import (
	"context"
	"errors"
	"log/slog"
	"net/http"
	"strings"
	"time"

	"github.com/mayfly/mayfly/internal/port"
	"github.com/mayfly/mayfly/mcp"
)

// shutdownGrace is how long calls in flight have to finish once serving is told to stop.
const shutdownGrace = 25 * time.Second

// ListenAndServe serves h at /mcp on a TCP address, such as "127.0.0.1:8080",
// until ctx ends. It then gives calls in flight 25 s to finish, and returns nil.
// For other paths beside it, or TLS, use [NewHTTP].
func ListenAndServe(ctx context.Context, addr string, h mcp.Handler, options *HTTPOptions) error {
	endpoint, err := NewHTTP(h, options)
	if err != nil {
		return err
	}
	defer endpoint.Close()
	listener, err := port.Listen(addr)
	if err != nil {
		return err
	}
	wellKnown := http.Handler(http.HandlerFunc(notFound))
	if options != nil && options.Authenticate != nil { // it may publish where to get a token
		wellKnown = options.Authenticate(wellKnown)
	}
	server := endpoint.Server(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		switch {
		case r.URL.Path == "/mcp":
			endpoint.ServeHTTP(w, r)
		case strings.HasPrefix(r.URL.Path, "/.well-known/"):
			wellKnown.ServeHTTP(w, r)
		default:
			notFound(w, r)
		}
	}))
	public := port.Watch(server, listener)
	failed := make(chan error, 1)
	go func() { failed <- server.Serve(listener) }()
	select {
	case err := <-failed:
		return err
	case <-ctx.Done():
	}
	grace, cancel := context.WithTimeout(context.WithoutCancel(ctx), shutdownGrace)
	defer cancel()
	endpoint.Drain()
	if !public.Shutdown(grace) {
		return errors.Join(errors.New("calls were still running at shutdown"), server.Close())
	}
	return nil
}

func notFound(w http.ResponseWriter, _ *http.Request) {
	http.Error(w, "not found; the MCP endpoint is /mcp", http.StatusNotFound)
}

// Server returns an HTTP server for routes, among which e is mounted, with e's
// limits on headers and on the time to send them.
func (e *HTTP) Server(routes http.Handler) *http.Server {
	server := &http.Server{
		Handler:           routes,
		MaxHeaderBytes:    e.guard.limits.HeaderSize,
		ReadHeaderTimeout: e.guard.limits.ReadTimeout,
		IdleTimeout:       11 * time.Minute, // longer than load balancers keep a connection, so that they close it first
		ErrorLog:          slog.NewLogLogger(e.guard.logger.Handler(), slog.LevelWarn),
	}
	e.drainWith(server)
	return server
}

func (e *HTTP) drainWith(server *http.Server) {
	if _, known := e.servers.LoadOrStore(server, true); !known {
		server.RegisterOnShutdown(e.Drain)
	}
}
