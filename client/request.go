package client

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/mayfly/mayfly/mcp"
)

// reissues is how often a request whose answer was lost is sent again.
const reissues = 2

// Do makes any request, an extension's too, and returns its final result
// undecoded. It fills in the version, capabilities and identity, answers
// questions, and follows a task to its end, cancelling it if ctx ends first.
// req.Sink, if set, gets the request's notifications as well as the callbacks.
func (c *Client) Do(ctx context.Context, req mcp.Request) (mcp.Result, error) {
	res, err := c.Start(ctx, req)
	if err != nil {
		return res, err
	}
	if res.Type == mcp.ResultTask {
		if res, err = c.see(ctx, res); err != nil {
			return res, err
		}
		return res, c.checkOutput(ctx, &req, res)
	}
	return res, nil
}

// Start is [Client.Do] but for one thing: a result of type [mcp.ResultTask] is returned, not followed.
func (c *Client) Start(ctx context.Context, req mcp.Request) (mcp.Result, error) {
	c.prepare(ctx, &req)
	for round, idle := 0, 0; ; round++ {
		res, err := c.send(ctx, req)
		switch {
		case err != nil:
			return mcp.Result{}, err
		case res.IsComplete():
			return res, c.checkOutput(ctx, &req, res)
		case res.Type == mcp.ResultTask && req.Method == mcp.MethodCallTool && !c.opts.NoTasks,
			slices.Contains(c.opts.ResultTypes, res.Type):
			return res, nil
		case res.Type != mcp.ResultInputRequired || !mcp.MayAsk(req.Method):
			return mcp.Result{}, unexpectedType(req.Method, res.Type)
		case round >= c.opts.MaxRounds:
			return mcp.Result{}, fmt.Errorf("%w: gave up after %d rounds", ErrTooManyRounds, round)
		}
		questions, err := questionsIn(res.Members)
		req.RequestState = res.Members.Text("requestState")
		switch {
		case err != nil:
			err = invalidResult(req.Method, err)
		case len(questions) > 0:
			req.InputResponses, err = c.answerAll(ctx, questions)
		case req.RequestState == "":
			err = invalidResult(req.Method, errors.New("input_required has neither questions nor state"))
		default: // the server is waiting for something else, such as a web page
			req.InputResponses, err = nil, backOff(ctx, idle)
			idle++
		}
		if err != nil {
			return mcp.Result{}, err
		}
	}
}

// identify fills in what every request says about the client.
func (c *Client) identify(req *mcp.Request) {
	req.Source = c.source
	req.Meta.ProtocolVersion = mcp.Version
	req.Meta.ClientInfo = &c.opts.Info
	req.Meta.Capabilities = c.capabilities
}

// prepare also asks for the notifications that have a callback.
func (c *Client) prepare(ctx context.Context, req *mcp.Request) {
	c.identify(req)
	if c.opts.Progress == nil && c.opts.Log == nil {
		return
	}
	if c.opts.Progress != nil && req.Meta.ProgressToken == "" {
		req.Meta.ProgressToken = "0" // a connection puts a unique one in its place
	}
	if c.opts.Log != nil && req.Meta.LogLevel == "" {
		req.Meta.LogLevel = c.opts.LogLevel
	}
	req.Sink = &callbacks{ctx, &c.opts, req.Sink}
}

// callbacks is the Sink of one call.
type callbacks struct {
	ctx  context.Context
	opts *Options
	also mcp.Sink
}

func (s *callbacks) Send(n mcp.Notification) error {
	switch {
	case n.Method == mcp.NotifyProgress && s.opts.Progress != nil:
		if p := (mcp.Progress{}); n.Decode(&p) == nil {
			s.opts.Progress(s.ctx, p)
		}
	case n.Method == mcp.NotifyLog && s.opts.Log != nil:
		if m := (mcp.LogMessage{}); n.Decode(&m) == nil {
			s.opts.Log(s.ctx, m)
		}
	}
	if s.also != nil {
		return s.also.Send(n)
	}
	return nil
}

// send makes one round of a request, again if its answer is lost and running it twice does no harm.
func (c *Client) send(ctx context.Context, req mcp.Request) (mcp.Result, error) {
	res, lost := c.next.ServeMCP(ctx, &req)
	if lost == nil || mcp.CodeOf(lost) != mcp.CodeOutcomeUnknown || !c.repeatable(ctx, &req) {
		return res, lost
	}
	for attempt := range reissues {
		if backOff(ctx, attempt) != nil {
			break
		}
		if res, err := c.next.ServeMCP(ctx, &req); !unanswered(err) {
			return res, err
		}
	}
	return mcp.Result{}, lost // not a later "did not run", which would be untrue of the whole
}

func (c *Client) repeatable(ctx context.Context, req *mcp.Request) bool {
	switch req.Method {
	case mcp.MethodCallTool:
		if tool, known := c.listed.get(req.Name); known && !tool.repeatable {
			return false
		}
		tool, err := c.Tool(ctx, req.Name) // a yes must be current
		return err == nil && safeToRepeat(tool.Annotations)
	case mcp.MethodGetPrompt, mcp.MethodComplete, mcp.MethodGetTask, mcp.MethodUpdateTask, mcp.MethodCancelTask:
		return true
	}
	return mcp.Cacheable(req.Method)
}

// passing reports whether err may go away by itself, as a refusal of the credentials will not.
func passing(err error) bool {
	var refusal interface{ Unauthorized() bool }
	return unanswered(err) && (!errors.As(err, &refusal) || !refusal.Unauthorized())
}

// unanswered reports whether err says nothing of the request, only of the way to the server.
func unanswered(err error) bool {
	code := mcp.CodeOf(err)
	return code == mcp.CodeUnavailable || code == mcp.CodeOutcomeUnknown || code == mcp.CodeOverloaded
}

// backOff waits up to 100 ms, twice as long for each earlier attempt, and at most 13 s.
func backOff(ctx context.Context, attempt int) error {
	half := 50 * time.Millisecond << min(attempt, 7)
	select {
	case <-time.After(half + rand.N(half)):
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}
