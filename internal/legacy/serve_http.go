package legacy

import (
	"cmp"
	"context"
	"errors"
	"net/http"
	"time"

	"github.com/go-json-experiment/json"

	"github.com/mayfly/mayfly/internal/headers"
	"github.com/mayfly/mayfly/internal/host"
	"github.com/mayfly/mayfly/internal/scan"
	"github.com/mayfly/mayfly/internal/wire"
	"github.com/mayfly/mayfly/mcp"
	"github.com/mayfly/mayfly/seal"
)

const (
	// sessionLife is long because real clients do not recover from a lost session.
	sessionLife = 5 * 365 * 24 * time.Hour
	// maxSessionBytes keeps a session id within what proxies allow for a header.
	maxSessionBytes = 1500
	// orphanTimeout is how long a call runs on after its client has disconnected.
	orphanTimeout = 10 * time.Minute
)

// Headers names the HTTP headers that legacy clients in browsers send and read.
const Headers = sessionHeader

// An HTTPFront serves legacy clients on Streamable HTTP.
type HTTPFront struct {
	Front
	keys *seal.Keys
	pace wire.Pace
	// open ends the calls whose clients have left when the Front is closed.
	open  context.Context
	close context.CancelFunc
}

// NewHTTPFront returns a front for h. The bus may be nil if there is one replica.
func NewHTTPFront(h mcp.Handler, keys *seal.Keys, bus mcp.Bus, pace wire.Pace) (*HTTPFront, error) {
	sessions, err := newSessions(bus)
	if err != nil {
		return nil, err
	}
	f := &HTTPFront{Front: Front{handler: h, sessions: sessions}, keys: keys, pace: pace}
	f.open, f.close = context.WithCancel(context.Background())
	if bus == nil && host.Serverless() {
		f.cannotAsk = mcp.Errorf(mcp.CodeInternal, "the server has a question, but on a serverless host without a cluster "+
			"a legacy client's answer would reach another instance; use a client that speaks %s", mcp.Version)
	}
	return f, nil
}

// Close cancels the calls that are still running.
func (f *HTTPFront) Close() {
	f.close()
	f.sessions.unsubscribe()
}

// Claims reports whether a POST comes from a legacy client.
func Claims(r *http.Request, m *wire.Message) bool {
	if m.IsModern() {
		return false
	}
	version := wire.Header(r.Header, headers.Version)
	return version == "" || IsVersion(version) || IsHandshake(m)
}

// ServeMessage answers a POST that holds one message.
func (f *HTTPFront) ServeMessage(w http.ResponseWriter, r *http.Request, m *wire.Message) {
	open := f.sessionOf
	if IsHandshake(m) {
		open = func(r *http.Request) (*session, error) { return f.issue(w, r, m) }
	}
	s, err := open(r)
	if err != nil {
		wire.Refuse(w, m.ID, err)
		return
	}
	if !m.IsRequest() {
		f.accept(s, m)
		w.WriteHeader(http.StatusAccepted)
		return
	}
	ctx, cancel := f.outliving(r)
	defer cancel()
	ctx, reply := wire.NewReply(ctx, w, r, f.pace)
	response := f.serveOne(ctx, s, m, reply)
	if response == nil {
		_ = reply.KeepAlive() // a cancelled request gets a stream without a response
		reply.Finish(http.StatusAccepted, nil, nil)
		return
	}
	if full := reply.Hold(response.Members.Size()); full != nil {
		response = &wire.Message{ID: m.ID, Error: full}
	}
	status, header := statusOf(response.Error)
	buf := wire.NewBuffer()
	defer buf.Release()
	buf.Bytes = response.Append(buf.Bytes)
	reply.Finish(status, header, buf.Bytes)
}

// statusOf is 200, since to a legacy client a 404 means that its session is
// gone, unless the request was turned away for its credentials or for load.
func statusOf(err *mcp.Error) (int, http.Header) {
	if err != nil && (err.Code == mcp.CodeForbidden && err.Header != nil || err.Code == mcp.CodeOverloaded) {
		return wire.StatusOf(err)
	}
	return http.StatusOK, nil
}

// ServeBatch answers a POST that holds a JSON array.
func (f *HTTPFront) ServeBatch(w http.ResponseWriter, r *http.Request, parser wire.Parser, body []byte) {
	s, err := f.sessionOf(r)
	var messages, responses []wire.Message
	if err == nil {
		messages, responses, err = parseBatch(s, parser, body)
	}
	if err != nil {
		wire.Refuse(w, "", err)
		return
	}
	ctx, cancel := f.outliving(r)
	defer cancel()
	ctx, reply := wire.NewReply(ctx, w, r, f.pace)
	if responses = append(responses, f.serveAll(ctx, s, messages, reply)...); len(responses) == 0 {
		reply.Finish(http.StatusAccepted, nil, nil)
		return
	}
	for i, size := 0, 0; i < len(responses); i++ {
		if full := reply.Hold(size + responses[i].Members.Size()); full != nil {
			responses[i] = wire.Message{ID: responses[i].ID, Error: full}
		}
		size += responses[i].Members.Size()
	}
	reply.Finish(http.StatusOK, nil, joinResponses(responses))
}

// outliving returns a context that a disconnect does not end, as legacy revisions require.
func (f *HTTPFront) outliving(r *http.Request) (context.Context, context.CancelFunc) {
	ctx, cancel := context.WithCancel(context.WithoutCancel(r.Context()))
	stop := context.AfterFunc(r.Context(), func() {
		defer context.AfterFunc(f.open, cancel)()
		wire.Pause(ctx, orphanTimeout)
		cancel()
	})
	return ctx, func() { stop(); cancel() }
}

// ServeStream answers a GET with the session's change notifications. It reports
// false, having sent nothing, if there is no session or nothing can change.
func (f *HTTPFront) ServeStream(w http.ResponseWriter, r *http.Request) bool {
	if wire.Header(r.Header, sessionHeader) == "" || !wire.AcceptsStream(r) {
		return false
	}
	s, err := f.sessionOf(r)
	var found mcp.DiscoverResult
	if err == nil {
		found, err = f.discover(r.Context(), s)
	}
	if err != nil {
		refuseStream(w, err)
		return true
	}
	everything := mcp.Filter{ToolsChanged: true, PromptsChanged: true, ResourcesChanged: true, Resources: []string{""}}
	if can := found.Capabilities.Honoured(everything); !can.ToolsChanged && !can.PromptsChanged && !can.ResourcesChanged && can.Resources == nil {
		return false
	}
	ctx, reply := wire.NewReply(r.Context(), w, r, f.pace)
	err = f.watch(ctx, s, reply, func() { _ = reply.KeepAlive() }) // a client that is gone ends the context
	var body []byte
	if err != nil && !reply.Streaming() {
		body = wire.AppendResponse(nil, "", mcp.Result{}, err)
	}
	reply.Finish(http.StatusServiceUnavailable, nil, body)
	return true
}

func refuseStream(w http.ResponseWriter, err error) {
	e := new(*mcp.AsError(err))
	e.Status = cmp.Or(e.Status, http.StatusServiceUnavailable)
	wire.Refuse(w, "", e)
}

func sessionBinding(r *http.Request) seal.Binding {
	return seal.Binding{Purpose: "legacy session", Caller: mcp.CallerFrom(r.Context()).ID()}
}

// issue starts a session, whose id is the session itself, sealed.
func (f *HTTPFront) issue(w http.ResponseWriter, r *http.Request, m *wire.Message) (*session, error) {
	s, err := newSession(m)
	if err != nil {
		return nil, err
	}
	payload, err := json.Marshal(s, scan.Stable)
	if len(payload) > maxSessionBytes {
		s.Client, s.Capabilities.Extensions, s.Capabilities.Experimental = nil, nil, nil
		payload, err = json.Marshal(s, scan.Stable)
	}
	if err != nil || len(payload) > maxSessionBytes {
		return nil, mcp.Errorf(mcp.CodeInvalidParams, "the client's capabilities take more than %d bytes", maxSessionBytes).Because(err)
	}
	token, err := f.keys.Seal(sessionBinding(r), payload, sessionLife)
	switch {
	case errors.Is(err, seal.ErrNoKeys): // plain calls work without a session
		s.ID = ""
	case err != nil:
		return nil, err
	default:
		w.Header().Set(sessionHeader, token)
	}
	return s, nil
}

// sessionOf opens a request's session. Without an id, the client is one that can be asked nothing.
func (f *HTTPFront) sessionOf(r *http.Request) (*session, error) {
	token := wire.Header(r.Header, sessionHeader)
	if token == "" {
		return &session{Version: cmp.Or(wire.Header(r.Header, headers.Version), v20250326)}, nil
	}
	s := new(session)
	payload, err := f.keys.Open(sessionBinding(r), token)
	if err == nil && (json.Unmarshal(payload, s, scan.Lenient) != nil || s.Format != sessionFormat) {
		err = errors.New("it was issued by a newer version of this server")
	}
	if err != nil {
		return nil, &mcp.Error{Code: mcp.CodeInvalidRequest, Status: http.StatusNotFound, Message: "the session is not valid; initialize again: " + err.Error()}
	}
	return s, nil
}
