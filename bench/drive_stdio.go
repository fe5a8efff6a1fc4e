package main

import (
	"bufio"
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"sync"
	"time"
)

// A pipe has several requests in flight on a child's standard input and output.
type pipe struct {
	child   *process
	waiting sync.Map // from an id to the *pipeWorker that sent it
	broken  chan struct{}
	err     error // set before broken is closed
}

type pipeWorker struct {
	*pipe
	request, reply []byte
	answered       chan struct{}
}

func openPipe(child *process) *pipe {
	p := &pipe{child: child, broken: make(chan struct{})}
	go func() {
		p.err = p.deliver()
		close(p.broken)
	}()
	return p
}

// deliver hands each line to the worker whose id it seems to have. The worker's check makes sure.
func (p *pipe) deliver() error {
	lines := bufio.NewScanner(p.child.stdout)
	lines.Buffer(make([]byte, 1<<20), 64<<20)
	for lines.Scan() {
		_, id, _ := bytes.Cut(lines.Bytes(), []byte(`"id":`))
		id = id[:max(bytes.IndexAny(id, ",}"), 0)]
		worker, ok := p.waiting.LoadAndDelete(string(id))
		if !ok {
			return fmt.Errorf("a message that answers no request: %.400s", lines.Bytes())
		}
		w := worker.(*pipeWorker)
		w.reply = append(w.reply[:0], lines.Bytes()...)
		w.answered <- struct{}{}
	}
	if lines.Err() != nil {
		return lines.Err()
	}
	return io.ErrUnexpectedEOF
}

func (p *pipe) worker() *pipeWorker { return &pipeWorker{pipe: p, answered: make(chan struct{}, 1)} }

func (w *pipeWorker) send(c *call, id []byte) (reply []byte, streamed bool, err error) {
	w.waiting.Store(string(id), w)
	w.request = append(c.appendRequest(w.request[:0], id), '\n')
	if _, err := w.child.stdin.Write(w.request); err != nil { // an os.File keeps each write whole
		return nil, false, err
	}
	select {
	case <-w.answered:
		return w.reply, false, nil
	case <-w.broken:
		return nil, false, w.err
	}
}

// overStdio drives the contender's last process through its standard input and output.
func overStdio(ctx context.Context, r *rig) (round, error) {
	if err := r.start(ctx); err != nil {
		return nil, err
	}
	p := openPipe(r.front())
	workers := make([]*pipeWorker, r.inFlight)
	for i := range workers {
		workers[i] = p.worker()
	}
	var n ids
	busy := r.underLoad(ctx, 1, func(worker int) error { return perform(r.call, &n, workers[worker].send) })
	return func(d time.Duration) (sample, error) {
		if err := p.child.setDeadline(time.Now().Add(d + patience)); err != nil {
			return nil, err
		}
		s, err := busy(d)
		return s, errors.Join(err, p.child.setDeadline(time.Time{}))
	}, nil
}
