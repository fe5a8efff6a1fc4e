package wire_test

import (
	"context"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/mayfly/mayfly/internal/wire"
	"github.com/mayfly/mayfly/mcp"
)

const roomSize = 1 << 20

// reading begins to read a response of some size for a new reply. The channel gets the outcome.
func reading(ctx context.Context, room *wire.Room, size int) (*wire.Reply, <-chan error) {
	ctx, reply := wire.NewReply(ctx, httptest.NewRecorder(), httptest.NewRequest(http.MethodPost, "/", nil), wire.Pace{KeepAlive: time.Hour, Room: room})
	resp := &http.Response{ContentLength: -1, Body: io.NopCloser(strings.NewReader(strings.Repeat("x", size)))}
	wire.Meter(ctx, resp)
	done := make(chan error, 1)
	go func() {
		_, err := io.Copy(io.Discard, resp.Body)
		resp.Body.Close()
		done <- err
	}()
	synctest.Wait()
	return reply, done
}

func TestLargeRepliesWaitForRoomAndSmallOnesNever(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		room := wire.NewRoom(roomSize)
		leaving, leave := context.WithCancel(t.Context())
		oversize, first := reading(t.Context(), room, 2*roomSize)
		waiting, second := reading(t.Context(), room, roomSize)
		gone, third := reading(leaving, room, roomSize)
		small, fourth := reading(t.Context(), room, wire.FreeBytes)
		if len(first) != 1 || len(second) != 0 || len(third) != 0 || len(fourth) != 1 {
			t.Fatalf("finished: %d %d %d %d, want the first and the last", len(first), len(second), len(third), len(fourth))
		}
		if full := small.Hold(roomSize); full == nil || full.Code != mcp.CodeOutcomeUnknown || oversize.Hold(2*roomSize) != nil {
			t.Errorf("a reply that was not counted got %v, or one that was is refused", full)
		}
		if leave(); <-third == nil {
			t.Error("a cancelled read succeeded")
		}
		oversize.Finish(http.StatusOK, nil, nil)
		if err := <-second; err != nil {
			t.Error(err)
		}
		for _, reply := range []*wire.Reply{waiting, gone} {
			reply.Finish(http.StatusOK, nil, nil)
		}
		if full := small.Hold(2 * roomSize); full != nil {
			t.Errorf("room was not given back: %v", full)
		}
		small.Finish(http.StatusOK, nil, nil)
	})
}

func TestCallsThatAreBehindShareOneBoundOnTheirConnection(t *testing.T) {
	var calls wire.Calls
	large := mcp.Object{{Name: "a", Value: make(mcp.Raw, 1<<20)}}
	var behind []*wire.Call
	for range 100 {
		call := calls.Open(mcp.MethodCallTool)
		call.Deliver(wire.Message{Method: mcp.NotifyProgress})
		call.Deliver(wire.Message{ID: call.ID, Members: large})
		behind = append(behind, call)
	}
	prompt := calls.Open(mcp.MethodCallTool)
	if prompt.Deliver(wire.Message{ID: prompt.ID, Members: large}); !prompt.Answered() || !behind[0].Answered() || behind[99].Answered() || !behind[99].Ended() {
		t.Error("the bound should fail the latest calls that are behind, and no others")
	}
	for _, call := range behind {
		call.Close()
	}
	later := calls.Open(mcp.MethodCallTool)
	later.Deliver(wire.Message{Method: mcp.NotifyProgress})
	if later.Deliver(wire.Message{ID: later.ID, Members: large}); !later.Answered() {
		t.Error("closed calls still count")
	}
}
