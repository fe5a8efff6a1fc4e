package serve

import (
	"context"
	"io"
	"net/http"
	"strings"
	"sync/atomic"

	"github.com/mayfly/mayfly/auth"
	"github.com/mayfly/mayfly/gateway"
	"github.com/mayfly/mayfly/internal/wire"
	"github.com/mayfly/mayfly/mcp"
	"github.com/mayfly/mayfly/telemetry"
	"github.com/mayfly/mayfly/transport"
)

const endpointPath = "/mcp"

// routes is the public port's handler.
type routes struct {
	*service
	mcp      *transport.HTTP
	denials  mcp.Handler
	refusals *refusals

	started, draining atomic.Bool
}

// inbound is what a config says about the headers of requests.
type inbound struct {
	forward map[string][]string // that an upstream is to be sent, by its name
	via     []string            // that mark a request as this deployment's own
}

func newRoutes(s *service) (_ *routes, err error) {
	rt := &routes{service: s, denials: asCalls(telemetry.Server(mcp.HandlerFunc(refuse), s.observe)), refusals: newRefusals(s.observe)}
	rt.mcp, err = transport.NewHTTP(asCalls(s.handler), &transport.HTTPOptions{
		PublicURL: s.settings.PublicURL, AllowedHosts: s.settings.AllowedHosts, AllowedOrigins: s.settings.AllowedOrigins,
		Authenticate: func(next http.Handler) http.Handler {
			s.access.next = rt.address(next)
			return &s.access
		},
		Admit: rt.admit, Keys: s.state.keys, Bus: s.state.bus,
		KeepAlive: s.settings.KeepAlive, Limits: s.settings.transportLimits(), Logger: s.log.Logger,
	})
	return rt, err
}

func (rt *routes) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	switch path := r.URL.Path; {
	case path == endpointPath, strings.HasPrefix(path, endpointPath+"/"):
		rt.refusals.watch(w, r, rt.serveEndpoint)
	case path == "/healthz":
		probe(w, true)
	case path == "/readyz":
		probe(w, rt.started.Load() && !rt.draining.Load())
	case path == auth.MetadataPath, strings.HasPrefix(path, auth.MetadataPath+"/"):
		rt.access.serveMetadata(w, r)
	default:
		rt.refusals.watch(w, r, notFound)
	}
}

func (rt *routes) serveEndpoint(w http.ResponseWriter, r *http.Request) {
	if cameBack(r.Header, rt.inbound.Load().via) {
		refuseWith(w, http.StatusMisdirectedRequest, "this request came from this very gateway: an upstream's URL leads back to it")
		return
	}
	rt.mcp.ServeHTTP(w, r)
}

func notFound(w http.ResponseWriter, _ *http.Request) {
	http.Error(w, "not found; the MCP endpoint is "+endpointPath, http.StatusNotFound)
}

func probe(w http.ResponseWriter, ok bool) {
	w.Header().Set("Cache-Control", "no-store")
	if !ok {
		http.Error(w, "not ready", http.StatusServiceUnavailable)
		return
	}
	_, _ = io.WriteString(w, "ok\n")
}

// address notes what a request's path and headers say. It runs after
// authentication, so that a stranger cannot learn which servers there are.
func (rt *routes) address(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		ctx := capture(r.Context(), r.Header, rt.inbound.Load().forward)
		if name := strings.Trim(r.URL.Path[len(endpointPath):], "/"); name != "" {
			if rt.Target.Config == "" || !rt.gateway.Has(name) {
				refuseWith(w, http.StatusNotFound, "there is no server %.100q", name)
				return
			}
			ctx = gateway.WithServer(ctx, name)
		}
		if ctx != r.Context() {
			r = r.WithContext(ctx)
		}
		next.ServeHTTP(w, r)
	})
}

func refuseWith(w http.ResponseWriter, status int, format string, args ...any) {
	err := mcp.Errorf(mcp.CodeInvalidRequest, format, args...)
	err.Status = status
	wire.Refuse(w, "", err)
}

// admit refuses a request from its headers, and records that like any other call.
func (rt *routes) admit(r *http.Request, method, name string) error {
	err := rt.gateway.Admit(r.Context(), method, name)
	if err != nil {
		_, _ = rt.denials.ServeMCP(context.WithValue(r.Context(), refusalKey{}, err), &mcp.Request{Method: method, Name: name})
	}
	return err
}

type refusalKey struct{}

func refuse(ctx context.Context, _ *mcp.Request) (mcp.Result, error) {
	err, _ := ctx.Value(refusalKey{}).(error)
	return mcp.Result{}, err
}
