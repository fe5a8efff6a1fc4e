package tasks

import (
	"cmp"
	"context"
	"maps"
	"time"

	"github.com/mayfly/mayfly/mcp"
)

// follow makes a round of next's own task: it delivers the answers, then polls
// until the task ends or has other questions.
func (j *job) follow(ctx context.Context, answers mcp.Object) (mcp.Result, error) {
	if answers != nil {
		if _, err := j.insist(ctx, mcp.MethodUpdateTask, mcp.Object{{Name: "inputResponses", Value: answers.Raw()}}); err != nil {
			return mcp.Result{}, err
		}
	}
	for {
		var task struct { // only what is needed, so that an odd timestamp does no harm
			Status         mcp.TaskStatus              `json:"status"`
			StatusMessage  string                      `json:"statusMessage"`
			PollIntervalMs float64                     `json:"pollIntervalMs"`
			InputRequests  map[string]mcp.InputRequest `json:"inputRequests"`
			Result         *mcp.Result                 `json:"result"`
			Error          *mcp.Error                  `json:"error"`
		}
		result, err := j.insist(ctx, mcp.MethodGetTask, nil)
		if err == nil {
			err = result.Decode(&task)
		}
		if err != nil {
			return mcp.Result{}, err
		}
		if task.Status.Ended() {
			j.followed = ""
			if task.Status == mcp.TaskCompleted && task.Result != nil {
				return *task.Result, nil
			}
			return mcp.Result{}, cmp.Or(task.Error, mcp.Errorf(mcp.CodeInternal, "the server's own task is %s, with no result", task.Status))
		}
		maps.DeleteFunc(task.InputRequests, func(key string, _ mcp.InputRequest) bool { return answers.Get(key) != nil })
		if len(task.InputRequests) > 0 {
			return mcp.NewResult(mcp.ResultInputRequired, mcp.InputRequired{InputRequests: task.InputRequests})
		}
		j.setNote(task.StatusMessage)
		wait := j.m.opts.PollInterval
		if task.PollIntervalMs > 0 {
			wait = time.Duration(min(max(task.PollIntervalMs, 50), 60_000)) * time.Millisecond
		}
		if !pause(ctx, wait) {
			return mcp.Result{}, ctx.Err()
		}
	}
}

// insist repeats a request about the followed task while next cannot be reached.
func (j *job) insist(ctx context.Context, method string, params mcp.Object) (mcp.Result, error) {
	for {
		result, err := j.next.ServeMCP(ctx, j.aboutFollowed(method, params))
		code := mcp.CodeOf(err)
		passing := code == mcp.CodeUnavailable || code == mcp.CodeOutcomeUnknown || code == mcp.CodeOverloaded
		if !passing || !pause(ctx, j.m.opts.PollInterval) {
			return result, err
		}
	}
}

func (j *job) aboutFollowed(method string, params mcp.Object) *mcp.Request {
	req := &mcp.Request{ID: j.req.ID, Method: method, Name: j.followed, Params: params, Meta: j.req.Meta, Source: j.req.Source}
	req.Meta.ProgressToken = ""
	return req
}

// unfollow cancels a followed task that nobody will ask for again.
func (j *job) unfollow() {
	if j.followed == "" {
		return
	}
	ctx, cancel := context.WithTimeout(j.values, lastWords)
	defer cancel()
	if _, err := j.next.ServeMCP(ctx, j.aboutFollowed(mcp.MethodCancelTask, nil)); err != nil {
		j.m.opts.Logger.WarnContext(ctx, "the server's own task was not cancelled", "task", j.id, "error", err)
	}
}
