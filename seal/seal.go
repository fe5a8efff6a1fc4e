// Package seal turns state into tokens that a client can hold but neither read
// nor change, and that any replica with the same [Keys] can open.
//
// A token is the unpadded URL-safe base64 of
//
//	format (1 byte) | key id (4) | expiry, Unix ms (8) | salt (24) | AES-256-GCM ciphertext
//
// Each token has a key of its own, the HMAC-SHA256 of its header under the ring's
// key, so there is no limit on how many tokens one key may seal.
package seal

import (
	"crypto/aes"
	"crypto/cipher"
	"crypto/hmac"
	"crypto/rand"
	"crypto/sha256"
	"encoding/base64"
	"encoding/binary"
	"errors"
	"slices"
	"time"
)

// The reasons for which a token is not made or not opened. They are fit to show to a client.
var (
	ErrInvalid    = errors.New("it was altered, or was issued for another caller or request")
	ErrExpired    = errors.New("it has expired")
	ErrUnknownKey = errors.New("it was sealed with a key that this replica does not have; all replicas must share " + KeysVariable)
	ErrNoKeys     = errors.New("on a serverless host every instance needs the same key; set " + KeysVariable + " (openssl rand -base64 32)")
)

const (
	format     = 1
	expiryAt   = 1 + keyIDSize
	saltAt     = expiryAt + 8
	headerSize = saltAt + 24
)

var (
	encoding = base64.RawURLEncoding.Strict()
	nonce    [12]byte // never varies, since no key is used twice
)

// A Binding is what a token is for. It is not stored in the token, which opens
// only under an equal Binding.
type Binding struct {
	Purpose string // the kind of token, such as "requestState"
	Caller  string // the ID of the mcp.Caller who may present it
	Subject []byte // anything else that must match, such as a request's digest
}

func (b Binding) encode() []byte {
	data := make([]byte, 0, 8+len(b.Purpose)+len(b.Caller)+len(b.Subject))
	for _, field := range []string{b.Purpose, b.Caller} {
		data = append(binary.AppendUvarint(data, uint64(len(field))), field...)
	}
	return append(data, b.Subject...)
}

// Seal returns a token that holds payload until life has passed.
func (k *Keys) Seal(b Binding, payload []byte, life time.Duration) (string, error) {
	if len(k.ring) == 0 {
		return "", ErrNoKeys
	}
	token := make([]byte, headerSize, headerSize+len(payload)+aes.BlockSize)
	token[0] = format
	copy(token[1:], k.ring[0].id[:])
	binary.BigEndian.PutUint64(token[expiryAt:], uint64(time.Now().Add(life).UnixMilli()))
	rand.Read(token[saltAt:])
	aead, err := k.ring[0].cipher(token)
	if err != nil {
		return "", err
	}
	return encoding.EncodeToString(aead.Seal(token, nonce[:], payload, b.encode())), nil
}

// Open returns the payload of a token that was sealed under an equal Binding.
func (k *Keys) Open(b Binding, token string) ([]byte, error) {
	if len(k.ring) == 0 {
		return nil, ErrNoKeys
	}
	data, err := encoding.DecodeString(token)
	// The decoder skips line breaks; the length check leaves a token one spelling.
	if err != nil || encoding.EncodedLen(len(data)) != len(token) || len(data) < headerSize || data[0] != format {
		return nil, ErrInvalid
	}
	header, sealed := data[:headerSize], data[headerSize:]
	i := slices.IndexFunc(k.ring, func(k key) bool { return k.id == [keyIDSize]byte(header[1:]) })
	if i < 0 {
		return nil, ErrUnknownKey
	}
	aead, err := k.ring[i].cipher(header)
	if err != nil {
		return nil, err
	}
	payload, err := aead.Open(sealed[:0], nonce[:], sealed, b.encode())
	if err != nil {
		return nil, ErrInvalid
	}
	if time.Now().UnixMilli() >= int64(binary.BigEndian.Uint64(header[expiryAt:])) {
		return nil, ErrExpired
	}
	return payload, nil
}

func (k key) cipher(header []byte) (cipher.AEAD, error) {
	mac := hmac.New(sha256.New, k.secret)
	mac.Write(header)
	block, err := aes.NewCipher(mac.Sum(nil))
	if err != nil {
		return nil, err
	}
	return cipher.NewGCM(block)
}
