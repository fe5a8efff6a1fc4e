package e2e_test

import (
	"context"
	"encoding/json"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"testing"

	"go.opentelemetry.io/otel/baggage"

	"github.com/mayfly/mayfly/client"
	"github.com/mayfly/mayfly/internal/testkit"
	"github.com/mayfly/mayfly/internal/testkit/fixture"
	"github.com/mayfly/mayfly/internal/testkit/otlptest"
	"github.com/mayfly/mayfly/telemetry"
	"github.com/mayfly/mayfly/telemetry/export"
)

func TestOneTraceRunsFromAClientThroughTheGatewayToAStdioServer(t *testing.T) {
	r := otlptest.Start(t)
	env := obj{}
	for _, entry := range r.Env("child") {
		name, value, _ := strings.Cut(entry, "=")
		env[name] = value
	}
	traced := obj{"command": testkit.Build(t, "./internal/testkit/otlptest/tracedserver"), "env": env}
	g := serve(t, r.Env("gateway"), "--config", newConfig(t, obj{"traced": traced}, nil))

	r.Setenv(t, "agent")
	providers, err := export.Start(t.Context(), nil)
	must(t, err)
	defer func() { _ = providers.Shutdown(context.Background()) }()
	agent := telemetry.Client(dial(t, g.URL+"/traced"), telemetry.Peer{}, &telemetry.Options{TracerProvider: providers.Tracer})
	bag, _ := baggage.Parse("tier=gold")
	if res, err := client.New(agent, nil).CallTool(baggage.ContextWithBaggage(t.Context(), bag), "baggage", nil); err != nil || res.Text() != "tier=gold" {
		t.Fatalf("got %v, %v", res, err)
	}

	parent := r.Await(t, "agent", "client", "tools/call baggage")
	for _, hop := range [][2]string{{"gateway", "server"}, {"gateway", "client"}, {"child", "server"}} {
		span := r.Await(t, hop[0], hop[1], "tools/call baggage")
		if span.TraceID != parent.TraceID || span.ParentID != parent.ID {
			t.Errorf("want a child of %+v, got %+v", parent, span)
		}
		parent = span
	}
	g.Await(`"tool":"baggage".*` + parent.TraceID)
	g.Stop()
	if !slices.Contains(r.Metrics(), "mcp.server.operation.duration") {
		t.Errorf("it exported the metrics %q", r.Metrics())
	}
}

func TestEachCallHasOneLogLineWithoutItsArguments(t *testing.T) {
	for _, logArguments := range []bool{false, true} {
		g := serve(t, nil, "--config", newConfig(t, obj{"up": child(t, "modern", obj{"isolation": "shared"})}, obj{
			"logArguments": logArguments, "auth": obj{"apiKeys": obj{"alice": aliceKey}},
			"rules": []obj{{"allow": obj{"tools": []string{"echo"}}}},
		}))
		postCall(t, g.URL, "up__echo", `{"diary":"dear diary"}`, "Authorization", "Bearer "+aliceKey).Want(t, http.StatusOK)
		postCall(t, g.URL, "up__stats", `{}`, "Authorization", "Bearer "+aliceKey).Want(t, http.StatusForbidden)
		g.Stop()

		type call struct{ Msg, Caller, Server, Tool, Outcome string }
		var calls []call
		for line := range strings.Lines(g.Output.String()) {
			var c call
			if json.Unmarshal([]byte(line), &c) == nil && c.Msg == "call" {
				calls = append(calls, c)
				wantWords(t, line, `"duration":`)
			}
		}
		if len(calls) != 2 || calls[0] != (call{"call", "alice", "up", "echo", "ok"}) ||
			calls[1].Caller != "alice" || !strings.HasSuffix(calls[1].Tool, "stats") || calls[1].Outcome != "error" {
			t.Errorf("it logged %+v", calls)
		}
		if strings.Contains(g.Output.String(), "dear diary") != logArguments {
			t.Errorf("logArguments is %v, and the log is\n%s", logArguments, g.Output.String())
		}
	}
}

func TestMetricsNeedNoTokenAndAClientCannotMultiplyTheirLabels(t *testing.T) {
	g := serve(t, nil, "--config", newConfig(t, obj{"up": child(t, "legacy", nil)}, obj{
		"rules": []obj{{"allow": obj{"servers": []string{"up"}}}, {"deny": obj{"tools": []string{"denied*"}}}},
	}))
	postCall(t, g.URL, "up__echo", "{}").Want(t, http.StatusOK, `"result"`)
	for i := range 3 {
		for _, name := range []string{"invented", "up__invented", "up__denied-invented", "invented__echo"} {
			postCall(t, g.URL, name+strconv.Itoa(i), "{}")
		}
	}
	admin, _ := g.Admin()
	page := fetch(t, admin+"/metrics", "")
	page.Want(t, http.StatusOK, "mcp_server_operation_duration_seconds_count", `gen_ai_tool_name="echo"`, `mayfly_server="up"`, "go_goroutines")
	if strings.Contains(page.Body, "invented") {
		t.Errorf("a name that a client made up is a label:\n%s", page.Body)
	}
	fetch(t, g.Origin+"/metrics", "").Want(t, http.StatusNotFound)
}

func TestThePrintedLinkOpensTheConsole(t *testing.T) {
	g := serve(t, nil, "--config", newConfig(t, obj{"old": child(t, "legacy", obj{"isolation": "single"}), "broken": child(t, "broken", obj{"isolation": "single"})}, obj{
		"auth":  obj{"apiKeys": obj{"alice": aliceKey}, "toolScopes": obj{"echo": []string{"write"}}},
		"rules": []obj{{"allow": obj{"tools": []string{"stats"}}, "callers": []string{"alice"}}},
	}))
	pid := fixture.StatsOf(t.Context(), t, dialAs(t, g.URL, aliceKey), "old__stats").PID
	admin, token := g.Admin()
	fetch(t, admin+"/", "").Want(t, http.StatusOK, "<title>")
	fetch(t, admin+"/api/status", "").Want(t, http.StatusUnauthorized)
	fetch(t, admin+"/api/status", "", "Authorization", "Bearer "+aliceKey).Want(t, http.StatusUnauthorized)

	operator := []string{"Authorization", "Bearer " + token}
	fetch(t, admin+"/api/status", "", operator...).Want(t, http.StatusOK, g.URL, `"era":"legacy"`, `"pid":`+strconv.Itoa(pid), "no database", "alice")
	fetch(t, admin+"/api/catalogue?list=tools", "", operator...).Want(t, http.StatusOK, "old__echo")
	fetch(t, admin+"/api/call", `{"method":"tools/call","name":"old__echo","arguments":{"from":"console"}}`, operator...).Want(t, http.StatusOK, `"from":"console"`)
	postCall(t, g.URL, "old__echo", "{}", operator...).Want(t, http.StatusUnauthorized)
	if strings.Count(g.Output.String(), token) != 1 {
		t.Error("the token is in the log")
	}
}

func TestWithAdminOffThereIsNoConsoleButMetricsAreStillExported(t *testing.T) {
	r := otlptest.Start(t)
	g := serve(t, r.Env("gateway"), "--admin", "off", "--", fixture.Child(t).Path, "modern")
	postCall(t, g.URL, "echo", "{}").Want(t, http.StatusOK, `"result"`)
	if g.Stop(); strings.Contains(g.Output.String(), "\nConsole ") || !slices.Contains(r.Metrics(), "mcp.server.operation.duration") {
		t.Errorf("there is a console, or the metrics are only %q", r.Metrics())
	}
}
