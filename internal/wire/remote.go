package wire

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptrace"
	"net/url"
	"strings"
	"sync/atomic"
	"time"

	"github.com/mayfly/mayfly/internal/sse"
	"github.com/mayfly/mayfly/mcp"
)

// A Remote is the HTTP endpoint of someone else's server.
type Remote struct {
	URL    *url.URL
	Client *http.Client
	Header http.Header // sent with every request
	Limit  int64       // on the size of a message
	Parser Parser
	Trace  Trace
}

// NewTransport returns an HTTP transport that keeps enough connections for many calls at once.
func NewTransport() *http.Transport {
	return &http.Transport{
		Proxy:               http.ProxyFromEnvironment,
		DialContext:         (&net.Dialer{Timeout: 10 * time.Second}).DialContext,
		TLSHandshakeTimeout: 10 * time.Second,
		ForceAttemptHTTP2:   true,
		HTTP2:               &http.HTTP2Config{SendPingTimeout: 30 * time.Second},
		DisableCompression:  true, // it would hold back events
		MaxIdleConnsPerHost: 1024,
		// Node and uvicorn close an idle connection after 5 s. A POST that meets that close cannot be retried.
		IdleConnTimeout: 4 * time.Second,
	}
}

// A Trace that is not nil is shown every message on a connection.
type Trace func(sent bool, message []byte)

// Show calls t if it is set.
func (t Trace) Show(sent bool, message []byte) {
	if t != nil {
		t(sent, message)
	}
}

var acceptBoth = []string{JSON + ", " + EventStream}

// Do sends a request to the endpoint, or to target if that is not nil. It adds
// to header. A failure says whether the request may have run.
func (r *Remote) Do(ctx context.Context, method string, target *url.URL, header http.Header, body []byte) (*http.Response, error) {
	if target == nil {
		target = r.URL
	}
	for key, values := range r.Header {
		if header[key] == nil {
			header[key] = values
		}
	}
	var connected atomic.Bool
	traced := httptrace.WithClientTrace(ctx, &httptrace.ClientTrace{GotConn: func(httptrace.GotConnInfo) { connected.Store(true) }})
	req := (&http.Request{Method: method, URL: target, Header: header, Host: Header(header, "Host")}).WithContext(traced)
	if body != nil {
		r.Trace.Show(true, body)
		header["Content-Type"], header["Accept"] = jsonType, acceptBoth
		req.GetBody = func() (io.ReadCloser, error) { return io.NopCloser(bytes.NewReader(body)), nil }
		req.Body, req.ContentLength = io.NopCloser(bytes.NewReader(body)), int64(len(body))
	}
	resp, err := r.Client.Do(req)
	if err == nil {
		return resp, nil
	}
	if failure, ok := errors.AsType[*url.Error](err); ok {
		err = failure.Err // the URL may hold a secret
	}
	dial, isNetwork := errors.AsType[*net.OpError](err)
	switch {
	case ctx.Err() != nil:
		return nil, context.Cause(ctx)
	case errors.As(err, new(*mcp.Error)):
		return nil, err
	case !connected.Load() || isNetwork && dial.Op == "dial":
		return nil, mcp.Errorf(mcp.CodeUnavailable, "the server cannot be reached").Because(err)
	}
	return nil, Lost(err)
}

// Lost is the error for a call whose connection broke before the answer came.
func Lost(cause error) *mcp.Error {
	return mcp.Errorf(mcp.CodeOutcomeUnknown, "the connection to the server broke before it answered, so the outcome is unknown").Because(cause)
}

// Read returns the one message of a response that is not an event stream, and closes its body.
// A response that is not a success gives a [*StatusError].
func (r *Remote) Read(resp *http.Response) (Message, error) {
	defer resp.Body.Close()
	data, err := ReadBody(resp.Body, resp.ContentLength, r.Limit, nil)
	switch {
	case errors.Is(err, ErrTooLarge):
		return Message{}, ReplyTooLarge(r.Limit)
	case err != nil:
		return Message{}, Lost(err)
	}
	r.Trace.Show(false, data)
	m, err := r.Parser.Parse(data)
	switch {
	case resp.StatusCode >= http.StatusMultipleChoices || err != nil && MediaType(resp.Header) != JSON:
		return m, &StatusError{Status: resp.StatusCode, Header: resp.Header, Body: string(data[:min(len(data), 200)]), Reply: m.Error}
	case err != nil:
		return m, BadReply(err)
	case !m.IsResponse():
		return m, BadReply(errors.New("it is not a response"))
	}
	return m, nil
}

// Events returns a reader for a response's event stream, or nil if it is not one.
func (r *Remote) Events(resp *http.Response) *sse.Reader {
	if resp.StatusCode != http.StatusOK || MediaType(resp.Header) != EventStream {
		return nil
	}
	return sse.NewReader(resp.Body, r.Limit)
}

// NextMessage returns the next message of an event stream. A broken stream
// gives its reader's error, and a bad message an [*mcp.Error] with what can be salvaged.
func (r *Remote) NextMessage(events *sse.Reader) (Message, error) {
	for {
		event, err := events.Next()
		switch {
		case errors.Is(err, sse.ErrTooLarge):
			return Salvage(event.Data, event.Tail), ReplyTooLarge(r.Limit)
		case err != nil:
			return Message{}, err
		case event.Type != sse.DefaultType || len(bytes.TrimSpace(event.Data)) == 0:
			continue
		}
		r.Trace.Show(false, event.Data)
		m, err := r.Parser.Parse(event.Data)
		if err != nil {
			return m, BadReply(err)
		}
		return m, nil
	}
}

// Drain closes an event stream that has delivered its response. It waits a
// moment for the stream's end, without which the connection cannot be reused.
func Drain(body io.ReadCloser) {
	timer := time.AfterFunc(25*time.Millisecond, func() { _ = body.Close() })
	defer timer.Stop()
	_, _ = io.Copy(io.Discard, body)
	_ = body.Close()
}

// A StatusError is an HTTP response that holds no result.
type StatusError struct {
	Status int
	Header http.Header
	Body   string     // its beginning
	Reply  *mcp.Error // the JSON-RPC error in the body, if there is one
}

func (e *StatusError) Error() string {
	if e.Reply != nil {
		return fmt.Sprintf("%.200q", e.Reply.Message)
	}
	if oauth, _ := mcp.ParseObject(mcp.Raw(e.Body)); oauth.Text("error_description") != "" {
		return fmt.Sprintf("%q", oauth.Text("error_description"))
	}
	if body := strings.TrimSpace(e.Body); body != "" {
		return fmt.Sprintf("%q", body)
	}
	return "no details"
}

// Unauthorized reports a refusal of the credentials, which says nothing else about the server.
func (e *StatusError) Unauthorized() bool {
	return e.Status == http.StatusUnauthorized || e.Status == http.StatusForbidden
}

// Failure returns the error of the call that got this response. It keeps e as
// its cause where the server gave no JSON-RPC error, or refused the credentials.
func (e *StatusError) Failure() *mcp.Error {
	if e.Reply != nil && (!e.Unauthorized() || e.Reply.Code == mcp.CodeForbidden) {
		return e.Reply
	}
	code := mcp.CodeOutcomeUnknown
	switch {
	case e.Status == http.StatusTooManyRequests:
		code = mcp.CodeOverloaded
	case e.Status == http.StatusOK:
		return mcp.Errorf(mcp.CodeUnavailable, "the URL answers with %.60q, not with MCP", MediaType(e.Header)).Because(e)
	case e.Status < http.StatusInternalServerError || e.Status == http.StatusServiceUnavailable:
		code = mcp.CodeUnavailable
	}
	return mcp.Errorf(code, "the server answered HTTP %d %s", e.Status, http.StatusText(e.Status)).Because(e)
}

// SameOrigin reports whether two URLs have one scheme, host and port.
func SameOrigin(a, b *url.URL) bool { return Origin(a) == Origin(b) }

// Origin returns a URL's scheme, host and port, without a default port.
func Origin(u *url.URL) string {
	host := strings.TrimSuffix(strings.ToLower(u.Host), map[string]string{"http": ":80", "https": ":443"}[u.Scheme])
	return u.Scheme + "://" + host
}

// ErrStale as the cause of an error means that the server refused a request
// before running it because the connection no longer fits. One retry on a new
// connection is safe.
var ErrStale = errors.New("the connection is stale")

// ErrListsOnly is the refusal of a request by a legacy session that is kept for listing.
var ErrListsOnly = mcp.Errorf(mcp.CodeUnavailable, "the server is of a legacy revision, and this session only lists")
