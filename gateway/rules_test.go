package gateway_test

import (
	"maps"
	"net/http"
	"slices"
	"strings"
	"testing"

	"github.com/mayfly/mayfly/gateway"
	"github.com/mayfly/mayfly/internal/testkit/fixture"
	"github.com/mayfly/mayfly/internal/testkit/rawclient"
	"github.com/mayfly/mayfly/mcp"
	"github.com/mayfly/mayfly/transport"
)

func ruled(t *testing.T, rules ...gateway.Rule) *gateway.Gateway {
	config := oldAndNew(t)
	config.Rules = rules
	return start(t, config, &gateway.Options{Operator: &mcp.Caller{Issuer: "console", Subject: "root"}})
}

func TestRulesGovernListingAndCallingAlike(t *testing.T) {
	t.Parallel()
	g := ruled(t,
		gateway.Rule{Callers: []string{"*@example.com"}, Servers: []string{"old"}, Tools: []string{"e*", "stats"}},
		gateway.Rule{Groups: []string{"admins"}, Scopes: []string{"write", "all"}, Servers: []string{"new"}},
		gateway.Rule{Deny: true, Tools: []string{"*s*s*", "ask2", "g*", "hang", "r*"}},
	)
	for _, test := range []struct {
		caller mcp.Caller
		want   string
	}{
		{mcp.Caller{}, ""},
		{mcp.Caller{Subject: "root"}, ""},
		{mcp.Caller{Subject: "ci@example.com"}, "old__echo"},
		{mcp.Caller{Subject: "ci@example.com.evil"}, ""},
		{mcp.Caller{Subject: "x", Groups: []string{"admins"}}, ""},
		{mcp.Caller{Subject: "x", Groups: []string{"admins"}, Scopes: []string{"all"}}, "new__echo new__touch"},
	} {
		ctx := mcp.WithCaller(t.Context(), test.caller)
		equal(t, "tools of "+test.caller.Subject, strings.Join(tools(ctx, t, g), " "), test.want)
		for _, name := range []string{"old__echo", "old__stats", "old__STATS", "new__echo", "new__touch", "new__stats"} {
			server, own, _ := strings.Cut(name, "__")
			_, viaJoined := g.ServeMCP(ctx, fixture.Call(name, "{}"))
			_, viaOwn := g.ServeMCP(gateway.WithServer(ctx, server), fixture.Call(own, "{}"))
			want := map[bool]mcp.Code{false: mcp.CodeForbidden}[slices.Contains(strings.Fields(test.want), name)]
			equal(t, name+" joined, alone and by its headers",
				[3]mcp.Code{mcp.CodeOf(viaJoined), mcp.CodeOf(viaOwn), mcp.CodeOf(g.Admit(ctx, mcp.MethodCallTool, name))}, [3]mcp.Code{want, want, want})
		}
	}
	fixture.Must(mcp.WithCaller(t.Context(), mcp.Caller{Issuer: "console", Subject: "root"}), t, g, fixture.Call("old__stats", "{}"))
}

func TestRulesCoverCompletionListeningInstructionsAndUnknownMethods(t *testing.T) {
	t.Parallel()
	g := ruled(t, gateway.Rule{Callers: []string{"a"}}, gateway.Rule{Deny: true, Prompts: []string{"greet"}, Resources: []string{"old://*"}})
	a, own := as(t, "a"), gateway.WithServer(as(t, "a"), "old")
	prompts, _ := listed(a, t, g, mcp.MethodListPrompts)
	resources, _ := listed(own, t, g, mcp.MethodListResources)
	equal(t, "listed", strings.Join(append(prompts, resources...), " "), "both://x")
	fails(a, t, g, complete(`{"type":"ref/prompt","name":"old__greet"}`), mcp.CodeForbidden)
	fails(own, t, g, complete(`{"type":"ref/prompt","name":"other","NAME":"greet"}`), mcp.CodeInvalidParams)
	fails(own, t, g, read("old://note"), mcp.CodeForbidden)
	fails(own, t, g, &mcp.Request{Method: "acme/ping"}, mcp.CodeForbidden)
	equal(t, "agreed", strings.Join(fixture.Open(a, t, g, mcp.Filter{Resources: []string{"old://note", "new://note"}}).Agreed.Resources, " "), "new://note")
	equal(t, "a stranger is instructed", strings.Contains(reply(as(t, "b"), t, g, &mcp.Request{Method: mcp.MethodDiscover}), "old"), false)

	stranger, member := fixture.Open(as(t, "b"), t, g, mcp.Filter{ToolsChanged: true}), fixture.Open(a, t, g, mcp.Filter{ToolsChanged: true})
	fixture.Must(a, t, g, fixture.Call("old__grow", "{}"))
	member.Expect(t, mcp.NotifyToolsChanged)
	equal(t, "notifications to a stranger", len(stranger.Heard), 0)
}

func TestResourceRulesHoldHoweverAURIIsSpelt(t *testing.T) {
	t.Parallel()
	g := ruled(t, gateway.Rule{Resources: []string{"file:///public/*"}}, gateway.Rule{Deny: true, Resources: []string{"file:///public/secret"}})
	ctx := gateway.WithServer(t.Context(), "old")
	for _, uri := range []string{"file:///public/a%20b", "file:///public/./y", "file:///public/dir/"} {
		fixture.Must(ctx, t, g, read(uri))
	}
	for _, path := range []string{"../etc", "%2e%2E/etc", "..%2fetc", `..\etc`, "%zz/%2e%2e/%2e%2e/etc", ".\t./etc", "secret", "SECRET", "./secret", "/secret", "%73ecret", "secret?x", "secret#x", "secret?{", "secret/", "secret\x01"} {
		fails(ctx, t, g, read("file:///public/"+path), mcp.CodeForbidden)
	}
}

func TestDeniedResourceHasNoOtherSpelling(t *testing.T) {
	t.Parallel()
	spellings := map[string][]string{
		"demo://host/a/secret": {
			"demo://host/../a/secret", "demo://host/a//../secret", "demo://host/a/x%2fy/../secret",
			"demo://@host/a/secret", "demo://me@host/a/secret", "demo://host:/a/secret", "\x01demo://host/a/secret",
		},
		"https://host/secret/*":  {"https://host:443/secret/x", "HTTPS:host/secret/x", `https:/\/host:0443\secret/x`},
		"demo://host:81/secret":  {"demo://host:081/secret"},
		"file:///secret":         {"file://LOCALHOST/secret", "file://127.0.0.1/secret", "file:/secret"},
		"file:///my%20secrets/*": {"file:///my secrets/x", "file:///%6dy%20secrets/x"},
		"urn:secret":             {"urn:%73ecret"},
	}
	g := ruled(t, gateway.Rule{}, gateway.Rule{Deny: true, Resources: slices.Collect(maps.Keys(spellings))})
	ctx := gateway.WithServer(t.Context(), "old")
	for pattern, uris := range spellings {
		for _, uri := range append(uris, pattern) {
			if _, err := g.ServeMCP(ctx, read(uri)); mcp.CodeOf(err) != mcp.CodeForbidden {
				t.Errorf("%q got past the denial of %q: %v", uri, pattern, err)
			}
		}
	}
	for _, uri := range []string{"demo://me@host/a/other", "https://host:8443/secret/x", "https://host/secret", "file:///a..b/secret", "demo://[::1]/a", "plain"} {
		fixture.Must(ctx, t, g, read(uri))
	}
}

func TestAllowanceWrittenAsTheServerListsItAllows(t *testing.T) {
	t.Parallel()
	g := ruled(t, gateway.Rule{Resources: []string{"file:///my%20notes/*", "db://me@host:5432/*"}})
	for _, uri := range []string{"file:///my%20notes/a", "db://me@host:5432/users"} {
		fixture.Must(gateway.WithServer(t.Context(), "old"), t, g, read(uri))
	}
}

func TestCompletionSuggestsNoDeniedResource(t *testing.T) {
	t.Parallel()
	g := ruled(t, gateway.Rule{}, gateway.Rule{Deny: true, Callers: []string{"a"}, Resources: []string{"mix://old/old"}})
	req := complete(`{"type":"ref/resource","uri":"mix://old/{id}"}`)
	wantText(t, reply(as(t, "a"), t, g, req), `"values":[]`)
	wantText(t, reply(as(t, "b"), t, g, req), `"values":["old"]`)
	wantText(t, reply(gateway.WithServer(as(t, "a"), "old"), t, g, complete(`{"type":"ref/resource","uri":"mix://other/{id}"}`)), `"values":["old"]`)
}

func TestCompletionHidesADeniedResourceWhoseNameIsNotASCII(t *testing.T) {
	t.Parallel()
	g := ruled(t, gateway.Rule{}, gateway.Rule{Deny: true, Resources: []string{"mix://old/é/old"}})
	req := complete(`{"type":"ref/resource","uri":"mix://old/{folder}/{id}"}`)
	for folder, want := range map[string]string{"é": `"values":[]`, "e": `"values":["old"]`} {
		req.Params = req.Params.With("context", mcp.Raw(`{"arguments":{"folder":"`+folder+`"}}`))
		wantText(t, reply(gateway.WithServer(t.Context(), "old"), t, g, req), want)
	}
}

func TestRefusalReachesClientsOfBothEras(t *testing.T) {
	t.Parallel()
	g := ruled(t, gateway.Rule{Tools: []string{"stats"}})
	url := fixture.Serve(t, g, &transport.HTTPOptions{Admit: func(r *http.Request, method, name string) error { return g.Admit(r.Context(), method, name) }})
	old, modern := rawclient.HTTP(t, "2025-11-25", url), rawclient.HTTP(t, rawclient.Modern, url)
	_, body := old.Post(`{"jsonrpc":"2.0","id":1,"method":"tools/call","params":{"name":"old__echo"}}`)
	wantText(t, body, "rules do not allow")

	modern.Header = http.Header{"Mcp-Method": {"tools/call"}, "Mcp-Name": {"old__echo"}}
	status, _ := modern.Post("a body that is never parsed")
	equal(t, "status", status, http.StatusForbidden)
	modern.Header.Set("Mcp-Name", "old__stats")
	_, body = modern.Post(`{"jsonrpc":"2.0","id":1,"method":"tools/call","params":{"name":"old__echo","_meta":{` + rawclient.Meta + `}}}`)
	wantText(t, body, "-32020")
	equal(t, "calls that ran", fixture.StatsOf(t.Context(), t, g, "old__stats").Counts["echo"], 0)
}

func TestToolScopesApplyUnderEitherName(t *testing.T) {
	t.Parallel()
	config := oldAndNew(t)
	config.ToolScopes = map[string][]string{"old__e*": {"write"}, "touch": {"admin"}}
	g, writer := start(t, config, nil), mcp.WithCaller(t.Context(), mcp.Caller{Subject: "w", Scopes: []string{"write"}})
	fails(gateway.WithServer(t.Context(), "old"), t, g, fixture.Call("echo", "{}"), mcp.CodeForbidden, "write")
	fails(writer, t, g, fixture.Call("new__touch", "{}"), mcp.CodeForbidden, "admin")
	fails(t.Context(), t, g, fixture.Call("old__ECHO", "{}"), mcp.CodeForbidden, "write")
	fixture.Must(writer, t, g, fixture.Call("old__echo", "{}"))
	fixture.Must(t.Context(), t, g, fixture.Call("new__echo", "{}"))
}
