package schema

import (
	"maps"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/santhosh-tekuri/jsonschema/v6"
)

// The work that one validation may do. A step is about one keyword applied to
// one value. The clock is for what steps cannot count, such as a slow pattern.
const (
	baseSteps     = 200_000
	stepsPerValue = 50
	bytesPerStep  = 256
	maxSteps      = 8_000_000
	maxTime       = 5 * time.Second
)

// A validator is a compiled schema that counts its work. The library has no
// limit of its own, and references can make a small schema take exponential time.
type validator struct {
	root       *jsonschema.Schema
	properties map[string][]string // the names that each closed subschema knows, by its location
	steps      int
	nextClock  int // the count of steps at which to look at the clock again
	deadline   time.Time

	patterns    map[string]jsonschema.Regexp
	patternSize int
}

// outOfWork is the panic that unwinds the library from a validation that is past its limit.
type outOfWork struct{}

func newValidator(document any) (*validator, error) {
	v := &validator{properties: map[string][]string{}, patterns: map[string]jsonschema.Regexp{}}
	compiler := jsonschema.NewCompiler()
	compiler.DefaultDraft(jsonschema.Draft2020)
	compiler.UseLoader(nil)
	compiler.UseRegexpEngine(v.compilePattern)
	if err := compiler.AddResource(location, document); err != nil {
		return nil, err
	}
	var err error
	if v.root, err = compiler.Compile(location); err != nil {
		return nil, err
	}
	metered := map[*jsonschema.Schema]bool{}
	v.meter(v.root, metered)
	dynamicAnchors(document, location+"#", func(at string) {
		if anchor, err := compiler.Compile(at); err == nil { // otherwise it is data that looks like an anchor
			v.meter(anchor, metered)
		}
	})
	v.patterns = nil
	return v, nil
}

// dynamicAnchors finds the subschemas that may be reached with no visible link to them.
func dynamicAnchors(tree any, at string, found func(at string)) {
	switch tree := tree.(type) {
	case map[string]any:
		if _, ok := tree["$dynamicAnchor"].(string); ok || tree["$recursiveAnchor"] == true {
			found(at)
		}
		for name, value := range tree {
			if _, isText := value.(string); !isText {
				token := strings.ReplaceAll(strings.ReplaceAll(name, "~", "~0"), "/", "~1")
				dynamicAnchors(value, at+"/"+url.PathEscape(token), found)
			}
		}
	case []any:
		for i, value := range tree {
			dynamicAnchors(value, at+"/"+strconv.Itoa(i), found)
		}
	}
}

// meter makes s and its subschemas spend steps. It hooks into the format
// check, which the library runs before it goes on to any subschema.
func (v *validator) meter(s *jsonschema.Schema, metered map[*jsonschema.Schema]bool) {
	if s == nil || metered[s] {
		return
	}
	metered[s] = true
	for _, sub := range subschemas(s) {
		v.meter(sub, metered)
	}
	if s.AdditionalProperties == false {
		v.properties[s.Location] = slices.Sorted(maps.Keys(s.Properties))
	}
	cost := 1 + len(s.AllOf) + len(s.AnyOf) + len(s.OneOf) + (len(s.Required)+len(s.DependentRequired)+len(s.Dependencies))/8
	if s.Enum != nil { // compared before the format, so move it to where it has been paid for
		cost += enumCost(s.Enum.Values)
		s.AllOf = append(s.AllOf, &jsonschema.Schema{DraftVersion: s.DraftVersion, Location: s.Location, Enum: s.Enum})
		s.Enum = nil
	}
	format := s.Format
	s.Format = &jsonschema.Format{Validate: func(value any) error {
		v.spend(cost + costOf(value, s))
		if format == nil {
			return nil
		}
		return format.Validate(value)
	}}
	if format != nil {
		s.Format.Name = format.Name
	}
}

func enumCost(values []any) int {
	texts, others := 0, 0
	for _, value := range values {
		if _, ok := value.(string); ok {
			texts++
		} else {
			others += countValues(value)
		}
	}
	return texts/32 + others
}

func costOf(value any, s *jsonschema.Schema) int {
	switch value := value.(type) {
	case string:
		return len(value) / bytesPerStep
	case map[string]any:
		return len(value) * (1 + len(s.PatternProperties))
	case []any:
		if s.UniqueItems {
			return countValues(value)
		}
		return len(value)
	}
	return 0
}

func subschemas(s *jsonschema.Schema) []*jsonschema.Schema {
	all := slices.Concat(s.AllOf, s.AnyOf, s.OneOf, s.PrefixItems, []*jsonschema.Schema{
		s.Ref, s.RecursiveRef, s.Not, s.If, s.Then, s.Else, s.PropertyNames, s.UnevaluatedProperties,
		s.Contains, s.Items2020, s.UnevaluatedItems, s.ContentSchema,
	})
	if s.DynamicRef != nil {
		all = append(all, s.DynamicRef.Ref)
	}
	all = slices.AppendSeq(all, maps.Values(s.Properties))
	all = slices.AppendSeq(all, maps.Values(s.PatternProperties))
	all = slices.AppendSeq(all, maps.Values(s.DependentSchemas))
	for _, either := range slices.AppendSeq([]any{s.AdditionalProperties, s.Items, s.AdditionalItems}, maps.Values(s.Dependencies)) {
		switch sub := either.(type) {
		case *jsonschema.Schema:
			all = append(all, sub)
		case []*jsonschema.Schema:
			all = append(all, sub...)
		}
	}
	return all
}

func (v *validator) spend(steps int) {
	if v.steps -= steps; v.steps < 0 {
		panic(outOfWork{})
	}
	if v.steps < v.nextClock {
		v.nextClock = v.steps - 256
		v.checkClock()
	}
}

func (v *validator) checkClock() {
	if time.Now().After(v.deadline) {
		panic(outOfWork{})
	}
}

// validate checks a tree of so many values, which took size bytes as JSON.
func (v *validator) validate(tree any, values, size int) (failure *jsonschema.ValidationError, finished bool) {
	v.steps = min(maxSteps, baseSteps+stepsPerValue*(values+size/bytesPerStep))
	v.nextClock, v.deadline = v.steps-256, time.Now().Add(maxTime)
	defer func() {
		if cause := recover(); cause != nil && cause != (outOfWork{}) {
			panic(cause)
		}
	}()
	if err := v.root.Validate(tree); err != nil {
		failure = err.(*jsonschema.ValidationError) //nolint:errorlint // it returns no other type, and never wraps it
	}
	return failure, true
}
