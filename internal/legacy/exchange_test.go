package legacy

import (
	"context"
	"log/slog"
	"testing"
	"testing/synctest"
	"time"

	"github.com/mayfly/mayfly/internal/wire"
	"github.com/mayfly/mayfly/mcp"
)

// A slowPinger is a server that takes its time over a ping. Its tool "ask" asks
// at once and ends when that is refused; any other hangs.
type slowPinger struct {
	u      *Upstream
	delay  time.Duration
	asking mcp.ID
}

func (s *slowPinger) Request(_ context.Context, _ *wire.Call, m wire.Message) (func(), error) {
	switch {
	case m.Method == methodPing:
		time.AfterFunc(s.delay, func() { s.u.Receive(wire.Message{ID: m.ID}, nil) })
	case string(m.Members.Get("name")) == `"ask"`:
		s.asking = m.ID
		form := member("requestedSchema", mcp.Raw(`{"type":"object","properties":{}}`)).With("message", mcp.Quote("Sure?"))
		s.u.Receive(wire.Message{ID: `"q"`, Method: mcp.MethodElicit, Members: form}, nil)
	}
	return nil, nil
}

func (s *slowPinger) Post(m wire.Message) error {
	if m.Error != nil {
		s.u.Receive(wire.Message{ID: s.asking, Error: m.Error}, nil)
	}
	return nil
}

func TestTheCallAfterACancelledOneIsAskedOnceTheServerHasReadTheCancellation(t *testing.T) {
	for delay, wantAsked := range map[time.Duration]bool{50 * time.Millisecond: true, 300 * time.Millisecond: true, 2 * time.Second: false} {
		synctest.Test(t, func(t *testing.T) {
			server := &slowPinger{delay: delay}
			server.u = NewUpstream(server, new(wire.Calls), Options{Logger: slog.New(slog.DiscardHandler), MaxParked: 1, ParkTimeout: time.Minute})
			defer server.u.End(context.Canceled)
			call := func(ctx context.Context, tool string) (mcp.Result, error) {
				req := &mcp.Request{Method: mcp.MethodCallTool, Name: tool}
				req.Meta.Capabilities.Elicitation = &mcp.ElicitationCapability{Form: &mcp.Settings{}}
				return server.u.ServeMCP(ctx, req)
			}
			ctx, cancel := context.WithCancel(t.Context())
			go func() { _, _ = call(ctx, "hang") }()
			synctest.Wait()
			cancel()
			synctest.Wait()

			res, err := call(t.Context(), "ask")
			if asked := res.Type == mcp.ResultInputRequired; asked != wantAsked {
				t.Errorf("with a ping that takes %v: asked is %v, want %v; error %v", delay, asked, wantAsked, err)
			}
		})
	}
}
