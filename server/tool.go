package server

import (
	"context"
	"errors"
	"fmt"
	"reflect"
	"regexp"
	"sync/atomic"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/mayfly/mayfly/internal/headers"
	"github.com/mayfly/mayfly/internal/schema"
	"github.com/mayfly/mayfly/mcp"
)

// ToolOptions are the optional settings of a [Tool].
type ToolOptions struct {
	Title       string
	Annotations *mcp.ToolAnnotations
	Icons       []mcp.Icon
	Meta        mcp.Object
	// SingleUse lets each round of a call that asks be continued only once, so
	// that a confirmed payment cannot be replayed. It needs [Options.Store].
	SingleUse bool
}

type tool struct {
	headers   headers.Params
	prepare   mcp.ArgumentDecoder
	singleUse bool
	run       func(*call) (mcp.Result, error)
}

// Tool adds a tool whose input schema is made from In, a struct. Arguments are
// validated before fn runs. At most one ToolOptions may follow.
//
// Out decides the result. A string is text; [mcp.Content] or a slice of it is
// those blocks; a [*mcp.CallToolResult] is sent as it is. Any other type gives
// the tool an output schema, and is sent as structured content and as JSON text.
//
// An error from fn is a tool error, whose text the model reads. To fail the
// request instead, return an [*mcp.Error] of your own.
//
// Tool panics, naming the tool and the field, if the definition is invalid or
// the name is taken. For tools that come from data, see [Server.SetTool].
func Tool[In, Out any](s *Server, name, description string, fn func(context.Context, In) (Out, error), opts ...ToolOptions) {
	must(KindTool.invalid(name, addTyped(s, name, description, fn, opts)))
}

func addTyped[In, Out any](s *Server, name, description string, fn func(context.Context, In) (Out, error), opts []ToolOptions) error {
	o, err := optional(opts)
	if err != nil {
		return err
	}
	input, err := schema.Input(reflect.TypeFor[In]())
	if err != nil {
		return fmt.Errorf("input: %w", err)
	}
	output, encode, err := outputOf[Out]()
	if err != nil {
		return fmt.Errorf("output: %w", err)
	}
	t := &tool{singleUse: o.SingleUse}
	if quick := input.Quick(); quick != nil {
		t.prepare = func(dec *jsontext.Decoder) (any, error) {
			args := &arguments[In]{tool: t}
			return args, quick(dec, &args.value)
		}
	}
	t.run = func(c *call) (mcp.Result, error) {
		args, ok := c.req.PreparedArguments().(*arguments[In])
		if !ok || args.tool != t || args.taken.Swap(true) {
			args = new(arguments[In])
			if err := input.Decode(c.req.Arguments, &args.value); err != nil {
				return mcp.Result{}, invalidArguments(err)
			}
		}
		out, err := fn(c, args.value)
		if err != nil {
			return mcp.Result{}, err
		}
		return encode(c, out)
	}
	return s.putTool(mcp.Tool{
		Name: name, Title: o.Title, Description: description, InputSchema: input.JSON(), OutputSchema: output,
		Annotations: o.Annotations, Icons: o.Icons, Meta: o.Meta,
	}, t, refuse)
}

// arguments were decoded ahead for one run of one tool, which may change them.
type arguments[In any] struct {
	tool  *tool
	taken atomic.Bool
	value In
}

func invalidArguments(err error) error { return errors.New("invalid arguments: " + err.Error()) }

func optional[T any](opts []T) (o T, err error) {
	if len(opts) > 1 {
		return o, fmt.Errorf("at most one %T may be given", o)
	}
	if len(opts) == 1 {
		o = opts[0]
	}
	return o, nil
}

// SetTool adds or replaces a tool with hand-written schemas, in JSON Schema
// 2020-12 or draft-07. Arguments and structured content are validated against
// them, and no $ref is fetched. Without an InputSchema the tool takes no arguments.
func (s *Server) SetTool(def mcp.Tool, fn func(ctx context.Context, arguments mcp.Raw) (*mcp.CallToolResult, error)) error {
	return KindTool.invalid(def.Name, s.setTool(def, fn))
}

func (s *Server) setTool(def mcp.Tool, fn func(context.Context, mcp.Raw) (*mcp.CallToolResult, error)) error {
	if def.InputSchema == nil {
		def.InputSchema = mcp.Raw(`{"type":"object","additionalProperties":false}`)
	}
	input, err := schema.Compile(def.InputSchema)
	if err != nil {
		return fmt.Errorf("inputSchema: %w", err)
	}
	if root, _ := mcp.ParseObject(def.InputSchema); root.Text("type") != "object" {
		return errors.New(`inputSchema: "type" must be "object"`)
	}
	var output *schema.Schema
	if def.OutputSchema != nil {
		if def.OutputSchema.Kind() != '{' {
			return errors.New("outputSchema: it must be a JSON object")
		}
		if output, err = schema.Compile(def.OutputSchema); err != nil {
			return fmt.Errorf("outputSchema: %w", err)
		}
	}
	return s.putTool(def, &tool{run: func(c *call) (mcp.Result, error) {
		arguments, err := input.Arguments(c.req.Arguments)
		if err != nil {
			return mcp.Result{}, invalidArguments(err)
		}
		out, err := fn(c, arguments)
		if err != nil {
			return mcp.Result{}, err
		}
		if output != nil && (out == nil || !out.IsError) {
			if out == nil || out.StructuredContent == nil {
				return mcp.Result{}, unfitResult(errors.New("it has an output schema but no structured content"))
			}
			if err := output.Validate(out.StructuredContent); err != nil {
				return mcp.Result{}, unfitResult(err)
			}
		}
		return fullResult(c, out)
	}}, replace)
}

var toolName = regexp.MustCompile(`^[A-Za-z0-9_.-]+$`)

func (s *Server) putTool(def mcp.Tool, t *tool, duplicate onDuplicate) (err error) {
	if len(def.Name) > 128 || !toolName.MatchString(def.Name) {
		return errors.New("a name is 1 to 128 letters, digits, underscores, hyphens and dots")
	}
	if t.singleUse && s.opts.Store == nil {
		return errors.New("SingleUse needs Options.Store")
	}
	if t.headers, err = headers.ParseParams(def.InputSchema); err != nil {
		return err
	}
	return s.tools.put(s, def.Name, &def, t, duplicate)
}

// PrepareArguments implements [mcp.Preparer].
func (s *Server) PrepareArguments(tool string) mcp.ArgumentDecoder {
	if t, ok := s.tools.get(tool); ok {
		return t.prepare
	}
	return nil
}

func (s *Server) callTool(c *call) (mcp.Result, error) {
	t, err := s.tools.find(c.Context, s, c.req.Name)
	if err != nil {
		return mcp.Result{}, err
	}
	if err := t.headers.Check(c.req); err != nil {
		return mcp.Result{}, err
	}
	c.singleUse = t.singleUse
	return c.round(t.run, toolFailure)
}
