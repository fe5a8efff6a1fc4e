package serve

import (
	"cmp"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/mayfly/mayfly/internal/child"
	"github.com/mayfly/mayfly/internal/config"
	"github.com/mayfly/mayfly/internal/redact"
)

// A Target is what is served: one of Config, URL and Command.
type Target struct {
	Config string

	URL    string
	Header http.Header

	Command []string
	Env     []string
}

// A source gives the config that a Target stands for, and its secrets to the masker.
type source struct {
	Target
	id      string // the same whenever this Target is served on this machine
	lineage string // the variable that tells a child what its ancestors serve
	masker  *redact.Masker
	secrets []string // oldest first
	files   fileSet
}

func newSource(t Target, masker *redact.Masker) (*source, error) {
	s := &source{Target: t, masker: masker, files: fileSet{}}
	s.addSecrets(nil) // those of the environment, whatever becomes of the config
	s.id = digest(append([]string{t.URL}, t.Command...)...)
	self := s.id
	if t.Config != "" {
		path, err := filepath.Abs(t.Config)
		if err != nil {
			return nil, err
		}
		// The state must outlast a swapped link, but a loop may take any path to the file.
		resolved, _ := filepath.EvalSymlinks(path)
		s.id, self = digest(path), digest(cmp.Or(resolved, path))
		s.files.add(path)
	}
	ancestors := strings.Fields(os.Getenv(child.LineageVariable))
	if slices.Contains(ancestors, self) {
		return nil, fmt.Errorf("%s names Mayfly itself, which would start copies of itself without end; "+
			"remove that entry, or keep the other servers in a file of their own", cmp.Or(t.Config, "the command"))
	}
	s.lineage = child.LineageVariable + "=" + strings.Join(append(ancestors, self), " ")
	return s, nil
}

func digest(parts ...string) string {
	sum := sha256.Sum256(fmt.Appendf(nil, "%q", parts))
	return hex.EncodeToString(sum[:8])
}

func (s *source) load() (*config.Config, error) {
	file, err := s.read()
	if fault, ok := errors.AsType[*config.Error](err); ok {
		s.files.add(fault.Files...)
	}
	if err != nil {
		return nil, err
	}
	s.files.add(file.Files...)
	s.addSecrets(file.Secrets)
	return file, nil
}

func (s *source) read() (*config.Config, error) {
	var server config.Server
	switch u, err := url.Parse(s.URL); {
	case s.Config != "":
		return config.Load(s.Config, os.LookupEnv)
	case len(s.Command) > 0:
		server = config.Server{Name: filepath.Base(s.Command[0]), Command: s.Command[0], Args: s.Command[1:], Env: s.Env}
	case err != nil:
		return nil, errors.New("the TARGET is not a URL") // err would repeat it
	default:
		server = config.Server{Name: u.Hostname(), URL: s.URL, Headers: s.Header}
	}
	return &config.Config{Servers: []config.Server{server}, Secrets: config.SecretsOf(server)}, nil
}
