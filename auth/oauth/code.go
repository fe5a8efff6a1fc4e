package oauth

import (
	"cmp"
	"context"
	"errors"
	"net/http"
	"net/url"
	"strings"

	"github.com/mayfly/mayfly/auth/internal/discovery"
)

// AuthorizationCode gets tokens for a user, who signs in with a browser. They
// are stored, and refreshed once however many processes share them.
type AuthorizationCode struct {
	// Open shows the user a page, whose URL is https or on this machine. It
	// need not wait for them. Without Open, a request that needs a sign-in
	// fails with a [LoginRequiredError].
	Open func(ctx context.Context, pageURL string) error
	// RedirectURL is the http address on this machine that the browser comes
	// back to. It defaults to http://127.0.0.1/callback; without a port, a free
	// one is added.
	RedirectURL string
}

// A LoginRequiredError means that a user must sign in, and could not be asked to.
type LoginRequiredError struct {
	URL    string   // the server's, without any password or query
	Scopes []string // what to ask for, if a sign-in had too little
}

// Error says which command to run.
func (e *LoginRequiredError) Error() string {
	words := []string{"mayfly", "login"}
	for _, scope := range e.Scopes {
		words = append(words, shellWord("--scope="+scope))
	}
	return "sign-in is required: run `" + strings.Join(append(words, shellWord(e.URL)), " ") + "`"
}

// shellWord keeps a server's text from acting when it is pasted into a shell.
func shellWord(s string) string {
	const plain = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789-_.:/=@+"
	if strings.Trim(s, plain) == "" {
		return s
	}
	return "'" + strings.ReplaceAll(s, "'", `'\''`) + "'"
}

func (g AuthorizationCode) check(*Options) error {
	if g.RedirectURL == "" {
		return nil
	}
	if u, err := discovery.SecureURL(g.RedirectURL); err != nil || u.Scheme != "http" {
		return errors.New("the redirect URL must be http on this machine, such as http://127.0.0.1:7730/callback")
	}
	return nil
}

func (g AuthorizationCode) renew(ctx context.Context, t *Transport, n *need) (*token, error) {
	if n.demand == nil {
		l := t.boundLogin()
		if l == nil {
			return nil, nil
		}
		return t.resume(ctx, &l.Authority, n)
	}
	if n.neverWorked() && !n.used.refreshed {
		return nil, nil
	}
	a, err := t.discover(ctx, n.demand, t.options.Issuer)
	if err != nil {
		return nil, err
	}
	if tok, err := t.resume(ctx, a, n); err != nil {
		return nil, err
	} else if tok != nil {
		return tok, t.bindLogin(ctx, a)
	}
	var more []string
	if n.stepUp() {
		if more = n.demand.scopes; n.used != nil && includes(n.used.Scopes, more) {
			return nil, nil // they were asked for, and not given
		}
	}
	switch {
	case g.Open != nil:
		return g.signIn(ctx, t, a, more, true)
	case a.guessed:
		return nil, nil // nothing says that this server uses OAuth
	}
	return nil, &LoginRequiredError{URL: t.publicURL(), Scopes: more}
}

// boundLogin returns the sign-in that this server's URL last used, or nil.
// Any fault in the store comes to light when the server asks for a token.
func (t *Transport) boundLogin() *login {
	b, _ := t.store.binding(t.server)
	if b.Issuer == "" || cmp.Or(t.options.Issuer, b.Issuer) != b.Issuer {
		return nil
	}
	l, _ := t.store.login(loginName(b.Issuer, b.Resource))
	return l
}

func (t *Transport) bindLogin(ctx context.Context, a *authority) error {
	if b, _ := t.store.binding(t.server); b.Issuer == a.Server.Issuer && b.Resource == a.Resource && b.Named == a.Named {
		return nil
	}
	return t.store.rebind(ctx, t.server, func(b *binding) { b.Issuer, b.Resource, b.Named = a.Server.Issuer, a.Resource, a.Named })
}

// signedInSince reports whether h last failed for want of a sign-in that has now been made.
func (t *Transport) signedInSince(h *holder, used *token) bool {
	if _, wanted := errors.AsType[*LoginRequiredError](h.failure); !wanted {
		return false
	}
	l := t.boundLogin()
	return l != nil && l.Token.replaces(used)
}

// replaces reports whether a stored token is worth trying after used.
func (tok *token) replaces(used *token) bool {
	return tok != nil && !tok.due() && (used == nil || tok.Access != used.Access || !tok.Expires.Equal(used.Expires))
}

// resume returns a token from a stored sign-in, refreshed if need be, or nil.
func (t *Transport) resume(ctx context.Context, a *authority, n *need) (tok *token, err error) {
	name := loginName(a.Server.Issuer, a.Resource)
	// look returns the sign-in only if it has to be refreshed.
	look := func() *login {
		var l *login
		switch l, err = t.store.login(name); {
		case l == nil || l.Token == nil:
		case n.stepUp() && !includes(l.Token.Scopes, n.demand.scopes):
		case l.Token.replaces(n.used):
			tok = l.Token
		case l.Token.Refresh != "" && !n.stepUp() && !n.neverWorked():
			return l
		}
		return nil
	}
	if look() == nil {
		return tok, err
	}
	locking := t.store.locked(ctx, name, func() error {
		if l := look(); l != nil { // another process may have done it meanwhile
			if n.demand != nil {
				l.Authority = *a // its endpoints may have moved
			}
			tok, err = t.refresh(ctx, name, l)
		}
		return nil
	})
	return tok, cmp.Or(locking, err)
}

// refresh trades the refresh token and stores the result. It returns nil if
// the issuer has ended the sign-in.
func (t *Transport) refresh(ctx context.Context, name string, l *login) (*token, error) {
	ctx = context.WithoutCancel(ctx) // once sent, the old token may be spent, and the new one must not be lost
	old, c := l.Token, &l.Client
	if c.ID == t.options.ClientID && (t.options.ClientSecret != "" || t.key != nil) {
		var err error
		if c, err = t.configuredClient(&l.Authority); err != nil {
			return nil, err
		}
	}
	tok, err := t.requestToken(ctx, &l.Authority, c, old.Key, url.Values{"grant_type": {"refresh_token"}, "refresh_token": {old.Refresh}})
	if refused, ok := errors.AsType[*IssuerError](err); ok {
		switch {
		case refused.Code == "invalid_client" && c.Dynamic:
			_, err := t.store.remove(name)
			return nil, err
		case refused.Code == "invalid_grant":
			l.Token = nil
			return nil, write(t.store, name, l)
		case refused.Status < http.StatusInternalServerError && refused.Status != http.StatusTooManyRequests && refused.Code != "invalid_client":
			return nil, nil // not a passing failure, but no reason to destroy anything
		}
	}
	if err != nil {
		return nil, err
	}
	tok.Scopes, tok.Refresh, tok.refreshed = old.Scopes, cmp.Or(tok.Refresh, old.Refresh), true
	l.Token = tok
	return tok, write(t.store, name, l)
}
