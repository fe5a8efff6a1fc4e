package server

import (
	"reflect"
	"slices"
	"strings"

	"github.com/mayfly/mayfly/internal/scan"
	"github.com/mayfly/mayfly/internal/schema"
	"github.com/mayfly/mayfly/mcp"
)

// textFields are the fields of a struct that is filled from text: a prompt's
// arguments or a template's variables.
type textFields struct {
	input  *schema.Typed
	fields []textField
}

type textField struct {
	mcp.PromptArgument
	list    bool
	kind    string // its type in the schema, or its elements'
	choices []string
}

func textFieldsOf[In any]() (textFields, error) {
	input, err := schema.Input(reflect.TypeFor[In]())
	if err != nil {
		return textFields{}, err
	}
	root, _ := mcp.ParseObject(input.JSON())
	properties, _ := mcp.ParseObject(root.Get("properties"))
	required := texts(root.Get("required"))
	f := textFields{input: input}
	for _, p := range properties {
		property, _ := mcp.ParseObject(p.Value)
		each, list := property, property.Text("type") == "array"
		if list {
			each, _ = mcp.ParseObject(property.Get("items"))
		}
		f.fields = append(f.fields, textField{
			PromptArgument: mcp.PromptArgument{
				Name: p.Name, Title: property.Text("title"), Description: property.Text("description"),
				Required: slices.Contains(required, p.Name),
			},
			list: list, kind: each.Text("type"), choices: choicesOf(each),
		})
	}
	return f, nil
}

// choicesOf returns a schema's enum, which with titles is a oneOf of constants.
func choicesOf(property mcp.Object) []string {
	titled, _ := scan.Elements(property.Get("oneOf"))
	if len(titled) == 0 {
		return texts(property.Get("enum"))
	}
	for i := range titled {
		choice, _ := mcp.ParseObject(titled[i])
		if titled[i] = choice.Get("const"); titled[i] == nil {
			return nil
		}
	}
	return texts(scan.Array(titled))
}

// texts returns the elements of a JSON array as a user would type them.
func texts(array mcp.Raw) []string {
	elements, _ := scan.Elements(array)
	all := make([]string, len(elements))
	for i, e := range elements {
		if all[i] = string(e); e.Kind() == '"' {
			all[i] = scan.Text(e)
		}
	}
	return all
}

func (f textFields) field(name string) (textField, bool) {
	i := slices.IndexFunc(f.fields, func(field textField) bool { return field.Name == name })
	if i < 0 {
		return textField{}, false
	}
	return f.fields[i], true
}

// value returns text as one value of f's. For another type than a string it is
// read as JSON, so that "5" is a number.
func (f textField) value(text string) mcp.Raw {
	if f.kind != "string" && f.kind != "" && mcp.Raw(text).IsValid() {
		return mcp.Raw(text)
	}
	return mcp.Quote(text)
}

func (f textField) values(texts []string) mcp.Raw {
	values := make([]mcp.Raw, len(texts))
	for i, text := range texts {
		values[i] = f.value(text)
	}
	return scan.Array(values)
}

// decode validates values and stores them in ptr. A list is a JSON array, or
// has commas. An optional field left blank is absent.
func (f textFields) decode(values mcp.Object, ptr any) error {
	typed := make(mcp.Object, 0, len(values))
	for _, v := range values {
		if field, known := f.field(v.Name); known && v.Value.Kind() == '"' {
			switch text := scan.Text(v.Value); {
			case text == "" && !field.Required:
				continue
			case !field.list:
				v.Value = field.value(text)
			case mcp.Raw(text).Kind() == '[' && mcp.Raw(text).IsValid():
				v.Value = mcp.Raw(text)
			default:
				v.Value = field.values(commaSeparated(text))
			}
		}
		typed = append(typed, v)
	}
	return f.input.Decode(typed.Raw(), ptr)
}

func commaSeparated(text string) (parts []string) {
	for part := range strings.SplitSeq(text, ",") {
		if part = strings.TrimSpace(part); part != "" {
			parts = append(parts, part)
		}
	}
	return parts
}
