// Command floor is the least that a net/http client can do: it posts one fixed
// echo of a word, and cuts the text out of the reply.
package main

import (
	"bytes"
	"context"
	"io"
	"net/http"
	"strings"

	"github.com/mayfly/mayfly/bench/internal/load"
)

const (
	head = `{"jsonrpc":"2.0","id":1,"method":"tools/call","params":{"name":"echo","arguments":{"text":"`
	tail = `"},"_meta":{"io.modelcontextprotocol/protocolVersion":"2026-07-28","io.modelcontextprotocol/clientCapabilities":{}}}}`
)

func main() {
	client := &http.Client{Transport: load.PooledTransport()}
	header := http.Header{
		"Content-Type": {"application/json"}, "Accept": {"application/json, text/event-stream"},
		"Mcp-Protocol-Version": {"2026-07-28"}, "Mcp-Method": {"tools/call"}, "Mcp-Name": {"echo"},
	}
	load.Client(func(_ context.Context, url string) (load.Echo, error) {
		return func(ctx context.Context, word string) (string, error) {
			req, err := http.NewRequestWithContext(ctx, http.MethodPost, url, strings.NewReader(head+word+tail))
			if err != nil {
				return "", err
			}
			req.Header = header
			resp, err := client.Do(req)
			if err != nil {
				return "", err
			}
			defer resp.Body.Close()
			reply, err := io.ReadAll(resp.Body)
			_, rest, _ := bytes.Cut(reply, []byte(`"text":"`))
			text, _, _ := bytes.Cut(rest, []byte(`"`))
			return string(text), err
		}, nil
	})
}
