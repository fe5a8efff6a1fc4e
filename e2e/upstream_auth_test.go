package e2e_test

import (
	"context"
	"net/http"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/mayfly/mayfly/auth"
	"github.com/mayfly/mayfly/internal/testkit"
	"github.com/mayfly/mayfly/internal/testkit/fixture"
	"github.com/mayfly/mayfly/internal/testkit/natstest"
	"github.com/mayfly/mayfly/internal/testkit/oidctest"
	"github.com/mayfly/mayfly/mcp"
	"github.com/mayfly/mayfly/seal"
	"github.com/mayfly/mayfly/server"
	"github.com/mayfly/mayfly/transport"
)

// protected returns the URL of a server that wants provider's tokens. Its tool "whoami" names the caller.
func protected(t *testing.T, provider *oidctest.Provider) string {
	mux := http.NewServeMux()
	origin := fixture.Listen(t, mux)
	guard, err := auth.New(auth.Options{Issuer: provider.Issuer, PublicURL: origin, Scopes: []string{"mcp"}})
	must(t, err)
	s := server.New("protected", "1", nil)
	server.Tool(s, "whoami", "", func(ctx context.Context, _ struct{}) (string, error) {
		return "you are " + mcp.CallerFrom(ctx).Subject, nil
	})
	endpoint, err := transport.NewHTTP(s, &transport.HTTPOptions{Authenticate: guard.Authenticate})
	must(t, err)
	mux.Handle("/", endpoint)
	return origin + "/mcp"
}

func TestAnUpstreamIsReachedWithTheStoredSignIn(t *testing.T) {
	provider := oidctest.Start(t, oidctest.Options{})
	url := protected(t, provider)
	serve(t, nil, url).Await("down: .*mayfly login")
	postCall(t, serve(t, login(t, provider, "carol", url), url).URL, "whoami", "{}").Want(t, http.StatusOK, "you are carol")
}

func TestAnUpstreamIsReachedWithClientCredentialsOrAnExchangedToken(t *testing.T) {
	provider := oidctest.Start(t, oidctest.Options{})
	grant := func(grant string) obj {
		return obj{"url": protected(t, provider), "oauth": obj{"grant": grant, "clientId": oidctest.ServiceClient, "clientSecret": oidctest.ServiceSecret}}
	}
	servers, settings := obj{"service": grant("client_credentials"), "user": grant("token_exchange")}, obj{"auth": obj{"issuer": provider.Issuer}}
	path := newConfig(t, servers, settings)
	g := serve(t, nil, "--config", path)
	g.Await(`user +http +connects for each caller`)
	for _, user := range []string{"alice", "bob"} {
		token := bearer(provider.Token(t, user, g.URL))
		postCall(t, g.URL, "service__whoami", "{}", token...).Want(t, http.StatusOK, "you are "+oidctest.ServiceClient)
		postCall(t, g.URL, "user__whoami", "{}", token...).Want(t, http.StatusOK, "you are "+user)
		servers[user] = child(t, "modern", obj{"isolation": "shared"})
		g.Reload(func() { writeConfig(t, path, servers, settings) })
	}
	if n := provider.Grants("client_credentials"); n != 1 {
		t.Errorf("across reloads the service got %d tokens", n)
	}
}

func TestOnlyTheConfiguredHeadersReachAnUpstream(t *testing.T) {
	plain, forwarding := &fixture.LegacyHTTP{}, &fixture.LegacyHTTP{}
	g := serve(t, nil, "--config", newConfig(t, obj{
		"plain": obj{"url": fixture.Listen(t, plain) + "/mcp"},
		"forwarding": obj{
			"url": fixture.Listen(t, forwarding) + "/mcp", "headers": obj{"X-Fixed": "operator"}, "forwardHeaders": []string{"x-tenant", "X-Fixed"},
		},
	}, obj{"auth": obj{"apiKeys": obj{"alice": aliceKey}}}))
	for _, tool := range []string{"plain__echo", "forwarding__echo"} {
		postCall(t, g.URL, tool, "{}", append(bearer(aliceKey), "X-Tenant", "acme", "X-Fixed", "caller", "Cookie", "a=b")...).Want(t, http.StatusOK, `"result"`)
	}
	for upstream, want := range map[*fixture.LegacyHTTP]string{plain: ",,,", forwarding: "acme,operator,,"} {
		_, h := upstream.Seen()
		if got := strings.Join([]string{h.Get("X-Tenant"), h.Get("X-Fixed"), h.Get("Cookie"), h.Get("Authorization")}, ","); got != want {
			t.Errorf("an upstream got %v", h)
		}
	}
	for _, name := range []string{"Authorization", "Mcp-Session-Id"} {
		path := newConfig(t, obj{"a": obj{"url": g.URL, "forwardHeaders": []string{name}}}, nil)
		mayfly(t, nil, "serve", "--config", path).Want(t, 2, "forwardHeaders")
	}
}

type tenantKey struct{}

func TestPrivateResultsAreKeptApartByForwardedHeaders(t *testing.T) {
	var reads atomic.Int64
	upstream := fixture.Serve(t, mcp.HandlerFunc(func(ctx context.Context, req *mcp.Request) (mcp.Result, error) {
		tenant, _ := ctx.Value(tenantKey{}).(string)
		s := server.New("tenants", "1", nil)
		server.Resource(s, mcp.Resource{URI: "new://note"}, func(context.Context) (string, error) {
			reads.Add(1)
			return "for " + tenant + ".", nil
		})
		res, err := s.ServeMCP(ctx, req)
		return res.WithCacheHint(anHour(mcp.CachePrivate)), err
	}), &transport.HTTPOptions{Authenticate: func(next http.Handler) http.Handler {
		return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			next.ServeHTTP(w, r.WithContext(context.WithValue(r.Context(), tenantKey{}, r.Header.Get("X-Tenant"))))
		})
	}})
	g := serve(t, nil, "--config", newConfig(t, obj{"up": obj{"url": upstream, "forwardHeaders": []string{"X-Tenant"}}}, nil))
	testkit.Eventually(t, "every tenant is served from the cache", func() bool {
		before := reads.Load()
		for _, tenant := range []string{"acme", "zenith", ""} {
			conn := dial(t, g.URL+"/up")
			if tenant != "" {
				conn = dial(t, g.URL+"/up", "X-Tenant", tenant)
			}
			wantWords(t, string(fixture.Must(t.Context(), t, conn, readNote()).Members.Get("contents")), "for "+tenant+".")
		}
		return reads.Load() == before
	})
}

func forwards(t *testing.T, header string, keys obj) obj {
	keys["url"], keys["forwardHeaders"] = fixture.Listen(t, &fixture.LegacyHTTP{})+"/mcp", []string{header}
	return keys
}

func TestALegacyUpstreamHasAConnectionForEachValueOfItsForwardedHeaders(t *testing.T) {
	g := serve(t, nil, "--config", newConfig(t, obj{"up": forwards(t, "X-Api-Key", obj{}), "other": forwards(t, "X-Other", obj{})}, nil))
	acme, zenith := dial(t, g.URL+"/up", "X-Api-Key", "acme"), dial(t, g.URL+"/up", "X-Api-Key", "zenith")
	acmes, zeniths := fixture.Open(t.Context(), t, acme, mcp.Filter{ToolsChanged: true}), fixture.Open(t.Context(), t, zenith, mcp.Filter{ToolsChanged: true})
	fixture.Must(t.Context(), t, acme, listTools())
	fixture.Must(t.Context(), t, acme, fixture.Call("grow", "{}"))
	acmes.Expect(t, mcp.NotifyToolsChanged)

	own := fixture.StatsOf(t.Context(), t, dial(t, g.URL+"/up", "X-Api-Key", "acme", "X-Other", "not for it"), "stats")
	if other := fixture.StatsOf(t.Context(), t, zenith, "stats"); own.Counts["grow"] != 1 || other.Counts["grow"] != 0 || len(zeniths.Heard) > 0 {
		t.Errorf("acme's connection has seen %v, and zenith's %v; zenith heard of %d changes", own.Counts, other.Counts, len(zeniths.Heard))
	}
}

func TestAHeaderThatNeverRepeatsPushesOutOnlyItsOwnCallersConnections(t *testing.T) {
	g := serve(t, nil, "--config", newConfig(t, obj{"up": forwards(t, "X-Id", obj{"maxProcesses": 12})},
		obj{"auth": obj{"apiKeys": obj{"alice": aliceKey, "bob": bobKey}}}))
	alice := dial(t, g.URL, append(bearer(aliceKey), "X-Id", "steady")...)
	fixture.Must(t.Context(), t, alice, fixture.Call("up__echo", "{}"))
	for i := range 40 {
		postCall(t, g.URL, "up__echo", "{}", append(bearer(bobKey), "X-Id", strconv.Itoa(i))...).Want(t, http.StatusOK, `"result"`)
	}
	if fixture.StatsOf(t.Context(), t, alice, "up__stats").Counts["echo"] != 1 {
		t.Error("alice lost her connection")
	}
}

func TestAnAnswerFindsItsCallOnAnotherReplicaAndCarriesTheForwardedHeader(t *testing.T) {
	upstream := &fixture.LegacyHTTP{}
	url := fixture.Listen(t, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.Header.Get("X-Api-Key") != "acme" {
			http.Error(w, "who are you?", http.StatusUnauthorized)
			return
		}
		upstream.ServeHTTP(w, r)
	}))
	env := []string{"MAYFLY_KEYS=" + seal.NewKey(), "MAYFLY_CLUSTER=" + natstest.Start(t, 1).URL}
	path := newConfig(t, obj{"up": obj{"url": url + "/mcp", "forwardHeaders": []string{"X-Api-Key"}}}, nil)
	first, second := dial(t, serve(t, env, "--config", path).URL, "X-Api-Key", "acme"), dial(t, serve(t, env, "--config", path).URL, "X-Api-Key", "acme")
	req := fixture.Call("up__ask2", `{"who":"me"}`)
	for _, replica := range []mcp.Handler{first, second} {
		req = fixture.Answer(t, req, fixture.Must(t.Context(), t, replica, req))
	}
	if got := fixture.Text(fixture.Must(t.Context(), t, second, req)); got != "FIRST ME, SECOND ME" {
		t.Errorf("got %q", got)
	}
}
