package auth

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/url"
	"sync/atomic"
	"time"

	"github.com/maypok86/otter/v2"
	"golang.org/x/sync/semaphore"
	"golang.org/x/sync/singleflight"
	"golang.org/x/time/rate"

	"github.com/mayfly/mayfly/auth/internal/discovery"
	"github.com/mayfly/mayfly/mcp"
)

const (
	introspectionLife = time.Minute
	maxIntrospections = 16 // at once
	maxRemembered     = 10_000
	// How many questions a second may turn out to be about bad tokens.
	missesPerAddress, missesInAll = 5, 25
	missBurstSeconds              = 4
)

var errTooManyMisses = errors.New("too many bad tokens are arriving; new ones are not introspected for now")

// An introspector asks the issuer about opaque tokens. Anyone can make those
// up, so the questions that come to nothing are rationed, for each address
// and in all. A token that was good before is exempt.
type introspector struct {
	issuer   *issuer
	config   Introspection
	endpoint atomic.Pointer[string]
	flight   singleflight.Group
	slots    *semaphore.Weighted

	misses   *rate.Limiter
	missesOf *otter.Cache[string, *rate.Limiter]
	failures *otter.Cache[[sha256.Size]byte, failure]
}

type failure struct {
	err   error
	until time.Time
}

func newIntrospector(i *issuer, config Introspection) *introspector {
	n := &introspector{
		issuer:   i,
		config:   config,
		slots:    semaphore.NewWeighted(maxIntrospections),
		misses:   rate.NewLimiter(missesInAll, missesInAll*missBurstSeconds),
		missesOf: otter.Must(&otter.Options[string, *rate.Limiter]{MaximumSize: maxRemembered, Executor: inline}),
		failures: otter.Must(&otter.Options[[sha256.Size]byte, failure]{MaximumSize: maxRemembered, Executor: inline}),
	}
	if config.URL != "" {
		n.endpoint.Store(&config.URL)
	}
	return n
}

func (v *verifier) introspect(ctx context.Context, token, remoteAddr string) (*identity, error) {
	n, digest := v.introspector, sha256.Sum256([]byte(token))
	if last, ok := n.failures.GetIfPresent(digest); ok && time.Now().Before(last.until) {
		return nil, last.err
	}
	_, known := v.verified.GetIfPresent(token)
	host, _, _ := net.SplitHostPort(remoteAddr)
	misses, _ := n.missesOf.SetIfAbsent(host, rate.NewLimiter(missesPerAddress, missesPerAddress*missBurstSeconds))

	who, err := shared(ctx, &n.flight, token, func(ctx context.Context) (identity, error) {
		if err := n.slots.Acquire(ctx, 1); err != nil {
			return identity{}, err
		}
		defer n.slots.Release(1)
		if !known && (misses.Tokens() < 1 || n.misses.Tokens() < 1) {
			n.issuer.complain(errTooManyMisses)
			return identity{}, errTooManyMisses
		}
		who, err := v.askIssuer(ctx, token)
		if err == nil {
			return *who, nil
		}
		misses.Reserve()
		n.misses.Reserve()
		pause := introspectionLife
		if _, refused := errors.AsType[*refusal](err); refused {
			v.verified.Invalidate(token)
		} else {
			n.issuer.complain(err)
			pause = failurePause
		}
		n.failures.Set(digest, failure{err, time.Now().Add(pause)})
		return identity{}, err
	})
	return &who, err
}

func (v *verifier) askIssuer(ctx context.Context, token string) (*identity, error) {
	recheck := time.Now().Add(introspectionLife)
	result, err := v.introspector.post(ctx, token)
	if err != nil {
		return nil, fmt.Errorf("introspection: %w", err)
	}
	if string(result.Get("active")) != "true" {
		return nil, invalidToken("the token is not active")
	}
	who, err := v.identify(claims(result))
	if err == nil && (who.recheck.IsZero() || recheck.Before(who.recheck)) {
		who.recheck = recheck
	}
	return who, err
}

func (n *introspector) post(ctx context.Context, token string) (mcp.Object, error) {
	if n.endpoint.Load() == nil {
		server, err := discovery.FindServer(ctx, n.issuer.client, n.issuer.name)
		if err != nil {
			return nil, err
		}
		if server.IntrospectionEndpoint == "" {
			return nil, errors.New("the issuer's metadata has no introspection_endpoint; configure the URL")
		}
		n.endpoint.Store(&server.IntrospectionEndpoint)
	}
	req, err := discovery.NewForm(ctx, *n.endpoint.Load(), url.Values{"token": {token}, "token_type_hint": {"access_token"}})
	if err != nil {
		return nil, err
	}
	if n.config.ClientID != "" {
		discovery.SetBasicAuth(req, n.config.ClientID, n.config.ClientSecret)
	}
	resp, body, err := discovery.Do(n.issuer.client, req)
	if err != nil {
		return nil, err
	}
	result, err := mcp.ParseObject(body)
	if resp.StatusCode != http.StatusOK || err != nil || result.Get("active") == nil {
		return nil, fmt.Errorf("the issuer answered with status %d and no verdict; check the URL, client id and secret", resp.StatusCode)
	}
	return result, nil
}
