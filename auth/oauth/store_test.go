package oauth_test

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"testing"

	"github.com/mayfly/mayfly/auth/oauth"
	"github.com/mayfly/mayfly/internal/testkit"
)

// TestMain lets the test binary be a process that makes one request.
func TestMain(m *testing.M) {
	url := os.Getenv("OAUTH_TEST_URL")
	if url == "" {
		os.Exit(m.Run())
	}
	t, err := oauth.New(url, &oauth.Options{StoreDir: oauth.DefaultStoreDir()})
	if err == nil {
		err = post(context.Background(), t, url, "read")
	}
	if err != nil {
		fmt.Println(err)
		os.Exit(1)
	}
}

func TestFiveProcessesRefreshARotatingTokenOnce(t *testing.T) {
	const n = 5
	w := newWorld(t)
	w.login()
	w.Lock()
	clear(w.access)
	// Each is refused only when all have sent the old token.
	arrived, release := 0, make(chan struct{})
	w.bend["/mcp"] = func(rw http.ResponseWriter, r *http.Request) {
		if arrived++; arrived == n {
			close(release)
		}
		w.Unlock()
		select {
		case <-release:
		case <-t.Context().Done():
		}
		w.Lock()
		w.serveMCP(rw, r)
	}
	// The refresh is answered only when all have looked up the issuer, and so are about to refresh too.
	const metadata = "/.well-known/oauth-authorization-server"
	before := w.hits[metadata]
	w.bend["/token"] = func(rw http.ResponseWriter, r *http.Request) {
		w.Unlock()
		testkit.Eventually(t, "all want to refresh", func() (all bool) {
			w.change(func() { all = w.hits[metadata] >= before+n })
			return all
		})
		w.Lock()
		w.serveToken(rw, r)
	}
	w.Unlock()
	var processes []*exec.Cmd
	for range n {
		cmd := exec.CommandContext(t.Context(), os.Args[0])
		cmd.Env, cmd.Stdout = append(os.Environ(), "OAUTH_TEST_URL="+w.url, "MAYFLY_CREDENTIALS="+w.dir, "GORACE=atexit_sleep_ms=0"), new(testkit.Buffer)
		if err := cmd.Start(); err != nil {
			t.Fatal(err)
		}
		processes = append(processes, cmd)
	}
	for _, cmd := range processes {
		if err := cmd.Wait(); err != nil {
			t.Errorf("%v: %s", err, cmd.Stdout)
		}
	}
	w.expectHits(map[string]int{"refresh_token": 1})
}

func TestOnlyTheOwnerCanReadTheStore(t *testing.T) {
	if runtime.GOOS == "windows" {
		t.Skip("there the user's profile folder decides")
	}
	w, seen := newWorld(t), 0
	w.login()
	err := filepath.Walk(w.dir, func(path string, info fs.FileInfo, err error) error {
		if seen++; err == nil && info.Mode().Perm()&0o077 != 0 {
			t.Errorf("%s has mode %v", path, info.Mode())
		}
		return err
	})
	if err != nil || seen < 3 {
		t.Errorf("saw %d files: %v", seen, err)
	}
}

func TestOpenServerNeedsNoStore(t *testing.T) {
	w := newWorld(t)
	w.bend["/mcp"] = func(rw http.ResponseWriter, r *http.Request) { _, _ = io.Copy(rw, r.Body) }
	w.works(w.transport(oauth.Options{}), "read")
	w.works(w.transport(oauth.Options{StoreDir: filepath.Join(os.Args[0], "not a folder")}), "read")
	if _, err := os.Stat(w.dir); !errors.Is(err, fs.ErrNotExist) || len(w.hits) != 1 {
		t.Errorf("the store: %v; requests: %v", err, w.hits)
	}
}

func TestStoredTokenIsSentWithoutAnyOtherRequest(t *testing.T) {
	w := newWorld(t)
	w.login()
	clear(w.hits)
	if w.works(w.transport(oauth.Options{}), "read"); len(w.hits) != 1 || w.hits["/mcp"] != 1 {
		t.Errorf("requests: %v", w.hits)
	}
}

func TestSignInIsNotUsedForAnotherServerOrIssuer(t *testing.T) {
	w, other := newWorld(t), newWorld(t)
	w.login()
	other.dir, other.resource["authorization_servers"] = w.dir, []string{w.issuer.URL}
	other.fails(other.transport(oauth.Options{}), "read", "mayfly login")

	clear(w.access)
	w.resource["authorization_servers"] = []string{other.issuer.URL}
	w.fails(w.transport(oauth.Options{}), "read", "mayfly login")
	other.expectHits(map[string]int{"/token": 0})
}

func TestDamagedStoreIsNamedAndMendedByLogin(t *testing.T) {
	w := newWorld(t)
	w.login()
	files, _ := filepath.Glob(filepath.Join(w.dir, "login-*.json"))
	for _, content := range []string{`{"format":1,"token":{"expires":"planted"}}`, `{"format":2}`, ""} {
		if err := os.WriteFile(files[0], []byte(content), 0o600); err != nil {
			t.Fatal(err)
		}
		w.fails(w.transport(oauth.Options{}), "read", files[0]+" is damaged")
	}
	w.login()
	w.works(w.transport(oauth.Options{}), "read")
}

func TestLogoutDeletesAndRevokes(t *testing.T) {
	w := newWorld(t)
	w.login()
	tr := w.transport(oauth.Options{})
	w.works(tr, "read")
	if err := tr.Logout(t.Context()); err != nil || len(w.refresh) != 0 {
		t.Errorf("%v; %d refresh tokens are left", err, len(w.refresh))
	}
	w.fails(tr, "read", "mayfly login")
	if err := tr.Logout(t.Context()); !errors.Is(err, oauth.ErrNotSignedIn) {
		t.Error(err)
	}
	w.login()
	w.bend["/revoke"] = http.NotFound
	err := tr.Logout(t.Context())
	if left, _ := filepath.Glob(filepath.Join(w.dir, "*.json")); !errors.Is(err, oauth.ErrNotRevoked) || len(left) > 0 {
		t.Errorf("%v; left: %v", err, left)
	}
}
