package cluster_test

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/x509"
	"encoding/pem"
	"errors"
	"fmt"
	"io/fs"
	"net"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"testing"
	"time"

	"go.uber.org/goleak"

	"github.com/mayfly/mayfly/cluster"
	"github.com/mayfly/mayfly/internal/testkit"
	"github.com/mayfly/mayfly/internal/testkit/natstest"
	"github.com/mayfly/mayfly/mcp"
	"github.com/mayfly/mayfly/seal"
)

func refusal(t *testing.T, opts cluster.Options) error {
	t.Helper()
	n, err := cluster.Open(t.Context(), opts)
	if err == nil {
		n.Close()
		t.Fatalf("Open(%+v) succeeded", opts)
	}
	return err
}

func writeFile(t *testing.T, path string, data []byte) string {
	t.Helper()
	if err := os.WriteFile(path, data, 0o600); err != nil {
		t.Fatal(err)
	}
	return path
}

func TestAFolderIsPrivateAndHasOneUser(t *testing.T) {
	dir := filepath.Join(t.TempDir(), "my state")
	first := open(t, cluster.Options{Dir: dir})
	if err := refusal(t, cluster.Options{Dir: dir}); !errors.Is(err, cluster.ErrLocked) || !strings.Contains(err.Error(), dir) {
		t.Errorf("a second Open = %v", err)
	}
	awaitBus(t, first, first)
	wantOwner(t, first, "k", first)
	if entries, _ := os.ReadDir(dir); len(entries) != 2 {
		t.Errorf("before the store is used, the folder holds %v", entries)
	}
	put(t, first.Store(), "k", mcp.Record{Value: []byte("v")})
	first.Close()
	if _, err := first.Store().Get(t.Context(), "k"); !errors.Is(err, cluster.ErrClosed) {
		t.Errorf("Get after Close = %v", err)
	}

	second := open(t, cluster.Options{Dir: dir})
	wantValue(t, second.Store(), "k", []byte("v"))
	if !slices.Equal(first.Keys().IDs(), second.Keys().IDs()) || first.Self() == second.Self() {
		t.Errorf("a restart has %v and the name %s, after %v and %s", second.Keys(), second.Self(), first.Keys(), first.Self())
	}
	err := filepath.Walk(dir, func(path string, info fs.FileInfo, err error) error {
		if err == nil && info.Mode().Perm()&0o077 != 0 && runtime.GOOS != "windows" {
			t.Errorf("%s has the mode %v", path, info.Mode())
		}
		return err
	})
	if err != nil {
		t.Fatal(err)
	}
}

func TestWhereKeysComeFrom(t *testing.T) {
	dir, other := t.TempDir(), seal.NewKey()
	wantKeys := func(opts cluster.Options, want string) {
		t.Helper()
		n := open(t, opts)
		defer n.Close()
		if !slices.Equal(n.Keys().IDs(), ring(want).IDs()) {
			t.Errorf("got %v, want %v", n.Keys(), ring(want))
		}
	}
	path := writeFile(t, filepath.Join(dir, "keys"), []byte("half a key"))
	if err := refusal(t, cluster.Options{Dir: dir}); !strings.Contains(err.Error(), path) {
		t.Errorf("with a damaged key file: %v", err)
	}
	writeFile(t, path, []byte("\ufeff"+testKey+"\r\n"))
	wantKeys(cluster.Options{Dir: dir}, testKey)
	if err := refusal(t, cluster.Options{URL: testkit.FreeAddr(t), Dir: dir}); !errors.Is(err, cluster.ErrNoKeys) {
		t.Errorf("with a URL and no keys: %v", err)
	}
	t.Setenv(seal.KeysVariable, other)
	wantKeys(cluster.Options{Dir: dir}, other)
	wantKeys(cluster.Options{Dir: dir, Keys: ring(testKey)}, testKey)
}

func TestReplicasMustShareAKey(t *testing.T) {
	t.Parallel()
	url, next := natstest.Start(t, 1).URL, seal.NewKey()
	process := start(t, "owner", url)
	awaitOutput(t, process, "ready")
	if err := refusal(t, cluster.Options{URL: url, Keys: ring(next)}); !errors.Is(err, cluster.ErrKeysMismatch) {
		t.Fatalf("with another key: %v", err)
	}
	for _, rotating := range []string{testKey + "," + next, next + "," + testKey} {
		n := open(t, cluster.Options{URL: url, Keys: ring(rotating)})
		owner, err := n.Owner(t.Context(), "k")
		if err := errors.Join(err, echo(t.Context(), n, owner, `{}`), n.Close()); err != nil {
			t.Fatalf("during a rotation: %v", err)
		}
	}
	kill(t, process)
	testkit.Eventually(t, "a dead replica's key does not count", func() bool {
		n, err := cluster.Open(t.Context(), cluster.Options{URL: url, Keys: ring(next)})
		return err == nil && n.Close() == nil
	})
}

func TestCredentialsAndTLS(t *testing.T) {
	t.Parallel()
	key, _ := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	template := &x509.Certificate{NotAfter: time.Now().Add(time.Hour), IPAddresses: []net.IP{{127, 0, 0, 1}}, IsCA: true, BasicConstraintsValid: true}
	certDER, err := x509.CreateCertificate(rand.Reader, template, template, key.Public(), key)
	if err != nil {
		t.Fatal(err)
	}
	keyDER, _ := x509.MarshalPKCS8PrivateKey(key)
	certFile := writeFile(t, filepath.Join(t.TempDir(), "cert.pem"), pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: certDER}))
	keyFile := writeFile(t, filepath.Join(t.TempDir(), "key.pem"), pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: keyDER}))
	addr := natstest.Start(t, 1, `authorization { users: [{ user: u, password: "hunter/2", permissions: {
		publish: ["mayfly.>", "_INBOX.>", "$JS.API.>"], subscribe: ["mayfly.>", "_INBOX.>"] } }] }`, "max_payload: 128KB",
		fmt.Sprintf("tls { cert_file: %q, ca_file: %[1]q, key_file: %q, verify: true }", filepath.ToSlash(certFile), filepath.ToSlash(keyFile))).Servers[0].Addr

	good := cluster.Options{URL: "tls://u:hunter%2F2@" + addr, Keys: ring(testKey), CAFile: certFile, CertFile: certFile, KeyFile: keyFile}
	a, b, value := open(t, good), open(t, good), random(1<<20)
	put(t, a.Store(), "k", mcp.Record{Value: value})
	wantValue(t, b.Store(), "k", value)
	b.Accept(tools, nil)
	if err := echo(t.Context(), a, b.Self(), `{"s":"`+strings.Repeat("x", 1<<20)+`"}`); err != nil {
		t.Fatal(err)
	}

	for want, spoil := range map[string]func(*cluster.Options){
		"Authorization Violation": func(o *cluster.Options) { o.URL = "tls://u:hunter3@" + addr },
		"percent-encode":          func(o *cluster.Options) { o.URL = "tls://u:hunter/2@" + addr },
		"certificate":             func(o *cluster.Options) { o.CAFile = "" },
		"missing.creds":           func(o *cluster.Options) { o.CredentialsFile = "missing.creds" },
		"connecting to NATS at":   func(o *cluster.Options) { o.URL = "nats://u:hunter2@" + testkit.FreeAddr(t) },
	} {
		opts := good
		spoil(&opts)
		if err := refusal(t, opts); !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "hunter") {
			t.Errorf("got %q, want it to say %q and no password", err, want)
		}
	}
}

func TestNATSWithoutJetStreamIsNamed(t *testing.T) {
	t.Parallel()
	url := natstest.Start(t, 1, "accounts { A { users: [{user: u, password: p}] } }", "no_auth_user: u").URL
	if err := refusal(t, cluster.Options{URL: url, Keys: ring(testKey)}); !strings.Contains(err.Error(), "JetStream") {
		t.Fatal(err)
	}
}

func TestCloseLeavesNothingRunning(t *testing.T) {
	url := natstest.Start(t, 1).URL
	defer goleak.VerifyNone(t, goleak.IgnoreCurrent())
	a, b, alone := open(t, cluster.Options{URL: url}), open(t, cluster.Options{URL: url}), open(t, cluster.Options{Dir: t.TempDir()})
	put(t, alone.Store(), "k", mcp.Record{})
	b.Accept(tools, nil)
	ended := hang(t.Context(), t, a, b.Self())
	a.Close()
	wantCode(t, receive(t, ended), mcp.CodeOutcomeUnknown, "this replica shut down")
	b.Close()
	alone.Close()
}
