// Package check finds what stands between a server and stateless operation.
//
// It speaks to the server itself, below the forgiving client of package
// transport, and runs a list of small rules over what comes back.
package check

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"slices"
	"time"

	"github.com/mayfly/mayfly/auth/oauth"
	"github.com/mayfly/mayfly/internal/wire"
	"github.com/mayfly/mayfly/mcp"
	"github.com/mayfly/mayfly/transport"
)

// A Target is one server: a Command, or the URLs of its replicas.
type Target struct {
	Command transport.Command
	URLs    []string
	Header  http.Header
	OAuth   oauth.Options
}

// Options are the optional settings of [Run].
type Options struct {
	// Call names the one tool to call. Without it no tools/call is sent.
	Call *Call
	// Timeout is how long to wait for an answer, or for a task. The default is 30 s.
	Timeout time.Duration
	Trace   wire.Trace
	Logger  *slog.Logger // takes a child's standard error; nil discards it
}

// Run checks a server. It returns an error only if there is nothing to judge:
// the server cannot be reached or refuses the credentials, or opts.Call cannot be made.
func Run(ctx context.Context, target Target, opts Options) (*Report, error) {
	opts.Timeout = cmp.Or(opts.Timeout, 30*time.Second)
	opts.Logger = cmp.Or(opts.Logger, slog.New(slog.DiscardHandler))
	urls := target.URLs
	if len(urls) == 0 {
		urls = []string{""}
	}
	var replicas []*server
	for _, url := range urls {
		s := &server{target: target, opts: opts, url: url, varies: map[string]bool{}}
		defer s.close()
		if err := s.open(ctx); err != nil {
			return nil, &ReachError{url, err}
		}
		replicas = append(replicas, s)
	}
	first := replicas[0]
	first.others = replicas[1:]
	report := &Report{Findings: []Finding{}, Context: measure(first.tools())}
	if opts.Call != nil {
		var err error
		if first.call, err = follow(ctx, replicas, opts.Call); err != nil {
			return nil, err
		}
		report.Rounds = first.call.rounds
	}
	for _, r := range rules() {
		for _, s := range replicas {
			if r.only&^s.traits() == 0 {
				r.find(ctx, s, func(format string, args ...any) {
					report.add(r, s.label(), len(replicas) > 1 && r.only&onSet == 0, fmt.Sprintf(format, args...))
				})
			}
		}
	}
	for _, s := range replicas {
		report.Servers = append(report.Servers, s.summary())
		for _, reason := range s.unchecked {
			if !slices.Contains(report.Unchecked, reason) {
				report.Unchecked = append(report.Unchecked, reason)
			}
		}
	}
	slices.SortStableFunc(report.Findings, func(a, b Finding) int { return a.Severity.rank() - b.Severity.rank() })
	if ctx.Err() != nil {
		return nil, context.Cause(ctx)
	}
	return report, nil
}

// A ReachError means that a server could not be spoken to.
type ReachError struct {
	URL string // "" for a command
	Err error
}

func (e *ReachError) Error() string { return e.Err.Error() }

// Unwrap returns the cause.
func (e *ReachError) Unwrap() error { return e.Err }

// ErrNoSuchTool means that the server does not list the tool of [Options.Call].
var ErrNoSuchTool = errors.New("the server lists no tool")

// A rule is one thing that can be wrong.
type rule struct {
	id       string
	severity Severity
	only     traits // what a server must be for the rule to apply
	problem  string
	fix      string
	removal  string // of a deprecated feature
	find     func(ctx context.Context, s *server, found evidence)
}

// evidence reports one observation. A server's text goes in with %q and a limit.
type evidence func(format string, args ...any)

type traits int

const (
	onModern traits = 1 << iota // it speaks mcp.Version
	onLegacy                    // it speaks only an older revision
	onAnyEra                    // either of those, and so not only a later one
	onHTTP
	onSet  // it is the first of several replicas
	onCall // it is the first replica, and a tool was called
)

// rules returns every rule. Those that read what the others brought to light come last.
func rules() []rule {
	return slices.Concat(eraRules(), errorRules(), httpRules(), listRules(), replicaRules(), callRules(),
		toolRules(), messageRules(), deprecationRules())
}

// object parses a JSON object, and gives nil for anything else.
func object(value mcp.Raw) mcp.Object {
	o, _ := mcp.ParseObject(value)
	return o
}
