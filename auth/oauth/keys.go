package oauth

import (
	"bytes"
	"crypto/ecdsa"
	"crypto/ed25519"
	"crypto/rand"
	"crypto/rsa"
	"crypto/sha256"
	"crypto/x509"
	"encoding/base64"
	"encoding/pem"
	"errors"
	"fmt"
	"time"

	"github.com/go-jose/go-jose/v4"
	"github.com/go-jose/go-jose/v4/jwt"
)

const assertionLife = 2 * time.Minute

// A signingKey signs client assertions (RFC 7523).
type signingKey struct{ signer jose.Signer }

// parseSigningKey reads a JWK or PEM. Its errors say nothing of the content.
func parseSigningKey(data []byte) (*signingKey, error) {
	data = bytes.TrimPrefix(data, []byte("\ufeff"))
	var key jose.JSONWebKey
	options := (&jose.SignerOptions{}).WithType("JWT")
	if key.UnmarshalJSON(data) != nil {
		for block, rest := pem.Decode(data); block != nil; block, rest = pem.Decode(rest) {
			var err error
			switch block.Type {
			case "PRIVATE KEY":
				key.Key, err = x509.ParsePKCS8PrivateKey(block.Bytes)
			case "RSA PRIVATE KEY":
				key.Key, err = x509.ParsePKCS1PrivateKey(block.Bytes)
			case "EC PRIVATE KEY":
				key.Key, err = x509.ParseECPrivateKey(block.Bytes)
			case "CERTIFICATE":
				if options.ExtraHeaders["x5t#S256"] == nil { // the first of a chain is the key's own
					options.WithHeader("x5t#S256", digest(string(block.Bytes)))
				}
			}
			if err != nil {
				return nil, fmt.Errorf("its %s block is damaged or encrypted", block.Type)
			}
		}
	}
	var algorithm jose.SignatureAlgorithm
	switch k := key.Key.(type) {
	case *rsa.PrivateKey:
		algorithm = jose.RS256
	case *ecdsa.PrivateKey:
		algorithm = map[int]jose.SignatureAlgorithm{256: jose.ES256, 384: jose.ES384, 521: jose.ES512}[k.Params().BitSize]
	case ed25519.PrivateKey:
		algorithm = jose.EdDSA
	default:
		return nil, errors.New("want an unencrypted RSA, EC or Ed25519 private key, as PEM or a JWK")
	}
	if key.Algorithm != "" {
		algorithm = jose.SignatureAlgorithm(key.Algorithm)
	}
	signer, err := jose.NewSigner(jose.SigningKey{Algorithm: algorithm, Key: key}, options)
	return &signingKey{signer}, err
}

func (k *signingKey) assert(clientID, audience string) (string, error) {
	now := time.Now()
	return jwt.Signed(k.signer).Claims(jwt.Claims{
		Issuer: clientID, Subject: clientID, Audience: jwt.Audience{audience}, ID: rand.Text(),
		IssuedAt: jwt.NewNumericDate(now), NotBefore: jwt.NewNumericDate(now), Expiry: jwt.NewNumericDate(now.Add(assertionLife)),
	}).Serialize()
}

// digest returns the URL-safe base64 of a SHA-256, as OAuth spells hashes.
func digest(text string) string {
	sum := sha256.Sum256([]byte(text))
	return base64.RawURLEncoding.EncodeToString(sum[:])
}
