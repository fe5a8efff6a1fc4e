package auth

import (
	"cmp"
	"context"
	"log/slog"
	"net/http"
	"time"

	"golang.org/x/sync/singleflight"
	"golang.org/x/time/rate"

	"github.com/mayfly/mayfly/auth/internal/discovery"
)

const (
	issuerTimeout = 10 * time.Second
	failurePause  = time.Second // for how long a failure is taken to last
)

// An issuer is the way to the authorization server.
type issuer struct {
	name       string
	client     *http.Client
	logger     *slog.Logger
	complaints rate.Sometimes
}

func newIssuer(o *Options) *issuer {
	return &issuer{
		name:       o.Issuer,
		client:     &http.Client{Transport: o.Transport, CheckRedirect: discovery.KeepOrigin},
		logger:     cmp.Or(o.Logger, slog.Default()),
		complaints: rate.Sometimes{Interval: 10 * time.Second},
	}
}

func (i *issuer) complain(err error) {
	i.complaints.Do(func() {
		i.logger.Error("refusing tokens that cannot be checked", "issuer", i.name, "error", err)
	})
}

// shared runs ask once for all who want key at the same time. Each may stop
// waiting without failing the others.
func shared[T any](ctx context.Context, group *singleflight.Group, key string, ask func(context.Context) (T, error)) (T, error) {
	select {
	case r := <-group.DoChan(key, func() (any, error) {
		ctx, cancel := context.WithTimeout(context.Background(), issuerTimeout)
		defer cancel()
		return ask(ctx)
	}):
		value, _ := r.Val.(T)
		return value, r.Err
	case <-ctx.Done():
		return *new(T), ctx.Err()
	}
}
