package legacy

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"maps"

	"github.com/mayfly/mayfly/internal/scan"
	"github.com/mayfly/mayfly/internal/wire"
	"github.com/mayfly/mayfly/mcp"
)

// A Front serves legacy clients from a modern Handler.
type Front struct {
	handler  mcp.Handler
	sessions *sessions
	// cannotAsk, if set, says why a client's answer would not find its way back here.
	cannotAsk error
}

// A session is what a client said in its handshake. It never changes, so over
// HTTP the client holds it, sealed.
type session struct {
	Format       int                    `json:"f"`
	ID           string                 `json:"id"` // "" for a client that made no handshake
	Version      string                 `json:"v"`
	Capabilities mcp.ClientCapabilities `json:"can"`
	Client       *mcp.Implementation    `json:"client,omitzero"`
}

const sessionFormat = 1

// An outlet sends a message to the client, ahead of a request's response.
type outlet interface {
	Post(m wire.Message) error
}

// IsHandshake reports whether m is a legacy client's initialize.
func IsHandshake(m *wire.Message) bool {
	return m.Method == methodInitialize && m.IsRequest() && !m.IsModern()
}

// newSession negotiates from a client's initialize.
func newSession(m *wire.Message) (*session, error) {
	var hello handshake[mcp.ClientCapabilities]
	if err := m.Members.Decode(&hello); err != nil || hello.Version == "" {
		return nil, mcp.Errorf(mcp.CodeInvalidParams, "initialize needs a protocolVersion, capabilities and clientInfo").Because(err)
	}
	s := &session{Format: sessionFormat, ID: rand.Text(), Version: v20251125, Capabilities: hello.Capabilities}
	if IsVersion(hello.Version) {
		s.Version = hello.Version
	}
	if hello.Client != nil {
		s.Client = &mcp.Implementation{Name: hello.Client.Name, Version: hello.Client.Version}
	}
	s.Capabilities.Extra = nil // the tasks of 2025-11-25 are not offered
	delete(s.Capabilities.Extensions, mcp.ExtensionTasks)
	return s, nil
}

// request returns a modern request on the session's behalf.
func (s *session) request(method string) *mcp.Request {
	req := &mcp.Request{Method: method}
	s.stamp(req)
	return req
}

func (s *session) stamp(req *mcp.Request) {
	req.Source = s.ID
	req.Meta.ProtocolVersion, req.Meta.Capabilities, req.Meta.ClientInfo = s.Version, s.Capabilities, s.Client
}

func (f *Front) discover(ctx context.Context, s *session) (mcp.DiscoverResult, error) {
	var found mcp.DiscoverResult
	res, err := f.handler.ServeMCP(ctx, s.request(mcp.MethodDiscover))
	if err == nil {
		err = res.Decode(&found)
	}
	return found, err
}

// serve returns the response to one of the client's requests.
func (f *Front) serve(ctx context.Context, s *session, m *wire.Message, out outlet) wire.Message {
	var res mcp.Result
	var err error
	switch m.Method {
	case methodInitialize:
		res, err = f.initialize(ctx, s)
	case methodPing:
	case methodSetLevel:
		err = f.setLevel(s, mcp.LogLevel(m.Members.Text("level")))
	case methodSubscribe, methodUnsubscribe:
		err = f.subscribe(ctx, s, m)
	case mcp.MethodDiscover, mcp.MethodListen, mcp.MethodGetTask, mcp.MethodUpdateTask, mcp.MethodCancelTask:
		err = mcp.MethodNotFound(m.Method)
	default:
		res, err = f.call(ctx, s, m, out)
	}
	if err != nil {
		return wire.Message{ID: m.ID, Error: downgradeError(m.Method, mcp.AsError(err))}
	}
	res = downgrade(s.Version, m.Method, res)
	return wire.Message{ID: m.ID, Meta: res.Meta, Members: res.Members}
}

func (f *Front) initialize(ctx context.Context, s *session) (mcp.Result, error) {
	found, err := f.discover(ctx, s)
	if err != nil {
		return mcp.Result{}, err
	}
	found.Capabilities.Extensions = maps.Clone(found.Capabilities.Extensions)
	if delete(found.Capabilities.Extensions, mcp.ExtensionTasks); len(found.Capabilities.Extensions) == 0 {
		found.Capabilities.Extensions = nil
	}
	server := found.Meta.Get(mcp.MetaServerInfo)
	if server == nil {
		server = mcp.Raw(`{"name":"unnamed","version":""}`) // optional now, required then
	}
	return mcp.NewResult(mcp.ResultComplete, handshake[mcp.ServerCapabilities]{
		Version: s.Version, Capabilities: found.Capabilities, Server: server, Instructions: found.Instructions,
	})
}

func (f *Front) setLevel(s *session, level mcp.LogLevel) error {
	if !level.Valid() {
		return mcp.Errorf(mcp.CodeInvalidParams, "%.40q is not a log level", level)
	}
	f.sessions.announce(event{Session: s.ID, Kind: eventLevel, Text: string(level)})
	return nil
}

// subscribe changes a session's subscriptions, and returns when its stream has followed.
func (f *Front) subscribe(ctx context.Context, s *session, m *wire.Message) error {
	uri, named := scan.Name(m.Members.Get("uri"))
	if !named {
		return mcp.Errorf(mcp.CodeInvalidParams, "%s needs params.uri", m.Method)
	}
	kind := eventUnsubscribe
	if m.Method == methodSubscribe {
		kind = eventSubscribe
		if !f.sessions.settingsOf(s.ID).hasRoomFor(uri) {
			return mcp.Errorf(mcp.CodeInvalidParams, "a session may subscribe to at most %d resources and %s of URIs", maxURIs, wire.Size(maxURIBytes))
		}
		// The Handler decides who may hear of what, so try it. The trial is held
		// until the session's stream has taken over, or an upstream would be told to stop in between.
		trial, err := f.listen(ctx, s, mcp.Filter{Resources: []string{uri}}, nil)
		if err != nil {
			return err
		}
		defer trial.stop()
		if len(trial.agreed.Resources) == 0 {
			return mcp.Errorf(mcp.CodeInvalidParams, "the server sends no updates for %.200q", uri)
		}
	}
	select {
	case <-f.sessions.announce(event{Session: s.ID, Kind: kind, Text: uri}):
		return nil
	case <-ctx.Done():
		return context.Cause(ctx)
	}
}

// accept takes a notification or a response from the client.
func (f *Front) accept(s *session, m *wire.Message) {
	switch {
	case m.IsResponse():
		f.sessions.announce(event{Session: s.ID, Kind: eventAnswer, Text: string(m.ID), Message: m.Append(nil)})
	case m.Method == mcp.NotifyCancelled:
		f.sessions.announce(event{Session: s.ID, Kind: eventCancel, Text: string(m.CancelledID())})
	}
}

// maxBatch is how many messages one batch may hold.
const maxBatch = 100

// parseBatch reads a JSON array of messages, which only 2025-03-26 has. An
// element that is not a message becomes the error response that it gets.
func parseBatch(s *session, parser wire.Parser, data []byte) (messages, refusals []wire.Message, err error) {
	elements, err := scan.Elements(data)
	switch {
	case err != nil:
		_, err = parser.Parse(data)
		return nil, nil, err
	case s == nil || s.Version != v20250326:
		return nil, nil, mcp.Errorf(mcp.CodeInvalidRequest, "only protocol version %s has batches; send one JSON object", v20250326)
	case len(elements) == 0 || len(elements) > maxBatch:
		return nil, nil, mcp.Errorf(mcp.CodeInvalidRequest, "a batch holds from 1 to %d messages", maxBatch)
	}
	for _, element := range elements {
		m, err := parser.Parse(element)
		if err == nil && (m.IsModern() || m.Method == methodInitialize) {
			err = mcp.Errorf(mcp.CodeInvalidRequest, "this request cannot be part of a batch")
		}
		if err != nil {
			refusals = append(refusals, wire.Message{ID: cmp.Or(m.ID, "null"), Error: mcp.AsError(err)})
		} else {
			messages = append(messages, m)
		}
	}
	return messages, refusals, nil
}

// errCancelled is the cause when a client cancels its request, which then gets no response.
var errCancelled = errors.New("the client cancelled the request")

// serveAll serves the messages of a batch at once, and returns the responses.
func (f *Front) serveAll(ctx context.Context, s *session, messages []wire.Message, out outlet) []wire.Message {
	answers := make(chan *wire.Message, len(messages))
	for i := range messages {
		go func() { answers <- f.serveOne(ctx, s, &messages[i], out) }()
	}
	var responses []wire.Message
	for range messages {
		if answer := <-answers; answer != nil {
			responses = append(responses, *answer)
		}
	}
	return responses
}

// serveOne takes any message, and returns its response if it gets one.
func (f *Front) serveOne(ctx context.Context, s *session, m *wire.Message, out outlet) *wire.Message {
	if !m.IsRequest() {
		f.accept(s, m)
		return nil
	}
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	defer f.sessions.track(s.ID, m.ID, cancel)()
	response := f.serve(ctx, s, m, out)
	if errors.Is(context.Cause(ctx), errCancelled) {
		return nil
	}
	return &response
}

// joinResponses returns the response to a batch, or nil if there is nothing to say.
func joinResponses(responses []wire.Message) []byte {
	if len(responses) == 0 {
		return nil
	}
	elements := make([]mcp.Raw, len(responses))
	for i, m := range responses {
		elements[i] = m.Append(nil)
	}
	return scan.Array(elements)
}
