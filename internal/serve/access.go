package serve

import (
	"cmp"
	"context"
	"maps"
	"net/http"
	"reflect"
	"sync"
	"sync/atomic"

	"github.com/mayfly/mayfly/auth"
	"github.com/mayfly/mayfly/internal/headers"
	"github.com/mayfly/mayfly/internal/wire"
	"github.com/mayfly/mayfly/mcp"
)

// A gate is the authentication of one config.
type gate struct {
	options auth.Options
	guard   *auth.Guard
	handler http.Handler // the endpoint, behind guard
}

// access is authentication that can be replaced while requests are served.
type access struct {
	gate atomic.Pointer[gate] // nil without authentication
	next http.Handler         // set before the first request

	mu      sync.Mutex
	streams map[*http.Request]context.CancelFunc
}

// newGate returns the gate for the settings: the one in force, with its verified tokens, if that is the same.
func (s *service) newGate(settings *settings) (*gate, error) {
	a := settings.Auth
	if a == nil {
		return nil, nil
	}
	opts := auth.Options{
		Issuer: a.Issuer, PublicURL: s.settings.PublicURL, Audiences: a.Audiences, Scopes: a.Scopes, RequiredScopes: a.RequiredScopes,
		IdentityClaim: a.IdentityClaim, GroupsClaim: a.GroupsClaim, APIKeys: a.APIKeys, Logger: s.log.Logger,
	}
	if s.ports.address().Addr().IsLoopback() {
		opts.PublicURL = cmp.Or(opts.PublicURL, s.ports.origin())
	}
	if i := a.Introspection; i != nil {
		opts.Introspection = &auth.Introspection{URL: i.URL, ClientID: i.ClientID, ClientSecret: i.ClientSecret}
	}
	if was := s.access.gate.Load(); was != nil && reflect.DeepEqual(was.options, opts) {
		return was, nil
	}
	guard, err := auth.New(opts)
	if err != nil {
		return nil, err
	}
	admitted := http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) { s.access.next.ServeHTTP(w, r) })
	return &gate{opts, guard, guard.Authenticate(admitted)}, nil
}

// ServeHTTP passes on the requests that the gate in force admits.
func (a *access) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	if a.gate.Load() == nil {
		a.next.ServeHTTP(w, r)
		return
	}
	if r.Method == http.MethodGet || wire.Header(r.Header, headers.Method) == mcp.MethodListen {
		ctx, cancel := context.WithCancel(r.Context())
		defer cancel()
		r = r.WithContext(ctx)
		defer a.track(r, cancel)()
	}
	a.gate.Load().handler.ServeHTTP(w, r)
}

func (a *access) track(stream *http.Request, end context.CancelFunc) (forget func()) {
	a.mu.Lock()
	defer a.mu.Unlock()
	if a.streams == nil {
		a.streams = map[*http.Request]context.CancelFunc{}
	}
	a.streams[stream] = end
	return func() {
		a.mu.Lock()
		defer a.mu.Unlock()
		delete(a.streams, stream)
	}
}

// replace puts g in force, and ends the open streams that it would not have admitted.
func (a *access) replace(g *gate) {
	if was := a.gate.Swap(g); was == g || was == nil {
		return
	}
	a.mu.Lock()
	streams := maps.Clone(a.streams)
	a.mu.Unlock()
	go func() { // the issuer may have to be asked
		for stream, end := range streams {
			admitted := false
			g.guard.Authenticate(http.HandlerFunc(func(http.ResponseWriter, *http.Request) { admitted = true })).ServeHTTP(discard{}, stream)
			if !admitted {
				end()
			}
		}
	}()
}

func (a *access) serveMetadata(w http.ResponseWriter, r *http.Request) {
	if g := a.gate.Load(); g != nil {
		g.guard.Metadata().ServeHTTP(w, r)
	} else {
		http.NotFound(w, r)
	}
}

type discard struct{}

func (discard) Header() http.Header         { return http.Header{} }
func (discard) Write(p []byte) (int, error) { return len(p), nil }
func (discard) WriteHeader(int)             {}
