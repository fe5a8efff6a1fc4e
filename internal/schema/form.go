package schema

import (
	"errors"
	"fmt"
	"slices"

	"github.com/mayfly/mayfly/internal/scan"
	"github.com/mayfly/mayfly/mcp"
)

// checkForm refuses whatever a client need not be able to show in a form.
func checkForm(form mcp.Object) error {
	properties, err := mcp.ParseObject(form.Get("properties"))
	if err != nil {
		return errors.New("a form must be a struct")
	}
	for _, p := range properties {
		property, _ := mcp.ParseObject(p.Value)
		if err := checkFormField(property); err != nil {
			return fmt.Errorf("field %q: %w", p.Name, err)
		}
	}
	return only(form, "$schema", "properties", "required")
}

func checkFormField(s mcp.Object) error {
	switch s.Text("type") {
	case typeBoolean:
		return only(s)
	case typeInteger, typeNumber:
		return only(s, "minimum", "maximum")
	case typeString:
		if s.Get("enum") != nil || s.Get("oneOf") != nil {
			return only(s, "enum", "enumNames", "oneOf")
		}
		if format := s.Text("format"); !slices.Contains([]string{"", "email", "uri", "date", "date-time"}, format) {
			return fmt.Errorf("a form has the formats email, uri, date and date-time, not %q", format)
		}
		return only(s, "minLength", "maxLength", "format")
	case typeArray:
		items, _ := mcp.ParseObject(s.Get("items"))
		plain := items.Text("type") == typeString && items.Get("enum") != nil
		if titled, _ := mcp.ParseObject(firstElement(items.Get("anyOf"))); !plain && titled.Get("const").Kind() != '"' {
			return errors.New("a list in a form must be of strings, with an enum")
		}
		return errors.Join(only(items, "enum", "anyOf"), only(s, "items", "minItems", "maxItems"))
	}
	return errors.New("a form is flat: it has only strings, numbers, booleans and lists of choices")
}

func only(s mcp.Object, keywords ...string) error {
	if others := s.Without("type", "title", "description", "default").Without(keywords...); len(others) > 0 {
		return fmt.Errorf("a form cannot have %s here", others[0].Name)
	}
	return nil
}

func firstElement(array mcp.Raw) mcp.Raw {
	if elements, _ := scan.Elements(array); len(elements) > 0 {
		return elements[0]
	}
	return nil
}
