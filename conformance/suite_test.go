package conformance_test

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/go-json-experiment/json"

	"github.com/mayfly/mayfly/internal/scan"
	"github.com/mayfly/mayfly/internal/testkit"
	"github.com/mayfly/mayfly/mcp"
)

var revisions = []string{mcp.Version, "2025-11-25"}

// A check is one of the suite's findings.
type check struct {
	ID           string  `json:"id"`
	Status       string  `json:"status"`
	Description  string  `json:"description"`
	ErrorMessage string  `json:"errorMessage"`
	Details      mcp.Raw `json:"details"`
}

// acceptedWarning is about an answer to a question that was never put. Mayfly
// ignores the answer and puts the question, where the suite would have it trusted.
const acceptedWarning = "input-required-result-ignore-extra-params"

// withoutVerdict holds the scenarios that run but judge nothing, with the reason. They can still fail.
var withoutVerdict = map[string]string{
	"tasks-status-notifications": "the suite has only a placeholder for it",
	"server-sse-polling":         "it applies only to a reply that is an event stream",
}

// runServerSuite holds the server at url to every server scenario of a revision, each as a subtest.
func runServerSuite(t *testing.T, revision, url string) {
	t.Helper()
	dir := t.TempDir()
	out, err := suite(t, "server", "--requirements", revision, "--url", url, "--output-dir", dir)
	for _, scenario := range scenarios(t, revision, "server") {
		t.Run(scenario, func(t *testing.T) { judge(t, scenario, filepath.Join(dir, "server-"+scenario)) })
	}
	if err != nil {
		t.Errorf("the suite: %v\n%s", err, tail(out))
	}
}

// suite runs the official program. Its exit status overlooks unscored scenarios.
func suite(t *testing.T, args ...string) (output string, err error) {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), 5*time.Minute)
	defer cancel()
	cmd := exec.CommandContext(ctx, testkit.NPM(t, ".bin/conformance"), args...)
	cmd.Dir, cmd.WaitDelay = t.TempDir(), time.Second
	out, err := cmd.CombinedOutput()
	return string(out), err
}

func tail(s string) string { return s[max(0, len(s)-6000):] }

// scenarios returns all that a revision has for one side, "server" or "client", scored or not.
func scenarios(t *testing.T, revision, side string) []string {
	t.Helper()
	out, err := suite(t, "list", "--requirements", revision)
	var names []string
	var section string
	for line := range strings.Lines(out) {
		switch words := strings.Fields(line); {
		case len(words) > 1 && words[1] == "scenarios":
			section = strings.ToLower(words[0])
		case len(words) == 2 && words[0] == "-" && section == side, len(words) == 3 && words[2] == "["+side+"]":
			names = append(names, words[1])
		}
	}
	want := map[string]int{"2026-07-28 server": 50, "2026-07-28 client": 39, "2025-11-25 server": 33, "2025-11-25 client": 25}[revision+" "+side]
	if err != nil || len(names) != want {
		t.Fatalf("the suite lists %d %s scenarios, want %d: %v\n%s", len(names), side, want, err, out)
	}
	return names
}

// judge reads the checks that a scenario left in the folder prefix-TIME.
func judge(t *testing.T, scenario, prefix string) {
	t.Helper()
	checks, err := readChecks(prefix)
	if err != nil {
		t.Fatalf("it did not run: %v", err)
	}
	for _, fault := range faults(scenario, checks) {
		t.Error(fault)
	}
	if reason := withoutVerdict[scenario]; reason != "" {
		t.Log("no verdict: " + reason)
	}
}

var timestamp = regexp.MustCompile(`-\d{4}-\d\d-\d\dT[-\d]+Z$`)

func readChecks(prefix string) (checks []check, err error) {
	dirs, err := os.ReadDir(filepath.Dir(prefix))
	i := slices.IndexFunc(dirs, func(d fs.DirEntry) bool {
		return timestamp.ReplaceAllString(d.Name(), "") == filepath.Base(prefix)
	})
	if i < 0 {
		return nil, errors.Join(errors.New("it has no results"), err)
	}
	data, err := os.ReadFile(filepath.Join(filepath.Dir(prefix), dirs[i].Name(), "checks.json"))
	if err == nil {
		err = json.Unmarshal(data, &checks, scan.Lenient)
	}
	return checks, err
}

func faults(scenario string, checks []check) []string {
	var found []string
	tested := withoutVerdict[scenario] != "" && len(checks) > 0
	for _, c := range checks {
		switch {
		case c.Status == "INFO", c.Status == "SKIPPED":
		case c.Status == "SUCCESS", c.Status == "WARNING" && scenario == acceptedWarning:
			// The wire checks are added to every scenario, whether or not it got anywhere.
			tested = tested || !strings.HasPrefix(c.ID, "wire-schema")
		default:
			found = append(found, fmt.Sprintf("%s %s: %s: %s %.1500s", c.Status, c.ID, c.Description, c.ErrorMessage, c.Details))
		}
	}
	if !tested && found == nil {
		return []string{fmt.Sprintf("it tested nothing: %+v", checks)}
	}
	return found
}

func TestOnlyAScenarioThatRanCleanlyPasses(t *testing.T) {
	ok := check{ID: "a", Status: "SUCCESS"}
	for _, c := range []struct {
		scenario string
		checks   []check
		passes   bool
	}{
		{"s", []check{ok, {Status: "INFO"}, {Status: "SKIPPED"}}, true},
		{acceptedWarning, []check{{Status: "WARNING"}}, true},
		{acceptedWarning, []check{ok, {Status: "FAILURE"}}, false},
		{"s", []check{ok, {Status: "WARNING"}}, false},
		{"s", []check{{Status: "SKIPPED"}, {ID: "wire-schema-valid", Status: "SUCCESS"}}, false},
		{"s", nil, false},
		{"server-sse-polling", []check{{Status: "INFO"}}, true},
		{"server-sse-polling", []check{{Status: "WARNING"}}, false},
	} {
		if found := faults(c.scenario, c.checks); (found == nil) != c.passes {
			t.Errorf("%s with %v: %q", c.scenario, c.checks, found)
		}
	}
	if _, err := readChecks(filepath.Join(t.TempDir(), "s")); err == nil {
		t.Error("a scenario without results has checks")
	}
}
