package config

import (
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
)

// An Error says what is wrong with a file, where, and how to put it right. It never quotes a value.
type Error struct {
	File    string
	Line    int    // 0 if not known
	Key     string // such as mcpServers.files.args[0]; "" if not known
	Problem string
	Cause   error    // why a file could not be read
	Files   []string // those met before the fault; a change to one may mend it
}

func (e *Error) Error() string {
	where := e.File
	if e.Line > 0 {
		where += ":" + strconv.Itoa(e.Line)
	}
	if e.Key != "" {
		where += ": " + e.Key
	}
	return where + ": " + e.Problem
}

// Unwrap returns the cause.
func (e *Error) Unwrap() error { return e.Cause }

// Load reads a config file: TOML if its name ends in .toml, and otherwise JSON
// with comments. Variables come from lookupEnv, which is [os.LookupEnv] outside
// tests. A fault in the file is an [*Error].
func Load(path string, lookupEnv func(name string) (string, bool)) (*Config, error) {
	text, err := readText(path)
	if err != nil {
		return nil, err
	}
	return parse(path, text, lookupEnv)
}

// A reader turns a file's values into a Config. It keeps the first fault and
// reads on with zero values, so its methods return no errors.
type reader struct {
	file, text string
	lookupEnv  func(string) (string, bool)
	workspace  string // what relative paths start from
	inProject  bool

	// The env and envFile of the server that is being read.
	serverEnv, fileEnv map[string]string
	expanded           int // bytes

	listed  []string // the servers' names, those that are switched off too
	config  Config
	secrets map[string]bool
	err     *Error
}

func parse(path, text string, lookupEnv func(string) (string, bool)) (*Config, error) {
	parseDocument := parseJSON
	if strings.EqualFold(filepath.Ext(path), ".toml") {
		parseDocument = parseTOML
	}
	root, fault := parseDocument(text)
	if fault != nil {
		fault.File = path
		return nil, fault
	}
	r := reader{file: path, text: text, lookupEnv: lookupEnv, secrets: map[string]bool{}}
	if err := r.locate(); err != nil {
		return nil, err
	}
	r.servers(root)
	r.settings(root)
	if r.err != nil {
		r.err.Files = r.config.Files
		return nil, r.err
	}
	r.config.Secrets = slices.Sorted(maps.Keys(r.secrets))
	return &r.config, nil
}

// clientFolders are where clients keep their files, in a project or in the home folder.
var clientFolders = []string{".vscode", ".cursor", ".gemini", ".zed", ".codex", ".claude", ".roo"}

func (r *reader) locate() error {
	path, err := filepath.Abs(r.file)
	if err != nil {
		return err
	}
	r.config.Files = []string{path}
	r.workspace, r.inProject = filepath.Dir(path), filepath.Base(path) == ".mcp.json"
	if slices.Contains(clientFolders, filepath.Base(r.workspace)) {
		r.workspace, r.inProject = filepath.Dir(r.workspace), true
	}
	// A file for all projects means the one at hand. Taking the home folder
	// for it would hand a server for "." everything that the user has.
	if home, ok := r.home(); ok && r.inProject && sameFolder(home, r.workspace) {
		r.inProject = false
		r.workspace, err = os.Getwd()
	}
	return err
}

func sameFolder(a, b string) bool {
	infoA, errA := os.Stat(a)
	infoB, errB := os.Stat(b)
	return errA == nil && errB == nil && os.SameFile(infoA, infoB)
}

func (r *reader) at(v *value, format string, args ...any) *Error {
	e := &Error{File: r.file, Key: v.key(), Problem: fmt.Sprintf(format, args...)}
	if v.offset > 0 {
		e.Line = lineAt(r.text, v.offset)
	}
	return e
}

func (r *reader) fail(v *value, format string, args ...any) {
	if r.err == nil {
		r.err = r.at(v, format, args...)
	}
}

func (r *reader) warn(v *value, format string, args ...any) {
	const maxWarnings = 50
	if len(r.config.Warnings) < maxWarnings {
		r.config.Warnings = append(r.config.Warnings, r.at(v, format, args...).Error())
	}
}

const isolationTable = `  isolation  processes                 for
  "caller"   one for each caller       servers that keep a user's state; ` + CallerDir + ` in args or env gives each a folder
  "single"   one in the whole cluster  state that everyone is meant to share; "maxConcurrent": 1 protects a server that cannot take parallel calls
  "shared"   one on every replica      servers that keep nothing`

// CheckIsolation returns an error if authentication is on and a stdio server
// does not say whose process it is. Call it before serving several callers.
func (c *Config) CheckIsolation() error {
	var names []string
	for _, s := range c.Servers {
		if c.Auth != nil && s.Command != "" && s.Isolation == "" {
			names = append(names, strconv.Quote(s.Name))
		}
	}
	if names == nil {
		return nil
	}
	e := &Error{File: "config", Problem: fmt.Sprintf(
		"with authentication on, no one choice is safe for every stdio server, so add \"isolation\" to %s:\n\n%s",
		strings.Join(names, ", "), isolationTable)}
	if len(c.Files) > 0 {
		e.File = c.Files[0]
	}
	return e
}
