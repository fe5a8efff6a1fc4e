package schema_test

import (
	stdjson "encoding/json"
	"math"
	"math/big"
	"net/netip"
	"reflect"
	"strings"
	"testing"
	"time"

	"github.com/go-json-experiment/json"

	"github.com/mayfly/mayfly/internal/scan"
	"github.com/mayfly/mayfly/internal/schema"
	"github.com/mayfly/mayfly/mcp"
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func input[T any]() *schema.Typed  { return must(schema.Input(reflect.TypeFor[T]())) }
func output[T any]() *schema.Typed { return must(schema.Output(reflect.TypeFor[T]())) }

func decode[T any](text string) (value T, err error) {
	return value, input[T]().Decode(mcp.Raw(text), &value)
}

func wantJSON(t *testing.T, got mcp.Raw, want string) {
	t.Helper()
	compact := mcp.Raw(want)
	if err := compact.Compact(); err != nil {
		t.Fatal(err)
	}
	if string(got) != string(compact) {
		t.Errorf("got  %s\nwant %s", got, compact)
	}
}

func wantError(t *testing.T, err error, want string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), want) {
		t.Errorf("got the error %.400v\nwant one with %s", err, want)
	}
}

// holding returns a struct with one field, "v".
func holding[T any](tag reflect.StructTag) reflect.Type {
	if !strings.Contains(string(tag), "json:") {
		tag = `json:"v" ` + tag
	}
	return reflect.StructOf([]reflect.StructField{{Name: "V", Type: reflect.TypeFor[T](), Tag: tag}})
}

type tree struct {
	Name     string `json:"name"`
	Children []tree `json:"children,omitzero"`
	Next     *tree  `json:"next"`
}

type folders map[string]folders

// pair has JSON methods and no schema.
type pair struct{ a, b int }

func (p pair) MarshalJSON() ([]byte, error) { return json.Marshal([2]int{p.a, p.b}) }

func (p *pair) UnmarshalJSON(data []byte) error {
	var both [2]int
	err := json.Unmarshal(data, &both)
	p.a, p.b = both[0], both[1]
	return err
}

type colour string

func (colour) JSONSchema() []byte { return []byte(`{"type": "string", "enum": ["red", "green"]}`) }

type route struct {
	Stops []int  `json:"stops"`
	Note  string `json:"note,omitzero"`
}

func (*route) JSONSchema() []byte {
	return []byte(`{"type": "object", "required": ["stops"], "$defs": {"stop": {"type": "integer", "minimum": 1}},
		"properties": {"stops": {"type": "array", "items": {"$ref": "#/$defs/stop"}}, "note": {"type": "string"}}}`)
}

func TestEachGoTypeHasTheSchemaOfItsJSON(t *testing.T) {
	type octet byte
	for _, c := range []struct {
		t    reflect.Type
		want string
	}{
		{holding[bool](""), `{"type":"boolean"}`},
		{holding[int](""), `{"type":"integer"}`},
		{holding[int8](""), `{"type":"integer","minimum":-128,"maximum":127}`},
		{holding[uint64](""), `{"type":"integer","minimum":0}`},
		{holding[*float32](`exclusiveMinimum:"0" maximum:"0.1"`), `{"type":"number","exclusiveMinimum":0,"maximum":0.1}`},
		{holding[[]string](`enum:"a, b" minItems:"1"`), `{"type":"array","items":{"type":"string","enum":["a","b"]},"minItems":1}`},
		{holding[string](`enum:"[\"a,b\",\"\"]"`), `{"type":"string","enum":["a,b",""]}`},
		{holding[[]*bool](""), `{"type":"array","items":{"anyOf":[{"type":"boolean"},{"type":"null"}]}}`},
		{holding[[2]bool](""), `{"type":"array","items":{"type":"boolean"},"minItems":2,"maxItems":2}`},
		{holding[[]byte](""), `{"type":"string","contentEncoding":"base64"}`},
		{holding[[]octet](""), `{"type":"array","items":{"type":"integer","minimum":0,"maximum":255}}`},
		{holding[map[string]any](""), `{"type":"object","additionalProperties":{}}`},
		{holding[map[uint]bool](""), `{"type":"object","propertyNames":{"type":"string","pattern":"^(0|[1-9][0-9]*)$"},"additionalProperties":{"type":"boolean"}}`},
		{holding[any](`description:"Anything."`), `{"description":"Anything."}`},
		{holding[mcp.Raw](""), `{}`},
		{holding[stdjson.RawMessage](""), `{}`},
		{holding[time.Time](""), `{"type":"string","format":"date-time"}`},
		{holding[*big.Int](""), `{"type":"integer"}`},
		{holding[netip.Addr](`format:"ipv4"`), `{"type":"string","format":"ipv4"}`},
		{holding[pair](""), `{}`},
		{holding[colour](`title:"Colour" default:"red"`), `{"type":"string","enum":["red","green"],"title":"Colour","default":"red"}`},
		{holding[uint64](`json:"v,string"`), `{"type":"string","pattern":"^(0|[1-9][0-9]*)$"}`},
		{holding[string](`header:"Region"`), `{"type":"string","x-mcp-header":"Region"}`},
		{holding[int64](`header:"Id" minimum:"1"`), `{"type":"integer","minimum":1,"maximum":9007199254740991,"x-mcp-header":"Id"}`},
	} {
		document := must(mcp.ParseObject(must(schema.Input(c.t)).JSON()))
		wantJSON(t, must(mcp.ParseObject(document.Get("properties"))).Get("v"), c.want)
	}
}

func TestFieldsAreRequiredUnlessTheySaySo(t *testing.T) {
	type Extra struct{ E bool }
	type args struct {
		A bool
		B *bool
		C bool `json:",omitzero"`
		D bool `default:"true"`
		*Extra
		F []bool `json:",omitempty"`
		G bool   `json:"-"`
	}
	wantJSON(t, must(mcp.ParseObject(input[args]().JSON())).Get("required"), `["A"]`)
	wantJSON(t, input[struct{}]().JSON(), `{"type":"object","properties":{},"additionalProperties":false}`)
	wantJSON(t, input[mcp.Raw]().JSON(), `{"type":"object"}`)
	wantJSON(t, output[[]struct{}]().JSON(), `{"type":"array","items":{"type":"object","properties":{}}}`)
}

func TestRecursiveTypesUseDefinitions(t *testing.T) {
	const body = `"type":"object","properties":{"name":{"type":"string"},
		"children":{"type":"array","items":{"$ref":"#/$defs/tree"}},"next":{"$ref":"#/$defs/tree"}},"required":["name"]`
	wantJSON(t, output[tree]().JSON(), `{`+body+`,"$defs":{"tree":{`+body+`}}}`)
	_, err := decode[folders](`{"a":{"b":{"c":1}}}`)
	wantError(t, err, `"a.b.c" must be an object, not a number`)
	wantError(t, must(schema.Compile(input[folders]().JSON())).Validate(mcp.Raw(`{"a":{"b":{"c":1}}}`)), err.Error())
}

func TestEmbeddedFieldsFollowTheEncoder(t *testing.T) {
	type Left struct {
		Tied, Hidden, Won int
		Only              int
	}
	type right struct {
		Tied  int
		Other int `json:"Won"`
	}
	type all struct {
		*Left
		right
		Hidden string
		Rest   map[string]bool `json:",embed"`
	}
	value := all{&Left{Only: 4}, right{Other: 6}, "top", map[string]bool{"x": true}}
	want := must(json.Marshal(value, scan.Stable))
	wantJSON(t, must(output[all]().Encode(&value)), string(want))
	if got := must(decode[all](string(want))); !reflect.DeepEqual(got, value) {
		t.Errorf("decoded %+v", got)
	}
	value.Rest["Only"] = true
	_, err := output[all]().Encode(&value)
	wantError(t, err, `"Only" would appear twice`)

	type open struct {
		A    int
		Rest mcp.Raw `json:",embed"`
	}
	got := must(decode[open](`{"x":[1],"A":2,"y":7960607143101464576}`))
	wantJSON(t, must(output[open]().Encode(&got)), `{"A":2,"x":[1],"y":7960607143101464576}`)
}

type item struct {
	SKU   string  `json:"sku" minLength:"1" maxLength:"12"`
	Qty   int     `json:"qty" minimum:"1"`
	Price float64 `json:"price" exclusiveMinimum:"0"`
}

type order struct {
	Customer string     `json:"customer"`
	Items    []item     `json:"items" maxItems:"50"`
	DryRun   bool       `json:"dryRun,omitzero"`
	Speed    string     `json:"speed" enum:"slow,fast" default:"slow"`
	Tags     []string   `json:"tags" default:"new,web" uniqueItems:"true" pattern:"^[a-z]+$"`
	Email    *string    `json:"email" format:"email"`
	Due      *time.Time `json:"due"`
	Floor    int8       `json:"floor,omitzero"`
}

func TestNullIsAbsentAndDefaultsApply(t *testing.T) {
	const text = `{"customer":"a","items":[],"dryRun":null,"speed":null,"email":null}`
	first := must(decode[order](text))
	first.Tags[0] = "changed"
	want := order{Customer: "a", Items: []item{}, Speed: "slow", Tags: []string{"new", "web"}}
	if got := must(decode[order](text)); !reflect.DeepEqual(got, want) {
		t.Errorf("got %+v", got)
	}
	type paged struct {
		Page struct {
			Size int  `default:"20"`
			Wrap bool `default:"true"`
		} `json:",omitzero"`
	}
	if got := must(decode[paged]("")); got.Page.Size != 20 || !got.Page.Wrap {
		t.Errorf("an absent struct did not get its fields' defaults: %+v", got)
	}
	if got := must(decode[paged](`{"Page":{"Size":0,"Wrap":false}}`)); got != (paged{}) {
		t.Errorf("a default replaced a stated zero: %+v", got)
	}
}

func TestWholeNumbersAreIntegersAndKeepTheirDigits(t *testing.T) {
	for text, want := range map[string]int64{
		"5.0": 5, "5e2": 500, "-0.0": 0, "1.5E+1": 15, "1200e-2": 12,
		"7960607143101464577": 7960607143101464577, "7960607143101464577.000": 7960607143101464577,
	} {
		if got := must(decode[struct{ N int64 }](`{"N":` + text + `}`)); got.N != want {
			t.Errorf("%s gave %d", text, got.N)
		}
	}
	type loose struct {
		Any any
		Big *big.Int
	}
	const text = `{"Any":[1.5,2,7960607143101464577,123456789012345678901234567890,1e999999999],"Big":123456789012345678901234567890}`
	got := must(decode[loose](text))
	if list := got.Any.([]any); list[1] != 2.0 || list[2] != int64(7960607143101464577) {
		t.Errorf("got %#v", list)
	}
	wantJSON(t, must(output[loose]().Encode(&got)), text)
}

func TestErrorsNameTheFieldAndTheRule(t *testing.T) {
	const base = `"customer":"a","items":[],`
	for members, want := range map[string]string{
		``:                                   `"customer" is required; "items" is required`,
		`"customer":null,"items":{}`:         `"customer" must be a string, not null; "items" must be an array, not an object`,
		base + `"dry_run":true`:              `"dry_run" is not a known field (did you mean "dryRun"?)`,
		base + `"xyzzy":1`:                   `"xyzzy" is not a known field (known: customer, items, dryRun, speed, tags, email, due, floor)`,
		base + `"speed":"warp"`:              `"speed" must be one of "slow", "fast"`,
		base + `"tags":["a","b","a"]`:        `"tags" must not repeat an item, as [0] and [2] do`,
		base + `"tags":["a","B"]`:            `"tags[1]" must match the pattern ^[a-z]+$`,
		base + `"email":"nobody"`:            `"email" must be a valid email`,
		base + `"due":"tomorrow"`:            `"due" must be a valid date-time, such as 2026-07-28T09:30:00Z`,
		base + `"floor":128`:                 `"floor" must be at most 127`,
		base + `"floor":1.5`:                 `"floor" must be an integer, with no fraction`,
		base + `"floor":"1"`:                 `"floor" must be an integer, not a string`,
		base + `"floor":1e999999999`:         `"floor" must have at most 400 digits and an exponent within ±400`,
		base + `"floor":1,"floor":2`:         `the value is not valid JSON: duplicate object member name "floor"`,
		`"customer":"a","items":[{"qty":0}]`: `"items[0].qty" must be at least 1; "items[0].sku" is required; "items[0].price" is required`,
	} {
		if _, err := decode[order]("{" + members + "}"); err == nil || err.Error() != want {
			t.Errorf("{%s}\ngot  %v\nwant %s", members, err, want)
		}
	}
}

func TestHugeBadValuesGetShortErrors(t *testing.T) {
	long := strings.Repeat("é", 1<<19)
	general := must(schema.Compile(input[order]().JSON()))
	for text, want := range map[string]string{
		`{"customer":"a","items":[{"qty":1,"price":1,"sku":"` + long + `"}]}`:       `"items[0].sku" must have at most 12 characters, not 524288`,
		`{"customer":"a","items":[],"speed":"` + long + `"}`:                        `"speed" must be one of "slow", "fast"`,
		`{"customer":"a","items":[],"` + long + `":1}`:                              `é" is not a known field`,
		`{"customer":"a","items":[],"tags":[` + strings.Repeat("1,", 20000) + `1]}`: `"tags[1]" must be a string, not a number`,
	} {
		_, err := decode[order](text)
		for _, err := range []error{err, general.Validate(mcp.Raw(text))} {
			if wantError(t, err, want); err != nil && len(err.Error()) > 400 {
				t.Errorf("the error has %d bytes", len(err.Error()))
			}
		}
	}
}

func TestCutTextIsAccepted(t *testing.T) {
	got := must(decode[struct{ A, B, C string }]("{\"A\":\"x\\ud83d\",\"\\u0042\":\"\xe2\x82\",\"C\":\"a\\nb\"}"))
	if got.A != "x\ufffd" || got.B != "\ufffd\ufffd" || got.C != "a\nb" {
		t.Errorf("got %q", got)
	}
}

func TestNestingIsBounded(t *testing.T) {
	nested := func(levels int) string { return strings.Repeat(`{"a":`, levels) + "{}" + strings.Repeat("}", levels) }
	for _, typ := range []reflect.Type{reflect.TypeFor[folders](), reflect.TypeFor[map[string]any](), reflect.TypeFor[mcp.Raw]()} {
		typed, ptr := must(schema.Input(typ)), reflect.New(typ).Interface()
		if err := typed.Decode(mcp.Raw(nested(255)), ptr); err != nil {
			t.Errorf("%v: %v", typ, err)
		}
		wantError(t, typed.Decode(mcp.Raw(nested(256)), ptr), "nested deeper than the limit of 256 levels")
		if typed.Quick()(&scan.New([]byte(nested(16)), 0).Decoder, ptr) == nil {
			t.Errorf("%v: the quick path followed deep nesting", typ)
		}
	}
	cycle := &tree{}
	cycle.Next = cycle
	_, err := output[tree]().Encode(cycle)
	wantError(t, err, "nested deeper")
}

func TestATypeSuppliesItsOwnSchema(t *testing.T) {
	type trip struct {
		Out, Back route
		Paint     []colour `json:",omitzero"`
	}
	got := must(decode[trip](`{"Out":{"stops":[5.0],"note":null},"Back":{"stops":[]}}`))
	if len(got.Out.Stops) != 1 || got.Out.Stops[0] != 5 {
		t.Errorf("got %+v", got)
	}
	const bad, want = `{"Back":{"stops":[1,0]},"Out":{"stops":[]},"Paint":["blue"]}`,
		`"Back.stops[1]" must be at least 1; "Paint[0]" must be one of "red", "green"`
	_, err := decode[trip](bad)
	wantError(t, err, want)
	wantError(t, must(schema.Compile(input[trip]().JSON())).Validate(mcp.Raw(bad)), want)
	wantJSON(t, input[route]().JSON(), string(new(route).JSONSchema()))
	if input[trip]().Quick() != nil || input[struct{ P pair }]().Quick() != nil {
		t.Error("the quick path would run an author's code before the request is checked")
	}
}

func TestOutputThatBreaksItsSchemaIsRefused(t *testing.T) {
	type result struct {
		Items []item
		Paint *colour
		Ratio float64
		Note  string `json:",omitempty" minLength:"3"`
	}
	typed := output[*result]()
	for want, value := range map[string]*result{
		`"Items[0].qty" must be at least 1`: {Items: []item{{"a", 0, 1}}},
		`"Paint" must be one of`:            {Paint: new(colour("blue"))},
		`"Ratio" must be a finite number`:   {Ratio: math.NaN()},
		`the value must not be nil`:         nil,
	} {
		_, err := typed.Encode(&value)
		wantError(t, err, want)
	}
	wantJSON(t, must(typed.Encode(new(&result{}))), `{"Items":[],"Ratio":0}`)
}

type oldDialect struct{}

func (oldDialect) JSONSchema() []byte {
	return []byte(`{"$schema": "http://json-schema.org/draft-07/schema#", "type": "object"}`)
}

type endless struct {
	Next *endless `default:"{}"`
}

func TestBadDefinitionsNameTheField(t *testing.T) {
	type inner struct{ C chan int }
	for want, typ := range map[string]reflect.Type{
		"field V: field inner.C: chan int has no JSON form":               holding[[]inner](""),
		"field V: time.Duration has no JSON form":                         holding[time.Duration](""),
		"field V: nothing can be decoded into the interface":              holding[error](""),
		"field V: bool cannot be the key":                                 holding[map[bool]int](""),
		"field V: tag minimum: it does not apply to string":               holding[string](`minimum:"1"`),
		`field V: tag maximum: "300" is not a value of uint8`:             holding[uint8](`maximum:"300"`),
		"field V: no value is between":                                    holding[int](`minimum:"2" maximum:"1"`),
		"field V: tag pattern: error parsing regexp":                      holding[string](`pattern:"("`),
		"with each backslash doubled":                                     holding[string](`pattern:"^\d+$"`),
		"field V: the tag minlength must be spelt minLength":              holding[string](`minlength:"1"`),
		"field V: the tag max must be spelt maximum":                      holding[int](`max:"1"`),
		`field V: bad default: the value must be one of "a", "b"`:         holding[string](`enum:"a,b" default:"c"`),
		`field V: tag enum: it has "a" twice`:                             holding[string](`enum:"a,a"`),
		"one title for each of the 2 values":                              holding[string](`enum:"a,b" enumTitles:"A"`),
		"has a JSONSchema method, so say it there":                        holding[colour](`minLength:"1"`),
		`field "v": x-mcp-header "N" must be on a string, integer or boo`: holding[float64](`header:"N"`),
		`field V: the json option "string" is only for plain numbers`:     holding[bool](`json:"v,string"`),
		"field V has invalid appearance of `omitEmpty`":                   holding[bool](`json:"v,omitEmpty"`),
		"no exported fields":                                              holding[struct{ hidden int }](""),
		"is part of a 2020-12 schema":                                     holding[oldDialect](""),
		"field endless.Next: bad default":                                 reflect.TypeFor[endless](),
		"it is a JSON string, and must be an object":                      reflect.TypeFor[string](),
	} {
		_, err := schema.Input(typ)
		wantError(t, err, want)
	}
}

func TestFormsAreTheElicitationSubset(t *testing.T) {
	type survey struct {
		Name   string    `json:"name" title:"Name" minLength:"2" default:"Ann"`
		Age    *uint8    `json:"age" minimum:"18"`
		When   time.Time `json:"when,omitzero"`
		Agree  bool      `json:"agree"`
		Size   string    `json:"size" enum:"s,l" enumTitles:"Small,Large"`
		Days   []string  `json:"days" enum:"mon,tue" maxItems:"1" default:"mon"`
		Extras []string  `json:"extras,omitzero" enum:"a,b" enumTitles:"A,B"`
	}
	form := must(schema.Form(reflect.TypeFor[survey]()))
	wantJSON(t, form.JSON(), `{"type":"object","properties":{
		"name":{"type":"string","minLength":2,"title":"Name","default":"Ann"},
		"age":{"type":"integer","minimum":18,"maximum":255},
		"when":{"type":"string","format":"date-time"},
		"agree":{"type":"boolean"},
		"size":{"type":"string","oneOf":[{"const":"s","title":"Small"},{"const":"l","title":"Large"}]},
		"days":{"type":"array","items":{"type":"string","enum":["mon","tue"]},"maxItems":1,"default":["mon"]},
		"extras":{"type":"array","items":{"anyOf":[{"const":"a","title":"A"},{"const":"b","title":"B"}]}}
		},"required":["agree","size"]}`)
	var answer survey
	if err := form.Decode(mcp.Raw(`{"agree":true,"size":"l"}`), &answer); err != nil || answer.Name != "Ann" || answer.Size != "l" {
		t.Errorf("got %+v, %v", answer, err)
	}
	wantError(t, form.Decode(mcp.Raw(`{"agree":true,"size":"Large"}`), &answer), `"size" must be one of "s", "l"`)

	for want, typ := range map[string]reflect.Type{
		`field "v": a form is flat`:                      holding[item](""),
		`field "v": a list in a form must be of strings`: holding[[]string](""),
		`field "v": a form cannot have pattern`:          holding[string](`pattern:"a"`),
		`field "v": a form cannot have enum`:             holding[int](`enum:"1,2"`),
		`not "uuid"`:                                     holding[string](`format:"uuid"`),
		"a form must be a struct":                        reflect.TypeFor[map[string]string](),
	} {
		_, err := schema.Form(typ)
		wantError(t, err, want)
	}
}
