package main

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"strconv"
	"sync"
	"sync/atomic"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/mayfly/mayfly/internal/sse"
)

const (
	modernVersion = "2026-07-28"
	legacyVersion = "2025-11-25"
	clientInfo    = `{"name":"bench-client","title":"Bench Client","version":"1.0.0"}`
	capabilities  = `"elicitation":{"form":{},"url":{}},"roots":{}`

	// firstID stands for the id while a request is encoded. All ids are as long as it.
	firstID = 730_000_000
)

// A call is a request, and what its reply must hold.
type call struct {
	method   string
	params   params
	want     check
	progress int           // how many progress notifications must come first
	legacy   bool          // it has no _meta, and follows a handshake
	tasks    bool          // it declares the tasks extension
	pause    time.Duration // before it is sent
	counts   int           // as how many operations, with the calls that follow it; 0 is 1

	encode   sync.Once
	request  template
	approved atomic.Pointer[approval]
}

// A check accepts a result, and may name the call that must follow it.
type check func(*result) (next *call, err error)

// An approval is a reply that passed its check.
type approval struct {
	reply    template
	streamed bool
	next     *call
}

// A template is a message, cut wherever its id stands.
type template [][]byte

func (t template) appendTo(dst, id []byte) []byte {
	dst = append(dst, t[0]...)
	for _, part := range t[1:] {
		dst = append(append(dst, id...), part...)
	}
	return dst
}

func (t template) matches(message, id []byte) bool {
	rest, ok := bytes.CutPrefix(message, t[0])
	for _, part := range t[1:] {
		if !ok || !bytes.HasPrefix(rest, id) {
			return false
		}
		rest, ok = bytes.CutPrefix(rest[len(id):], part)
	}
	return ok && len(rest) == 0
}

// name is the value of the Mcp-Name header, or "".
func (c *call) name() string { return cmp.Or(c.params.Name, c.params.URI, c.params.TaskID) }

// appendRequest appends the request as JSON.
func (c *call) appendRequest(dst, id []byte) []byte {
	c.encode.Do(func() {
		p := c.params
		if !c.legacy {
			p.Meta = c.meta()
		}
		encoded, err := json.Marshal(p)
		if err != nil {
			panic(err) // the harness's own data
		}
		message := fmt.Appendf(nil, `{"jsonrpc":"2.0","id":%d,"method":%q,"params":%s}`, firstID, c.method, encoded)
		c.request = bytes.Split(message, []byte(strconv.Itoa(firstID)))
	})
	return c.request.appendTo(dst, id)
}

func (c *call) meta() jsontext.Value {
	var extensions, token string
	if c.tasks {
		extensions = `,"extensions":{"io.modelcontextprotocol/tasks":{}}`
	}
	if c.progress > 0 {
		token = fmt.Sprintf(`,"progressToken":"p%d"`, firstID)
	}
	return fmt.Appendf(nil, `{"io.modelcontextprotocol/protocolVersion":%q,"io.modelcontextprotocol/clientInfo":%s,"io.modelcontextprotocol/clientCapabilities":{%s%s}%s}`,
		modernVersion, clientInfo, capabilities, extensions, token)
}

// accept checks a reply: one JSON message or, if streamed, server-sent events.
// A reply that is, but for its id, byte for byte the last one that passed is
// not decoded again, which keeps the driver cheap.
func (c *call) accept(reply, id []byte, streamed bool) (next *call, err error) {
	if a := c.approved.Load(); a != nil && a.streamed == streamed && a.reply.matches(reply, id) {
		return a.next, nil
	}
	if next, err = c.inspect(reply, id, streamed); err != nil {
		return nil, fmt.Errorf("wrong reply to %s %s: %w; got %.400s", c.method, c.name(), err, reply)
	}
	c.approved.Store(&approval{bytes.Split(bytes.Clone(reply), id), streamed, next})
	return next, nil
}

type message struct {
	ID     jsontext.Value `json:"id"`
	Result *result        `json:"result"`
	Method string         `json:"method"`
	Params struct {
		ProgressToken string  `json:"progressToken"`
		Progress      float64 `json:"progress"`
	} `json:"params"`
}

func (c *call) inspect(reply, id []byte, streamed bool) (*call, error) {
	texts := [][]byte{reply}
	if streamed {
		texts = nil
		events := sse.NewReader(bytes.NewReader(reply), int64(len(reply)))
		for event, err := events.Next(); err == nil; event, err = events.Next() {
			if len(event.Data) > 0 {
				texts = append(texts, event.Data)
			}
		}
	}
	if len(texts) != c.progress+1 {
		return nil, fmt.Errorf("want %d messages, not %d", c.progress+1, len(texts))
	}
	var m message
	for i, text := range texts {
		m = message{}
		if err := json.Unmarshal(text, &m); err != nil {
			return nil, err
		}
		if i < c.progress && (m.Method != "notifications/progress" || m.Params.ProgressToken != "p"+string(id) || m.Params.Progress != float64(i+1)) {
			return nil, fmt.Errorf("want step %d of this call's progress", i+1)
		}
	}
	switch {
	case m.Result == nil || !bytes.Equal(m.ID, id):
		return nil, fmt.Errorf("want a result with the id %s", id)
	case !c.legacy && m.Result.ResultType == "":
		return nil, errors.New("want a result of revision " + modernVersion)
	}
	return c.want(m.Result)
}

// A sender sends one request and returns its reply, which is good until it is called again.
type sender func(c *call, id []byte) (reply []byte, streamed bool, err error)

// ids numbers the requests of one driver.
type ids struct{ issued atomic.Int64 }

func (n *ids) next() []byte { return strconv.AppendInt(nil, firstID+n.issued.Add(1), 10) }

// perform makes a call and those that follow from it, and checks every reply.
func perform(c *call, n *ids, send sender) error {
	for start := time.Now(); c != nil; {
		if time.Since(start) > patience {
			return fmt.Errorf("%s did not come to an end", c.method)
		}
		time.Sleep(c.pause)
		id := n.next()
		reply, streamed, err := send(c, id)
		if err != nil {
			return err
		}
		if c, err = c.accept(reply, id, streamed); err != nil {
			return err
		}
	}
	return nil
}
