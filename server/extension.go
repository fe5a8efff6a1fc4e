package server

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"regexp"
	"sync"

	"github.com/mayfly/mayfly/mcp"
)

// An Extension adds to the protocol. For results of a type of its own, it
// offers functions a helper that calls [Suspend].
type Extension struct {
	// Name is its key among the capabilities' extensions, such as "com.example/audit".
	Name string
	// Settings is the object under that key. The default is an empty one.
	Settings mcp.Object
	// Methods are the requests that it answers.
	Methods map[string]mcp.Handler
	// Listen, if set, is called as a subscriptions/listen stream opens. It adds
	// to agreed what it will deliver of asked, and sends that to sink until
	// leave, which may be nil, is called. The sink keeps the order and never
	// blocks: it fails, and ends the stream, if 1,024 notifications are waiting.
	Listen func(ctx context.Context, req *mcp.Request, asked mcp.Filter, agreed *mcp.Filter, sink mcp.Sink) (leave func(), err error)
}

// Extend adds an extension. It panics if its name or a method is invalid or taken.
func (s *Server) Extend(e Extension) {
	if err := s.extensions.add(e); err != nil {
		must(fmt.Errorf("extension %q: %w", e.Name, err))
	}
}

// Suspend ends the run of a function, which should return the error, and has
// then give the request's result instead. The state that then gets holds the
// call's answers and [Once] values, for [Server.Resume]. It is not sealed.
//
// If a question is unanswered, that is asked first and then is not called.
func Suspend(ctx context.Context, then func(ctx context.Context, state string) (mcp.Result, error)) error {
	c := callOf(ctx)
	if c == nil {
		return errNoCall
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	if err := c.halted(); err != nil {
		return err
	}
	c.then = then
	return errPaused
}

// Resume is ServeMCP for a call whose state an extension keeps. It trusts
// req.RequestState, which must come from [Suspend], from save or from an
// input_required result of Resume, and never from a client. After every [Once]
// step it calls save, if that is not nil; an error from save fails the call.
func (s *Server) Resume(ctx context.Context, req *mcp.Request, save func(state string) error) (result mcp.Result, err error) {
	defer s.conclude(context.Background(), req, &result, &err)
	return s.invoke(&call{Context: ctx, server: s, req: req, resumed: true, save: save})
}

type extensions struct {
	mu   sync.RWMutex
	list []Extension
}

const prefixLabel = `[A-Za-z]([A-Za-z0-9-]*[A-Za-z0-9])?`

var extensionName = regexp.MustCompile(`^` + prefixLabel + `(\.` + prefixLabel + `)*/[A-Za-z0-9]([A-Za-z0-9_.-]*[A-Za-z0-9])?$`)

func (x *extensions) add(e Extension) error {
	if !extensionName.MatchString(e.Name) {
		return errors.New(`a name is a _meta key with a prefix, as in "com.example/audit"`)
	}
	x.mu.Lock()
	defer x.mu.Unlock()
	for method := range e.Methods {
		if mcp.MayAsk(method) || mcp.Cacheable(method) || method == mcp.MethodComplete || method == mcp.MethodListen {
			return fmt.Errorf("the method %q is the protocol's own", method)
		}
	}
	for _, other := range x.list {
		if other.Name == e.Name {
			return errors.New("there is already such an extension")
		}
		for method := range e.Methods {
			if other.Methods[method] != nil {
				return fmt.Errorf("the method %q belongs to %s", method, other.Name)
			}
		}
	}
	e.Methods = maps.Clone(e.Methods)
	x.list = append(x.list, e)
	return nil
}

func (x *extensions) all() []Extension {
	x.mu.RLock()
	defer x.mu.RUnlock()
	return x.list
}

func (x *extensions) handler(method string) mcp.Handler {
	for _, e := range x.all() {
		if h := e.Methods[method]; h != nil {
			return h
		}
	}
	return nil
}

func (x *extensions) settings() (settings map[string]mcp.Raw) {
	for _, e := range x.all() {
		set(&settings, e.Name, e.Settings.Raw())
	}
	return settings
}
