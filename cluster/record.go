package cluster

import (
	"bytes"
	"crypto/sha256"
	"encoding/base64"
	"encoding/binary"
	"encoding/hex"
	"errors"
	"fmt"
	"strings"
	"time"
)

const (
	recordFormat = 1
	// spelt is how many of a key's bytes are tokens of its subject, so that NATS can list by prefix.
	spelt = 16
)

// A head is a record as its subject holds it:
//
//	format (1 byte) | expiry, Unix seconds (8) and nanoseconds (4) | parts (4) | write (16) | key's length (4) | key | value
//
// A large value is in parts, which are written first, under subjects that name
// the write. Replacing the head therefore replaces the whole value at once.
type head struct {
	key     string
	expires time.Time
	parts   uint32
	write   [16]byte
	value   []byte
}

type headFields struct {
	Format  uint8
	Seconds int64
	Nanos   uint32
	Parts   uint32
	Write   [16]byte
	KeySize uint32
}

func (h head) encode() []byte {
	fields := headFields{recordFormat, h.expires.Unix(), uint32(h.expires.Nanosecond()), h.parts, h.write, uint32(len(h.key))}
	data := make([]byte, 0, binary.Size(fields)+len(h.key)+len(h.value))
	data, _ = binary.Append(data, binary.BigEndian, fields) // cannot fail: every field has a fixed size
	return append(append(data, h.key...), h.value...)
}

func decodeHead(data []byte) (head, error) {
	if len(data) > 0 && data[0] != recordFormat {
		return head{}, fmt.Errorf("a stored record has format %d, and this version of Mayfly reads format %d", data[0], recordFormat)
	}
	var fields headFields
	n, err := binary.Decode(data, binary.BigEndian, &fields)
	if data = data[n:]; err != nil || uint64(fields.KeySize) > uint64(len(data)) {
		return head{}, errors.New("a stored record is cut short")
	}
	h := head{key: string(data[:fields.KeySize]), parts: fields.Parts, write: fields.Write, value: data[fields.KeySize:]}
	if expires := time.Unix(fields.Seconds, int64(fields.Nanos)); !expires.IsZero() {
		h.expires = expires
	}
	return h, nil
}

func (h head) expired() bool { return !h.expires.IsZero() && !time.Now().Before(h.expires) }

// partSubject returns the subject of one of h's parts, or with "*" of all. It
// ends as h's own does, so that a sweep can tell exactly whether it is in use.
func (h head) partSubject(number string) string {
	return partPrefix + hex.EncodeToString(h.write[:]) + "." + number + "." + strings.TrimPrefix(headSubject(h.key), headPrefix)
}

// token makes one token of a subject from any text.
func token(text string) string {
	digest := sha256.Sum256([]byte(text))
	return base64.RawURLEncoding.EncodeToString(digest[:24])
}

// subjectPrefix returns what the subjects of all keys with a prefix begin with.
func subjectPrefix(prefix string) string {
	subject := bytes.NewBufferString(headPrefix)
	for i := range min(len(prefix), spelt) {
		subject.Write(append(hex.AppendEncode(subject.AvailableBuffer(), []byte{prefix[i]}), '.'))
	}
	return subject.String()
}

func headSubject(key string) string { return subjectPrefix(key) + token(key) }
