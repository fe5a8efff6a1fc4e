package server

import (
	"bytes"
	"reflect"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/mayfly/mayfly/internal/schema"
	"github.com/mayfly/mayfly/mcp"
)

// outputOf returns the output schema of a tool that returns Out, if it has
// one, and the function that makes its results.
func outputOf[Out any]() (mcp.Raw, func(*call, Out) (mcp.Result, error), error) {
	for _, f := range []any{textResult, blockResult, blocksResult[[]mcp.Content], blocksResult[mcp.Blocks], fullResult, fullResultByValue} {
		if encode, ok := f.(func(*call, Out) (mcp.Result, error)); ok {
			return nil, encode, nil
		}
	}
	output, err := schema.Output(reflect.TypeFor[Out]())
	if err != nil {
		return nil, nil, err
	}
	return output.JSON(), func(c *call, out Out) (mcp.Result, error) {
		encoded, err := output.Encode(&out)
		if err != nil {
			return mcp.Result{}, unfitResult(err)
		}
		return c.result(
			mcp.Member{Name: "content", Value: textContent(encoded, bytes.Count(encoded, []byte(`"`)))},
			mcp.Member{Name: "structuredContent", Value: encoded},
		), nil
	}, nil
}

func textResult(c *call, text string) (mcp.Result, error) {
	return c.result(mcp.Member{Name: "content", Value: textContent(text, 0)}), nil
}

// textContent returns content of one text block, leaving room for the quotes
// that are known to need escaping and for the line breaks and tabs of source code.
func textContent[Text ~string | ~[]byte](text Text, quotes int) mcp.Raw {
	const open, end = `[{"type":"text","text":`, `}]`
	content := append(make([]byte, 0, len(open)+len(text)+len(text)/4+quotes+16), open...)
	content, _ = jsontext.AppendQuote(content, text) // the only error says that it replaced invalid UTF-8
	return append(content, end...)
}

func blockResult(c *call, block mcp.Content) (mcp.Result, error) {
	return blocksResult(c, []mcp.Content{block})
}

func blocksResult[Blocks ~[]mcp.Content](c *call, blocks Blocks) (mcp.Result, error) {
	return fullResultByValue(c, mcp.CallToolResult{Content: blocks})
}

func fullResult(c *call, out *mcp.CallToolResult) (mcp.Result, error) {
	if out == nil {
		return fullResultByValue(c, mcp.CallToolResult{})
	}
	return fullResultByValue(c, *out)
}

func fullResultByValue(_ *call, out mcp.CallToolResult) (mcp.Result, error) {
	if len(out.Content) == 0 && out.StructuredContent != nil {
		out.Content = []mcp.Content{mcp.Text(string(out.StructuredContent))} // many clients show only text
	}
	return encodeResult(out)
}

func encodeResult[T any](out T) (mcp.Result, error) {
	result, err := mcp.NewResult(mcp.ResultComplete, out)
	if err != nil {
		return mcp.Result{}, unfitResult(err)
	}
	return result, nil
}

// unfitResult is the error for a result that the function's author got wrong.
func unfitResult(cause error) error {
	return mcp.Errorf(mcp.CodeInternal, "the function ran, but its result is invalid").Because(cause)
}
