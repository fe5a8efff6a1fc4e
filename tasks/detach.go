package tasks

import (
	"context"
	"errors"

	"github.com/mayfly/mayfly/mcp"
	"github.com/mayfly/mayfly/server"
)

// Extend adds the extension to s, whose tools can then call [Manager.Detach].
// Call it once, before anything else. Servers with different names can share a store.
func (m *Manager) Extend(s *server.Server) {
	if m.server != nil {
		panic("tasks: a Manager extends one server")
	}
	m.server, m.space = s, spaceOf(s.Info().Name)
	s.Extend(server.Extension{
		Name:    mcp.ExtensionTasks,
		Methods: map[string]mcp.Handler{mcp.MethodGetTask: m, mcp.MethodUpdateTask: m, mcp.MethodCancelTask: m},
		Listen: func(ctx context.Context, req *mcp.Request, asked mcp.Filter, agreed *mcp.Filter, sink mcp.Sink) (leave func(), err error) {
			agreed.Tasks, leave, err = m.Listen(ctx, req, asked.Tasks, sink)
			return leave, err
		},
	})
}

// DetachOptions are the optional settings of [Manager.Detach].
type DetachOptions struct {
	// Required refuses a client without the extension, with error -32021,
	// instead of giving it an ordinary call.
	Required bool
	// Restartable lets another replica continue the task when this one dies or
	// shuts down. The function runs from the top again, skipping the
	// [server.Once] steps that finished; a step that was under way is repeated.
	// Of the request's context it has only the caller.
	Restartable bool
}

type insideKey struct{}

// Detach makes a task of the tool call that ctx belongs to. Like [server.Ask]
// it returns an error, which the function should return. The client gets the
// task's id, and the function RUNS AGAIN FROM THE TOP in the background, where
// Detach returns nil. So call it first, or keep earlier effects in [server.Once].
//
// Questions before Detach are rounds of the request; later ones go through
// tasks/update. [server.Progress] sets the task's status message, and
// tasks/cancel ends ctx. For a client without the extension, Detach returns nil
// at once. Options may be nil.
func (m *Manager) Detach(ctx context.Context, opts *DetachOptions) error {
	req := server.Request(ctx)
	if req == nil || ctx.Value(insideKey{}) == m {
		return nil
	}
	var o DetachOptions
	if opts != nil {
		o = *opts
	}
	if !o.Required && (req.Method != mcp.MethodCallTool || !declared(req)) {
		return nil
	}
	return server.Suspend(ctx, func(ctx context.Context, state string) (mcp.Result, error) {
		switch {
		case m.server == nil:
			return mcp.Result{}, errors.New("tasks: Detach needs Manager.Extend")
		case req.Method != mcp.MethodCallTool:
			return mcp.Result{}, errors.New("tasks: only a tool call can become a task")
		case !declared(req):
			return mcp.Result{}, notDeclared()
		}
		return m.detach(ctx, req, state, o.Restartable)
	})
}

func (m *Manager) detach(ctx context.Context, req *mcp.Request, state string, restartable bool) (mcp.Result, error) {
	j := m.newJob(ctx, newID(), req)
	j.state = state
	j.runOnServer(restartable)
	var from *restart
	if restartable {
		from = &restart{
			Caller: mcp.CallerFrom(ctx), Tool: req.Name, Arguments: req.Arguments, State: state,
			ClientInfo: req.Meta.ClientInfo, Capabilities: req.Meta.Capabilities, Meta: req.Meta.Extra,
		}
	}
	r, result, err := j.create(ctx, from)
	if err == nil {
		go j.drive(r, nil)
	}
	return result, err
}

func (j *job) runOnServer(restartable bool) {
	var save func(string) error
	if j.restartable = restartable; restartable {
		save = j.checkpoint
	}
	j.values = context.WithValue(j.values, insideKey{}, j.m)
	j.next = mcp.HandlerFunc(func(ctx context.Context, req *mcp.Request) (mcp.Result, error) {
		return j.m.server.Resume(ctx, req, save)
	})
}
