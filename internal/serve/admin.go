package serve

import (
	"log/slog"
	"net/http"
	"time"

	"github.com/mayfly/mayfly/gateway"
	"github.com/mayfly/mayfly/internal/console"
)

// adminServer returns the server of the console and /metrics, and the link that opens the console.
func (s *service) adminServer() (_ *http.Server, link string) {
	page := console.New(console.Options{
		Handler: s.handler, Upstreams: s.consoleUpstreams, Feed: s.observe.Feed, Metrics: s.providers.Prometheus,
		Endpoint: s.endpoint(), Authenticated: s.settings.Auth != nil, Masker: s.Masker, Hosts: s.settings.AllowedHosts,
	})
	return &http.Server{
		Handler: page, MaxHeaderBytes: 64 << 10, ReadHeaderTimeout: 30 * time.Second, IdleTimeout: 5 * time.Minute,
		ErrorLog: slog.NewLogLogger(s.log.Handler(), slog.LevelWarn),
	}, page.Link(s.ports.admin.Addr().String())
}

func (s *service) consoleUpstreams() (all []console.Upstream) {
	for _, status := range s.gateway.Status() {
		u := console.Upstream{
			Name: status.Name, Transport: status.Transport, ProtocolVersion: status.Version, Reason: status.Reason,
			Tools: status.Tools, Restarts: status.Restarts, Stderr: status.Stderr,
		}
		switch status.Health {
		case gateway.Up:
			u.Health, u.Era = console.Up, Era(status)
		case gateway.Down:
			u.Health = console.Down
		case gateway.Starting:
			u.Health = console.Starting
		default:
			u.Health, u.Reason = console.Idle, Summary(status)
		}
		for _, p := range status.Processes {
			u.Processes = append(u.Processes, console.Process{PID: p.PID, Caller: p.Caller, Started: p.Started})
		}
		all = append(all, u)
	}
	return all
}
