package mcp

import (
	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
)

// A Resource describes something that a client can read.
type Resource struct {
	URI         string       `json:"uri"`
	Name        string       `json:"name"`
	Title       string       `json:"title,omitzero"`
	Description string       `json:"description,omitzero"`
	MIMEType    string       `json:"mimeType,omitzero"`
	Size        *int64       `json:"size,omitzero"` // in bytes
	Annotations *Annotations `json:"annotations,omitzero"`
	Icons       []Icon       `json:"icons,omitzero"`
	Meta        Object       `json:"_meta,omitzero"`
	Extra       Raw          `json:",embed"`
}

// A ResourceTemplate describes a family of resources by an RFC 6570 template.
type ResourceTemplate struct {
	URITemplate string       `json:"uriTemplate"`
	Name        string       `json:"name"`
	Title       string       `json:"title,omitzero"`
	Description string       `json:"description,omitzero"`
	MIMEType    string       `json:"mimeType,omitzero"`
	Annotations *Annotations `json:"annotations,omitzero"`
	Icons       []Icon       `json:"icons,omitzero"`
	Meta        Object       `json:"_meta,omitzero"`
	Extra       Raw          `json:",embed"`
}

// ResourceContents is binary if Blob is not nil, and otherwise text.
type ResourceContents struct {
	URI      string `json:"uri"`
	MIMEType string `json:"mimeType,omitzero"`
	Text     string `json:"text,omitzero"`
	Blob     []byte `json:"blob,omitzero"`
	Meta     Object `json:"_meta,omitzero"`
	Extra    Raw    `json:",embed"`
}

type resourceFields ResourceContents // without the methods

// MarshalJSONTo writes the text of an empty text resource too.
func (c ResourceContents) MarshalJSONTo(enc *jsontext.Encoder) error {
	if c.Blob != nil {
		return json.MarshalEncode(enc, (*resourceFields)(&c))
	}
	return json.MarshalEncode(enc, &struct {
		resourceFields
		Text string `json:"text"`
	}{resourceFields(c), c.Text})
}

// ListResourcesResult is the result of [MethodListResources].
type ListResourcesResult struct {
	Resources []Resource `json:"resources"`
	Page
}

// ListResourceTemplatesResult is the result of [MethodListResourceTemplates].
type ListResourceTemplatesResult struct {
	ResourceTemplates []ResourceTemplate `json:"resourceTemplates"`
	Page
}

// ReadResourceResult is the result of [MethodReadResource].
type ReadResourceResult struct {
	Contents []ResourceContents `json:"contents"`
	CacheHint
	Meta  Object `json:"_meta,omitzero"`
	Extra Raw    `json:",embed"`
}
