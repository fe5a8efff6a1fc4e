package tasks

import (
	"context"
	"errors"
	"fmt"
	"math"
	"net/url"
	"strconv"
	"strings"
	"time"

	"github.com/go-json-experiment/json"

	"github.com/mayfly/mayfly/internal/quota"
	"github.com/mayfly/mayfly/internal/scan"
	"github.com/mayfly/mayfly/mcp"
)

const recordFormat = 1

// A space keeps one server's keys apart from another's:
//
//	SPACE/task/ID          a record
//	SPACE/lease/OWNER      there while that replica is alive
//	open/SPACE/OWNER/ID    there while the task is unfinished, so that a sweep reads no records
//	usage/SPACE/CALLER     how much a caller's records take
//
// The third begins differently because a store may index only the start of a key.
func spaceOf(server string) string { return "tasks/@" + url.PathEscape(server) + "/" }

func (m *Manager) taskKey(id string) string        { return m.space + "task/" + id }
func (m *Manager) leaseKey(owner string) string    { return m.space + "lease/" + owner }
func (m *Manager) openPrefix() string              { return "open/" + m.space }
func (m *Manager) openKey(owner, id string) string { return m.openPrefix() + owner + "/" + id }

// A record is a task as it is stored.
type record struct {
	Format  int            `json:"v"`
	ID      string         `json:"id"`
	Caller  string         `json:"caller,omitzero"`
	Owner   string         `json:"owner,omitzero"` // the replica that runs it; none after a handover
	Status  mcp.TaskStatus `json:"status"`
	Message string         `json:"message,omitzero"`
	Created time.Time      `json:"created"`
	Updated time.Time      `json:"updated"` // moves exactly when a client would see a difference
	Expires time.Time      `json:"expires"`

	Round     int                         `json:"round,omitzero"`      // how often it has asked
	Questions map[string]mcp.InputRequest `json:"questions,omitempty"` // unanswered, by the keys that clients see
	Answers   mcp.Object                  `json:"answers,omitzero"`    // to this round, by the function's keys

	Result  *mcp.Result `json:"result,omitzero"`
	Error   *mcp.Error  `json:"error,omitzero"`
	Restart *restart    `json:"restart,omitzero"`
}

// restart is what another replica needs to continue a task.
type restart struct {
	Caller       mcp.Caller             `json:"caller,omitzero"`
	Tool         string                 `json:"tool"`
	Arguments    mcp.Raw                `json:"arguments,omitzero"`
	ClientInfo   *mcp.Implementation    `json:"clientInfo,omitzero"`
	Capabilities mcp.ClientCapabilities `json:"capabilities"`
	Meta         mcp.Object             `json:"meta,omitzero"`
	State        string                 `json:"state"`
	Deaths       int                    `json:"deaths,omitzero"` // of replicas that were running it
}

func now() time.Time { return time.Now().UTC().Truncate(time.Millisecond) }

func (r *record) touch() {
	least := r.Updated.Add(time.Millisecond)
	if r.Updated = now(); r.Updated.Before(least) {
		r.Updated = least
	}
}

// ask puts a round of questions, under keys that no other round has.
func (r *record) ask(questions map[string]mcp.InputRequest) {
	r.Round++
	r.Status, r.Message, r.Answers = mcp.TaskInputRequired, "", nil
	r.Questions = make(map[string]mcp.InputRequest, len(questions))
	for key, q := range questions {
		r.Questions[strconv.Itoa(r.Round)+"-"+key] = q
	}
	r.touch()
}

// answer enters the responses that are awaited, and reports whether there were any.
func (r *record) answer(responses mcp.Object) bool {
	awaited := len(r.Questions)
	for _, response := range responses {
		if _, ok := r.Questions[response.Name]; ok {
			delete(r.Questions, response.Name)
			_, key, _ := strings.Cut(response.Name, "-")
			r.Answers = r.Answers.With(key, response.Value)
		}
	}
	if len(r.Questions) == awaited {
		return false
	}
	if len(r.Questions) == 0 {
		r.Status = mcp.TaskWorking
	}
	r.touch()
	return true
}

// end gives r a final status, which is kept for ttl from now.
func (r *record) end(status mcp.TaskStatus, ttl time.Duration) {
	r.Status, r.Message, r.Questions, r.Answers, r.Restart = status, "", nil, nil, nil
	r.touch()
	r.Expires = r.Updated.Add(ttl)
}

func (r *record) fail(reason *mcp.Error, ttl time.Duration) {
	r.end(mcp.TaskFailed, ttl)
	r.Error, r.Message = reason, reason.Message
}

// view returns what a client is shown.
func (m *Manager) view(r *record) mcp.Task {
	task := mcp.Task{
		ID: r.ID, Status: r.Status, StatusMessage: r.Message, CreatedAt: r.Created, LastUpdatedAt: r.Updated,
		TTLMs: new(r.Expires.Sub(r.Created).Milliseconds()), PollIntervalMs: m.opts.PollInterval.Milliseconds(),
		Result: r.Result, Error: r.Error,
	}
	if len(r.Questions) > 0 {
		task.InputRequests = r.Questions
	}
	return task
}

func (m *Manager) load(ctx context.Context, id string) (r *record, stored mcp.Record, err error) {
	stored, err = m.opts.Store.Get(ctx, m.taskKey(id))
	if err != nil {
		return nil, stored, m.noteTrouble(ctx, err)
	}
	r = new(record)
	if err := json.Unmarshal(stored.Value, r, scan.Lenient); err != nil || r.Format != recordFormat {
		return nil, stored, mcp.Errorf(mcp.CodeInternal, "the task was stored by another version of this server").Because(err)
	}
	return r, stored, nil
}

// errNotWritten marks the failure of a write to a store that could be read.
var errNotWritten = errors.New("writing a task")

// store replaces old, which is zero for a new task.
func (m *Manager) store(ctx context.Context, r *record, old mcp.Record) error {
	limit := m.opts.MaxBytesPerCaller
	if old.Revision != 0 {
		limit += min(limit, math.MaxInt64-limit) // what was started has room to finish
	}
	value, err := json.Marshal(r, scan.Stable)
	if err == nil {
		meter := quota.Meter{Store: m.opts.Store, Prefix: "usage/" + m.space, Life: m.opts.TTL}
		err = meter.Put(ctx, r.Caller, m.taskKey(r.ID), old, value, r.Expires, limit)
	}
	if errors.Is(err, quota.ErrExceeded) {
		err = mcp.Errorf(mcp.CodeOverloaded, "a caller's tasks and their results may take %d bytes until they expire", m.opts.MaxBytesPerCaller)
	}
	if err != nil {
		return fmt.Errorf("%w: %w", errNotWritten, err)
	}
	return nil
}

// modify stores what change makes of a task, unless it returns false, and
// returns the task as it then is. A task that has ended never changes.
func (m *Manager) modify(ctx context.Context, id string, change func(*record) bool) (*record, error) {
	for {
		r, stored, err := m.load(ctx, id)
		if err != nil {
			return nil, err
		}
		updated := r.Updated
		if r.Status.Ended() || !change(r) {
			return r, nil
		}
		switch err := m.store(ctx, r, stored); {
		case errors.Is(err, mcp.ErrConflict):
			continue
		case err != nil:
			return nil, err
		}
		if !r.Updated.Equal(updated) {
			m.announce(id)
		}
		return r, nil
	}
}
