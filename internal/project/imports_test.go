package project

import (
	"os/exec"
	"slices"
	"strings"
	"testing"

	"github.com/mayfly/mayfly/internal/testkit"
)

const module = "github.com/mayfly/mayfly/"

// floors is the table in docs/architecture.md, top first. A package imports only from its own floor and below.
var floors = [][]string{
	{"cmd", "internal/cli", "internal/serve", "internal/config", "internal/console", "internal/check"},
	{"gateway"},
	{"tasks", "handle", "auth", "telemetry"},
	{"cluster"},
	{"server", "client"},
	{"transport"},
	{"internal/legacy"},
	{"seal", "internal/cache", "internal/schema", "internal/wire", "internal/sse", "internal/child", "internal/port", "internal/headers", "internal/hub", "internal/paging", "internal/quota", "internal/redact"},
	{"mcp"},
	{"internal/scan", "internal/host", "internal/bearer", "internal/spelling", "internal/fileuri", "internal/urifill"},
}

// beside names the programs and helpers that are no part of the product.
var beside = []string{"examples", "conformance", "e2e", "internal/testkit", "internal/release", "internal/project"}

func within(pkg string, roots []string) bool {
	return slices.ContainsFunc(roots, func(root string) bool { return strings.HasPrefix(pkg+"/", module+root+"/") })
}

func floorOf(pkg string) int {
	return slices.IndexFunc(floors, func(roots []string) bool { return within(pkg, roots) })
}

func goList(t *testing.T, args ...string) []string {
	t.Helper()
	cmd := exec.Command("go", append([]string{"list"}, args...)...)
	cmd.Dir = testkit.Root()
	out, err := cmd.Output()
	if err != nil {
		t.Fatal(err)
	}
	return strings.Split(strings.TrimSpace(string(out)), "\n")
}

func TestImportsPointDown(t *testing.T) {
	for _, line := range goList(t, "-f", `{{.ImportPath}} {{join .Imports " "}}`, "./...") {
		pkg, imports := strings.Fields(line)[0], strings.Fields(line)[1:]
		for _, imported := range imports {
			switch {
			case !strings.HasPrefix(imported, module):
			case within(pkg, []string{"examples", "conformance"}) && strings.Contains(imported, "/internal/"):
				t.Errorf("%s imports %s, which users cannot", pkg, imported)
			case !within(pkg, beside) && floorOf(imported) < floorOf(pkg):
				t.Errorf("%s imports %s, which is above it", pkg, imported)
			case within(imported, []string{"internal/legacy"}) && !within(pkg, []string{"transport", "internal/check"}):
				t.Errorf("%s knows about legacy revisions", pkg)
			}
		}
		if !within(pkg, beside) && floorOf(pkg) < 0 {
			t.Errorf("%s is on no floor", pkg)
		}
	}
}

func TestPlainServerLinksNeitherNATSNorOpenTelemetry(t *testing.T) {
	for _, pkg := range goList(t, "-deps", "./server", "./client", "./transport") {
		if strings.Contains(pkg, "nats-io") || strings.Contains(pkg, "opentelemetry") {
			t.Errorf("it links %s", pkg)
		}
	}
}
