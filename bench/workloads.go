package main

import (
	"fmt"
	"slices"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/mayfly/mayfly/bench/internal/fixture"
)

const word = "hello"

// A workload is one table.
type workload struct {
	name, about string
	main        bool   // it gets rounds of full length
	driver      driver // nil for overHTTP
	inFlight    int    // 0 for 32
	call        *call
	contenders  []contender
	targets     []target
}

func workloads(t texts, listeners int) []workload {
	headline := mainWorkloads(t)
	for i := range headline {
		headline[i].main = true
	}
	return slices.Concat(headline, overheads(listeners), growth(t), features(t), commands(t))
}

func mainWorkloads(t texts) []workload {
	less := func(factor float64) []target { return []target{timesLess(cpuEach, factor)} }
	return []workload{
		{
			name: "library/echo", about: "`echo` of one word.",
			call: echo("echo", word), contenders: append(libraries(), floor()), targets: less(4),
		}, {
			name: "library/quote", about: "`quote` of 20 items, returned as structured content and as text.",
			call: quote(20), contenders: libraries(), targets: less(5),
		}, {
			name: "library/large", about: "`echo` of 270 KB of source text.",
			call: echo("echo", t.large), contenders: libraries(), targets: less(3),
		}, {
			name: "library/list", about: "`tools/list` of 200 tools.",
			call: listTools(200), contenders: libraries(), targets: less(50),
		}, {
			name: "gateway/stdio", about: "A small call to a legacy stdio server. The child runs on the driver's core and is not counted.",
			call: echo("echo", word), contenders: []contender{gatewayToChild(), mcpProxy("--stateless")},
			targets: append(less(10), atMost(peakMemory, 60e6)),
		}, {
			name: "gateway/http", about: "A small call to a modern HTTP server, which runs on the driver's core and is not counted. The plain proxies read nothing.",
			call: echo("echo", word), contenders: []contender{gatewayTo("mayfly", ""), reverseProxy(), nginx()},
			targets: []target{atMostTimes(cpuEach, 1)},
		}, {
			name: "client/small", about: "The client's side of `echo` of one word, over HTTP. Mayfly's server answers from the other core.",
			driver: asClient, contenders: append(clients(word), clientFloor()), targets: less(2),
		}, {
			name: "client/large", about: "The client's side of `echo` of 270 KB.",
			driver: asClient, contenders: clients(t.large), targets: less(2),
		}, {
			name: "stdio/echo", about: "Serving `echo` of one word over stdio.",
			driver: overStdio, call: echo("echo", word), contenders: stdioServers(), targets: less(2),
		}, {
			name: "stdio/large", about: "Serving `echo` of 270 KB over stdio.",
			driver: overStdio, call: echo("echo", t.large), contenders: stdioServers(), targets: less(2),
		},
	}
}

func overheads(listeners int) []workload {
	unguarded := gatewayToChildren(1).named("mayfly serve, plain", peer).with("--admin off")
	return []workload{
		{
			name: "overhead/guard", about: "A small call to a stdio child with an RS256 JWT for each connection, five rules and `/metrics`; and with no authentication, no rules and `--admin off`.",
			call: echo("s0__echo", word), contenders: []contender{guardedGateway(), unguarded}, targets: []target{atMostTimes(cpuEach, 1.25)},
		}, {
			name: "overhead/forward", about: "A small call at the replica that owns the child, and at another. A forwarded call counts both replicas and nats-server, all on one core; neither counts the child.",
			call:       echo("s0__echo", word),
			contenders: []contender{replicas("owner", "front").named("mayfly serve, forwarded", subject), replicas("front").named("mayfly serve, local", peer)},
			targets:    []target{atMostTimes(cpuEach, 3)},
		}, {
			name: "overhead/sealed", about: "A call that asks one question. CPU and rate are for each of its two rounds; the latencies are for both.",
			contenders: []contender{
				library("features", "").named("mayfly, sealed round", subject).calling(confirm(word)),
				library("features", "").named("mayfly, plain call", peer).calling(echo("echo", word)),
			},
			targets: []target{atMostTimes(cpuEach, 1.5)},
		}, {
			name: "listeners", about: fmt.Sprintf("%d idle listen streams, and one change to the list of tools. Memory is the growth of the resident set; the time includes the driver's reading.", listeners),
			driver: withListeners(listeners), contenders: []contender{library("features", ""), gatewayTo("features", "")},
			targets: []target{atMost(memoryEach, 40e3), atMost(reachTime, 1)},
		}, {
			name: "start", about: "From starting a server of 200 tools to its first reply over stdio, one at a time.",
			driver: fromStart, call: echo("echo", word), contenders: stdioServers(), targets: []target{atMostTimes(wallTime, 1)},
		},
	}
}

// growth compares Mayfly with itself at a tenth of the input.
func growth(t texts) (all []workload) {
	pair := func(name, about string, inFlight int, targets []target, large, small contender) {
		large.role, small.role = subject, peer
		all = append(all, workload{name: "growth/" + name, about: about, inFlight: inFlight, targets: targets, contenders: []contender{large, small}})
	}
	sized := func(c contender, size string, call *call) contender {
		return c.named(c.name+", "+size, subject).calling(call)
	}
	small, megabyte, tenMegabytes := echo("echo", word), echo("echo", t.megabyte), echo("echo", t.tenMegabytes)
	for _, through := range []struct {
		name string
		of   func(folder, args string) contender
	}{{"library", library}, {"gateway", gatewayTo}} {
		plain, thousand, tenThousand := through.of("mayfly", ""), through.of("mayfly", "-tools 1000"), through.of("mayfly", "-tools 10000")
		pair("payload/"+through.name, "`echo` of source text, 4 in flight.", 4, linear(),
			sized(plain, "10 MB", tenMegabytes), sized(plain, "1 MB", megabyte))
		pair("tools-list/"+through.name, "Every page of `tools/list`, 4 in flight.", 4, linear(),
			sized(tenThousand, "10,000 tools", listTools(10_000)), sized(thousand, "1,000 tools", listTools(1000)))
		pair("tools-call/"+through.name, "`echo` of one word.", 0, flat(),
			sized(tenThousand, "10,000 tools", small), sized(thousand, "1,000 tools", small))
	}
	pair("upstreams-list", "Every page of the joined `tools/list` of stdio children with 20 tools each.", 0, linear(),
		sized(gatewayToChildren(100), "100 upstreams", listTools(2000)), sized(gatewayToChildren(10), "10 upstreams", listTools(200)))
	pair("upstreams-call", "`echo` of one word to one of the stdio children.", 0, flat(),
		sized(gatewayToChildren(100), "100 upstreams", echo("s5__echo", word)), sized(gatewayToChildren(10), "10 upstreams", echo("s5__echo", word)))
	return all
}

// features has each feature with a small input and a large one.
func features(t texts) (all []workload) {
	for _, size := range []struct {
		name, about, text, uri string
		steps, inFlight        int
	}{
		{"small", "one word", fixture.SmallText, fixture.SmallURI, 5, 0},
		{"large", "270 KB", t.large, fixture.LargeURI, 80, 8},
	} {
		add := func(name, about string, call *call, contenders ...contender) {
			if size.inFlight > 0 {
				about += fmt.Sprintf(" %d in flight.", size.inFlight)
			}
			all = append(all, workload{name: name + "/" + size.name, about: about, inFlight: size.inFlight, call: call, contenders: contenders})
		}
		var readers []contender
		for _, c := range append(goLibraries("-resources text"), typeScript().with("text"), gatewayTo("mayfly", "-resources text").named("mayfly serve", reference)) {
			readers = append(readers, c.given(t.large))
		}
		both := []contender{library("features", ""), gatewayTo("features", "")}

		add("legacy/library", "A client of revision "+legacyVersion+": `echo` of "+size.about+".", legacy(echo("echo", size.text)), libraries()...)
		add("legacy/gateway", "A legacy client's `echo` of "+size.about+", to a legacy stdio server.", legacy(echo("echo", size.text)), gatewayToChild(), mcpProxy(""))
		add("resource", "`resources/read` of "+size.about+", which may not be cached.", read(size.uri, size.text), readers...)
		add("cache", "`resources/read` of "+size.about+" from the gateway's cache. The upstream refuses a second read.", read(size.uri, size.text),
			gatewayTo("features", "-resources text").given(t.large))
		add("progress", fmt.Sprintf("A call with %d progress notifications.", size.steps), count(size.steps),
			append(goLibraries("-progress"), gatewayTo("mayfly", "-progress").named("mayfly serve", reference))...)
		add("handle/stored", "Two calls: store "+size.about+"; then read and delete it. The store is embedded and syncs its writes.", viaHandle("store", "take", size.text), both...)
		add("task", "A whole task that returns "+size.about+", polled every 10 ms. The store is embedded and syncs its writes.", task(size.text), both...)
	}
	return append(all, workload{
		name: "handle/sealed", about: "Two calls: put a text in a sealed handle; then read it. A handle holds at most 1 KB.",
		contenders: []contender{
			library("features", "").named("mayfly, one word", subject).calling(viaHandle("seal", "unseal", word)),
			library("features", "").named("mayfly, 800 bytes", subject).calling(viaHandle("seal", "unseal", t.large[:800])),
		},
	})
}

func commands(t texts) []workload {
	arguments, _ := jsontext.AppendQuote([]byte(`{"text":`), t.large) // it is valid UTF-8
	const against = " against a running server, from start to exit."
	return []workload{
		{
			name: "command/call/small", about: "`mayfly call` of one word" + against,
			driver: asCommand(word, 1), contenders: []contender{commandLine("call echo text="+word, "")},
		}, {
			name: "command/call/large", about: "`mayfly call` of 270 KB" + against,
			driver: asCommand(t.large, 1), contenders: []contender{commandLine("call echo @text", "").given(string(arguments) + "}")},
		}, {
			name: "command/ls/small", about: "`mayfly ls` of 200 tools" + against,
			driver: asCommand("quote", 199), contenders: []contender{commandLine("ls", "")},
		}, {
			name: "command/ls/large", about: "`mayfly ls` of 10,000 tools" + against,
			driver: asCommand("quote", 9999), contenders: []contender{commandLine("ls", "-tools 10000")},
		},
	}
}
