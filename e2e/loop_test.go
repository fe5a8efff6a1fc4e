package e2e_test

import (
	"net/http"
	"net/http/httputil"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/mayfly/mayfly/internal/testkit"
	"github.com/mayfly/mayfly/internal/testkit/fixture"
)

func TestAConfigThatNamesMayflyItselfIsRefusedAndItsOtherServersWork(t *testing.T) {
	dir := t.TempDir()
	path, link := filepath.Join(dir, "mcp.json"), filepath.Join(dir, "link.json")
	if os.Symlink(path, link) != nil {
		link = path
	}
	inner := newConfig(t, obj{"deep": child(t, "modern", nil)}, nil)
	nested := func(config string) obj {
		return obj{"command": binary(t), "args": []string{"serve", "--stdio", "--config", config}}
	}
	writeConfig(t, path, obj{"self": nested(link), "other": nested(inner)}, nil)
	g := serve(t, nil, "--config", path)
	g.Await(`self +stdio +down.*\n.*names Mayfly itself`)
	postCall(t, g.URL, "other__deep__echo", `{"a":1}`).Want(t, http.StatusOK, `{"a":1}`)
}

func TestAnUpstreamThatIsThisVeryEndpointIsRefused(t *testing.T) {
	addr := testkit.FreeAddr(t)
	for _, self := range []string{"http://" + addr + "/mcp", "http://" + strings.Replace(addr, "127.0.0.1", "localhost", 1) + "/mcp/"} {
		mayfly(t, nil, "serve", "--listen", addr, self).Want(t, 2, "this very gateway")
	}
	front := fixture.Listen(t, http.NotFoundHandler())
	mayfly(t, nil, "serve", "--public-url", front, front+"/mcp").Want(t, 2, "this very gateway")
}

func TestALoopThroughAProxyIsCut(t *testing.T) {
	addr := testkit.FreeAddr(t)
	var passes atomic.Int64
	proxy := httputil.NewSingleHostReverseProxy(&url.URL{Scheme: "http", Host: addr})
	front := fixture.Listen(t, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		passes.Add(1)
		proxy.ServeHTTP(w, r)
	}))
	g := serve(t, nil, "--listen", addr, front+"/mcp")
	g.Await(`down: .*leads back to it`)
	wantWords(t, postCall(t, g.URL, "echo", "{}").Body, `"error"`, "421")
	if passes.Load() > 50 {
		t.Errorf("%d requests went round", passes.Load())
	}
}
