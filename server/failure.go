package server

import (
	"errors"
	"strings"

	"github.com/mayfly/mayfly/mcp"
)

// ownError returns the protocol error that a function meant to give. What it
// got from calling something else is not one: "did not run" or "unknown tool"
// would be untrue of this request.
func ownError(err error) (*mcp.Error, bool) {
	e, ok := errors.AsType[*mcp.Error](err)
	if !ok || e.Peer {
		return nil, false
	}
	return e, e.Code != mcp.CodeUnavailable && e.Code != mcp.CodeOutcomeUnknown && e.Code != mcp.CodeOverloaded
}

// toolFailure reports a tool's error to the model.
func toolFailure(c *call, err error) (mcp.Result, error) {
	if e, ok := ownError(err); ok {
		return mcp.Result{}, e
	}
	if stopped := c.Err(); stopped != nil && errors.Is(err, stopped) {
		return mcp.Result{}, stopped
	}
	full := err.Error()
	text := withoutCauses(full, err)
	if text != full {
		c.server.opts.Logger.WarnContext(c.Context, "tool failed", "name", c.req.Name, "error", full)
	}
	return c.result(
		mcp.Member{Name: "content", Value: textContent(text, 0)},
		mcp.Member{Name: "isError", Value: mcp.Raw("true")},
	), nil
}

// withoutCauses takes the Cause of every mcp.Error in err's tree out of text.
func withoutCauses(text string, err error) string {
	switch e := err.(type) { //nolint:errorlint // this is the walk over the tree
	case *mcp.Error:
		if e.Cause == nil {
			return text
		}
		if !strings.Contains(text, e.Error()) && strings.Contains(text, e.Cause.Error()) {
			return e.Message // a wrapper has reworded it
		}
		return strings.ReplaceAll(text, e.Error(), e.Message)
	case interface{ Unwrap() error }:
		return withoutCauses(text, e.Unwrap())
	case interface{ Unwrap() []error }:
		for _, inner := range e.Unwrap() {
			text = withoutCauses(text, inner)
		}
	}
	return text
}

// requestFailure reports the error of a function that has no tool errors.
func requestFailure(err error) error {
	if e, ok := ownError(err); ok {
		return e
	}
	if errors.Is(err, ErrDeclined) {
		return mcp.Errorf(mcp.CodeInvalidParams, "%s", ErrDeclined)
	}
	return mcp.Errorf(mcp.CodeInternal, "internal error").Because(err)
}
