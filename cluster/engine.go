package cluster

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/url"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
)

const (
	// reconnectGrace is how long an operation waits for a lost connection,
	// which moves to another server at once if there is one.
	reconnectGrace = 2 * time.Second
	// dialGrace lets NATS and its replicas be started together.
	dialGrace = 3 * time.Second
)

var errDisconnected = errors.New("not connected to NATS")

// A connector makes the one connection, to the embedded server or to external ones.
type connector func(options ...nats.Option) (*nats.Conn, error)

// An engine is the connection to NATS, made on first use.
type engine struct {
	life    *lifetime
	log     *slog.Logger
	connect connector

	mu   sync.Mutex
	conn *nats.Conn
	js   jetstream.JetStream

	downSince atomic.Pointer[time.Time] // nil while connected
	backSince atomic.Pointer[time.Time] // nil until a lost connection is back
}

func newEngine(life *lifetime, log *slog.Logger) *engine { return &engine{life: life, log: log} }

// start connects, unless that is done. After it, conn and js do not change.
func (e *engine) start() error {
	e.mu.Lock()
	defer e.mu.Unlock()
	if e.life.ctx.Err() != nil {
		return ErrClosed
	}
	if e.conn != nil {
		return nil
	}
	conn, err := e.connect(
		nats.Name("mayfly"), nats.NoEcho(), nats.NoCallbacksAfterClientClose(),
		nats.MaxReconnects(-1), nats.IgnoreAuthErrorAbort(), nats.ReconnectBufSize(-1),
		nats.ReconnectWait(250*time.Millisecond),
		nats.PingInterval(2*time.Second), nats.MaxPingsOutstanding(3),
		nats.FlusherTimeout(5*time.Second), nats.ReconnectOnFlusherError(),
		nats.DisconnectErrHandler(func(_ *nats.Conn, err error) {
			if e.downSince.CompareAndSwap(nil, new(time.Now())) {
				e.log.Warn("lost the connection to NATS", "error", err)
			}
		}),
		nats.ReconnectHandler(func(conn *nats.Conn) {
			e.backSince.Store(new(time.Now()))
			e.downSince.Store(nil)
			e.log.Info("connected to NATS again", "server", conn.ConnectedAddr())
		}),
		nats.ErrorHandler(func(_ *nats.Conn, _ *nats.Subscription, err error) {
			e.log.Error("NATS reported an error", "error", err)
		}),
	)
	if err != nil {
		return err
	}
	if e.js, err = jetstream.New(conn); err != nil {
		conn.Close()
		return err
	}
	e.conn = conn
	return nil
}

// downFor returns for how long the connection has been lost, or 0.
func (e *engine) downFor() time.Duration {
	if since := e.downSince.Load(); since != nil {
		return max(time.Since(*since), 1)
	}
	return 0
}

// pieceSize returns how much data to put in one NATS message.
func (e *engine) pieceSize() int { return int(min(256<<10, e.conn.MaxPayload()/2)) }

func (e *engine) close() {
	e.mu.Lock()
	defer e.mu.Unlock()
	if e.conn != nil {
		e.conn.Close()
	}
}

// dial returns the connector for external servers.
func dial(ctx context.Context, opts Options) connector {
	return func(options ...nats.Option) (*nats.Conn, error) {
		if opts.CredentialsFile != "" {
			options = append(options, nats.UserCredentials(opts.CredentialsFile))
		}
		if opts.CAFile != "" {
			options = append(options, nats.RootCAs(opts.CAFile))
		}
		if opts.CertFile != "" || opts.KeyFile != "" {
			options = append(options, nats.ClientCert(opts.CertFile, opts.KeyFile))
		}
		hosts, err := hostsOf(opts.URL)
		if err != nil {
			return nil, err
		}
		for began := time.Now(); ; {
			conn, err := nats.Connect(opts.URL, options...)
			if err == nil {
				return conn, nil
			}
			_, network := errors.AsType[*net.OpError](err)
			absent := network || errors.Is(err, nats.ErrNoServers)
			if !absent || time.Since(began) > dialGrace || pause(ctx, 100*time.Millisecond) != nil {
				return nil, fmt.Errorf("connecting to NATS at %s: %w", hosts, err)
			}
		}
	}
}

// hostsOf names the servers in a list of URLs without their credentials.
func hostsOf(urls string) (string, error) {
	var hosts []string
	for field := range strings.SplitSeq(urls, ",") {
		if field = strings.TrimSpace(field); field == "" {
			continue
		}
		if !strings.Contains(field, "://") {
			field = "nats://" + field
		}
		u, err := url.Parse(field)
		if err != nil || u.Host == "" || strings.Contains(u.Path+u.RawQuery+u.Fragment, "@") {
			hosts = nil // the parser's error would quote the password
			break
		}
		hosts = append(hosts, u.Host)
	}
	if hosts == nil {
		return "", errors.New("the NATS URL is not of the form nats://[user:password@]host:port; percent-encode any special characters in a password")
	}
	return strings.Join(hosts, ", "), nil
}
