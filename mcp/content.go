package mcp

import (
	"cmp"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/mayfly/mayfly/internal/scan"
)

// A ContentType says which fields of a [Content] are in use.
type ContentType string

// The content types. The last two occur only in sampling.
const (
	ContentText         ContentType = "text"
	ContentImage        ContentType = "image"
	ContentAudio        ContentType = "audio"
	ContentResourceLink ContentType = "resource_link"
	ContentResource     ContentType = "resource"
	ContentToolUse      ContentType = "tool_use"
	ContentToolResult   ContentType = "tool_result"
)

// Content is one block of a result or message. Make one with [Text], [Image],
// [Audio], [Link] or [Embed]. A block of a type that this package does not
// know has all its members in Extra.
type Content struct {
	Type ContentType `json:"type"`

	Text string `json:"text,omitzero"` // text

	Data     []byte `json:"data,omitzero"`     // image, audio
	MIMEType string `json:"mimeType,omitzero"` // image, audio, resource_link

	URI         string `json:"uri,omitzero"`         // resource_link
	Name        string `json:"name,omitzero"`        // resource_link, tool_use
	Title       string `json:"title,omitzero"`       // resource_link
	Description string `json:"description,omitzero"` // resource_link
	Size        *int64 `json:"size,omitzero"`        // resource_link
	Icons       []Icon `json:"icons,omitzero"`       // resource_link

	Resource *ResourceContents `json:"resource,omitzero"` // resource

	ID    string `json:"id,omitzero"`    // tool_use
	Input Raw    `json:"input,omitzero"` // tool_use

	ToolUseID         string    `json:"toolUseId,omitzero"`         // tool_result
	Content           []Content `json:"content,omitzero"`           // tool_result
	StructuredContent Raw       `json:"structuredContent,omitzero"` // tool_result
	IsError           *bool     `json:"isError,omitzero"`           // tool_result

	Annotations *Annotations `json:"annotations,omitzero"`
	Meta        Object       `json:"_meta,omitzero"`
	Extra       Raw          `json:",embed"`
}

// Text returns a block of text.
func Text(text string) Content { return Content{Type: ContentText, Text: text} }

// Image returns a block that holds a picture.
func Image(data []byte, mimeType string) Content {
	return Content{Type: ContentImage, Data: data, MIMEType: mimeType}
}

// Audio returns a block that holds sound.
func Audio(data []byte, mimeType string) Content {
	return Content{Type: ContentAudio, Data: data, MIMEType: mimeType}
}

// Link returns a block that points to a resource. Without a Name it is named by its URI.
func Link(r Resource) Content {
	return Content{
		Type: ContentResourceLink, URI: r.URI, Name: cmp.Or(r.Name, r.URI), Title: r.Title, Description: r.Description,
		MIMEType: r.MIMEType, Size: r.Size, Icons: r.Icons, Annotations: r.Annotations, Meta: r.Meta,
	}
}

// Embed returns a block that holds a resource's contents.
func Embed(contents ResourceContents) Content {
	return Content{Type: ContentResource, Resource: &contents}
}

type contentFields Content // without the methods

// MarshalJSONTo writes the members that c's type requires even when they are empty.
func (c Content) MarshalJSONTo(enc *jsontext.Encoder) error {
	binary := c.Type == ContentImage || c.Type == ContentAudio
	if binary && c.Data == nil {
		c.Data = []byte{}
	}
	switch {
	case c.Type == ContentText && c.Text == "":
		return json.MarshalEncode(enc, struct {
			contentFields
			Text string `json:"text"`
		}{contentFields: contentFields(c)})
	case binary && c.MIMEType == "":
		return json.MarshalEncode(enc, struct {
			contentFields
			MIMEType string `json:"mimeType"`
		}{contentFields: contentFields(c)})
	case c.Type == ContentResourceLink && c.Name == "":
		return json.MarshalEncode(enc, struct {
			contentFields
			Name string `json:"name"`
		}{contentFields: contentFields(c)})
	case c.Type == ContentToolUse && c.Input == nil:
		c.Input = Raw("{}")
	case c.Type == ContentToolResult && c.Content == nil:
		c.Content = []Content{}
	}
	return json.MarshalEncode(enc, (*contentFields)(&c))
}

// UnmarshalJSON implements [json.Unmarshaler].
func (c *Content) UnmarshalJSON(data []byte) error {
	*c = Content{}
	err := json.Unmarshal(data, (*contentFields)(c), scan.Lenient)
	if err == nil && c.Type.known() {
		return nil
	}
	var other struct {
		Type  ContentType `json:"type"`
		Extra Raw         `json:",embed"`
	}
	if json.Unmarshal(data, &other, scan.Lenient) != nil || other.Type.known() {
		return err
	}
	*c = Content{Type: other.Type, Extra: other.Extra}
	return nil
}

func (t ContentType) known() bool {
	switch t {
	case ContentText, ContentImage, ContentAudio, ContentResourceLink, ContentResource, ContentToolUse, ContentToolResult:
		return true
	}
	return false
}

// A Role is a party to a conversation.
type Role string

// The roles.
const (
	RoleUser      Role = "user"
	RoleAssistant Role = "assistant"
)

// Annotations tell a client how to use or show something.
type Annotations struct {
	Audience     []Role   `json:"audience,omitzero"`
	Priority     *float64 `json:"priority,omitzero"`     // from 0 to 1
	LastModified string   `json:"lastModified,omitzero"` // ISO 8601
	Extra        Raw      `json:",embed"`
}
