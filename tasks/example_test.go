package tasks_test

import (
	"context"
	"fmt"
	"os"
	"time"

	"github.com/mayfly/mayfly/client"
	"github.com/mayfly/mayfly/cluster"
	"github.com/mayfly/mayfly/mcp"
	"github.com/mayfly/mayfly/server"
	"github.com/mayfly/mayfly/tasks"
)

type Release struct {
	Version string `json:"version"`
}

func build(_ context.Context, version string) (string, error) { return "app-" + version + ".tar", nil }

func upload(_ context.Context, archive string) (string, error) {
	return "https://downloads.example/" + archive, nil
}

func ExampleManager_Detach() {
	ctx := context.Background()
	dir, _ := os.MkdirTemp("", "tasks")
	defer os.RemoveAll(dir)

	node, err := cluster.Open(ctx, cluster.Options{Dir: dir}) // or URL, for several replicas
	if err != nil {
		panic(err)
	}
	defer node.Close()

	s := server.New("releases", "1.0.0", &server.Options{Keys: node.Keys()})
	m := tasks.New(tasks.Options{Store: node.Store(), Bus: node.Bus()})
	m.Extend(s)
	defer func() { _ = m.Shutdown(ctx) }()

	server.Tool(s, "release", "Build and publish a version.", func(ctx context.Context, in Release) (string, error) {
		if err := m.Detach(ctx, &tasks.DetachOptions{Restartable: true}); err != nil {
			return "", err
		}
		archive, err := server.Once(ctx, "build", func() (string, error) { return build(ctx, in.Version) })
		if err != nil {
			return "", err
		}
		server.Progress(ctx, 1, 2, "Uploading.")
		return upload(ctx, archive)
	})

	c := client.New(s, nil)
	id, _, _ := c.StartTool(ctx, "release", Release{"1.2"})
	result, err := c.Wait(ctx, id)
	fmt.Println(result.Text(), err)
	// Output: https://downloads.example/app-1.2.tar <nil>
}

func ExampleManager_After() {
	ctx := context.Background()
	m := tasks.New(tasks.Options{Store: &link{world: newWorld()}, PollInterval: 10 * time.Millisecond})
	defer func() { _ = m.Shutdown(ctx) }()
	finish := make(chan struct{})
	slow := upstream(func(context.Context) (string, error) { <-finish; return "done", nil })
	patience := time.Millisecond

	h := mcp.HandlerFunc(func(ctx context.Context, req *mcp.Request) (mcp.Result, error) {
		if mcp.NameMember(req.Method) == "taskId" && m.Owns(req.Name) {
			return m.ServeMCP(ctx, req)
		}
		return m.After(ctx, req, patience, slow)
	})

	c := client.New(h, nil)
	id, _, _ := c.StartTool(ctx, "t", nil)
	close(finish)
	result, err := c.Wait(ctx, id)
	fmt.Println(result.Text(), err)
	// Output: done <nil>
}
