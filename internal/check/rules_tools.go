package check

import (
	"cmp"
	"context"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/mayfly/mayfly/internal/headers"
	"github.com/mayfly/mayfly/internal/scan"
	"github.com/mayfly/mayfly/internal/schema"
	"github.com/mayfly/mayfly/mcp"
)

const (
	bytesPerToken = 4 // a rule of thumb: tokenisers differ
	contextWindow = 200_000
	maxDepth      = 64
)

var portableName = regexp.MustCompile(`^[A-Za-z0-9_-]{1,64}$`)

// A Context says how much of a model's context window the tool list takes.
type Context struct {
	Tools int `json:"tools"`
	// Bytes counts names, descriptions and input schemas as compact JSON.
	Bytes  int `json:"bytes"`
	Tokens int `json:"estimatedTokens"`
	Window int `json:"window"`
	// Largest holds the five largest tools.
	Largest []ToolSize `json:"largest"`
}

// A ToolSize is one tool's share of a [Context].
type ToolSize struct {
	Name   string `json:"name"`
	Tokens int    `json:"estimatedTokens"`
}

// Percent returns how much of the window the tools take.
func (c Context) Percent() float64 { return 100 * float64(c.Tokens) / float64(c.Window) }

func measure(tools []mcp.Raw) Context {
	c := Context{Tools: len(tools), Window: contextWindow}
	for _, raw := range tools {
		var seen mcp.Object
		tool := object(raw)
		for _, member := range []string{"name", "description", "inputSchema"} {
			seen = seen.With(member, tool.Get(member))
		}
		size := len(canonical(seen.Raw()))
		c.Bytes, c.Largest = c.Bytes+size, append(c.Largest, ToolSize{tool.Text("name"), size / bytesPerToken})
	}
	slices.SortStableFunc(c.Largest, func(a, b ToolSize) int { return cmp.Compare(b.Tokens, a.Tokens) })
	c.Tokens, c.Largest = c.Bytes/bytesPerToken, c.Largest[:min(len(tools), 5)]
	return c
}

func toolRules() []rule {
	return []rule{{
		id: "tool-schema", severity: Error,
		problem: "Tools have invalid schemas.",
		fix:     `Give each tool an inputSchema with "type": "object". Keep schemas valid, with no $ref to another document.`,
		find: eachTool(func(tool mcp.Object, found evidence) {
			if input := tool.Get("inputSchema"); object(input).Text("type") != "object" {
				found("inputSchema is %s", shown(input))
			}
			for _, member := range []string{"inputSchema", "outputSchema"} {
				if value := tool.Get(member); value.Kind() == '{' {
					if _, err := schema.Compile(value); err != nil {
						found("%s: %.300s", member, strings.Join(strings.Fields(err.Error()), " "))
					}
				}
			}
		}),
	}, {
		id: "tool-header", severity: Error,
		problem: "Tools have an invalid x-mcp-header, so HTTP clients must leave them out.",
		fix:     "Put it only on a string, integer or boolean that plain properties lead to, under a valid header name that is used once.",
		find: eachTool(func(tool mcp.Object, found evidence) {
			if _, err := headers.ParseParams(tool.Get("inputSchema")); err != nil {
				found("%.300s", strings.ReplaceAll(err.Error(), "\n", "; "))
			}
		}),
	}, {
		id: "tool-name", severity: Warning,
		problem: "Model APIs refuse some of the tools' names.",
		fix:     "Use 1 to 64 of A-Z, a-z, 0-9, _ and -, and each name once.",
		find: func(_ context.Context, s *server, found evidence) {
			list, seen := s.lists[mcp.MethodListTools], map[string]bool{}
			for _, name := range list.order {
				switch {
				case seen[name] && list.Cut == "":
					found("%.80q is listed twice", name)
				case len(name) > 64 || name == "":
					found("%.80q is %d bytes long", name, len(name))
				case !portableName.MatchString(name):
					found("%.80q has other characters", name)
				}
				seen[name] = true
			}
		},
	}, {
		id: "tool-portability", severity: Warning,
		problem: "Some model APIs refuse these input schemas, valid though they are.",
		fix:     "Keep the top level a plain object. Give every value one type, or an anyOf of types, and every array its items.",
		find: eachTool(func(tool mcp.Object, found evidence) {
			for _, keyword := range []string{"anyOf", "oneOf", "allOf", "not", "enum"} {
				if object(tool.Get("inputSchema")).Get(keyword) != nil {
					found("the top level has %s", keyword)
				}
			}
			findUnportable(tool.Get("inputSchema"), "", 0, found)
		}),
	}, {
		id: "context-size", severity: Warning,
		problem: "The tool list takes more than a tenth of a 200,000-token context window before the conversation starts.",
		fix:     "Shorten the largest descriptions and schemas, or split the server so that users can leave parts out.",
		find: func(_ context.Context, s *server, found evidence) {
			if c := measure(s.tools()); c.Percent() > 10 {
				found("%d tools take about %d tokens", c.Tools, c.Tokens)
				for _, tool := range c.Largest {
					found("%.80q takes about %d", tool.Name, tool.Tokens)
				}
			}
		},
	}}
}

// eachTool puts the tool's name before each piece of evidence.
func eachTool(find func(tool mcp.Object, found evidence)) func(context.Context, *server, evidence) {
	return func(_ context.Context, s *server, found evidence) {
		for _, raw := range s.tools() {
			tool := object(raw)
			find(tool, func(format string, args ...any) { found("%.80q: %s", tool.Text("name"), fmt.Sprintf(format, args...)) })
		}
	}
}

func findUnportable(value mcp.Raw, path string, depth int, found evidence) {
	if depth > maxDepth {
		return
	}
	if kind := value.Kind(); depth > 0 && (kind == 't' || kind == 'f') {
		found("%.120q is a bare %s", path, value)
	}
	members := object(value)
	if types := members.Get("type"); types.Kind() == '[' {
		found("%.120q has the list of types %s", path, shown(types))
	} else if members.Text("type") == "array" && members.Get("items") == nil {
		found("%.120q is an array without items", path)
	}
	for _, m := range members {
		switch m.Name {
		case "properties", "$defs", "definitions":
			for _, named := range object(m.Value) {
				findUnportable(named.Value, strings.TrimPrefix(path+"."+named.Name, "."), depth+1, found)
			}
		case "anyOf", "oneOf", "allOf", "prefixItems":
			choices, _ := scan.Elements(m.Value)
			for _, choice := range choices {
				findUnportable(choice, path, depth+1, found)
			}
		case "items", "additionalProperties":
			if m.Value.Kind() == '{' || (m.Name == "items" && m.Value.Kind() == 't') {
				findUnportable(m.Value, path+"[]", depth+1, found)
			}
		}
	}
}
