package wire

import (
	"errors"
	"fmt"
	"io"
	"net/http"

	"github.com/mayfly/mayfly/mcp"
)

// Size spells a number of bytes for an error message.
func Size(n int64) string {
	switch {
	case n >= 1<<20 && n%(1<<20) == 0:
		return fmt.Sprintf("%d MiB", n>>20)
	case n >= 1<<10 && n%(1<<10) == 0:
		return fmt.Sprintf("%d KiB", n>>10)
	}
	return fmt.Sprintf("%d bytes", n)
}

// RequestTooLarge is the error for a request past the limit that setting holds.
func RequestTooLarge(limit int64, setting string) *mcp.Error {
	err := invalid("the request is larger than the limit of %s (%s)", Size(limit), setting)
	err.Status = http.StatusRequestEntityTooLarge
	return err
}

// ReplyTooLarge is the error for a call whose answer is past the size limit.
func ReplyTooLarge(limit int64) *mcp.Error {
	return mcp.Errorf(mcp.CodeInternal, "the server's reply is larger than the limit of %s (limits.messageSize)", Size(limit))
}

// BadReply is the error for a call whose answer cannot be parsed.
func BadReply(err error) *mcp.Error {
	return mcp.Errorf(mcp.CodeInternal, "the server's reply is not valid JSON-RPC: %v", err)
}

// ErrTooLarge is how ReadBody reports a body past its limit.
var ErrTooLarge = errors.New("message too large")

// ReadBody reads a body of the announced length (-1 if unknown) up to limit.
// Memory follows what has arrived, not what was announced. If reserve is not
// nil it is asked before each growth, with the number of bytes to be added.
func ReadBody(body io.Reader, length, limit int64, reserve func(n int64) error) ([]byte, error) {
	if length > limit {
		return nil, ErrTooLarge
	}
	most, size := limit+1, int64(4<<10)
	if length >= 0 {
		most, size = length+1, 1<<20 // one spare byte, for the read that finds the end
	}
	var data []byte
	for {
		if len(data) == cap(data) {
			if size = min(size, most); size <= int64(len(data)) {
				return nil, ErrTooLarge
			}
			if reserve != nil {
				if err := reserve(size - int64(len(data))); err != nil {
					return nil, err
				}
			}
			data, size = append(make([]byte, 0, size), data...), size*4
		}
		n, err := body.Read(data[len(data):cap(data)])
		data = data[:len(data)+n]
		switch {
		case int64(len(data)) > limit:
			return nil, ErrTooLarge
		case err == io.EOF:
			return data, nil
		case err != nil:
			return nil, err
		}
	}
}
