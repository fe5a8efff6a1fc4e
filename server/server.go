// Package server makes an MCP server of plain Go functions.
//
// [New] returns an [mcp.Handler]. Give it functions with [Tool], [Prompt],
// [Resource] and [Template], then hand it to package transport. It keeps nothing
// between requests, so any replica with the same keys can answer any of them.
//
// A function that asks a question runs again from the top for every answer.
// Read [Ask] and [Once] before writing one.
package server

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"runtime/debug"
	"sync/atomic"
	"time"

	"github.com/mayfly/mayfly/internal/host"
	"github.com/mayfly/mayfly/mcp"
	"github.com/mayfly/mayfly/seal"
)

// Options are the optional settings of a [Server].
type Options struct {
	// Title, Description, WebsiteURL and Icons present the server to people.
	Title, Description, WebsiteURL string
	Icons                          []mcp.Icon
	// Instructions tell a model how to use the server.
	Instructions string

	// Allow says whether the caller in ctx may see and use something. What it
	// refuses is missing from lists, completions and notifications, and is
	// answered like something that does not exist. Reading through a template
	// needs both the template and the URI, percent-decoded, to be allowed. Nil
	// allows everything.
	Allow func(ctx context.Context, kind Kind, name string) bool
	// Complete suggests values for an argument of a prompt or a variable of a
	// template. Those with an enum are completed from it without this. Allow
	// screens a value only if it makes a whole URI.
	Complete func(ctx context.Context, params mcp.CompleteParams) ([]string, error)

	// Cache is the hint on lists and on server/discover. The default is private
	// and stale at once. With Allow, nothing is ever public.
	Cache mcp.CacheHint
	// PageSize is how many items a page of a list holds. The default is 1,000.
	PageSize int
	// Static promises that no list or resource changes, so that clients do not
	// listen. It is implied on a serverless host unless there is a Bus.
	Static bool

	// Keys seal the state that a client holds between rounds. The default is [seal.FromEnv].
	Keys *seal.Keys
	// AnswerWithin is how long a question can be answered. The default is 15 minutes.
	AnswerWithin time.Duration
	// Store records the spent rounds of tools with [ToolOptions.SingleUse].
	Store mcp.Store
	// Bus carries change notifications to the other replicas of this server.
	Bus mcp.Bus
	// Logger takes panics and the causes that clients are not told. The default is [slog.Default].
	Logger *slog.Logger
}

// A Server is an [mcp.Handler] made of Go functions. It is safe for concurrent
// use, and functions can be added and removed while it serves.
type Server struct {
	opts         Options
	info         mcp.Implementation
	meta         mcp.Object // on every result
	statePurpose string

	tools     catalogue[*tool]
	prompts   catalogue[*prompt]
	resources catalogue[reader]
	templates catalogue[*template]
	matchers  matchers

	extensions extensions
	changes    changes
	serving    atomic.Bool // a request has come, so lists may be held somewhere
}

// New returns a server without functions. Replicas of one server share its
// name. Options may be nil.
//
// New panics if MAYFLY_KEYS is malformed. To get an error instead, call
// [seal.FromEnv] and set [Options.Keys].
func New(name, version string, opts *Options) *Server {
	s := &Server{statePurpose: "requestState of " + name}
	if opts != nil {
		s.opts = *opts
	}
	o := &s.opts
	if o.Keys == nil {
		var err error
		o.Keys, err = seal.FromEnv()
		must(err)
	}
	o.Logger = cmp.Or(o.Logger, slog.Default())
	o.PageSize = cmp.Or(max(o.PageSize, 0), 1000)
	o.AnswerWithin = cmp.Or(max(o.AnswerWithin, 0), 15*time.Minute)
	o.Static = o.Static || (o.Bus == nil && host.Serverless())
	if o.Allow != nil {
		o.Cache.Scope = mcp.CachePrivate
	}

	s.info = mcp.Implementation{
		Name: name, Version: version, Title: o.Title, Description: o.Description, WebsiteURL: o.WebsiteURL, Icons: o.Icons,
	}
	info, err := mcp.ObjectOf(s.info)
	must(err)
	s.meta = mcp.Object{{Name: mcp.MetaServerInfo, Value: info.Raw()}}
	s.tools.kind, s.prompts.kind, s.resources.kind, s.templates.kind = KindTool, KindPrompt, KindResource, KindTemplate
	return s
}

// must stops a program whose definitions are wrong, before it serves anything.
func must(err error) {
	if err != nil {
		panic(fmt.Errorf("server: %w", err))
	}
}

// Info returns what the server says about itself.
func (s *Server) Info() mcp.Implementation { return s.info }

// ServeMCP implements [mcp.Handler].
func (s *Server) ServeMCP(ctx context.Context, req *mcp.Request) (result mcp.Result, err error) {
	defer s.conclude(ctx, req, &result, &err)
	if !s.serving.Load() {
		s.serving.Store(true)
	}
	switch req.Method {
	case mcp.MethodCallTool, mcp.MethodGetPrompt, mcp.MethodReadResource:
		return s.invoke(&call{Context: ctx, server: s, req: req})
	case mcp.MethodDiscover:
		return s.discover()
	case mcp.MethodListTools:
		return s.tools.list(ctx, s, req)
	case mcp.MethodListPrompts:
		if s.hasPrompts() {
			return s.prompts.list(ctx, s, req)
		}
	case mcp.MethodListResources:
		if s.hasResources() {
			return s.resources.list(ctx, s, req)
		}
	case mcp.MethodListResourceTemplates:
		if s.hasResources() {
			return s.templates.list(ctx, s, req)
		}
	case mcp.MethodComplete:
		if s.hasCompletions() {
			return s.complete(ctx, req)
		}
	case mcp.MethodListen:
		return s.listen(ctx, req)
	default:
		if h := s.extensions.handler(req.Method); h != nil {
			return h.ServeMCP(ctx, req)
		}
	}
	return mcp.Result{}, mcp.MethodNotFound(req.Method)
}

// conclude, deferred, turns a panic into an error and signs a result.
func (s *Server) conclude(ctx context.Context, req *mcp.Request, result *mcp.Result, err *error) {
	switch p := recover(); {
	case p != nil:
		s.opts.Logger.Error("panic", "method", req.Method, "name", req.Name, "value", p, "stack", string(debug.Stack()))
		*result, *err = mcp.Result{}, mcp.Errorf(mcp.CodeInternal, "internal error")
	case *err != nil:
		if e, ok := errors.AsType[*mcp.Error](*err); ok && callOf(ctx) != nil {
			foreign := *e // to the function that called this server without a connection
			foreign.Peer, *err = true, &foreign
		}
	case len(result.Meta) == 0:
		result.Meta = s.meta
	default:
		result.Meta = result.Meta.With(mcp.MetaServerInfo, s.meta[0].Value)
	}
}

func (s *Server) hasPrompts() bool   { return s.prompts.used.Load() }
func (s *Server) hasResources() bool { return s.resources.used.Load() || s.templates.used.Load() }
func (s *Server) hasCompletions() bool {
	return s.opts.Complete != nil || s.hasPrompts() || s.templates.used.Load()
}

func (s *Server) capabilities() mcp.ServerCapabilities {
	changing := !s.opts.Static
	c := mcp.ServerCapabilities{
		Tools:      &mcp.ListCapability{ListChanged: changing},
		Logging:    &mcp.Settings{},
		Extensions: s.extensions.settings(),
	}
	if s.hasPrompts() {
		c.Prompts = &mcp.ListCapability{ListChanged: changing}
	}
	if s.hasResources() {
		c.Resources = &mcp.ResourceCapability{ListChanged: changing, Subscribe: changing}
	}
	if s.hasCompletions() {
		c.Completions = &mcp.Settings{}
	}
	return c
}

func (s *Server) discover() (mcp.Result, error) {
	result, err := mcp.NewResult(mcp.ResultComplete, mcp.DiscoverResult{
		SupportedVersions: []string{mcp.Version},
		Capabilities:      s.capabilities(),
		Instructions:      s.opts.Instructions,
	})
	return result.WithCacheHint(s.opts.Cache), err
}

func (s *Server) allows(ctx context.Context, kind Kind, name string) bool {
	return s.opts.Allow == nil || s.opts.Allow(ctx, kind, name)
}
