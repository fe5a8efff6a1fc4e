package schema

import (
	"fmt"
	"regexp"
	"regexp/syntax"
	"strings"
	"time"

	"github.com/dlclark/regexp2/v2"
	"github.com/santhosh-tekuri/jsonschema/v6"
)

const (
	maxPatternSize   = 200_000 // instructions, for all the patterns of a schema
	maxBacktrackTime = time.Second
)

// compilePattern prefers Go's linear-time engine. JSON Schema's patterns are
// ECMAScript's, though, and common generators write look-aheads: those get a
// backtracking engine and a time limit.
func (v *validator) compilePattern(pattern string) (jsonschema.Regexp, error) {
	if compiled, ok := v.patterns[pattern]; ok {
		return compiled, nil
	}
	size := len(pattern)
	parsed, notLinear := syntax.Parse(pattern, syntax.Perl)
	if notLinear == nil {
		size = instructions(parsed)
	}
	compiling := v.patterns != nil // otherwise the pattern is a value of the format "regex"
	if compiling {
		v.patternSize += size
	} else {
		v.spend(size)
	}
	if v.patternSize > maxPatternSize {
		return nil, fmt.Errorf("the patterns are larger than the limit of %d instructions", maxPatternSize)
	}
	var compiled jsonschema.Regexp
	if notLinear == nil {
		re, err := regexp.Compile(pattern)
		if err != nil {
			return nil, err
		}
		compiled = &linearPattern{re, size, v}
	} else {
		re, err := regexp2.Compile(pattern, regexp2.ECMAScript)
		if err != nil {
			return nil, err
		}
		re.MatchTimeout = maxBacktrackTime
		compiled = &backtrackingPattern{re, v}
	}
	if compiling {
		v.patterns[pattern] = compiled
	}
	return compiled, nil
}

// instructions estimates the size of a pattern once its repeats are written out.
func instructions(re *syntax.Regexp) int {
	size := 1
	if re.Op == syntax.OpLiteral {
		size = len(re.Rune)
	}
	for _, sub := range re.Sub {
		size += instructions(sub)
	}
	if re.Op == syntax.OpRepeat {
		size *= max(1, re.Min, re.Max)
	}
	return size
}

type linearPattern struct {
	*regexp.Regexp
	size      int
	validator *validator
}

func (p *linearPattern) MatchString(text string) bool {
	const quick = 1 << 20 // instructions times bytes
	if int64(p.size)*int64(len(text)) < quick {
		return p.Regexp.MatchString(text)
	}
	return p.MatchReader(&timedReader{Reader: strings.NewReader(text), validator: p.validator})
}

// A timedReader lets a long match be cut short.
type timedReader struct {
	*strings.Reader
	validator *validator
	count     uint8
}

func (r *timedReader) ReadRune() (rune, int, error) {
	if r.count++; r.count == 0 {
		r.validator.checkClock()
	}
	return r.Reader.ReadRune()
}

type backtrackingPattern struct {
	*regexp2.Regexp
	validator *validator
}

func (p *backtrackingPattern) MatchString(text string) bool {
	p.validator.checkClock()
	matched, err := p.Regexp.MatchString(text)
	if err != nil {
		panic(outOfWork{})
	}
	return matched
}
