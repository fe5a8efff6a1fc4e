package schema

import (
	"bytes"
	"fmt"
	"reflect"
	"strconv"
	"strings"

	"github.com/mayfly/mayfly/internal/scan"
	"github.com/mayfly/mayfly/mcp"
)

// A renderer writes a plan as JSON Schema 2020-12, in the forms that model
// APIs accept: one type each, no bare true, and $ref only where there is no other way.
type renderer struct {
	purpose purpose
	names   map[*node]string
	defs    mcp.Object
	err     error
}

func render(root *node, p purpose) (mcp.Object, error) {
	if root.shape == ownShape {
		return root.own.members, nil
	}
	w := renderer{purpose: p, names: map[*node]string{}}
	document := w.inline(root, nil)
	if len(w.defs) > 0 {
		document = document.With("$defs", w.defs.Raw())
	}
	return document, w.err
}

func (w *renderer) schema(n *node, r *rules) mcp.Object {
	switch {
	case n.shape == pointerShape:
		target := w.schema(n.target(), r)
		if len(target) == 0 {
			return target
		}
		return mcp.Object{}.With("anyOf", scan.Array([]mcp.Raw{target.Raw(), keyword("type", typeNull).Raw()}))
	case n.shape == ownShape:
		return w.own(n)
	case n.recursive:
		return w.constrain(w.reference(n, func(string) mcp.Object { return w.inline(n, nil) }), r)
	}
	return w.inline(n, r)
}

// reference returns a $ref to n. The first time, it puts what define returns in $defs.
func (w *renderer) reference(n *node, define func(ref string) mcp.Object) mcp.Object {
	const prefix = "#/$defs/"
	name, defined := w.names[n]
	if !defined {
		base, _, _ := strings.Cut(n.typ.Name(), "[")
		name = base
		for i := 2; w.defs.Get(name) != nil; i++ {
			name = base + strconv.Itoa(i)
		}
		w.names[n], w.defs = name, w.defs.With(name, mcp.Raw("{}"))
		definition := define(prefix + name)
		w.defs = w.defs.With(name, definition.Raw())
	}
	return keyword("$ref", prefix+name)
}

func (w *renderer) inline(n *node, r *rules) mcp.Object {
	var s mcp.Object
	if n.jsonType != "" {
		s = keyword("type", n.jsonType)
	}
	s = merge(s, n.keywords)
	switch n.shape {
	case intShape, uintShape:
		s = withRange(s, n, r)
	case listShape:
		items := w.schema(n.elem, r.elements())
		if titled := items.Get("oneOf"); titled != nil && w.purpose == forForm {
			items = mcp.Object{}.With("anyOf", titled)
		}
		s = s.With("items", items.Raw())
		if n.typ.Kind() == reflect.Array {
			size := mcp.Raw(strconv.Itoa(n.typ.Len()))
			s = s.With("minItems", size).With("maxItems", size)
		}
	case mapShape:
		if names := w.schema(n.key, nil); len(names.Without("type")) > 0 {
			s = s.With("propertyNames", names.Raw())
		}
		s = s.With("additionalProperties", w.schema(n.elem, r.elements()).Raw())
	case structShape:
		s = w.withFields(s, n)
	}
	return w.constrain(s, r)
}

// withRange states an integer type's range, but not the ends that no model would reach.
func withRange(s mcp.Object, n *node, r *rules) mcp.Object {
	if r != nil && r.enum != nil {
		return s
	}
	least, most := extremes(n)
	narrow := n.bits < 64 && n.typ.Kind() != reflect.Int && n.typ.Kind() != reflect.Uint
	if narrow || n.shape == uintShape {
		s = s.With("minimum", least.append(nil, n))
	}
	if narrow {
		s = s.With("maximum", most.append(nil, n))
	}
	return s
}

func (w *renderer) withFields(s mcp.Object, n *node) mcp.Object {
	properties := make(mcp.Object, len(n.fields))
	var required []mcp.Raw
	for i, f := range n.fields {
		properties[i] = mcp.Member{Name: f.name, Value: merge(w.schema(f.node.target(), f.rules), f.annotations).Raw()}
		if !f.optional {
			required = append(required, mcp.Raw(f.quoted))
		}
	}
	if s = s.With("properties", properties.Raw()); required != nil {
		s = s.With("required", scan.Array(required))
	}
	switch {
	case n.rest != nil && n.rest.node.shape == mapShape:
		return s.With("additionalProperties", w.schema(n.rest.node.elem, nil).Raw())
	case n.rest == nil && !n.open:
		return s.With("additionalProperties", mcp.Raw("false"))
	}
	return s
}

func (w *renderer) constrain(s mcp.Object, r *rules) mcp.Object {
	switch {
	case r == nil:
		return s
	case r.titles != nil:
		choices := make([]mcp.Raw, len(r.enum))
		for i := range choices {
			choices[i] = mcp.Object{}.With("const", r.enum[i]).With("title", r.titles[i]).Raw()
		}
		s = s.With("oneOf", scan.Array(choices))
	case r.enum != nil:
		s = s.With("enum", scan.Array(r.enum))
	}
	return merge(s, r.keywords)
}

func merge(s, more mcp.Object) mcp.Object {
	for _, m := range more {
		s = s.With(m.Name, m.Value)
	}
	return s
}

// own places a type's own schema inside the generated one.
func (w *renderer) own(n *node) mcp.Object {
	s := n.own.members
	if dialect := s.Text("$schema"); dialect != "" && !strings.Contains(dialect, "/2020-12/") {
		w.err = fmt.Errorf("the JSONSchema of %v is part of a 2020-12 schema, and cannot be %s", n.typ, dialect)
	}
	s = s.Without("$schema")
	switch {
	case s.Get("$id") != nil: // its references are relative to that, and it may appear only once
		return w.reference(n, func(string) mcp.Object { return s })
	case bytes.Contains(n.own.raw, []byte(`"$ref"`)):
		return w.reference(n, func(ref string) mcp.Object {
			moved, _ := mcp.ParseObject(rebase(s.Raw(), ref))
			return moved
		})
	}
	return s
}

// rebase points the references of a schema that has moved from # to base.
func rebase(schema mcp.Raw, base string) mcp.Raw {
	if elements, err := scan.Elements(schema); err == nil {
		for i, element := range elements {
			elements[i] = rebase(element, base)
		}
		return scan.Array(elements)
	}
	members, err := mcp.ParseObject(schema)
	if err != nil || members.Text("$id") != "" {
		return schema
	}
	for i, m := range members {
		switch m.Name {
		case "$ref":
			if ref := scan.Text(m.Value); ref == "#" || strings.HasPrefix(ref, "#/") {
				members[i].Value = mcp.Quote(base + ref[1:])
			}
		case "const", "default", "enum", "examples": // data, not schemas
		case "properties", "patternProperties", "dependentSchemas", "$defs", "definitions":
			named, _ := mcp.ParseObject(m.Value)
			for j := range named {
				named[j].Value = rebase(named[j].Value, base)
			}
			members[i].Value = named.Raw()
		default:
			members[i].Value = rebase(m.Value, base)
		}
	}
	return members.Raw()
}
