package server_test

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/mayfly/mayfly/mcp"
	"github.com/mayfly/mayfly/server"
)

type name struct {
	Name string `json:"name" minLength:"1"`
}

func askName(ctx context.Context, _ none) (string, error) {
	answer, err := server.Ask[name](ctx, "name", "Who?")
	return answer.Name, err
}

const ada = `{"name":{"action":"accept","content":{"name":"Ada"}}}`

// withTool returns a server whose one tool is "t", and a call of it.
func withTool(fn func(context.Context, none) (string, error)) (*server.Server, *mcp.Request) {
	s := server.New("test", "1", nil)
	server.Tool(s, "t", "", fn)
	return s, toolCall("t", "")
}

func TestAQuestionIsARound(t *testing.T) {
	s, req := withTool(askName)
	asked := wantAsked(t, serve(t, s, req), "name")
	var round mcp.InputRequired
	var form mcp.ElicitParams
	if err := errors.Join(asked.Decode(&round), round.InputRequests["name"].Params.Decode(&form)); err != nil ||
		form.Message != "Who?" || !strings.Contains(string(form.Schema), `"minLength":1`) {
		t.Errorf("got %s, %v", asked.AppendJSON(nil), err)
	}
	wantText(t, serve(t, s, retry(req, asked, ada)), "Ada")
	wantText(t, serve(t, s, retry(req, asked, `{"other":7,`+ada[1:])), "Ada")
	wantAsked(t, serve(t, s, retry(req, asked, `{}`)), "name")
	for action, want := range map[string]error{"decline": server.ErrDeclined, "cancel": server.ErrDismissed} {
		if got := toolError(t, serve(t, s, retry(req, asked, `{"name":{"action":"`+action+`","content":{"name":"Ada"}}}`))); got != want.Error() {
			t.Errorf("%s: %s", action, got)
		}
	}
}

func TestAnAnswerToAQuestionThatWasNeverPutIsIgnored(t *testing.T) {
	s, req := withTool(func(ctx context.Context, in none) (string, error) {
		if _, err := askName(ctx, in); err != nil {
			return "", err
		}
		return "deleted", server.AskURL(ctx, "later", "Sign this.", "https://example.com/sign")
	})
	asked := wantAsked(t, serve(t, s, retry(req, mcp.Result{}, ada)), "name")
	asked = wantAsked(t, serve(t, s, retry(req, asked, `{"later":{"action":"accept"},`+ada[1:])), "later")
	wantText(t, serve(t, s, retry(req, asked, `{"later":{"action":"accept"}}`)), "deleted")
}

func TestAnEarlierAnswerCannotBeReplaced(t *testing.T) {
	s, req := withTool(func(ctx context.Context, in none) (string, error) {
		who, err := askName(ctx, in)
		if err != nil {
			return "", err
		}
		return who, server.AskURL(ctx, "later", "Sign this.", "https://example.com/sign")
	})
	asked := serve(t, s, retry(req, serve(t, s, req), ada))
	wantText(t, serve(t, s, retry(req, asked, `{"later":{"action":"accept"},`+strings.Replace(ada[1:], "Ada", "Eve", 1))), "Ada")
}

func TestAnAnswerCountsOnlyForTheQuestionThatWasSeen(t *testing.T) {
	message, otherForm := "Delete 2 files?", false
	s, req := withTool(func(ctx context.Context, _ none) (string, error) {
		if otherForm {
			_, err := server.Ask[struct {
				Name string `json:"name"`
			}](ctx, "name", message)
			return "deleted", err
		}
		_, err := server.Ask[name](ctx, "name", message)
		return "deleted", err
	})
	asked := serve(t, s, req)
	message = "Delete 2000 files?"
	asked = wantAsked(t, serve(t, s, retry(req, asked, ada)), "name")
	otherForm = true
	asked = wantAsked(t, serve(t, s, retry(req, asked, ada)), "name")
	wantText(t, serve(t, s, retry(req, asked, ada)), "deleted")
}

func TestAnInvalidAnswerIsRefusedAndCanBeCorrected(t *testing.T) {
	s, req := withTool(func(ctx context.Context, in none) (string, error) {
		who, _ := askName(ctx, in)
		return who, nil
	})
	asked := serve(t, s, req)
	for answer, says := range map[string]string{
		`12`:                  "not a JSON object",
		`{"action":"maybe"}`:  `"action"`,
		`{"action":"accept"}`: `"name"`,
		`{"action":"accept","content":{"name":""}}`: `"name"`,
	} {
		wantRefusal(t, "", s, retry(req, asked, `{"name":`+answer+`}`), mcp.CodeInvalidParams, says)
	}
	wantText(t, serve(t, s, retry(req, asked, ada)), "Ada")
}

func TestSeveralQuestionsShareARound(t *testing.T) {
	s, req := withTool(func(ctx context.Context, in none) (string, error) {
		var who string
		var reply mcp.CreateMessageResult
		var roots []mcp.Root
		var errs [3]error
		var all sync.WaitGroup
		all.Go(func() { who, errs[0] = askName(ctx, in) })
		all.Go(func() { reply, errs[1] = server.Sample(ctx, "model", mcp.CreateMessageParams{MaxTokens: 5}) })
		all.Go(func() { roots, errs[2] = server.Roots(ctx, "roots") })
		all.Wait()
		if err := errors.Join(errs[:]...); err != nil {
			return "", err
		}
		return fmt.Sprint(who, " ", reply.Content[0].Text, " ", roots[0].URI), nil
	})
	asked := wantAsked(t, serve(t, s, req), "model name roots")
	asked = wantAsked(t, serve(t, s, retry(req, asked, ada)), "model roots")
	wantRefusal(t, "", s, retry(req, asked, `{"roots":{}}`), mcp.CodeInvalidParams, `"roots" is missing`)
	wantText(t, serve(t, s, retry(req, asked, `{"roots":{"roots":[{"uri":"file:///a"}]},
		"model":{"role":"assistant","model":"m","content":{"type":"text","text":"hi"}}}`)), "Ada hi file:///a")
}

func TestASwallowedErrorCompletesNothing(t *testing.T) {
	deleted := 0
	s, req := withTool(func(ctx context.Context, in none) (string, error) {
		_, _ = askName(ctx, in)
		_, _ = server.Once(ctx, "delete", func() (bool, error) { deleted++; return true, nil })
		return "deleted", nil
	})
	wantAsked(t, serve(t, s, req), "name")
	req.Meta.Capabilities = mcp.ClientCapabilities{}
	wantRefusal(t, "", s, req, mcp.CodeMissingCapability, "elicitation")
	if deleted != 0 {
		t.Errorf("the step ran %d times without an answer", deleted)
	}
}

func TestAClientIsAskedOnlyInTheModesThatItHas(t *testing.T) {
	s, req := withTool(func(ctx context.Context, in none) (string, error) {
		if server.CanAsk(ctx) {
			return "", server.AskURL(ctx, "pay", "Pay here.", "https://example.com/pay")
		}
		return "stranger", nil
	})
	req.Meta.Capabilities = mcp.ClientCapabilities{Elicitation: &mcp.ElicitationCapability{}}
	wantRefusal(t, "", s, req, mcp.CodeMissingCapability, `"url"`)
	req.Meta.Capabilities = mcp.ClientCapabilities{}
	wantText(t, serve(t, s, req), "stranger")
}

func TestAQuestionThatCannotWorkFailsTheCall(t *testing.T) {
	for says, ask := range map[string]func(context.Context){
		"two different questions": func(ctx context.Context) {
			_, _ = server.Ask[name](ctx, "q", "First?")
			_, _ = server.Ask[name](ctx, "q", "Second?")
		},
		"nner":     func(ctx context.Context) { _, _ = server.Ask[struct{ Inner name }](ctx, "q", "Nested?") },
		"absolute": func(ctx context.Context) { _ = server.AskURL(ctx, "q", "Go.", "/relative") },
	} {
		s, req := withTool(func(ctx context.Context, _ none) (string, error) { ask(ctx); return "done", nil })
		wantRefusal(t, "", s, req, mcp.CodeInternal, says)
	}
}

func TestPromptsAndResourcesAskToo(t *testing.T) {
	s := server.New("test", "1", nil)
	server.Prompt(s, "p", "", askName)
	server.Resource(s, mcp.Resource{URI: "test://r"}, func(ctx context.Context) (*mcp.ReadResourceResult, error) {
		who, err := askName(ctx, none{})
		return &mcp.ReadResourceResult{Contents: []mcp.ResourceContents{{Text: who}}, CacheHint: mcp.CacheHint{TTLMs: 9, Scope: mcp.CachePublic}}, err
	})
	for req, want := range map[*mcp.Request]string{
		request(mcp.MethodGetPrompt, "p", ""):           `{"messages":[{"role":"user","content":{"type":"text","text":"Ada"}}]}`,
		request(mcp.MethodReadResource, "test://r", ""): `{"contents":[{"uri":"test://r","text":"Ada"}],"ttlMs":0,"cacheScope":"private"}`,
	} {
		asked := wantAsked(t, serve(t, s, req), "name")
		wantMembers(t, serve(t, s, retry(req, asked, ada)), want)
		wantRefusal(t, "", s, retry(req, asked, `{"name":{"action":"decline"}}`), mcp.CodeInvalidParams, "declined")
	}
}

func TestOnceRunsAStepOnceAndGivesEveryRunTheSameValue(t *testing.T) {
	type found struct {
		ID    int64
		Took  time.Duration
		Empty []int
		Nil   []int
		Any   any
	}
	var runs int
	var seen [2][4]found
	round := 0
	s, req := withTool(func(ctx context.Context, in none) (string, error) {
		var all sync.WaitGroup
		for i := range seen[round] {
			all.Go(func() {
				seen[round][i], _ = server.Once(ctx, "find", func() (found, error) {
					runs++
					return found{ID: 7960607143101464577, Took: time.Second, Empty: []int{}, Any: int64(7960607143101464577)}, nil
				})
			})
		}
		all.Wait()
		round++
		return askName(ctx, in)
	})
	wantText(t, serve(t, s, retry(req, serve(t, s, req), ada)), "Ada")
	for _, got := range append(seen[0][:], seen[1][:]...) {
		if runs != 1 || got.ID != 7960607143101464577 || got.Took != time.Second || got.Empty == nil || got.Nil != nil || got.Any != got.ID {
			t.Fatalf("after %d runs: %#v", runs, got)
		}
	}
}

func TestOnceKeepsNoError(t *testing.T) {
	tries := 0
	s, req := withTool(func(ctx context.Context, _ none) (out string, err error) {
		for range 3 {
			out, err = server.Once(ctx, "flaky", func() (string, error) {
				if tries++; tries == 1 {
					return "", errors.New("not yet")
				}
				return fmt.Sprint("try ", tries), nil
			})
		}
		return out, err
	})
	wantText(t, serve(t, s, req), "try 2")
}

func TestAValueThatCannotTravelFailsTheCall(t *testing.T) {
	s, req := withTool(func(ctx context.Context, _ none) (string, error) {
		_, _ = server.Once(ctx, "channel", func() (chan int, error) { return make(chan int), nil })
		return "done", nil
	})
	wantRefusal(t, "", s, req, mcp.CodeInternal, `"channel"`)
	s, req = withTool(func(ctx context.Context, in none) (string, error) {
		_, _ = server.Once(ctx, "large", func() (string, error) { return strings.Repeat("x", 5<<20), nil })
		return askName(ctx, in)
	})
	wantRefusal(t, "", s, req, mcp.CodeInternal, "the limit is 4194304")
}
