package check

import (
	"bytes"
	"context"
	"errors"
	"io"
	"net/http"
	"net/url"

	"github.com/mayfly/mayfly/auth/oauth"
	"github.com/mayfly/mayfly/internal/sse"
	"github.com/mayfly/mayfly/internal/wire"
)

// An httpLine has a pool of connections to itself.
type httpLine struct {
	wire.Remote
	tokens *oauth.Transport
}

func (s *server) dialHTTP() (*httpLine, error) {
	address, err := url.Parse(s.url)
	if err != nil {
		return nil, errors.New("the URL is malformed") // the parser's error would quote it
	}
	tokens, err := oauth.New(s.url, &s.target.OAuth)
	if err != nil {
		return nil, err
	}
	client := tokens.Client()
	client.CheckRedirect = func(req *http.Request, via []*http.Request) error {
		if len(via) > 5 || !wire.SameOrigin(req.URL, address) {
			return http.ErrUseLastResponse
		}
		return nil
	}
	return &httpLine{wire.Remote{URL: address, Client: client, Header: s.target.Header, Limit: messageLimit, Trace: s.opts.Trace}, tokens}, nil
}

func (l *httpLine) close() { l.tokens.CloseIdleConnections() }

func (l *httpLine) send(ctx context.Context, p probe) *exchange {
	x := &exchange{probe: p}
	resp, err := l.Do(ctx, http.MethodPost, nil, p.header.Clone(), p.encode())
	if err != nil {
		x.err = err
		return x
	}
	defer resp.Body.Close()
	x.status, x.header = resp.StatusCode, resp.Header
	if wire.MediaType(resp.Header) != wire.EventStream {
		var data []byte
		if data, x.err = wire.ReadBody(resp.Body, resp.ContentLength, l.Limit, nil); x.err == nil {
			l.take(x, data)
		}
		return x
	}
	for events := sse.NewReader(resp.Body, l.Limit); ; {
		event, err := events.Next()
		if err != nil {
			if x.err = err; errors.Is(err, io.EOF) {
				x.err = errors.New("the event stream ended")
			}
			return x
		}
		if event.Type == sse.DefaultType && l.take(x, event.Data) {
			return x
		}
	}
}

func (l *httpLine) take(x *exchange, data []byte) (done bool) {
	if len(bytes.TrimSpace(data)) == 0 {
		return false
	}
	l.Trace.Show(false, data)
	m, malformed := parse(data)
	x.malformed = malformed
	return malformed != "" || x.hear(m)
}

// bare sends a request without a body, and returns the status, or 0 if none came.
func (l *httpLine) bare(ctx context.Context, method string, header http.Header) int {
	header.Set("Accept", wire.EventStream)
	resp, err := l.Do(ctx, method, nil, header, nil)
	if err != nil {
		return 0
	}
	resp.Body.Close()
	return resp.StatusCode
}
