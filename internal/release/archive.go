package main

import (
	"archive/tar"
	"archive/zip"
	"bytes"
	"compress/gzip"
	"errors"
	"io/fs"
	"testing/fstest"
	"time"
)

type file struct {
	name string
	mode fs.FileMode
	data []byte
}

// folder gives every file one date, so that the same source makes the same archive.
func folder(files []file) fs.FS {
	all := fstest.MapFS{}
	for _, f := range files {
		all[f.name] = &fstest.MapFile{Data: f.data, Mode: f.mode, ModTime: time.Date(2026, 7, 28, 0, 0, 0, 0, time.UTC)}
	}
	return all
}

func tarball(files []file) ([]byte, error) {
	var archive bytes.Buffer
	compressed := gzip.NewWriter(&archive)
	w := tar.NewWriter(compressed)
	err := errors.Join(w.AddFS(folder(files)), w.Close(), compressed.Close())
	return archive.Bytes(), err
}

func zipped(files []file) ([]byte, error) {
	var archive bytes.Buffer
	w := zip.NewWriter(&archive)
	err := errors.Join(w.AddFS(folder(files)), w.Close())
	return archive.Bytes(), err
}
