package transport

import (
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/netip"
	"net/url"
	"slices"
	"strings"

	"github.com/mayfly/mayfly/internal/legacy"
	"github.com/mayfly/mayfly/internal/wire"
)

// An originPolicy keeps web pages away from an endpoint, whether they call it
// across origins or rebind their own name to this machine.
type originPolicy struct {
	hosts   []string // in lower case, with or without a port
	origins []string
}

func newOriginPolicy(opts *HTTPOptions) (*originPolicy, error) {
	p := &originPolicy{}
	for _, host := range opts.AllowedHosts {
		if strings.Contains(host, "/") {
			return nil, fmt.Errorf("allowedHosts: %q is not a host name, such as mcp.example.com", host)
		}
		p.hosts = append(p.hosts, strings.ToLower(host))
	}
	if opts.PublicURL != "" {
		u, err := parseHTTPURL(opts.PublicURL)
		if err != nil {
			return nil, fmt.Errorf("publicUrl: %w", err)
		}
		p.hosts = append(p.hosts, strings.ToLower(u.Hostname()))
	}
	for _, origin := range opts.AllowedOrigins {
		if origin != "*" {
			u, err := url.Parse(origin)
			if err != nil || u.Host == "" || strings.Trim(u.Path, "/") != "" {
				return nil, fmt.Errorf("allowedOrigins: %q is not an origin, such as https://app.example.com", origin)
			}
			origin = wire.Origin(u)
		}
		p.origins = append(p.origins, origin)
	}
	return p, nil
}

// admit reports whether a request may go on. If not, it has been answered.
func (p *originPolicy) admit(w http.ResponseWriter, r *http.Request) bool {
	if local, ok := r.Context().Value(http.LocalAddrContextKey).(*net.TCPAddr); ok && local.IP.IsLoopback() && !p.knowsHost(r.Host) {
		wire.Refuse(w, "", refusal(http.StatusForbidden, "the Host %.200q is not this server's; set publicUrl or add it to allowedHosts", r.Host))
		return false
	}
	if len(r.Header["Origin"]) == 0 {
		return true
	}
	origin := r.Header["Origin"][0]
	if slices.Contains(p.origins, strings.ToLower(origin)) || slices.Contains(p.origins, "*") {
		return answerCORS(w, r, origin)
	}
	if u, err := url.Parse(origin); err == nil && p.knowsHost(u.Host) {
		return true
	}
	wire.Refuse(w, "", refusal(http.StatusForbidden, "the Origin %.200q may not call this server; add it to allowedOrigins", origin))
	return false
}

func (p *originPolicy) knowsHost(host string) bool {
	host = strings.ToLower(host)
	name := (&url.URL{Host: host}).Hostname()
	return isLoopback(name) || slices.Contains(p.hosts, name) || slices.Contains(p.hosts, host)
}

func isLoopback(name string) bool {
	if name == "localhost" {
		return true
	}
	ip, err := netip.ParseAddr(name)
	return err == nil && ip.IsLoopback()
}

// answerCORS lets an allowed page read replies, and reports whether the request is more than a preflight.
func answerCORS(w http.ResponseWriter, r *http.Request, origin string) bool {
	h := w.Header()
	h.Set("Access-Control-Allow-Origin", origin)
	h.Add("Vary", "Origin")
	if r.Method != http.MethodOptions {
		h.Set("Access-Control-Expose-Headers", "WWW-Authenticate, Retry-After, "+legacy.Headers)
		return true
	}
	h.Set("Access-Control-Allow-Methods", "POST, GET, DELETE")
	h.Set("Access-Control-Allow-Headers", r.Header.Get("Access-Control-Request-Headers")) // Mcp-Param-* has no fixed names
	h.Set("Access-Control-Max-Age", "7200")
	w.WriteHeader(http.StatusNoContent)
	return false
}

func parseHTTPURL(text string) (*url.URL, error) {
	u, err := url.Parse(text)
	if err != nil || u.Host == "" || (u.Scheme != "http" && u.Scheme != "https") {
		return nil, errors.New("not an http:// or https:// URL") // it may hold a secret, so it is not repeated
	}
	return u, nil
}
