package auth

import (
	"context"
	"maps"
	"net/http"
	"slices"
	"strings"

	"github.com/mayfly/mayfly/internal/bearer"
	"github.com/mayfly/mayfly/mcp"
)

// ToolScopes returns a Handler that lets a tool be called only by a caller
// who holds all the scopes listed under its name. The tool stays in lists, so
// that a client can try it, be challenged and ask its user for more.
func ToolScopes(next mcp.Handler, scopes map[string][]string) mcp.Handler {
	scopes = maps.Clone(scopes)
	return wrap(next, func(ctx context.Context, req *mcp.Request) (mcp.Result, error) {
		if req.Method == mcp.MethodCallTool {
			if err := Require(ctx, scopes[req.Name]...); err != nil {
				return mcp.Result{}, err
			}
		}
		return next.ServeMCP(ctx, req)
	})
}

// Require returns nil if the caller holds all of scopes, and otherwise [InsufficientScope].
func Require(ctx context.Context, scopes ...string) error {
	if len(scopes) == 0 || holdsAll(mcp.CallerFrom(ctx), scopes) {
		return nil
	}
	return InsufficientScope(ctx, scopes...)
}

// InsufficientScope returns the error for a request that needs scopes: over
// HTTP, a 403 with the challenge on which a client signs in again for them.
// Name all that the request needs, not only those that are missing.
func InsufficientScope(ctx context.Context, scopes ...string) *mcp.Error {
	no := refusal{http.StatusForbidden, insufficientScope, "the token lacks a scope that this request needs"}
	err := mcp.Errorf(mcp.CodeForbidden, "this request needs the scopes %q", strings.Join(scopes, " "))
	err.Status = no.status
	err.Header = http.Header{"Www-Authenticate": {no.challenge(bearer.From(ctx).Resource, scopes)}}
	return err
}

func holdsAll(c mcp.Caller, scopes []string) bool {
	return !slices.ContainsFunc(scopes, func(s string) bool { return !slices.Contains(c.Scopes, s) })
}

// union returns a, then what else b has.
func union(a, b []string) []string {
	all := slices.Clip(a)
	for _, s := range b {
		if !slices.Contains(all, s) {
			all = append(all, s)
		}
	}
	return slices.Clip(all)
}

// withImplied returns scopes and all that follow from them.
func withImplied(scopes []string, implied map[string][]string) []string {
	for i := 0; i < len(scopes); i++ {
		scopes = union(scopes, implied[scopes[i]])
	}
	return scopes
}

// qualifiers returns the names of this server that its advertised scopes begin
// with. Entra is asked for "api://ID/read", and writes only "read" in the token.
func qualifiers(o *Options, s site) (found []string) {
	for _, scope := range union(o.Scopes, o.RequiredScopes) {
		name := scope[:max(strings.LastIndexByte(scope, '/'), 0)]
		if s.covers(name, name) || strings.HasPrefix(name, "api://") || slices.Contains(o.Audiences, name) {
			found = union(found, []string{name})
		}
	}
	return found
}

// wrap returns serve as a Handler that is a Preparer if next is one.
func wrap(next mcp.Handler, serve mcp.HandlerFunc) mcp.Handler {
	if p, ok := next.(mcp.Preparer); ok {
		return &struct {
			mcp.Handler
			mcp.Preparer
		}{serve, p}
	}
	return serve
}
