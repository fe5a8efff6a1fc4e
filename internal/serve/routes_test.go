package serve

import (
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"runtime/debug"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/mayfly/mayfly/internal/redact"
	"github.com/mayfly/mayfly/internal/testkit/fixture"
	"github.com/mayfly/mayfly/internal/testkit/rawclient"
	"github.com/mayfly/mayfly/telemetry"
)

// wholeCall returns a function that makes one call through all of a default gateway, to a child.
func wholeCall(t testing.TB) func() {
	path := filepath.Join(t.TempDir(), "mcp.json")
	if err := os.WriteFile(path, []byte(`{"mcpServers":{"up":{"command":`+strconv.Quote(fixture.Child(t).Path)+`,"args":["modern"]}}}`), 0o600); err != nil {
		t.Fatal(err)
	}
	masker := new(redact.Masker)
	s := &service{
		Options: Options{Target: Target{Config: path}, Flags: Flags{Listen: "127.0.0.1:0", Admin: "127.0.0.1:0", State: t.TempDir()}, Masker: masker},
		log:     telemetry.NewLog(io.Discard, &telemetry.LogOptions{Mask: masker.Mask}),
	}
	t.Cleanup(s.close)
	if err := s.open(t.Context()); err != nil {
		t.Fatal(err)
	}
	rt, err := newRoutes(s)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(rt.mcp.Close)
	s.gateway.AwaitStart(t.Context())

	const call = `{"jsonrpc":"2.0","id":1,"method":"tools/call","params":{"name":"up__echo","arguments":{"text":"hi"},"_meta":{` + rawclient.Meta + `}}}`
	body := strings.NewReader(call)
	r := httptest.NewRequest(http.MethodPost, endpointPath, body)
	r.Header = http.Header{"Content-Type": {"application/json"}, "Mcp-Protocol-Version": {rawclient.Modern}, "Mcp-Method": {"tools/call"}, "Mcp-Name": {"up__echo"}}
	return func() {
		body.Reset(call)
		w := httptest.NewRecorder()
		if rt.ServeHTTP(w, r); !strings.Contains(w.Body.String(), `"text":"hi"`) {
			t.Fatal(w.Body)
		}
	}
}

func TestAWholeCallAllocatesLittle(t *testing.T) {
	if info, _ := debug.ReadBuildInfo(); slices.Contains(info.Settings, debug.BuildSetting{Key: "-race", Value: "true"}) {
		t.Skip("the race detector allocates")
	}
	if got := testing.AllocsPerRun(500, wholeCall(t)); got > 40 { // the recorder's included
		t.Errorf("%v allocations", got)
	}
}

func BenchmarkWholeCall(b *testing.B) {
	call := wholeCall(b)
	b.ReportAllocs()
	for b.Loop() {
		call()
	}
}
