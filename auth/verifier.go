package auth

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/hex"
	"maps"
	"net/http"
	"strings"
	"time"

	"github.com/maypok86/otter/v2"

	"github.com/mayfly/mayfly/mcp"
)

const (
	cacheBytes = 32 << 20
	clockSkew  = 30 * time.Second // for "nbf" only: an expired token gets no grace
)

// An identity is what a verified credential stands for.
type identity struct {
	caller    mcp.Caller
	audiences []string
	expires   time.Time // zero for never
	recheck   time.Time // when the verdict stops counting
	size      int       // of the claims, in bytes
}

// A verifier turns the access tokens of one issuer into identities.
type verifier struct {
	issuer       *issuer
	keys         *keySet
	introspector *introspector // nil if not configured
	verified     *otter.Cache[string, *identity]

	identityClaim, groupsClaim string
	implied                    map[string][]string
	qualifiers                 []string
}

func newVerifier(o *Options, s site) *verifier {
	v := &verifier{
		issuer:        newIssuer(o),
		identityClaim: o.IdentityClaim,
		groupsClaim:   cmp.Or(o.GroupsClaim, "groups"),
		implied:       maps.Clone(o.ImpliedScopes),
		qualifiers:    qualifiers(o, s),
		verified: otter.Must(&otter.Options[string, *identity]{
			MaximumWeight: cacheBytes,
			Weigher:       func(token string, who *identity) uint32 { return uint32(len(token) + who.size + 400) },
			Executor:      inline,
		}),
	}
	v.keys = newKeySet(v.issuer, v.verified.InvalidateAll)
	if o.Introspection != nil {
		v.introspector = newIntrospector(v.issuer, *o.Introspection)
	}
	return v
}

// inline spares a cache the goroutines that it would start for its upkeep.
func inline(upkeep func()) { upkeep() }

// cached returns the identity of a token whose verdict still counts, or nil. So does a nil verifier.
func (v *verifier) cached(token string) *identity {
	if v != nil {
		if who, ok := v.verified.GetIfPresent(token); ok && time.Now().Before(who.recheck) {
			return who
		}
	}
	return nil
}

// verify checks everything about a token that does not depend on the endpoint.
func (v *verifier) verify(ctx context.Context, token, remoteAddr string) (who *identity, err error) {
	switch {
	case looksLikeJWT(token):
		who, err = v.verifyJWT(ctx, token)
	case v.introspector != nil:
		who, err = v.introspect(ctx, token, remoteAddr)
	default:
		err = invalidToken("the token is neither a signed JWT nor a known API key")
	}
	if err != nil {
		return nil, err
	}
	digest := sha256.Sum256([]byte(token))
	who.caller.Grant = hex.EncodeToString(digest[:16])
	v.verified.Set(token, who)
	return who, nil
}

// identify checks the claims that JWTs and introspection results share.
func (v *verifier) identify(c claims) (*identity, error) {
	expires, expiryOK := c.time("exp")
	starts, startOK := c.time("nbf")
	switch now := time.Now(); {
	case c.find("iss") != nil && c.text("iss") != v.issuer.name:
		return nil, invalidToken("the token is from another issuer")
	case !expiryOK || !startOK:
		return nil, invalidToken("the token's times are malformed")
	case !expires.IsZero() && !now.Before(expires):
		return nil, invalidToken("the token has expired")
	case starts.After(now.Add(clockSkew)):
		return nil, invalidToken("the token is not valid yet")
	case c.find("cnf") != nil:
		return nil, invalidToken("the token is bound to a key, and this server takes bearer tokens")
	case c.declaresOtherUse():
		return nil, invalidToken("the token is not an access token")
	case v.identityClaim == "email" && strings.Trim(string(c.find("email_verified")), `"`) == "false":
		return nil, invalidToken("the token's email address is not verified")
	case c.find("_claim_names."+v.groupsClaim) != nil: // admitted without them, the caller would slip past rules that deny a group
		return nil, &refusal{http.StatusForbidden, "access_denied", "the caller has more groups than the issuer puts in a token"}
	}
	subject := c.text(cmp.Or(v.identityClaim, "sub"))
	if id := c.text("client_id"); subject == "" && id != "" && cmp.Or(v.identityClaim, "sub") == "sub" {
		subject = "client:" + id // a client acting for itself; the prefix keeps it apart from users
	}
	if subject == "" {
		return nil, invalidToken("the token lacks the claim that names the caller")
	}
	scopes := union(c.words("scope"), c.words("scp"))
	for _, qualifier := range v.qualifiers {
		for _, name := range c.words("scp") {
			scopes = union(scopes, []string{qualifier + "/" + name})
		}
	}
	return &identity{
		caller:    mcp.Caller{Issuer: v.issuer.name, Subject: subject, Scopes: withImplied(scopes, v.implied), Groups: c.list(v.groupsClaim)},
		audiences: c.list("aud"),
		expires:   expires,
		recheck:   expires,
		size:      mcp.Object(c).Size(),
	}, nil
}
