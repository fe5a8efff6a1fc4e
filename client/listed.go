package client

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"sync"

	"github.com/mayfly/mayfly/internal/schema"
	"github.com/mayfly/mayfly/mcp"
)

// Past maxListedBytes, the tools that were listed earlier are forgotten.
const maxListedBytes, listedOverhead = 32 << 20, 256

// listedTools remembers what calls need to know of the tools that have been listed.
type listedTools struct {
	mu     sync.RWMutex
	byName map[string]listedTool
	size   int
}

type listedTool struct {
	repeatable bool
	output     mcp.Raw
	compiled   func() (*schema.Schema, error) // nil without an output schema
}

func (l *listedTools) get(name string) (listedTool, bool) {
	l.mu.RLock()
	defer l.mu.RUnlock()
	tool, ok := l.byName[name]
	return tool, ok
}

func (l *listedTools) learn(tools []mcp.Tool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for i := range tools {
		if l.byName == nil || l.size > maxListedBytes {
			l.byName, l.size = map[string]listedTool{}, 0
		}
		name, output := tools[i].Name, tools[i].OutputSchema
		tool, had := l.byName[name]
		if !had {
			l.size += len(name) + listedOverhead
		}
		if !bytes.Equal(tool.output, output) {
			l.size += len(output) - len(tool.output)
			if tool = (listedTool{output: output}); output.Kind() == '{' {
				tool.compiled = sync.OnceValues(func() (*schema.Schema, error) { return schema.Compile(output) })
			}
		}
		tool.repeatable = safeToRepeat(tools[i].Annotations)
		l.byName[name] = tool
	}
}

func safeToRepeat(hints *mcp.ToolAnnotations) bool {
	return hints != nil && (hints.ReadOnly || hints.Idempotent)
}

// check passes any output of a tool whose schema is unknown, and none of one
// whose schema cannot be compiled, as one that refers to the network cannot.
func (l *listedTools) check(name string, output mcp.Raw) error {
	tool, _ := l.get(name)
	if tool.compiled == nil {
		return nil
	}
	compiled, err := tool.compiled()
	switch {
	case err != nil:
		return fmt.Errorf("cannot be checked: %w", err)
	case output == nil:
		err = errors.New("structuredContent is missing")
	default:
		err = compiled.Validate(output)
	}
	if err != nil {
		return fmt.Errorf("breaks its schema: %w", err)
	}
	return nil
}

// checkOutput validates a tool's result. It blames the tool only after making sure that the schema is current.
func (c *Client) checkOutput(ctx context.Context, req *mcp.Request, res mcp.Result) error {
	if req.Method != mcp.MethodCallTool || res.Members.Get("isError").Kind() == 't' {
		return nil
	}
	output := res.Members.Get("structuredContent")
	if c.listed.check(req.Name, output) == nil {
		return nil
	}
	c.next.Invalidate(mcp.Notification{Method: mcp.NotifyToolsChanged})
	_, _ = c.Tool(ctx, req.Name) // failing that, the old schema stands
	if err := c.listed.check(req.Name, output); err != nil {
		return fmt.Errorf("%w: tool %q ran, but its output %w", ErrInvalidResult, req.Name, err)
	}
	return nil
}
