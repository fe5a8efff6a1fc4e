package wire

import (
	"context"
	"errors"
	"net/http"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/mayfly/mayfly/mcp"
)

// The media types of Streamable HTTP.
const (
	JSON        = "application/json"
	EventStream = "text/event-stream"
)

// MediaType returns the Content-Type of h in lower case, without parameters.
func MediaType(h http.Header) string {
	mediaType, _, _ := strings.Cut(Header(h, "Content-Type"), ";")
	return strings.ToLower(strings.TrimSpace(mediaType))
}

// Header is h.Get for a key that is in canonical form already.
func Header(h http.Header, key string) string {
	if values := h[key]; len(values) > 0 {
		return values[0]
	}
	return ""
}

// Pace holds the limits that govern an HTTP reply.
type Pace struct {
	KeepAlive time.Duration // the longest silence
	Write     time.Duration // how long the client may take over one message
	Room      *Room         // for large responses; nil for no bound
}

// ErrNoStream is how Reply.Send reports a client that accepts only JSON.
var ErrNoStream = errors.New("the request's Accept header lacks " + EventStream)

var errReplied = errors.New("the request has been answered")

// A Reply answers one HTTP request: with JSON, unless there is something to
// send before the response or a keep-alive falls due, and then with events.
type Reply struct {
	w     http.ResponseWriter
	pace  Pace
	share Share

	mu        sync.Mutex
	timer     *time.Timer // nil if the client takes no stream
	streaming bool
	flushedAt time.Time
	unflushed bool // the timer is set to flush
	err       error
}

// NewReply starts the keep-alive clock, and returns the context to serve the
// request in. Finish must be called before the HTTP handler returns.
func NewReply(ctx context.Context, w http.ResponseWriter, r *http.Request, pace Pace) (context.Context, *Reply) {
	reply := &Reply{w: w, pace: pace, share: Share{Context: ctx, room: pace.Room}}
	if AcceptsStream(r) {
		reply.mu.Lock()
		defer reply.mu.Unlock()
		reply.timer = time.AfterFunc(pace.KeepAlive, reply.tick)
	}
	return &reply.share, reply
}

// Hold is [Share.Hold] until Finish.
func (r *Reply) Hold(size int) *mcp.Error { return r.share.Hold(size) }

// AcceptsStream reports whether a client can take an event stream.
func AcceptsStream(r *http.Request) bool {
	for _, accept := range r.Header["Accept"] {
		if strings.Contains(accept, EventStream) || strings.Contains(accept, "/*") {
			return true
		}
	}
	return len(r.Header["Accept"]) == 0
}

// KeepAlive sends a comment, which opens the stream.
func (r *Reply) KeepAlive() error {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.stream(comment, false)
}

var comment = []byte(":\n\n")

// tick flushes the end of a burst, or else breaks a silence.
func (r *Reply) tick() {
	r.mu.Lock()
	defer r.mu.Unlock()
	event := comment
	if r.unflushed {
		event = nil
	}
	_ = r.stream(event, false) // the next sender hears of it
}

// Streaming reports whether the stream has begun.
func (r *Reply) Streaming() bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.streaming
}

// Send implements [mcp.Sink].
func (r *Reply) Send(n mcp.Notification) error {
	return r.Post(Message{Method: n.Method, Meta: n.Meta, Members: n.Params})
}

// Post sends m as an event.
func (r *Reply) Post(m Message) error {
	buf := NewBuffer()
	defer buf.Release()
	buf.Bytes = endEvent(m.Append(append(buf.Bytes, eventStart...)))
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.stream(buf.Bytes, m.Method == mcp.NotifyProgress || m.Method == mcp.NotifyLog)
}

const eventStart = "event: message\ndata: "

func endEvent(event []byte) []byte {
	OneLine(event[len(eventStart):])
	return append(event, "\n\n"...)
}

// burst is how long after one flush an event that can wait is held back, to share the next.
const burst = 2 * time.Millisecond

// stream writes an event. r.mu is held.
func (r *Reply) stream(event []byte, canWait bool) error {
	if r.timer == nil {
		return ErrNoStream
	}
	if r.err != nil {
		return r.err
	}
	if !r.streaming {
		r.streaming = true
		h := r.w.Header()
		h["Content-Type"], h["Cache-Control"], h["X-Accel-Buffering"] = []string{EventStream}, []string{"no-cache, no-transform"}, []string{"no"}
	}
	// A ResponseWriter that can neither flush nor set deadlines still gets every byte.
	control, now := http.NewResponseController(r.w), time.Now()
	_ = control.SetWriteDeadline(now.Add(r.pace.Write))
	if _, r.err = r.w.Write(event); r.err != nil {
		return r.err
	}
	if canWait && now.Sub(r.flushedAt) < burst {
		if !r.unflushed {
			r.unflushed = true
			r.timer.Reset(burst)
		}
		return nil
	}
	if err := control.Flush(); !errors.Is(err, http.ErrNotSupported) {
		r.err = err
	}
	_ = control.SetWriteDeadline(time.Time{})
	r.flushedAt, r.unflushed = now, false
	r.timer.Reset(r.pace.KeepAlive)
	return r.err
}

// Finish sends the response, if there is one, and ends the reply. Status and
// header apply only if the stream has not begun.
func (r *Reply) Finish(status int, header http.Header, response []byte) {
	defer r.share.Close()
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.timer != nil {
		r.timer.Stop()
	}
	switch {
	case r.err != nil:
	case !r.streaming:
		WriteJSON(r.w, status, header, response, r.pace.Write)
	case response != nil:
		_ = http.NewResponseController(r.w).SetWriteDeadline(time.Now().Add(r.pace.Write))
		OneLine(response)
		for _, part := range [][]byte{[]byte(eventStart), response, []byte("\n\n")} {
			_, _ = r.w.Write(part) // nobody is left to tell
		}
	}
	r.err = errReplied
}

var jsonType = []string{JSON}

// unbuffered is the size from which net/http neither counts a body nor holds it back.
const unbuffered = 2048

// WriteJSON sends a whole reply. A client that stalls for patience is cut off.
func WriteJSON(w http.ResponseWriter, status int, header http.Header, body []byte, patience time.Duration) {
	h := w.Header()
	for key, values := range header {
		h[http.CanonicalHeaderKey(key)] = values
	}
	if len(body) > 0 {
		h["Content-Type"] = jsonType
	}
	if len(body) >= unbuffered {
		h["Content-Length"] = []string{strconv.Itoa(len(body))}
		_ = http.NewResponseController(w).SetWriteDeadline(time.Now().Add(patience))
	}
	w.WriteHeader(status)
	_, _ = w.Write(body) // nobody is left to tell
}

// Refuse answers a request that is not going to run.
func Refuse(w http.ResponseWriter, id mcp.ID, err error) {
	status, header := StatusOf(err)
	WriteJSON(w, status, header, AppendResponse(nil, id, mcp.Result{}, err), time.Minute)
}

// StatusOf returns the HTTP status and headers that go with a modern response.
func StatusOf(err error) (int, http.Header) {
	if err == nil {
		return http.StatusOK, nil
	}
	e := mcp.AsError(err)
	if e.Status != 0 {
		return e.Status, e.Header
	}
	switch e.Code {
	case mcp.CodeParse, mcp.CodeInvalidRequest, mcp.CodeHeaderMismatch, mcp.CodeMissingCapability, mcp.CodeUnsupportedVersion:
		return http.StatusBadRequest, e.Header
	case mcp.CodeMethodNotFound:
		return http.StatusNotFound, e.Header
	case mcp.CodeForbidden:
		return http.StatusForbidden, e.Header
	case mcp.CodeOverloaded:
		return http.StatusServiceUnavailable, http.Header{"Retry-After": {"1"}}
	}
	return http.StatusOK, e.Header
}
