package legacy

import (
	"crypto/rand"
	"fmt"
	"slices"

	"github.com/mayfly/mayfly/internal/scan"
	"github.com/mayfly/mayfly/mcp"
)

// downgrade makes a result valid in a legacy revision. Members that a revision
// does not know are allowed there, and stay.
func downgrade(version, method string, res mcp.Result) mcp.Result {
	res.Meta = res.Meta.Without(mcp.MetaServerInfo)
	if mcp.Cacheable(method) {
		res.Members = res.Members.Without("ttlMs", "cacheScope")
	}
	block := func(content mcp.Object) mcp.Object { return downgradeContent(version, content) }
	switch method {
	case mcp.MethodListTools:
		res.Members = res.Members.With("tools", editEach(res.Members.Get("tools"), downgradeTool))
	case mcp.MethodCallTool:
		if structured := res.Members.Get("structuredContent"); structured != nil && structured.Kind() != '{' {
			res.Members = res.Members.Without("structuredContent")
			if blocks, _ := scan.Elements(res.Members.Get("content")); len(blocks) == 0 {
				res.Members = res.Members.With("content", scan.Array([]mcp.Raw{textBlock(string(structured)).Raw()}))
			}
		}
		if version < v20250618 {
			res.Members = res.Members.With("content", editEach(res.Members.Get("content"), block))
		}
	case mcp.MethodGetPrompt:
		if version < v20250618 {
			res.Members = res.Members.With("messages", editEach(res.Members.Get("messages"), func(message mcp.Object) mcp.Object {
				return message.With("content", editOne(message.Get("content"), block))
			}))
		}
	}
	return res
}

// downgradeTool keeps to schemas of objects whose properties are objects, as legacy clients insist.
func downgradeTool(tool mcp.Object) mcp.Object {
	if scan.Text(dig(tool, "outputSchema", "type")) != "object" {
		tool = tool.Without("outputSchema")
	}
	for _, name := range []string{"inputSchema", "outputSchema"} {
		schema, _ := mcp.ParseObject(tool.Get(name))
		properties, _ := mcp.ParseObject(schema.Get("properties"))
		for _, property := range properties {
			if kind := property.Value.Kind(); kind == 't' || kind == 'f' {
				properties = properties.With(property.Name, map[bool]mcp.Raw{true: mcp.Raw(`{}`), false: mcp.Raw(`{"not":{}}`)}[kind == 't'])
				tool = tool.With(name, schema.With("properties", properties.Raw()).Raw())
			}
		}
	}
	return tool
}

func downgradeContent(version string, content mcp.Object) mcp.Object {
	switch kind := mcp.ContentType(content.Text("type")); {
	case kind == mcp.ContentResourceLink && version < v20250618:
		return textBlock(fmt.Sprintf("%s: %s", content.Text("name"), content.Text("uri")))
	case kind == mcp.ContentAudio && version < v20250326:
		blob := mcp.Object{{Name: "uri", Value: mcp.Quote("audio:content")}, {Name: "blob", Value: content.Get("data")}}
		if content.Get("data") != nil {
			return member("type", mcp.Quote(string(mcp.ContentResource))).With("resource", blob.With("mimeType", content.Get("mimeType")).Raw())
		}
	}
	return content
}

func textBlock(text string) mcp.Object {
	return member("type", mcp.Quote(string(mcp.ContentText))).With("text", mcp.Quote(text))
}

// downgradeError gives a missing resource its old code.
func downgradeError(method string, err *mcp.Error) *mcp.Error {
	if data, _ := mcp.ParseObject(err.Data); method == mcp.MethodReadResource && err.Code == mcp.CodeInvalidParams && (err.Peer || data.Get("uri") != nil) {
		err = new(*err)
		err.Code = codeResourceNotFound
	}
	return err
}

// downgradeQuestion returns a question's params as a legacy revision has them.
func downgradeQuestion(version string, q mcp.InputRequest) (mcp.Object, error) {
	switch {
	case q.Method == mcp.MethodElicit && q.Params.Text("mode") == string(mcp.ElicitURL):
		return q.Params.With("elicitationId", mcp.Quote(rand.Text())), nil
	case version >= v20251125:
		return q.Params, nil
	case q.Method == mcp.MethodElicit:
		form, err := downgradeForm(version, q.Params.Get("requestedSchema"))
		return q.Params.Without("mode").With("requestedSchema", form), err
	case q.Method == mcp.MethodCreateMessage:
		return q.Params.With("messages", oneBlockEach(q.Params.Get("messages"))), nil
	}
	return q.Params, nil
}

// downgradeForm respells titled choices, and leaves out optional multiple choices, which came in 2025-11-25.
func downgradeForm(version string, raw mcp.Raw) (mcp.Raw, error) {
	form, _ := mcp.ParseObject(raw)
	fields, _ := mcp.ParseObject(form.Get("properties"))
	required, _ := scan.Elements(form.Get("required"))
	for _, f := range fields {
		field, _ := mcp.ParseObject(f.Value)
		if field.Text("type") == "array" {
			if slices.ContainsFunc(required, func(name mcp.Raw) bool { return scan.Text(name) == f.Name }) {
				return nil, mcp.Errorf(mcp.CodeInternal, "the server's form has the multiple choice %.100q, which protocol version %s cannot show", f.Name, version)
			}
			fields = fields.Without(f.Name)
		}
		if choices, err := scan.Elements(field.Get("oneOf")); err == nil {
			var values, titles []mcp.Raw
			for _, raw := range choices {
				choice, _ := mcp.ParseObject(raw)
				values, titles = append(values, mcp.Quote(choice.Text("const"))), append(titles, mcp.Quote(choice.Text("title")))
			}
			fields = fields.With(f.Name, field.Without("oneOf").With("enum", scan.Array(values)).With("enumNames", scan.Array(titles)).Raw())
		}
	}
	return form.With("properties", fields.Raw()).Raw(), nil
}

// oneBlockEach splits sampling messages that hold several blocks.
func oneBlockEach(raw mcp.Raw) mcp.Raw {
	messages, _ := scan.Elements(raw)
	var split []mcp.Raw
	for _, raw := range messages {
		message, _ := mcp.ParseObject(raw)
		blocks, err := scan.Elements(message.Get("content"))
		if err != nil {
			split = append(split, raw)
		}
		for _, block := range blocks {
			split = append(split, message.With("content", block).Raw())
		}
	}
	return scan.Array(split)
}
