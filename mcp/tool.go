package mcp

import (
	"strings"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
)

// A Tool describes something that a model can call.
type Tool struct {
	Name         string           `json:"name"`
	Title        string           `json:"title,omitzero"`
	Description  string           `json:"description,omitzero"`
	InputSchema  Raw              `json:"inputSchema"`
	OutputSchema Raw              `json:"outputSchema,omitzero"`
	Annotations  *ToolAnnotations `json:"annotations,omitzero"`
	Icons        []Icon           `json:"icons,omitzero"`
	Meta         Object           `json:"_meta,omitzero"`
	Extra        Raw              `json:",embed"`
}

// ToolAnnotations are a server's own word on how a tool behaves.
type ToolAnnotations struct {
	Title       string `json:"title,omitzero"`
	ReadOnly    bool   `json:"readOnlyHint,omitzero"`
	Idempotent  bool   `json:"idempotentHint,omitzero"`
	Destructive *bool  `json:"destructiveHint,omitzero"` // true when absent
	OpenWorld   *bool  `json:"openWorldHint,omitzero"`   // true when absent
	Extra       Raw    `json:",embed"`
}

// ListParams is the params of the four list methods.
type ListParams struct {
	Cursor *string `json:"cursor,omitzero"` // "" is a cursor like any other
}

// Page is what the results of the four list methods share.
type Page struct {
	NextCursor *string `json:"nextCursor,omitzero"` // nil on the last page
	CacheHint
	Meta Object `json:"_meta,omitzero"`
}

// ListToolsResult is the result of [MethodListTools].
type ListToolsResult struct {
	Tools []Tool `json:"tools"`
	Page
}

// CallToolResult is the result of [MethodCallTool].
type CallToolResult struct {
	Content           []Content `json:"content"`
	StructuredContent Raw       `json:"structuredContent,omitzero"`
	// IsError marks a failure that the model should see and can act on.
	IsError bool   `json:"-"`
	Meta    Object `json:"_meta,omitzero"`
	Extra   Raw    `json:",embed"`

	statedError bool // isError was spelt out, so that a false one is kept
}

// Text returns r's text blocks, a line apart.
func (r *CallToolResult) Text() string {
	var texts []string
	for i := range r.Content {
		if r.Content[i].Type == ContentText {
			texts = append(texts, r.Content[i].Text)
		}
	}
	return strings.Join(texts, "\n")
}

type callToolFields CallToolResult // without the methods

type callToolJSON struct {
	callToolFields
	IsError *bool `json:"isError,omitzero"`
}

// MarshalJSONTo implements [json.MarshalerTo].
func (r CallToolResult) MarshalJSONTo(enc *jsontext.Encoder) error {
	out := callToolJSON{callToolFields: callToolFields(r)}
	if r.IsError || r.statedError {
		out.IsError = &r.IsError
	}
	return json.MarshalEncode(enc, &out)
}

// UnmarshalJSONFrom implements [json.UnmarshalerFrom].
func (r *CallToolResult) UnmarshalJSONFrom(dec *jsontext.Decoder) error {
	var in callToolJSON
	err := json.UnmarshalDecode(dec, &in)
	*r = CallToolResult(in.callToolFields)
	r.statedError = in.IsError != nil
	r.IsError = r.statedError && *in.IsError
	return err
}
