package main

import (
	"fmt"
	"slices"
	"strings"
)

// A contender is one row of a table: some programs, of which the driver talks to the last.
type contender struct {
	name     string
	role     role
	programs []program
	call     *call // instead of the workload's
	jit      bool  // it needs a long warm-up
}

type role int

const (
	subject   role = iota // held to the workload's targets
	peer                  // the best of these is what ratios refer to
	reference             // only shown
)

// A program is a process to start, in a folder of the contender's own.
// Its command, config and ready may have these placeholders:
//
//	${go:PACKAGE}           the binary of a main package
//	${path:NAME}, ${node}   an installed program; without it the contender is skipped
//	${addr:X}, ${port:X}    a free loopback address; the driver dials "front"
//	${issuer}               a mock authorization server, whose tokens the driver then sends
//	${root}, ${dir}, ${driverCore}
type program struct {
	command string            // split at spaces
	config  string            // written to the file "config"
	data    map[string]string // other files, by name
	ready   string            // the address or URL that answers once it has started
	beside  bool              // it runs on the driver's core, and is not measured
}

func (c contender) named(name string, r role) contender {
	c.name, c.role = name, r
	return c
}

func (c contender) calling(call *call) contender {
	c.call = call
	return c
}

// with adds arguments to the last program.
func (c contender) with(args string) contender {
	c.programs = slices.Clone(c.programs)
	c.programs[len(c.programs)-1].command += " " + args
	return c
}

// given provides the file "text" to the programs.
func (c contender) given(text string) contender {
	c.programs = slices.Clone(c.programs)
	c.programs[0].data = map[string]string{"text": text}
	return c
}

// inGo returns a contender for Mayfly and one for each Go peer, from the name of its folder.
func inGo(programs func(folder string) []program) []contender {
	return []contender{
		{name: "mayfly", programs: programs("mayfly")},
		{name: "go-sdk", role: peer, programs: programs("gosdk")},
		{name: "mcp-go", role: peer, programs: programs("mcpgo")},
	}
}

func httpServer(folder, args string) program {
	return program{command: "${go:./bench/servers/" + folder + "} -listen ${addr:front} " + args, ready: "${addr:front}"}
}

func upstream(folder, args string) program {
	return program{command: "${go:./bench/servers/" + folder + "} -listen ${addr:upstream} " + args, ready: "${addr:upstream}", beside: true}
}

const (
	upstreamURL = "http://${addr:upstream}/mcp"
	legacyChild = "taskset -c ${driverCore} ${go:./bench/servers/legacy}"
)

func library(folder, args string) contender {
	return contender{name: "mayfly", programs: []program{httpServer(folder, args)}}
}

func goLibraries(args string) []contender {
	return inGo(func(folder string) []program { return []program{httpServer(folder, args)} })
}

func libraries() []contender { return append(goLibraries(""), typeScript()) }

func stdioServers() []contender {
	return inGo(func(folder string) []program { return []program{{command: "${go:./bench/servers/" + folder + "}"}} })
}

func clientAndServer(folder, text string) []program {
	client := program{command: "${go:./bench/clients/" + folder + "} -text text -url " + upstreamURL, data: map[string]string{"text": text}}
	return []program{upstream("mayfly", ""), client}
}

func clients(text string) []contender {
	return inGo(func(folder string) []program { return clientAndServer(folder, text) })
}

func clientFloor() contender {
	return contender{name: "net/http floor", role: reference, programs: clientAndServer("floor", word)}
}

func typeScript() contender {
	return contender{name: "typescript", role: peer, jit: true, programs: []program{
		{command: "${node} ${root}/bench/servers/typescript/server.mjs ${addr:front}", ready: "${addr:front}"},
	}}
}

func floor() contender { return library("floor", "").named("net/http floor", reference) }

// serve is `mayfly serve`. Its flags only keep it out of other programs' way.
func serve(name, args string) program {
	return program{
		command: fmt.Sprintf("${go:./cmd/mayfly} serve --listen ${addr:%[1]s} --admin ${addr:%[1]s-admin} --state %[1]s-state %s", name, args),
		ready:   "http://${addr:" + name + "}/readyz",
	}
}

func gatewayToChild() contender {
	return contender{name: "mayfly serve", programs: []program{serve("front", "-- "+legacyChild)}}
}

func gatewayTo(folder, args string) contender {
	return contender{name: "mayfly serve", programs: []program{upstream(folder, args), serve("front", upstreamURL)}}
}

// configured is `mayfly serve` with a config file of so many legacy children, named s0 and up.
func configured(name, args string, children int, isolation, settings string) program {
	var servers []string
	for i := range children {
		servers = append(servers, fmt.Sprintf(`"s%d": {"command": "taskset", "args": ["-c", "${driverCore}", "${go:./bench/servers/legacy}", "-tools", "20"], "isolation": %q}`, i, isolation))
	}
	p := serve(name, "--config config "+args)
	p.config = `{"mcpServers": {` + strings.Join(servers, ", ") + `}, "mayfly": {` + settings + `}}`
	return p
}

func gatewayToChildren(children int) contender {
	return contender{name: "mayfly serve", programs: []program{configured("front", "", children, "shared", "")}}
}

func guardedGateway() contender {
	return contender{name: "mayfly serve, guarded", programs: []program{configured("front", "", 1, "shared", `
		"publicUrl": "http://${addr:front}",
		"auth": {"issuer": "${issuer}"},
		"rules": [
			{"deny": {"tools": ["delete_*", "drop_*"]}},
			{"allow": {"servers": ["*"]}, "groups": ["admins"]},
			{"allow": {"resources": ["file:///docs/*"]}, "scopes": ["tools:read"]},
			{"deny": {"servers": ["s0"]}, "callers": ["guest-*"]},
			{"allow": {"servers": ["s0"], "tools": ["echo", "quote*"]}, "groups": ["staff"], "scopes": ["tools:call"]}
		]`)}}
}

// replicas share one child, which belongs to the first of them to start.
func replicas(names ...string) contender {
	c := contender{programs: []program{{
		command: "${go:github.com/nats-io/nats-server/v2} --jetstream --store_dir nats --addr 127.0.0.1 --port ${port:nats}",
		ready:   "${addr:nats}",
		beside:  len(names) == 1, // a local call does not pass through it
	}}}
	for _, name := range names {
		c.programs = append(c.programs, configured(name, "--cluster nats://${addr:nats}", 1, "single", ""))
	}
	return c
}

func mcpProxy(args string) contender {
	return contender{name: "mcp-proxy", role: peer, jit: true, programs: []program{{
		command: "${node} ${root}/interop/node_modules/.bin/mcp-proxy --host 127.0.0.1 --port ${port:front} --server stream --no-eventStore " + args + " -- " + legacyChild,
		ready:   "${addr:front}",
	}}}
}

func reverseProxy() contender {
	return contender{name: "ReverseProxy", role: peer, programs: []program{upstream("mayfly", ""), httpServer("reverseproxy", "-upstream ${addr:upstream}")}}
}

func nginx() contender {
	return contender{name: "nginx", role: reference, programs: []program{upstream("mayfly", ""), {
		command: "${path:nginx} -p ${dir} -c config -e stderr",
		ready:   "${addr:front}",
		config: `daemon off; master_process off; pid nginx.pid; error_log stderr;
			events {}
			http {
				access_log off; keepalive_requests 1000000000; keepalive_timeout 1h;
				client_body_buffer_size 1m; proxy_buffers 64 16k;
				client_body_temp_path tmp; proxy_temp_path tmp; fastcgi_temp_path tmp; uwsgi_temp_path tmp; scgi_temp_path tmp;
				upstream mcp { server ${addr:upstream}; keepalive 64; keepalive_requests 1000000000; }
				server {
					listen ${addr:front};
					location / { proxy_pass http://mcp; proxy_http_version 1.1; proxy_set_header Connection ""; proxy_set_header Host ${addr:upstream}; }
				}
			}`,
	}}}
}

// commandLine runs `mayfly` against a library server.
func commandLine(args, serverArgs string) contender {
	return contender{name: "mayfly", programs: []program{upstream("mayfly", serverArgs), {command: "${go:./cmd/mayfly} " + args + " " + upstreamURL}}}
}
