package telemetry

import (
	"cmp"
	"context"
	"io"
	"log/slog"
	"os"
	"strings"

	"github.com/lmittmann/tint"
	"golang.org/x/term"

	"github.com/mayfly/mayfly/internal/redact"
)

// A LogFormat is how a [Log] is written.
type LogFormat string

// The formats.
const (
	LogAuto LogFormat = ""     // text on a terminal, JSON elsewhere
	LogText LogFormat = "text" // for people; in colour on a terminal, unless NO_COLOR is set
	LogJSON LogFormat = "json" // one object a line
)

// LogOptions configures a [Log]. Nil is the zero LogOptions.
type LogOptions struct {
	Format LogFormat
	Level  slog.Leveler        // the least that is written; nil is Info
	Mask   func(string) string // as in [Options]
}

// A Log is a Logger that is cheap and safe enough for every call. It masks
// secrets, and spells out control characters in either format.
//
// Logging never waits for the output. A line is written at once, or under load
// with others within 20 ms. While the output is stuck, 1 MiB waits; further
// lines are dropped, and their number is logged afterwards.
type Log struct {
	*slog.Logger
	out *batcher
}

// NewLog returns a Log that writes to w. Call [Log.Flush] before the program exits.
func NewLog(w io.Writer, opts *LogOptions) *Log {
	o := *cmp.Or(opts, &LogOptions{})
	if o.Mask == nil {
		o.Mask = new(redact.Masker).Mask
	}
	file, ok := w.(*os.File)
	terminal := ok && term.IsTerminal(int(file.Fd()))
	format := func(w io.Writer, level slog.Leveler) slog.Handler {
		if o.Format == LogJSON || o.Format == LogAuto && !terminal {
			return slog.NewJSONHandler(escaper{w}, &slog.HandlerOptions{Level: level})
		}
		return tint.NewTextHandler(w, &tint.Options{
			Level: level, TimeFormat: "15:04:05.000", ReplaceAttr: escapeAttr,
			NoColor: !terminal || os.Getenv("NO_COLOR") != "" || os.Getenv("TERM") == "dumb",
		})
	}
	direct := slog.New(format(w, nil))
	out := &batcher{w: w, report: func(lines int) { direct.Warn("the log's output was too slow, so lines were dropped", "lines", lines) }}
	return &Log{Logger: slog.New(redact.Handler(format(out, o.Level), o.Mask)), out: out}
}

// Flush waits until all that was logged has been written, or ctx ends. The Log stays usable.
func (l *Log) Flush(ctx context.Context) error { return l.out.flush(ctx) }

// escapeAttr keeps each record on one line that a terminal only shows.
func escapeAttr(_ []string, a slog.Attr) slog.Attr {
	a.Key = redact.Terminal(a.Key)
	if a.Value.Kind() == slog.KindString { // redact.Handler has made text of all but numbers and times
		text := redact.Terminal(a.Value.String())
		if a.Key == slog.MessageKey { // other values are quoted
			text = strings.ReplaceAll(text, "\n", `\n`)
		}
		a.Value = slog.StringValue(text)
	}
	return a
}

// An escaper escapes the control characters that JSON allows in a string,
// since a JSON log is often read on a terminal too.
type escaper struct{ w io.Writer }

func (e escaper) Write(line []byte) (int, error) {
	if redact.IsPrintable(line) {
		return e.w.Write(line)
	}
	_, err := io.WriteString(e.w, redact.Terminal(string(line)))
	return len(line), err
}
