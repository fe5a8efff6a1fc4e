package e2e_test

import (
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/mayfly/mayfly/internal/testkit"
	"github.com/mayfly/mayfly/internal/testkit/fixture"
	"github.com/mayfly/mayfly/mcp"
)

func TestACommandOrAURLIsServedUnderItsOwnNames(t *testing.T) {
	for name, target := range map[string][]string{
		"command": {"--", fixture.Child(t).Path, "legacy"},
		"URL":     {fixture.Listen(t, &fixture.LegacyHTTP{}) + "/mcp"},
	} {
		t.Run(name, func(t *testing.T) {
			g := serve(t, nil, target...)
			postCall(t, g.URL, "echo", `{"n":7960607143101464576}`).Want(t, http.StatusOK, `{"n":7960607143101464576}`)
			fetch(t, g.Origin+"/healthz", "").Want(t, http.StatusOK)
			fetch(t, g.Origin+"/", "").Want(t, http.StatusNotFound, "/mcp")
		})
	}
}

func TestTheBannerHasALineForEachUpstream(t *testing.T) {
	g := serve(t, nil, "--config", newConfig(t, obj{
		"new": child(t, "modern", nil), "old": obj{"url": fixture.Listen(t, &fixture.LegacyHTTP{}) + "/sse"},
		"broken": child(t, "broken", nil), "missing": obj{"command": "no-such-command"},
	}, nil))
	if !strings.HasPrefix(g.Output.String(), "Serving "+g.URL+"\n") {
		t.Error("the URL does not come first")
	}
	g.Await(`(?m)^  new +stdio +modern \(2026-07-28\), \d+ tools$`)
	g.Await(`(?m)^  old +sse +legacy \(2025-11-25\), \d+ tools$`)
	g.Await(`(?m)^  broken +stdio +down: .*exit status 1.*\n    \| .*no database`)
	g.Await(`(?m)^  missing +stdio +down: .*no-such-command`)
	postCall(t, g.URL, "new__echo", `{}`).Want(t, http.StatusOK, `"result"`)
}

func TestItIsNotReadyWhileStartingButAHangingUpstreamDoesNotKeepItSo(t *testing.T) {
	t.Parallel()
	release, upstream := make(chan struct{}), &fixture.LegacyHTTP{}
	slow := fixture.Listen(t, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		select {
		case <-release:
			upstream.ServeHTTP(w, r)
		case <-t.Context().Done():
		}
	}))
	g := launch(t, nil, slow+"/mcp")
	fetch(t, g.Origin+"/readyz", "").Want(t, http.StatusServiceUnavailable)
	fetch(t, g.Origin+"/healthz", "").Want(t, http.StatusOK)
	g.Await("still starting")
	testkit.Eventually(t, "it is ready", func() bool { return status(g.Origin+"/readyz") == http.StatusOK })
	close(release)
	g.Await(`http +legacy`)
}

func TestEachServerOfAConfigHasItsOwnPath(t *testing.T) {
	g := serve(t, nil, "--config", newConfig(t, obj{"My Files (work)": child(t, "legacy", nil), "new": child(t, "modern", nil)}, nil))
	postCall(t, g.URL+"/My%20Files%20(work)", "echo", `{}`).Want(t, http.StatusOK, "hologram")
	postCall(t, g.URL+"/new/", "echo", `{}`).Want(t, http.StatusOK, `"result"`)
	postCall(t, g.URL+"/", "new__echo", `{}`).Want(t, http.StatusOK, `"result"`)
	postCall(t, g.URL+"/other", "echo", `{}`).Want(t, http.StatusNotFound, `no server \"other\"`)
	_, err := dial(t, g.URL).ServeMCP(t.Context(), fixture.Call("echo", "{}"))
	fixture.WantError(t, err, mcp.CodeInvalidParams, "echo")
}

func TestWrongUsageAndABadConfigExitWithTwo(t *testing.T) {
	command := []string{"--", fixture.Child(t).Path, "modern"}
	keys := obj{"auth": obj{"apiKeys": obj{"ci": aliceKey}}}
	broken := filepath.Join(t.TempDir(), "broken.json")
	must(t, os.WriteFile(broken, []byte("{\n\"mcpServers\": {\n,}}"), 0o600))
	for want, c := range map[string]struct{ env, args []string }{
		"TARGET is missing":     {},
		"--no-auth":             {args: append([]string{"--listen", "0.0.0.0:0"}, command...)},
		"a host and a port":     {args: append([]string{"--listen", "7728"}, command...)},
		"MAYFLY_NO_AUTH":        {env: []string{"MAYFLY_NO_AUTH=perhaps"}, args: command},
		"MAYFLY_KEYS":           {env: []string{"MAYFLY_KEYS=short"}, args: command},
		"share a key":           {args: append([]string{"--cluster", "nats://" + testkit.FreeAddr(t)}, command...)},
		"--tls-key":             {args: append([]string{"--tls-cert", "cert.pem"}, command...)},
		"log level":             {args: append([]string{"--log-level", "loud"}, command...)},
		"stdio":                 {args: append([]string{"--stdio", "--listen", "127.0.0.1:0"}, command...)},
		"allowedOrigins":        {args: append([]string{"--allowed-origins", "app.example"}, command...)},
		"broken.json:3":         {args: []string{"--config", broken}},
		"absent.json":           {args: []string{"--config", filepath.Join(t.TempDir(), "absent.json")}},
		"one for each caller":   {args: []string{"--config", newConfig(t, obj{"a": child(t, "modern", nil)}, keys)}},
		`the config has "auth"`: {args: []string{"--no-auth", "--config", newConfig(t, obj{"a": child(t, "modern", obj{"isolation": "single"})}, keys)}},
	} {
		t.Run(want, func(t *testing.T) { mayfly(t, c.env, append([]string{"serve"}, c.args...)...).Want(t, 2, want) })
	}
}

func TestAPortThatIsTakenIsNamed(t *testing.T) {
	taken, command := strings.TrimPrefix(fixture.Listen(t, http.NotFoundHandler()), "http://"), fixture.Child(t).Path
	mayfly(t, nil, "serve", "--listen", taken, "--", command).Want(t, 1, taken, "--listen")
	mayfly(t, nil, "serve", "--admin", taken, "--", command).Want(t, 1, taken, "--admin")
}

func TestAFlagBeatsAVariableWhichBeatsTheFile(t *testing.T) {
	flag, variable, file := testkit.FreeAddr(t), testkit.FreeAddr(t), testkit.FreeAddr(t)
	_, port, _ := strings.Cut(testkit.FreeAddr(t), ":")
	path := newConfig(t, obj{"a": child(t, "modern", nil)}, obj{"listen": file})
	for want, c := range map[string]struct{ env, args []string }{
		flag:                {[]string{"MAYFLY_LISTEN=" + variable}, []string{"--listen", flag, "--config", path}},
		variable:            {[]string{"MAYFLY_LISTEN=" + variable}, []string{"--config", path}},
		file:                {[]string{"MAYFLY_LISTEN="}, []string{"--config", path}},
		"127.0.0.1:" + port: {[]string{"MAYFLY_LISTEN=", "PORT=" + port}, []string{"--", fixture.Child(t).Path, "modern"}},
	} {
		if g := serve(t, c.env, c.args...); g.Origin != "http://"+want {
			t.Errorf("%v %v listens at %s, want %s", c.env, c.args, g.Origin, want)
		}
	}
}

func TestHostOriginAndLimitsComeFromTheConfig(t *testing.T) {
	g := serve(t, nil, "--config", newConfig(t, obj{"a": child(t, "modern", nil)}, obj{
		"publicUrl": "https://mcp.example.com", "allowedHosts": []string{"inner.example"}, "allowedOrigins": []string{"https://app.example"},
		"limits": obj{"messageSize": "8KiB", "nesting": 10},
	}))
	g.Await(`(?m)^Serving https://mcp.example.com/mcp$`)
	for _, header := range [][]string{{"Host", "mcp.example.com"}, {"Host", "inner.example:8080"}, {"Origin", "https://app.example"}} {
		postCall(t, g.URL, "a__echo", "{}", header...).Want(t, http.StatusOK, `"result"`)
	}
	postCall(t, g.URL, "a__echo", "{}", "Host", "other.example").Want(t, http.StatusForbidden, "allowedHosts")
	postCall(t, g.URL, "a__echo", "{}", "Origin", "https://other.example").Want(t, http.StatusForbidden, "allowedOrigins")
	_, err := dial(t, g.URL).ServeMCP(t.Context(), fixture.Call("a__echo", `{"a":"`+strings.Repeat("x", 9<<10)+`"}`))
	fixture.WantError(t, err, mcp.CodeInvalidRequest, "limits.messageSize")
	postCall(t, g.URL, "a__echo", strings.Repeat(`{"a":`, 12)+"1"+strings.Repeat("}", 12)).Want(t, http.StatusBadRequest, "limits.nesting")
}

func TestTheEverydayCommandsOpenAConfig(t *testing.T) {
	path := newConfig(t, obj{"slow": child(t, "", obj{"args": []string{"legacy", "slow"}, "taskAfter": "1s"}), "broken": child(t, "broken", nil)}, nil)
	t.Parallel()
	mayfly(t, nil, "ls", "--config", path).Want(t, 0, "slow__echo", "no database")
	mayfly(t, nil, "call", "slow__progress", "who=me", "--config", path).Want(t, 0, "me")
	mayfly(t, nil, "ls", "--config", path+".absent").Want(t, 2, "absent")
}
