// Package console is the operator's page on the admin port, and /metrics beside it.
//
// The page's files hold no data. Data and calls go through /api, which needs
// the token as a bearer credential. The token travels in the link's fragment,
// so it reaches no log and no Referer, and there is no cookie for another site
// to ride on.
package console

import (
	"crypto/rand"
	"crypto/subtle"
	"embed"
	"io/fs"
	"net"
	"net/http"
	"net/netip"
	"net/url"
	"slices"
	"strings"

	"github.com/go-json-experiment/json"

	"github.com/mayfly/mayfly/internal/redact"
	"github.com/mayfly/mayfly/internal/scan"
	"github.com/mayfly/mayfly/mcp"
	"github.com/mayfly/mayfly/telemetry"
)

//go:embed page
var files embed.FS

const policy = "default-src 'none'; script-src 'self'; style-src 'self'; connect-src 'self'; img-src 'self' data:; media-src data:; " +
	"base-uri 'none'; form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'; trusted-types 'none'"

// Caller returns who the console's requests come from. No API key or JWT can
// have its issuer.
func Caller() mcp.Caller { return mcp.Caller{Issuer: "mayfly:console", Subject: "mayfly-console"} }

// Options holds what the console shows. Only Handler is needed.
type Options struct {
	// Handler is listed and called, as [Caller]. Give it with its telemetry
	// wrapper, so that the console's calls are logged like any other.
	Handler mcp.Handler
	// Upstreams is called every second while the page is open.
	Upstreams func() []Upstream
	Feed      *telemetry.Feed
	// Metrics is served at /metrics, without the token.
	Metrics http.Handler
	// Endpoint is the URL that clients use, or empty if there is none.
	Endpoint string
	// Authenticated says that clients need a credential.
	Authenticated bool
	Masker        *redact.Masker
	// Hosts are further names by which a proxy on this machine may reach a
	// loopback port. IP addresses and localhost always may.
	Hosts []string
}

// A Console is the admin port's [http.Handler].
type Console struct {
	opts      Options
	token     string
	routes    http.Handler
	catalogue catalogue
}

// New returns a Console with a fresh token.
func New(opts Options) *Console {
	if opts.Feed == nil {
		opts.Feed = new(telemetry.Feed)
	}
	c := &Console{opts: opts, token: rand.Text()}
	page, _ := fs.Sub(files, "page") // the name is valid
	mux := http.NewServeMux()
	mux.Handle("GET /", http.FileServerFS(page))
	mux.Handle("GET /api/status", c.guard(c.serveStatus))
	mux.Handle("GET /api/catalogue", c.guard(c.serveCatalogue))
	mux.Handle("POST /api/call", c.guard(c.serveCall))
	if opts.Metrics != nil {
		mux.Handle("GET /metrics", opts.Metrics)
	}
	c.routes = http.NewCrossOriginProtection().Handler(mux)
	return c
}

// Link returns the URL that opens a console which listens on addr. Whoever has
// it can call tools: print it for the operator, and do not log it.
func (c *Console) Link(addr string) string {
	if host, port, err := net.SplitHostPort(addr); err == nil && (host == "" || net.ParseIP(host).IsUnspecified()) {
		addr = net.JoinHostPort("127.0.0.1", port)
	}
	return (&url.URL{Scheme: "http", Host: addr, Path: "/", Fragment: "token=" + c.token}).String()
}

// ServeHTTP implements [http.Handler].
func (c *Console) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	h := w.Header()
	h.Set("Content-Security-Policy", policy)
	h.Set("Referrer-Policy", "no-referrer")
	h.Set("X-Content-Type-Options", "nosniff")
	h.Set("Cross-Origin-Opener-Policy", "same-origin")
	h.Set("Cross-Origin-Resource-Policy", "same-origin")
	h.Set("Cache-Control", "no-store")
	if c.isRebound(r) {
		http.Error(w, "this port is on loopback; reach it as localhost or by its IP address", http.StatusForbidden)
		return
	}
	c.routes.ServeHTTP(w, r)
}

// isRebound reports a request that came to loopback under a name which a web
// site could have pointed there. On other addresses, scrapers use any name.
func (c *Console) isRebound(r *http.Request) bool {
	if local, ok := r.Context().Value(http.LocalAddrContextKey).(*net.TCPAddr); !ok || !local.IP.IsLoopback() {
		return false
	}
	host := (&url.URL{Host: r.Host}).Hostname()
	if _, err := netip.ParseAddr(host); err == nil || strings.EqualFold(host, "localhost") {
		return false
	}
	return !slices.ContainsFunc(c.opts.Hosts, func(allowed string) bool { return strings.EqualFold(allowed, host) })
}

func (c *Console) guard(serve http.HandlerFunc) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		if subtle.ConstantTimeCompare([]byte(r.Header.Get("Authorization")), []byte("Bearer "+c.token)) != 1 {
			w.Header().Set("WWW-Authenticate", "Bearer")
			http.Error(w, "open the console by the link that mayfly printed when it started", http.StatusUnauthorized)
			return
		}
		serve(w, r.WithContext(mcp.WithCaller(r.Context(), Caller())))
	}
}

func writeJSON[T any](w http.ResponseWriter, v T) {
	w.Header().Set("Content-Type", "application/json")
	_ = json.MarshalWrite(w, &v, scan.Lenient) // fails only when the page has gone
}
