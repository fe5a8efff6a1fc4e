package serve

import (
	"context"
	"crypto/tls"
	"net"
	"net/http"
	"sync/atomic"
	"time"

	"github.com/mayfly/mayfly/internal/wire"
)

// lingerLimit is how long a shutdown still takes requests, each answered with
// "Connection: close". To close an idle connection at once would lose a
// request that is on its way, and no client or proxy may repeat a POST.
const lingerLimit = time.Second

func (s *service) serveHTTP(ctx context.Context) error {
	rt, err := newRoutes(s)
	if err != nil {
		return UsageError{err}
	}
	defer rt.mcp.Close()
	var open connections
	server := rt.mcp.Server(rt)
	server.ConnState = open.note
	defer server.Close()

	failed := make(chan error, 2)
	serving := s.serving()
	if s.ports.admin != nil {
		admin, link := s.adminServer()
		defer admin.Close()
		serving.Console = link
		go func() { failed <- admin.Serve(s.ports.admin) }()
	}
	go func() { failed <- s.ports.serve(server) }()
	defer s.announce(ctx, serving, func() { rt.started.Store(true) })()

	select {
	case err = <-failed:
	case <-ctx.Done():
	}
	s.log.Info("shutting down", "timeout", s.settings.ShutdownTimeout)
	grace, cancel := context.WithTimeout(context.WithoutCancel(ctx), s.settings.ShutdownTimeout)
	defer cancel()
	rt.draining.Store(true)
	rt.mcp.Drain()
	open.linger(grace)
	if server.Shutdown(grace) != nil {
		s.log.Warn("calls were still running at shutdown; shutdownTimeout gives them longer")
	}
	s.finishWork(grace)
	s.gateway.Close() // fails the calls that are left, and their clients get a moment to hear of it
	_ = within(lingerLimit, server.Shutdown)
	return err
}

func (p *ports) serve(server *http.Server) error {
	if !p.secure {
		return server.Serve(p.public)
	}
	server.TLSConfig = &tls.Config{
		GetCertificate: func(*tls.ClientHelloInfo) (*tls.Certificate, error) { return p.certificate.Load(), nil },
	}
	return server.ServeTLS(p.public, "", "")
}

// connections counts those that are open.
type connections struct{ atomic.Int64 }

func (c *connections) note(_ net.Conn, state http.ConnState) {
	switch state {
	case http.StateNew:
		c.Add(1)
	case http.StateClosed, http.StateHijacked:
		c.Add(-1)
	}
}

// linger waits until there are none, for lingerLimit at most.
func (c *connections) linger(ctx context.Context) {
	ctx, cancel := context.WithTimeout(ctx, lingerLimit)
	defer cancel()
	for c.Load() > 0 && wire.Pause(ctx, 10*time.Millisecond) {
	}
}
