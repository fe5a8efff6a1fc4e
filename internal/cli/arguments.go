package cli

import (
	"errors"
	"fmt"
	"io"
	"math"
	"os"
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/mayfly/mayfly/internal/scan"
	"github.com/mayfly/mayfly/internal/spelling"
	"github.com/mayfly/mayfly/mcp"
)

// maxInput is the most JSON that is read from a file, which is also the largest message.
const maxInput = 32 << 20

// A setting is one argument as it was written: text, whose type the schema decides, or JSON.
type setting struct {
	key  string
	text string
	json mcp.Raw
}

// parseSettings reads words of the forms key=text, key:=JSON, {JSON}, @FILE and -.
func parseSettings(words []string, stdin io.Reader) ([]setting, error) {
	var settings []setting
	for _, word := range words {
		key, text, isPair := strings.Cut(word, "=")
		key, isJSON := strings.CutSuffix(key, ":")
		isFile := strings.HasPrefix(word, "@") && !isPair
		switch whole := strings.HasPrefix(strings.TrimSpace(word), "{"); {
		case !utf8.ValidString(word) && !isFile:
			return nil, fmt.Errorf("%.100q is not valid UTF-8", word)
		case whole, word == "-", isFile:
			members, err := readObject(word, stdin)
			if err != nil {
				return nil, err
			}
			for _, m := range members {
				settings = append(settings, setting{key: m.Name, json: m.Value})
			}
		case !isPair || key == "":
			return nil, fmt.Errorf("%.100q is not key=value, key:=JSON, a JSON object, @FILE or -", word)
		case !isJSON:
			settings = append(settings, setting{key: key, text: text})
		case !mcp.Raw(text).IsValid(scan.Lenient):
			return nil, fmt.Errorf("%s:= must be followed by JSON, not %.100q", key, text)
		default:
			settings = append(settings, setting{key: key, json: mcp.Raw(text)})
		}
	}
	return settings, nil
}

func readObject(word string, stdin io.Reader) (mcp.Object, error) {
	name, source := "the inline JSON", io.Reader(strings.NewReader(word))
	if word == "-" {
		name, source = "standard input", stdin
	} else if path, ok := strings.CutPrefix(word, "@"); ok {
		file, err := os.Open(path)
		if err != nil {
			return nil, err
		}
		defer file.Close()
		name, source = path, file
	}
	data, err := io.ReadAll(io.LimitReader(transform.NewReader(source, unicode.BOMOverride(transform.Nop)), maxInput+1))
	switch {
	case err != nil:
		return nil, fmt.Errorf("%s: %w", name, err)
	case len(data) > maxInput:
		return nil, fmt.Errorf("%s is larger than the limit of %d MiB", name, maxInput>>20)
	}
	members, err := mcp.ParseObject(data)
	if errors.Is(err, io.EOF) {
		return nil, fmt.Errorf("%s is empty", name)
	} else if err != nil {
		return nil, fmt.Errorf("%s: %w", name, err)
	}
	return members, nil
}

// build makes an object of settings. A later one replaces an earlier one,
// except that text for an array adds an element.
func (s shape) build(settings []setting) (object mcp.Object, err error) {
	for _, next := range settings {
		if object, err = s.set(object, next); err != nil {
			return nil, fmt.Errorf("%s: %w", next.key, err)
		}
	}
	return object, nil
}

func (s shape) set(object mcp.Object, next setting) (mcp.Object, error) {
	f, named := s.field(next.key)
	if outer, inner, dotted := strings.Cut(next.key, "."); dotted && !named {
		if f, named := s.field(outer); named {
			members, _ := mcp.ParseObject(object.Get(outer))
			next.key = inner
			members, err := f.set(members, next)
			return object.With(outer, members.Raw()), err
		}
	}
	if next.json != nil {
		return object.With(next.key, next.json), nil
	}
	if !named {
		if err := s.checkUnnamed(next.key); err != nil {
			return nil, err
		}
	}
	value, err := f.value(next.text)
	if err != nil && f.allows("array") {
		if value, err = f.items().value(next.text); err == nil {
			value = scan.Array(append(elements(object.Get(next.key)), value))
		}
	}
	return object.With(next.key, value), err
}

// checkUnnamed refuses what looks like a slip, which many servers would silently ignore.
func (s shape) checkUnnamed(key string) error {
	var names []string
	for _, f := range s.fields() {
		names = append(names, f.name)
	}
	switch others, slip := s.get("additionalProperties"), checkSlip(key, names); {
	case s.get("patternProperties") != nil, others != nil && others.Kind() != 'f':
		return nil
	case slip != nil:
		return slip
	case others != nil:
		return errNoSuchKey
	}
	return nil
}

var errNoSuchKey = errors.New("there is no such argument")

// checkSlip refuses a key that is nearly one of names, but is none of them.
func checkSlip(key string, names []string) error {
	if nearest := spelling.Nearest(key, names); nearest != "" && !slices.Contains(names, key) {
		return advise(errNoSuchKey, "Did you mean %q? To send it anyway, write %s:=JSON.", nearest, key)
	}
	return nil
}

// checkSlips is checkSlip for each setting that was written as key=text.
func checkSlips(settings []setting, names []string) error {
	for _, s := range settings {
		if err := checkSlip(s.key, names); err != nil && s.json == nil {
			return fmt.Errorf("%s: %w", s.key, err)
		}
	}
	return nil
}

// value reads text as the type that s calls for. Where a string is allowed it
// is one; where s does not say, it is JSON if it can be.
func (s shape) value(text string) (mcp.Raw, error) {
	for _, c := range s.choices() {
		if display(c.value) == text {
			return c.value, nil
		}
	}
	raw, types := mcp.Raw(strings.TrimSpace(text)), s.types()
	valid := raw.IsValid(scan.Lenient)
	if slices.Contains(types, "string") || len(types) == 0 && !valid {
		return mcp.Quote(text), nil
	}
	kinds := map[string]string{"integer": "0", "number": "0", "boolean": "tf", "array": "[", "object": "{", "null": "n"}
	if number, _ := strconv.ParseFloat(string(raw), 64); number != math.Trunc(number) {
		delete(kinds, "integer")
	}
	fits := func(name string) bool { return strings.IndexByte(kinds[name], byte(raw.Kind())) >= 0 }
	if valid && (len(types) == 0 || slices.ContainsFunc(types, fits)) {
		return raw, nil
	}
	wanted := map[string]string{"integer": "an integer", "number": "a number", "boolean": "true or false"}[s.typeName()]
	if wanted == "" {
		wanted = "JSON of type " + s.typeName()
	}
	return nil, fmt.Errorf("%.100q is not %s", text, wanted)
}
