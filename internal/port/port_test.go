package port_test

import (
	"net"
	"net/http"
	"testing"

	"github.com/mayfly/mayfly/internal/port"
)

// A lateListener tells its server that it is closed only once the server is shutting down.
type lateListener struct {
	net.Listener
	accepting, shuttingDown chan struct{}
}

func (l lateListener) Accept() (net.Conn, error) {
	close(l.accepting)
	<-l.shuttingDown
	return l.Listener.Accept()
}

func TestAShutdownIsCleanThoughTheServerHasNotSeenItsListenerClose(t *testing.T) {
	socket, err := port.Listen("127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	listener, server := lateListener{socket, make(chan struct{}), make(chan struct{})}, new(http.Server)
	server.RegisterOnShutdown(func() { close(listener.shuttingDown) })
	p := port.Watch(server, listener)
	go func() { _ = server.Serve(listener) }()
	<-listener.accepting
	if !p.Shutdown(t.Context()) {
		t.Error("a server without requests is said to have left some running")
	}
}
