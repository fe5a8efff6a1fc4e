// Package bearer carries the access token of a request from the middleware
// that verified it to the client that exchanges it. Being internal, it keeps
// the token out of reach of tools.
package bearer

import "context"

// A Credential is what a request presented, and where.
type Credential struct {
	Token    string // "" for an API key
	Resource string // the public URL of the endpoint
}

type key struct{}

// With returns a context whose request presented c.
func With(ctx context.Context, c *Credential) context.Context {
	return context.WithValue(ctx, key{}, c)
}

// From returns what the request that ctx belongs to presented, or the zero Credential.
func From(ctx context.Context) Credential {
	if c, _ := ctx.Value(key{}).(*Credential); c != nil {
		return *c
	}
	return Credential{}
}

// String leaves out the token, since printing a context prints its values.
func (c *Credential) String() string { return "credential for " + c.Resource }
