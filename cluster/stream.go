package cluster

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"net/http"
	"strconv"
	"sync/atomic"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/mayfly/mayfly/mcp"
)

const (
	// patience is how long an operation is tried: through an election, which takes 4 to 9 s.
	patience = 15 * time.Second
	// firstAttempt is how long the first try waits. A server without a leader may not answer at all.
	firstAttempt = time.Second
	lastAttempt  = 3 * time.Second
	copies       = 3
)

// JetStream's error codes.
const (
	codeNoPeers          = 10005
	codeNoStream         = 10059
	codeWrongSequence    = 10071
	codeNotClustered     = 10074
	codeStoreFailed      = 10077
	codeOffline          = 10118
	codeSameWritePending = 10158
	codeNoLeader         = 10008
	codeSubjectBusy      = 10164
)

// errStale reports a write whose subject no longer held the expected message.
var errStale = errors.New("the subject was written meanwhile")

// A stream keeps the last message of each subject. It is used directly, not as
// a key-value bucket, whose reads may come from a copy that lags and whose
// updates drop a key's time to live.
type stream struct {
	*engine
	config   jetstream.StreamConfig
	resize   bool // config.MaxBytes was asked for, so it replaces an existing limit
	declared func()

	declaring chan struct{} // a lock that a context can give up on
	handle    atomic.Pointer[jetstream.Stream]
}

func newStream(e *engine, name string, maxBytes int64, subjects ...string) *stream {
	return &stream{engine: e, declaring: make(chan struct{}, 1), config: jetstream.StreamConfig{
		Name: name, Subjects: subjects, Storage: jetstream.FileStorage,
		MaxMsgsPerSubject: 1, MaxBytes: maxBytes, Discard: jetstream.DiscardNew,
		AllowMsgTTL: true, Duplicates: 2 * patience,
	}}
}

// declare connects and finds or makes the stream, unless that is done.
func (s *stream) declare(ctx context.Context) error {
	if s.handle.Load() != nil {
		return nil
	}
	select {
	case s.declaring <- struct{}{}:
		defer func() { <-s.declaring }()
	case <-ctx.Done():
		return ctx.Err()
	}
	if s.handle.Load() != nil {
		return nil
	}
	if err := s.start(); err != nil {
		return err
	}
	var handle jetstream.Stream
	began := time.Now()
	err := s.retry(ctx, func(ctx context.Context) (err error) {
		if handle, err = s.js.Stream(ctx, s.config.Name); errors.Is(err, jetstream.ErrStreamNotFound) {
			handle, err = s.create(ctx, time.Since(began) > dialGrace)
		}
		if errors.Is(err, nats.ErrNoResponders) && s.conn.ConnectedClusterName() == "" {
			return jetstream.ErrJetStreamNotEnabled
		}
		return err
	})
	if err == nil {
		err = s.adjust(ctx, handle)
	}
	if err != nil {
		return fmt.Errorf("preparing the NATS stream %s, which needs NATS 2.11 or later with JetStream on: %w", s.config.Name, err)
	}
	s.handle.Store(&handle)
	if s.declared != nil {
		s.declared()
	}
	return nil
}

// create makes the stream with three copies or, if it must settle, with as many as there are servers.
func (s *stream) create(ctx context.Context, settle bool) (jetstream.Stream, error) {
	config := s.config
	for config.Replicas = copies; ; config.Replicas-- {
		if s.conn.ConnectedClusterName() == "" {
			config.Replicas = 1
		}
		handle, err := s.js.CreateStream(ctx, config)
		if errors.Is(err, jetstream.ErrStreamNameAlreadyInUse) {
			return s.js.Stream(ctx, config.Name)
		}
		if code := codeOf(err); config.Replicas == 1 || (code != codeNotClustered && (code != codeNoPeers || !settle)) {
			return handle, err
		}
	}
}

// adjust gives an existing stream the size that was asked for, and more
// copies if the NATS cluster has grown.
func (s *stream) adjust(ctx context.Context, handle jetstream.Stream) error {
	config := handle.CachedInfo().Config
	if !config.AllowMsgTTL || config.AllowDirect {
		return errors.New("it must have allow_msg_ttl on and allow_direct off")
	}
	update := func(ctx context.Context) error {
		_, err := s.js.UpdateStream(ctx, config)
		return err
	}
	if s.resize && config.MaxBytes != s.config.MaxBytes {
		config.MaxBytes = s.config.MaxBytes
		if err := s.retry(ctx, update); err != nil {
			return err
		}
	}
	if had := config.Replicas; had < copies && s.conn.ConnectedClusterName() != "" {
		config.Replicas = copies
		ctx, cancel := context.WithTimeout(ctx, lastAttempt)
		defer cancel()
		if err := update(ctx); err != nil {
			s.log.Warn("a NATS stream has fewer than three copies", "stream", config.Name, "copies", had, "error", err)
		}
	}
	return nil
}

// retry repeats attempt for as long as its failure may pass.
func (s *stream) retry(ctx context.Context, attempt func(context.Context) error) error {
	began := time.Now()
	for wait, rest := firstAttempt, 2*time.Millisecond; ; wait, rest = min(wait+firstAttempt, lastAttempt), min(2*rest, 250*time.Millisecond) {
		err := errDisconnected
		if s.downFor() == 0 {
			try, cancel := context.WithTimeout(ctx, wait)
			err = attempt(try)
			cancel()
		}
		switch {
		case err == nil || !passing(err):
			return err
		case s.life.ctx.Err() != nil:
			return ErrClosed
		case s.downFor() > reconnectGrace || time.Since(began) > patience:
			return err
		case pause(ctx, rest) != nil:
			return ctx.Err()
		}
	}
}

// do is retry on the stream, which it makes again if NATS came back without it.
func (s *stream) do(ctx context.Context, attempt func(context.Context, jetstream.Stream) error) error {
	for range 2 {
		if err := cmp.Or(ctx.Err(), s.declare(ctx)); err != nil {
			return unavailable(err)
		}
		handle := s.handle.Load()
		if handle == nil {
			continue
		}
		err := s.retry(ctx, func(ctx context.Context) error { return attempt(ctx, *handle) })
		if codeOf(err) != codeNoStream {
			return unavailable(err)
		}
		if s.handle.CompareAndSwap(handle, nil) {
			s.log.Error("NATS no longer has a stream; starting it afresh", "stream", s.config.Name)
		}
	}
	return unavailable(jetstream.ErrStreamNotFound)
}

func unavailable(err error) error {
	if err == nil {
		return nil
	}
	return mcp.Errorf(mcp.CodeUnavailable, "the cluster's store is unavailable").Because(err)
}

func codeOf(err error) jetstream.ErrorCode {
	if e, ok := errors.AsType[*jetstream.APIError](err); ok {
		return e.ErrorCode
	}
	return 0
}

// passing reports whether a failure may be over in a moment.
func passing(err error) bool {
	if e, ok := errors.AsType[*jetstream.APIError](err); ok {
		switch e.ErrorCode {
		case codeNoLeader, codeNoPeers, codeOffline, codeSameWritePending, codeSubjectBusy:
			return true
		}
		return e.Code == http.StatusTooManyRequests
	}
	return !errors.Is(err, nats.ErrMaxPayload)
}

// unanswered reports whether a request may have been carried out despite its error.
func unanswered(err error) bool {
	if code := codeOf(err); code != 0 {
		return code == codeSameWritePending
	}
	return err != nil && !errors.Is(err, jetstream.ErrNoStreamResponse) && !errors.Is(err, nats.ErrReconnectBufExceeded)
}

// An entry is a subject's message. The zero entry is an absent one.
type entry struct {
	data    []byte
	seq     uint64
	written time.Time
}

// read asks the stream's leader for a subject's message.
func (s *stream) read(ctx context.Context, subject string) (found entry, err error) {
	err = s.do(ctx, func(ctx context.Context, h jetstream.Stream) error {
		m, err := h.GetLastMsgForSubject(ctx, subject)
		if err == nil {
			found = entry{m.Data, m.Sequence, m.Time}
		} else if errors.Is(err, jetstream.ErrMsgNotFound) {
			return nil
		}
		return err
	})
	return found, err
}

// write replaces the message numbered over (0 for none), or returns errStale.
// NATS removes the message once life, unless it is 0, has passed. Every try
// carries the same id, so that NATS stores at most one of them.
func (s *stream) write(ctx context.Context, subject string, data []byte, over uint64, life time.Duration) (seq uint64, err error) {
	header := nats.Header{
		jetstream.MsgIDHeader:               {rand.Text()},
		jetstream.ExpectedLastSubjSeqHeader: {strconv.FormatUint(over, 10)},
	}
	if life != 0 {
		// Whole seconds, rounded up, and few enough to be added to a time in nanoseconds.
		const century = 100 * 365 * 24 * time.Hour
		header.Set(jetstream.MsgTTLHeader, strconv.FormatInt(int64((min(max(life, 1), century)-1)/time.Second+1), 10))
	}
	var doubt bool
	err = s.do(ctx, func(ctx context.Context, h jetstream.Stream) error {
		ack, err := s.js.PublishMsg(ctx, &nats.Msg{Subject: subject, Header: header, Data: data}, jetstream.WithRetryAttempts(0))
		if err == nil {
			seq = ack.Sequence
		}
		doubt = doubt || unanswered(err)
		if errors.Is(err, jetstream.ErrNoStreamResponse) {
			if _, err := h.Info(ctx); errors.Is(err, jetstream.ErrStreamNotFound) {
				return err
			}
		}
		return err
	})
	switch code := codeOf(err); {
	case err != nil && doubt:
		return 0, mcp.Errorf(mcp.CodeOutcomeUnknown, "the cluster's store did not confirm a write, which may have been made").Because(errors.Unwrap(err))
	case code == codeWrongSequence:
		return 0, errStale
	case code == codeStoreFailed:
		return 0, mcp.Errorf(mcp.CodeOverloaded, "the cluster's store is full").Because(errors.Unwrap(err))
	}
	return seq, err
}

// purge removes the messages that match filter and, unless upTo is 0, are numbered up to it.
func (s *stream) purge(ctx context.Context, filter string, upTo uint64) error {
	options := []jetstream.StreamPurgeOpt{jetstream.WithPurgeSubject(filter)}
	if upTo != 0 {
		options = append(options, jetstream.WithPurgeSequence(upTo+1))
	}
	return s.do(ctx, func(ctx context.Context, h jetstream.Stream) error { return h.Purge(ctx, options...) })
}

// subjects returns the subjects that match filter and hold a message. NATS
// pages past 100,000 of them by offset, and a removal meanwhile can hide one.
func (s *stream) subjects(ctx context.Context, filter string) (subjects map[string]uint64, err error) {
	err = s.do(ctx, func(ctx context.Context, h jetstream.Stream) error {
		info, err := h.Info(ctx, jetstream.WithSubjectFilter(filter))
		if err == nil {
			subjects = info.State.Subjects
		}
		return err
	})
	return subjects, err
}
