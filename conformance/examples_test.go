package conformance_test

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/go-json-experiment/json"

	"github.com/mayfly/mayfly/internal/scan"
	"github.com/mayfly/mayfly/internal/testkit"
	"github.com/mayfly/mayfly/internal/wire"
	"github.com/mayfly/mayfly/mcp"
)

// A codec decodes JSON into Mayfly's types and encodes it again.
type codec func(mcp.Raw) (mcp.Raw, error)

func TestTheSchemasExamplesSurviveDecodingAndEncoding(t *testing.T) {
	dir := filepath.Join(testkit.Root(), "..", "shared", "mcp-schema", mcp.Version, "examples")
	if _, err := os.Stat(dir); err != nil {
		t.Skipf("the specification's example messages are not in %s", dir)
	}
	files, _ := filepath.Glob(filepath.Join(dir, "*", "*.json"))
	if len(files) != 129 {
		t.Errorf("found %d examples, want 129", len(files))
	}
	for _, file := range files {
		kind := filepath.Base(filepath.Dir(file))
		t.Run(kind+"/"+filepath.Base(file), func(t *testing.T) {
			want, err := os.ReadFile(file)
			if err != nil {
				t.Fatal(err)
			}
			again := codecOf(kind)
			if again == nil {
				t.Fatal("no type stands for this kind of message")
			}
			got, err := again(want)
			if err != nil {
				t.Fatal(err)
			}
			if err := errors.Join(got.Canonicalize(), (*mcp.Raw)(&want).Canonicalize()); err != nil || string(got) != string(want) {
				t.Errorf("got  %s\nwant %s\n%v", got, want, err)
			}
		})
	}
}

// codecOf takes the name that the protocol's schema gives a message.
func codecOf(kind string) codec {
	if result, ok := strings.CutSuffix(kind, "Response"); ok {
		return within("result", codecOf(result), envelope)
	}
	switch kind {
	case "AudioContent", "EmbeddedResource", "ImageContent", "ResourceLink", "TextContent", "ToolResultContent", "ToolUseContent":
		return typed[mcp.Content]
	case "BlobResourceContents", "TextResourceContents":
		return typed[mcp.ResourceContents]
	case "ElicitRequestFormParams", "ElicitRequestURLParams":
		return typed[mcp.ElicitParams]
	case "InternalError", "InvalidParamsError", "MethodNotFoundError", "ParseError":
		return inside(`{"jsonrpc":"2.0","id":1,"error":%s}`, "error", envelope)
	case "HeaderMismatchError", "MissingRequiredClientCapabilityError", "UnsupportedProtocolVersionError":
		return within("error", typed[mcp.Error], envelope)
	}
	switch {
	case codecs[kind] != nil:
		return codecs[kind]
	case strings.HasSuffix(kind, "Schema"): // a form's fields are JSON Schema, which stays raw
		return inside(`{"message":"","requestedSchema":%s}`, "requestedSchema", typed[mcp.ElicitParams])
	case strings.HasSuffix(kind, "Request"), strings.HasSuffix(kind, "Notification"):
		return envelope
	}
	return nil
}

var codecs = map[string]codec{
	"ClientCapabilities": typed[mcp.ClientCapabilities],
	"ServerCapabilities": typed[mcp.ServerCapabilities],
	"ModelPreferences":   typed[mcp.ModelPreferences],
	"Resource":           typed[mcp.Resource],
	"Root":               typed[mcp.Root],
	"SamplingMessage":    typed[mcp.SamplingMessage],
	"Tool":               typed[mcp.Tool],

	"CreateMessageRequest":       within("params", typed[mcp.CreateMessageParams], typed[mcp.InputRequest]),
	"CreateMessageRequestParams": typed[mcp.CreateMessageParams],
	"CreateMessageResult":        typed[mcp.CreateMessageResult],
	"ElicitRequest":              within("params", typed[mcp.ElicitParams], typed[mcp.InputRequest]),
	"ElicitResult":               typed[mcp.ElicitResult],
	"ListRootsRequest":           typed[mcp.InputRequest],
	"ListRootsResult":            typed[mcp.ListRootsResult],
	"InputRequests":              typed[map[string]mcp.InputRequest],
	"InputResponses":             typed[mcp.Object],

	"CallToolResult":              result[mcp.CallToolResult],
	"CompleteResult":              result[mcp.CompleteResult],
	"DiscoverResult":              result[mcp.DiscoverResult],
	"GetPromptResult":             result[mcp.GetPromptResult],
	"InputRequiredResult":         result[mcp.InputRequired],
	"ListPromptsResult":           result[mcp.ListPromptsResult],
	"ListResourceTemplatesResult": result[mcp.ListResourceTemplatesResult],
	"ListResourcesResult":         result[mcp.ListResourcesResult],
	"ListToolsResult":             result[mcp.ListToolsResult],
	"ReadResourceResult":          result[mcp.ReadResourceResult],
	"SubscriptionsListenResult":   typed[mcp.Result],

	"CallToolRequestParams":             params(`"id":1,`, mcp.MethodCallTool),
	"CompleteRequestParams":             params(`"id":1,`, mcp.MethodComplete),
	"GetPromptRequestParams":            params(`"id":1,`, mcp.MethodGetPrompt),
	"PaginatedRequestParams":            params(`"id":1,`, mcp.MethodListTools),
	"CancelledNotificationParams":       params("", mcp.NotifyCancelled),
	"LoggingMessageNotificationParams":  params("", mcp.NotifyLog),
	"ProgressNotificationParams":        params("", mcp.NotifyProgress),
	"ResourceUpdatedNotificationParams": params("", mcp.NotifyResourceUpdated),
}

// paramsOf holds the methods whose params have a type of their own.
var paramsOf = map[string]codec{
	mcp.MethodComplete:              typed[mcp.CompleteParams],
	mcp.MethodListen:                typed[mcp.ListenParams],
	mcp.MethodListTools:             typed[mcp.ListParams],
	mcp.MethodListPrompts:           typed[mcp.ListParams],
	mcp.MethodListResources:         typed[mcp.ListParams],
	mcp.MethodListResourceTemplates: typed[mcp.ListParams],
	mcp.NotifyAcknowledged:          typed[mcp.ListenParams],
	mcp.NotifyLog:                   typed[mcp.LogMessage],
	mcp.NotifyProgress:              typed[mcp.Progress],
}

func typed[T any](data mcp.Raw) (mcp.Raw, error) {
	var v T
	if err := json.Unmarshal(data, &v, scan.Lenient); err != nil {
		return nil, err
	}
	return json.Marshal(&v, scan.Lenient)
}

func result[T any](data mcp.Raw) (mcp.Raw, error) {
	var res mcp.Result
	var v T
	if err := errors.Join(res.UnmarshalJSON(data), res.Decode(&v)); err != nil {
		return nil, err
	}
	res, err := mcp.NewResult(res.Type, v)
	return res.AppendJSON(nil), err
}

// envelope takes a whole JSON-RPC message the way that a transport does.
func envelope(data mcp.Raw) (mcp.Raw, error) {
	m, err := wire.Parser{}.Parse(data)
	if again := paramsOf[m.Method]; err == nil && again != nil {
		var members mcp.Raw
		if members, err = again(m.Members.Raw()); err == nil {
			m.Members, err = mcp.ParseObject(members)
		}
	}
	switch {
	case err != nil:
		return nil, err
	case m.IsResponse():
		res, err := m.Outcome()
		return wire.AppendResponse(nil, m.ID, res, err), nil
	case !m.IsRequest():
		return wire.AppendNotification(nil, m.Notification()), nil
	}
	req, err := m.Request()
	if err != nil {
		return nil, err
	}
	return wire.AppendRequest(nil, req)
}

func params(id, method string) codec {
	return inside(`{"jsonrpc":"2.0",`+id+`"method":"`+method+`","params":%s}`, "params", envelope)
}

// inside makes a fragment the member of a whole, and takes it out again.
func inside(format, member string, whole codec) codec {
	return func(data mcp.Raw) (mcp.Raw, error) {
		data, err := whole(fmt.Appendf(nil, format, []byte(data)))
		if err != nil {
			return nil, err
		}
		o, err := mcp.ParseObject(data)
		return o.Get(member), err
	}
}

// within passes one member through part, and then all through whole.
func within(member string, part, whole codec) codec {
	return func(data mcp.Raw) (mcp.Raw, error) {
		o, err := mcp.ParseObject(data)
		if err != nil {
			return nil, err
		}
		if data, err = part(o.Get(member)); err != nil {
			return nil, err
		}
		return whole(o.With(member, data).Raw())
	}
}
