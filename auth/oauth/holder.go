package oauth

import (
	"context"
	"slices"
	"sync/atomic"
	"time"

	"github.com/maypok86/otter/v2"

	"github.com/mayfly/mayfly/internal/bearer"
)

const (
	failurePause = time.Second      // for how long a failure is repeated rather than retried
	probation    = 10 * time.Second // for how long a new token that is refused is not replaced
	holdersBytes = 32 << 20
)

// A holder keeps one token, and lets one request at a time replace it.
type holder struct {
	subject string // the caller's token, under TokenExchange
	token   atomic.Pointer[token]
	looked  atomic.Bool   // whether a token was sought without being asked for
	turn    chan struct{} // a lock that can be given up on; it guards the rest

	failure     error
	failedFor   []string // the scopes that the server had demanded
	failedUntil time.Time
}

func newHolder(subject string) *holder {
	return &holder{subject: subject, turn: make(chan struct{}, 1)}
}

func newHolders() *otter.Cache[string, *holder] {
	return otter.Must(&otter.Options[string, *holder]{
		MaximumWeight: holdersBytes,
		Weigher:       func(subject string, _ *holder) uint32 { return uint32(len(subject) + 4096) },
		Executor:      func(upkeep func()) { upkeep() },
	})
}

func (t *Transport) holderFor(ctx context.Context) *holder {
	if t.perCaller == nil {
		return t.own
	}
	subject := bearer.From(ctx).Token
	if subject == "" {
		return t.own
	}
	h, ok := t.perCaller.GetIfPresent(subject)
	if !ok {
		h, _ = t.perCaller.SetIfAbsent(subject, newHolder(subject))
	}
	return h
}

func (h *holder) lock(ctx context.Context) error {
	select {
	case h.turn <- struct{}{}:
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

func (h *holder) unlock() { <-h.turn }

// current returns the token to send first, or nil to try without one.
func (t *Transport) current(ctx context.Context, h *holder) (*token, error) {
	tok := h.token.Load()
	if tok == nil && h.looked.Load() || tok != nil && !tok.due() {
		return tok, nil
	}
	if tok != nil && len(h.turn) > 0 && !tok.expired() {
		return tok, nil // another request is replacing it
	}
	renewed, err := t.renew(ctx, h, tok, nil)
	if err != nil && tok != nil && !tok.expired() {
		return tok, nil // the issuer may be back before it runs out
	}
	return renewed, err
}

// renew replaces used, which the server answered with demand, or which is
// merely due if demand is nil. It returns nil if there is no better token to try.
func (t *Transport) renew(ctx context.Context, h *holder, used *token, demand *challenge) (*token, error) {
	if err := h.lock(ctx); err != nil {
		return nil, err
	}
	defer h.unlock()
	if tok := h.token.Load(); tok == nil && demand == nil && h.looked.Load() || tok != nil && tok != used && !tok.expired() {
		return tok, nil // another request got there first
	}
	var demanded []string
	if demand != nil {
		demanded = demand.scopes
	}
	if time.Now().Before(h.failedUntil) && slices.Equal(demanded, h.failedFor) && !t.signedInSince(h, used) {
		return nil, h.failure
	}
	tok, err := t.options.Grant.renew(ctx, t, &need{subject: h.subject, used: used, demand: demand})
	switch {
	case err != nil && ctx.Err() == nil:
		h.failure, h.failedFor, h.failedUntil = err, demanded, time.Now().Add(failurePause)
	case err == nil && (tok != nil || demand == nil):
		h.token.Store(tok)
		h.looked.Store(true)
		h.failedUntil = time.Time{}
	}
	return tok, err
}

// A need is the occasion for a new token.
type need struct {
	subject string
	used    *token     // nil if none was sent
	demand  *challenge // nil if the server has not asked
}

// stepUp reports whether the token was good, but not for enough.
func (n *need) stepUp() bool { return n.demand != nil && n.demand.code == insufficientScope }

// neverWorked reports whether the server refused a token that has only just
// been issued. Another one got in the same way would fare no better.
func (n *need) neverWorked() bool {
	return n.demand != nil && !n.stepUp() && n.used != nil && !n.used.accepted.Load() && time.Since(n.used.received) < probation
}
