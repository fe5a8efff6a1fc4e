// Command basket keeps shopping baskets, which outlive the process and any one replica.
//
//	basket [-listen ADDR] [-state DIR | -cluster NATS_URL]
//
// Replicas share -cluster and MAYFLY_KEYS.
package main

import (
	"context"
	"flag"
	"log"
	"os"
	"os/signal"
	"syscall"

	"github.com/mayfly/mayfly/cluster"
	"github.com/mayfly/mayfly/server"
	"github.com/mayfly/mayfly/transport"
)

func main() {
	listen := flag.String("listen", "", "serve HTTP at this `address` instead of stdio")
	dir := flag.String("state", "basket-state", "keep the baskets in this `folder`")
	url := flag.String("cluster", "", "keep the baskets in the NATS servers at this `URL` instead")
	flag.Parse()
	if err := run(*listen, *dir, *url); err != nil {
		log.Fatal(err)
	}
}

func run(listen, dir, url string) error {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()

	node, err := cluster.Open(ctx, cluster.Options{URL: url, Dir: dir})
	if err != nil {
		return err
	}
	defer node.Close()
	s := server.New("basket", "1.0.0", &server.Options{Keys: node.Keys(), Store: node.Store(), Bus: node.Bus()})
	addBaskets(s, node.Store())

	if listen != "" {
		return transport.ListenAndServe(ctx, listen, s, &transport.HTTPOptions{Keys: node.Keys(), Bus: node.Bus()})
	}
	return transport.ServeStdio(ctx, s, nil)
}
