package oauth_test

import (
	"context"
	"crypto"
	"crypto/ecdsa"
	"crypto/ed25519"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/rsa"
	"crypto/x509"
	"encoding/pem"
	"errors"
	"fmt"
	"net/http"
	"strings"
	"testing"

	"github.com/go-jose/go-jose/v4"
	"github.com/go-jose/go-jose/v4/jwt"

	"github.com/mayfly/mayfly/auth/oauth"
	"github.com/mayfly/mayfly/internal/bearer"
	"github.com/mayfly/mayfly/mcp"
)

func TestExpiredServiceTokenIsReplacedBeforeItIsSent(t *testing.T) {
	w := newWorld(t)
	w.life = 1e-9
	tr := w.transport(service())
	w.works(tr, "read")
	w.life = 3600
	w.works(tr, "read")
	w.works(tr, "read")
	w.expectHits(map[string]int{"client_credentials": 2, "/mcp": 4, resourcePath: 1})
}

func TestServerCannotWidenConfiguredScopes(t *testing.T) {
	w, o := newWorld(t), service()
	w.works(w.transport(o), "admin")
	o.Scopes = []string{"read"}
	w.fails(w.transport(o), "admin", "status 403")
}

func TestClientSecretStaysWithItsIssuer(t *testing.T) {
	w, other, o := newWorld(t), newWorld(t), service()
	tr := w.transport(o)
	w.works(tr, "read")
	clear(w.access)
	w.resource["authorization_servers"] = []string{other.issuer.URL}
	w.fails(tr, "read", "belongs to issuer")
	w.fails(w.transport(o), "read", "belongs to issuer") // after a restart too
	o.Issuer = w.issuer.URL
	w.fails(w.transport(o), "read", "not from the expected issuer")
	other.expectHits(map[string]int{"/token": 0})
}

func TestIssuerThatEchoesCredentialsLeaksNone(t *testing.T) {
	assertion := func(context.Context, string) (string, error) { return "planted.jwt", nil }
	for _, method := range []string{"client_secret_basic", "client_secret_post"} {
		for _, grant := range []oauth.Grant{oauth.ClientCredentials{}, interactive, oauth.Workload{Assertion: assertion}} {
			w, o := newWorld(t), service()
			w.metadata["token_endpoint_auth_methods_supported"], o.Grant = []string{method}, grant
			w.bend["/token"] = func(rw http.ResponseWriter, r *http.Request) {
				_, secret, _ := r.BasicAuth()
				reply(rw, http.StatusBadRequest, object{"error": "invalid_request", "error_description": fmt.Sprint(secret, r.Form.Encode(), r.Form["client_secret"])})
			}
			if err := w.failure(w.transport(o), "read", "[redacted]"); !errors.As(err, new(*oauth.IssuerError)) {
				t.Errorf("%#v", err)
			}
		}
	}
}

func TestPrivateKeyFilesAsPeopleSaveThem(t *testing.T) {
	ec, _ := ecdsa.GenerateKey(elliptic.P384(), rand.Reader)
	rs, _ := rsa.GenerateKey(rand.Reader, 2048)
	_, ed, _ := ed25519.GenerateKey(rand.Reader)
	block := func(kind string, der []byte) string {
		return string(pem.EncodeToMemory(&pem.Block{Type: kind, Bytes: der}))
	}
	sec1, _ := x509.MarshalECPrivateKey(ec)
	pkcs8, _ := x509.MarshalPKCS8PrivateKey(ed)
	jwk, _ := jose.JSONWebKey{Key: rs, KeyID: "k1", Algorithm: "PS256"}.MarshalJSON()
	for _, c := range []struct {
		file            string
		key             crypto.Signer
		algorithm       jose.SignatureAlgorithm
		id, thumbprint  string
		wantsItsAddress bool
	}{
		{file: block("EC PARAMETERS", []byte{1}) + block("EC PRIVATE KEY", sec1), key: ec, algorithm: jose.ES384},
		{file: "\ufeff" + strings.ReplaceAll(block("PRIVATE KEY", pkcs8), "\n", "\r\n"), key: ed, algorithm: jose.EdDSA},
		{file: block("CERTIFICATE", []byte("der")) + block("RSA PRIVATE KEY", x509.MarshalPKCS1PrivateKey(rs)), key: rs, algorithm: jose.RS256, thumbprint: hashed("der")},
		{file: string(jwk), key: rs, algorithm: jose.PS256, id: "k1", wantsItsAddress: true},
	} {
		w := newWorld(t)
		want := jwt.Expected{Issuer: "service", Subject: "service", AnyAudience: jwt.Audience{w.issuer.URL}}
		if c.wantsItsAddress {
			want.AnyAudience[0] += "/token"
		}
		w.bend["/token"] = func(rw http.ResponseWriter, r *http.Request) {
			var claims jwt.Claims
			signed, err := jwt.ParseSigned(r.FormValue("client_assertion"), []jose.SignatureAlgorithm{c.algorithm})
			if err != nil || signed.Claims(c.key.Public(), &claims) != nil || claims.Validate(want) != nil {
				reply(rw, http.StatusUnauthorized, object{"error": "invalid_client"})
				return
			}
			if thumbprint, _ := signed.Headers[0].ExtraHeaders["x5t#S256"].(string); thumbprint != c.thumbprint || signed.Headers[0].KeyID != c.id {
				t.Errorf("header %+v", signed.Headers[0])
			}
			w.serveToken(rw, r)
		}
		w.works(w.transport(oauth.Options{Grant: oauth.ClientCredentials{}, ClientID: "service", PrivateKey: []byte(c.file)}), "read")
	}
}

func TestBadOptionsAreNamed(t *testing.T) {
	for want, o := range map[string]oauth.Options{
		"a secret or a private key": {Grant: oauth.ClientCredentials{}, ClientID: "a"},
		"needs a client id":         {ClientSecret: "planted"},
		"want an unencrypted":       {ClientID: "a", PrivateKey: []byte(`{"kty":"planted"}`)},
		"must use https":            {Issuer: "http://login.test"},
		"with a path":               {ClientMetadataURL: "https://app.test"},
		"is not one scope":          {Scopes: []string{"a b"}},
		"needs an Assertion":        {Grant: oauth.Workload{}},
		"on this machine":           {Grant: oauth.AuthorizationCode{RedirectURL: "http://0.0.0.0/callback"}},
	} {
		if _, err := oauth.New("https://mcp.test", &o); err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "planted") {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}

func TestEnterpriseShowsTheIDTokenOnlyToTheProvider(t *testing.T) {
	w, provider := newWorld(t), newWorld(t)
	provider.bend["/token"] = func(rw http.ResponseWriter, _ *http.Request) {
		reply(rw, http.StatusOK, object{"access_token": "the-grant", "token_type": "N_A", "issued_token_type": "urn:ietf:params:oauth:token-type:id-jag"})
	}
	w.works(w.transport(oauth.Options{ClientID: "app", Grant: oauth.Enterprise{
		Issuer: provider.issuer.URL, ClientID: "sso", Assertion: func(context.Context) (string, error) { return "the-id-token", nil },
	}}), "read")
	if got := provider.forms[0]; got.Get("subject_token") != "the-id-token" || got.Get("audience") != w.issuer.URL || got.Get("resource") != w.url {
		t.Errorf("the provider got %v", got)
	}
	if got := w.forms[0]; got.Get("assertion") != "the-grant" || strings.Contains(got.Encode(), "the-id-token") {
		t.Errorf("the issuer got %v", got)
	}
}

func TestCallersTokenGoesOnlyToItsIssuer(t *testing.T) {
	w, o := newWorld(t), service()
	o.Grant = oauth.TokenExchange{}
	as := func(issuer, token string) error {
		ctx := bearer.With(mcp.WithCaller(t.Context(), mcp.Caller{Issuer: issuer, Subject: "a"}), &bearer.Credential{Token: token})
		return post(ctx, w.transport(o), w.url, "read")
	}
	w.bend["/mcp"] = func(rw http.ResponseWriter, r *http.Request) {
		if strings.Contains(fmt.Sprint(r.Header), "callers") {
			t.Errorf("the server got %v", r.Header)
		}
		w.serveMCP(rw, r)
	}
	if err := as("https://login.test", "callers"); err == nil || len(w.forms) > 0 {
		t.Errorf("with another issuer: %v; it got %v", err, w.forms)
	}
	if err := as("", ""); !errors.Is(err, oauth.ErrNoCallerToken) {
		t.Errorf("without a token: %v", err)
	}
	if err := as(w.issuer.URL, "callers"); err != nil || w.forms[0].Get("subject_token") != "callers" {
		t.Errorf("%v; the issuer got %v", err, w.forms)
	}
	w.bend["/token"] = func(rw http.ResponseWriter, r *http.Request) {
		reply(rw, http.StatusOK, object{"access_token": r.FormValue("subject_token")})
	}
	if err := as(w.issuer.URL, "callers"); err == nil || !strings.Contains(err.Error(), "never passed on") {
		t.Errorf("with an issuer that returns the same token: %v", err)
	}
}

func TestDPoPKeyOutlivesTheProcessAndNoncesAreFollowed(t *testing.T) {
	w := newWorld(t)
	w.metadata["dpop_signing_alg_values_supported"] = []string{"ES256"}
	w.bend["/token"] = func(rw http.ResponseWriter, r *http.Request) {
		if r.Header.Get("DPoP") != "" {
			t.Error("bound a token for a server that does not say that it takes such")
		}
		w.serveToken(rw, r)
	}
	w.login()

	w.resource["dpop_bound_access_tokens_required"] = true
	keys, ids, proofs, nonce := map[string]bool{}, map[any]bool{}, 0, "first"
	proved := func(status int, next http.HandlerFunc) http.HandlerFunc {
		return func(rw http.ResponseWriter, r *http.Request) {
			var claims object
			proof, err := jwt.ParseSigned(r.Header.Get("DPoP"), []jose.SignatureAlgorithm{jose.ES256})
			if err != nil || proof.Claims(proof.Headers[0].JSONWebKey, &claims) != nil {
				rw.WriteHeader(http.StatusUnauthorized)
				return
			}
			key, _ := proof.Headers[0].JSONWebKey.Thumbprint(crypto.SHA256)
			keys[string(key)], ids[claims["jti"]], proofs = true, true, proofs+1
			token, bound := strings.CutPrefix(r.Header.Get("Authorization"), "DPoP ")
			if claims["htu"] != "http://"+r.Host+r.URL.Path || r.URL.Path == "/mcp" && (!bound || claims["ath"] != hashed(token)) {
				t.Errorf("proof %v", claims)
			}
			if claims["nonce"] != nonce+r.URL.Path {
				rw.Header().Set("DPoP-Nonce", nonce+r.URL.Path)
				rw.Header().Set("WWW-Authenticate", `Bearer error="invalid_token", DPoP error="use_dpop_nonce"`)
				reply(rw, status, object{"error": "use_dpop_nonce"})
				return
			}
			next(rw, r)
		}
	}
	w.bend["/mcp"], w.bend["/token"] = proved(http.StatusUnauthorized, w.serveMCP), proved(http.StatusBadRequest, w.serveToken)
	w.login()
	clear(w.access)
	tr := w.transport(oauth.Options{})
	w.works(tr, "read")
	nonce = "second"
	w.works(tr, "read")
	if len(keys) != 1 || len(ids) != proofs || w.hits["refresh_token"] != 2 {
		t.Errorf("%d keys, %d ids in %d proofs, %d refreshes", len(keys), len(ids), proofs, w.hits["refresh_token"])
	}
}

func TestIssuerIsFoundPastAPlaceThatMisbehaves(t *testing.T) {
	for _, status := range []int{http.StatusFound, http.StatusInternalServerError, http.StatusUnauthorized} {
		w := newWorld(t)
		w.bend["/.well-known/oauth-authorization-server"] = http.RedirectHandler(w.server.URL+"/elsewhere", status).ServeHTTP
		w.bend["/.well-known/openid-configuration"] = func(rw http.ResponseWriter, _ *http.Request) { reply(rw, http.StatusOK, w.metadata) }
		w.works(w.transport(service()), "read")
		w.expectHits(map[string]int{"/elsewhere": 0})
	}
}
