package schema

import (
	"errors"
	"fmt"
	"reflect"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/mayfly/mayfly/internal/scan"
	"github.com/mayfly/mayfly/mcp"
)

// valueTags constrain a value or, on a list or map, each of its elements.
var valueTags = []string{
	"enum", "enumTitles", "minimum", "exclusiveMinimum", "maximum", "exclusiveMaximum",
	"minLength", "maxLength", "pattern", "format",
}

var (
	listTags = []string{"minItems", "maxItems", "uniqueItems"}
	allTags  = slices.Concat(valueTags, listTags, []string{"title", "description", "default", "header"})
)

// parseTags returns the tags that are ours. Unlike reflect, it does not pass
// over a malformed or misspelt one in silence, since that would drop a check.
func parseTags(tag reflect.StructTag) (map[string]string, error) {
	var tags map[string]string
	for rest := strings.TrimSpace(string(tag)); rest != ""; rest = strings.TrimSpace(rest) {
		name, after, _ := strings.Cut(rest, ":")
		literal, err := strconv.QuotedPrefix(after)
		if err != nil || literal[0] != '"' || strings.ContainsAny(name, ` ,"`) {
			return nil, fmt.Errorf(`the tag %s is malformed: write name:"value", with each backslash doubled`, shorten(rest, 60))
		}
		rest = after[len(literal):]
		meant := map[string]string{"min": "minimum", "max": "maximum", "desc": "description"}[name]
		if i := slices.IndexFunc(allTags, func(known string) bool { return strings.EqualFold(known, name) }); i >= 0 {
			meant = allTags[i]
		}
		switch meant {
		case "": // another package's
		case name:
			if tags == nil {
				tags = map[string]string{}
			}
			tags[name], _ = strconv.Unquote(literal)
		default:
			return nil, fmt.Errorf("the tag %s must be spelt %s", name, meant)
		}
	}
	return tags, nil
}

func (f *field) readTags(p purpose) error {
	tags, err := parseTags(f.source.Tag)
	if err != nil || tags == nil {
		return err
	}
	target := f.node.target()
	for _, name := range []string{"title", "description"} {
		if text, ok := tags[name]; ok {
			f.annotations = f.annotations.With(name, mcp.Quote(text))
		}
	}
	if text, ok := tags["default"]; ok {
		fallback, err := literal(target, text)
		if err != nil {
			return fmt.Errorf("bad default: %w", err)
		}
		if f.optional = true; p != forOutput {
			f.fallback, f.annotations = fallback, f.annotations.With("default", fallback)
		}
	}
	if header, ok := tags["header"]; ok && p == forInput {
		f.annotations = f.annotations.With("x-mcp-header", mcp.Quote(header))
		keepSafeForHeader(target, tags)
	}
	f.rules, err = parseRules(target, tags, 0)
	return err
}

// keepSafeForHeader bounds an integer to the range that a header may carry.
func keepSafeForHeader(n *node, tags map[string]string) {
	const safe = "9007199254740991"
	if n.shape != intShape && n.shape != uintShape || n.typ.Bits() < 64 || tags["enum"] != "" {
		return
	}
	if tags["maximum"] == "" && tags["exclusiveMaximum"] == "" {
		tags["maximum"] = safe
	}
	if tags["minimum"] == "" && tags["exclusiveMinimum"] == "" && n.shape == intShape {
		tags["minimum"] = "-" + safe
	}
}

// literal reads a value from a tag: a string as it stands, a list as JSON or
// with commas, and anything else as JSON.
func literal(n *node, text string) (mcp.Raw, error) {
	switch {
	case n.jsonType == typeString:
		return mcp.Quote(text), nil
	case n.shape == listShape && !n.recursive && !strings.HasPrefix(text, "["):
		values, err := literals(n.elem.target(), text)
		return scan.Array(values), err
	}
	raw := mcp.Raw(text)
	if raw.Compact() != nil || !raw.IsValid() {
		return nil, fmt.Errorf("%q is not a JSON value", text)
	}
	return raw, nil
}

// literals reads values that are separated by commas or, if one of them has a comma, a JSON array.
func literals(n *node, text string) (values []mcp.Raw, err error) {
	if values, err := scan.Elements([]byte(text)); err == nil || text == "" {
		return values, nil
	}
	for part := range strings.SplitSeq(text, ",") {
		value, err := literal(n, strings.TrimSpace(part))
		if err != nil {
			return nil, err
		}
		values = append(values, value)
	}
	return values, nil
}

func parseRules(n *node, tags map[string]string, depth int) (*rules, error) {
	mine := valueTags
	if depth == 0 {
		mine = slices.Concat(valueTags, listTags)
	}
	r := &rules{maxLength: -1, maxItems: -1}
	container, used := n.shape == listShape || n.shape == mapShape, false
	for _, name := range mine {
		text, ok := tags[name]
		used = used || ok
		if !ok || container && !n.recursive && slices.Contains(valueTags, name) {
			continue
		}
		if err := r.set(n, name, text); err != nil {
			return nil, fmt.Errorf("tag %s: %w", name, err)
		}
	}
	if !used {
		return nil, nil
	}
	var err error
	if container && !n.recursive {
		r.elem, err = parseRules(n.elem.target(), tags, depth+1)
	}
	return r, errors.Join(err, r.satisfiable(n))
}

func (r *rules) set(n *node, name, text string) (err error) {
	isText, isSlice := n.jsonType == typeString, n.shape == listShape && n.typ.Kind() == reflect.Slice
	var value mcp.Raw
	switch {
	case n.shape == ownShape:
		return fmt.Errorf("%v has a JSONSchema method, so say it there", n.typ)
	case n.keywords.Get(name) != nil:
		return fmt.Errorf("%v has its own %s", n.typ, name)
	case name == "enum" && (isText || n.isNumber()):
		return r.setEnum(n, text)
	case name == "enumTitles":
		r.titles, err = literals(&node{jsonType: typeString}, text)
		if len(r.titles) != len(r.enum) || slices.ContainsFunc(r.titles, func(title mcp.Raw) bool { return title.Kind() != '"' }) {
			return fmt.Errorf("it needs one title for each of the %d values of enum", len(r.enum))
		}
		return err
	case strings.HasSuffix(name, "imum") && n.isNumber():
		b := bound{lower: strings.HasSuffix(name, "inimum"), exclusive: strings.HasPrefix(name, "exclusive")}
		if b.limit, err = parseNumber(n, text); err != nil {
			return err
		}
		r.bounds, value = append(r.bounds, b), b.limit.append(nil, n)
	case name == "minLength" && isText:
		r.minLength, value, err = parseCount(text)
	case name == "maxLength" && isText:
		r.maxLength, value, err = parseCount(text)
	case name == "pattern" && isText:
		r.pattern, err = regexp.Compile(text)
		value = mcp.Quote(text)
	case name == "format" && isText:
		r.format, value = formatNamed(text), mcp.Quote(text)
	case name == "format" && n.isNumber():
		value = mcp.Quote(text)
	case name == "minItems" && isSlice:
		r.minItems, value, err = parseCount(text)
	case name == "maxItems" && isSlice:
		r.maxItems, value, err = parseCount(text)
	case name == "uniqueItems" && n.shape == listShape && (n.elem.isNumber() || n.elem.shape == stringShape):
		r.unique, err = strconv.ParseBool(text)
		value = strconv.AppendBool(nil, r.unique)
	default:
		return fmt.Errorf("it does not apply to %v", n.typ)
	}
	r.keywords = r.keywords.With(name, value)
	return err
}

func parseCount(text string) (int, mcp.Raw, error) {
	count, err := strconv.Atoi(text)
	if err != nil || count < 0 {
		return 0, nil, fmt.Errorf("%q is not a count", text)
	}
	return count, mcp.Raw(strconv.Itoa(count)), nil
}

func (r *rules) setEnum(n *node, text string) (err error) {
	if r.enum, err = literals(n, text); err != nil {
		return err
	}
	if len(r.enum) == 0 {
		return errors.New("it has no values")
	}
	for i, value := range r.enum {
		if n.isNumber() {
			x, err := parseNumber(n, string(value))
			if err != nil {
				return err
			}
			r.numbers, r.enum[i] = append(r.numbers, x), x.append(nil, n)
		} else {
			if value.Kind() != '"' {
				return fmt.Errorf("%s is not a string", value)
			}
			r.texts = append(r.texts, scan.Text(value))
		}
		if slices.ContainsFunc(r.enum[:i], func(earlier mcp.Raw) bool { return slices.Equal(earlier, r.enum[i]) }) {
			return fmt.Errorf("it has %s twice", value)
		}
	}
	return nil
}

func parseNumber(n *node, text string) (number, error) {
	if raw := mcp.Raw(text); raw.Kind() == '0' && raw.IsValid() {
		if x, broken := readNumber(n, raw); broken == "" {
			return x, nil
		}
	}
	return number{}, fmt.Errorf("%q is not a value of %v", text, n.typ)
}
