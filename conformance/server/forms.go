package main

import (
	"context"
	"errors"
	"fmt"

	"github.com/mayfly/mayfly/mcp"
	"github.com/mayfly/mayfly/server"
)

type account struct {
	Username string `json:"username" description:"User's response"`
	Email    string `json:"email" description:"User's email address"`
}

type defaults struct {
	Name     string  `json:"name" default:"John Doe"`
	Age      int     `json:"age" default:"30"`
	Score    float64 `json:"score" default:"95.5"`
	Status   string  `json:"status" enum:"active,inactive,pending" default:"active"`
	Verified bool    `json:"verified" default:"true"`
}

type choices struct {
	UntitledSingle string       `json:"untitledSingle" enum:"option1,option2,option3"`
	TitledSingle   string       `json:"titledSingle" enum:"value1,value2,value3" enumTitles:"First Option,Second Option,Third Option"`
	LegacyEnum     legacyChoice `json:"legacyEnum"`
	UntitledMulti  []string     `json:"untitledMulti" enum:"option1,option2,option3"`
	TitledMulti    []string     `json:"titledMulti" enum:"value1,value2,value3" enumTitles:"First Choice,Second Choice,Third Choice"`
}

// A legacyChoice has its titles in the deprecated form.
type legacyChoice string

func (legacyChoice) JSONSchema() []byte {
	return []byte(`{"type":"string","enum":["opt1","opt2","opt3"],"enumNames":["Option One","Option Two","Option Three"]}`)
}

// describe puts a form and says what became of it.
func describe[Form any](ctx context.Context, message string) (string, error) {
	form, err := server.Ask[Form](ctx, "form", message)
	switch {
	case errors.Is(err, server.ErrDismissed):
		return "action=cancel", nil
	case errors.Is(err, server.ErrDeclined):
		return "action=decline", nil
	case err != nil:
		return "", err
	}
	content, err := mcp.ObjectOf(form)
	return fmt.Sprintf("action=accept, content=%s", content.Raw()), err
}

func addForms(s *server.Server) {
	server.Tool(s, "test_sampling", "Passes a prompt to the client's model.", func(ctx context.Context, in struct {
		Prompt string `json:"prompt"`
	}) (string, error) {
		reply, err := sample(ctx, "reply", in.Prompt, 100)
		return "LLM response: " + reply, err
	})
	server.Tool(s, "test_elicitation", "Asks for an account.", func(ctx context.Context, in struct {
		Message string `json:"message"`
	}) (string, error) {
		outcome, err := describe[account](ctx, in.Message)
		return "User response: " + outcome, err
	})
	server.Tool(s, "test_elicitation_sep1034_defaults", "Puts a form with defaults.", func(ctx context.Context, _ none) (string, error) {
		outcome, err := describe[defaults](ctx, "Check these values.")
		return "Elicitation completed: " + outcome, err
	})
	server.Tool(s, "test_elicitation_sep1330_enums", "Puts a form with every kind of choice.", func(ctx context.Context, _ none) (string, error) {
		outcome, err := describe[choices](ctx, "Choose.")
		return "Elicitation completed: " + outcome, err
	})
}
