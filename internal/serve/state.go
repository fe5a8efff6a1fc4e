package serve

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"os"
	"path/filepath"
	"runtime"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/mayfly/mayfly/cluster"
	"github.com/mayfly/mayfly/internal/host"
	"github.com/mayfly/mayfly/internal/wire"
	"github.com/mayfly/mayfly/mcp"
	"github.com/mayfly/mayfly/seal"
)

// state is what outlasts a request: the keys, the store and the callers' folders.
type state struct {
	keys *seal.Keys
	dir  string        // "" if there is no place for one
	node *cluster.Node // nil if nothing can be stored

	// These are nil without a cluster.
	replicas *replicas
	bus      mcp.Bus
}

func openState(ctx context.Context, s *settings, target string, log *slog.Logger) (*state, error) {
	keys, err := seal.FromEnv()
	if err != nil {
		return nil, UsageError{err}
	}
	switch {
	case s.Cluster.URL != "":
		return join(ctx, s, target, log)
	case host.Serverless(): // a key or a task kept here would be known to one instance of many
		return &state{keys: keys, dir: cmp.Or(s.State, filepath.Join(os.TempDir(), "mayfly"))}, nil
	case s.State != "":
		st, err := lock(ctx, s.State, log)
		if errors.Is(err, cluster.ErrLocked) {
			err = fmt.Errorf("%w; give each instance its own --state, or join them with --cluster", err)
		}
		return st, err
	}
	st, err := lockDefault(ctx, s, target, log)
	if pathErr, ok := errors.AsType[*fs.PathError](err); ok && (pathErr.Op == "mkdir" || errors.Is(err, errNoHome)) {
		log.Warn("there is no state folder, so nothing outlasts this process; give one with --state", "error", err)
		return &state{keys: keys}, nil
	}
	return st, err
}

func join(ctx context.Context, s *settings, target string, log *slog.Logger) (*state, error) {
	c := s.Cluster
	node, err := cluster.Open(ctx, cluster.Options{
		URL: c.URL, CredentialsFile: c.CredentialsFile, CAFile: c.CAFile, CertFile: c.CertFile, KeyFile: c.KeyFile, Logger: log,
	})
	if errors.Is(err, cluster.ErrNoKeys) || errors.Is(err, cluster.ErrKeysMismatch) {
		return nil, UsageError{err}
	} else if err != nil {
		return nil, err
	}
	dir, _ := defaultDir(target) // only callers' folders need it, and they say so
	return &state{keys: node.Keys(), dir: cmp.Or(s.State, dir), node: node, replicas: newReplicas(node), bus: node.Bus()}, nil
}

func lock(ctx context.Context, dir string, log *slog.Logger) (*state, error) {
	node, err := cluster.Open(ctx, cluster.Options{Dir: dir, Logger: log})
	if err != nil {
		return nil, err
	}
	return &state{keys: node.Keys(), dir: dir, node: node}, nil
}

// maxSiblings bounds the instances of one target that have no fixed address.
const maxSiblings = 256

// lockDefault takes the target's own folder. An instance that finds it in use
// gets one beside it, named for its address so that a restart finds that again.
func lockDefault(ctx context.Context, s *settings, target string, log *slog.Logger) (*state, error) {
	first, err := defaultDir(target)
	if err != nil {
		return nil, err
	}
	if s.Listen == "" || strings.HasSuffix(s.Listen, ":0") {
		for n, dir := 2, first; ; n, dir = n+1, first+"-"+strconv.Itoa(n) {
			if st, err := lockAs(ctx, dir, "", log); !errors.Is(err, cluster.ErrLocked) || n > maxSiblings {
				return st, err
			}
		}
	}
	beside := first + "-" + strings.NewReplacer(":", "_", "[", "", "]", "").Replace(s.Listen)
	dir := first
	if _, err := os.Stat(beside); err == nil {
		dir = beside
	}
	// This process has the port, so a holder with the same address is its predecessor, still draining.
	explain := sync.OnceFunc(func() { log.Info("waiting for the previous instance to leave the state folder", "folder", dir) })
	for deadline := time.Now().Add(s.ShutdownTimeout + 15*time.Second); ; {
		st, err := lockAs(ctx, dir, s.Listen, log)
		if !errors.Is(err, cluster.ErrLocked) {
			return st, err
		}
		if holder, _ := os.ReadFile(filepath.Join(dir, addressFile)); dir == first && string(holder) != s.Listen {
			dir = beside
		} else if explain(); time.Now().After(deadline) || !wire.Pause(ctx, 50*time.Millisecond) {
			return nil, err
		}
	}
}

// addressFile says where the holder of a default folder listens.
const addressFile = "address"

func lockAs(ctx context.Context, dir, address string, log *slog.Logger) (*state, error) {
	st, err := lock(ctx, dir, log)
	if err != nil {
		return nil, err
	}
	if err := os.WriteFile(filepath.Join(dir, addressFile), []byte(address), 0o600); err != nil {
		return nil, errors.Join(err, st.node.Close())
	}
	return st, nil
}

var errNoHome = errors.New("this user has no home folder")

// defaultDir returns the folder for a target's state.
func defaultDir(target string) (string, error) {
	root := os.Getenv("XDG_STATE_HOME")
	var err error
	switch {
	case filepath.IsAbs(root):
	case runtime.GOOS == "windows":
		root, err = os.UserCacheDir() // %LocalAppData%
	case runtime.GOOS == "darwin":
		root, err = os.UserConfigDir()
	default:
		root, err = os.UserHomeDir()
		root = filepath.Join(root, ".local", "state")
	}
	if err != nil {
		return "", &fs.PathError{Op: "find", Path: "~", Err: errNoHome}
	}
	return filepath.Join(root, "mayfly", target), nil
}

// deployment returns a public name that all replicas share.
func (st *state) deployment() string { return strings.Join(st.keys.IDs(), ",") }
