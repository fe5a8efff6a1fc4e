package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/mayfly/mayfly/client"
	"github.com/mayfly/mayfly/internal/scan"
	"github.com/mayfly/mayfly/internal/spelling"
	"github.com/mayfly/mayfly/mcp"
)

func (a *app) listCommand() *cobra.Command {
	v := &visit{app: a}
	return v.everyday(&cobra.Command{
		Use:     "ls [TOOL] TARGET",
		Aliases: []string{"list"},
		Short:   "List tools, prompts and resources",
		Long:    "List a server's tools, prompts and resources, or show one tool's arguments.",
		Example: `  mayfly ls http://127.0.0.1:7728/mcp
  mayfly ls read_file -- npx -y @modelcontextprotocol/server-filesystem .`,
	}, func(args []string) error {
		if len(args) == 1 {
			v.subject = args[0]
		}
		return needs("", 1)(args)
	}, func(ctx context.Context, args []string) error {
		if len(args) == 1 {
			return v.showTool(ctx, args[0])
		}
		return v.listAll(ctx)
	})
}

func (v *visit) listAll(ctx context.Context) error {
	server, err := v.Discover(ctx)
	if err != nil {
		return err
	}
	has := server.Capabilities
	offered := [...]bool{has.Tools != nil, has.Prompts != nil, has.Resources != nil, has.Resources != nil}
	var lists [len(offered)][]mcp.Raw
	var all mcp.Object
	var failures error // the other lists are still shown
	for i, list := range mcp.Lists() {
		if offered[i] {
			// Many servers that have resources lack the method for templates.
			if lists[i], err = client.Collect(v.Items(ctx, list.Method)); err != nil && mcp.CodeOf(err) != mcp.CodeMethodNotFound {
				if failures = errors.Join(failures, fmt.Errorf("%s: %w", list.Method, err)); v.json || !mcp.AsError(err).Peer {
					return failures
				}
			}
		}
		all = all.With(list.Member, scan.Array(lists[i]))
	}
	if v.json {
		v.stdout.json(all.Raw())
		return nil
	}
	gap := ""
	for i, heading := range [...]string{"Tools", "Prompts", "Resources", "Resource templates"} {
		if len(lists[i]) == 0 {
			continue
		}
		v.stdout.linef("%s%s", gap, v.stdout.paint(dim, fmt.Sprintf("%s (%d)", heading, len(lists[i]))))
		rows := make([][]string, len(lists[i]))
		for j, item := range lists[i] {
			rows[j] = listRow(mcp.Lists()[i], item)
		}
		v.stdout.table(rows)
		gap = "\n"
	}
	if gap == "" && failures == nil {
		v.stderr.linef("The server offers no tools, prompts or resources.")
	}
	return failures
}

func listRow(list mcp.List, raw mcp.Raw) []string {
	item, _ := mcp.ParseObject(raw)
	about, _, _ := strings.Cut(strings.TrimSpace(cmp.Or(item.Text("description"), item.Text("title"))), "\n")
	if list.Key != "name" {
		return []string{item.Text(list.Key), item.Text("mimeType"), cmp.Or(about, item.Text("name"))}
	}
	var required, optional []string
	add := func(name string, isRequired bool) {
		if isRequired {
			required = append(required, name)
		} else {
			optional = append(optional, "["+name+"]")
		}
	}
	for _, f := range shapeOf(item.Get("inputSchema")).fields() {
		add(f.name, f.required)
	}
	arguments, _ := scan.Elements(item.Get("arguments"))
	for _, raw := range arguments {
		argument, _ := mcp.ParseObject(raw)
		add(argument.Text("name"), argument.Get("required").Kind() == 't')
	}
	names := slices.Concat(required, optional)
	for len(names) > 2 && len(strings.Join(names, " ")) > 32 {
		names = append(names[:len(names)-2], "…")
	}
	return []string{item.Text("name"), strings.Join(names, " "), about}
}

func (v *visit) showTool(ctx context.Context, name string) error {
	tool, err := v.findTool(ctx, name)
	if err != nil {
		return err
	}
	if v.json {
		v.stdout.json(tool.Raw())
		return nil
	}
	out := v.stdout
	out.linef("%s%s", out.paint(bold, oneLine(name)), out.paint(dim, traits(tool)))
	if about := strings.TrimSpace(tool.Text("description")); about != "" {
		out.text(about)
	}
	for i, schema := range []mcp.Raw{tool.Get("inputSchema"), tool.Get("outputSchema")} {
		if rows := fieldRows(shapeOf(schema), "", 0); len(rows) > 0 {
			out.linef("\n%s", out.paint(dim, [...]string{"Arguments", "Output"}[i]))
			out.wholeTable(rows)
		} else if i == 0 {
			out.linef("\nIt names no arguments.")
		}
	}
	return nil
}

func traits(tool mcp.Object) string {
	hints, _ := mcp.ParseObject(tool.Get("annotations"))
	is := func(hint string) bool { return hints.Get(hint).Kind() == 't' }
	words := []string{oneLine(cmp.Or(tool.Text("title"), hints.Text("title")))}
	switch {
	case is("readOnlyHint"):
		words = append(words, "read-only")
	case is("destructiveHint"):
		words = append(words, "destructive")
	}
	if is("idempotentHint") && !is("readOnlyHint") {
		words = append(words, "idempotent")
	}
	if text := strings.TrimPrefix(strings.Join(words, ", "), ", "); text != "" {
		return " (" + text + ")"
	}
	return ""
}

// fieldRows describes an object's fields, and theirs to a depth that ends recursive schemas.
func fieldRows(object shape, prefix string, depth int) [][]string {
	const deepest, mostRows = 3, 500
	var rows [][]string
	for _, f := range object.fields() {
		need := ""
		if f.required {
			need = "required"
		}
		rows = append(rows, []string{prefix + f.name, f.typeName(), need, cmp.Or(f.text("description"), f.text("title")) + " " + f.rules()})
		if depth < deepest && len(rows) < mostRows {
			rows = append(rows, fieldRows(f.shape, prefix+f.name+".", depth+1)...)
			rows = append(rows, fieldRows(f.items(), prefix+f.name+"[].", depth+1)...)
		}
	}
	return rows
}

// findTool returns a tool as it is listed, so that one with a malformed member does not hide the rest.
func (v *visit) findTool(ctx context.Context, name string) (mcp.Object, error) {
	var names []string
	for item, err := range v.Items(ctx, mcp.MethodListTools) {
		tool, _ := mcp.ParseObject(item)
		if err != nil || tool.Text("name") == name {
			return tool, err
		}
		names = append(names, tool.Text("name"))
	}
	upstream, _, joined := strings.Cut(name, "__")
	if joined && !slices.ContainsFunc(names, func(listed string) bool { return strings.HasPrefix(listed, upstream+"__") }) {
		if err := v.reach(ctx, name); err != nil {
			return nil, advise(fmt.Errorf("%q is down: %w", upstream, err), "The tool was not called. Try again later, or see the gateway's log or console.")
		}
	}
	return nil, v.suggest(fmt.Errorf("the server lists no tool %q", name), name, names)
}

// reach returns why a gateway cannot reach the server of a joined name, which
// its lists do not tell. A completion is routed as a call is, and does nothing.
func (v *visit) reach(ctx context.Context, joined string) error {
	const patience = 3 * time.Second
	asking, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	_, err := v.Complete(asking, mcp.CompleteParams{Ref: mcp.Reference{Type: mcp.RefPrompt, Name: joined}})
	switch {
	case err != nil && asking.Err() != nil:
		return errors.New("it does not answer, or is still starting")
	case mcp.CodeOf(err) == mcp.CodeUnavailable:
		return err
	}
	return nil
}

// suggest advises the known name that was probably meant.
func (v *visit) suggest(err error, name string, known []string) advised {
	// Under --config a tool has its server's name in front.
	nearest := spelling.Nearest(name, known)
	if i := slices.IndexFunc(known, func(k string) bool { return strings.HasSuffix(k, "__"+name) }); i >= 0 {
		nearest = known[i]
	}
	if nearest == "" {
		return advised{err, fmt.Sprintf("Run `mayfly ls %s` to see what the server offers.", &v.target)}
	}
	return advised{err, fmt.Sprintf("Did you mean %q?", nearest)}
}

// suggestFrom is suggest for a name that the server has just refused, if a list lacks it.
func (v *visit) suggestFrom(ctx context.Context, method string, refusal error, name string) error {
	if reply, ok := errors.AsType[*mcp.Error](refusal); !ok || reply.Code != mcp.CodeInvalidParams {
		return refusal
	}
	list, _ := mcp.ListOf(method)
	items, err := client.Collect(v.Items(ctx, method))
	names := make([]string, len(items))
	for i, raw := range items {
		item, _ := mcp.ParseObject(raw)
		names[i] = item.Text(list.Key)
	}
	if err != nil || slices.Contains(names, name) {
		return refusal
	}
	return v.suggest(refusal, name, names)
}
