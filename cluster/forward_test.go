package cluster_test

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"net/http"
	"reflect"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/mayfly/mayfly/cluster"
	"github.com/mayfly/mayfly/internal/testkit"
	"github.com/mayfly/mayfly/internal/testkit/natstest"
	"github.com/mayfly/mayfly/mcp"
)

type serveFunc = func(context.Context, string, *mcp.Request) (mcp.Result, error)

func call(tool, arguments string) *mcp.Request {
	return &mcp.Request{ID: "1", Method: mcp.MethodCallTool, Name: tool, Arguments: mcp.Raw(arguments), Meta: mcp.RequestMeta{ProgressToken: `"p"`}}
}

func progress(i int) mcp.Notification {
	return mcp.Notification{Method: mcp.NotifyProgress, Params: mcp.Object{{Name: "progress", Value: mcp.Raw(strconv.Itoa(i))}}}
}

// tools echoes a call's arguments. The tool "hang" reports progress and waits to be cancelled.
func tools(ctx context.Context, _ string, req *mcp.Request) (mcp.Result, error) {
	if req.Name == "hang" {
		_ = req.Notify(progress(1))
		<-ctx.Done()
		return mcp.Result{}, ctx.Err()
	}
	return mcp.Result{Members: mcp.Object{{Name: "echo", Value: req.Arguments}}}, nil
}

// hang forwards a call to the tool "hang", and returns once it runs.
func hang(ctx context.Context, t *testing.T, from *cluster.Node, to string) <-chan error {
	t.Helper()
	running, ended := make(chan struct{}), make(chan error, 1)
	req := call("hang", `{}`)
	req.Sink = mcp.SinkFunc(func(mcp.Notification) error { close(running); return nil })
	go func() {
		_, err := from.Forward(ctx, to, "k", req)
		ended <- err
	}()
	receive(t, running)
	return ended
}

func echo(ctx context.Context, from *cluster.Node, to, arguments string) error {
	result, err := from.Forward(ctx, to, "k", call("echo", arguments))
	if got := result.Members.Get("echo"); err == nil && string(got) != arguments {
		return fmt.Errorf("echo of %.40s (%d bytes) is %.40s (%d bytes)", arguments, len(arguments), got, len(got))
	}
	return err
}

func wantCode(t *testing.T, err error, code mcp.Code, text string) {
	t.Helper()
	if mcp.CodeOf(err) != code || !strings.Contains(err.Error(), text) {
		t.Fatalf("got %v (code %d), want code %d saying %q", err, mcp.CodeOf(err), code, text)
	}
}

func TestForward(t *testing.T) {
	t.Parallel()
	url := natstest.Start(t, 1).URL
	from := open(t, cluster.Options{URL: url})
	owner := func(t *testing.T, serve serveFunc) string {
		n := open(t, cluster.Options{URL: url})
		n.Accept(serve, nil)
		return n.Self()
	}

	t.Run("the caller and the whole request arrive", func(t *testing.T) {
		caller := mcp.Caller{Issuer: "https://login.example", Subject: "s\xff", Scopes: []string{"a", ""}, Groups: []string{"g"}, Grant: "grant"}
		req := &mcp.Request{
			ID: `"0"`, Method: mcp.MethodCallTool, Name: "a.b/c", Arguments: mcp.Raw(`{"n": 7960607143101464576,"s":"\ud83d"}`),
			InputResponses: mcp.Object{{Name: "q", Value: mcp.Raw(`{}`)}}, RequestState: "state",
			Params: mcp.Object{{Name: "unknown", Value: mcp.Raw(`[1.0]`)}},
			Meta: mcp.RequestMeta{
				ProtocolVersion: "2025-06-18", ClientInfo: &mcp.Implementation{Name: "c", Version: "1"}, LogLevel: mcp.LogInfo, ProgressToken: "0",
				Capabilities: mcp.ClientCapabilities{Roots: &mcp.Settings{}}, Extra: mcp.Object{{Name: "traceparent", Value: mcp.Raw(`"00"`)}},
			},
			ParamHeaders: map[string]string{"region": "eu", "empty": ""}, Source: "stdio",
		}
		for _, v := range []reflect.Value{reflect.ValueOf(caller), reflect.ValueOf(*req), reflect.ValueOf(req.Meta)} {
			for field, value := range v.Fields() {
				if field.IsExported() && field.Name != "Sink" && value.IsZero() {
					t.Errorf("this test does not cover %s.%s", v.Type(), field.Name)
				}
			}
		}
		want := mcp.Result{Type: mcp.ResultInputRequired, Meta: req.Meta.Extra, Members: req.Params}
		for _, req := range []*mcp.Request{req, {Method: mcp.MethodDiscover}, {Method: mcp.MethodGetTask, Name: "t", ParamHeaders: map[string]string{}}} {
			to := owner(t, func(ctx context.Context, key string, got *mcp.Request) (mcp.Result, error) {
				if len(got.Params) == 0 {
					got.Params = nil
				}
				if key != "k\xff.>" || !reflect.DeepEqual(got, req) || !reflect.DeepEqual(mcp.CallerFrom(ctx), caller) {
					t.Errorf("served %q\n%+v for %+v, want\n%+v", key, got, mcp.CallerFrom(ctx), req)
				}
				return want, nil
			})
			if got, err := from.Forward(mcp.WithCaller(t.Context(), caller), to, "k\xff.>", req); err != nil || !reflect.DeepEqual(got, want) {
				t.Errorf("got %+v, %v; want %+v", got, err, want)
			}
		}
	})

	t.Run("an error keeps its parts, and a cause stays out of its message", func(t *testing.T) {
		sent := &mcp.Error{Code: 7, Message: "m", Data: mcp.Raw(`{"n":1.0}`), Peer: true, Status: 403, Header: http.Header{"Www-Authenticate": {"a", "b"}}}
		to := owner(t, func(_ context.Context, _ string, req *mcp.Request) (mcp.Result, error) {
			if req.Name == "panic" {
				panic("secret")
			}
			return mcp.Result{}, map[string]error{"full": sent, "plain": errors.New("secret")}[req.Name]
		})
		for name, want := range map[string]*mcp.Error{
			"full":  sent,
			"plain": {Code: mcp.CodeInternal, Message: "internal error", Cause: errors.New("secret")},
			"panic": {Code: mcp.CodeInternal, Message: "internal error"},
		} {
			if _, err := from.Forward(t.Context(), to, "k", call(name, `{}`)); !reflect.DeepEqual(err, want) {
				t.Errorf("%s: got %#v, want %#v", name, err, want)
			}
		}
	})

	t.Run("a slow client gets every notification in order, and holds up nobody else", func(t *testing.T) {
		const total = 20_000
		var sent atomic.Int64
		to := owner(t, func(ctx context.Context, key string, req *mcp.Request) (mcp.Result, error) {
			for i := 0; req.Name == "chatty" && i < total; i++ {
				if err := req.Notify(progress(i)); err != nil {
					return mcp.Result{}, err
				}
				sent.Add(1)
			}
			return tools(ctx, key, req)
		})
		got, req := 0, call("chatty", `{}`)
		req.Sink = mcp.SinkFunc(func(n mcp.Notification) error {
			if want := fmt.Sprintf(`{"progress":%d,"progressToken":"p"}`, got); string(n.Params.Raw()) != want {
				t.Fatalf("got %s, want %s", n.Params.Raw(), want)
			}
			for i := 0; got == 0 && i < 100; i++ {
				if err := echo(t.Context(), from, to, `{}`); err != nil || sent.Load() > total/4 {
					t.Fatalf("beside a stalled stream: %v, with %d notifications sent", err, sent.Load())
				}
			}
			got++
			return nil
		})
		if _, err := from.Forward(t.Context(), to, "k", req); err != nil || got != total {
			t.Fatalf("%d notifications, %v", got, err)
		}
	})

	t.Run("full-size messages pass both ways, several at once", func(t *testing.T) {
		to := owner(t, tools)
		var wg sync.WaitGroup
		for i, size := range []int{33 << 20, 20 << 20, 20 << 20, 256 << 10, 0} {
			wg.Go(func() {
				if err := echo(t.Context(), from, to, `{"s":"`+strings.Repeat(strconv.Itoa(i), size)+`"}`); err != nil {
					t.Error(err)
				}
			})
		}
		wg.Wait()
		wantCode(t, echo(t.Context(), from, to, `{"s":"`+strings.Repeat("x", 48<<20)+`"}`), mcp.CodeInvalidRequest, "48 MiB")
	})

	t.Run("cancelling reaches the owner", func(t *testing.T) {
		stopped := make(chan struct{})
		ctx, cancel := context.WithCancel(t.Context())
		ended := hang(ctx, t, from, owner(t, func(ctx context.Context, key string, req *mcp.Request) (mcp.Result, error) {
			defer close(stopped)
			return tools(ctx, key, req)
		}))
		cancel()
		if err := receive(t, ended); !errors.Is(err, context.Canceled) {
			t.Fatal(err)
		}
		receive(t, stopped)
	})

	t.Run("an owner that closes says so", func(t *testing.T) {
		n := open(t, cluster.Options{URL: url})
		wantCode(t, echo(t.Context(), from, n.Self(), `{}`), mcp.CodeUnavailable, "still starting")
		n.Accept(tools, nil)
		ended := hang(t.Context(), t, from, n.Self())
		n.Close()
		wantCode(t, receive(t, ended), mcp.CodeOutcomeUnknown, "shut down")
		wantCode(t, echo(t.Context(), from, n.Self(), `{}`), mcp.CodeUnavailable, "did not run")
		wantCode(t, echo(t.Context(), from, "a.> b", `{}`), mcp.CodeUnavailable, "did not run")
	})

	t.Run("a small call is two messages, which cannot be read, changed or repeated", func(t *testing.T) {
		var runs atomic.Int64
		to := owner(t, func(ctx context.Context, key string, req *mcp.Request) (mcp.Result, error) {
			runs.Add(1)
			return tools(ctx, key, req)
		})
		conn := spy(t, url)
		seen, began := watch(t, conn, "mayfly.link.*"), time.Now()
		const calls = 200
		for range calls {
			if err := echo(t.Context(), from, to, `{"password":"hunter2"}`); err != nil {
				t.Fatal(err)
			}
		}
		if err := conn.Flush(); err != nil {
			t.Fatal(err)
		}
		messages, timers := len(seen), 8*int(time.Since(began).Seconds()+1)
		if messages < 2*calls || messages > 2*calls+timers {
			t.Errorf("%d calls took %d messages", calls, messages)
		}
		for range messages {
			m := <-seen
			if bytes.Contains(m.Data, []byte("hunter2")) {
				t.Fatal("arguments cross NATS in the clear")
			}
			changed := bytes.Clone(m.Data)
			changed[len(changed)-20]++
			for _, data := range [][]byte{m.Data, changed, m.Data[:len(m.Data)/2]} {
				_ = conn.PublishMsg(&nats.Msg{Subject: "mayfly.link." + to, Data: data})
			}
		}
		if err := errors.Join(conn.Flush(), echo(t.Context(), from, to, `{}`)); err != nil || runs.Load() != calls+1 {
			t.Fatalf("%d runs for %d calls: %v", runs.Load(), calls+1, err)
		}
	})

	t.Run("work stops when its forwarder dies", func(t *testing.T) {
		var running atomic.Bool
		forwarder := start(t, "forwarder", url, owner(t, func(ctx context.Context, key string, req *mcp.Request) (mcp.Result, error) {
			running.Store(true)
			defer running.Store(false)
			return tools(ctx, key, req)
		}))
		testkit.Eventually(t, "the call runs", running.Load)
		kill(t, forwarder)
		testkit.Eventually(t, "the call stops", func() bool { return !running.Load() })
	})
}

func TestAQuietListenStreamStaysOpen(t *testing.T) {
	t.Parallel()
	url := natstest.Start(t, 1).URL
	from, to := open(t, cluster.Options{URL: url}), open(t, cluster.Options{URL: url})
	to.Accept(func(_ context.Context, _ string, req *mcp.Request) (mcp.Result, error) {
		time.Sleep(7 * time.Second) // longer than a peer may be silent
		return mcp.Result{}, req.Notify(mcp.ResourceUpdated("file:///a"))
	}, nil)
	var got string
	req := &mcp.Request{ID: "5", Method: mcp.MethodListen, Sink: mcp.SinkFunc(func(n mcp.Notification) error {
		got = string(n.AppendParams(nil))
		return nil
	})}
	if _, err := from.Forward(t.Context(), to.Self(), "k", req); err != nil || got != `{"uri":"file:///a","_meta":{"io.modelcontextprotocol/subscriptionId":5}}` {
		t.Fatalf("got %s, %v", got, err)
	}
}

// BenchmarkForward counts the allocations of both replicas.
func BenchmarkForward(b *testing.B) {
	url := natstest.Start(b, 1).URL
	from, to := open(b, cluster.Options{URL: url}), open(b, cluster.Options{URL: url})
	to.Accept(tools, nil)
	req := call("echo", `{"text":"hello"}`)
	b.ReportAllocs()
	b.SetParallelism(16)
	b.ResetTimer()
	b.RunParallel(func(pb *testing.PB) {
		for pb.Next() {
			if _, err := from.Forward(b.Context(), to.Self(), "k", req); err != nil {
				b.Error(err)
			}
		}
	})
}

func TestAllocationsOfACallsPath(t *testing.T) {
	url := natstest.Start(t, 1).URL
	from, to := open(t, cluster.Options{URL: url}), open(t, cluster.Options{URL: url})
	to.Accept(tools, nil)
	wantOwner(t, to, "k", to)
	req := call("echo", `{"text":"hello"}`)
	allocations := testing.AllocsPerRun(500, func() {
		owner, _ := from.Claim(t.Context(), "k")
		if _, err := from.Forward(t.Context(), owner, "k", req); err != nil {
			t.Fatal(err)
		}
	})
	if allocations > 60 { // the race detector empties pools, which adds about a quarter
		t.Errorf("a forwarded call makes %.0f allocations on both replicas", allocations)
	}
}
