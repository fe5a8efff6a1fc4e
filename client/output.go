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

// Past maxSchemaBytes, the output schemas that were learnt earlier are forgotten.
const maxSchemaBytes, schemaOverhead = 32 << 20, 256

// outputSchemas holds the output schemas of the tools that have been listed.
type outputSchemas struct {
	mu     sync.RWMutex
	byTool map[string]outputSchema
	size   int
}

type outputSchema struct {
	raw      mcp.Raw
	compiled func() (*schema.Schema, error)
}

func (s *outputSchemas) learn(tools []mcp.Tool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for i := range tools {
		name, raw := tools[i].Name, tools[i].OutputSchema
		old, had := s.byTool[name]
		if bytes.Equal(old.raw, raw) {
			continue
		}
		if had {
			delete(s.byTool, name)
			s.size -= len(name) + len(old.raw) + schemaOverhead
		}
		if raw.Kind() != '{' {
			continue
		}
		if s.byTool == nil || s.size > maxSchemaBytes {
			s.byTool, s.size = map[string]outputSchema{}, 0
		}
		s.byTool[name] = outputSchema{raw, sync.OnceValues(func() (*schema.Schema, error) { return schema.Compile(raw) })}
		s.size += len(name) + len(raw) + schemaOverhead
	}
}

// check passes any output of a tool whose schema is unknown, or cannot be
// compiled, as one that refers to the network cannot.
func (s *outputSchemas) check(tool string, output mcp.Raw) error {
	s.mu.RLock()
	known, ok := s.byTool[tool]
	s.mu.RUnlock()
	if !ok {
		return nil
	}
	if output == nil {
		return errors.New("structuredContent is missing")
	}
	if compiled, err := known.compiled(); err == nil {
		return compiled.Validate(output)
	}
	return nil
}

// checkOutput validates a tool's result. It blames the tool only after making sure that the schema is current.
func (c *Client) checkOutput(ctx context.Context, req *mcp.Request, res mcp.Result) error {
	if req.Method != mcp.MethodCallTool || res.Members.Get("isError").Kind() == 't' {
		return nil
	}
	output := res.Members.Get("structuredContent")
	if c.outputs.check(req.Name, output) == nil {
		return nil
	}
	c.next.Invalidate(mcp.Notification{Method: mcp.NotifyToolsChanged})
	_, _ = c.Tool(ctx, req.Name) // failing that, the old schema stands
	if err := c.outputs.check(req.Name, output); err != nil {
		return fmt.Errorf("%w: tool %q ran, but its output breaks its schema: %w", ErrInvalidResult, req.Name, err)
	}
	return nil
}
