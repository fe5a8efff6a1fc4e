package config

import (
	"errors"
	"regexp"
	"slices"
	"strings"
)

// An envFile is read here because the dotenv libraries expand $NAME anywhere
// in a value, and so silently change passwords.
var envEntry = regexp.MustCompile(`^(?:export[ \t]+)?([A-Za-z_][\w.-]*)[ \t]*=[ \t]*?` +
	`(?:"((?:[^"\\]|\\(?s:.))*)"|'([^']*)'|([^"'\s][^\n]*?)??)` + // the value: in double, single or no quotes
	`(?:[ \t]+#[^\n]*)?[ \t]*(?:\n|$)`)

var envEscapes = strings.NewReplacer(`\n`, "\n", `\r`, "\r", `\"`, `"`, `\\`, `\`)

func (r *reader) envFile(v *value) map[string]string {
	path := r.path(v)
	if r.err != nil {
		return nil
	}
	if !slices.Contains(r.config.Files, path) {
		r.config.Files = append(r.config.Files, path)
	}
	var env map[string]string
	text, err := readText(path)
	if err == nil {
		env, err = parseEnv(path, text)
	}
	if e, failed := errors.AsType[*Error](err); failed && e.Cause != nil {
		r.fail(v, "%q %s; create it, or remove this key", path, e.Problem)
	} else if failed {
		r.err = e
	}
	return env
}

func parseEnv(path, text string) (map[string]string, error) {
	text = strings.ReplaceAll(text, "\r\n", "\n")
	env := map[string]string{}
	for rest := strings.TrimSpace(text); rest != ""; rest = strings.TrimSpace(rest) {
		if rest[0] == '#' {
			_, rest, _ = strings.Cut(rest, "\n")
			continue
		}
		parts := envEntry.FindStringSubmatch(rest)
		if parts == nil {
			return nil, &Error{File: path, Line: lineAt(text, strings.LastIndex(text, rest)), Problem: "write NAME=value, with any quote closed"}
		}
		env[parts[1]], rest = envEscapes.Replace(parts[2])+parts[3]+parts[4], rest[len(parts[0]):]
	}
	return env, nil
}
