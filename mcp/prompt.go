package mcp

// A Prompt describes a message template that a user can pick.
type Prompt struct {
	Name        string           `json:"name"`
	Title       string           `json:"title,omitzero"`
	Description string           `json:"description,omitzero"`
	Arguments   []PromptArgument `json:"arguments,omitzero"`
	Icons       []Icon           `json:"icons,omitzero"`
	Meta        Object           `json:"_meta,omitzero"`
	Extra       Raw              `json:",embed"`
}

// A PromptArgument is a string that a prompt takes.
type PromptArgument struct {
	Name        string `json:"name"`
	Title       string `json:"title,omitzero"`
	Description string `json:"description,omitzero"`
	Required    bool   `json:"required,omitzero"`
}

// A PromptMessage is one message of a filled-in prompt.
type PromptMessage struct {
	Role    Role    `json:"role"`
	Content Content `json:"content"`
}

// ListPromptsResult is the result of [MethodListPrompts].
type ListPromptsResult struct {
	Prompts []Prompt `json:"prompts"`
	Page
}

// GetPromptResult is the result of [MethodGetPrompt].
type GetPromptResult struct {
	Description string          `json:"description,omitzero"`
	Messages    []PromptMessage `json:"messages"`
	Meta        Object          `json:"_meta,omitzero"`
	Extra       Raw             `json:",embed"`
}
