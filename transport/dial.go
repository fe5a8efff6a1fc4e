package transport

import (
	"context"
	"errors"
	"fmt"
	"net/http"

	"github.com/mayfly/mayfly/internal/legacy"
	"github.com/mayfly/mayfly/internal/wire"
	"github.com/mayfly/mayfly/mcp"
)

// Dial returns a connection to the server at a URL: modern or legacy Streamable
// HTTP, or HTTP+SSE. Nothing is sent until first use. The options may be nil.
func Dial(url string, options *DialOptions) (*Conn, error) {
	u, err := parseHTTPURL(url)
	if err != nil {
		return nil, fmt.Errorf("the server's address is %w", err)
	}
	c := newConn(options)
	d := &httpDialer{conn: c, remote: &wire.Remote{URL: u, Header: http.Header{}, Limit: c.opts.MessageSize, Trace: c.opts.Trace}}
	client := valueOrZero(c.opts.HTTPClient)
	if c.opts.HTTPClient == nil {
		client.Transport = wire.NewTransport()
		context.AfterFunc(c.open, client.CloseIdleConnections)
	}
	client.CheckRedirect = checkRedirect
	d.remote.Client = &client
	d.remote.Header.Set("User-Agent", self().Name+"/"+self().Version)
	for key, values := range c.opts.Header {
		d.remote.Header[http.CanonicalHeaderKey(key)] = values
	}
	c.dialer = d
	return c, nil
}

// checkRedirect keeps credentials on their origin, and a POST a POST.
func checkRedirect(req *http.Request, via []*http.Request) error {
	switch first := via[0]; {
	case !wire.SameOrigin(req.URL, first.URL):
		return mcp.Errorf(mcp.CodeUnavailable, "the server redirects to another origin, %.200q; if you trust it, use that URL", wire.Origin(req.URL))
	case req.Method != first.Method || len(via) > 5:
		return mcp.Errorf(mcp.CodeUnavailable, "the server redirects to %.200q; use that URL", req.URL.Path)
	}
	return nil
}

type httpDialer struct {
	conn   *Conn
	remote *wire.Remote
}

func (d *httpDialer) describe(s *Status) {
	if s.Transport = transportHTTP; d.conn.opts.SSE {
		s.Transport = transportSSE
	}
}

func (d *httpDialer) dial(ctx context.Context) (*link, error) {
	if d.conn.opts.SSE {
		return d.dialLegacy(ctx, legacy.DialSSE, transportSSE)
	}
	modern := newModernHTTP(d.conn, d.remote)
	switch era, err := probeHTTP(ctx, modern); {
	case err != nil:
		return nil, err
	case era == eraModern:
		return &link{Handler: modern, life: modern.life, close: func() {}, transport: transportHTTP}, nil
	}
	l, err := d.dialLegacy(ctx, legacy.DialHTTP, transportHTTP)
	switch statusOf(err) {
	case http.StatusBadRequest, http.StatusNotFound, http.StatusMethodNotAllowed:
		if l, sseErr := d.dialLegacy(ctx, legacy.DialSSE, transportSSE); statusOf(sseErr) == 0 {
			return l, sseErr
		}
	}
	return l, err
}

func probeHTTP(ctx context.Context, modern *modernHTTP) (era, error) {
	res, err := modern.post(ctx, probeRequest(), nil)
	if statusOf(err) == http.StatusInternalServerError { // a passing fault, or how this server refuses
		res, err = modern.post(ctx, probeRequest(), nil)
	}
	status, ok := errors.AsType[*wire.StatusError](err)
	switch {
	case ctx.Err() != nil:
		return eraUnknown, context.Cause(ctx)
	case !ok:
		return eraOf(res, err)
	case status.Reply != nil && !status.Unauthorized() && status.Status != http.StatusTooManyRequests:
		return eraOf(res, status.Reply)
	case status.Unauthorized(), status.Status == http.StatusTooManyRequests, status.Status > http.StatusNotImplemented:
		return eraUnknown, status.Failure()
	}
	return eraLegacy, nil
}

func (d *httpDialer) dialLegacy(ctx context.Context, dial func(context.Context, *wire.Remote, legacy.Options) (*legacy.Remote, error), transport string) (*link, error) {
	remote, err := dial(ctx, d.remote, d.conn.legacyOptions())
	if err != nil {
		return nil, err
	}
	return &link{Handler: remote, legacy: remote.Upstream, life: remote.Life(), close: remote.Close, transport: transport}, nil
}

func statusOf(err error) int {
	status, _ := HTTPStatus(err)
	return status
}

// HTTPStatus returns the status and headers of the HTTP response behind an
// error of a [Conn], where that response held no JSON-RPC error or refused the
// credentials. For other errors it returns 0.
func HTTPStatus(err error) (int, http.Header) {
	if status, ok := errors.AsType[*wire.StatusError](err); ok {
		return status.Status, status.Header
	}
	return 0, nil
}
