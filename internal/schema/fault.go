package schema

import (
	"errors"
	"fmt"
	"strconv"
	"strings"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/mayfly/mayfly/internal/spelling"
)

const (
	maxFaults  = 5
	maxNesting = 256
)

// An Error says how a value breaks a schema: the first few fields, each with
// its rule. It is short however large the value, and meant for a model to read.
type Error struct{ faults []fault }

type fault struct {
	path string // such as .items[3].qty
	rule string // such as "must be at least 1"
}

func (e *Error) Error() string {
	sentences := make([]string, len(e.faults))
	for i, f := range e.faults {
		sentences[i] = f.String()
	}
	return strings.Join(sentences, "; ")
}

func (f fault) String() string {
	if f.path == "" {
		return "the value " + f.rule
	}
	return strconv.Quote(shorten(strings.TrimPrefix(f.path, "."), 120)) + " " + f.rule
}

// shorten cuts the middle out of text that is longer than size.
func shorten(text string, size int) string {
	if len(text) <= size {
		return text
	}
	return strings.ToValidUTF8(text[:size/2]+"…"+text[len(text)-size/2:], "")
}

// A report collects faults while a value is walked. Paths cost nothing until
// there is a fault: each level adds its step on the way out.
type report struct {
	faults []fault
	limit  int
}

// errEnough ends a walk whose reasons are in its report.
var errEnough = errors.New("enough faults")

// add records that the current value breaks a rule, unless rule is "".
func (r *report) add(rule string) error {
	if rule == "" {
		return nil
	}
	return r.addAt("", rule)
}

func (r *report) addAt(path, rule string) error {
	r.faults = append(r.faults, fault{path, rule})
	if len(r.faults) >= r.limit {
		return errEnough
	}
	return nil
}

// inMember places the faults since mark in an object's member.
func (r *report) inMember(mark int, name string) {
	for i := mark; i < len(r.faults); i++ {
		r.faults[i].path = memberStep(name) + r.faults[i].path
	}
}

// inItem places the faults since mark in an array's item.
func (r *report) inItem(mark, index int) {
	for i := mark; i < len(r.faults); i++ {
		r.faults[i].path = "[" + strconv.Itoa(index) + "]" + r.faults[i].path
	}
}

func memberStep(name string) string { return "." + shorten(name, 60) }

// tooDeep records that nesting ran out, and ends the walk.
func (r *report) tooDeep() error {
	r.faults = append(r.faults, fault{rule: fmt.Sprintf("is nested deeper than the limit of %d levels", maxNesting)})
	return errEnough
}

// outcome is the error of a walk that ended with err.
func (r *report) outcome(err error) error {
	if len(r.faults) > 0 {
		return &Error{r.faults}
	}
	return malformed(err)
}

func malformed(err error) error {
	if err == nil {
		return nil
	}
	return &Error{[]fault{{rule: "is not valid JSON: " + shorten(strings.TrimPrefix(err.Error(), "jsontext: "), 200)}}}
}

// refusal words an error from json or from a type's own method.
func refusal(err error) string {
	if err == nil {
		return ""
	}
	where := ""
	if e, ok := errors.AsType[*json.SemanticError](err); ok {
		if e.JSONPointer != "" {
			where = " at " + strconv.Quote(shorten(string(e.JSONPointer), 80))
		}
		if err = e.Err; err == nil {
			return "has the wrong type" + where
		}
	}
	return "is not valid" + where + ": " + shorten(err.Error(), 200)
}

// The types of JSON Schema.
const (
	typeNull    = "null"
	typeBoolean = "boolean"
	typeInteger = "integer"
	typeNumber  = "number"
	typeString  = "string"
	typeArray   = "array"
	typeObject  = "object"
)

func typeOf(kind jsontext.Kind) string {
	switch kind {
	case 't', 'f':
		return typeBoolean
	case '0':
		return typeNumber
	case '"':
		return typeString
	case '[':
		return typeArray
	case '{':
		return typeObject
	}
	return typeNull
}

// The wordings that the plan and the general validator share.

const (
	ruleRequired = "is required"
	ruleUnknown  = "is not a known field"
	ruleWhole    = "must be an integer, with no fraction"
)

func ruleType(got string, want ...string) string {
	names := make([]string, len(want))
	for i, name := range want {
		names[i] = withArticle(name)
	}
	return "must be " + strings.Join(names, " or ") + ", not " + withArticle(got)
}

func withArticle(jsonType string) string {
	switch jsonType {
	case typeNull:
		return jsonType
	case typeInteger, typeArray, typeObject:
		return "an " + jsonType
	}
	return "a " + jsonType
}

func ruleUnknownAmong(name string, known []string) string {
	if nearest := spelling.Nearest(name, known); nearest != "" {
		return fmt.Sprintf("%s (did you mean %q?)", ruleUnknown, shorten(nearest, 60))
	}
	if len(known) == 0 {
		return ruleUnknown
	}
	return ruleUnknown + " (known: " + shorten(strings.Join(known, ", "), 160) + ")"
}

func ruleEnum(values []string) string {
	return "must be one of " + shorten(strings.Join(values, ", "), 240)
}

func rulePattern(pattern string) string { return "must match the pattern " + shorten(pattern, 160) }

func ruleFormat(format string) string { return "must be a valid " + format }

// ruleCount words a bound on a size: ruleCount("at most", 3, "item", 4).
func ruleCount(relation string, want int, unit string, got int) string {
	if want != 1 {
		unit += "s"
	}
	return fmt.Sprintf("must have %s %d %s, not %d", relation, want, unit, got)
}

func ruleUnique(first, second int) string {
	return fmt.Sprintf("must not repeat an item, as [%d] and [%d] do", first, second)
}
