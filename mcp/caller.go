package mcp

import (
	"context"
	"strconv"
)

// A Caller is the authenticated identity behind a request. The zero Caller is
// the one anonymous caller of a server without authentication.
type Caller struct {
	Issuer  string   `json:"issuer,omitzero"`  // empty for an API key
	Subject string   `json:"subject,omitzero"` // the user, or the API key's name
	Scopes  []string `json:"scopes,omitzero"`
	Groups  []string `json:"groups,omitzero"`
	// Grant tells apart the credentials that one caller presents, without
	// revealing them. Private cache entries are kept per Grant.
	Grant string `json:"grant,omitzero"`
}

// ID returns a string that is equal for two callers exactly when their issuers
// and subjects are. It is "" for the anonymous caller.
func (c Caller) ID() string {
	if c.Issuer == "" && c.Subject == "" {
		return ""
	}
	return strconv.Itoa(len(c.Issuer)) + ":" + c.Issuer + c.Subject
}

type callerKey struct{}

// WithCaller returns a context whose requests are c's.
func WithCaller(ctx context.Context, c Caller) context.Context {
	return context.WithValue(ctx, callerKey{}, c)
}

// CallerFrom returns the caller of the request that ctx belongs to.
func CallerFrom(ctx context.Context) Caller {
	c, _ := ctx.Value(callerKey{}).(Caller)
	return c
}
