package oauth

import (
	"cmp"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"fmt"
	"net/http"
	"slices"
	"sync/atomic"
	"time"

	"github.com/go-jose/go-jose/v4"
	"github.com/go-jose/go-jose/v4/jwt"

	"github.com/mayfly/mayfly/auth/internal/discovery"
)

// newProofKey returns a key to bind a grant to (RFC 9449), or nil for a bearer
// token. That the issuer can bind is not enough: a server that knows nothing of
// DPoP would refuse the token.
func (t *Transport) newProofKey(a *authority) (*jose.JSONWebKey, error) {
	if !t.options.DPoP && !a.dpop || !slices.Contains(a.Server.DPoPAlgorithms, string(jose.ES256)) {
		return nil, nil
	}
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	return &jose.JSONWebKey{Key: key}, err
}

// prove adds a fresh proof to req. The access token and the nonce may be "".
func prove(req *http.Request, key *jose.JSONWebKey, access, nonce string) error {
	claims := struct {
		ID        string `json:"jti"`
		Method    string `json:"htm"`
		URL       string `json:"htu"`
		IssuedAt  int64  `json:"iat"`
		TokenHash string `json:"ath,omitempty"`
		Nonce     string `json:"nonce,omitempty"`
	}{rand.Text(), cmp.Or(req.Method, http.MethodGet), discovery.Origin(req.URL) + cmp.Or(req.URL.EscapedPath(), "/"), time.Now().Unix(), "", nonce}
	if access != "" {
		claims.TokenHash = digest(access)
	}
	signer, err := jose.NewSigner(jose.SigningKey{Algorithm: jose.ES256, Key: key.Key}, (&jose.SignerOptions{EmbedJWK: true}).WithType("dpop+jwt"))
	if err != nil {
		return fmt.Errorf("DPoP key: %w", err)
	}
	proof, err := jwt.Signed(signer).Claims(claims).Serialize()
	req.Header.Set("DPoP", proof)
	return err
}

// A nonce is the last one that a server supplied.
type nonce struct{ last atomic.Value }

func (n *nonce) get() string {
	value, _ := n.last.Load().(string)
	return value
}

func (n *nonce) note(resp *http.Response) {
	if value := resp.Header.Get("DPoP-Nonce"); value != "" {
		n.last.Store(value)
	}
}
