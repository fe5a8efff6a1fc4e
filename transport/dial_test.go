package transport_test

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/mayfly/mayfly/internal/testkit"
	"github.com/mayfly/mayfly/internal/testkit/fixture"
	"github.com/mayfly/mayfly/internal/testkit/rawclient"
	"github.com/mayfly/mayfly/mcp"
	"github.com/mayfly/mayfly/transport"
)

// behind serves h, but lets intercept answer first.
func behind(t *testing.T, h mcp.Handler, intercept func(w http.ResponseWriter, r *http.Request) (answered bool)) string {
	return fixture.Serve(t, h, &transport.HTTPOptions{Authenticate: func(next http.Handler) http.Handler {
		return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			if !intercept(w, r) {
				next.ServeHTTP(w, r)
			}
		})
	}})
}

func TestProbeRefusedWithProseOrAnOldCodeMeansLegacy(t *testing.T) {
	t.Parallel()
	for _, quirks := range [][]string{nil, {"prose"}} {
		conn := dial(t, fixture.Listen(t, &fixture.LegacyHTTP{Quirks: quirks})+"/mcp", nil)
		call(t, conn, "echo", "{}")
		equal(t, "version", conn.Status().Version, "2025-11-25")
	}
}

func TestRefusedCredentialsSayNothingOfTheEra(t *testing.T) {
	t.Parallel()
	for _, status := range []int{http.StatusUnauthorized, http.StatusForbidden} {
		var requests atomic.Int64
		conn := dial(t, behind(t, fixture.Modern(nil), func(w http.ResponseWriter, _ *http.Request) bool {
			if requests.Add(1) > 1 {
				return false
			}
			http.Error(w, `{"jsonrpc":"2.0","id":null,"error":{"code":-32000,"message":"who are you"}}`, status)
			return true
		}), nil)
		_, err := conn.ServeMCP(t.Context(), fixture.Call("echo", "{}"))
		fixture.WantError(t, err, mcp.CodeUnavailable, fmt.Sprint(status))
		got, _ := transport.HTTPStatus(err)
		equal(t, "status and requests", [2]int{got, int(requests.Load())}, [2]int{status, 1})
		call(t, conn, "echo", "{}")
		equal(t, "legacy", conn.Status().Legacy, false)
	}
}

func TestHeadersAreBuiltForEachHop(t *testing.T) {
	t.Parallel()
	upstream := &fixture.LegacyHTTP{}
	conn := dial(t, fixture.Listen(t, upstream)+"/mcp", &transport.DialOptions{Header: http.Header{"x-api-key": {"configured"}}})
	c := rawclient.HTTP(t, rawclient.Modern, fixture.Serve(t, conn, nil))
	c.Header = http.Header{"Authorization": {"Bearer mine"}, "Cookie": {"a=b"}, "Mcp-Param-Region": {"eu"}}
	c.Result("tools/call", `"name":"echo","arguments":{}`)
	_, header := upstream.Seen()
	equal(t, "version", header.Get("Mcp-Protocol-Version"), "2025-11-25")
	equal(t, "configured", header.Get("X-Api-Key"), "configured")
	for _, name := range []string{"Authorization", "Cookie", "Mcp-Method", "Mcp-Name", "Mcp-Param-Region"} {
		equal(t, name, header.Get(name), "")
	}
}

func TestParamHeadersAreDerivedFromTheSchema(t *testing.T) {
	t.Parallel()
	s := fixture.Modern(nil)
	var mu sync.Mutex
	var seen []string
	conn := dial(t, behind(t, s, func(_ http.ResponseWriter, r *http.Request) bool {
		mu.Lock()
		defer mu.Unlock()
		seen = append(seen, r.Header.Get("Mcp-Method")+" "+r.Header.Get("Mcp-Param-Region")+r.Header.Get("Mcp-Param-Zone"))
		return false
	}), nil)
	old := rawclient.HTTP(t, "2025-06-18", fixture.Serve(t, conn, nil))
	wantText(t, old.Result("tools/call", `"name":"regional","arguments":{"region":"süd"}`), "süd")

	schema := mcp.Raw(`{"type":"object","properties":{"zone":{"type":"integer","x-mcp-header":"Zone"}}}`)
	if err := s.SetTool(mcp.Tool{Name: "regional", InputSchema: schema}, fixture.Done); err != nil {
		t.Fatal(err)
	}
	call(t, conn, "regional", `{"zone":5.0}`)
	equal(t, "requests", strings.Join(seen, "; "), "server/discover ; tools/list ; tools/call =?base64?c8O8ZA==?=; tools/call ; tools/list ; tools/call 5")

	forged := fixture.Call("regional", `{"zone":5}`)
	forged.ParamHeaders = map[string]string{"zone": "6"}
	fails(t, conn, forged, mcp.CodeHeaderMismatch, "Mcp-Param-Zone")
}

func TestForgottenSessionCostsOneHandshakeAndOneRetry(t *testing.T) {
	t.Parallel()
	for _, quirks := range [][]string{nil, {"forget-with-400"}} {
		upstream := &fixture.LegacyHTTP{Quirks: quirks}
		conn := dial(t, fixture.Listen(t, upstream)+"/mcp", nil)
		call(t, conn, "echo", "{}")
		upstream.Forget()
		var calls sync.WaitGroup
		for range 20 {
			calls.Go(func() { call(t, conn, "echo", "{}") })
		}
		calls.Wait()
		handshakes, _ := upstream.Seen()
		equal(t, "handshakes and runs", [2]int{handshakes, stats(t, conn).Counts["echo"]}, [2]int{2, 20})
	}
}

func TestLegacyStreamIsResumed(t *testing.T) {
	t.Parallel()
	conn := dial(t, fixture.Listen(t, &fixture.LegacyHTTP{Quirks: []string{"cut-streams"}})+"/mcp", nil)
	equal(t, "text", fixture.Text(call(t, conn, "progress", `{"who":"me"}`)), "me")
}

func TestACancellationThatOvertakesItsLegacyRequestStillStopsIt(t *testing.T) {
	t.Parallel()
	ctx, cancel := context.WithCancel(t.Context())
	upstream, overtaken := &fixture.LegacyHTTP{}, make(chan struct{})
	letThrough := sync.OnceFunc(func() { close(overtaken) })
	conn := dial(t, fixture.Listen(t, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		r.Body = io.NopCloser(bytes.NewReader(body))
		switch {
		case bytes.Contains(body, []byte(`"hang"`)):
			cancel()
			<-overtaken
		case bytes.Contains(body, []byte(mcp.NotifyCancelled)):
			defer letThrough()
		}
		upstream.ServeHTTP(w, r)
	}))+"/mcp", nil)
	if _, err := conn.ServeMCP(ctx, fixture.Call("hang", "{}")); !errors.Is(err, context.Canceled) {
		t.Fatal(err)
	}
	testkit.Eventually(t, "the server stops the call", func() bool {
		return fixture.StatsOf(t.Context(), t, conn, "stats").Counts["cancelled"] == 1
	})
}

func TestEndpointOnAnotherOriginIsRefused(t *testing.T) {
	t.Parallel()
	origin := fixture.Listen(t, &fixture.LegacyHTTP{Quirks: []string{"foreign-endpoint"}})
	fails(t, dial(t, origin+"/sse", nil), fixture.Call("echo", "{}"), mcp.CodeUnavailable, origin, "http://elsewhere.invalid")
}

func TestRedirectsStayOnTheOrigin(t *testing.T) {
	t.Parallel()
	var reached atomic.Bool
	other := fixture.Listen(t, http.HandlerFunc(func(http.ResponseWriter, *http.Request) { reached.Store(true) }))
	url := behind(t, fixture.Modern(nil), func(w http.ResponseWriter, r *http.Request) bool {
		to := map[string]string{"/mcp/near": "/mcp", "/mcp/far": other}[r.URL.Path]
		if to != "" {
			http.Redirect(w, r, to, http.StatusTemporaryRedirect)
		}
		return to != ""
	})
	call(t, dial(t, url+"/near", nil), "echo", "{}")
	fails(t, dial(t, url+"/far", nil), fixture.Call("echo", "{}"), mcp.CodeUnavailable, other)
	equal(t, "the other origin was reached", reached.Load(), false)
}

func TestOneFailureFailsOneCall(t *testing.T) {
	t.Parallel()
	var fault atomic.Pointer[func(http.ResponseWriter)]
	conn := dial(t, behind(t, fixture.Modern(nil), func(w http.ResponseWriter, _ *http.Request) bool {
		f := fault.Swap(nil)
		if f != nil {
			(*f)(w)
		}
		return f != nil
	}), nil)
	for words, f := range map[string]func(http.ResponseWriter){
		"HTTP 500":           func(w http.ResponseWriter) { http.Error(w, "oops", http.StatusInternalServerError) },
		"outcome is unknown": func(http.ResponseWriter) { panic(http.ErrAbortHandler) },
		"broke":              func(w http.ResponseWriter) { w.Header().Set("Content-Type", "text/event-stream") },
	} {
		call(t, conn, "echo", "{}")
		fault.Store(&f)
		fails(t, conn, fixture.Call("echo", "{}"), mcp.CodeOutcomeUnknown, words)
		call(t, conn, "echo", "{}")
	}
}

func TestRefusedConnectionFailsOneCallAndKeepsTheURLsSecret(t *testing.T) {
	t.Parallel()
	addr := testkit.FreeAddr(t)
	conn := dial(t, "http://user:hunter2@"+addr+"/mcp?key=hunter2", nil)
	_, err := conn.ServeMCP(t.Context(), fixture.Call("echo", "{}"))
	fixture.WantError(t, err, mcp.CodeUnavailable)
	equal(t, "the error holds the secret", strings.Contains(err.Error(), "hunter2"), false)

	listener, err := net.Listen("tcp", addr)
	if err != nil {
		t.Fatal(err)
	}
	server := &http.Server{Handler: &fixture.LegacyHTTP{}}
	defer server.Close()
	go func() { _ = server.Serve(listener) }()
	call(t, conn, "echo", "{}")
}

func TestWrongPathSaysSo(t *testing.T) {
	t.Parallel()
	_, err := dial(t, fixture.Listen(t, &fixture.LegacyHTTP{})+"/wrong", nil).ServeMCP(t.Context(), fixture.Call("echo", "{}"))
	fixture.WantError(t, err, mcp.CodeUnavailable, "404")
}

func TestServerThatChangesEraIsProbedAgain(t *testing.T) {
	t.Parallel()
	var downgraded atomic.Bool
	old := &fixture.LegacyHTTP{}
	conn := dial(t, behind(t, fixture.Modern(nil), func(w http.ResponseWriter, r *http.Request) bool {
		isOld := downgraded.Load()
		if isOld {
			old.ServeHTTP(w, r)
		}
		return isOld
	}), nil)
	call(t, conn, "echo", "{}")
	downgraded.Store(true)
	call(t, conn, "echo", "{}")
	equal(t, "legacy", conn.Status().Legacy, true)
}
