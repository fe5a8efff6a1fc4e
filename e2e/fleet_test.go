package e2e_test

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/mayfly/mayfly/internal/testkit"
	"github.com/mayfly/mayfly/internal/testkit/fixture"
	"github.com/mayfly/mayfly/internal/testkit/natstest"
	"github.com/mayfly/mayfly/mcp"
	"github.com/mayfly/mayfly/seal"
)

// The API keys of two callers.
const (
	keyOfAnn = "ann-0123456789abcdef0123456789abcdef"
	keyOfBob = "bob-0123456789abcdef0123456789abcdef"
)

func twoCallers() obj { return obj{"auth": obj{"apiKeys": obj{"ann": keyOfAnn, "bob": keyOfBob}}} }

func takesLong(t *testing.T) {
	t.Helper()
	if testing.Short() {
		t.Skip("it takes over 10 s")
	}
}

// A fleet is three replicas of `mayfly serve` and their NATS server. The first
// to start owns the servers whose isolation is single.
type fleet struct {
	t        *testing.T
	nats     *natstest.Cluster
	env      []string
	config   string
	addrs    [3]string
	replicas [3]*gateway
}

func newFleet(t *testing.T, servers, settings obj) *fleet {
	t.Helper()
	f := &fleet{t: t, nats: natstest.Start(t, 1), config: newConfig(t, servers, settings)}
	f.env = []string{"MAYFLY_KEYS=" + seal.NewKey(), "MAYFLY_CLUSTER=" + f.nats.URL}
	for i := range f.replicas {
		f.addrs[i] = testkit.FreeAddr(t)
		f.start(i)
	}
	return f
}

// start runs a replica, at the address that it had before.
func (f *fleet) start(i int) {
	f.t.Helper()
	f.replicas[i] = serve(f.t, f.env, "--config", f.config, "--listen", f.addrs[i], "--log-level", "warn")
}

// urls returns each replica's URL of a server, or of all joined if that is "".
func (f *fleet) urls(server string) (urls []string) {
	for _, g := range f.replicas {
		urls = append(urls, strings.TrimSuffix(g.URL+"/"+server, "/"))
	}
	return urls
}

// dial returns a connection to a server on each replica, with an API key unless that is "".
func (f *fleet) dial(server, key string) (conns []mcp.Handler) {
	for _, url := range f.urls(server) {
		if key == "" {
			conns = append(conns, dial(f.t, url))
		} else {
			conns = append(conns, dialAs(f.t, url, key))
		}
	}
	return conns
}

// bounded returns a context that ends when the test has waited too long.
func bounded(t *testing.T) context.Context {
	ctx, cancel := context.WithTimeout(t.Context(), 2*testkit.Patience)
	t.Cleanup(cancel)
	return ctx
}

func awaitCount(t *testing.T, h mcp.Handler, what string, want int) {
	t.Helper()
	testkit.Eventually(t, fmt.Sprintf("the server counts %d %q", want, what), func() bool {
		return fixture.StatsOf(bounded(t), t, h, "stats").Counts[what] == want
	})
}

// inBackground starts a request. Its error comes later.
func inBackground(ctx context.Context, h mcp.Handler, req *mcp.Request) <-chan error {
	ended := make(chan error, 1)
	go func() {
		_, err := h.ServeMCP(ctx, req)
		ended <- err
	}()
	return ended
}

func hasTool(t *testing.T, h mcp.Handler, name string) bool {
	t.Helper()
	var list mcp.ListToolsResult
	must(t, fixture.Must(bounded(t), t, h, &mcp.Request{Method: mcp.MethodListTools}).Decode(&list))
	return slices.ContainsFunc(list.Tools, func(tool mcp.Tool) bool { return tool.Name == name })
}

func acceptingTasks(req *mcp.Request) *mcp.Request {
	req.Meta.Capabilities.Extensions = map[string]mcp.Raw{mcp.ExtensionTasks: mcp.Raw("{}")}
	return req
}

func aboutTask(method, id string) *mcp.Request {
	return acceptingTasks(&mcp.Request{Method: method, Name: id})
}

func fetchTask(ctx context.Context, h mcp.Handler, id string) (task mcp.Task, err error) {
	res, err := h.ServeMCP(ctx, aboutTask(mcp.MethodGetTask, id))
	if err == nil {
		err = res.Decode(&task)
	}
	return task, err
}

func awaitTask(t *testing.T, h mcp.Handler, id string, status mcp.TaskStatus) (task mcp.Task) {
	t.Helper()
	testkit.Eventually(t, "the task is "+string(status), func() bool {
		var err error
		task, err = fetchTask(t.Context(), h, id)
		must(t, err)
		return task.Status == status
	})
	return task
}

// hearing has req collect its notifications' params, which are complete when the request has returned.
func hearing(req *mcp.Request, heard *testkit.Buffer) *mcp.Request {
	req.Meta.ProgressToken, req.Meta.LogLevel = "1", mcp.LogDebug
	req.Sink = mcp.SinkFunc(func(n mcp.Notification) error {
		_, err := fmt.Fprintf(heard, "%s\n", n.AppendParams(nil))
		return err
	})
	return req
}
