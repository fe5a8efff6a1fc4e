// Package manual reads the README and the other pages, for the tests that hold them to the product.
package manual

import (
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/mayfly/mayfly/internal/testkit"
)

// Read returns a file of the repository, by its path with slashes.
func Read(t testing.TB, path string) string {
	t.Helper()
	data, err := os.ReadFile(filepath.Join(testkit.Root(), filepath.FromSlash(path)))
	if err != nil {
		t.Error(err)
	}
	return strings.ReplaceAll(string(data), "\r\n", "\n")
}

// Pages returns the text of every page, by its path.
func Pages(t testing.TB) map[string]string {
	pages := map[string]string{}
	for _, pattern := range []string{"*.md", "docs/*.md"} {
		paths, _ := filepath.Glob(filepath.Join(testkit.Root(), pattern))
		for _, path := range paths {
			page, _ := filepath.Rel(testkit.Root(), path)
			pages[filepath.ToSlash(page)] = Read(t, page)
		}
	}
	return pages
}

var fence = regexp.MustCompile("(?ms)^(?:<!-- ([^\n]*) -->\n)?```(\\w*)\n(.*?)^```$")

// A Block is fenced text, with the comment on the line before it.
type Block struct{ Note, Text string }

// Blocks returns a page's blocks in a language.
func Blocks(page, language string) (all []Block) {
	for _, match := range fence.FindAllStringSubmatch(page, -1) {
		if match[2] == language {
			all = append(all, Block{match[1], match[3]})
		}
	}
	return all
}

// Prose returns a page without its blocks.
func Prose(page string) string { return fence.ReplaceAllString(page, "") }
