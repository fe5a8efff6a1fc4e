package schema

import (
	"errors"
	"fmt"
	"reflect"
	"regexp"
	"slices"
	"sync"
	"unicode/utf8"

	"github.com/santhosh-tekuri/jsonschema/v6"

	"github.com/mayfly/mayfly/mcp"
)

// rules are the constraints of a field's tags. Each check returns the rule
// that a value breaks, or "". A nil *rules has none.
type rules struct {
	keywords mcp.Object // all but enum, as the schema has them
	elem     *rules     // for the elements of a list or map

	enum, titles []mcp.Raw
	texts        []string // enum, for a string
	numbers      []number // enum, for a number

	bounds               []bound
	minLength, maxLength int // a maximum of -1 is none
	pattern              *regexp.Regexp
	format               func() *jsonschema.Format
	minItems, maxItems   int
	unique               bool
}

type bound struct {
	limit            number
	lower, exclusive bool
}

func (b bound) admits(x number) bool {
	order := x.compare(b.limit)
	return order == 0 && !b.exclusive || order != 0 && order > 0 == b.lower
}

func (b bound) rule(limit string) string {
	switch {
	case b.lower && b.exclusive:
		return "must be greater than " + limit
	case b.lower:
		return "must be at least " + limit
	case b.exclusive:
		return "must be less than " + limit
	}
	return "must be at most " + limit
}

func (r *rules) elements() *rules {
	if r == nil {
		return nil
	}
	return r.elem
}

func (r *rules) checkNumber(n *node, x number) string {
	if r == nil {
		return ""
	}
	if r.numbers != nil && !slices.Contains(r.numbers, x) {
		return r.ruleEnum()
	}
	for _, b := range r.bounds {
		if !b.admits(x) {
			return b.rule(string(b.limit.append(nil, n)))
		}
	}
	return ""
}

func (r *rules) checkText(text string) string {
	if r == nil {
		return ""
	}
	if r.texts != nil && !slices.Contains(r.texts, text) {
		return r.ruleEnum()
	}
	// The count of bytes settles most lengths.
	if len(text) < r.minLength*utf8.UTFMax || r.maxLength >= 0 && len(text) > r.maxLength {
		if broken := checkCount(utf8.RuneCountInString(text), r.minLength, r.maxLength, "character"); broken != "" {
			return broken
		}
	}
	if r.pattern != nil && !r.pattern.MatchString(text) {
		return rulePattern(r.pattern.String())
	}
	if r.format != nil {
		if format := r.format(); format != nil && format.Validate(text) != nil {
			return ruleFormat(format.Name)
		}
	}
	return ""
}

// checkList checks a list that had count items in JSON.
func (r *rules) checkList(list reflect.Value, count int) string {
	if list.Kind() == reflect.Array && count != list.Len() {
		return ruleCount("exactly", list.Len(), "item", count)
	}
	if r == nil {
		return ""
	}
	if broken := checkCount(count, r.minItems, r.maxItems, "item"); broken != "" || !r.unique {
		return broken
	}
	seen := make(map[any]int, count)
	for i := range count {
		item := list.Index(i).Interface()
		if first, repeated := seen[item]; repeated {
			return ruleUnique(first, i)
		}
		seen[item] = i
	}
	return ""
}

func checkCount(count, least, most int, unit string) string {
	switch {
	case count < least:
		return ruleCount("at least", least, unit, count)
	case most >= 0 && count > most:
		return ruleCount("at most", most, unit, count)
	}
	return ""
}

func (r *rules) ruleEnum() string {
	values := make([]string, len(r.enum))
	for i, value := range r.enum {
		values[i] = string(value)
	}
	return ruleEnum(values)
}

// satisfiable refuses tags that contradict each other.
func (r *rules) satisfiable(n *node) error {
	if r.maxLength >= 0 && r.minLength > r.maxLength || r.maxItems >= 0 && r.minItems > r.maxItems {
		return errors.New("its least size is above its greatest")
	}
	for _, low := range r.bounds {
		for _, high := range r.bounds {
			if low.lower && !high.lower && (!low.admits(high.limit) || !high.admits(low.limit)) {
				return errors.New("no value is between its minimum and its maximum")
			}
		}
	}
	for i, value := range r.enum {
		var broken string
		if r.numbers != nil {
			broken = r.checkNumber(n, r.numbers[i])
		} else {
			broken = r.checkText(r.texts[i])
		}
		if broken != "" {
			return fmt.Errorf("tag enum: %s %s", value, broken)
		}
	}
	return nil
}

// formatNamed returns the validator's check for a format, which is nil if it
// knows none. It gives them out only as part of a compiled schema.
func formatNamed(name string) func() *jsonschema.Format {
	return sync.OnceValue(func() *jsonschema.Format {
		compiler := jsonschema.NewCompiler()
		compiler.AssertFormat()
		_ = compiler.AddResource(location, map[string]any{"format": name}) // the first resource cannot clash
		return compiler.MustCompile(location).Format
	})
}
