package hub_test

import (
	"context"
	"strings"
	"testing"
	"testing/synctest"

	"github.com/mayfly/mayfly/internal/hub"
	"github.com/mayfly/mayfly/mcp"
)

func TestSlowListenerGetsEachThingThatItAskedAboutOnce(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var h hub.Hub
		var heard []string
		stuck := make(chan struct{})
		req := &mcp.Request{ID: "7", Method: mcp.MethodListen, Sink: mcp.SinkFunc(func(n mcp.Notification) error {
			<-stuck
			heard = append(heard, strings.TrimPrefix(n.Method, "notifications/")+n.Params.Text("uri")+"#"+string(n.Meta.Get(mcp.MetaSubscriptionID)))
			return nil
		})}
		ctx, cancel := context.WithCancel(t.Context())
		defer cancel()
		go func() { _, _ = h.Serve(ctx, req, mcp.Filter{ToolsChanged: true, Resources: []string{":a", ":b"}}) }()
		synctest.Wait()
		for range 10_000 {
			for _, n := range []mcp.Notification{mcp.ResourceUpdated(":b"), {Method: mcp.NotifyToolsChanged}, {Method: mcp.NotifyPromptsChanged}, mcp.ResourceUpdated(":c")} {
				h.Publish(n)
			}
		}
		close(stuck)
		synctest.Wait()
		if got, want := strings.Join(heard, " "), "subscriptions/acknowledged#7 resources/updated:b#7 tools/list_changed#7"; got != want {
			t.Errorf("got %s, want %s", got, want)
		}
	})
}
