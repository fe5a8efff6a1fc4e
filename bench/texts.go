package main

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
)

// texts are the large payloads: Go's own source, with its tabs, quotes and angle brackets.
type texts struct{ large, megabyte, tenMegabytes string }

func readTexts() (texts, error) {
	const megabyte = 1_000_000
	root, err := exec.Command("go", "env", "GOROOT").Output()
	if err != nil {
		return texts{}, fmt.Errorf("go env GOROOT: %w", err)
	}
	dir := filepath.Join(strings.TrimSpace(string(root)), "src", "net", "http")
	files, _ := filepath.Glob(filepath.Join(dir, "*.go")) // the length is checked below
	var source []byte
	for _, file := range files {
		data, err := os.ReadFile(file)
		if err != nil {
			return texts{}, err
		}
		source = append(source, data...)
	}
	if len(source) < megabyte {
		return texts{}, fmt.Errorf("%s has less than 1 MB of source text", dir)
	}
	first := func(n int) string { return strings.ToValidUTF8(string(source[:n]), "") }
	// The largest repeats the one before it, so that the two differ only in size.
	return texts{large: first(270_000), megabyte: first(megabyte), tenMegabytes: strings.Repeat(first(megabyte), 10)}, nil
}
