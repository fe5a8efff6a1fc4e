package mcp

import (
	"bytes"
	"slices"
	"strings"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/mayfly/mayfly/internal/scan"
)

// Raw is one valid JSON value, undecoded. Its bytes are shared: never change them.
type Raw = jsontext.Value

// Quote returns s as a JSON string.
func Quote(s string) Raw {
	return scan.AppendQuote(make([]byte, 0, len(s)+2), s)
}

// An Object is a JSON object whose values stay raw and in order. Objects are
// shared, so the methods that edit one return a copy.
type Object []Member

// A Member is one name and value of an [Object].
type Member struct {
	Name  string
	Value Raw
}

// ParseObject splits a JSON object into members that are slices of data.
func ParseObject(data Raw) (Object, error) {
	s := scan.New(data, 0)
	defer s.Release()
	o := make(Object, 0, 4)
	err := s.Members(func(name string) error {
		v, err := s.Value()
		o = append(o, Member{name, v})
		return err
	})
	if err != nil {
		return nil, err
	}
	return o, s.End()
}

// ObjectOf encodes v, which must encode as a JSON object.
func ObjectOf[T any](v T) (Object, error) {
	data, err := json.Marshal(&v, scan.Stable)
	if err != nil {
		return nil, err
	}
	return ParseObject(data)
}

// Get returns a member's value, or nil if there is none.
func (o Object) Get(name string) Raw {
	if i := o.index(name); i >= 0 {
		return o[i].Value
	}
	return nil
}

// Text returns a member's value if it is a string, and otherwise "".
func (o Object) Text(name string) string { return scan.Text(o.Get(name)) }

// With returns o with a member replaced or added. A nil value removes it.
func (o Object) With(name string, value Raw) Object {
	if value == nil {
		return o.Without(name)
	}
	i := o.index(name)
	if i < 0 {
		return append(o[:len(o):len(o)], Member{name, value})
	}
	o = slices.Clone(o)
	o[i].Value = value
	return o
}

// Without returns o less the named members.
func (o Object) Without(names ...string) Object {
	named := func(m Member) bool { return slices.Contains(names, m.Name) }
	if !slices.ContainsFunc(o, named) {
		return o
	}
	return slices.DeleteFunc(slices.Clone(o), named)
}

// Lookalike returns a member's name that differs from one of names only by
// case. Some JSON decoders would take the one for the other, so whoever
// decides by those names must refuse such an object.
func (o Object) Lookalike(names ...string) (string, bool) {
	for _, m := range o {
		if !slices.Contains(names, m.Name) && slices.ContainsFunc(names, func(name string) bool { return strings.EqualFold(m.Name, name) }) {
			return m.Name, true
		}
	}
	return "", false
}

func (o Object) index(name string) int {
	return slices.IndexFunc(o, func(m Member) bool { return m.Name == name })
}

// Size returns about how many bytes o takes as JSON.
func (o Object) Size() int {
	size := 2
	for _, m := range o {
		size += len(m.Name) + len(m.Value) + 4
	}
	return size
}

// Raw returns o as JSON.
func (o Object) Raw() Raw { return o.AppendJSON(make([]byte, 0, o.Size())) }

// AppendJSON appends o as JSON.
func (o Object) AppendJSON(dst []byte) []byte {
	return append(o.AppendMembers(append(dst, '{')), '}')
}

// AppendMembers adds o's members to the unclosed JSON object that dst ends in.
func (o Object) AppendMembers(dst []byte) []byte {
	for _, m := range o {
		dst = append(appendName(dst, m.Name), m.Value...)
	}
	return dst
}

func appendName(dst []byte, name string) []byte {
	if dst[len(dst)-1] != '{' {
		dst = append(dst, ',')
	}
	return append(scan.AppendQuote(dst, name), ':')
}

// appendWithMeta finishes an unclosed object with members and, if any, _meta.
func appendWithMeta(dst []byte, members, meta Object) []byte {
	dst = members.AppendMembers(dst)
	if len(meta) > 0 {
		dst = meta.AppendJSON(appendName(dst, "_meta"))
	}
	return append(dst, '}')
}

// splitMeta takes _meta out of an object.
func splitMeta(o Object) (members, meta Object, err error) {
	if raw := o.Get("_meta"); raw != nil && raw.Kind() != 'n' {
		meta, err = ParseObject(raw)
	}
	return o.Without("_meta"), meta, err
}

func decodeWithMeta(members, meta Object, v any) error {
	data := append(make([]byte, 0, members.Size()+meta.Size()+len(`,"_meta":`)), '{')
	return json.Unmarshal(appendWithMeta(data, members, meta), v, scan.Lenient)
}

// Decode unmarshals o into v, which must be a pointer.
func (o Object) Decode(v any) error { return decodeWithMeta(o, nil, v) }

// MarshalJSON implements [json.Marshaler].
func (o Object) MarshalJSON() ([]byte, error) { return o.Raw(), nil }

// UnmarshalJSON implements [json.Unmarshaler].
func (o *Object) UnmarshalJSON(data []byte) (err error) {
	if Raw(data).Kind() == 'n' {
		*o = nil
		return nil
	}
	*o, err = ParseObject(bytes.Clone(data))
	return err
}
