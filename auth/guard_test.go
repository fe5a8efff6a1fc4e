package auth_test

import (
	"encoding/base64"
	"fmt"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/go-jose/go-jose/v4"

	"github.com/mayfly/mayfly/auth"
	"github.com/mayfly/mayfly/mcp"
)

func TestClaimsBecomeTheCaller(t *testing.T) {
	for name, c := range map[string]struct {
		options auth.Options
		claims  claims
		want    mcp.Caller
	}{
		"usual":        {claims: claims{"scope": "read write", "groups": []string{"dev ops"}}, want: mcp.Caller{Subject: "alice", Scopes: []string{"read", "write"}, Groups: []string{"dev ops"}}},
		"scp as array": {claims: claims{"scp": []string{"read"}, "groups": "one"}, want: mcp.Caller{Subject: "alice", Scopes: []string{"read"}, Groups: []string{"one"}}},
		"client alone": {claims: claims{"sub": nil, "client_id": "alice"}, want: mcp.Caller{Subject: "client:alice"}},
		"long number":  {claims: claims{"sub": 7960607143101464576}, want: mcp.Caller{Subject: "7960607143101464576"}},
		"nested claim": {
			auth.Options{IdentityClaim: "https://corp.test/id", GroupsClaim: "resource_access.mcp.test.roles"},
			claims{"https://corp.test/id": "a1", "resource_access": claims{"mcp.test": claims{"roles": []string{"admin"}}}},
			mcp.Caller{Subject: "a1", Groups: []string{"admin"}},
		},
		"implied scopes": {
			auth.Options{RequiredScopes: []string{"read"}, ImpliedScopes: map[string][]string{"admin": {"write"}, "write": {"read", "admin"}}},
			claims{"scope": "admin"}, mcp.Caller{Subject: "alice", Scopes: []string{"admin", "write", "read"}},
		},
	} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t, c.options)
			got := r.caller(r.token(c.claims))
			if c.want.Issuer, c.want.Grant = issuerURL, got.Grant; fmt.Sprintf("%q", got) != fmt.Sprintf("%q", c.want) {
				t.Errorf("got %+v, want %+v", got, c.want)
			}
		})
	}
}

func TestGrantTellsTokensApart(t *testing.T) {
	r := newRig(t, auth.Options{})
	token := r.token(nil)
	if a, again, b := r.caller(token), r.caller(token), r.caller(r.token(nil)); a.Grant != again.Grant || a.Grant == b.Grant || a.ID() != b.ID() {
		t.Errorf("callers %+v, %+v, %+v", a, again, b)
	}
}

func TestBadTokensAreRefused(t *testing.T) {
	r := newRig(t, auth.Options{})
	parts := strings.Split(r.token(nil), ".")
	published, _ := r.keys[0].Public().MarshalJSON()
	for name, token := range map[string]string{
		"expired":             r.token(claims{"exp": time.Now().Unix() - 1}),
		"no expiry":           r.token(claims{"exp": nil}),
		"expiry of zero":      r.token(claims{"exp": 0}),
		"expiry as text":      r.token(claims{"exp": "never"}),
		"not valid yet":       r.token(claims{"nbf": time.Now().Unix() + 600}),
		"another issuer":      r.token(claims{"iss": issuerURL + "/"}),
		"no issuer":           r.token(claims{"iss": nil}),
		"another audience":    r.token(claims{"aud": []string{"https://other.test/mcp", publicURL + ".evil.test", publicURL + ":8443"}}),
		"no audience":         r.token(claims{"aud": nil}),
		"no subject":          r.token(claims{"sub": nil}),
		"bound to a key":      r.token(claims{"cnf": claims{"jkt": "x"}}),
		"an ID token":         r.token(claims{"typ": "ID"}),
		"a grant":             r.sign(r.keys[0], "oauth-id-jag+jwt", nil),
		"someone else's key":  r.sign(newKey("first"), "JWT", nil),
		"public key as HMAC":  r.sign(jose.JSONWebKey{Key: published, KeyID: "first", Algorithm: "HS256"}, "JWT", nil),
		"unsigned":            base64.RawURLEncoding.EncodeToString([]byte(`{"alg":"none"}`)) + "." + parts[1] + ".",
		"another's signature": parts[0] + "." + strings.Split(r.token(claims{"sub": "root"}), ".")[1] + "." + parts[2],
		"opaque":              "junk",
		"huge":                r.token(claims{"padding": strings.Repeat("x", 40<<10)}),
	} {
		w := r.serve(request("/mcp", token))
		if w.Code != http.StatusUnauthorized || !strings.Contains(w.Header().Get("WWW-Authenticate"), `error="invalid_token"`) {
			t.Errorf("%s: status %d, challenge %q", name, w.Code, w.Header().Get("WWW-Authenticate"))
		}
	}
	r.expect(http.StatusOK, "/mcp", strings.Join(parts, "."))
	r.expect(http.StatusUnauthorized, "/mcp?access_token="+strings.Join(parts, "."), "")
}

func TestUnverifiedEmailNamesNoCaller(t *testing.T) {
	r := newRig(t, auth.Options{IdentityClaim: "email"})
	r.expect(http.StatusOK, "/mcp", r.token(claims{"email": "a@corp.test", "email_verified": true}))
	r.expect(http.StatusUnauthorized, "/mcp", r.token(claims{"email": "a@corp.test", "email_verified": false}))
	r.expect(http.StatusUnauthorized, "/mcp", r.token(claims{"client_id": "no email"}))
}

func TestTokenIsGoodAtItsEndpointAndBelow(t *testing.T) {
	r := newRig(t, auth.Options{})
	paths := []string{"/mcp", "/mcp/files", "/mcp/files/", "/mcp/files2", "/mcp/files/../time", "/mcp/files/%2e%2e/time"}
	for audience, good := range map[string][]string{
		"https://MCP.test":       paths,
		publicURL + "/":          paths,
		publicURL + "/mcp":       paths[:4],
		publicURL + "/mcp/files": paths[1:3],
	} {
		token := r.token(claims{"aud": audience}) // one token, so that the cache is tested too
		for _, path := range paths {
			if admitted := r.serve(request(path, token)).Code == http.StatusOK; admitted != slices.Contains(good, path) {
				t.Errorf("audience %s at %s: admitted is %v", audience, path, admitted)
			}
		}
	}
}

func TestEntraApplicationIDAndShortScopesAreAccepted(t *testing.T) {
	const app, read = "00001111-aaaa-2222-bbbb-3333cccc4444", publicURL + "/mcp/tools.read"
	r := newRig(t, auth.Options{Audiences: []string{app}, RequiredScopes: []string{read}, Scopes: []string{"https://other.test/x"}, IdentityClaim: "oid"})
	got := r.caller(r.token(claims{"aud": app, "scp": "tools.read", "oid": "o-1"}))
	if got.Subject != "o-1" || !slices.Equal(got.Scopes, []string{"tools.read", read}) {
		t.Errorf("caller %+v", got)
	}
	r.expect(http.StatusUnauthorized, "/mcp", r.token(claims{"aud": "another-app", "scp": "tools.read", "oid": "o-1"}))
	r.expect(http.StatusForbidden, "/mcp", r.token(claims{"aud": app, "scp": "tools.read", "oid": "o-1", "_claim_names": claims{"groups": "src1"}}))
}

func TestChallengeLeadsToMetadataForTheDialledURL(t *testing.T) {
	for _, c := range []struct{ public, arrives, dialled string }{
		{publicURL, "/mcp", "/mcp"},
		{publicURL + "/", "/mcp/files", "/mcp/files"},
		{publicURL + "/mcp", "/mcp/My%20Files%22", "/mcp/My%20Files%22"},
		{publicURL + "/team", "/mcp", "/team/mcp"},
		{publicURL + "/team", "/team/mcp", "/team/mcp"},
		{publicURL + "/team/mcp", "/mcp/files", "/team/mcp/files"},
	} {
		r := newRig(t, auth.Options{PublicURL: c.public, Scopes: []string{"read"}})
		place := publicURL + auth.MetadataPath + c.dialled
		if got, want := r.expect(http.StatusUnauthorized, c.arrives, "").Header().Get("WWW-Authenticate"), `Bearer resource_metadata="`+place+`", scope="read"`; got != want {
			t.Errorf("challenge %s, want %s", got, want)
		}
		w := httptest.NewRecorder()
		r.guard.Metadata().ServeHTTP(w, httptest.NewRequest(http.MethodGet, place, nil))
		want := `{"resource":"` + publicURL + c.dialled + `","authorization_servers":["` + issuerURL + `"],"scopes_supported":["read"],"bearer_methods_supported":["header"]}`
		if w.Body.String() != want {
			t.Errorf("metadata %s, want %s", w.Body, want)
		}
		r.expect(http.StatusOK, c.arrives, r.token(claims{"aud": publicURL + c.dialled}))
	}
}

func TestRootMetadataHasNoTrailingSlash(t *testing.T) {
	w := newRig(t, auth.Options{}).serve(httptest.NewRequest(http.MethodGet, auth.MetadataPath, nil))
	if !strings.HasPrefix(w.Body.String(), `{"resource":"`+publicURL+`",`) {
		t.Error(w.Body)
	}
}

func TestMissingRequiredScopeIsChallenged(t *testing.T) {
	r := newRig(t, auth.Options{RequiredScopes: []string{"mcp", "read"}})
	got := r.expect(http.StatusForbidden, "/mcp", r.token(claims{"scope": "mcp"})).Header().Get("WWW-Authenticate")
	if !strings.Contains(got, `error="insufficient_scope"`) || !strings.Contains(got, `scope="mcp read"`) {
		t.Error(got)
	}
}

func TestTwoAuthorizationHeadersAreRefused(t *testing.T) {
	r := newRig(t, auth.Options{})
	req := request("/mcp", r.token(nil))
	req.Header.Add("Authorization", "Bearer other")
	if w := r.serve(req); w.Code != http.StatusBadRequest {
		t.Errorf("status %d", w.Code)
	}
}

func TestAPIKeysNameTheirCallers(t *testing.T) {
	r := newRig(t, auth.Options{APIKeys: map[string]string{"alice": "key-from-a-file\n"}, RequiredScopes: []string{"mcp"}})
	r.down = true
	if got := r.caller("key-from-a-file"); got.Issuer != "" || got.Subject != "alice" || !slices.Equal(got.Scopes, []string{"mcp"}) {
		t.Errorf("caller %+v", got)
	}
	r.expect(http.StatusUnauthorized, "/mcp", "key-from-a")

	alone, err := auth.New(auth.Options{APIKeys: map[string]string{"ci": "k"}})
	if err != nil {
		t.Fatal(err)
	}
	r.handler = alone.Authenticate(http.HandlerFunc(func(http.ResponseWriter, *http.Request) {}))
	r.expect(http.StatusOK, "/mcp", "k")
	r.expect(http.StatusUnauthorized, "/mcp", r.token(nil))
	r.expect(http.StatusNotFound, auth.MetadataPath, "k")
	if got := r.expect(http.StatusUnauthorized, "/mcp", "").Header().Get("WWW-Authenticate"); got != `Bearer realm="mcp"` {
		t.Error(got)
	}
}

func TestTokenCannotTakeAnAPIKeysName(t *testing.T) {
	r := newRig(t, auth.Options{APIKeys: map[string]string{"ci": "a key for the build"}})
	r.expect(http.StatusForbidden, "/mcp", r.token(claims{"sub": "ci"}))
	r.expect(http.StatusOK, "/mcp", r.token(claims{"sub": "cid"}))
}

func TestBadOptionsAreNamed(t *testing.T) {
	for want, o := range map[string]auth.Options{
		"an issuer or an API key":  {},
		"public URL":               {Issuer: issuerURL},
		"must use https":           {Issuer: "http://login.test", PublicURL: publicURL},
		"is not one scope":         {Issuer: issuerURL, PublicURL: publicURL, Scopes: []string{"read write"}},
		"offline_access":           {Issuer: issuerURL, PublicURL: publicURL, Scopes: []string{"read", "offline_access"}},
		"an audience is empty":     {Issuer: issuerURL, PublicURL: publicURL, Audiences: []string{""}},
		`"ci" is empty`:            {APIKeys: map[string]string{"ci": " "}},
		`"a" and "b" are the same`: {APIKeys: map[string]string{"a": "planted", "b": "planted"}},
		"introspection needs":      {APIKeys: map[string]string{"a": "planted"}, Introspection: &auth.Introspection{}},
	} {
		if _, err := auth.New(o); err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "planted") {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}

func TestListenStreamEndsWithItsTokenButACallRunsOn(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t, auth.Options{})
		r.handler = r.guard.Authenticate(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
			select {
			case <-r.Context().Done():
			case <-time.After(3 * time.Hour):
			}
		}))
		for method, want := range map[string]time.Duration{mcp.MethodListen: time.Hour, mcp.MethodCallTool: 3 * time.Hour} {
			req, start := request("/mcp", r.token(nil)), time.Now()
			req.Header.Set("Mcp-Method", method)
			if r.serve(req); time.Since(start) != want {
				t.Errorf("%s lasted %v, want %v", method, time.Since(start), want)
			}
		}
	})
}

func repeatedRequest(t testing.TB) func() {
	r := newRig(t, auth.Options{RequiredScopes: []string{"read"}})
	req, admitted := request("/mcp", r.token(claims{"scope": "read", "padding": strings.Repeat("x", 600)})), false
	h := r.guard.Authenticate(http.HandlerFunc(func(http.ResponseWriter, *http.Request) { admitted = true }))
	if h.ServeHTTP(httptest.NewRecorder(), req); !admitted {
		t.Fatal("not admitted")
	}
	return func() { h.ServeHTTP(nil, req) }
}

func TestRepeatedTokenAllocatesLittle(t *testing.T) {
	if n := testing.AllocsPerRun(500, repeatedRequest(t)); n > 6 {
		t.Errorf("%v allocations", n)
	}
}

func BenchmarkRepeatedToken(b *testing.B) {
	serve := repeatedRequest(b)
	b.ReportAllocs()
	for b.Loop() {
		serve()
	}
}

func FuzzOnlySignedTokensAreAdmitted(f *testing.F) {
	r := newRig(f, auth.Options{GroupsClaim: "a.b"})
	f.Add(`{"alg":"ES256","kid":"first"}`, `{"iss":"`+issuerURL+`","sub":"a","aud":"`+publicURL+`","exp":1e30,"a":{"b":[1,null]}}`, "/mcp")
	f.Add(`{"alg":"none"}`, `{"exp":-1,"iss":null}`, "/mcp/\"\r\n")
	f.Fuzz(func(t *testing.T, header, payload, path string) {
		encode := base64.RawURLEncoding.EncodeToString
		req := request("/", encode([]byte(header))+"."+encode([]byte(payload))+"."+encode(make([]byte, 64)))
		req.URL.Path = "/x" + path
		w := r.serve(req)
		if challenge := w.Header().Get("WWW-Authenticate"); w.Code == http.StatusOK || strings.Count(challenge, `"`) != 6 || strings.ContainsAny(challenge, "\r\n\\") {
			t.Errorf("status %d, challenge %q", w.Code, challenge)
		}
	})
}
