package legacy

import (
	"context"
	"errors"
	"net/http"
	"strings"

	"github.com/mayfly/mayfly/internal/sse"
	"github.com/mayfly/mayfly/internal/wire"
	"github.com/mayfly/mayfly/mcp"
)

// DialSSE opens a session on the HTTP+SSE transport of 2024, where one stream
// carries everything that the server says, and the session ends with it.
func DialSSE(ctx context.Context, remote *wire.Remote, opts Options) (_ *Remote, err error) {
	r := newRemote(ctx, remote, opts)
	streaming, cancel := r.detach(ctx)
	defer context.AfterFunc(ctx, r.close)()
	defer func() {
		if err != nil {
			r.Close()
			cancel()
		}
	}()
	resp, events, err := r.openStream(streaming, new(sse.Reader))
	if err != nil {
		return nil, r.failure(err)
	}
	if err := r.readEndpoint(events, resp); err != nil {
		return nil, errors.Join(err, resp.Body.Close())
	}
	go func() {
		defer cancel()
		defer resp.Body.Close()
		r.End(wire.Lost(r.receiveAll(events)))
	}()
	if err := r.greet(ctx); err != nil {
		return nil, err
	}
	r.agreed.Store(true)
	return r, r.begin(ctx)
}

// readEndpoint learns where to post. Credentials go there, so it must be on the stream's origin.
func (r *Remote) readEndpoint(events *sse.Reader, resp *http.Response) error {
	event, err := events.Next()
	if err != nil || event.Type != "endpoint" {
		return mcp.Errorf(mcp.CodeUnavailable, "the server's event stream does not begin with an endpoint event").Because(err)
	}
	endpoint, err := resp.Request.URL.Parse(strings.TrimSpace(string(event.Data)))
	if err != nil {
		return mcp.Errorf(mcp.CodeUnavailable, "the server's endpoint event is not a URL")
	}
	if !wire.SameOrigin(endpoint, r.remote.URL) {
		return mcp.Errorf(mcp.CodeUnavailable, "the server at %s asks for messages at another origin, %.200q",
			wire.Origin(r.remote.URL), wire.Origin(endpoint))
	}
	endpoint.User = r.remote.URL.User
	r.postURL = endpoint
	return nil
}
