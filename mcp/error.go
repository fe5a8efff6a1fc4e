package mcp

import (
	"errors"
	"fmt"

	"github.com/go-json-experiment/json"

	"github.com/mayfly/mayfly/internal/scan"
)

// A Code is a JSON-RPC error code.
type Code int64

// The codes of JSON-RPC and MCP.
const (
	CodeParse              Code = -32700
	CodeInvalidRequest     Code = -32600
	CodeMethodNotFound     Code = -32601
	CodeInvalidParams      Code = -32602 // also an unknown tool, prompt, resource or task
	CodeInternal           Code = -32603
	CodeHeaderMismatch     Code = -32020
	CodeMissingCapability  Code = -32021
	CodeUnsupportedVersion Code = -32022
)

// Mayfly's own codes, outside the range that JSON-RPC reserves.
const (
	// CodeUnavailable means that the server could not be reached. The request did not run.
	CodeUnavailable Code = -31000
	// CodeOutcomeUnknown means that the request was sent and its answer was lost. It may have run.
	CodeOutcomeUnknown Code = -31001
	// CodeOverloaded means that a limit on load was reached. The request did not run.
	CodeOverloaded Code = -31002
	// CodeForbidden means that the caller may not make the request.
	CodeForbidden Code = -31003
)

// An Error is a JSON-RPC error. Only Code, Message and Data go on the wire.
type Error struct {
	Code    Code   `json:"code"`
	Message string `json:"message"`
	Data    Raw    `json:"data,omitzero"`

	// Peer is true if the other side of a connection sent this error, and
	// false if it arose in this process.
	Peer bool `json:"-"`
	// Cause is for logs and for errors.Is, and is never sent.
	Cause error `json:"-"`
	// Status, if set, replaces the HTTP status that Code implies, and Header
	// is added to that reply.
	Status int                 `json:"-"`
	Header map[string][]string `json:"-"`
}

// Errorf returns an Error whose message the client will see.
func Errorf(code Code, format string, args ...any) *Error {
	return &Error{Code: code, Message: fmt.Sprintf(format, args...)}
}

// Because sets e's Cause and returns e.
func (e *Error) Because(cause error) *Error {
	e.Cause = cause
	return e
}

// Error returns the message and, if there is one, the cause.
func (e *Error) Error() string {
	if e.Cause != nil {
		return e.Message + ": " + e.Cause.Error()
	}
	return e.Message
}

// Unwrap returns the cause.
func (e *Error) Unwrap() error { return e.Cause }

// AsError returns what a client is told about err, which must not be nil: the
// Error in its chain, or else an internal error that keeps err as its Cause.
func AsError(err error) *Error {
	if e, ok := errors.AsType[*Error](err); ok {
		return e
	}
	return &Error{Code: CodeInternal, Message: "internal error", Cause: err}
}

// CodeOf returns the code that err is sent with, or 0 for nil.
func CodeOf(err error) Code {
	if err == nil {
		return 0
	}
	return AsError(err).Code
}

// MethodNotFound is the error for a method that a Handler does not have.
func MethodNotFound(method string) *Error {
	return Errorf(CodeMethodNotFound, "method not found: %.200q", method)
}

// ResourceNotFound is the error for reading a resource that does not exist.
func ResourceNotFound(uri string) *Error {
	e := Errorf(CodeInvalidParams, "resource not found: %.200q", uri)
	e.Data = Object{{"uri", Quote(uri)}}.Raw()
	return e
}

// MissingCapability is the error for a request that cannot go on without
// capabilities that the client did not declare.
func MissingCapability(required ClientCapabilities) *Error {
	raw, err := json.Marshal(&required, scan.Stable)
	if err != nil {
		return AsError(err)
	}
	e := Errorf(CodeMissingCapability, "this request needs a client that declares the capabilities %s", raw)
	e.Data = Object{{"requiredCapabilities", raw}}.Raw()
	return e
}

// UnsupportedVersion is the error for a request in another revision than [Version].
func UnsupportedVersion(requested string) *Error {
	e := Errorf(CodeUnsupportedVersion, "protocol version %.40q is not supported; use %s", requested, Version)
	e.Data = Object{{"supported", Raw(`["` + Version + `"]`)}, {"requested", Quote(requested)}}.Raw()
	return e
}
