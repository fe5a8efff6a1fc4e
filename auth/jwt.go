package auth

import (
	"context"
	"encoding/base64"
	"strings"

	"github.com/go-jose/go-jose/v4"

	"github.com/mayfly/mayfly/mcp"
)

// algorithms are all asymmetric: a published key must never do for signing.
var algorithms = []jose.SignatureAlgorithm{
	jose.RS256, jose.RS384, jose.RS512, jose.PS256, jose.PS384, jose.PS512,
	jose.ES256, jose.ES384, jose.ES512, jose.EdDSA,
}

// looksLikeJWT tells a JWT from an opaque token, which may have two dots as well.
func looksLikeJWT(token string) bool {
	if strings.Count(token, ".") != 2 {
		return false
	}
	encoded, _, _ := strings.Cut(token, ".")
	decoded, err := base64.RawURLEncoding.DecodeString(encoded)
	header, _ := mcp.ParseObject(decoded)
	return err == nil && header.Get("alg") != nil
}

func (v *verifier) verifyJWT(ctx context.Context, token string) (*identity, error) {
	signed, err := jose.ParseSignedCompact(token, algorithms)
	if err != nil {
		return nil, invalidToken("the token is malformed, or its algorithm is not accepted")
	}
	kind, _ := signed.Signatures[0].Header.ExtraHeaders[jose.HeaderType].(string)
	if kind = strings.ToLower(kind); strings.HasSuffix(kind, "+jwt") && !strings.HasSuffix(kind, "at+jwt") {
		return nil, invalidToken("the token is not an access token")
	}
	// The claims come first, so that a token which fails on them costs neither
	// a signature check nor a request to the issuer.
	payload, err := mcp.ParseObject(signed.UnsafePayloadWithoutVerification())
	if c := claims(payload); err != nil || c.find("iss") == nil || c.find("exp") == nil {
		return nil, invalidToken("the token lacks an issuer or an expiry")
	}
	who, err := v.identify(claims(payload))
	if err != nil {
		return nil, err
	}
	return who, v.keys.check(ctx, signed)
}
