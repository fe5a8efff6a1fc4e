package schema_test

import (
	"fmt"
	"reflect"

	"github.com/mayfly/mayfly/internal/schema"
)

type Search struct {
	Query string   `json:"query" description:"Words to look for." minLength:"1"`
	Limit int      `json:"limit" minimum:"1" maximum:"100" default:"20"`
	Kinds []string `json:"kinds,omitzero" enum:"issue,commit"`
}

func ExampleInput() {
	typed, err := schema.Input(reflect.TypeFor[Search]())
	if err != nil {
		panic(err)
	}
	var in Search
	fmt.Println(typed.Decode([]byte(`{"query": "leak", "kinds": null}`), &in), in)
	fmt.Println(typed.Decode([]byte(`{"query": "leak", "limit": 500, "kind": ["issue"]}`), &in))
	// Output:
	// <nil> {leak 20 []}
	// "limit" must be at most 100; "kind" is not a known field (did you mean "kinds"?)
}

type Point [2]float64

func (Point) JSONSchema() []byte {
	return []byte(`{"type": "array", "minItems": 2, "items": false, "prefixItems": [
		{"title": "Latitude", "type": "number", "minimum": -90, "maximum": 90},
		{"title": "Longitude", "type": "number", "minimum": -180, "maximum": 180}]}`)
}

func ExampleTyped_Encode() {
	type Place struct {
		At   Point   `json:"at"`
		Name *string `json:"name"`
	}
	typed, err := schema.Output(reflect.TypeFor[Place]())
	if err != nil {
		panic(err)
	}
	fmt.Println(typed.Encode(&Place{At: Point{51.5, 0}}))
	_, err = typed.Encode(&Place{At: Point{120, 0}})
	fmt.Println(err)
	// Output:
	// {"at":[51.5,0]} <nil>
	// "at[0]" must be at most 90
}

func ExampleCompile() {
	s, err := schema.Compile([]byte(`{"type": "object", "required": ["id"]}`))
	if err != nil {
		panic(err)
	}
	fmt.Println(s.Validate([]byte(`{}`)))
	// Output: "id" is required
}
