package e2e_test

import (
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"testing"

	"github.com/mayfly/mayfly/internal/testkit"
	"github.com/mayfly/mayfly/internal/testkit/fixture"
	"github.com/mayfly/mayfly/internal/testkit/oidctest"
)

const (
	aliceKey = "alice-4f1d9c7e2b8a4d6f9e3c"
	bobKey   = "bob-9a2e6c1f7d3b4e8a5c0f1"
)

func bearer(token string) []string { return []string{"Authorization", "Bearer " + token} }

// login runs `mayfly login` as user, and returns the variable that names where the sign-in is stored.
func login(t *testing.T, provider *oidctest.Provider, user, url string) []string {
	t.Helper()
	env := []string{"MAYFLY_CREDENTIALS=" + filepath.Join(t.TempDir(), "credentials")}
	p := testkit.Start(t, isolated(t, env...), binary(t), "login", "--no-browser", "--client-id", oidctest.PublicClient, url)
	page := regexp.MustCompile(`(?m)^  (` + regexp.QuoteMeta(provider.Issuer) + `\S+)\n`)
	testkit.Eventually(t, "login shows its page", func() bool { return page.MatchString(p.Output.String()) })
	must(t, provider.Browser(user)(t.Context(), page.FindStringSubmatch(p.Output.String())[1]))
	if <-p.Exited; !p.ProcessState.Success() {
		t.Fatalf("login ended with %v", p.ProcessState)
	}
	return env
}

func TestAUserSignsInAtAnOpenIDProviderAndCallsAToolThroughTheGateway(t *testing.T) {
	for name, opaque := range map[string]bool{"JWT": false, "introspection": true} {
		t.Run(name, func(t *testing.T) {
			provider := oidctest.Start(t, oidctest.Options{Opaque: opaque, Groups: map[string][]string{"alice": {"staff"}}})
			auth := obj{"issuer": provider.Issuer, "requiredScopes": []string{"mcp"}}
			if opaque {
				auth["introspection"] = obj{"clientId": oidctest.ServiceClient, "clientSecret": oidctest.ServiceSecret}
			}
			g := serve(t, nil, "--config", newConfig(t, obj{"up": child(t, "legacy", obj{"isolation": "caller"})}, obj{
				"auth": auth, "rules": []obj{{"allow": obj{"servers": []string{"up"}}, "groups": []string{"staff"}}},
			}))
			mayfly(t, nil, "call", "up__progress", "who=nobody", g.URL).Want(t, 1, "mayfly login")
			mayfly(t, login(t, provider, "alice", g.URL), "call", "up__progress", `{"who":"signed in"}`, g.URL).Want(t, 0, "signed in")
			g.Await(`"caller":"alice".*"tool":"progress"|"tool":"progress".*"caller":"alice"`)

			postCall(t, g.URL, "up__echo", "{}", bearer(provider.Token(t, "bob", g.URL, "mcp"))...).Want(t, http.StatusForbidden, "rules")
			narrow := bearer(provider.Token(t, "alice", g.URL+"/up", "mcp"))
			postCall(t, g.URL+"/up", "echo", "{}", narrow...).Want(t, http.StatusOK, `"result"`)
			postCall(t, g.URL, "up__echo", "{}", narrow...).Want(t, http.StatusUnauthorized, "audience")
		})
	}
}

func TestAStrangerCannotTellWhichServersThereAre(t *testing.T) {
	provider := oidctest.Start(t, oidctest.Options{})
	g := serve(t, nil, "--config", newConfig(t, obj{"payroll": child(t, "modern", obj{"isolation": "shared"})}, obj{
		"auth": obj{"issuer": provider.Issuer, "apiKeys": obj{"alice": aliceKey}},
	}))
	for _, name := range []string{"payroll", "nothing"} {
		metadata := g.Origin + "/.well-known/oauth-protected-resource/mcp/" + name
		refusal := postCall(t, g.URL+"/"+name, "echo", "{}")
		refusal.Want(t, http.StatusUnauthorized)
		wantWords(t, refusal.Header.Get("WWW-Authenticate"), metadata)
		fetch(t, metadata, "").Want(t, http.StatusOK, provider.Issuer)
	}
	postCall(t, g.URL+"/nothing", "echo", "{}", bearer(aliceKey)...).Want(t, http.StatusNotFound)
	for _, probe := range []string{"/healthz", "/readyz"} {
		if r := fetch(t, g.Origin+probe, ""); r.Status != http.StatusOK || r.Body != "ok\n" {
			t.Errorf("%s gave %+v", probe, r)
		}
	}
}

func TestANoisyCallerIsLimitedOnEveryPathAndNoOneElseIs(t *testing.T) {
	g := serve(t, nil, "--config", newConfig(t, obj{"up": child(t, "modern", obj{"isolation": "shared"})}, obj{
		"auth":   obj{"apiKeys": obj{"alice": aliceKey, "bob": bobKey}},
		"limits": obj{"perCaller": obj{"requestsPerSecond": 0.01, "burst": 2}},
	}))
	postCall(t, g.URL, "up__echo", "{}", bearer(aliceKey)...).Want(t, http.StatusOK, `"result"`)
	postCall(t, g.URL+"/up", "echo", "{}", bearer(aliceKey)...).Want(t, http.StatusOK, `"result"`)
	refusal := postCall(t, g.URL, "up__echo", "{}", bearer(aliceKey)...)
	if refusal.Want(t, http.StatusTooManyRequests); refusal.Header.Get("Retry-After") == "" {
		t.Error("it does not say when to try again")
	}
	postCall(t, g.URL, "up__echo", "{}", bearer(bobKey)...).Want(t, http.StatusOK, `"result"`)
}

func TestEachCallerGetsAProcessAndAFolderThatOutlastsARestart(t *testing.T) {
	env := []string{"XDG_STATE_HOME=" + t.TempDir()}
	path := newConfig(t, obj{"up": child(t, "", obj{"args": []string{"legacy", "${mayfly:callerDir}"}, "isolation": "caller"})},
		obj{"auth": obj{"apiKeys": obj{"alice": aliceKey, "bob": bobKey}}})
	g := serve(t, env, "--config", path)
	alice, bob := fixture.StatsOf(t.Context(), t, dialAs(t, g.URL, aliceKey), "up__stats"), fixture.StatsOf(t.Context(), t, dialAs(t, g.URL, bobKey), "up__stats")
	if _, err := os.Stat(alice.Args[1]); err != nil || alice.PID == bob.PID || alice.Args[1] == bob.Args[1] {
		t.Fatalf("alice has %d in %s, and bob %d in %s (%v)", alice.PID, alice.Args[1], bob.PID, bob.Args[1], err)
	}
	g.Stop()
	g = serve(t, env, "--config", path)
	if again := fixture.StatsOf(t.Context(), t, dialAs(t, g.URL, aliceKey), "up__stats"); !slices.Equal(again.Args, alice.Args) {
		t.Errorf("alice's folder moved from %s to %s", alice.Args[1], again.Args[1])
	}
}
