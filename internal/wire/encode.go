package wire

import (
	"slices"
	"strconv"
	"sync"

	"github.com/go-json-experiment/json"

	"github.com/mayfly/mayfly/internal/scan"
	"github.com/mayfly/mayfly/mcp"
)

// envelopeRoom is about what a message takes beside its payload.
const envelopeRoom = 384

func appendHead(dst []byte, id mcp.ID, payload int) []byte {
	dst = append(slices.Grow(dst, payload+envelopeRoom), `{"jsonrpc":"2.0"`...)
	if id != "" {
		dst = append(append(dst, `,"id":`...), id...)
	}
	return dst
}

// appendKey starts a member of the unclosed object that dst ends in. The name needs no escaping.
func appendKey(dst []byte, name string) []byte {
	if dst[len(dst)-1] != '{' {
		dst = append(dst, ',')
	}
	return append(append(append(dst, '"'), name...), '"', ':')
}

// AppendRequest appends req as a modern request under its own ID and progress token.
func AppendRequest(dst []byte, req *mcp.Request) ([]byte, error) {
	dst = appendHead(dst, req.ID, len(req.Arguments)+req.Params.Size()+req.InputResponses.Size()+len(req.RequestState))
	dst = scan.AppendQuote(append(dst, `,"method":`...), req.Method)
	dst = append(dst, `,"params":{`...)
	if member := mcp.NameMember(req.Method); member != "" {
		dst = scan.AppendQuote(appendKey(dst, member), req.Name)
	}
	if req.Arguments != nil {
		dst = append(appendKey(dst, "arguments"), req.Arguments...)
	}
	if req.InputResponses != nil {
		dst = req.InputResponses.AppendJSON(appendKey(dst, "inputResponses"))
	}
	if req.RequestState != "" {
		dst = scan.AppendQuote(appendKey(dst, "requestState"), req.RequestState)
	}
	dst, err := appendMeta(appendKey(req.Params.AppendMembers(dst), "_meta"), &req.Meta)
	return append(dst, "}}"...), err
}

func appendMeta(dst []byte, meta *mcp.RequestMeta) ([]byte, error) {
	dst = append(dst, `{"`+mcp.MetaProtocolVersion+`":"`+mcp.Version+`"`...)
	dst, err := appendValue(appendKey(dst, mcp.MetaClientCapabilities), new(meta.Capabilities)) // a copy, or the whole request would move to the heap
	if err == nil && meta.ClientInfo != nil {
		dst, err = appendValue(appendKey(dst, mcp.MetaClientInfo), meta.ClientInfo)
	}
	if err != nil {
		return dst, err
	}
	if meta.LogLevel != "" {
		dst = scan.AppendQuote(appendKey(dst, mcp.MetaLogLevel), string(meta.LogLevel))
	}
	if meta.ProgressToken != "" {
		dst = append(appendKey(dst, mcp.MetaProgressToken), meta.ProgressToken...)
	}
	return append(meta.Extra.AppendMembers(dst), '}'), nil
}

func appendValue[T any](dst []byte, v *T) ([]byte, error) {
	data, err := json.Marshal(v, scan.Lenient)
	return append(dst, data...), err
}

// AppendResponse appends the modern response to a request: err if it is not nil, or else res.
func AppendResponse(dst []byte, id mcp.ID, res mcp.Result, err error) []byte {
	if err != nil {
		return Message{ID: id, Error: ModernError(mcp.AsError(err))}.Append(dst)
	}
	dst = appendHead(dst, id, res.Members.Size()+res.Meta.Size())
	return append(res.AppendJSON(append(dst, `,"result":`...)), '}')
}

// ModernError returns e, or an internal error with its words if 2026-07-28
// forbids its code: the old one for a missing resource, and reserved ones that it does not define.
func ModernError(e *mcp.Error) *mcp.Error {
	if e.Code == -32002 || e.Code < mcp.CodeUnsupportedVersion && e.Code >= -32099 {
		e = new(*e)
		e.Code = mcp.CodeInternal
	}
	return e
}

// AppendNotification appends n.
func AppendNotification(dst []byte, n mcp.Notification) []byte {
	return Message{Method: n.Method, Meta: n.Meta, Members: n.Params}.Append(dst)
}

// Append appends m with nothing added to it.
func (m Message) Append(dst []byte) []byte {
	dst = appendHead(dst, m.ID, m.Members.Size()+m.Meta.Size())
	body := mcp.Notification{Meta: m.Meta, Params: m.Members}
	switch {
	case m.Error != nil:
		dst = strconv.AppendInt(append(dst, `,"error":{"code":`...), int64(m.Error.Code), 10)
		dst = scan.AppendQuote(append(dst, `,"message":`...), m.Error.Message)
		if len(m.Error.Data) > 0 {
			dst = append(append(dst, `,"data":`...), m.Error.Data...)
		}
		dst = append(dst, '}')
	case m.IsResponse():
		dst = body.AppendParams(append(dst, `,"result":`...))
	default:
		dst = scan.AppendQuote(append(dst, `,"method":`...), m.Method)
		if len(m.Meta)+len(m.Members) > 0 {
			dst = body.AppendParams(append(dst, `,"params":`...))
		}
	}
	return append(dst, '}')
}

// Cancelled returns the notification that withdraws a request.
func Cancelled(id mcp.ID) Message {
	return Message{Method: mcp.NotifyCancelled, Members: mcp.Object{{Name: "requestId", Value: mcp.Raw(id)}}}
}

// CancelledID returns the request that m withdraws, or "" if m is something else.
func (m *Message) CancelledID() mcp.ID {
	if m.Method != mcp.NotifyCancelled {
		return ""
	}
	return mcp.ID(m.Members.Get("requestId"))
}

// A Buffer is scratch space for encoding one message.
type Buffer struct{ Bytes []byte }

var buffers = sync.Pool{New: func() any { return new(Buffer) }}

// NewBuffer returns an empty Buffer, to be given back with Release.
func NewBuffer() *Buffer { return buffers.Get().(*Buffer) }

// Release ends the use of b and its bytes.
func (b *Buffer) Release() {
	if cap(b.Bytes) <= maxKeptBuffer {
		b.Bytes = b.Bytes[:0]
		buffers.Put(b)
	}
}

const maxKeptBuffer = 2 << 20
