package auth

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/mayfly/mayfly/mcp"
)

// apiKeys holds keys by their digests, so that the time of a look-up says nothing of a key.
type apiKeys map[[sha256.Size]byte]*identity

func newAPIKeys(byName map[string]string, scopes []string) (apiKeys, error) {
	keys := apiKeys{}
	for _, name := range slices.Sorted(maps.Keys(byName)) {
		key := strings.TrimSpace(byName[name]) // a key read from a file ends in a newline
		switch other := keys.find(key); {
		case name == "":
			return nil, errors.New("an API key has no name")
		case key == "":
			return nil, fmt.Errorf("API key %q is empty", name)
		case other != nil:
			return nil, fmt.Errorf("API keys %q and %q are the same", other.caller.Subject, name)
		}
		keys[sha256.Sum256([]byte(key))] = &identity{caller: mcp.Caller{Subject: name, Scopes: scopes, Grant: "key"}}
	}
	return keys, nil
}

func (k apiKeys) find(key string) *identity { return k[sha256.Sum256([]byte(key))] }
