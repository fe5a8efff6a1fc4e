package schema

import (
	"bytes"
	"errors"
	"reflect"
	"slices"
	"strconv"
	"unicode/utf8"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/mayfly/mayfly/internal/scan"
	"github.com/mayfly/mayfly/mcp"
)

// A decoder follows a plan from JSON to a Go value that starts as zero. A
// broken rule goes into the report; its methods fail only to end the walk.
type decoder struct {
	report
	dec   *jsontext.Decoder
	room  int    // levels of nesting that are left
	texts []byte // short strings share an allocation
}

func (d *decoder) value(n *node, r *rules, v reflect.Value) error {
	switch n.shape {
	case pointerShape:
		if d.dec.PeekKind() == 'n' {
			return d.dec.SkipValue()
		}
		return d.value(n.target(), r, allocate(v))
	case listShape, mapShape, structShape:
		return d.container(n, r, v)
	}
	raw, err := d.dec.ReadValue()
	if err != nil {
		return err
	}
	return d.leaf(n, r, raw, v)
}

// leaf stores a value that the plan does not look into.
func (d *decoder) leaf(n *node, r *rules, raw mcp.Raw, v reflect.Value) error {
	got := typeOf(raw.Kind())
	if got != n.jsonType && n.jsonType != "" && n.shape != ownShape && (got != typeNumber || n.jsonType != typeInteger) {
		return d.add(ruleType(got, n.jsonType))
	}
	switch n.shape {
	case boolShape:
		v.SetBool(raw[0] == 't')
		return nil
	case stringShape:
		text := d.unquote(raw)
		v.SetString(text)
		return d.add(r.checkText(text))
	case intShape, uintShape, floatShape:
		x, broken := readNumber(n, raw)
		if broken == "" {
			x.store(n, v)
			broken = r.checkNumber(n, x)
		}
		return d.add(broken)
	}
	if deeperThan(raw, d.room) {
		return d.tooDeep()
	}
	if n.shape == anyShape {
		tree, err := parseTree(raw, goNumber)
		if tree != nil {
			v.Set(reflect.ValueOf(tree))
		}
		return err
	}
	return d.opaque(n, r, raw, v)
}

// goNumber is a number in an any: a float64, unless that would lose an
// integer's digits or overflow.
func goNumber(text mcp.Raw) (any, string) {
	const exactDigits, exactUpTo = 15, 1 << 53
	if len(text) > exactDigits && !hasFraction(text) {
		switch i, err := strconv.ParseInt(view(text), 10, 64); {
		case err != nil:
			return text.Clone(), ""
		case i > exactUpTo || i < -exactUpTo:
			return i, ""
		}
	}
	if f, err := strconv.ParseFloat(view(text), 64); err == nil {
		return f, ""
	}
	return text.Clone(), ""
}

func (d *decoder) opaque(n *node, r *rules, raw mcp.Raw, v reflect.Value) error {
	var broken string
	switch {
	case n.shape == ownShape:
		var err error
		if raw, err = n.own.Arguments(raw); err != nil {
			return d.adopt(err)
		}
	case n.typ == bigIntType:
		raw, broken = whole(raw)
	case r != nil:
		broken = r.checkText(scan.Text(raw))
	}
	if broken == "" {
		broken = refusal(json.Unmarshal(raw, v.Addr().Interface(), n.options))
		if broken != "" && n.typ == timeType {
			broken = ruleFormat("date-time") + ", such as 2026-07-28T09:30:00Z"
		}
	}
	return d.add(broken)
}

// adopt takes over what the general validator found.
func (r *report) adopt(err error) error {
	invalid, ok := errors.AsType[*Error](err)
	if !ok {
		return err
	}
	for _, f := range invalid.faults {
		if err := r.addAt(f.path, f.rule); err != nil {
			return err
		}
	}
	return nil
}

// unquote returns a JSON string's content, copying it once.
func (d *decoder) unquote(raw mcp.Raw) string {
	const short, shared = 64, 512
	var buffer []byte
	if len(raw) <= short {
		if cap(d.texts) < len(raw) {
			d.texts = make([]byte, 0, min(shared, len(raw)+len(d.dec.UnreadBuffer())/2))
		}
		buffer = d.texts
	}
	if inner := raw[1 : len(raw)-1]; bytes.IndexByte(inner, '\\') < 0 && utf8.Valid(inner) {
		buffer = append(buffer, inner...)
	} else {
		if buffer == nil {
			buffer = make([]byte, 0, len(raw))
		}
		buffer, _ = jsontext.AppendUnquote(buffer, raw) // the only error says that it put in U+FFFD
	}
	if len(raw) <= short {
		d.texts = buffer[len(buffer):]
	}
	return view(buffer)
}

func (d *decoder) container(n *node, r *rules, v reflect.Value) (err error) {
	if got := typeOf(d.dec.PeekKind()); got != n.jsonType {
		if err := d.dec.SkipValue(); err != nil {
			return err
		}
		return d.add(ruleType(got, n.jsonType))
	}
	if d.room == 0 {
		return d.tooDeep()
	}
	if _, err := d.dec.ReadToken(); err != nil {
		return err
	}
	d.room--
	switch n.shape {
	case listShape:
		err = d.items(n, r, v)
	case mapShape:
		err = d.entries(n, r, v)
	default:
		err = d.members(n, v)
	}
	d.room++
	if err == nil {
		_, err = d.dec.ReadToken()
	}
	return err
}

func (d *decoder) items(n *node, r *rules, v reflect.Value) error {
	most, grows := -1, v.Kind() == reflect.Slice
	if !grows {
		most = v.Len()
	} else if r != nil {
		most = r.maxItems
	}
	count, before := 0, len(d.faults)
	for ; d.dec.PeekKind() != ']'; count++ {
		if most >= 0 && count >= most { // counted for the error, and not kept
			if err := d.dec.SkipValue(); err != nil {
				return err
			}
			continue
		}
		if grows {
			if count == v.Cap() {
				v.Grow(max(count, 4))
			}
			v.SetLen(count + 1)
		}
		mark := len(d.faults)
		err := d.value(n.elem, r.elements(), v.Index(count))
		if d.inItem(mark, count); err != nil {
			return err
		}
	}
	if grows && count == 0 {
		v.Set(reflect.MakeSlice(n.typ, 0, 0))
	}
	if len(d.faults) > before {
		return nil
	}
	return d.add(r.checkList(v, count))
}

func (d *decoder) entries(n *node, r *rules, v reflect.Value) error {
	v.Set(reflect.MakeMap(n.typ))
	key, elem := reflect.New(n.key.typ).Elem(), reflect.New(n.elem.typ).Elem()
	for d.dec.PeekKind() != '}' {
		quoted, err := d.dec.ReadValue()
		if err != nil {
			return err
		}
		if err := d.entry(n, r, quoted, v, key, elem); err != nil {
			return err
		}
	}
	return nil
}

// entry reads the value of a member into a map, by way of key and elem.
func (d *decoder) entry(n *node, r *rules, quoted mcp.Raw, v, key, elem reflect.Value) error {
	key.SetZero()
	elem.SetZero()
	name, mark := d.unquote(quoted), len(d.faults)
	var err error
	if n.key.shape == stringShape {
		key.SetString(name)
	} else if err = d.leaf(n.key, nil, quoted, key); len(d.faults) > mark {
		d.faults[mark].rule = "has a name that " + d.faults[mark].rule
	} else if v.MapIndex(key).IsValid() {
		err = d.add("is another spelling of an earlier name")
	}
	if err == nil {
		err = d.value(n.elem, r.elements(), elem)
	}
	d.inMember(mark, name)
	v.SetMapIndex(key, elem)
	return err
}

func (d *decoder) members(n *node, v reflect.Value) error {
	var few [32]bool
	present := few[:]
	if len(n.fields) > len(few) {
		present = make([]bool, len(n.fields))
	}
	for next := 0; d.dec.PeekKind() != '}'; {
		quoted, err := d.dec.ReadValue()
		if err != nil {
			return err
		}
		var f *field
		if next < len(n.fields) && n.fields[next].quoted == string(quoted) {
			f = n.fields[next]
		} else if f = n.byName[view(quoted[1:len(quoted)-1])]; f == nil {
			f = n.byName[scan.Text(quoted)]
		}
		switch {
		case f == nil:
			err = d.stranger(n, quoted, v)
		case f.optional && d.dec.PeekKind() == 'n':
			next, err = f.position+1, d.dec.SkipValue()
		default:
			next, present[f.position] = f.position+1, true
			mark := len(d.faults)
			err = d.value(f.node, f.rules, f.in(v, allocate))
			d.inMember(mark, f.name)
		}
		if err != nil {
			return err
		}
	}
	for i, f := range n.fields {
		if present[i] {
			continue
		}
		err := d.absent(f, v)
		if !f.optional {
			err = d.addAt(memberStep(f.name), ruleRequired)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// stranger deals with a member that is not one of a struct's fields.
func (d *decoder) stranger(n *node, quoted mcp.Raw, v reflect.Value) error {
	if n.rest != nil {
		return d.keep(n.rest.node, quoted, allocate(n.rest.in(v, allocate)))
	}
	if !n.open {
		known := make([]string, len(n.fields))
		for i, f := range n.fields {
			known[i] = f.name
		}
		name := scan.Text(quoted)
		if err := d.addAt(memberStep(name), ruleUnknownAmong(name, known)); err != nil {
			return err
		}
	}
	return d.dec.SkipValue()
}

// keep adds a member to an embedded map or raw object.
func (d *decoder) keep(n *node, quoted mcp.Raw, rest reflect.Value) error {
	if n.shape == mapShape {
		if rest.IsNil() {
			rest.Set(reflect.MakeMap(n.typ))
		}
		return d.entry(n, nil, quoted, rest, reflect.New(n.key.typ).Elem(), reflect.New(n.elem.typ).Elem())
	}
	object := rest.Bytes()
	if len(object) == 0 {
		object = append(object, '{')
	} else {
		object[len(object)-1] = ','
	}
	object = append(append(object, quoted...), ':')
	raw, err := d.dec.ReadValue()
	if err == nil && deeperThan(raw, d.room) {
		return d.tooDeep()
	}
	rest.SetBytes(append(append(slices.Grow(object, len(raw)+1), raw...), '}'))
	return err
}

// absent gives a field its default or, if it is a struct, its fields theirs.
func (d *decoder) absent(f *field, v reflect.Value) error {
	if f.fallback != nil {
		return d.fallback(f, f.in(v, allocate))
	}
	if f.node.shape != structShape {
		return nil
	}
	if v = f.in(v, follow); v.IsValid() {
		for _, inner := range f.node.fields {
			if err := d.absent(inner, v); err != nil {
				return err
			}
		}
	}
	return nil
}

// fallback decodes a default afresh, so that no two calls share a slice or map.
func (d *decoder) fallback(f *field, v reflect.Value) error {
	s, outer := scan.New(f.fallback, 0), d.dec
	defer s.Release()
	d.dec = &s.Decoder
	err := d.value(f.node, f.rules, v)
	d.dec = outer
	return err
}
