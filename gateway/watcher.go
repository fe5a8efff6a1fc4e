package gateway

import (
	"context"
	"crypto/sha256"
	"sync"
	"sync/atomic"
	"time"

	"github.com/mayfly/mayfly/internal/wire"
	"github.com/mayfly/mayfly/mcp"
)

const (
	// burstWait lets a burst of change notifications end before the lists are read.
	burstWait = 20 * time.Millisecond
	// askTimeout bounds the watcher's own requests.
	askTimeout = time.Minute
	// longestRetry is the longest pause before an upstream that is down is tried again.
	longestRetry = 5 * time.Second
)

// A watcher keeps an instance connected, and finds out when its lists really change.
type watcher struct {
	begun   chan struct{} // closed when there are credentials to watch with
	begin   func()
	wake    chan struct{}
	offers  atomic.Pointer[mcp.ServerCapabilities] // nil unless connected
	warning atomic.Pointer[string]
	tools   atomic.Pointer[mcp.Raw] // as last read, for the operator

	mu      sync.Mutex
	suspect map[string]bool // the change notifications that may be due
	digests map[string][sha256.Size]byte
}

func (w *watcher) init() {
	w.begun, w.wake = make(chan struct{}), make(chan struct{}, 1)
	w.begin = sync.OnceFunc(func() { close(w.begun) })
	w.suspect, w.digests = map[string]bool{}, map[string][sha256.Size]byte{}
}

// firstSight records a list that a client may have been given before the watcher saw it.
func (w *watcher) firstSight(list mcp.List, items mcp.Raw) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if _, seen := w.digests[list.Method]; !seen {
		w.digests[list.Method] = sha256.Sum256(items)
	}
}

func (w *watcher) differs(list mcp.List, items mcp.Raw) bool {
	digest := sha256.Sum256(items)
	w.mu.Lock()
	defer w.mu.Unlock()
	was, seen := w.digests[list.Method]
	w.digests[list.Method] = digest
	return seen && was != digest
}

func (w *watcher) doubt(changed ...string) {
	w.mu.Lock()
	defer w.mu.Unlock()
	for _, method := range changed {
		w.suspect[method] = true
	}
	select {
	case w.wake <- struct{}{}:
	default:
	}
}

func (w *watcher) takeSuspects() (suspect map[string]bool) {
	w.mu.Lock()
	defer w.mu.Unlock()
	suspect, w.suspect = w.suspect, map[string]bool{}
	return suspect
}

var listChanges = []string{mcp.NotifyToolsChanged, mcp.NotifyPromptsChanged, mcp.NotifyResourcesChanged}

// recheck has every list read again.
func (in *instance) recheck() { in.watcher.doubt(listChanges...) }

// ownMeta is the _meta of the gateway's own requests. It declares all that a client might, to be shown all that one might be.
func ownMeta() mcp.RequestMeta {
	return mcp.RequestMeta{ProtocolVersion: mcp.Version, Capabilities: mcp.ClientCapabilities{
		Elicitation: &mcp.ElicitationCapability{Form: &mcp.Settings{}, URL: &mcp.Settings{}},
		Sampling:    &mcp.SamplingCapability{},
		Extensions:  map[string]mcp.Raw{mcp.ExtensionTasks: mcp.Raw("{}")},
	}}
}

func (in *instance) watch() {
	if in.place.personal {
		select {
		case <-in.watcher.begun:
		case <-in.life.Done():
		}
	}
	for failures := 1; in.life.Err() == nil; failures++ {
		began := time.Now()
		in.watchConnection()
		in.b.markTried()
		in.watcher.offers.Store(nil)
		in.connected.Store(false)
		in.cached.Clear() // changes go unheard until the next connection
		if time.Since(began) > longestRetry {
			failures = 1
		}
		wire.Pause(in.life, min(wire.Backoff(failures), longestRetry))
	}
}

// ownContext returns the context of the watcher's requests.
func (in *instance) ownContext() (context.Context, context.CancelFunc) {
	values := context.Background()
	if latest := in.values.Load(); latest != nil && in.b.PerCaller {
		values = *latest
	}
	ctx, cancel := context.WithCancel(values)
	stop := context.AfterFunc(in.life, cancel)
	return ctx, func() { stop(); cancel() }
}

// watchConnection returns when the connection, or its stream of changes, has ended.
func (in *instance) watchConnection() {
	ctx, cancel := in.ownContext()
	defer cancel()
	if in.connect(ctx) != nil {
		return
	}
	var found mcp.DiscoverResult
	res, err := in.ask(ctx, mcp.MethodDiscover)
	if err != nil || res.WithCacheHint(res.CacheHint()).Decode(&found) != nil {
		return
	}
	in.watcher.offers.Store(&found.Capabilities)

	ended := make(chan struct{})
	go func() {
		defer close(ended)
		in.hearChanges(ctx, found.Capabilities)
	}()
	defer func() { cancel(); <-ended }()
	for {
		select {
		case <-ended:
			return
		case <-in.watcher.wake:
		}
		if wire.Pause(ctx, burstWait) {
			in.compareLists(ctx)
		}
	}
}

func (in *instance) ask(ctx context.Context, method string) (mcp.Result, error) {
	ctx, cancel := context.WithTimeout(ctx, askTimeout)
	defer cancel()
	req := &mcp.Request{Method: method, Meta: ownMeta()}
	if in.b.legacy.Load() {
		req.Meta = mcp.RequestMeta{} // as for everyone, so that they share the cached answer
	}
	return in.cached.ServeMCP(ctx, req)
}

// hearChanges returns when the connection has ended.
func (in *instance) hearChanges(ctx context.Context, can mcp.ServerCapabilities) {
	filter := can.Honoured(mcp.Filter{ToolsChanged: true, PromptsChanged: true, ResourcesChanged: true})
	if in.b.legacy.Load() || filter.ToolsChanged || filter.PromptsChanged || filter.ResourcesChanged {
		req, err := listenRequest(filter, ownMeta(), func(n mcp.Notification) {
			switch in.cached.Invalidate(n); n.Method {
			case mcp.NotifyAcknowledged:
				in.cached.Clear()
				in.recheck()
			case mcp.NotifyToolsChanged, mcp.NotifyPromptsChanged, mcp.NotifyResourcesChanged:
				in.watcher.doubt(n.Method)
			}
		})
		if err == nil {
			_, err = in.conn.ServeMCP(ctx, req)
		}
		if in.note(ctx, err); err == nil || !mcp.AsError(err).Peer {
			return
		}
	}
	// The server offers no stream, so only a new process can bring a change.
	in.recheck()
	for since := in.conn.Status().Since; wire.Pause(ctx, time.Second) && in.connected.Load() && in.conn.Status().Since.Equal(since); {
	}
}

func listenRequest(filter mcp.Filter, meta mcp.RequestMeta, receive func(mcp.Notification)) (*mcp.Request, error) {
	params, err := mcp.ObjectOf(mcp.ListenParams{Notifications: filter})
	return &mcp.Request{Method: mcp.MethodListen, Params: params, Meta: meta, Sink: mcp.SinkFunc(func(n mcp.Notification) error {
		receive(n)
		return nil
	})}, err
}

// compareLists reads the lists that are in doubt, and announces those that differ.
func (in *instance) compareLists(ctx context.Context) {
	b, suspect, changed := in.b, in.watcher.takeSuspects(), map[string]bool{}
	answered := true
	in.watcher.warning.Store(nil)
	for _, list := range mcp.Lists() {
		if !suspect[list.Changed] {
			continue
		}
		res, err := in.ask(ctx, list.Method)
		if err == nil && list == listTools && !in.place.personal {
			in.watcher.tools.Store(new(res.Members.Get(list.Member)))
		}
		switch {
		case err == nil && in.watcher.differs(list, res.Members.Get(list.Member)):
			changed[list.Changed] = true
		case err != nil && mcp.CodeOf(err) != mcp.CodeMethodNotFound && ctx.Err() == nil:
			b.logger.Warn("cannot read a list", "list", list.Method, "error", err)
			in.watcher.warning.Store(new(list.Method + " fails: " + mcp.AsError(err).Message))
			answered = answered && mcp.AsError(err).Peer
		}
	}
	if !answered {
		time.AfterFunc(longestRetry, in.recheck)
	}
	wasMissed := answered && in.missed.Swap(false)
	if answered && !in.place.personal {
		b.slow.Store(false)
		wasMissed = b.missed.Swap(false)
	}
	for _, method := range listChanges {
		if changed[method] || wasMissed {
			b.g.changes.announce(b, in.place, method)
		}
	}
	b.markTried()
}
