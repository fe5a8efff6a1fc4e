package gateway

import (
	"crypto/sha256"
	"encoding/hex"
	"regexp"
	"strings"
)

// A joined name depends on its server's name and its own alone, so that no
// other server or tool can change it.

const (
	separator = "__"
	hashTag   = 1 + 8 // "_" and eight hex digits
	// nameRoom is the least that a prefix leaves for the name.
	nameRoom = hashTag + 3
)

var (
	unsafeRun   = regexp.MustCompile(`[^A-Za-z0-9_-]+`)
	prefixBreak = regexp.MustCompile(`[^A-Za-z0-9-]+`)
)

// prefixOf returns what a server's joined names begin with. It has no "__" and
// does not end in "_", so the first "__" of a joined name is the separator.
func prefixOf(server string, limit int) string {
	safe := strings.Trim(prefixBreak.ReplaceAllString(server, "_"), "_")
	if room := limit - len(separator) - nameRoom; safe != server || len(safe) > room {
		return strings.TrimPrefix(tagged(safe, server, min(room, limit/2)), "_")
	}
	return server
}

// joinedName returns a name of at most limit characters that model APIs accept.
func joinedName(prefix, name string, limit int) string {
	room := limit - len(prefix) - len(separator)
	if name == "" || len(name) > room || unsafeRun.MatchString(name) {
		name = tagged(unsafeRun.ReplaceAllString(name, "_"), name, room)
	}
	return prefix + separator + name
}

// tagged cuts safe to fit room together with a hash of the original.
func tagged(safe, original string, room int) string {
	digest := sha256.Sum256([]byte(original))
	return strings.TrimRight(safe[:min(len(safe), room-hashTag)], "_") + "_" + hex.EncodeToString(digest[:4])
}

// looksAltered reports whether the part of a joined name after the separator may have been made by tagged.
func looksAltered(name string) bool {
	tag := name[max(0, len(name)-hashTag):]
	return len(tag) == hashTag && tag[0] == '_' && strings.Trim(tag[1:], "0123456789abcdef") == ""
}

// split finds the server that a joined name belongs to.
func (v *view) split(joined string) (s *server, rest string, known bool) {
	prefix, rest, found := strings.Cut(joined, separator)
	s = v.byPrefix[prefix]
	return s, rest, found && s != nil
}
