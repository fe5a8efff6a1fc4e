// Ledger is a library server for fault tests. It keeps lists in stored handles,
// and runs tasks that note each of their steps in a journal file.
//
// It joins the cluster in MAYFLY_CLUSTER, or else keeps its state in -state.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"log"
	"net/http"
	"os"
	"os/signal"
	"strings"
	"syscall"
	"time"

	"github.com/mayfly/mayfly/auth"
	"github.com/mayfly/mayfly/cluster"
	"github.com/mayfly/mayfly/handle"
	"github.com/mayfly/mayfly/internal/wire"
	"github.com/mayfly/mayfly/server"
	"github.com/mayfly/mayfly/tasks"
	"github.com/mayfly/mayfly/transport"
)

var (
	listen  = flag.String("listen", "", "the `address` to serve")
	state   = flag.String("state", "", "the `folder` of the embedded store")
	journal = flag.String("journal", os.DevNull, "the `file` that tasks append to")
	callers = flag.String("callers", "", "the callers, as `name=key` apart by commas; none for no authentication")
)

func main() {
	flag.Parse()
	if err := run(); err != nil {
		log.Fatal(err)
	}
}

func run() error {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	authenticate, err := authentication()
	if err != nil {
		return err
	}
	node, err := cluster.Open(ctx, cluster.Options{URL: os.Getenv("MAYFLY_CLUSTER"), Dir: *state})
	if err != nil {
		return err
	}
	defer node.Close()

	s := server.New("ledger", "1", &server.Options{Keys: node.Keys(), Bus: node.Bus()})
	m := tasks.New(tasks.Options{Store: node.Store(), Bus: node.Bus()})
	m.Extend(s)
	addLists(s, node)
	addWork(s, m)
	err = transport.ListenAndServe(ctx, *listen, s, &transport.HTTPOptions{Keys: node.Keys(), Bus: node.Bus(), Authenticate: authenticate})
	_ = m.Shutdown(ctx) // ctx has ended, so it interrupts whatever runs
	return err
}

func authentication() (func(http.Handler) http.Handler, error) {
	if *callers == "" {
		return nil, nil
	}
	keys := map[string]string{}
	for caller := range strings.SplitSeq(*callers, ",") {
		name, key, _ := strings.Cut(caller, "=")
		keys[name] = key
	}
	guard, err := auth.New(auth.Options{APIKeys: keys})
	if err != nil {
		return nil, err
	}
	return guard.Authenticate, nil
}

type entry struct {
	Handle string `json:"handle,omitzero"`
	Text   string `json:"text,omitzero"`
}

func addLists(s *server.Server, node *cluster.Node) {
	lists := handle.NewStored[[]string](node.Store(), "list", nil)
	notes := handle.NewSealed[string]("note", &handle.SealedOptions{Keys: node.Keys()})
	server.Tool(s, "echo", "", func(_ context.Context, in entry) (string, error) { return in.Text, nil })
	server.Tool(s, "create", "", func(ctx context.Context, _ entry) (string, error) { return lists.Create(ctx, nil) })
	server.Tool(s, "append", "", func(ctx context.Context, in entry) (string, error) {
		_, err := lists.Update(ctx, in.Handle, func(list *[]string) error {
			*list = append(*list, in.Text)
			return nil
		})
		return in.Text, err
	})
	server.Tool(s, "read", "", func(ctx context.Context, in entry) (string, error) {
		list, err := lists.Read(ctx, in.Handle)
		return strings.Join(list, " "), err
	})
	server.Tool(s, "seal", "", func(ctx context.Context, in entry) (string, error) { return notes.Create(ctx, in.Text) })
	server.Tool(s, "unseal", "", func(ctx context.Context, in entry) (string, error) { return notes.Read(ctx, in.Handle) })
}

type job struct {
	Name        string `json:"name"`
	Millis      int    `json:"millis,omitzero"`
	Restartable bool   `json:"restartable,omitzero"`
}

// addWork adds a task that notes "begin NAME" in a step, "work NAME" on every run, and then takes its time.
func addWork(s *server.Server, m *tasks.Manager) {
	server.Tool(s, "work", "", func(ctx context.Context, in job) (string, error) {
		if err := m.Detach(ctx, &tasks.DetachOptions{Required: true, Restartable: in.Restartable}); err != nil {
			return "", err
		}
		if _, err := server.Once(ctx, "begin", func() (bool, error) { return true, note("begin", in.Name) }); err != nil {
			return "", err
		}
		if err := note("work", in.Name); err != nil {
			return "", err
		}
		wire.Pause(ctx, time.Duration(in.Millis)*time.Millisecond)
		return "did " + in.Name, ctx.Err()
	})
}

func note(step, name string) error {
	f, err := os.OpenFile(*journal, os.O_APPEND|os.O_CREATE|os.O_WRONLY, 0o600)
	if err != nil {
		return err
	}
	_, err = fmt.Fprintln(f, step, name)
	return errors.Join(err, f.Close())
}
