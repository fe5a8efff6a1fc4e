package transport

import (
	"cmp"
	"errors"
	"log/slog"
	"net/http"
	"os"
	"sync"
	"sync/atomic"
	"time"

	"github.com/mayfly/mayfly/internal/headers"
	"github.com/mayfly/mayfly/internal/legacy"
	"github.com/mayfly/mayfly/internal/wire"
	"github.com/mayfly/mayfly/mcp"
	"github.com/mayfly/mayfly/seal"
)

// HTTPOptions configure an [HTTP] endpoint. The zero value is safe.
type HTTPOptions struct {
	// PublicURL is where clients reach the endpoint, if that is through a proxy.
	PublicURL string
	// AllowedHosts are further names that the Host header may have on a
	// loopback connection. A name without a port stands for any port.
	AllowedHosts []string
	// AllowedOrigins are the web pages that may call the endpoint, such as
	// "https://app.example.com". "*" allows every page.
	AllowedOrigins []string
	// Authenticate is middleware that runs after the Host and Origin checks and
	// before the body is read. It names the caller with [mcp.WithCaller].
	Authenticate func(http.Handler) http.Handler
	// Admit, if set, can refuse a modern request by its Mcp-Method and Mcp-Name
	// headers, before its body is read. It only saves work: the Handler must
	// make the same decision, since legacy clients send no such headers.
	Admit func(r *http.Request, method, name string) error

	// Keys seal what legacy clients hold between requests. Default [seal.FromEnv].
	Keys *seal.Keys
	// Bus connects replicas, for legacy clients' answers, cancellations and subscriptions.
	Bus mcp.Bus
	// KeepAlive is the longest that a reply stays silent. Default 15 s.
	KeepAlive time.Duration
	Limits    Limits
	// Logger gets panics and internal errors. Default [slog.Default].
	Logger *slog.Logger
}

// HTTP is a Streamable HTTP endpoint. It answers on whatever path it is mounted at.
type HTTP struct {
	guard   *guard
	origins *originPolicy
	admit   func(r *http.Request, method, name string) error
	inner   http.Handler // serve, behind Authenticate
	legacy  *legacy.HTTPFront
	parser  wire.Parser
	pace    wire.Pace

	buffered atomic.Int64
	servers  sync.Map // the *http.Servers whose Shutdown calls Drain
}

// NewHTTP returns an endpoint that serves h. The options may be nil.
func NewHTTP(h mcp.Handler, options *HTTPOptions) (*HTTP, error) {
	opts := valueOrZero(options)
	limits := opts.Limits.withDefaults()
	e := &HTTP{
		guard: newGuard(h, limits, opts.Logger),
		admit: opts.Admit,
		pace:  wire.Pace{KeepAlive: cmp.Or(opts.KeepAlive, 15*time.Second), Write: limits.ReadTimeout, Room: wire.NewRoom(limits.BufferedSize)},
	}
	e.parser, e.inner = e.guard.parser(), http.HandlerFunc(e.serve)
	if opts.Authenticate != nil {
		e.inner = opts.Authenticate(e.inner)
	}
	var err error
	if e.origins, err = newOriginPolicy(&opts); err != nil {
		return nil, err
	}
	if opts.Keys == nil {
		if opts.Keys, err = seal.FromEnv(); err != nil {
			return nil, err
		}
	}
	if e.legacy, err = legacy.NewHTTPFront(e.guard, opts.Keys, opts.Bus, e.pace); err != nil {
		return nil, err
	}
	return e, nil
}

// Drain begins a shutdown: listen streams get their closing result, and clients
// are told not to reuse their connections. Calls are still served.
// [http.Server.Shutdown] calls it by itself.
func (e *HTTP) Drain() { e.guard.drain() }

// Close drains the endpoint, and cancels the calls of legacy clients that have disconnected.
func (e *HTTP) Close() {
	e.Drain()
	e.legacy.Close()
}

// ServeHTTP implements [http.Handler].
func (e *HTTP) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	if server, ok := r.Context().Value(http.ServerContextKey).(*http.Server); ok {
		e.drainWith(server)
	}
	if e.guard.serving.Err() != nil {
		w.Header().Set("Connection", "close")
	}
	// The deadline also covers a body that net/http discards after a refusal.
	if r.ContentLength != 0 {
		_ = http.NewResponseController(w).SetReadDeadline(time.Now().Add(e.guard.limits.ReadTimeout)) // Lambda has none
	}
	if e.origins.admit(w, r) {
		e.inner.ServeHTTP(w, r)
	}
}

func (e *HTTP) serve(w http.ResponseWriter, r *http.Request) {
	switch {
	case r.Method == http.MethodGet && e.legacy.ServeStream(w, r):
	case r.Method != http.MethodPost:
		err := refusal(http.StatusMethodNotAllowed, "this is an MCP endpoint; send it JSON-RPC by POST")
		err.Header = http.Header{"Allow": {http.MethodPost}}
		wire.Refuse(w, "", err)
	case wire.MediaType(r.Header) != wire.JSON:
		wire.Refuse(w, "", refusal(http.StatusUnsupportedMediaType, "Content-Type must be %s", wire.JSON))
	default:
		e.servePost(w, r)
	}
}

func refusal(status int, format string, args ...any) *mcp.Error {
	err := mcp.Errorf(mcp.CodeInvalidRequest, format, args...)
	err.Status = status
	return err
}

func (e *HTTP) servePost(w http.ResponseWriter, r *http.Request) {
	parser, method := e.parser, wire.Header(r.Header, headers.Method)
	name, _ := headers.Decode(wire.Header(r.Header, headers.Name)) // checked with the body
	if e.admit != nil && method != "" && wire.Header(r.Header, headers.Version) == mcp.Version {
		if err := e.admit(r, method, name); err != nil {
			wire.Refuse(w, "", err)
			return
		}
	}
	if method == mcp.MethodCallTool {
		parser.Tool = name
	}

	var held int64
	defer func() { e.release(held) }()
	body, err := e.readBody(w, r, &held)
	if err != nil {
		wire.Refuse(w, "", err)
		return
	}
	if mcp.Raw(body).Kind() == '[' && legacy.Claims(r, &wire.Message{}) && method == "" {
		e.legacy.ServeBatch(w, r, e.parser, body)
		return
	}
	m, err := parser.Parse(body)
	switch {
	case err != nil:
		wire.Refuse(w, m.ID, err)
	case legacy.Claims(r, &m):
		if err := checkNamingHeaders(r.Header, &m, false); err != nil {
			wire.Refuse(w, m.ID, err)
			return
		}
		e.legacy.ServeMessage(w, r, &m)
	case m.IsResponse():
		wire.Refuse(w, "", mcp.Errorf(mcp.CodeInvalidRequest, "a client of protocol version %s sends no responses", mcp.Version))
	case !m.IsRequest():
		w.WriteHeader(http.StatusAccepted) // this revision has no notification that means anything over HTTP
	default:
		e.serveModern(w, r, &m)
	}
}

func (e *HTTP) serveModern(w http.ResponseWriter, r *http.Request, m *wire.Message) {
	req, err := checkedRequest(r.Header, m)
	if err == nil && req.Method == mcp.MethodListen && !wire.AcceptsStream(r) {
		err = refusal(http.StatusNotAcceptable, "%v", wire.ErrNoStream)
	}
	if err != nil {
		wire.Refuse(w, m.ID, err)
		return
	}
	ctx, reply := wire.NewReply(r.Context(), w, r, e.pace)
	req.Sink = reply
	res, err := e.guard.ServeMCP(ctx, req)
	if full := reply.Hold(res.Members.Size()); full != nil {
		res, err = mcp.Result{}, full
	}

	status, header := wire.StatusOf(err)
	buf := wire.NewBuffer()
	defer buf.Release()
	buf.Bytes = wire.AppendResponse(buf.Bytes, m.ID, res, err)
	reply.Finish(status, header, buf.Bytes)
}

// readBody reads a request within the limits, and adds the bytes that it takes to held.
func (e *HTTP) readBody(w http.ResponseWriter, r *http.Request, held *int64) ([]byte, error) {
	limits := &e.guard.limits
	body, err := wire.ReadBody(r.Body, r.ContentLength, limits.MessageSize, func(n int64) error {
		counted := max(*held+n-wire.FreeBytes, 0) - max(*held-wire.FreeBytes, 0)
		if *held += n; counted > 0 && e.buffered.Add(counted) > limits.BufferedSize {
			return mcp.Errorf(mcp.CodeOverloaded, "the server holds its limit of %s of requests (limits.bufferedSize); try again shortly", wire.Size(limits.BufferedSize))
		}
		return nil
	})
	switch {
	case err == nil:
		_ = http.NewResponseController(w).SetReadDeadline(time.Time{}) // or it would end the request's context
		return body, nil
	case errors.Is(err, wire.ErrTooLarge):
		return nil, wire.RequestTooLarge(limits.MessageSize, "limits.messageSize")
	case errors.Is(err, os.ErrDeadlineExceeded):
		return nil, refusal(http.StatusRequestTimeout, "the request did not arrive within %v (limits.readTimeout)", limits.ReadTimeout)
	case mcp.CodeOf(err) == mcp.CodeOverloaded:
		return nil, err
	}
	return nil, mcp.Errorf(mcp.CodeParse, "the request's body broke off")
}

func (e *HTTP) release(held int64) {
	if held > wire.FreeBytes {
		e.buffered.Add(wire.FreeBytes - held)
	}
}
