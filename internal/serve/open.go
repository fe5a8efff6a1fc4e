package serve

import (
	"cmp"
	"log/slog"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/mayfly/mayfly/gateway"
	"github.com/mayfly/mayfly/internal/config"
	"github.com/mayfly/mayfly/internal/redact"
	"github.com/mayfly/mayfly/transport"
)

// Open returns the servers of a config file, joined, for one local command. It
// opens no port and locks no folder. If subject is SERVER__NAME, no other server
// is started, or waited for. Warnings are about the file.
func Open(path, subject string, masker *redact.Masker, log *slog.Logger, trace func(sent bool, message []byte)) (_ *gateway.Gateway, warnings []string, _ error) {
	source, err := newSource(Target{Config: path}, masker)
	if err != nil {
		return nil, nil, err
	}
	file, err := source.load()
	if err != nil {
		return nil, nil, err
	}
	if name, _, joined := strings.Cut(subject, "__"); joined {
		if i := slices.IndexFunc(file.Servers, func(s config.Server) bool { return s.Name == name }); i >= 0 {
			file.Servers = file.Servers[i : i+1]
		}
	}
	u := &upstreams{lineage: source.lineage, dial: transport.DialOptions{MessageSize: file.Limits.MessageSize, Trace: trace}}
	joined, _, err := u.translate(forItsOwner(file))
	if err != nil {
		return nil, nil, err
	}
	for i := range joined.Upstreams {
		joined.Upstreams[i].TaskAfter = 0 // a task could not outlast the command
	}
	dir, _ := defaultDir(source.id) // only callers' folders need it, and they say so
	g, err := gateway.New(joined, &gateway.Options{
		Dir: cmp.Or(os.Getenv("MAYFLY_STATE"), file.State, dir), Logger: log,
		ListTimeout: time.Minute, // there is no later list to have what this one misses
	})
	return g, file.Warnings, err
}
