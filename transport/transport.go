// Package transport serves any [mcp.Handler] over Streamable HTTP or stdio, and
// makes a Handler of any server that it dials.
//
// Both directions speak every revision from 2024-11-05 on, chosen for each
// request and each server, while Handlers see only 2026-07-28.
package transport

import (
	"cmp"
	"log/slog"
	"time"
)

// Limits bound what a peer can make this process do. A zero field takes its
// default. Errors name a limit as the gateway's config file does.
type Limits struct {
	// MessageSize is the most bytes in one message. Default 32 MiB.
	MessageSize int64
	// Nesting is the deepest JSON in a request. Default 256.
	Nesting int
	// HeaderSize is the most bytes of HTTP headers, for [HTTP.Server]. Default 64 KiB.
	HeaderSize int
	// ReadTimeout is how long a client has to send a request, and to take one
	// message of the reply. Default 30 s.
	ReadTimeout time.Duration
	// CallsInFlight is how many requests are served at once. Default 4096.
	CallsInFlight int
	// Listeners is how many listen streams are open at once. Default 16384.
	Listeners int
	// BufferedSize is the most bytes of HTTP request bodies held at once, not
	// counting the first 16 KiB of each. Replies have as much again: past that,
	// those of HTTP servers are read more slowly, and past twice that, others
	// are dropped. Default 8 times MessageSize.
	BufferedSize int64
}

func (l Limits) withDefaults() Limits {
	l.MessageSize = cmp.Or(l.MessageSize, 32<<20)
	l.Nesting = cmp.Or(l.Nesting, 256)
	l.HeaderSize = cmp.Or(l.HeaderSize, 64<<10)
	l.ReadTimeout = cmp.Or(l.ReadTimeout, 30*time.Second)
	l.CallsInFlight = cmp.Or(l.CallsInFlight, 4096)
	l.Listeners = cmp.Or(l.Listeners, 16384)
	l.BufferedSize = cmp.Or(l.BufferedSize, 8*l.MessageSize)
	return l
}

func loggerOrDefault(logger *slog.Logger) *slog.Logger { return cmp.Or(logger, slog.Default()) }

func valueOrZero[T any](p *T) (v T) {
	if p != nil {
		v = *p
	}
	return v
}
