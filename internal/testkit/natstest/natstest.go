// Package natstest runs real NATS servers, as processes, for tests.
package natstest

import (
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/go-json-experiment/json"

	"github.com/mayfly/mayfly/internal/testkit"
)

// A Cluster is one or more servers with JetStream on loopback, stopped when their test ends.
type Cluster struct {
	// URL names all the servers, as cluster.Options.URL takes them.
	URL     string
	Servers []*Server
}

// A Server is a member of a Cluster. It keeps its ports and data through a restart.
type Server struct {
	Name    string
	Addr    string // for clients
	Dir     string // its data
	Process *testkit.Process

	t       testing.TB
	monitor string
	config  string
}

// Start runs size servers and waits until JetStream works. Each line of
// config is added to every server's configuration file.
func Start(t testing.TB, size int, config ...string) *Cluster {
	t.Helper()
	addrs := make([]string, 3*size)
	for i := range addrs {
		addrs[i] = testkit.FreeAddr(t)
	}
	var routes, urls []string
	for i := range size {
		routes = append(routes, fmt.Sprintf("%q", "nats://"+addrs[3*i+2]))
	}
	c := &Cluster{}
	for i := range size {
		s := &Server{
			t: t, Name: fmt.Sprint("n", i), Addr: addrs[3*i], monitor: addrs[3*i+1],
			Dir: t.TempDir(), config: filepath.Join(t.TempDir(), "nats.conf"),
		}
		text := fmt.Sprintf("server_name: %s\nlisten: %q\nhttp: %q\njetstream { store_dir: %q, max_file_store: 8GB }\n", s.Name, s.Addr, s.monitor, filepath.ToSlash(s.Dir))
		if size > 1 {
			text += fmt.Sprintf("cluster { name: test, listen: %q, routes: [%s] }\n", addrs[3*i+2], strings.Join(routes, ", "))
		}
		if err := os.WriteFile(s.config, []byte(text+strings.Join(config, "\n")), 0o600); err != nil {
			t.Fatal(err)
		}
		s.launch()
		c.Servers, urls = append(c.Servers, s), append(urls, "nats://"+s.Addr)
	}
	c.URL = strings.Join(urls, ",")
	c.AwaitHealth()
	return c
}

var monitorClient = &http.Client{Transport: &http.Transport{DisableKeepAlives: true}, Timeout: testkit.Patience}

// AwaitHealth waits until all servers, which must be running, have a leader and have caught up.
func (c *Cluster) AwaitHealth() {
	for _, s := range c.Servers {
		s.t.Helper()
		testkit.Eventually(s.t, "NATS server "+s.Name+" is healthy", func() bool {
			reply, err := monitorClient.Get("http://" + s.monitor + "/healthz")
			return err == nil && reply.Body.Close() == nil && reply.StatusCode == http.StatusOK
		})
	}
}

// Follower returns a server that does not lead the cluster. One that has only
// just formed can take several elections to replace its first leader.
func (c *Cluster) Follower() *Server {
	first := c.Servers[0]
	reply, err := monitorClient.Get("http://" + first.monitor + "/jsz")
	if err != nil {
		first.t.Fatal(err)
	}
	defer reply.Body.Close()
	var state struct {
		Cluster struct {
			Leader string `json:"leader"`
		} `json:"meta_cluster"`
	}
	if err := json.UnmarshalRead(reply.Body, &state); err != nil || state.Cluster.Leader == "" {
		first.t.Fatalf("NATS names no leader: %v", err)
	}
	if state.Cluster.Leader == first.Name {
		return c.Servers[1]
	}
	return first
}

func (s *Server) launch() {
	s.t.Helper()
	s.Process = testkit.Start(s.t, nil, testkit.Build(s.t, "github.com/nats-io/nats-server/v2"), "-c", s.config)
}

// Kill sends SIGKILL and waits for the server to be gone.
func (s *Server) Kill() {
	s.t.Helper()
	if err := s.Process.Process.Kill(); err != nil {
		s.t.Error(err)
	}
	<-s.Process.Exited
}

// Restart starts a killed server again and waits until it accepts connections.
func (s *Server) Restart() {
	s.t.Helper()
	s.launch()
	testkit.AwaitPort(s.t, s.Addr)
}
