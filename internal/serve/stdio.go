package serve

import (
	"context"
	"os"
	"os/signal"
	"syscall"

	"github.com/mayfly/mayfly/transport"
)

func (s *service) serveStdio(ctx context.Context) error {
	// A client that has gone must not kill this process before it has ended its children.
	brokenPipes := make(chan os.Signal, 1)
	signal.Notify(brokenPipes, syscall.SIGPIPE)

	defer s.announce(ctx, Serving{State: s.state.dir}, func() {})()
	err := transport.ServeStdio(ctx, s.handler, &transport.StdioOptions{
		Roots: s.gateway.SetRoots, Limits: s.settings.transportLimits(), Logger: s.log.Logger,
	})
	grace, cancel := context.WithTimeout(context.WithoutCancel(ctx), s.settings.ShutdownTimeout)
	defer cancel()
	s.finishWork(grace)
	return err
}
