package main

import (
	"context"
	"fmt"
	"io/fs"
	"path"
	"regexp"
	"strings"

	"github.com/mayfly/mayfly/mcp"
)

// What one reply may hold, so that it fits a model's context.
const (
	maxEntries   = 1000
	maxReadSize  = 256 << 10
	maxMatchSize = 300
)

type listArgs struct {
	Path  string `json:"path" default:"." description:"The folder to list."`
	After string `json:"after,omitzero" description:"List only the names after this one, to go on from a long list."`
}

type listing struct {
	Entries []entry `json:"entries"`
	More    bool    `json:"more,omitzero" description:"There are further entries."`
}

type entry struct {
	Name   string `json:"name"`
	Folder bool   `json:"folder,omitzero"`
	Bytes  int64  `json:"bytes,omitzero"`
}

func (f folder) list(_ context.Context, in listArgs) (out listing, err error) {
	name, info, err := f.resolve(in.Path)
	if err != nil {
		return out, err
	}
	if !info.IsDir() {
		return out, fmt.Errorf("%q is a file; read it instead", name)
	}
	entries, err := fs.ReadDir(f.root.FS(), name)
	if err != nil {
		return out, fmt.Errorf("%q cannot be listed: %w", name, unwrapPath(err))
	}
	for _, e := range entries {
		if e.Name() <= in.After || !shown(e.Name(), e.Type()) {
			continue
		}
		if out.More = len(out.Entries) == maxEntries; out.More {
			break
		}
		item := entry{Name: e.Name(), Folder: e.IsDir()}
		if info, err := e.Info(); err == nil && !e.IsDir() {
			item.Bytes = info.Size()
		}
		out.Entries = append(out.Entries, item)
	}
	return out, nil
}

type searchArgs struct {
	Pattern string `json:"pattern" minLength:"1" maxLength:"1000" description:"A regular expression (RE2). Begin it with (?i) to ignore case."`
	Path    string `json:"path" default:"." description:"The folder or file to search."`
	Names   string `json:"names" default:"*" description:"Search only files whose names fit this glob, such as *.go."`
	Limit   int    `json:"limit" default:"50" minimum:"1" maximum:"1000" description:"The most matches to return."`
}

type findings struct {
	Matches []match `json:"matches"`
	More    bool    `json:"more,omitzero" description:"There are further matches."`
	Skipped int     `json:"skipped,omitzero" description:"How many files or folders were binary, too large or unreadable."`
}

type match struct {
	Path string `json:"path"`
	Line int    `json:"line"`
	Text string `json:"text" description:"The line, or the part of a long one around the match."`
}

func (f folder) search(ctx context.Context, in searchArgs) (out findings, err error) {
	pattern, err := regexp.Compile(in.Pattern)
	if err != nil {
		return out, err
	}
	if _, err := path.Match(in.Names, ""); err != nil || strings.Contains(in.Names, "/") {
		return out, fmt.Errorf("names: %.200q is not a glob for a file's name, such as *.go; give the folder as path", in.Names)
	}
	start, _, err := f.resolve(in.Path)
	if err != nil {
		return out, err
	}
	err = fs.WalkDir(f.root.FS(), start, func(name string, e fs.DirEntry, err error) error {
		switch {
		case err != nil:
			out.Skipped++
		case e.IsDir() && !shown(e.Name(), e.Type()):
			return fs.SkipDir
		case !e.IsDir() && shown(e.Name(), e.Type()):
			if fits, _ := path.Match(in.Names, e.Name()); fits {
				f.searchFile(name, e, pattern, in.Limit, &out)
			}
		}
		if out.More {
			return fs.SkipAll
		}
		return ctx.Err()
	})
	return out, err
}

func (f folder) searchFile(name string, e fs.DirEntry, pattern *regexp.Regexp, limit int, out *findings) {
	var text string
	info, err := e.Info()
	if err == nil {
		text, err = f.text(name, info)
	}
	if err != nil {
		out.Skipped++
	}
	number := 0
	for line := range strings.Lines(text) {
		number++
		line = strings.TrimSuffix(line, "\n")
		at := pattern.FindStringIndex(line)
		if at == nil {
			continue
		}
		if out.More = len(out.Matches) == limit; out.More {
			return
		}
		from := max(0, min(at[0]-maxMatchSize/3, len(line)-maxMatchSize))
		excerpt := strings.ToValidUTF8(line[from:min(from+maxMatchSize, len(line))], "")
		out.Matches = append(out.Matches, match{name, number, strings.Clone(excerpt)})
	}
}

type file struct {
	Path string `json:"path" description:"The file to read."`
}

type readArgs struct {
	file
	From  int `json:"from" default:"1" minimum:"1" description:"The first line to return."`
	Lines int `json:"lines" default:"2000" minimum:"1" description:"The most lines to return."`
}

func (f folder) read(_ context.Context, in readArgs) (string, error) {
	text, err := f.whole(in.Path)
	if err != nil {
		return "", err
	}
	var out strings.Builder
	number := 0
	for line := range strings.Lines(text) {
		switch number++; {
		case number < in.From:
		case number-in.From == in.Lines || (out.Len() > 0 && out.Len()+len(line) > maxReadSize):
			return fmt.Sprintf("%s[The file goes on: read it from line %d.]", &out, number), nil
		case len(line) > maxReadSize:
			fmt.Fprintf(&out, "%s [This line is cut: it has %d bytes.]\n", strings.ToValidUTF8(line[:maxReadSize], ""), len(line))
		default:
			out.WriteString(line)
		}
	}
	if in.From > max(number, 1) {
		return "", fmt.Errorf("%q has only %d lines", in.Path, number)
	}
	return out.String(), nil
}

func (f folder) resource(_ context.Context, in file) (string, error) {
	text, err := f.whole(in.Path)
	if err != nil {
		missing := mcp.ResourceNotFound("file:///" + in.Path)
		missing.Message = err.Error()
		return "", missing
	}
	return text, nil
}

func (f folder) whole(name string) (string, error) {
	name, info, err := f.resolve(name)
	if err != nil {
		return "", err
	}
	return f.text(name, info)
}
