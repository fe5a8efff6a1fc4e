package auth_test

import (
	"crypto/rand"
	"net/http"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/go-jose/go-jose/v4"

	"github.com/mayfly/mayfly/auth"
)

func TestKeysAreFetchedOnceForManyTokens(t *testing.T) {
	r := newRig(t, auth.Options{})
	var all sync.WaitGroup
	for range 30 {
		token := r.token(nil)
		all.Go(func() {
			if w := r.serve(request("/mcp", token)); w.Code != http.StatusOK {
				t.Errorf("status %d", w.Code)
			}
		})
	}
	if all.Wait(); r.requests["/keys"] != 1 {
		t.Errorf("%d fetches", r.requests["/keys"])
	}
}

func TestNewKeyWorksAtOnceAndAWithdrawnOneStops(t *testing.T) {
	r := newRig(t, auth.Options{})
	old := r.token(nil)
	r.expect(http.StatusOK, "/mcp", old)
	r.keys = []jose.JSONWebKey{newKey("second"), r.keys[0]}
	r.expect(http.StatusOK, "/mcp", r.token(nil))
	r.expect(http.StatusOK, "/mcp", old)
	r.keys = []jose.JSONWebKey{newKey("second")} // a new key under a known id
	r.expect(http.StatusOK, "/mcp", r.token(nil))
	r.expect(http.StatusUnauthorized, "/mcp", old)
}

func TestUnknownKeysCannotHammerTheIssuer(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t, auth.Options{})
		for range 100 {
			r.expect(http.StatusUnauthorized, "/mcp", r.sign(newKey(rand.Text()), "JWT", nil))
		}
		if r.requests["/keys"] > 4 {
			t.Errorf("%d fetches", r.requests["/keys"])
		}
		r.expect(http.StatusOK, "/mcp", r.token(nil))
		r.keys[0] = newKey("rotated")
		time.Sleep(10 * time.Second)
		r.expect(http.StatusOK, "/mcp", r.token(nil))
	})
}

func TestUnreachableIssuerRefusesAndRecovers(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t, auth.Options{})
		r.down = true
		token := r.token(nil)
		for range 50 {
			if w := r.expect(http.StatusServiceUnavailable, "/mcp", token); w.Header().Get("Retry-After") == "" || w.Header().Get("WWW-Authenticate") != "" {
				t.Fatalf("headers %v", w.Header())
			}
		}
		if r.requests["all"] != 1 || strings.Count(r.log.String(), "connection refused") != 1 {
			t.Errorf("%d requests; log: %s", r.requests["all"], r.log.String())
		}
		r.down = false
		time.Sleep(time.Second)
		r.expect(http.StatusOK, "/mcp", token)

		r.down = true
		time.Sleep(20 * time.Minute)
		r.expect(http.StatusOK, "/mcp", token)                        // verified, and so good until it expires
		r.expect(http.StatusServiceUnavailable, "/mcp", r.token(nil)) // the keys are too old to vouch for it
		time.Sleep(40 * time.Minute)
		r.expect(http.StatusUnauthorized, "/mcp", token)
	})
}
