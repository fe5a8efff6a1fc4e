package oauth_test

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"net/netip"
	"net/url"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/mayfly/mayfly/auth/oauth"
)

const (
	publicIP  = "203.0.113.7"
	privateIP = "10.0.0.7"
)

// An internet is a resolver and a dialler under which every address leads to
// one local listener. No connection goes anywhere else.
type internet struct {
	listener string

	sync.Mutex
	hosts   map[string][]string // each look-up takes the next answer, and the last one stays
	dialled []string
}

func (n *internet) LookupNetIP(_ context.Context, _, host string) (ips []netip.Addr, err error) {
	n.Lock()
	defer n.Unlock()
	answers := n.hosts[host]
	if len(answers) == 0 {
		return nil, errors.New("no such host")
	}
	n.hosts[host] = answers[min(1, len(answers)-1):]
	for ip := range strings.FieldsSeq(answers[0]) {
		ips = append(ips, netip.MustParseAddr(ip))
	}
	return ips, nil
}

type connAt struct {
	net.Conn
	ip netip.Addr
}

func (c connAt) RemoteAddr() net.Addr { return net.TCPAddrFromAddrPort(netip.AddrPortFrom(c.ip, 443)) }

func (n *internet) dial(ctx context.Context, _, address string) (net.Conn, error) {
	host, _, _ := net.SplitHostPort(address)
	ip, err := netip.ParseAddr(host)
	if err != nil {
		ips, err := n.LookupNetIP(ctx, "ip", host)
		if err != nil {
			return nil, err
		}
		ip = ips[0]
	}
	n.Lock()
	defer n.Unlock()
	n.dialled = append(n.dialled, ip.String())
	conn, err := net.Dial("tcp", n.listener)
	return connAt{conn, ip}, err
}

// online puts a world at https://mcp.test and https://login.test, both public.
func online(t *testing.T) (*world, *internet, oauth.Options) {
	w := newWorld(t)
	secure := httptest.NewTLSServer(w)
	t.Cleanup(secure.Close)
	w.place("https://mcp.test", "https://login.test")
	n := &internet{listener: secure.Listener.Addr().String(), hosts: map[string][]string{"mcp.test": {publicIP}, "login.test": {publicIP}}}
	o := service()
	trust := secure.Client().Transport.(*http.Transport).TLSClientConfig.RootCAs
	o.Base, o.Resolver = &http.Transport{DialContext: n.dial, TLSClientConfig: &tls.Config{RootCAs: trust, ServerName: "example.com"}}, n
	return w, n, o
}

func TestPublicServerCannotSteerToAPrivateAddress(t *testing.T) {
	for name, steer := range map[string]func(w *world, n *internet, o *oauth.Options){
		"resource metadata": func(w *world, _ *internet, _ *oauth.Options) {
			w.bend["/mcp"] = func(rw http.ResponseWriter, _ *http.Request) {
				rw.Header().Set("WWW-Authenticate", `Bearer resource_metadata="https://inside.test/"`)
				rw.WriteHeader(http.StatusUnauthorized)
			}
		},
		"issuer": func(w *world, _ *internet, _ *oauth.Options) { w.place("https://mcp.test", "https://inside.test") },
		"token endpoint": func(w *world, _ *internet, _ *oauth.Options) {
			w.metadata["token_endpoint"] = "https://inside.test/token"
		},
		"an address":     func(w *world, _ *internet, _ *oauth.Options) { w.metadata["token_endpoint"] = "http://127.0.0.1/token" },
		"mapped address": func(_ *world, n *internet, _ *oauth.Options) { n.hosts["login.test"] = []string{"::ffff:" + privateIP} },
		"one of several": func(_ *world, n *internet, _ *oauth.Options) {
			n.hosts["login.test"] = []string{publicIP + " " + privateIP}
		},
		"issuer rebinds": func(_ *world, n *internet, _ *oauth.Options) { n.hosts["login.test"] = []string{publicIP, privateIP} },
		"server poses as private": func(w *world, n *internet, _ *oauth.Options) {
			n.hosts["mcp.test"] = []string{publicIP, privateIP}
			w.metadata["token_endpoint"] = "https://inside.test/token"
		},
		"registration": func(w *world, _ *internet, o *oauth.Options) {
			w.metadata["registration_endpoint"] = "https://inside.test/register"
			o.ClientID, o.ClientSecret, o.Grant = "", "", oauth.AuthorizationCode{Open: noBrowser}
		},
		"browser": func(w *world, _ *internet, o *oauth.Options) {
			w.metadata["authorization_endpoint"], o.Grant = "https://inside.test/", oauth.AuthorizationCode{Open: noBrowser}
		},
		"through a proxy": func(_ *world, n *internet, o *oauth.Options) {
			n.hosts["login.test"] = []string{privateIP}
			o.Base.Proxy = func(r *http.Request) (*url.URL, error) {
				if r.URL.Host == "mcp.test" {
					return nil, nil
				}
				return url.Parse("http://10.0.0.8")
			}
		},
	} {
		t.Run(name, func(t *testing.T) {
			w, n, o := online(t)
			n.hosts["inside.test"] = []string{privateIP}
			steer(w, n, &o)
			err := post(t.Context(), w.transport(o), w.url, "read")
			if !errors.Is(err, oauth.ErrPrivateAddress) || slices.ContainsFunc(n.dialled, func(ip string) bool { return ip != publicIP }) {
				t.Errorf("%v; dialled %v", err, n.dialled)
			}
		})
	}
}

func noBrowser(context.Context, string) error { return errors.New("the browser was opened") }

func TestIssuerMayBeAsPrivateAsItsServerOrBeNamed(t *testing.T) {
	for _, c := range []struct {
		server, issuer string
		named, allowed bool
	}{
		{publicIP, publicIP, false, true},
		{privateIP, publicIP, false, true},
		{privateIP, "192.168.0.1", false, true},
		{publicIP, privateIP, true, true},
		{publicIP, "100.64.0.1", false, false},
		{publicIP, "64:ff9b::a00:7", false, false},
		{publicIP, "fd12::1", false, false},
		{privateIP, "::1", false, false},
		{"127.0.0.1", "169.254.7.7", false, false},
		{"127.0.0.1", "0.0.0.0", false, false},
	} {
		w, n, o := online(t)
		if n.hosts["mcp.test"], n.hosts["login.test"] = []string{c.server}, []string{c.issuer}; c.named {
			o.Issuer = "https://login.test"
		}
		if err := post(t.Context(), w.transport(o), w.url, "read"); c.allowed && err != nil || !c.allowed && !errors.Is(err, oauth.ErrPrivateAddress) {
			t.Errorf("%+v: %v", c, err)
		}
	}
}

func TestSecretIsNotSentWithoutTLS(t *testing.T) {
	w, _, o := online(t)
	w.metadata["token_endpoint"] = "http://login.test/token"
	w.fails(w.transport(o), "read", "must use https")
}

func TestCredentialsFollowNoRedirectToAnotherOrigin(t *testing.T) {
	elsewhere := httptest.NewServer(http.HandlerFunc(func(rw http.ResponseWriter, r *http.Request) {
		if body, _ := io.ReadAll(r.Body); strings.Contains(fmt.Sprint(r.Header, string(body)), "planted") || r.Header.Get("Authorization") != "" {
			t.Errorf("another origin got %v %s", r.Header, body)
		}
		rw.WriteHeader(http.StatusUnauthorized)
	}))
	defer elsewhere.Close()
	redirect := http.RedirectHandler(elsewhere.URL, http.StatusTemporaryRedirect).ServeHTTP

	w := newWorld(t)
	tr := w.transport(service())
	w.works(tr, "read")
	w.bend["/mcp"] = redirect
	w.fails(tr, "read", "another origin")
	resp, err := (&http.Client{Transport: tr}).Get(w.url) // a client that does follow
	if err != nil || resp.StatusCode != http.StatusUnauthorized {
		t.Fatal(resp, err)
	}
	resp.Body.Close()

	w = newWorld(t)
	w.metadata["token_endpoint_auth_methods_supported"], w.bend["/token"] = []string{"client_secret_post"}, redirect
	w.fails(w.transport(service()), "read", "another origin")
}

func TestRequestsOwnAuthorizationIsLeftAlone(t *testing.T) {
	w := newWorld(t)
	w.login()
	req, _ := http.NewRequestWithContext(t.Context(), http.MethodPost, w.url, strings.NewReader("read"))
	req.Header.Set("Authorization", "Bearer wrong")
	resp, err := w.transport(oauth.Options{}).RoundTrip(req)
	if err != nil || resp.StatusCode != http.StatusUnauthorized {
		t.Fatal(resp, err)
	}
	resp.Body.Close()
}

func TestHeldTokenCostsFewAllocations(t *testing.T) {
	w := newWorld(t)
	w.login()
	// A proxy function that fails ends a request without any I/O.
	stop := errors.New("sent")
	base := &http.Transport{Proxy: func(*http.Request) (*url.URL, error) { return nil, stop }}
	req, _ := http.NewRequestWithContext(t.Context(), http.MethodPost, w.url, nil)
	req.Header.Set("Content-Type", "application/json")
	allocations := func(rt http.RoundTripper) float64 {
		return testing.AllocsPerRun(200, func() {
			if _, err := rt.RoundTrip(req); !errors.Is(err, stop) {
				t.Fatal(err)
			}
		})
	}
	if extra := allocations(w.transport(oauth.Options{Base: base})) - allocations(base); extra > 3 {
		t.Errorf("%v allocations more than a plain request", extra)
	}
}

// A plain Transport offers HTTP/2 in its TLS settings, and a copy with another dialler must still speak it.
func TestAPlainBaseReachesAServerThatSpeaksHTTP2(t *testing.T) {
	site := httptest.NewUnstartedServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) {}))
	site.EnableHTTP2 = true
	site.StartTLS()
	defer site.Close()
	base := &http.Transport{}
	base.CloseIdleConnections() // makes those settings
	base.TLSClientConfig.RootCAs = site.Client().Transport.(*http.Transport).TLSClientConfig.RootCAs
	transport, err := oauth.New(site.URL, &oauth.Options{Base: base})
	if err != nil {
		t.Fatal(err)
	}
	defer transport.CloseIdleConnections()
	resp, err := transport.Client().Get(site.URL)
	if err != nil {
		t.Fatal(err)
	}
	defer resp.Body.Close()
	if resp.ProtoMajor != 2 {
		t.Errorf("spoke %s", resp.Proto)
	}
}

func TestNoTokenTravelsInTheClearBeyondLoopback(t *testing.T) {
	w := newWorld(t)
	w.place("http://mcp.test", w.issuer.URL)
	base := &http.Transport{DialContext: func(ctx context.Context, kind, address string) (net.Conn, error) {
		if address != w.issuer.Listener.Addr().String() {
			address = w.server.Listener.Addr().String()
		}
		return new(net.Dialer).DialContext(ctx, kind, address)
	}}
	o := service()
	o.Base, o.Issuer = base, w.issuer.URL
	w.fails(w.transport(o), "read", "must use https")
	if err := w.transport(oauth.Options{Grant: interactive, Base: base}).Login(t.Context()); !strings.Contains(fmt.Sprint(err), "must use https") {
		t.Errorf("signing in: %v", err)
	}
	w.expectHits(map[string]int{"/token": 0, "/authorize": 0})

	w.change(func() { // a server that asks for no token is still reached
		w.bend["/mcp"] = func(rw http.ResponseWriter, _ *http.Request) { _, _ = io.WriteString(rw, "read") }
	})
	w.works(w.transport(o), "read")
}
