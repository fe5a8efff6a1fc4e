package auth_test

import (
	"cmp"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"errors"
	"log/slog"
	"maps"
	"net/http"
	"net/http/httptest"
	"sync"
	"testing"
	"time"

	"github.com/go-jose/go-jose/v4"
	"github.com/go-jose/go-jose/v4/jwt"
	"github.com/go-json-experiment/json"

	"github.com/mayfly/mayfly/auth"
	"github.com/mayfly/mayfly/internal/testkit"
	"github.com/mayfly/mayfly/mcp"
)

const (
	issuerURL = "https://login.test/tenant"
	publicURL = "https://mcp.test"
)

type claims = map[string]any

// A rig is a Guard and its issuer. The issuer is a RoundTripper, so that a
// test can run on synctest's clock.
type rig struct {
	t       testing.TB
	guard   *auth.Guard
	handler http.Handler
	log     testkit.Buffer

	mu       sync.Mutex
	keys     []jose.JSONWebKey
	opaque   map[string]claims
	down     bool
	requests map[string]int // by path
}

func newKey(id string) jose.JSONWebKey {
	key, _ := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	return jose.JSONWebKey{Key: key, KeyID: id, Algorithm: "ES256"}
}

func newRig(t testing.TB, o auth.Options) *rig {
	r := &rig{t: t, keys: []jose.JSONWebKey{newKey("first")}, opaque: map[string]claims{}, requests: map[string]int{}}
	o.Issuer, o.PublicURL = issuerURL, cmp.Or(o.PublicURL, publicURL)
	o.Transport, o.Logger = r, slog.New(slog.NewTextHandler(&r.log, nil))
	var err error
	if r.guard, err = auth.New(o); err != nil {
		t.Fatal(err)
	}
	r.handler = r.guard.Authenticate(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		_ = json.MarshalWrite(w, mcp.CallerFrom(r.Context()))
	}))
	return r
}

func (r *rig) RoundTrip(req *http.Request) (*http.Response, error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.requests[req.URL.Path]++
	r.requests["all"]++
	if r.down {
		return nil, errors.New("connection refused")
	}
	w := httptest.NewRecorder()
	switch req.URL.Path {
	case "/tenant/.well-known/openid-configuration":
		_ = json.MarshalWrite(w, claims{"issuer": issuerURL, "jwks_uri": "https://login.test/keys", "introspection_endpoint": "https://login.test/introspect"})
	case "/keys":
		keys := []any{claims{"kty": "from the future"}}
		for _, key := range r.keys {
			keys = append(keys, key.Public())
		}
		_ = json.MarshalWrite(w, claims{"keys": keys})
	case "/introspect":
		result := claims{"active": r.opaque[req.FormValue("token")] != nil}
		maps.Copy(result, r.opaque[req.FormValue("token")])
		if _, secret, _ := req.BasicAuth(); secret != "right" {
			w.WriteHeader(http.StatusUnauthorized)
			result = claims{"error": "you sent " + secret + " for " + req.FormValue("token")}
		}
		_ = json.MarshalWrite(w, result)
	default:
		http.NotFound(w, req)
	}
	return w.Result(), nil
}

// usual returns the claims of a good token, with changes; a nil removes a claim.
func usual(changes claims) claims {
	c := claims{"iss": issuerURL, "sub": "alice", "aud": publicURL + "/mcp", "exp": time.Now().Add(time.Hour).Unix(), "jti": rand.Text()}
	maps.Copy(c, changes)
	maps.DeleteFunc(c, func(_ string, v any) bool { return v == nil })
	return c
}

func (r *rig) sign(key jose.JSONWebKey, kind jose.ContentType, changes claims) string {
	r.t.Helper()
	signer, err := jose.NewSigner(jose.SigningKey{Algorithm: jose.SignatureAlgorithm(key.Algorithm), Key: key}, (&jose.SignerOptions{}).WithType(kind))
	if err != nil {
		r.t.Fatal(err)
	}
	token, err := jwt.Signed(signer).Claims(usual(changes)).Serialize()
	if err != nil {
		r.t.Fatal(err)
	}
	return token
}

func (r *rig) token(changes claims) string { return r.sign(r.keys[0], "at+jwt", changes) }

func request(path, token string) *http.Request {
	req := httptest.NewRequest(http.MethodPost, path, nil)
	if token != "" {
		req.Header.Set("Authorization", "Bearer "+token)
	}
	return req
}

func (r *rig) serve(req *http.Request) *httptest.ResponseRecorder {
	w := httptest.NewRecorder()
	r.handler.ServeHTTP(w, req)
	return w
}

func (r *rig) expect(status int, path, token string) *httptest.ResponseRecorder {
	r.t.Helper()
	w := r.serve(request(path, token))
	if w.Code != status {
		r.t.Fatalf("%s: status %d, want %d: %s", path, w.Code, status, w.Body)
	}
	return w
}

func (r *rig) caller(token string) (c mcp.Caller) {
	r.t.Helper()
	if err := json.Unmarshal(r.expect(http.StatusOK, "/mcp", token).Body.Bytes(), &c); err != nil {
		r.t.Fatal(err)
	}
	return c
}
