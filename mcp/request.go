package mcp

import (
	"crypto/sha256"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/mayfly/mayfly/internal/scan"
)

// An ID is a request id or progress token as it stood in the JSON: 7 or "a",
// quotes included. The empty ID is an absent one.
type ID string

// A Request is one self-contained request. Who sent it is in the context: see [CallerFrom].
type Request struct {
	// ID is the id that the client chose. It is not unique among clients, and
	// a dialled connection sends one of its own.
	ID     ID
	Method string
	// Name is the tool, prompt, resource URI or task id: see [NameMember].
	Name string
	// Arguments belong to a tool or prompt. They are an object, or nil.
	Arguments Raw
	// InputResponses and RequestState continue a call that was answered with
	// [InputRequired]. Only methods that [MayAsk] have them here.
	InputResponses Object
	RequestState   string
	// Params holds all other members of params.
	Params Object
	Meta   RequestMeta

	// ParamHeaders holds the Mcp-Param-* headers, undecoded, by the rest of
	// their names in lower case. It is nil if the client has no way to send
	// them; otherwise whoever knows the tool's schema checks them.
	ParamHeaders map[string]string
	// Source is equal, and not empty, for requests that are known to come from
	// one client program, as those on one stdio connection do.
	Source string
	// Sink takes notifications about this request; nil discards them. Send
	// them with [Request.Notify].
	Sink Sink

	prepared    any
	preparedFor Raw
}

// RequestMeta is a request's _meta. What its pointers and maps lead to is
// shared between requests: replace it, and never change it.
type RequestMeta struct {
	// ProtocolVersion is the revision that the client speaks. It is an older one
	// than [Version] when the request was translated from that revision.
	ProtocolVersion string
	// ClientInfo is self-reported and optional: never base access on it.
	ClientInfo   *Implementation
	Capabilities ClientCapabilities
	// LogLevel is the least severe level that the client wants; "" for none.
	LogLevel LogLevel
	// ProgressToken is set when the client wants progress.
	ProgressToken ID
	// Extra holds all other keys, such as traceparent.
	Extra Object
}

// A Sink delivers notifications. Send may be called concurrently and may
// block while the client is slow.
type Sink interface {
	Send(n Notification) error
}

// SinkFunc makes a Sink of a function.
type SinkFunc func(n Notification) error

// Send calls f.
func (f SinkFunc) Send(n Notification) error { return f(n) }

// Notify sends a notification about r. It fills in the progress token or the
// subscription id, and drops progress and log messages that were not asked for.
func (r *Request) Notify(n Notification) error {
	switch {
	case r.Sink == nil:
		return nil
	case n.Method == NotifyProgress:
		if r.Meta.ProgressToken == "" || r.Method == MethodListen {
			return nil
		}
		n.Params = n.Params.With(MetaProgressToken, Raw(r.Meta.ProgressToken))
	case n.Method == NotifyLog:
		if !r.Meta.LogLevel.Admits(LogLevel(n.Params.Text("level"))) || r.Method == MethodListen {
			return nil
		}
	case r.Method == MethodListen && r.ID != "":
		n.Meta = n.Meta.With(MetaSubscriptionID, Raw(r.ID))
	}
	return r.Sink.Send(n)
}

// IsRetry reports whether r continues a call that asked for input.
func (r *Request) IsRetry() bool { return r.RequestState != "" || r.InputResponses != nil }

// DecodeParams unmarshals Params into v, and reports a failure as [CodeInvalidParams].
func (r *Request) DecodeParams(v any) error {
	if err := r.Params.Decode(v); err != nil {
		return Errorf(CodeInvalidParams, "invalid params for %s: %.200s", r.Method, err)
	}
	return nil
}

// Digest identifies the call: its method, name and arguments, however the
// client orders, spaces and escapes them from one round to the next.
func (r *Request) Digest() [sha256.Size]byte {
	call := scan.AppendQuote(scan.AppendQuote(make([]byte, 0, 256), r.Method), r.Name)
	if r.Arguments == nil {
		return sha256.Sum256(append(call, "{}"...))
	}
	canonical, err := jsontext.AppendFormat(call, r.Arguments, scan.Lenient,
		jsontext.PreserveRawStrings(false), jsontext.ReorderRawObjects(true), jsontext.CanonicalizeRawFloats(true))
	if err != nil {
		canonical = append(call, r.Arguments...)
	}
	return sha256.Sum256(canonical)
}

// SetPreparedArguments records what an [ArgumentDecoder] made of Arguments.
// It is for transports.
func (r *Request) SetPreparedArguments(v any) { r.prepared, r.preparedFor = v, r.Arguments }

// PreparedArguments returns what the Handler's [ArgumentDecoder] made of
// Arguments, or nil if none ran or Arguments has been replaced since. A retry
// has none, as it may be a copy of a request whose value was used.
func (r *Request) PreparedArguments() any {
	if r.IsRetry() || len(r.Arguments) == 0 || len(r.Arguments) != len(r.preparedFor) || &r.Arguments[0] != &r.preparedFor[0] {
		return nil
	}
	return r.prepared
}
