package gateway

import (
	"context"
	"strings"
	"time"

	"github.com/mayfly/mayfly/mcp"
	"github.com/mayfly/mayfly/seal"
)

// An upstream's request state and task ids leave the gateway as sealed tickets,
// so that only their caller can present them and they find their way back. The
// upstream decides how long they are good for; these are upper bounds.
const (
	stateLife = 24 * time.Hour
	taskLife  = 365 * 24 * time.Hour
)

// A ticket is something of an upstream's that a client holds.
type ticket struct {
	server  string
	replica string // where it must go, if not just anywhere
	value   string
}

const ticketFormat = "1"

func (g *Gateway) sealTicket(b seal.Binding, t ticket, life time.Duration) (string, error) {
	token, err := g.opts.Keys.Seal(b, []byte(strings.Join([]string{ticketFormat, t.server, t.replica, t.value}, "\x00")), life)
	if err != nil {
		return "", mcp.Errorf(mcp.CodeInternal, "the gateway cannot seal the server's %s: %v", b.Purpose, err)
	}
	return token, nil
}

func (g *Gateway) openTicket(b seal.Binding, token string) (ticket, error) {
	payload, err := g.opts.Keys.Open(b, token)
	if err != nil {
		return ticket{}, err
	}
	fields := strings.SplitN(string(payload), "\x00", 4)
	if len(fields) != 4 || fields[0] != ticketFormat {
		return ticket{}, seal.ErrInvalid
	}
	return ticket{fields[1], fields[2], fields[3]}, nil
}

func (s *server) stateBinding(ctx context.Context, req *mcp.Request) seal.Binding {
	digest := req.Digest()
	return seal.Binding{Purpose: "relayed request state", Caller: mcp.CallerFrom(ctx).ID(), Subject: append(digest[:], s.name...)}
}

func taskBinding(ctx context.Context) seal.Binding {
	return seal.Binding{Purpose: "relayed task id", Caller: mcp.CallerFrom(ctx).ID()}
}

// relay sends a permitted call to the upstream, unwrapping and wrapping its tickets.
func (s *server) relay(ctx context.Context, req *mcp.Request) (mcp.Result, error) {
	if !mcp.MayAsk(req.Method) { // a task of the gateway's is following one of the upstream's
		return s.g.relayTask(ctx, s.g.view.Load(), s, req)
	}
	var back ticket
	if req.RequestState != "" {
		var err error
		if back, err = s.g.openTicket(s.stateBinding(ctx, req), req.RequestState); err != nil {
			return mcp.Result{}, mcp.Errorf(mcp.CodeInvalidParams, "requestState is not valid: %v", err)
		}
		req = new(*req)
		req.RequestState = back.value
	}
	res, replica, err := s.backend.send(ctx, req, back.replica)
	if err != nil || res.IsComplete() {
		return res, err
	}
	member, binding, life := "requestState", s.stateBinding(ctx, req), stateLife
	if res.Type == mcp.ResultTask {
		member, binding, life = "taskId", taskBinding(ctx), taskLife
	}
	if res.Members.Get(member) == nil {
		return res, nil
	}
	token, err := s.g.sealTicket(binding, ticket{s.name, replica, res.Members.Text(member)}, life)
	res.Members = res.Members.With(member, mcp.Quote(token))
	return res, err
}

// serveTask serves a request about a task of the gateway's own or an upstream's.
func (g *Gateway) serveTask(ctx context.Context, v *view, only *server, req *mcp.Request) (mcp.Result, error) {
	if req.Meta.Capabilities.Extensions[mcp.ExtensionTasks] == nil {
		return mcp.Result{}, errNeedsTasks()
	}
	if g.ownsTask(req.Name) {
		return g.opts.Tasks.ServeMCP(ctx, req)
	}
	return g.relayTask(ctx, v, only, req)
}

func (g *Gateway) ownsTask(id string) bool { return g.opts.Tasks != nil && g.opts.Tasks.Owns(id) }

func errNeedsTasks() error {
	return mcp.MissingCapability(mcp.ClientCapabilities{Extensions: map[string]mcp.Raw{mcp.ExtensionTasks: mcp.Raw("{}")}})
}

// findTask returns the server that a task id was issued for. Unknown, expired and foreign ids look alike.
func (g *Gateway) findTask(ctx context.Context, v *view, only *server, id string) (*server, ticket, error) {
	t, err := g.openTicket(taskBinding(ctx), id)
	s := v.byName[t.server]
	if err != nil || s == nil || only != nil && only.name != s.name || !s.access(ctx).reaches() {
		return nil, t, mcp.Errorf(mcp.CodeInvalidParams, "task not found: it has expired, or was never yours")
	}
	return s, t, nil
}

func (g *Gateway) relayTask(ctx context.Context, v *view, only *server, req *mcp.Request) (mcp.Result, error) {
	s, t, err := g.findTask(ctx, v, only, req.Name)
	if err != nil {
		return mcp.Result{}, err
	}
	inner := *req
	inner.Name = t.value
	res, _, err := s.backend.send(ctx, &inner, t.replica)
	if res.Members.Get("taskId") != nil {
		res.Members = res.Members.With("taskId", mcp.Quote(req.Name))
	}
	return res, err
}
