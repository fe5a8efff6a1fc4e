package serve

import (
	"cmp"
	"fmt"
	"net/http"
	"net/netip"
	"net/url"
	"slices"
	"strconv"
	"strings"

	"github.com/mayfly/mayfly/internal/config"
)

// checkNotSelf refuses a server whose URL is plainly this gateway's own.
func (s *service) checkNotSelf(server *config.Server) error {
	u, err := url.Parse(server.URL)
	if err != nil || server.URL == "" {
		return nil // the gateway says what is wrong with it
	}
	public := strings.ToLower(strings.TrimSuffix(server.URL, "/") + "/")
	if s.ports.isOwn(u) || s.settings.PublicURL != "" && strings.HasPrefix(public, strings.ToLower(s.endpoint())+"/") {
		return fmt.Errorf("server %q is this very gateway, so every request to it would come back without end; "+
			"correct its URL, or listen elsewhere with --listen", server.Name)
	}
	return nil
}

func (p *ports) isOwn(u *url.URL) bool {
	own := p.address()
	if cmp.Or(u.Port(), map[string]string{"http": "80", "https": "443"}[u.Scheme]) != strconv.Itoa(int(own.Port())) {
		return false
	}
	ip, err := netip.ParseAddr(strings.Replace(strings.ToLower(u.Hostname()), "localhost", "127.0.0.1", 1))
	return err == nil && (ip == own.Addr() || ip.IsUnspecified() || ip.IsLoopback() && own.Addr().IsUnspecified())
}

// A request to an upstream says, in this header, which deployment dialled which
// URL. That shows a loop through a proxy or another name for this machine.
const viaHeader = "Via"

func via(deployment, upstreamURL string) string {
	return "1.1 mayfly-" + digest(deployment, upstreamURL)
}

// cameBack reports whether a request is one that this deployment sent.
func cameBack(header http.Header, sent []string) bool {
	for _, hops := range header[viaHeader] {
		if slices.ContainsFunc(sent, func(hop string) bool { return strings.Contains(hops, hop) }) {
			return true
		}
	}
	return false
}
