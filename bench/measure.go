package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log"
	"os"
	"regexp"
	"slices"
	"time"

	"github.com/mayfly/mayfly/bench/internal/load"
)

// A driver starts a rig and returns the way to measure it.
type driver func(context.Context, *rig) (round, error)

// A round measures for about d.
type round func(d time.Duration) (sample, error)

// A metric is one column of a table.
type metric int

const (
	cpuEach metric = iota
	throughput
	latencyP50
	latencyP99
	wallTime
	memoryEach
	reachTime
	peakMemory
	coreBusy
	spread
	metrics // how many there are
)

// A sample has times in seconds and sizes in bytes.
type sample map[metric]float64

func median(samples []sample) sample {
	middle := sample{}
	for m := range metrics {
		var values []float64
		for _, s := range samples {
			if value, ok := s[m]; ok {
				values = append(values, value)
			}
		}
		if n := len(values); n > 0 {
			slices.Sort(values)
			middle[m] = (values[(n-1)/2] + values[n/2]) / 2
		}
	}
	return middle
}

// summary is the median of the rounds, with how far apart they were.
func summary(rounds []sample) sample {
	s := median(rounds)
	m := ranking(s)
	if len(rounds) > 1 && s[m] > 0 {
		order := func(a, b sample) int { return cmp.Compare(a[m], b[m]) }
		s[spread] = (slices.MaxFunc(rounds, order)[m] - slices.MinFunc(rounds, order)[m]) / s[m]
	}
	return s
}

// An outcome is a workload's figures.
type outcome struct {
	workload
	rows []row
}

type row struct {
	contender
	sample sample
	err    error
}

func (o outcome) failures() (n int) {
	for _, r := range o.rows {
		if r.err != nil && !errors.Is(r.err, errSkipped) {
			n++
		}
	}
	return n
}

// A runner takes one contender through a workload, until something fails.
type runner struct {
	rig     *rig
	round   round
	samples []sample
	err     error
}

// compare starts and warms a workload's contenders, and then lets them take turns.
func compare(ctx context.Context, l *lab, w workload, o *options) outcome {
	d := o.time
	if !w.main {
		d /= 2
	}
	runners := make([]runner, len(w.contenders))
	for i, c := range w.contenders {
		runners[i].prepare(ctx, l, w, c, d)
	}
	for range o.rounds {
		for i := range runners {
			runners[i].run(d)
		}
	}
	out := outcome{workload: w}
	for i, r := range runners {
		out.rows = append(out.rows, row{w.contenders[i], summary(r.samples), r.err})
		if r.err != nil && !errors.Is(r.err, errSkipped) && ctx.Err() == nil {
			log.Printf("%s, %s: %v\n%s", w.name, r.rig.name, r.err, r.rig.logTail())
		}
		if r.err == nil {
			r.rig.saveProfiles()
		}
		r.rig.stop()
		os.RemoveAll(r.rig.dir)
	}
	return out
}

func (r *runner) prepare(ctx context.Context, l *lab, w workload, c contender, d time.Duration) {
	c.call = cmp.Or(c.call, w.call)
	label := regexp.MustCompile(`\W+`).ReplaceAllString(w.name+" "+c.name, "-")
	r.rig = newRig(l, c, label, cmp.Or(w.inFlight, 32))
	drive := w.driver
	if drive == nil {
		drive = overHTTP
	}
	if r.round, r.err = drive(ctx, r.rig); r.err != nil || r.rig.cold {
		return
	}
	warmUp := d / 2
	if c.jit {
		warmUp = 10 * d
	}
	if _, r.err = r.round(warmUp); r.err == nil {
		r.rig.startProfiles()
	}
}

func (r *runner) run(d time.Duration) {
	if r.err != nil {
		return
	}
	var s sample
	if s, r.err = r.round(d); r.err == nil {
		r.samples = append(r.samples, s)
	}
}

// underLoad returns the round that keeps op in flight. Each op counts as so many operations.
func (r *rig) underLoad(ctx context.Context, counts int, op func(worker int) error) round {
	return func(d time.Duration) (sample, error) {
		return r.account(func() (load.Timing, error) {
			t, err := load.Run(ctx, r.inFlight, d, op)
			t.Count *= counts
			return t, err
		})
	}
}

// account charges what the processes on the tested core use during work to its operations.
func (r *rig) account(work func() (load.Timing, error)) (sample, error) {
	var tested []*process
	var before []float64
	for i, p := range r.running {
		if !r.programs[i].beside {
			cpu, err := p.cpu()
			if err != nil {
				return nil, err
			}
			tested, before = append(tested, p), append(before, cpu)
		}
	}
	t, err := work()
	if err != nil {
		return nil, err
	}
	var used []float64
	var cpu, peak float64
	for i, p := range tested {
		after, cpuErr := p.cpu()
		memory, memoryErr := p.memory("VmHWM")
		if err := errors.Join(cpuErr, memoryErr); err != nil {
			return nil, err
		}
		used, cpu, peak = append(used, after-before[i]), cpu+after-before[i], peak+memory
	}
	// This is how a call that should be forwarded, and is not, shows.
	if least := slices.Min(used); least < cpu/50 {
		return nil, fmt.Errorf("%s took no part in the calls", tested[slices.Index(used, least)].cmd.Args[3:])
	}
	return sample{
		cpuEach: cpu / float64(t.Count), throughput: float64(t.Count) / t.Elapsed.Seconds(),
		latencyP50: t.P50.Seconds(), latencyP99: t.P99.Seconds(), peakMemory: peak, coreBusy: cpu / t.Elapsed.Seconds(),
	}, nil
}
