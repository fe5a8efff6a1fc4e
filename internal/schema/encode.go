package schema

import (
	"math"
	"reflect"
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"

	"github.com/go-json-experiment/json"

	"github.com/mayfly/mayfly/internal/scan"
	"github.com/mayfly/mayfly/mcp"
)

// An encoder follows a plan from an addressable Go value to the JSON that json
// would write, less the fields that are nil pointers. The plan already vouches
// for types and required fields, so only the rules are left to check.
type encoder struct {
	report
	out  []byte
	room int // levels of nesting that are left; a cyclic value runs out
}

func (e *encoder) value(n *node, r *rules, v reflect.Value) (err error) {
	switch n.shape {
	case boolShape:
		e.out = strconv.AppendBool(e.out, v.Bool())
		return nil
	case intShape, uintShape, floatShape:
		x := numberIn(n, v)
		if e.out = x.append(e.out, n); math.IsNaN(x.f) || math.IsInf(x.f, 0) {
			return e.add("must be a finite number")
		}
		return e.add(r.checkNumber(n, x))
	case stringShape:
		start, text := len(e.out), v.String()
		e.out = slices.Grow(e.out, len(text)+len(text)/4) // room for escapes, so that a long text is not moved
		if e.out = scan.AppendQuote(e.out, text); r != nil && !utf8.ValidString(text) {
			text = scan.Text(e.out[start:])
		}
		return e.add(r.checkText(text))
	case pointerShape:
		if v = follow(v); !v.IsValid() {
			e.out = append(e.out, "null"...)
			return nil
		}
		return e.value(n.target(), r, v)
	case anyShape, opaqueShape, ownShape:
		return e.opaque(n, r, v)
	}
	if e.room == 0 {
		return e.tooDeep()
	}
	e.room--
	switch n.shape {
	case listShape:
		err = e.items(n, r, v)
	case mapShape:
		e.out = append(e.out, '{')
		if err = e.entries(n, r, v, nil); err == nil {
			e.out = append(e.out, '}')
		}
	default:
		err = e.members(n, v)
	}
	e.room++
	return err
}

func (e *encoder) opaque(n *node, r *rules, v reflect.Value) error {
	raw, err := json.Marshal(v.Addr().Interface(), n.options)
	if err != nil {
		return e.add(refusal(err))
	}
	e.out = append(e.out, raw...)
	switch {
	case n.shape == ownShape:
		return e.adopt(n.own.Validate(raw))
	case r != nil:
		return e.add(r.checkText(scan.Text(raw)))
	}
	return nil
}

func (e *encoder) items(n *node, r *rules, v reflect.Value) error {
	e.out = append(e.out, '[')
	for i := range v.Len() {
		if i > 0 {
			e.out = append(e.out, ',')
		}
		mark := len(e.faults)
		err := e.value(n.elem, r.elements(), v.Index(i))
		if e.inItem(mark, i); err != nil {
			return err
		}
	}
	e.out = append(e.out, ']')
	return e.add(r.checkList(v, v.Len()))
}

// comma separates a member from the one before it.
func (e *encoder) comma() {
	if e.out[len(e.out)-1] != '{' {
		e.out = append(e.out, ',')
	}
}

const ruleTwice = "would appear twice"

// entries adds a map's entries to an open object, whose other members are taken.
func (e *encoder) entries(n *node, r *rules, v reflect.Value, taken map[string]*field) error {
	type entry struct {
		name  string
		index int
	}
	entries := make([]entry, 0, v.Len())
	key, elems := reflect.New(n.key.typ).Elem(), reflect.MakeSlice(reflect.SliceOf(n.elem.typ), v.Len(), v.Len())
	for i, iter := 0, v.MapRange(); iter.Next(); i++ {
		key.SetIterKey(iter)
		elems.Index(i).SetIterValue(iter)
		name, err := e.keyName(n.key, key)
		if err != nil {
			return err
		}
		entries = append(entries, entry{name, i})
	}
	slices.SortFunc(entries, func(a, b entry) int { return strings.Compare(a.name, b.name) })
	for i, entry := range entries {
		if taken[entry.name] != nil || i > 0 && entries[i-1].name == entry.name {
			return e.addAt(memberStep(entry.name), ruleTwice)
		}
		e.comma()
		e.out = append(scan.AppendQuote(e.out, entry.name), ':')
		mark := len(e.faults)
		err := e.value(n.elem, r.elements(), elems.Index(entry.index))
		if e.inMember(mark, entry.name); err != nil {
			return err
		}
	}
	return nil
}

func (e *encoder) keyName(n *node, key reflect.Value) (string, error) {
	if n.shape == stringShape && utf8.ValidString(key.String()) {
		return key.String(), nil
	}
	start := len(e.out)
	err := e.value(n, nil, key)
	quoted := mcp.Raw(e.out[start:])
	if e.out = e.out[:start]; err == nil && quoted.Kind() != '"' {
		err = e.add("has a key that is not encoded as a string")
	}
	return scan.Text(quoted), err
}

func (e *encoder) members(n *node, v reflect.Value) error {
	e.out = append(e.out, '{')
	for _, f := range n.fields {
		member := f.in(v, follow)
		if !follow(member).IsValid() || f.omitZero && f.isZero(member) {
			continue
		}
		before, mark := len(e.out), len(e.faults)
		e.comma()
		e.out = append(append(e.out, f.quoted...), ':')
		start := len(e.out)
		err := e.value(f.node, f.rules, member)
		if f.omitEmpty && isEmpty(e.out[start:]) {
			e.out, e.faults = e.out[:before], e.faults[:mark]
			continue
		}
		if e.inMember(mark, f.name); err != nil {
			return err
		}
	}
	if n.rest != nil {
		if rest := follow(n.rest.in(v, follow)); rest.IsValid() && rest.Len() > 0 {
			if err := e.rest(n, rest); err != nil {
				return err
			}
		}
	}
	e.out = append(e.out, '}')
	return nil
}

func isEmpty(value []byte) bool {
	switch string(value) {
	case "null", `""`, "{}", "[]":
		return true
	}
	return false
}

// rest adds the members of a struct's embedded map or raw object.
func (e *encoder) rest(n *node, rest reflect.Value) error {
	if n.rest.node.shape == mapShape {
		return e.entries(n.rest.node, nil, rest, n.byName)
	}
	raw, err := json.Marshal(mcp.Raw(rest.Bytes()), scan.Lenient)
	var members mcp.Object
	if err == nil {
		members, err = mcp.ParseObject(raw)
	}
	if err != nil {
		return e.addAt(memberStep(n.rest.name), refusal(err))
	}
	for _, m := range members {
		if n.byName[m.Name] != nil {
			return e.addAt(memberStep(m.Name), ruleTwice)
		}
	}
	e.out = members.AppendMembers(e.out)
	return nil
}
