// Command floor is the least that a net/http server can do: it reads the
// request, and copies its id into the fixed reply to an echo of "hello".
package main

import (
	"bytes"
	"io"
	"log"
	"net/http"
	"slices"

	"github.com/mayfly/mayfly/bench/internal/fixture"
)

func main() {
	head, tail := []byte(`{"jsonrpc":"2.0","id":`), []byte(`,"result":{"resultType":"complete","content":[{"type":"text","text":"hello"}]}}`)
	log.Fatal(http.ListenAndServe(fixture.ParseFlags().Listen, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		body := make([]byte, max(r.ContentLength, 0))
		if _, err := io.ReadFull(r.Body, body); err != nil {
			return
		}
		id, _, _ := bytes.Cut(bytes.TrimPrefix(body, head), []byte(","))
		w.Header().Set("Content-Type", "application/json")
		_, _ = w.Write(slices.Concat(head, id, tail)) // the client sees any failure
	})))
}
