package cluster_test

import (
	"bytes"
	"strconv"
	"testing"

	"github.com/mayfly/mayfly/cluster"
	"github.com/mayfly/mayfly/internal/testkit"
)

func subscribe(t *testing.T, n *cluster.Node, topic string) (messages chan []byte, cancel func()) {
	t.Helper()
	messages = make(chan []byte, 4096)
	cancel, err := n.Bus().Subscribe(topic, func(m []byte) { messages <- m })
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(cancel)
	return messages, cancel
}

func publish(t *testing.T, n *cluster.Node, topic string, message []byte) {
	t.Helper()
	if err := n.Bus().Publish(topic, message); err != nil {
		t.Fatal(err)
	}
}

// awaitBus waits until what one node publishes reaches another, which takes a moment between NATS servers.
func awaitBus(t *testing.T, from, to *cluster.Node) {
	t.Helper()
	heard, cancel := subscribe(t, to, "hello")
	defer cancel()
	testkit.Eventually(t, "the bus connects two nodes", func() bool {
		_ = from.Bus().Publish("hello", nil)
		return len(heard) > 0
	})
}

func TestBus(t *testing.T) {
	everywhere(t, func(t *testing.T, a, b *cluster.Node) {
		awaitBus(t, a, b)

		t.Run("every subscriber gets each message once and in order", func(t *testing.T) {
			here, _ := subscribe(t, a, "t")
			there, _ := subscribe(t, b, "t")
			var sent [][]byte
			for i := range 1000 {
				sent = append(sent, []byte(strconv.Itoa(i)))
			}
			sent = append(sent, nil, random(33<<20), random(256<<10), []byte("last"))
			for _, m := range sent {
				publish(t, a, "t", m)
			}
			for i, want := range sent {
				for _, messages := range []chan []byte{here, there} {
					if got := receive(t, messages); !bytes.Equal(got, want) {
						t.Fatalf("message %d is %.20q, want %.20q", i, got, want)
					}
				}
			}
		})

		t.Run("a topic is text", func(t *testing.T) {
			topics := []string{"a.b", "a.*", ">", "", "a b\r\n"}
			var inboxes []chan []byte
			for _, topic := range topics {
				messages, _ := subscribe(t, b, topic)
				inboxes = append(inboxes, messages)
			}
			for _, topic := range topics {
				publish(t, a, topic, []byte(topic))
			}
			for i, topic := range topics {
				if got := receive(t, inboxes[i]); string(got) != topic {
					t.Errorf("the subscriber of %q got the message of %q", topic, got)
				}
			}
		})

		t.Run("nothing arrives after cancel", func(t *testing.T) {
			gone, cancel := subscribe(t, b, "c")
			kept, _ := subscribe(t, b, "c")
			cancel()
			publish(t, a, "c", nil)
			if receive(t, kept); len(gone) > 0 {
				t.Fatal("a cancelled subscriber got a message")
			}
		})
	})
}
