package main

import (
	"errors"
	"fmt"
	"reflect"
	"strings"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/mayfly/mayfly/bench/internal/fixture"
)

// params are the members that any request here has.
type params struct {
	Name           string         `json:"name,omitzero"`
	URI            string         `json:"uri,omitzero"`
	TaskID         string         `json:"taskId,omitzero"`
	Cursor         string         `json:"cursor,omitzero"`
	Arguments      any            `json:"arguments,omitzero"`
	InputResponses jsontext.Value `json:"inputResponses,omitzero"`
	RequestState   string         `json:"requestState,omitzero"`
	Notifications  jsontext.Value `json:"notifications,omitzero"`
	Meta           jsontext.Value `json:"_meta,omitzero"`
}

// A result has the members that any check reads.
type result struct {
	ResultType        string                    `json:"resultType"`
	IsError           bool                      `json:"isError"`
	Content           []block                   `json:"content"`
	StructuredContent fixture.Quote             `json:"structuredContent"`
	Contents          []block                   `json:"contents"`
	Tools             []listedTool              `json:"tools"`
	NextCursor        string                    `json:"nextCursor"`
	InputRequests     map[string]jsontext.Value `json:"inputRequests"`
	RequestState      string                    `json:"requestState"`
	TaskID            string                    `json:"taskId"`
	Status            string                    `json:"status"`
	Result            *result                   `json:"result"`
}

type block struct {
	Type string `json:"type"`
	URI  string `json:"uri"`
	Text string `json:"text"`
}

type listedTool struct {
	Name        string `json:"name"`
	Description string `json:"description"`
	InputSchema struct {
		Properties map[string]jsontext.Value `json:"properties"`
	} `json:"inputSchema"`
}

// text returns the one block of a tool's successful result.
func (r *result) text() (string, error) {
	if r == nil || r.IsError || len(r.Content) != 1 || r.Content[0].Type != "text" {
		return "", errors.New("want one block of text from a tool that succeeded")
	}
	return r.Content[0].Text, nil
}

func wantText(want string) check {
	return func(r *result) (*call, error) {
		got, err := r.text()
		if err == nil && got != want {
			err = fmt.Errorf("want the text %.40q, of %d bytes", want, len(want))
		}
		return nil, err
	}
}

func callTool(tool, text string, want check) *call {
	return &call{method: "tools/call", params: params{Name: tool, Arguments: fixture.Echo{Text: text}}, want: want}
}

func echo(tool, text string) *call { return callTool(tool, text, wantText(text)) }

func quote(items int) *call {
	order := fixture.Order{Customer: "Example Trading Ltd"}
	total := 0.0
	for i := range items {
		item := fixture.Item{SKU: fmt.Sprintf("SKU-%05d", 1000+37*i), Qty: 1 + i%7, Price: 4.25 + 1.5*float64(i%50)} // exact in binary
		order.Items, total = append(order.Items, item), total+float64(item.Qty)*item.Price
	}
	want := fixture.Quote{Customer: order.Customer, Items: order.Items, Total: total}
	return &call{method: "tools/call", params: params{Name: "quote", Arguments: order}, want: func(r *result) (*call, error) {
		text, err := r.text()
		if err != nil {
			return nil, err
		}
		var spelt fixture.Quote
		if json.Unmarshal([]byte(text), &spelt) != nil || !reflect.DeepEqual(spelt, want) || !reflect.DeepEqual(r.StructuredContent, want) {
			return nil, fmt.Errorf("want the order with a total of %v, as structured content and as text", total)
		}
		return nil, nil
	}}
}

// listTools reads every page of a list of count tools.
func listTools(count int) *call { return listPage("", count) }

func listPage(cursor string, left int) *call {
	return &call{method: "tools/list", params: params{Cursor: cursor}, want: func(r *result) (*call, error) {
		names := map[string]bool{}
		for _, tool := range r.Tools {
			known := strings.HasSuffix(tool.Name, "echo") || strings.Contains(tool.Name, "quote")
			if !known || names[tool.Name] || tool.Description == "" || len(tool.InputSchema.Properties) == 0 {
				return nil, fmt.Errorf("the tool %q is unknown, repeated or incomplete", tool.Name)
			}
			names[tool.Name] = true
		}
		switch {
		case r.NextCursor == "" && len(names) == left:
			return nil, nil
		case r.NextCursor != "" && len(names) > 0 && len(names) < left:
			return listPage(r.NextCursor, left-len(names)), nil
		}
		return nil, fmt.Errorf("want %d more tools, got %d and the cursor %q", left, len(names), r.NextCursor)
	}}
}

func read(uri, text string) *call {
	return &call{method: "resources/read", params: params{URI: uri}, want: func(r *result) (*call, error) {
		if len(r.Contents) != 1 || r.Contents[0].URI != uri || r.Contents[0].Text != text {
			return nil, fmt.Errorf("want the %d bytes of %s", len(text), uri)
		}
		return nil, nil
	}}
}

func count(steps int) *call {
	return &call{method: "tools/call", params: params{Name: "count", Arguments: fixture.Count{Steps: steps}}, progress: steps, want: wantText(fixture.Counted)}
}

// confirm is asked a question, and answers it in a second round.
func confirm(text string) *call {
	c := callTool("confirm", text, func(r *result) (*call, error) {
		if r.ResultType != "input_required" || r.InputRequests["confirm"] == nil || r.RequestState == "" {
			return nil, errors.New("want a question with sealed state")
		}
		answer := echo("confirm", text)
		answer.params.InputResponses = jsontext.Value(`{"confirm":{"action":"accept","content":{"confirm":true}}}`)
		answer.params.RequestState = r.RequestState
		return answer, nil
	})
	c.counts = 2
	return c
}

// viaHandle gives a text to one tool, and gets it back from another for the handle.
func viaHandle(create, redeem, text string) *call {
	return callTool(create, text, func(r *result) (*call, error) {
		handle, err := r.text()
		return callTool(redeem, handle, wantText(text)), err
	})
}

// task starts a task and polls it to its end.
func task(text string) *call {
	c := callTool("later", text, func(r *result) (*call, error) {
		if r.ResultType != "task" || r.TaskID == "" {
			return nil, errors.New("want a task")
		}
		poll := &call{method: "tasks/get", params: params{TaskID: r.TaskID}, tasks: true, pause: 10 * time.Millisecond}
		poll.want = func(r *result) (*call, error) {
			if r.Status == "working" {
				return poll, nil
			}
			return wantText(text)(r.Result)
		}
		return poll, nil
	})
	c.tasks = true
	return c
}

// legacy makes c a call of revision 2025-11-25.
func legacy(c *call) *call {
	c.legacy = true
	return c
}
