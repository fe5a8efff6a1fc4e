package console

import (
	"net/http"
	"regexp"
	"strings"
	"time"

	"github.com/mayfly/mayfly/internal/host"
	"github.com/mayfly/mayfly/internal/redact"
	"github.com/mayfly/mayfly/mcp"
	"github.com/mayfly/mayfly/telemetry"
)

// Health is how an upstream is doing.
type Health string

// The states of health.
const (
	Up       Health = "up"
	Starting Health = "starting"
	Idle     Health = "idle" // nothing has needed it yet
	Down     Health = "down"
)

// An Upstream is the status of one server. The console masks its text.
type Upstream struct {
	Name            string    `json:"name"`
	Transport       string    `json:"transport"` // such as "stdio" or "http"
	Era             string    `json:"era"`       // "modern" or "legacy"; empty until known
	ProtocolVersion string    `json:"protocolVersion"`
	Health          Health    `json:"health"`
	Reason          string    `json:"reason"` // why it is down
	Tools           int       `json:"tools"`
	Restarts        int       `json:"restarts"`
	Processes       []Process `json:"processes"`
	Stderr          []string  `json:"stderr"` // the last lines, oldest first
}

// A Process is one running child of an upstream.
type Process struct {
	PID     int       `json:"pid"`
	Caller  string    `json:"caller"` // whose it is; empty if it is everyone's
	Started time.Time `json:"started"`
}

const (
	maxProcesses   = 50
	maxStderrLines = 40
	maxLine        = 2000
)

type status struct {
	Version       string        `json:"version"`
	Endpoint      string        `json:"endpoint"`
	Authenticated bool          `json:"authenticated"`
	Upstreams     []upstreamRow `json:"upstreams"`
	Points        []point       `json:"points"`
	Calls         []callRow     `json:"calls"`
	Total         uint64        `json:"total"`
}

type upstreamRow struct {
	Upstream
	Running int `json:"running"` // Processes is cut short
}

type point struct {
	From    int64   `json:"from"` // Unix ms
	Seconds float64 `json:"seconds"`
	Calls   int     `json:"calls"`
	Failed  int     `json:"failed"`
	P50     float64 `json:"p50"` // ms
	P99     float64 `json:"p99"`
}

type callRow struct {
	Ended   int64             `json:"ended"` // Unix ms
	Took    float64           `json:"took"`  // ms
	Caller  string            `json:"caller"`
	Server  string            `json:"server"`
	Method  string            `json:"method"`
	Name    string            `json:"name"`
	Outcome telemetry.Outcome `json:"outcome"`
	Code    mcp.Code          `json:"code,omitzero"`
	Error   string            `json:"error,omitzero"`
	TraceID string            `json:"traceId,omitzero"`
}

func milliseconds(d time.Duration) float64 { return float64(d) / float64(time.Millisecond) }

// serveStatus takes failures, which leaves out the calls that went well.
func (c *Console) serveStatus(w http.ResponseWriter, r *http.Request) {
	recent := c.opts.Feed.Recent
	if r.URL.Query().Has("failures") {
		recent = c.opts.Feed.Failures
	}
	calls, total := recent()
	s := status{Version: host.Version(), Endpoint: c.show(c.opts.Endpoint), Authenticated: c.opts.Authenticated, Total: total}
	if c.opts.Upstreams != nil {
		for _, u := range c.opts.Upstreams() {
			s.Upstreams = append(s.Upstreams, c.upstreamRow(u))
		}
	}
	for _, p := range c.opts.Feed.Points() {
		s.Points = append(s.Points, point{p.From.UnixMilli(), p.Length.Seconds(), p.Calls, p.Failed, milliseconds(p.P50), milliseconds(p.P99)})
	}
	for _, call := range calls {
		row := callRow{
			Ended: call.Ended.UnixMilli(), Took: milliseconds(call.Duration), Outcome: call.Outcome, Code: call.Code,
			Caller: c.show(call.Caller), Server: c.show(call.Server), Method: c.show(call.Method), Name: c.show(call.Name), Error: c.show(call.Error),
		}
		if call.TraceID.IsValid() {
			row.TraceID = call.TraceID.String()
		}
		s.Calls = append(s.Calls, row)
	}
	writeJSON(w, s)
}

func (c *Console) upstreamRow(u Upstream) upstreamRow {
	row := upstreamRow{Upstream: u, Running: len(u.Processes)}
	for _, text := range []*string{&row.Name, &row.Transport, &row.Era, &row.ProtocolVersion, &row.Reason} {
		*text = c.show(*text)
	}
	row.Processes, row.Stderr = nil, nil
	for _, p := range u.Processes[:min(len(u.Processes), maxProcesses)] {
		p.Caller = c.show(p.Caller)
		row.Processes = append(row.Processes, p)
	}
	for _, line := range u.Stderr[max(0, len(u.Stderr)-maxStderrLines):] {
		row.Stderr = append(row.Stderr, c.show(line))
	}
	return row
}

var colours = regexp.MustCompile("\x1b\\[[0-9;]*m")

// show returns a line masked, short, and without colours or hidden characters.
func (c *Console) show(s string) string {
	if strings.Contains(s, "\x1b") {
		s = colours.ReplaceAllString(s, "")
	}
	if s = c.opts.Masker.Mask(s); len(s) > maxLine {
		s = s[:maxLine] + "…"
	}
	return redact.Terminal(s)
}
