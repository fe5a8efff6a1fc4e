package serve

import (
	"context"
	"crypto/tls"
	"net/http"
	"time"

	"github.com/mayfly/mayfly/internal/port"
)

// lingerLimit is how long a shutdown still takes connections, while /readyz
// says not to come and each reply says "Connection: close".
const lingerLimit = time.Second

func (s *service) serveHTTP(ctx context.Context) error {
	rt, err := newRoutes(s)
	if err != nil {
		return UsageError{err}
	}
	defer rt.mcp.Close()
	server := rt.mcp.Server(rt)
	public := port.Watch(server, s.ports.public)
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
	public.Linger(grace, lingerLimit)
	if !public.Shutdown(grace) {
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
