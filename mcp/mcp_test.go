package mcp_test

import (
	"context"
	"fmt"
	"testing"

	"github.com/go-json-experiment/json"

	"github.com/mayfly/mayfly/internal/scan"
	"github.com/mayfly/mayfly/mcp"
)

func TestEditingAnObjectLeavesTheOriginal(t *testing.T) {
	o, err := mcp.ParseObject(mcp.Raw(`{"a":1,"b":1e400}`))
	if err != nil {
		t.Fatal(err)
	}
	edits := []mcp.Object{o.With("c", mcp.Raw("3")), o.With("d", mcp.Raw("4")), o.With("a", mcp.Raw("0")), o.Without("a"), o.With("b", nil), o}
	got, _ := json.Marshal(edits)
	if want := `[{"a":1,"b":1e400,"c":3},{"a":1,"b":1e400,"d":4},{"a":0,"b":1e400},{"b":1e400},{"a":1},{"a":1,"b":1e400}]`; string(got) != want {
		t.Errorf("got %s", got)
	}
}

func TestDigestIgnoresSpellingAndNothingElse(t *testing.T) {
	digest := func(name, arguments string) [32]byte {
		return (&mcp.Request{Method: mcp.MethodCallTool, Name: name, Arguments: mcp.Raw(arguments)}).Digest()
	}
	base := digest("t", `{"a":"é","n":7960607143101464576,"f":5}`)
	if base != digest("t", `{ "f":5.0, "n":7960607143101464576, "a":"\u00e9" }`) {
		t.Error("the same call has two digests")
	}
	if base == digest("t", `{"a":"é","n":7960607143101464577,"f":5}`) || base == digest("u", `{"a":"é","n":7960607143101464576,"f":5}`) {
		t.Error("two calls have one digest")
	}
}

func TestContentKeepsEmptyAndUnknownMembers(t *testing.T) {
	const result = `{"content":[{"type":"text","text":""},{"type":"hologram","data":{"x":1},"text":5},{"type":"resource","resource":{"uri":"u","text":""}}],"isError":false,"acme":"\ud83d"}`
	var typed mcp.CallToolResult
	if err := json.Unmarshal([]byte(result), &typed, scan.Lenient); err != nil {
		t.Fatal(err)
	}
	if got, err := json.Marshal(&typed, scan.Lenient); string(got) != result {
		t.Errorf("got %s, %v", got, err)
	}
}

func TestContentHasEveryMemberThatItsTypeRequires(t *testing.T) {
	for want, block := range map[string]mcp.Content{
		`{"type":"resource_link","uri":"a:b","name":"a:b"}`:  mcp.Link(mcp.Resource{URI: "a:b"}),
		`{"type":"resource_link","uri":"a:b","name":""}`:     {Type: mcp.ContentResourceLink, URI: "a:b"},
		`{"type":"image","data":"","mimeType":""}`:           mcp.Image(nil, ""),
		`{"type":"audio","data":"AQ==","mimeType":""}`:       mcp.Audio([]byte{1}, ""),
		`{"type":"tool_use","name":"n","id":"1","input":{}}`: {Type: mcp.ContentToolUse, ID: "1", Name: "n"},
	} {
		if got, err := json.Marshal(block); string(got) != want {
			t.Errorf("got %s, %v; want %s", got, err, want)
		}
	}
}

func TestCallersAreEqualOnlyByIssuerAndSubject(t *testing.T) {
	if (mcp.Caller{Issuer: "ab", Subject: "c"}).ID() == (mcp.Caller{Issuer: "a", Subject: "bc"}).ID() ||
		(mcp.Caller{Subject: "a", Grant: "1"}).ID() != (mcp.Caller{Subject: "a", Grant: "2"}).ID() {
		t.Error("IDs do not follow issuer and subject")
	}
}

// Middleware is a Handler around a Handler.
func ExampleHandlerFunc() {
	readOnly := func(next mcp.Handler) mcp.Handler {
		return mcp.HandlerFunc(func(ctx context.Context, req *mcp.Request) (mcp.Result, error) {
			if req.Method == mcp.MethodCallTool {
				return mcp.Result{}, mcp.Errorf(mcp.CodeForbidden, "%s may not be called here", req.Name)
			}
			return next.ServeMCP(ctx, req)
		})
	}
	_, err := readOnly(nil).ServeMCP(context.Background(), &mcp.Request{Method: mcp.MethodCallTool, Name: "delete"})
	fmt.Println(err)
	// Output: delete may not be called here
}
