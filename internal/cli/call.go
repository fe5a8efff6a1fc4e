package cli

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/spf13/cobra"

	"github.com/mayfly/mayfly/mcp"
)

func (a *app) callCommand() *cobra.Command {
	v := &visit{app: a}
	var settings []setting
	var detach bool
	cmd := v.interactive(&cobra.Command{
		Use:   "call TOOL [key=value... | JSON] TARGET",
		Short: "Call a tool",
		Long: `Call a tool and print its result. Its arguments are any of:

  key=value   typed by the tool's schema; repeat a key for an array, and write
              key.inner=value for a field of an object
  key:=JSON   one value, as it stands
  '{...}'     a JSON object; @FILE reads it from a file and - from standard input`,
		Example: `  mayfly call forecast zip=01234 days=3 http://127.0.0.1:7728/mcp
  mayfly call --json --answer confirm=true prune @repo.json -- ./server`,
	})
	cmd.Flags().BoolVar(&detach, "detach", false, "if the call becomes a task, print its id and leave it running")
	return v.everyday(cmd, func(args []string) (err error) {
		if err = needs("TOOL", -1)(args); err == nil {
			v.subject = args[0]
			settings, err = parseSettings(args[1:], a.input)
		}
		return err
	}, func(ctx context.Context, args []string) error { return v.call(ctx, args[0], settings, detach) })
}

func (v *visit) call(ctx context.Context, name string, settings []setting, detach bool) error {
	tool, err := v.findTool(ctx, name)
	if err != nil {
		return err
	}
	_, _ = v.Tool(ctx, name) // the client holds a call to its schemas only if it has decoded the list
	details := fmt.Sprintf("Run `mayfly ls %s %s` to see its arguments.", shellWord(name), &v.target)
	input := shapeOf(tool.Get("inputSchema"))
	arguments, err := input.build(settings)
	if errors.As(err, new(advised)) {
		return usageError{err}
	} else if err != nil {
		return advised{usageError{err}, details}
	}

	run := v.Do
	if detach {
		run = v.Start
	}
	res, err := run(ctx, mcp.Request{Method: mcp.MethodCallTool, Name: name, Arguments: arguments.Raw()})
	switch {
	case res.Type == mcp.ResultTask:
		v.showDetached(res)
		return nil
	case err == nil:
		err = v.showToolResult(res)
	case res.Members != nil: // the tool ran, so its output is shown even though it is invalid
		_ = v.showToolResult(res)
		return err
	}
	if errors.Is(err, errToolFailed) || mcp.CodeOf(err) == mcp.CodeInvalidParams {
		if missing := input.missingFrom(arguments); missing != nil {
			details = "It needs " + strings.Join(missing, ", ") + ". " + details
		}
		return advised{err, details}
	}
	return err
}

// missingFrom returns the required fields that values lack and that have no default.
func (s shape) missingFrom(values mcp.Object) []string {
	var missing []string
	for _, f := range s.fields() {
		if f.required && values.Get(f.name) == nil && f.get("default") == nil {
			missing = append(missing, f.name)
		}
	}
	return missing
}

var errToolFailed = errors.New("the tool reported an error")

func (v *visit) showToolResult(res mcp.Result) error {
	var out mcp.CallToolResult
	p := v.printer()
	if err := v.decode(res, &out); err != nil {
		p.salvage(res.Members.Get("content")) // the tool has run, so there is no asking again
		return err
	}
	if res.Members.Get("content") == nil && out.StructuredContent == nil && len(res.Members) > 0 && !out.IsError && !v.json {
		p.to.json(res.Members.Raw())
	}
	if out.IsError {
		p.to = v.stderr
	}
	for _, block := range out.Content {
		p.content(block)
	}
	if out.StructuredContent != nil && out.Text() == "" && !v.json {
		p.to.json(out.StructuredContent)
	}
	if out.IsError {
		return errors.Join(errToolFailed, p.err)
	}
	return p.err
}
