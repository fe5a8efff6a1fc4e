package main

import (
	"bytes"
	"context"
	"crypto/rand"
	"errors"
	"image"
	"image/png"
	"time"

	"github.com/mayfly/mayfly/mcp"
	"github.com/mayfly/mayfly/server"
)

// pixel returns a PNG of one pixel.
func pixel() []byte {
	var out bytes.Buffer
	_ = png.Encode(&out, image.NewGray(image.Rect(0, 0, 1, 1))) // a Buffer takes everything
	return out.Bytes()
}

// silence is a WAV of two samples: 8 kHz, 8 bits, mono.
const silence = "RIFF\x26\x00\x00\x00WAVEfmt \x10\x00\x00\x00\x01\x00\x01\x00\x40\x1f\x00\x00\x40\x1f\x00\x00\x01\x00\x08\x00data\x02\x00\x00\x00\x80\x80"

func addContent(s *server.Server) {
	picture := mcp.Image(pixel(), "image/png")
	server.Tool(s, "test_simple_text", "Returns text.", always("This is a simple text response for testing."))
	server.Tool(s, "test_image_content", "Returns a picture.", always(picture))
	server.Tool(s, "test_audio_content", "Returns sound.", always(mcp.Audio([]byte(silence), "audio/wav")))
	server.Tool(s, "test_embedded_resource", "Returns a resource's contents.", always(mcp.Embed(mcp.ResourceContents{
		URI: "test://embedded-resource", MIMEType: "text/plain", Text: "This is an embedded resource content.",
	})))
	server.Tool(s, "test_multiple_content_types", "Returns text, a picture and a resource.", always([]mcp.Content{
		mcp.Text("Multiple content types test:"),
		picture,
		mcp.Embed(mcp.ResourceContents{URI: "test://mixed-content-resource", MIMEType: "application/json", Text: `{"test":"data","value":123}`}),
	}))
	server.Tool(s, "test_error_handling", "Always fails.", func(context.Context, none) (string, error) {
		return "", errors.New("This tool intentionally returns an error for testing") //nolint:staticcheck // the suite's wording
	})
}

func addNotifications(s *server.Server) {
	const gap = 50 * time.Millisecond
	logThrice := func(ctx context.Context, _ none) (string, error) {
		for _, message := range []string{"Tool execution started", "Tool processing data", "Tool execution completed"} {
			server.Log(ctx).Info(message)
			if err := sleep(ctx, gap); err != nil {
				return "", err
			}
		}
		return "Logged three messages.", nil
	}
	server.Tool(s, "test_tool_with_logging", "Logs three messages.", logThrice)
	server.Tool(s, "test_logging_tool", "Logs three messages.", logThrice)
	server.Tool(s, "test_tool_with_progress", "Reports progress three times.", func(ctx context.Context, _ none) (string, error) {
		for _, done := range []float64{0, 50, 100} {
			server.Progress(ctx, done, 100, "")
			if err := sleep(ctx, gap); err != nil {
				return "", err
			}
		}
		return "Reported progress.", nil
	})
	server.Tool(s, "test_reconnection", "Answers after a moment.", func(ctx context.Context, _ none) (string, error) {
		return "Answered.", sleep(ctx, 2*gap)
	})
}

const contactSchema = `{
	"$schema": "https://json-schema.org/draft/2020-12/schema",
	"type": "object",
	"$defs": {
		"address": {"$anchor": "addressDef", "type": "object", "properties": {"street": {"type": "string"}, "city": {"type": "string"}}}
	},
	"properties": {
		"name": {"type": "string"},
		"address": {"$ref": "#/$defs/address"},
		"contactMethod": {"type": "string", "enum": ["phone", "email"]},
		"phone": {"type": "string"},
		"email": {"type": "string"}
	},
	"allOf": [{"anyOf": [{"required": ["phone"]}, {"required": ["email"]}]}],
	"if": {"properties": {"contactMethod": {"const": "phone"}}, "required": ["contactMethod"]},
	"then": {"required": ["phone"]},
	"else": {"required": ["email"]},
	"additionalProperties": false
}`

func addSchemas(s *server.Server) error {
	type routed struct {
		Region string `json:"region" header:"Region"`
	}
	server.Tool(s, "test_region_header", "Takes an argument that is a header too.", func(_ context.Context, in routed) (routed, error) {
		return in, nil
	})
	return s.SetTool(mcp.Tool{
		Name: "json_schema_2020_12_tool", Description: "Tool with JSON Schema 2020-12 features", InputSchema: mcp.Raw(contactSchema),
	}, echo)
}

func echo(_ context.Context, arguments mcp.Raw) (*mcp.CallToolResult, error) {
	return &mcp.CallToolResult{StructuredContent: arguments}, nil
}

// addChanges adds a tool and a prompt whose descriptions can be made to change.
func addChanges(s *server.Server) error {
	changeTool := func(edition string) error {
		return s.SetTool(mcp.Tool{Name: "test_changing_tool", Description: "Edition " + edition + "."}, echo)
	}
	changePrompt := func(edition string) error {
		return s.SetPrompt(mcp.Prompt{Name: "test_changing_prompt", Description: "Edition " + edition + "."},
			func(context.Context, map[string]string) (*mcp.GetPromptResult, error) {
				return &mcp.GetPromptResult{Messages: fromUser(mcp.Text(edition))}, nil
			})
	}
	server.Tool(s, "test_trigger_tool_change", "Changes the list of tools.", func(context.Context, none) (string, error) {
		return "Changed.", changeTool(rand.Text())
	})
	server.Tool(s, "test_trigger_prompt_change", "Changes the list of prompts.", func(context.Context, none) (string, error) {
		return "Changed.", changePrompt(rand.Text())
	})
	server.Tool(s, "test_trigger_resource_update", "Announces a change to "+watched+".", func(context.Context, none) (string, error) {
		s.ResourceUpdated(watched)
		return "Announced.", nil
	})
	return errors.Join(changeTool("one"), changePrompt("one"))
}
