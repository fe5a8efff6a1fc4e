package oauth

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/netip"
	"net/url"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/mayfly/mayfly/auth/internal/discovery"
	"github.com/mayfly/mayfly/internal/wire"
)

const (
	issuerTimeout  = 20 * time.Second
	addressTimeout = 5 * time.Second
)

// ErrPrivateAddress means that a server's metadata led to an address more
// private than the server's own. An issuer there must be named in [Options].
var ErrPrivateAddress = errors.New("a server's metadata may not lead to an address more private than the server's own, unless you name the issuer yourself")

// A zone is how private an address is.
type zone int

const (
	public zone = iota + 1
	private
	loopback
	forbidden // link-local and the like, where clouds keep their credentials
)

var (
	privateRanges   = prefixes("100.64.0.0/10", "192.0.0.0/24", "198.18.0.0/15", "240.0.0.0/4", "fec0::/10", "64:ff9b:1::/48", "2001::/32", "2002::/16")
	forbiddenRanges = prefixes("0.0.0.0/8", "::/96", "100.100.100.200/32", "168.63.129.16/32", "fd00:ec2::/32")
	nat64           = netip.MustParsePrefix("64:ff9b::/96")
)

func prefixes(texts ...string) (list []netip.Prefix) {
	for _, text := range texts {
		list = append(list, netip.MustParsePrefix(text))
	}
	return list
}

func zoneOf(ip netip.Addr) zone {
	if ip = ip.Unmap().WithZone(""); nat64.Contains(ip) {
		ip = netip.AddrFrom4([4]byte(ip.AsSlice()[12:]))
	}
	holds := func(p netip.Prefix) bool { return p.Contains(ip) }
	switch {
	case ip.IsLoopback():
		return loopback
	case !ip.IsGlobalUnicast(), slices.ContainsFunc(forbiddenRanges, holds):
		return forbidden
	case ip.IsPrivate(), slices.ContainsFunc(privateRanges, holds):
		return private
	}
	return public
}

// A network makes the connections for one MCP server. Wherever that server's
// word leads, the address must be no more private than the ones at which the
// server itself was reached.
type network struct {
	server   *url.URL
	resolver Resolver
	dial     func(ctx context.Context, network, address string) (net.Conn, error)
	base     *http.Transport // for places that the user named
	guarded  *http.Transport // for the others

	mu    sync.Mutex
	reach zone // the least private zone that the server was seen in; 0 before that
}

func newNetwork(server *url.URL, base *http.Transport, resolver Resolver) *network {
	if base == nil {
		base = wire.NewTransport()
	}
	n := &network{server: server, resolver: resolver, dial: base.DialContext, base: base.Clone(), guarded: base.Clone()}
	if n.resolver == nil {
		n.resolver = net.DefaultResolver
	}
	if n.dial == nil {
		n.dial = (&net.Dialer{Timeout: 30 * time.Second}).DialContext
	}
	// Clone has made base settle on its protocols. If it offers HTTP/2 so do the
	// copies, and net/http would stop them speaking it for having a dialler.
	if config := base.TLSClientConfig; config != nil && slices.Contains(config.NextProtos, "h2") {
		n.base.ForceAttemptHTTP2, n.guarded.ForceAttemptHTTP2 = true, true
	}
	n.base.DialContext = n.dialAndNote
	n.guarded.DialContext, n.guarded.DialTLSContext = n.dialChecked, nil
	n.guarded.Proxy, n.guarded.DisableKeepAlives = nil, true
	return n
}

// client returns the client for requests about OAuth, to a place that the user named or not.
func (n *network) client(named bool) *http.Client {
	c := &http.Client{Transport: n, CheckRedirect: discovery.KeepOrigin, Timeout: issuerTimeout}
	if named {
		c.Transport = n.base
	}
	return c
}

// RoundTrip sends a request to a place that the server named.
func (n *network) RoundTrip(req *http.Request) (*http.Response, error) {
	switch {
	case discovery.SameOrigin(req.URL, n.server): // no further than MCP requests go
	case !n.proxied(req.URL):
		return n.guarded.RoundTrip(req)
	default:
		if err := n.checkForOthers(req.Context(), req.URL.Hostname()); err != nil {
			return nil, err
		}
	}
	return n.base.RoundTrip(req)
}

func (n *network) proxied(u *url.URL) bool {
	if n.base.Proxy == nil {
		return false
	}
	proxy, err := n.base.Proxy(&http.Request{URL: u})
	return proxy != nil || err != nil
}

// dialAndNote learns the server's zone from its connections. A look-up of its
// own would not do: the server's DNS could answer that one differently.
func (n *network) dialAndNote(ctx context.Context, kind, address string) (net.Conn, error) {
	conn, err := n.dial(ctx, kind, address)
	if err == nil && strings.EqualFold(address, discovery.Address(n.server)) {
		seen := loopback // a Unix socket or a pipe
		if remote, err := netip.ParseAddrPort(conn.RemoteAddr().String()); err == nil {
			seen = min(zoneOf(remote.Addr()), loopback)
		}
		n.mu.Lock()
		defer n.mu.Unlock()
		if n.reach == 0 || seen < n.reach {
			n.reach = seen
		}
	}
	return conn, err
}

func (n *network) seenIn() zone {
	n.mu.Lock()
	defer n.mu.Unlock()
	return n.reach
}

// allows reports whether the server's word may lead to ip.
func (n *network) allows(ctx context.Context, ip netip.Addr) bool {
	if zoneOf(ip) == public {
		return true
	}
	if n.seenIn() == 0 && !n.proxied(n.server) { // a stored token is being renewed before the first request
		if conn, err := n.dialAndNote(ctx, "tcp", discovery.Address(n.server)); err == nil {
			conn.Close()
		}
	}
	return zoneOf(ip) <= n.seenIn()
}

// resolve returns a host's addresses, if all of them are allowed.
func (n *network) resolve(ctx context.Context, host string) ([]netip.Addr, error) {
	ip, err := netip.ParseAddr(host)
	ips := []netip.Addr{ip}
	if err != nil {
		if ips, err = n.resolver.LookupNetIP(ctx, "ip", host); err != nil {
			return nil, err
		}
	}
	for _, ip := range ips {
		if !n.allows(ctx, ip) {
			return nil, fmt.Errorf("%.200q is at %s: %w", host, ip.Unmap(), ErrPrivateAddress)
		}
	}
	return ips, nil
}

// checkForOthers checks a host that a proxy or a browser will dial. They may
// know names that this machine does not, and they read 0x7f.1 as an address.
func (n *network) checkForOthers(ctx context.Context, host string) error {
	name := strings.ToLower(strings.TrimSuffix(host, "."))
	last := name[strings.LastIndexByte(name, '.')+1:]
	if last == "localhost" {
		host = "127.0.0.1"
	}
	_, err := n.resolve(ctx, host)
	if errors.Is(err, ErrPrivateAddress) || last == "" || last[0] < 'a' || last[0] > 'z' {
		return err
	}
	return nil
}

// dialChecked connects to the very addresses that it checked.
func (n *network) dialChecked(ctx context.Context, kind, address string) (net.Conn, error) {
	host, port, err := net.SplitHostPort(address)
	if err != nil {
		return nil, err
	}
	ips, err := n.resolve(ctx, host)
	if err != nil {
		return nil, err
	}
	err = fmt.Errorf("%.200q has no address", host)
	for _, ip := range ips {
		ctx, cancel := context.WithTimeout(ctx, addressTimeout)
		var conn net.Conn
		conn, err = n.dial(ctx, kind, net.JoinHostPort(ip.Unmap().String(), port))
		cancel()
		if err == nil {
			return conn, nil
		}
	}
	return nil, err
}
