package client_test

import (
	"context"
	"net/http"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"github.com/mayfly/mayfly/client"
	"github.com/mayfly/mayfly/internal/wire"
	"github.com/mayfly/mayfly/mcp"
)

// stream acknowledges, sends news a second later, and a second after that ends with err.
func stream(agreed string, err error, news ...mcp.Notification) func(context.Context, *mcp.Request) (mcp.Result, error) {
	return func(ctx context.Context, req *mcp.Request) (mcp.Result, error) {
		for _, batch := range [][]mcp.Notification{{notification(mcp.NotifyAcknowledged, `{"notifications":`+agreed+`}`)}, news} {
			for _, n := range batch {
				_ = req.Notify(n)
			}
			select {
			case <-time.After(time.Second):
			case <-ctx.Done():
			}
		}
		return mcp.Result{}, err
	}
}

var toolsChanged = mcp.Notification{Method: mcp.NotifyToolsChanged}

const tools = `{"toolsListChanged":true}`

func TestAStreamIsReopenedAndReportsWhatMayHaveBeenMissed(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const agreed = `{"resourceSubscriptions":["a:b"]}`
		s := play(mcp.MethodListen, stream(agreed, errLost), errDown, stream(agreed, nil), mcp.Errorf(mcp.CodeForbidden, "forbidden"))
		var heard []string
		for n, err := range client.New(s, nil).Listen(t.Context(), mcp.Filter{Resources: []string{"a:b"}, ToolsChanged: true}) {
			if err != nil {
				n.Method = err.Error()
			}
			heard = append(heard, n.Method+n.Params.Text("uri"))
		}
		expect(t, "heard", heard, []string{mcp.NotifyAcknowledged, mcp.NotifyAcknowledged, mcp.NotifyResourceUpdated + "a:b", "forbidden"})
	})
}

func TestAStreamIsNotReopenedWithRefusedCredentials(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		refusal := (&wire.StatusError{Status: http.StatusUnauthorized}).Failure()
		_, err := client.Collect(client.New(play(mcp.MethodListen, stream(tools, errLost), refusal), nil).Listen(t.Context(), mcp.Filter{ToolsChanged: true}))
		expectError(t, err, refusal, "401")
	})
}

func TestAStreamThatNeverWorkedIsAnError(t *testing.T) {
	for want, step := range map[error]any{errDown: errDown, client.ErrNothingToHear: stream(`{}`, nil), client.ErrInvalidResult: `{}`} {
		_, err := client.Collect(client.New(play(mcp.MethodListen, step), nil).Listen(t.Context(), mcp.Filter{ToolsChanged: true}))
		expectError(t, err, want, "")
	}
}

func TestReopeningBacksOffAndEndsWithTheContext(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := play(mcp.MethodListen, stream(tools, errLost), errDown)
		ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
		defer cancel()
		_, err := client.Collect(client.New(s, nil).Listen(ctx, mcp.Filter{ToolsChanged: true}))
		if n := len(s.requests(mcp.MethodListen)); err != nil || n < 8 || n > 20 {
			t.Errorf("%d attempts, error %v", n, err)
		}
	})
}

func TestAChangeOutdatesTheCacheBeforeItIsYielded(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		listing := func(name string) string { return `{"tools":[{"name":"` + name + `"}],"ttlMs":60000}` }
		c := client.New(play(mcp.MethodListen, stream(tools, nil, toolsChanged)).
			and(mcp.MethodListTools, listing("a"), listing("b"), listing("c"), listing("d")), nil)
		var names string
		list := func() {
			for tool := range c.Tools(t.Context()) {
				names += tool.Name
			}
		}
		list()
		for n := range c.Listen(t.Context(), mcp.Filter{ToolsChanged: true}) {
			list()
			list()
			if n.Method == mcp.NotifyToolsChanged {
				break
			}
		}
		expect(t, "lists", names, "abbcc")
	})
}

func TestASlowReaderNeverHoldsUpTheConnection(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := play(mcp.MethodListen, stream(tools, nil, slices.Repeat([]mcp.Notification{toolsChanged}, 5000)...))
		heard := 0
		for n, err := range client.New(s, nil).Listen(t.Context(), mcp.Filter{ToolsChanged: true}) {
			expect(t, "error", err, nil)
			if heard++; n.Method == mcp.NotifyAcknowledged && heard > 1 {
				break
			}
			time.Sleep(time.Minute)
		}
		if heard > 1100 {
			t.Errorf("%d notifications were queued", heard)
		}
	})
}
