package main

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/go-json-experiment/json"

	"github.com/mayfly/mayfly/bench/internal/fixture"
)

const testID = "730000007"

func response(members string) string {
	return `{"jsonrpc":"2.0","id":` + testID + `,"result":{"resultType":"complete",` + members + `}}`
}

func textContent(text string) string {
	return fmt.Sprintf(`"content":[{"type":"text","text":%q}]`, text)
}

func TestChecksRejectWrongReplies(t *testing.T) {
	priced, _ := fixture.Price(t.Context(), quote(2).params.Arguments.(fixture.Order))
	encoded, err := json.Marshal(priced)
	if err != nil {
		t.Fatal(err)
	}
	tool := func(name string) string {
		return `{"name":"` + name + `","description":"d","inputSchema":{"properties":{"text":{}}}}`
	}
	step := func(n int) string {
		return fmt.Sprintf(`data: {"method":"notifications/progress","params":{"progressToken":"p%s","progress":%d}}`+"\n\n", testID, n)
	}
	for name, test := range map[string]struct {
		call   *call
		right  string
		damage map[string]string // each replacement makes the reply wrong
	}{
		"echo": {echo("echo", word), response(textContent(word)), map[string]string{
			word: "hellO", testID: "730000008", `"result"`: `"error"`, `"content"`: `"isError":true,"content"`,
			`"resultType":"complete",`: "", "]}}": "]}}}", "}]": `},{"type":"text"}]`,
		}},
		"quote": {quote(2), response(textContent(string(encoded)) + `,"structuredContent":` + string(encoded)), map[string]string{
			`"total":15.75`: `"total":15.5`, `\"total\":15.75`: `\"total\":15.5`, `"qty":2`: `"qty":3`, "structuredContent": "other",
		}},
		"list": {listTools(2), response(`"tools":[` + tool("echo") + "," + tool("quote") + `]`), map[string]string{
			"," + tool("quote"): "", `"quote"`: `"echo"`, `"echo"`: `"other"`, `{"text":{}}`: "{}", `"tools"`: `"nextCursor":"x","tools"`,
		}},
		"read": {read("file:///a", word), response(`"contents":[{"uri":"file:///a","text":"hello"}]`), map[string]string{
			word: "hell", "///a": "///b",
		}},
		"progress": {count(2), step(1) + step(2) + "data: " + response(textContent(fixture.Counted)) + "\n\n", map[string]string{
			step(2): "", step(1): step(2), `"p` + testID: `"p730000008`, fixture.Counted: "lost",
		}},
		"question": {confirm(word), strings.Replace(response(`"inputRequests":{"confirm":{}},"requestState":"s"`), "complete", "input_required", 1), map[string]string{
			"input_required": "complete", `"s"`: `""`, `"confirm"`: `"other"`,
		}},
	} {
		t.Run(name, func(t *testing.T) {
			accept := func(reply, id string) error {
				_, err := test.call.accept([]byte(reply), []byte(id), test.call.progress > 0)
				return err
			}
			for _, when := range []string{"before", "after"} {
				for right, wrong := range test.damage {
					if accept(strings.Replace(test.right, right, wrong, 1), testID) == nil {
						t.Errorf("%s a right reply, accepted one with %q for %q", when, wrong, right)
					}
				}
				if err := accept(test.right, testID); err != nil {
					t.Fatal(err)
				}
			}
			if accept(test.right, "730000008") == nil {
				t.Error("accepted the reply to an earlier request")
			}
			if !test.call.approved.Load().reply.matches([]byte(strings.ReplaceAll(test.right, testID, "730000008")), []byte("730000008")) {
				t.Error("the same reply under the next id would be decoded again")
			}
		})
	}
}

func testLab(t *testing.T) *lab {
	l, err := newLab("")
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(l.close)
	return l
}

func TestMayflyPassesTheChecks(t *testing.T) {
	payloads, err := readTexts()
	if err != nil {
		t.Fatal(err)
	}
	o := &options{time: time.Millisecond, rounds: 1}
	if err := errors.Join(o.run.UnmarshalText([]byte("^(library|stdio)/|^(resource|progress|legacy/library)/small")), o.only.UnmarshalText([]byte("^mayfly$"))); err != nil {
		t.Fatal(err)
	}
	l, chosen := testLab(t), choose(workloads(payloads, 1), o)
	if len(chosen) != 9 {
		t.Fatalf("chose %d workloads, want 9", len(chosen))
	}
	for _, w := range chosen {
		w.inFlight = 2
		if r := compare(t.Context(), l, w, o).rows[0]; r.err != nil || r.sample[cpuEach] <= 0 || r.sample[peakMemory] <= 0 {
			t.Errorf("%s: %v, %v", w.name, r.sample, r.err)
		}
	}
}

func TestWrongServerFailsAndMissingOneIsSkipped(t *testing.T) {
	absent := contender{name: "absent", programs: []program{{command: "${path:no-such-peer}"}}}
	w := workload{name: "wrong", call: echo("echo", "not what the floor says"), contenders: []contender{floor(), absent}}
	out := compare(t.Context(), testLab(t), w, &options{time: time.Millisecond, rounds: 1})
	if err := out.rows[0].err; err == nil || !strings.Contains(err.Error(), "wrong reply") {
		t.Errorf("the floor: %v, want a wrong reply", err)
	}
	if err := out.rows[1].err; !errors.Is(err, errSkipped) || out.failures() != 1 {
		t.Errorf("the absent peer: %v, with %d failures", err, out.failures())
	}
}

func TestTargetsAreJudgedAgainstTheBestPeerThatRan(t *testing.T) {
	costing := func(name string, r role, cpu float64, err error) row {
		return row{contender{name: name, role: r}, sample{cpuEach: cpu}, err}
	}
	out := outcome{workload{targets: []target{timesLess(cpuEach, 4), timesLess(cpuEach, 5)}}, []row{
		costing("mayfly", subject, 2, nil), costing("slow", peer, 20, nil), costing("quick", peer, 9, nil),
		costing("broken", peer, 1, errors.New("wrong reply")), costing("floor", reference, 1, nil),
	}}
	for i, want := range [][]string{{"4.50x less than quick", "yes"}, {"4.50x less than quick", "**no**"}} {
		if got := out.verdicts()[i][3:]; !slices.Equal(got, want) {
			t.Errorf("target %d: %q, want %q", i, got, want)
		}
	}
}
