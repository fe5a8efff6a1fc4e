package headers

import (
	"bytes"
	"errors"
	"fmt"
	"math"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/mayfly/mayfly/internal/scan"
	"github.com/mayfly/mayfly/mcp"
)

const (
	keyword        = "x-mcp-header"
	maxSchemaDepth = 64
	maxSafeInteger = 1<<53 - 1
)

// Params lists the arguments of one tool that travel as Mcp-Param-* headers too.
type Params []param

type param struct {
	header string // the part after Mcp-Param-
	path   []string
}

// MayHaveParams reports, without parsing it, whether JSON could hold an x-mcp-header.
func MayHaveParams(data mcp.Raw) bool { return bytes.Contains(data, []byte(keyword)) }

// ParseParams finds the x-mcp-header annotations of an input schema. An error
// means that the specification makes the tool invalid.
func ParseParams(schema mcp.Raw) (Params, error) {
	var params Params
	err := params.collect(schema, nil, true, 0)
	return params, err
}

// collect walks a subschema. It is reachable if only "properties" lead to it.
func (ps *Params) collect(schema mcp.Raw, path []string, reachable bool, depth int) error {
	if !MayHaveParams(schema) {
		return nil
	}
	if depth > maxSchemaDepth {
		return fmt.Errorf("%s is nested deeper than %d levels", keyword, maxSchemaDepth)
	}
	if elements, err := scan.Elements(schema); err == nil {
		for _, element := range elements {
			if err := ps.collect(element, path, false, depth+1); err != nil {
				return err
			}
		}
	}
	members, _ := mcp.ParseObject(schema) // other kinds of value hold no schemas
	for _, m := range members {
		var err error
		switch m.Name {
		case keyword:
			err = ps.add(members, path, reachable)
		case "const", "default", "enum", "examples": // data, not schemas
		case "properties", "patternProperties", "dependentSchemas", "dependencies", "$defs", "definitions":
			named, _ := mcp.ParseObject(m.Value)
			for _, sub := range named {
				subpath := append(slices.Clip(path), sub.Name)
				err = errors.Join(err, ps.collect(sub.Value, subpath, reachable && m.Name == "properties", depth+1))
			}
		default:
			err = ps.collect(m.Value, path, false, depth+1)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

var token = regexp.MustCompile("^[-!#$%&'*+.^_`|~0-9A-Za-z]+$")

func (ps *Params) add(property mcp.Object, path []string, reachable bool) error {
	header := property.Text(keyword)
	var fault string
	switch {
	case !reachable || len(path) == 0:
		fault = `must be on a property that only "properties" lead to`
	case !token.MatchString(header):
		fault = "must be a valid HTTP header name"
	case !primitive(property.Get("type")):
		fault = "must be on a string, integer or boolean"
	case slices.ContainsFunc(*ps, func(p param) bool { return strings.EqualFold(p.header, header) }):
		fault = "is used twice"
	default:
		*ps = append(*ps, param{header, path})
		return nil
	}
	return fmt.Errorf("field %q: %s %q %s", strings.Join(path, "."), keyword, header, fault)
}

func primitive(schemaType mcp.Raw) bool {
	names, err := scan.Elements(schemaType)
	if err != nil {
		names = []mcp.Raw{schemaType}
	}
	names = slices.DeleteFunc(names, func(name mcp.Raw) bool { return scan.Text(name) == "null" })
	return len(names) > 0 && !slices.ContainsFunc(names, func(name mcp.Raw) bool {
		return !slices.Contains([]string{"string", "integer", "boolean"}, scan.Text(name))
	})
}

// Set calls set with each header that arguments call for.
func (ps Params) Set(arguments mcp.Raw, set func(header, value string)) error {
	return ps.each(arguments, func(p param, value mcp.Raw) error {
		if text, ok := spell(value); ok {
			set(ParamPrefix+p.header, Encode(text))
		}
		return nil
	})
}

// Check returns a [mcp.CodeHeaderMismatch] error if a request's headers and arguments differ.
func (ps Params) Check(req *mcp.Request) error {
	if req.ParamHeaders == nil {
		return nil
	}
	return ps.each(req.Arguments, func(p param, value mcp.Raw) error {
		want, wanted := spell(value)
		header, sent := req.ParamHeaders[strings.ToLower(p.header)]
		got, err := Decode(header)
		if number := mcp.Raw(got); value.Kind() == '0' && number.Kind() == '0' && number.IsValid() {
			got, _ = spell(number)
		}
		switch argument := strings.Join(p.path, "."); {
		case err != nil:
			return Mismatch(ParamPrefix+p.header, "%v", err)
		case wanted && !sent:
			return Mismatch(ParamPrefix+p.header, "is missing; it must repeat the argument %q", argument)
		case sent && (!wanted || got != want):
			return Mismatch(ParamPrefix+p.header, "does not match the argument %q", argument)
		}
		return nil
	})
}

// Mismatch is the error for a header that is missing, malformed or at odds with the body.
func Mismatch(header, format string, args ...any) *mcp.Error {
	return mcp.Errorf(mcp.CodeHeaderMismatch, "the %s header %s", header, fmt.Sprintf(format, args...))
}

// each calls visit with every param's value, which is nil where it is absent.
func (ps Params) each(arguments mcp.Raw, visit func(param, mcp.Raw) error) error {
	if len(ps) == 0 {
		return nil
	}
	root, _ := mcp.ParseObject(arguments)
	for _, p := range ps {
		var value mcp.Raw
		for i, object := 0, root; i < len(p.path); i++ {
			if i > 0 {
				object, _ = mcp.ParseObject(value)
			}
			if other, found := object.Lookalike(p.path[i]); found {
				return mcp.Errorf(mcp.CodeInvalidParams, "the argument %q must be spelt %q", other, p.path[i])
			}
			value = object.Get(p.path[i])
		}
		if err := visit(p, value); err != nil {
			return err
		}
	}
	return nil
}

// spell returns a primitive value as a header has it. Whole numbers have one spelling.
func spell(value mcp.Raw) (text string, ok bool) {
	switch value.Kind() {
	case '"':
		return scan.Text(value), true
	case 't', 'f':
		return string(value), true
	case '0':
		if f, err := strconv.ParseFloat(string(value), 64); err == nil && f == math.Trunc(f) && math.Abs(f) <= maxSafeInteger {
			return strconv.FormatInt(int64(f), 10), true
		}
		return string(value), true
	}
	return "", false
}
