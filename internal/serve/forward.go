package serve

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"net/http"

	"github.com/mayfly/mayfly/gateway"
)

// forwarded holds those of a caller's headers that some upstream is to be sent.
type forwarded struct {
	header http.Header
	names  map[string][]string // by upstream
}

// String leaves out the values, since printing a context prints what it holds.
func (*forwarded) String() string { return "forwarded headers" }

type forwardedKey struct{}

// capture notes the named headers in ctx. They may be credentials, so the
// gateway keeps connections and cached results apart by their values.
func capture(ctx context.Context, header http.Header, names map[string][]string) context.Context {
	var kept http.Header
	for _, ofOne := range names {
		for _, name := range ofOne {
			if values := header[name]; values != nil {
				if kept == nil {
					kept = http.Header{}
				}
				kept[name] = values
			}
		}
	}
	if kept == nil {
		return ctx
	}
	f := &forwarded{kept, names}
	return gateway.WithCredentials(context.WithValue(ctx, forwardedKey{}, f), f.digest)
}

// digest stands for the headers that go to one upstream. It is "" if none do.
func (f *forwarded) digest(server string) string {
	var text []byte
	for _, name := range f.names[server] {
		if values := f.header[name]; values != nil {
			text = fmt.Appendf(text, "%q%q", name, values)
		}
	}
	if text == nil {
		return ""
	}
	sum := sha256.Sum256(text)
	return hex.EncodeToString(sum[:])
}

// A forwarder adds captured headers to one upstream's requests. A header that
// the config sets is never replaced.
type forwarder struct {
	server string
	next   http.RoundTripper
}

func (f *forwarder) RoundTrip(req *http.Request) (*http.Response, error) {
	if from, ok := req.Context().Value(forwardedKey{}).(*forwarded); ok {
		req = req.Clone(req.Context())
		for _, name := range from.names[f.server] {
			if values := from.header[name]; values != nil && req.Header[name] == nil {
				req.Header[name] = values
			}
		}
	}
	return f.next.RoundTrip(req)
}
