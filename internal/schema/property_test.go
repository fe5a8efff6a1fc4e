package schema_test

import (
	"bytes"
	"flag"
	"fmt"
	"math"
	"net/netip"
	"os"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/santhosh-tekuri/jsonschema/v6"
	"pgregory.net/rapid"

	"github.com/mayfly/mayfly/internal/scan"
	"github.com/mayfly/mayfly/internal/schema"
	"github.com/mayfly/mayfly/mcp"
)

// The command line can still ask for another seed or more checks.
func TestMain(m *testing.M) {
	for name, value := range map[string]string{"rapid.seed": "728", "rapid.checks": "300", "rapid.nofailfile": "true"} {
		if err := flag.Set(name, value); err != nil {
			panic(err)
		}
	}
	os.Exit(m.Run())
}

// A specimen is a type with the tags that may go on it, and JSON that is near its edges.
type specimen struct {
	t      reflect.Type
	tags   []string
	values []string
}

var specimens = []specimen{
	{reflect.TypeFor[bool](), nil, []string{"true", "false"}},
	{reflect.TypeFor[int](), []string{`minimum:"1" maximum:"5"`, `enum:"0,5"`, `exclusiveMaximum:"5"`}, []string{"0", "1", "5", "5.0", "6", "0.5e1", "1.5", "-0"}},
	{reflect.TypeFor[int8](), []string{`minimum:"0"`}, []string{"127", "128", "-128", "-129", "1e2"}},
	{reflect.TypeFor[uint64](), []string{`maximum:"7960607143101464576"`}, []string{"-1", "-0", "7960607143101464576", "7960607143101464577"}},
	{reflect.TypeFor[float64](), []string{`exclusiveMinimum:"0" maximum:"0.1"`, `enum:"0.1,2"`}, []string{"0", "0.1", "0.11", "2.0", "-1e30"}},
	{reflect.TypeFor[float32](), []string{`minimum:"0.1"`}, []string{"0.1", "0.09", "3"}},
	{reflect.TypeFor[string](), []string{`minLength:"1" maxLength:"2"`, `enum:"a,éé"`, `pattern:"^a"`, `format:"date"`},
		[]string{`""`, `"a"`, `"\u0061"`, `"éé"`, `"😀😀😀"`, `"2026-07-28"`}},
	{reflect.TypeFor[time.Time](), nil, []string{`"2026-07-28T09:30:00+01:00"`, `"2026-07-28"`}},
	{reflect.TypeFor[any](), nil, []string{`{"a":[null]}`, `7960607143101464577`}},
	{reflect.TypeFor[mcp.Raw](), nil, []string{`{"a":1.0}`, `[]`}},
}

// These have rules that no keyword asserts, or run their own methods, so they are only encoded.
var outputSpecimens = slices.Concat(specimens, []specimen{
	{t: reflect.TypeFor[[]byte]()}, {t: reflect.TypeFor[[3]byte]()}, {t: reflect.TypeFor[netip.Addr]()},
	{t: reflect.TypeFor[pair]()}, {t: reflect.TypeFor[colour]()}, {t: reflect.TypeFor[route]()},
	{t: reflect.TypeFor[tree]()}, {t: reflect.TypeFor[folders]()}, {t: reflect.TypeFor[map[int8]bool]()},
	{t: reflect.TypeFor[map[netip.Addr]bool]()},
	{t: reflect.TypeFor[struct {
		N *int64  `json:",string"`
		F float64 `json:",string"`
	}]()},
})

// A model is a random type, with a source of JSON for it that is often slightly wrong.
type model struct {
	t   reflect.Type
	tag string
	// draw returns JSON as a model might send it, and the same without its null optional members.
	draw func(t *rapid.T) (sent, meant string)
}

func chance(t *rapid.T, outOf int) bool { return rapid.IntRange(1, outOf).Draw(t, "chance") == outOf }

func pick[T any](t *rapid.T, from ...T) T { return rapid.SampledFrom(from).Draw(t, "pick") }

type modeller struct {
	specimens []specimen
	tagged    bool
}

func (m modeller) any(t *rapid.T, depth int) model {
	right := m.exact(t, depth)
	return model{right.t, right.tag, func(t *rapid.T) (string, string) {
		if chance(t, 25) {
			wrong := pick(t, "null", "true", "1", `"a"`, "[]", "{}")
			return wrong, wrong
		}
		return right.draw(t)
	}}
}

func (m modeller) exact(t *rapid.T, depth int) model {
	kind := pick(t, "leaf", "leaf", "leaf", "pointer", "slice", "array", "map", "struct")
	if depth == 0 || kind == "leaf" {
		leaf, tag := pick(t, m.specimens...), ""
		if m.tagged {
			tag = pick(t, append([]string{""}, leaf.tags...)...)
		}
		return model{leaf.t, tag, func(t *rapid.T) (string, string) {
			value := pick(t, leaf.values...)
			return value, value
		}}
	}
	if kind == "struct" {
		return m.object(t, depth)
	}
	elem := m.any(t, depth-1)
	if kind == "pointer" {
		return model{reflect.PointerTo(elem.t), elem.tag, elem.draw}
	}
	out := model{t: reflect.SliceOf(elem.t), tag: strings.Split(elem.tag, "  ")[0]} // tags about a list follow two spaces
	open, end := "[", "]"
	switch {
	case kind == "array":
		out.t = reflect.ArrayOf(2, elem.t)
	case kind == "map":
		out.t, open, end = reflect.MapOf(reflect.TypeFor[string](), elem.t), "{", "}"
	case m.tagged && (elem.t.Kind() == reflect.Int || elem.t == reflect.TypeFor[string]()):
		out.tag += pick(t, "", `  uniqueItems:"true"`)
	case m.tagged:
		out.tag += pick(t, "", `  minItems:"1" maxItems:"2"`)
	}
	out.draw = func(t *rapid.T) (string, string) {
		var sent, meant []string
		for i := range pick(t, 2, 2, 0, 1, 3) {
			name := ""
			if kind == "map" {
				name = fmt.Sprintf(`"k%d":`, i)
			}
			s, m := elem.draw(t)
			sent, meant = append(sent, name+s), append(meant, name+m)
		}
		return open + strings.Join(sent, ",") + end, open + strings.Join(meant, ",") + end
	}
	return out
}

func (m modeller) object(t *rapid.T, depth int) model {
	var fields []reflect.StructField
	var members []model
	for i := range rapid.IntRange(1, 3).Draw(t, "fields") {
		member := m.any(t, depth-1)
		option := pick(t, "", ",omitzero", ",omitempty")
		if !m.tagged && member.t.Kind() == reflect.Pointer {
			option = ",omitzero" // so that json leaves it out too
		}
		members, fields = append(members, member), append(fields, reflect.StructField{
			Name: fmt.Sprintf("F%d", i), Type: member.t, Tag: reflect.StructTag(fmt.Sprintf(`json:"f%d%s" %s`, i, option, member.tag)),
		})
	}
	return model{reflect.StructOf(fields), "", func(t *rapid.T) (string, string) {
		var sent, meant []string
		for _, i := range rapid.Permutation([]int{0, 1, 2}[:len(fields)]).Draw(t, "order") {
			if chance(t, 12) {
				continue
			}
			name := fmt.Sprintf(`"f%d":`, i)
			s, m := members[i].draw(t)
			sent = append(sent, name+s)
			if s != "null" || fields[i].Type.Kind() != reflect.Pointer && !strings.Contains(string(fields[i].Tag), ",omit") {
				meant = append(meant, name+m)
			}
		}
		if chance(t, 25) {
			sent, meant = append(sent, `"F0":1`), append(meant, `"F0":1`)
		}
		return "{" + strings.Join(sent, ",") + "}", "{" + strings.Join(meant, ",") + "}"
	}}
}

// referee is the general validator with formats asserted, and none of this package's code.
func referee(document mcp.Raw) func(value []byte) error {
	compiler := jsonschema.NewCompiler()
	compiler.AssertFormat()
	if err := compiler.AddResource("test:///s", must(jsonschema.UnmarshalJSON(bytes.NewReader(document)))); err != nil {
		panic(err)
	}
	compiled := compiler.MustCompile("test:///s")
	return func(value []byte) error {
		return compiled.Validate(must(jsonschema.UnmarshalJSON(bytes.NewReader(value))))
	}
}

func TestTheQuickPathAgreesWithTheValidator(t *testing.T) {
	verdicts := map[bool]int{}
	rapid.Check(t, func(t *rapid.T) {
		m := modeller{specimens, true}.object(t, 3)
		typed := must(schema.Input(m.t))
		validate := referee(typed.JSON())
		for range 10 {
			sent, meant := m.draw(t)
			quick, slow := reflect.New(m.t).Interface(), reflect.New(m.t).Interface()
			quickErr := typed.Quick()(&scan.New([]byte(sent), 0).Decoder, quick)
			slowErr, want := typed.Decode(mcp.Raw(sent), slow), validate([]byte(meant))
			if (quickErr == nil) != (want == nil) || (slowErr == nil) != (want == nil) {
				t.Fatalf("%s\n%s\nquick: %v\ndecode: %v\nvalidator: %v", typed.JSON(), sent, quickErr, slowErr, want)
			}
			if verdicts[want == nil]++; want != nil {
				continue
			}
			if !reflect.DeepEqual(quick, slow) {
				t.Fatalf("%s gave %+v and %+v", sent, quick, slow)
			}
			plain := reflect.New(m.t).Interface()
			if !strings.Contains(meant, "null") && !strings.Contains(meant, "7960") &&
				json.Unmarshal([]byte(meant), plain) == nil && !reflect.DeepEqual(quick, plain) {
				t.Fatalf("%s gave %+v, and json gives %+v", sent, quick, plain)
			}
		}
	})
	if verdicts[true] < verdicts[false]/5 || verdicts[false] < verdicts[true]/5 {
		t.Errorf("the cases are one-sided: %v", verdicts)
	}
}

// fill gives v a random value. Pointers to nil pointers are left out: json writes null for them.
func fill(t *rapid.T, v reflect.Value, depth int) {
	switch v.Interface().(type) {
	case time.Time:
		v.Set(reflect.ValueOf(pick(t, time.Time{}, time.Unix(1785231000, 5).In(time.FixedZone("", 3600)))))
		return
	case mcp.Raw:
		v.SetBytes(pick(t, nil, []byte(`{ "a": 7960607143101464577 }`), []byte(`""`)))
		return
	case netip.Addr:
		v.Set(reflect.ValueOf(pick(t, netip.Addr{}, netip.IPv6Loopback())))
		return
	case pair:
		return
	case colour:
		v.SetString(pick(t, "red", "green"))
		return
	case route:
		v.Set(reflect.ValueOf(route{Stops: pick(t, nil, []int{1, 2})}))
		return
	}
	size := min(depth, pick(t, 0, 1, 2))
	switch {
	case v.Kind() == reflect.Bool:
		v.SetBool(chance(t, 2))
	case v.CanInt():
		v.SetInt(pick[int64](t, 0, 1, 5, math.MinInt64))
	case v.CanUint():
		v.SetUint(pick[uint64](t, 0, 1, math.MaxUint64))
	case v.CanFloat():
		v.SetFloat(pick(t, 0, 0.1, 2, 1e21, 1e-7, math.Copysign(0, -1)))
	case v.Kind() == reflect.String:
		v.SetString(pick(t, "", "a", "éé", "2026-07-28", "\"<\n\u2028", "b\xe2\x82"))
	case v.Kind() == reflect.Interface && size > 0:
		v.Set(reflect.ValueOf(pick[any](t, 1, "", map[string]any{"b": nil, "a": []int{}})))
	case v.Kind() == reflect.Pointer && size > 0:
		for ; v.Kind() == reflect.Pointer; v = v.Elem() {
			v.Set(reflect.New(v.Type().Elem()))
		}
		fill(t, v, depth-1)
	case v.Kind() == reflect.Slice && size > 0, v.Kind() == reflect.Array:
		if v.Kind() == reflect.Slice {
			v.Set(reflect.MakeSlice(v.Type(), size, size))
		}
		for i := range v.Len() {
			fill(t, v.Index(i), max(depth-1, 0))
		}
	case v.Kind() == reflect.Map && size > 0:
		v.Set(reflect.MakeMap(v.Type()))
		for range size {
			key, elem := reflect.New(v.Type().Key()).Elem(), reflect.New(v.Type().Elem()).Elem()
			fill(t, key, 0)
			fill(t, elem, depth-1)
			v.SetMapIndex(key, elem)
		}
	case v.Kind() == reflect.Struct:
		for _, field := range v.Fields() {
			fill(t, field, depth)
		}
	}
}

func TestASchemaAcceptsWhateverItsTypeEncodes(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		m := modeller{outputSpecimens, false}.object(t, 3)
		typed, value := must(schema.Output(m.t)), reflect.New(m.t)
		fill(t, value.Elem(), 4)
		encoded := must(typed.Encode(value.Interface()))
		if err := referee(typed.JSON())(encoded); err != nil {
			t.Fatalf("%s\nrefuses %s: %v", typed.JSON(), encoded, err)
		}
		want := strings.NewReplacer(`,"next":null`, "", `"N":null,`, "").Replace(string(must(json.Marshal(value.Interface(), scan.Stable))))
		if string(encoded) != want {
			t.Fatalf("encoded %s\njson has %s", encoded, want)
		}
		if text := string(typed.JSON()); strings.Contains(text, `"type":[`) || strings.Contains(text, ":true") {
			t.Fatalf("model APIs refuse %s", text)
		}
	})
}

func TestEncodeLetsNothingPastItsSchema(t *testing.T) {
	verdicts := map[bool]int{}
	rapid.Check(t, func(t *rapid.T) {
		m := modeller{specimens, true}.object(t, 3)
		typed, value := must(schema.Output(m.t)), reflect.New(m.t)
		fill(t, value.Elem(), 4)
		encoded, err := typed.Encode(value.Interface())
		if verdicts[err == nil]++; err != nil {
			encoded = must(json.Marshal(value.Interface(), scan.Stable))
		}
		if want := referee(typed.JSON())(encoded); (err == nil) != (want == nil) {
			t.Fatalf("%s\n%s\nencode: %v\nvalidator: %v", typed.JSON(), encoded, err, want)
		}
	})
	if verdicts[true] == 0 || verdicts[false] == 0 {
		t.Errorf("the cases are one-sided: %v", verdicts)
	}
}

func FuzzDecode(f *testing.F) {
	f.Add(`{"customer":"a\ud83d","items":[{"sku":"x","qty":5.0,"price":1e-3}],"tags":["a"],"email":null,"due":"2026-07-28T09:30:00Z"}`)
	f.Add(`{"items":[{"qty":1e999999999}],"floor":-129,"\u0073peed":"fast"`)
	validate := referee(input[order]().JSON())
	f.Fuzz(func(t *testing.T, text string) {
		value, err := decode[order](text)
		if err != nil {
			return
		}
		if encoded := must(output[order]().Encode(&value)); validate(encoded) != nil {
			t.Errorf("%s was accepted as %s: %v", text, encoded, validate(encoded))
		}
	})
}
