package cli

import (
	"fmt"
	"strconv"
	"strings"

	"github.com/go-json-experiment/json"

	"github.com/mayfly/mayfly/internal/check"
	"github.com/mayfly/mayfly/internal/redact"
	"github.com/mayfly/mayfly/internal/scan"
	"github.com/mayfly/mayfly/mcp"
)

// shownEvidence is how many observations of a finding a person is shown.
const shownEvidence = 6

// showReport prints a report, under its server's name in a config if it has one.
func (c *checker) showReport(name string, r *check.Report) error {
	c.mask(r)
	out := c.stdout
	if c.json {
		data, err := json.Marshal(struct {
			Name string `json:"name,omitzero"`
			*check.Report
		}{name, r}, scan.Lenient)
		if err == nil {
			out.json(data)
		}
		return err
	}
	if name != "" {
		out.linef("%s", out.paint(bold, "== "+oneLine(name)))
	}
	for _, s := range r.Servers {
		out.linef("%s  %s", out.paint(bold, oneLine(s.Target)), oneLine(s.Name+" "+s.Version))
		out.linef("  %s over %s: %s", describeEra(s.Era), s.Transport, oneLine(strings.Join(s.Versions, ", ")))
	}
	out.linef("  %s, about %d tokens: %.1f%% of a context window of %d", count(r.Context.Tools, "tool"), r.Context.Tokens, r.Context.Percent(), r.Context.Window)
	if len(r.Rounds) > 0 {
		out.linef("\n%s", out.paint(bold, "Rounds"))
		var rows [][]string
		for i, round := range r.Rounds {
			rows = append(rows, []string{strconv.Itoa(i + 1), round.Replica, round.Method, round.Outcome})
		}
		out.wholeTable(rows)
	}
	for _, f := range r.Findings {
		c.showFinding(f, len(r.Servers))
	}
	out.linef("")
	for _, reason := range r.Unchecked {
		out.linef("%s", out.paint(dim, "Not checked: "+oneLine(reason)))
	}
	out.linef("%s, %s, %s.", count(r.Count(check.Error), "error"), count(r.Count(check.Warning), "warning"), count(r.Count(check.Note), "note"))
	if name != "" {
		out.linef("")
	}
	return nil
}

func (c *checker) showFinding(f check.Finding, replicas int) {
	out, how := c.stdout, map[check.Severity]style{check.Error: red, check.Warning: bold, check.Note: dim}[f.Severity]
	out.linef("\n%s %s", out.paint(how, fmt.Sprintf("%s [%s]", f.Severity, f.Rule)), f.Problem)
	for _, seen := range f.Evidence[:min(len(f.Evidence), shownEvidence)] {
		out.linef("  - %s", oneLine(seen))
	}
	if more := len(f.Evidence) + f.More - shownEvidence; more > 0 {
		out.linef("  - and %d more; see --json", more)
	}
	if len(f.Replicas) > 0 && len(f.Replicas) < replicas {
		out.linef("  Only on: %s", strings.Join(f.Replicas, ", "))
	}
	out.linef("  Fix: %s", f.Fix)
	if f.Removal != "" {
		out.linef("  Earliest removal: %s.", f.Removal)
	}
}

// showUnreachable takes the place of a report on one server of a config.
func (c *checker) showUnreachable(name string, err error) {
	reason := c.masker.MaskAt(redact.Credentials, err.Error())
	if c.json {
		c.stdout.json(mcp.Object{{Name: "name", Value: mcp.Quote(name)}, {Name: "error", Value: mcp.Quote(reason)}}.Raw())
		return
	}
	c.stdout.linef("%s\n%s %s\n", c.stdout.paint(bold, "== "+oneLine(name)), c.stdout.paint(red, "Not checked:"), reason)
}

// mask takes out of a report the secrets that a server may have repeated.
func (c *checker) mask(r *check.Report) {
	hide := func(text *string) { *text = c.masker.MaskAt(redact.Credentials, *text) }
	for _, f := range r.Findings {
		for i := range f.Evidence {
			hide(&f.Evidence[i])
		}
		for i := range f.Replicas {
			hide(&f.Replicas[i])
		}
	}
	for i := range r.Servers {
		hide(&r.Servers[i].Target)
	}
	for i := range r.Rounds {
		hide(&r.Rounds[i].Replica)
		hide(&r.Rounds[i].Outcome)
	}
	for i := range r.Unchecked {
		hide(&r.Unchecked[i])
	}
}

func describeEra(era check.Era) string {
	if era == check.Dual {
		return "modern and legacy"
	}
	return string(era)
}

func count(n int, thing string) string {
	if n != 1 {
		thing += "s"
	}
	return strconv.Itoa(n) + " " + thing
}
