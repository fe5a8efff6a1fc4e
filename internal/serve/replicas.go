package serve

import (
	"context"
	"sync"

	"github.com/mayfly/mayfly/cluster"
	"github.com/mayfly/mayfly/mcp"
)

// replicas is a cluster node that can wait for the calls forwarded to it.
type replicas struct {
	*cluster.Node
	mu    sync.RWMutex
	calls *sync.WaitGroup // nil once calls are refused
}

func newReplicas(node *cluster.Node) *replicas {
	return &replicas{Node: node, calls: new(sync.WaitGroup)}
}

func (r *replicas) Accept(serve func(context.Context, string, *mcp.Request) (mcp.Result, error), lost func(string)) {
	r.Node.Accept(func(ctx context.Context, key string, req *mcp.Request) (mcp.Result, error) {
		if req.Method != mcp.MethodListen {
			calls := r.enter()
			if calls == nil {
				return mcp.Result{}, mcp.Errorf(mcp.CodeUnavailable, "the replica that runs the server is shutting down")
			}
			defer calls.Done()
		}
		return serve(ctx, key, req)
	}, lost)
}

func (r *replicas) enter() *sync.WaitGroup {
	r.mu.RLock()
	defer r.mu.RUnlock()
	if r.calls != nil {
		r.calls.Add(1)
	}
	return r.calls
}

// drain waits for the forwarded calls until ctx ends. No other replica can
// take a process over before it has gone, so new calls are served for as long
// as the present ones take, and refused only while those new ones finish.
func (r *replicas) drain(ctx context.Context) {
	for _, next := range []*sync.WaitGroup{new(sync.WaitGroup), nil} {
		r.mu.Lock()
		calls := r.calls
		r.calls = next
		r.mu.Unlock()
		finished := make(chan struct{})
		go func() {
			calls.Wait()
			close(finished)
		}()
		select {
		case <-finished:
		case <-ctx.Done():
		}
	}
}
