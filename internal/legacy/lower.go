package legacy

import (
	"bytes"
	"strconv"

	"github.com/go-json-experiment/json"

	"github.com/mayfly/mayfly/internal/scan"
	"github.com/mayfly/mayfly/internal/wire"
	"github.com/mayfly/mayfly/mcp"
)

// lowerParams returns a request's params as a legacy server takes them, _meta aside.
func lowerParams(req *mcp.Request) mcp.Object {
	params := make(mcp.Object, 0, 2+len(req.Params))
	if name := mcp.NameMember(req.Method); name != "" {
		params = append(params, mcp.Member{Name: name, Value: mcp.Quote(req.Name)})
	}
	if req.Arguments != nil {
		params = append(params, mcp.Member{Name: "arguments", Value: req.Arguments})
	}
	return append(params, req.Params.Without("task")...)
}

// lower makes a modern outcome of a legacy server's response.
func (u *Upstream) lower(req *mcp.Request, m *wire.Message) (mcp.Result, error) {
	switch {
	case m.Error == nil:
	case m.Error.Code == codeURLRequired && mcp.MayAsk(req.Method):
		return u.askForURLVisit(req, m.Error)
	case m.Error.Code == codeResourceNotFound && req.Method == mcp.MethodReadResource:
		err := mcp.ResourceNotFound(req.Name)
		err.Message, err.Peer = m.Error.Message, true
		return mcp.Result{}, err
	case m.Error.Code <= mcp.CodeHeaderMismatch && m.Error.Code >= mcp.CodeUnsupportedVersion:
		// The code was the server's own. A modern client would take it as leave to call again.
		return mcp.Result{}, &mcp.Error{Code: mcp.CodeInternal, Message: m.Error.Message, Data: m.Error.Data, Peer: true}
	default:
		return mcp.Result{}, wire.ModernError(m.Error)
	}
	res := mcp.Result{Members: m.Members.Without("resultType"), Meta: u.server}
	if len(m.Meta) > 0 {
		res.Meta = m.Meta.Without(metaRelatedTask).With(mcp.MetaServerInfo, u.server.Get(mcp.MetaServerInfo))
	}
	if tools := res.Members.Get("tools"); req.Method == mcp.MethodListTools && bytes.Contains(tools, []byte(`"taskSupport"`)) {
		res.Members = res.Members.With("tools", editEach(tools, u.hideTaskSupport))
	}
	switch {
	case req.Method == mcp.MethodReadResource:
		return res.WithCacheHint(mcp.CacheHint{}), nil
	case mcp.Cacheable(req.Method):
		return res.WithCacheHint(u.listHint()), nil
	}
	return res, nil
}

// stateURLVisit marks the retry of a call that the server refused until the
// user has visited a page. Nothing is parked: the call starts afresh.
const stateURLVisit = "url-visit"

func (u *Upstream) askForURLVisit(req *mcp.Request, refusal *mcp.Error) (mcp.Result, error) {
	var data struct {
		Elicitations []mcp.Object `json:"elicitations"`
	}
	if json.Unmarshal(refusal.Data, &data, scan.Lenient) != nil || len(data.Elicitations) == 0 {
		return mcp.Result{}, &mcp.Error{Code: mcp.CodeInternal, Message: refusal.Message, Data: refusal.Data, Peer: true}
	}
	questions := map[string]mcp.InputRequest{}
	for i, params := range data.Elicitations {
		q := mcp.InputRequest{Method: mcp.MethodElicit, Params: params.Without("elicitationId").With("mode", mcp.Quote(string(mcp.ElicitURL)))}
		if err := req.Meta.Capabilities.Check(q); err != nil {
			return mcp.Result{}, err
		}
		questions["url"+strconv.Itoa(i+1)] = q
	}
	return u.inputRequired(questions, stateURLVisit)
}

// afterURLVisit reports whether the call should be made again, and otherwise gives its outcome.
func (u *Upstream) afterURLVisit(req *mcp.Request) (res mcp.Result, goOn bool, err error) {
	const declined = "the server needs the user to visit a page first, and the user did not"
	goOn = req.Meta.Extra.Get(metaRefusal) == nil && req.Meta.Extra.Get(metaAbandoned) == nil
	for _, answer := range req.InputResponses {
		if action := dig(req.InputResponses, answer.Name, "action"); scan.Text(action) != string(mcp.ElicitAccept) {
			goOn = false
		}
	}
	switch {
	case goOn:
		return res, true, nil
	case req.Method != mcp.MethodCallTool:
		return res, false, mcp.Errorf(mcp.CodeInvalidParams, declined)
	}
	res, err = mcp.NewResult(mcp.ResultComplete, mcp.CallToolResult{Content: []mcp.Content{mcp.Text(declined)}, IsError: true, Meta: u.server})
	return res, false, err
}
