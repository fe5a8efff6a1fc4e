package wire

import (
	"bufio"
	"bytes"
	"context"
	"errors"
	"io"
	"runtime"
	"sync"
)

// A LineReader reads messages that are a line each.
type LineReader struct {
	r     *bufio.Reader
	limit int64
}

// NewLineReader reads lines of at most limit bytes.
func NewLineReader(r io.Reader, limit int64) *LineReader {
	return &LineReader{bufio.NewReaderSize(r, 64<<10), limit}
}

// An OversizeError reports a line that was skipped for its size.
type OversizeError struct {
	Salvaged Message // see [Salvage]
}

func (e *OversizeError) Error() string { return ErrTooLarge.Error() }

// Next returns the next line that is not blank, which is the caller's to keep.
// After an [*OversizeError] reading can go on.
func (lr *LineReader) Next() ([]byte, error) {
	for {
		line, err := lr.line()
		line = bytes.TrimSpace(bytes.TrimPrefix(line, []byte("\uFEFF")))
		if len(line) > 0 {
			return line, nil // a read error comes again
		}
		if err != nil {
			return nil, err
		}
	}
}

func (lr *LineReader) line() ([]byte, error) {
	var parts [][]byte
	var size int64
	for {
		part, err := lr.r.ReadSlice('\n')
		more := errors.Is(err, bufio.ErrBufferFull)
		size += int64(len(bytes.TrimSuffix(part, []byte("\n"))))
		if size > lr.limit && len(parts) > 2 {
			parts = append(parts[:1], parts[len(parts)-1]) // only the two ends are of use now
		}
		switch {
		case more:
			parts = append(parts, bytes.Clone(part))
		case size > lr.limit:
			parts = append(parts, part)
			return nil, &OversizeError{Salvage(parts[0], bytes.Join(parts[max(0, len(parts)-2):], nil))}
		case parts == nil:
			return bytes.Clone(part), err
		default:
			return bytes.Join(append(parts, part), nil), err
		}
	}
}

// OneLine turns the line breaks in valid JSON, which can only be white space, into spaces.
func OneLine(message []byte) {
	for _, c := range []byte{'\n', '\r'} {
		for rest := message; ; {
			i := bytes.IndexByte(rest, c)
			if i < 0 {
				break
			}
			rest[i], rest = ' ', rest[i+1:]
		}
	}
}

// Writers wait while this much is queued, and Post gives up at postLimit.
const (
	queueLimit = 1 << 20
	postLimit  = 64 << 20
)

// A LineWriter writes messages a line each. Those that arrive during one write
// go out together in the next, and no sender is stuck in a blocked pipe.
type LineWriter struct {
	wake chan struct{}
	done chan struct{}

	mu      sync.Mutex
	pending []byte
	room    chan struct{} // closed when pending is taken; nil if nobody waits
	err     error
}

// NewLineWriter writes to w until Close is called or a write fails.
func NewLineWriter(w io.Writer) *LineWriter {
	lw := &LineWriter{wake: make(chan struct{}, 1), done: make(chan struct{})}
	go lw.run(w)
	return lw
}

// Write queues a copy of a message, and waits first if the queue is full.
func (lw *LineWriter) Write(ctx context.Context, message []byte) error {
	lw.mu.Lock()
	for lw.err == nil && len(lw.pending) >= queueLimit {
		if lw.room == nil {
			lw.room = make(chan struct{})
		}
		room := lw.room
		lw.mu.Unlock()
		select {
		case <-room:
		case <-lw.done:
		case <-ctx.Done():
			return context.Cause(ctx)
		}
		lw.mu.Lock()
	}
	defer lw.mu.Unlock()
	return lw.queue(message)
}

// Post queues a message without waiting, for a sender that the peer may be waiting for.
func (lw *LineWriter) Post(m Message) error {
	message := m.Append(nil)
	lw.mu.Lock()
	defer lw.mu.Unlock()
	if len(lw.pending) >= postLimit {
		return errors.New("the peer is not reading")
	}
	return lw.queue(message)
}

func (lw *LineWriter) queue(message []byte) error {
	if lw.err != nil {
		return lw.err
	}
	start := len(lw.pending)
	lw.pending = append(lw.pending, message...)
	OneLine(lw.pending[start:])
	lw.pending = append(lw.pending, '\n')
	lw.signal()
	return nil
}

func (lw *LineWriter) signal() {
	select {
	case lw.wake <- struct{}{}:
	default:
	}
}

// Close refuses further messages. Done says when the queued ones are written.
func (lw *LineWriter) Close() { lw.fail(io.ErrClosedPipe) }

// Done is closed when the writer has stopped.
func (lw *LineWriter) Done() <-chan struct{} { return lw.done }

func (lw *LineWriter) fail(err error) {
	lw.mu.Lock()
	defer lw.mu.Unlock()
	if lw.err == nil {
		lw.err = err
	}
	lw.signal()
}

func (lw *LineWriter) run(w io.Writer) {
	defer close(lw.done)
	var batch []byte
	for closed := false; !closed; {
		<-lw.wake
		runtime.Gosched() // senders that are ready to run join this batch
		lw.mu.Lock()
		batch, lw.pending, closed = lw.pending, batch[:0], lw.err != nil
		if lw.room != nil {
			close(lw.room)
			lw.room = nil
		}
		lw.mu.Unlock()
		if len(batch) > 0 {
			if _, err := w.Write(batch); err != nil {
				lw.fail(err)
				return
			}
		}
		if cap(batch) > maxKeptBuffer {
			batch = nil
		}
	}
}
