package client

import (
	"context"
	"fmt"

	"github.com/go-json-experiment/json"

	"github.com/mayfly/mayfly/internal/scan"
	"github.com/mayfly/mayfly/internal/schema"
	"github.com/mayfly/mayfly/mcp"
)

// CallTool calls a tool. arguments is anything that encodes as a JSON object,
// such as a struct, a map or an [mcp.Raw], or nil for none.
//
// A tool's own failure is a result with IsError set, not an error. If the tool
// has been listed and its output breaks its schema, or that schema cannot be
// used, the result comes with [ErrInvalidResult].
// An error with [mcp.CodeOutcomeUnknown] means that the tool may have run.
func (c *Client) CallTool(ctx context.Context, name string, arguments any) (*mcp.CallToolResult, error) {
	raw, err := encodeArguments(arguments)
	if err != nil {
		return nil, err
	}
	return toolResult(c.Do(ctx, mcp.Request{Method: mcp.MethodCallTool, Name: name, Arguments: raw}))
}

// Call calls a tool and decodes its structured output, or for want of that its
// text: as it stands if Out is a string, and otherwise as JSON. For output of
// another type, a string gets the text, or else the output's JSON. A tool's own
// failure is a [*ToolError].
func Call[Out any](ctx context.Context, c *Client, name string, arguments any) (Out, error) {
	var out Out
	res, err := c.CallTool(ctx, name, arguments)
	if err != nil {
		return out, err
	}
	if res.IsError {
		return out, &ToolError{name, res}
	}
	output := res.StructuredContent
	if text, ok := any(&out).(*string); ok && output.Kind() != '"' {
		if *text = res.Text(); *text == "" {
			*text = string(output)
		}
		return out, nil
	}
	if output == nil {
		output = mcp.Raw(res.Text())
	}
	if err := schema.Unmarshal(output, &out, scan.Lenient); err != nil {
		return out, fmt.Errorf("the output of tool %q does not fit %T: %w", name, out, err)
	}
	return out, nil
}

func encodeArguments(arguments any) (mcp.Raw, error) {
	raw, err := schema.Marshal(arguments, scan.Stable)
	switch kind := mcp.Raw(raw).Kind(); {
	case err != nil:
		return nil, fmt.Errorf("encoding the arguments: %w", err)
	case kind == 'n':
		return mcp.Raw("{}"), nil
	case kind != '{':
		return nil, fmt.Errorf("the arguments must encode as a JSON object, and a %T does not", arguments)
	}
	return raw, nil
}

// toolResult decodes what a call returned, which is both if its output is invalid.
func toolResult(res mcp.Result, callErr error) (*mcp.CallToolResult, error) {
	if callErr != nil && res.Members == nil {
		return nil, callErr
	}
	if out := plainResult(res); out != nil {
		return out, callErr
	}
	out, err := decode[mcp.CallToolResult](mcp.MethodCallTool, res)
	if err != nil {
		return nil, err
	}
	return out, callErr
}

var onlyKnownMembers = json.JoinOptions(scan.Lenient, json.RejectUnknownMembers(true))

// plainResult decodes the usual result, whose blocks are bare text, in one
// pass and with no copy of its structured output. For any other it returns nil.
func plainResult(res mcp.Result) *mcp.CallToolResult {
	if !res.IsComplete() {
		return nil
	}
	out := &mcp.CallToolResult{Meta: res.Meta}
	for _, m := range res.Members {
		switch kind := m.Value.Kind(); {
		case m.Name == "structuredContent":
			out.StructuredContent = m.Value
		case m.Name == "isError" && (kind == 't' || kind == 'f'):
			out.IsError = kind == 't'
		case m.Name == "content" && kind == '[':
			var blocks []struct {
				Type mcp.ContentType `json:"type"`
				Text string          `json:"text"`
			}
			if json.Unmarshal(m.Value, &blocks, onlyKnownMembers) != nil {
				return nil
			}
			out.Content = make([]mcp.Content, len(blocks))
			for i, block := range blocks {
				if block.Type != mcp.ContentText {
					return nil
				}
				out.Content[i] = mcp.Text(block.Text)
			}
		default:
			return nil
		}
	}
	return out
}
