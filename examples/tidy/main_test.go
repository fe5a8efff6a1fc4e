package main

import (
	"context"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/mayfly/mayfly/client"
	"github.com/mayfly/mayfly/internal/testkit"
	"github.com/mayfly/mayfly/mcp"
	"github.com/mayfly/mayfly/transport"
)

func TestOnlyWhatTheUserAgreedToIsDeleted(t *testing.T) {
	const all = "a.bak a.txt late.bak"
	for name, c := range map[string]struct {
		answer mcp.ElicitResult
		left   string
	}{
		"yes":        {mcp.ElicitResult{Action: mcp.ElicitAccept, Content: mcp.Raw(`{"delete":true}`)}, "a.txt late.bak"},
		"no":         {mcp.ElicitResult{Action: mcp.ElicitAccept, Content: mcp.Raw(`{"delete":false}`)}, all},
		"declined":   {mcp.ElicitResult{Action: mcp.ElicitDecline}, all},
		"cannot ask": {left: "a.bak a.txt"},
	} {
		t.Run(name, func(t *testing.T) {
			dir := t.TempDir()
			create := func(name string) error { return os.WriteFile(filepath.Join(dir, name), nil, 0o600) }
			if create("a.bak") != nil || create("a.txt") != nil {
				t.Fatal("no files")
			}
			var opts client.Options
			if c.answer.Action != "" {
				opts.Form = func(context.Context, mcp.ElicitParams) (mcp.ElicitResult, error) { return c.answer, create("late.bak") }
			}
			conn := transport.Spawn(transport.Command{Path: testkit.Build(t, "./examples/tidy"), Args: []string{dir}}, nil)
			defer conn.Close()
			_, err := client.New(conn, &opts).CallTool(t.Context(), "tidy", nil)
			left, _ := fs.Glob(os.DirFS(dir), "*")
			if got := strings.Join(left, " "); got != c.left || (mcp.CodeOf(err) == mcp.CodeMissingCapability) != (opts.Form == nil) {
				t.Errorf("left %q, with the error %v", got, err)
			}
		})
	}
}
