package server

import (
	"context"
	"errors"
	"sync"

	"github.com/mayfly/mayfly/mcp"
)

// A call is one run of a function, and the context that it is given.
type call struct {
	context.Context
	server    *Server
	req       *mcp.Request
	singleUse bool
	resumed   bool // an extension holds the state: see Resume
	save      func(state string) error
	members   [2]mcp.Member // room for the usual results

	mu        sync.Mutex
	journal   journal
	questions []question               // that this run has come to
	waiting   bool                     // one of them has no answer
	turns     map[string]chan struct{} // one for each key of Once
	then      func(ctx context.Context, state string) (mcp.Result, error)
	fault     error // ends the call, whatever the function makes of it
	over      bool

	saving sync.Mutex // keeps saved states in order

	sending  sync.Mutex
	silent   bool // the function has returned
	progress float64
	reported bool
}

type callKey struct{}

func (c *call) Value(key any) any {
	if _, ok := key.(callKey); ok {
		return c
	}
	return c.Context.Value(key)
}

func callOf(ctx context.Context) *call {
	c, _ := ctx.Value(callKey{}).(*call)
	return c
}

var (
	errNoCall = errors.New("the context is not that of a running tool, prompt or resource")
	errPaused = errors.New("the call is paused, and its function will run again")
)

// Request returns the request that a function is running for, which must not
// be changed, or nil outside one. Who sent it is [mcp.CallerFrom].
func Request(ctx context.Context) *mcp.Request {
	if c := callOf(ctx); c != nil {
		return c.req
	}
	return nil
}

func (s *Server) invoke(c *call) (mcp.Result, error) {
	switch c.req.Method {
	case mcp.MethodCallTool:
		return s.callTool(c)
	case mcp.MethodGetPrompt:
		return s.getPrompt(c)
	case mcp.MethodReadResource:
		return s.readResource(c)
	}
	return mcp.Result{}, mcp.MethodNotFound(c.req.Method)
}

// round runs a function once. If it came to a question without an answer, the
// question is the result, whatever the function went on to return.
func (c *call) round(run func(*call) (mcp.Result, error), failure func(*call, error) (mcp.Result, error)) (mcp.Result, error) {
	if err := c.restore(); err != nil {
		return mcp.Result{}, err
	}
	result, err := c.runToEnd(run)
	switch {
	case c.fault != nil:
		return mcp.Result{}, c.fault
	case c.waiting:
		return c.inputRequired()
	case c.then != nil:
		state, err := c.journal.encode()
		if err != nil {
			return mcp.Result{}, err
		}
		return c.then(c.Context, string(state))
	case err != nil:
		return failure(c, err)
	}
	return result, nil
}

// runToEnd shuts out any goroutine that the function leaves behind.
func (c *call) runToEnd(run func(*call) (mcp.Result, error)) (mcp.Result, error) {
	defer func() {
		c.mu.Lock()
		c.over = true
		c.mu.Unlock()
		c.sending.Lock()
		c.silent = true
		c.sending.Unlock()
	}()
	return run(c)
}

// halted returns why the function may take no further step. It needs c.mu.
func (c *call) halted() error {
	switch {
	case c.over:
		return errNoCall
	case c.fault != nil:
		return c.fault
	case c.then != nil || c.waiting:
		return errPaused
	}
	return nil
}

// fail makes err the outcome of the call, and returns it. It needs c.mu.
func (c *call) fail(err error) error {
	if c.fault == nil && !c.over {
		c.fault = err
	}
	return err
}

func (c *call) arguments() mcp.Raw {
	if c.req.Arguments == nil {
		return mcp.Raw("{}")
	}
	return c.req.Arguments
}

func (c *call) result(members ...mcp.Member) mcp.Result {
	n := copy(c.members[:], members)
	return mcp.Result{Members: c.members[:n:n]}
}
