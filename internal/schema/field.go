package schema

import (
	"errors"
	"fmt"
	"reflect"
	"slices"
	"strings"

	"github.com/go-json-experiment/json"

	"github.com/mayfly/mayfly/mcp"
)

// A field is one member of a struct's JSON form.
type field struct {
	name     string
	quoted   string
	position int   // among the struct's members
	index    []int // through embedded structs
	node     *node

	optional            bool
	omitZero, omitEmpty bool
	hasIsZero           bool

	rules       *rules     // nil for none
	annotations mcp.Object // title, description, default and header
	fallback    mcp.Raw    // the default

	source  reflect.StructField
	owner   reflect.Type
	named   bool // by its tag
	options []string
}

func (f *field) blame(err error) error {
	if f.owner.Name() == "" {
		return fmt.Errorf("field %s: %w", f.source.Name, err)
	}
	return fmt.Errorf("field %s.%s: %w", f.owner.Name(), f.source.Name, err)
}

// in returns the field of a struct. Embedded pointers are passed with through.
func (f *field) in(v reflect.Value, through func(reflect.Value) reflect.Value) reflect.Value {
	v = v.Field(f.index[0])
	for _, i := range f.index[1:] {
		if v = through(v); !v.IsValid() {
			break
		}
		v = v.Field(i)
	}
	return v
}

type zeroer interface{ IsZero() bool }

func (p *planner) planFields(n *node) error {
	if err := checkStruct(n.typ); err != nil {
		return err
	}
	members, rests, err := p.candidates(n.typ)
	if err != nil {
		return err
	}
	n.byName = make(map[string]*field, len(members))
	for _, f := range members {
		if slices.ContainsFunc(members, f.hiddenBy) {
			continue
		}
		if err := p.planField(f); err != nil {
			return f.blame(err)
		}
		n.fields, n.byName[f.name] = append(n.fields, f), f
	}
	slices.SortFunc(n.fields, func(a, b *field) int { return slices.Compare(a.index, b.index) })
	for i, f := range n.fields {
		f.position = i
	}
	p.fields = append(p.fields, n.fields...)
	if len(rests) == 1 || len(rests) > 1 && len(rests[0].index) < len(rests[1].index) {
		n.rest = rests[0]
		if n.rest.node, err = p.plan(pointee(n.rest.source.Type)); err != nil {
			return n.rest.blame(err)
		}
	}
	return nil
}

// checkStruct has json say what it makes of a struct's tags.
func checkStruct(t reflect.Type) error {
	if has[json.UnmarshalerFrom](t) || has[json.Unmarshaler](t) || has[interface{ UnmarshalText([]byte) error }](t) {
		return nil // the probe would run the method instead
	}
	err := json.Unmarshal([]byte("{}"), reflect.New(t).Interface())
	if e, ok := errors.AsType[*json.SemanticError](err); ok && e.Err != nil {
		return fmt.Errorf("%v: %w", t, e.Err)
	}
	return err
}

// candidates lists the fields of t and of the structs embedded in it,
// shallowest first. The rests are embedded maps and raw values.
func (p *planner) candidates(t reflect.Type) (members, rests []*field, err error) {
	type level struct {
		t                 reflect.Type
		index             []int
		optional, descend bool
	}
	queue, seen := []level{{t: t, descend: true}}, map[reflect.Type]bool{t: true}
	for ; len(queue) > 0; queue = queue[1:] {
		at := queue[0]
		for source := range at.t.Fields() {
			tag := source.Tag.Get("json")
			if tag == "-" || !source.IsExported() && !source.Anonymous {
				continue
			}
			parts := strings.Split(tag, ",")
			f := &field{
				name: source.Name, named: parts[0] != "", options: parts[1:], source: source, owner: at.t,
				index: slices.Concat(at.index, source.Index), optional: at.optional || source.Type.Kind() == reflect.Pointer,
			}
			if f.named {
				f.name = parts[0]
			}
			inner := pointee(source.Type)
			switch embedded := source.Anonymous && !f.named || slices.Contains(f.options, "embed"); {
			case !source.IsExported() && inner != source.Type && p.purpose != forOutput:
				return nil, nil, f.blame(errors.New("an embedded pointer to an unexported type cannot be set: embed the struct itself"))
			case !embedded:
				members = append(members, f)
			case inner.Kind() != reflect.Struct:
				rests = append(rests, f)
			case at.descend:
				queue = append(queue, level{inner, f.index, f.optional, !seen[inner]})
				seen[inner] = true
			}
		}
	}
	return members, rests, nil
}

func pointee(t reflect.Type) reflect.Type {
	if t.Kind() == reflect.Pointer {
		return t.Elem()
	}
	return t
}

// hiddenBy applies Go's rule for promoted fields, with a tagged name winning a tie.
func (f *field) hiddenBy(other *field) bool {
	if other == f || other.name != f.name {
		return false
	}
	return len(other.index) < len(f.index) || len(other.index) == len(f.index) && (other.named || !f.named)
}

func (p *planner) planField(f *field) (err error) {
	t := f.source.Type
	if f.node, err = p.plan(t); err != nil {
		return err
	}
	f.quoted = string(mcp.Quote(f.name))
	f.omitZero, f.omitEmpty = slices.Contains(f.options, "omitzero"), slices.Contains(f.options, "omitempty")
	f.omitZero = f.omitZero || f.omitEmpty && t == numberType // an empty one is written as 0
	f.hasIsZero = has[zeroer](t) || t.Implements(reflect.TypeFor[zeroer]())
	f.optional = f.optional || f.omitZero || f.omitEmpty
	if slices.Contains(f.options, "string") {
		if !f.node.target().isNumber() {
			return errors.New(`the json option "string" is only for plain numbers`)
		}
		f.node = quoted(f.node)
	}
	return nil
}

func (f *field) isZero(v reflect.Value) bool {
	switch {
	case !f.hasIsZero:
		return v.IsZero()
	case v.Kind() == reflect.Interface:
		return v.IsNil() || !follow(v.Elem()).IsValid() || v.Interface().(zeroer).IsZero()
	}
	return follow(v).Addr().Interface().(zeroer).IsZero()
}
