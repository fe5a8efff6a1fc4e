package wire_test

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"strconv"
	"strings"
	"testing"
	"testing/iotest"

	"github.com/mayfly/mayfly/internal/scan"
	"github.com/mayfly/mayfly/internal/wire"
	"github.com/mayfly/mayfly/mcp"
)

const call = `{"jsonrpc":"2.0","id":1,"method":"tools/call","params":{"name":"echo","arguments":{"text":"hi"},"_meta":{` +
	`"io.modelcontextprotocol/protocolVersion":"2026-07-28","io.modelcontextprotocol/clientCapabilities":{"sampling":{},"x":[1]},"traceparent":"t"}}}`

func FuzzWhatParsesEncodesToTheSame(f *testing.F) {
	for _, seed := range []string{
		call, `{"result":{"resultType":"x","_meta":{"a":"\ud83d"}},"jsonrpc":"2.0","id":""}`, `{"jsonrpc":"2.0","id":null,"error":{"code":1,"message":"m","data":[]}}`,
		`{"jsonrpc":"2.0","method":"n","params":null}`, `{"jsonrpc":"2.0","id":1,"result":{"a":1,"a":2}}`, `[[[[[[[[[[`, `{"jsonrpc":"2.0","params":{"_meta":1}}`,
	} {
		f.Add([]byte(seed))
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		before := bytes.Clone(data)
		m, err := wire.Parser{MaxDepth: 8}.Parse(data)
		if !bytes.Equal(data, before) {
			t.Fatal("the input was changed")
		}
		if err != nil {
			if reply := wire.AppendResponse(nil, m.ID, mcp.Result{}, err); mcp.CodeOf(err) == mcp.CodeInternal || !mcp.Raw(reply).IsValid() {
				t.Fatalf("the refusal is %s", reply)
			}
			return
		}
		if !mcp.Raw(data).IsValid(scan.Lenient) {
			t.Fatal("invalid JSON was accepted")
		}
		once := m.Append(nil)
		again, err := wire.Parser{}.Parse(once)
		if err != nil || !bytes.Equal(again.Append(nil), once) {
			t.Fatalf("%s became %s, %v", once, again.Append(nil), err)
		}
		if req, err := m.Request(); err == nil && m.IsRequest() {
			forwarded, err := wire.AppendRequest(nil, req)
			if again, parseErr := (wire.Parser{}).Parse(forwarded); errors.Join(err, parseErr, again.CheckModern()) != nil {
				t.Fatalf("forwarded as %s", forwarded)
			}
		}
	})
}

func TestOnlyJSONRPCIsSalvaged(t *testing.T) {
	for line, want := range map[string]mcp.ID{
		`{"jsonrpc":"2.0","id":7,"result":{"id":8,`:              "7",
		`{"result":{"a":1,"a":{"id":8}},"jsonrpc":"2.0","id":7}`: "7",
		`{"result":{"a":1,"a":2},"id":"x","jsonrpc":"2.0"}`:      `"x"`,
		`{"jsonrpc":"2.0","result":{"a":1,"a":2,"id":8}}`:        "",
		`{"level":"info","id":7}`:                                "",
		`sent {"jsonrpc":"2.0","id":7}`:                          "",
	} {
		if m, err := (wire.Parser{}).Parse([]byte(line)); err == nil || m.ID != want {
			t.Errorf("%s: got id %q, %v; want %q and an error", line, m.ID, err, want)
		}
	}
}

func TestBodyOfExactlyTheLimitIsRead(t *testing.T) {
	const limit = 20_000
	for size, want := range map[int]error{0: nil, limit: nil, limit + 1: wire.ErrTooLarge} {
		for _, length := range []int64{-1, int64(size)} {
			data, err := wire.ReadBody(iotest.HalfReader(bytes.NewReader(make([]byte, size))), length, limit, nil)
			if !errors.Is(err, want) || err == nil && len(data) != size {
				t.Errorf("%d bytes announced as %d: got %d, %v", size, length, len(data), err)
			}
		}
	}
}

func TestLineOfExactlyTheLimitIsRead(t *testing.T) {
	const limit = 200_000
	lines := wire.NewLineReader(strings.NewReader(strings.Repeat("a", limit)+"\n"+strings.Repeat("b", limit+1)+"\nc"), limit)
	first, _ := lines.Next()
	_, second := lines.Next()
	third, _ := lines.Next()
	_, end := lines.Next()
	if len(first) != limit || !errors.As(second, new(*wire.OversizeError)) || string(third) != "c" || !errors.Is(end, io.EOF) {
		t.Errorf("got %d bytes, %v, %q, %v", len(first), second, third, end)
	}
}

func TestEachOfManyClientsIsReadAsItself(t *testing.T) {
	for i := range 4000 { // each twice, and more than are remembered
		name := strconv.Itoa(i % 2000)
		m, err := wire.Parser{}.Parse(fmt.Appendf(nil, `{"jsonrpc":"2.0","id":1,"method":"m","params":{"_meta":{%q:{"name":%q},%[3]q:{"extensions":{%[2]q:{}}}}}}`,
			mcp.MetaClientInfo, name, mcp.MetaClientCapabilities))
		if err != nil {
			t.Fatal(err)
		}
		req, err := m.Request()
		if err != nil {
			t.Fatal(err)
		}
		if meta := req.Meta; meta.ClientInfo.Name != name || len(meta.Capabilities.Extensions) != 1 || meta.Capabilities.Extensions[name] == nil {
			t.Fatalf("client %s was read as %+v with %+v", name, meta.ClientInfo, meta.Capabilities)
		}
	}
}

func TestAnOAuthRefusalIsToldInItsOwnWords(t *testing.T) {
	err := &wire.StatusError{Status: 401, Body: `{"error":"invalid_token","error_description":"it has expired"}`}
	if got := err.Error(); got != `"it has expired"` {
		t.Error(got)
	}
}
