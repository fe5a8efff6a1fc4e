package e2e_test

import (
	"bytes"
	"encoding/json"
	"io"
	"net/http"
	"os/exec"
	"path/filepath"
	"regexp"
	"runtime"
	"strings"
	"sync"
	"testing"

	"github.com/aws/aws-lambda-go/events"

	"github.com/mayfly/mayfly/internal/testkit"
	"github.com/mayfly/mayfly/internal/testkit/fixture"
	"github.com/mayfly/mayfly/internal/testkit/otlptest"
	"github.com/mayfly/mayfly/internal/testkit/rawclient"
	"github.com/mayfly/mayfly/mcp"
	"github.com/mayfly/mayfly/seal"
)

// buildEmulator builds AWS's runtime interface emulator, which has a module of its own.
var buildEmulator = sync.OnceValues(func() (string, error) {
	path := filepath.Join(testkit.Root(), ".tools", "test", "aws-lambda-rie")
	build := exec.Command("go", "build", "-o", path, "github.com/aws/aws-lambda-runtime-interface-emulator/cmd/aws-lambda-rie")
	build.Dir = filepath.Join(testkit.Root(), "interop", "lambda")
	if out, err := build.CombinedOutput(); err != nil {
		return string(out), err
	}
	return path, nil
})

// A function is one instance of examples/lambda in the emulator, with a function URL before it.
type function struct {
	*testkit.Process
	url string
}

func coldStart(t *testing.T, env ...string) function {
	t.Helper()
	if runtime.GOOS != "linux" {
		t.Skip("the emulator runs on Linux")
	}
	emulator, err := buildEmulator()
	if err != nil {
		testkit.Missing(t, "the Lambda emulator: "+emulator)
	}
	addr := testkit.FreeAddr(t)
	p := testkit.Start(t, isolated(t, append(env, "AWS_LAMBDA_FUNCTION_NAME=function")...), emulator,
		"--runtime-interface-emulator-address", addr, "--runtime-api-address", testkit.FreeAddr(t), testkit.Build(t, "./examples/lambda"))
	testkit.AwaitPort(t, addr)
	var oneAtATime sync.Mutex // as an instance is invoked
	return function{p, fixture.Listen(t, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		oneAtATime.Lock()
		defer oneAtATime.Unlock()
		if err := invoke(w, r, "http://"+addr+"/2015-03-31/functions/function/invocations"); err != nil {
			http.Error(w, err.Error(), http.StatusBadGateway)
		}
	})) + "/mcp"}
}

// invoke does a function URL's work, which the emulator leaves out: a request
// becomes an event, and the reply is its status and headers, eight zeros and its body.
func invoke(w http.ResponseWriter, r *http.Request, emulator string) error {
	body, err := io.ReadAll(r.Body)
	if err != nil {
		return err
	}
	event := events.LambdaFunctionURLRequest{Version: "2.0", RawPath: r.URL.Path, Headers: map[string]string{}, Body: string(body)}
	event.RequestContext.DomainName, event.RequestContext.HTTP.Method = "function.example", r.Method
	for name, values := range r.Header {
		event.Headers[strings.ToLower(name)] = strings.Join(values, ",")
	}
	payload, err := json.Marshal(event)
	if err != nil {
		return err
	}
	resp, err := once.Post(emulator, "application/json", bytes.NewReader(payload))
	if err != nil {
		return err
	}
	defer resp.Body.Close()
	if payload, err = io.ReadAll(resp.Body); err != nil {
		return err
	}
	head, body, _ := bytes.Cut(payload, make([]byte, 8))
	var prelude struct {
		StatusCode int
		Headers    map[string]string
	}
	if err := json.Unmarshal(head, &prelude); err != nil {
		return err
	}
	for name, value := range prelude.Headers {
		w.Header().Set(name, value)
	}
	w.WriteHeader(prelude.StatusCode)
	_, err = w.Write(body)
	return err
}

func TestOnLambdaACallTakesTwoRoundsAcrossTwoColdStarts(t *testing.T) {
	t.Parallel()
	r := otlptest.Start(t)
	// Only the example's own flush can export a span within the hour.
	env := append(r.Env("lambda"), "OTEL_BSP_SCHEDULE_DELAY=3600000", "MAYFLY_KEYS="+seal.NewKey())
	first, req := coldStart(t, env...), fixture.Call("book", `{"name":"Ada"}`)
	var asked mcp.InputRequired
	must(t, fixture.Must(t.Context(), t, dial(t, first.url), req).Decode(&asked))
	offer := regexp.MustCompile(`table \w+`).FindString(asked.InputRequests["confirm"].Params.Text("message"))
	r.Await(t, "lambda", "server", "tools/call book")
	must(t, first.Cancel())
	<-first.Exited

	req.RequestState = asked.RequestState
	req.InputResponses = req.InputResponses.With("confirm", mcp.Raw(`{"action":"accept","content":{"book":true}}`))
	if got := fixture.Text(fixture.Must(t.Context(), t, dial(t, coldStart(t, env...).url), req)); got != "Booked "+offer+"." {
		t.Errorf("after an offer of %q: %s", offer, got)
	}
}

func TestOnLambdaALegacyClientMakesPlainCallsButCannotBeAsked(t *testing.T) {
	t.Parallel()
	keys := "MAYFLY_KEYS=" + seal.NewKey()
	old := rawclient.HTTP(t, "2025-11-25", coldStart(t, keys).url, coldStart(t, keys).url)
	if offers := old.Initialize(); strings.Contains(offers, `"listChanged":true`) {
		t.Errorf("it invites clients to hold an invocation open: %s", offers)
	}
	for range 2 {
		wantWords(t, old.Result("tools/call", `"name":"greet","arguments":{"name":"Ada"}`), "Hello, Ada.")
	}
	if m := old.Request(t.Context(), "tools/call", `"name":"book","arguments":{"name":"Ada"}`); m.Error == nil || !strings.Contains(m.Error.Message, "serverless") {
		t.Errorf("got %s, %+v", m.Result, m.Error)
	}
}

func TestOnLambdaNothingIsSealedWithoutKeys(t *testing.T) {
	t.Parallel()
	f := coldStart(t)
	postCall(t, f.url, "greet", `{"name":"Ada"}`).Want(t, http.StatusOK, "Hello, Ada.")
	wantWords(t, postCall(t, f.url, "book", `{"name":"Ada"}`).Body, `"error"`, "MAYFLY_KEYS")
	testkit.Eventually(t, "the call is logged", func() bool { return strings.Contains(f.Output.String(), `"tool":"greet"`) })
}
