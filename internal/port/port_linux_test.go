package port_test

import (
	"errors"
	"net/http"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"

	"github.com/mayfly/mayfly/internal/port"
	"github.com/mayfly/mayfly/internal/testkit"
)

func TestEveryRequestIsEitherServedOrRefusedItsConnection(t *testing.T) {
	listener, err := port.Listen("127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	var served atomic.Int64
	server := &http.Server{Handler: http.HandlerFunc(func(http.ResponseWriter, *http.Request) { served.Add(1) })}
	p := port.Watch(server, listener)
	go func() { _ = server.Serve(listener) }()

	client := &http.Client{Transport: &http.Transport{DisableKeepAlives: true}, Timeout: testkit.Patience}
	var clients sync.WaitGroup
	for range 16 {
		clients.Go(func() {
			for {
				resp, err := client.Post("http://"+listener.Addr().String(), "text/plain", strings.NewReader("x"))
				if err != nil {
					if !errors.Is(err, syscall.ECONNREFUSED) {
						t.Error(err)
					}
					return
				}
				resp.Body.Close()
			}
		})
	}
	testkit.Eventually(t, "requests are served", func() bool { return served.Load() > 100 })
	if !p.Shutdown(t.Context()) {
		t.Error("requests were left running")
	}
	clients.Wait()
}
