package mcp

// InputRequired is a result of type [ResultInputRequired]. The client sends
// the request again, with an answer under each key and with RequestState.
type InputRequired struct {
	InputRequests map[string]InputRequest `json:"inputRequests,omitempty"`
	RequestState  string                  `json:"requestState,omitzero"`
	Meta          Object                  `json:"_meta,omitzero"`
}

// An InputRequest is one question for the client: [MethodElicit] with
// [ElicitParams], [MethodCreateMessage] with [CreateMessageParams], or [MethodListRoots].
type InputRequest struct {
	Method string `json:"method"`
	Params Object `json:"params,omitzero"`
	Extra  Raw    `json:",embed"`
}

// Check returns nil if a client with these capabilities can be asked q, and
// otherwise the error that names what it lacks.
func (c ClientCapabilities) Check(q InputRequest) error {
	var needed ClientCapabilities
	var has bool
	switch e := c.Elicitation; {
	case q.Method == MethodElicit && q.Params.Text("mode") == string(ElicitURL):
		needed.Elicitation, has = &ElicitationCapability{URL: &Settings{}}, e != nil && e.URL != nil
	case q.Method == MethodElicit:
		needed.Elicitation, has = &ElicitationCapability{Form: &Settings{}}, e != nil && (e.Form != nil || e.URL == nil)
	case q.Method == MethodCreateMessage && (q.Params.Get("tools") != nil || q.Params.Get("toolChoice") != nil):
		needed.Sampling, has = &SamplingCapability{Tools: &Settings{}}, c.Sampling != nil && c.Sampling.Tools != nil
	case q.Method == MethodCreateMessage:
		needed.Sampling, has = &SamplingCapability{}, c.Sampling != nil
	case q.Method == MethodListRoots:
		needed.Roots, has = &Settings{}, c.Roots != nil
	default:
		return Errorf(CodeInternal, "%.100q is not a question that a client can be asked", q.Method)
	}
	if !has {
		return MissingCapability(needed)
	}
	return nil
}

// An ElicitMode says how a user is asked.
type ElicitMode string

// The elicitation modes. An empty one is ElicitForm.
const (
	ElicitForm ElicitMode = "form" // in the client; never for secrets
	ElicitURL  ElicitMode = "url"  // on a web page, unseen by the client
)

// ElicitParams is a question for the user.
type ElicitParams struct {
	Mode    ElicitMode `json:"mode,omitzero"`
	Message string     `json:"message"`
	// Schema is a form's JSON Schema: an object of strings, numbers, booleans and choices.
	Schema Raw    `json:"requestedSchema,omitzero"`
	URL    string `json:"url,omitzero"`
	Extra  Raw    `json:",embed"`
}

// An ElicitAction is what the user did with a question.
type ElicitAction string

// The actions.
const (
	ElicitAccept  ElicitAction = "accept"
	ElicitDecline ElicitAction = "decline"
	ElicitCancel  ElicitAction = "cancel" // dismissed without choosing
)

// ElicitResult is the answer to [ElicitParams].
type ElicitResult struct {
	Action  ElicitAction `json:"action"`
	Content Raw          `json:"content,omitzero"` // the values of an accepted form
	Extra   Raw          `json:",embed"`
}

// ListRootsResult is the answer to [MethodListRoots].
type ListRootsResult struct {
	Roots []Root `json:"roots"`
}

// A Root is a folder or file that a server should keep to.
type Root struct {
	URI  string `json:"uri"` // a file URI
	Name string `json:"name,omitzero"`
	Meta Object `json:"_meta,omitzero"`
}
