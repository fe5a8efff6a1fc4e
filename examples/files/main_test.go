package main

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/mayfly/mayfly/client"
	"github.com/mayfly/mayfly/internal/testkit"
	"github.com/mayfly/mayfly/mcp"
	"github.com/mayfly/mayfly/transport"
)

func serveFiles(t *testing.T) *client.Client {
	dir := t.TempDir()
	for name, content := range map[string]string{
		"outside.txt":            "secret",
		"root/.env":              "secret",
		"root/.git/config":       "secret",
		"root/a.txt":             "one\ntwo\nthree\n",
		"root/docs/café 1.md":    "\xef\xbb\xbftwo\r\nend\r\n",
		"root/docs/notepad.txt":  "\xff\xfet\x00w\x00o\x00\r\x00\n\x00",
		"root/docs/picture.png":  "two\x00",
		"root/docs/minified.js":  strings.Repeat("x", 300_000) + "needle",
		"root/docs/huge/log.txt": strings.Repeat("two\n", maxFileSize/4+1),
	} {
		path := filepath.Join(dir, name)
		if os.MkdirAll(filepath.Dir(path), 0o700) != nil || os.WriteFile(path, []byte(content), 0o600) != nil {
			t.Fatal("cannot write", name)
		}
	}
	for name, target := range map[string]string{"out": "../outside.txt", "env": ".env", "git": ".git"} {
		if err := os.Symlink(target, filepath.Join(dir, "root", name)); err != nil {
			t.Log("without links:", err)
		}
	}
	conn := transport.Spawn(transport.Command{Path: testkit.Build(t, "./examples/files"), Dir: filepath.Join(dir, "root")}, nil)
	t.Cleanup(func() { conn.Close() })
	return client.New(conn, nil)
}

func call(t *testing.T, c *client.Client, tool, arguments string) string {
	t.Helper()
	result, err := c.Do(t.Context(), mcp.Request{Method: mcp.MethodCallTool, Name: tool, Arguments: mcp.Raw(arguments)})
	var out mcp.CallToolResult
	if err != nil || result.Decode(&out) != nil {
		t.Fatalf("%s %s: %v", tool, arguments, err)
	}
	if out.IsError {
		return "error: " + out.Text()
	}
	return out.Text()
}

func TestListSearchAndRead(t *testing.T) {
	c := serveFiles(t)
	for _, step := range [][3]string{
		{"list", `{}`, `{"entries":[{"name":"a.txt","bytes":14},{"name":"docs","folder":true}]}`},
		{"list", `{"path":"docs/","after":"notepad.txt"}`, `{"entries":[{"name":"picture.png","bytes":4}]}`},
		{"list", `{"path":"a.txt"}`, `error: "a.txt" is a file; read it instead`},
		{"search", `{"pattern":"^two$"}`, `{"matches":[{"path":"a.txt","line":2,"text":"two"},{"path":"docs/café 1.md","line":1,"text":"two"},` +
			`{"path":"docs/notepad.txt","line":1,"text":"two"}],"skipped":2}`},
		{"search", `{"pattern":"e","names":"*.txt","limit":1}`, `{"matches":[{"path":"a.txt","line":1,"text":"one"}],"more":true}`},
		{"search", `{"pattern":"needle","path":"docs/minified.js"}`, `{"matches":[{"path":"docs/minified.js","line":1,"text":"` + strings.Repeat("x", 294) + `needle"}]}`},
		{"search", `{"pattern":"("}`, "error: error parsing regexp: missing closing ): `(`"},
		{"read", `{"path":"./docs/café 1.md"}`, "two\nend\n"},
		{"read", `{"path":"a.txt","from":2,"lines":1}`, "two\n[The file goes on: read it from line 3.]"},
		{"read", `{"path":"a.txt","from":9}`, `error: "a.txt" has only 3 lines`},
		{"read", `{"path":"docs/minified.js"}`, strings.Repeat("x", maxReadSize) + " [This line is cut: it has 300006 bytes.]\n"},
		{"read", `{"path":"docs/picture.png"}`, `error: "docs/picture.png" is not text`},
		{"read", `{"path":"docs/huge/log.txt"}`, `error: "docs/huge/log.txt" is larger than the limit of 8 MiB`},
	} {
		if got := call(t, c, step[0], step[1]); got != step[2] {
			t.Errorf("%s %s gave\n%.500s\nwant\n%.500s", step[0], step[1], got, step[2])
		}
	}
	if read, err := c.Read(t.Context(), "file:///docs/caf%C3%A9%201.md"); err != nil || read.Contents[0].Text != "two\nend\n" {
		t.Errorf("the resource is %+v, %v", read, err)
	}
}

func TestNothingHiddenOrOutsideIsShown(t *testing.T) {
	c := serveFiles(t)
	if got := call(t, c, "search", `{"pattern":"secret"}`); !strings.HasPrefix(got, `{"matches":[]`) {
		t.Errorf("search found %s", got)
	}
	for _, path := range []string{"../outside.txt", "docs/../../outside.txt", "out", ".env", "docs/../.env", "env", ".git/config", "git/config", ".git", "/a.txt"} {
		for tool, more := range map[string]string{"read": "", "list": "", "search": `,"pattern":"."`} {
			if got := call(t, c, tool, `{"path":"`+path+`"`+more+`}`); !strings.Contains(got, "does not exist") {
				t.Errorf("%s %s gave %s", tool, path, got)
			}
		}
		if _, err := c.Read(t.Context(), "file:///"+path); mcp.CodeOf(err) != mcp.CodeInvalidParams {
			t.Errorf("reading %s as a resource gave %v", path, err)
		}
	}
}
