package client

import (
	"context"
	"errors"
	"time"

	"github.com/mayfly/mayfly/mcp"
)

// cancelPatience is how long a call whose context has ended spends on cancelling its task.
const cancelPatience = 3 * time.Second

// StartTool is the detached form of [Client.CallTool]. It returns as soon as
// the call has become a task, with the task's id for [Client.Wait]. That is the
// server's choice: if it answers at once, the id is empty and the result is set.
func (c *Client) StartTool(ctx context.Context, name string, arguments any) (taskID string, _ *mcp.CallToolResult, _ error) {
	raw, err := encodeArguments(arguments)
	if err != nil {
		return "", nil, err
	}
	res, err := c.Start(ctx, mcp.Request{Method: mcp.MethodCallTool, Name: name, Arguments: raw})
	if res.Type == mcp.ResultTask {
		taskID, err = taskIDOf(res)
		return taskID, nil, err
	}
	out, err := toolResult(res, err)
	return "", out, err
}

// Wait follows a task to its end, answering its questions, and returns the
// tool's result. The task may have been started by another process. It goes on
// running if ctx ends. Failures are a [*TaskError].
func (c *Client) Wait(ctx context.Context, taskID string) (*mcp.CallToolResult, error) {
	return toolResult(c.Follow(ctx, taskID))
}

// Follow is [Client.Wait] with the result undecoded.
func (c *Client) Follow(ctx context.Context, taskID string) (mcp.Result, error) {
	return c.follow(ctx, taskID, nil)
}

// Task returns where a task stands.
func (c *Client) Task(ctx context.Context, taskID string) (*mcp.Task, error) {
	return fetch[mcp.Task](ctx, c, mcp.Request{Method: mcp.MethodGetTask, Name: taskID})
}

// CancelTask asks the server to stop a task, which may finish all the same.
func (c *Client) CancelTask(ctx context.Context, taskID string) error {
	_, err := c.Do(ctx, mcp.Request{Method: mcp.MethodCancelTask, Name: taskID})
	return err
}

func taskIDOf(created mcp.Result) (string, error) {
	if id := created.Members.Text("taskId"); id != "" {
		return id, nil
	}
	return "", invalidResult(mcp.MethodCallTool, errors.New("the task has no id"))
}

// see follows the task that an ordinary call has become, and so cancels it with the call.
func (c *Client) see(ctx context.Context, created mcp.Result) (mcp.Result, error) {
	id, err := taskIDOf(created)
	if err != nil {
		return mcp.Result{}, err
	}
	res, err := c.follow(ctx, id, created.Members)
	if failure, ok := errors.AsType[*TaskError](err); ok && failure.Resumable && ctx.Err() != nil {
		ctx, stop := context.WithTimeout(context.WithoutCancel(ctx), cancelPatience)
		defer stop()
		failure.Resumable = c.CancelTask(ctx, id) != nil
	}
	return res, err
}
