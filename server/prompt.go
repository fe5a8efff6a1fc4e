package server

import (
	"context"
	"errors"
	"fmt"

	"github.com/go-json-experiment/json"

	"github.com/mayfly/mayfly/internal/scan"
	"github.com/mayfly/mayfly/mcp"
)

// PromptOptions are the optional settings of a [Prompt].
type PromptOptions struct {
	Title string
	Icons []mcp.Icon
	Meta  mcp.Object
}

// Messages is what a prompt's function returns. A string is one message from the user.
type Messages interface {
	string | []mcp.PromptMessage | *mcp.GetPromptResult
}

type prompt struct {
	textFields
	run func(*call) (mcp.Result, error)
}

// Prompt adds a prompt whose arguments are the fields of In, a struct. They are
// validated like a tool's; numbers and booleans are read from their text. At
// most one PromptOptions may follow.
//
// The client is shown an [*mcp.Error] from fn. Of any other it learns only that
// there was one. Prompt panics if the definition is invalid or the name is taken.
func Prompt[In any, Out Messages](s *Server, name, description string, fn func(context.Context, In) (Out, error), opts ...PromptOptions) {
	o, err := optional(opts)
	must(KindPrompt.invalid(name, err))
	fields, err := textFieldsOf[In]()
	must(KindPrompt.invalid(name, err))
	def := mcp.Prompt{Name: name, Title: o.Title, Description: description, Icons: o.Icons, Meta: o.Meta}
	for _, field := range fields.fields {
		def.Arguments = append(def.Arguments, field.PromptArgument)
	}
	must(s.putPrompt(def, &prompt{fields, func(c *call) (mcp.Result, error) {
		var in In
		values, err := mcp.ParseObject(c.arguments())
		if err == nil {
			err = fields.decode(values, &in)
		}
		if err != nil {
			return mcp.Result{}, invalidPromptArguments(err)
		}
		return promptResult(fn(c, in))
	}}, refuse))
}

// SetPrompt adds or replaces a prompt that comes from data. Arguments that def
// requires are known to be there.
func (s *Server) SetPrompt(def mcp.Prompt, fn func(ctx context.Context, arguments map[string]string) (*mcp.GetPromptResult, error)) error {
	return s.putPrompt(def, &prompt{run: func(c *call) (mcp.Result, error) {
		var values map[string]string
		if json.Unmarshal(c.arguments(), &values, scan.Lenient) != nil {
			return mcp.Result{}, invalidPromptArguments(errors.New("each must be a string"))
		}
		for _, argument := range def.Arguments {
			if _, given := values[argument.Name]; argument.Required && !given {
				return mcp.Result{}, invalidPromptArguments(fmt.Errorf("%q is required", argument.Name))
			}
		}
		return promptResult(fn(c, values))
	}}, replace)
}

func (s *Server) putPrompt(def mcp.Prompt, p *prompt, duplicate onDuplicate) error {
	if def.Name == "" {
		return errors.New("a prompt needs a name")
	}
	return KindPrompt.invalid(def.Name, s.prompts.put(s, def.Name, &def, p, duplicate))
}

func invalidPromptArguments(err error) error {
	return mcp.Errorf(mcp.CodeInvalidParams, "%s", invalidArguments(err))
}

func promptResult[Out Messages](out Out, err error) (mcp.Result, error) {
	if err != nil {
		return mcp.Result{}, err
	}
	var result mcp.GetPromptResult
	switch out := any(out).(type) {
	case string:
		result.Messages = []mcp.PromptMessage{{Role: mcp.RoleUser, Content: mcp.Text(out)}}
	case []mcp.PromptMessage:
		result.Messages = out
	case *mcp.GetPromptResult:
		if out != nil {
			result = *out
		}
	}
	return encodeResult(result)
}

func (s *Server) getPrompt(c *call) (mcp.Result, error) {
	p, err := s.prompts.find(c.Context, s, c.req.Name)
	if err != nil {
		return mcp.Result{}, err
	}
	return c.round(p.run, func(_ *call, err error) (mcp.Result, error) { return mcp.Result{}, requestFailure(err) })
}
