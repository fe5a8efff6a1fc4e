package oauth_test

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"strings"
	"sync"
	"testing"

	"github.com/mayfly/mayfly/auth/oauth"
	"github.com/mayfly/mayfly/internal/testkit"
	"github.com/mayfly/mayfly/mcp"
)

func TestConcurrentRequestsShareOneSignIn(t *testing.T) {
	w := newWorld(t)
	tr := w.transport(oauth.Options{Grant: interactive})
	var all sync.WaitGroup
	for range 20 {
		all.Go(func() { w.works(tr, "read") })
	}
	all.Wait()
	w.expectHits(map[string]int{"/register": 1, "/authorize": 1, "/token": 1})
}

func TestSeveralSignInsAtOnceHaveTheirOwnVerifierAndState(t *testing.T) {
	const n = 5
	w := newWorld(t)
	var open, all sync.WaitGroup
	open.Add(n)
	for range n {
		tr := w.transport(oauth.Options{ClientID: "desktop", Grant: oauth.AuthorizationCode{Open: func(ctx context.Context, page string) error {
			open.Done()
			open.Wait() // all are under way before any comes back
			return browse(ctx, page)
		}}})
		all.Go(func() {
			if err := tr.Login(t.Context()); err != nil {
				t.Error(err)
			}
		})
	}
	all.Wait()
	distinct := map[string]bool{}
	for _, asked := range w.codes {
		distinct[asked.Get("state")], distinct[asked.Get("code_challenge")] = true, true
	}
	if len(distinct) != 2*n {
		t.Errorf("%d distinct states and challenges, want %d", len(distinct), 2*n)
	}
	w.works(w.transport(oauth.Options{}), "read")
}

func TestResourceWithoutTrailingSlashIsSentBackUnchanged(t *testing.T) {
	for _, suffix := range []string{"", "/"} {
		w := newWorld(t)
		want := w.server.URL + suffix
		w.resource["resource"], w.life = want, 1e-9
		w.login()
		w.life = "3600"
		w.works(w.transport(oauth.Options{}), "read")
		sent := w.forms
		for _, asked := range w.codes {
			sent = append(sent, asked)
		}
		for _, form := range sent {
			if form.Get("resource") != want || len(sent) != 3 {
				t.Errorf("resource %q in one of %d requests, want %q", form.Get("resource"), len(sent), want)
			}
		}
	}
}

func TestEntraTakesAPreRegisteredClientAndANamedIssuer(t *testing.T) {
	w := newWorld(t)
	delete(w.metadata, "registration_endpoint")
	delete(w.metadata, "code_challenge_methods_supported")
	w.fails(w.transport(oauth.Options{Grant: interactive, ClientID: "app"}), "read", "PKCE")
	w.fails(w.transport(oauth.Options{Grant: interactive, Issuer: w.issuer.URL}), "read", "give its client id")
	w.works(w.transport(oauth.Options{Grant: interactive, ClientID: "app", Issuer: w.issuer.URL}), "read")
	w.login() // both are remembered
	w.metadata["code_challenge_methods_supported"] = []string{"plain"}
	if err := w.transport(oauth.Options{Grant: interactive, Issuer: w.issuer.URL}).Login(t.Context()); err == nil {
		t.Error("signed in without S256")
	}
}

func TestClientsAreChosenInTheSpecificationsOrder(t *testing.T) {
	const document = "https://app.test/client.json"
	for want, o := range map[string]oauth.Options{"given": {ClientID: "given", ClientMetadataURL: document}, document: {ClientMetadataURL: document}} {
		w := newWorld(t)
		w.metadata["client_id_metadata_document_supported"], o.Grant = true, interactive
		if w.works(w.transport(o), "read"); w.forms[0].Get("client_id") != want {
			t.Errorf("client %q, want %q", w.forms[0].Get("client_id"), want)
		}
	}
	w := newWorld(t)
	w.works(w.transport(oauth.Options{Grant: interactive, ClientMetadataURL: document}), "read")
	w.expectHits(map[string]int{"/register": 1})
}

func TestStepUpKeepsEarlierScopesAndIsAskedForOnce(t *testing.T) {
	w := newWorld(t)
	tr := w.transport(oauth.Options{Grant: interactive})
	for _, scope := range []string{"read", "write", "admin", "read", "write"} {
		w.works(tr, scope)
	}
	w.expectHits(map[string]int{"/authorize": 3, "/register": 1})
	for token := range w.access {
		w.access[token] = "read" // the issuer gave less than was asked for
	}
	w.fails(tr, "admin", "status 403")
	w.expectHits(map[string]int{"/authorize": 3})
}

func TestWithoutABrowserTheErrorSaysWhatToRun(t *testing.T) {
	w := newWorld(t)
	tr := w.transport(oauth.Options{})
	err := w.failure(tr, "read", "run `mayfly login "+w.url+"`")
	if !errors.As(err, new(*oauth.LoginRequiredError)) || mcp.CodeOf(err) != mcp.CodeUnavailable {
		t.Errorf("%#v", err)
	}
	w.login()
	w.works(tr, "read") // at once, in a process that was already running
	w.fails(tr, "$(id)'", `mayfly login '--scope=$(id)'\''' `+w.url)
	w.works(tr, "read")
}

func TestRefusedTokenIsRefreshedAndAnEndedSignInIsReported(t *testing.T) {
	w := newWorld(t)
	w.login()
	tr := w.transport(oauth.Options{})
	for range 2 {
		w.works(tr, "read")
		clear(w.access)
	}
	clear(w.refresh)
	w.fails(tr, "read", "mayfly login")
	w.fails(w.transport(oauth.Options{}), "read", "mayfly login")
	w.expectHits(map[string]int{"refresh_token": 2}) // a dead one is not tried again
}

func TestPassingFailureOfTheIssuerLosesNoSignIn(t *testing.T) {
	w := newWorld(t)
	w.life = 1e-9
	w.login()
	w.life, w.bend["/token"] = 3600, func(rw http.ResponseWriter, _ *http.Request) { rw.WriteHeader(http.StatusBadGateway) }
	tr := w.transport(oauth.Options{})
	for range 3 {
		w.fails(tr, "read", "status 502")
	}
	w.change(func() { clear(w.bend) })
	testkit.Eventually(t, "the token is refreshed", func() bool { return post(t.Context(), tr, w.url, "read") == nil })
}

func TestCancelledRequestDoesNotLoseARotatedToken(t *testing.T) {
	w := newWorld(t)
	w.life = 1e-9
	w.login()
	ctx, cancel := context.WithCancel(t.Context())
	w.life, w.bend["/token"] = 3600, func(rw http.ResponseWriter, r *http.Request) {
		cancel()
		w.serveToken(rw, r)
	}
	if err := post(ctx, w.transport(oauth.Options{}), w.url, "read"); !errors.Is(err, context.Canceled) {
		t.Errorf("got %v", err)
	}
	w.works(w.transport(oauth.Options{}), "read")
	w.expectHits(map[string]int{"refresh_token": 1})
}

func TestServerThatRefusesEveryTokenCausesNoLoop(t *testing.T) {
	for _, o := range []oauth.Options{{Grant: interactive}, service()} {
		w := newWorld(t)
		w.bend["/mcp"] = func(rw http.ResponseWriter, _ *http.Request) { rw.WriteHeader(http.StatusUnauthorized) }
		tr := w.transport(o)
		for range 5 {
			w.fails(tr, "read", "status 401")
		}
		w.expectHits(map[string]int{"/token": 1})
	}
}

func TestOnlyTheRightReplyEndsASignIn(t *testing.T) {
	for want, back := range map[string]url.Values{
		`refused: "access_denied: no\x1b[2J"`: {"error": {"access_denied"}, "error_description": {"no\x1b[2J"}},
		"came back from issuer":               {"error": {"planted"}, "iss": {"https://other.test"}},
		"without a code":                      {},
	} {
		w := newWorld(t)
		w.fails(w.transport(oauth.Options{Grant: oauth.AuthorizationCode{Open: func(ctx context.Context, page string) error {
			u, _ := url.Parse(page)
			back.Set("state", u.Query().Get("state"))
			redirect := u.Query().Get("redirect_uri")
			return errors.Join(browse(ctx, redirect+"?code=stray&state=other"), browse(ctx, redirect+"?"+back.Encode()))
		}}}), "read", want)
		w.expectHits(map[string]int{"/token": 0})
	}
}

func TestBrowserIsGivenOnlyAPlainURL(t *testing.T) {
	for endpoint, want := range map[string]string{
		"javascript:alert(1)":            "",
		"file:///nowhere":                "",
		"--flag=x":                       "",
		"http://login.test/authorize":    "",
		"https://user@login.test/":       "",
		"https://a$(b).test/":            "",
		"/a b/$(c);`d`'&e?tenant=$(f)#g": "/a%20b/%24%28c%29%3B%60d%60%27%26e?",
	} {
		w, opened := newWorld(t), ""
		if want != "" {
			endpoint, want = w.issuer.URL+endpoint, w.issuer.URL+want
		}
		w.metadata["authorization_endpoint"] = endpoint
		err := w.transport(oauth.Options{Grant: oauth.AuthorizationCode{Open: func(_ context.Context, page string) error {
			opened = page
			return errors.New("seen")
		}}}).Login(t.Context())
		if (opened == "") != (want == "") || !strings.HasPrefix(opened, want) || strings.ContainsAny(opened, "$`'(); #") {
			t.Errorf("%s: opened %q (%v), want %q", endpoint, opened, err, want)
		}
	}
}

func TestMetadataMustBeAboutThisServer(t *testing.T) {
	for _, other := range []string{"https://other.test/mcp", "%s/mc", "%s/mcp/below", "%s/other"} {
		w := newWorld(t)
		w.resource["resource"] = strings.Replace(other, "%s", w.server.URL, 1)
		w.fails(w.transport(service()), "read", "does not cover")
		w.expectHits(map[string]int{"/token": 0})
	}
}

func TestServerWithoutMetadataIsItsOwnIssuer(t *testing.T) {
	w := newWorld(t)
	w.bend[resourcePath] = func(rw http.ResponseWriter, _ *http.Request) { fmt.Fprint(rw, "<html>a catch-all page</html>") }
	w.bend["/.well-known/oauth-authorization-server"] = http.NotFound
	w.fails(w.transport(oauth.Options{}), "read", "status 401") // it may just as well want an API key
	w.works(w.transport(oauth.Options{Grant: interactive}), "read")
}

func TestRegistrationOnlyReadsMetadata(t *testing.T) {
	w := newWorld(t)
	tr := w.transport(oauth.Options{Grant: interactive})
	if got, err := tr.Registration(t.Context()); err != nil || got != (oauth.Registration{Issuer: w.issuer.URL, Dynamic: true}) {
		t.Errorf("%+v, %v", got, err)
	}
	w.bend[resourcePath], w.bend["/.well-known/oauth-authorization-server"] = http.NotFound, http.NotFound
	if _, err := tr.Registration(t.Context()); !errors.Is(err, oauth.ErrNotProtected) {
		t.Error(err)
	}
	w.expectHits(map[string]int{"/register": 0, "/authorize": 0})
}
