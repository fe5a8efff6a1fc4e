// Command replica serves tasks that write down their steps, and whose second
// step waits for a file named "go" to appear.
//
//	replica ADDR FOLDER [NATS_URL]
package main

import (
	"context"
	"fmt"
	"log"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/mayfly/mayfly/cluster"
	"github.com/mayfly/mayfly/server"
	"github.com/mayfly/mayfly/tasks"
	"github.com/mayfly/mayfly/transport"
)

func step(ctx context.Context, folder, tool, name string) (int, error) {
	return server.Once(ctx, name, func() (int, error) {
		diary, err := os.OpenFile(filepath.Join(folder, tool), os.O_APPEND|os.O_CREATE|os.O_WRONLY, 0o600)
		if err != nil {
			return 0, err
		}
		defer diary.Close()
		_, err = diary.WriteString(name + " ")
		for name == "two" && ctx.Err() == nil {
			if _, missing := os.Stat(filepath.Join(folder, "go")); missing == nil {
				break
			}
			time.Sleep(10 * time.Millisecond)
		}
		if ctx.Err() != nil {
			return 0, ctx.Err()
		}
		return os.Getpid(), err
	})
}

func main() {
	folder := os.Args[2]
	node, err := cluster.Open(context.Background(), cluster.Options{Dir: filepath.Join(folder, "state"), URL: strings.Join(os.Args[3:], "")})
	if err != nil {
		log.Fatal(err)
	}
	s := server.New("replica", "1", &server.Options{Keys: node.Keys()})
	m := tasks.New(tasks.Options{Store: node.Store(), Bus: node.Bus(), Lease: 4 * time.Second})
	m.Extend(s)
	for _, tool := range []string{"restartable", "fragile"} {
		server.Tool(s, tool, "", func(ctx context.Context, _ struct{}) (string, error) {
			if err := m.Detach(ctx, &tasks.DetachOptions{Restartable: tool == "restartable"}); err != nil {
				return "", err
			}
			first, err := step(ctx, folder, tool, "one")
			if err != nil {
				return "", err
			}
			second, err := step(ctx, folder, tool, "two")
			return fmt.Sprint(first, second), err
		})
	}
	server.Tool(s, "large", "", func(ctx context.Context, _ struct{}) (string, error) {
		return strings.Repeat("0123456789", 500_000), m.Detach(ctx, nil)
	})
	log.Fatal(transport.ListenAndServe(context.Background(), os.Args[1], s, nil))
}
