package e2e_test

import (
	"bufio"
	"encoding/json"
	"io"
	"os"
	"os/exec"
	"strings"
	"testing"

	"github.com/mayfly/mayfly/internal/testkit"
	"github.com/mayfly/mayfly/internal/testkit/fixture"
	"github.com/mayfly/mayfly/internal/testkit/rawclient"
)

func TestStdioOpensNoPortWritesOnlyProtocolAndEndsWithItsInput(t *testing.T) {
	for _, version := range []string{rawclient.Modern, "2024-11-05"} {
		t.Run(version, func(t *testing.T) {
			// The file serves a network too, where it has ports, a cluster and callers.
			listen, admin := testkit.FreeAddr(t), testkit.FreeAddr(t)
			path := newConfig(t, obj{"old": child(t, "legacy", nil), "remote": obj{"url": fixture.Serve(t, fixture.Modern(nil), nil)}}, obj{
				"cluster": "nats://" + testkit.FreeAddr(t), "auth": obj{"apiKeys": obj{"alice": aliceKey}},
				"rules": []obj{{"allow": obj{"servers": []string{"*"}}, "callers": []string{"alice"}}},
			})
			cmd := exec.CommandContext(t.Context(), binary(t), "serve", "--stdio", "--verbose", "--config", path)
			var stdout, stderr testkit.Buffer
			replies, replyWriter := io.Pipe()
			defer replies.Close()
			cmd.Env = append(os.Environ(), isolated(t, "MAYFLY_LISTEN="+listen, "MAYFLY_ADMIN="+admin)...)
			cmd.Stdout, cmd.Stderr = io.MultiWriter(&stdout, replyWriter), &stderr
			requests, err := cmd.StdinPipe()
			must(t, err)
			must(t, cmd.Start())

			c := rawclient.Pipes(t, version, replies, requests)
			c.Initialize()
			for _, tool := range []string{"old__ask2", "remote__ask2"} {
				wantWords(t, c.Result("tools/call", `"name":"`+tool+`","arguments":{"who":"me"}`), "FIRST ME, SECOND ME")
			}
			var stats struct{ StructuredContent struct{ PID int } }
			must(t, json.Unmarshal([]byte(c.Result("tools/call", `"name":"old__stats"`)), &stats))
			if status("http://"+listen) != 0 || status("http://"+admin) != 0 {
				t.Error("a port is open")
			}

			must(t, requests.Close())
			if err := cmd.Wait(); err != nil || alive(stats.StructuredContent.PID) {
				t.Errorf("it ended with %v, or left its child\n%s", err, stderr.String())
			}
			wantWords(t, stderr.String(), "Serving on standard input and output")
			for lines := bufio.NewScanner(strings.NewReader(stdout.String())); lines.Scan(); {
				if !json.Valid(lines.Bytes()) || !strings.Contains(lines.Text(), `"jsonrpc":"2.0"`) {
					t.Errorf("standard output has %q", lines.Text())
				}
			}
		})
	}
}
