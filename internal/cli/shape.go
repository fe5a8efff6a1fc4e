package cli

import (
	"cmp"
	"slices"
	"strings"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/mayfly/mayfly/internal/scan"
	"github.com/mayfly/mayfly/mcp"
)

// maxParts bounds the subschemas that one shape gathers, since references may form a loop.
const maxParts = 256

// A shape is a JSON Schema read for a person: what to show, and how to take
// what they type. It judges nothing, which is left to a validator.
type shape struct {
	root mcp.Raw
	// parts are the schema and all that it reaches by $ref, allOf, anyOf and oneOf.
	parts []part
}

type part struct {
	mcp.Object
	optional bool // it is one of several alternatives
}

func shapeOf(schema mcp.Raw) shape { return shape{root: schema}.sub(schema) }

func (s shape) sub(schema mcp.Raw) shape {
	sub := shape{root: s.root}
	sub.gather(schema, false)
	return sub
}

func (s *shape) gather(schema mcp.Raw, optional bool) {
	members, err := mcp.ParseObject(schema)
	if err != nil || len(s.parts) >= maxParts {
		return
	}
	s.parts = append(s.parts, part{members, optional})
	if pointer, local := strings.CutPrefix(members.Text("$ref"), "#"); local {
		target := s.root
		for name := range jsontext.Pointer(pointer).Tokens() {
			object, _ := mcp.ParseObject(target)
			target = object.Get(name)
		}
		s.gather(target, optional)
	}
	for _, keyword := range []string{"allOf", "anyOf", "oneOf"} {
		for _, branch := range elements(members.Get(keyword)) {
			s.gather(branch, optional || keyword != "allOf")
		}
	}
}

func elements(array mcp.Raw) []mcp.Raw {
	all, _ := scan.Elements(array) // anything else has none
	return all
}

// get returns the first value of a keyword.
func (s shape) get(keyword string) mcp.Raw {
	for _, p := range s.parts {
		if value := p.Get(keyword); value != nil {
			return value
		}
	}
	return nil
}

// text returns a title or description of s itself, not of one of its choices.
func (s shape) text(keyword string) string {
	for _, p := range s.parts {
		if text := p.Text(keyword); text != "" && (!p.optional || p.Get("const") == nil) {
			return text
		}
	}
	return ""
}

func (s shape) items() shape { return s.sub(s.get("items")) }

// types returns the names of the types that s allows, or none if it does not say.
func (s shape) types() []string {
	var types []string
	for _, p := range s.parts {
		for _, raw := range append(elements(p.Get("type")), p.Get("type")) {
			if name := scan.Text(raw); name != "" && !slices.Contains(types, name) {
				types = append(types, name)
			}
		}
	}
	return types
}

func (s shape) allows(typeName string) bool { return slices.Contains(s.types(), typeName) }

func (s shape) typeName() string {
	names := slices.DeleteFunc(s.types(), func(name string) bool { return name == "null" })
	if i, of := slices.Index(names, "array"), s.items().types(); i >= 0 && len(of) == 1 {
		names[i] = of[0] + "[]"
	}
	return cmp.Or(strings.Join(names, "|"), "any")
}

// A choice is one of the values that a schema lists.
type choice struct {
	value mcp.Raw
	title string
}

func (s shape) choices() []choice {
	var choices []choice
	for _, p := range s.parts {
		if value := p.Get("const"); value != nil {
			choices = append(choices, choice{value, cmp.Or(p.Text("title"), display(value))})
		}
		titles := elements(p.Get("enumNames"))
		for i, value := range elements(p.Get("enum")) {
			choices = append(choices, choice{value, display(value)})
			if i < len(titles) {
				choices[len(choices)-1].title = display(titles[i])
			}
		}
	}
	return choices
}

// rules returns, in brackets, what a person needs to know of the values that s allows.
func (s shape) rules() string {
	var rules, values []string
	for _, c := range append(s.choices(), s.items().choices()...) {
		values = append(values, display(c.value))
	}
	if values != nil {
		rules = append(rules, "one of "+strings.Join(values, ", "))
	}
	for _, keyword := range []string{"format", "pattern", "minimum", "maximum", "minLength", "maxLength", "minItems", "maxItems", "default"} {
		if value := s.get(keyword); value != nil {
			rules = append(rules, keyword+" "+cmp.Or(display(value), `""`))
		}
	}
	if rules == nil {
		return ""
	}
	return "(" + strings.Join(rules, "; ") + ")"
}

// A field is one property of an object's shape.
type field struct {
	shape
	name     string
	required bool
}

// fields returns the properties in the schema's order.
func (s shape) fields() []field {
	required, seen := map[string]bool{}, map[string]bool{}
	for _, p := range s.parts {
		for _, name := range elements(p.Get("required")) {
			required[scan.Text(name)] = required[scan.Text(name)] || !p.optional
		}
	}
	var fields []field
	for _, p := range s.parts {
		properties, _ := mcp.ParseObject(p.Get("properties"))
		for _, property := range properties {
			if !seen[property.Name] {
				seen[property.Name] = true
				fields = append(fields, field{s.sub(property.Value), property.Name, required[property.Name]})
			}
		}
	}
	return fields
}

// field returns one property, or else the shape that unnamed ones have.
func (s shape) field(name string) (f shape, named bool) {
	for _, f := range s.fields() {
		if f.name == name {
			return f.shape, true
		}
	}
	return s.sub(s.get("additionalProperties")), false
}
