package serve

import (
	"cmp"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"strconv"
	"strings"
	"time"

	"github.com/mayfly/mayfly/internal/config"
	"github.com/mayfly/mayfly/internal/host"
	"github.com/mayfly/mayfly/transport"
)

// The addresses that are used unless something says otherwise.
const (
	DefaultListen = "127.0.0.1:7728"
	DefaultAdmin  = "127.0.0.1:7729"
)

const (
	adminOff               = "off"
	defaultShutdownTimeout = 25 * time.Second // Kubernetes kills at 30
)

// Flags are the settings that a command line gives. Each beats its MAYFLY_*
// variable, which beats the file. A zero field was not given.
type Flags struct {
	Listen, Admin, State, Cluster string
	NoAuth                        *bool
	PublicURL                     string
	AllowedHosts, AllowedOrigins  []string
	TLS                           config.KeyPair
}

// settings are the file's, with flags, variables and defaults applied. Admin
// and State stay empty unless they were given, since their defaults give way.
type settings struct {
	config.Settings
	// note is something about them that the operator may not expect.
	note string
}

func resolve(flags Flags, getenv func(string) string, file config.Settings, stdio bool) (settings, error) {
	s := settings{Settings: file}
	s.State = cmp.Or(flags.State, getenv("MAYFLY_STATE"), file.State)
	s.ShutdownTimeout = cmp.Or(file.ShutdownTimeout, defaultShutdownTimeout)
	if stdio { // the same file may serve a network too
		s.Settings = config.Settings{
			State: s.State, ShutdownTimeout: s.ShutdownTimeout,
			LogArguments: file.LogArguments, CacheSize: file.CacheSize, Limits: file.Limits,
		}
		return s, nil
	}
	s.Listen = cmp.Or(flags.Listen, getenv("MAYFLY_LISTEN"), file.Listen)
	s.Admin = cmp.Or(flags.Admin, getenv("MAYFLY_ADMIN"), file.Admin)
	s.Cluster.URL = cmp.Or(flags.Cluster, getenv("MAYFLY_CLUSTER"), file.Cluster.URL)
	s.PublicURL = cmp.Or(flags.PublicURL, getenv("MAYFLY_PUBLIC_URL"), file.PublicURL)
	s.AllowedHosts = firstList(flags.AllowedHosts, getenv("MAYFLY_ALLOWED_HOSTS"), file.AllowedHosts)
	s.AllowedOrigins = firstList(flags.AllowedOrigins, getenv("MAYFLY_ALLOWED_ORIGINS"), file.AllowedOrigins)
	s.TLS.CertFile = cmp.Or(flags.TLS.CertFile, getenv("MAYFLY_TLS_CERT"), file.TLS.CertFile)
	s.TLS.KeyFile = cmp.Or(flags.TLS.KeyFile, getenv("MAYFLY_TLS_KEY"), file.TLS.KeyFile)
	if text := getenv("MAYFLY_NO_AUTH"); flags.NoAuth != nil {
		s.NoAuth = *flags.NoAuth
	} else if text != "" {
		var err error
		if s.NoAuth, err = strconv.ParseBool(text); err != nil {
			return s, fmt.Errorf("MAYFLY_NO_AUTH is %.40q; it must be true or false", text)
		}
	}
	if s.Listen == "" {
		if err := s.listenOnPort(getenv("PORT")); err != nil {
			return s, err
		}
	}
	return s, s.check()
}

func firstList(flag []string, variable string, file []string) []string {
	switch {
	case len(flag) > 0:
		return flag
	case variable != "":
		return strings.Fields(strings.ReplaceAll(variable, ",", " "))
	}
	return file
}

// listenOnPort follows the variable PORT. A container's platform means every
// interface by it, but a developer's shell may have it for other reasons.
func (s *settings) listenOnPort(port string) error {
	switch _, err := strconv.ParseUint(port, 10, 16); {
	case port == "":
		s.Listen = DefaultListen
	case err != nil:
		return fmt.Errorf("the variable PORT is %.40q; it must be a port number", port)
	case s.Auth != nil || s.NoAuth || host.Serverless():
		s.Listen = ":" + port
	default:
		s.Listen = "127.0.0.1:" + port
		s.note = "PORT is open to this machine only, since there is no authentication; --no-auth opens it to all."
	}
	return nil
}

func (s *settings) check() error {
	listenHost, err := splitAddress("listen", s.Listen, DefaultListen)
	if err != nil {
		return err
	}
	if s.Admin != "" && s.Admin != adminOff {
		if _, err := splitAddress("admin", s.Admin, DefaultAdmin); err != nil {
			return fmt.Errorf("%w, or %q", err, adminOff)
		}
	}
	switch {
	case s.NoAuth && s.Auth != nil:
		return errors.New(`the config has "auth", but --no-auth or MAYFLY_NO_AUTH is set; keep one`)
	case s.Auth == nil && !s.NoAuth && !isLoopback(listenHost):
		return fmt.Errorf("on %s anyone who can reach this machine could call every tool; "+
			`add "auth" to a config file, or give --no-auth if something in front of Mayfly authenticates`, s.Listen)
	case (s.TLS.CertFile == "") != (s.TLS.KeyFile == ""):
		return errors.New("TLS needs both --tls-cert and --tls-key")
	}
	return nil
}

func splitAddress(setting, address, example string) (host string, err error) {
	host, port, _ := net.SplitHostPort(address)
	if _, err := strconv.ParseUint(port, 10, 16); err != nil {
		return "", fmt.Errorf("the %s address is %.80q; it must be a host and a port, such as %s", setting, address, example)
	}
	return host, nil
}

func isLoopback(name string) bool {
	ip, err := netip.ParseAddr(name)
	return strings.EqualFold(name, "localhost") || err == nil && ip.IsLoopback()
}

func (s *settings) transportLimits() transport.Limits {
	l := s.Limits
	return transport.Limits{
		MessageSize: l.MessageSize, Nesting: l.Nesting, HeaderSize: int(l.HeaderSize), ReadTimeout: l.ReadTimeout,
		CallsInFlight: l.CallsInFlight, Listeners: l.Listeners, BufferedSize: l.BufferedSize,
	}
}
