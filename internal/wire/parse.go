package wire

import (
	"bytes"
	"errors"
	"regexp"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/mayfly/mayfly/internal/scan"
	"github.com/mayfly/mayfly/mcp"
)

// A Parser reads messages. The zero Parser has no limit on nesting of its own.
type Parser struct {
	MaxDepth int
	// Preparer, if set, decodes a tool's arguments during the parse.
	Preparer mcp.Preparer
	// Tool names the tool where that is known before the body is read.
	Tool string
}

// Parse reads one message. Its error is an [*mcp.Error], and the Message then
// holds what [Salvage] can find.
func (p Parser) Parse(data []byte) (Message, error) {
	m, err := p.parse(data)
	if errors.Is(err, errNotPrepared) {
		p.Preparer = nil
		m, err = p.parse(data)
	}
	if err != nil {
		return Salvage(data, data), describe(err)
	}
	return m, nil
}

var errNotPrepared = errors.New("the arguments need the ordinary path")

func describe(err error) error {
	syntax, isSyntax := errors.AsType[*jsontext.SyntacticError](err)
	_, tooDeep := errors.AsType[scan.DepthError](err)
	switch {
	case errors.As(err, new(*mcp.Error)):
		return err
	case tooDeep:
		return invalid("%v (limits.nesting)", err)
	case isSyntax && errors.Is(err, jsontext.ErrDuplicateName):
		return invalid("the member %.200q occurs twice", syntax.JSONPointer)
	case isSyntax:
		return mcp.Errorf(mcp.CodeParse, "invalid JSON at byte %d: %.200v", syntax.ByteOffset, syntax.Err)
	}
	return mcp.Errorf(mcp.CodeParse, "invalid JSON: %v", err)
}

func invalid(format string, args ...any) *mcp.Error {
	return mcp.Errorf(mcp.CodeInvalidRequest, format, args...)
}

func (p Parser) parse(data []byte) (m Message, err error) {
	s := scan.New(data, p.MaxDepth)
	defer s.Release()
	var version, id, method, failure mcp.Raw
	var tool string // whose decoder made m.prepared
	var hasParams, hasResult bool
	err = s.Members(func(name string) (err error) {
		switch name {
		case "jsonrpc":
			version, err = s.Value()
		case "id":
			id, err = s.Value()
		case "method":
			method, err = s.Value()
		case "error":
			failure, err = s.Value()
		case "params":
			hasParams = true
			tool, err = p.body(s, &m, name, scan.Text(method) == mcp.MethodCallTool || p.Tool != "")
		case "result":
			hasResult = true
			_, err = p.body(s, &m, name, false)
		default:
			if _, found := (mcp.Object{{Name: name}}).Lookalike("jsonrpc", "id", "method", "params"); found {
				return invalid("the member %q differs only by case from one that JSON-RPC defines", name)
			}
			_, err = s.Value()
		}
		return err
	})
	if errors.Is(err, scan.ErrNotObject) {
		if !mcp.Raw(data).IsValid(scan.Lenient) {
			return m, errors.New("the message is not a JSON object")
		}
		return m, invalid("a message must be one JSON object")
	}
	if err == nil {
		err = s.End()
	}
	if err != nil {
		return m, err
	}

	var validID, validMethod bool
	m.ID, validID = readID(id)
	m.Method, validMethod = scan.Name(method)
	if m.prepared != nil && (m.Method != mcp.MethodCallTool || m.Members.Text("name") != tool) {
		m.prepared = nil
	}
	failed := failure != nil && failure.Kind() != 'n'
	switch {
	case string(version) != `"2.0"`:
		return m, invalid(`a message needs "jsonrpc": "2.0"`)
	case method != nil && (!validMethod || m.Method == ""):
		return m, invalid("method must be a string of valid Unicode")
	case id != nil && !validID && (!failed || id.Kind() != 'n'):
		return m, invalid("id must be a string or an integer")
	case method != nil && (hasResult || failed), method == nil && hasParams:
		return m, invalid("a message is a request or a response, not both")
	case failed:
		m.Error = &mcp.Error{Peer: true}
		if json.Unmarshal(failure, m.Error, scan.Lenient) != nil {
			return m, invalid("error must be an object with an integer code and a message")
		}
	case method == nil && (!hasResult || id == nil):
		return m, invalid("a message needs a method, or an id with a result or an error")
	}
	return m, nil
}

// body reads params or result into m. If a tool's decoder read the arguments, it returns that tool.
func (p Parser) body(s *scan.Scanner, m *Message, what string, isCall bool) (tool string, err error) {
	if s.PeekKind() == 'n' {
		return "", s.SkipValue()
	}
	members := make(mcp.Object, 0, 8) // one allocation for both lists
	m.Members, m.Meta = members[:0:4], members[4:4:8]
	err = s.Members(func(name string) error {
		if name == "_meta" {
			if s.PeekKind() == 'n' {
				return s.SkipValue()
			}
			return s.Members(func(key string) error { return collect(s, &m.Meta, key) })
		}
		if name == "arguments" && isCall && p.Preparer != nil {
			if tool = m.Members.Text("name"); tool == "" {
				tool = p.Tool
			}
			if decode := p.Preparer.PrepareArguments(tool); decode != nil {
				return prepare(s, m, decode)
			}
		}
		return collect(s, &m.Members, name)
	})
	if errors.Is(err, scan.ErrNotObject) {
		return "", malformed("%s and its _meta must be objects", what)
	}
	return tool, err
}

func collect(s *scan.Scanner, into *mcp.Object, name string) error {
	value, err := s.Value()
	*into = append(*into, mcp.Member{Name: name, Value: value})
	return err
}

func prepare(s *scan.Scanner, m *Message, decode mcp.ArgumentDecoder) (err error) {
	from, depth := s.InputOffset(), s.StackDepth()
	if m.prepared, err = decode(&s.Decoder); err != nil || s.StackDepth() != depth || s.InputOffset() == from {
		return errNotPrepared
	}
	m.Members = append(m.Members, mcp.Member{Name: "arguments", Value: s.Since(from)})
	return nil
}

func readID(v mcp.Raw) (id mcp.ID, valid bool) {
	switch v.Kind() {
	case '"':
		_, valid = scan.Name(v)
	case '0':
		valid = !bytes.ContainsAny(v, ".eE")
	}
	if !valid {
		return "", false
	}
	return mcp.ID(v), true
}

// lastID matches an id among the short members that end a message.
var lastID = regexp.MustCompile(`,\s*"id"\s*:\s*(-?\d+|"[^"\\]*")\s*(?:,\s*"jsonrpc"\s*:\s*"2\.0"\s*)?}\s*$`)

const salvageTail = 512

// Salvage finds the id and method of a message that cannot be parsed, from its
// first and last bytes, so that the one call it belongs to can be failed. Of
// anything that is not JSON-RPC, such as a log line, it finds nothing.
func Salvage(head, tail []byte) Message {
	tail = tail[max(0, len(tail)-salvageTail):]
	if mcp.Raw(head).Kind() != '{' || !bytes.Contains(head, []byte(`"jsonrpc"`)) && !bytes.Contains(tail, []byte(`"jsonrpc"`)) {
		return Message{}
	}
	var m Message
	s := scan.New(head, 0)
	defer s.Release()
	_ = s.Members(func(name string) error { // fails where the message does
		value, err := s.Value()
		switch name {
		case "id":
			m.ID, _ = readID(value)
		case "method":
			m.Method = scan.Text(value)
		}
		return err
	})
	if match := lastID.FindSubmatch(tail); m.ID == "" && match != nil {
		m.ID, _ = readID(match[1])
	}
	return m
}
