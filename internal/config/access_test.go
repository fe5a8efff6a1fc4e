package config

import (
	"slices"
	"strings"
	"testing"
)

func withRule(rule string) string {
	return `{"mcpServers": {"files": {"command": "c"}, "inner": {"command": "c"}, "tracker": {"disabled": true}}, "mayfly": {"rules": [` + rule + `]}}`
}

func TestARuleThatCouldNeverMatchIsRefused(t *testing.T) {
	t.Chdir(t.TempDir())
	for rule, want := range map[string]string{
		`{"deny": {"tools": ["a", "files__write_*"]}}`:                "deny.tools[1]: is a joined name",
		`{"deny": {"servers": ["files"], "prompts": "files__admin"}}`: `deny.prompts: is a joined name, but rules match a server's own; write {"servers": ["SERVER"], "prompts": ["NAME"]}`,
		`{"deny": {"tools": ["My_Files_b0709fba__write_file"]}}`:      "is a joined name",
		`{"allow": {"servers": "*", "tools": ["files__*"]}}`:          "is a joined name",
		`{"deny": {"servers": ["inner", "Files"]}}`:                   `deny.servers[1]: names no server of this file, so it denies nothing; did you mean "files"?`,
		`{"deny": {"servers": "flies"}}`:                              `did you mean "files"?`,
	} {
		refused(t, "c.json", withRule(rule), want)
	}
}

func TestRulesMayNameWhatIsOffGoneOrBehindAnotherGateway(t *testing.T) {
	t.Chdir(t.TempDir())
	for rule, warning := range map[string]string{
		`{"deny": {"servers": ["tracker", "fil*"]}}`:                  "",
		`{"deny": {"servers": ["inner"], "tools": ["files__write"]}}`: "",
		`{"deny": {"tools": ["own__name"]}}`:                          "",
		`{"deny": {"servers": ["removed"]}}`:                          "c.json:1: mayfly.rules[0].deny.servers[0]: names no server of this file",
		`{"allow": {"servers": ["flies"]}}`:                           "c.json:1: mayfly.rules[0].allow.servers[0]: names no server of this file",
	} {
		c, err := Load(write(t, "c.json", withRule(rule)), environ())
		if err != nil {
			t.Errorf("%s: %v", rule, err)
		} else if got := strings.Join(c.Warnings, "\n"); got != warning {
			t.Errorf("%s: it warns %q, want %q", rule, got, warning)
		}
	}
}

func TestAToolIsAlsoExcludedByItsJoinedName(t *testing.T) {
	t.Chdir(t.TempDir())
	c, err := Load(write(t, "c.json", withServer(`"command": "c", "excludeTools": ["s__write", "other__read"]`)), environ())
	if err != nil {
		t.Fatal(err)
	}
	if got := c.Servers[0].ExcludeTools; !slices.Equal(got, []string{"s__write", "other__read", "write"}) {
		t.Errorf("it excludes %q", got)
	}
}
