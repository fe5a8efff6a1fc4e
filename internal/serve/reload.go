package serve

import (
	"context"
	"os"
	"os/signal"
	"reflect"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/mayfly/mayfly/gateway"
)

// hangUps is SIGHUP, which is caught from the start so that an early one does not kill.
type hangUps struct {
	signals chan os.Signal
	ignored bool // as under nohup
}

func catchHangUps() hangUps {
	h := hangUps{make(chan os.Signal, 1), signal.Ignored(syscall.SIGHUP)}
	signal.Notify(h.signals, syscall.SIGHUP)
	return h
}

func (h hangUps) stop() { signal.Stop(h.signals) }

// followChanges reloads when a file changes, and on SIGHUP. With no file to
// read, SIGHUP can only mean that the terminal has closed, and calls shutDown.
func (s *service) followChanges(ctx context.Context, h hangUps, shutDown func()) (stop func()) {
	return background(ctx, func(ctx context.Context) {
		var ticks <-chan time.Time
		if len(s.source.files) > 0 {
			ticks = time.Tick(pollEvery)
		}
		for {
			select {
			case <-ctx.Done():
				return
			case <-ticks:
				if s.source.files.changed() {
					s.reload()
				}
			case <-h.signals:
				if ticks != nil {
					s.reload()
				} else if !h.ignored {
					shutDown()
				}
			}
		}
	})
}

func (s *service) reload() {
	s.source.files.markRead()
	was := s.inForce
	if err := s.load(); err != nil {
		s.log.Error("the config was not reloaded, and the running one stays in force", "error", err)
		return
	}
	if keys := needRestart(&s.settings, &s.inForce.settings); keys != nil {
		s.log.Warn("some changes to the config need a restart", "keys", strings.Join(keys, ", "))
	}
	added, changed, removed := compare(was.gateway.Upstreams, s.inForce.gateway.Upstreams)
	s.log.Info("the config was reloaded", "added", added, "changed", changed, "removed", removed)
}

func (s *service) load() error {
	file, err := s.source.load()
	if err != nil {
		return err
	}
	s.warnOf(file)
	p, err := s.plan(file)
	if err != nil {
		return err
	}
	if !sameConfig(s.inForce.gateway, p.gateway) { // or listeners would hear of a change that is none
		if err := s.gateway.Update(p.gateway); err != nil {
			return err
		}
	}
	s.adopt(p)
	if s.ports != nil && p.settings.TLS.CertFile != "" {
		if err := s.ports.loadCertificate(p.settings.TLS); err != nil {
			s.log.Error("the certificate was not reloaded, and the running one stays in force", "error", err)
		}
	}
	return nil
}

func sameConfig(a, b gateway.Config) bool {
	same := slices.EqualFunc(a.Upstreams, b.Upstreams, sameUpstream)
	a.Upstreams, b.Upstreams = nil, nil
	return same && reflect.DeepEqual(a, b)
}

func sameUpstream(a, b gateway.Upstream) bool {
	sameClient := a.Dial.HTTPClient == b.Dial.HTTPClient
	a.Dial.HTTPClient, a.Dial.Trace, b.Dial.HTTPClient, b.Dial.Trace = nil, nil, nil, nil
	return sameClient && reflect.DeepEqual(a, b)
}

// compare counts what became of the upstreams.
func compare(before, after []gateway.Upstream) (added, changed, removed int) {
	for _, u := range after {
		switch i := slices.IndexFunc(before, func(was gateway.Upstream) bool { return was.Name == u.Name }); {
		case i < 0:
			added++
		case !sameUpstream(before[i], u):
			changed++
		}
	}
	return added, changed, len(before) + added - len(after)
}

// needRestart returns the keys in which wanted differs from running, of those that are read only at the start.
func needRestart(running, wanted *settings) (keys []string) {
	for _, setting := range []struct {
		key  string
		same bool
	}{
		{"listen", running.Listen == wanted.Listen},
		{"admin", running.Admin == wanted.Admin},
		{"state", running.State == wanted.State},
		{"cluster", running.Cluster == wanted.Cluster},
		{"publicUrl", running.PublicURL == wanted.PublicURL},
		{"allowedHosts", slices.Equal(running.AllowedHosts, wanted.AllowedHosts)},
		{"allowedOrigins", slices.Equal(running.AllowedOrigins, wanted.AllowedOrigins)},
		{"tls", (running.TLS.CertFile == "") == (wanted.TLS.CertFile == "")},
		{"logArguments", running.LogArguments == wanted.LogArguments},
		{"shutdownTimeout", running.ShutdownTimeout == wanted.ShutdownTimeout},
		{"keepAlive", running.KeepAlive == wanted.KeepAlive},
		{"cacheSize", cacheSize(&running.Settings) == cacheSize(&wanted.Settings)},
		{"limits", running.Limits == wanted.Limits},
	} {
		if !setting.same {
			keys = append(keys, setting.key)
		}
	}
	return keys
}
