package transport

import (
	"context"
	"errors"
	"io"
	"log/slog"
	"net/http"
	"slices"
	"strconv"
	"sync/atomic"

	"github.com/mayfly/mayfly/internal/headers"
	"github.com/mayfly/mayfly/internal/sse"
	"github.com/mayfly/mayfly/internal/wire"
	"github.com/mayfly/mayfly/mcp"
)

// modernHTTP makes each request one POST, on the caller's goroutine.
type modernHTTP struct {
	remote *wire.Remote
	logger *slog.Logger
	open   context.Context // the Conn's
	life   context.Context
	retire context.CancelCauseFunc
	lastID atomic.Int64
	tools  toolHeaders
}

func newModernHTTP(c *Conn, remote *wire.Remote) *modernHTTP {
	h := &modernHTTP{remote: remote, open: c.open, logger: c.opts.Logger}
	h.life, h.retire = context.WithCancelCause(context.Background())
	return h
}

func (h *modernHTTP) ServeMCP(ctx context.Context, req *mcp.Request) (mcp.Result, error) {
	switch req.Method {
	case mcp.MethodCallTool:
		return h.callTool(ctx, req)
	case mcp.MethodListTools:
		res, err := h.send(ctx, req, nil)
		if err != nil {
			return res, err
		}
		return h.learnTools(res), nil
	}
	return h.send(ctx, req, nil)
}

// send is post with HTTP failures put into words.
func (h *modernHTTP) send(ctx context.Context, req *mcp.Request, params headers.Params) (mcp.Result, error) {
	res, err := h.post(ctx, req, params)
	if err == nil {
		return res, nil
	}
	status, ok := errors.AsType[*wire.StatusError](err)
	switch {
	case !ok:
		return res, err
	case status.Status == http.StatusBadRequest && (status.Reply == nil || status.Reply.Code == -32000):
		stale := mcp.Errorf(mcp.CodeUnavailable, "the server answered HTTP 400 Bad Request").Because(errors.Join(status, wire.ErrStale))
		h.retire(stale) // it may have been replaced by a legacy one
		return res, stale
	}
	return res, status.Failure()
}

// post sends a request, and once more if the server refuses its version while offering that version.
func (h *modernHTTP) post(ctx context.Context, req *mcp.Request, params headers.Params) (mcp.Result, error) {
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	defer context.AfterFunc(h.open, func() { cancel(wire.Lost(errClosed)) })()
	res, err := h.postOnce(ctx, req, params)
	if status, ok := errors.AsType[*wire.StatusError](err); ok && status.Reply != nil && slices.Contains(supportedVersions(status.Reply), mcp.Version) {
		res, err = h.postOnce(ctx, req, params)
	}
	if err != nil && ctx.Err() != nil {
		err = context.Cause(ctx)
	}
	return res, err
}

var currentVersion = []string{mcp.Version}

func (h *modernHTTP) postOnce(ctx context.Context, req *mcp.Request, params headers.Params) (mcp.Result, error) {
	id := mcp.ID(strconv.FormatInt(h.lastID.Add(1), 10))
	body, err := appendAs(nil, id, req)
	if err != nil {
		return mcp.Result{}, err
	}
	if headers.Encode(req.Method) != req.Method {
		return mcp.Result{}, mcp.MethodNotFound(req.Method) // no header can carry it
	}
	header := http.Header{headers.Version: currentVersion, headers.Method: {req.Method}}
	if mcp.NameMember(req.Method) != "" {
		header[headers.Name] = []string{headers.Encode(req.Name)}
	}
	if err := params.Set(req.Arguments, header.Set); err != nil {
		return mcp.Result{}, err
	}
	resp, err := h.remote.Do(ctx, http.MethodPost, nil, header, body)
	if err != nil {
		return mcp.Result{}, err
	}
	if req.Method != mcp.MethodListen {
		wire.Meter(ctx, resp)
	}
	if events := h.remote.Events(resp); events != nil {
		return h.follow(events, resp.Body, req)
	}
	m, err := h.remote.Read(resp)
	if err != nil {
		return mcp.Result{}, err
	}
	return m.Outcome()
}

// appendAs appends req with an id, and a progress token, of this connection's own.
func appendAs(dst []byte, id mcp.ID, req *mcp.Request) ([]byte, error) {
	out := *req
	if out.ID = id; out.Meta.ProgressToken != "" {
		out.Meta.ProgressToken = id
	}
	return wire.AppendRequest(dst, &out)
}

func (h *modernHTTP) follow(events *sse.Reader, body io.ReadCloser, req *mcp.Request) (mcp.Result, error) {
	defer body.Close()
	for {
		m, err := h.remote.NextMessage(events)
		switch {
		case errors.As(err, new(*mcp.Error)):
			return mcp.Result{}, err
		case err != nil:
			return mcp.Result{}, wire.Lost(err)
		case m.IsResponse():
			wire.Drain(body)
			return m.Outcome()
		case !m.IsRequest() && m.Method != mcp.NotifyCancelled:
			_ = req.Notify(m.Notification()) // a client that is gone ends the context
		}
		wire.PassedOn(body)
	}
}
