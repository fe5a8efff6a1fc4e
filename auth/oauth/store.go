package oauth

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"io/fs"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/gofrs/flock"

	"github.com/mayfly/mayfly/auth/internal/discovery"
	"github.com/mayfly/mayfly/internal/scan"
	"github.com/mayfly/mayfly/mcp"
)

const (
	storeFormat = 1
	lockTimeout = 2 * time.Minute
)

// DefaultStoreDir returns the folder that `mayfly login` uses: the one in
// MAYFLY_CREDENTIALS, or mayfly/credentials in the user's configuration
// folder. It is "" for a user who has none.
func DefaultStoreDir() string {
	if dir := os.Getenv("MAYFLY_CREDENTIALS"); dir != "" {
		return dir
	}
	dir, err := os.UserConfigDir()
	if err != nil {
		return ""
	}
	return filepath.Join(dir, "mayfly", "credentials")
}

// A login is a user's sign-in. It is kept by issuer and resource.
type login struct {
	Authority authority `json:"authority"`
	Client    client    `json:"client"`
	Token     *token    `json:"token,omitzero"`  // nil once the issuer has ended it
	Scopes    []string  `json:"scopes,omitzero"` // what to ask for again
}

// A binding leads from a server's URL to its login, without the network.
type binding struct {
	Issuer   string            `json:"issuer,omitzero"`
	Resource string            `json:"resource,omitzero"`
	Named    bool              `json:"named,omitzero"`
	Clients  map[string]string `json:"clients,omitempty"` // the issuer of each configured client id
}

// A store is a folder of records, each replaced whole, and changed only under
// its lock. Without a folder it is memory, and the holder's turn is the lock.
type store struct {
	dir     string
	memory  sync.Map // name to encoded record
	clients sync.Map // client id to issuer, for when the folder cannot be written
}

func recordName(kind string, key ...string) string {
	sum := sha256.Sum256([]byte(strings.Join(key, "\x00")))
	return kind + "-" + hex.EncodeToString(sum[:16]) + ".json"
}

func loginName(issuer, resource string) string { return recordName("login", issuer, resource) }

func bindingName(server *url.URL) string {
	return recordName("server", server.Scheme, discovery.Address(server), strings.TrimSuffix(server.Path, "/"), server.RawQuery)
}

// login returns a sign-in, or nil if there is none.
func (s *store) login(name string) (*login, error) {
	l, err := read[login](s, name)
	if l != nil && l.Token != nil {
		l.Token.ready()
	}
	return l, err
}

func (s *store) binding(server *url.URL) (binding, error) {
	b, err := read[binding](s, bindingName(server))
	if b == nil {
		return binding{}, err
	}
	return *b, nil
}

// rebind changes a server's binding. A damaged one is replaced.
func (s *store) rebind(ctx context.Context, server *url.URL, change func(*binding)) error {
	return s.locked(ctx, bindingName(server), func() error {
		b, _ := s.binding(server)
		change(&b)
		return write(s, bindingName(server), &b)
	})
}

func (s *store) issuerOf(server *url.URL, clientID string) string {
	if issuer, ok := s.clients.Load(clientID); ok {
		return issuer.(string)
	}
	b, _ := s.binding(server)
	return b.Clients[clientID]
}

func (s *store) bindClient(ctx context.Context, server *url.URL, clientID, issuer string) {
	if _, bound := s.clients.LoadOrStore(clientID, issuer); bound {
		return
	}
	_ = s.rebind(ctx, server, func(b *binding) { // a read-only container still gets its token
		if b.Clients == nil {
			b.Clients = map[string]string{}
		}
		b.Clients[clientID] = issuer
	})
}

// locked runs change while no other process may change the record.
func (s *store) locked(ctx context.Context, name string, change func() error) error {
	if s.dir == "" {
		return change()
	}
	if err := os.MkdirAll(s.dir, 0o700); err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, lockTimeout)
	defer cancel()
	lock := flock.New(filepath.Join(s.dir, name+".lock"), flock.SetPermissions(0o600))
	defer lock.Close()
	if _, err := lock.TryLockContext(ctx, 10*time.Millisecond); err != nil {
		return fmt.Errorf("locking %s: %w", lock.Path(), err)
	}
	return change()
}

func read[T any](s *store, name string) (*T, error) {
	path := filepath.Join(s.dir, name)
	held, _ := s.memory.Load(name)
	data, ok := held.([]byte)
	if s.dir != "" {
		var err error
		if data, err = os.ReadFile(path); err != nil && !errors.Is(err, fs.ErrNotExist) {
			return nil, err
		}
		ok = err == nil
	}
	if !ok {
		return nil, nil
	}
	var record T
	members, _ := mcp.ParseObject(data)
	if string(members.Get("format")) != fmt.Sprint(storeFormat) || members.Decode(&record) != nil { // the decoder's error might quote a token
		return nil, fmt.Errorf("%s is damaged or from a newer version; `mayfly login` replaces it", path)
	}
	return &record, nil
}

func write[T any](s *store, name string, record *T) error {
	data, err := json.Marshal(struct {
		Format int `json:"format"`
		Record *T  `json:",embed"`
	}{storeFormat, record}, scan.Stable)
	if err != nil {
		return err
	}
	if s.dir == "" {
		s.memory.Store(name, data)
		return nil
	}
	file, err := os.CreateTemp(s.dir, name+".*") // readable by its owner only
	if err != nil {
		return err
	}
	defer os.Remove(file.Name())
	_, err = file.Write(data)
	if err = errors.Join(err, file.Sync(), file.Close()); err != nil {
		return err
	}
	// Windows will not replace a file while another process reads it.
	for tries := 1; ; tries++ {
		if err = os.Rename(file.Name(), filepath.Join(s.dir, name)); !errors.Is(err, fs.ErrPermission) || tries == 20 {
			return err
		}
		time.Sleep(10 * time.Millisecond)
	}
}

// remove deletes a record, and reports whether there was one.
func (s *store) remove(name string) (bool, error) {
	if s.dir == "" {
		_, had := s.memory.LoadAndDelete(name)
		return had, nil
	}
	err := os.Remove(filepath.Join(s.dir, name))
	if errors.Is(err, fs.ErrNotExist) {
		return false, nil
	}
	return err == nil, err
}
