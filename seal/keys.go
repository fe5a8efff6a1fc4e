package seal

import (
	"crypto/rand"
	"crypto/sha256"
	"encoding/base64"
	"encoding/hex"
	"fmt"
	"os"
	"strings"
	"sync"

	"github.com/mayfly/mayfly/internal/host"
)

// KeysVariable is the environment variable that holds the key ring.
const KeysVariable = "MAYFLY_KEYS"

const (
	keySize   = 32
	keyIDSize = 4
)

// Keys is a key ring: the first key seals and all of them open. To rotate,
// add the new key last on every replica, then move it to the front.
type Keys struct {
	ring []key
}

type key struct {
	id     [keyIDSize]byte
	secret []byte
}

// NewKey returns a random key in the form that [ParseKeys] reads.
func NewKey() string {
	secret := make([]byte, keySize)
	rand.Read(secret)
	return base64.StdEncoding.EncodeToString(secret)
}

// ParseKeys reads a ring: keys apart by commas, each the standard base64 of 32 random bytes.
func ParseKeys(text string) (*Keys, error) {
	keys := &Keys{}
	for i, field := range strings.Split(text, ",") {
		secret, err := base64.StdEncoding.DecodeString(strings.TrimSpace(field))
		if err != nil || len(secret) != keySize {
			return nil, fmt.Errorf("key %d is not the base64 of %d bytes; make one with: openssl rand -base64 %[2]d", i+1, keySize)
		}
		digest := sha256.Sum256(append([]byte("mayfly key id"), secret...))
		keys.ring = append(keys.ring, key{[keyIDSize]byte(digest[:]), secret})
	}
	return keys, nil
}

// FromEnv returns the ring in MAYFLY_KEYS. Without that variable it returns a
// key that lasts as long as the process, which is right for one replica. On a
// serverless host no such key would do, and Seal and Open return [ErrNoKeys].
func FromEnv() (*Keys, error) {
	if text := os.Getenv(KeysVariable); text != "" {
		keys, err := ParseKeys(text)
		if err != nil {
			return nil, fmt.Errorf("%s: %w", KeysVariable, err)
		}
		return keys, nil
	}
	if host.Serverless() {
		return &Keys{}, nil
	}
	return processKeys()
}

var processKeys = sync.OnceValues(func() (*Keys, error) { return ParseKeys(NewKey()) })

// IDs returns a short public name for each key, for comparing rings.
func (k *Keys) IDs() []string {
	ids := make([]string, len(k.ring))
	for i := range k.ring {
		ids[i] = hex.EncodeToString(k.ring[i].id[:])
	}
	return ids
}

// Split returns a ring for each key, in order, for sealing to a replica that has only some of them.
func (k *Keys) Split() []*Keys {
	rings := make([]*Keys, len(k.ring))
	for i := range k.ring {
		rings[i] = &Keys{k.ring[i : i+1]}
	}
	return rings
}

// String names the keys without revealing them.
func (k *Keys) String() string { return "keys " + strings.Join(k.IDs(), ",") }
