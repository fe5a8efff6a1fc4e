// Package scan walks JSON that is already in memory and hands out its parts
// as slices of the input, so that payloads are checked once and never copied.
package scan

import (
	"bytes"
	"errors"
	"fmt"
	"sync"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
)

// Lenient is how all of Mayfly reads and writes JSON. Payload text may hold
// half a surrogate pair or a cut UTF-8 sequence, and raw values keep theirs;
// duplicate members are errors.
var Lenient = json.JoinOptions(jsontext.AllowInvalidUTF8(true), jsontext.PreserveRawStrings(true))

// Stable is Lenient with map keys in order, for output that is compared or cached.
var Stable = json.JoinOptions(Lenient, json.Deterministic(true))

// ErrNotObject reports a value of another kind where an object belongs.
var ErrNotObject = errors.New("not a JSON object")

// A DepthError reports nesting past the limit that it holds.
type DepthError int

func (e DepthError) Error() string {
	return fmt.Sprintf("JSON is nested deeper than the limit of %d levels", int(e))
}

// A Scanner reads one JSON text.
type Scanner struct {
	jsontext.Decoder
	source   bytes.Buffer
	data     []byte
	maxDepth int // 0 when the text cannot be too deep
}

var scanners = sync.Pool{New: func() any { return new(Scanner) }}

// New returns a Scanner over data, to be given back with Release.
// A maxDepth of 0 leaves only the JSON library's own limit on nesting.
func New(data []byte, maxDepth int) *Scanner {
	s := scanners.Get().(*Scanner)
	s.data, s.source = data, *bytes.NewBuffer(data)
	s.Reset(&s.source, Lenient)
	s.maxDepth = 0
	if maxDepth > 0 && bytes.Count(data, []byte("{"))+bytes.Count(data, []byte("[")) > maxDepth {
		s.maxDepth = maxDepth
	}
	return s
}

// Release ends the use of s. Slices that it returned stay valid.
func (s *Scanner) Release() {
	s.data, s.source = nil, bytes.Buffer{}
	s.Reset(&s.source)
	scanners.Put(s)
}

// Value checks the next value and returns it as a slice of the input.
func (s *Scanner) Value() (jsontext.Value, error) {
	if s.maxDepth == 0 {
		v, err := s.ReadValue()
		return v[:len(v):len(v)], err
	}
	from, depth := s.InputOffset(), s.StackDepth()
	for {
		if _, err := s.ReadToken(); err != nil {
			return nil, err
		}
		switch now := s.StackDepth(); {
		case now > s.maxDepth:
			return nil, DepthError(s.maxDepth)
		case now <= depth:
			return s.Since(from), nil
		}
	}
}

// Since returns the value that was read after InputOffset returned from.
func (s *Scanner) Since(from int64) jsontext.Value {
	to := s.InputOffset()
	return bytes.TrimLeft(s.data[from:to:to], ":, \t\r\n")
}

// Members reads an object. It calls each with every member's name, and each
// must read that member's value.
func (s *Scanner) Members(each func(name string) error) error {
	if err := s.open('{', ErrNotObject); err != nil {
		return err
	}
	for s.PeekKind() != '}' {
		quoted, err := s.ReadValue()
		if err != nil {
			return err
		}
		if err := each(Text(quoted)); err != nil {
			return err
		}
	}
	_, err := s.ReadToken()
	return err
}

func (s *Scanner) open(kind jsontext.Kind, otherwise error) error {
	token, err := s.ReadToken()
	if err == nil && token.Kind() != kind {
		return otherwise
	}
	return err
}

// End checks that nothing but white space is left.
func (s *Scanner) End() error {
	if len(bytes.TrimLeft(s.data[s.InputOffset():], " \t\r\n")) > 0 {
		return errors.New("data follows the JSON value")
	}
	return nil
}

// Elements splits a JSON array into slices of it.
func Elements(array []byte) ([]jsontext.Value, error) {
	s := New(array, 0)
	defer s.Release()
	if err := s.open('[', errors.New("not a JSON array")); err != nil {
		return nil, err
	}
	var elements []jsontext.Value
	for s.PeekKind() != ']' {
		v, err := s.Value()
		if err != nil {
			return nil, err
		}
		elements = append(elements, v)
	}
	if _, err := s.ReadToken(); err != nil {
		return nil, err
	}
	return elements, s.End()
}

// Array joins values into a JSON array.
func Array(elements []jsontext.Value) jsontext.Value {
	size := 2
	for _, e := range elements {
		size += len(e) + 1
	}
	array := append(make([]byte, 0, size), '[')
	for i, e := range elements {
		if i > 0 {
			array = append(array, ',')
		}
		array = append(array, e...)
	}
	return append(array, ']')
}
