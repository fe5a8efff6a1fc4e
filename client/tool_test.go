package client_test

import (
	"context"
	stdjson "encoding/json"
	"errors"
	"testing"

	"github.com/go-json-experiment/json"

	"github.com/mayfly/mayfly/client"
	"github.com/mayfly/mayfly/internal/scan"
	"github.com/mayfly/mayfly/mcp"
)

func TestArgumentsAreAnObjectWithExactDigits(t *testing.T) {
	for want, arguments := range map[string]any{
		`{}`:                        nil,
		`{"n":7960607143101464576}`: mcp.Raw("{\n\"n\": 7960607143101464576}"),
		`{"n":12.50}`:               map[string]any{"n": stdjson.Number("12.50")},
		`{"a":1,"b":2}`:             map[string]int{"b": 2, "a": 1},
	} {
		s := play(mcp.MethodCallTool, done)
		_, _ = client.New(s, nil).CallTool(t.Context(), "t", arguments)
		expect(t, "arguments", string(s.requests(mcp.MethodCallTool)[0].Arguments), want)
	}
	_, err := client.New(play(""), nil).CallTool(t.Context(), "t", []int{1})
	expectError(t, err, nil, "must encode as a JSON object")
}

func TestEveryShapeOfResultDecodesWhole(t *testing.T) {
	for _, result := range []string{
		done,
		`{"content":[]}`,
		`{"content":[{"type":"text","text":"a\n\ud83d"},{"type":"text","text":""}],"isError":true,"_meta":{"k":1}}`,
		`{"content":[{"type":"text","text":"a","annotations":{"priority":1}}],"structuredContent":[1]}`,
		`{"content":[{"type":"hologram","text":"a"}]}`,
		`{"content":[{"type":"image","data":"AAE=","mimeType":"image/png"}]}`,
		`{"content":[],"future":1}`,
	} {
		got, err := client.New(play(mcp.MethodCallTool, result), nil).CallTool(t.Context(), "t", nil)
		var want mcp.CallToolResult
		expect(t, "error", errors.Join(err, json.Unmarshal([]byte(result), &want, scan.Lenient)), nil)
		gotJSON, _ := json.Marshal(got, scan.Lenient)
		wantJSON, _ := json.Marshal(want, scan.Lenient)
		expect(t, "result", string(gotJSON), string(wantJSON))
	}
	_, err := client.New(play(mcp.MethodCallTool, `{"content":"text"}`), nil).CallTool(t.Context(), "t", nil)
	expectError(t, err, client.ErrInvalidResult, "content")
}

func TestCallRoundsNoIntegerInAnAny(t *testing.T) {
	c := client.New(play(mcp.MethodCallTool, `{"content":[],"structuredContent":{"id":7960607143101464577,"count":2}}`), nil)
	got, err := client.Call[map[string]any](t.Context(), c, "t", nil)
	if err != nil || got["id"] != int64(7960607143101464577) || got["count"] != 2.0 {
		t.Errorf("got %#v, %v", got, err)
	}
}

func TestCallForAStringLosesNoOutputThatComesWithoutText(t *testing.T) {
	got, err := client.Call[string](t.Context(), client.New(play(mcp.MethodCallTool, `{"content":[],"structuredContent":{"n":2}}`), nil), "t", nil)
	expect(t, "error", err, nil)
	expect(t, "output", got, `{"n":2}`)
}

func TestCallDecodesOutput(t *testing.T) {
	type sum struct {
		N int64 `json:"n"`
	}
	c := client.New(play(mcp.MethodCallTool,
		`{"content":[],"structuredContent":{"n":7960607143101464576}}`,
		`{"content":[{"type":"text","text":"{\"n\":2}"}]}`,
		done, done,
		`{"content":[{"type":"text","text":"no such city"}],"isError":true}`), nil)
	for _, want := range []int64{7960607143101464576, 2} {
		got, _ := client.Call[sum](t.Context(), c, "t", nil)
		expect(t, "n", got.N, want)
	}
	text, _ := client.Call[string](t.Context(), c, "t", nil)
	expect(t, "text", text, "done")
	_, err := client.Call[sum](t.Context(), c, "t", nil)
	expectError(t, err, nil, "does not fit")
	_, err = client.Call[sum](t.Context(), c, "t", nil)
	if failure, ok := errors.AsType[*client.ToolError](err); !ok || failure.Result.Text() != "no such city" {
		t.Errorf("error = %v", err)
	}
}

func TestOutputIsCheckedAgainstAListedSchema(t *testing.T) {
	listing := func(schema string) string {
		return `{"ttlMs":60000,"tools":[{"name":"t","outputSchema":` + schema + `}]}`
	}
	number := listing(`{"type":"object","properties":{"n":{"type":"number"}}}`)
	const text = `{"content":[],"structuredContent":{"n":"1"}}`
	for name, c := range map[string]struct {
		lists         []any
		result, fault string
	}{
		"fits":                    {[]any{number}, `{"content":[],"structuredContent":{"n":1}}`, ""},
		"breaks it":               {[]any{number}, text, "breaks its schema"},
		"is missing":              {[]any{number}, done, "structuredContent is missing"},
		"a tool error":            {[]any{number}, `{"content":[],"isError":true}`, ""},
		"the schema changed":      {[]any{number, listing(`{"type":"object"}`)}, text, ""},
		"the schema is elsewhere": {[]any{listing(`{"$ref":"urn:example:absent"}`)}, text, "never fetched"},
		"an unknown dialect":      {[]any{listing(`{"$schema":"urn:example:dialect"}`)}, text, "is not supported"},
	} {
		t.Run(name, func(t *testing.T) {
			cl := client.New(play(mcp.MethodListTools, c.lists...).and(mcp.MethodCallTool, c.result), nil)
			_, _ = cl.Tool(t.Context(), "t")
			res, err := cl.CallTool(t.Context(), "t", nil)
			if res == nil {
				t.Error("the result of a tool that ran was lost")
			}
			if c.fault == "" {
				expect(t, "error", err, nil)
			} else {
				expectError(t, err, client.ErrInvalidResult, c.fault)
			}
		})
	}
}

func plainCall(tb testing.TB) func() {
	var res mcp.Result
	_ = res.UnmarshalJSON([]byte(done))
	c := client.New(mcp.HandlerFunc(func(context.Context, *mcp.Request) (mcp.Result, error) { return res, nil }), nil)
	ctx, arguments := tb.Context(), &struct{ Text string }{"hello"}
	return func() {
		if _, err := c.CallTool(ctx, "echo", arguments); err != nil {
			tb.Fatal(err)
		}
	}
}

func TestAPlainCallAllocatesLittle(t *testing.T) {
	if n := testing.AllocsPerRun(1000, plainCall(t)); n > 12 { // 6 without the race detector
		t.Errorf("%v allocations", n)
	}
}

func BenchmarkPlainCall(b *testing.B) {
	b.ReportAllocs()
	for call := plainCall(b); b.Loop(); {
		call()
	}
}
