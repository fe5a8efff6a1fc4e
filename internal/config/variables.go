package config

import (
	"path/filepath"
	"regexp"
	"runtime"
	"strings"
	"unicode"
)

var (
	// braced matches the inside of ${...}: a kind and its name, or a plain name; then a default.
	// Windows has names like ProgramFiles(x86).
	braced = regexp.MustCompile(`(?s)^ *(?:(\w+): *([^-:][^:]*?)|([A-Za-z_/][\w().-]*|\$))(?::-(.*)| *)$`)
	bare   = regexp.MustCompile(`^\$([A-Z_][A-Z0-9_]*)(?:$|[^\w$])`)
)

const (
	wordBreaks = " \t\n=:/\"'"
	maxBraces  = 8 // inside one another
)

// expand replaces the variables in text, which is from v, and tells used about
// each. A $ that starts no variable stays, and a variable's value is not looked into.
func (r *reader) expand(v *value, text string, used func(name, value string)) string {
	var out strings.Builder
	for i := 0; i < len(text) && r.err == nil; {
		value, size := text[i:i+1], 1
		if text[i] == '$' {
			if end := closingBrace(text[i:]); end > 0 {
				if parts := braced.FindStringSubmatch(text[i+2 : i+end]); parts != nil {
					hasDefault := strings.Contains(parts[0], ":-")
					value, size = r.variable(v, reference{parts[1], parts[2] + parts[3], parts[4], hasDefault}, used), end+1
				}
			} else if i == 0 || strings.IndexByte(wordBreaks, text[i-1]) >= 0 {
				if parts := bare.FindStringSubmatch(text[i:]); parts != nil {
					value, size = r.variable(v, reference{name: parts[1]}, used), 1+len(parts[1])
				}
			}
		}
		if r.expanded += len(value); r.expanded > maxFileSize {
			r.fail(v, "with its variables expanded, the file is larger than the limit of %d MiB", maxFileSize>>20)
		}
		out.WriteString(value)
		i += size
	}
	return out.String()
}

// closingBrace finds the end of the ${...} that text starts with, or returns 0.
func closingBrace(text string) int {
	if !strings.HasPrefix(text, "${") {
		return 0
	}
	for i, depth := 1, 0; i < len(text) && depth <= maxBraces; i++ {
		switch text[i] {
		case '{':
			depth++
		case '}':
			if depth--; depth == 0 {
				return i
			}
		}
	}
	return 0
}

type reference struct {
	kind, name, fallback string
	hasDefault           bool
}

func (r *reader) variable(v *value, ref reference, used func(name, value string)) string {
	switch {
	case strings.ContainsFunc(ref.name, unicode.IsControl):
		r.fail(v, "has a control character in the name of a variable; remove it")
		return ""
	case ref.kind == "mayfly" && "${mayfly:"+ref.name+"}" == CallerDir:
		return CallerDir
	case ref.kind == "mayfly":
		r.fail(v, "${mayfly:%s} is not a variable of Mayfly's; the only one is %s", ref.name, CallerDir)
		return ""
	case ref.kind != "" && ref.kind != "env":
		r.fail(v, "${%s:%s} can only be filled in by the program that the file was written for; put the value in an environment variable and write ${env:NAME}", ref.kind, ref.name)
		return ""
	case ref.kind == "":
		if value, ok := r.builtIn(ref.name); ok {
			return value
		}
	}
	value, ok := r.lookup(ref)
	switch {
	case value == "" && ref.hasDefault:
		return r.expand(v, ref.fallback, used)
	case !ok:
		r.fail(v, "the variable %s is not set; set it, or give a default with ${%[1]s:-VALUE} (for a plain $, write ${$})", ref.name)
	case looksSecret(ref.name):
		r.noteSecret(value)
	}
	if used != nil {
		used(ref.name, value)
	}
	return value
}

// lookup lets a server's own env come first, as it would if the child expanded
// its arguments itself. ${env:NAME} asks for Mayfly's environment by name.
func (r *reader) lookup(ref reference) (string, bool) {
	own, isOwn := r.serverEnv[ref.name]
	if !isOwn {
		own, isOwn = r.fileEnv[ref.name]
	}
	if outer, ok := r.lookupEnv(ref.name); ok && (!isOwn || ref.kind == "env") {
		return outer, true
	}
	return own, isOwn
}

func (r *reader) builtIn(name string) (string, bool) {
	switch name {
	case "$":
		return "$", true
	case "workspaceFolder", "workspaceRoot":
		return r.workspace, true
	case "workspaceFolderBasename":
		return filepath.Base(r.workspace), true
	case "pathSeparator", "/":
		return string(filepath.Separator), true
	case "userHome":
		return r.home()
	}
	return "", false
}

func (r *reader) home() (string, bool) {
	if runtime.GOOS == "windows" {
		if home, ok := r.lookupEnv("USERPROFILE"); ok {
			return home, home != ""
		}
	}
	home, _ := r.lookupEnv("HOME")
	return home, home != ""
}
