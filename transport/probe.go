package transport

import (
	"errors"
	"slices"

	"github.com/go-json-experiment/json"

	"github.com/mayfly/mayfly/internal/legacy"
	"github.com/mayfly/mayfly/mcp"
)

type era int

const (
	eraUnknown era = iota
	eraModern
	eraLegacy
)

func probeRequest() *mcp.Request {
	return &mcp.Request{Method: mcp.MethodDiscover, Meta: mcp.RequestMeta{ClientInfo: self()}}
}

// eraOf reads the answer to the probe. Anything but a modern answer means a legacy server.
func eraOf(res mcp.Result, err error) (era, error) {
	var versions []string
	switch mcp.CodeOf(err) {
	case 0:
		if json.Unmarshal(res.Members.Get("supportedVersions"), &versions) != nil {
			return eraLegacy, nil
		}
	case mcp.CodeUnsupportedVersion:
		versions = supportedVersions(err)
	case mcp.CodeHeaderMismatch, mcp.CodeMissingCapability:
		return eraModern, nil
	case mcp.CodeUnavailable, mcp.CodeOutcomeUnknown, mcp.CodeOverloaded, mcp.CodeForbidden:
		if mcp.AsError(err).Peer { // another Mayfly, whose own upstream is in trouble
			return eraModern, nil
		}
		return eraUnknown, err
	default:
		return eraLegacy, nil
	}
	switch {
	case slices.Contains(versions, mcp.Version):
		return eraModern, nil
	case slices.ContainsFunc(versions, legacy.IsVersion):
		return eraLegacy, nil
	}
	return eraUnknown, mcp.Errorf(mcp.CodeUnavailable, "the server speaks only protocol versions %.200q, and Mayfly speaks %s and older", versions, mcp.Version)
}

// supportedVersions returns what an unsupported-version error offers instead.
func supportedVersions(err error) []string {
	var data struct {
		Supported []string `json:"supported"`
	}
	if e, ok := errors.AsType[*mcp.Error](err); ok && e.Code == mcp.CodeUnsupportedVersion {
		_ = json.Unmarshal(e.Data, &data) // without data it offers nothing
	}
	return data.Supported
}
