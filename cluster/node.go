// Package cluster is what replicas share, on NATS JetStream: a store, a bus,
// and the ownership of things that can live on only one of them.
//
// A replica that runs alone keeps its records in an embedded NATS server,
// which opens no port. Several replicas connect to the same external one.
package cluster

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"sync"
	"sync/atomic"

	"github.com/mayfly/mayfly/mcp"
	"github.com/mayfly/mayfly/seal"
)

// The reasons for which [Open] refuses, and the error of a closed [Node].
var (
	ErrLocked       = errors.New("another instance is using it")
	ErrNoKeys       = errors.New("replicas must share a key: set " + seal.KeysVariable + " to the same value on all of them (make one with: openssl rand -base64 32)")
	ErrKeysMismatch = errors.New("this replica shares no key with the others: set " + seal.KeysVariable + " to the value that they have")
	ErrClosed       = errors.New("the cluster node is closed")
)

// maxMessage is the size of the largest record, bus message or forwarded
// message: an MCP message of 32 MiB, in base64 if need be, and its wrapping.
const maxMessage = 48 << 20

// Options says where a [Node] keeps its state. One of URL and Dir is needed.
type Options struct {
	// URL names the NATS servers (2.11 or later, with JetStream) of several
	// replicas: nats://host:4222, or tls://, apart by commas. It may hold
	// user:password@ or token@.
	URL string
	// Dir is the folder of a replica that runs alone. It is not used with a URL.
	Dir string
	// Keys is the key ring; nil means MAYFLY_KEYS. Without either, a replica
	// that runs alone makes a key and keeps it in Dir.
	Keys *seal.Keys
	// MaxBytes bounds the store; a write past it fails. 0 means 1 GiB, or
	// whatever an existing store was given.
	MaxBytes int64
	// Logger is told about lost connections and leases; nil means [slog.Default].
	Logger *slog.Logger

	CredentialsFile   string // a NATS .creds file
	CAFile            string // PEM authorities to trust instead of the system's
	CertFile, KeyFile string // a PEM client certificate and its key
}

// A Node is one replica's part in a cluster. Its methods may be called concurrently.
type Node struct {
	self   string
	keys   *seal.Keys
	log    *slog.Logger
	life   *lifetime
	engine *engine
	store  *store
	bus    *bus
	folder *folder // nil with a URL
	close  func() error

	// These are nil when alone: the folder's lock is then the lease on everything.
	member   *member
	leases   *leases
	exchange *exchange

	alone    sync.Map // the keys that were claimed, when alone
	acceptor atomic.Pointer[acceptor]
}

// Open joins the cluster at opts.URL, or else locks opts.Dir, whose embedded
// server starts when the store is first used. ctx bounds only the opening.
func Open(ctx context.Context, opts Options) (*Node, error) {
	switch {
	case opts.URL == "" && opts.Dir == "":
		return nil, errors.New("cluster: give a NATS URL or a state folder")
	case opts.MaxBytes < 0:
		return nil, errors.New("cluster: MaxBytes is negative")
	}
	n := &Node{self: rand.Text()[:16], keys: opts.Keys, log: cmp.Or(opts.Logger, slog.Default()), life: newLifetime()}
	n.engine = newEngine(n.life, n.log)
	n.store = newStore(n.engine, opts.MaxBytes)
	n.bus = newBus(n.life, n.log)
	n.close = sync.OnceValue(n.shutDown)
	if err := n.open(ctx, opts); err != nil {
		return nil, errors.Join(err, n.Close())
	}
	return n, nil
}

func (n *Node) open(ctx context.Context, opts Options) (err error) {
	if n.keys == nil && os.Getenv(seal.KeysVariable) != "" {
		if n.keys, err = seal.FromEnv(); err != nil {
			return err
		}
	}
	if n.keys != nil && len(n.keys.IDs()) == 0 {
		n.keys = nil
	}
	if opts.URL != "" {
		return n.join(ctx, opts)
	}
	if n.folder, err = lockFolder(opts.Dir); err != nil {
		return fmt.Errorf("state folder %s: %w", opts.Dir, err)
	}
	n.engine.connect = n.folder.connect(n.log)
	if n.keys == nil {
		n.keys, err = n.folder.keys()
	}
	return err
}

func (n *Node) join(ctx context.Context, opts Options) (err error) {
	if n.keys == nil {
		return ErrNoKeys
	}
	n.engine.connect = dial(ctx, opts)
	if err := n.store.records.declare(ctx); err != nil {
		return err
	}
	post, err := newPost(n.engine, n.keys, n.self)
	if err != nil {
		return err
	}
	n.member = newMember(post, n.self)
	n.leases = newLeases(n.member, n.lost)
	if n.bus.mirror, err = newMirror(post, n.bus); err != nil {
		return err
	}
	if n.exchange, err = newExchange(post, n.self, n.serve); err != nil {
		return err
	}
	if err := n.leases.start(); err != nil {
		return err
	}
	return n.member.join(ctx)
}

// Close gives up the node's leases, ends the calls that it forwards and
// serves, and disconnects. It may be called again.
func (n *Node) Close() error { return n.close() }

func (n *Node) shutDown() error {
	if n.exchange != nil {
		n.exchange.close()
		n.bus.mirror.drain()
	}
	n.life.end()
	if n.member != nil {
		n.member.leave()
		n.member.post.close()
	}
	n.engine.close()
	if n.folder != nil {
		return n.folder.close()
	}
	return nil
}

// Self returns this replica's name. It is random, and no restart reuses it.
func (n *Node) Self() string { return n.self }

// Keys returns the key ring that all replicas share.
func (n *Node) Keys() *seal.Keys { return n.keys }

// Store returns the records that all replicas share. While NATS is away its
// methods fail with [mcp.CodeUnavailable], or with [mcp.CodeOutcomeUnknown] for
// a write that may have been made; a full store gives [mcp.CodeOverloaded].
func (n *Node) Store() mcp.Store { return n.store }

// Bus returns the bus between replicas. This replica's own subscribers get a
// message even when Publish reports that NATS is away.
func (n *Node) Bus() mcp.Bus { return n.bus }
