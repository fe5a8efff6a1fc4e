package server

import (
	"context"
	"errors"
	"unicode/utf8"

	"github.com/go-json-experiment/json"
	jsonv1 "github.com/go-json-experiment/json/v1"

	"github.com/mayfly/mayfly/internal/scan"
	"github.com/mayfly/mayfly/internal/schema"
	"github.com/mayfly/mayfly/mcp"
)

// stepFormat keeps nil apart from empty, so that a value comes back as it was.
var stepFormat = json.JoinOptions(scan.Lenient,
	json.FormatNilSliceAsNull(true), json.FormatNilMapAsNull(true), jsonv1.FormatDurationAsNano(true))

// Once runs step the first time that a call comes to key, and gives its value
// to every later run of the function without running step again. An error is
// not kept. A key is one step, however often it is come to: in a loop, number the keys.
//
// The value travels as JSON, sealed, so only exported fields last. Even the
// first run gets the decoded copy, so that all runs see the same.
//
// A client can send the same round twice; see [ToolOptions.SingleUse]. While a
// question is unanswered, Once returns an error instead of starting a step.
// Outside a call, as in a unit test, it just runs step.
func Once[T any](ctx context.Context, key string, step func() (T, error)) (T, error) {
	c := callOf(ctx)
	if c == nil {
		return step()
	}
	var value, none T
	turn := c.turnAt(key)
	select {
	case turn <- struct{}{}:
		defer func() { <-turn }()
	case <-ctx.Done():
		return none, ctx.Err()
	}
	kept, err := c.kept(key)
	if err != nil {
		return none, err
	}
	if kept == nil {
		fresh, err := step()
		if err != nil {
			return none, err
		}
		if kept, err = schema.Marshal(&fresh, stepFormat); err == nil {
			err = c.keep(key, kept)
		}
		if err != nil {
			return none, c.failStep(key, err)
		}
	}
	if err := schema.Unmarshal(kept, &value, stepFormat); err != nil {
		return none, c.failStep(key, err)
	}
	return value, nil
}

// turnAt returns the lock by which goroutines that come to one key take turns.
func (c *call) turnAt(key string) chan struct{} {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.turns[key] == nil {
		set(&c.turns, key, make(chan struct{}, 1))
	}
	return c.turns[key]
}

// kept returns a step's value. With neither that nor an error, the step may start.
func (c *call) kept(key string) (mcp.Raw, error) {
	if !utf8.ValidString(key) {
		return nil, c.failStep(key, errors.New("the key is not UTF-8"))
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	if value := c.journal.Steps[key]; value != nil {
		return value, nil
	}
	if err := c.halted(); err != nil {
		return nil, err
	}
	return nil, c.Err()
}

func (c *call) keep(key string, value mcp.Raw) (err error) {
	c.saving.Lock()
	defer c.saving.Unlock()
	var state []byte
	c.mu.Lock()
	if c.over {
		err = errNoCall
	} else if set(&c.journal.Steps, key, value); c.save != nil {
		state, err = c.journal.encode()
	}
	c.mu.Unlock()
	if state == nil || err != nil {
		return err
	}
	return c.save(string(state))
}

func (c *call) failStep(key string, cause error) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.fail(mcp.Errorf(mcp.CodeInternal, "the value of step %.100q cannot be kept", key).Because(cause))
}
