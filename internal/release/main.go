// Command release builds the static archives for every supported system into
// dist/, with their checksums. Run it in the repository's root.
package main

import (
	"bytes"
	"crypto/sha256"
	"flag"
	"fmt"
	"log"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
)

const program = "./cmd/mayfly"

func main() {
	log.SetFlags(0)
	version := flag.String("version", "devel", "the version that the binaries report")
	dist := flag.String("dist", "dist", "the folder to write to")
	systems := flag.String("systems", "linux/amd64,linux/arm64,darwin/amd64,darwin/arm64,windows/amd64,windows/arm64", "what to build for")
	flag.Parse()
	if err := release(*version, *dist, strings.Split(*systems, ",")); err != nil {
		log.Fatal(err)
	}
}

func release(version, dist string, systems []string) error {
	if err := os.MkdirAll(dist, 0o755); err != nil {
		return err
	}
	var checksums bytes.Buffer
	for _, system := range systems {
		goos, goarch, _ := strings.Cut(system, "/")
		files, err := build(version, goos, goarch)
		if err != nil {
			return fmt.Errorf("%s: %w", system, err)
		}
		name, pack := fmt.Sprintf("mayfly_%s_%s_%s.tar.gz", version, goos, goarch), tarball
		if goos == "windows" {
			name, pack = strings.TrimSuffix(name, ".tar.gz")+".zip", zipped
		}
		archive, err := pack(files)
		if err != nil {
			return err
		}
		if err := os.WriteFile(filepath.Join(dist, name), archive, 0o644); err != nil {
			return err
		}
		fmt.Fprintf(&checksums, "%x  %s\n", sha256.Sum256(archive), name)
		log.Printf("%s (%d MB)", name, len(archive)/1e6)
	}
	return os.WriteFile(filepath.Join(dist, "SHA256SUMS"), checksums.Bytes(), 0o644)
}

// build returns the contents of one system's archive.
func build(version, goos, goarch string) ([]file, error) {
	scratch, err := os.MkdirTemp("", "mayfly-release")
	if err != nil {
		return nil, err
	}
	defer os.RemoveAll(scratch)
	goCommand := func(args ...string) ([]byte, error) {
		cmd := exec.Command("go", args...)
		cmd.Env, cmd.Stderr = append(os.Environ(), "CGO_ENABLED=0", "GOOS="+goos, "GOARCH="+goarch), os.Stderr
		return cmd.Output()
	}
	binary := filepath.Join(scratch, "mayfly")
	if goos == "windows" {
		binary += ".exe"
	}
	if _, err := goCommand("build", "-trimpath", "-o", binary,
		"-ldflags", "-s -w -X github.com/mayfly/mayfly/internal/host.release="+version, program); err != nil {
		return nil, err
	}
	modules, err := goCommand("list", "-deps", "-f", "{{with .Module}}{{if not .Main}}{{.Path}} {{.Dir}}{{end}}{{end}}", program)
	if err != nil {
		return nil, err
	}
	notices, err := licences(slices.Compact(slices.Sorted(strings.Lines(string(modules)))))
	if err != nil {
		return nil, err
	}
	files := []file{{"THIRD_PARTY_LICENSES", 0o644, notices}}
	for _, path := range []string{"LICENSE", "README.md", binary} {
		data, err := os.ReadFile(path)
		if err != nil {
			return nil, err
		}
		files = append(files, file{filepath.Base(path), 0o644, data})
	}
	files[len(files)-1].mode = 0o755
	return files, nil
}

// licences joins the licences and notices of modules, each given as its path and folder.
func licences(modules []string) ([]byte, error) {
	var all bytes.Buffer
	for _, module := range modules {
		path, dir, _ := strings.Cut(strings.TrimSpace(module), " ")
		entries, err := os.ReadDir(dir)
		if err != nil {
			return nil, err
		}
		for _, entry := range entries {
			if name := strings.ToUpper(entry.Name()); entry.IsDir() ||
				!strings.HasPrefix(name, "LICEN") && !strings.HasPrefix(name, "NOTICE") && !strings.HasPrefix(name, "COPYING") {
				continue
			}
			text, err := os.ReadFile(filepath.Join(dir, entry.Name()))
			if err != nil {
				return nil, err
			}
			fmt.Fprintf(&all, "==== %s: %s\n\n%s\n", path, entry.Name(), text)
		}
	}
	return all.Bytes(), nil
}
