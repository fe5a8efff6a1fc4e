package gateway_test

import (
	"bytes"
	"io"
	"net/http"
	"sync/atomic"
	"testing"

	"github.com/mayfly/mayfly/internal/testkit/fixture"
	"github.com/mayfly/mayfly/mcp"
	"github.com/mayfly/mayfly/transport"
)

// bodyHas reports whether a request's body holds some text, and leaves it to be read.
func bodyHas(r *http.Request, text string) bool {
	body, _ := io.ReadAll(r.Body)
	r.Body = io.NopCloser(bytes.NewReader(body))
	return bytes.Contains(body, []byte(text))
}

func TestCallersAreKeptApartWhenAnUpstreamIsRolledBackToALegacyVersion(t *testing.T) {
	t.Parallel()
	modern, err := transport.NewHTTP(fixture.Modern(nil), nil)
	if err != nil {
		t.Fatal(err)
	}
	defer modern.Close()
	var rolledBack atomic.Bool
	old := &fixture.LegacyHTTP{}
	url := fixture.Listen(t, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		map[bool]http.Handler{false: modern, true: old}[rolledBack.Load()].ServeHTTP(w, r)
	}))
	g := start(t, single(remote("up", url+"/mcp")), multiUser(t))
	fixture.Must(as(t, "a"), t, g, fixture.Call("echo", "{}"))

	rolledBack.Store(true)
	fixture.Must(as(t, "a"), t, g, fixture.Call("echo", "{}"))
	fixture.Must(as(t, "a"), t, g, fixture.Call("log", "{}"))
	equal(t, "a's calls in b's session", fixture.StatsOf(as(t, "b"), t, g, "stats").Counts["log"], 0)
	equal(t, "a's calls in a's session", fixture.StatsOf(as(t, "a"), t, g, "stats").Counts["log"], 1)
}

func TestToolThatBeganAnOldTaskIsNotRunAgainWhenItsSessionIsLost(t *testing.T) {
	t.Parallel()
	var runs atomic.Int64
	old := &fixture.LegacyHTTP{}
	url := fixture.Listen(t, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if bodyHas(r, `"research"`) {
			runs.Add(1)
		}
		if bodyHas(r, "tasks/result") {
			old.Forget()
		}
		old.ServeHTTP(w, r)
	}))
	g := start(t, single(remote("up", url+"/mcp")), nil)
	_, err := g.ServeMCP(t.Context(), fixture.Call("research", "{}"))
	equal(t, "runs", runs.Load(), 1)
	fixture.WantError(t, err, mcp.CodeOutcomeUnknown)
}
