// Package schema derives JSON Schemas from Go types and checks JSON against
// schemas, derived or hand-written.
//
// A Go type is compiled to a plan, which decodes or encodes a value and checks
// it in the same pass. Only hand-written schemas go to the general validator.
package schema

import (
	"bytes"
	"errors"
	"fmt"
	"reflect"
	"sync"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/mayfly/mayfly/internal/headers"
	"github.com/mayfly/mayfly/internal/scan"
	"github.com/mayfly/mayfly/mcp"
)

// A Typed is the schema of a Go type. It is safe for concurrent use.
type Typed struct {
	pointer reflect.Type // to the type
	root    *node
	json    mcp.Raw
	quick   bool
}

// A purpose is what a type is used for.
type purpose int

const (
	forInput purpose = iota
	forOutput
	forForm
)

// Input returns the schema of a tool's arguments, which must be a JSON object.
// Use it with [Typed.Decode]. An error names the field that is badly defined.
func Input(t reflect.Type) (*Typed, error) { return typed(t, forInput) }

// Output returns the schema of a tool's result. Use it with [Typed.Encode].
func Output(t reflect.Type) (*Typed, error) { return typed(t, forOutput) }

// Form returns the schema of an elicitation form: a struct of strings,
// numbers, booleans and choices. Use it with [Typed.Decode].
func Form(t reflect.Type) (*Typed, error) { return typed(t, forForm) }

type cacheKey struct {
	t reflect.Type
	p purpose
}

var cache sync.Map // of cacheKey to *Typed; bounded by the types in the program

func typed(t reflect.Type, p purpose) (*Typed, error) {
	if cached, ok := cache.Load(cacheKey{t, p}); ok {
		return cached.(*Typed), nil
	}
	s, err := derive(t, p)
	if err != nil {
		return nil, fmt.Errorf("type %v: %w", t, err)
	}
	cached, _ := cache.LoadOrStore(cacheKey{t, p}, s)
	return cached.(*Typed), nil
}

func derive(t reflect.Type, p purpose) (*Typed, error) {
	b := planner{purpose: p, nodes: map[reflect.Type]*node{}}
	root, err := b.plan(t)
	if err != nil {
		return nil, err
	}
	root = root.target()
	if p != forOutput {
		if root, err = asObject(root); err != nil {
			return nil, err
		}
	}
	if err := b.finish(); err != nil {
		return nil, err
	}
	document, err := render(root, p)
	if err != nil {
		return nil, err
	}
	s := &Typed{pointer: reflect.PointerTo(t), root: root, json: document.Raw(), quick: !b.runsMethods}
	switch p {
	case forInput:
		_, err = headers.ParseParams(s.json)
	case forForm:
		err = checkForm(document)
	}
	return s, err
}

// asObject narrows the plan of a whole input to JSON objects.
func asObject(root *node) (*node, error) {
	switch {
	case root.shape == structShape, root.shape == mapShape:
		return root, nil
	case root.shape == ownShape:
		if root.own.members.Text("type") != typeObject {
			return nil, errors.New(`its JSONSchema must have "type": "object"`)
		}
		return root, nil
	case root.jsonType == "":
		narrowed := *root
		narrowed.jsonType = typeObject
		return &narrowed, nil
	}
	return nil, fmt.Errorf("it is a JSON %s, and must be an object: put it in a struct", root.jsonType)
}

// JSON returns the schema. The bytes are shared: never change them.
func (t *Typed) JSON() mcp.Raw { return t.json }

// Decode checks raw and stores it in *ptr, with defaults for what is absent.
// Empty raw is an empty object. What is wrong with raw is reported as an [*Error].
func (t *Typed) Decode(raw mcp.Raw, ptr any) error {
	if len(raw) == 0 {
		raw = mcp.Raw("{}")
	}
	s := scan.New(raw, 0)
	defer s.Release()
	err := t.decode(decoder{dec: &s.Decoder, room: maxNesting, report: report{limit: maxFaults}}, ptr)
	if err == nil {
		return malformed(s.End())
	}
	return err
}

// quickNesting is below any sensible limit of a transport's, so that taking
// the quick path never lets a message past that limit.
const quickNesting = 16

// Quick returns a function that does what Decode does to the next value of a
// stream, and has no other effect. It also fails on deep nesting, so leave the
// verdict and its wording to Decode. Quick returns nil if decoding would run
// the type's own methods or the general validator.
func (t *Typed) Quick() func(dec *jsontext.Decoder, ptr any) error {
	if !t.quick {
		return nil
	}
	return func(dec *jsontext.Decoder, ptr any) error {
		return t.decode(decoder{dec: dec, room: quickNesting, report: report{limit: 1}}, ptr)
	}
}

func (t *Typed) decode(d decoder, ptr any) error {
	v, err := t.value(ptr)
	if err != nil {
		return err
	}
	v.SetZero()
	return d.outcome(d.value(t.root, nil, allocate(v)))
}

// Encode returns *ptr as JSON, with map keys in order and without the fields
// that are nil pointers. A value that breaks the schema is an [*Error].
func (t *Typed) Encode(ptr any) (mcp.Raw, error) {
	v, err := t.value(ptr)
	if err != nil {
		return nil, err
	}
	if v = follow(v); !v.IsValid() {
		return nil, &Error{[]fault{{rule: "must not be nil"}}}
	}
	buffer := buffers.Get().(*[]byte)
	e := encoder{out: (*buffer)[:0], room: maxNesting, report: report{limit: maxFaults}}
	if err := e.outcome(e.value(t.root, nil, v)); err != nil {
		return nil, err
	}
	if cap(e.out) > largestPooled {
		return e.out, nil
	}
	encoded := bytes.Clone(e.out)
	*buffer = e.out
	buffers.Put(buffer)
	return encoded, nil
}

const largestPooled = 64 << 10

var buffers = sync.Pool{New: func() any { return new([]byte) }}

func (t *Typed) value(ptr any) (reflect.Value, error) {
	v := reflect.ValueOf(ptr)
	if !v.IsValid() || v.Type() != t.pointer || v.IsNil() {
		return v, fmt.Errorf("schema: got %T, need a %v that is not nil", ptr, t.pointer)
	}
	return v.Elem(), nil
}
