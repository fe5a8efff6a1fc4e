package gateway

import (
	"cmp"
	"errors"
	"fmt"
	"reflect"
	"time"

	"github.com/mayfly/mayfly/transport"
)

// A Config says what a [Gateway] serves. It can be replaced while the gateway runs.
type Config struct {
	Upstreams []Upstream
	// Single serves the one upstream under its own names. Otherwise the
	// upstreams are joined, and tools and prompts are named SERVER__NAME.
	Single bool
	// MaxNameLength is the longest joined name. Default 64, at least 32.
	MaxNameLength int
	// Rules say who may see and use what. Once there is one, what none allows is denied.
	Rules []Rule
	// ToolScopes maps patterns of tool names, own or joined, to the scopes that calling them takes.
	ToolScopes map[string][]string
}

// An Upstream is a server behind the gateway.
type Upstream struct {
	Name string
	Connection
	// IncludeTools, if not nil, names the only tools that are listed and
	// callable. ExcludeTools names tools that are neither.
	IncludeTools, ExcludeTools []string
	// TaskAfter, if set, turns a call that is still running after this long
	// into a task, for clients that declare the extension.
	TaskAfter time.Duration
}

// A Connection says how an upstream is reached. While it stays the same, the
// upstream keeps its processes from one [Config] to the next.
type Connection struct {
	// Either URL or Command.Path is set. Command may use [CallerDir].
	URL     string
	Command transport.Command
	// Dial is used for every connection. The gateway sets its Logger and
	// Legacy.Shared, and Legacy.ListTTL defaults to 30 s (negative for none).
	Dial transport.DialOptions
	// Isolation is required of a Command where there are several callers.
	Isolation Isolation
	// PerCaller says that Dial.HTTPClient sends credentials that depend on the
	// request's context, so that no two callers may share a connection or a list.
	PerCaller bool
	// MaxProcesses bounds the callers that have a process of their own (default
	// 64) or a connection of their own (default 1024) on one replica.
	MaxProcesses int
	// IdleTimeout is how long those outlast their last use. Default 30 min.
	IdleTimeout time.Duration
}

// Isolation says whose process a stdio server is.
type Isolation string

// The kinds of isolation. With one caller, the default is IsolationSingle.
const (
	IsolationCaller Isolation = "caller" // one for each caller, started on that caller's first call
	IsolationSingle Isolation = "single" // one in the whole cluster
	IsolationShared Isolation = "shared" // one on every replica
)

// CallerDir stands for a folder of the process's caller, in a Command's Args, Env or Dir.
const CallerDir = "${mayfly:callerDir}"

const minNameLength = 32

func (c *Config) nameLength() int { return cmp.Or(c.MaxNameLength, 64) }

func (c *Config) check(multiUser bool) error {
	if c.Single && len(c.Upstreams) != 1 {
		return errors.New("a gateway that serves one server under its own names needs exactly one")
	}
	if c.nameLength() < minNameLength {
		return fmt.Errorf("maxNameLength must be at least %d", minNameLength)
	}
	taken := map[string]string{}
	for i := range c.Upstreams {
		u := &c.Upstreams[i]
		if err := u.check(multiUser); err != nil {
			return fmt.Errorf("server %q: %w", u.Name, err)
		}
		prefix := prefixOf(u.Name, c.nameLength())
		if other, clash := taken[prefix]; clash {
			return fmt.Errorf("the servers %q and %q would both be called %q; rename one", other, u.Name, prefix)
		}
		taken[prefix] = u.Name
	}
	return nil
}

func (u *Upstream) check(multiUser bool) error {
	switch {
	case u.Name == "":
		return errors.New("it needs a name")
	case (u.URL == "") == (u.Command.Path == ""):
		return errors.New("it needs either a URL or a command")
	case u.URL != "":
		conn, err := transport.Dial(u.URL, nil)
		if err != nil {
			return err
		}
		return conn.Close()
	case u.Isolation == "" && !multiUser, u.Isolation == IsolationCaller, u.Isolation == IsolationSingle, u.Isolation == IsolationShared:
		return nil
	}
	return fmt.Errorf("its isolation must be %q, %q or %q", IsolationCaller, IsolationSingle, IsolationShared)
}

func (c Connection) equal(other Connection) bool {
	sameClient := c.Dial.HTTPClient == other.Dial.HTTPClient
	for _, d := range []*transport.DialOptions{&c.Dial, &other.Dial} {
		d.HTTPClient, d.Logger, d.Trace = nil, nil, nil
	}
	return sameClient && reflect.DeepEqual(c, other)
}
