package legacy

import (
	"cmp"
	"context"
	"errors"
	"net/http"
	"net/url"
	"sync"
	"sync/atomic"
	"time"

	"github.com/mayfly/mayfly/internal/headers"
	"github.com/mayfly/mayfly/internal/sse"
	"github.com/mayfly/mayfly/internal/wire"
	"github.com/mayfly/mayfly/mcp"
)

const (
	// maxResumptions is how often in a row a stream is asked for again in vain.
	maxResumptions = 3
	defaultRetry   = 500 * time.Millisecond
	// streamOpensWithin bounds the wait for the GET stream, whose headers some servers hold back.
	streamOpensWithin = 500 * time.Millisecond
	// arrivesWithin bounds the wait for a sign that a request has arrived. A server that replies in JSON gives none.
	arrivesWithin = time.Second
)

// A Remote is a session with a legacy server over HTTP.
type Remote struct {
	*Upstream
	remote *wire.Remote
	// open ends when the session is closed, and with it every HTTP request.
	open  context.Context
	close context.CancelFunc
	// latest is the newest request's context, whose values credentials may depend on.
	latest atomic.Pointer[context.Context]

	session atomic.Pointer[string]
	agreed  atomic.Bool // the version is negotiated
	postURL *url.URL    // set on the HTTP+SSE transport only
	// underWay has, by id, a channel for each request that may not have arrived. It is closed when that is over.
	underWay sync.Map
}

func newRemote(ctx context.Context, remote *wire.Remote, opts Options) *Remote {
	r := &Remote{remote: remote}
	r.Upstream = NewUpstream(r, new(wire.Calls), opts)
	r.open, r.close = context.WithCancel(context.Background())
	r.latest.Store(&ctx)
	return r
}

// DialHTTP opens a session on the Streamable HTTP transport of 2025.
func DialHTTP(ctx context.Context, remote *wire.Remote, opts Options) (*Remote, error) {
	r := newRemote(ctx, remote, opts)
	err := r.greet(ctx)
	if err == nil {
		r.agreed.Store(true)
		// A server drops what it has to say until this stream is open.
		tried := make(chan struct{})
		go r.followSessionStream(tried)
		select {
		case <-tried:
		case <-time.After(streamOpensWithin):
		}
		err = r.begin(ctx)
	}
	if err != nil {
		r.Close()
		return nil, err
	}
	return r, nil
}

// Close ends the session, and tells the server so.
func (r *Remote) Close() {
	stale := r.life.Err() != nil
	r.releaseParked() // while the server can still be told
	r.End(mcp.Errorf(mcp.CodeOutcomeUnknown, "the connection to the server was closed before it answered"))
	if r.session.Load() != nil && !stale {
		ctx, cancel := r.detach(*r.latest.Load())
		defer cancel()
		defer time.AfterFunc(time.Second, cancel).Stop()
		if resp, err := r.remote.Do(ctx, http.MethodDelete, nil, r.header(), nil); err == nil {
			_ = resp.Body.Close()
		}
	}
	r.close()
}

// detach returns a context with the values of ctx that lasts until the session closes.
func (r *Remote) detach(ctx context.Context) (context.Context, context.CancelFunc) {
	ctx, cancel := context.WithCancel(context.WithoutCancel(ctx))
	stop := context.AfterFunc(r.open, cancel)
	return ctx, func() { stop(); cancel() }
}

func (r *Remote) header() http.Header {
	header := http.Header{}
	if session := r.session.Load(); session != nil {
		header[sessionHeader] = []string{*session}
	}
	if r.agreed.Load() {
		header[headers.Version] = []string{r.version}
	}
	return header
}

// Request implements [Link]. The HTTP request outlives ctx, since the call may be parked.
func (r *Remote) Request(ctx context.Context, call *wire.Call, m wire.Message) (abort func(), err error) {
	switch m.Method {
	case methodPing, methodUnsubscribe, mcp.MethodCancelTask: // sent after the client's request has ended
		ctx = *r.latest.Load()
	default:
		r.latest.Store(new(ctx))
	}
	detached, cancel := r.detach(ctx)
	r.underWay.Store(m.ID, make(chan struct{}))
	go func() {
		defer cancel()
		if err := r.exchange(detached, call, m); err != nil {
			call.Fail(err)
		}
	}()
	return cancel, nil
}

func (r *Remote) exchange(ctx context.Context, call *wire.Call, m wire.Message) error {
	resp, err := r.remote.Do(ctx, http.MethodPost, r.postURL, r.header(), m.Append(nil))
	if arrived, ok := r.underWay.LoadAndDelete(m.ID); ok {
		close(arrived.(chan struct{}))
	}
	if err != nil {
		return err
	}
	if r.postURL != nil {
		return r.accepted(resp)
	}
	if session := wire.Header(resp.Header, sessionHeader); m.Method == methodInitialize && session != "" {
		r.session.Store(&session)
	}
	wire.Meter(ctx, resp)
	events := r.remote.Events(resp)
	if events == nil {
		answer, err := r.remote.Read(resp)
		if err != nil {
			return r.failure(err)
		}
		answer.ID = m.ID
		r.Receive(answer, call)
		return nil
	}
	return r.followCall(ctx, call, m.ID, resp, events)
}

// followCall reads a request's stream to its response, and resumes it where the server allows that.
func (r *Remote) followCall(ctx context.Context, call *wire.Call, id mcp.ID, resp *http.Response, events *sse.Reader) error {
	for failures := 0; ; failures++ {
		resumedAt := events.LastID
		var err error
		for resp != nil && err == nil {
			var m wire.Message
			if m, err = r.remote.NextMessage(events); err == nil {
				if r.Receive(m, call); m.IsResponse() && m.ID == id {
					wire.Drain(resp.Body)
					return nil
				}
				wire.PassedOn(resp.Body)
			}
		}
		if resp != nil {
			_ = resp.Body.Close()
		}
		if errors.As(err, new(*mcp.Error)) {
			return err
		}
		if events.LastID != resumedAt {
			failures = 0
		}
		if events.LastID == "" || failures >= maxResumptions || !wire.Pause(ctx, cmp.Or(events.Retry, defaultRetry)) {
			return wire.Lost(err)
		}
		resp, events, _ = r.openStream(ctx, events) // a failure counts as a stream that ended at once
	}
}

// openStream makes a GET request that goes on where after ended. On failure it returns after.
func (r *Remote) openStream(ctx context.Context, after *sse.Reader) (*http.Response, *sse.Reader, error) {
	header := r.header()
	header["Accept"] = []string{wire.EventStream}
	if after.LastID != "" {
		header.Set("Last-Event-ID", after.LastID)
	}
	resp, err := r.remote.Do(ctx, http.MethodGet, nil, header, nil)
	if err != nil {
		return nil, after, err
	}
	events := r.remote.Events(resp)
	if events == nil {
		if _, err = r.remote.Read(resp); err == nil {
			err = &wire.StatusError{Status: resp.StatusCode, Header: resp.Header}
		}
		return nil, after, err
	}
	events.LastID, events.Retry = after.LastID, after.Retry
	return resp, events, nil
}

// followSessionStream keeps open the stream for messages that belong to no request.
func (r *Remote) followSessionStream(tried chan<- struct{}) {
	events, offered := new(sse.Reader), false
	for failures := 1; ; failures++ {
		ctx, cancel := r.detach(*r.latest.Load())
		opened := time.Now()
		resp, next, err := r.openStream(ctx, events)
		if tried != nil {
			close(tried)
			tried = nil
		}
		if err == nil {
			if offered && events.LastID == "" {
				r.announceChanges()
			}
			events, offered = next, true
			_ = r.receiveAll(events) // whatever ended it, it is opened again
			_ = resp.Body.Close()
		}
		cancel()
		if status, refused := errors.AsType[*wire.StatusError](err); refused && status.Status < http.StatusInternalServerError {
			if !offered && status.Status != http.StatusTooManyRequests || errors.Is(r.failure(err), wire.ErrStale) {
				return
			}
			events.LastID = ""
		}
		if time.Since(opened) > time.Second && err == nil {
			failures = 1
		}
		if !wire.Pause(r.life, max(events.Retry, wire.Backoff(failures))) {
			return
		}
	}
}

// announceChanges stands in for the notifications that were lost while no stream was open.
func (r *Remote) announceChanges() {
	for _, method := range []string{mcp.NotifyToolsChanged, mcp.NotifyPromptsChanged, mcp.NotifyResourcesChanged} {
		r.Receive(wire.Message{Method: method}, nil)
	}
}

// receiveAll reads a stream that all calls share, until it breaks.
func (r *Remote) receiveAll(events *sse.Reader) error {
	for {
		m, err := r.remote.NextMessage(events)
		switch {
		case err == nil:
			r.Receive(m, nil)
		case !errors.As(err, new(*mcp.Error)):
			return err
		case m.IsResponse():
			r.calls.Reject(m.ID, err)
		}
	}
}

// Post implements [Link]. A cancellation travels on a connection of its own, and
// is ignored if it overtakes its request, so one that may have is sent again.
func (r *Remote) Post(m wire.Message) error {
	arrived, early := r.underWay.Load(m.CancelledID())
	if err := r.post(m); err != nil || !early {
		return err
	}
	select {
	case <-arrived.(chan struct{}):
	case <-time.After(arrivesWithin):
	}
	return r.post(m)
}

func (r *Remote) post(m wire.Message) error {
	ctx, cancel := r.detach(*r.latest.Load())
	defer cancel()
	defer time.AfterFunc(2*housekeepingTimeout, cancel).Stop()
	resp, err := r.remote.Do(ctx, http.MethodPost, r.postURL, r.header(), m.Append(nil))
	if err != nil {
		return err
	}
	return r.accepted(resp)
}

// accepted reads the response to a POST whose answer, if any, comes another way.
func (r *Remote) accepted(resp *http.Response) error {
	if resp.StatusCode < http.StatusMultipleChoices {
		wire.Drain(resp.Body)
		return nil
	}
	_, err := r.remote.Read(resp)
	return r.failure(err)
}

// failure words an HTTP error, and retires the session if the server has forgotten it.
func (r *Remote) failure(err error) error {
	status, ok := errors.AsType[*wire.StatusError](err)
	if !ok {
		return err
	}
	forgotten := status.Status == http.StatusNotFound && (status.Reply == nil || status.Reply.Code != mcp.CodeMethodNotFound) ||
		status.Status == http.StatusBadRequest && status.Reply != nil && status.Reply.Code == codeNoSession
	if !forgotten || r.session.Load() == nil && r.postURL == nil {
		if !r.agreed.Load() {
			return mcp.Errorf(mcp.CodeUnavailable, "the server answered HTTP %d %s", status.Status, http.StatusText(status.Status)).Because(status)
		}
		return status.Failure()
	}
	stale := mcp.Errorf(mcp.CodeUnavailable, "the server has forgotten its session").Because(wire.ErrStale)
	r.retire(stale)
	return stale
}
