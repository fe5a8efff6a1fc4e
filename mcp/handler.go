// Package mcp is the vocabulary of the Model Context Protocol, revision
// 2026-07-28: the [Handler] interface and the messages that cross it.
//
// A server, a connection to someone else's server and the gateway are all
// Handlers. [Request], [Result] and [Notification] keep payloads as raw JSON,
// so whatever passes through a Handler arrives as it was sent. The typed
// messages, such as [Tool] and [CallToolResult], are decoded from them on demand.
package mcp

import (
	"context"

	"github.com/go-json-experiment/json/jsontext"
)

// Version is the protocol revision that Handlers speak.
const Version = "2026-07-28"

// A Handler answers requests. ServeMCP is called concurrently, runs on the
// request's goroutine and should return soon after ctx ends. It must not
// change req (copy the struct instead), nor notify after it has returned.
//
// An [*Error] reaches the client as it is. Any other error is logged, and the
// client learns only that there was an internal error.
type Handler interface {
	ServeMCP(ctx context.Context, req *Request) (Result, error)
}

// HandlerFunc makes a Handler of a function.
type HandlerFunc func(ctx context.Context, req *Request) (Result, error)

// ServeMCP calls f.
func (f HandlerFunc) ServeMCP(ctx context.Context, req *Request) (Result, error) {
	return f(ctx, req)
}

// A Preparer is a Handler that can decode a tool's arguments while the
// transport parses the message, so that large ones are scanned only once.
// It changes speed, never behaviour. Middleware may pass it on.
type Preparer interface {
	// PrepareArguments returns the decoder for a tool, or nil if it has none.
	PrepareArguments(tool string) ArgumentDecoder
}

// An ArgumentDecoder reads one value, for [Request.PreparedArguments] to return.
// It runs before the request is checked, so it must have no effects, and must
// fail rather than follow unbounded nesting. After a failure the transport
// parses the message again without it.
type ArgumentDecoder func(dec *jsontext.Decoder) (any, error)
