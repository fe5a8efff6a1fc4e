// Command server has the fixtures of the official conformance suite's server
// scenarios, for every revision. It serves them at /mcp, or on stdio without -listen.
//
// With MAYFLY_CLUSTER (a NATS URL) and MAYFLY_KEYS it is one of several
// replicas. Otherwise it keeps its tasks in a temporary folder.
package main

import (
	"context"
	"errors"
	"flag"
	"log"
	"os"
	"os/signal"
	"syscall"
	"time"

	"github.com/mayfly/mayfly/cluster"
	"github.com/mayfly/mayfly/server"
	"github.com/mayfly/mayfly/tasks"
	"github.com/mayfly/mayfly/transport"
)

func main() {
	listen := flag.String("listen", "", "serve HTTP at this `address` instead of stdio")
	flag.Parse()
	if err := run(*listen); err != nil {
		log.Fatal(err)
	}
}

func run(listen string) (err error) {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()

	where := cluster.Options{URL: os.Getenv("MAYFLY_CLUSTER")}
	if where.URL == "" {
		if where.Dir, err = os.MkdirTemp("", "mayfly-conformance-"); err != nil {
			return err
		}
		defer os.RemoveAll(where.Dir)
	}
	node, err := cluster.Open(ctx, where)
	if err != nil {
		return err
	}
	defer node.Close()

	s := server.New("mayfly-conformance", "1.0.0", &server.Options{Keys: node.Keys(), Bus: node.Bus(), Complete: complete})
	m := tasks.New(tasks.Options{Store: node.Store(), Bus: node.Bus(), PollInterval: 200 * time.Millisecond})
	m.Extend(s)
	defer func() {
		ctx, cancel := context.WithTimeout(context.Background(), time.Second)
		defer cancel()
		_ = m.Shutdown(ctx) // the suite leaves long tasks running
	}()

	addContent(s)
	addNotifications(s)
	addPrompts(s)
	addResources(s)
	addRounds(s)
	addForms(s)
	addTasks(s, m)
	if err := errors.Join(addSchemas(s), addChanges(s)); err != nil {
		return err
	}

	if listen == "" {
		return transport.ServeStdio(ctx, s, nil)
	}
	return transport.ListenAndServe(ctx, listen, s, &transport.HTTPOptions{Keys: node.Keys(), Bus: node.Bus()})
}

// none is the arguments of a fixture that takes none.
type none struct{}

// always returns a function with a fixed result.
func always[Out any](out Out) func(context.Context, none) (Out, error) {
	return func(context.Context, none) (Out, error) { return out, nil }
}

func sleep(ctx context.Context, d time.Duration) error {
	select {
	case <-ctx.Done():
	case <-time.After(d):
	}
	return ctx.Err()
}
