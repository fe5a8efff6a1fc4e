package gateway

import (
	"net/url"
	"path"
	"slices"
	"strings"
)

// Rules go by a URI's text, and servers by what they make of it. net/url is no
// guide to that: it refuses much that other parsers mend.

var (
	droppedBreaks = strings.NewReplacer("\t", "", "\n", "", "\r", "")
	defaultPorts  = map[string]string{"http": "80", "https": "443", "ws": "80", "wss": "443", "ftp": "21"}
)

// splitURI leaves out the query, the fragment, and the white space and control characters that parsers drop.
func splitURI(uri string) (scheme, rest string) {
	uri = strings.TrimSpace(strings.TrimFunc(droppedBreaks.Replace(uri), func(r rune) bool { return r <= ' ' }))
	if end := strings.IndexAny(uri, "?#"); end >= 0 {
		uri = uri[:end]
	}
	if colon := strings.IndexByte(uri, ':'); colon >= 0 {
		return uri[:colon+1], uri[colon+1:]
	}
	return "", uri
}

// unescape takes one escape at a time, so that a broken one hides no other.
func unescape(text string) string {
	var decoded strings.Builder
	for i := 0; i < len(text); i++ {
		if c, err := url.PathUnescape(text[i:min(i+3, len(text))]); text[i] == '%' && err == nil {
			decoded.WriteString(c)
			i += 2
		} else {
			decoded.WriteByte(text[i])
		}
	}
	return strings.ReplaceAll(decoded.String(), `\`, "/")
}

// resolveURI returns a URI as a server is likely to take it: without escapes,
// "." segments or doubled slashes. It reports a ".." segment, since servers
// disagree on where that leads.
func resolveURI(uri string) (resolved string, climbs bool) {
	start, rest := splitURI(uri)
	rest = unescape(rest)
	climbs = slices.Contains(strings.Split(rest, "/"), "..")
	if strings.EqualFold(start, "file:") {
		start, rest = "file://", "/"+strings.TrimPrefix(rest, "//localhost/")
	} else if after, hierarchical := strings.CutPrefix(rest, "//"); hierarchical {
		start, rest = start+"//", after
	}
	switch cleaned := path.Clean(rest); {
	case rest == "":
		return start, false
	case strings.HasSuffix(rest, "/") && cleaned != "/":
		return start + cleaned + "/", climbs
	default:
		return start + cleaned, climbs
	}
}

// bareURI is resolveURI without what a server may ignore as well: a user, a
// default port, a file's host and a final slash.
func bareURI(uri string) string {
	scheme, rest := splitURI(uri)
	name := strings.ToLower(strings.TrimSuffix(scheme, ":"))
	defaultPort, web := defaultPorts[name]
	if web || name == "file" {
		rest = strings.ReplaceAll(rest, `\`, "/")
	}
	if web {
		rest = "//" + strings.TrimLeft(rest, "/")
	}
	if after, hierarchical := strings.CutPrefix(rest, "//"); hierarchical {
		host, below, _ := strings.Cut(after, "/")
		host = host[strings.LastIndexByte(host, '@')+1:]
		if colon := strings.LastIndexByte(host, ':'); name == "file" {
			host = ""
		} else if colon > strings.LastIndexByte(host, ']') {
			port := strings.TrimLeft(host[colon+1:], "0")
			if host = host[:colon]; port != "" && port != defaultPort {
				host += ":" + port
			}
		}
		rest = "//" + host + "/" + below
	}
	resolved, _ := resolveURI(scheme + rest)
	return strings.TrimSuffix(resolved, "/")
}
