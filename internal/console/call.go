package console

import (
	"errors"
	"fmt"
	"maps"
	"net/http"
	"slices"
	"sync"

	"github.com/go-json-experiment/json"

	"github.com/mayfly/mayfly/internal/host"
	"github.com/mayfly/mayfly/internal/redact"
	"github.com/mayfly/mayfly/internal/scan"
	"github.com/mayfly/mayfly/mcp"
)

const maxCall = 4 << 20

// errSampling is the console's whole support for sampling.
var errSampling = errors.New("this call asks the client's language model for a completion (sampling), and the console has no model: try it from a client that has one")

func newRequest(method string) *mcp.Request {
	return &mcp.Request{ID: `"console"`, Method: method, Meta: mcp.RequestMeta{
		ProtocolVersion: mcp.Version,
		ClientInfo:      &mcp.Implementation{Name: "mayfly-console", Version: host.Version()},
		Capabilities:    mcp.ClientCapabilities{Elicitation: &mcp.ElicitationCapability{Form: &mcp.Settings{}, URL: &mcp.Settings{}}},
	}}
}

// A round is one request of a call. The page keeps the state between rounds.
type round struct {
	Method         string     `json:"method"`
	Name           string     `json:"name"`
	Arguments      mcp.Raw    `json:"arguments"`
	InputResponses mcp.Object `json:"inputResponses"`
	RequestState   string     `json:"requestState"`
}

// An event is one line of the reply to a round. The last has Result, Asked or Error.
type event struct {
	Progress mcp.Raw  `json:"progress,omitzero"`
	Log      mcp.Raw  `json:"log,omitzero"`
	Result   mcp.Raw  `json:"result,omitzero"`
	Asked    *asked   `json:"asked,omitzero"`
	Error    string   `json:"error,omitzero"`
	Code     mcp.Code `json:"code,omitzero"`
}

type asked struct {
	Questions    []question `json:"questions"`
	RequestState string     `json:"requestState"` // opaque, and never shown
}

type question struct {
	Key     string  `json:"key"`
	Message string  `json:"message"`
	URL     *string `json:"url,omitzero"`
	Schema  mcp.Raw `json:"schema,omitzero"`
}

func (c *Console) serveCall(w http.ResponseWriter, r *http.Request) {
	var in round
	err := json.UnmarshalRead(http.MaxBytesReader(w, r.Body, maxCall), &in, scan.Lenient)
	if _, tooLarge := errors.AsType[*http.MaxBytesError](err); tooLarge {
		http.Error(w, fmt.Sprintf("the console sends at most %d MiB in a call", maxCall>>20), http.StatusRequestEntityTooLarge)
		return
	}
	switch {
	case err != nil:
	case !mcp.MayAsk(in.Method):
		err = errors.New("the console only calls tools, gets prompts and reads resources")
	case in.Arguments != nil && in.Arguments.Kind() != '{':
		err = errors.New("the arguments must be a JSON object")
	}
	if err != nil {
		http.Error(w, c.show(err.Error()), http.StatusBadRequest)
		return
	}

	w.Header().Set("Content-Type", "application/x-ndjson")
	var mu sync.Mutex
	send := func(e event) error {
		line, err := json.Marshal(&e, scan.Lenient)
		if err != nil {
			return err
		}
		mu.Lock()
		defer mu.Unlock()
		if _, err := w.Write(append(line, '\n')); err != nil {
			return err
		}
		return http.NewResponseController(w).Flush()
	}
	req := newRequest(in.Method)
	req.Name, req.Arguments = c.catalogue.trueName(in.Name), in.Arguments
	req.InputResponses, req.RequestState = in.InputResponses, in.RequestState
	req.Meta.ProgressToken, req.Meta.LogLevel = req.ID, mcp.LogInfo
	req.Sink = mcp.SinkFunc(func(n mcp.Notification) error {
		switch n.Method {
		case mcp.NotifyProgress:
			return send(event{Progress: c.opts.Masker.MaskJSON(redact.Credentials, n.Params.Raw())})
		case mcp.NotifyLog:
			return send(event{Log: c.opts.Masker.MaskJSON(redact.Credentials, n.Params.Raw())})
		}
		return nil
	})
	_ = send(c.conclude(c.opts.Handler.ServeMCP(r.Context(), req))) // fails only when the page has gone
}

func (c *Console) conclude(res mcp.Result, err error) event {
	var last event
	switch {
	case err != nil:
	case res.Type == mcp.ResultInputRequired:
		last.Asked, err = c.questions(res)
	default:
		last.Result = c.opts.Masker.MaskJSON(redact.Credentials, res.AppendJSON(nil))
	}
	if err == nil {
		return last
	}
	if needsSampling(err) {
		return event{Error: errSampling.Error()}
	}
	return event{Error: c.show(err.Error()), Code: mcp.CodeOf(err)}
}

func needsSampling(err error) bool {
	var data struct {
		Required mcp.ClientCapabilities `json:"requiredCapabilities"`
	}
	e := mcp.AsError(err)
	return e.Code == mcp.CodeMissingCapability && json.Unmarshal(e.Data, &data, scan.Lenient) == nil && data.Required.Sampling != nil
}

// questions masks only known secrets in a link or a form, which must still work.
func (c *Console) questions(res mcp.Result) (*asked, error) {
	var required mcp.InputRequired
	if err := res.Decode(&required); err != nil {
		return nil, fmt.Errorf("the server's question is malformed: %w", err)
	}
	out, mask := &asked{RequestState: required.RequestState}, c.opts.Masker
	for _, key := range slices.Sorted(maps.Keys(required.InputRequests)) {
		in := required.InputRequests[key]
		if err := newRequest("").Meta.Capabilities.Check(in); err != nil {
			return nil, err
		}
		q := question{Key: key, Message: mask.MaskAt(redact.Credentials, in.Params.Text("message"))}
		if in.Params.Text("mode") == string(mcp.ElicitURL) {
			q.URL = new(mask.MaskAt(redact.Known, in.Params.Text("url")))
		} else if schema := in.Params.Get("requestedSchema"); schema != nil {
			q.Schema = mask.MaskJSON(redact.Known, schema)
		}
		out.Questions = append(out.Questions, q)
	}
	return out, nil
}
