package server

import (
	"context"
	"crypto/sha256"
	"encoding/base64"
	"errors"
	"fmt"
	"net/url"
	"reflect"
	"slices"
	"unicode/utf8"

	"github.com/go-json-experiment/json"

	"github.com/mayfly/mayfly/internal/scan"
	"github.com/mayfly/mayfly/internal/schema"
	"github.com/mayfly/mayfly/mcp"
)

var (
	// ErrDeclined means that the user did not accept a question.
	ErrDeclined = errors.New("the user declined")
	// ErrDismissed is the [ErrDeclined] of a user who closed a question without choosing.
	ErrDismissed = fmt.Errorf("%w to choose", ErrDeclined)
)

// Ask has the user fill in a form made from T, a struct of strings, numbers,
// booleans and choices. Never ask for a secret this way: see [AskURL].
//
// Until there is an answer Ask returns an error, which the function should
// return. When the answer comes, perhaps to another replica, the function RUNS
// AGAIN FROM THE TOP, and this time Ask returns it. Put what must not be
// repeated in [Once], or after the last question. To put several questions in
// one round, make all the calls before looking at their errors.
//
// The key names the question within the call. An answer counts only while key,
// message and form are as the user saw them; otherwise the user is asked again.
//
// The only error that a function can go on from is [ErrDeclined]. After any
// other its result is discarded, and a client that cannot ask gets error -32021.
func Ask[T any](ctx context.Context, key, message string) (T, error) {
	var value, none T
	form, err := schema.Form(reflect.TypeFor[T]())
	if err != nil {
		return none, badQuestion(ctx, key, err)
	}
	params := mcp.Object{
		{Name: "mode", Value: mcp.Raw(`"form"`)},
		{Name: "message", Value: mcp.Quote(message)},
		{Name: "requestedSchema", Value: form.JSON()},
	}
	if err := elicit(ctx, key, params, func(content mcp.Raw) error { return form.Decode(content, &value) }); err != nil {
		return none, err
	}
	return value, nil
}

// AskURL asks the user to open a web page, for what the client must not see,
// such as a password or a payment. It works like [Ask]. Nil means only that the
// user agreed to go: check for yourself what was done there, and by whom.
func AskURL(ctx context.Context, key, message, address string) error {
	if u, err := url.Parse(address); err != nil || u.Host == "" || (u.Scheme != "https" && u.Scheme != "http") {
		return badQuestion(ctx, key, errors.New("the address is not an absolute http or https URL"))
	}
	return elicit(ctx, key, mcp.Object{
		{Name: "mode", Value: mcp.Raw(`"url"`)},
		{Name: "message", Value: mcp.Quote(message)},
		{Name: "url", Value: mcp.Quote(address)},
	}, func(mcp.Raw) error { return nil })
}

// CanAsk reports whether the client can show the forms of [Ask], for a
// function that has another way to go on.
func CanAsk(ctx context.Context) bool {
	req := Request(ctx)
	return req != nil && req.Meta.Capabilities.Check(mcp.InputRequest{Method: mcp.MethodElicit}) == nil
}

func elicit(ctx context.Context, key string, params mcp.Object, read func(content mcp.Raw) error) error {
	var refusal error
	err := put(ctx, key, mcp.InputRequest{Method: mcp.MethodElicit, Params: params}, func(response mcp.Raw) error {
		members, err := mcp.ParseObject(response)
		if err != nil {
			return err
		}
		switch mcp.ElicitAction(members.Text("action")) {
		case mcp.ElicitAccept:
			if content := members.Get("content"); content != nil && content.Kind() != 'n' {
				return read(content)
			}
			return read(mcp.Raw("{}"))
		case mcp.ElicitDecline:
			refusal = ErrDeclined
		case mcp.ElicitCancel:
			refusal = ErrDismissed
		default:
			return errors.New(`"action" must be "accept", "decline" or "cancel"`)
		}
		return nil
	})
	if err != nil {
		return err
	}
	return refusal
}

// Sample has the client's model write a message. It works like [Ask]. The
// params must pass [mcp.CreateMessageParams.Check], and their IncludeContext is
// sent only to a client that declares it.
//
// Deprecated: The protocol is retiring sampling. Call a model provider's API instead.
func Sample(ctx context.Context, key string, params mcp.CreateMessageParams) (mcp.CreateMessageResult, error) {
	if req := Request(ctx); req != nil && (req.Meta.Capabilities.Sampling == nil || req.Meta.Capabilities.Sampling.Context == nil) {
		params.IncludeContext = ""
	}
	encoded, err := mcp.ObjectOf(params)
	if err = errors.Join(err, params.Check()); err != nil {
		return mcp.CreateMessageResult{}, badQuestion(ctx, key, err)
	}
	return request[mcp.CreateMessageResult](ctx, key, mcp.InputRequest{Method: mcp.MethodCreateMessage, Params: encoded}, "content")
}

// Roots returns the folders that the client says it works in. It works like [Ask].
//
// Deprecated: The protocol is retiring roots. Take paths as arguments, as
// resource URIs or from the server's configuration instead.
func Roots(ctx context.Context, key string) ([]mcp.Root, error) {
	result, err := request[mcp.ListRootsResult](ctx, key, mcp.InputRequest{Method: mcp.MethodListRoots}, "roots")
	return result.Roots, err
}

func request[T any](ctx context.Context, key string, q mcp.InputRequest, required string) (T, error) {
	var value, none T
	err := put(ctx, key, q, func(response mcp.Raw) error {
		if members, _ := mcp.ParseObject(response); members.Get(required) == nil {
			return fmt.Errorf("%q is missing", required)
		}
		return json.Unmarshal(response, &value, scan.Lenient)
	})
	if err != nil {
		return none, err
	}
	return value, nil
}

// A question is one that a run of a function has come to.
type question struct {
	key, digest string
	request     mcp.Raw // as the client is sent it
	open        bool
}

func newQuestion(key string, q mcp.InputRequest) question {
	request := append(make([]byte, 0, len(q.Method)+q.Params.Size()+24), `{"method":`...)
	request = append(scan.AppendQuote(request, q.Method), `,"params":`...)
	request = append(q.Params.AppendJSON(request), '}')
	sum := sha256.Sum256(request)
	return question{key: key, digest: base64.RawStdEncoding.EncodeToString(sum[:]), request: request}
}

// put gives read the answer to q if there is one, and otherwise has q asked.
func put(ctx context.Context, key string, q mcp.InputRequest, read func(response mcp.Raw) error) error {
	c := callOf(ctx)
	if c == nil {
		return errNoCall
	}
	asked := newQuestion(key, q)

	c.mu.Lock()
	defer c.mu.Unlock()
	if c.over || c.fault != nil || c.then != nil {
		return c.halted()
	}
	i := slices.IndexFunc(c.questions, func(earlier question) bool { return earlier.key == key })
	switch {
	case !utf8.ValidString(key):
		return c.fail(questionError(key, errors.New("the key is not UTF-8")))
	case i < 0:
		i, c.questions = len(c.questions), append(c.questions, asked)
	case c.questions[i].digest != asked.digest:
		return c.fail(questionError(key, errors.New("the key is used for two different questions")))
	}
	if given := c.journal.Answers[key]; given.To == asked.digest {
		err := read(given.Value)
		if err == nil {
			return nil
		}
		// A client can send a better answer with the same state, unless that is
		// spent or was never the client's. Then the question is put again.
		if !c.singleUse && !c.resumed {
			return c.fail(mcp.Errorf(mcp.CodeInvalidParams, "the answer to %.100q is invalid: %.500s", key, err))
		}
	}
	delete(c.journal.Answers, key)
	if err := c.req.Meta.Capabilities.Check(q); err != nil {
		return c.fail(err)
	}
	c.questions[i].open, c.waiting = true, true
	return errPaused
}

func badQuestion(ctx context.Context, key string, cause error) error {
	c := callOf(ctx)
	if c == nil {
		return errNoCall
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.fail(questionError(key, cause))
}

func questionError(key string, cause error) error {
	return mcp.Errorf(mcp.CodeInternal, "the question %.100q cannot be asked: %s", key, cause)
}
