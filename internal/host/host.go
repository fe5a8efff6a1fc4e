// Package host tells what kind of place the process runs in.
package host

import (
	"os"
	"runtime/debug"
	"slices"
	"sync"
)

// Serverless reports whether the platform starts and discards instances by
// itself (AWS Lambda, Azure Functions, Cloud Run, Vercel), so that the next
// request cannot be expected to reach this process.
func Serverless() bool {
	return slices.ContainsFunc(
		[]string{"AWS_LAMBDA_FUNCTION_NAME", "FUNCTIONS_WORKER_RUNTIME", "K_SERVICE", "VERCEL"},
		func(name string) bool { return os.Getenv(name) != "" })
}

const module = "github.com/mayfly/mayfly"

// release is set by the linker in release archives.
var release string

// Version returns the version of Mayfly that is linked into this program.
var Version = sync.OnceValue(func() string {
	if release != "" {
		return release
	}
	if info, ok := debug.ReadBuildInfo(); ok {
		for _, m := range append(info.Deps, &info.Main) {
			if m.Path == module && m.Version != "" && m.Version != "(devel)" {
				return m.Version
			}
		}
	}
	return "devel"
})
