package project

import (
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/mayfly/mayfly/internal/testkit"
	"github.com/mayfly/mayfly/internal/testkit/manual"
)

func withoutSpacing(code string) string { return strings.Join(strings.Fields(code), " ") }

func TestGoInTheManualComesFromCodeThatRuns(t *testing.T) {
	for name, page := range manual.Pages(t) {
		for _, b := range manual.Blocks(page, "go") {
			path, named := strings.CutPrefix(b.Note, "from: ")
			if !named {
				t.Errorf("%s does not say where this is from:\n%s", name, b.Text)
				continue
			}
			source, found := withoutSpacing(manual.Read(t, path)), false
			for part := range strings.SplitSeq(b.Text, "// ...\n") {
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
	pages := manual.Pages(t)
	for name, page := range pages {
		if strings.HasPrefix(name, "docs/") && !strings.Contains(pages["README.md"], "("+name+")") {
			t.Errorf("the README does not list %s", name)
		}
		for _, match := range link.FindAllStringSubmatch(manual.Prose(page), -1) {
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
