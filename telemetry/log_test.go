package telemetry_test

import (
	"context"
	"errors"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"
	"unicode"

	"github.com/go-json-experiment/json"

	"github.com/mayfly/mayfly/internal/testkit"
	"github.com/mayfly/mayfly/telemetry"
)

type output struct {
	testkit.Buffer
	writes atomic.Int64
	stuck  chan struct{} // if not nil, writes wait until it is closed
}

func (o *output) Write(p []byte) (int, error) {
	if o.stuck != nil {
		<-o.stuck
	}
	o.writes.Add(1)
	return o.Buffer.Write(p)
}

func TestALoneLineIsWrittenAtOnceAndABurstInFewWrites(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var out output
		log := telemetry.NewLog(&out, nil)
		log.Info("alone")
		if synctest.Wait(); !strings.Contains(out.String(), "alone") {
			t.Error("the first line waited")
		}
		for range 1000 {
			log.Info("burst")
			time.Sleep(100 * time.Microsecond)
		}
		time.Sleep(21 * time.Millisecond)
		if lines, writes := strings.Count(out.String(), "burst"), out.writes.Load(); lines != 1000 || writes > 8 {
			t.Errorf("%d lines in %d writes", lines, writes)
		}
		time.Sleep(time.Second) // the bubble fails the test if the goroutine stays
	})
}

func TestAStuckOutputStallsNobodyAndLossesAreCounted(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		out := output{stuck: make(chan struct{})}
		log := telemetry.NewLog(&out, nil)
		for range 5000 {
			log.Info("filler", "text", strings.Repeat("x", 1000))
		}
		ctx, cancel := context.WithTimeout(t.Context(), time.Second)
		defer cancel()
		if err := log.Flush(ctx); !errors.Is(err, context.DeadlineExceeded) {
			t.Errorf("Flush returned %v", err)
		}
		close(out.stuck)
		if err := log.Flush(t.Context()); err != nil {
			t.Fatal(err)
		}
		kept, dropped := strings.Count(out.String(), "filler"), 0
		for line := range strings.Lines(out.String()) {
			var report struct {
				Lines int `json:"lines"`
			}
			if err := json.Unmarshal([]byte(line), &report); err != nil {
				t.Fatal(err)
			}
			dropped += report.Lines
		}
		if kept+dropped != 5000 || kept > 2100 {
			t.Errorf("kept %d lines and reported %d dropped", kept, dropped)
		}
		time.Sleep(time.Second)
	})
}

func TestControlCharactersNeverReachTheOutput(t *testing.T) {
	const text = "a\x1b[2J\u009b\u202e\x7f\r b\nforged line"
	for _, format := range []telemetry.LogFormat{telemetry.LogText, telemetry.LogJSON} {
		var out output
		log := telemetry.NewLog(&out, &telemetry.LogOptions{Format: format})
		log.With("bound", text).Info(text, text, text, "error", errors.New(text), "list", []string{text})
		if err := log.Flush(t.Context()); err != nil {
			t.Fatal(err)
		}
		got := strings.TrimSuffix(out.String(), "\n")
		if !strings.Contains(got, "forged line") || strings.ContainsFunc(got, func(r rune) bool { return !unicode.IsPrint(r) }) {
			t.Errorf("%s: %q", format, got)
		}
		var l line
		if format == telemetry.LogJSON && (json.Unmarshal([]byte(got), &l, json.MatchCaseInsensitiveNames(true)) != nil || l.Msg != text) {
			t.Errorf("JSON changed its meaning: %s", got)
		}
	}
}
