package cli

import (
	"cmp"
	"strings"

	"github.com/charmbracelet/x/ansi"

	"github.com/mayfly/mayfly/gateway"
	"github.com/mayfly/mayfly/internal/serve"
)

// banner is what `mayfly serve` prints as it starts.
type banner struct{ *app }

func (b banner) Serving(s serve.Serving) {
	text := "Serving " + b.stderr.paint(bold, cmp.Or(s.Endpoint, "on standard input and output"))
	for _, line := range [][2]string{{"Listen ", s.Listen}, {"Console", s.Console}, {"State  ", s.State}, {"Note   ", s.Note}} {
		if line[1] != "" {
			text += "\n" + b.stderr.paint(dim, line[0]) + " " + painted(harmless(line[1]))
		}
	}
	b.stderr.linef("%s", text) // in one piece, with no line of the log inside
}

func (b banner) Upstreams(all []gateway.Status) {
	const lastWords = 5
	width := 0
	for _, u := range all {
		width = max(width, ansi.StringWidth(u.Name))
	}
	for _, u := range all {
		gap := strings.Repeat(" ", width-ansi.StringWidth(u.Name))
		summary := oneLine(b.masker.Mask(serve.Summary(u)))
		if u.Health != gateway.Down {
			b.stderr.linef("  %s%s  %-5s  %s", b.stderr.paint(bold, u.Name), gap, u.Transport, summary)
			continue
		}
		b.stderr.linef("  %s%s  %-5s  %s", b.stderr.paint(bold, u.Name), gap, u.Transport, b.stderr.paint(red, summary))
		for _, line := range u.Stderr[max(0, len(u.Stderr)-lastWords):] {
			b.stderr.linef("    %s", b.stderr.paint(dim, "| "+b.masker.Mask(line)))
		}
	}
}
