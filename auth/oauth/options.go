package oauth

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/netip"

	"github.com/mayfly/mayfly/auth/internal/discovery"
)

// Options says how a [Transport] gets its tokens.
type Options struct {
	// Grant defaults to an [AuthorizationCode] that cannot ask the user, and
	// so uses what an earlier sign-in left in StoreDir.
	Grant Grant

	// ClientID names a client that is registered already. It authenticates
	// with PrivateKey, or else ClientSecret, or else not at all.
	ClientID, ClientSecret string
	// PrivateKey is the content of a key file: a JWK, or PEM, with the key's
	// certificate for an issuer that finds keys by thumbprint.
	PrivateKey []byte
	// ClientMetadataURL is the https address of a Client ID Metadata Document.
	// Without a ClientID it is preferred to dynamic registration.
	ClientMetadataURL string
	// ClientName goes into a dynamic registration. It defaults to "Mayfly".
	ClientName string

	// Issuer is the only authorization server to use. Being named here, it may
	// have a private address and need not advertise PKCE. Without it the MCP
	// server chooses, and a ClientID stays bound to the first that took it.
	Issuer string
	// Scopes replace those that the server suggests. A user's sign-in adds
	// what the server demands later; other grants never ask for more.
	Scopes []string
	// DPoP binds tokens to a key if the issuer can. That also happens when the
	// server says that it takes such tokens.
	DPoP bool

	// StoreDir is the folder for credentials, usually [DefaultStoreDir].
	// Processes may share it. With none, they last as long as the Transport.
	StoreDir string

	// Base is copied to make connections. It defaults to package transport's settings.
	Base *http.Transport
	// Resolver finds the addresses of hosts that a server's metadata names, so
	// that they can be checked and then dialled. It defaults to the system's.
	Resolver Resolver
}

// A Resolver looks up hosts, as a [net.Resolver] does.
type Resolver interface {
	LookupNetIP(ctx context.Context, network, host string) ([]netip.Addr, error)
}

func (o *Options) check() error {
	if o.ClientID == "" && o.ClientSecret != "" {
		return errors.New("a client secret needs a client id")
	}
	if o.ClientID == "" && o.ClientMetadataURL == "" && o.PrivateKey != nil {
		return errors.New("a private key needs a client id")
	}
	if o.Issuer != "" {
		if _, err := discovery.SecureURL(o.Issuer); err != nil {
			return fmt.Errorf("issuer: %w", err)
		}
	}
	if o.ClientMetadataURL != "" {
		if u, err := discovery.SecureURL(o.ClientMetadataURL); err != nil || u.Scheme != "https" || len(u.Path) < 2 {
			return errors.New("the client metadata URL must be an https URL with a path")
		}
	}
	for _, scope := range o.Scopes {
		if !discovery.ValidScope(scope) {
			return fmt.Errorf("%q is not one scope: a scope is ASCII, without spaces or quotes", scope)
		}
	}
	return o.Grant.check(o)
}
