package serve

import (
	"os"
	"time"
)

// pollEvery is how often files are looked at. Looking, unlike a watch, follows
// a path through renames, swapped links and network file systems alike.
const pollEvery = 250 * time.Millisecond

// A fileSet is the files that a config was made of, by path.
type fileSet map[string]*watched

// watched is a file as it was when read, and when last looked at. Nil is a missing one.
type watched struct{ read, seen os.FileInfo }

func (s fileSet) add(paths ...string) {
	for _, path := range paths {
		if path != "" && s[path] == nil {
			now := look(path)
			s[path] = &watched{now, now}
		}
	}
}

// markRead is called before the files are read again, so that no later write is missed.
func (s fileSet) markRead() {
	for path, w := range s {
		w.read = look(path)
	}
}

// changed reports whether a file differs from when it was read, and all have
// stayed still since the last call: half a file may be valid, and lack its rules.
func (s fileSet) changed() bool {
	differs, still := false, true
	for path, w := range s {
		now := look(path)
		differs, still = differs || !sameVersion(now, w.read), still && sameVersion(now, w.seen)
		w.seen = now
	}
	return differs && still
}

func look(path string) os.FileInfo {
	if info, err := os.Stat(path); err == nil && info.Mode().IsRegular() { // a pipe can be read only once
		return info
	}
	return nil
}

func sameVersion(a, b os.FileInfo) bool {
	if a == nil || b == nil {
		return a == b
	}
	return os.SameFile(a, b) && a.Size() == b.Size() && a.Mode() == b.Mode() && a.ModTime().Equal(b.ModTime())
}
