package cluster

import (
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"math"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"

	"github.com/gofrs/flock"
	"github.com/nats-io/nats-server/v2/server"
	"github.com/nats-io/nats.go"

	"github.com/mayfly/mayfly/seal"
)

// A folder is the state of a replica that runs alone. NATS would let two
// servers write to it at once, hence the lock.
type folder struct {
	path   string
	lock   *flock.Flock
	server *server.Server // nil until first use
}

func lockFolder(path string) (*folder, error) {
	path, err := filepath.Abs(path)
	if err != nil {
		return nil, err
	}
	if err := os.MkdirAll(path, 0o700); err != nil {
		return nil, err
	}
	lock := flock.New(filepath.Join(path, "lock"), flock.SetPermissions(0o600))
	if locked, err := lock.TryLock(); err != nil {
		return nil, err
	} else if !locked {
		return nil, ErrLocked
	}
	return &folder{path: path, lock: lock}, nil
}

// keys returns the ring in the folder, which it makes the first time.
func (f *folder) keys() (*seal.Keys, error) {
	path := filepath.Join(f.path, "keys")
	text, err := os.ReadFile(path)
	if errors.Is(err, fs.ErrNotExist) {
		text = []byte(seal.NewKey() + "\n")
		err = writeWhole(path, text)
	}
	if err != nil {
		return nil, err
	}
	keys, err := seal.ParseKeys(strings.TrimPrefix(string(text), "\ufeff"))
	if err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	return keys, nil
}

// writeWhole makes a private file that a crash leaves complete or absent.
func writeWhole(path string, data []byte) error {
	file, err := os.OpenFile(path+".new", os.O_WRONLY|os.O_CREATE|os.O_TRUNC, 0o600)
	if err != nil {
		return err
	}
	_, err = file.Write(data)
	if err := errors.Join(err, file.Sync(), file.Close()); err != nil {
		return err
	}
	return os.Rename(file.Name(), path)
}

// connect returns the connector that starts the embedded server.
func (f *folder) connect(log *slog.Logger) connector {
	return func(options ...nats.Option) (*nats.Conn, error) {
		s, err := server.NewServer(&server.Options{
			DontListen: true, NoSigs: true, JetStream: true, StoreDir: f.path, SyncAlways: true,
			JetStreamMaxStore: math.MaxInt64 / 2, // the stream has the limit, and it reserves no disk space
		})
		if err != nil {
			return nil, err
		}
		logger := &serverLogger{log: log}
		s.SetLogger(logger, false, false)
		s.Start()
		var conn *nats.Conn
		if fatal := logger.fatal.Load(); fatal != nil {
			err = errors.New(*fatal)
		} else {
			conn, err = nats.Connect("", append(options, nats.InProcessServer(s))...)
		}
		if err != nil {
			s.Shutdown()
			return nil, fmt.Errorf("starting the store in %s: %w", f.path, err)
		}
		f.server = s
		return conn, nil
	}
}

func (f *folder) close() error {
	if f.server != nil {
		f.server.Shutdown()
		f.server.WaitForShutdown()
	}
	return f.lock.Unlock()
}

// A serverLogger passes on the embedded server's complaints.
type serverLogger struct {
	log   *slog.Logger
	fatal atomic.Pointer[string]
}

func (l *serverLogger) Fatalf(format string, v ...any) { l.fatal.Store(new(fmt.Sprintf(format, v...))) }

func (l *serverLogger) Errorf(format string, v ...any) {
	l.log.Error("embedded store", "message", fmt.Sprintf(format, v...))
}

func (l *serverLogger) Warnf(format string, v ...any) {
	l.log.Warn("embedded store", "message", fmt.Sprintf(format, v...))
}

func (*serverLogger) Noticef(string, ...any) {}
func (*serverLogger) Debugf(string, ...any)  {}
func (*serverLogger) Tracef(string, ...any)  {}
