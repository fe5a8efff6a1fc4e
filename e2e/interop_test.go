package e2e_test

import (
	"encoding/json"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/mayfly/mayfly/internal/testkit"
)

// seen is what interop/client.mjs prints.
type seen struct{ Sent, Errors, Tools, Prompts, Resources, Results []string }

func toolCall(name string, arguments obj) obj { return obj{"name": name, "arguments": arguments} }

// typeScript makes calls with the official client of an era, "modern" or "legacy", at a URL or of a command.
func typeScript(t *testing.T, env []string, era string, calls []obj, target ...string) (s seen) {
	t.Helper()
	testkit.NPM(t, "@modelcontextprotocol/client")
	script, err := json.Marshal(calls)
	must(t, err)
	out := run(t, env, "node", append([]string{filepath.Join(testkit.Root(), "interop", "client.mjs"), era, string(script)}, target...)...)
	out.Want(t, 0)
	must(t, json.Unmarshal([]byte(out.Stdout), &s))
	if len(s.Errors) > 0 || slices.Contains(s.Sent, "initialize") != (era == "legacy") {
		t.Errorf("the %s client sent %q and reported %q", era, s.Sent, s.Errors)
	}
	return s
}

// folderWithNote returns a folder, and the path of a file in it that says "mayflies live a day".
func folderWithNote(t *testing.T) (dir, note string) {
	dir, err := filepath.EvalSymlinks(t.TempDir())
	must(t, err)
	note = filepath.Join(dir, "note.txt")
	must(t, os.WriteFile(note, []byte(noteText), 0o600))
	return dir, filepath.ToSlash(note)
}

const noteText = "mayflies live a day"

func fileURI(path string) string {
	return (&url.URL{Scheme: "file", Path: "/" + strings.TrimPrefix(filepath.ToSlash(path), "/")}).String()
}

func reference(t *testing.T, name string) string {
	return testkit.NPM(t, "@modelcontextprotocol/server-"+name+"/dist/index.js")
}

func TestThreeClientsReadAFileThroughNpxWithNoHandshake(t *testing.T) {
	reference(t, "filesystem")
	curl := testkit.Program(t, "curl")
	dir, note := folderWithNote(t)
	t.Chdir(filepath.Join(testkit.Root(), "interop")) // where npx finds the package installed
	g := serve(t, nil, "--env", "npm_config_offline=true", "--", "npx", "-y", "@modelcontextprotocol/server-filesystem@2026.8.31", dir)
	g.Await(`npx +stdio +legacy \(2025-11-25\), 14 tools`)

	run(t, nil, curl, "--silent", "--fail", "--noproxy", "*", g.URL, "-H", "Content-Type: application/json",
		"-H", "MCP-Protocol-Version: 2026-07-28", "-H", "Mcp-Method: tools/call", "-H", "Mcp-Name: read_text_file",
		"-d", callBody("read_text_file", `{"path":"`+note+`"}`)).Want(t, 0, noteText, `"resultType":"complete"`)

	out := mayfly(t, nil, "call", "--verbose", "read_text_file", "path="+note, g.URL)
	if out.Want(t, 0); out.Stdout != noteText+"\n" || strings.Contains(out.Stderr, `"initialize"`) {
		t.Errorf("mayfly call printed %q after\n%s", out.Stdout, out.Stderr)
	}

	if s := typeScript(t, nil, "modern", []obj{toolCall("read_text_file", obj{"path": note})}, g.URL); s.Results[0] != noteText {
		t.Errorf("the TypeScript client read %q", s.Results)
	}
}

// everything runs the reference server in one of its HTTP modes, and returns its URL.
func everything(t *testing.T, mode, path string) string {
	addr := testkit.FreeAddr(t)
	_, port, _ := strings.Cut(addr, ":")
	testkit.Start(t, []string{"PORT=" + port}, "node", "--import", fileURI(filepath.Join(testkit.Root(), "interop", "loopback.mjs")), reference(t, "everything"), mode)
	testkit.AwaitPort(t, addr)
	return "http://" + addr + path
}

func TestTheReferenceServersBehindOneConfigServeClientsOfBothEras(t *testing.T) {
	t.Parallel()
	dir, note := folderWithNote(t)
	callersDir, callersNote := folderWithNote(t)
	g := serve(t, nil, "--config", newConfig(t, obj{
		"stdio":  obj{"command": "node", "args": []string{reference(t, "everything"), "stdio"}},
		"http":   obj{"url": everything(t, "streamableHttp", "/mcp")},
		"sse":    obj{"url": everything(t, "sse", "/sse")},
		"files":  obj{"command": "node", "args": []string{reference(t, "filesystem")}, "roots": []string{dir}},
		"memory": obj{"command": "node", "args": []string{reference(t, "memory")}, "env": obj{"MEMORY_FILE_PATH": filepath.Join(t.TempDir(), "memory.jsonl")}},
	}, nil))
	for _, line := range []string{"stdio +stdio", "http +http", "sse +sse", "files +stdio", "memory +stdio"} {
		g.Await(line + " +legacy")
	}

	for _, era := range []string{"modern", "legacy"} {
		t.Run(era, func(t *testing.T) {
			var calls []obj
			var want []string
			expect := func(result, tool string, arguments obj) {
				calls, want = append(calls, toolCall(tool, arguments)), append(want, result)
			}
			for _, mode := range []string{"stdio", "http", "sse"} {
				expect("Echo: "+mode, mode+"__echo", obj{"message": mode})
				expect("Name: Ada", mode+"__trigger-elicitation-request", obj{})
				expect("a sampled word", mode+"__trigger-sampling-request", obj{"prompt": "a word"})
			}
			expect(noteText, "files__read_text_file", obj{"path": note})
			expect("ERROR Access denied", "files__read_text_file", obj{"path": callersNote}) // a network client's roots count for nothing
			expect(era, "memory__create_entities", obj{"entities": []obj{{"name": era, "entityType": "client", "observations": []string{}}}})
			expect(`"modern"`, "memory__read_graph", obj{})

			s := typeScript(t, []string{"ROOT=" + fileURI(callersDir)}, era, calls, g.URL)
			for i, call := range calls {
				if wantWords(t, s.Results[i], want[i]); !slices.Contains(s.Tools, call["name"].(string)) {
					t.Errorf("%s is not listed", call["name"])
				}
			}
			wantWords(t, strings.Join(s.Prompts, " "), "stdio__simple-prompt", "http__simple-prompt", "sse__simple-prompt")

			s = typeScript(t, nil, era, []obj{toolCall("trigger-elicitation-request", obj{})}, g.URL+"/sse")
			wantWords(t, s.Results[0]+strings.Join(s.Resources, " "), "Name: Ada", "demo://resource/")
		})
	}
}

func TestADesktopClientsRootsReachAChildOverStdio(t *testing.T) {
	t.Parallel()
	dir, note := folderWithNote(t)
	path := newConfig(t, obj{"files": obj{"command": "node", "args": []string{reference(t, "filesystem")}}}, nil)
	s := typeScript(t, isolated(t, "ROOT="+fileURI(dir)), "legacy", []obj{toolCall("files__read_text_file", obj{"path": note})},
		binary(t), "serve", "--stdio", "--config", path)
	wantWords(t, s.Results[0], noteText)
}

func TestAModernClientAnswersALegacyChildOverStdio(t *testing.T) {
	t.Parallel()
	s := typeScript(t, isolated(t), "modern", []obj{toolCall("trigger-elicitation-request", obj{})},
		binary(t), "serve", "--stdio", "--", "node", reference(t, "everything"), "stdio")
	wantWords(t, s.Results[0], "Name: Ada")
}
