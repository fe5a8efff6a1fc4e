package main

import (
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"

	"github.com/go-json-experiment/json"
)

type column struct {
	title  string
	format func(float64) string
}

func columns() [metrics]column {
	return [metrics]column{
		cpuEach:    {"CPU each", seconds},
		throughput: {"Per second", figure},
		latencyP50: {"p50", seconds},
		latencyP99: {"p99", seconds},
		wallTime:   {"Time", seconds},
		memoryEach: {"Memory each", size},
		reachTime:  {"Reaches all in", seconds},
		peakMemory: {"Peak memory", size},
		coreBusy:   {"Core busy", percent},
		spread:     {"Spread", percent},
	}
}

func figure(v float64) string {
	if v < 100 {
		return fmt.Sprintf("%.1f", v)
	}
	return fmt.Sprintf("%.0f", v)
}

func percent(v float64) string { return fmt.Sprintf("%.0f%%", 100*v) }

func seconds(v float64) string {
	if v < 0.01 {
		return figure(v*1e6) + " µs"
	}
	return figure(v*1e3) + " ms"
}

func size(v float64) string {
	if v < 1e6 {
		return figure(v/1e3) + " KB"
	}
	return figure(v/1e6) + " MB"
}

func printTable(w io.Writer, header []string, rows [][]string) {
	for _, cells := range slices.Concat([][]string{header, slices.Repeat([]string{"---"}, len(header))}, rows) {
		fmt.Fprintf(w, "| %s |\n", strings.Join(cells, " | "))
	}
	fmt.Fprintln(w)
}

func printList(w io.Writer, workloads []workload) {
	var rows [][]string
	for _, each := range workloads {
		var names []string
		for _, c := range each.contenders {
			names = append(names, c.name)
		}
		rows = append(rows, []string{each.name, strings.Join(names, "; ")})
	}
	printTable(w, []string{"Workload", "Contenders"}, rows)
}

func printHeader(w io.Writer, l *lab, o *options) {
	module := func(path string) string { return output("go", "list", "-m", "-f", "{{.Version}}", path) }
	npm := func(name string) string {
		manifest := struct {
			Version string `json:"version"`
		}{"none"}
		text, _ := os.ReadFile(filepath.Join(l.root, "interop", "node_modules", name, "package.json"))
		_ = json.Unmarshal(text, &manifest) // a missing package keeps "none"
		return manifest.Version
	}
	memory, _ := procSize("/proc/meminfo", "MemTotal") // only for show
	fmt.Fprintf(w, "# Mayfly and its peers\n\n")
	fmt.Fprintf(w, "- Machine: %s, %d cores, %.0f GiB; Linux %s, %s\n", procField("/proc/cpuinfo", "model name"), l.cores, memory/(1<<30), output("uname", "-r"), runtime.GOARCH)
	fmt.Fprintf(w, "- Mayfly %s, with its defaults; %s\n", output("git", "describe", "--always", "--dirty"), runtime.Version())
	fmt.Fprintf(w, "- Peers: go-sdk %s, mcp-go %s (without validation, as by default), @modelcontextprotocol/server %s and mcp-proxy %s on Node %s, nginx %s\n",
		module("github.com/modelcontextprotocol/go-sdk"), module("github.com/mark3labs/mcp-go"),
		npm("@modelcontextprotocol/server"), npm("mcp-proxy"), output("node", "--version"), strings.TrimPrefix(output("nginx", "-v"), "nginx version: nginx/"))
	fmt.Fprintf(w, "- Method: contenders on core %s; the driver and upstreams on core %s, and not counted; 32 requests in flight unless stated; medians of %d rounds of %v (%v outside the main workloads)\n",
		l.testedCore, l.driverCore, o.rounds, o.time, o.time/2)
	fmt.Fprintf(w, "- Where the core is not busy, the other core or the disk set the rate and the latencies. Spread is from the best round to the worst\n\n")
}

func printOutcome(w io.Writer, o outcome) {
	fmt.Fprintf(w, "## %s\n\n%s\n\n", o.name, o.about)
	header := []string{"Contender"}
	var shown []metric
	for m := range metrics {
		if slices.ContainsFunc(o.rows, func(r row) bool { _, ok := r.sample[m]; return ok && r.err == nil }) {
			shown, header = append(shown, m), append(header, columns()[m].title)
		}
	}
	base, hasBase := o.base()
	ranked := ranking(base.sample)
	if hasBase {
		header = append(header, columns()[ranked].title+" ÷ "+base.name)
	}
	var rows [][]string
	for _, r := range o.rows {
		cells := make([]string, len(header))
		switch {
		case errors.Is(r.err, errSkipped):
			cells[0] = fmt.Sprintf("%s (%v)", r.name, r.err)
		case r.err != nil:
			cells[0] = r.name + " (**failed**)"
		default:
			cells[0] = r.name
			for i, m := range shown {
				cells[i+1] = columns()[m].format(r.sample[m])
			}
			if hasBase {
				cells[len(cells)-1] = fmt.Sprintf("%.3g", r.sample[ranked]/base.sample[ranked])
			}
		}
		rows = append(rows, cells)
	}
	printTable(w, header, rows)
}

func printTargets(w io.Writer, outcomes []outcome) {
	var rows [][]string
	for _, o := range outcomes {
		rows = append(rows, o.verdicts()...)
	}
	if len(rows) > 0 {
		fmt.Fprintf(w, "## Targets\n\n")
		printTable(w, []string{"Workload", "Contender", "Target", "Measured", "Met"}, rows)
	}
}
