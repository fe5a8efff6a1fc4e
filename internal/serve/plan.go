package serve

import (
	"errors"
	"fmt"
	"os"

	"github.com/mayfly/mayfly/gateway"
	"github.com/mayfly/mayfly/internal/config"
)

// A plan is all that a reload can change, checked but not yet in force.
type plan struct {
	settings settings
	gateway  gateway.Config
	clients  map[string]*client
	gate     *gate
	inbound  inbound
}

func (s *service) plan(file *config.Config) (p *plan, err error) {
	p = &plan{inbound: inbound{forward: map[string][]string{}}}
	if p.settings, err = resolve(s.Flags, os.Getenv, file.Settings, s.Stdio); err != nil {
		return nil, err
	}
	// To serve the rest would give servers that are meant for known callers to anyone, or the reverse.
	if (p.settings.Auth == nil) != (s.settings.Auth == nil) {
		return nil, errors.New("switching authentication on or off needs a restart")
	}
	s.source.files.add(p.settings.TLS.CertFile, p.settings.TLS.KeyFile)
	if s.Stdio {
		file = forItsOwner(file)
	}
	if err := file.CheckIsolation(); err != nil {
		return nil, err
	}
	for i := range file.Servers {
		if err := s.planServer(p, &file.Servers[i]); err != nil {
			return nil, err
		}
	}
	if p.gateway, p.clients, err = s.upstreams.translate(file); err != nil {
		return nil, err
	}
	p.gateway.Single = s.Target.Config == ""
	p.gate, err = s.newGate(&p.settings)
	return p, err
}

func (s *service) planServer(p *plan, server *config.Server) error {
	if server.TaskAfter > 0 && s.state.node == nil {
		return fmt.Errorf("server %q: taskAfter has nowhere to keep its tasks; give --cluster or, on a host that is not serverless, --state", server.Name)
	}
	if server.OAuth != nil {
		s.source.files.add(server.OAuth.PrivateKeyFile)
	}
	if server.URL == "" || s.Stdio {
		return nil
	}
	if len(server.ForwardHeaders) > 0 {
		p.inbound.forward[server.Name] = server.ForwardHeaders
	}
	p.inbound.via = append(p.inbound.via, via(s.upstreams.deployment, server.URL))
	return s.checkNotSelf(server)
}

// forItsOwner returns a config as its one local user sees it. Rules for
// authenticated callers say nothing about someone who can edit them.
func forItsOwner(file *config.Config) *config.Config {
	local := *file
	if file.Auth != nil {
		local.Auth, local.Rules = nil, nil
	}
	return &local
}

// adopt puts in force the parts of p that are not the gateway's.
func (s *service) adopt(p *plan) {
	s.upstreams.clients, s.inForce = p.clients, p
	s.inbound.Store(&p.inbound)
	s.access.replace(p.gate)
}
