package schema_test

import (
	stdjson "encoding/json"
	"reflect"
	"testing"

	"github.com/mayfly/mayfly/internal/scan"
	"github.com/mayfly/mayfly/internal/schema"
)

func TestAJSONNumberIsANumber(t *testing.T) {
	type price struct {
		Amount stdjson.Number `json:"amount"`
		Tax    stdjson.Number `json:"tax,omitempty"`
		Rest   any            `json:"rest,omitzero"`
	}
	wantJSON(t, input[price]().JSON(), `{"type":"object","properties":{"amount":{"type":"number"},"tax":{"type":"number"},"rest":{}},
		"required":["amount"],"additionalProperties":false}`)
	got := must(decode[price](`{"amount":12.50}`))
	got.Rest = map[string]any{"id": stdjson.Number("7960607143101464577")} // as Decoder.UseNumber makes it
	wantJSON(t, must(output[price]().Encode(&got)), `{"amount":12.50,"rest":{"id":7960607143101464577}}`)

	_, err := decode[price](`{"amount":"12"}`)
	wantError(t, err, `"amount" must be a number, not a string`)
	for _, bad := range []stdjson.Number{"true", "1 2", "1x"} {
		_, err = output[price]().Encode(&price{Amount: bad})
		wantError(t, err, `"amount" is not valid`)
	}
}

func TestAUsersValueKeepsItsDigits(t *testing.T) {
	type value struct {
		Any    map[string]any
		Number stdjson.Number
		Next   *value `json:",omitzero"`
	}
	want := value{Any: map[string]any{"a": []any{int64(7960607143101464577), 1.5, nil, "x"}}, Number: "12.50"}
	data := must(schema.Marshal(want, scan.Lenient))
	wantJSON(t, data, `{"Any":{"a":[7960607143101464577,1.5,null,"x"]},"Number":12.50}`)
	var got value
	if err := schema.Unmarshal(data, &got, scan.Lenient); err != nil || !reflect.DeepEqual(got, want) {
		t.Errorf("got %#v, %v", got, err)
	}
}
