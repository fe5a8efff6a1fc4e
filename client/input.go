package client

import (
	"context"
	"errors"
	"fmt"
	"net/url"

	"github.com/go-json-experiment/json"

	"github.com/mayfly/mayfly/internal/fileuri"
	"github.com/mayfly/mayfly/internal/scan"
	"github.com/mayfly/mayfly/internal/schema"
	"github.com/mayfly/mayfly/mcp"
)

// A question is an input request under its key.
type question struct {
	key string
	mcp.InputRequest
}

// questionsIn returns the input requests of a result or task, in the server's order.
func questionsIn(members mcp.Object) ([]question, error) {
	raw := members.Get("inputRequests")
	if raw == nil || raw.Kind() == 'n' {
		return nil, nil
	}
	requests, err := mcp.ParseObject(raw)
	questions := make([]question, len(requests))
	for i := 0; i < len(requests) && err == nil; i++ {
		questions[i].key = requests[i].Name
		err = json.Unmarshal(requests[i].Value, &questions[i].InputRequest, scan.Lenient)
	}
	if err != nil {
		return nil, fmt.Errorf("inputRequests: %w", err)
	}
	return questions, nil
}

// answerAll troubles the user with no question unless all can be answered.
func (c *Client) answerAll(ctx context.Context, questions []question) (mcp.Object, error) {
	for _, q := range questions {
		if err := c.capabilities.Check(q.InputRequest); err != nil {
			return nil, fmt.Errorf("question %.100q: %w", q.key, err)
		}
	}
	answers := make(mcp.Object, len(questions))
	for i, q := range questions {
		answer, err := c.answer(ctx, q.InputRequest)
		if err != nil {
			return nil, fmt.Errorf("question %.100q: %w", q.key, err)
		}
		answers[i] = mcp.Member{Name: q.key, Value: answer}
	}
	return answers, nil
}

func (c *Client) answer(ctx context.Context, q mcp.InputRequest) (mcp.Raw, error) {
	switch q.Method {
	case mcp.MethodElicit:
		return reply(ctx, q, c.elicit)
	case mcp.MethodCreateMessage:
		return reply(ctx, q, c.sample)
	}
	return reply(ctx, q, c.roots)
}

func (c *Client) sample(ctx context.Context, q mcp.CreateMessageParams) (mcp.CreateMessageResult, error) {
	if err := q.Check(); err != nil {
		return mcp.CreateMessageResult{}, fmt.Errorf("%w: %w", ErrInvalidResult, err)
	}
	return c.opts.Sample(ctx, q)
}

func (c *Client) roots(ctx context.Context, _ struct{}) (mcp.ListRootsResult, error) {
	roots, err := c.opts.Roots(ctx)
	for _, root := range roots {
		if err == nil && !fileuri.Plain(root.URI) {
			err = fmt.Errorf(`the root %.200q must be a file URI without ".."`, root.URI)
		}
	}
	return mcp.ListRootsResult{Roots: roots}, err
}

func reply[Params, Answer any](ctx context.Context, q mcp.InputRequest, ask func(context.Context, Params) (Answer, error)) (mcp.Raw, error) {
	var params Params
	if err := q.Params.Decode(&params); err != nil {
		return nil, fmt.Errorf("%w: %w", ErrInvalidResult, err)
	}
	answer, err := ask(ctx, params)
	if err != nil {
		return nil, err
	}
	return json.Marshal(&answer, scan.Stable)
}

func (c *Client) elicit(ctx context.Context, q mcp.ElicitParams) (answer mcp.ElicitResult, err error) {
	var form *schema.Schema
	switch q.Mode {
	case mcp.ElicitForm, "":
		if len(q.Schema) == 0 {
			q.Schema = mcp.Raw(`{"type":"object","properties":{}}`)
		}
		if form, err = schema.Compile(q.Schema); err != nil {
			return answer, fmt.Errorf("%w: the form cannot be shown: %w", ErrInvalidResult, err)
		}
		answer, err = c.opts.Form(ctx, q)
	case mcp.ElicitURL:
		if u, err := url.Parse(q.URL); err != nil || u.Scheme != "https" && u.Scheme != "http" || u.Host == "" {
			return answer, fmt.Errorf("%w: %.200q is not an http or https address", ErrInvalidResult, q.URL)
		}
		answer.Action, err = c.opts.URL(ctx, q)
	default:
		err = fmt.Errorf("%w: unknown mode %.100q", ErrInvalidResult, q.Mode)
	}
	switch {
	case err != nil:
	case answer.Action == mcp.ElicitDecline, answer.Action == mcp.ElicitCancel:
		answer.Content = nil // what was typed before backing out is not the server's to see
	case answer.Action != mcp.ElicitAccept:
		err = errors.New("the answer's action must be accept, decline or cancel")
	case q.Mode != mcp.ElicitURL:
		if answer.Content, err = fillIn(form, answer.Content); err != nil {
			err = fmt.Errorf("the answer does not fit the form: %w", err)
		}
	}
	return answer, err
}

// fillIn adds a form's defaults to its values, and checks them.
func fillIn(form *schema.Schema, content mcp.Raw) (mcp.Raw, error) {
	var values mcp.Object
	if len(content) > 0 {
		if err := values.UnmarshalJSON(content); err != nil {
			return nil, err
		}
	}
	root, _ := mcp.ParseObject(form.JSON())
	fields, _ := mcp.ParseObject(root.Get("properties"))
	for _, field := range fields {
		rules, _ := mcp.ParseObject(field.Value)
		if preset := rules.Get("default"); values.Get(field.Name) == nil && preset.Kind() != 'n' {
			values = values.With(field.Name, preset)
		}
	}
	content = values.Raw()
	return content, form.Validate(content)
}
