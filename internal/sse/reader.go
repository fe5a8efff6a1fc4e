// Package sse reads server-sent events, by the rules of the HTML standard.
package sse

import (
	"bufio"
	"bytes"
	"errors"
	"io"
	"slices"
	"strconv"
	"time"
)

// DefaultType is the type of an event that states none.
const DefaultType = "message"

// ErrTooLarge reports an event that was skipped for its size. Reading can go on.
var ErrTooLarge = errors.New("event too large")

// An Event is one event. Its bytes are the caller's to keep.
type Event struct {
	Type string
	Data []byte
	// Tail comes with ErrTooLarge: it is how the data ended, and Data is how it began.
	Tail []byte
}

// A Reader reads the events of one stream.
type Reader struct {
	// LastID and Retry are what the stream has said about resuming it.
	LastID string
	Retry  time.Duration

	r       *bufio.Reader
	limit   int64
	started bool
	afterCR bool // a line ended in CR, so an LF that follows belongs to it
}

// NewReader reads events whose data is at most limit bytes.
func NewReader(r io.Reader, limit int64) *Reader {
	return &Reader{r: bufio.NewReader(r), limit: limit}
}

const (
	fieldRoom = 16  // for "data: " and a byte-order mark
	tailSize  = 512 // what is kept of the end of an oversize line
	maxIDSize = 4096
)

// Next returns the next event that has data, even empty data. An event that
// the end of the stream cuts short is dropped.
func (r *Reader) Next() (Event, error) {
	event, id := Event{Type: DefaultType}, r.LastID
	for {
		line, tail, err := r.line()
		if err != nil {
			return Event{}, err
		}
		if len(line) == 0 {
			r.LastID = id
			switch {
			case event.Tail != nil:
				return event, ErrTooLarge
			case event.Data != nil:
				return event, nil
			}
			event.Type = DefaultType
			continue
		}
		field, value, _ := bytes.Cut(line, []byte(":"))
		value = bytes.TrimPrefix(value, []byte(" "))
		if string(field) != "data" {
			value = value[:min(int64(len(value)), r.limit)] // how much more was kept depends on how it arrived
		}
		switch string(field) {
		case "data":
			event.add(value, tail, r.limit)
		case "event":
			if event.Type = DefaultType; len(value) > 0 {
				event.Type = string(value)
			}
		case "id":
			if len(value) <= maxIDSize && !bytes.Contains(value, []byte{0}) {
				id = string(value)
			}
		case "retry":
			if ms, err := strconv.ParseUint(string(value), 10, 31); err == nil {
				r.Retry = time.Duration(ms) * time.Millisecond
			}
		}
	}
}

func (e *Event) add(value, tail []byte, limit int64) {
	switch {
	case e.Data == nil && value == nil:
		e.Data = []byte{}
	case e.Data == nil:
		e.Data = value
	case e.Tail == nil:
		e.Data = append(append(e.Data, '\n'), value...)
	}
	switch {
	case tail != nil:
		e.Tail = tail
	case e.Tail != nil:
		e.Tail = lastBytes(slices.Concat(e.Tail, []byte("\n"), lastBytes(value)))
	case int64(len(e.Data)) > limit:
		e.Tail = lastBytes(e.Data)
	}
}

func lastBytes(b []byte) []byte { return b[max(0, len(b)-tailSize):] }

// line reads up to CR, LF or CRLF. Of a line past the limit it returns both ends.
func (r *Reader) line() (line, tail []byte, err error) {
	for {
		if _, err := r.r.Peek(1); err != nil {
			return nil, nil, err
		}
		chunk, _ := r.r.Peek(r.r.Buffered())
		if r.afterCR {
			if r.afterCR = false; chunk[0] == '\n' {
				_, _ = r.r.Discard(1) // buffered, so it cannot fail
				continue
			}
		}
		end := bytes.IndexByte(chunk, '\n')
		if end < 0 {
			end = len(chunk)
		}
		if cr := bytes.IndexByte(chunk[:end], '\r'); cr >= 0 {
			end, r.afterCR = cr, true
		}
		if int64(len(line)) > r.limit+fieldRoom {
			if tail == nil {
				tail = bytes.Clone(lastBytes(line))
			}
			tail = lastBytes(append(tail, chunk[:end]...))
		} else {
			if len(line)+end > cap(line) {
				line = append(make([]byte, 0, 2*len(line)+end), line...) // append alone grows too slowly
			}
			line = append(line, chunk[:end]...)
		}
		_, _ = r.r.Discard(min(end+1, len(chunk)))
		if end < len(chunk) {
			if !r.started {
				r.started, line = true, bytes.TrimPrefix(line, []byte("\uFEFF"))
			}
			return line, tail, nil
		}
	}
}
