package child

import (
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
)

// inherited names the variables that a child gets without asking.
var inherited = strings.Fields(`
	PATH HOME USER LOGNAME SHELL TERM TZ LANG LANGUAGE TMPDIR TMP TEMP
	XDG_CACHE_HOME XDG_CONFIG_HOME XDG_DATA_HOME XDG_STATE_HOME XDG_RUNTIME_DIR
	HTTP_PROXY HTTPS_PROXY ALL_PROXY NO_PROXY
	SSL_CERT_FILE SSL_CERT_DIR NODE_EXTRA_CA_CERTS REQUESTS_CA_BUNDLE CURL_CA_BUNDLE
	GOPATH GOROOT GOCACHE GOMODCACHE GOFLAGS GOTOOLCHAIN JAVA_HOME NPM_CONFIG_CACHE UV_CACHE_DIR
	APPDATA LOCALAPPDATA HOMEDRIVE HOMEPATH USERNAME USERPROFILE COMSPEC PATHEXT
	PROCESSOR_ARCHITECTURE PROGRAMDATA PROGRAMFILES PROGRAMFILES(X86) SYSTEMDRIVE SYSTEMROOT WINDIR`)

// LineageVariable lists what a process's Mayfly ancestors serve. It is
// inherited, so that a config that names Mayfly itself is caught.
const LineageVariable = "MAYFLY_LINEAGE"

// environment returns given, after the part of this process's environment that
// is safe for any child: where things are, locale, proxies and certificates.
func environment(given []string) []string {
	safe := slices.DeleteFunc(os.Environ(), func(entry string) bool {
		name, _, _ := strings.Cut(strings.ToUpper(entry), "=")
		return !slices.Contains(inherited, name) && !strings.HasPrefix(name, "LC_") && name != LineageVariable
	})
	return slices.DeleteFunc(append(safe, given...), func(entry string) bool {
		name, _, _ := strings.Cut(entry, "=")
		return slices.Contains(given, name)
	})
}

// lookPath finds a bare command on the child's PATH, which its config may have set.
func lookPath(name string, env []string) string {
	if filepath.Base(name) != name {
		return name
	}
	for _, entry := range slices.Backward(env) {
		if key, path, _ := strings.Cut(entry, "="); strings.EqualFold(key, "PATH") {
			for _, dir := range filepath.SplitList(path) {
				if found, err := exec.LookPath(filepath.Join(dir, name)); err == nil && filepath.IsAbs(dir) {
					return found
				}
			}
			break
		}
	}
	return name
}
