package console_test

import (
	"context"
	"math"
	"math/rand/v2"
	"testing"
	"time"

	"github.com/chromedp/chromedp"

	"github.com/mayfly/mayfly/internal/console"
	"github.com/mayfly/mayfly/mcp"
	"github.com/mayfly/mayfly/telemetry"
)

// showsASampleGateway walks through every view with made-up servers and
// traffic. Its overview is docs/console.png.
func showsASampleGateway(t *testing.T, open opener) {
	b := open(start(t, console.Options{
		Handler: sampleTools(), Upstreams: sampleUpstreams, Feed: sampleTraffic(),
		Endpoint: "https://mcp.example.com/mcp", Authenticated: true,
	}).link)
	b.sees("#upstream-summary", "5 servers, 1 down")
	b.click(".upstream:nth-child(2) summary")
	b.sees("#calls", "did not answer")
	b.eval("document.activeElement.blur()")
	b.do(chromedp.MouseEvent("mouseMoved", 0, 0))
	b.shoot("overview")

	b.choose("tracker__close_issue")
	b.write("[name=number]", "482")
	b.click(".try .primary")
	b.sees(".question", "Close it anyway?")
	b.shoot("question")
	b.write(".question select", "Y")
	b.click(".question [value=accept]")
	b.sees(".outcome", "Closed issue 482")
	b.shoot("result")

	b.click("nav [data-view=connect]")
	b.sees("#connect", `"Authorization": "Bearer ${env:MAYFLY_TOKEN}"`)
	b.shoot("connect")
	b.click("#connect [value=oauth]")
	b.sees("#connect", "mayfly login https://mcp.example.com/mcp")

	b.do(chromedp.EmulateViewport(420, 900))
	b.click("nav [data-view=overview]")
	b.shoot("narrow")
}

func sampleUpstreams() []console.Upstream {
	ago := func(minutes time.Duration) time.Time { return time.Now().Add(-minutes * time.Minute) }
	return []console.Upstream{
		{Name: "files", Transport: "stdio", Era: "legacy", ProtocolVersion: "2025-11-25", Health: console.Up, Tools: 14, Processes: []console.Process{{PID: 41207, Started: ago(312)}}},
		{
			Name: "memory", Transport: "stdio", Era: "legacy", ProtocolVersion: "2025-06-18", Health: console.Up, Tools: 9, Restarts: 1,
			Processes: []console.Process{{PID: 41388, Caller: "support-bot", Started: ago(204)}, {PID: 43920, Caller: "ci", Started: ago(17)}},
			Stderr:    []string{"loaded 1,204 entities in 38 ms"},
		},
		{Name: "tracker", Transport: "http", Era: "modern", ProtocolVersion: mcp.Version, Health: console.Up, Tools: 23},
		{Name: "warehouse", Transport: "http", Era: "legacy", ProtocolVersion: "2025-03-26", Health: console.Down, Reason: "dial tcp 192.0.2.17:8080: connection refused", Tools: 6},
		{Name: "time", Transport: "stdio", Era: "legacy", ProtocolVersion: "2025-11-25", Health: console.Idle, Tools: 2},
	}
}

func sampleTraffic() *telemetry.Feed {
	feed, random, now := new(telemetry.Feed), rand.New(rand.NewPCG(7, 28)), time.Now()
	usual := []telemetry.Call{
		{Server: "files", Name: "read_text_file", Duration: 3 * time.Millisecond},
		{Server: "memory", Name: "search_nodes", Duration: 8 * time.Millisecond},
		{Server: "tracker", Name: "list_issues", Duration: 60 * time.Millisecond},
		{Server: "files", Name: "search_files", Duration: 21 * time.Millisecond},
		{Server: "memory", Name: "add_observations", Duration: 11 * time.Millisecond},
	}
	failure := telemetry.Call{
		Server: "warehouse", Name: "run_query", Duration: 700 * time.Microsecond,
		Outcome: telemetry.OutcomeError, Code: mcp.CodeUnavailable, Error: "warehouse did not answer",
	}
	add := func(c telemetry.Call, secondsAgo float64) {
		c.Ended, c.Method = now.Add(-time.Duration(secondsAgo*float64(time.Second))), mcp.MethodCallTool
		c.Caller = []string{"ci", "support-bot", "docs-agent"}[random.IntN(3)]
		c.Duration = time.Duration(float64(c.Duration) * math.Exp(random.NormFloat64()/4))
		if c.Outcome == "" {
			c.Outcome = telemetry.OutcomeOK
		}
		for i := range c.TraceID {
			c.TraceID[i] = byte(random.Uint32())
		}
		feed.Add(c)
	}
	for ago := 310.0; ago > 0; ago -= random.ExpFloat64() / (52 - ago/14 + 9*math.Sin(ago/19)) {
		if chance := random.Float64(); chance < 0.002 || ago < 70 && chance < 0.025 {
			add(failure, ago)
		} else {
			add(usual[random.IntN(len(usual))], ago)
		}
	}
	asking := telemetry.Call{Server: "tracker", Name: "close_issue", Duration: 44 * time.Millisecond, Outcome: telemetry.OutcomeInputRequired}
	missing := usual[0]
	missing.Outcome = telemetry.OutcomeToolError
	for _, c := range []telemetry.Call{usual[2], usual[0], missing, usual[4], usual[3], failure, usual[0], asking, usual[1], usual[2]} {
		add(c, 0)
	}
	return feed
}

func sampleTools() raw {
	return tools(func(_ context.Context, req *mcp.Request) (mcp.Result, error) {
		if req.IsRetry() {
			return result(`{"content":[{"type":"text","text":"Closed issue 482 as completed."}],"structuredContent":{"number":482,"state":"closed"}}`)
		}
		return result(`{"resultType":"input_required","inputRequests":{"sure":{"method":"elicitation/create","params":{"message":"Issue 482 has two open subtasks. Close it anyway?",
			"requestedSchema":{"type":"object","required":["close"],"properties":{"close":{"type":"boolean","title":"Close the issue"}}}}}}}`)
	},
		tool("files__read_text_file", "Read a file as text.", "{}"),
		tool("files__search_files", "Find files whose names match a pattern.", "{}"),
		tool("memory__search_nodes", "Search the knowledge graph by name, type or observation.", "{}"),
		tool("time__convert_time", "Convert a time between zones.", "{}"),
		`{"name":"tracker__close_issue","description":"Close an issue, and tell those who follow it.","annotations":{"destructiveHint":true,"idempotentHint":true},
			"inputSchema":{"type":"object","required":["number"],"properties":{
				"number":{"type":"integer","description":"The issue's number."},"reason":{"type":"string","enum":["completed","duplicate"],"default":"completed"}}}}`,
		tool("tracker__list_issues", "List a project's issues, newest first.", "{}"),
		tool("warehouse__run_query", "Run a read-only SQL query.", "{}"),
	)
}
