package gateway

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/mayfly/mayfly/mcp"
)

// Health is how an upstream is doing.
type Health string

// The states of an upstream.
const (
	Starting  Health = "starting"
	Up        Health = "up"
	Down      Health = "down"
	Elsewhere Health = "elsewhere" // another replica runs it
	OnDemand  Health = "on demand" // each caller connects with their own credentials
)

// Status is what this replica knows about an upstream. Its text may hold an
// upstream's own words and is for the operator alone.
type Status struct {
	Name      string
	Health    Health
	Reason    string // why it is down, or what is amiss though it is up
	Transport string // "stdio", "http" or "sse"
	// Legacy, Version and Tools are set while it is up.
	Legacy    bool
	Version   string
	Tools     int
	Restarts  int
	Processes []Process
	Stderr    []string // the last lines of the common process; never of a caller's own
}

// A Process is a running child.
type Process struct {
	PID     int
	Caller  string // the subject whose it is; "" if it is everyone's or the catalogue
	Started time.Time
}

// AwaitStart returns when every upstream has been tried once, or ctx ends.
func (g *Gateway) AwaitStart(ctx context.Context) {
	for _, s := range g.view.Load().servers {
		select {
		case <-s.backend.tried:
		case <-ctx.Done():
		}
	}
}

// Status returns the state of each upstream, in the order of the Config. It asks none of them.
func (g *Gateway) Status() []Status {
	var all []Status
	for _, s := range g.view.Load().servers {
		all = append(all, s.status())
	}
	return all
}

func (s *server) status() Status {
	b := s.backend
	status := Status{Name: s.name, Health: Starting, Transport: "http"}
	if b.isStdio() {
		status.Transport = "stdio"
	}
	for _, in := range b.all() {
		if conn := in.conn.Status(); conn.PID != 0 {
			process := Process{PID: conn.PID, Started: conn.Since}
			if values := in.values.Load(); values != nil {
				process.Caller = mcp.CallerFrom(*values).Subject
			}
			status.Processes = append(status.Processes, process)
		}
	}
	slices.SortFunc(status.Processes, func(a, b Process) int { return a.Started.Compare(b.Started) })

	in := b.common.Load()
	switch {
	case b.PerCaller:
		status.Health = OnDemand
	case in == nil && b.leased(place{}):
		status.Health = Elsewhere
	case in == nil:
		if _, err := b.command(place{}); err != nil {
			status.Health, status.Reason = Down, err.Error()
		}
	default:
		s.describe(in, &status)
	}
	return status
}

func (s *server) describe(in *instance, status *Status) {
	conn := in.conn.Status()
	status.Transport, status.Restarts, status.Stderr = conn.Transport, conn.Restarts, conn.Stderr
	problem := conn.Err
	if noted := in.problem.Load(); problem == nil && noted != nil {
		problem = *noted
	}
	if problem == nil && conn.Connected && s.backend.slow.Load() {
		problem = errors.New("it does not answer in time")
	}
	switch {
	case problem != nil:
		status.Health, status.Reason = Down, problem.Error()
	case conn.Connected:
		status.Health, status.Legacy, status.Version = Up, conn.Legacy, conn.Version
		if warning := in.watcher.warning.Load(); warning != nil {
			status.Reason = *warning
		}
		if tools := in.watcher.tools.Load(); tools != nil {
			for _, it := range s.indexOf(listTools, *tools).items {
				if !s.switchedOff(kindTool, it.name) {
					status.Tools++
				}
			}
		}
	}
}
