package schema

import (
	"errors"

	"github.com/mayfly/mayfly/internal/scan"
	"github.com/mayfly/mayfly/mcp"
)

// deeperThan reports whether a JSON value has more than so many levels of nesting.
func deeperThan(raw mcp.Raw, levels int) bool {
	if kind := raw.Kind(); kind != '{' && kind != '[' {
		return false
	}
	s := scan.New(raw, levels)
	defer s.Release()
	if levels == 0 {
		return true
	}
	_, err := s.Value()
	_, tooDeep := errors.AsType[scan.DepthError](err)
	return tooDeep
}

// parseTree reads JSON as maps, slices, strings, bools and nil, and as what
// number makes of each number, unless it returns a rule that the number breaks.
func parseTree(raw mcp.Raw, number func(text mcp.Raw) (any, string)) (any, error) {
	p := treeParser{Scanner: scan.New(raw, 0), number: number, report: report{limit: 1}}
	defer p.Release()
	tree, err := p.value()
	if err == nil {
		err = p.End()
	}
	return tree, p.outcome(err)
}

type treeParser struct {
	*scan.Scanner
	report
	number func(text mcp.Raw) (any, string)
}

func (p *treeParser) value() (any, error) {
	kind := p.PeekKind()
	switch {
	case (kind == '{' || kind == '[') && p.StackDepth() >= maxNesting:
		return nil, p.tooDeep()
	case kind == '{':
		return p.object()
	case kind == '[':
		return p.array()
	}
	raw, err := p.Value()
	switch {
	case err != nil, kind == 'n':
		return nil, err
	case kind == '"':
		return scan.Text(raw), nil
	case kind == '0':
		x, broken := p.number(raw)
		return x, p.add(broken)
	}
	return kind == 't', nil
}

func (p *treeParser) object() (any, error) {
	object := map[string]any{}
	return object, p.Members(func(name string) (err error) {
		object[name], err = p.value()
		p.inMember(0, name)
		return err
	})
}

func (p *treeParser) array() (any, error) {
	array := []any{}
	_, err := p.ReadToken()
	for err == nil && p.PeekKind() != ']' {
		var item any
		item, err = p.value()
		p.inItem(0, len(array))
		array = append(array, item)
	}
	if err == nil {
		_, err = p.ReadToken()
	}
	return array, err
}

// visit calls each with every value of a tree, parents first.
func visit(tree any, each func(value any)) {
	each(tree)
	switch tree := tree.(type) {
	case map[string]any:
		for _, value := range tree {
			visit(value, each)
		}
	case []any:
		for _, value := range tree {
			visit(value, each)
		}
	}
}

func countValues(tree any) (count int) {
	visit(tree, func(any) { count++ })
	return count
}
