package e2e_test

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"log/slog"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/mayfly/mayfly/internal/testkit"
	"github.com/mayfly/mayfly/internal/testkit/fixture"
	"github.com/mayfly/mayfly/transport"
)

// certify writes a new self-signed certificate and its key, and returns a client that trusts only that.
func certify(t *testing.T, certFile, keyFile string) *http.Client {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	must(t, err)
	template := &x509.Certificate{IPAddresses: []net.IP{{127, 0, 0, 1}}, NotAfter: time.Now().Add(time.Hour)}
	cert, err := x509.CreateCertificate(rand.Reader, template, template, key.Public(), key)
	must(t, err)
	private, err := x509.MarshalPKCS8PrivateKey(key)
	must(t, err)
	certPEM := pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: cert})
	must(t, os.WriteFile(certFile, certPEM, 0o600))
	must(t, os.WriteFile(keyFile, pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: private}), 0o600))
	roots := x509.NewCertPool()
	roots.AppendCertsFromPEM(certPEM)
	client := &http.Client{Transport: &http.Transport{TLSClientConfig: &tls.Config{RootCAs: roots}, ForceAttemptHTTP2: true}}
	t.Cleanup(client.CloseIdleConnections)
	return client
}

func TestTLSIsServedFromFilesAndARenewalIsPickedUp(t *testing.T) {
	cert, key := filepath.Join(t.TempDir(), "cert.pem"), filepath.Join(t.TempDir(), "key.pem")
	args := []string{"--tls-cert", cert, "--tls-key", key, "--", fixture.Child(t).Path, "legacy"}
	mayfly(t, nil, append([]string{"serve"}, args...)...).Want(t, 2, cert)

	client := certify(t, cert, key)
	g := launch(t, nil, args...)
	if !strings.HasPrefix(g.URL, "https://") {
		t.Fatalf("it serves %s", g.URL)
	}
	calls := func() bool {
		client.CloseIdleConnections()
		conn, err := transport.Dial(g.URL, &transport.DialOptions{HTTPClient: client, Logger: slog.New(slog.DiscardHandler)})
		must(t, err)
		defer conn.Close()
		res, err := conn.ServeMCP(t.Context(), fixture.Call("progress", `{"who":"me"}`))
		return err == nil && fixture.Text(res) == "me"
	}
	if !calls() {
		t.Fatal("no call over TLS")
	}

	must(t, os.WriteFile(key, []byte("half a key"), 0o600))
	if g.Await("the certificate was not reloaded"); !calls() {
		t.Fatal("a bad key replaced the good one")
	}
	client = certify(t, cert, key)
	testkit.Eventually(t, "the new certificate is served", calls)
}
