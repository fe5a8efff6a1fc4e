package server_test

import (
	"context"
	"encoding/base64"
	"fmt"
	"os"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/mayfly/mayfly/client"
	"github.com/mayfly/mayfly/cluster"
	"github.com/mayfly/mayfly/internal/testkit"
	"github.com/mayfly/mayfly/mcp"
	"github.com/mayfly/mayfly/seal"
	"github.com/mayfly/mayfly/server"
)

func TestStateIsBoundToItsCall(t *testing.T) {
	type pair struct{ A, B int }
	replica := func(name, keys string) *server.Server {
		s := server.New(name, "1", &server.Options{Keys: ring(keys)})
		ask := func(ctx context.Context, _ pair) (string, error) {
			_, _ = server.Once(ctx, "secret", func() (string, error) { return "hunter2", nil })
			return askName(ctx, none{})
		}
		server.Tool(s, "t", "", ask)
		server.Tool(s, "other", "", ask)
		server.Prompt(s, "t", "", ask)
		return s
	}
	s, req := replica("test", testKey), toolCall("t", `{"A":1,"B":2}`)
	good := retry(req, serveAs(t, "ada", s, req), ada)
	if token, _ := base64.RawURLEncoding.DecodeString(good.RequestState); len(token) == 0 || strings.Contains(string(token), "hunter2") {
		t.Errorf("the state is not sealed: %q", good.RequestState)
	}
	with := func(change func(*mcp.Request)) *mcp.Request {
		changed := *good
		change(&changed)
		return &changed
	}
	wantText(t, serveAs(t, "ada", replica("test", seal.NewKey()+","+testKey), good), "Ada")
	wantText(t, serveAs(t, "ada", s, with(func(r *mcp.Request) { r.Arguments = mcp.Raw(`{ "B": 2, "A": 1 }`) })), "Ada")

	const foreign = "altered, or was issued for another"
	wantRefusal(t, "eve", s, good, mcp.CodeInvalidParams, foreign)
	wantRefusal(t, "ada", replica("another server", testKey), good, mcp.CodeInvalidParams, foreign)
	wantRefusal(t, "ada", replica("test", seal.NewKey()), good, mcp.CodeInvalidParams, "must share MAYFLY_KEYS")
	for _, change := range []func(*mcp.Request){
		func(r *mcp.Request) { r.Name = "other" },
		func(r *mcp.Request) { r.Method = mcp.MethodGetPrompt },
		func(r *mcp.Request) { r.Arguments = mcp.Raw(`{"A":1,"B":3}`) },
		func(r *mcp.Request) { r.RequestState = r.RequestState[:len(r.RequestState)-4] },
		func(r *mcp.Request) { r.RequestState = `{"v":1}` },
	} {
		wantRefusal(t, "ada", s, with(change), mcp.CodeInvalidParams, foreign)
	}
}

func TestStateExpires(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s, req := withTool(askName)
		answer := retry(req, serve(t, s, req), ada)
		time.Sleep(14 * time.Minute)
		wantText(t, serve(t, s, answer), "Ada")
		time.Sleep(time.Minute)
		wantRefusal(t, "", s, answer, mcp.CodeInvalidParams, "expired")
	})
}

func TestAServerlessHostNeedsKeysOnlyToAsk(t *testing.T) {
	t.Setenv("AWS_LAMBDA_FUNCTION_NAME", "test")
	t.Setenv("MAYFLY_KEYS", "")
	s, req := withTool(askName)
	server.Tool(s, "ok", "", ok)
	wantText(t, serve(t, s, toolCall("ok", "")), "ok")
	wantRefusal(t, "", s, req, mcp.CodeInternal, "set MAYFLY_KEYS")
}

// The token was sealed for 200 years, after one answer and with a second question out.
func TestStateOfFormat1IsStillRead(t *testing.T) {
	s := server.New("test", "1", &server.Options{Keys: ring(testKey), AnswerWithin: 200 * 365 * 24 * time.Hour})
	server.Tool(s, "t", "", func(ctx context.Context, _ text) (string, error) {
		kept, _ := server.Once(ctx, "step", func() (string, error) { return "lost", nil })
		if err := server.AskURL(ctx, "first", "One.", "https://example.com/1"); err != nil {
			return "", err
		}
		return kept, server.AskURL(ctx, "second", "Two.", "https://example.com/2")
	})
	req := toolCall("t", `{"text":"a"}`)
	token, err := os.ReadFile("testdata/state-1.txt")
	if err != nil {
		t.Fatal(err)
	}
	req.RequestState, req.InputResponses = strings.TrimSpace(string(token)), object(`{"second":{"action":"accept"}}`)
	wantText(t, serveAs(t, "ada", s, req), "kept")
}

func embedded(t *testing.T) *cluster.Node {
	node, err := cluster.Open(t.Context(), cluster.Options{Dir: t.TempDir()})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { node.Close() })
	return node
}

func TestASingleUseAnswerPaysOnceWhateverTheReplica(t *testing.T) {
	node := embedded(t)
	var payments atomic.Int32
	var replicas [2]*server.Server
	for i := range replicas {
		replicas[i] = server.New("test", "1", &server.Options{Store: node.Store()})
		server.Tool(replicas[i], "pay", "", func(ctx context.Context, in none) (string, error) {
			if _, err := askName(ctx, in); err != nil {
				return "", err
			}
			payments.Add(1)
			return "paid", nil
		}, server.ToolOptions{SingleUse: true})
	}
	req := toolCall("pay", "")
	asked := serve(t, replicas[0], req)
	asked = wantAsked(t, serve(t, replicas[0], retry(req, asked, `{"name":"invalid"}`)), "name") // the state is spent, so it asks anew
	answer := retry(req, asked, ada)
	var all sync.WaitGroup
	for i := range 8 {
		all.Go(func() { _, _ = replicas[i%2].ServeMCP(t.Context(), answer) })
	}
	all.Wait()
	wantRefusal(t, "", replicas[1], answer, mcp.CodeInvalidParams, "used already")

	answer = retry(req, serve(t, replicas[0], req), ada)
	node.Close()
	wantRefusal(t, "", replicas[0], answer, mcp.CodeUnavailable, "did not run")
	if payments.Load() != 1 {
		t.Errorf("paid %d times", payments.Load())
	}
}

func TestEachRoundCanGoToAnotherProcess(t *testing.T) {
	program := testkit.Build(t, "./server/testdata/replica")
	var pids []any
	var replicas []mcp.Handler
	for range 3 {
		addr := testkit.FreeAddr(t)
		pids = append(pids, testkit.Start(t, []string{"MAYFLY_KEYS=" + testKey}, program, addr).Process.Pid)
		testkit.AwaitPort(t, addr)
		replicas = append(replicas, dial(t, "http://"+addr+"/mcp"))
	}
	rounds := 0
	balancer := mcp.HandlerFunc(func(ctx context.Context, req *mcp.Request) (mcp.Result, error) {
		if req.Method != mcp.MethodCallTool {
			return replicas[0].ServeMCP(ctx, req)
		}
		rounds++
		return replicas[(rounds-1)%3].ServeMCP(ctx, req)
	})
	c := client.New(balancer, &client.Options{Form: func(_ context.Context, q mcp.ElicitParams) (mcp.ElicitResult, error) {
		return mcp.ElicitResult{Action: mcp.ElicitAccept, Content: mcp.Raw(`{"word":"` + strings.ToUpper(q.Message) + `"}`)}, nil
	}})
	result, err := c.CallTool(t.Context(), "trail", nil)
	if want := fmt.Sprintf("%d ONE %d TWO %d", pids...); err != nil || rounds != 3 || result.Text() != want {
		t.Fatalf("after %d rounds: %+v, %v; want %q", rounds, result, err, want)
	}
}
