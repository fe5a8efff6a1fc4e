package gateway_test

import (
	"context"
	"net/http"
	"slices"
	"sync/atomic"
	"testing"
	"time"

	"github.com/mayfly/mayfly/cluster"
	"github.com/mayfly/mayfly/gateway"
	"github.com/mayfly/mayfly/internal/testkit"
	"github.com/mayfly/mayfly/internal/testkit/fixture"
	"github.com/mayfly/mayfly/internal/testkit/natstest"
	"github.com/mayfly/mayfly/mcp"
	"github.com/mayfly/mayfly/seal"
)

// twoReplicas returns two gateways of one cluster. The first owns what there is only one of.
func twoReplicas(t *testing.T, config gateway.Config, opts gateway.Options, nats *natstest.Cluster) (first, second *gateway.Gateway) {
	keys, err := seal.ParseKeys(seal.NewKey())
	if err != nil {
		t.Fatal(err)
	}
	replica := func() *gateway.Gateway {
		node, err := cluster.Open(t.Context(), cluster.Options{URL: nats.URL, Keys: keys})
		if err != nil {
			t.Fatal(err)
		}
		t.Cleanup(func() { node.Close() })
		opts.Keys, opts.Replicas, opts.Bus = keys, node, node.Bus()
		return start(t, config, &opts)
	}
	return replica(), replica()
}

func TestListThatLackedAnotherReplicasServerIsAnnouncedWhenItIsUp(t *testing.T) {
	t.Parallel()
	late, arrive := lateChild(t, "late", `exit 1`)
	_, other := twoReplicas(t, joined(late), gateway.Options{}, natstest.Start(t, 1))
	stream := fixture.Open(t.Context(), t, other, mcp.Filter{ToolsChanged: true})
	equal(t, "tools", len(tools(t.Context(), t, other)), 0)
	arrive()
	stream.Expect(t, mcp.NotifyToolsChanged)
	equal(t, "listed", slices.Contains(tools(t.Context(), t, other), "late__echo"), true)
}

func TestAnswerThatCannotReachItsCallMayBeSentAgain(t *testing.T) {
	t.Parallel()
	nats := natstest.Start(t, 1)
	first, second := twoReplicas(t, single(isolated(t, gateway.IsolationShared, "legacy")), gateway.Options{}, nats)
	ctx, req := t.Context(), fixture.Call("ask2", "{}")
	retry := fixture.Answer(t, req, fixture.Must(ctx, t, first, req))
	nats.Servers[0].Kill()
	if _, err := second.ServeMCP(ctx, retry); mcp.CodeOf(err) != mcp.CodeOutcomeUnknown { // sent before the loss was noticed
		fixture.WantError(t, err, mcp.CodeUnavailable)
	}
	fails(ctx, t, second, retry, mcp.CodeUnavailable)
	nats.Servers[0].Restart()
	testkit.Eventually(t, "the answer is taken", func() bool {
		res, _ := second.ServeMCP(ctx, retry)
		return res.Type == mcp.ResultInputRequired
	})
}

type tokenKey struct{}

// A tokenSender sends the token in a request's context, as token exchange does.
type tokenSender struct{ http.Transport }

func (s *tokenSender) RoundTrip(r *http.Request) (*http.Response, error) {
	if token, ok := r.Context().Value(tokenKey{}).(string); ok {
		r = r.Clone(r.Context())
		r.Header.Set("Authorization", token)
	}
	return s.Transport.RoundTrip(r)
}

func TestRetryOnAnotherReplicaGoesUpstreamWithItsCallersCredentials(t *testing.T) {
	t.Parallel()
	var without atomic.Int64
	old, sender := &fixture.LegacyHTTP{}, &tokenSender{}
	t.Cleanup(sender.CloseIdleConnections)
	u := remote("up", fixture.Listen(t, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.Header.Get("Authorization") == "" {
			without.Add(1)
		}
		old.ServeHTTP(w, r)
	}))+"/mcp")
	u.PerCaller, u.Dial.HTTPClient = true, &http.Client{Transport: sender}
	first, second := twoReplicas(t, single(u), gateway.Options{MultiUser: true}, natstest.Start(t, 1))
	ctx, req := context.WithValue(as(t, "a"), tokenKey{}, "a's"), fixture.Call("visit", "{}")
	equal(t, "result", fixture.Text(fixture.Must(ctx, t, second, fixture.Answer(t, req, fixture.Must(ctx, t, first, req)))), "done")
	equal(t, "requests without a token", without.Load(), 0)
}

// patience records how long the last forwarded request was given.
type patience struct {
	gateway.Replicas
	last atomic.Int64
}

func (p *patience) Self() string                                  { return "here" }
func (p *patience) Claim(context.Context, string) (string, error) { return "there", nil }
func (p *patience) Accept(func(context.Context, string, *mcp.Request) (mcp.Result, error), func(string)) {
}

func (p *patience) Forward(ctx context.Context, _, _ string, _ *mcp.Request) (mcp.Result, error) {
	deadline, _ := ctx.Deadline()
	p.last.Store(int64(time.Until(deadline)))
	<-ctx.Done()
	return mcp.Result{}, ctx.Err()
}

func TestServerThatHangsOnAnotherReplicaHoldsUpOnlyOneList(t *testing.T) {
	t.Parallel()
	owner := &patience{}
	g := start(t, joined(child(t, "hung", "legacy")), &gateway.Options{Replicas: owner, ListTimeout: time.Second})
	tools(t.Context(), t, g)
	tools(t.Context(), t, g)
	equal(t, "the second list was given less", time.Duration(owner.last.Load()) < time.Second/2, true)
}
