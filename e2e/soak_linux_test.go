package e2e_test

import (
	"context"
	"fmt"
	"io"
	"math/rand/v2"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/mayfly/mayfly/internal/testkit"
	"github.com/mayfly/mayfly/internal/testkit/fixture"
	"github.com/mayfly/mayfly/internal/testkit/rawclient"
	"github.com/mayfly/mayfly/internal/wire"
	"github.com/mayfly/mayfly/mcp"
)

// descendants returns the living processes under pid.
func descendants(pid int) (all []int) {
	lists, _ := filepath.Glob(fmt.Sprintf("/proc/%d/task/*/children", pid))
	for _, list := range lists {
		data, _ := os.ReadFile(list) // a thread may have ended
		for field := range strings.FieldsSeq(string(data)) {
			kid, _ := strconv.Atoi(field)
			all = append(append(all, kid), descendants(kid)...)
		}
	}
	return all
}

// running reports whether a process exists, and is not just waiting to be reaped.
func running(pid int) bool {
	stat, err := os.ReadFile(fmt.Sprintf("/proc/%d/stat", pid))
	return err == nil && !strings.Contains(string(stat), ") Z ")
}

// A footprint is what a gateway holds.
type footprint struct{ Goroutines, Files, Children, HeapMiB int }

func (g *gateway) footprint() footprint {
	origin, _ := g.Admin()
	page := fetch(g.t, origin+"/metrics", "").Body
	gauge := func(name string) int {
		value, err := strconv.ParseFloat(regexp.MustCompile(`(?m)^` + name + ` (.+)$`).FindStringSubmatch(page)[1], 64)
		must(g.t, err)
		return int(value)
	}
	return footprint{gauge("go_goroutines"), gauge("process_open_fds"), len(descendants(g.Cmd.Process.Pid)), gauge("go_memstats_heap_alloc_bytes") >> 20}
}

// rawCall opens a connection, sends the first part of a call's body, and reads nothing.
func rawCall(origin, tool, body string, part int) (net.Conn, error) {
	conn, err := net.Dial("tcp", strings.TrimPrefix(origin, "http://"))
	if err != nil {
		return nil, err
	}
	_, err = fmt.Fprintf(conn, "POST /mcp HTTP/1.1\r\nHost: localhost\r\nContent-Type: application/json\r\nAccept: application/json, text/event-stream\r\n"+
		"MCP-Protocol-Version: %s\r\nMcp-Method: tools/call\r\nMcp-Name: %s\r\nContent-Length: %d\r\n\r\n%s", mcp.Version, tool, len(body), body[:part])
	return conn, err
}

// A soak is one gateway and all that is done to it.
type soak struct {
	t       *testing.T
	g       *gateway
	client  *http.Client
	mu      sync.Mutex
	stalled []net.Conn // left open, for the gateway to close
	acts    atomic.Int64
}

func (s *soak) stall(tool, body string, part int) {
	conn, err := rawCall(s.g.Origin, tool, body, part)
	if err != nil {
		s.t.Error(err)
		return
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.stalled = append(s.stalled, conn)
}

// call makes a call in an era, and cancels it after patience.
func (s *soak) call(c *rawclient.Client, tool, arguments string, patience time.Duration) rawclient.Message {
	ctx, cancel := context.WithTimeout(s.t.Context(), patience)
	defer cancel()
	return c.Request(ctx, "tools/call", fmt.Sprintf(`"name":%q,"arguments":%s`, tool, arguments))
}

func (s *soak) act(random *rand.Rand, c *rawclient.Client) {
	steady := []string{"old", "new", "oldweb", "newweb"}[random.IntN(4)]
	soon := time.Duration(20+random.IntN(50)) * time.Millisecond
	switch kind := random.IntN(40); {
	case kind < 16: // what goes on around them must not disturb these
		if err := plainCall(s.t.Context(), s.client, s.g.URL, steady+"__echo"); err != nil {
			s.t.Errorf("%s: %v", steady, err)
		}
	case kind < 22:
		if m := s.call(c, steady+"__progress", "{}", testkit.Patience); m.Result == nil {
			s.t.Errorf("%s: %+v", steady, m.Error)
		}
	case kind < 28:
		ctx, cancel := context.WithTimeout(s.t.Context(), soon)
		defer cancel()
		if req, err := newCall(ctx, s.g.URL, steady+"__hang", strings.NewReader(callBody(steady+"__hang", "{}"))); err == nil {
			if resp, err := s.client.Do(req); err == nil {
				_, _ = io.Copy(io.Discard, resp.Body)
				resp.Body.Close()
			}
		}
	case kind < 31:
		s.call(c, "reloaded__echo", "{}", testkit.Patience)
	case kind < 33:
		ctx, cancel := context.WithTimeout(s.t.Context(), soon)
		defer cancel()
		if resp := c.Do(ctx, http.MethodGet, ""); resp != nil { // a legacy client's stream
			_, _ = io.Copy(io.Discard, resp.Body)
			resp.Body.Close()
		}
	case kind < 35:
		s.call(c, "crashing__"+[]string{"crash", "echo"}[kind%2], "{}", testkit.Patience)
	case kind < 37:
		s.stall("old__echo", callBody("old__echo", "{}"), 20)
	case kind == 37:
		body := callBody("flooding__big", `{"size":6000000}`)
		s.stall("flooding__big", body, len(body))
	case kind == 38:
		body := strings.Replace(callBody("flooding__flood", "{}"), `"_meta":{`, `"_meta":{"progressToken":1,`, 1)
		s.stall("flooding__flood", body, len(body))
	default:
		s.call(c, "flooding__flood", "{}", testkit.Patience)
	}
	s.acts.Add(1)
}

func (s *soak) work(ctx context.Context, worker int) {
	random := rand.New(rand.NewPCG(faultSeed, uint64(worker)))
	c := rawclient.HTTP(s.t, []string{rawclient.Modern, "2025-11-25"}[worker%2], s.g.URL)
	c.Initialize()
	go func() {
		for {
			select {
			case <-c.Heard:
			case <-s.t.Context().Done():
				return
			}
		}
	}()
	for wire.Pause(ctx, 10*time.Millisecond) {
		s.act(random, c)
	}
}

func TestAfterASoakTheGatewayHoldsWhatItHeldBefore(t *testing.T) {
	takesLong(t)
	t.Parallel()
	reloaded := child(t, "modern", nil)
	servers := obj{
		"old": child(t, "legacy", nil), "new": child(t, "modern", nil), "crashing": child(t, "legacy", nil), "flooding": child(t, "legacy", nil),
		"oldweb": obj{"url": fixture.Listen(t, &fixture.LegacyHTTP{}) + "/mcp"}, "newweb": obj{"url": fixture.Serve(t, fixture.Modern(nil), nil)},
		"reloaded": reloaded,
	}
	settings := obj{"keepAlive": "200ms", "limits": obj{"readTimeout": "3s"}}
	config := newConfig(t, servers, settings)
	s := &soak{t: t, g: serve(t, nil, "--config", config), client: &http.Client{Transport: &http.Transport{DisableKeepAlives: true}}}
	defer func() {
		for _, conn := range s.stalled {
			conn.Close()
		}
	}()
	echoAll := func() (ok bool) {
		ok = true
		for server := range servers {
			ok = plainCall(t.Context(), s.client, s.g.URL, server+"__echo") == nil && ok
		}
		return ok
	}
	testkit.Eventually(t, "all servers answer", echoAll)
	before := s.g.footprint()

	soaking, stop := context.WithCancel(t.Context())
	var workers sync.WaitGroup
	defer workers.Wait()
	defer stop()
	for worker := range 12 {
		workers.Go(func() { s.work(soaking, worker) })
	}
	reloads, most := 0, before
	for limit := bounded(t); (reloads < 8 || s.acts.Load() < 2000) && wire.Pause(limit, 250*time.Millisecond); reloads++ {
		reloaded["env"] = obj{"ROUND": strconv.Itoa(reloads)}
		s.g.Reload(func() { writeConfig(t, config, servers, settings) })
		if now := s.g.footprint(); now.Goroutines > most.Goroutines {
			most = now
		}
	}
	stop()
	workers.Wait()
	testkit.Eventually(t, "all servers answer again", echoAll)

	// Idle connections to upstreams vary by a few. Garbage is collected as more is made.
	var after footprint
	defer func() {
		t.Logf("%d acts, %d stalled clients, %d reloads: %+v before, %+v meanwhile, %+v after", s.acts.Load(), len(s.stalled), reloads, before, most, after)
	}()
	garbage := `{"text":"` + strings.Repeat("x", 2<<20) + `"}`
	for ctx := bounded(t); wire.Pause(ctx, 100*time.Millisecond); {
		http.DefaultClient.CloseIdleConnections()
		if after = s.g.footprint(); after.HeapMiB > before.HeapMiB+16 {
			postCall(t, s.g.URL, "nothing", garbage)
		} else if after.Goroutines <= before.Goroutines+2 && after.Files <= before.Files+1 && after.Children == before.Children {
			return
		}
	}
	s.g.Signal(syscall.SIGQUIT)
	s.g.ExitCode()
	_, stacks, _ := strings.Cut(s.g.Output.String(), "SIGQUIT")
	t.Errorf("the gateway holds more than before:\n%s", stacks)
}

func TestNoChildOutlivesAKilledGateway(t *testing.T) {
	t.Parallel()
	stubborn := fixture.Child(t).Path + " legacy stubborn" // it ignores the end of its input, and TERM
	g := serve(t, nil, "--config", newConfig(t, obj{
		"plain": child(t, "modern", nil), "wrapped": obj{"command": "sh", "args": []string{"-c", stubborn + "; true"}},
	}, nil))
	grandchild := fixture.StatsOf(bounded(t), t, dial(t, g.URL), "wrapped__stats").PID
	kids := descendants(g.Cmd.Process.Pid)
	if !slices.Contains(kids, grandchild) {
		t.Fatalf("the server %d is not among the gateway's processes %v", grandchild, kids)
	}
	g.Signal(syscall.SIGKILL)
	testkit.Eventually(t, "all of them have gone", func() bool { return !slices.ContainsFunc(kids, running) })
}
