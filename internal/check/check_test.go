package check_test

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/mayfly/mayfly/internal/check"
	"github.com/mayfly/mayfly/internal/testkit"
	"github.com/mayfly/mayfly/mcp"
	"github.com/mayfly/mayfly/transport"
)

// TestMain lets the test binary be a broken server on stdio.
func TestMain(m *testing.M) {
	if len(os.Args) > 1 && os.Args[1] == "broken" {
		(&broken{faults: os.Args[2:]}).serveStdio()
		return
	}
	os.Exit(m.Run())
}

// A setting is how a server with faults is reached.
type setting string

const (
	overHTTP   setting = "HTTP"
	overStdio  setting = "stdio"
	called     setting = "called"         // over HTTP, with a tool named
	secondOnly setting = "second replica" // of two has the faults; a tool is named
	replicated setting = "replicas"       // both have them; a tool is named
	legacy     setting = "legacy"
	legacySet  setting = "legacy replicas"
)

func ask() *check.Call {
	return &check.Call{Tool: "ask", Arguments: func(mcp.Raw) (mcp.Raw, error) { return mcp.Raw(`{"region":"eu"}`), nil }}
}

func run(t *testing.T, target check.Target, opts check.Options) *check.Report {
	t.Helper()
	report, err := check.Run(t.Context(), target, opts)
	if err != nil {
		t.Fatal(err)
	}
	return report
}

func examine(t *testing.T, how setting, faults ...string) *check.Report {
	t.Helper()
	var target check.Target
	var opts check.Options
	a, b := &broken{faults: faults}, &broken{faults: faults}
	switch how {
	case overStdio:
		target.Command = transport.Command{Path: os.Args[0], Args: append([]string{"broken"}, faults...), Env: []string{"GORACE=atexit_sleep_ms=0"}}
	case legacySet:
		target.URLs = append(target.URLs, (&old{broken: broken{faults: faults}}).listen(t))
		fallthrough
	case legacy:
		target.URLs = append(target.URLs, (&old{broken: broken{faults: faults}}).listen(t))
	case secondOnly:
		a.faults = nil
		fallthrough
	case replicated:
		target.URLs, opts.Call = []string{a.listen(t), b.listen(t)}, ask()
	case called:
		opts.Call = ask()
		fallthrough
	case overHTTP:
		target.URLs = []string{a.listen(t)}
	}
	if a.has("ignores unknown methods") || a.has("endless task") {
		opts.Timeout = 2 * time.Second
	}
	report := run(t, target, opts)
	if calls, runs := a.calls.Load()+b.calls.Load(), a.runs.Load()+b.runs.Load(); runs > 1 || (opts.Call == nil && calls > 0) {
		t.Errorf("tools/call was sent %d times, and the tool ran %d times", calls, runs)
	}
	return report
}

// wantFindings compares a report's rules with want, and looks for each text among its evidence.
func wantFindings(t *testing.T, report *check.Report, want string, texts ...string) {
	t.Helper()
	var got []string
	var evidence string
	for _, f := range report.Findings {
		got, evidence = append(got, f.Rule), evidence+fmt.Sprintf("\n%s: %s", f.Rule, strings.Join(f.Evidence, "; "))
	}
	slices.Sort(got)
	if !slices.Equal(got, slices.Sorted(strings.FieldsSeq(want))) || slices.ContainsFunc(texts, func(text string) bool { return !strings.Contains(evidence, text) }) {
		t.Errorf("want the findings %q with %q, got:%s\nunchecked: %q", want, texts, evidence, report.Unchecked)
	}
}

var cases = []struct {
	how            setting
	faults         string // apart by commas
	want, evidence string
}{
	{overHTTP, "", "", ""},
	{overStdio, "", "", ""},
	{replicated, "", "", ""},
	{replicated, "makes a task", "", ""},
	{overHTTP, "limits the rate", "", ""},
	{overHTTP, "dynamic registration,client documents", "", ""},

	{legacy, "", "era", `agreed on "2025-06-18"`},
	{overHTTP, "later revision", "era", `supports ["2031-01-01"]`},
	{overHTTP, "no discover", "discover", "HTTP 404 with error -32601"},
	{overStdio, "no discover", "discover", "got error -32601"},
	{overHTTP, "no supportedVersions", "discover", "supportedVersions is missing"},
	{overStdio, "mute to legacy clients", "legacy-refusal", "initialize got error -32600"},
	{legacy, "subscriptions", "era replaced-feature", "resources/subscribe"},
	{legacy, "old not-found code", "era replaced-feature", "-32002"},

	{overStdio, "takes any version", "unsupported-version", "2999-01-01 got a result"},
	{overHTTP, "names no versions", "unsupported-version", "data is null"},
	{overHTTP, "assumes capabilities", "required-meta", "HTTP 200 with a result"},
	{overHTTP, "no 404", "unknown-method", "HTTP 200 with error -32601"},
	{overStdio, "dies of unknown methods", "unknown-method", "exit status 3"},
	{overStdio, "ignores unknown methods", "unknown-method", "waited 2s"},
	{overStdio, "answers ping", "removed-method", "ping got a result"},
	{overHTTP, "empty contents", "missing-resource", "with a result"},
	{overHTTP, "old not-found code", "missing-resource error-code", "-32002"},
	{overHTTP, "takes any cursor", "invalid-params", "unknown cursor"},
	{overHTTP, "reserved code", "invalid-params error-code", "-32050"},
	{overHTTP, "no parse error", "parse-error", "-32600"},

	{overHTTP, "ignores Mcp-Method", "header-validation", "without Mcp-Method"},
	{overHTTP, "ignores Mcp-Name", "header-validation", "with another Mcp-Name"},
	{overHTTP, "ignores Mcp-Protocol-Version", "header-validation", "without MCP-Protocol-Version"},
	{called, "ignores Mcp-Param", "header-validation", "Mcp-Param-*"},
	{overHTTP, "ignores Origin", "origin", "HTTP 200"},
	{legacy, "ignores Origin", "era origin", "HTTP 200"},
	{overHTTP, "mints ids", "session-id", "has the header"},
	{overHTTP, "reads ids", "session-id", "HTTP 404"},
	{legacy, "mints ids", "era session-id", "initialize has the header"},
	{overHTTP, "answers GET", "http-methods", "GET got HTTP 204"},

	{overHTTP, "declared but absent", "list", "prompts/list got error -32601"},
	{overHTTP, "endless list", "list", "repeats a cursor"},
	{overStdio, "shuffles", "list-order", "in place 1"},
	{legacy, "shuffles", "era list-order", "in place 1"},
	{overHTTP, "counts", "list-drift", `differs in "extra"`},
	{overHTTP, "per connection", "list-connection", `differs in "extra"`},
	{overStdio, "per connection", "list-connection", `differs in "extra"`},
	{legacy, "mints ids,per connection", "era session-id list-connection", `differs in "extra"`},
	{legacy, "mints ids,hides tools", "era session-id list-capabilities", `lacks "ask"`},

	{secondOnly, "extra tool", "replica-offer", `adds "extra"`},
	{secondOnly, "declares logging", "replica-offer logging", "the capabilities of"},
	{secondOnly, "reversed", "replica-order", `"other" in place 1`},
	{secondOnly, "newer release", "replica-version", `"2"`},
	{replicated, "local cursors", "replica-cursor", "error -32602"},
	{legacySet, "mints ids", "era session-id replica-affinity", "HTTP 400"},
	{replicated, "local state", "replica-rounds", "error -32602"},
	{replicated, "local state,starts over", "replica-rounds", "the same questions again"},
	{replicated, "makes a task,local tasks", "replica-task", "error -32602"},
	{replicated, "refuses answers", "rounds", "error -32602"},
	{called, "asks nothing", "rounds", "neither"},
	{called, "wrong output", "tool-result", `"n"`},
	{called, "makes a task,wrong output", "tool-result", `"n"`},

	{overHTTP, "no input schema", "tool-schema", "inputSchema is null"},
	{overHTTP, "invalid schema", "tool-schema", `"extra": inputSchema`},
	{overHTTP, "invalid header", "tool-header", "string, integer or boolean"},
	{overHTTP, "dotted name", "tool-name", `"a.b"`},
	{overHTTP, "long name", "tool-name", "65 bytes"},
	{overHTTP, "repeated name", "tool-name", "twice"},
	{legacy, "escapes", "era tool-name", `"a\x1b[2J\nerror"`},
	{overHTTP, "list of types", "tool-portability", `["null","string"]`},
	{overHTTP, "bare true", "tool-portability", `"n.m" is a bare true`},
	{overHTTP, "no items", "tool-portability", "without items"},
	{overHTTP, "top-level choice", "tool-portability", "oneOf"},
	{overHTTP, "wordy", "context-size", `"extra" takes about 250`},

	{overStdio, "no acknowledgement", "listen", "list_changed"},
	{overHTTP, "wrong subscription id", "listen", `"x"`},
	{overHTTP, "buffered streams", "stream-buffering", "subscriptions/listen"},
	{overHTTP, "negative ttl", "cache-hints", "ttlMs is -1"},
	{overHTTP, "unknown scope", "cache-hints", `cacheScope is "shared"`},
	{overHTTP, "mixed scopes", "cache-hints", "pages of tools/list"},
	{overHTTP, "read without hints", "cache-hints", "resources/read, ttlMs is missing"},
	{overHTTP, "no resultType", "result-type", "tools/list, resultType is missing"},
	{overHTTP, "no serverInfo", "server-info", "server/discover"},
	{overHTTP, "wrong id", "json-rpc", "another id"},
	{overHTTP, "plain text", "json-rpc", "text/plain"},
	{overStdio, "logs unasked", "unasked-message", "notifications/message"},
	{overHTTP, "sends requests", "unasked-message", `"ping"`},
	{overStdio, "banner", "stdout", "Server running on stdio"},

	{called, "asks for roots", "roots", "roots/list"},
	{called, "samples", "sampling", "sampling/createMessage"},
	{called, "samples,includes context", "sampling include-context", "allServers"},
	{overStdio, "declares logging", "logging", "capability"},
	{legacy, "HTTP+SSE", "era http-sse", "endpoint"},
	{overHTTP, "dynamic registration", "dynamic-registration", "registration_endpoint"},
}

func TestEachFaultGivesItsFindingAndNoOther(t *testing.T) {
	for _, c := range cases {
		t.Run(fmt.Sprint(c.how, " ", c.faults), func(t *testing.T) {
			t.Parallel()
			report := examine(t, c.how, strings.Split(c.faults, ",")...)
			wantFindings(t, report, c.want, c.evidence)
			if c.want == "" && len(report.Unchecked) > 0 {
				t.Errorf("unchecked: %q", report.Unchecked)
			}
		})
	}
}

func TestEveryRuleIsTestedAndDocumented(t *testing.T) {
	manual, err := os.ReadFile(filepath.Join(testkit.Root(), "docs", "check.md"))
	if err != nil {
		t.Fatal(err)
	}
	tested := map[string]bool{}
	for _, c := range cases {
		for rule := range strings.FieldsSeq(c.want) {
			tested[rule] = true
		}
	}
	for rule, severity := range check.Severities() {
		if row := fmt.Sprintf("| `%s` | %s |", rule, severity); !tested[rule] || !strings.Contains(string(manual), row) {
			t.Errorf("%s needs a broken server, and the row %s in the manual", rule, row)
		}
	}
}

func TestRoundsGoFromReplicaToReplica(t *testing.T) {
	report := examine(t, replicated, "makes a task")
	a, b := report.Servers[0].Target, report.Servers[1].Target
	want := []check.Round{
		{a, "tools/call", "input_required"}, {b, "tools/call", "task"}, {a, "tasks/get", "completed"}, {b, "tasks/get", "completed"},
	}
	if !reflect.DeepEqual(report.Rounds, want) {
		t.Errorf("got %v, want %v", report.Rounds, want)
	}
}

func TestAFindingNamesTheReplicasThatHaveIt(t *testing.T) {
	report := examine(t, secondOnly, "ignores Origin")
	if f := report.Findings; len(f) != 1 || !slices.Equal(f[0].Replicas, []string{report.Servers[1].Target}) {
		t.Errorf("got %+v", f)
	}
}

func TestATaskThatDoesNotEndIsCancelled(t *testing.T) {
	t.Parallel()
	report := examine(t, called, "makes a task", "endless task")
	if last := report.Rounds[len(report.Rounds)-1]; last.Method != mcp.MethodCancelTask || len(report.Unchecked) != 1 {
		t.Errorf("got %v, unchecked %q", report.Rounds, report.Unchecked)
	}
}

func TestWhatCannotBeJudgedIsAnError(t *testing.T) {
	good, nowhere := (&broken{}).listen(t), "http://"+testkit.FreeAddr(t)+"/mcp"
	for _, bad := range []string{nowhere, good + "/wrong"} {
		_, err := check.Run(t.Context(), check.Target{URLs: []string{good, bad}}, check.Options{})
		if unreached, ok := errors.AsType[*check.ReachError](err); !ok || unreached.URL != bad {
			t.Errorf("%s: %v", bad, err)
		}
	}
	_, err := check.Run(t.Context(), check.Target{URLs: []string{good}}, check.Options{Call: &check.Call{Tool: "others"}})
	if !errors.Is(err, check.ErrNoSuchTool) || !strings.Contains(err.Error(), `did you mean "other"`) {
		t.Errorf("a mistyped tool: %v", err)
	}
	call, refusal := ask(), errors.New("no answer")
	call.Answer = func(context.Context, mcp.ElicitParams) (mcp.ElicitResult, error) { return mcp.ElicitResult{}, refusal }
	if _, err := check.Run(t.Context(), check.Target{URLs: []string{good}}, check.Options{Call: call}); !errors.Is(err, refusal) {
		t.Errorf("a question without an answer: %v", err)
	}
}
