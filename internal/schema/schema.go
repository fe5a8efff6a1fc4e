package schema

import (
	"bytes"
	stdjson "encoding/json"
	"errors"
	"fmt"
	"runtime"
	"strings"

	"github.com/go-json-experiment/json/jsontext"
	"github.com/santhosh-tekuri/jsonschema/v6"

	"github.com/mayfly/mayfly/internal/scan"
	"github.com/mayfly/mayfly/mcp"
)

const (
	maxSchemaSize    = 1 << 20
	maxSchemaNesting = 128
	maxSubschemas    = 5000
	maxValues        = 1 << 20 // in a value that is validated

	location = "mcp:///schema"
)

// A Schema is a hand-written JSON Schema. It is safe for concurrent use.
type Schema struct {
	raw      mcp.Raw
	members  mcp.Object
	document any
	idle     chan *validator // each counts the work of one validation at a time
}

// Compile reads a JSON Schema, which is 2020-12 unless its $schema names
// 2019-09, draft-07, draft-06 or draft-04. It refuses one that is invalid, too
// large, or refers to another document: nothing is ever fetched or read.
func Compile(raw mcp.Raw) (*Schema, error) {
	if len(raw) > maxSchemaSize {
		return nil, fmt.Errorf("the schema is larger than the limit of %d bytes", maxSchemaSize)
	}
	if deeperThan(raw, maxSchemaNesting) {
		return nil, fmt.Errorf("the schema is nested deeper than the limit of %d levels", maxSchemaNesting)
	}
	document, err := parseTree(raw, exactNumber)
	if err != nil {
		return nil, fmt.Errorf("invalid schema: %w", err)
	}
	subschemas := 0
	visit(document, func(value any) {
		switch value.(type) {
		case map[string]any, bool:
			subschemas++
		}
	})
	if subschemas > maxSubschemas {
		return nil, fmt.Errorf("the schema has more than the limit of %d subschemas", maxSubschemas)
	}
	first, err := newValidator(document)
	if err != nil {
		return nil, explainCompile(document, err)
	}
	s := &Schema{document: document, idle: make(chan *validator, 2*runtime.GOMAXPROCS(0))}
	s.idle <- first
	s.raw, _ = jsontext.AppendFormat(nil, raw, scan.Lenient) // it has just been parsed
	s.members, _ = mcp.ParseObject(s.raw)
	if document == false {
		s.members = mcp.Object{}.With("not", mcp.Raw("{}"))
	}
	return s, nil
}

func exactNumber(text mcp.Raw) (any, string) {
	if huge(text) {
		return nil, ruleHugeNumber
	}
	return stdjson.Number(text), ""
}

func explainCompile(document any, err error) error {
	if load, ok := errors.AsType[*jsonschema.LoadURLError](err); ok {
		isDialect := false
		visit(document, func(value any) {
			object, _ := value.(map[string]any)
			dialect, _ := object["$schema"].(string)
			dialect, _, _ = strings.Cut(dialect, "#")
			isDialect = isDialect || dialect == load.URL
		})
		if isDialect {
			return fmt.Errorf("the JSON Schema dialect %.200q is not supported: use 2020-12 or draft-07", load.URL)
		}
		return fmt.Errorf("the schema refers to %.200q, and other documents are never fetched: put it in $defs", strings.TrimPrefix(load.URL, "mcp:///"))
	}
	if invalid, ok := errors.AsType[*jsonschema.SchemaValidationError](err); ok {
		if cause, ok := errors.AsType[*jsonschema.ValidationError](invalid.Err); ok {
			return fmt.Errorf("invalid schema: %w", explain(cause, document, nil))
		}
	}
	return fmt.Errorf("invalid schema: %s", shorten(strings.ReplaceAll(err.Error(), location, ""), 300))
}

// JSON returns the schema without white space. The bytes are shared: never change them.
func (s *Schema) JSON() mcp.Raw { return s.raw }

// Validate returns an [*Error] if raw breaks the schema, or would take too much work to check.
func (s *Schema) Validate(raw mcp.Raw) error {
	tree, err := parseTree(raw, exactNumber)
	if err == nil {
		_, err = s.check(tree, len(raw))
	}
	return err
}

// Arguments is Validate for what a model wrote. It returns raw without the
// optional members that are null where the schema allows no null, and with
// numbers such as 5.0 spelt as integers. Empty raw is an empty object.
func (s *Schema) Arguments(raw mcp.Raw) (mcp.Raw, error) {
	if len(raw) == 0 {
		raw = mcp.Raw("{}")
	}
	respell := false
	tree, err := parseTree(raw, func(text mcp.Raw) (any, string) {
		respell = respell || asInteger(text) != nil
		return exactNumber(text)
	})
	if err != nil {
		return nil, err
	}
	failure, err := s.check(tree, len(raw))
	if failure != nil && dropNulls(failure, tree) {
		respell = true
		_, err = s.check(tree, len(raw))
	}
	if err != nil {
		return nil, err
	}
	if !respell {
		return raw, nil
	}
	source := scan.New(raw, 0)
	defer source.Release()
	return repair(make([]byte, 0, len(raw)), source, tree), nil
}

// asInteger returns a number such as 5.0 as 5. It is nil for any other, and for one past 64 bits.
func asInteger(text mcp.Raw) mcp.Raw {
	fraction := text[bytes.IndexByte(text, '.')+1:]
	if !hasFraction(text) || !hasFraction(fraction) && len(bytes.Trim(fraction, "0")) > 0 {
		return nil
	}
	if digits, _ := whole(text); len(digits) <= len("18446744073709551615") {
		return digits
	}
	return nil
}

func (s *Schema) check(tree any, size int) (*jsonschema.ValidationError, error) {
	values := countValues(tree)
	if values > maxValues {
		return nil, &Error{[]fault{{rule: fmt.Sprintf("has more than the limit of %d parts", maxValues)}}}
	}
	var v *validator
	select {
	case v = <-s.idle:
	default:
		var err error
		if v, err = newValidator(s.document); err != nil {
			return nil, err
		}
	}
	failure, finished := v.validate(tree, values, size)
	select {
	case s.idle <- v:
	default:
	}
	switch {
	case !finished:
		return nil, &Error{[]fault{{rule: "takes more work to check against the schema than the limit allows"}}}
	case failure != nil:
		return failure, explain(failure, tree, v.properties)
	}
	return nil, nil
}

// dropNulls removes from tree the null members that failed, and reports whether there were any.
func dropNulls(failure *jsonschema.ValidationError, tree any) (dropped bool) {
	if path := failure.InstanceLocation; len(path) > 0 {
		_, parent := locate(tree, path[:len(path)-1])
		object, _ := parent.(map[string]any)
		if value, present := object[path[len(path)-1]]; present && value == nil {
			delete(object, path[len(path)-1])
			dropped = true
		}
	}
	for _, cause := range failure.Causes {
		dropped = dropNulls(cause, tree) || dropped
	}
	return dropped
}

// repair copies the next value of source, which is valid, less the members
// that tree has lost and with whole numbers as integers.
func repair(dst []byte, source *scan.Scanner, tree any) []byte {
	switch tree := tree.(type) {
	case map[string]any:
		dst = append(dst, '{')
		_ = source.Members(func(name string) error {
			member, kept := tree[name]
			if !kept {
				return source.SkipValue()
			}
			if dst[len(dst)-1] != '{' {
				dst = append(dst, ',')
			}
			dst = repair(append(scan.AppendQuote(dst, name), ':'), source, member)
			return nil
		})
		return append(dst, '}')
	case []any:
		_, _ = source.ReadToken()
		dst = append(dst, '[')
		for i, item := range tree {
			if i > 0 {
				dst = append(dst, ',')
			}
			dst = repair(dst, source, item)
		}
		_, _ = source.ReadToken()
		return append(dst, ']')
	}
	value, _ := source.Value()
	if value.Kind() == '0' {
		if digits := asInteger(value); digits != nil {
			value = digits
		}
	}
	return append(dst, value...)
}
