package project

import (
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/mayfly/mayfly/internal/testkit"
)

func read(t *testing.T, path string) string {
	t.Helper()
	data, err := os.ReadFile(filepath.Join(testkit.Root(), filepath.FromSlash(path)))
	if err != nil {
		t.Error(err)
	}
	return strings.ReplaceAll(string(data), "\r\n", "\n")
}

// manual returns the text of every page, by its path.
func manual(t *testing.T) map[string]string {
	pages := map[string]string{}
	for _, pattern := range []string{"*.md", "docs/*.md"} {
		paths, _ := filepath.Glob(filepath.Join(testkit.Root(), pattern))
		for _, path := range paths {
			page, _ := filepath.Rel(testkit.Root(), path)
			pages[filepath.ToSlash(page)] = read(t, page)
		}
	}
	return pages
}

var fence = regexp.MustCompile("(?ms)^(?:<!-- ([^\n]*) -->\n)?```(\\w*)\n(.*?)^```$")

// A block is fenced text, with the comment on the line before it.
type block struct{ note, language, text string }

func blocks(page string) (all []block) {
	for _, match := range fence.FindAllStringSubmatch(page, -1) {
		all = append(all, block{match[1], match[2], match[3]})
	}
	return all
}

func withoutSpacing(code string) string { return strings.Join(strings.Fields(code), " ") }

func TestGoInTheManualComesFromCodeThatRuns(t *testing.T) {
	for name, page := range manual(t) {
		for _, b := range blocks(page) {
			if b.language != "go" {
				continue
			}
			path, named := strings.CutPrefix(b.note, "from: ")
			if !named {
				t.Errorf("%s does not say where this is from:\n%s", name, b.text)
				continue
			}
			source, found := withoutSpacing(read(t, path)), false
			for part := range strings.SplitSeq(b.text, "// ...\n") {
				if _, source, found = strings.Cut(source, withoutSpacing(part)); !found {
					t.Errorf("%s: %s does not have\n%s", name, path, part)
					break
				}
			}
		}
	}
}

var (
	link    = regexp.MustCompile(`\]\(([^)#:]*)(?:#([^)]+))?\)`)
	heading = regexp.MustCompile(`(?m)^#+ (.*)$`)
	dropped = regexp.MustCompile(`[^\w -]`)
)

func TestLinksLeadSomewhere(t *testing.T) {
	pages := manual(t)
	for name, page := range pages {
		if strings.HasPrefix(name, "docs/") && !strings.Contains(pages["README.md"], "("+name+")") {
			t.Errorf("the README does not list %s", name)
		}
		for _, match := range link.FindAllStringSubmatch(fence.ReplaceAllString(page, ""), -1) {
			target, anchor := name, match[2]
			if match[1] != "" {
				target = filepath.ToSlash(filepath.Join(filepath.Dir(name), match[1]))
			}
			if _, err := os.Stat(filepath.Join(testkit.Root(), target)); err != nil {
				t.Errorf("%s links to %s, which does not exist", name, target)
			}
			if anchor != "" && !slices.ContainsFunc(heading.FindAllStringSubmatch(pages[target], -1), func(h []string) bool {
				return strings.ReplaceAll(dropped.ReplaceAllString(strings.ToLower(h[1]), ""), " ", "-") == anchor
			}) {
				t.Errorf("%s links to %s#%s, which is no heading", name, target, anchor)
			}
		}
	}
}
