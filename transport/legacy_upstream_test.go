package transport_test

import (
	"context"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/mayfly/mayfly/internal/testkit"
	"github.com/mayfly/mayfly/internal/testkit/fixture"
	"github.com/mayfly/mayfly/mcp"
	"github.com/mayfly/mayfly/transport"
)

var everyLegacyUpstream = map[string]func(*testing.T, *transport.DialOptions) *transport.Conn{
	"stdio": func(t *testing.T, opts *transport.DialOptions) *transport.Conn {
		return spawn(t, fixture.Child(t, "legacy"), opts)
	},
	"HTTP": func(t *testing.T, opts *transport.DialOptions) *transport.Conn {
		return dial(t, fixture.Listen(t, &fixture.LegacyHTTP{})+"/mcp", opts)
	},
	"HTTP+SSE": func(t *testing.T, opts *transport.DialOptions) *transport.Conn {
		return dial(t, fixture.Listen(t, &fixture.LegacyHTTP{})+"/sse", opts)
	},
}

func overEveryLegacyTransport(t *testing.T, legacy transport.LegacyOptions, test func(*testing.T, *transport.Conn)) {
	t.Parallel()
	for name, connect := range everyLegacyUpstream {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			test(t, connect(t, &transport.DialOptions{Legacy: legacy}))
		})
	}
}

func TestLegacyResultsBecomeModern(t *testing.T) {
	overEveryLegacyTransport(t, transport.LegacyOptions{ListTTL: time.Minute}, func(t *testing.T, conn *transport.Conn) {
		const info = `"_meta":{"io.modelcontextprotocol/serverInfo":{"name":"old","version":"1"}}`
		wire := func(req *mcp.Request) string { return string(fixture.Must(t.Context(), t, conn, req).AppendJSON(nil)) }
		equal(t, "a call", wire(fixture.Call("echo", `{"n":7960607143101464576,"s":"\ud83d"}`)),
			`{"resultType":"complete","content":[{"type":"hologram","data":{"x":1e400}}],"acme":[0.10],"structuredContent":{"n":7960607143101464576,"s":"\ud83d"},`+info+`}`)
		equal(t, "an unknown method", wire(&mcp.Request{Method: "acme/ping"}), `{"resultType":"complete","acme":"pong",`+info+`}`)
		wantText(t, wire(&mcp.Request{Method: mcp.MethodListTools}), `"ttlMs":60000,"cacheScope":"private"`, `"acme":1.50`)
		wantText(t, wire(&mcp.Request{Method: mcp.MethodReadResource, Name: "old://note"}), `"ttlMs":0,"cacheScope":"private"`)
		wantText(t, wire(&mcp.Request{Method: mcp.MethodDiscover}), `"supportedVersions":["2026-07-28"]`, `"instructions":"Be old."`, info)
		fails(t, conn, &mcp.Request{Method: mcp.MethodReadResource, Name: "old://missing"}, mcp.CodeInvalidParams, "no such thing")
	})
}

func TestToolThatRequiresAnOldTaskLooksLikeAnyOther(t *testing.T) {
	overEveryLegacyTransport(t, transport.LegacyOptions{}, func(t *testing.T, conn *transport.Conn) {
		equal(t, "text", fixture.Text(call(t, conn, "research", "{}")), "researched")
		page := fixture.Must(t.Context(), t, conn, &mcp.Request{Method: mcp.MethodListTools, Params: mcp.Object{{Name: "cursor", Value: mcp.Quote("2")}}})
		wantText(t, string(page.Members.Get("tools")), `{"name":"research","inputSchema":{"type":"object"}}`)
	})
}

func TestParkedCallTakesEachAnswerOnce(t *testing.T) {
	overEveryLegacyTransport(t, transport.LegacyOptions{}, func(t *testing.T, conn *transport.Conn) {
		req := fixture.Call("ask2", `{"who":"me"}`)
		retry := fixture.Answer(t, req, fixture.Must(t.Context(), t, conn, req))
		equal(t, "busy while parked", conn.Status().Busy, true)

		_, err := conn.ServeMCP(mcp.WithCaller(t.Context(), mcp.Caller{Subject: "other"}), retry)
		fixture.WantError(t, err, mcp.CodeInvalidParams)
		changed := *retry
		changed.Arguments = mcp.Raw(`{"who":"you"}`)
		fails(t, conn, &changed, mcp.CodeInvalidParams)

		retry.InputResponses = mcp.Object{{Name: "question", Value: mcp.Raw(`{"action":"maybe"}`)}}
		retry = fixture.Answer(t, req, fixture.Must(t.Context(), t, conn, retry)) // asked again
		second := fixture.Must(t.Context(), t, conn, retry)
		fails(t, conn, retry, mcp.CodeInvalidParams, "answered already")
		equal(t, "text", fixture.Text(fixture.Must(t.Context(), t, conn, fixture.Answer(t, req, second))), "FIRST ME, SECOND ME")
		counts := stats(t, conn).Counts
		equal(t, "runs and stray answers", [2]int{counts["ask2"], counts["stray answer"]}, [2]int{1, 0})
		equal(t, "busy afterwards", conn.Status().Busy, false)
	})
}

func TestClientThatCannotAnswerGetsAnErrorAndTheServerNoAnswer(t *testing.T) {
	overEveryLegacyTransport(t, transport.LegacyOptions{}, func(t *testing.T, conn *transport.Conn) {
		fails(t, conn, &mcp.Request{Method: mcp.MethodCallTool, Name: "ask2"}, mcp.CodeMissingCapability, "elicitation")
		awaitCount(t, conn, "cancelled", 1)
		awaitCount(t, conn, "", 1) // one response, the refusal
		equal(t, "questions", stats(t, conn).Counts["questions"], 1)
	})
}

func TestParkedCallsAreBoundedInNumberAndTime(t *testing.T) {
	overEveryLegacyTransport(t, transport.LegacyOptions{MaxParked: 1, ParkTimeout: time.Second}, func(t *testing.T, conn *transport.Conn) {
		req := fixture.Call("ask2", "{}")
		asked := fixture.Must(t.Context(), t, conn, req)
		fails(t, conn, req, mcp.CodeInternal, "limit")
		awaitCount(t, conn, "cancelled", 2)
		fails(t, conn, fixture.Answer(t, req, asked), mcp.CodeInvalidParams, "timed out")
	})
}

func TestWithdrawnQuestionReleasesItsCall(t *testing.T) {
	overEveryLegacyTransport(t, transport.LegacyOptions{}, func(t *testing.T, conn *transport.Conn) {
		req := fixture.Call("impatient", "{}")
		res := fixture.Must(t.Context(), t, conn, req)
		testkit.Eventually(t, "the call is released", func() bool { return !conn.Status().Busy })
		if !res.IsComplete() { // on a busy machine it may be withdrawn before it is seen
			fails(t, conn, fixture.Answer(t, req, res), mcp.CodeInvalidParams, "withdrew")
		}
	})
}

func TestURLRequiredErrorBecomesAQuestion(t *testing.T) {
	overEveryLegacyTransport(t, transport.LegacyOptions{}, func(t *testing.T, conn *transport.Conn) {
		req := fixture.Call("visit", "{}")
		asked := fixture.Must(t.Context(), t, conn, req)
		equal(t, "questions", string(asked.Members.Get("inputRequests")),
			`{"url1":{"method":"elicitation/create","params":{"mode":"url","url":"https://example.com/in","message":"Sign in"}}}`)
		declined := fixture.Answer(t, req, asked)
		declined.InputResponses = mcp.Object{{Name: "url1", Value: mcp.Raw(`{"action":"decline"}`)}}
		wantText(t, fixture.Text(fixture.Must(t.Context(), t, conn, declined)), "did not")
		equal(t, "text", fixture.Text(fixture.Must(t.Context(), t, conn, fixture.Answer(t, req, asked))), "done")
	})
}

// converse answers every question of a call, and returns the call's text.
func converse(t *testing.T, h mcp.Handler, req *mcp.Request) string {
	res, err := h.ServeMCP(t.Context(), req)
	for err == nil && !res.IsComplete() {
		res, err = h.ServeMCP(t.Context(), fixture.Answer(t, req, res))
	}
	if err != nil {
		return err.Error()
	}
	return fixture.Text(res)
}

func TestTwoClientsNeverGetEachOthersQuestion(t *testing.T) {
	overEveryLegacyTransport(t, transport.LegacyOptions{}, func(t *testing.T, conn *transport.Conn) {
		together := func() (texts [2]string) {
			var both sync.WaitGroup
			for i, who := range []string{"a", "b"} {
				both.Go(func() { texts[i] = converse(t, conn, fixture.Call("ask2", `{"company":2,"who":"`+who+`"}`)) })
			}
			both.Wait()
			return texts
		}
		want := [2]string{"FIRST A, SECOND A", "FIRST B, SECOND B"}
		first := together()
		if conn.Status().Transport == "http" { // the stream says whose it is
			equal(t, "answers", first, want)
			return
		}
		for i, text := range first {
			if text != want[i] && !strings.Contains(text, "unclear whose question") {
				t.Fatalf("client %d got %q", i, text)
			}
		}
		for range 20 {
			equal(t, "answers on a retry", together(), want)
		}
	})
}

func TestQuestionWaitsForOtherCallsToEnd(t *testing.T) {
	t.Parallel()
	conn := spawn(t, fixture.Child(t, "legacy"), nil)
	stop := make(chan struct{})
	var load sync.WaitGroup
	load.Go(func() {
		for {
			select {
			case <-stop:
				return
			default:
				if res, err := conn.ServeMCP(t.Context(), fixture.Call("echo", "{}")); err != nil || !res.IsComplete() {
					t.Errorf("a bystander got %s, %v", res.AppendJSON(nil), err)
				}
			}
		}
	})
	for range 10 {
		if got := converse(t, conn, fixture.Call("ask2", `{"who":"me"}`)); got != "FIRST ME, SECOND ME" {
			t.Error(got)
		}
	}
	close(stop)
	load.Wait()
}

func TestQuestionGoesToTheNewestCallOfOneClient(t *testing.T) {
	t.Parallel()
	conn := spawn(t, fixture.Child(t, "legacy"), nil)
	hang, ask := fixture.Call("hang", "{}"), fixture.Call("ask2", `{"who":"me"}`)
	hang.Source, ask.Source = "desk", "desk"
	go func() { _, _ = conn.ServeMCP(t.Context(), hang) }()
	awaitCount(t, conn, "hang", 1)
	equal(t, "text", converse(t, conn, ask), "FIRST ME, SECOND ME")
}

func TestSharedServerIsDeclaredNoQuestionsAndItsLogsReachNobody(t *testing.T) {
	t.Parallel()
	for shared, want := range map[bool]int{false: 1, true: 0} {
		conn := spawn(t, fixture.Child(t, "legacy"), &transport.DialOptions{Legacy: transport.LegacyOptions{Shared: shared}})
		req, logs := fixture.Call("log", "{}"), 0
		req.Meta.LogLevel, req.Sink = mcp.LogInfo, mcp.SinkFunc(func(mcp.Notification) error { logs++; return nil })
		fixture.Must(t.Context(), t, conn, req)
		equal(t, "log messages", logs, want)
		equal(t, "declared", stats(t, conn).Declared, map[bool]string{true: "{}", false: `{"elicitation":{"form":{},"url":{}},"sampling":{}}`}[shared])
		equal(t, "refused", strings.Contains(converse(t, conn, fixture.Call("ask2", "{}")), "refused"), shared)
	}
}

func TestRootsAreInForceBeforeTheFirstCall(t *testing.T) {
	overEveryLegacyTransport(t, transport.LegacyOptions{Roots: []mcp.Root{{URI: "file:///srv"}}}, func(t *testing.T, conn *transport.Conn) {
		equal(t, "roots", stats(t, conn).Roots, `{"roots":[{"uri":"file:///srv"}]}`)
		if err := conn.SetRoots(t.Context(), []mcp.Root{{URI: "file:///new"}}); err != nil {
			t.Fatal(err)
		}
		equal(t, "roots", stats(t, conn).Roots, `{"roots":[{"uri":"file:///new"}]}`)
	})
}

func TestListenersShareOneSubscription(t *testing.T) {
	overEveryLegacyTransport(t, transport.LegacyOptions{}, func(t *testing.T, conn *transport.Conn) {
		filter := mcp.Filter{Resources: []string{"old://note"}, PromptsChanged: true}
		a, b := fixture.Open(t.Context(), t, conn, filter), fixture.Open(t.Context(), t, conn, filter)
		equal(t, "agreed to what never changes", a.Agreed.PromptsChanged, false)
		a.Stop()
		<-a.Ended
		call(t, conn, "touch", "{}")
		equal(t, "uri", b.Expect(t, mcp.NotifyResourceUpdated).Params.Text("uri"), "old://note")
		equal(t, "subscriptions", len(stats(t, conn).Subscribed), 1)
		b.Stop()
		<-b.Ended
		equal(t, "subscriptions", len(stats(t, conn).Subscribed), 0)
	})
}

func TestSlowClientDoesNotHoldUpTheChild(t *testing.T) {
	t.Parallel()
	conn := spawn(t, fixture.Child(t, "legacy"), nil)
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	stuck, req := make(chan struct{}, 3), fixture.Call("progress", "{}")
	req.Meta.ProgressToken, req.Sink = "1", mcp.SinkFunc(func(mcp.Notification) error {
		stuck <- struct{}{}
		<-ctx.Done()
		return ctx.Err()
	})
	go func() { _, _ = conn.ServeMCP(ctx, req) }()
	<-stuck
	equal(t, "text", fixture.Text(call(t, conn, "progress", `{"who":"next"}`)), "next")
}
