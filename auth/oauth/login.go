package oauth

import (
	"cmp"
	"context"
	"errors"
	"net/http"
	"net/url"
	"strings"
	"time"

	"github.com/mayfly/mayfly/mcp"
)

// The errors of [Transport.Login] and [Transport.Logout].
var (
	ErrNotProtected = errors.New("the server does not ask for a sign-in")
	ErrNotSignedIn  = errors.New("no sign-in is stored for the server")
	ErrNotRevoked   = errors.New("the tokens are deleted here, but the issuer did not revoke them")
)

// Login signs the user in now, whether or not they were before, and stores the
// result. It keeps the scopes and any registered client of an earlier sign-in.
// The Grant must be an [AuthorizationCode] with Open.
func (t *Transport) Login(ctx context.Context) error {
	grant, _ := t.options.Grant.(AuthorizationCode)
	if pointer, ok := t.options.Grant.(*AuthorizationCode); ok {
		grant = *pointer
	}
	if grant.Open == nil {
		return errors.New("oauth: Login needs an AuthorizationCode grant with Open")
	}
	if err := t.own.lock(ctx); err != nil {
		return err
	}
	defer t.own.unlock()
	a, err := t.seekAuthority(ctx)
	if err != nil {
		return err
	}
	tok, err := grant.signIn(ctx, t, a, nil, false)
	if err == nil {
		t.own.token.Store(tok)
		t.own.failedUntil = time.Time{}
	}
	return err
}

// Registration says how a server's issuer takes clients that it does not know.
type Registration struct {
	Issuer    string
	Dynamic   bool // by dynamic registration
	Documents bool // by Client ID Metadata Documents
}

// Registration reads the metadata of the server and its issuer. It signs nobody
// in and stores nothing. If there is none, the error is [ErrNotProtected].
func (t *Transport) Registration(ctx context.Context) (Registration, error) {
	a, err := t.seekAuthority(ctx)
	if err != nil {
		return Registration{}, err
	}
	if a.guessed {
		return Registration{}, ErrNotProtected
	}
	return Registration{a.Server.Issuer, a.Server.RegistrationEndpoint != "", a.Server.TakesClientDocuments}, nil
}

// seekAuthority finds the authority without waiting for a request to be refused.
func (t *Transport) seekAuthority(ctx context.Context) (*authority, error) {
	demand, err := t.provoke(ctx)
	if err != nil {
		return nil, err
	}
	a, err := t.discover(ctx, cmp.Or(demand, &challenge{}), t.options.Issuer)
	if err == nil && a.guessed && demand == nil {
		return nil, ErrNotProtected
	}
	return a, err
}

// provoke returns the server's challenge to a harmless request without a token, or nil.
func (t *Transport) provoke(ctx context.Context) (*challenge, error) {
	const discover = `{"jsonrpc":"2.0","id":1,"method":"` + mcp.MethodDiscover + `","params":{"_meta":{"` +
		mcp.MetaProtocolVersion + `":"` + mcp.Version + `","` + mcp.MetaClientCapabilities + `":{}}}}`
	req, err := http.NewRequestWithContext(ctx, http.MethodPost, t.server.String(), strings.NewReader(discover))
	if err != nil {
		return nil, err
	}
	req.Header = http.Header{
		"Content-Type": {"application/json"}, "Accept": {"application/json, text/event-stream"},
		"Mcp-Protocol-Version": {mcp.Version}, "Mcp-Method": {mcp.MethodDiscover},
	}
	resp, err := t.network.client(true).Do(req)
	if failed, ok := errors.AsType[*url.Error](err); ok {
		failed.URL = t.publicURL()
	}
	if err != nil {
		return nil, err
	}
	resp.Body.Close()
	return challengeOf(resp), nil
}

// Logout deletes the server's sign-in, and then has the issuer revoke its
// tokens if it offers that. If only the revoking fails, the error wraps [ErrNotRevoked].
func (t *Transport) Logout(ctx context.Context) error {
	if err := t.own.lock(ctx); err != nil {
		return err
	}
	defer t.own.unlock()
	t.own.token.Store(nil)
	t.store.clients.Clear()
	b, _ := t.store.binding(t.server) // what is damaged is deleted too
	var l *login
	if name := loginName(b.Issuer, b.Resource); b.Issuer != "" {
		if err := t.store.locked(ctx, name, func() error { // after any refresh that is under way
			l, _ = t.store.login(name)
			_, err := t.store.remove(name)
			return err
		}); err != nil {
			return err
		}
	}
	switch had, err := t.store.remove(bindingName(t.server)); {
	case err != nil:
		return err
	case !had:
		return ErrNotSignedIn
	case l == nil || l.Token == nil || l.Authority.Server.RevocationEndpoint == "":
		return nil
	}
	form := url.Values{"token": {l.Token.Refresh}, "token_type_hint": {"refresh_token"}} // which ends the access token too
	if l.Token.Refresh == "" {
		form = url.Values{"token": {l.Token.Access}, "token_type_hint": {"access_token"}}
	}
	if _, err := t.post(ctx, &l.Authority, &l.Client, nil, l.Authority.Server.RevocationEndpoint, form); err != nil {
		return errors.Join(ErrNotRevoked, err)
	}
	return nil
}
