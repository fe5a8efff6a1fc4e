package e2e_test

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"net/http"
	"os"
	"regexp"
	"strconv"
	"strings"
	"sync"
	"testing"

	"github.com/mayfly/mayfly/internal/testkit"
	"github.com/mayfly/mayfly/internal/testkit/fixture"
	"github.com/mayfly/mayfly/mcp"
)

func TestOverloadIsRefusedWith429Or503AndPasses(t *testing.T) {
	t.Parallel()
	w, settings := newWaiter(t), twoCallers()
	settings["limits"] = obj{"callsInFlight": 6, "perCaller": obj{"concurrent": 4}}
	g := serve(t, nil, "--config", newConfig(t, obj{"w": obj{"url": w.url}}, settings))
	var held []<-chan string
	hold := func(key string, calls int) {
		for conn := dialAs(t, g.URL, key); calls > 0; calls-- {
			held = append(held, w.call(t, conn, "w__wait"))
		}
	}
	want := func(key string, status int) {
		t.Helper()
		for range 20 {
			r := postCall(t, g.URL, "w__echo", "{}", "Authorization", "Bearer "+key)
			if r.Want(t, status); status != http.StatusOK && r.Header.Get("Retry-After") == "" {
				t.Fatalf("HTTP %d has no Retry-After", status)
			}
		}
	}
	hold(keyOfAnn, 4)
	want(keyOfAnn, http.StatusTooManyRequests)
	want(keyOfBob, http.StatusOK)
	hold(keyOfBob, 2)
	want(keyOfBob, http.StatusServiceUnavailable)
	fetch(t, g.Origin+"/healthz", "").Want(t, http.StatusOK)
	close(w.release)
	for _, call := range held {
		wantWords(t, <-call, "released")
	}
	want(keyOfAnn, http.StatusOK)
}

// peakMiB returns the most memory that the gateway has had resident.
func (g *gateway) peakMiB() int {
	status, err := os.ReadFile(fmt.Sprintf("/proc/%d/status", g.Cmd.Process.Pid))
	must(g.t, err)
	kib, err := strconv.Atoi(string(regexp.MustCompile(`VmHWM:\s+(\d+)`).FindSubmatch(status)[1]))
	must(g.t, err)
	return kib >> 10
}

// talker is a modern server with no limits of its own. Its tool "talk" says text
// as JSON, "stream" says it as an event, and "listen" takes whatever it is sent.
func talker(text string) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		_, _ = io.Copy(io.Discard, r.Body)
		parts := []string{`{"jsonrpc":"2.0","id":1,"result":{"content":[{"type":"text","text":"`, text, `"}]}}`}
		switch w.Header().Set("Content-Type", "application/json"); r.Header.Get("Mcp-Name") {
		case "": // discovery and the list of tools
			parts = []string{`{"jsonrpc":"2.0","id":1,"result":{"supportedVersions":["2026-07-28"],"capabilities":{},"tools":[]}}`}
		case "listen":
			parts[1] = "came back"
		case "stream":
			w.Header().Set("Content-Type", "text/event-stream")
			parts = append(append([]string{"data: "}, parts...), "\n\n")
		}
		for _, part := range parts {
			_, _ = io.WriteString(w, part)
		}
	})
}

// The bound follows limits.bufferedSize, not the number of clients. With
// MAYFLY_TEST_FULL_SIZE this measures it at the default limits.
func TestManyMessagesOfTheLargestSizeStayWithinAMemoryBound(t *testing.T) {
	takesLong(t)
	t.Parallel()
	const clients = 96
	messageMiB := 4
	if os.Getenv("MAYFLY_TEST_FULL_SIZE") != "" {
		messageMiB = 32
	}
	size, bufferedMiB := messageMiB<<20-2048, 8*messageMiB
	text := strings.Repeat("x", size)
	config := newConfig(t, obj{"web": obj{"url": fixture.Listen(t, talker(text))}, "kid": child(t, "legacy", nil)},
		obj{"limits": obj{"messageSize": fmt.Sprint(messageMiB, "MiB"), "readTimeout": "5m"}})
	for _, c := range []struct {
		name, tool, arguments string
		stalls                bool
		outcomes              string
	}{
		{"requests", "web__listen", `{"text":"` + text + `"}`, false, "small refused"},
		{"replies as JSON", "web__talk", "{}", false, "large"},
		{"replies as events", "web__stream", "{}", false, "large"},
		{"requests and replies", "web__talk", `{"text":"` + text + `"}`, false, "large refused"},
		{"a child's replies that nobody reads", "kid__big", fmt.Sprintf(`{"size":%d}`, size), true, "large dropped"},
	} {
		t.Run(c.name, func(t *testing.T) {
			g := serve(t, nil, "--config", config)
			idle, body := g.peakMiB(), callBody(c.tool, c.arguments)
			var all, answered sync.WaitGroup
			var mu sync.Mutex
			outcomes := map[string]int{}
			answered.Add(clients)
			for range clients {
				all.Go(func() {
					outcome := largeCall(t.Context(), g.URL, c.tool, body, size, func() {
						if answered.Done(); c.stalls {
							answered.Wait()
						}
					})
					mu.Lock()
					defer mu.Unlock()
					outcomes[outcome]++
				})
			}
			all.Wait()
			grown := g.peakMiB() - idle
			t.Logf("%d clients, %d MiB each: %v; memory grew by %d MiB, %.1f times bufferedSize", clients, messageMiB, outcomes, grown, float64(grown)/float64(bufferedMiB))
			for outcome := range outcomes {
				if !strings.Contains(c.outcomes, outcome) || outcomes[strings.Fields(c.outcomes)[0]] == 0 {
					t.Errorf("the outcomes should be %q, the first at least once", c.outcomes)
				}
			}
			if grown > 8*bufferedMiB {
				t.Error("that is over the bound")
			}
			must(t, plainCall(t.Context(), once, g.URL, "web__listen"))
		})
	}
}

// largeCall says in a word how a call ended. It calls begun before it reads the reply.
func largeCall(ctx context.Context, url, tool, body string, size int, begun func()) string {
	ctx, cancel := context.WithTimeout(ctx, 6*testkit.Patience)
	defer cancel()
	req, _ := newCall(ctx, url, tool, strings.NewReader(body))
	req.Header.Set("Accept", "application/json") // so that no keep-alive begins the reply
	resp, err := once.Transport.RoundTrip(req)
	switch begun(); {
	case err != nil && len(body) > size && ctx.Err() == nil: // the refusal can overtake a body that is still being sent
		return "refused"
	case err != nil:
		return err.Error()
	}
	defer resp.Body.Close()
	head, _ := io.ReadAll(io.LimitReader(resp.Body, 1024))
	rest, _ := io.Copy(io.Discard, resp.Body)
	switch {
	case resp.StatusCode == http.StatusServiceUnavailable:
		return "refused"
	case int(rest)+len(head) > size:
		return "large"
	case bytes.Contains(head, []byte("came back")):
		return "small"
	case bytes.Contains(head, fmt.Append(nil, mcp.CodeOutcomeUnknown)) && bytes.Contains(head, []byte("limits.bufferedSize")):
		return "dropped"
	}
	return string(head)
}
