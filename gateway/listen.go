package gateway

import (
	"context"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/mayfly/mayfly/internal/host"
	"github.com/mayfly/mayfly/internal/hub"
	"github.com/mayfly/mayfly/internal/wire"
	"github.com/mayfly/mayfly/mcp"
)

// listen serves a stream. List changes come from the gateway's own watchers;
// only resources and tasks take a stream to an upstream.
func (g *Gateway) listen(ctx context.Context, v *view, only *server, req *mcp.Request) (mcp.Result, error) {
	asked, err := hub.Requested(req)
	if err != nil {
		return mcp.Result{}, err
	}
	if len(asked.Tasks) > 0 && req.Meta.Capabilities.Extensions[mcp.ExtensionTasks] == nil {
		return mcp.Result{}, errNeedsTasks()
	}
	l := &listener{Listener: hub.NewListener(), caller: mcp.CallerFrom(ctx), values: ctx}
	l.agreed = listsThatChange(ctx, only, asked, req.Meta)
	if only != nil {
		l.server = only.name
	}
	defer g.changes.join(l)()
	agreed := l.agreed

	if own := slices.DeleteFunc(slices.Clone(asked.Tasks), func(id string) bool { return !g.ownsTask(id) }); len(own) > 0 {
		var leave func()
		if agreed.Tasks, leave, err = g.opts.Tasks.Listen(ctx, req, own, l); err != nil {
			return mcp.Result{}, err
		}
		defer leave()
	}
	if feeds := g.feedsFor(ctx, v, only, asked, req.Meta); len(feeds) > 0 {
		feeding, stop := context.WithCancel(ctx)
		var running sync.WaitGroup
		defer running.Wait()
		defer stop()
		for _, f := range feeds {
			running.Go(func() { f.run(feeding, l) })
		}
		for _, f := range feeds {
			granted := <-f.first
			agreed.Resources, agreed.Tasks = append(agreed.Resources, granted.Resources...), append(agreed.Tasks, granted.Tasks...)
		}
	}
	return l.Serve(ctx, req, agreed)
}

// listsThatChange returns those of the lists that are asked about whose changes discovery promises.
func listsThatChange(ctx context.Context, only *server, asked mcp.Filter, meta mcp.RequestMeta) mcp.Filter {
	lists := mcp.Filter{ToolsChanged: asked.ToolsChanged, PromptsChanged: asked.PromptsChanged, ResourcesChanged: asked.ResourcesChanged}
	if host.Serverless() && only == nil {
		return mcp.Filter{}
	}
	if only == nil || !only.access(ctx).reaches() || !lists.PromptsChanged && !lists.ResourcesChanged && !host.Serverless() {
		return lists
	}
	ctx, cancel := context.WithTimeout(ctx, only.backend.listTimeout())
	defer cancel()
	found, err := only.offers(ctx, meta)
	if err != nil { // it may have any of them when it is back
		return lists
	}
	if found.Capabilities.Tools == nil { // some servers have tools without saying so
		found.Capabilities.Tools = &mcp.ListCapability{ListChanged: !host.Serverless()}
	}
	return found.Capabilities.Honoured(lists)
}

// A feed is the part of a client's stream that one upstream supplies.
type feed struct {
	g *Gateway
	feedKey
	meta      mcp.RequestMeta
	resources []string
	tasks     map[string]string // the client's id for each of the upstream's
	first     chan mcp.Filter   // what the upstream agreed to at first
}

type feedKey struct{ server, replica string }

// feedsFor sorts the resources and tasks that the caller may hear of by upstream.
func (g *Gateway) feedsFor(ctx context.Context, v *view, only *server, asked mcp.Filter, meta mcp.RequestMeta) (feeds []*feed) {
	feedOf := func(key feedKey) *feed {
		i := slices.IndexFunc(feeds, func(f *feed) bool { return f.feedKey == key })
		if i < 0 {
			i, feeds = len(feeds), append(feeds, &feed{g: g, feedKey: key, meta: meta, tasks: map[string]string{}, first: make(chan mcp.Filter, 1)})
		}
		return feeds[i]
	}
	for _, uri := range asked.Resources {
		s := only
		if s == nil {
			s, _ = v.locate(ctx, uri, meta) // what nobody has is left out of the acknowledgement
		}
		if s != nil && s.permit(ctx, kindResource, uri) == nil {
			f := feedOf(feedKey{server: s.name})
			f.resources = append(f.resources, uri)
		}
	}
	for _, id := range asked.Tasks {
		if s, t, err := g.findTask(ctx, v, only, id); err == nil {
			feedOf(feedKey{s.name, t.replica}).tasks[t.value] = id
		}
	}
	return feeds
}

// run listens until ctx ends, and again whenever the upstream restarts or moves.
func (f *feed) run(ctx context.Context, l *listener) {
	var told sync.Once
	grant := func(granted mcp.Filter) (first bool) {
		told.Do(func() { f.first <- granted; first = true })
		return first
	}
	defer grant(mcp.Filter{})
	for failures := 1; ; failures++ {
		began := time.Now()
		err := f.listenOnce(ctx, l, grant)
		if grant(mcp.Filter{}) && err != nil || mcp.CodeOf(err) == mcp.CodeMethodNotFound {
			return // the client has been told that it will hear nothing
		}
		if time.Since(began) > longestRetry {
			failures = 1
		}
		if !wire.Pause(ctx, min(wire.Backoff(failures), longestRetry)) {
			return
		}
	}
}

func (f *feed) listenOnce(ctx context.Context, l *listener, grant func(mcp.Filter) (first bool)) error {
	s := f.g.view.Load().byName[f.server]
	if s == nil {
		return mcp.Errorf(mcp.CodeUnavailable, "there is no server %q", f.server)
	}
	filter := mcp.Filter{Resources: f.resources, Tasks: slices.Collect(maps.Keys(f.tasks))}
	req, err := listenRequest(filter, f.meta, func(n mcp.Notification) {
		if n.Method != mcp.NotifyAcknowledged {
			f.pass(ctx, l, n)
			return
		}
		var ack mcp.ListenParams
		_ = n.Decode(&ack) // a malformed one agrees to nothing
		granted := mcp.Filter{Resources: slices.DeleteFunc(ack.Notifications.Resources, func(uri string) bool { return !slices.Contains(f.resources, uri) })}
		for _, id := range ack.Notifications.Tasks {
			if theirs, asked := f.tasks[id]; asked {
				granted.Tasks = append(granted.Tasks, theirs)
			}
		}
		if !grant(granted) {
			for _, uri := range granted.Resources { // it may have changed while nobody listened
				f.pass(ctx, l, mcp.ResourceUpdated(uri))
			}
		}
	})
	if err == nil {
		_, _, err = s.backend.send(ctx, req, f.replica)
	}
	return err
}

// pass queues a notification that the client asked for and may still see.
func (f *feed) pass(ctx context.Context, l *listener, n mcp.Notification) {
	s := f.g.view.Load().byName[f.server]
	n.Meta = n.Meta.Without(mcp.MetaSubscriptionID)
	switch uri, task := n.Params.Text("uri"), f.tasks[n.Params.Text("taskId")]; {
	case s == nil:
	case n.Method == mcp.NotifyResourceUpdated && s.permit(ctx, kindResource, uri) == nil:
		for whole := range hub.Wholes(uri) {
			if slices.Contains(f.resources, whole) {
				l.SendPart(whole, n)
				break
			}
		}
	case n.Method == mcp.NotifyTask && task != "":
		n.Params = n.Params.With("taskId", mcp.Quote(task))
		_ = l.Send(n) // it only queues
	}
}
