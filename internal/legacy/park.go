package legacy

import (
	"context"
	"crypto/rand"
	"crypto/sha256"
	"sync"
	"time"

	"github.com/go-json-experiment/json"

	"github.com/mayfly/mayfly/internal/scan"
	"github.com/mayfly/mayfly/internal/wire"
	"github.com/mayfly/mayfly/mcp"
)

// A parking is a call's wait for the modern client to come back with an answer.
type parking struct {
	state    string // the requestState: unguessable, and good for one retry
	caller   string
	digest   [sha256.Size]byte
	question wire.Message
	expiry   *time.Timer
}

// questionKey is the key of a parked call's question. A round has just one.
const questionKey = "question"

// park turns a question into an input_required result. It does nothing if the question is no longer open.
func (x *exchange) park(ctx context.Context, req *mcp.Request, m wire.Message) (res mcp.Result, parked bool, err error) {
	u := x.u
	q := mcp.InputRequest{Method: m.Method, Params: m.Members.Without("elicitationId", "task")}
	if meta := m.Meta.Without(metaRelatedTask, mcp.MetaProgressToken); len(meta) > 0 {
		q.Params = q.Params.With("_meta", meta.Raw())
	}
	p := &parking{state: rand.Text(), caller: mcp.CallerFrom(ctx).ID(), digest: req.Digest(), question: m}
	if err = req.Meta.Capabilities.Check(q); err == nil && !mcp.MayAsk(req.Method) {
		err = mcp.Errorf(mcp.CodeInternal, "the server asked a question during %.100s, where %s allows none", req.Method, mcp.Version)
	}
	if err == nil {
		res, err = u.inputRequired(map[string]mcp.InputRequest{questionKey: q}, p.state)
	}

	u.mu.Lock()
	if u.questions[m.ID] != x || x.call.Ended() {
		u.mu.Unlock()
		return mcp.Result{}, false, nil
	}
	if err == nil && len(u.parked) >= u.opts.MaxParked {
		err = mcp.Errorf(mcp.CodeInternal, "%d calls are already waiting for an answer, which is the limit; this one was cancelled", len(u.parked))
	}
	if err == nil {
		x.parking, u.parked[p.state] = p, x
		x.yieldTurn()
		p.expiry = time.AfterFunc(u.opts.ParkTimeout, func() { u.release(p.state) })
	}
	u.mu.Unlock()
	if err != nil {
		x.cancel()
		return mcp.Result{}, false, err
	}
	return res, true, nil
}

func (u *Upstream) inputRequired(questions map[string]mcp.InputRequest, state string) (mcp.Result, error) {
	return mcp.NewResult(mcp.ResultInputRequired, mcp.InputRequired{InputRequests: questions, RequestState: state, Meta: u.server})
}

// unpark takes a call out of the table, so that only one retry gets it.
func (u *Upstream) unpark(state string, may func(*parking) bool) (*exchange, *parking) {
	u.mu.Lock()
	defer u.mu.Unlock()
	x := u.parked[state]
	if x == nil || !may(x.parking) {
		return nil, nil
	}
	p := x.parking
	p.expiry.Stop()
	x.parking = nil
	delete(u.parked, state)
	return x, p
}

// release cancels a parked call that will not be resumed.
func (u *Upstream) release(state string) {
	if x, _ := u.unpark(state, func(*parking) bool { return true }); x != nil {
		x.cancel()
	}
}

func (u *Upstream) releaseParked() {
	var each sync.WaitGroup
	u.mu.Lock()
	for state := range u.parked {
		each.Go(func() { u.release(state) })
	}
	u.mu.Unlock()
	each.Wait()
}

// withdraw closes a question that the server no longer wants answered.
func (u *Upstream) withdraw(id mcp.ID) {
	u.mu.Lock()
	defer u.mu.Unlock()
	if x := u.questions[id]; u.forget(id) && x != nil && x.parking != nil && x.parking.question.ID == id {
		x.parking.expiry.Reset(0)
	}
}

// resume feeds a retry's answer to the parked call, and waits for what follows.
func (u *Upstream) resume(ctx context.Context, req *mcp.Request) (mcp.Result, error) {
	caller, digest := mcp.CallerFrom(ctx).ID(), req.Digest()
	x, p := u.unpark(req.RequestState, func(p *parking) bool { return p.caller == caller && p.digest == digest })
	if x == nil {
		return mcp.Result{}, mcp.Errorf(mcp.CodeInvalidParams,
			"no call is waiting for this answer: it was answered already, timed out, or the server withdrew the question or restarted")
	}
	if req.Meta.Extra.Get(metaAbandoned) != nil {
		x.cancel()
		return mcp.Result{}, mcp.Errorf(mcp.CodeInvalidParams, "the call was abandoned")
	}
	answer, answered := readAnswer(req, p.question)
	if !answered {
		if res, parked, err := x.park(ctx, req, p.question); parked || err != nil {
			return res, err
		}
	}
	if err := x.takeTurn(ctx); err != nil {
		x.cancel()
		return mcp.Result{}, err
	}
	u.mu.Lock()
	open := u.forget(p.question.ID)
	u.started++
	x.source, x.order = req.Source, u.started
	u.mu.Unlock()
	if answered && open {
		if err := u.link.Post(answer); err != nil {
			x.cancel()
			return mcp.Result{}, mcp.Errorf(mcp.CodeOutcomeUnknown, "the answer did not reach the server, so the call was cancelled").Because(err)
		}
	}
	return x.await(ctx, req)
}

// readAnswer returns the response to a question that a retry holds, if it holds one.
func readAnswer(req *mcp.Request, question wire.Message) (wire.Message, bool) {
	answer := wire.Message{ID: question.ID}
	if refusal := req.Meta.Extra.Get(metaRefusal); refusal != nil {
		return answer, json.Unmarshal(refusal, &answer.Error, scan.Lenient) == nil && answer.Error != nil
	}
	var res mcp.Result
	if res.UnmarshalJSON(req.InputResponses.Get(questionKey)) != nil {
		return answer, false
	}
	answer.Members, answer.Meta = res.Members, res.Meta.With(metaRelatedTask, question.Meta.Get(metaRelatedTask))
	if question.Method == mcp.MethodElicit {
		action := mcp.ElicitAction(res.Members.Text("action"))
		return answer, action == mcp.ElicitAccept || action == mcp.ElicitDecline || action == mcp.ElicitCancel
	}
	return answer, res.Members.Get("content") != nil
}
