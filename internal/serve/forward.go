package serve

import (
	"context"
	"crypto/sha256"
	"fmt"
	"net/http"
	"slices"

	"github.com/mayfly/mayfly/mcp"
)

// forwarded holds those of a caller's headers that some upstream is to be sent.
type forwarded struct{ header http.Header }

// String leaves out the values, since printing a context prints what it holds.
func (*forwarded) String() string { return "forwarded headers" }

type forwardedKey struct{}

// capture notes the named headers in ctx. They may be credentials, so they
// become part of the caller's Grant, by which private cache entries are kept.
func capture(ctx context.Context, header http.Header, names []string) context.Context {
	if !slices.ContainsFunc(names, func(name string) bool { return header[name] != nil }) {
		return ctx
	}
	kept, caller := make(http.Header, len(names)), mcp.CallerFrom(ctx)
	grant := fmt.Appendf(nil, "%q", caller.Grant)
	for _, name := range names {
		if values := header[name]; values != nil {
			kept[name], grant = values, fmt.Appendf(grant, "%q%q", name, values)
		}
	}
	caller.Grant = fmt.Sprintf("%x", sha256.Sum256(grant))
	return context.WithValue(mcp.WithCaller(ctx, caller), forwardedKey{}, &forwarded{kept})
}

// A forwarder adds captured headers to one upstream's requests. A header that
// the config sets is never replaced.
type forwarder struct {
	names []string
	next  http.RoundTripper
}

func (f *forwarder) RoundTrip(req *http.Request) (*http.Response, error) {
	if from, ok := req.Context().Value(forwardedKey{}).(*forwarded); ok {
		req = req.Clone(req.Context())
		for _, name := range f.names {
			if values := from.header[name]; values != nil && req.Header[name] == nil {
				req.Header[name] = values
			}
		}
	}
	return f.next.RoundTrip(req)
}
