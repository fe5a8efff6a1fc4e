package cache

import (
	"hash/maphash"
	"strings"
	"sync/atomic"

	"github.com/mayfly/mayfly/mcp"
)

// epochs counts invalidations. A result is good only while its request's epoch
// is the one that stood before it was sent, so nothing has to be searched for
// and an invalidation that overtakes a result outdates that too.
type epochs struct {
	all, tools, prompts, resources atomic.Uint64

	seed maphash.Seed
	uris [256]atomic.Uint32 // URIs that share a counter cost each other a miss
}

func (e *epochs) of(req *mcp.Request) uint64 {
	epoch := e.all.Load()
	if list, ok := mcp.ListOf(req.Method); ok {
		return epoch + e.list(list.Changed).Load()
	}
	if req.Method == mcp.MethodReadResource {
		return epoch + uint64(e.uri(req.Name).Load())
	}
	return epoch
}

func (e *epochs) advance(n mcp.Notification) {
	if counter := e.list(n.Method); counter != nil {
		counter.Add(1)
	}
	if n.Method != mcp.NotifyResourceUpdated {
		return
	}
	// An update may name a part of the resource that was read.
	for uri := n.Params.Text("uri"); uri != ""; uri = uri[:max(strings.LastIndexAny(uri, "/?#"), 0)] {
		e.uri(uri).Add(1)
	}
}

func (e *epochs) list(changed string) *atomic.Uint64 {
	switch changed {
	case mcp.NotifyToolsChanged:
		return &e.tools
	case mcp.NotifyPromptsChanged:
		return &e.prompts
	case mcp.NotifyResourcesChanged:
		return &e.resources
	}
	return nil
}

func (e *epochs) uri(uri string) *atomic.Uint32 {
	// Hashing only the end keeps advance linear in the length of a URI.
	uri = strings.TrimSuffix(uri, "/")
	return &e.uris[maphash.String(e.seed, uri[max(len(uri)-256, 0):])%uint64(len(e.uris))]
}
