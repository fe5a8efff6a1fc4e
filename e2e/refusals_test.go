package e2e_test

import (
	"encoding/json"
	"net/http"
	"slices"
	"strings"
	"testing"
)

func TestARefusedRequestIsLoggedAndCountedOnce(t *testing.T) {
	g := serve(t, nil, "--config", newConfig(t, obj{"up": child(t, "modern", obj{"isolation": "shared"})}, obj{
		"auth": obj{"apiKeys": obj{"alice": aliceKey}}, "rules": []obj{{"allow": obj{"tools": []string{"echo"}}}},
	}))
	alice := []string{"Authorization", "Bearer " + aliceKey}
	postCall(t, g.URL+"?key=planted", "up__echo", `{}`, "Authorization", "Bearer planted").Want(t, http.StatusUnauthorized)
	postCall(t, g.URL, "up__echo", `{}`, "Origin", "https://other.example").Want(t, http.StatusForbidden)
	postCall(t, g.URL+"/absent", "echo", `{}`, alice...).Want(t, http.StatusNotFound)
	postCall(t, g.URL, "up__stats", `{}`, alice...).Want(t, http.StatusForbidden) // a rule's denial is a call
	postCall(t, g.URL, "up__echo", `{}`, alice...).Want(t, http.StatusOK)

	admin, _ := g.Admin()
	fetch(t, admin+"/metrics", "").Want(t, http.StatusOK,
		`mayfly_http_refusals_total{http_response_status_code="401"} 1`,
		`mayfly_http_refusals_total{http_response_status_code="403"} 1`,
		`mayfly_http_refusals_total{http_response_status_code="404"} 1`)
	g.Stop()

	type refusal struct {
		Status         int
		Request, Error string
	}
	var got []refusal
	for line := range strings.Lines(g.Output.String()) {
		var r refusal
		if strings.Contains(line, `"msg":"refused"`) {
			must(t, json.Unmarshal([]byte(line), &r))
			got = append(got, r)
		}
	}
	want := []refusal{
		{401, "POST /mcp", "the API key is not known"},
		{403, "POST /mcp", `the Origin "https://other.example" may not call this server; add it to allowedOrigins`},
		{404, "POST /mcp/absent", `there is no server "absent"`},
	}
	if !slices.Equal(got, want) || strings.Contains(g.Output.String(), "planted") {
		t.Errorf("it logged:\n%s", g.Output.String())
	}
}

func TestCallingAToolOfADeadUpstreamSaysWhyItIsDown(t *testing.T) {
	g := serve(t, nil, "--config", newConfig(t, obj{"up": child(t, "modern", nil), "dead": obj{"command": "no-such-program"}}, nil))
	mayfly(t, nil, "call", "dead__echo", g.URL).Want(t, 1, `"dead" is down`, "no-such-program", "was not called")
	mayfly(t, nil, "call", "upp__echo", g.URL).Want(t, 1, "lists no tool", `Did you mean "up__echo"?`)
}
