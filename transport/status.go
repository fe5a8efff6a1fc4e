package transport

import (
	"time"

	"github.com/mayfly/mayfly/mcp"
)

const (
	transportStdio = "stdio"
	transportHTTP  = "http"
	transportSSE   = "sse"
)

// Status is what a [Conn] knows about its server.
type Status struct {
	Transport string // "stdio", "http" or "sse"
	Connected bool
	// Legacy, Version and Since are set while connected, and PID too for a child.
	Legacy  bool
	Version string // of the protocol
	Since   time.Time
	PID     int
	// Busy means that a request other than a listen stream is in flight, or a call is parked.
	Busy     bool
	Restarts int
	// Err is why the last connection ended or could not be made, until there is a new one.
	Err error
	// Stderr is the last 50 lines that a child wrote there.
	Stderr []string
}

// Status returns the state of the connection. It does not connect.
func (c *Conn) Status() Status {
	c.mu.Lock()
	c.noteLoss()
	s := Status{Restarts: max(c.connects-1, 0), Err: c.problem, Busy: c.active.Load() > 0}
	c.mu.Unlock()
	c.dialer.describe(&s)
	if l := c.current.Load(); l != nil {
		s.Transport, s.Connected, s.Version, s.Since, s.PID = l.transport, true, mcp.Version, l.since, l.pid
		if l.legacy != nil {
			s.Legacy, s.Version, s.Busy = true, l.legacy.Version(), s.Busy || l.legacy.Busy()
		}
	}
	return s
}
