package sse_test

import (
	"errors"
	"fmt"
	"io"
	"strings"
	"testing"
	"testing/iotest"

	"github.com/mayfly/mayfly/internal/sse"
)

func readAll(r io.Reader, limit int64) string {
	var all strings.Builder
	events := sse.NewReader(r, limit)
	for {
		event, err := events.Next()
		switch {
		case errors.Is(err, sse.ErrTooLarge):
			fmt.Fprintf(&all, "too large %q…%q; ", event.Data[:3], event.Tail[len(event.Tail)-3:])
		case err != nil:
			return fmt.Sprintf("%sid %q, retry %v", all.String(), events.LastID, events.Retry)
		default:
			fmt.Fprintf(&all, "%s %q; ", event.Type, event.Data)
		}
	}
}

var streams = map[string]string{
	"data: a\n\ndata:b\r\n\r\ndata: c\r\r":                            `message "a"; message "b"; message "c"; id "", retry 0s`,
	"\uFEFFdata: a\r\ndata:  b\r\n\r\n":                               `message "a\n b"; id "", retry 0s`,
	"id: 1\ndata:\n\n: comment\n\nretry: 250\ndata\n\n":               `message ""; message ""; id "1", retry 250ms`,
	"event: endpoint\ndata: /x\n\nevent: lost\n\ndata: y\n\n":         `endpoint "/x"; message "y"; id "", retry 0s`,
	"id: 1\n\nid: 2\nretry: soon\ndata: cut short\n":                  `id "1", retry 0s`,
	"data: abc" + strings.Repeat(".", 9000) + "xyz\n\ndata: ok\n\n":   `too large "abc"…"xyz"; message "ok"; id "", retry 0s`,
	"data: abc\n" + strings.Repeat("data: .\n", 99) + "data: xyz\n\n": `too large "abc"…"xyz"; id "", retry 0s`,
	"data: abc" + strings.Repeat(".", 96) + "x\ndata: }\n\n":          `too large "abc"…"x\n}"; id "", retry 0s`,
	"event: " + strings.Repeat("e", 200) + "\ndata:\n\n":              strings.Repeat("e", 100) + ` ""; id "", retry 0s`,
}

func TestEventsParseAsTheStandardSays(t *testing.T) {
	for stream, want := range streams {
		if got := readAll(strings.NewReader(stream), 100); got != want {
			t.Errorf("%.80q\n got %s\nwant %s", stream, got, want)
		}
	}
}

func FuzzEventsDoNotDependOnHowTheyArrive(f *testing.F) {
	for stream := range streams {
		f.Add(stream)
	}
	f.Fuzz(func(t *testing.T, stream string) {
		if whole, trickled := readAll(strings.NewReader(stream), 100), readAll(iotest.OneByteReader(strings.NewReader(stream)), 100); whole != trickled {
			t.Errorf("at once: %s\nbyte by byte: %s", whole, trickled)
		}
	})
}
