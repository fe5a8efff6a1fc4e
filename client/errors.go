package client

import (
	"errors"
	"fmt"

	"github.com/mayfly/mayfly/mcp"
)

// Errors to test for with [errors.Is]. A server's own errors, and those of a
// connection, are an [*mcp.Error].
var (
	// ErrInvalidResult reports an answer that breaks the protocol or the tool's output schema.
	ErrInvalidResult = errors.New("invalid result")
	// ErrTooManyRounds reports a call that was sent back for input more often than [Options.MaxRounds].
	ErrTooManyRounds = errors.New("the server keeps asking for input")
	// ErrTaskCancelled reports a task that ended as cancelled.
	ErrTaskCancelled = errors.New("it was cancelled")
	// ErrNoSuchTool reports a tool that the server does not list.
	ErrNoSuchTool = errors.New("the server lists no such tool")
	// ErrNothingToHear reports a server that agreed to no part of a [Client.Listen] filter.
	ErrNothingToHear = errors.New("the server announces none of the changes that were asked for")
)

// A ToolError is a tool's own report of failure, as [Call] returns it.
type ToolError struct {
	Tool   string
	Result *mcp.CallToolResult
}

func (e *ToolError) Error() string { return fmt.Sprintf("tool %q failed: %s", e.Tool, e.Result.Text()) }

// A TaskError says why a task gave no result.
type TaskError struct {
	ID string
	// Resumable is true if the task may still be running, so that [Client.Wait] can pick it up.
	Resumable bool
	Err       error
}

func (e *TaskError) Error() string { return fmt.Sprintf("task %.200q: %v", e.ID, e.Err) }

// Unwrap returns the cause.
func (e *TaskError) Unwrap() error { return e.Err }

func invalidResult(method string, cause error) error {
	return fmt.Errorf("%w of %s: %w", ErrInvalidResult, method, cause)
}

func unexpectedType(method string, kind mcp.ResultType) error {
	return invalidResult(method, fmt.Errorf("unexpected resultType %.100q", kind))
}
