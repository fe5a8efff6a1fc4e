package auth_test

import (
	"crypto/rand"
	"fmt"
	"net/http"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/mayfly/mayfly/auth"
)

func introspecting(t *testing.T, secret string) *rig {
	return newRig(t, auth.Options{Introspection: &auth.Introspection{ClientID: "mcp", ClientSecret: secret}})
}

func TestIntrospectionCountsForAMinuteAtMost(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := introspecting(t, "right")
		r.opaque["with.two.dots"] = usual(claims{"iss": nil, "exp": nil})
		r.opaque["brief"] = usual(claims{"exp": time.Now().Unix() + 5})
		r.expect(http.StatusOK, "/mcp", "brief")
		r.expect(http.StatusOK, "/mcp", "with.two.dots")
		delete(r.opaque, "with.two.dots")
		time.Sleep(59 * time.Second)
		if r.caller("with.two.dots").Subject != "alice" || r.requests["/introspect"] != 2 {
			t.Errorf("%d questions", r.requests["/introspect"])
		}
		r.expect(http.StatusUnauthorized, "/mcp", "brief")
		time.Sleep(time.Second)
		r.expect(http.StatusUnauthorized, "/mcp", "with.two.dots")
	})
}

func TestActiveTokenMustStillBeForThisServer(t *testing.T) {
	r := introspecting(t, "right")
	for _, changes := range []claims{{"aud": nil}, {"aud": "other"}, {"iss": "https://other.test"}, {"token_type": "refresh_token"}, {"active": "true"}} {
		token := rand.Text()
		r.opaque[token] = usual(changes)
		r.expect(http.StatusUnauthorized, "/mcp", token)
	}
}

func TestJunkTokensCannotHammerTheIssuerOrLockOthersOut(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := introspecting(t, "right")
		from := func(host int, token string) int {
			req := request("/mcp", token)
			req.RemoteAddr = fmt.Sprintf("192.0.2.%d:1234", host)
			return r.serve(req).Code
		}
		r.opaque["regular"], r.opaque["newcomer"] = usual(nil), usual(nil)
		from(1, "regular")
		time.Sleep(2 * time.Minute)
		for range 300 {
			from(1, rand.Text())
		}
		if status := from(2, "newcomer"); status != http.StatusOK || r.requests["/introspect"] > 25 {
			t.Errorf("one noisy address: status %d after %d questions", status, r.requests["/introspect"])
		}
		for i := range 1000 {
			from(i%250, rand.Text())
		}
		if status := from(1, "regular"); status != http.StatusOK || r.requests["/introspect"] > 105 {
			t.Errorf("many noisy addresses: status %d after %d questions", status, r.requests["/introspect"])
		}
	})
}

func TestFailedIntrospectionRefusesAndLeaksNothing(t *testing.T) {
	r := introspecting(t, "planted-secret")
	r.opaque["planted-token"] = usual(nil)
	w := r.expect(http.StatusServiceUnavailable, "/mcp", "planted-token")
	if said := fmt.Sprint(w.Header(), w.Body, r.log.String()); strings.Contains(said, "planted") || !strings.Contains(said, "status 401") {
		t.Error(said)
	}
}
