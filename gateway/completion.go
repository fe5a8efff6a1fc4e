package gateway

import (
	"context"
	"maps"
	"slices"

	"github.com/yosida95/uritemplate/v3"

	"github.com/mayfly/mayfly/internal/scan"
	"github.com/mayfly/mayfly/internal/urifill"
	"github.com/mayfly/mayfly/mcp"
)

// A reference is what a completion request is about.
type reference struct {
	kind    kind
	name    string
	members mcp.Object
}

func referenceOf(req *mcp.Request) (reference, error) {
	members, _ := mcp.ParseObject(req.Params.Get("ref"))
	_, ambiguous := members.Lookalike("type", "name", "uri")
	switch mcp.ReferenceType(members.Text("type")) {
	case mcp.RefPrompt:
		if !ambiguous {
			return reference{kindPrompt, members.Text("name"), members}, nil
		}
	case mcp.RefResource:
		if !ambiguous {
			return reference{kindResource, members.Text("uri"), members}, nil
		}
	}
	return reference{}, mcp.Errorf(mcp.CodeInvalidParams, "params.ref must be a %s with a name or a %s with a uri", mcp.RefPrompt, mcp.RefResource)
}

// complete serves a completion, without the values that would make a URI which the caller may not see.
func (s *server) complete(ctx context.Context, req *mcp.Request) (mcp.Result, error) {
	ref, err := referenceOf(req)
	if err == nil {
		err = s.permit(ctx, ref.kind, ref.name)
	}
	if err != nil {
		return mcp.Result{}, err
	}
	res, _, err := s.backend.send(ctx, req, "")
	access := s.access(ctx)
	if err != nil || ref.kind != kindResource || !access.namesResources() {
		return res, err
	}
	uriWith := expander(ref.name, req.Params)
	completion, _ := mcp.ParseObject(res.Members.Get("completion"))
	values, _ := scan.Elements(completion.Get("values"))
	offered := len(values)
	values = slices.DeleteFunc(values, func(value mcp.Raw) bool {
		uri, err := uriWith(scan.Text(value))
		return err != nil || !access.allows(kindResource, uri)
	})
	if len(values) < offered {
		res.Members = res.Members.With("completion", completion.Without("total").With("values", scan.Array(values)).Raw())
	}
	return res, nil
}

// expander returns what fills in a template with a completion's earlier arguments and a value for the one being typed.
func expander(text string, params mcp.Object) func(value string) (uri string, err error) {
	template, invalid := uritemplate.New(text)
	var asked mcp.CompleteParams
	if invalid == nil {
		invalid = params.Decode(&asked)
	}
	variables := map[string]string{}
	maps.Copy(variables, asked.Context.Arguments)
	return func(value string) (string, error) {
		if invalid != nil {
			return "", invalid
		}
		variables[asked.Argument.Name] = value
		return urifill.Expand(template, variables)
	}
}
