package cli

import (
	"context"
	"errors"
	"slices"

	"github.com/spf13/cobra"

	"github.com/mayfly/mayfly/mcp"
)

func (a *app) readCommand() *cobra.Command {
	v := &visit{app: a}
	var raw bool
	cmd := v.interactive(&cobra.Command{
		Use:   "read URI TARGET",
		Short: "Read a resource",
		Long:  "Print a resource. Redirected to a file, or with --raw, it is written byte for byte.",
		Example: `  mayfly read file:///notes.md http://127.0.0.1:7728/mcp
  mayfly read file:///logo.png http://127.0.0.1:7728/mcp > logo.png`,
	})
	cmd.Flags().BoolVar(&raw, "raw", false, "write the exact bytes, binary ones too, to a pipe")
	return v.everyday(cmd, func(args []string) error {
		if raw && (a.stdout.terminal || v.json || v.saveDir != "") {
			return errors.New("--raw is for a pipe: not for a terminal, and not with --json or --save")
		}
		return needs("URI", 1)(args)
	}, func(ctx context.Context, args []string) error { return v.read(ctx, args[0], raw) })
}

func (v *visit) read(ctx context.Context, uri string, raw bool) error {
	v.subject = uri
	res, err := v.Do(ctx, mcp.Request{Method: mcp.MethodReadResource, Name: uri})
	if err != nil {
		return v.suggestFrom(ctx, mcp.MethodListResources, err, uri)
	}
	var out mcp.ReadResourceResult
	if err := v.decode(res, &out); err != nil {
		return err
	}
	if raw || v.stdout.regular && len(out.Contents) == 1 && !v.json && v.saveDir == "" {
		for _, c := range out.Contents {
			v.stdout.write(c.Text+string(c.Blob), false)
		}
		return nil
	}
	p := v.printer()
	for _, c := range out.Contents {
		if len(out.Contents) > 1 && c.Blob == nil && !v.json {
			p.to.linef("%s", p.to.paint(dim, "==> "+oneLine(c.URI)+" <=="))
		}
		p.resource(c)
	}
	// A program at the other end of a pipe would take the notice for the bytes.
	binary := slices.ContainsFunc(out.Contents, func(c mcp.ResourceContents) bool { return c.Blob != nil })
	if binary && !v.stdout.terminal && !v.json && v.saveDir == "" {
		return advise(errors.New("the resource is binary, and was not written"), "Use --raw to pipe its bytes, or --save DIR to keep it as a file.")
	}
	return p.err
}

func (a *app) promptCommand() *cobra.Command {
	v := &visit{app: a}
	var settings []setting
	return v.everyday(v.interactive(&cobra.Command{
		Use:     "prompt NAME [key=value...] TARGET",
		Short:   "Fill in a prompt",
		Long:    "Print a prompt's messages. Its arguments are strings, written as for \"mayfly call\".",
		Example: "  mayfly prompt review language=go http://127.0.0.1:7728/mcp",
	}), func(args []string) (err error) {
		if err = needs("NAME", -1)(args); err == nil {
			v.subject = args[0]
			settings, err = parseSettings(args[1:], a.input)
		}
		return err
	}, func(ctx context.Context, args []string) error { return v.prompt(ctx, args[0], settings) })
}

// promptArguments makes strings of settings, and refuses a slip in the name of one that the prompt lists.
func (v *visit) promptArguments(ctx context.Context, name string, settings []setting) (mcp.Object, error) {
	if settings == nil {
		return nil, nil
	}
	var names []string
	for prompt := range v.Prompts(ctx) { // if the list fails, the request will say why
		if prompt.Name == name {
			for _, argument := range prompt.Arguments {
				names = append(names, argument.Name)
			}
			break
		}
	}
	if err := checkSlips(settings, names); err != nil {
		return nil, err
	}
	return shapeOf(mcp.Raw(`{"additionalProperties":{"type":"string"}}`)).build(settings)
}

func (v *visit) prompt(ctx context.Context, name string, settings []setting) error {
	arguments, err := v.promptArguments(ctx, name, settings)
	if err != nil {
		return usageError{err}
	}
	res, err := v.Do(ctx, mcp.Request{Method: mcp.MethodGetPrompt, Name: name, Arguments: arguments.Raw()})
	if err != nil {
		return v.suggestFrom(ctx, mcp.MethodListPrompts, err, name)
	}
	var out mcp.GetPromptResult
	if err := v.decode(res, &out); err != nil {
		return err
	}
	p := v.printer()
	for i, message := range out.Messages {
		if !v.json && (i == 0 || message.Role != out.Messages[i-1].Role) {
			p.to.linef("%s", p.to.paint(bold, oneLine(string(message.Role))+":"))
		}
		p.content(message.Content)
	}
	return p.err
}
