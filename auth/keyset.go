package auth

import (
	"context"
	"crypto/rsa"
	"errors"
	"fmt"
	"reflect"
	"slices"
	"sync/atomic"
	"time"

	"github.com/go-jose/go-jose/v4"
	"golang.org/x/sync/singleflight"
	"golang.org/x/time/rate"

	"github.com/mayfly/mayfly/auth/internal/discovery"
	"github.com/mayfly/mayfly/mcp"
)

const (
	keysLife     = 15 * time.Minute
	refetchEvery = 10 * time.Second
	maxKeys      = 100
	minRSABits   = 2048
)

// A keySet holds the issuer's signing keys. It reads them again when they are
// old, and at a limited rate when none fits a token.
type keySet struct {
	issuer    *issuer
	withdrawn func() // called when a key is no longer published
	refetches *rate.Limiter
	flight    singleflight.Group
	state     atomic.Pointer[keyState]
}

type keyState struct {
	keys    []jose.JSONWebKey
	expires time.Time
	failure error // of the last attempt
	retry   time.Time
}

func newKeySet(i *issuer, withdrawn func()) *keySet {
	k := &keySet{issuer: i, withdrawn: withdrawn, refetches: rate.NewLimiter(rate.Every(refetchEvery), 3)}
	k.state.Store(&keyState{})
	return k
}

// check returns nil if one of the issuer's keys signed the token.
func (k *keySet) check(ctx context.Context, token *jose.JSONWebSignature) error {
	seen := k.state.Load()
	if seen.signed(token) {
		return nil
	}
	now, err := shared(ctx, &k.flight, "", func(ctx context.Context) (*keyState, error) { return k.refresh(ctx, seen), nil })
	switch {
	case err != nil:
		return err
	case now != seen && now.signed(token):
		return nil
	case now.failure != nil:
		return now.failure
	}
	return invalidToken("the token is not signed by a key of the issuer")
}

func (s *keyState) signed(token *jose.JSONWebSignature) bool {
	header := token.Signatures[0].Header
	return time.Now().Before(s.expires) && slices.ContainsFunc(s.keys, func(key jose.JSONWebKey) bool {
		if header.KeyID != "" && header.KeyID != key.KeyID || key.Algorithm != "" && key.Algorithm != header.Algorithm {
			return false
		}
		_, err := token.Verify(key.Key)
		return err == nil
	})
}

// refresh returns a state that is newer than seen, if the issuer may be asked.
func (k *keySet) refresh(ctx context.Context, seen *keyState) *keyState {
	old, now := k.state.Load(), time.Now()
	if old != seen || now.Before(old.retry) || now.Before(old.expires) && !k.refetches.Allow() {
		return old
	}
	keys, err := k.fetch(ctx)
	if err != nil {
		k.issuer.complain(err)
		k.state.Store(&keyState{keys: old.keys, expires: old.expires, failure: err, retry: time.Now().Add(failurePause)})
		return k.state.Load()
	}
	k.state.Store(&keyState{keys: keys, expires: time.Now().Add(keysLife)})
	if slices.ContainsFunc(old.keys, func(was jose.JSONWebKey) bool {
		return !slices.ContainsFunc(keys, func(is jose.JSONWebKey) bool { return reflect.DeepEqual(was.Key, is.Key) })
	}) {
		k.withdrawn()
	}
	return k.state.Load()
}

func (k *keySet) fetch(ctx context.Context) ([]jose.JSONWebKey, error) {
	server, err := discovery.FindServer(ctx, k.issuer.client, k.issuer.name)
	if err != nil {
		return nil, err
	}
	if _, err := discovery.SecureURL(server.KeysURL); err != nil {
		return nil, fmt.Errorf("jwks_uri: %w", err)
	}
	var set struct {
		Keys []mcp.Raw `json:"keys"`
	}
	if err := discovery.Get(ctx, k.issuer.client, server.KeysURL, &set); err != nil {
		return nil, err
	}
	var keys []jose.JSONWebKey
	for _, raw := range set.Keys {
		var key jose.JSONWebKey // one of a kind that is not known must not spoil the rest
		if key.UnmarshalJSON(raw) == nil && verifies(key) && len(keys) < maxKeys {
			keys = append(keys, key)
		}
	}
	if keys == nil {
		return nil, errors.New("jwks_uri holds no usable signing key")
	}
	return keys, nil
}

func verifies(key jose.JSONWebKey) bool {
	if public, ok := key.Key.(*rsa.PublicKey); ok && public.N.BitLen() < minRSABits {
		return false
	}
	return key.IsPublic() && (key.Use == "" || key.Use == "sig")
}
