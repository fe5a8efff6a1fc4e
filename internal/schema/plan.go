package schema

import (
	"encoding"
	"errors"
	"fmt"
	"math/big"
	"reflect"
	"slices"
	"time"

	"github.com/go-json-experiment/json"

	"github.com/mayfly/mayfly/internal/scan"
	"github.com/mayfly/mayfly/mcp"
)

// A shape is the way in which a Go type becomes JSON.
type shape uint8

const (
	boolShape shape = iota
	intShape
	uintShape
	floatShape
	stringShape
	listShape // a slice or an array
	mapShape
	structShape
	pointerShape
	anyShape
	opaqueShape // left to json: it has methods, or json has a special form for it
	ownShape    // opaque, with a JSONSchema method
)

// A node is the plan for one Go type.
type node struct {
	shape     shape
	typ       reflect.Type
	jsonType  string // "" for any
	bits      int    // of a number
	recursive bool
	planned   bool

	elem *node // of a list, map or pointer
	key  *node // of a map

	fields []*field
	byName map[string]*field
	rest   *field // takes the members that no field does
	open   bool   // without rest, such members are ignored

	options  json.Options // for an opaque value
	keywords mcp.Object   // what else is known of an opaque value
	own      *Schema
}

// target is the plan of what n points to, or else n.
func (n *node) target() *node {
	for n.shape == pointerShape {
		n = n.elem
	}
	return n
}

type schemaSupplier interface{ JSONSchema() []byte }

var (
	rawType    = reflect.TypeFor[mcp.Raw]()
	timeType   = reflect.TypeFor[time.Time]()
	bigIntType = reflect.TypeFor[big.Int]()
)

func has[Methods any](t reflect.Type) bool {
	return reflect.PointerTo(t).Implements(reflect.TypeFor[Methods]())
}

type planner struct {
	purpose     purpose
	nodes       map[reflect.Type]*node
	fields      []*field
	runsMethods bool
}

func (p *planner) plan(t reflect.Type) (*node, error) {
	if n, ok := p.nodes[t]; ok {
		n.recursive = n.recursive || !n.planned
		return n, nil
	}
	n := &node{typ: t, options: json.JoinOptions(scan.Stable, exactFor(t))}
	if t.Name() != "" { // only a named type can contain itself
		p.nodes[t] = n
	}
	err := p.fill(n)
	n.planned = true
	return n, err
}

// methods reports whether json would call a JSON or a text method of t.
func (p *planner) methods(t reflect.Type) (forJSON, forText bool) {
	if p.purpose == forOutput {
		return has[json.MarshalerTo](t) || has[json.Marshaler](t), has[encoding.TextAppender](t) || has[encoding.TextMarshaler](t)
	}
	return has[json.UnmarshalerFrom](t) || has[json.Unmarshaler](t), has[encoding.TextUnmarshaler](t)
}

func (p *planner) fill(n *node) (err error) {
	t := n.typ
	forJSON, forText := p.methods(t)
	n.shape = opaqueShape
	switch {
	case has[schemaSupplier](t):
		n.shape, p.runsMethods = ownShape, true
		if n.own, err = Compile(reflect.New(t).Interface().(schemaSupplier).JSONSchema()); err != nil {
			return fmt.Errorf("the JSONSchema of %v: %w", t, err)
		}
		n.jsonType = n.own.members.Text("type")
	case t == timeType:
		n.jsonType, n.keywords = typeString, keyword("format", "date-time")
	case t == bigIntType:
		n.jsonType = typeInteger
	case t == numberType:
		n.jsonType = typeNumber
	case t == reflect.TypeFor[time.Duration]():
		return errors.New("time.Duration has no JSON form: use a number with the unit in its name, or a string")
	case t == rawType:
	case forJSON:
		p.runsMethods = true
	case forText:
		n.jsonType, p.runsMethods = typeString, true
	default:
		return p.fillByKind(n)
	}
	return nil
}

func (p *planner) fillByKind(n *node) (err error) {
	switch t := n.typ; t.Kind() {
	case reflect.Bool:
		n.shape, n.jsonType = boolShape, typeBoolean
	case reflect.Int, reflect.Int8, reflect.Int16, reflect.Int32, reflect.Int64:
		n.shape, n.jsonType = intShape, typeInteger
	case reflect.Uint, reflect.Uint8, reflect.Uint16, reflect.Uint32, reflect.Uint64, reflect.Uintptr:
		n.shape, n.jsonType = uintShape, typeInteger
	case reflect.Float32, reflect.Float64:
		n.shape, n.jsonType = floatShape, typeNumber
	case reflect.String:
		n.shape, n.jsonType = stringShape, typeString
	case reflect.Slice, reflect.Array:
		if t.Elem() == reflect.TypeFor[byte]() {
			n.jsonType, n.keywords = typeString, keyword("contentEncoding", "base64")
			return nil
		}
		n.shape, n.jsonType = listShape, typeArray
		n.elem, err = p.plan(t.Elem())
	case reflect.Map:
		n.shape, n.jsonType = mapShape, typeObject
		if n.key, err = p.planKey(t.Key()); err == nil {
			n.elem, err = p.plan(t.Elem())
		}
	case reflect.Struct:
		n.shape, n.jsonType, n.open = structShape, typeObject, p.purpose != forInput
		err = p.planFields(n)
	case reflect.Pointer:
		var chain []reflect.Type
		for to := t; to.Kind() == reflect.Pointer; to = to.Elem() {
			if slices.Contains(chain, to) {
				return fmt.Errorf("%v points to itself", t)
			}
			chain = append(chain, to)
		}
		n.shape = pointerShape
		delete(p.nodes, t) // what it points to closes any cycle
		n.elem, err = p.plan(t.Elem())
	case reflect.Interface:
		if n.shape = anyShape; t.NumMethod() > 0 && p.purpose != forOutput {
			return fmt.Errorf("nothing can be decoded into the interface %v: use a concrete type", t)
		}
	default:
		return fmt.Errorf("%v has no JSON form", t)
	}
	if n.isNumber() {
		n.bits = n.typ.Bits()
	}
	return err
}

func (p *planner) planKey(t reflect.Type) (*node, error) {
	key, err := p.plan(t)
	switch {
	case err != nil:
		return nil, err
	case key.isNumber():
		return quoted(key), nil
	case key.jsonType == typeString, key.shape == opaqueShape && key.jsonType == "":
		return key, nil
	}
	return nil, fmt.Errorf("%v cannot be the key of a JSON object", t)
}

func (n *node) isNumber() bool {
	return n.shape == intShape || n.shape == uintShape || n.shape == floatShape
}

// quoted returns the plan for a number that is written as a string.
func quoted(n *node) *node {
	pattern := `^-?(0|[1-9][0-9]*)$`
	switch n.shape {
	case pointerShape:
		return &node{shape: pointerShape, typ: n.typ, elem: quoted(n.elem)}
	case uintShape:
		pattern = `^(0|[1-9][0-9]*)$`
	case floatShape:
		pattern = `^-?(0|[1-9][0-9]*)(\.[0-9]+)?([eE][-+]?[0-9]+)?$`
	}
	return &node{
		shape: opaqueShape, typ: n.typ, jsonType: typeString, keywords: keyword("pattern", pattern),
		options: json.JoinOptions(scan.Stable, json.StringifyNumbers(true)),
	}
}

func keyword(name, text string) mcp.Object { return mcp.Object{{Name: name, Value: mcp.Quote(text)}} }

// finish reads the fields' tags. It waits until every type is planned, since
// a default is checked by decoding it.
func (p *planner) finish() error {
	for _, f := range p.fields {
		if err := f.readTags(p.purpose); err != nil {
			return f.blame(err)
		}
	}
	for _, f := range p.fields {
		if f.fallback == nil {
			continue
		}
		d := decoder{room: maxNesting, report: report{limit: 1}}
		if err := d.outcome(d.fallback(f, reflect.New(f.node.typ).Elem())); err != nil {
			return f.blame(fmt.Errorf("bad default: %w", err))
		}
	}
	return nil
}

// allocate returns what v points to, making it if need be, or else v.
func allocate(v reflect.Value) reflect.Value {
	for v.Kind() == reflect.Pointer {
		if v.IsNil() {
			v.Set(reflect.New(v.Type().Elem()))
		}
		v = v.Elem()
	}
	return v
}

// follow returns what v points to, which is not valid if v is nil, or else v.
func follow(v reflect.Value) reflect.Value {
	for v.Kind() == reflect.Pointer {
		v = v.Elem()
	}
	return v
}
