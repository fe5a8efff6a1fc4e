package main

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"strings"
	"time"

	"github.com/mayfly/mayfly/bench/internal/load"
)

// asClient has the contender's last process, a client, make the calls and check their replies.
func asClient(ctx context.Context, r *rig) (round, error) {
	if err := r.start(ctx); err != nil {
		return nil, err
	}
	client := r.front()
	timings := json.NewDecoder(client.stdout)
	return func(d time.Duration) (sample, error) {
		return r.account(func() (t load.Timing, err error) {
			if err := client.setDeadline(time.Now().Add(d + patience)); err != nil {
				return t, err
			}
			if err := json.NewEncoder(client.stdin).Encode(load.Round{Workers: r.inFlight, Duration: d}); err != nil {
				return t, err
			}
			err = timings.Decode(&t)
			return t, err
		})
	}, nil
}

// fromStart times the contender's last process from its start to its first reply over stdio.
func fromStart(ctx context.Context, r *rig) (round, error) {
	var n ids
	return eachRun(ctx, r, func(p *process, s sample) (err error) {
		if err := perform(r.call, &n, openPipe(p).worker().send); err != nil {
			return err
		}
		s[wallTime] = time.Since(p.started).Seconds()
		if s[cpuEach], err = p.cpu(); err != nil {
			return err
		}
		s[peakMemory], err = p.memory("VmHWM")
		return err
	})
}

// asCommand runs the contender's last process to its end. Its output must hold a text so many times.
// There is no peak memory: the kernel's figure for a process that has ended includes its parent's.
func asCommand(want string, times int) driver {
	want = strings.TrimSpace(want)
	return func(ctx context.Context, r *rig) (round, error) {
		return eachRun(ctx, r, func(p *process, s sample) error {
			out, err := io.ReadAll(p.stdout)
			if err != nil {
				return err
			}
			<-p.exited
			s[wallTime] = time.Since(p.started).Seconds()
			s[cpuEach] = (p.cmd.ProcessState.UserTime() + p.cmd.ProcessState.SystemTime()).Seconds()
			if !p.cmd.ProcessState.Success() || bytes.Count(out, []byte(want)) != times {
				return fmt.Errorf("%v; want %.40q %d times in the output %.400q", p.cmd.ProcessState, want, times, out)
			}
			return nil
		})
	}
}

// eachRun starts the contender's other processes once, and its last one over and over.
func eachRun(ctx context.Context, r *rig, observe func(*process, sample) error) (round, error) {
	last := r.programs[len(r.programs)-1]
	r.programs = r.programs[:len(r.programs)-1]
	if err := r.start(ctx); err != nil {
		return nil, err
	}
	return func(d time.Duration) (sample, error) {
		var runs []sample
		_, err := load.Run(ctx, 1, d, func(int) error {
			p, err := r.launch(ctx, last)
			if err != nil {
				return err
			}
			defer p.stop()
			if err := p.setDeadline(time.Now().Add(patience)); err != nil {
				return err
			}
			runs = append(runs, sample{})
			return observe(p, runs[len(runs)-1])
		})
		return median(runs), err
	}, nil
}
