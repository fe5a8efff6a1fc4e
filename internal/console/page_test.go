package console_test

import (
	"context"
	"fmt"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/chromedp/chromedp"

	"github.com/mayfly/mayfly/internal/console"
	"github.com/mayfly/mayfly/internal/testkit"
	"github.com/mayfly/mayfly/mcp"
	"github.com/mayfly/mayfly/server"
	"github.com/mayfly/mayfly/telemetry"
)

type opener func(url string) tab

func TestPage(t *testing.T) {
	browser := startChromium(t)
	for name, test := range map[string]func(*testing.T, opener){
		"needs its link":         needsItsLink,
		"is live":                isLive,
		"keeps text as text":     keepsTextAsText,
		"searches 10,000 tools":  searchesManyTools,
		"builds a form":          buildsAForm,
		"puts questions":         putsQuestions,
		"drives a real server":   drivesARealServer,
		"stops a call":           stopsACall,
		"gets prompts and reads": getsPromptsAndReads,
		"shows a sample gateway": showsASampleGateway,
	} {
		t.Run(name, func(t *testing.T) { test(t, func(url string) tab { return open(browser, t, url) }) })
	}
}

func echo(_ context.Context, req *mcp.Request) (mcp.Result, error) {
	return textResult(string(req.Arguments))
}

func needsItsLink(t *testing.T, open opener) {
	c := start(t, console.Options{Handler: tools(echo), Endpoint: "http://127.0.0.1:7728/mcp"})
	b := open(c.url + "/#token=stale")
	b.sees("#locked", "Open the console by its link")
	b.shoot("locked")
	b.eval(fmt.Sprintf("location.href = %q", c.link))
	b.sees("#overview", "No servers are configured")
	b.shoot("empty")
	b.click("nav [data-view=connect]")
	b.do(chromedp.Reload())
	b.sees("#connect", "claude mcp add --transport http mayfly http://127.0.0.1:7728/mcp\n")
	if got := b.eval("location.href + document.cookie + document.body.textContent"); strings.Contains(got, c.token) || strings.Contains(got, "Authorization") {
		t.Errorf("the page holds the token, or asks for a credential: %s", got)
	}
}

func isLive(t *testing.T, open opener) {
	var feed telemetry.Feed
	var down atomic.Bool
	h := telemetry.Server(tools(echo), &telemetry.Options{Feed: &feed})
	b := open(start(t, console.Options{Handler: h, Feed: &feed, Upstreams: func() []console.Upstream {
		u := console.Upstream{Name: "files", Health: console.Up, Processes: []console.Process{{PID: 4711, Caller: "ci", Started: time.Now()}}}
		if down.Load() {
			u.Health, u.Reason, u.Stderr = console.Down, "exit status 1", []string{"\x1b[31mout of memory\x1b[0m"}
		}
		return []console.Upstream{u}
	}}).link)
	b.click(".upstream summary")
	b.sees(".inside", "4711\tci")
	down.Store(true)
	_, _ = h.ServeMCP(mcp.WithCaller(t.Context(), mcp.Caller{Subject: "ci"}), &mcp.Request{Method: mcp.MethodCallTool, Name: "read_file"})
	b.sees(".upstream", "exit status 1")
	b.sees(".stderr", "out of memory\x00") // still open, and without its colours
	b.sees("#calls", "read_file")
	b.sees("#charts", "ms")
	b.click("#only-failed")
	b.sees("#no-calls", "No calls")
	feed.Add(telemetry.Call{Ended: time.Now(), Outcome: telemetry.OutcomeError, Error: "disk full"})
	b.sees("#calls", "disk full")
}

func keepsTextAsText(t *testing.T, open opener) {
	const markup = `<i class=injected>x</i>`
	var feed telemetry.Feed
	feed.Add(telemetry.Call{Ended: time.Now(), Caller: markup, Server: markup, Name: markup, Error: markup})
	odd := tools(func(_ context.Context, req *mcp.Request) (mcp.Result, error) {
		if !req.IsRetry() {
			return result(`{"resultType":"input_required","inputRequests":{"q":{"method":"elicitation/create","params":{"mode":"url","message":"` + markup + `","url":"javascript:void(0)"}}}}`)
		}
		return result(`{"content":[{"type":"text","text":"` + markup + `"},{"type":"image","mimeType":"text/html","data":"PGk+"},null,7]}`)
	}, `{"name":"a","title":{"toString":1},"description":"`+markup+`","annotations":3,"inputSchema":{"properties":{
		"`+markup+`":{"enum":["`+markup+`"],"description":["odd"]},"__proto__":null,"loop":{"$ref":"#/properties/loop"},"tree":{"$ref":"#"}},"required":7}}`)
	b := open(start(t, console.Options{Handler: odd, Feed: &feed, Endpoint: markup, Upstreams: func() []console.Upstream {
		return []console.Upstream{{Name: markup, Era: markup, Health: markup, Reason: markup, Stderr: []string{markup}}}
	}}).link)
	b.sees("#upstreams", markup)
	b.sees("#calls", markup)
	b.choose("a")
	b.sees(".try", markup)
	b.click(".try .primary")
	b.sees(".question", "not a web address")
	links := b.eval("document.querySelectorAll('a').length")
	b.click(".question [value=decline]")
	b.sees(".outcome .code", markup)
	if found := b.eval("document.querySelectorAll('.injected, .outcome img').length"); found != "0" || links != "0" {
		t.Errorf("%s elements and %s links were made from the server's text", found, links)
	}
}

func searchesManyTools(t *testing.T, open opener) {
	var many []string
	for i := range 10_000 {
		many = append(many, tool(fmt.Sprintf("big__tool_%d", i), fmt.Sprintf("Serves Region %d.", i%4), "{}"))
	}
	b := open(start(t, console.Options{Handler: tools(echo, many...)}).link)
	const rows = "document.querySelectorAll('.item').length + ' rows'"
	b.click("nav [data-view=catalogue]")
	b.sees("#lists", "10,000")
	b.until(rows, "100 rows")
	b.click("#more")
	b.until(rows, "200 rows")
	b.write("#search", "region _9999")
	b.until(rows, "1 rows")
	b.sees("#items", "big__tool_9999")
}

func buildsAForm(t *testing.T, open opener) {
	b := open(start(t, console.Options{Handler: tools(echo, tool("order", "Place an order.", `{"type":"object","required":["id","note"],
		"$defs":{"item":{"type":"object","required":["sku"],"properties":{"sku":{"type":"string"},"price":{"type":"number"}}}},
		"properties":{
			"id":{"type":"integer"}, "note":{"anyOf":[{"type":"string"},{"type":"null"}]}, "unused":{"type":"string","default":"d"},
			"speed":{"enum":["slow","fast"]}, "gift":{"type":"boolean"}, "tags":{"type":"array","items":{"enum":["a","b"]}},
			"items":{"type":"array","items":{"$ref":"#/$defs/item"}}, "spare":{"allOf":[{"$ref":"#/$defs/item"}]}, "extra":{}}}`))}).link)
	b.choose("order")
	for _, field := range [][2]string{{"id", "7960607143101464576"}, {"note", "hé"}, {"speed", "f"}, {"gift", "N"}, {"extra", "[1"}} {
		b.write("[name="+field[0]+"]", field[1])
	}
	b.click(".choices label:last-child")
	b.click(".elements > button")
	b.write(".element [name=sku]", "x1")
	b.write(".element [name=price]", "2.5")
	b.click(".try .primary")
	b.sees(".outcome .notice", "extra: ")
	b.write("[name=extra]", "]")
	b.click(".try .primary")
	b.sees(".outcome", `{"id":7960607143101464576,"note":"hé","speed":"fast","gift":false,"tags":["b"],"items":[{"sku":"x1","price":2.5}],"extra":[1]}`)
	b.shoot("form")
	b.click(".try [value=json]")
	b.eval(`document.querySelector('.try .json').value = document.querySelector('.try .json').value.replace('fast', 'typed')`)
	b.click(".try .primary")
	b.sees(".outcome", `{"id":7960607143101464576,"note":"hé","speed":"typed"`)
}

func putsQuestions(t *testing.T, open opener) {
	var first atomic.Value
	b := open(start(t, console.Options{Handler: tools(func(_ context.Context, req *mcp.Request) (mcp.Result, error) {
		switch req.RequestState {
		case "":
			return result(`{"resultType":"input_required","requestState":"one"}`)
		case "one":
			return result(`{"resultType":"input_required","requestState":"two","inputRequests":{"who":{"method":"elicitation/create","params":{"message":"Who signs?",
				"requestedSchema":{"type":"object","properties":{"name":{"type":"string"},"copies":{"type":"integer","default":2},"size":{"oneOf":[{"const":"l","title":"Large"}],"default":"l"}}}}}}}`)
		case "two":
			first.Store(string(req.InputResponses.Raw()))
			return result(`{"resultType":"input_required","requestState":"three","inputRequests":{"pay":{"method":"elicitation/create","params":{"mode":"url","message":"Pay first.","url":"https://pay.example/a?order=7"}}}}`)
		}
		return textResult(fmt.Sprint(first.Load(), string(req.InputResponses.Raw())))
	}, tool("sign", "", "{}"))}).link)
	b.choose("sign")
	b.click(".try .primary")
	b.sees(".question", "Who signs?")
	b.write(".question [name=name]", "ci")
	b.click(".question [value=accept]")
	b.sees(".question", "Open pay.example in a new tab")
	b.until("document.querySelector('.question a').href", "https://pay.example/a?order=7")
	b.shoot("link")
	b.click(".question [value=accept]")
	b.sees(".outcome", `{"who":{"action":"accept","content":{"name":"ci","copies":2,"size":"l"}}}{"pay":{"action":"accept"}}`)
}

// A real server accepts an answer only with its sealed state, the same caller and the same arguments.
func drivesARealServer(t *testing.T, open opener) {
	type prune struct {
		Repo string `json:"repo"`
	}
	type confirm struct {
		Sure bool `json:"sure"`
	}
	s := server.New("git", "1.0.0", nil)
	server.Tool(s, "prune", "Delete merged branches.", func(ctx context.Context, in prune) (string, error) {
		answer, err := server.Ask[confirm](ctx, "confirm", "Prune "+in.Repo+"?")
		return fmt.Sprint("sure: ", answer.Sure), err
	})
	var feed telemetry.Feed
	b := open(start(t, console.Options{Handler: telemetry.Server(s, &telemetry.Options{Feed: &feed}), Feed: &feed}).link)
	b.choose("prune")
	b.write("[name=repo]", "mayfly")
	b.click(".try .primary")
	b.sees(".question", "Prune mayfly?")
	b.write("[name=sure]", "Y")
	b.click(".question [value=accept]")
	b.sees(".outcome", "sure: true")
	b.click("nav [data-view=overview]")
	b.sees("#calls", "prune\tmayfly-console\tinput required")
}

func stopsACall(t *testing.T, open opener) {
	var stopped atomic.Bool
	b := open(start(t, console.Options{Handler: tools(func(ctx context.Context, req *mcp.Request) (mcp.Result, error) {
		if stopped.Load() {
			return textResult("the first was cancelled")
		}
		n, _ := mcp.NewNotification(mcp.NotifyProgress, mcp.Progress{Progress: 1, Total: 2, Message: "half way"})
		_ = req.Notify(n)
		<-ctx.Done()
		stopped.Store(true)
		return mcp.Result{}, ctx.Err()
	}, tool("slow", "", "{}"))}).link)
	b.choose("slow")
	b.click(".try .primary")
	b.sees(".running", "half way")
	b.click(".try .actions .plain")
	b.sees(".outcome", "Stopped.")
	testkit.Eventually(t, "the tool is cancelled", stopped.Load)
	b.click(".try .primary")
	b.sees(".outcome", "the first was cancelled")
}

func getsPromptsAndReads(t *testing.T, open opener) {
	b := open(start(t, console.Options{Handler: raw{
		lists: map[string][]string{
			"prompts":           {`{"name":"review","arguments":[{"name":"file","required":true}]}`},
			"resourceTemplates": {`{"name":"pictures","uriTemplate":"pic://{id}"}`},
		},
		call: func(_ context.Context, req *mcp.Request) (mcp.Result, error) {
			if req.Method == mcp.MethodGetPrompt {
				return result(`{"messages":[{"role":"user","content":{"type":"text","text":` + string(mcp.Quote(string(req.Arguments))) + `}}]}`)
			}
			return result(`{"contents":[{"uri":"` + req.Name + `","mimeType":"image/gif","blob":"R0lGODlhAQABAAAAACH5BAEKAAEALAAAAAABAAEAAAICTAEAOw=="}]}`)
		},
	}}).link)
	b.click("nav [data-view=catalogue]")
	b.click("#lists [value=prompts]")
	b.click(".item[value=review]")
	b.write("[name=file]", "main.go")
	b.click(".try .primary")
	b.sees(".outcome", `{"file":"main.go"}`)
	b.click("#lists [value=resourceTemplates]")
	b.click(".item[value^=pic]")
	b.write("[name=uri]", "pic://1")
	b.click(".try .primary")
	b.sees(".outcome", "pic://1")
	b.until("document.querySelector('.picture').naturalWidth", "1")
}
