package cluster

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"iter"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/mayfly/mayfly/mcp"
)

const (
	headPrefix = "mayfly.record."
	partPrefix = "mayfly.part."

	maxKey          = 16 << 10
	maxInline       = 32 << 10 // heads stay small, since every write and listing reads them
	defaultMaxBytes = 1 << 30

	// maxWrite bounds a Put, so that older parts without a head will never get one.
	maxWrite    = 2 * time.Minute
	sweepPeriod = 10 * time.Minute
)

// A store is an [mcp.Store] whose revisions are a stream's sequence numbers.
type store struct{ records *stream }

func newStore(e *engine, maxBytes int64) *store {
	s := &store{newStream(e, "MAYFLY_RECORDS", cmp.Or(maxBytes, defaultMaxBytes), headPrefix+">", partPrefix+">")}
	s.records.resize = maxBytes != 0
	s.records.declared = sync.OnceFunc(func() {
		e.life.every(sweepPeriod, func(ctx context.Context) {
			if err := s.sweep(ctx, time.Now().Add(-2*maxWrite)); err != nil && ctx.Err() == nil {
				e.log.Warn("could not sweep the store", "error", err)
			}
		})
	})
	return s
}

// head returns what a subject holds, expired or not. seq is 0 if that is nothing.
func (s *store) head(ctx context.Context, subject string) (h head, seq uint64, err error) {
	e, err := s.records.read(ctx, subject)
	if err != nil || e.seq == 0 {
		return head{}, 0, err
	}
	h, err = decodeHead(e.data)
	return h, e.seq, err
}

func (s *store) Get(ctx context.Context, key string) (mcp.Record, error) {
	for incomplete := uint64(0); ; {
		h, seq, err := s.head(ctx, headSubject(key))
		switch {
		case err != nil:
			return mcp.Record{}, err
		case seq == 0 || h.expired():
			return mcp.Record{}, mcp.ErrNotFound
		case seq == incomplete:
			return mcp.Record{}, errors.New("a part of a stored record is missing")
		}
		value, whole, err := s.value(ctx, h)
		if err != nil {
			return mcp.Record{}, err
		}
		if whole {
			return mcp.Record{Value: value, Expires: h.expires, Revision: seq}, nil
		}
		incomplete = seq // it was replaced while its parts were read
	}
}

func (s *store) value(ctx context.Context, h head) (value []byte, whole bool, err error) {
	value = h.value
	for i := range int(h.parts) {
		part, err := s.records.read(ctx, h.partSubject(strconv.Itoa(i)))
		if err != nil || part.seq == 0 {
			return nil, false, err
		}
		if i == 0 {
			value = make([]byte, 0, min(len(part.data)*int(h.parts), maxMessage))
		}
		value = append(value, part.data...)
	}
	return value, true, nil
}

func (s *store) Put(ctx context.Context, key string, r mcp.Record) (revision uint64, err error) {
	if len(key) > maxKey || len(r.Value) > maxMessage {
		return 0, fmt.Errorf("a record's key is limited to %d KiB and its value to %d MiB", maxKey>>10, maxMessage>>20)
	}
	ctx, cancel := context.WithTimeout(ctx, maxWrite)
	defer cancel()
	var life time.Duration
	if !r.Expires.IsZero() {
		life = max(time.Until(r.Expires), 1)
	}
	subject, h := headSubject(key), head{key: key, expires: r.Expires, value: r.Value}
	defer func() {
		if err != nil && mcp.CodeOf(err) != mcp.CodeOutcomeUnknown {
			s.dropParts(ctx, h)
		}
	}()
	for {
		old, seq, err := s.head(ctx, subject)
		if err != nil {
			return 0, err
		}
		current := seq
		if old.expired() {
			current = 0
		}
		if current != r.Revision {
			return 0, mcp.ErrConflict
		}
		if len(h.value) > maxInline {
			if err := s.writeParts(ctx, &h, life); err != nil {
				return 0, err
			}
		}
		revision, err = s.records.write(ctx, subject, h.encode(), seq, life)
		if err == nil {
			s.dropParts(ctx, old)
		}
		if !errors.Is(err, errStale) {
			return revision, err
		}
		if r.Revision != 0 {
			return 0, mcp.ErrConflict
		}
		// An expired record may have been swept since it was read.
	}
}

// writeParts moves h's value into parts.
func (s *store) writeParts(ctx context.Context, h *head, life time.Duration) error {
	rand.Read(h.write[:])
	for size := max(s.records.pieceSize(), maxInline); len(h.value) > 0; {
		part := h.value[:min(size, len(h.value))]
		subject := h.partSubject(strconv.Itoa(int(h.parts)))
		h.parts++
		if _, err := s.records.write(ctx, subject, part, 0, life); mcp.CodeOf(err) == mcp.CodeOutcomeUnknown {
			return unavailable(errors.Unwrap(err)) // without its head, a part is nothing
		} else if err != nil {
			return err
		}
		h.value = h.value[len(part):]
	}
	return nil
}

// dropParts frees the parts of a head that is not stored. What it fails to free, sweep does.
func (s *store) dropParts(ctx context.Context, h head) {
	if h.parts > 0 {
		ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), lastAttempt)
		defer cancel()
		_ = s.records.purge(ctx, h.partSubject("*"), 0)
	}
}

// Delete replaces a record with an expired one, which is atomic where a purge is not.
func (s *store) Delete(ctx context.Context, key string) error {
	for subject := headSubject(key); ; {
		old, seq, err := s.head(ctx, subject)
		if err != nil || seq == 0 || old.expired() {
			return err
		}
		_, err = s.records.write(ctx, subject, head{expires: time.Unix(0, 0)}.encode(), seq, time.Second)
		if mcp.CodeOf(err) == mcp.CodeOverloaded { // a full store must still be able to shrink
			err = s.records.purge(ctx, subject, seq)
		}
		if err == nil {
			s.dropParts(ctx, old)
		}
		if !errors.Is(err, errStale) {
			return err
		}
	}
}

func (s *store) Keys(ctx context.Context, prefix string) iter.Seq2[string, error] {
	return func(yield func(string, error) bool) {
		subjects, err := s.records.subjects(ctx, subjectPrefix(prefix)+">")
		if err != nil {
			yield("", err)
			return
		}
		for subject := range subjects {
			h, seq, err := s.head(ctx, subject)
			if err != nil {
				yield("", err)
				return
			}
			if seq != 0 && !h.expired() && strings.HasPrefix(h.key, prefix) && !yield(h.key, nil) {
				return
			}
		}
	}
}

// sweep frees the parts, written before a time, that a crash left without a
// head. NATS itself removes expired records.
func (s *store) sweep(ctx context.Context, before time.Time) error {
	firsts, err := s.records.subjects(ctx, partPrefix+"*.0.>")
	if err != nil {
		return err
	}
	for first := range firsts {
		write, tail, _ := strings.Cut(first, ".0.")
		h, _, err := s.head(ctx, headPrefix+tail)
		if err != nil {
			return err
		}
		if h.partSubject("0") == first {
			continue
		}
		part, err := s.records.read(ctx, first)
		if err == nil && part.seq != 0 && part.written.Before(before) {
			err = s.records.purge(ctx, write+".>", 0)
		}
		if err != nil {
			return err
		}
	}
	return nil
}
