package server_test

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"strings"
	"testing"

	"github.com/mayfly/mayfly/client"
	"github.com/mayfly/mayfly/mcp"
	"github.com/mayfly/mayfly/server"
)

func read(uri string) *mcp.Request { return request(mcp.MethodReadResource, uri, "") }

func TestResourcesAreTextOrBytes(t *testing.T) {
	s := server.New("test", "1", nil)
	server.Resource(s, mcp.Resource{URI: "a://text", MIMEType: "text/plain"}, func(context.Context) (string, error) { return "", nil })
	server.Resource(s, mcp.Resource{URI: "a://blob"}, func(context.Context) ([]byte, error) { return nil, nil })
	wantMembers(t, serve(t, s, read("a://text")), `{"contents":[{"uri":"a://text","mimeType":"text/plain","text":""}],"ttlMs":0,"cacheScope":"private"}`)
	wantMembers(t, serve(t, s, read("a://blob")), `{"contents":[{"uri":"a://blob","blob":""}],"ttlMs":0,"cacheScope":"private"}`)
	wantPanic(t, func() {
		server.Resource(s, mcp.Resource{URI: "notes"}, func(context.Context) (string, error) { return "", nil })
	}, `resource "notes"`, "absolute")
}

func TestAResourcesErrorsTellOnlyWhatTheyShould(t *testing.T) {
	for says, c := range map[string]struct {
		err  error
		code mcp.Code
	}{
		`resource not found: "a://r"`: {&fs.PathError{Op: "open", Path: "/srv/secret", Err: fs.ErrNotExist}, mcp.CodeInvalidParams},
		"internal error":              {errors.New("secret"), mcp.CodeInternal},
		"internal":                    {&mcp.Error{Code: mcp.CodeInvalidParams, Message: "secret", Peer: true}, mcp.CodeInternal},
		"not yours":                   {mcp.Errorf(mcp.CodeForbidden, "not yours"), mcp.CodeForbidden},
		"not found":                   {nil, mcp.CodeInvalidParams}, // no contents
	} {
		s := server.New("test", "1", nil)
		if err := s.SetResource(mcp.Resource{URI: "a://r"}, func(context.Context) (*mcp.ReadResourceResult, error) { return nil, c.err }); err != nil {
			t.Fatal(err)
		}
		_, err := s.ServeMCP(t.Context(), read("a://r"))
		if e := mcp.AsError(err); e.Code != c.code || !strings.Contains(e.Message, says) || strings.Contains(e.Message, "secret") {
			t.Errorf("%v became %d %s", c.err, e.Code, e.Message)
		}
	}
}

func show[In any](label string) func(context.Context, In) (string, error) {
	return func(_ context.Context, in In) (string, error) { return fmt.Sprint(label, in), nil }
}

func withTemplates() *server.Server {
	type file struct {
		Path string `json:"path"`
	}
	type issue struct {
		ID   int    `json:"id" minimum:"1"`
		Lang string `json:"lang" default:"en"`
	}
	type steps struct {
		Steps []string `json:"steps"`
	}
	s := server.New("test", "1", nil)
	server.Template(s, mcp.ResourceTemplate{URITemplate: "a://{+path}"}, show[file]("file"))
	server.Template(s, mcp.ResourceTemplate{URITemplate: "a://issues/{id}{?lang}"}, show[issue]("issue"))
	server.Template(s, mcp.ResourceTemplate{URITemplate: "b://root{/steps*}"}, show[steps]("steps"))
	server.Resource(s, mcp.Resource{URI: "a://issues/new"}, func(context.Context) (string, error) { return "exact", nil })
	return s
}

func TestTheMostSpecificTemplateGetsTypedVariables(t *testing.T) {
	s := withTemplates()
	for uri, want := range map[string]string{
		"a://issues/new":       "exact",
		"a://issues/7":         "issue{7 en}",
		"a://issues/7?lang=cy": "issue{7 cy}",
		"a://docs/a%20b,c.md":  "file{docs/a b,c.md}",
		"a://caf%C3%A9.md":     "file{café.md}",
		"a://café b.md":        "file{café b.md}",
		"a://100%25.md":        "file{100%.md}",
		"b://root/x/y":         "steps{[x y]}",
	} {
		got, err := client.New(s, nil).Read(t.Context(), uri)
		if err != nil || got.Contents[0].Text != want || got.Contents[0].URI != uri {
			t.Errorf("%s: got %+v, %v; want %s", uri, got, err, want)
		}
	}
	wantRefusal(t, "", s, read("a://issues/0"), mcp.CodeInvalidParams, `"id"`)
	wantRefusal(t, "", s, read("c://other"), mcp.CodeInvalidParams, "not found")
	wantRefusal(t, "", s, read("a://"+strings.Repeat("x", 1<<20)), mcp.CodeInvalidParams, "not found")
	wantPanic(t, func() { server.Template(s, mcp.ResourceTemplate{URITemplate: "c://{id}"}, echo) }, `template "c://{id}"`, `"id" has no field`)
	wantPanic(t, func() { server.Template(s, mcp.ResourceTemplate{URITemplate: "c://{"}, echo) }, `template "c://{"`)
}

func FuzzTemplate(f *testing.F) {
	s := withTemplates()
	for _, seed := range []string{"a://issues/7?lang=%", "a://%zz", "a://%4", "b://root//", "a://\xff", "a://issues/1e999"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, uri string) {
		if _, err := s.ServeMCP(t.Context(), read(uri)); err != nil && mcp.CodeOf(err) != mcp.CodeInvalidParams {
			t.Error(err)
		}
	})
}

type review struct {
	Language string `json:"language" enum:"go,Gleam,rust" description:"Of the code."`
	Depth    int    `json:"depth" default:"1" maximum:"3"`
	File     string `json:"file,omitzero"`
}

func TestPromptArgumentsAreTypedAndValidated(t *testing.T) {
	s := server.New("test", "1", nil)
	server.Prompt(s, "review", "Review code.", show[review](""), server.PromptOptions{Title: "Review"})
	wantMembers(t, serve(t, s, withParams(mcp.MethodListPrompts, "{}")), `{"prompts":[{"name":"review","title":"Review","description":"Review code.",`+
		`"arguments":[{"name":"language","description":"Of the code.","required":true},{"name":"depth"},{"name":"file"}]}],"ttlMs":0,"cacheScope":"private"}`)
	for arguments, want := range map[string]string{
		`{"language":"go","depth":"2","file":"7"}`: "{go 2 7}",
		`{"language":"go","depth":""}`:             "{go 1 }",
	} {
		wantMembers(t, serve(t, s, request(mcp.MethodGetPrompt, "review", arguments)), `{"messages":[{"role":"user","content":{"type":"text","text":"`+want+`"}}]}`)
	}
	for arguments, says := range map[string]string{"": `"language"`, `{"language":"go","depth":"deep"}`: `"depth"`, `{"language":"go","depth":"4"}`: `"depth"`} {
		wantRefusal(t, "", s, request(mcp.MethodGetPrompt, "review", arguments), mcp.CodeInvalidParams, says)
	}

	err := s.SetPrompt(mcp.Prompt{Name: "review", Arguments: []mcp.PromptArgument{{Name: "a", Required: true}}},
		func(_ context.Context, arguments map[string]string) (*mcp.GetPromptResult, error) {
			return &mcp.GetPromptResult{Description: arguments["a"]}, nil
		})
	if err != nil {
		t.Fatal(err)
	}
	wantMembers(t, serve(t, s, request(mcp.MethodGetPrompt, "review", `{"a":"b"}`)), `{"description":"b","messages":[]}`)
	wantRefusal(t, "", s, request(mcp.MethodGetPrompt, "review", ""), mcp.CodeInvalidParams, `"a" is required`)
}

func TestCompletionComesFromEnumsOrTheAuthor(t *testing.T) {
	s := server.New("test", "1", &server.Options{Complete: func(_ context.Context, p mcp.CompleteParams) ([]string, error) {
		return strings.Fields(strings.Repeat(p.Context.Arguments["language"]+" ", 150)), nil
	}})
	server.Prompt(s, "review", "", show[review](""))
	complete := func(argument string) mcp.Result {
		return serve(t, s, withParams(mcp.MethodComplete,
			`{"ref":{"type":"ref/prompt","name":"review"},"argument":{"name":"`+argument+`","value":"g"},"context":{"arguments":{"language":"go"}}}`))
	}
	wantMembers(t, complete("language"), `{"completion":{"values":["go","Gleam"],"total":2,"hasMore":false}}`)
	wantMembers(t, complete("file"), `{"completion":{"values":["go"`+strings.Repeat(`,"go"`, 99)+`],"total":150,"hasMore":true}}`)
	wantRefusal(t, "", s, withParams(mcp.MethodComplete, "{}"), mcp.CodeInvalidParams, "ref.type")
}

func TestAListOrATitledEnumIsReadAndCompletedFromText(t *testing.T) {
	type pick struct {
		IDs   []int    `json:"ids"`
		Tones []string `json:"tones,omitzero" enum:"plain,formal" enumTitles:"Plain,Formal"`
	}
	s := server.New("test", "1", nil)
	server.Prompt(s, "pick", "", show[pick](""))
	server.Template(s, mcp.ResourceTemplate{URITemplate: "a://x{/ids*}"}, show[pick](""))
	c := client.New(s, nil)
	for _, ids := range []string{"1, 2", "[1,2]"} {
		got, err := c.Prompt(t.Context(), "pick", map[string]string{"ids": ids, "tones": "plain"})
		if err != nil || got.Messages[0].Content.Text != "{[1 2] [plain]}" {
			t.Errorf("%s: got %v, %v", ids, got, err)
		}
	}
	if got, err := c.Read(t.Context(), "a://x/1/2"); err != nil || got.Contents[0].Text != "{[1 2] []}" {
		t.Errorf("got %v, %v", got, err)
	}
	wantMembers(t, serve(t, s, withParams(mcp.MethodComplete, `{"ref":{"type":"ref/prompt","name":"pick"},"argument":{"name":"tones","value":"f"}}`)),
		`{"completion":{"values":["formal"],"total":1,"hasMore":false}}`)
}

func TestCompletionNamesNoHiddenResource(t *testing.T) {
	names := []string{"menu", "pay é", "rota"}
	s := server.New("test", "1", &server.Options{
		Allow: func(ctx context.Context, _ server.Kind, name string) bool {
			return name != "doc://hr/pay é" || mcp.CallerFrom(ctx).Subject == "admin"
		},
		Complete: func(context.Context, mcp.CompleteParams) ([]string, error) { return names, nil },
	})
	server.Template(s, mcp.ResourceTemplate{URITemplate: "doc://{team}/{name}"}, show[struct {
		Team string `json:"team"`
		Name string `json:"name"`
	}](""))
	req := withParams(mcp.MethodComplete,
		`{"ref":{"type":"ref/resource","uri":"doc://{team}/{name}"},"argument":{"name":"name","value":""},"context":{"arguments":{"team":"hr"}}}`)
	wantMembers(t, serveAs(t, "ada", s, req), `{"completion":{"values":["menu","rota"],"total":2,"hasMore":false}}`)
	wantMembers(t, serveAs(t, "admin", s, req), `{"completion":{"values":["menu","pay é","rota"],"total":3,"hasMore":false}}`)
}

func TestAFileTemplateServesNothingAboveItsFolder(t *testing.T) {
	type file struct {
		Path string `json:"path"`
	}
	s := server.New("test", "1", nil)
	for _, template := range []string{"file:///srv/{+path}", "file:///one/{path}", "FILE:///find{?path}"} {
		server.Template(s, mcp.ResourceTemplate{URITemplate: template}, show[file](""))
	}
	for _, uri := range []string{
		"file:///srv/../a", "file:///srv/a/..", "file:///srv/%2e%2E/a", "file:///srv/a%5C..%5Cb", "file:///one/..%2Fa", "FILE:///find?path=..%2Fa",
	} {
		wantRefusal(t, "", s, read(uri), mcp.CodeInvalidParams, "not found")
	}
	serve(t, s, read("file:///srv/a..b/..c"))
}

func TestACompletionNeedsAnArgument(t *testing.T) {
	s := server.New("test", "1", nil)
	server.Prompt(s, "p", "", echo)
	wantRefusal(t, "", s, withParams(mcp.MethodComplete, `{"ref":{"type":"ref/prompt","name":"p"}}`), mcp.CodeInvalidParams, "argument.name")
}
