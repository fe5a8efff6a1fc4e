package cli_test

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"os"

	"github.com/mayfly/mayfly/internal/wire"
	"github.com/mayfly/mayfly/mcp"
	"github.com/mayfly/mayfly/server"
	"github.com/mayfly/mayfly/tasks"
	"github.com/mayfly/mayfly/transport"
)

type none struct{}

type confirmation struct {
	Sure bool `json:"sure"`
}

type order struct {
	Name     string   `json:"name" title:"Your name" minLength:"2"`
	Slices   int      `json:"slices" minimum:"1" maximum:"8" default:"4"`
	Size     string   `json:"size" enum:"s,m,l" enumTitles:"Small,Medium,Large"`
	Toppings []string `json:"toppings,omitzero" enum:"ham,egg"`
	Hot      bool     `json:"hot"`
}

const echoSchema = `{"type":"object","required":["zip"],"$defs":{"place":{"type":"object","properties":{"code":{"type":"string"}}}},"properties":{
	"zip":{"type":"string","description":"A postal code."},"days":{"type":"integer","minimum":1},"metric":{"type":"boolean"},
	"tags":{"type":"array","items":{"type":"string"}},"place":{"$ref":"#/$defs/place"},
	"note":{"anyOf":[{"type":"string"},{"type":"null"}]},"unit":{"enum":["1",2]},"free":{}}}`

const escapes = "a\x1b]0;title\x07b\u009b2Jc"

var picture = []byte("\x89PNG\x00\x1b")

// fixture returns the server that the commands are tested against. It has tasks if m is not nil.
func fixture(m *tasks.Manager) *server.Server {
	s := server.New("fixture", "1", &server.Options{PageSize: 4})
	if m != nil {
		addTasks(s, m)
	}
	err := s.SetTool(mcp.Tool{Name: "echo", Description: "Repeat the arguments.\nAll of them.", InputSchema: mcp.Raw(echoSchema), Annotations: &mcp.ToolAnnotations{ReadOnly: true}},
		func(_ context.Context, arguments mcp.Raw) (*mcp.CallToolResult, error) {
			return &mcp.CallToolResult{Content: []mcp.Content{mcp.Text(string(arguments))}, StructuredContent: arguments}, nil
		})
	if err != nil {
		panic(err)
	}
	server.Tool(s, "fail", "", func(context.Context, none) (string, error) { return "", errors.New("no such city") })
	server.Tool(s, "escape", escapes, func(context.Context, none) (string, error) { return escapes, nil })
	server.Tool(s, "env", "", func(context.Context, none) (string, error) { return "[" + os.Getenv("WORD") + "]", nil })
	server.Tool(s, "draw", "", func(context.Context, none) ([]mcp.Content, error) {
		return []mcp.Content{
			mcp.Text("drawn"), mcp.Image(picture, "image/png"), mcp.Link(mcp.Resource{URI: "test:notes", Name: "Notes"}),
			mcp.Embed(mcp.ResourceContents{URI: "file:///a/../../.profile", Blob: picture}),
		}, nil
	})
	server.Tool(s, "work", "", func(ctx context.Context, _ none) (string, error) {
		server.Progress(ctx, 1, 2, "half"+escapes)
		server.Log(ctx).Warn("careful")
		server.Progress(ctx, 2, 2, "all")
		return "worked", nil
	})
	server.Tool(s, "hang", "", hang)
	server.Tool(s, "touch", "", func(context.Context, none) (string, error) {
		s.ResourceUpdated("test:notes")
		return "touched", nil
	})
	addQuestions(s)
	server.Resource(s, mcp.Resource{URI: "test:notes", Name: "notes", MIMEType: "text/plain"}, func(context.Context) (string, error) { return "one\r\ntwo\x1b", nil })
	server.Resource(s, mcp.Resource{URI: "test:///logo", Name: "logo", MIMEType: "image/png"}, func(context.Context) ([]byte, error) { return picture, nil })
	server.Template(s, mcp.ResourceTemplate{URITemplate: "user:///{id}", Name: "user"}, func(_ context.Context, in struct {
		ID string `json:"id"`
	}) (string, error) {
		return "user " + in.ID, nil
	})
	server.Prompt(s, "review", "Review code.", func(_ context.Context, in struct {
		Language string `json:"language"`
	}) (string, error) {
		return "Review my " + in.Language, nil
	})
	return s
}

type marks struct {
	Path string `json:"path"`
}

// hang leaves one file when it starts and another when it is cancelled.
func hang(ctx context.Context, in marks) (string, error) {
	started := os.WriteFile(in.Path+".started", nil, 0o600)
	<-ctx.Done()
	return "", errors.Join(started, os.WriteFile(in.Path+".cancelled", nil, 0o600), ctx.Err())
}

func addQuestions(s *server.Server) {
	server.Tool(s, "twice", "", func(ctx context.Context, _ none) (string, error) {
		first, err := server.Ask[confirmation](ctx, "first", "Delete the copy?")
		if err != nil {
			return "", err
		}
		second, err := server.Ask[confirmation](ctx, "second", "Delete the original?")
		return fmt.Sprint(first.Sure, second.Sure), err
	})
	server.Tool(s, "order", "", func(ctx context.Context, _ none) (string, error) {
		o, err := server.Ask[order](ctx, "order", "What will it be?"+escapes)
		return fmt.Sprintf("ordered %v", o), err
	})
	server.Tool(s, "pay", "", func(ctx context.Context, _ none) (string, error) {
		return "paid", server.AskURL(ctx, "pay", "Please pay.", "https://xn--pay-0na.example/42")
	})
}

func addTasks(s *server.Server, m *tasks.Manager) {
	m.Extend(s)
	server.Tool(s, "job", "", func(ctx context.Context, _ none) (string, error) {
		if err := m.Detach(ctx, nil); err != nil {
			return "", err
		}
		answer, err := server.Ask[confirmation](ctx, "go", "Go on?")
		return fmt.Sprint("job ", answer.Sure), err
	})
	server.Tool(s, "long", "", func(ctx context.Context, in marks) (string, error) {
		if err := m.Detach(ctx, nil); err != nil {
			return "", err
		}
		server.Progress(ctx, 1, 0, "grinding")
		return hang(ctx, in)
	})
}

// modernMain serves the fixture on stdio.
func modernMain() {
	if err := transport.ServeStdio(context.Background(), fixture(nil), nil); err != nil {
		panic(err)
	}
}

// legacyMain is a stdio server of 2025 whose tools misbehave. With an argument it dies at once.
func legacyMain() {
	if len(os.Args) > 1 {
		fmt.Fprintln(os.Stderr, "API_KEY is not set")
		os.Exit(3)
	}
	results := map[string]string{
		"initialize":     `{"protocolVersion":"2025-06-18","capabilities":{"tools":{},"resources":{}},"serverInfo":{"name":"old","version":"1"}}`,
		"resources/list": `{"resources":[]}`,
		"tools/list": `{"tools":[{"name":"crash","inputSchema":{"type":"object"}},
			{"name":"count","inputSchema":{"type":"object"},"outputSchema":{"type":"object","required":["n"]}}]}`,
		"tools/call": `{"content":[{"type":"text","text":"many"}],"structuredContent":{}}`,
	}
	for lines := bufio.NewScanner(os.Stdin); lines.Scan(); {
		m, _ := wire.Parser{}.Parse(lines.Bytes())
		if m.Members.Text("name") == "crash" {
			fmt.Fprintln(os.Stderr, "out of cheese")
			os.Exit(4)
		}
		reply := wire.Message{ID: m.ID, Error: mcp.MethodNotFound(m.Method)}
		if members, err := mcp.ParseObject(mcp.Raw(results[m.Method])); err == nil {
			reply = wire.Message{ID: m.ID, Members: members}
		}
		if line := reply.Append(nil); m.IsRequest() {
			wire.OneLine(line)
			fmt.Printf("%s\n", line)
		}
	}
}

// sloppyMain is a legacy server whose lists and results bend the schema. A call's result is its argument "result".
func sloppyMain() {
	for lines := bufio.NewScanner(os.Stdin); lines.Scan(); {
		m, _ := wire.Parser{}.Parse(lines.Bytes())
		arguments, _ := mcp.ParseObject(m.Members.Get("arguments"))
		result := map[string]string{
			"initialize": `{"protocolVersion":"2024-11-05","capabilities":{"tools":{},"prompts":{}},"serverInfo":{"name":"sloppy","version":"1"}}`,
			"tools/list": `{"tools":[{"name":"odd","description":{"en":"Odd."},"inputSchema":{}},{"name":"give","inputSchema":{}}]}`,
			"tools/call": string(arguments.Get("result")),
		}[m.Method]
		switch {
		case !m.IsRequest():
		case result == "":
			fmt.Printf(`{"jsonrpc":"2.0","id":%s,"error":{"code":-32603,"message":"no database"}}`+"\n", m.ID)
		default:
			fmt.Printf(`{"jsonrpc":"2.0","id":%s,"result":%s}`+"\n", m.ID, result)
		}
	}
}
