//go:build !race

package server_test

import (
	"context"
	"fmt"
	"runtime"
	"strings"
	"testing"

	"github.com/mayfly/mayfly/mcp"
	"github.com/mayfly/mayfly/server"
)

func withEchoes(n int) *server.Server {
	s := server.New("test", "1", nil)
	server.Tool(s, "echo", "", echo)
	for i := 1; i < n; i++ {
		server.Tool(s, fmt.Sprint("echo", i), "", echo)
	}
	return s
}

func allocations(t *testing.T, s *server.Server, req *mcp.Request) float64 {
	return testing.AllocsPerRun(100, func() {
		if _, err := s.ServeMCP(context.Background(), req); err != nil {
			t.Fatal(err)
		}
	})
}

func allocatedBytes(f func()) uint64 {
	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	f()
	runtime.ReadMemStats(&after)
	return after.TotalAlloc - before.TotalAlloc
}

func TestASmallCallAllocatesLittleWhateverTheCatalogue(t *testing.T) {
	for _, size := range []int{1, 10_000} {
		s := withEchoes(size)
		calls := make([]*mcp.Request, 101)
		for i := range calls {
			calls[i] = prepared(t, s, "echo", `{"text":"hello"}`)
		}
		got := testing.AllocsPerRun(100, func() {
			_, _ = s.ServeMCP(context.Background(), calls[0])
			calls = calls[1:]
		})
		if got > 2 {
			t.Errorf("with %d tools a call makes %v allocations beyond decoding; want its context and its result", size, got)
		}
	}
}

func TestALargeTextIsQuotedOnce(t *testing.T) {
	source := strings.Repeat("\tif err != nil {\n\t\treturn fmt.Errorf(\"reading: %w\", err)\n\t}\n", 4500)
	s := withEchoes(1)
	req := prepared(t, s, "echo", `{"text":`+string(mcp.Quote(source))+`}`)
	if got := allocatedBytes(func() { serve(t, s, req) }); got > uint64(len(source))*3/2 {
		t.Errorf("%d bytes were allocated to return %d", got, len(source))
	}
}

func TestAListIsEncodedWhenItChanges(t *testing.T) {
	if got := allocations(t, withEchoes(200), withParams(mcp.MethodListTools, "{}")); got > 0 {
		t.Errorf("listing makes %v allocations", got)
	}
}

func TestRegistrationIsLinear(t *testing.T) {
	withEchoes(1)
	small, large := allocatedBytes(func() { withEchoes(1000) }), allocatedBytes(func() { withEchoes(10_000) })
	if large > 12*small {
		t.Errorf("1,000 tools allocate %d bytes and 10,000 allocate %d", small, large)
	}
}

func TestASealedRoundAllocatesLittle(t *testing.T) {
	s, req := withTool(askName)
	asking, answering := allocations(t, s, req), allocations(t, s, retry(req, serve(t, s, req), ada))
	if asking > 40 || answering > 38 {
		t.Errorf("asking makes %v allocations and answering %v", asking, answering)
	}
}

func BenchmarkRound(b *testing.B) {
	s, req := withTool(askName)
	server.Tool(s, "echo", "", echo)
	for name, req := range map[string]*mcp.Request{
		"plain": toolCall("echo", `{"text":"hello"}`), "asking": req, "answering": retry(req, serve(b, s, req), ada),
	} {
		b.Run(name, func(b *testing.B) {
			b.ReportAllocs()
			for b.Loop() {
				_, _ = s.ServeMCP(context.Background(), req)
			}
		})
	}
}
