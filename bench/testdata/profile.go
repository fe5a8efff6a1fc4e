// With -profile, the harness lays this file over each of Mayfly's main packages.
// SIGUSR1 starts a CPU profile, and SIGUSR2 ends it and writes it to $BENCH_PROFILE.

package main

import (
	"bytes"
	"log"
	"os"
	"os/signal"
	"runtime/pprof"
	"syscall"
)

func init() {
	path := os.Getenv("BENCH_PROFILE")
	if path == "" {
		return
	}
	signals := make(chan os.Signal, 2)
	signal.Notify(signals, syscall.SIGUSR1, syscall.SIGUSR2)
	go func() {
		var profile bytes.Buffer
		<-signals
		if err := pprof.StartCPUProfile(&profile); err != nil {
			log.Fatal(err)
		}
		<-signals
		pprof.StopCPUProfile()
		if err := os.WriteFile(path, profile.Bytes(), 0o644); err != nil {
			log.Fatal(err)
		}
		os.Exit(0)
	}()
}
