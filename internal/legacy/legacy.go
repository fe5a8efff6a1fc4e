// Package legacy translates between 2026-07-28 and the revisions that open with
// initialize, so that nothing else has to know them.
//
// A [Front] lifts a legacy client's messages into requests for a Handler. An
// [Upstream] lowers requests onto a session with a legacy server.
package legacy

import (
	"slices"

	"github.com/mayfly/mayfly/internal/scan"
	"github.com/mayfly/mayfly/mcp"
)

// The legacy revisions. Dates compare as strings.
const (
	v20241105 = "2024-11-05"
	v20250326 = "2025-03-26"
	v20250618 = "2025-06-18"
	v20251125 = "2025-11-25"
)

// IsVersion reports whether version is a legacy revision that this package speaks.
func IsVersion(version string) bool {
	return slices.Contains([]string{v20241105, v20250326, v20250618, v20251125}, version)
}

// What only legacy revisions have.
const (
	methodInitialize  = "initialize"
	methodPing        = "ping"
	methodSetLevel    = "logging/setLevel"
	methodSubscribe   = "resources/subscribe"
	methodUnsubscribe = "resources/unsubscribe"
	methodTaskResult  = "tasks/result"

	notifyInitialized  = "notifications/initialized"
	notifyRootsChanged = "notifications/roots/list_changed"

	sessionHeader   = "Mcp-Session-Id"
	metaRelatedTask = "io.modelcontextprotocol/related-task"

	codeNoSession        mcp.Code = -32000
	codeResourceNotFound mcp.Code = -32002
	codeURLRequired      mcp.Code = -32042
)

// A modern retry cannot say that a question will get no answer, but a parked
// call must hear it. These _meta keys say so, on a retry without answers, which
// a modern server takes as a request to ask again.
const (
	metaRefusal   = "mayfly/refusal"   // the client's JSON-RPC error
	metaAbandoned = "mayfly/abandoned" // true: the call is cancelled
)

// handshake is the params and the result of initialize.
type handshake[Capabilities any] struct {
	Version      string              `json:"protocolVersion"`
	Capabilities Capabilities        `json:"capabilities"`
	Client       *mcp.Implementation `json:"clientInfo,omitzero"`
	Server       mcp.Raw             `json:"serverInfo,omitzero"`
	Instructions string              `json:"instructions,omitzero"`
}

func member(name string, value mcp.Raw) mcp.Object { return mcp.Object{{Name: name, Value: value}} }

// dig returns the value at a path of member names, or nil.
func dig(o mcp.Object, path ...string) mcp.Raw {
	for _, name := range path[:len(path)-1] {
		o, _ = mcp.ParseObject(o.Get(name))
	}
	return o.Get(path[len(path)-1])
}

// editEach returns a JSON array with edit applied to its objects.
// Anything that is not as expected is left as it is.
func editEach(array mcp.Raw, edit func(mcp.Object) mcp.Object) mcp.Raw {
	elements, err := scan.Elements(array)
	if err != nil {
		return array
	}
	for i := range elements {
		elements[i] = editOne(elements[i], edit)
	}
	return scan.Array(elements)
}

func editOne(value mcp.Raw, edit func(mcp.Object) mcp.Object) mcp.Raw {
	o, err := mcp.ParseObject(value)
	if err != nil {
		return value
	}
	return edit(o).Raw()
}
