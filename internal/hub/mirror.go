package hub

import (
	"crypto/rand"

	"github.com/go-json-experiment/json"

	"github.com/mayfly/mayfly/internal/scan"
	"github.com/mayfly/mayfly/mcp"
)

// A Mirror carries notifications between the replicas on a bus.
type Mirror struct {
	bus    mcp.Bus
	topic  string
	self   string
	cancel func()
}

type mirrored struct {
	From   string     `json:"from"`
	Method string     `json:"method"`
	Meta   mcp.Object `json:"meta,omitzero"`
	Params mcp.Object `json:"params,omitzero"`
}

// NewMirror calls receive, which must not block, with what other replicas
// send under topic.
func NewMirror(bus mcp.Bus, topic string, receive func(mcp.Notification)) (*Mirror, error) {
	m := &Mirror{bus: bus, topic: topic, self: rand.Text()}
	var err error
	m.cancel, err = bus.Subscribe(topic, func(data []byte) {
		var in mirrored
		if json.Unmarshal(data, &in, scan.Lenient) == nil && in.From != m.self {
			receive(mcp.Notification{Method: in.Method, Meta: in.Meta, Params: in.Params})
		}
	})
	return m, err
}

// Send passes n to the other replicas. Delivering it here is up to the caller,
// so that local listeners do not depend on the bus.
func (m *Mirror) Send(n mcp.Notification) error {
	data, err := json.Marshal(mirrored{m.self, n.Method, n.Meta, n.Params}, scan.Lenient)
	if err != nil {
		return err
	}
	return m.bus.Publish(m.topic, data)
}

// Close stops receiving.
func (m *Mirror) Close() { m.cancel() }
