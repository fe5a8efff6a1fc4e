package serve

import (
	"context"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/mayfly/mayfly/gateway"
	"github.com/mayfly/mayfly/internal/wire"
)

// A Banner tells the operator what has started. It is not the log: its link is a secret.
type Banner interface {
	// Serving is called once, when requests are taken.
	Serving(Serving)
	// Upstreams is called with all of them, and later with those that were slow to start.
	Upstreams([]gateway.Status)
}

// Serving is where a running gateway is found. What does not apply is empty.
type Serving struct {
	Endpoint string
	Listen   string // if Endpoint does not tell
	Console  string
	State    string
	Note     string
}

func (s *service) serving() Serving {
	serving := Serving{Endpoint: s.endpoint(), State: s.state.dir, Note: s.settings.note}
	if s.settings.PublicURL != "" || s.ports.address().Addr().IsUnspecified() {
		serving.Listen = s.ports.address().String()
	}
	return serving
}

// startLimit is how long an upstream that is slow to start holds up the banner and /readyz.
const startLimit = 5 * time.Second

// announce shows the banner, and calls ready when the upstreams have been tried.
func (s *service) announce(ctx context.Context, serving Serving, ready func()) (stop func()) {
	s.Banner.Serving(serving)
	return background(ctx, func(ctx context.Context) {
		starting, cancel := context.WithTimeout(ctx, startLimit)
		defer cancel()
		if s.gateway.AwaitStart(starting); ctx.Err() != nil {
			return
		}
		shown := s.gateway.Status()
		s.Banner.Upstreams(shown)
		ready()
		for slices.ContainsFunc(shown, isStarting) && wire.Pause(ctx, 250*time.Millisecond) {
			now := s.gateway.Status()
			settled := slices.DeleteFunc(slices.Clone(now), func(u gateway.Status) bool {
				return isStarting(u) || !slices.ContainsFunc(shown, func(was gateway.Status) bool { return was.Name == u.Name && isStarting(was) })
			})
			if shown = now; len(settled) > 0 {
				s.Banner.Upstreams(settled)
			}
		}
	})
}

func isStarting(u gateway.Status) bool { return u.Health == gateway.Starting }

// background runs work until stop is called, which waits for it.
func background(ctx context.Context, work func(context.Context)) (stop func()) {
	ctx, cancel := context.WithCancel(ctx)
	var running sync.WaitGroup
	running.Go(func() { work(ctx) })
	return func() {
		cancel()
		running.Wait()
	}
}

// Era names the era of an upstream that is up.
func Era(u gateway.Status) string {
	if u.Legacy {
		return "legacy"
	}
	return "modern"
}

// Summary says in a few words how an upstream is doing. It may hold the upstream's own words.
func Summary(u gateway.Status) string {
	switch u.Health {
	case gateway.Up:
		summary := fmt.Sprintf("%s (%s), %d tools", Era(u), u.Version, u.Tools)
		if u.Tools == 1 {
			summary = summary[:len(summary)-1]
		}
		if u.Reason != "" {
			summary += "; " + u.Reason
		}
		return summary
	case gateway.Down:
		return "down: " + u.Reason
	case gateway.Elsewhere:
		return "another replica runs it"
	case gateway.OnDemand:
		return "connects for each caller"
	}
	return "still starting"
}
