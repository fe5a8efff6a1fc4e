package server

import (
	"context"
	"net/url"
	"slices"
	"strings"

	"github.com/mayfly/mayfly/internal/urifill"
	"github.com/mayfly/mayfly/mcp"
)

const maxCompletions = 100 // the protocol's limit

func (s *Server) complete(ctx context.Context, req *mcp.Request) (mcp.Result, error) {
	var params mcp.CompleteParams
	if err := req.DecodeParams(&params); err != nil {
		return mcp.Result{}, err
	}
	fields, err := s.referenced(ctx, params.Ref)
	if err != nil {
		return mcp.Result{}, err
	}
	if params.Argument.Name == "" {
		return mcp.Result{}, mcp.Errorf(mcp.CodeInvalidParams, "%s needs params.argument.name", req.Method)
	}
	var values []string
	if field, _ := fields.field(params.Argument.Name); len(field.choices) > 0 {
		typed := strings.ToLower(params.Argument.Value)
		for _, choice := range field.choices {
			if strings.HasPrefix(strings.ToLower(choice), typed) {
				values = append(values, choice)
			}
		}
	} else if s.opts.Complete != nil {
		if values, err = s.opts.Complete(ctx, params); err != nil {
			return mcp.Result{}, requestFailure(err)
		}
	}
	if t, ok := s.templates.get(params.Ref.URI); ok && params.Ref.Type == mcp.RefResource && s.opts.Allow != nil {
		values = slices.DeleteFunc(slices.Clone(values), func(value string) bool {
			uri, whole := t.uriWith(params, value)
			return whole && !s.allows(ctx, KindResource, uri)
		})
	}
	return encodeResult(mcp.CompleteResult{Completion: mcp.Completion{
		Values:  values[:min(len(values), maxCompletions)],
		Total:   new(len(values)),
		HasMore: new(len(values) > maxCompletions),
	}})
}

func (s *Server) referenced(ctx context.Context, ref mcp.Reference) (textFields, error) {
	switch ref.Type {
	case mcp.RefPrompt:
		p, err := s.prompts.find(ctx, s, ref.Name)
		if err != nil {
			return textFields{}, err
		}
		return p.textFields, nil
	case mcp.RefResource:
		t, err := s.templates.find(ctx, s, ref.URI)
		if err == nil {
			return t.textFields, nil
		}
		if _, missing := s.resources.find(ctx, s, ref.URI); missing == nil {
			return textFields{}, nil
		}
		return textFields{}, err
	}
	return textFields{}, mcp.Errorf(mcp.CodeInvalidParams, "ref.type must be %q or %q", mcp.RefPrompt, mcp.RefResource)
}

// uriWith returns the URI, percent-decoded, that a suggested value leads to,
// unless a required variable is still unknown.
func (t *template) uriWith(params mcp.CompleteParams, suggested string) (uri string, whole bool) {
	values := map[string]string{}
	for _, field := range t.fields {
		text, known := params.Context.Arguments[field.Name]
		if field.Name == params.Argument.Name {
			text, known = suggested, true
		}
		if known {
			values[field.Name] = text
		} else if field.Required {
			return "", false
		}
	}
	uri, err := urifill.Expand(t.pattern, values)
	if err == nil {
		uri, err = url.PathUnescape(uri)
	}
	return uri, err == nil
}
