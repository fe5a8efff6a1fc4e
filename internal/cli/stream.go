package cli

import (
	"fmt"
	"os"
	"strings"
	"sync"

	"github.com/charmbracelet/x/ansi"
	"github.com/go-json-experiment/json/jsontext"
	"golang.org/x/term"

	"github.com/mayfly/mayfly/internal/redact"
	"github.com/mayfly/mayfly/mcp"
)

// A stream is standard output or error. Text goes through it harmless to a
// terminal, which a pipe may lead to as well. It is safe for concurrent use.
type stream struct {
	file     *os.File
	terminal bool
	regular  bool // redirected to a file
	colour   bool

	mu        sync.Mutex
	transient bool  // the last line is one for the next write to replace
	err       error // of the first write that failed
}

func newStream(file *os.File) *stream {
	info, err := file.Stat()
	s := &stream{file: file, terminal: term.IsTerminal(int(file.Fd())), regular: err == nil && info.Mode().IsRegular()}
	s.colour = s.redraws() && os.Getenv("NO_COLOR") == ""
	return s
}

func (s *stream) redraws() bool { return s.terminal && os.Getenv("TERM") != "dumb" }

// width returns a terminal's columns, and 0 for anything else.
func (s *stream) width() int {
	columns, _, _ := term.GetSize(int(s.file.Fd()))
	return max(columns, 0)
}

// painted is text that is known to be safe, and may hold our own escape sequences.
type painted string

// A style is a parameter of the terminal's "select graphic rendition".
type style string

const (
	bold style = "1"
	dim  style = "2"
	red  style = "1;31"
)

func (s *stream) paint(how style, text string) painted {
	if text = harmless(text); !s.colour || text == "" {
		return painted(text)
	}
	return painted("\x1b[" + string(how) + "m" + text + "\x1b[m")
}

// harmless spells out control characters, but leaves line ends as they are.
func harmless(text string) string {
	lines := strings.Split(text, "\r\n")
	for i := range lines {
		lines[i] = redact.Terminal(lines[i])
	}
	return strings.Join(lines, "\r\n")
}

// oneLine is for text that must not pose as further lines of output.
func oneLine(text string) string { return strings.Join(strings.Fields(text), " ") }

// linef writes a line. Every argument that is text, and not painted, is made harmless.
func (s *stream) linef(format string, args ...any) {
	for i, arg := range args {
		switch arg.(type) {
		case painted, int, int64, float64:
		default:
			args[i] = harmless(fmt.Sprintf("%s", arg))
		}
	}
	s.write(fmt.Sprintf(format, args...)+"\n", false)
}

// text writes a server's text as whole lines.
func (s *stream) text(text string) { s.linef("%s", strings.TrimSuffix(text, "\n")) }

// json writes a value with its strings and numbers as they are: indented on a terminal, else on one line.
func (s *stream) json(value mcp.Raw) {
	value = value.Clone()
	if s.terminal {
		_ = value.Indent(jsontext.WithIndent("  ")) // it has been parsed before
	} else {
		_ = value.Compact()
	}
	s.linef("%s", value)
}

// status shows a line, on a terminal that redraws, until the next write.
func (s *stream) status(line string) {
	if line = harmless(line); s.width() > 1 {
		line = ansi.Truncate(line, s.width()-1, "…")
	}
	s.write(line, true)
}

func (s *stream) clearStatus() { s.write("", false) }

// write is for what is already harmless, or was asked for as it is.
func (s *stream) write(data string, transient bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.transient {
		data = "\r\x1b[K" + data
	}
	if s.transient = transient; data == "" {
		return
	}
	if _, err := s.file.WriteString(data); s.err == nil {
		s.err = err
	}
}

// table writes indented rows in columns. On a terminal it cuts them to its width.
func (s *stream) table(rows [][]string) { s.columns(rows, s.width()) }

// wholeTable is table with nothing cut.
func (s *stream) wholeTable(rows [][]string) { s.columns(rows, 0) }

func (s *stream) columns(rows [][]string, limit int) {
	const widestColumn = 48 // a longer cell pushes only its own row along
	widths := map[int]int{}
	for _, row := range rows {
		for i := range row {
			row[i] = harmless(oneLine(row[i]))
			if width := ansi.StringWidth(row[i]); width <= widestColumn {
				widths[i] = max(widths[i], width)
			}
		}
	}
	for _, row := range rows {
		var line string
		for i, cell := range row {
			gap := strings.Repeat(" ", max(widths[i]-ansi.StringWidth(cell), 0))
			if i == 0 {
				cell = string(s.paint(bold, cell))
			}
			line += "  " + cell + gap
		}
		if line = strings.TrimRight(line, " "); limit > 0 {
			line = ansi.Truncate(line, max(limit, ansi.StringWidth(row[0])+4), "…")
		}
		s.linef("%s", painted(line))
	}
}
