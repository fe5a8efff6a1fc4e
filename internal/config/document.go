package config

import (
	"errors"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/pelletier/go-toml/v2"
	"github.com/tailscale/hujson"
)

// A value is part of a file, whether that was JSON or TOML.
type value struct {
	kind     kind
	text     string   // of a scalar; a number has the digits that it was written with
	children []*value // of a list or object

	parent *value
	name   string // in an object
	index  int    // in a list
	offset int    // in the file; 0 if not known
}

type kind uint8

const (
	nullKind kind = iota
	boolKind
	numberKind
	stringKind
	listKind
	objectKind
)

func (k kind) String() string {
	return [...]string{"null", "true or false", "a number", "a string", "a list", "an object"}[k]
}

const (
	// readDepth is below every key that is read; other programs' keys may go deeper.
	readDepth = 10
	// maxBrackets bounds the recursion of the parsers, which have no limit of their own.
	maxBrackets = 200_000
)

func (v *value) add(name string) *value {
	child := &value{parent: v, name: name, index: len(v.children)}
	v.children = append(v.children, child)
	return child
}

var plainKey = regexp.MustCompile(`^[\w-]{1,80}$`)

// key spells the way to v, such as mcpServers."My Files".args[0].
func (v *value) key() string {
	switch {
	case v.parent == nil:
		return ""
	case v.parent.kind == listKind:
		return fmt.Sprintf("%s[%d]", v.parent.key(), v.index)
	}
	name := v.name
	if !plainKey.MatchString(name) {
		// What follows = or : is a value that was put in the key's place.
		if i := strings.IndexAny(name, "=:"); i >= 0 {
			name = name[:i+1] + "…"
		}
		name = fmt.Sprintf("%.80q", name)
	}
	return strings.TrimPrefix(v.parent.key()+"."+name, ".")
}

func checkSize(text string) *Error {
	if strings.TrimSpace(text) == "" {
		return &Error{Problem: `is empty; list the servers under "mcpServers"`}
	}
	if strings.Count(text, "[")+strings.Count(text, "{") > maxBrackets {
		return &Error{Problem: fmt.Sprintf("has more than the limit of %d lists and objects; move the servers to a file of their own", maxBrackets)}
	}
	return nil
}

func parseJSON(text string) (*value, *Error) {
	if err := checkSize(text); err != nil {
		return nil, err
	}
	parsed, err := hujson.Parse([]byte(text + "\n")) // a comment on the last line needs its end
	if err != nil {
		return nil, explainJSON(text, err)
	}
	root := new(value)
	root.fromJSON(parsed, readDepth)
	return root, nil
}

func (v *value) fromJSON(source hujson.Value, depth int) {
	v.offset = source.StartOffset
	switch source := source.Value.(type) {
	case hujson.Literal:
		v.text = source.String()
		switch source.Kind() {
		case 't', 'f':
			v.kind = boolKind
		case '0':
			v.kind = numberKind
		case '"':
			v.kind = stringKind
		}
	case *hujson.Array:
		v.kind = listKind
		for i := 0; i < len(source.Elements) && depth > 0; i++ {
			v.add("").fromJSON(source.Elements[i], depth-1)
		}
	case *hujson.Object:
		v.kind = objectKind
		for i := 0; i < len(source.Members) && depth > 0; i++ {
			member := source.Members[i]
			v.add(member.Name.Value.(hujson.Literal).String()).fromJSON(member.Value, depth-1)
		}
	}
}

// explainJSON rewords the parser's error, which may quote a secret.
func explainJSON(text string, err error) *Error {
	var line, column int
	_, _ = fmt.Sscanf(err.Error(), "hujson: line %d, column %d", &line, &column) // the error has no fields
	rest, ok := restOfLine(text, line, column)
	if !ok {
		return &Error{Line: lineAt(text, len(text)), Problem: "the file ends too soon; close each bracket, string and comment"}
	}
	first, _ := utf8.DecodeRuneInString(rest)
	message, _, _ := strings.Cut(err.Error(), "invalid literal") // what follows is the file's own text
	var fix string
	switch {
	case pasteFix(first) != "":
		fix = pasteFix(first)
	case first == '\'':
		fix = straightQuotes
	case first == '#':
		fix = "start a comment with //"
	case strings.Contains(message, "top-level"):
		fix = "put everything inside one pair of { }"
	case strings.Contains(message, "expecting ','"):
		fix = "a comma is missing before this, or a bracket is not closed"
	case strings.Contains(message, "after object name"):
		fix = "put a colon after the key"
	case strings.Contains(message, "comment"):
		fix = "close the comment with */"
	case first == '"' && strings.Contains(rest, `\`):
		fix = `write each backslash twice (C:\\Users), and close the string on its line`
	case first == '"':
		fix = `close the string on its line, and write a tab as \t`
	case strings.ContainsRune(",:]}", first):
		fix = "a value is missing, or there is a comma or bracket too many"
	default:
		fix = "put keys and text in double quotes (a TOML file's name must end in .toml)"
	}
	return &Error{Line: line, Problem: fmt.Sprintf("not valid JSON at column %d: %s", column, fix)}
}

// restOfLine returns what is at and after a parser's position, which counts from 1.
func restOfLine(text string, line, column int) (rest string, ok bool) {
	lines := strings.Split(text, "\n")
	if line < 1 || line > len(lines) {
		return "", false
	}
	return lines[line-1][min(max(column-1, 0), len(lines[line-1])):], true
}

const straightQuotes = `put strings in straight double quotes (")`

// pasteFix is the fix for a character that copying from a page leaves behind, or "".
func pasteFix(c rune) string {
	switch c {
	case '“', '”', '„', '‘', '’':
		return straightQuotes
	case '\u00a0':
		return "replace the non-breaking space with an ordinary one"
	case '`':
		return "remove the backticks"
	}
	return ""
}

func parseTOML(text string) (*value, *Error) {
	if err := checkSize(text); err != nil {
		return nil, err
	}
	var parsed map[string]any
	if err := toml.Unmarshal([]byte(text), &parsed); err != nil {
		return nil, explainTOML(text, err)
	}
	root := new(value)
	root.fromTOML(parsed, readDepth)
	return root, nil
}

func (v *value) fromTOML(source any, depth int) {
	switch source := source.(type) {
	case bool:
		v.kind, v.text = boolKind, strconv.FormatBool(source)
	case int64:
		v.kind, v.text = numberKind, strconv.FormatInt(source, 10)
	case float64:
		v.kind, v.text = numberKind, strconv.FormatFloat(source, 'f', -1, 64)
	case []any:
		v.kind = listKind
		for i := 0; i < len(source) && depth > 0; i++ {
			v.add("").fromTOML(source[i], depth-1)
		}
	case map[string]any:
		if v.kind = objectKind; depth > 0 {
			for _, name := range slices.Sorted(maps.Keys(source)) {
				v.add(name).fromTOML(source[name], depth-1)
			}
		}
	case time.Time:
		v.kind, v.text = stringKind, source.Format(time.RFC3339Nano)
	default: // a string, or a date with no zone
		v.kind, v.text = stringKind, fmt.Sprint(source)
	}
}

// explainTOML rewords the parser's error, which may quote a secret.
func explainTOML(text string, err error) *Error {
	e, column := &Error{Problem: "not valid TOML"}, 0
	if located, ok := errors.AsType[*toml.DecodeError](err); ok {
		e.Line, column = located.Position()
		e.Problem += fmt.Sprintf(" at column %d", column)
	}
	rest, _ := restOfLine(text, e.Line, column)
	first, _ := utf8.DecodeRuneInString(rest)
	switch message := err.Error(); {
	case pasteFix(first) != "":
		e.Problem += ": " + pasteFix(first)
	case first == '\r' && len(rest) > 1:
		e.Problem += ": save the file with LF or CRLF line ends"
	case strings.Contains(message, "already"):
		e.Problem += ": this key or table is defined twice; keep one"
	case strings.Contains(message, "escape"), strings.Contains(message, "hex"), strings.Contains(message, "unicode"):
		e.Problem += `: write each backslash twice, or put the text in single quotes ('C:\Users')`
	default:
		e.Problem += `: write key = "text", with straight quotes, commas in lists, and each quote and bracket closed`
	}
	return e
}
