// Package client is the typed side of an MCP client. It drives any
// [mcp.Handler]: a connection from the transport package, or a server in the
// same process.
//
// A [Client] reads every page of a list, answers a server's questions through
// callbacks, follows tasks to their end, keeps what the server lets it keep,
// and repeats a request whose answer was lost only where that is safe.
package client

import (
	"cmp"
	"context"
	"crypto/rand"
	"maps"

	"github.com/mayfly/mayfly/internal/cache"
	"github.com/mayfly/mayfly/internal/host"
	"github.com/mayfly/mayfly/mcp"
)

const (
	defaultMaxRounds  = 16
	defaultCacheBytes = 16 << 20
)

// Options configure a [Client]. The zero Options make one that cannot be asked
// anything: a capability is declared exactly when its callback is set.
//
// Every callback gets the context of the call that it belongs to. Those that
// answer questions run on that call's goroutine, one at a time, and an error
// from one ends the call.
type Options struct {
	// Info names the program to servers. The default names Mayfly.
	Info mcp.Implementation

	// Form puts a form to the user. Fields that an accepted answer leaves out
	// get their defaults, and it is then checked against the form's schema.
	Form func(ctx context.Context, q mcp.ElicitParams) (mcp.ElicitResult, error)
	// URL shows the user an http or https address in full, and opens it only
	// with their consent, which it reports as [mcp.ElicitAccept].
	URL func(ctx context.Context, q mcp.ElicitParams) (mcp.ElicitAction, error)
	// Sample has the client's model write a message for the server. The
	// protocol has deprecated sampling; set it for servers that still use it.
	Sample func(ctx context.Context, q mcp.CreateMessageParams) (mcp.CreateMessageResult, error)
	// SampleWithTools declares that Sample can offer tools to the model.
	SampleWithTools bool
	// Roots returns the folders that the server should keep to, as file URIs.
	// The protocol has deprecated roots; set it for servers that still use them.
	Roots func(ctx context.Context) ([]mcp.Root, error)
	// MaxRounds is how often one call may be sent back for input. The default is 16.
	MaxRounds int

	// Progress receives a call's progress. It may run on any goroutine, though
	// not after the call has returned, and the call waits for it.
	Progress func(ctx context.Context, p mcp.Progress)
	// Log receives a call's log messages, on the same terms as Progress.
	Log func(ctx context.Context, m mcp.LogMessage)
	// LogLevel is the least severe level that Log wants. The default is info.
	LogLevel mcp.LogLevel

	// Task is called when a call becomes a task, and whenever the task's status
	// or status message changes. Save the id to [Client.Wait] for it after a restart.
	Task func(ctx context.Context, t mcp.Task)
	// NoTasks leaves the tasks extension undeclared.
	NoTasks bool
	// Extensions declares further extensions, with their settings.
	Extensions map[string]mcp.Raw
	// ResultTypes are those extensions' result types, which [Client.Do]
	// returns as they are. Any other unknown type is an error.
	ResultTypes []mcp.ResultType

	// CacheBytes bounds the cache of lists and resources. The default is
	// 16 MiB, and a negative value keeps nothing.
	CacheBytes int64
}

// A Client makes requests of one server. It is safe for concurrent use, and
// holds nothing that needs closing.
//
// It keeps and shares private results by the [mcp.Caller] in the context, and
// cannot see the credentials that its connection adds. If those differ between
// calls, name the user with [mcp.WithCaller], or give each user a Client.
type Client struct {
	next         *cache.Handler
	opts         Options
	capabilities mcp.ClientCapabilities
	source       string
	listed       listedTools
}

// New returns a Client of h. It sends nothing until it is used. opts may be nil.
func New(h mcp.Handler, opts *Options) *Client {
	c := &Client{source: rand.Text()}
	if opts != nil {
		c.opts = *opts
	}
	o := &c.opts
	if o.Info.Name == "" {
		o.Info.Name, o.Info.Version = "mayfly", host.Version()
	}
	o.MaxRounds = cmp.Or(o.MaxRounds, defaultMaxRounds)
	o.LogLevel = cmp.Or(o.LogLevel, mcp.LogInfo)
	c.next = cache.New(cmp.Or(o.CacheBytes, defaultCacheBytes)).Wrap(h)
	c.capabilities = o.capabilities()
	return c
}

func (o *Options) capabilities() mcp.ClientCapabilities {
	declared := func(has bool) *mcp.Settings {
		if has {
			return &mcp.Settings{}
		}
		return nil
	}
	c := mcp.ClientCapabilities{Roots: declared(o.Roots != nil), Extensions: maps.Clone(o.Extensions)}
	if o.Form != nil || o.URL != nil {
		c.Elicitation = &mcp.ElicitationCapability{Form: declared(o.Form != nil), URL: declared(o.URL != nil)}
	}
	if o.Sample != nil {
		c.Sampling = &mcp.SamplingCapability{Tools: declared(o.SampleWithTools)}
	}
	if !o.NoTasks {
		c.Extensions = map[string]mcp.Raw{mcp.ExtensionTasks: mcp.Raw("{}")}
		maps.Copy(c.Extensions, o.Extensions)
	}
	return c
}

// Discover returns the server's versions, capabilities and instructions.
func (c *Client) Discover(ctx context.Context) (*mcp.DiscoverResult, error) {
	return fetch[mcp.DiscoverResult](ctx, c, mcp.Request{Method: mcp.MethodDiscover})
}

// Read returns a resource's contents.
func (c *Client) Read(ctx context.Context, uri string) (*mcp.ReadResourceResult, error) {
	return fetch[mcp.ReadResourceResult](ctx, c, mcp.Request{Method: mcp.MethodReadResource, Name: uri})
}

// Prompt returns a prompt's messages, filled in with arguments, which may be nil.
func (c *Client) Prompt(ctx context.Context, name string, arguments map[string]string) (*mcp.GetPromptResult, error) {
	raw, err := encodeArguments(arguments)
	if err != nil {
		return nil, err
	}
	return fetch[mcp.GetPromptResult](ctx, c, mcp.Request{Method: mcp.MethodGetPrompt, Name: name, Arguments: raw})
}

// Complete returns suggestions for an argument of a prompt or resource template.
func (c *Client) Complete(ctx context.Context, what mcp.CompleteParams) (mcp.Completion, error) {
	params, err := mcp.ObjectOf(what)
	if err != nil {
		return mcp.Completion{}, err
	}
	res, err := fetch[mcp.CompleteResult](ctx, c, mcp.Request{Method: mcp.MethodComplete, Params: params})
	if err != nil {
		return mcp.Completion{}, err
	}
	return res.Completion, nil
}

// fetch makes a request and decodes its complete result.
func fetch[T any](ctx context.Context, c *Client, req mcp.Request) (*T, error) {
	res, err := c.Do(ctx, req)
	if err != nil {
		return nil, err
	}
	return decode[T](req.Method, res)
}

func decode[T any](method string, res mcp.Result) (*T, error) {
	if !res.IsComplete() {
		return nil, unexpectedType(method, res.Type)
	}
	if mcp.Cacheable(method) {
		res = res.WithCacheHint(res.CacheHint()) // an odd one only means "stale"
	}
	v := new(T)
	if err := res.Decode(v); err != nil {
		return nil, invalidResult(method, err)
	}
	return v, nil
}
