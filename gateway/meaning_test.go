package gateway_test

import (
	"context"
	"fmt"
	"testing"

	"github.com/mayfly/mayfly/internal/hub"
	"github.com/mayfly/mayfly/internal/testkit/fixture"
	"github.com/mayfly/mayfly/mcp"
	"github.com/mayfly/mayfly/transport"
)

func TestAnUpstreamsOwnCodesAreNotTakenForTheProtocols(t *testing.T) {
	for modern, codes := range map[bool][]int{false: {-32002, -32020, -32021, -32022, -32050}, true: {-32002, -32042, -32099}} {
		up := &parrot{modern: modern}
		conn, err := transport.Dial(fixture.Serve(t, start(t, single(remote("up", fixture.Listen(t, up))), nil), nil), nil)
		if err != nil {
			t.Fatal(err)
		}
		defer conn.Close()
		for _, code := range codes {
			up.script.Store(&script{outcome: fmt.Sprintf(`"error":{"code":%d,"message":"my own"}`, code)})
			fails(t.Context(), t, conn, fixture.Call("say", "{}"), mcp.CodeInternal, "my own")
			equal(t, fmt.Sprint("runs of a call that failed with ", code), up.calls.Swap(0), 1)
		}
	}
}

func TestAListenerIsPromisedWhatTheServerHasAndHearsOfParts(t *testing.T) {
	up := mcp.HandlerFunc(func(ctx context.Context, req *mcp.Request) (mcp.Result, error) {
		switch req.Method {
		case mcp.MethodDiscover:
			can := mcp.ServerCapabilities{Resources: &mcp.ResourceCapability{Subscribe: true}}
			return mcp.NewResult("", mcp.DiscoverResult{SupportedVersions: []string{mcp.Version}, Capabilities: can})
		case mcp.MethodListen:
			asked, _ := hub.Requested(req)
			l := hub.NewListener()
			_ = l.Send(mcp.ResourceUpdated("file:///directory"))
			_ = l.Send(mcp.ResourceUpdated("file:///dir/a.txt"))
			return l.Serve(ctx, req, asked)
		}
		return mcp.Result{}, mcp.MethodNotFound(req.Method)
	})
	g := start(t, single(remote("up", fixture.Serve(t, up, nil))), nil)
	stream := fixture.Open(t.Context(), t, g, mcp.Filter{PromptsChanged: true, ResourcesChanged: true, Resources: []string{"file:///dir"}})
	if stream.Agreed.PromptsChanged || !stream.Agreed.ResourcesChanged {
		t.Errorf("a server with resources and no prompts agreed to %+v", stream.Agreed)
	}
	equal(t, "the update", stream.Expect(t, mcp.NotifyResourceUpdated).Params.Text("uri"), "file:///dir/a.txt")
}
