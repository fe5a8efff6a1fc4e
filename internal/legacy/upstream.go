package legacy

import (
	"context"
	"log/slog"
	"sync"
	"time"

	"golang.org/x/sync/semaphore"

	"github.com/mayfly/mayfly/internal/hub"
	"github.com/mayfly/mayfly/internal/wire"
	"github.com/mayfly/mayfly/mcp"
)

// A Link carries messages to a legacy server. What comes back, it gives to [Upstream.Receive].
type Link interface {
	// Request sends a request whose answer belongs to call. If abort is not
	// nil, it gives up waiting for that answer.
	Request(ctx context.Context, call *wire.Call, m wire.Message) (abort func(), err error)
	// Post sends a notification or a response.
	Post(m wire.Message) error
}

// Options configure an [Upstream]. Every field but Roots and Slots must be set.
type Options struct {
	Client mcp.Implementation
	Logger *slog.Logger
	// Shared means that the server works for several callers. It is then not
	// allowed to ask questions, and its log messages reach no client.
	Shared bool
	// Roots returns the roots to give the server; nil declares none.
	Roots func() []mcp.Root
	// Slots, if set, bounds the calls that run at once, parked ones included.
	Slots       *semaphore.Weighted
	ListTTL     time.Duration
	MaxParked   int
	ParkTimeout time.Duration
}

// An Upstream is one session with a legacy server, as a modern Handler.
type Upstream struct {
	opts  Options
	calls *wire.Calls
	link  Link

	// Set by Initialize.
	version  string
	server   mcp.Object // the _meta that names the server
	offers   mcp.ServerCapabilities
	discover mcp.Result
	hasTasks bool

	changes       hub.Hub
	subscriptions subscriptions
	taskTools     taskTools
	rootsServed   chan struct{}
	turns         *semaphore.Weighted // see exchange.takeTurn

	// life ends when the session takes no new requests.
	life   context.Context
	retire context.CancelCauseFunc

	mu        sync.Mutex
	started   int64
	exchanges map[*wire.Call]*exchange
	questions map[mcp.ID]*exchange // asked and not yet answered; nil while it is unclear whose
	parked    map[string]*exchange
	alone     map[string]bool // the tools whose questions could not be told apart
	logLevel  mcp.LogLevel

	stopping map[*exchange]<-chan struct{} // see Upstream.holdCalls
}

// NewUpstream returns a session over link, whose requests are entered in calls.
func NewUpstream(link Link, calls *wire.Calls, opts Options) *Upstream {
	u := &Upstream{
		opts: opts, calls: calls, link: link,
		rootsServed: make(chan struct{}, 1),
		turns:       semaphore.NewWeighted(everyTurn),
		exchanges:   map[*wire.Call]*exchange{},
		questions:   map[mcp.ID]*exchange{},
		parked:      map[string]*exchange{},
		alone:       map[string]bool{},
		stopping:    map[*exchange]<-chan struct{}{},
	}
	u.subscriptions.lock, u.taskTools.lock = semaphore.NewWeighted(1), semaphore.NewWeighted(1)
	u.subscriptions.listeners = map[string]int{}
	u.life, u.retire = context.WithCancelCause(context.Background())
	return u
}

// Initialize makes the session's one handshake. What it declares is fixed,
// because a server's tool list may depend on it.
func (u *Upstream) Initialize(ctx context.Context) error {
	if err := u.greet(ctx); err != nil {
		return err
	}
	return u.begin(ctx)
}

func (u *Upstream) greet(ctx context.Context) error {
	var declared mcp.ClientCapabilities
	if !u.opts.Shared {
		declared.Elicitation = &mcp.ElicitationCapability{Form: &mcp.Settings{}, URL: &mcp.Settings{}}
		declared.Sampling = &mcp.SamplingCapability{}
	}
	if u.opts.Roots != nil {
		declared.Roots = &mcp.Settings{Extra: mcp.Raw(`{"listChanged":true}`)}
	}
	params, err := mcp.ObjectOf(handshake[mcp.ClientCapabilities]{Version: v20251125, Capabilities: declared, Client: &u.opts.Client})
	if err != nil {
		return err
	}
	res, err := u.ask(ctx, methodInitialize, params)
	if err != nil {
		return err
	}
	var answer handshake[mcp.Object]
	if err := res.Decode(&answer); err != nil {
		return wire.BadReply(err)
	}
	if !IsVersion(answer.Version) {
		return mcp.Errorf(mcp.CodeUnavailable, "the server speaks protocol version %.40q, which Mayfly does not know", answer.Version)
	}
	if err := answer.Capabilities.Without("tasks").Decode(&u.offers); err != nil {
		return wire.BadReply(err)
	}
	u.version, u.hasTasks = answer.Version, dig(answer.Capabilities, "tasks", "requests", "tools", "call") != nil
	if answer.Server.Kind() == '{' {
		u.server = member(mcp.MetaServerInfo, answer.Server)
	}
	if u.opts.Shared {
		u.offers.Logging = nil
	}
	delete(u.offers.Extensions, mcp.ExtensionTasks)
	u.discover, err = mcp.NewResult(mcp.ResultComplete, mcp.DiscoverResult{
		SupportedVersions: []string{mcp.Version}, Capabilities: u.offers, Instructions: answer.Instructions,
		CacheHint: u.listHint(), Meta: u.server,
	})
	return err
}

func (u *Upstream) begin(ctx context.Context) error {
	if err := u.link.Post(wire.Message{Method: notifyInitialized}); err != nil {
		return err
	}
	if u.opts.Roots != nil && len(u.opts.Roots()) > 0 {
		return u.awaitRoots(ctx)
	}
	return nil
}

func (u *Upstream) listHint() mcp.CacheHint {
	return mcp.CacheHint{TTLMs: u.opts.ListTTL.Milliseconds(), Scope: mcp.CachePrivate}
}

// ask makes a request of the session's own.
func (u *Upstream) ask(ctx context.Context, method string, params mcp.Object) (mcp.Result, error) {
	call := u.calls.Open(method)
	defer call.Close()
	abort, err := u.link.Request(ctx, call, wire.Message{ID: call.ID, Method: method, Members: params})
	if err != nil {
		return mcp.Result{}, err
	}
	res, err := call.Await(ctx, &mcp.Request{})
	if abort != nil && !call.Ended() {
		abort()
	}
	return res, err
}

// Version returns the revision that was negotiated.
func (u *Upstream) Version() string { return u.version }

// Life returns a context that ends, with the reason, when the session takes no more requests.
func (u *Upstream) Life() context.Context { return u.life }

// Busy reports whether a call is running or parked.
func (u *Upstream) Busy() bool {
	u.mu.Lock()
	defer u.mu.Unlock()
	return len(u.exchanges) > 0
}

// End fails everything in flight with err, and forgets the parked calls.
func (u *Upstream) End(err error) {
	u.calls.Fail(err)
	u.retire(err)
	u.releaseParked()
}

// ServeMCP implements [mcp.Handler].
func (u *Upstream) ServeMCP(ctx context.Context, req *mcp.Request) (mcp.Result, error) {
	switch req.Method {
	case mcp.MethodDiscover:
		return u.discover, nil
	case mcp.MethodListen:
		return u.listen(ctx, req)
	case mcp.MethodGetTask, mcp.MethodUpdateTask, mcp.MethodCancelTask:
		return mcp.Result{}, mcp.MethodNotFound(req.Method)
	}
	u.lowerLogLevel(ctx, req.Meta.LogLevel)
	switch req.RequestState {
	case "":
	case stateURLVisit:
		if res, goOn, err := u.afterURLVisit(req); !goOn {
			return res, err
		}
	default:
		return u.resume(ctx, req)
	}
	return u.start(ctx, req)
}

// lowerLogLevel has the server log as much as any request has asked for.
func (u *Upstream) lowerLogLevel(ctx context.Context, level mcp.LogLevel) {
	if level == "" || u.offers.Logging == nil {
		return
	}
	u.mu.Lock()
	enough := u.logLevel.Admits(level)
	if !enough {
		u.logLevel = level
	}
	u.mu.Unlock()
	if !enough {
		ctx, cancel := context.WithTimeout(ctx, housekeepingTimeout)
		defer cancel()
		_, _ = u.ask(ctx, methodSetLevel, member("level", mcp.Quote(string(level)))) // the call is worth making without logs
	}
}

// housekeepingTimeout bounds the requests that no client is waiting for.
const housekeepingTimeout = 5 * time.Second

// Receive takes a message from the server. Where the transport says which call
// it belongs to, that is call; otherwise call is nil.
func (u *Upstream) Receive(m wire.Message, call *wire.Call) {
	switch {
	case m.Method == methodPing && m.IsRequest():
		u.reply(wire.Message{ID: m.ID})
	case m.Method == mcp.MethodListRoots && m.IsRequest():
		u.serveRoots(m.ID)
	case m.IsRequest():
		u.question(m, call)
	case m.IsResponse(), m.Method == mcp.NotifyProgress:
		if call = u.calls.Find(&m); call != nil {
			call.Deliver(m)
			u.noteEnded(call, m.IsResponse())
		}
	case m.Method == mcp.NotifyCancelled:
		u.withdraw(m.CancelledID())
	case m.Method == mcp.NotifyToolsChanged:
		u.taskTools.outdate()
		fallthrough
	case m.Method == mcp.NotifyPromptsChanged, m.Method == mcp.NotifyResourcesChanged:
		u.changes.Publish(m.Notification())
	case m.Method == mcp.NotifyResourceUpdated: // among several callers, one must not hear what was sent for another
		u.changes.PublishUpdate(m.Notification(), u.opts.Shared)
	case m.Method == "notifications/elicitation/complete", m.Method == "notifications/tasks/status": // no modern counterpart
	case !u.opts.Shared:
		u.mu.Lock()
		x := u.owner(call)
		u.mu.Unlock()
		if x != nil {
			x.call.Deliver(m)
		}
	}
}

func (u *Upstream) reply(m wire.Message) {
	if err := u.link.Post(m); err != nil && u.life.Err() == nil {
		u.opts.Logger.Warn("cannot answer the server", "error", err)
	}
}

func (u *Upstream) refuse(id mcp.ID, err *mcp.Error) { u.reply(wire.Message{ID: id, Error: err}) }
