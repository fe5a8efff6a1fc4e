package schema_test

import (
	"bytes"
	"runtime"
	"strings"
	"testing"

	"github.com/mayfly/mayfly/internal/scan"
	"github.com/mayfly/mayfly/mcp"
)

type basket struct {
	Customer string `json:"customer"`
	Items    []item `json:"items"`
}

var (
	twentyItems = mcp.Raw(`{"customer":"ACME","items":[` + strings.TrimSuffix(strings.Repeat(`{"sku":"SKU-1042","qty":3,"price":19.99},`, 20), ",") + `]}`)
	sourceText  = mcp.Raw(`{"items":[],"customer":` + string(mcp.Quote(strings.Repeat("\tif err := run(\"é\"); err != nil { return err }\n", 5500))) + `}`)
)

// quickly returns a function that decodes data on the quick path. It keeps
// clear of pools, which the race detector empties at random.
func quickly(tb testing.TB, data mcp.Raw, into *basket) func() {
	quick, s := input[basket]().Quick(), scan.New(nil, 0)
	source := new(bytes.Buffer)
	return func() {
		*source = *bytes.NewBuffer(data)
		s.Reset(source, scan.Lenient)
		if err := quick(&s.Decoder, into); err != nil {
			tb.Fatal(err)
		}
	}
}

func TestAnOrderTakesFewAllocations(t *testing.T) {
	var value basket
	if got := testing.AllocsPerRun(100, quickly(t, twentyItems, &value)); got > 10 {
		t.Errorf("decoding took %v allocations", got)
	}
	typed := output[basket]()
	if got := testing.AllocsPerRun(100, func() { must(typed.Encode(&value)) }); got > 5 {
		t.Errorf("encoding took %v allocations", got)
	}
}

func TestALargeStringIsCopiedOnce(t *testing.T) {
	var before, after runtime.MemStats
	run := quickly(t, sourceText, new(basket))
	runtime.ReadMemStats(&before)
	run()
	runtime.ReadMemStats(&after)
	if got := after.TotalAlloc - before.TotalAlloc; got > uint64(len(sourceText))*5/4 {
		t.Errorf("%d bytes were allocated for %d", got, len(sourceText))
	}
}

func BenchmarkPlan(b *testing.B) {
	for name, data := range map[string]mcp.Raw{"order": twentyItems, "text": sourceText} {
		var value basket
		run, typed, general := quickly(b, data, &value), output[basket](), compile(string(input[basket]().JSON()))
		run()
		for step, do := range map[string]func(){
			"decode":   run,
			"encode":   func() { must(typed.Encode(&value)) },
			"validate": func() { must(general.Arguments(data)) },
		} {
			b.Run(name+"/"+step, func(b *testing.B) {
				b.ReportAllocs()
				for b.Loop() {
					do()
				}
			})
		}
	}
}
