package serve

import (
	"cmp"
	"crypto/tls"
	"fmt"
	"net"
	"net/netip"
	"strings"
	"sync/atomic"

	"github.com/mayfly/mayfly/internal/config"
	"github.com/mayfly/mayfly/internal/host"
	"github.com/mayfly/mayfly/internal/port"
)

// ports are the sockets that are listened on.
type ports struct {
	public      net.Listener
	admin       net.Listener // nil if it is off
	secure      bool
	certificate atomic.Pointer[tls.Certificate]
}

func openPorts(s *settings) (_ *ports, err error) {
	p := &ports{secure: s.TLS.CertFile != ""}
	if err := p.loadCertificate(s.TLS); err != nil {
		return nil, UsageError{err}
	}
	// Another port would not do: clients would reach whatever holds this one.
	if p.public, err = port.Listen(s.Listen); err != nil {
		return nil, fmt.Errorf("%w; choose another address with --listen", err)
	}
	if s.Admin == adminOff || s.Admin == "" && host.Serverless() {
		return p, nil
	}
	if p.admin, err = net.Listen("tcp", cmp.Or(s.Admin, DefaultAdmin)); err != nil && s.Admin == "" {
		p.admin, err = net.Listen("tcp", "127.0.0.1:0") // the banner says which
	}
	if err != nil {
		p.close()
		return nil, fmt.Errorf("%w; choose another address with --admin, or give --admin off", err)
	}
	return p, nil
}

// loadCertificate reads the certificate that new connections get, if there is TLS.
func (p *ports) loadCertificate(files config.KeyPair) error {
	if !p.secure {
		return nil
	}
	certificate, err := tls.LoadX509KeyPair(files.CertFile, files.KeyFile)
	if err != nil {
		return fmt.Errorf("the TLS certificate %s and its key %s: %w", files.CertFile, files.KeyFile, err)
	}
	p.certificate.Store(&certificate)
	return nil
}

func (p *ports) close() {
	for _, l := range []net.Listener{p.public, p.admin} {
		if l != nil {
			_ = l.Close() // its server may have closed it
		}
	}
}

func (p *ports) address() netip.AddrPort {
	a := p.public.Addr().(*net.TCPAddr).AddrPort()
	return netip.AddrPortFrom(a.Addr().Unmap(), a.Port())
}

// origin returns where a client on this machine reaches the public port.
func (p *ports) origin() string {
	a := p.address()
	if a.Addr().IsUnspecified() {
		a = netip.AddrPortFrom(netip.AddrFrom4([4]byte{127, 0, 0, 1}), a.Port())
	}
	if p.secure {
		return "https://" + a.String()
	}
	return "http://" + a.String()
}

// endpoint returns the URL that clients use.
func (s *service) endpoint() string {
	base := strings.TrimSuffix(cmp.Or(s.settings.PublicURL, s.ports.origin()), "/")
	if strings.Count(base, "/") > 2 { // it has a path
		base = strings.TrimSuffix(base, endpointPath)
	}
	return base + endpointPath
}
