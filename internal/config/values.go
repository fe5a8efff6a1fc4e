package config

import (
	"maps"
	"math"
	"net"
	"net/url"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/mayfly/mayfly/internal/spelling"
)

// is reports whether v is there and of a kind. Another kind is a fault.
func (r *reader) is(v *value, want kind) bool {
	if v != nil && v.kind != want {
		r.fail(v, "must be %v, not %v", want, v.kind)
	}
	return v != nil && v.kind == want
}

// members returns the members of an object, null ones too.
func (r *reader) members(v *value) []*value {
	if !r.is(v, objectKind) {
		return nil
	}
	seen := make(map[string]bool, len(v.children))
	for _, member := range v.children {
		if seen[member.name] {
			r.fail(member, "appears twice; keep one")
		}
		seen[member.name] = true
	}
	return v.children
}

// all returns the members of v that have one of names and are not null. What
// else v holds, and whether it is an object, is another program's business.
func (r *reader) all(v *value, names ...string) (found []*value) {
	if v == nil || v.kind != objectKind {
		return nil
	}
	for _, member := range v.children {
		if member.kind == nullKind || !slices.Contains(names, member.name) {
			continue
		}
		if slices.ContainsFunc(found, func(other *value) bool { return other.name == member.name }) {
			r.fail(member, "appears twice; keep one")
			break
		}
		found = append(found, member)
	}
	return found
}

// get returns the member of v that has one of names, which are spellings of one key, or nil.
func (r *reader) get(v *value, names ...string) *value {
	found := r.all(v, names...)
	if len(found) == 0 {
		return nil
	}
	if len(found) > 1 && (found[0].kind != stringKind || found[0].text != found[1].text || len(found) > 2) {
		r.fail(found[1], "means the same as %q; keep one", found[0].name)
	}
	return found[0]
}

// keys are the members that an object may have, each with what to do with it.
type keys map[string]func(*value)

func into[T any](target *T, read func(*value) T) func(*value) {
	return func(v *value) { *target = read(v) }
}

func (k keys) names() []string { return slices.Sorted(maps.Keys(k)) }

// some reads the known members of an object that is shared with other programs.
func (r *reader) some(v *value, known keys) {
	for _, member := range r.all(v, known.names()...) {
		known[member.name](member)
	}
}

// only reads an object that is all Mayfly's, so that an unknown key is a fault.
func (r *reader) only(v *value, known keys) {
	for _, member := range r.members(v) {
		if known[member.name] != nil || r.err != nil {
			continue
		}
		if nearest := spelling.Nearest(member.name, known.names()); nearest != "" {
			r.fail(member, "is not a key of Mayfly's; did you mean %q?", nearest)
		}
		r.fail(member, "is not a key of Mayfly's; the keys here are %s", strings.Join(known.names(), ", "))
	}
	r.some(v, known)
}

// literal returns a string, number or boolean as text.
func (r *reader) literal(v *value) string {
	if v != nil && (v.kind == numberKind || v.kind == boolKind) || r.is(v, stringKind) {
		return v.text
	}
	return ""
}

// template is a scalar with its variables expanded, but for CallerDir.
func (r *reader) template(v *value) string { return r.expand(v, r.literal(v), nil) }

// string is a scalar with its variables expanded.
func (r *reader) string(v *value) string { return r.settled(v, r.template(v)) }

func (r *reader) settled(v *value, text string) string {
	if strings.Contains(text, CallerDir) {
		r.fail(v, "%s works only in a server's args and env", CallerDir)
	}
	return text
}

// word is a string that is not empty, less the space that a paste leaves around it.
func (r *reader) word(v *value) string {
	text := strings.TrimSpace(r.string(v))
	if text == "" && v != nil {
		r.fail(v, "is empty; give it a value, or set its variable")
	}
	return text
}

// items returns the items of a list. A lone string is a list of one.
func (r *reader) items(v *value) []*value {
	if v != nil && v.kind == stringKind {
		return []*value{v}
	}
	if !r.is(v, listKind) {
		return nil
	}
	return v.children
}

// listOf reads a list, which is not nil even if it is empty.
func (r *reader) listOf(read func(*value) string) func(*value) []string {
	return func(v *value) []string {
		list := []string{}
		for _, item := range r.items(v) {
			list = append(list, read(item))
		}
		return list
	}
}

func (r *reader) words(v *value) []string { return r.listOf(r.word)(v) }

// scopes are a list, or one string with spaces as OAuth writes them.
func (r *reader) scopes(v *value) []string {
	return strings.Fields(strings.Join(r.listOf(r.string)(v), " "))
}

func (r *reader) boolean(v *value) bool {
	b, err := strconv.ParseBool(r.word(v))
	if err != nil {
		r.fail(v, "must be true or false")
	}
	return b
}

func (r *reader) count(v *value) int {
	n := r.rate(v)
	if n != math.Trunc(n) {
		r.fail(v, "must be a whole number")
	}
	return int(n)
}

func (r *reader) rate(v *value) float64 {
	n, err := strconv.ParseFloat(r.word(v), 64)
	if err != nil || !(n > 0 && n <= math.MaxInt32) {
		r.fail(v, "must be a number above 0, and at most %d; leave it out for the default", math.MaxInt32)
		return 0
	}
	return n
}

func (r *reader) durationOrZero(v *value) *time.Duration {
	d, err := time.ParseDuration(strings.ReplaceAll(r.word(v), " ", ""))
	if err != nil || d < 0 {
		r.fail(v, `must be a time with its unit, such as "500ms", "30s", "5m" or "1h"`)
	}
	return &d
}

func (r *reader) duration(v *value) time.Duration { return aboveZero(r, v, *r.durationOrZero(v)) }

var (
	sizeForm  = regexp.MustCompile(`^(\d+(?:\.\d+)?) ?(b|[kmg]i?b)$`)
	sizeUnits = map[string]float64{"b": 1, "kb": 1e3, "mb": 1e6, "gb": 1e9, "kib": 1 << 10, "mib": 1 << 20, "gib": 1 << 30}
)

func (r *reader) sizeOrZero(v *value) *int64 {
	const most = 1 << 40
	if parts := sizeForm.FindStringSubmatch(strings.ToLower(r.word(v))); parts != nil {
		if n, _ := strconv.ParseFloat(parts[1], 64); n*sizeUnits[parts[2]] <= most {
			return new(int64(math.Round(n * sizeUnits[parts[2]])))
		}
	}
	r.fail(v, `must be a size with its unit, such as "64KiB" or "8MiB", and at most 1024GiB`)
	return new(int64)
}

func (r *reader) size(v *value) int64 { return aboveZero(r, v, *r.sizeOrZero(v)) }

func aboveZero[T ~int64](r *reader, v *value, n T) T {
	if n == 0 {
		r.fail(v, "must be above 0; leave it out for the default")
	}
	return n
}

func oneOf[T ~string](r *reader, choices ...T) func(*value) T {
	return func(v *value) T {
		choice := T(r.word(v))
		if !slices.Contains(choices, choice) {
			r.fail(v, "must be one of %q", choices)
		}
		return choice
	}
}

// path is an absolute path.
func (r *reader) path(v *value) string { return r.absolute(v, r.word(v)) }

func (r *reader) absolute(v *value, path string) string {
	// A path that starts at the root is not relative, even where it lacks a drive.
	if path = r.withHome(v, path); filepath.IsAbs(path) || strings.HasPrefix(path, "/") {
		return filepath.Clean(path)
	}
	return filepath.Join(r.workspace, path)
}

func (r *reader) withHome(v *value, path string) string {
	if path != "~" && !strings.HasPrefix(path, "~/") && !strings.HasPrefix(path, `~\`) {
		return path
	}
	return r.expand(v, "${userHome}", nil) + path[1:]
}

// webURL is an http or https URL.
func (r *reader) webURL(v *value) string {
	var variables []string
	text := strings.TrimSpace(r.settled(v, r.expand(v, r.literal(v), func(_, value string) { variables = append(variables, value) })))
	u, err := url.Parse(text)
	if err != nil || u.Scheme != "http" && u.Scheme != "https" || u.Hostname() == "" {
		r.fail(v, "must be a URL such as https://example.com/mcp, with any odd character of a password percent-encoded")
		return ""
	}
	r.noteURL(text)
	for _, value := range variables {
		if !strings.Contains(u.Scheme+"://"+u.Host, value) && !strings.Contains(value, u.Host) && len(value) >= tokenLength {
			r.noteSecret(value) // some hosts put the key in the path
		}
	}
	return text
}

func (r *reader) address(v *value) string {
	text := r.word(v)
	_, port, _ := net.SplitHostPort(text)
	if _, err := strconv.ParseUint(port, 10, 16); err != nil {
		r.fail(v, `must be a host and a port, such as "127.0.0.1:7728", or ":7728" for every interface`)
	}
	return text
}
