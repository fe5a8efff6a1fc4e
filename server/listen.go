package server

import (
	"context"
	"hash/maphash"
	"slices"
	"sync"

	"github.com/mayfly/mayfly/internal/hub"
	"github.com/mayfly/mayfly/mcp"
)

// changes reaches the listeners of this replica and, over a bus, of the others.
type changes struct {
	hub    hub.Hub
	mu     sync.Mutex
	mirror *hub.Mirror // made on first use, which may be what starts the bus
}

// ResourceUpdated tells those who listen to a resource, on every replica, that
// it has changed. It never waits for them.
func (s *Server) ResourceUpdated(uri string) { s.publish(mcp.ResourceUpdated(uri)) }

func (s *Server) listChanged(kind Kind) {
	if s.serving.Load() {
		s.publish(mcp.Notification{Method: kind.list().Changed})
	}
}

func (s *Server) publish(n mcp.Notification) {
	s.changes.hub.Publish(n)
	if mirror := s.mirror(); mirror != nil {
		if err := mirror.Send(n); err != nil {
			s.opts.Logger.Warn("other replicas were not told of a change", "method", n.Method, "error", err)
		}
	}
}

// mirror returns nil without a bus that works. The next call tries again.
func (s *Server) mirror() *hub.Mirror {
	if s.opts.Bus == nil {
		return nil
	}
	s.changes.mu.Lock()
	defer s.changes.mu.Unlock()
	if s.changes.mirror == nil {
		mirror, err := hub.NewMirror(s.opts.Bus, "server/"+s.info.Name, s.changes.hub.Publish)
		if err != nil {
			s.opts.Logger.Warn("changes are not shared with other replicas", "error", err)
			return nil
		}
		s.changes.mirror = mirror
	}
	return s.changes.mirror
}

func (s *Server) listen(ctx context.Context, req *mcp.Request) (mcp.Result, error) {
	asked, err := hub.Requested(req)
	if err != nil {
		return mcp.Result{}, err
	}
	agreed := s.capabilities().Honoured(asked)
	agreed.Tasks = nil // only their extension knows whose they are
	if s.opts.Allow != nil {
		agreed.Resources = slices.DeleteFunc(slices.Clone(agreed.Resources), func(uri string) bool { return s.reader(ctx, uri) == nil })
	}
	listener := hub.NewListener()
	defer s.changes.hub.Join(listener, agreed)()
	if s.opts.Allow != nil && req.Sink != nil {
		req = s.screened(ctx, req, agreed)
	}
	for _, e := range s.extensions.all() {
		if e.Listen == nil {
			continue
		}
		leave, err := e.Listen(ctx, req, asked, &agreed, extensionSink{listener})
		if err != nil {
			return mcp.Result{}, err
		}
		if leave != nil {
			defer leave()
		}
	}
	if !s.opts.Static {
		s.mirror()
	} else if len(agreed.Tasks) == 0 && agreed.Extra == nil {
		// Nothing can ever come, so acknowledge and close.
		var cancel context.CancelFunc
		ctx, cancel = context.WithCancel(ctx)
		cancel()
	}
	return listener.Serve(ctx, req, agreed)
}

// An extensionSink coalesces only a task's notifications, each of which holds its whole state.
type extensionSink struct{ listener *hub.Listener }

func (s extensionSink) Send(n mcp.Notification) error {
	if n.Method == mcp.NotifyTask {
		return s.listener.Send(n)
	}
	return s.listener.SendEvent(n)
}

// screened returns req with a sink that drops changes to what the caller cannot
// see. Allow runs on the stream's own goroutine, so it slows no publisher.
func (s *Server) screened(ctx context.Context, req *mcp.Request, agreed mcp.Filter) *mcp.Request {
	seed := maphash.MakeSeed()
	seen := map[string]uint64{}
	for method, wanted := range map[string]bool{
		mcp.NotifyToolsChanged: agreed.ToolsChanged, mcp.NotifyPromptsChanged: agreed.PromptsChanged,
		mcp.NotifyResourcesChanged: agreed.ResourcesChanged,
	} {
		if wanted {
			seen[method] = s.visible(ctx, seed, method)
		}
	}
	screened := *req
	screened.Sink = mcp.SinkFunc(func(n mcp.Notification) error {
		if before, listed := seen[n.Method]; listed {
			if seen[n.Method] = s.visible(ctx, seed, n.Method); seen[n.Method] == before {
				return nil
			}
		}
		if n.Method == mcp.NotifyResourceUpdated && s.reader(ctx, n.Params.Text("uri")) == nil {
			return nil
		}
		return req.Sink.Send(n)
	})
	return &screened
}

// visible returns a hash of the caller's view of the lists that a notification outdates.
func (s *Server) visible(ctx context.Context, seed maphash.Seed, changed string) uint64 {
	var h maphash.Hash
	h.SetSeed(seed)
	switch changed {
	case mcp.NotifyToolsChanged:
		s.tools.hashVisible(ctx, s, &h)
	case mcp.NotifyPromptsChanged:
		s.prompts.hashVisible(ctx, s, &h)
	default:
		s.resources.hashVisible(ctx, s, &h)
		s.templates.hashVisible(ctx, s, &h)
	}
	return h.Sum64()
}
