package wire_test

import (
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/mayfly/mayfly/internal/wire"
	"github.com/mayfly/mayfly/mcp"
)

// flushCounter knows what a client would have seen.
type flushCounter struct {
	*httptest.ResponseRecorder
	mu              sync.Mutex
	flushes, events int
}

func (w *flushCounter) Flush() {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.flushes, w.events = w.flushes+1, strings.Count(w.Body.String(), "data: ")
}

func (w *flushCounter) want(t *testing.T, when string, flushes, events int) {
	t.Helper()
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.flushes != flushes || w.events != events {
		t.Errorf("%s: %d flushes of %d events, want %d of %d", when, w.flushes, w.events, flushes, events)
	}
}

func TestABurstOfProgressSharesAFlushAndNothingElseWaits(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		w := &flushCounter{ResponseRecorder: httptest.NewRecorder()}
		_, reply := wire.NewReply(t.Context(), w, httptest.NewRequest(http.MethodPost, "/", nil), wire.Pace{KeepAlive: time.Minute})
		defer reply.Finish(http.StatusOK, nil, nil)
		send := func(method string, times int) {
			for range times {
				if err := reply.Send(mcp.Notification{Method: method}); err != nil {
					t.Fatal(err)
				}
			}
		}
		send(mcp.NotifyProgress, 50)
		w.want(t, "at once", 1, 1)
		time.Sleep(3 * time.Millisecond)
		w.want(t, "a moment later", 2, 50)
		send(mcp.NotifyLog, 1)
		send(mcp.NotifyToolsChanged, 1)
		w.want(t, "after a change", 3, 52)
		time.Sleep(61 * time.Second)
		w.want(t, "after a silence", 4, 52)
	})
}
