package legacy

import (
	"context"
	"crypto/rand"
	"math"
	"strconv"
	"sync"
	"time"

	"github.com/go-json-experiment/json"

	"github.com/mayfly/mayfly/internal/scan"
	"github.com/mayfly/mayfly/internal/wire"
	"github.com/mayfly/mayfly/mcp"
)

const (
	// answerTimeout is how long a legacy client has to answer a question.
	answerTimeout = 10 * time.Minute
	// maxQuestions bounds one caller's unanswered questions. Between rounds no limit on calls counts them.
	maxQuestions = 1024
	// roundPatience is how long a later round waits out a limit on load.
	roundPatience = 30 * time.Second
)

// call runs a request through as many rounds as it takes, and puts each round's
// questions to the client as requests.
func (f *Front) call(ctx context.Context, s *session, m *wire.Message, out outlet) (mcp.Result, error) {
	if wire.Removed(m.Method) {
		return mcp.Result{}, mcp.MethodNotFound(m.Method)
	}
	req, err := m.Request()
	if err != nil {
		return mcp.Result{}, err
	}
	s.stamp(req)
	req.Meta.LogLevel = f.sessions.settingsOf(s.ID).level
	req.Params, req.InputResponses, req.RequestState = req.Params.Without("task"), nil, ""
	req.Sink = &roundSink{out: out, progress: math.Inf(-1)}

	res, err := f.handler.ServeMCP(ctx, req)
	for idle := 0; ; res, err = f.nextRound(ctx, req) {
		switch {
		case err != nil || res.IsComplete():
			return res, err
		case res.Type != mcp.ResultInputRequired:
			return res, mcp.Errorf(mcp.CodeInternal, "a result of type %.40q has no form in protocol version %s", res.Type, s.Version)
		}
		req = new(*req)
		req.RequestState, req.InputResponses = res.Members.Text("requestState"), mcp.Object{}
		questions, _ := mcp.ParseObject(res.Members.Get("inputRequests"))
		if len(questions) == 0 { // the server only wants to be called again
			if idle++; !wire.Pause(ctx, min(wire.Backoff(idle), time.Second)) {
				return res, context.Cause(ctx)
			}
		}
		for _, q := range questions {
			answer, err := f.put(ctx, s, q.Value, out)
			if err != nil {
				return f.giveUp(ctx, req, err)
			}
			req.InputResponses = append(req.InputResponses, mcp.Member{Name: q.Name, Value: answer})
		}
	}
}

// nextRound serves a round after the first. The client cannot repeat just that
// round, and must not be told that its request did not run.
func (f *Front) nextRound(ctx context.Context, req *mcp.Request) (mcp.Result, error) {
	for refusals, began := 1, time.Now(); ; refusals++ {
		res, err := f.handler.ServeMCP(ctx, req)
		code := mcp.CodeOf(err)
		if code != mcp.CodeOverloaded && code != mcp.CodeUnavailable {
			return res, err
		}
		if code == mcp.CodeUnavailable || time.Since(began) > roundPatience || !wire.Pause(ctx, min(wire.Backoff(refusals), time.Second)) {
			return f.giveUp(ctx, req, mcp.Errorf(mcp.CodeOutcomeUnknown, "the call began, but its next round failed: %s", mcp.AsError(err).Message).Because(err))
		}
	}
}

// giveUp tells a parked call, if there is one behind the Handler, that its
// question gets no answer. A call that hears the client's own refusal may still end well.
func (f *Front) giveUp(ctx context.Context, req *mcp.Request, reason error) (mcp.Result, error) {
	refusal := mcp.AsError(reason)
	if req.RequestState == "" {
		return mcp.Result{}, reason
	}
	req.InputResponses = nil
	if data, err := json.Marshal(refusal, scan.Lenient); err == nil && refusal.Peer {
		req.Meta.Extra = req.Meta.Extra.With(metaRefusal, data)
		res, err := f.handler.ServeMCP(ctx, req)
		if err != nil || res.IsComplete() {
			return res, err
		}
		req = new(*req)
		req.RequestState = res.Members.Text("requestState")
	}
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), housekeepingTimeout)
	defer cancel()
	req.Sink, req.Meta.Extra = nil, req.Meta.Extra.With(metaAbandoned, mcp.Raw("true"))
	_, _ = f.handler.ServeMCP(ctx, req) // only for its effect
	if refusal.Peer {
		reason = mcp.Errorf(mcp.CodeInternal, "the client refused the server's question: %.500s", refusal.Message)
	}
	return mcp.Result{}, reason
}

// put asks the client one of an input_required result's questions.
func (f *Front) put(ctx context.Context, s *session, question mcp.Raw, out outlet) (mcp.Raw, error) {
	var q mcp.InputRequest
	if err := json.Unmarshal(question, &q, scan.Lenient); err != nil {
		return nil, wire.BadReply(err)
	}
	if err := s.Capabilities.Check(q); err != nil {
		return nil, err
	}
	params, err := downgradeQuestion(s.Version, q)
	if err != nil {
		return nil, err
	}
	return f.askClient(ctx, s, wire.Message{Method: q.Method, Members: params}, out)
}

func (f *Front) askClient(ctx context.Context, s *session, m wire.Message, out outlet) (mcp.Raw, error) {
	if f.cannotAsk != nil {
		return nil, f.cannotAsk
	}
	m.ID = mcp.ID(mcp.Quote(rand.Text()))
	answers, done := f.sessions.expect(mcp.CallerFrom(ctx).ID(), s.ID, m.ID)
	if answers == nil {
		return nil, mcp.Errorf(mcp.CodeInternal, "%d calls are already waiting for your answer, which is the limit; this one was cancelled", maxQuestions)
	}
	defer done()
	if err := out.Post(m); err != nil {
		return nil, mcp.Errorf(mcp.CodeInternal, "the server has a question, which cannot be sent: %v", err)
	}
	ctx, cancel := context.WithTimeoutCause(ctx, answerTimeout,
		mcp.Errorf(mcp.CodeInternal, "the client did not answer the server's question within %v", answerTimeout))
	defer cancel()
	select {
	case <-ctx.Done():
		_ = out.Post(wire.Cancelled(m.ID)) // the client may be gone
		return nil, context.Cause(ctx)
	case data := <-answers:
		answer, err := wire.Parser{}.Parse(data)
		if err == nil && answer.Error != nil {
			err = answer.Error
		}
		return answer.Notification().AppendParams(nil), err
	}
}

// A roundSink passes on a call's notifications. To the client all rounds are
// one request, so progress that a later round repeats is dropped.
type roundSink struct {
	out      outlet
	mu       sync.Mutex
	progress float64
}

func (r *roundSink) Send(n mcp.Notification) error {
	r.mu.Lock()
	defer r.mu.Unlock()
	if n.Method == mcp.NotifyProgress {
		progress, err := strconv.ParseFloat(string(n.Params.Get("progress")), 64)
		if err != nil || progress <= r.progress {
			return nil
		}
		r.progress = progress
	}
	return r.out.Post(wire.Message{Method: n.Method, Meta: n.Meta, Members: n.Params})
}
