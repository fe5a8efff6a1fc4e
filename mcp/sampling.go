package mcp

import (
	"fmt"
	"slices"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
)

// CreateMessageParams asks the client's model for a message.
type CreateMessageParams struct {
	Messages         []SamplingMessage `json:"messages"`
	MaxTokens        int64             `json:"maxTokens"`
	SystemPrompt     string            `json:"systemPrompt,omitzero"`
	ModelPreferences *ModelPreferences `json:"modelPreferences,omitzero"`
	IncludeContext   string            `json:"includeContext,omitzero"`
	Temperature      *float64          `json:"temperature,omitzero"`
	StopSequences    []string          `json:"stopSequences,omitzero"`
	Metadata         Raw               `json:"metadata,omitzero"`
	Tools            []Tool            `json:"tools,omitzero"`
	ToolChoice       *ToolChoice       `json:"toolChoice,omitzero"`
	Extra            Raw               `json:",embed"`
}

// Check returns an error unless the messages are a valid conversation: each has
// a role, and one that uses tools is followed by a user's that holds all their
// results and nothing else.
func (p *CreateMessageParams) Check() error {
	var awaited []string // the ids of the last message's tool uses
	for i, m := range p.Messages {
		if m.Role != RoleUser && m.Role != RoleAssistant {
			return fmt.Errorf("messages[%d]: the role must be %q or %q", i, RoleUser, RoleAssistant)
		}
		var used []string
		answered := map[string]bool{}
		for _, block := range m.Content {
			switch {
			case len(awaited) > 0 && (block.Type != ContentToolResult || m.Role != RoleUser):
				return fmt.Errorf("messages[%d] follows a tool use, so it must be the user's and hold only tool results", i)
			case block.Type == ContentToolUse:
				used = append(used, block.ID)
			case block.Type == ContentToolResult:
				if _, found := slices.BinarySearch(awaited, block.ToolUseID); !found {
					return fmt.Errorf("messages[%d]: the result for %.100q answers no tool use of the message before", i, block.ToolUseID)
				}
				answered[block.ToolUseID] = true
			}
		}
		if awaited = slices.DeleteFunc(awaited, func(id string) bool { return answered[id] }); len(awaited) > 0 {
			break
		}
		slices.Sort(used)
		awaited = used
	}
	if len(awaited) > 0 {
		return fmt.Errorf("the tool use %.100q has no result in the message after it", awaited[0])
	}
	return nil
}

// CreateMessageResult is the answer to [CreateMessageParams].
type CreateMessageResult struct {
	SamplingMessage
	Model      string `json:"model"`
	StopReason string `json:"stopReason,omitzero"`
}

// A SamplingMessage is one turn of a conversation with a model.
type SamplingMessage struct {
	Role    Role   `json:"role"`
	Content Blocks `json:"content"`
	Meta    Object `json:"_meta,omitzero"`
}

// Blocks is content that is written as one block where there is just one,
// which every revision understands, and otherwise as an array.
type Blocks []Content

// MarshalJSONTo implements [json.MarshalerTo].
func (b Blocks) MarshalJSONTo(enc *jsontext.Encoder) error {
	if len(b) == 1 {
		return json.MarshalEncode(enc, &b[0])
	}
	return json.MarshalEncode(enc, []Content(b))
}

// UnmarshalJSONFrom implements [json.UnmarshalerFrom].
func (b *Blocks) UnmarshalJSONFrom(dec *jsontext.Decoder) error {
	if dec.PeekKind() == '{' {
		*b = make(Blocks, 1)
		return json.UnmarshalDecode(dec, &(*b)[0])
	}
	return json.UnmarshalDecode(dec, (*[]Content)(b))
}

// ModelPreferences guide the client's choice of model. Priorities run from 0 to 1.
type ModelPreferences struct {
	Hints                []ModelHint `json:"hints,omitzero"`
	CostPriority         *float64    `json:"costPriority,omitzero"`
	SpeedPriority        *float64    `json:"speedPriority,omitzero"`
	IntelligencePriority *float64    `json:"intelligencePriority,omitzero"`
}

// A ModelHint is part of a preferred model's name.
type ModelHint struct {
	Name string `json:"name,omitzero"`
}

// ToolChoice says whether the model may use tools.
type ToolChoice struct {
	Mode string `json:"mode,omitzero"` // "auto", "required" or "none"
}
