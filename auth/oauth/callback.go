package oauth

import (
	"cmp"
	"context"
	"crypto/rand"
	"crypto/subtle"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/url"
	"strconv"
	"strings"
	"time"

	"github.com/mayfly/mayfly/auth/internal/discovery"
)

const (
	defaultRedirectURL = "http://127.0.0.1/callback"
	signInTimeout      = 10 * time.Minute
)

// A callback waits on this machine for the browser to come back from one sign-in.
type callback struct {
	url, state string
	server     *http.Server
	listener   net.Listener
	replies    chan url.Values
}

func listen(redirectURL string) (*callback, error) {
	u, err := url.Parse(cmp.Or(redirectURL, defaultRedirectURL))
	if err != nil || !discovery.Loopback(u.Hostname()) {
		return nil, errors.New("the redirect URL is not on this machine")
	}
	host := strings.Replace(strings.ToLower(u.Hostname()), "localhost", "127.0.0.1", 1)
	listener, err := net.Listen("tcp", net.JoinHostPort(host, cmp.Or(u.Port(), "0")))
	if err != nil {
		return nil, fmt.Errorf("waiting for the browser: %w", err)
	}
	u.Host = net.JoinHostPort(u.Hostname(), strconv.Itoa(listener.Addr().(*net.TCPAddr).Port))
	c := &callback{url: u.String(), state: rand.Text(), listener: listener, replies: make(chan url.Values, 1)}
	c.server = &http.Server{Handler: c, ReadHeaderTimeout: 10 * time.Second}
	go c.server.Serve(listener) //nolint:errcheck // it ends with close
	return c, nil
}

// ServeHTTP takes the reply that has this sign-in's state. Any program or page
// can send others, so they neither count nor end the wait.
func (c *callback) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	reply := r.URL.Query()
	if subtle.ConstantTimeCompare([]byte(reply.Get("state")), []byte(c.state)) != 1 {
		http.Error(w, "This is not the sign-in that is being waited for.", http.StatusBadRequest)
		return
	}
	const page = "You can close this tab and go back to the program that asked you to sign in.\n"
	w.Header().Set("Content-Type", "text/plain; charset=utf-8")
	w.Header().Set("Content-Length", strconv.Itoa(len(page)))
	w.Header().Set("Cache-Control", "no-store")
	fmt.Fprint(w, page)
	_ = http.NewResponseController(w).Flush() // the server closes as soon as the reply is taken
	select {
	case c.replies <- reply:
	default:
	}
}

// awaitCode returns the authorization code, once it is known to come from a (RFC 9207).
func (c *callback) awaitCode(ctx context.Context, a *authority) (string, error) {
	var reply url.Values
	select {
	case reply = <-c.replies:
	case <-time.After(signInTimeout):
		return "", fmt.Errorf("nobody signed in within %v", signInTimeout)
	case <-ctx.Done():
		return "", ctx.Err()
	}
	switch {
	case reply.Has("iss") && (len(reply["iss"]) > 1 || reply.Get("iss") != a.Server.Issuer):
		return "", fmt.Errorf("the sign-in came back from issuer %.200q, not from %.200q", reply.Get("iss"), a.Server.Issuer)
	case !reply.Has("iss") && a.Server.SendsIssuer:
		return "", fmt.Errorf("the sign-in came back without the iss that issuer %.200q promises", a.Server.Issuer)
	case reply.Get("error") != "":
		return "", newIssuerError(a, 0, reply.Get)
	case reply.Get("code") == "":
		return "", errors.New("the sign-in came back without a code")
	}
	return reply.Get("code"), nil
}

func (c *callback) close() {
	c.server.Close()
	c.listener.Close() // in case Serve has not begun
}
