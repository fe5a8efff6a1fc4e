package tasks

import (
	"context"
	"errors"

	"github.com/mayfly/mayfly/mcp"
)

// ServeMCP answers tasks/get, tasks/update and tasks/cancel. Another caller's
// task is answered like one that does not exist.
func (m *Manager) ServeMCP(ctx context.Context, req *mcp.Request) (mcp.Result, error) {
	var serve func(context.Context, *mcp.Request, *record) (mcp.Result, error)
	switch req.Method {
	case mcp.MethodGetTask:
		serve = m.get
	case mcp.MethodUpdateTask:
		serve = m.update
	case mcp.MethodCancelTask:
		serve = m.cancel
	default:
		return mcp.Result{}, mcp.MethodNotFound(req.Method)
	}
	if !declared(req) {
		return mcp.Result{}, notDeclared()
	}
	r, err := m.find(ctx, req.Name)
	if err != nil {
		return mcp.Result{}, refusal(req.Name, err)
	}
	return serve(ctx, req, r)
}

func declared(req *mcp.Request) bool {
	return req.Meta.Capabilities.Extensions[mcp.ExtensionTasks].Kind() == '{'
}

func notDeclared() error {
	return mcp.MissingCapability(mcp.ClientCapabilities{Extensions: map[string]mcp.Raw{mcp.ExtensionTasks: mcp.Raw("{}")}})
}

// refusal is what a client is told of an error from the store. It is nil for nil.
func refusal(id string, err error) error {
	if errors.Is(err, mcp.ErrNotFound) {
		return mcp.Errorf(mcp.CodeInvalidParams, "task %.100q is unknown or has expired", id)
	}
	return err
}

// find returns a task of the caller in ctx.
func (m *Manager) find(ctx context.Context, id string) (*record, error) {
	if !m.Owns(id) {
		return nil, mcp.ErrNotFound
	}
	m.start()
	r, _, err := m.load(ctx, id)
	if err == nil && r.Caller != mcp.CallerFrom(ctx).ID() {
		return nil, mcp.ErrNotFound
	}
	return r, err
}

func (m *Manager) get(ctx context.Context, _ *mcp.Request, r *record) (mcp.Result, error) {
	return mcp.NewResult(mcp.ResultComplete, m.view(m.attend(ctx, r)))
}

func (m *Manager) update(ctx context.Context, req *mcp.Request, r *record) (mcp.Result, error) {
	responses, err := mcp.ParseObject(req.Params.Get("inputResponses"))
	if err != nil {
		return mcp.Result{}, mcp.Errorf(mcp.CodeInvalidParams, `%s needs an "inputResponses" object`, req.Method)
	}
	m.attend(ctx, r)
	_, err = m.modify(ctx, r.ID, func(r *record) bool { return r.answer(responses) })
	return mcp.Result{}, refusal(r.ID, err)
}

func (m *Manager) cancel(ctx context.Context, _ *mcp.Request, r *record) (mcp.Result, error) {
	_, err := m.modify(ctx, r.ID, func(r *record) bool {
		r.end(mcp.TaskCancelled, m.opts.TTL)
		return true
	})
	return mcp.Result{}, refusal(r.ID, err)
}
