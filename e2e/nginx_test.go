package e2e_test

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/mayfly/mayfly/internal/testkit"
	"github.com/mayfly/mayfly/internal/testkit/fixture"
	"github.com/mayfly/mayfly/internal/testkit/nginxtest"
	"github.com/mayfly/mayfly/internal/testkit/rawclient"
	"github.com/mayfly/mayfly/mcp"
)

func TestASilentToolBehindNginxIsHeldOpenAndEventsAreNotHeldBack(t *testing.T) {
	t.Parallel()
	const timeout = 2 * time.Second
	testkit.Program(t, "nginx")
	w := newWaiter(t)
	g := serve(t, nil, "--config", newConfig(t, obj{"w": obj{"url": w.url}}, obj{"keepAlive": "100ms"}))
	addr := strings.TrimPrefix(g.Origin, "http://")
	url := nginxtest.Start(t, [3]string{addr, addr, addr}, "proxy_read_timeout 60s", fmt.Sprint("proxy_read_timeout ", timeout)) + "/mcp"

	replies := make(chan rawclient.Message, 2)
	for _, version := range []string{rawclient.Modern, "2025-11-25"} {
		c := rawclient.HTTP(t, version, url)
		c.Initialize()
		c.Listen()
		c.Result("tools/call", `"name":"w__grow","arguments":{}`)
		c.Await(mcp.NotifyToolsChanged) // on a stream that stays open
		go func() { replies <- c.Request(bounded(t), "tools/call", `"name":"w__wait","arguments":{}`) }()
		<-w.entered
	}
	time.Sleep(timeout * 3 / 2)
	close(w.release)
	for range 2 {
		wantWords(t, string((<-replies).Result), "released")
	}
}

// plainCall makes one POST, with no probe and no retry, and returns what is wrong with the reply.
func plainCall(ctx context.Context, client *http.Client, url, tool string) error {
	req, err := newCall(ctx, url, tool, strings.NewReader(callBody(tool, `{"mark":"came back"}`)))
	if err != nil {
		return err
	}
	resp, err := client.Do(req)
	if err != nil {
		return err
	}
	defer resp.Body.Close()
	body, err := io.ReadAll(resp.Body)
	if err == nil && !strings.Contains(string(body), "came back") {
		err = fmt.Errorf("HTTP %d: %.300s", resp.StatusCode, body)
	}
	return err
}

func newCall(ctx context.Context, url, tool string, body io.Reader) (*http.Request, error) {
	req, err := http.NewRequestWithContext(ctx, http.MethodPost, url, body)
	if err == nil {
		req.Header = headerOf([]string{
			"Content-Type", "application/json", "Accept", "application/json, text/event-stream",
			"MCP-Protocol-Version", mcp.Version, "Mcp-Method", mcp.MethodCallTool, "Mcp-Name", tool,
		})
	}
	return req, err
}

func TestARollingRestartBehindNginxFailsNoPlainCall(t *testing.T) {
	takesLong(t)
	t.Parallel()
	testkit.Program(t, "nginx")
	servers := obj{
		"web": obj{"url": fixture.Serve(t, fixture.Modern(nil), nil)}, "oldweb": obj{"url": fixture.Listen(t, &fixture.LegacyHTTP{}) + "/mcp"},
		"shared": child(t, "legacy", obj{"isolation": "shared"}), "single": child(t, "legacy", nil),
		"stubborn": child(t, "legacy", obj{"args": []string{"legacy", "stubborn"}}), // it takes 4 s to stop
	}
	f := newFleet(t, servers, nil)
	url := nginxtest.Start(t, f.addrs) + "/mcp"

	var calls, failures atomic.Int64
	var load sync.WaitGroup
	loading, stop := context.WithCancel(t.Context())
	defer load.Wait()
	defer stop()
	client := &http.Client{Transport: &http.Transport{MaxIdleConnsPerHost: 16}, Timeout: testkit.Patience}
	defer client.CloseIdleConnections()
	for server := range servers {
		load.Go(func() {
			for ; loading.Err() == nil; calls.Add(1) {
				if err := plainCall(t.Context(), client, url, server+"__echo"); err != nil && failures.Add(1) <= 10 {
					t.Errorf("%s: %v", server, err)
				}
				time.Sleep(time.Millisecond)
			}
		})
	}
	moreCalls := func() {
		enough := calls.Load() + 100
		testkit.Eventually(t, "calls are being served", func() bool { return calls.Load() > enough })
	}
	for i, g := range f.replicas {
		moreCalls()
		g.Stop()
		f.start(i)
	}
	moreCalls()
	t.Logf("%d of %d calls failed", failures.Load(), calls.Load())
}
