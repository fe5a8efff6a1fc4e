package cache

import (
	"crypto/sha256"

	"github.com/go-json-experiment/json"

	"github.com/mayfly/mayfly/internal/scan"
	"github.com/mayfly/mayfly/mcp"
)

// A key names one request to one Handler. With the zero owner it is public.
type key struct {
	handler uint64
	request [sha256.Size]byte
	owner   owner
}

// An owner is an authorization context. That of the anonymous caller is not zero.
type owner struct {
	private                bool
	issuer, subject, grant string
}

func ownerOf(c mcp.Caller) owner { return owner{true, c.Issuer, c.Subject, c.Grant} }

func (o owner) size() int { return len(o.issuer) + len(o.subject) + len(o.grant) }

func (k key) public() key {
	k.owner = owner{}
	return k
}

// digest covers all of a request that may affect its result. That includes
// _meta keys which we do not know, but not the trace context.
func digest(req *mcp.Request) ([sha256.Size]byte, error) {
	capabilities, err := json.Marshal(&req.Meta.Capabilities, scan.Stable)
	text := make([]byte, 0, 512)
	for _, s := range [...]string{req.Method, req.Name, req.Meta.ProtocolVersion} {
		text = scan.AppendQuote(text, s)
	}
	text = append(text, capabilities...)
	text = req.Params.AppendJSON(text)
	text = req.Meta.Extra.Without("traceparent", "tracestate", "baggage").AppendJSON(text)
	return sha256.Sum256(append(text, req.Arguments...)), err
}
