//go:build unix

package cli_test

import (
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	"github.com/charmbracelet/x/ansi"
	"github.com/charmbracelet/x/vt"
	"github.com/creack/pty"

	"github.com/mayfly/mayfly/internal/testkit"
)

// A terminal runs mayfly in a pseudo-terminal, and emulates its screen.
type terminal struct {
	t      *testing.T
	keys   *os.File
	output testkit.Buffer
	mu     sync.Mutex
	screen *vt.Emulator
	exited chan struct{}
	cmd    *exec.Cmd
}

func inTerminal(t *testing.T, env string, args ...string) *terminal {
	t.Helper()
	term := &terminal{t: t, exited: make(chan struct{}), cmd: exec.CommandContext(t.Context(), "mayfly", args...)}
	term.cmd.Env = append(os.Environ(), "TERM=xterm-256color", "NO_COLOR=", "MAYFLY_CREDENTIALS="+t.TempDir(), env)
	var err error
	if term.keys, err = pty.StartWithSize(term.cmd, &pty.Winsize{Rows: 50, Cols: 60}); err != nil {
		t.Fatal(err)
	}
	term.screen = vt.NewEmulator(60, 50)
	go func() { _, _ = io.Copy(term.keys, term.screen) }() // its replies to queries
	go func() {
		defer close(term.exited)
		_, _ = io.Copy(term, term.keys) // it ends with an error when the program does
		_ = term.cmd.Wait()
	}()
	t.Cleanup(func() {
		<-term.exited
		term.screen.InputPipe().(io.Closer).Close()
		term.keys.Close()
		if t.Failed() {
			t.Logf("the screen:\n%s", strings.TrimSpace(term.screen.String()))
		}
	})
	return term
}

func (term *terminal) Write(p []byte) (int, error) {
	term.mu.Lock()
	defer term.mu.Unlock()
	_, _ = term.output.Write(p)
	return term.screen.Write(p)
}

// see waits until text is on the screen.
func (term *terminal) see(text string) *terminal {
	term.t.Helper()
	testkit.Eventually(term.t, "the screen shows "+text, func() bool {
		term.mu.Lock()
		defer term.mu.Unlock()
		return strings.Contains(term.screen.String(), text)
	})
	return term
}

func (term *terminal) press(keys string) *terminal {
	term.t.Helper()
	if _, err := term.keys.WriteString(keys); err != nil {
		term.t.Fatal(err)
	}
	return term
}

// exits returns all that was written.
func (term *terminal) exits(status int) string {
	term.t.Helper()
	testkit.Eventually(term.t, "mayfly exits", func() bool {
		select {
		case <-term.exited:
			return true
		default:
			return false
		}
	})
	if got := term.cmd.ProcessState.ExitCode(); got != status {
		term.t.Errorf("exit status %d, want %d", got, status)
	}
	return term.output.String()
}

const enter, down, ctrlC = "\r", "\x1b[B", "\x03"

func TestAFormOnATerminal(t *testing.T) {
	term := inTerminal(t, "", "call", "order", "--", "modern")
	term.see("What will it be?").see("Your name").see("Large").see("egg").see("Decline")
	term.press("A" + enter).see("at least 2")
	term.press("l" + enter).see("┃ slices")
	term.press("0" + enter).see("at most 8")
	term.press("\x7f" + enter).see("┃ size")
	term.press(down + enter).see("┃ toppings")
	term.press(down + "x" + enter).see("┃ hot")
	term.press("y").see("submit")
	term.press(enter).see("ordered {Al 4 m [egg] true}")
	if strings.Contains(term.exits(0), "\x1b]0;") {
		t.Error("the server's escape sequence reached the terminal")
	}
}

func TestAQuestionCanBeDeclinedOrInterrupted(t *testing.T) {
	inTerminal(t, "", "call", "pay", "--", "modern").see("xn--pay-0na.example/42").see("Decline").press("y").see("paid").exits(0)
	inTerminal(t, "", "call", "pay", "--", "modern").see("Decline").press(enter).see("declined").exits(1)
	inTerminal(t, "", "call", "twice", "--", "modern").see("Decline").press(ctrlC).see("mayfly: interrupted").exits(1)
	inTerminal(t, "", "call", "twice", "--timeout", "3s", "--", "modern").see("gave up after 3s").exits(1)
}

func TestProgressAndTasksAreBars(t *testing.T) {
	term := inTerminal(t, "", "call", "work", "--", "modern").see("worked")
	if out := term.exits(0); !strings.Contains(out, "████████████░░░░░░░░░░░░ 50% half") || strings.Contains(term.screen.String(), "█") {
		t.Errorf("the bar was not shown and then removed: %q", out)
	}

	mark := filepath.Join(t.TempDir(), "long")
	term = inTerminal(t, "", "call", "long", "path="+mark, serveFixture(t)+"/mcp")
	term.see("████").see("grinding").press(ctrlC).see("mayfly: interrupted").exits(1)
	testkit.Eventually(t, "the task is cancelled", func() bool {
		_, err := os.Stat(mark + ".cancelled")
		return err == nil
	})
}

func TestColourAndWidth(t *testing.T) {
	if out := inTerminal(t, "", "ls", "--", "modern").exits(0); !strings.Contains(out, "\x1b[1mecho\x1b[m") {
		t.Error("the table has no colour")
	}
	out := inTerminal(t, "NO_COLOR=1", "ls", "--", "modern").exits(0)
	for line := range strings.Lines(out) {
		if strings.Contains(line, "\x1b") || ansi.StringWidth(line) > 60 {
			t.Errorf("under NO_COLOR, in 60 columns: %q", line)
		}
	}
	if out := inTerminal(t, "", "read", "test:///logo", "--", "modern").see("--save").exits(0); strings.Contains(out, "PNG") {
		t.Error("a blob reached the terminal")
	}
}

func TestAChildThatPromptsOnTheTerminalFailsInsteadOfHanging(t *testing.T) {
	inTerminal(t, "", "ls", "--", "sh", "-c", "read password </dev/tty || exit 7").see("/dev/tty").exits(1)
}
