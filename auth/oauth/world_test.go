package oauth_test

import (
	"cmp"
	"context"
	"crypto/rand"
	"crypto/sha256"
	"encoding/base64"
	"fmt"
	"io"
	"maps"
	"net/http"
	"net/http/httptest"
	"net/url"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/go-json-experiment/json"

	"github.com/mayfly/mayfly/auth/oauth"
)

type object = map[string]any

const resourcePath = "/.well-known/oauth-protected-resource"

// A world is an MCP server and its issuer, on loopback, that a test can bend.
// All that they hand out as credentials begins with "planted".
type world struct {
	t              *testing.T
	server, issuer *httptest.Server
	url, dir       string

	sync.Mutex
	resource, metadata object                      // the two documents
	bend               map[string]http.HandlerFunc // by path, in place of the usual
	life               any                         // expires_in
	forms              []url.Values                // of requests to /token and /revoke
	hits               map[string]int              // by path and by grant type
	codes              map[string]url.Values
	access, refresh    map[string]string // to scopes
}

func newWorld(t *testing.T) *world {
	w := &world{
		t: t, dir: t.TempDir() + "/credentials", life: 3600, bend: map[string]http.HandlerFunc{}, hits: map[string]int{},
		codes: map[string]url.Values{}, access: map[string]string{}, refresh: map[string]string{},
	}
	w.server, w.issuer = httptest.NewServer(w), httptest.NewServer(w)
	t.Cleanup(w.server.Close)
	t.Cleanup(w.issuer.Close)
	w.place(w.server.URL, w.issuer.URL)
	return w
}

// place sets the origins that the documents name.
func (w *world) place(server, issuer string) {
	w.url = server + "/mcp"
	w.resource = object{"resource": w.url, "authorization_servers": []string{issuer}, "scopes_supported": []string{"read"}}
	w.metadata = object{
		"issuer": issuer, "authorization_endpoint": issuer + "/authorize", "token_endpoint": issuer + "/token",
		"registration_endpoint": issuer + "/register", "revocation_endpoint": issuer + "/revoke", "code_challenge_methods_supported": []string{"S256"},
	}
}

func reply(rw http.ResponseWriter, status int, body object) {
	rw.WriteHeader(status)
	_ = json.MarshalWrite(rw, body)
}

func hashed(text string) string {
	sum := sha256.Sum256([]byte(text))
	return base64.RawURLEncoding.EncodeToString(sum[:])
}

func (w *world) ServeHTTP(rw http.ResponseWriter, r *http.Request) {
	w.Lock()
	defer w.Unlock()
	if w.hits[r.URL.Path]++; r.URL.Path == "/token" || r.URL.Path == "/revoke" {
		w.hits[r.FormValue("grant_type")]++
		w.forms = append(w.forms, r.Form)
	}
	if bent := w.bend[r.URL.Path]; bent != nil {
		bent(rw, r)
		return
	}
	switch r.URL.Path {
	case "/mcp":
		w.serveMCP(rw, r)
	case resourcePath:
		reply(rw, http.StatusOK, w.resource)
	case "/.well-known/oauth-authorization-server":
		reply(rw, http.StatusOK, w.metadata)
	case "/register":
		reply(rw, http.StatusCreated, object{"client_id": rand.Text(), "client_secret": "planted-" + rand.Text()})
	case "/authorize":
		code := "planted-" + rand.Text()
		w.codes[code] = r.URL.Query()
		http.Redirect(rw, r, r.FormValue("redirect_uri")+"?"+url.Values{"code": {code}, "state": {r.FormValue("state")}}.Encode(), http.StatusFound)
	case "/token":
		w.serveToken(rw, r)
	case "/revoke":
		delete(w.refresh, r.FormValue("token"))
	default:
		http.NotFound(rw, r)
	}
}

// serveMCP takes a body to be the scope that the request needs, and echoes it.
func (w *world) serveMCP(rw http.ResponseWriter, r *http.Request) {
	body, _ := io.ReadAll(r.Body)
	_, token, _ := strings.Cut(r.Header.Get("Authorization"), " ")
	switch scopes, ok := w.access[token]; {
	case !ok:
		rw.Header().Set("WWW-Authenticate", "Bearer")
		rw.WriteHeader(http.StatusUnauthorized)
	case !slices.Contains(strings.Fields(scopes), string(body)):
		rw.Header().Set("WWW-Authenticate", fmt.Sprintf(`Bearer error="insufficient_scope", scope=%q`, body))
		rw.WriteHeader(http.StatusForbidden)
	default:
		_, _ = rw.Write(body)
	}
}

func (w *world) serveToken(rw http.ResponseWriter, r *http.Request) {
	scopes, ok := r.FormValue("scope"), true
	switch r.FormValue("grant_type") {
	case "authorization_code":
		asked := w.codes[r.FormValue("code")]
		scopes, ok = asked.Get("scope"), asked.Get("code_challenge") == hashed(r.FormValue("code_verifier")) && asked.Get("redirect_uri") == r.FormValue("redirect_uri")
	case "refresh_token":
		scopes, ok = w.refresh[r.FormValue("refresh_token")]
		delete(w.refresh, r.FormValue("refresh_token"))
	}
	if !ok {
		reply(rw, http.StatusBadRequest, object{"error": "invalid_grant"})
		return
	}
	access, refresh, kind := "planted-"+rand.Text(), "planted-"+rand.Text(), "bearer"
	if w.access[access], w.refresh[refresh] = scopes, scopes; r.Header.Get("DPoP") != "" {
		kind = "DPoP"
	}
	reply(rw, http.StatusOK, object{"access_token": access, "refresh_token": refresh, "token_type": kind, "expires_in": w.life})
}

// change alters the world while requests may be running.
func (w *world) change(f func()) {
	w.Lock()
	defer w.Unlock()
	f()
}

func (w *world) expectHits(want map[string]int) {
	w.t.Helper()
	w.Lock()
	defer w.Unlock()
	for _, what := range slices.Sorted(maps.Keys(want)) {
		if w.hits[what] != want[what] {
			w.t.Errorf("%s: %d requests, want %d", what, w.hits[what], want[what])
		}
	}
}

func browse(_ context.Context, page string) error {
	resp, err := http.Get(page)
	if err != nil {
		return err
	}
	return resp.Body.Close()
}

var interactive = oauth.AuthorizationCode{Open: browse}

func service() oauth.Options {
	return oauth.Options{Grant: oauth.ClientCredentials{}, ClientID: "service", ClientSecret: "planted secret/+"}
}

func (w *world) transport(o oauth.Options) *oauth.Transport {
	w.t.Helper()
	o.StoreDir = cmp.Or(o.StoreDir, w.dir)
	t, err := oauth.New(w.url, &o)
	if err != nil {
		w.t.Fatal(err)
	}
	w.t.Cleanup(t.CloseIdleConnections)
	return t
}

func (w *world) login() {
	w.t.Helper()
	if err := w.transport(oauth.Options{Grant: interactive}).Login(w.t.Context()); err != nil {
		w.t.Fatal(err)
	}
}

// post makes a request that needs a scope. Anything but its echo is an error.
func post(ctx context.Context, t *oauth.Transport, url, scope string) error {
	req, _ := http.NewRequestWithContext(ctx, http.MethodPost, url, strings.NewReader(scope))
	resp, err := t.Client().Do(req)
	if err != nil {
		return err
	}
	defer resp.Body.Close()
	if body, _ := io.ReadAll(resp.Body); resp.StatusCode != http.StatusOK || string(body) != scope || len(req.Header) > 0 {
		return fmt.Errorf("status %d, body %q, request's headers %v", resp.StatusCode, body, req.Header)
	}
	return nil
}

func (w *world) works(t *oauth.Transport, scope string) {
	w.t.Helper()
	if err := post(w.t.Context(), t, w.url, scope); err != nil {
		w.t.Error(err)
	}
}

func (w *world) fails(t *oauth.Transport, scope, want string) {
	w.t.Helper()
	_ = w.failure(t, scope, want)
}

func (w *world) failure(t *oauth.Transport, scope, want string) error {
	w.t.Helper()
	err := post(w.t.Context(), t, w.url, scope)
	if err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "planted") {
		w.t.Errorf("got %v, want %q and no secret", err, want)
	}
	return err
}
