package config

import (
	"os"
	"regexp"
	"slices"
	"strings"
	"testing"
)

func manual(t *testing.T) string {
	t.Helper()
	text, err := os.ReadFile("../../docs/config.md")
	if err != nil {
		t.Fatal(err)
	}
	return strings.ReplaceAll(string(text), "\r\n", "\n")
}

func TestTheManualsExampleGivesWhatItSays(t *testing.T) {
	_, rest, _ := strings.Cut(manual(t), "```jsonc\n")
	example, rest, _ := strings.Cut(rest, "```")
	c := loadText(t, example, "TRACKER_TOKEN=t", "CI_KEY=k")
	if len(c.Servers) != 2 || len(c.Rules) != 2 || c.Warnings != nil || c.CheckIsolation() != nil {
		t.Errorf("got %+v", c)
	}
	if _, err := parse("mcp.json", example, environ()); err == nil || !strings.Contains(rest, "\n"+err.Error()+"\n") {
		t.Errorf("the manual does not show the error %v", err)
	}
}

func TestTheManualHasEveryKey(t *testing.T) {
	sample, err := os.ReadFile("testdata/everything.json")
	if err != nil {
		t.Fatal(err)
	}
	names := slices.Concat(serverLists, otherServerKeys)
	for _, match := range regexp.MustCompile(`"([a-z][A-Za-z]+)":`).FindAllStringSubmatch(string(sample), -1) {
		names = append(names, match[1])
	}
	text := manual(t)
	for _, name := range names {
		if !strings.Contains(text, "`"+name+"`") && !slices.Contains([]string{"memory", "tracker", "ci", "callbackPort"}, name) {
			t.Errorf("the manual lacks %s", name)
		}
	}
}
