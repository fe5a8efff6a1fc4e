package config

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"strings"
	"unicode/utf8"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

const maxFileSize = 16 << 20

// readText reads a file that is UTF-8, or UTF-16 with a byte-order mark.
func readText(path string) (string, error) {
	data, err := readAtMost(path, maxFileSize+1)
	if err != nil {
		reason := err
		if e, ok := errors.AsType[*fs.PathError](err); ok {
			reason = e.Err
		}
		return "", &Error{File: path, Problem: "cannot be read: " + reason.Error(), Cause: err}
	}
	if len(data) > maxFileSize {
		return "", &Error{File: path, Problem: fmt.Sprintf("is larger than the limit of %d MiB; move the servers to a file of their own", maxFileSize>>20)}
	}
	text := string(data)
	for offset, c := range text {
		if _, size := utf8.DecodeRuneInString(text[offset:]); c == 0 || c == utf8.RuneError && size == 1 {
			return "", &Error{File: path, Line: lineAt(text, offset), Problem: "is not UTF-8 text; save the file as UTF-8"}
		}
	}
	return text, nil
}

func readAtMost(path string, size int64) ([]byte, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	return io.ReadAll(io.LimitReader(transform.NewReader(file, unicode.BOMOverride(transform.Nop)), size))
}

func lineAt(text string, offset int) int { return 1 + strings.Count(text[:offset], "\n") }
