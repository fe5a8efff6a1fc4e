package server

import (
	"reflect"
	"slices"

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
	kind    string // its type in the schema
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
		f.fields = append(f.fields, textField{
			PromptArgument: mcp.PromptArgument{
				Name: p.Name, Title: property.Text("title"), Description: property.Text("description"),
				Required: slices.Contains(required, p.Name),
			},
			kind:    property.Text("type"),
			choices: texts(property.Get("enum")),
		})
	}
	return f, nil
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

// decode validates values and stores them in ptr. Text for a field of another
// type is read as JSON, so that "5" is a number. An optional field left blank is absent.
func (f textFields) decode(values mcp.Object, ptr any) error {
	typed := make(mcp.Object, 0, len(values))
	for _, v := range values {
		if field, known := f.field(v.Name); known && v.Value.Kind() == '"' {
			text := mcp.Raw(scan.Text(v.Value))
			if len(text) == 0 && !field.Required {
				continue
			}
			if field.kind != "string" && field.kind != "" && text.IsValid() {
				v.Value = text
			}
		}
		typed = append(typed, v)
	}
	return f.input.Decode(typed.Raw(), ptr)
}
