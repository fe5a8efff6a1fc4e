// Package wire is JSON-RPC as MCP uses it, for both eras: the codec, the
// framing on pipes and HTTP replies, and the table of calls on a shared pipe.
package wire

import (
	"net/http"
	"strings"

	"github.com/mayfly/mayfly/internal/scan"
	"github.com/mayfly/mayfly/mcp"
)

// A Message is a request, a notification or a response. Its raw values are
// slices of the data that it was parsed from.
type Message struct {
	ID      mcp.ID
	Method  string     // "" in a response
	Meta    mcp.Object // the _meta of params or result
	Members mcp.Object // the rest of params or result
	Error   *mcp.Error

	prepared any
}

// IsResponse reports whether m answers a request.
func (m *Message) IsResponse() bool { return m.Method == "" }

// IsRequest reports whether m wants an answer.
func (m *Message) IsRequest() bool { return m.Method != "" && m.ID != "" }

// IsModern reports whether m states its protocol version, as only 2026-07-28 and later do.
func (m *Message) IsModern() bool { return m.Meta.Get(mcp.MetaProtocolVersion) != nil }

// Notification returns m as a notification.
func (m *Message) Notification() mcp.Notification {
	return mcp.Notification{Method: m.Method, Meta: m.Meta, Params: m.Members}
}

// Outcome returns what a response says.
func (m *Message) Outcome() (mcp.Result, error) {
	if m.Error != nil {
		return mcp.Result{}, m.Error
	}
	kind := m.Members.Get("resultType")
	if kind != nil && kind.Kind() != '"' {
		return mcp.Result{}, mcp.Errorf(mcp.CodeOutcomeUnknown, "the server's resultType is not a string")
	}
	return mcp.Result{Type: mcp.ResultType(scan.Text(kind)), Meta: m.Meta, Members: m.Members.Without("resultType")}, nil
}

// CheckModern returns the error for a request that is not one of [mcp.Version].
func (m *Message) CheckModern() error {
	version, isText := scan.Name(m.Meta.Get(mcp.MetaProtocolVersion))
	switch {
	case !isText:
		return malformed(`params._meta needs %q, such as %q`, mcp.MetaProtocolVersion, mcp.Version)
	case version != mcp.Version:
		return mcp.UnsupportedVersion(version)
	case m.Meta.Get(mcp.MetaClientCapabilities).Kind() != '{':
		return malformed(`params._meta needs the object %q, which may be empty`, mcp.MetaClientCapabilities)
	}
	return nil
}

// Removed reports whether a method is one that 2026-07-28 took away.
func Removed(method string) bool {
	switch method {
	case "initialize", "ping", "logging/setLevel", "resources/subscribe", "resources/unsubscribe",
		"tasks/list", "tasks/result", mcp.MethodElicit, mcp.MethodCreateMessage, mcp.MethodListRoots:
		return true
	}
	return strings.HasPrefix(method, "notifications/") // some servers would act on it in spite of its id
}

// IsListing reports whether a method only asks what a server has.
func IsListing(method string) bool {
	_, isList := mcp.ListOf(method)
	return isList || method == mcp.MethodDiscover
}

// Request returns m as a request. It checks the form of what m has, and leaves
// what a modern request must have to CheckModern.
func (m *Message) Request() (*mcp.Request, error) {
	req := &mcp.Request{ID: m.ID, Method: m.Method}
	if err := m.readParams(req); err != nil {
		return nil, err
	}
	if m.prepared != nil {
		req.SetPreparedArguments(m.prepared)
	}
	return req, m.readMeta(&req.Meta)
}

func (m *Message) readParams(req *mcp.Request) (err error) {
	if other, found := m.Members.Lookalike("name", "uri", "taskId", "arguments", "inputResponses",
		"requestState", "ref", "notifications", "_meta"); found {
		return malformed("params.%s differs only by case from a member that the protocol defines", other)
	}
	nameMember, mayAsk := mcp.NameMember(m.Method), mcp.MayAsk(m.Method)
	if nameMember == "" {
		req.Params = m.Members
		return nil
	}
	var named bool
	for _, member := range m.Members {
		kind := member.Value.Kind()
		switch {
		case member.Name == nameMember:
			req.Name, named = scan.Name(member.Value)
		case !mayAsk || (member.Name != "arguments" && member.Name != "inputResponses" && member.Name != "requestState"):
			req.Params = append(req.Params, member)
		case kind == 'n':
		case member.Name == "arguments" && kind == '{':
			req.Arguments = member.Value
		case member.Name == "inputResponses" && kind == '{':
			req.InputResponses, err = mcp.ParseObject(member.Value)
		case member.Name == "requestState" && kind == '"':
			req.RequestState = scan.Text(member.Value)
		case member.Name == "requestState":
			return malformed("params.requestState must be a string")
		default:
			return malformed("params.%s must be an object", member.Name)
		}
	}
	if !named {
		return malformed("%s needs params.%s, a string of valid Unicode", m.Method, nameMember)
	}
	return err
}

func (m *Message) readMeta(meta *mcp.RequestMeta) error {
	if other, found := m.Meta.Lookalike(mcp.MetaProtocolVersion, mcp.MetaClientCapabilities, mcp.MetaClientInfo,
		mcp.MetaLogLevel, mcp.MetaProgressToken); found {
		return malformed("_meta key %q differs only by case from one that the protocol defines", other)
	}
	for _, member := range m.Meta {
		valid := true
		switch member.Name {
		case mcp.MetaProtocolVersion:
			meta.ProtocolVersion = scan.Text(member.Value)
		case mcp.MetaClientCapabilities:
			meta.Capabilities, valid = knownCapabilities.decode(member.Value)
		case mcp.MetaClientInfo:
			meta.ClientInfo, valid = knownClients.decode(member.Value)
		case mcp.MetaLogLevel:
			meta.LogLevel = mcp.LogLevel(scan.Text(member.Value))
			valid = meta.LogLevel.Valid()
		case mcp.MetaProgressToken:
			meta.ProgressToken, valid = readID(member.Value)
		default:
			meta.Extra = append(meta.Extra, member)
		}
		if !valid && member.Value.Kind() != 'n' {
			return malformed("_meta has an invalid %q: %.100s", member.Name, member.Value)
		}
	}
	return nil
}

// malformed is an invalid-params error that HTTP answers with 400.
func malformed(format string, args ...any) *mcp.Error {
	err := mcp.Errorf(mcp.CodeInvalidParams, format, args...)
	err.Status = http.StatusBadRequest
	return err
}
