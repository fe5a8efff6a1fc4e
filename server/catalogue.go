package server

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/go-json-experiment/json"

	"github.com/mayfly/mayfly/internal/scan"
	"github.com/mayfly/mayfly/mcp"
)

// A Kind is one of the four kinds of thing that a server offers.
type Kind int

// The kinds, with what names a thing of each.
const (
	KindTool     Kind = iota // its name
	KindPrompt               // its name
	KindResource             // its URI
	KindTemplate             // its URI template
)

// String returns the kind as a word.
func (k Kind) String() string {
	if k < KindTool || k > KindTemplate {
		return "unknown kind"
	}
	return [...]string{"tool", "prompt", "resource", "template"}[k]
}

func (k Kind) list() mcp.List { return mcp.Lists()[k] }

// invalid says which definition err is about. It returns nil for nil.
func (k Kind) invalid(name string, err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("%s %q: %w", k, name, err)
}

// Remove takes something away and tells listeners. Calls that are running
// finish. It reports whether there was such a thing.
func (s *Server) Remove(kind Kind, name string) bool {
	switch kind {
	case KindTool:
		return s.tools.remove(s, name)
	case KindPrompt:
		return s.prompts.remove(s, name)
	case KindResource:
		return s.resources.remove(s, name)
	case KindTemplate:
		return s.templates.remove(s, name)
	}
	return false
}

// A catalogue holds the things of one kind. Changing it costs the same however
// many there are; they are sorted when they are next listed.
type catalogue[T any] struct {
	kind Kind
	used atomic.Bool // it has held something, so its capability is declared

	mu      sync.RWMutex
	entries map[string]*entry[T]
	sorted  *listing[T] // nil after a change
}

type entry[T any] struct {
	name       string
	definition mcp.Raw
	value      T
}

// onDuplicate says what put does when the name is taken.
type onDuplicate bool

const (
	refuse  onDuplicate = false
	replace onDuplicate = true
)

func (c *catalogue[T]) put(s *Server, name string, definition any, value T, duplicate onDuplicate) error {
	encoded, err := json.Marshal(definition, scan.Stable)
	if err != nil {
		return err
	}
	c.mu.Lock()
	old := c.entries[name]
	if old != nil && duplicate == refuse {
		c.mu.Unlock()
		return fmt.Errorf("there is already such a %s", c.kind)
	}
	if c.entries == nil {
		c.entries = map[string]*entry[T]{}
	}
	c.entries[name], c.sorted = &entry[T]{name, encoded, value}, nil
	c.mu.Unlock()
	c.used.Store(true)
	if old == nil || !slices.Equal(old.definition, encoded) {
		s.listChanged(c.kind)
	}
	return nil
}

func (c *catalogue[T]) remove(s *Server, name string) bool {
	c.mu.Lock()
	_, found := c.entries[name]
	if found {
		delete(c.entries, name)
		c.sorted = nil
	}
	c.mu.Unlock()
	if found {
		s.listChanged(c.kind)
	}
	return found
}

func (c *catalogue[T]) get(name string) (value T, ok bool) {
	c.mu.RLock()
	defer c.mu.RUnlock()
	if e := c.entries[name]; e != nil {
		return e.value, true
	}
	return value, false
}

// find is get for a caller, to whom the hidden and the missing are alike.
func (c *catalogue[T]) find(ctx context.Context, s *Server, name string) (T, error) {
	value, ok := c.get(name)
	if !ok || !s.allows(ctx, c.kind, name) {
		return value, mcp.Errorf(mcp.CodeInvalidParams, "unknown %s: %.200q", c.kind, name)
	}
	return value, nil
}

func (c *catalogue[T]) listing() *listing[T] {
	c.mu.RLock()
	sorted := c.sorted
	c.mu.RUnlock()
	if sorted != nil {
		return sorted
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.sorted == nil {
		byName := func(a, b *entry[T]) int { return strings.Compare(a.name, b.name) }
		c.sorted = &listing[T]{entries: slices.SortedFunc(maps.Values(c.entries), byName)}
	}
	return c.sorted
}
