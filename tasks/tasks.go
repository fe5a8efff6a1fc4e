// Package tasks lets a tool call outlive its request, by the extension
// io.modelcontextprotocol/tasks. A task is in the store before its id is given
// out, and any replica can report on it, answer its questions or cancel it.
//
// A tool becomes a task by calling [Manager.Detach]. A call to any other
// Handler becomes one by taking too long: see [Manager.After].
package tasks

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"log/slog"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/mayfly/mayfly/internal/quota"
	"github.com/mayfly/mayfly/mcp"
	"github.com/mayfly/mayfly/server"
)

// Options are the settings of a [Manager]. Only Store is needed.
type Options struct {
	// Store keeps the tasks of all replicas.
	Store mcp.Store
	// Bus tells the other replicas of a change at once. Without it they notice within Lease.
	Bus mcp.Bus

	// TTL is how long a task may take, and then how long its outcome is kept. The default is 24 hours.
	TTL time.Duration
	// AnswerWithin is how long a task waits for an answer before it fails. The default is one hour.
	AnswerWithin time.Duration
	// PollInterval is how often clients are told to ask. The default is one second.
	PollInterval time.Duration
	// Lease is how long a replica may be silent before its tasks count as
	// orphans. The default, 15 seconds, outlasts an election in the store.
	Lease time.Duration

	// MaxTasks bounds the unfinished tasks of this replica. The default is 1,024.
	MaxTasks int
	// MaxPerCaller bounds those of one authenticated caller. The default is 128.
	MaxPerCaller int
	// MaxBytesPerCaller bounds what one authenticated caller's tasks, finished
	// or not, take in the store, each counted in whole KiB. Past it no task is
	// started, and past twice that an outcome is refused. The default is 64 MiB.
	MaxBytesPerCaller int64

	// Logger takes the causes that clients are not told. The default is [slog.Default].
	Logger *slog.Logger
}

// A Manager runs this replica's tasks and answers for those of all replicas. It
// leaves the store and the bus alone until a task is made or asked for.
type Manager struct {
	opts   Options
	self   string
	space  string         // the start of its keys, and its topic
	server *server.Server // nil without Extend

	life       context.Context // ends when nothing more may be written
	kill       context.CancelFunc
	draining   chan struct{} // closed when Shutdown begins
	stopping   chan struct{} // closed when it waits no longer
	background sync.WaitGroup
	working    sync.WaitGroup
	shutdown   sync.Once

	lease    lease
	troubled atomic.Int64 // when the store last failed, in Unix ns
	signals  signals

	mu        sync.Mutex
	started   bool
	closed    bool
	jobs      map[string]*job
	perCaller map[string]int
}

// New returns a Manager, to be ended with [Manager.Shutdown]. It panics without a Store.
func New(opts Options) *Manager {
	if opts.Store == nil {
		panic("tasks: Options.Store is nil")
	}
	opts.TTL = cmp.Or(max(opts.TTL, 0), 24*time.Hour)
	opts.AnswerWithin = cmp.Or(max(opts.AnswerWithin, 0), time.Hour)
	opts.PollInterval = cmp.Or(max(opts.PollInterval, 0), time.Second)
	opts.Lease = cmp.Or(max(opts.Lease, 0), 15*time.Second)
	opts.MaxTasks = cmp.Or(max(opts.MaxTasks, 0), 1024)
	opts.MaxPerCaller = cmp.Or(max(opts.MaxPerCaller, 0), 128)
	opts.MaxBytesPerCaller = cmp.Or(max(opts.MaxBytesPerCaller, 0), quota.DefaultLimit)
	opts.Logger = cmp.Or(opts.Logger, slog.Default())
	m := &Manager{
		opts: opts, self: rand.Text(), space: spaceOf(""),
		draining: make(chan struct{}), stopping: make(chan struct{}),
		jobs: map[string]*job{}, perCaller: map[string]int{},
	}
	m.lease.turn = make(chan struct{}, 1)
	m.life, m.kill = context.WithCancel(context.Background())
	return m
}

const (
	idPrefix = "task_"
	idRandom = 26 // base32 digits: 130 bits
)

func newID() string { return idPrefix + rand.Text()[:idRandom] }

// Owns reports whether id has the form of the ids that Managers give out.
func (m *Manager) Owns(id string) bool {
	random, ok := strings.CutPrefix(id, idPrefix)
	return ok && len(random) == idRandom && strings.Trim(random, "ABCDEFGHIJKLMNOPQRSTUVWXYZ234567") == ""
}

// Recover looks now, and from then on, for tasks whose replica has died. Call
// it at start-up to continue them without waiting until some task is asked for.
func (m *Manager) Recover(ctx context.Context) error {
	m.start()
	return m.sweep(ctx)
}

// start begins the upkeep that every use of the store needs.
func (m *Manager) start() {
	m.mu.Lock()
	if !m.started && !m.closed {
		m.started = true
		m.background.Go(m.keepLease)
		m.background.Go(m.keepSweeping)
	}
	m.mu.Unlock()
	m.subscribe()
}

// lastWords is how long Shutdown gives interrupted tasks to record their fate.
const lastWords = 3 * time.Second

// Shutdown refuses new tasks and waits, until ctx ends, for those that are
// working. The rest, and those that wait for an answer, are left for another
// replica if they are restartable, and otherwise fail. Call it before closing
// the store. It returns ctx's error if it had to interrupt a task.
func (m *Manager) Shutdown(ctx context.Context) (err error) {
	m.shutdown.Do(func() {
		m.mu.Lock()
		m.closed = true
		idle := len(m.jobs) == 0
		m.mu.Unlock()
		close(m.draining)
		done := make(chan struct{})
		go func() {
			m.working.Wait()
			close(done)
		}()
		if !idle {
			select {
			case <-done:
			case <-ctx.Done():
				err = ctx.Err()
			}
		}
		close(m.stopping)
		select {
		case <-done:
		case <-time.After(lastWords):
		}
		m.kill()
		m.background.Wait()
		m.unsubscribe()
		m.giveUpLease()
	})
	return err
}

// admit counts j among this replica's tasks, if there is room.
func (m *Manager) admit(j *job) error {
	m.mu.Lock()
	defer m.mu.Unlock()
	switch {
	case m.closed:
		return mcp.Errorf(mcp.CodeUnavailable, "this replica is shutting down and starts no tasks")
	case m.jobs[j.id] != nil:
		return errors.New("the task is here already")
	case len(m.jobs) >= m.opts.MaxTasks:
		return mcp.Errorf(mcp.CodeOverloaded, "this replica is at its limit of %d unfinished tasks", m.opts.MaxTasks)
	case j.caller != "" && m.perCaller[j.caller] >= m.opts.MaxPerCaller:
		return mcp.Errorf(mcp.CodeOverloaded, "a caller may have at most %d unfinished tasks", m.opts.MaxPerCaller)
	}
	m.jobs[j.id] = j
	m.perCaller[j.caller]++
	m.working.Add(1)
	return nil
}

func (m *Manager) dismiss(j *job) {
	m.mu.Lock()
	defer m.mu.Unlock()
	delete(m.jobs, j.id)
	if m.perCaller[j.caller]--; m.perCaller[j.caller] == 0 {
		delete(m.perCaller, j.caller)
	}
	m.working.Done()
}

func (m *Manager) job(id string) *job {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.jobs[id]
}

// pause waits for d, and reports whether ctx is still alive.
func pause(ctx context.Context, d time.Duration) bool {
	select {
	case <-ctx.Done():
	case <-time.After(d):
	}
	return ctx.Err() == nil
}

// nudge wakes whoever waits on a channel of capacity one.
func nudge(wake chan<- struct{}) {
	select {
	case wake <- struct{}{}:
	default:
	}
}
