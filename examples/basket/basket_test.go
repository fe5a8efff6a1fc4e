package main

import (
	"errors"
	"maps"
	"strings"
	"sync"
	"testing"

	"github.com/mayfly/mayfly/client"
	"github.com/mayfly/mayfly/internal/testkit"
	"github.com/mayfly/mayfly/internal/testkit/natstest"
	"github.com/mayfly/mayfly/seal"
	"github.com/mayfly/mayfly/transport"
)

func create(t *testing.T, c *client.Client) reference {
	t.Helper()
	ref, err := client.Call[reference](t.Context(), c, "create_basket", struct{}{})
	if err != nil {
		t.Fatal(err)
	}
	return ref
}

func wantItems(t *testing.T, c *client.Client, ref reference, want map[string]int) {
	t.Helper()
	if got, err := client.Call[basket](t.Context(), c, "show_basket", ref); err != nil || !maps.Equal(got.Items, want) {
		t.Fatalf("the basket holds %v, %v; want %v", got.Items, err, want)
	}
}

func TestABasketOutlivesItsProcess(t *testing.T) {
	command := transport.Command{Path: testkit.Build(t, "./examples/basket"), Args: []string{"-state", t.TempDir()}}
	first, second := transport.Spawn(command, nil), transport.Spawn(command, nil)
	defer first.Close()
	defer second.Close()

	c := client.New(first, nil)
	ref := create(t, c)
	for quantity, refused := range map[int]bool{2: false, -3: true} {
		if _, err := client.Call[basket](t.Context(), c, "add_item", change{ref, "tea", quantity}); (err != nil) != refused {
			t.Fatalf("adding %d: %v", quantity, err)
		}
	}
	first.Close()

	c = client.New(second, nil)
	wantItems(t, c, ref, map[string]int{"tea": 2})
	if _, err := c.CallTool(t.Context(), "discard_basket", ref); err != nil {
		t.Fatal(err)
	}
	_, err := client.Call[basket](t.Context(), c, "show_basket", ref)
	if !errors.As(err, new(*client.ToolError)) || !strings.Contains(err.Error(), "create a new basket") {
		t.Fatalf("a discarded basket: %v", err)
	}
}

func TestReplicasShareABasket(t *testing.T) {
	url, env := natstest.Start(t, 1).URL, []string{seal.KeysVariable + "=" + seal.NewKey()}
	var replicas []*client.Client
	for range 2 {
		addr := testkit.FreeAddr(t)
		testkit.Start(t, env, testkit.Build(t, "./examples/basket"), "-listen", addr, "-cluster", url)
		testkit.AwaitPort(t, addr)
		conn, err := transport.Dial("http://"+addr+"/mcp", nil)
		if err != nil {
			t.Fatal(err)
		}
		defer conn.Close()
		replicas = append(replicas, client.New(conn, nil))
	}
	ref := create(t, replicas[0])
	var wg sync.WaitGroup
	for i := range 40 {
		wg.Go(func() {
			if _, err := client.Call[basket](t.Context(), replicas[i%2], "add_item", change{ref, "tea", 1}); err != nil {
				t.Error(err)
			}
		})
	}
	wg.Wait()
	wantItems(t, replicas[1], ref, map[string]int{"tea": 40})
}
