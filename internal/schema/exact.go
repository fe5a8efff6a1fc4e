package schema

import (
	stdjson "encoding/json"
	"errors"
	"fmt"
	"reflect"
	"sync"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/mayfly/mayfly/mcp"
)

var numberType = reflect.TypeFor[stdjson.Number]()

// exactNumbers mends two ways in which json changes a number: it rounds an
// integer in an any, and it takes encoding/json's Number for a string.
var exactNumbers = json.JoinOptions(
	json.WithMarshalers(json.MarshalToFunc(writeNumber)),
	json.WithUnmarshalers(json.JoinUnmarshalers(json.UnmarshalFromFunc(readNumberText), json.UnmarshalFromFunc(readAny))),
)

func writeNumber(enc *jsontext.Encoder, n stdjson.Number) error {
	if n == "" {
		n = "0"
	}
	if mcp.Raw(n).Kind() != '0' {
		return fmt.Errorf("%.40q is not a number", string(n))
	}
	return enc.WriteValue(mcp.Raw(n))
}

func readNumberText(dec *jsontext.Decoder, n *stdjson.Number) error {
	if dec.PeekKind() != '0' {
		return errors.ErrUnsupported // left to json
	}
	raw, err := dec.ReadValue()
	*n = stdjson.Number(raw)
	return err
}

func readAny(dec *jsontext.Decoder, v *any) error {
	raw, err := dec.ReadValue()
	if err == nil {
		*v, err = parseTree(raw, goNumber)
	}
	return err
}

// Marshal is json.Marshal for a user's value, whose numbers keep their digits.
func Marshal(v any, options json.Options) ([]byte, error) {
	return json.Marshal(v, options, exactFor(reflect.TypeOf(v)))
}

// Unmarshal is json.Unmarshal into a user's value. A number in an any gets the
// type that it would in a tool's arguments.
func Unmarshal(data []byte, ptr any, options json.Options) error {
	return json.Unmarshal(data, ptr, options, exactFor(reflect.TypeOf(ptr)))
}

var exactByType sync.Map // of reflect.Type to json.Options; bounded by the types in the program

// exactFor spares the types that have no use for exactNumbers, which slows every value down.
func exactFor(t reflect.Type) json.Options {
	options, known := exactByType.Load(t)
	if !known {
		if options = json.JoinOptions(); t != nil && mayHoldLooseNumber(t, map[reflect.Type]bool{}) {
			options = exactNumbers
		}
		exactByType.Store(t, options)
	}
	return options.(json.Options)
}

func mayHoldLooseNumber(t reflect.Type, seen map[reflect.Type]bool) bool {
	if seen[t] {
		return false
	}
	seen[t] = true
	switch t.Kind() {
	case reflect.Interface:
		return true
	case reflect.Pointer, reflect.Slice, reflect.Array, reflect.Map:
		return mayHoldLooseNumber(t.Elem(), seen)
	case reflect.Struct:
		for f := range t.Fields() {
			if mayHoldLooseNumber(f.Type, seen) {
				return true
			}
		}
	}
	return t == numberType
}
