package config

import (
	"maps"
	"net/url"
	"path/filepath"
	"slices"
	"strings"
	"unicode"

	"github.com/mayfly/mayfly/internal/spelling"
)

var (
	serverLists = []string{"mcpServers", "servers", "context_servers", "mcp_servers"}
	urlKeys     = []string{"url", "serverUrl", "httpUrl"}
	includeKeys = []string{"includeTools", "enabled_tools"}
	excludeKeys = []string{"excludeTools", "disabled_tools", "disabledTools"}
	// otherServerKeys are read, but are not in the table of Mayfly's own.
	otherServerKeys = slices.Concat(urlKeys, includeKeys, excludeKeys, []string{
		"type", "transportType", "transport", "command", "args", "env", "env_vars", "envFile", "cwd", "disabled", "enabled",
		"headers", "http_headers", "env_http_headers", "bearer_token_env_var", "bearer_token", "oauth", "forwardHeaders",
	})
)

func (r *reader) servers(root *value) {
	if !r.is(root, objectKind) {
		return
	}
	mcp := r.get(root, "mcp")
	lists := append(r.all(root, serverLists...), r.all(mcp, "servers")...)
	if lists == nil {
		for _, member := range root.children {
			if nearest := spelling.Nearest(member.name, serverLists); nearest != "" && nearest != member.name {
				r.fail(member, "is not where servers are listed; did you mean %q?", nearest)
			}
		}
		r.fail(root, `lists no servers; put them under "mcpServers" (or "servers", "context_servers" or "mcp_servers")`)
	}
	excluded := r.union(append(r.all(mcp, "excluded"), r.all(root, "disabledMcpServers", "disabledMcpjsonServers")...))
	allowed := r.union(r.all(mcp, "allowed"))
	taken := map[string]*value{}
	for _, list := range lists {
		for _, v := range r.members(list) {
			r.listed = append(r.listed, v.name)
			if r.err != nil || slices.Contains(excluded, v.name) || len(allowed) > 0 && !slices.Contains(allowed, v.name) || r.isOff(v) {
				continue
			}
			if other := taken[v.name]; other != nil {
				r.fail(v, "is also at %s; keep one", other.key())
			}
			taken[v.name] = v
			r.config.Servers = append(r.config.Servers, r.server(v))
		}
	}
	r.serverEnv, r.fileEnv = nil, nil
	slices.SortFunc(r.config.Servers, func(a, b Server) int { return strings.Compare(a.Name, b.Name) })
}

// union joins lists of names.
func (r *reader) union(lists []*value) (names []string) {
	for _, list := range lists {
		names = append(names, r.words(list)...)
	}
	return names
}

// isOff reports whether a server is to be passed over, whatever else is wrong with it.
func (r *reader) isOff(v *value) bool {
	r.serverEnv, r.fileEnv = nil, nil
	if v.kind == nullKind || v.kind == stringKind && slices.Contains([]string{"//", "_comment", "$comment"}, v.name) {
		return true
	}
	for _, flag := range r.all(v, "disabled", "enabled") {
		if r.boolean(flag) == (flag.name == "disabled") {
			return true
		}
	}
	if v.parent.name == "context_servers" && r.get(v, "settings") != nil && r.all(v, "command", "url") == nil {
		r.warn(v, `passed over, since only Zed can start its extensions; give it a "command" to serve it`)
		return true
	}
	return false
}

func (r *reader) server(v *value) Server {
	s := Server{Name: v.name}
	if strings.TrimSpace(v.name) == "" || strings.ContainsFunc(v.name, unicode.IsControl) {
		r.fail(v, "give the server a name that can be printed")
	}
	if !r.is(v, objectKind) {
		return s
	}
	if file := r.get(v, "envFile"); file != nil {
		r.fileEnv = r.envFile(file)
	}
	own := keys{
		"isolation":      into(&s.Isolation, oneOf(r, IsolationCaller, IsolationSingle, IsolationShared)),
		"maxConcurrent":  into(&s.MaxConcurrent, r.count),
		"maxProcesses":   into(&s.MaxProcesses, r.count),
		"maxRequestSize": into(&s.MaxRequestSize, r.size),
		"roots":          into(&s.Roots, r.listOf(r.root)),
		"taskAfter":      into(&s.TaskAfter, r.duration),
		"idleTimeout":    into(&s.IdleTimeout, r.duration),
		"listTtl":        into(&s.ListTTL, r.durationOrZero),
	}
	known := slices.Concat(own.names(), otherServerKeys)
	if command, address, transport := r.endpoint(v, known); command != nil {
		r.local(&s, v, command)
	} else if address != nil {
		r.remote(&s, v, address, transport)
	}
	r.some(v, own)
	if list := r.get(v, includeKeys...); list != nil {
		s.IncludeTools = r.words(list)
	}
	s.ExcludeTools = r.union(r.all(v, excludeKeys...))
	for _, name := range s.ExcludeTools {
		if own, joined := strings.CutPrefix(name, s.Name+"__"); joined { // as copied from a joined list
			s.ExcludeTools = append(s.ExcludeTools, own)
		}
	}
	usesCallerDir := func(text string) bool { return strings.Contains(text, CallerDir) }
	if s.Isolation != IsolationCaller && slices.ContainsFunc(slices.Concat(s.Args, s.Env), usesCallerDir) {
		r.fail(v, `uses %s, which needs "isolation": "caller"`, CallerDir)
	}
	for _, member := range v.children {
		if nearest := misspelt(member, known); nearest != "" {
			r.warn(member, "is ignored; did you mean %q?", nearest)
		}
	}
	return s
}

// misspelt returns the known key that a member's name is near to, but is not.
func misspelt(member *value, known []string) string {
	if slices.Contains(known, member.name) || slices.Contains([]string{"timeout", "tools", "dev", "auth"}, member.name) {
		return ""
	}
	return spelling.Nearest(member.name, known)
}

// endpoint returns a server's command or its URL.
func (r *reader) endpoint(v *value, known []string) (command, address *value, transport Transport) {
	command, address, transport = r.get(v, "command"), r.get(v, "httpUrl"), TransportHTTP
	if address == nil { // Gemini CLI lets httpUrl win
		address, transport = r.get(v, "url", "serverUrl"), TransportAuto
	}
	stated := r.all(v, "type", "transportType", "transport")
	if len(stated) > 0 && stated[0].kind == stringKind {
		switch strings.NewReplacer("-", "", "_", "").Replace(strings.ToLower(r.word(stated[0]))) {
		case "stdio", "local":
			address = nil
		case "http", "streamablehttp":
			command, transport = nil, TransportHTTP
		case "sse":
			command, transport = nil, TransportSSE
		case "auto", "remote":
			command = nil
		default:
			r.fail(stated[0], `must be "stdio", "http" or "sse"`)
		}
		if command == nil && address == nil && r.all(v, "command", "url", "serverUrl", "httpUrl") != nil {
			r.fail(stated[0], `does not fit: "stdio" needs a "command", and the others a "url"`)
		}
	}
	switch {
	case command != nil && address != nil:
		r.fail(v, `has both "command" and %q; keep one`, address.name)
	case command == nil && address == nil:
		for _, member := range v.children {
			if nearest := misspelt(member, known); nearest == "command" || slices.Contains(urlKeys, nearest) {
				r.fail(member, "is not a key of a server; did you mean %q?", nearest)
			}
		}
		r.fail(v, `needs a "command" or a "url"`)
	}
	return command, address, transport
}

func (r *reader) local(s *Server, v, command *value) {
	if forward := r.get(v, "forwardHeaders"); forward != nil {
		r.fail(forward, `is only for a server with a "url"`)
	}
	if dir := r.get(v, "cwd"); dir != nil && r.string(dir) != "" {
		s.Dir = r.path(dir)
	} else if r.inProject {
		s.Dir = r.workspace
	}
	if command.kind == objectKind { // Zed once nested path, args and env
		if v, command = command, r.get(command, "path"); command == nil {
			r.fail(v, "must be a string")
			return
		}
	}
	r.environment(s, v)
	args := r.get(v, "args")
	words := []string{r.literal(command)}
	if r.is(args, listKind) {
		for _, arg := range args.children {
			s.Args = append(s.Args, r.template(arg))
		}
	}
	// Some clients take a whole command line. A first word with a slash is a path with a space in it.
	if line := strings.Fields(words[0]); s.Args == nil && len(line) > 1 && !strings.ContainsAny(line[0], `/\$`) {
		if words = line; strings.ContainsAny(command.text, `"'|&;<>`) {
			r.fail(command, `is not run by a shell; name only the program, and list its arguments in "args"`)
		}
		for _, word := range words[1:] {
			s.Args = append(s.Args, r.expand(command, word, nil))
		}
	}
	if s.Command = r.withHome(command, strings.TrimSpace(r.settled(command, r.expand(command, words[0], nil)))); s.Command == "" {
		r.fail(command, "is empty; name the program")
	}
	r.noteArgs(s.Args)
}

// environment reads env_vars, then envFile, then env; the later wins.
func (r *reader) environment(s *Server, v *value) {
	env := map[string]string{}
	for _, item := range r.items(r.get(v, "env_vars")) {
		if named := r.get(item, "name"); named != nil {
			item = named
		}
		name := r.word(item)
		if value, ok := r.lookupEnv(name); ok {
			env[name] = value
			r.noteVariable(name, value)
		}
	}
	maps.Copy(env, r.fileEnv)
	for _, member := range r.members(r.get(v, "env")) {
		if member.name == "" || strings.ContainsAny(member.name, "=\x00") {
			r.fail(member, `is not the name of a variable; write "NAME": "value"`)
		}
		if member.kind == nullKind {
			delete(env, member.name)
			s.UnsetEnv = append(s.UnsetEnv, member.name)
			continue
		}
		env[member.name] = r.expand(member, r.literal(member), r.noteVariable)
	}
	for _, name := range slices.Sorted(maps.Keys(env)) {
		s.Env = append(s.Env, name+"="+env[name])
		r.noteNamed(name, env[name])
	}
	r.serverEnv = env
}

// root is a folder as a file URI.
func (r *reader) root(v *value) string {
	text := r.word(v)
	if !strings.HasPrefix(text, "file:") && !strings.Contains(text, "://") {
		path := filepath.ToSlash(r.absolute(v, text))
		return (&url.URL{Scheme: "file", Path: "/" + strings.TrimPrefix(path, "/")}).String()
	}
	u, err := url.Parse(text)
	if err != nil || u.Scheme != "file" || u.Path == "" || u.Host != "" && u.Host != "localhost" || strings.ContainsAny(text, "?#") {
		r.fail(v, "must be a path, or a URI such as file:///srv/docs")
		return ""
	}
	return (&url.URL{Scheme: "file", Path: u.Path}).String()
}
