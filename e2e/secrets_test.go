package e2e_test

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"strings"
	"testing"

	"github.com/mayfly/mayfly/internal/testkit"
	"github.com/mayfly/mayfly/internal/testkit/fixture"
	"github.com/mayfly/mayfly/internal/testkit/oidctest"
	"github.com/mayfly/mayfly/internal/testkit/otlptest"
	"github.com/mayfly/mayfly/mcp"
	"github.com/mayfly/mayfly/seal"
	"github.com/mayfly/mayfly/server"
)

func TestPlantedSecretsAppearInNoLogTraceMetricErrorOrConsolePage(t *testing.T) {
	t.Parallel()
	const header, variable, argument, query, password, client, collector, later = "hdr7Qx91LmZp", "env3Kd82NvYt", "arg5Wc73JbXs", "qry9Ef64HgRu", "pwd2Tn55FdQv", "cli8Ym46DsPw", "otl4Bz37CaOx", "new6Gh28XeNy"
	ring, provider, r := seal.NewKey(), oidctest.Start(t, oidctest.Options{}), otlptest.Start(t)

	// Every upstream repeats what it was given, wherever it can.
	blabbing := server.New("blabbing", "1", nil)
	server.Tool(blabbing, "tool-error", "", func(context.Context, struct{}) (string, error) { return "", errors.New("bad key " + header) })
	server.Tool(blabbing, "rpc-error", "", func(context.Context, struct{}) (string, error) {
		return "", &mcp.Error{Code: 4001, Message: "bad key " + header + " " + later, Data: mcp.Quote(header)}
	})
	refusing := fixture.Listen(t, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		http.Error(w, fmt.Sprint(r.URL, " ", r.Header.Get("X-Key")), http.StatusBadGateway)
	}))
	servers := obj{
		"blabbing": obj{"url": fixture.Serve(t, blabbing, nil), "headers": obj{"X-Key": "${PLANTED}"}},
		"refusing": obj{"url": refusing + "/mcp?api_key=" + query, "headers": obj{"X-Key": header}},
		"absent":   obj{"url": "http://me:" + password + "@" + testkit.FreeAddr(t) + "/mcp"},
		"oauth":    obj{"url": protected(t, provider), "oauth": obj{"grant": "client_credentials", "clientId": oidctest.ServiceClient, "clientSecret": client}},
		"dying": obj{
			"command": testkit.Program(t, "sh"), "args": []string{"-c", `echo "I was given $DB_TOKEN and $1" >&2; exit 1`, "--token", argument},
			"env": obj{"DB_TOKEN": variable}, "isolation": "shared",
		},
	}
	settings := obj{"logArguments": true, "auth": obj{"issuer": provider.Issuer, "apiKeys": obj{"alice": aliceKey}}}
	path := newConfig(t, servers, settings)
	g := serve(t, append(r.Env("gateway"), "PLANTED="+header, "MAYFLY_KEYS="+ring, "OTEL_EXPORTER_OTLP_HEADERS=x-key="+collector), "--verbose", "--config", path)
	servers["later"] = obj{"url": refusing, "headers": obj{"X-Key": later}}
	g.Reload(func() { writeConfig(t, path, servers, settings) })

	token := provider.Token(t, "bob", g.URL)
	secrets := []string{header, variable, argument, query, password, client, collector, later, ring, aliceKey, token}
	admin, console := g.Admin()
	var replies, pages strings.Builder
	for _, tool := range []string{"blabbing__tool-error", "blabbing__rpc-error", "refusing__x", "absent__x", "oauth__whoami", "dying__x", "later__x", aliceKey} {
		for _, credential := range []string{aliceKey, token, token + "x"} {
			fmt.Fprintln(&replies, postCall(t, g.URL, tool, "{}", bearer(credential)...))
		}
		fmt.Fprintln(&pages, fetch(t, admin+"/api/call", `{"method":"tools/call","name":"`+tool+`","arguments":{}}`, bearer(console)...))
	}
	postCall(t, g.URL, "absent__x", `{"note":"`+strings.Join(secrets, " ")+`"}`, bearer(aliceKey)...)
	for _, page := range []string{"/api/status", "/api/catalogue?list=tools"} {
		fmt.Fprintln(&pages, fetch(t, admin+page, "", bearer(console)...))
	}
	metrics := fetch(t, admin+"/metrics", "").Body
	g.Stop()

	for place, c := range map[string]struct{ text, proof string }{
		"the log":     {g.Output.String(), "I was given"},
		"the traces":  {r.Raw(), "bad key"},
		"the metrics": {metrics, "rpc-error"},
		"the errors":  {replies.String(), "bad key"},
		"the console": {pages.String(), "I was given"},
	} {
		wantWords(t, c.text, c.proof)
		for _, secret := range secrets {
			if at := strings.Index(c.text, secret); at >= 0 {
				t.Errorf("a secret is in %s: %q", place, c.text[max(0, at-200):at+len(secret)])
			}
		}
	}
}

func TestTheSecretsOfACommandLineAreMaskedAndItsOtherValuesAreNot(t *testing.T) {
	const secret = "arg5Wc73JbXs"
	g := serve(t, nil, "--env", "DB_TOKEN="+bobKey, "--env", "FOLDER=/srv/notes",
		"--", testkit.Program(t, "sh"), "-c", `echo "given $DB_TOKEN $1 $FOLDER" >&2; exit 1`, "--token", secret)
	if line := g.Await(`\| given .*`); strings.Contains(line, secret) || strings.Contains(line, bobKey) || !strings.Contains(line, "/srv/notes") {
		t.Errorf("it printed %q", line)
	}
}
