// Command bench compares Mayfly with its peers, and prints Markdown tables:
//
//	cd bench && go run .
//
// It runs on Linux only, and needs two cores, taskset and an otherwise idle
// machine. The peers that are not Go modules need nginx, Node 22 and `npm ci`
// in interop/; one that is missing is reported as skipped.
//
// Each contender is started afresh for each workload, on loopback, pinned to
// one core. The driver keeps 32 requests in flight from the other core, where
// upstreams run too, and checks the content of every reply. After a warm-up the
// contenders take turns, and each figure is the median of the rounds. CPU is
// user and system time, from the kernel's clock for the process, so it leaves
// out children. Memory is the peak resident set.
//
// The flags are:
//
//	-run REGEXP    the workloads to run; -list prints their names
//	-only REGEXP   the contenders to run
//	-time D        the length of a round; halved outside the main workloads
//	-rounds N      how many rounds
//	-listeners N   how many idle listeners
//	-profile DIR   write a CPU profile of each of Mayfly's programs under load,
//	               the gateway too; use it with -rounds 1 and a longer -time
//
// A default run takes about seven minutes, besides the first builds.
// The exit status is 1 if a contender failed. A missed target is only reported.
//
// What is measured is data, in workloads.go and contenders.go; calls.go has the
// requests and what their replies must hold.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"log"
	"os"
	"os/signal"
	"regexp"
	"syscall"
	"time"
)

type options struct {
	run, only regexp.Regexp
	time      time.Duration
	rounds    int
	listeners int
	profile   string
	list      bool
}

func main() {
	log.SetFlags(0)
	var o options
	flag.TextVar(&o.run, "run", regexp.MustCompile(""), "run the workloads that match this `regexp`")
	flag.TextVar(&o.only, "only", regexp.MustCompile(""), "run the contenders that match this `regexp`")
	flag.DurationVar(&o.time, "time", 400*time.Millisecond, "the length of a round")
	flag.IntVar(&o.rounds, "rounds", 7, "how many rounds each contender runs")
	flag.IntVar(&o.listeners, "listeners", 10_000, "how many idle listeners to open")
	flag.StringVar(&o.profile, "profile", "", "write CPU profiles of Mayfly's programs to this `folder`")
	flag.BoolVar(&o.list, "list", false, "print the workloads and their contenders")
	flag.Parse()
	if flag.NArg() > 0 || o.time <= 0 || o.rounds < 1 || o.listeners < 1 {
		log.Print("bench takes only flags, and -time, -rounds and -listeners must be positive")
		os.Exit(2)
	}
	if err := run(&o); err != nil {
		log.Fatal(err)
	}
}

func run(o *options) error {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM, syscall.SIGHUP)
	defer stop()
	t, err := readTexts()
	if err != nil {
		return err
	}
	chosen := choose(workloads(t, o.listeners), o)
	if len(chosen) == 0 {
		return errors.New("nothing matches -run and -only; -list prints the names")
	}
	if o.list {
		printList(os.Stdout, chosen)
		return nil
	}
	l, err := newLab(o.profile)
	if err != nil {
		return err
	}
	defer l.close()
	if err := l.pinDriver(); err != nil {
		return err
	}

	printHeader(os.Stdout, l, o)
	var outcomes []outcome
	failures := 0
	for _, w := range chosen {
		out := compare(ctx, l, w, o)
		if ctx.Err() != nil {
			return errors.New("interrupted")
		}
		printOutcome(os.Stdout, out)
		outcomes, failures = append(outcomes, out), failures+out.failures()
	}
	printTargets(os.Stdout, outcomes)
	if failures > 0 {
		return fmt.Errorf("contenders that failed: %d", failures)
	}
	return nil
}

func choose(all []workload, o *options) (chosen []workload) {
	for _, w := range all {
		var contenders []contender
		for _, c := range w.contenders {
			if o.only.MatchString(c.name) {
				contenders = append(contenders, c)
			}
		}
		if w.contenders = contenders; len(contenders) > 0 && o.run.MatchString(w.name) {
			chosen = append(chosen, w)
		}
	}
	return chosen
}
