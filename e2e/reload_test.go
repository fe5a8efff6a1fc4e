package e2e_test

import (
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/mayfly/mayfly/internal/testkit"
	"github.com/mayfly/mayfly/internal/testkit/fixture"
	"github.com/mayfly/mayfly/mcp"
)

func TestReloadFollowsEveryWayOfChangingAFile(t *testing.T) {
	t.Parallel()
	// The layout of a Kubernetes volume: mcp.json -> ..data/mcp.json, and ..data -> a folder.
	dir := t.TempDir()
	path := filepath.Join(dir, "mcp.json")
	publish := func(servers obj) {
		version := t.TempDir()
		writeConfig(t, filepath.Join(version, "mcp.json"), servers, nil)
		if err := os.Symlink(version, filepath.Join(dir, "..data_tmp")); err != nil {
			t.Skip(err)
		}
		must(t, os.Rename(filepath.Join(dir, "..data_tmp"), filepath.Join(dir, "..data")))
	}
	web := &fixture.LegacyHTTP{}
	servers := obj{"kept": child(t, "legacy", nil), "web": obj{"url": fixture.Listen(t, web) + "/mcp"}}
	publish(servers)
	must(t, os.Symlink(filepath.Join("..data", "mcp.json"), path))
	g := serve(t, nil, "--config", path)
	conn := dial(t, g.URL)
	pid := fixture.StatsOf(t.Context(), t, conn, "kept__stats").PID

	for _, way := range []struct {
		name   string
		change func()
	}{
		{"swapped", func() { publish(servers) }},
		{"renamed", func() {
			writeConfig(t, path+".new", servers, nil)
			must(t, os.Rename(path+".new", path))
		}},
		{"written", func() { writeConfig(t, path, servers, nil) }},
	} {
		stream := fixture.Open(t.Context(), t, conn, mcp.Filter{ToolsChanged: true})
		servers[way.name] = child(t, "modern", nil)
		g.Reload(way.change)
		stream.Expect(t, mcp.NotifyToolsChanged)
		fixture.Must(t.Context(), t, conn, fixture.Call(way.name+"__echo", "{}"))
	}
	g.Reload(func() { g.Signal(syscall.SIGHUP) })
	g.Await(`"added":0,"changed":0,"removed":0`)
	fixture.Must(t.Context(), t, conn, fixture.Call("web__echo", "{}"))
	if handshakes, _ := web.Seen(); handshakes != 1 || fixture.StatsOf(t.Context(), t, conn, "kept__stats").PID != pid {
		t.Errorf("an unchanged upstream was started again; the URL had %d handshakes", handshakes)
	}
}

func TestReloadLetsCallsFinishAndReplacesWhatChanged(t *testing.T) {
	w := newWaiter(t)
	path := newConfig(t, obj{"w": obj{"url": w.url}, "changed": child(t, "legacy", nil)}, nil)
	g := serve(t, nil, "--config", path)
	conn := dial(t, g.URL)
	pid := fixture.StatsOf(t.Context(), t, conn, "changed__stats").PID
	call := w.call(t, conn, "w__wait")

	g.Reload(func() { writeConfig(t, path, obj{"changed": child(t, "legacy", obj{"env": obj{"MODE": "new"}})}, nil) })
	g.Await(`"added":0,"changed":1,"removed":1`)
	postCall(t, g.URL+"/w", "echo", "{}").Want(t, http.StatusNotFound)
	wantWords(t, strings.Join(fixture.StatsOf(t.Context(), t, conn, "changed__stats").Env, " "), "MODE=new")
	testkit.Eventually(t, "the old process has gone", func() bool { return !alive(pid) })
	if close(w.release); <-call != "released" {
		t.Error("the call to the removed upstream did not finish")
	}
}

func TestABadFileLeavesTheRunningConfigInForceAndSaysWhy(t *testing.T) {
	t.Parallel()
	servers := obj{"a": child(t, "modern", obj{"isolation": "single"})}
	path := newConfig(t, servers, nil)
	g := serve(t, nil, "--config", path)
	more := obj{"a": servers["a"], "b": servers["a"]}
	for why, change := range map[string]func(){
		`mcp.json:2`:                           func() { must(t, os.WriteFile(path, []byte("{\n,"), 0o600)) },
		`(no such|does not exist|cannot find)`: func() { must(t, os.Remove(path)) },
		`NOT_SET_ANYWHERE`:                     func() { writeConfig(t, path, obj{"b": obj{"command": "${NOT_SET_ANYWHERE}"}}, nil) },
		`at least 32`:                          func() { writeConfig(t, path, more, obj{"maxNameLength": 8}) },
		`this very gateway`:                    func() { writeConfig(t, path, obj{"b": obj{"url": g.URL}}, nil) },
		`authentication.*restart`:              func() { writeConfig(t, path, more, obj{"auth": obj{"apiKeys": obj{"alice": aliceKey}}}) },
	} {
		g.Reload(change)
		g.Await(`the running one stays in force.*` + why)
		postCall(t, g.URL+"/a", "echo", "{}").Want(t, http.StatusOK, `"result"`)
		postCall(t, g.URL+"/b", "echo", "{}").Want(t, http.StatusNotFound)
	}
	g.Reload(func() { writeConfig(t, path, more, obj{"keepAlive": "1s", "limits": obj{"nesting": 50}}) })
	g.Await(`need a restart","keys":"keepAlive, limits"`)
	postCall(t, g.URL+"/b", "echo", "{}").Want(t, http.StatusOK, `"result"`)
}

func TestReloadedKeysRulesAndScopesTakeEffect(t *testing.T) {
	servers := obj{"a": child(t, "modern", obj{"isolation": "shared"})}
	path := newConfig(t, servers, obj{"auth": obj{"apiKeys": obj{"alice": aliceKey, "bob": bobKey}}})
	g := serve(t, nil, "--config", path)
	alices := fixture.Open(t.Context(), t, dialAs(t, g.URL, aliceKey), mcp.Filter{ToolsChanged: true})
	bobs := fixture.Open(t.Context(), t, dialAs(t, g.URL, bobKey), mcp.Filter{ToolsChanged: true})
	call := func(key, tool string) reply { return postCall(t, g.URL, tool, "{}", "Authorization", "Bearer "+key) }
	for _, tool := range []string{"a__stats", "a__touch"} {
		call(aliceKey, tool).Want(t, http.StatusOK, `"result"`)
	}

	g.Reload(func() {
		writeConfig(t, path, servers, obj{
			"auth":  obj{"apiKeys": obj{"alice": aliceKey}, "toolScopes": obj{"touch": []string{"write"}}},
			"rules": []obj{{"allow": obj{"servers": []string{"a"}}}, {"deny": obj{"tools": []string{"stats"}}}},
		})
	})
	call(bobKey, "a__echo").Want(t, http.StatusUnauthorized)
	call(aliceKey, "a__stats").Want(t, http.StatusForbidden, "rules")
	call(aliceKey, "a__touch").Want(t, http.StatusForbidden, "write")
	testkit.Eventually(t, "the removed key's stream ends", func() bool { return len(bobs.Ended) > 0 })
	alices.Expect(t, mcp.NotifyToolsChanged)
	call(aliceKey, "a__grow").Want(t, http.StatusOK, `"result"`)
	alices.Expect(t, mcp.NotifyToolsChanged)
}

func TestAChangedEnvFileIsReloaded(t *testing.T) {
	env := filepath.Join(t.TempDir(), ".env")
	must(t, os.WriteFile(env, []byte("MODE=old\n"), 0o600))
	path := newConfig(t, obj{"a": child(t, "legacy", obj{"envFile": env})}, nil)
	g := serve(t, nil, "--config", path)
	g.Reload(func() { must(t, os.WriteFile(env, []byte("MODE=newer\n"), 0o600)) })
	postCall(t, g.URL, "a__stats", "{}").Want(t, http.StatusOK, "MODE=newer")
}
