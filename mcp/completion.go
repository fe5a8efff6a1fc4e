package mcp

// CompleteParams is the params of [MethodComplete].
type CompleteParams struct {
	Ref      Reference          `json:"ref"`
	Argument CompletionArgument `json:"argument"`
	Context  CompletionContext  `json:"context,omitzero"`
}

// A Reference names the prompt or resource template whose argument is being typed.
type Reference struct {
	Type  ReferenceType `json:"type"`
	Name  string        `json:"name,omitzero"`  // of a prompt
	Title string        `json:"title,omitzero"` // of a prompt
	URI   string        `json:"uri,omitzero"`   // a resource's URI template
}

// A ReferenceType says what a [Reference] names.
type ReferenceType string

// The reference types.
const (
	RefPrompt   ReferenceType = "ref/prompt"
	RefResource ReferenceType = "ref/resource"
)

// A CompletionArgument is an argument and what has been typed of it.
type CompletionArgument struct {
	Name  string `json:"name"`
	Value string `json:"value"`
}

// A CompletionContext holds the arguments that are already filled in.
type CompletionContext struct {
	Arguments map[string]string `json:"arguments,omitzero"`
}

// CompleteResult is the result of [MethodComplete].
type CompleteResult struct {
	Completion Completion `json:"completion"`
	Meta       Object     `json:"_meta,omitzero"`
}

// A Completion holds at most 100 suggestions.
type Completion struct {
	Values  []string `json:"values"`
	Total   *int     `json:"total,omitzero"`
	HasMore *bool    `json:"hasMore,omitzero"`
}
