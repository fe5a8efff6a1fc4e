package client_test

import (
	"context"
	"errors"
	"testing"
	"testing/synctest"
	"time"

	"github.com/mayfly/mayfly/client"
	"github.com/mayfly/mayfly/mcp"
)

func accept(content string) func(context.Context, mcp.ElicitParams) (mcp.ElicitResult, error) {
	return func(context.Context, mcp.ElicitParams) (mcp.ElicitResult, error) {
		return mcp.ElicitResult{Action: mcp.ElicitAccept, Content: mcp.Raw(content)}, nil
	}
}

func consent(context.Context, mcp.ElicitParams) (mcp.ElicitAction, error) {
	return mcp.ElicitAccept, nil
}

func noRoots(context.Context) ([]mcp.Root, error) { return nil, nil }

func sample(context.Context, mcp.CreateMessageParams) (mcp.CreateMessageResult, error) {
	return mcp.CreateMessageResult{Model: "m", SamplingMessage: mcp.SamplingMessage{Role: mcp.RoleAssistant, Content: mcp.Blocks{mcp.Text("hi")}}}, nil
}

const form = `{"method":"elicitation/create","params":{"message":"Who?","requestedSchema":
	{"type":"object","properties":{"name":{"type":"string"},"age":{"type":"integer","default":30}},"required":["name"]}}}`

func asking(questions, state string) string {
	return `{"resultType":"input_required","inputRequests":{` + questions + `},"requestState":"` + state + `"}`
}

func TestEachRoundCarriesItsOwnAnswersAndState(t *testing.T) {
	s := play(mcp.MethodGetPrompt,
		asking(`"who":`+form+`,"where":{"method":"roots/list"}`, "one"),
		asking(`"say":{"method":"sampling/createMessage","params":{"messages":[],"maxTokens":1}},
			"pay":{"method":"elicitation/create","params":{"mode":"url","url":"https://pay.example/1"}}`, ""),
		`{"messages":[]}`)
	c := client.New(s, &client.Options{Form: accept(`{"name":"Ann"}`), URL: consent, Sample: sample, Roots: noRoots})
	if _, err := c.Prompt(t.Context(), "p", map[string]string{"a": "b"}); err != nil {
		t.Fatal(err)
	}
	var rounds []string
	for _, req := range s.requests(mcp.MethodGetPrompt) {
		rounds = append(rounds, string(req.Arguments)+req.RequestState+string(req.InputResponses.Raw()))
	}
	expect(t, "rounds", rounds, []string{
		`{"a":"b"}{}`,
		`{"a":"b"}one{"who":{"action":"accept","content":{"name":"Ann","age":30}},"where":{"roots":[]}}`,
		`{"a":"b"}{"say":{"role":"assistant","content":{"type":"text","text":"hi"},"model":"m"},"pay":{"action":"accept"}}`,
	})
}

func TestADeclinedFormSendsNoValues(t *testing.T) {
	s := play(mcp.MethodCallTool, asking(`"who":`+form, "s"), done)
	_, _ = client.New(s, &client.Options{Form: func(context.Context, mcp.ElicitParams) (mcp.ElicitResult, error) {
		return mcp.ElicitResult{Action: mcp.ElicitDecline, Content: mcp.Raw(`{"name":"Ann"}`)}, nil
	}}).CallTool(t.Context(), "t", nil)
	expect(t, "answer", string(s.requests(mcp.MethodCallTool)[1].InputResponses.Get("who")), `{"action":"decline"}`)
}

func TestACallEndsAtAQuestionThatCannotBeAnswered(t *testing.T) {
	failing := func(context.Context, mcp.ElicitParams) (mcp.ElicitResult, error) {
		return mcp.ElicitResult{}, errors.New("the window was closed")
	}
	undecided := func(context.Context, mcp.ElicitParams) (mcp.ElicitResult, error) { return mcp.ElicitResult{}, nil }
	for fault, c := range map[string]struct {
		result string
		opts   client.Options
	}{
		"elicitation":           {asking(`"q":`+form, ""), client.Options{}},
		"roots":                 {asking(`"q":`+form+`,"r":{"method":"roots/list"}`, ""), client.Options{Form: failing}},
		"the window was closed": {asking(`"q":`+form, ""), client.Options{Form: failing}},
		"action must be":        {asking(`"q":`+form, ""), client.Options{Form: undecided}},
		"does not fit the form": {asking(`"q":`+form, ""), client.Options{Form: accept(`{"name":1}`)}},
		"not an http or https":  {asking(`"q":{"method":"elicitation/create","params":{"mode":"url","url":"javascript:x()"}}`, ""), client.Options{URL: consent}},
		"unknown mode":          {asking(`"q":{"method":"elicitation/create","params":{"mode":"voice"}}`, ""), client.Options{Form: failing}},
		"is not supported":      {asking(`"q":{"method":"elicitation/create","params":{"requestedSchema":{"$schema":"urn:example:dialect"}}}`, ""), client.Options{Form: failing}},
		"has no result":         {asking(`"q":{"method":"sampling/createMessage","params":{"messages":[{"role":"assistant","content":{"type":"tool_use","id":"a"}}]}}`, ""), client.Options{Sample: sample}},
		"not a question":        {asking(`"q":{"method":"ping"}`, ""), client.Options{}},
		"neither questions nor": {asking("", ""), client.Options{}},
	} {
		s := play(mcp.MethodCallTool, c.result, done)
		_, err := client.New(s, &c.opts).CallTool(t.Context(), "t", nil)
		expectError(t, err, nil, fault)
		expect(t, fault+": requests", len(s.requests(mcp.MethodCallTool)), 1)
	}
}

func TestARootIsAFileURIThatDoesNotClimb(t *testing.T) {
	for uri, valid := range map[string]bool{"file:///srv/a..b": true, "/srv": false, "https://a.example/": false, "file:///srv/%2e%2e/etc": false} {
		_, err := client.New(play(mcp.MethodCallTool, asking(`"r":{"method":"roots/list"}`, ""), done), &client.Options{
			Roots: func(context.Context) ([]mcp.Root, error) { return []mcp.Root{{URI: uri}}, nil },
		}).CallTool(t.Context(), "t", nil)
		expect(t, uri+" is sent", err == nil, valid)
	}
}

func TestRoundsAreLimitedAndThoseWithoutQuestionsPaced(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s, start := play(mcp.MethodCallTool, asking("", "wait")), time.Now()
		_, err := client.New(s, &client.Options{MaxRounds: 5}).CallTool(t.Context(), "t", nil)
		expectError(t, err, client.ErrTooManyRounds, "5 rounds")
		expect(t, "requests", len(s.requests(mcp.MethodCallTool)), 6)
		if took := time.Since(start); took < time.Second {
			t.Errorf("took only %v", took)
		}
	})
}
