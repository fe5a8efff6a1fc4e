package hub_test

import (
	"context"
	"slices"
	"strconv"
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

func TestUpdatesOfPartsReachTheWholeAndStayBounded(t *testing.T) {
	if got, want := strings.Join(slices.Collect(hub.Wholes("x:a/b/c?d#e")), " "), "x:a/b/c?d#e x:a/b/c?d x:a/b/c x:a/b/ x:a/b x:a/ x:a"; got != want {
		t.Errorf("got %s, want %s", got, want)
	}
	var h hub.Hub
	dir, file := hub.NewListener(), hub.NewListener()
	defer h.Join(dir, mcp.Filter{Resources: []string{"x:dir"}})()
	defer h.Join(file, mcp.Filter{Resources: []string{"x:dir/private"}})()
	h.PublishUpdate(mcp.ResourceUpdated("x:dir/private"), true)
	h.PublishUpdate(mcp.ResourceUpdated("x:directory"), false)
	for i := range 3 * hub.MaxNames {
		h.PublishUpdate(mcp.ResourceUpdated("x:dir/"+strconv.Itoa(i)), false)
	}
	ctx, stop := context.WithCancel(t.Context())
	defer stop()
	var heard []string
	_ = dir.Drain(ctx, func(n mcp.Notification) error {
		stop()
		heard = append(heard, n.Params.Text("uri"))
		return nil
	})
	if len(heard) != hub.MaxNames+1 || heard[0] != "x:dir/0" || heard[hub.MaxNames] != "x:dir" {
		t.Errorf("heard %d updates, from %s to %s", len(heard), heard[0], heard[len(heard)-1])
	}
}
