package auth

import (
	"context"
	"net/http"
	"strconv"
	"testing"
	"testing/synctest"
	"time"

	"github.com/mayfly/mayfly/mcp"
)

// blocking holds a request named "hold" until its context ends.
func blocking(ctx context.Context, req *mcp.Request) (mcp.Result, error) {
	switch req.Name {
	case "hold":
		<-ctx.Done()
	case "panic":
		panic("planned")
	}
	return mcp.Result{}, nil
}

// retryAfter makes a request, and returns "" if it ran.
func retryAfter(ctx context.Context, t *testing.T, h mcp.Handler, who, method, name string) string {
	_, err := h.ServeMCP(mcp.WithCaller(ctx, mcp.Caller{Subject: who}), &mcp.Request{Method: method, Name: name})
	if err == nil {
		return ""
	}
	e := mcp.AsError(err)
	if e.Code != mcp.CodeOverloaded || e.Status != http.StatusTooManyRequests {
		t.Errorf("error %+v", e)
	}
	return http.Header(e.Header).Get("Retry-After")
}

func TestNoisyCallerSpendsOnlyTheirOwnRate(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		l := NewLimiter(Limits{RequestsPerSecond: 0.25, Burst: 3})
		endpoints := []mcp.Handler{l.Wrap(mcp.HandlerFunc(blocking)), l.Wrap(mcp.HandlerFunc(blocking))}
		for i := range 100 {
			want := "4"
			if i < 3 {
				want = ""
			}
			if got := retryAfter(t.Context(), t, endpoints[i%2], "noisy", mcp.MethodCallTool, ""); got != want {
				t.Fatalf("request %d: Retry-After %q, want %q", i, got, want)
			}
		}
		if retryAfter(t.Context(), t, endpoints[0], "quiet", mcp.MethodCallTool, "") != "" {
			t.Error("another caller was refused")
		}
		time.Sleep(4 * time.Second)
		if retryAfter(t.Context(), t, endpoints[0], "noisy", mcp.MethodCallTool, "") != "" {
			t.Error("refused after Retry-After")
		}
	})
}

func TestListenStreamsAreCountedApartFromCalls(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		h := NewLimiter(Limits{Concurrent: 1, Listens: 1}).Wrap(mcp.HandlerFunc(blocking))
		held, release := context.WithCancel(t.Context())
		expect := func(who, method, want string) {
			t.Helper()
			synctest.Wait()
			if got := retryAfter(t.Context(), t, h, who, method, ""); got != want {
				t.Errorf("%s, %s: Retry-After %q, want %q", who, method, got, want)
			}
		}
		go retryAfter(held, t, h, "a", mcp.MethodListen, "hold")
		expect("a", mcp.MethodListen, "1")
		expect("a", mcp.MethodCallTool, "")
		go retryAfter(held, t, h, "a", mcp.MethodCallTool, "hold")
		expect("a", mcp.MethodCallTool, "1")
		expect("b", mcp.MethodCallTool, "")
		release()
		expect("a", mcp.MethodListen, "")
		func() {
			defer func() { _ = recover() }()
			retryAfter(t.Context(), t, h, "a", mcp.MethodCallTool, "panic")
		}()
		expect("a", mcp.MethodCallTool, "")
	})
}

func TestCallerTableIsBoundedAndKeepsThoseWhoMatter(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		l := NewLimiter(Limits{RequestsPerSecond: 1, Burst: 2, Concurrent: 1})
		l.capacity = 8
		h := l.Wrap(mcp.HandlerFunc(blocking))
		call := func(who string) string { return retryAfter(t.Context(), t, h, who, mcp.MethodCallTool, "") }
		go retryAfter(t.Context(), t, h, "busy", mcp.MethodCallTool, "hold")
		synctest.Wait()
		call("spent")
		call("spent")
		for i := range 200 {
			if call(strconv.Itoa(i)) != "" {
				t.Fatal("a newcomer was refused")
			}
		}
		if len(l.callers) != 8 || call("busy") == "" || call("spent") == "" {
			t.Errorf("the table has %d callers, or forgot one at its limit", len(l.callers))
		}
	})
}

type preparing struct{ mcp.HandlerFunc }

func (preparing) PrepareArguments(string) mcp.ArgumentDecoder { return nil }

func TestWrappersPassPreparerOnAndAllocateNothing(t *testing.T) {
	l := NewLimiter(Limits{RequestsPerSecond: 1e9, Concurrent: 1})
	h := l.Wrap(ToolScopes(preparing{blocking}, map[string][]string{"t": {"s"}}))
	if _, ok := h.(mcp.Preparer); !ok {
		t.Error("not a Preparer")
	}
	ctx, req := mcp.WithCaller(t.Context(), mcp.Caller{Subject: "a", Scopes: []string{"s"}}), &mcp.Request{Method: mcp.MethodCallTool, Name: "t"}
	if n := testing.AllocsPerRun(100, func() {
		if _, err := h.ServeMCP(ctx, req); err != nil {
			t.Fatal(err)
		}
	}); n != 0 {
		t.Errorf("%v allocations", n)
	}
}
