package cluster

import (
	"encoding/binary"
	"errors"

	"github.com/mayfly/mayfly/internal/wire"
	"github.com/mayfly/mayfly/mcp"
)

// A forwarded request or reply is what JSON-RPC has no place for, as fields
// that begin with their length, and then the JSON-RPC message. Fields that a
// later version adds go at the end of the first part, where this one skips them.

var errGarbled = errors.New("a message between replicas is garbled")

func appendText(dst []byte, text string) []byte {
	return append(binary.AppendUvarint(dst, uint64(len(text))), text...)
}

func appendTexts(dst []byte, texts []string) []byte {
	dst = binary.AppendUvarint(dst, uint64(len(texts)))
	for _, text := range texts {
		dst = appendText(dst, text)
	}
	return dst
}

func appendFlag(dst []byte, flag bool) []byte {
	if flag {
		return append(dst, 1)
	}
	return append(dst, 0)
}

func appendFields(dst, fields []byte) []byte {
	return append(binary.AppendUvarint(dst, uint64(len(fields))), fields...)
}

// A reader takes fields off data. Once it has failed it returns zero values.
type reader struct {
	data   []byte
	failed bool
}

func (r *reader) take(n uint64) []byte {
	if n > uint64(len(r.data)) {
		r.data, r.failed = nil, true
		return nil
	}
	taken := r.data[:n:n]
	r.data = r.data[n:]
	return taken
}

func (r *reader) number() uint64 {
	n, size := binary.Uvarint(r.data)
	if size <= 0 {
		r.data, r.failed = nil, true
		return 0
	}
	r.data = r.data[size:]
	return n
}

func (r *reader) flag() bool    { return r.number() != 0 }
func (r *reader) bytes() []byte { return r.take(r.number()) }
func (r *reader) text() string  { return string(r.bytes()) }

func (r *reader) texts() (texts []string) {
	for n := r.number(); n > 0 && !r.failed; n-- {
		texts = append(texts, r.text())
	}
	return texts
}

func appendRequest(dst []byte, key string, caller mcp.Caller, req *mcp.Request) ([]byte, error) {
	fields := make([]byte, 0, 512)
	for _, text := range [...]string{key, req.Source, req.Meta.ProtocolVersion, caller.Issuer, caller.Subject, caller.Grant} {
		fields = appendText(fields, text)
	}
	fields = appendTexts(appendTexts(fields, caller.Scopes), caller.Groups)
	fields = appendFlag(appendFlag(fields, req.Sink != nil), req.ParamHeaders != nil)
	fields = binary.AppendUvarint(fields, uint64(len(req.ParamHeaders)))
	for name, value := range req.ParamHeaders {
		fields = appendText(appendText(fields, name), value)
	}
	return wire.AppendRequest(appendFields(dst, fields), req)
}

func decodeRequest(data []byte, sink mcp.Sink) (key string, caller mcp.Caller, req *mcp.Request, err error) {
	whole := reader{data: data}
	r := reader{data: whole.bytes()}
	m, err := wire.Parser{}.Parse(whole.data)
	if err == nil {
		req, err = m.Request()
	}
	if err != nil {
		return "", caller, nil, err
	}
	key, req.Source, req.Meta.ProtocolVersion = r.text(), r.text(), r.text()
	caller = mcp.Caller{Issuer: r.text(), Subject: r.text(), Grant: r.text(), Scopes: r.texts(), Groups: r.texts()}
	if r.flag() {
		req.Sink = sink
	}
	hasHeaders, headers := r.flag(), r.number()
	if hasHeaders {
		req.ParamHeaders = map[string]string{}
	}
	for ; hasHeaders && headers > 0 && !r.failed; headers-- {
		name := r.text()
		req.ParamHeaders[name] = r.text()
	}
	if r.failed {
		return "", mcp.Caller{}, nil, errGarbled
	}
	return key, caller, req, nil
}

func appendReply(dst []byte, result mcp.Result, err error) []byte {
	var fields []byte
	if err != nil {
		e, cause := mcp.AsError(err), ""
		if e.Cause != nil {
			cause = e.Cause.Error()
		}
		fields = binary.AppendUvarint(appendText(appendFlag(nil, e.Peer), cause), uint64(e.Status))
		fields = binary.AppendUvarint(fields, uint64(len(e.Header)))
		for name, values := range e.Header {
			fields = appendTexts(appendText(fields, name), values)
		}
	}
	return wire.AppendResponse(appendFields(dst, fields), "0", result, err)
}

func decodeReply(data []byte) (mcp.Result, error) {
	whole := reader{data: data}
	r := reader{data: whole.bytes()}
	m, err := wire.Parser{}.Parse(whole.data)
	if err != nil {
		return mcp.Result{}, mcp.Errorf(mcp.CodeOutcomeUnknown, "%v", errGarbled).Because(err)
	}
	if e := m.Error; e != nil {
		e.Peer = r.flag()
		if cause := r.text(); cause != "" {
			e.Cause = errors.New(cause)
		}
		e.Status = int(r.number())
		for headers := r.number(); headers > 0 && !r.failed; headers-- {
			if e.Header == nil {
				e.Header = map[string][]string{}
			}
			name := r.text()
			e.Header[name] = r.texts()
		}
	}
	return m.Outcome()
}
