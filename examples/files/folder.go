package main

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"
	"strings"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

const maxFileSize = 8 << 20

// A folder is the part of a directory tree that may be shown. The os.Root keeps
// every access inside it, even while the tree changes.
type folder struct{ root *os.Root }

func shown(name string, mode fs.FileMode) bool {
	return (name == "." || !strings.HasPrefix(name, ".")) && (mode.IsDir() || mode.IsRegular())
}

// resolve cleans a path and checks that each step of it is shown.
func (f folder) resolve(name string) (string, fs.FileInfo, error) {
	clean := path.Clean(name)
	if !fs.ValidPath(clean) || strings.Contains(clean, `\`) {
		return "", nil, fmt.Errorf("%.200q is not a relative path inside the folder, with forward slashes: %w", name, fs.ErrNotExist)
	}
	var sofar string
	var info fs.FileInfo
	for step := range strings.SplitSeq(clean, "/") {
		var err error
		sofar = path.Join(sofar, step)
		if info, err = f.root.Lstat(sofar); err != nil || !shown(step, info.Mode()) {
			return "", nil, fmt.Errorf("%.200q: %w (links and names that begin with a dot are not shown)", name, fs.ErrNotExist)
		}
	}
	return clean, info, nil
}

// text returns the text at a resolved path, with \n for line ends.
func (f folder) text(name string, info fs.FileInfo) (string, error) {
	if info.IsDir() {
		return "", fmt.Errorf("%q is a folder; list it instead", name)
	}
	if info.Size() > maxFileSize {
		return "", fmt.Errorf("%q is larger than the limit of %d MiB", name, maxFileSize>>20)
	}
	file, err := f.root.Open(name)
	if err != nil {
		return "", fmt.Errorf("%q cannot be opened: %w", name, unwrapPath(err))
	}
	defer file.Close()
	data, err := io.ReadAll(transform.NewReader(io.LimitReader(file, maxFileSize), unicode.BOMOverride(transform.Nop)))
	if err != nil {
		return "", fmt.Errorf("%q cannot be read: %w", name, unwrapPath(err))
	}
	if bytes.IndexByte(data, 0) >= 0 {
		return "", fmt.Errorf("%q is not text", name)
	}
	return strings.ReplaceAll(string(data), "\r\n", "\n"), nil
}

// unwrapPath drops a file's full path, which is not the client's business.
func unwrapPath(err error) error {
	if e, ok := errors.AsType[*fs.PathError](err); ok {
		return e.Err
	}
	return err
}
