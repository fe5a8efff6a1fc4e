package server_test

import (
	"context"
	"fmt"
	"strings"
	"testing"

	"github.com/mayfly/mayfly/mcp"
	"github.com/mayfly/mayfly/server"
)

// page returns the names on a page of tools, and the params that ask for the next.
func page(t testing.TB, subject string, s *server.Server, params string) (names, next string) {
	t.Helper()
	var list mcp.ListToolsResult
	if err := serveAs(t, subject, s, withParams(mcp.MethodListTools, params)).Decode(&list); err != nil {
		t.Fatal(err)
	}
	for _, tool := range list.Tools {
		names += tool.Name
	}
	if list.NextCursor != nil {
		next = fmt.Sprintf(`{"cursor":%q}`, *list.NextCursor)
	}
	return names, next
}

func withLetters(letters string, opts server.Options) *server.Server {
	s := server.New("test", "1", &opts)
	for _, letter := range letters {
		server.Tool(s, string(letter), "", ok)
	}
	return s
}

func TestCursorsWorkOnAnyReplica(t *testing.T) {
	replicas := []*server.Server{withLetters("abcdef", server.Options{PageSize: 2}), withLetters("fcbdea", server.Options{PageSize: 2, Keys: ring(testKey)})}
	var pages []string
	for names, next := "", "{}"; next != ""; pages = append(pages, names) {
		names, next = page(t, "", replicas[len(pages)%2], next)
	}
	if got := strings.Join(pages, " "); got != "ab cd ef" {
		t.Errorf("got the pages %s", got)
	}
}

func TestAChangeBetweenPagesSkipsNothing(t *testing.T) {
	s := withLetters("abcde", server.Options{PageSize: 2})
	_, next := page(t, "", s, "{}")
	if !s.Remove(server.KindTool, "b") || s.Remove(server.KindTool, "b") {
		t.Error("Remove misreports")
	}
	if names, _ := page(t, "", s, next); names != "cd" {
		t.Errorf("the second page is %s", names)
	}
	if names, _ := page(t, "", s, `{"cursor":null}`); names != "ac" {
		t.Errorf("the first page is now %s", names)
	}
	wantRefusal(t, "", s, toolCall("b", ""), mcp.CodeInvalidParams, "unknown tool")
}

func FuzzCursor(f *testing.F) {
	s := withLetters("abc", server.Options{PageSize: 1})
	for _, seed := range []string{"", "MSB0b29sIGE", "MSBwcm9tcHQgYQ", "\x00"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, cursor string) {
		_, err := s.ServeMCP(t.Context(), withParams(mcp.MethodListTools, `{"cursor":`+string(mcp.Quote(cursor))+`}`))
		if err != nil && mcp.CodeOf(err) != mcp.CodeInvalidParams {
			t.Error(err)
		}
	})
}

func TestAForeignCursorIsRefused(t *testing.T) {
	s := withLetters("abc", server.Options{PageSize: 1})
	server.Prompt(s, "p", "", ok)
	_, next := page(t, "", s, "{}")
	for _, params := range []string{next, `{"cursor":"?"}`, `{"cursor":""}`, `{"cursor":7}`} {
		wantRefusal(t, "", s, withParams(mcp.MethodListPrompts, params), mcp.CodeInvalidParams, "cursor")
	}
}

// adminsOnly hides whatever has "x" in its name from all but admin.
func adminsOnly(ctx context.Context, _ server.Kind, name string) bool {
	return !strings.Contains(name, "x") || mcp.CallerFrom(ctx).Subject == "admin"
}

func TestWhatAllowHidesIsLikeWhatDoesNotExist(t *testing.T) {
	type id struct {
		ID string `json:"id" enum:"1,x"`
	}
	read := func(context.Context, id) (string, error) { return "ok", nil }
	empty := server.New("test", "1", &server.Options{Complete: func(context.Context, mcp.CompleteParams) ([]string, error) { return nil, nil }})
	s := withLetters("abx", server.Options{Allow: adminsOnly, PageSize: 2})
	server.Prompt(s, "x", "", read)
	server.Resource(s, mcp.Resource{URI: "a://x"}, func(context.Context) (string, error) { return "ok", nil })
	server.Template(s, mcp.ResourceTemplate{URITemplate: "a://{id}"}, read)
	server.Template(s, mcp.ResourceTemplate{URITemplate: "b://{id}"}, read)
	server.Template(s, mcp.ResourceTemplate{URITemplate: "c://{x}"}, func(context.Context, struct {
		X string `json:"x"`
	}) (string, error) {
		return "ok", nil
	})
	for _, req := range []*mcp.Request{
		toolCall("x", ""),
		request(mcp.MethodGetPrompt, "x", `{"id":"1"}`),
		request(mcp.MethodReadResource, "a://x", ""),
		request(mcp.MethodReadResource, "a://%78", ""),
		request(mcp.MethodReadResource, "b://x", ""),
		request(mcp.MethodReadResource, "c://1", ""),
		withParams(mcp.MethodComplete, `{"ref":{"type":"ref/prompt","name":"x"},"argument":{"name":"id","value":""}}`),
		withParams(mcp.MethodComplete, `{"ref":{"type":"ref/resource","uri":"c://{x}"},"argument":{"name":"x","value":""}}`),
	} {
		serveAs(t, "admin", s, req)
		_, missing := empty.ServeMCP(t.Context(), req)
		wantRefusal(t, "ada", s, req, mcp.CodeInvalidParams, missing.Error())
	}
	if names, next := page(t, "admin", s, "{}"); names != "ab" || next == "" {
		t.Errorf("admin sees %s, then %q", names, next)
	}
	if names, next := page(t, "ada", s, "{}"); names != "ab" || next != "" {
		t.Errorf("ada sees %s, then %q", names, next)
	}
	for _, list := range mcp.Lists() {
		if got := serveAs(t, "ada", s, withParams(list.Method, "{}")).Members.Get(list.Member); strings.Contains(string(got), `x"`) || strings.Contains(string(got), "{x}") {
			t.Errorf("ada sees %s", got)
		}
	}
}

func TestResultsArePrivateUnlessTheAuthorSaysOtherwiseAndNothingIsFiltered(t *testing.T) {
	public := mcp.CacheHint{TTLMs: 5000, Scope: mcp.CachePublic}
	for want, opts := range map[string]server.Options{
		`0 "private"`:    {},
		`5000 "public"`:  {Cache: public},
		`5000 "private"`: {Cache: public, Allow: adminsOnly},
	} {
		s := server.New("test", "1", &opts)
		server.Prompt(s, "p", "", ok)
		server.Resource(s, mcp.Resource{URI: "a://b"}, func(context.Context) (*mcp.ReadResourceResult, error) {
			return &mcp.ReadResourceResult{Contents: []mcp.ResourceContents{{}}, CacheHint: opts.Cache}, nil
		})
		for _, method := range []string{
			mcp.MethodDiscover, mcp.MethodListTools, mcp.MethodListPrompts, mcp.MethodListResources, mcp.MethodListResourceTemplates, mcp.MethodReadResource,
		} {
			members := serve(t, s, request(method, "a://b", "")).Members
			if got := fmt.Sprintf("%s %s", members.Get("ttlMs"), members.Get("cacheScope")); got != want {
				t.Errorf("%s: got %s, want %s", method, got, want)
			}
		}
	}
}

func TestMethodsFollowTheCapabilities(t *testing.T) {
	s := withLetters("a", server.Options{Instructions: "Be brief."})
	wantMembers(t, serve(t, s, request(mcp.MethodDiscover, "", "")),
		`{"supportedVersions":["2026-07-28"],"capabilities":{"tools":{"listChanged":true},"logging":{}},"instructions":"Be brief.","ttlMs":0,"cacheScope":"private"}`)
	for _, method := range []string{mcp.MethodListPrompts, mcp.MethodListResources, mcp.MethodComplete, mcp.MethodGetTask, "ping"} {
		wantRefusal(t, "", s, request(method, "", ""), mcp.CodeMethodNotFound, method)
	}
}
