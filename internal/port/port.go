// Package port closes a listening port without losing a request. No client or
// proxy may repeat a POST, and [http.Server.Shutdown] alone drops those that
// wait to be accepted, are not yet read, or are on their way to an idle connection.
package port

import (
	"context"
	"crypto/tls"
	"errors"
	"net"
	"net/http"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/mayfly/mayfly/internal/wire"
)

const (
	// acceptWait is for the handshakes under way to finish and be accepted.
	acceptWait = 100 * time.Millisecond
	// quietWait is how long the connections must bring no request to count as unused.
	quietWait = 500 * time.Millisecond
	pollEvery = 10 * time.Millisecond
)

// A Port is a server, its listener and the connections that it has accepted.
type Port struct {
	server   *http.Server
	listener net.Listener
	open     atomic.Int64
	requests atomic.Int64
	closing  atomic.Bool
}

// Listen opens a TCP port that [Port.Shutdown] can close cleanly.
func Listen(addr string) (net.Listener, error) {
	var config net.ListenConfig
	config.SetMultipathTCP(false) // such a socket takes no minimum TTL
	return config.Listen(context.Background(), "tcp", addr)
}

// Watch follows the connections of a server that is about to serve listener.
func Watch(server *http.Server, listener net.Listener) *Port {
	p := &Port{server: server, listener: listener}
	server.ConnState = func(conn net.Conn, state http.ConnState) {
		switch state {
		case http.StateNew:
			if p.open.Add(1); p.closing.Load() {
				undeafen(conn)
			}
		case http.StateActive:
			p.requests.Add(1)
		case http.StateClosed, http.StateHijacked:
			p.open.Add(-1)
		}
	}
	return p
}

// undeafen takes from a connection what it has inherited from a closing listener.
func undeafen(conn net.Conn) {
	if secure, ok := conn.(*tls.Conn); ok {
		conn = secure.NetConn()
	}
	if socket, ok := conn.(syscall.Conn); ok {
		setDeaf(socket, false)
	}
}

// Linger keeps the port open while it has connections, for d at most.
func (p *Port) Linger(ctx context.Context, d time.Duration) {
	ctx, cancel := context.WithTimeout(ctx, d)
	defer cancel()
	for p.open.Load() > 0 && wire.Pause(ctx, pollEvery) {
	}
}

// Shutdown refuses new connections, waits until the others have stopped bringing
// requests, and shuts the server down. It reports whether every request finished
// before ctx ended. Replies must say "Connection: close" by now.
func (p *Port) Shutdown(ctx context.Context) (finished bool) {
	// Closing a listener resets the connections in its queue, so let that empty. A client
	// that is ignored meanwhile tries again in a second, and is refused before it has sent anything.
	p.closing.Store(true)
	if socket, ok := p.listener.(syscall.Conn); ok && setDeaf(socket, true) {
		wire.Pause(ctx, acceptWait)
	}
	_ = p.listener.Close() // its server may have closed it
	for seen := int64(-1); seen != p.requests.Load() && ctx.Err() == nil; {
		seen = p.requests.Load()
		p.Linger(ctx, quietWait)
	}
	// A server that has not yet noticed closes the listener again, and reports that once all is done.
	err := p.server.Shutdown(ctx)
	return err == nil || errors.Is(err, net.ErrClosed)
}
