package gateway

import (
	"context"
	"slices"
	"strings"
	"time"

	"github.com/mayfly/mayfly/auth"
	"github.com/mayfly/mayfly/internal/host"
	"github.com/mayfly/mayfly/mcp"
	"github.com/mayfly/mayfly/telemetry"
)

// A server is one upstream under its own names, as one Config lets callers see it.
type server struct {
	g                *Gateway
	name, prefix     string
	nameLength       int
	include, exclude []string
	taskAfter        time.Duration
	policy           *policy
	backend          *backend
}

func newServer(g *Gateway, u Upstream, p *policy, nameLength int) *server {
	return &server{
		g: g, name: u.Name, prefix: prefixOf(u.Name, nameLength), nameLength: nameLength,
		include: u.IncludeTools, exclude: u.ExcludeTools, taskAfter: u.TaskAfter, policy: p,
	}
}

func (s *server) access(ctx context.Context) access {
	return s.policy.access(mcp.CallerFrom(ctx), s.name)
}

// switchedOff reports whether the config hides a tool from everyone.
func (s *server) switchedOff(k kind, name string) bool {
	return k == kindTool && (s.include != nil && !slices.Contains(s.include, name) ||
		slices.ContainsFunc(s.exclude, func(excluded string) bool { return strings.EqualFold(excluded, name) }))
}

// permit returns the refusal, if any, of the caller's use of something.
func (s *server) permit(ctx context.Context, k kind, name string) error {
	if !s.access(ctx).allows(k, name) {
		return mcp.Errorf(mcp.CodeForbidden, "the gateway's rules do not allow you the %s %.200q", k, name)
	}
	if s.switchedOff(k, name) {
		return unknown(k, name)
	}
	if caller := mcp.CallerFrom(ctx); k == kindTool && len(s.policy.scopes) > 0 && !s.policy.exempts(&caller) {
		return auth.Require(ctx, s.policy.scopesFor(name, joinedName(s.prefix, name, s.nameLength))...)
	}
	return nil
}

func unknown(k kind, name string) error {
	return mcp.Errorf(mcp.CodeInvalidParams, "unknown %s: %.200q", k, name)
}

// ServeMCP serves every method but listen and those of tasks.
func (s *server) ServeMCP(ctx context.Context, req *mcp.Request) (mcp.Result, error) {
	if mcp.MayAsk(req.Method) {
		return s.call(ctx, req)
	}
	telemetry.Routed(ctx, s.name, "", false)
	if !s.access(ctx).reaches() {
		return mcp.Result{}, mcp.Errorf(mcp.CodeForbidden, "the gateway's rules allow you nothing on the server %q", s.name)
	}
	if list, isList := mcp.ListOf(req.Method); isList {
		return s.list(ctx, list, req)
	}
	switch req.Method {
	case mcp.MethodDiscover:
		return s.discover(ctx, req)
	case mcp.MethodComplete:
		return s.complete(ctx, req)
	}
	if err := s.permit(ctx, kindOther, req.Method); err != nil {
		return mcp.Result{}, err
	}
	res, _, err := s.backend.send(ctx, req, "")
	return res, err
}

// call serves a tool, a prompt or a resource.
func (s *server) call(ctx context.Context, req *mcp.Request) (mcp.Result, error) {
	k := kindOf(req.Method)
	if err := s.permit(ctx, k, req.Name); err != nil {
		telemetry.Routed(ctx, s.name, req.Name, false)
		return mcp.Result{}, err
	}
	var listed *item
	if k != kindResource {
		listed = s.known(ctx, listOfKind(k)).find(req.Name)
	}
	telemetry.Routed(ctx, s.name, req.Name, listed != nil)
	if listed != nil && len(listed.params) > 0 && !s.backend.checksHeaders() {
		if err := listed.params.Check(req); err != nil {
			return mcp.Result{}, err
		}
	}
	if s.taskAfter > 0 {
		return s.g.opts.Tasks.After(ctx, req, s.taskAfter, mcp.HandlerFunc(s.relay))
	}
	res, err := s.relay(ctx, req)
	if err == nil && k == kindResource && res.IsComplete() {
		res = s.scoped(res)
	}
	return res, err
}

// scoped keeps shared caches from serving what the rules decide about.
func (s *server) scoped(res mcp.Result) mcp.Result {
	hint := res.CacheHint()
	if s.policy.restricts() {
		hint.Scope = mcp.CachePrivate
	}
	return res.WithCacheHint(hint)
}

func (s *server) discover(ctx context.Context, req *mcp.Request) (mcp.Result, error) {
	found, err := s.offers(ctx, req.Meta)
	if err != nil {
		return mcp.Result{}, err
	}
	res, err := mcp.NewResult(mcp.ResultComplete, found)
	return s.scoped(res), err
}

// offers returns the upstream's discovery, with what the gateway adds to it.
func (s *server) offers(ctx context.Context, meta mcp.RequestMeta) (found mcp.DiscoverResult, err error) {
	res, _, err := s.backend.send(ctx, &mcp.Request{Method: mcp.MethodDiscover, Meta: meta}, "")
	if err != nil {
		return found, err
	}
	if err := res.WithCacheHint(res.CacheHint()).Decode(&found); err != nil {
		return found, mcp.Errorf(mcp.CodeInternal, "the server's discovery is malformed").Because(err)
	}
	found.SupportedVersions = []string{mcp.Version}
	can := &found.Capabilities
	if !host.Serverless() { // a restart or a reload can change any list
		for _, list := range []*mcp.ListCapability{can.Tools, can.Prompts} {
			if list != nil {
				list.ListChanged = true
			}
		}
		if can.Resources != nil {
			can.Resources.ListChanged = true
		}
	}
	if s.taskAfter > 0 {
		declareTasks(can)
	}
	return found, nil
}

func declareTasks(can *mcp.ServerCapabilities) {
	if can.Extensions == nil {
		can.Extensions = map[string]mcp.Raw{}
	}
	can.Extensions[mcp.ExtensionTasks] = mcp.Raw("{}")
}
