package e2e_test

import (
	"context"
	"fmt"
	"net/http"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/mayfly/mayfly/internal/testkit"
	"github.com/mayfly/mayfly/internal/testkit/fixture"
	"github.com/mayfly/mayfly/internal/testkit/rawclient"
	"github.com/mayfly/mayfly/mcp"
)

// countingReads is a server each of whose reads has a new text, to be cached privately for an hour.
func countingReads() mcp.Handler {
	var reads atomic.Int64
	rest := fixture.Modern(nil)
	return mcp.HandlerFunc(func(ctx context.Context, req *mcp.Request) (mcp.Result, error) {
		if req.Method != mcp.MethodReadResource {
			return rest.ServeMCP(ctx, req)
		}
		return mcp.NewResult(mcp.ResultComplete, mcp.ReadResourceResult{
			Contents:  []mcp.ResourceContents{{URI: req.Name, Text: fmt.Sprint("read ", reads.Add(1))}},
			CacheHint: mcp.CacheHint{TTLMs: 3_600_000, Scope: mcp.CachePrivate},
		})
	})
}

// The gateways are three replicas, and the callers use different ones. The ledger is a library server that authenticates for itself.
func TestTwoCallersCannotUseOrObserveWhatIsTheOthers(t *testing.T) {
	t.Parallel()
	w, one := newWaiter(t), obj{"isolation": "single"}
	f := newFleet(t, obj{
		"own": child(t, "legacy", obj{"isolation": "caller"}), "oldone": child(t, "legacy", one), "newone": child(t, "modern", one),
		"oldweb": obj{"url": fixture.Listen(t, &fixture.LegacyHTTP{}) + "/mcp"}, "newweb": obj{"url": fixture.Serve(t, countingReads(), nil)},
		"slow": obj{"url": w.url, "taskAfter": "1ms"}, "tasks": obj{"url": newLedger(t, nil, "-state", t.TempDir()).url},
	}, twoCallers())
	library := newLedger(t, nil, "-state", t.TempDir(), "-callers", "ann="+keyOfAnn+",bob="+keyOfBob)
	both := func(server string) (ann, bob mcp.Handler) {
		if server == "library" {
			return dialAs(t, library.url, keyOfAnn), dialAs(t, library.url, keyOfBob)
		}
		return f.dial(server, keyOfAnn)[1], f.dial(server, keyOfBob)[2]
	}
	each := func(what string, servers string, check func(t *testing.T, server string, ann, bob mcp.Handler)) {
		for server := range strings.FieldsSeq(servers) {
			t.Run(what+" on "+server, func(t *testing.T) {
				ann, bob := both(server)
				check(t, server, ann, bob)
			})
		}
	}

	each("request state", "newone newweb", checkQuestions)
	each("parked question", "own oldweb", checkQuestions)
	each("task", "slow tasks library", checkTasks)
	each("handle", "library", checkHandles)
	each("progress", "own oldone newone oldweb newweb", func(t *testing.T, _ string, ann, bob mcp.Handler) { checkNotifications(t, "progress", 3, ann, bob) })
	each("log message", "own oldweb", func(t *testing.T, _ string, ann, bob mcp.Handler) { checkNotifications(t, "log", 1, ann, bob) })
	each("log message", "oldone", func(t *testing.T, _ string, ann, bob mcp.Handler) { checkNotifications(t, "log", 0, ann, bob) })
	each("process or session", "own oldweb", checkProcesses)
	t.Run("private cache entry", func(t *testing.T) {
		ann, bob := f.dial("newweb", keyOfAnn)[0], f.dial("newweb", keyOfBob)[0]
		for i, turn := range []struct {
			reader mcp.Handler
			want   string
		}{{ann, "read 1"}, {ann, "read 1"}, {bob, "read 2"}, {ann, "read 1"}, {bob, "read 2"}} {
			res := fixture.Must(bounded(t), t, turn.reader, &mcp.Request{Method: mcp.MethodReadResource, Name: "new://note"})
			if got := string(res.Members.Get("contents")); !strings.Contains(got, turn.want) {
				t.Errorf("turn %d got %s, want %q", i, got, turn.want)
			}
		}
	})
	t.Run("legacy session on the gateway", func(t *testing.T) { checkSessions(t, f.urls("own")...) })
	t.Run("legacy session on the library", func(t *testing.T) { checkSessions(t, library.url) })
}

func checkQuestions(t *testing.T, _ string, ann, bob mcp.Handler) {
	ctx, req := bounded(t), fixture.Call("ask2", `{"who":"x"}`)
	hers := fixture.Answer(t, req, fixture.Must(ctx, t, ann, req))
	his := fixture.Answer(t, req, fixture.Must(ctx, t, bob, req)) // the very same call
	_, err := bob.ServeMCP(ctx, hers)
	fixture.WantError(t, err, mcp.CodeInvalidParams, "requestState")
	_, err = ann.ServeMCP(ctx, his)
	fixture.WantError(t, err, mcp.CodeInvalidParams, "requestState")
	for caller, retry := range map[mcp.Handler]*mcp.Request{ann: hers, bob: his} { // the attempts spoilt nothing
		last := fixture.Answer(t, req, fixture.Must(ctx, t, caller, retry))
		wantWords(t, fixture.Text(fixture.Must(ctx, t, caller, last)), "FIRST X, SECOND X")
	}
}

func checkTasks(t *testing.T, server string, ann, bob mcp.Handler) {
	ctx, call := bounded(t), fixture.Call("work", `{"name":"hers","millis":3600000}`)
	if server == "slow" {
		call = fixture.Call("wait", "{}")
	}
	id := fixture.Must(ctx, t, ann, acceptingTasks(call)).Members.Text("taskId")
	for _, method := range []string{mcp.MethodGetTask, mcp.MethodUpdateTask, mcp.MethodCancelTask} {
		req := aboutTask(method, id)
		req.Params = req.Params.With("inputResponses", mcp.Raw("{}"))
		_, err := bob.ServeMCP(ctx, req)
		fixture.WantError(t, err, mcp.CodeInvalidParams)
	}
	filter := mcp.Filter{Tasks: []string{id}}
	hers, his := fixture.Open(ctx, t, ann, filter), fixture.Open(ctx, t, bob, filter)
	if len(hers.Agreed.Tasks) != 1 || len(his.Agreed.Tasks) != 0 {
		t.Errorf("she may listen to %v, and he to %v", hers.Agreed.Tasks, his.Agreed.Tasks)
	}
	awaitTask(t, ann, id, mcp.TaskWorking)
	fixture.Must(ctx, t, ann, aboutTask(mcp.MethodCancelTask, id))
	for hers.Expect(t, mcp.NotifyTask).Params.Text("status") != string(mcp.TaskCancelled) {
	}
	if len(his.Heard) > 0 {
		t.Errorf("he heard %+v", <-his.Heard)
	}
}

func checkHandles(t *testing.T, _ string, ann, bob mcp.Handler) {
	use := func(caller mcp.Handler, tool, handle, text string) string {
		return fixture.Text(fixture.Must(bounded(t), t, caller, fixture.Call(tool, fmt.Sprintf(`{"handle":%q,"text":%q}`, handle, text))))
	}
	stored, sealed := use(ann, "create", "", ""), use(ann, "seal", "", "hers")
	use(ann, "append", stored, "hers")
	for tool, handle := range map[string]string{"read": stored, "append": stored, "unseal": sealed} {
		if got, unknown := use(bob, tool, handle, "his"), use(bob, tool, "nothing", "his"); got != unknown {
			t.Errorf("%s of her handle gives %q, and of an unknown one %q", tool, got, unknown)
		}
	}
	if a, b := use(ann, "read", stored, ""), use(ann, "unseal", sealed, ""); a != "hers" || b != "hers" {
		t.Errorf("her handles hold %q and %q", a, b)
	}
}

// checkNotifications has both callers use a tool at once, with equal ids and tokens.
func checkNotifications(t *testing.T, tool string, perCall int, ann, bob mcp.Handler) {
	const calls = 10
	var both sync.WaitGroup
	for name, caller := range map[string]mcp.Handler{"ann": ann, "bob": bob} {
		both.Go(func() {
			var heard testkit.Buffer
			for range calls {
				if _, err := caller.ServeMCP(bounded(t), hearing(fixture.Call(tool, fmt.Sprintf(`{"who":%q}`, name)), &heard)); err != nil {
					t.Error(err)
				}
			}
			// A library server may merge progress that comes quickly.
			all, own := strings.Count(heard.String(), "\n"), strings.Count(heard.String(), `"`+name+`"`)
			if all != own || own > perCall*calls || own < min(perCall, 1)*calls {
				t.Errorf("%s heard:\n%s", name, heard.String())
			}
		})
	}
	both.Wait()
}

func checkProcesses(t *testing.T, server string, ann, bob mcp.Handler) {
	ctx, filter := bounded(t), mcp.Filter{ToolsChanged: true, Resources: []string{"old://note"}}
	hers, his := fixture.Open(ctx, t, ann, filter), fixture.Open(ctx, t, bob, filter)
	fixture.Must(ctx, t, ann, fixture.Call("grow", "{}"))
	hers.Expect(t, mcp.NotifyToolsChanged)
	fixture.Must(ctx, t, ann, fixture.Call("touch", "{}"))
	hers.Expect(t, mcp.NotifyResourceUpdated)
	if !hasTool(t, ann, "grown1") || hasTool(t, bob, "grown1") {
		t.Error("her new tool is not hers alone")
	}
	a, b := fixture.StatsOf(ctx, t, ann, "stats"), fixture.StatsOf(ctx, t, bob, "stats")
	if a.Counts["grow"] != 1 || b.Counts["grow"] != 0 || server == "own" && a.PID == b.PID {
		t.Errorf("her process %d counts %v, and his %d counts %v", a.PID, a.Counts, b.PID, b.Counts)
	}
	if len(his.Heard) > 0 {
		t.Errorf("he heard %+v", <-his.Heard)
	}
}

func checkSessions(t *testing.T, urls ...string) {
	ann, bob := rawclient.HTTP(t, "2025-11-25", urls...), rawclient.HTTP(t, "2025-11-25", urls...)
	ann.Header.Set("Authorization", "Bearer "+keyOfAnn)
	bob.Header.Set("Authorization", "Bearer "+keyOfBob)
	ann.Initialize()
	bob.Session = ann.Session
	for _, message := range []string{
		`{"jsonrpc":"2.0","id":1,"method":"tools/list"}`,
		`{"jsonrpc":"2.0","id":1,"result":{"action":"accept"}}`,
		`{"jsonrpc":"2.0","method":"notifications/cancelled","params":{"requestId":1}}`,
	} {
		if code, body := bob.Post(message); code != http.StatusNotFound {
			t.Errorf("with her session, his %s got HTTP %d: %s", message, code, body)
		}
		if code, body := ann.Post(message); code >= http.StatusMultipleChoices {
			t.Errorf("her own %s got HTTP %d: %s", message, code, body)
		}
	}
	stream := bob.Do(t.Context(), http.MethodGet, "")
	if stream == nil || stream.Body.Close() != nil || stream.StatusCode != http.StatusNotFound {
		t.Errorf("her session's stream, for him: %+v", stream)
	}
}
