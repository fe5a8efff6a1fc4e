package check_test

import (
	"crypto/rand"
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"slices"
	"sync"
	"testing"
)

// An old server speaks only 2025-06-18, and has no other fault than those it is given.
type old struct {
	broken
	clients sync.Map // whether each can be asked questions, by its id
	events  sync.Map // each client's stream, for HTTP+SSE
}

func (o *old) listen(t *testing.T) string {
	web := httptest.NewServer(o)
	t.Cleanup(web.Close)
	return web.URL + "/mcp"
}

func (o *old) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	var in struct {
		ID     any
		Method string
		Params struct{ Capabilities obj }
	}
	id := r.Header.Get("Mcp-Session-Id") + r.URL.RawQuery
	capable, known := o.clients.Load(id)
	stream, streaming := o.events.Load(id)
	switch {
	case r.Header.Get("Origin") != "" && !o.has("ignores Origin"):
		w.WriteHeader(http.StatusForbidden)
		return
	case r.URL.Path == "/mcp" && r.Method == http.MethodGet && o.has("HTTP+SSE"):
		o.stream(w, r)
		return
	case r.URL.Path != "/mcp" || json.NewDecoder(r.Body).Decode(&in) != nil || (o.has("HTTP+SSE") && !streaming):
		w.WriteHeader(http.StatusNotFound)
		return
	case in.ID == nil:
		w.WriteHeader(http.StatusAccepted)
		return
	case in.Method != "initialize" && (r.Header.Get("Mcp-Method") != "" || (o.has("mints ids") && !known)):
		http.Error(w, "initialize first", http.StatusBadRequest)
		return
	}
	answer := obj{"jsonrpc": "2.0", "id": in.ID}
	switch in.Method {
	case "initialize":
		if o.has("mints ids") {
			id = rand.Text()
			o.clients.Store(id, len(in.Params.Capabilities) > 0)
			w.Header().Set("Mcp-Session-Id", id)
		}
		offers := obj{"tools": obj{}, "resources": obj{"subscribe": o.has("subscriptions")}}
		answer["result"] = obj{"protocolVersion": "2025-06-18", "capabilities": offers, "serverInfo": obj{"name": "old", "version": "1"}}
	case "tools/list":
		tools := o.tools(&incoming{peer: id})
		if o.has("hides tools") && capable == false {
			tools = slices.Delete(tools, 0, 1)
		}
		answer["result"] = obj{"tools": tools}
	case "resources/list":
		answer["result"] = obj{"resources": []obj{}}
	default:
		answer["error"] = obj{"code": when(&o.broken, "old not-found code", -32002, -32601), "message": "refused"}
		if in.Method != "resources/read" {
			answer["error"] = obj{"code": -32601, "message": "refused"}
		}
	}
	data, _ := json.Marshal(answer)
	if streaming {
		stream.(chan []byte) <- data
		w.WriteHeader(http.StatusAccepted)
		return
	}
	w.Header().Set("Content-Type", "application/json")
	_, _ = w.Write(data)
}

func (o *old) stream(w http.ResponseWriter, r *http.Request) {
	id, messages := rand.Text(), make(chan []byte, 16)
	o.events.Store(id, messages)
	w.Header().Set("Content-Type", "text/event-stream")
	fmt.Fprintf(w, "event: endpoint\ndata: /mcp?%s\n\n", id)
	for {
		w.(http.Flusher).Flush()
		select {
		case data := <-messages:
			fmt.Fprintf(w, "data: %s\n\n", data)
		case <-r.Context().Done():
			return
		}
	}
}
