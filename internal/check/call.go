package check

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/mayfly/mayfly/internal/headers"
	"github.com/mayfly/mayfly/internal/spelling"
	"github.com/mayfly/mayfly/internal/wire"
	"github.com/mayfly/mayfly/mcp"
)

const maxRounds = 16

// A Call is a call to one tool. Each of its rounds goes to the next replica.
type Call struct {
	Tool string
	// Arguments makes the arguments from the tool's input schema. Nil means none.
	Arguments func(schema mcp.Raw) (mcp.Raw, error)
	// Answer answers a question for the user. Nil declines them all.
	Answer func(ctx context.Context, question mcp.ElicitParams) (mcp.ElicitResult, error)
}

// A Round is one request of a [Call].
type Round struct {
	Replica string `json:"replica"`
	Method  string `json:"method"`
	Outcome string `json:"outcome"`
}

// called is a call as it is followed, and then what came of it.
type called struct {
	*Call
	tool     mcp.Object
	replicas []*server
	turn     int // how many replicas have been asked

	rounds    []Round
	questions []mcp.InputRequest
	result    *mcp.Result // the last, if it is complete
	unchecked string      // evidence that Mcp-Param-* headers are not checked
	broken    []string    // evidence of a faulty round
	stranded  []string    // evidence that a round works on one replica only
	lostTask  []string    // the same for a task
}

// everything declares all that a server may ask for, so that it shows what it uses.
func everything() mcp.RequestMeta {
	return mcp.RequestMeta{Capabilities: mcp.ClientCapabilities{
		Elicitation: &mcp.ElicitationCapability{Form: &mcp.Settings{}, URL: &mcp.Settings{}},
		Sampling:    &mcp.SamplingCapability{Context: &mcp.Settings{}, Tools: &mcp.Settings{}},
		Roots:       &mcp.Settings{},
		Extensions:  map[string]mcp.Raw{mcp.ExtensionTasks: mcp.Raw(`{}`)},
	}}
}

func follow(ctx context.Context, replicas []*server, call *Call) (c *called, err error) {
	first := replicas[0]
	names := first.lists[mcp.MethodListTools].order
	i := slices.Index(names, call.Tool)
	if i < 0 {
		if nearest := spelling.Nearest(call.Tool, names); nearest != "" {
			return nil, fmt.Errorf("%w %q; did you mean %q?", ErrNoSuchTool, call.Tool, nearest)
		}
		return nil, fmt.Errorf("%w %q", ErrNoSuchTool, call.Tool)
	}
	c = &called{Call: call, tool: object(first.tools()[i]), replicas: replicas[:1]}
	if first.modern { // a legacy server's call waits on one connection
		c.replicas = slices.DeleteFunc(slices.Clone(replicas), func(s *server) bool { return !s.modern })
	}
	req := &mcp.Request{Method: mcp.MethodCallTool, Name: call.Tool, Arguments: mcp.Raw(`{}`), Meta: everything(), ParamHeaders: map[string]string{}}
	if call.Arguments != nil {
		if req.Arguments, err = call.Arguments(c.tool.Get("inputSchema")); err != nil {
			return nil, err
		}
	}
	return c, c.run(ctx, req)
}

func (c *called) next() *server {
	c.turn++
	return c.replicas[(c.turn-1)%len(c.replicas)]
}

func (c *called) send(ctx context.Context, s *server, req *mcp.Request) (mcp.Result, error) {
	result, err := s.handler().ServeMCP(ctx, req)
	c.note(s, req.Method, result, err)
	return result, err
}

func (c *called) note(s *server, method string, result mcp.Result, err error) {
	round := Round{s.label(), method, "complete"}
	switch {
	case err != nil:
		round.Outcome = failure(err)
	case method == mcp.MethodGetTask:
		round.Outcome = fmt.Sprintf("%.40s", result.Members.Text("status"))
	case !result.IsComplete():
		round.Outcome = fmt.Sprintf("%.40s", result.Type)
	case string(result.Members.Get("isError")) == "true":
		var content mcp.CallToolResult
		_ = result.Decode(&content) // without text it is still a tool error
		round.Outcome = fmt.Sprintf("tool error %.120q", content.Text())
	}
	if !slices.Contains(c.rounds, round) || method != mcp.MethodGetTask {
		c.rounds = append(c.rounds, round)
	}
}

// begin sends the first round. Where it needs Mcp-Param-* headers it goes
// without them first: if the server does not notice, that was the call.
func (c *called) begin(ctx context.Context, s *server, req *mcp.Request) (mcp.Result, error) {
	if params, err := headers.ParseParams(c.tool.Get("inputSchema")); err == nil && s.modern && s.url != "" {
		bare := probeOf(req)
		_ = params.Set(req.Arguments, func(name, value string) { req.ParamHeaders[name] = value }) // the server refuses what this does
		if len(req.ParamHeaders) > 0 {
			if x := s.send(ctx, bare); x.code() != mcp.CodeHeaderMismatch {
				c.unchecked = fmt.Sprintf("tools/call without its Mcp-Param-* headers got %s", x)
				result, err := x.outcome()
				c.note(s, req.Method, result, err)
				return result, err
			}
		}
	}
	return c.send(ctx, s, req)
}

func (c *called) run(ctx context.Context, req *mcp.Request) error {
	s := c.next()
	result, err := c.begin(ctx, s, req)
	for round := 1; err == nil && result.Type == mcp.ResultInputRequired; round++ {
		var asked mcp.InputRequired
		if err := result.Decode(&asked); err != nil || (len(asked.InputRequests) == 0 && asked.RequestState == "") {
			c.broken = append(c.broken, "an input_required result has neither valid inputRequests nor requestState")
			return nil
		}
		if round == maxRounds {
			s.skip("rounds", "the tool was still asking after %d rounds; answer it with --answer", round)
			return nil
		}
		req.RequestState = asked.RequestState
		if req.InputResponses, err = c.answer(ctx, asked.InputRequests); err != nil {
			return err
		}
		s, result, err = c.retry(ctx, s, req, result)
	}
	switch {
	case err != nil:
		c.broken = append(c.broken, fmt.Sprintf("tools/call at %s got %s", s.label(), failure(err)))
	case result.Type == mcp.ResultTask:
		return c.await(ctx, s, result)
	case result.IsComplete():
		c.result = &result
	}
	return nil
}

// retry sends a round to the next replica. If that refuses it or starts over,
// the one that asked tells whether the fault lies in the change of replica.
func (c *called) retry(ctx context.Context, asker *server, req *mcp.Request, asked mcp.Result) (*server, mcp.Result, error) {
	setback := func(result mcp.Result, err error) string {
		questions := asked.Members.Get("inputRequests")
		switch {
		case err != nil && mcp.AsError(err).Peer:
			return failure(err)
		case err == nil && questions != nil && canonical(result.Members.Get("inputRequests")) == canonical(questions):
			return "the same questions again"
		}
		return ""
	}
	s := c.next()
	result, err := c.send(ctx, s, req)
	if got := setback(result, err); got != "" && s != asker {
		if result, err = c.send(ctx, asker, req); setback(result, err) == "" {
			c.stranded = append(c.stranded, fmt.Sprintf("the answer to %s got %s at %s, and worked where it was asked for", asker.label(), got, s.label()))
		}
		return asker, result, err
	}
	return s, result, err
}

func (c *called) answer(ctx context.Context, questions map[string]mcp.InputRequest) (answers mcp.Object, err error) {
	for _, key := range slices.Sorted(maps.Keys(questions)) {
		q, answer := questions[key], mcp.Raw(`{"action":"decline"}`)
		c.questions = append(c.questions, q)
		var form mcp.ElicitParams
		switch {
		case q.Method == mcp.MethodListRoots:
			answer = mcp.Raw(`{"roots":[]}`)
		case q.Method == mcp.MethodCreateMessage:
			answer = mcp.Raw(`{"role":"assistant","model":"none","stopReason":"endTurn","content":{"type":"text","text":"No model is available."}}`)
		case q.Method != mcp.MethodElicit || q.Params.Decode(&form) != nil:
			c.broken = append(c.broken, fmt.Sprintf("the question %.60q, with the method %.60q, is not one that a client can be asked", key, q.Method))
		case c.Answer != nil:
			given, err := c.Answer(ctx, form)
			if err != nil {
				return nil, err
			}
			members, err := mcp.ObjectOf(given)
			if err != nil {
				return nil, err
			}
			answer = members.Raw()
		}
		answers = answers.With(key, answer)
	}
	return answers, nil
}

// await follows a task, on one replica after another, until every one has seen it end.
func (c *called) await(ctx context.Context, creator *server, created mcp.Result) error {
	about := func(method string, params mcp.Object) *mcp.Request {
		return &mcp.Request{Method: method, Name: created.Members.Text("taskId"), Params: params, Meta: everything()}
	}
	answered, deadline := map[string]bool{}, time.Now().Add(creator.opts.Timeout)
	for ended := 0; ended < len(c.replicas); {
		s := c.next()
		result, err := c.send(ctx, s, about(mcp.MethodGetTask, nil))
		if err != nil && s != creator {
			refusal := failure(err)
			if result, err = c.send(ctx, creator, about(mcp.MethodGetTask, nil)); err == nil {
				c.lostTask = append(c.lostTask, fmt.Sprintf("tasks/get for a task of %s got %s at %s", creator.label(), refusal, s.label()))
			}
			s = creator
		}
		var task mcp.Task
		if err == nil {
			err = result.Decode(&task)
		}
		switch {
		case err != nil:
			c.broken = append(c.broken, fmt.Sprintf("tasks/get at %s got %s", s.label(), failure(err)))
			return nil
		case task.Status.Ended():
			c.result = task.Result
			ended++
			continue
		}
		maps.DeleteFunc(task.InputRequests, func(key string, _ mcp.InputRequest) bool { return answered[key] })
		answers, err := c.answer(ctx, task.InputRequests)
		for _, m := range answers {
			answered[m.Name] = true
		}
		if answers != nil {
			if _, err := c.send(ctx, s, about(mcp.MethodUpdateTask, mcp.Object{{Name: "inputResponses", Value: answers.Raw()}})); err != nil {
				c.broken = append(c.broken, fmt.Sprintf("tasks/update at %s got %s", s.label(), failure(err)))
			}
		}
		rest := time.Duration(min(max(task.PollIntervalMs, 50), 1000)) * time.Millisecond
		if err != nil || time.Now().After(deadline) || !wire.Pause(ctx, rest) {
			_, _ = c.send(context.WithoutCancel(ctx), creator, about(mcp.MethodCancelTask, nil)) // it shows among the rounds
			creator.skip("tool-result", "the task had not ended after %v, and was cancelled", creator.opts.Timeout)
			return err
		}
	}
	return nil
}
