package discovery

import (
	"cmp"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/netip"
	"net/url"
	"strings"
)

// WebURL parses an absolute http or https URL. Its errors do not quote the
// text, which may hold a password.
func WebURL(text string) (*url.URL, error) {
	u, err := url.Parse(text)
	if err != nil || u.Scheme != "https" && u.Scheme != "http" || u.Hostname() == "" {
		return nil, errors.New("not an absolute http or https URL")
	}
	return u, nil
}

// SecureURL is WebURL for places that credentials go to or keys come from:
// only the local machine may do without TLS.
func SecureURL(text string) (*url.URL, error) {
	u, err := WebURL(text)
	switch {
	case err != nil:
		return nil, err
	case u.User != nil:
		return nil, fmt.Errorf("the URL of %.200q must not hold a user name", Origin(u))
	case u.Scheme != "https" && !Loopback(u.Hostname()):
		return nil, fmt.Errorf("%.200q must use https", Origin(u))
	}
	return u, nil
}

// Loopback reports whether a host is the local machine by its very name.
func Loopback(host string) bool {
	ip, err := netip.ParseAddr(host)
	return strings.EqualFold(host, "localhost") || err == nil && ip.IsLoopback()
}

// Origin returns u's scheme and host in lower case. A port stays as it is
// spelt, since issuers compare resources as text.
func Origin(u *url.URL) string { return u.Scheme + "://" + strings.ToLower(u.Host) }

// Address returns the host and port that u is dialled at.
func Address(u *url.URL) string {
	port := "443"
	if u.Scheme == "http" {
		port = "80"
	}
	return net.JoinHostPort(strings.ToLower(u.Hostname()), cmp.Or(u.Port(), port))
}

// SameOrigin reports whether two URLs have one scheme, host and port.
func SameOrigin(a, b *url.URL) bool {
	return a.Scheme == b.Scheme && (a.Host == b.Host || Address(a) == Address(b))
}

// Within reports whether path is parent or lies below it. Both may as well be whole URLs.
func Within(path, parent string) bool {
	rest, ok := strings.CutPrefix(path, strings.TrimSuffix(parent, "/"))
	return ok && (rest == "" || rest[0] == '/')
}

// MetadataURL returns the well-known place of a resource's metadata.
func MetadataURL(resource *url.URL) string {
	return Origin(resource) + ResourcePath + strings.TrimSuffix(resource.EscapedPath(), "/")
}

var errOtherOrigin = errors.New("refused a redirect to another origin")

// KeepOrigin is a CheckRedirect under which no request leaves its origin.
func KeepOrigin(req *http.Request, via []*http.Request) error {
	if !SameOrigin(req.URL, via[0].URL) {
		return fmt.Errorf("%w, from %.200q to %.200q", errOtherOrigin, Origin(via[0].URL), Origin(req.URL))
	}
	if len(via) >= 5 {
		return errors.New("stopped after 5 redirects")
	}
	return nil
}

// ValidScope reports whether s is one scope as RFC 6749 spells them.
func ValidScope(s string) bool {
	return s != "" && !strings.ContainsFunc(s, func(r rune) bool { return r <= ' ' || r > '~' || r == '"' || r == '\\' })
}
