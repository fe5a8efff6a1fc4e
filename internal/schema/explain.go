package schema

import (
	"cmp"
	stdjson "encoding/json"
	"fmt"
	"math/big"
	"slices"
	"strconv"
	"strings"

	"github.com/santhosh-tekuri/jsonschema/v6"
	"github.com/santhosh-tekuri/jsonschema/v6/kind"
)

// An explainer words the validator's findings, whose own text quotes whole values.
type explainer struct {
	tree       any
	properties map[string][]string
	effort     int // findings that may still be looked at
}

func explain(failure *jsonschema.ValidationError, tree any, properties map[string][]string) *Error {
	x := explainer{tree: tree, properties: properties, effort: 1000}
	faults := x.faults(failure)
	if len(faults) == 0 {
		faults = []fault{{rule: "does not match the schema"}}
	}
	return &Error{faults}
}

// locate returns the value at a location in tree, and the path to it.
func locate(tree any, location []string) (path string, value any) {
	for _, step := range location {
		if array, ok := tree.([]any); ok {
			i, err := strconv.Atoi(step)
			if err != nil || i >= len(array) {
				return path, nil
			}
			path, tree = path+"["+step+"]", array[i]
		} else {
			object, _ := tree.(map[string]any)
			path, tree = path+memberStep(step), object[step]
		}
	}
	return path, tree
}

// faults returns the first few faults under a finding, in a fixed order.
func (x *explainer) faults(failure *jsonschema.ValidationError) (faults []fault) {
	if x.effort--; x.effort < 0 {
		return nil
	}
	path, _ := locate(x.tree, failure.InstanceLocation)
	each := func(names []string, rule func(name string) string) {
		for _, name := range names[:min(len(names), maxFaults)] {
			faults = append(faults, fault{path + memberStep(name), rule(name)})
		}
	}
	neededWith := func(other string) func(string) string {
		return func(string) string { return fmt.Sprintf("%s with %q", ruleRequired, shorten(other, 60)) }
	}
	switch k := failure.ErrorKind.(type) {
	case *kind.Schema, *kind.Group, *kind.Reference, *kind.AllOf:
		causes := slices.Clone(failure.Causes)
		slices.SortStableFunc(causes, func(a, b *jsonschema.ValidationError) int {
			return slices.CompareFunc(a.InstanceLocation, b.InstanceLocation, compareSteps)
		})
		for _, cause := range causes {
			for _, f := range x.faults(cause) {
				if !slices.Contains(faults, f) {
					faults = append(faults, f)
				}
			}
			if len(faults) >= maxFaults {
				return faults[:maxFaults]
			}
		}
	case *kind.AnyOf:
		return x.alternatives(path, failure)
	case *kind.OneOf:
		if k.Subschemas == nil {
			return x.alternatives(path, failure)
		}
		return []fault{{path, "must match exactly one alternative of oneOf, and matches several"}}
	case *kind.Required:
		each(k.Missing, func(string) string { return ruleRequired })
	case *kind.Dependency:
		each(k.Missing, neededWith(k.Prop))
	case *kind.DependentRequired:
		each(k.Missing, neededWith(k.Prop))
	case *kind.AdditionalProperties:
		slices.Sort(k.Properties)
		each(k.Properties, func(name string) string { return ruleUnknownAmong(name, x.properties[failure.SchemaURL]) })
	case *kind.PropertyNames:
		// The library reuses the memory of this finding's location, so the path is not to be trusted.
		return []fault{{"", fmt.Sprintf("has a field named %q, which propertyNames does not allow", shorten(k.Property, 60))}}
	default:
		return []fault{{path, ruleOf(k)}}
	}
	return faults
}

// compareSteps puts [2] before [10].
func compareSteps(a, b string) int {
	i, errA := strconv.Atoi(a)
	j, errB := strconv.Atoi(b)
	if errA == nil && errB == nil {
		return cmp.Compare(i, j)
	}
	return strings.Compare(a, b)
}

// alternatives explains a value that matches no branch of anyOf or oneOf.
func (x *explainer) alternatives(path string, failure *jsonschema.ValidationError) []fault {
	var near [][]fault // from the branches that take this type of value
	var types, constants []string
	var got string
	for _, branch := range failure.Causes {
		for _, isRef := branch.ErrorKind.(*kind.Reference); isRef && len(branch.Causes) == 1; _, isRef = branch.ErrorKind.(*kind.Reference) {
			branch = branch.Causes[0]
		}
		here := len(branch.InstanceLocation) == len(failure.InstanceLocation)
		if k, ok := branch.ErrorKind.(*kind.Type); ok && here {
			types, got = append(types, k.Want...), k.Got
		} else if k, ok := branch.ErrorKind.(*kind.Const); ok && here {
			constants = append(constants, spell(k.Want))
		} else if faults := x.faults(branch); len(faults) > 0 {
			near = append(near, faults)
		}
	}
	if constants != nil {
		near = append(near, []fault{{path, ruleEnum(constants)}})
	}
	switch {
	case len(near) == 1:
		return near[0]
	case len(near) == 0 && types != nil:
		slices.Sort(types)
		return []fault{{path, ruleType(got, slices.Compact(types)...)}}
	}
	slices.SortStableFunc(near, func(a, b []fault) int { return cmp.Compare(len(a), len(b)) })
	var reasons []string
	for _, faults := range near[:min(len(near), 3)] {
		reasons = append(reasons, shorten(faults[0].String(), 160))
	}
	return []fault{{path, "matches no alternative (" + strings.Join(reasons, ", or ") + ")"}}
}

func ruleOf(finding jsonschema.ErrorKind) string {
	switch k := finding.(type) {
	case *kind.Type:
		if k.Got == typeNumber && slices.Contains(k.Want, typeInteger) {
			return ruleWhole
		}
		return ruleType(k.Got, k.Want...)
	case *kind.Enum:
		values := make([]string, len(k.Want))
		for i, value := range k.Want {
			values[i] = spell(value)
		}
		return ruleEnum(values)
	case *kind.Const:
		return "must be " + spell(k.Want)
	case *kind.Format:
		if k.Want == "regex" {
			return ruleFormat(k.Want) + ": " + shorten(k.Err.Error(), 160)
		}
		return ruleFormat(k.Want)
	case *kind.Pattern:
		return rulePattern(k.Want)
	case *kind.MinLength:
		return ruleCount("at least", k.Want, "character", k.Got)
	case *kind.MaxLength:
		return ruleCount("at most", k.Want, "character", k.Got)
	case *kind.MinItems:
		return ruleCount("at least", k.Want, "item", k.Got)
	case *kind.MaxItems:
		return ruleCount("at most", k.Want, "item", k.Got)
	case *kind.MinProperties:
		return ruleCount("at least", k.Want, "field", k.Got)
	case *kind.MaxProperties:
		return ruleCount("at most", k.Want, "field", k.Got)
	case *kind.Contains:
		return ruleCount("at least", 1, "matching item", 0)
	case *kind.MinContains:
		return ruleCount("at least", k.Want, "matching item", len(k.Got))
	case *kind.MaxContains:
		return ruleCount("at most", k.Want, "matching item", len(k.Got))
	case *kind.AdditionalItems:
		return fmt.Sprintf("has too many items, by %d", k.Count)
	case *kind.UniqueItems:
		return ruleUnique(k.Duplicates[0], k.Duplicates[1])
	case *kind.Minimum:
		return bound{lower: true}.rule(decimal(k.Want))
	case *kind.ExclusiveMinimum:
		return bound{lower: true, exclusive: true}.rule(decimal(k.Want))
	case *kind.Maximum:
		return bound{}.rule(decimal(k.Want))
	case *kind.ExclusiveMaximum:
		return bound{exclusive: true}.rule(decimal(k.Want))
	case *kind.MultipleOf:
		return "must be a multiple of " + decimal(k.Want)
	case *kind.FalseSchema:
		return "is not allowed"
	case *kind.Not:
		return `must not match the schema under "not"`
	case *kind.RefCycle:
		return "cannot be checked, because the schema's references go round in a circle"
	}
	return "breaks the rule " + strings.Join(finding.KeywordPath(), "/")
}

func decimal(x *big.Rat) string {
	digits, _ := x.FloatPrec()
	return shorten(x.FloatString(digits), 60)
}

// spell writes a constant of a schema. Its numbers are encoding/json's.
func spell(constant any) string {
	var text strings.Builder
	encoder := stdjson.NewEncoder(&text)
	encoder.SetEscapeHTML(false)
	_ = encoder.Encode(constant) // it was parsed from JSON
	return shorten(strings.TrimSpace(text.String()), 80)
}
