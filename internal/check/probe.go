package check

import (
	"context"
	"fmt"
	"net/http"
	"strconv"
	"time"

	"github.com/mayfly/mayfly/internal/headers"
	"github.com/mayfly/mayfly/internal/host"
	"github.com/mayfly/mayfly/internal/wire"
	"github.com/mayfly/mayfly/mcp"
)

const (
	messageLimit = 32 << 20
	// maxHeard bounds the messages that are kept beside answers.
	maxHeard = 10_000
	// absent names what no server has.
	absent = "mayfly-check-absent"
)

// A probe is a request, which a rule may spoil before it is sent.
type probe struct {
	wire.Message
	header http.Header
	body   string        // sent instead of the message, if set
	first  bool          // wait only for the first message, as of a stream
	wait   time.Duration // 0 for the usual time
}

func self() mcp.Raw {
	return mcp.Object{{Name: "name", Value: mcp.Quote("mayfly-check")}, {Name: "version", Value: mcp.Quote(host.Version())}}.Raw()
}

// request returns a correct request of this revision.
func request(method string, params ...mcp.Member) probe {
	p := probe{header: http.Header{headers.Version: {mcp.Version}, headers.Method: {method}}}
	p.Method, p.Members = method, params
	p.Meta = mcp.Object{
		text(mcp.MetaProtocolVersion, mcp.Version),
		{Name: mcp.MetaClientCapabilities, Value: mcp.Raw(`{}`)},
		{Name: mcp.MetaClientInfo, Value: self()},
	}
	if member := mcp.NameMember(method); member != "" {
		p.header.Set(headers.Name, headers.Encode(p.Members.Text(member)))
	}
	return p
}

// greeting returns the request with which a legacy client begins.
func greeting() probe {
	p := probe{header: http.Header{}}
	p.Method = "initialize"
	p.Members = mcp.Object{text("protocolVersion", "2025-11-25"), {Name: "capabilities", Value: mcp.Raw(`{}`)}, {Name: "clientInfo", Value: self()}}
	return p
}

func text(name, value string) mcp.Member { return mcp.Member{Name: name, Value: mcp.Quote(value)} }

// withHeader sets a header, or removes it if value is "".
func (p probe) withHeader(name, value string) probe {
	if p.header = p.header.Clone(); value == "" {
		p.header.Del(name)
	} else {
		p.header.Set(name, value)
	}
	return p
}

// withMeta sets a key of _meta, or removes it if value is nil.
func (p probe) withMeta(key string, value mcp.Raw) probe {
	p.Meta = p.Meta.With(key, value)
	return p
}

func (p probe) encode() []byte {
	if p.body != "" {
		return []byte(p.body)
	}
	return p.Append(nil)
}

// An exchange is a probe and all that came of it.
type exchange struct {
	probe     probe
	status    int // 0 on stdio
	header    http.Header
	before    []wire.Message // what the server sent ahead of its answer
	answer    *wire.Message  // nil if there was none
	malformed string         // what came instead of a message
	err       error          // why nothing came
}

// result returns the members of the result, and whether there was one.
func (x *exchange) result() (mcp.Object, bool) {
	if x.answer == nil || x.answer.Error != nil {
		return nil, false
	}
	return x.answer.Members, true
}

func (x *exchange) succeeded() bool {
	_, ok := x.result()
	return ok
}

// code returns the code of the error that was the answer, or 0.
func (x *exchange) code() mcp.Code {
	if x.answer == nil || x.answer.Error == nil {
		return 0
	}
	return x.answer.Error.Code
}

// refused reports whether the answer is an error with a code and, on HTTP, a status.
func (x *exchange) refused(status int, code mcp.Code) bool {
	return x.code() == code && (x.status == 0 || x.status == status)
}

// String completes the sentence "the request got ...".
func (x *exchange) String() string {
	var got string
	switch {
	case x.succeeded():
		got = "a result"
	case x.answer != nil:
		got = fmt.Sprintf("error %d %.120q", x.code(), x.answer.Error.Message)
	case x.malformed != "":
		got = x.malformed
	case x.err != nil:
		got = fmt.Sprintf("no answer (%.200v)", x.err)
	default:
		got = "no answer"
	}
	if x.status != 0 {
		return "HTTP " + strconv.Itoa(x.status) + " with " + got
	}
	return got
}

// hear takes one message from the server, and reports whether it ends the exchange.
func (x *exchange) hear(m wire.Message) (done bool) {
	if m.IsResponse() {
		x.answer = &m
		return true
	}
	if len(x.before) < maxHeard {
		x.before = append(x.before, m)
	}
	return x.probe.first && m.Method != mcp.NotifyLog
}

func parse(data []byte) (m wire.Message, malformed string) {
	m, err := wire.Parser{}.Parse(data)
	if err != nil {
		return m, fmt.Sprintf("%.100q, which is not JSON-RPC (%.100v)", data, err)
	}
	return m, ""
}

// A line is one connection to a server, on which probes go one at a time.
type line interface {
	send(ctx context.Context, p probe) *exchange
	close()
}
