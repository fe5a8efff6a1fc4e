package e2e_test

import (
	"context"
	"net/http"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/mayfly/mayfly/internal/testkit"
	"github.com/mayfly/mayfly/internal/testkit/fixture"
	"github.com/mayfly/mayfly/mcp"
	"github.com/mayfly/mayfly/server"
)

// A counter is an upstream that counts its requests by method.
type counter struct {
	*server.Server
	url string

	mu     sync.Mutex
	counts map[string]int
}

// newCounter's lists and resources carry hint.
func newCounter(t *testing.T, hint mcp.CacheHint) *counter {
	c := &counter{Server: fixture.Modern(nil), counts: map[string]int{}}
	c.url = fixture.Serve(t, mcp.HandlerFunc(func(ctx context.Context, req *mcp.Request) (mcp.Result, error) {
		c.mu.Lock()
		c.counts[req.Method]++
		c.mu.Unlock()
		res, err := c.ServeMCP(ctx, req)
		if _, isList := mcp.ListOf(req.Method); err == nil && (isList || req.Method == mcp.MethodReadResource) {
			res = res.WithCacheHint(hint)
		}
		return res, err
	}), nil)
	return c
}

func (c *counter) count(method string) int {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.counts[method]
}

func anHour(scope mcp.CacheScope) mcp.CacheHint {
	return mcp.CacheHint{TTLMs: time.Hour.Milliseconds(), Scope: scope}
}

func listTools() *mcp.Request {
	return &mcp.Request{Method: mcp.MethodListTools, Meta: fixture.Call("", "").Meta}
}

func readNote() *mcp.Request { return &mcp.Request{Method: mcp.MethodReadResource, Name: "new://note"} }

func TestAThousandClientsListingAtOnceCostAnUpstreamOneRequest(t *testing.T) {
	const clients = 1000
	keys := obj{}
	for i := range clients {
		keys["caller"+strconv.Itoa(i)] = aliceKey + strconv.Itoa(i)
	}
	up := newCounter(t, anHour(mcp.CachePublic))
	g := serve(t, nil, "--log-level", "warn", "--config", newConfig(t, obj{"up": obj{"url": up.url}}, obj{"auth": obj{"apiKeys": keys}}))
	before := up.count(mcp.MethodListTools) // the gateway's own, under other capabilities

	var each sync.WaitGroup
	for _, key := range keys {
		conn := dialAs(t, g.URL, key.(string))
		each.Go(func() {
			defer conn.Close()
			res, err := conn.ServeMCP(t.Context(), listTools())
			if hint := res.CacheHint(); err != nil || !strings.Contains(string(res.Members.Get("tools")), "up__echo") || hint.TTL() > time.Hour || hint.TTL() <= 0 {
				t.Errorf("got %.200s, %v", res.AppendJSON(nil), err)
			}
		})
	}
	each.Wait()
	if got := up.count(mcp.MethodListTools) - before; got > 1 {
		t.Errorf("the upstream got %d requests", got)
	}
}

func TestAChangeNotificationOutdatesTheCacheAndCallsAreNeverKept(t *testing.T) {
	up := newCounter(t, anHour(mcp.CachePublic))
	conn := dial(t, serve(t, nil, up.url).URL)
	testkit.Eventually(t, "the gateway listens", func() bool { return up.count(mcp.MethodListen) > 0 })
	stream := fixture.Open(t.Context(), t, conn, mcp.Filter{ToolsChanged: true})
	fixture.Must(t.Context(), t, conn, listTools())
	for _, grown := range []string{"grown1", "grown2"} {
		fixture.Must(t.Context(), t, conn, fixture.Call("grow", "{}"))
		stream.Expect(t, mcp.NotifyToolsChanged)
		wantWords(t, string(fixture.Must(t.Context(), t, conn, listTools()).Members.Get("tools")), grown)
	}
}

func TestWhatIsKeptFollowsTheScopeAndTheCacheSize(t *testing.T) {
	for name, c := range map[string]struct {
		scope mcp.CacheScope
		size  string
		reads int
	}{
		"public":   {mcp.CachePublic, "1MiB", 1},
		"private":  {mcp.CachePrivate, "1MiB", 2},
		"no cache": {mcp.CachePublic, "0B", 4},
	} {
		t.Run(name, func(t *testing.T) {
			up := newCounter(t, anHour(c.scope))
			g := serve(t, nil, "--config", newConfig(t, obj{"up": obj{"url": up.url}}, obj{
				"cacheSize": c.size, "auth": obj{"apiKeys": obj{"alice": aliceKey, "bob": bobKey}},
			}))
			for _, key := range []string{aliceKey, bobKey, aliceKey, bobKey} {
				fixture.Must(t.Context(), t, dialAs(t, g.URL, key), readNote())
			}
			if got := up.count(mcp.MethodReadResource); got != c.reads {
				t.Errorf("the upstream got %d reads, want %d", got, c.reads)
			}
		})
	}
}

func TestALegacyUpstreamsListsGetTheConfiguredLife(t *testing.T) {
	g := serve(t, nil, "--config", newConfig(t, obj{
		"usual": child(t, "legacy", nil), "long": child(t, "legacy", obj{"listTtl": "1h"}), "none": child(t, "legacy", obj{"listTtl": "0s"}),
	}, nil))
	for path, most := range map[string]time.Duration{"/usual": 30 * time.Second, "/long": time.Hour, "/none": 0, "": 0} {
		life := fixture.Must(t.Context(), t, dial(t, g.URL+path), listTools()).CacheHint().TTL()
		if life > most || life < most-testkit.Patience {
			t.Errorf("the list of %q lives %v, want up to %v", path, life, most)
		}
	}
	postCall(t, g.URL, "none__echo", "{}").Want(t, http.StatusOK, `"result"`)
}
