package check

import (
	"net/url"
	"path/filepath"
	"slices"

	"github.com/go-json-experiment/json"

	"github.com/mayfly/mayfly/internal/scan"
	"github.com/mayfly/mayfly/mcp"
)

// about returns the result of server/discover, or of a legacy server's initialize.
func (s *server) about() mcp.Object {
	if s.discover != nil {
		result, _ := s.discover.result()
		return result
	}
	_, _, handshake := s.overheard()
	return handshake
}

func (s *server) capabilities() mcp.Object { return object(s.about().Get("capabilities")) }

func (s *server) label() string {
	if u, err := url.Parse(s.url); err == nil && s.url != "" {
		return u.Scheme + "://" + u.Host + u.EscapedPath()
	}
	return filepath.Base(s.target.Command.Path)
}

func (s *server) summary() Summary {
	sum := Summary{Target: s.label(), Transport: s.status.Transport, Era: Legacy, Versions: []string{s.status.Version}}
	info := object(s.about().Get("serverInfo"))
	if s.discover != nil {
		sum.Era, sum.Versions = Modern, s.versions()
		if s.discover.succeeded() {
			info = object(s.discover.answer.Meta.Get(mcp.MetaServerInfo))
		}
		if s.modern && !slices.Contains(sum.Versions, mcp.Version) {
			sum.Versions = append(sum.Versions, mcp.Version)
		}
		if result, ok := s.greeted.result(); ok {
			if sum.Era = Dual; !slices.Contains(sum.Versions, result.Text("protocolVersion")) {
				sum.Versions = append(sum.Versions, result.Text("protocolVersion"))
			}
		}
	}
	sum.Name, sum.Version = info.Text("name"), info.Text("version")
	return sum
}

// versions returns those that the answer to server/discover names.
func (s *server) versions() []string {
	list := s.about().Get("supportedVersions")
	if s.discover.code() == mcp.CodeUnsupportedVersion {
		list = object(s.discover.answer.Error.Data).Get("supported")
	}
	return texts(list)
}

// texts returns a JSON array of strings, or nil for anything else.
func texts(array mcp.Raw) (list []string) {
	if json.Unmarshal(array, &list, scan.Lenient) != nil {
		return nil
	}
	return list
}
