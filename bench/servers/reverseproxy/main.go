// Command reverseproxy is httputil.ReverseProxy with pooled connections and buffers.
package main

import (
	"flag"
	"log"
	"net/http"
	"net/http/httputil"
	"net/url"
	"sync"

	"github.com/mayfly/mayfly/bench/internal/load"
)

type buffer = [32 << 10]byte

type bufferPool struct{ pool sync.Pool }

func (p *bufferPool) Get() []byte  { return p.pool.Get().(*buffer)[:] }
func (p *bufferPool) Put(b []byte) { p.pool.Put((*buffer)(b)) }

func main() {
	listen := flag.String("listen", "", "the `address` to serve")
	upstream := flag.String("upstream", "", "the `address` to pass requests to")
	flag.Parse()
	target := &url.URL{Scheme: "http", Host: *upstream}
	log.Fatal(http.ListenAndServe(*listen, &httputil.ReverseProxy{
		Rewrite:    func(r *httputil.ProxyRequest) { r.SetURL(target) },
		Transport:  load.PooledTransport(),
		BufferPool: &bufferPool{sync.Pool{New: func() any { return new(buffer) }}},
	}))
}
