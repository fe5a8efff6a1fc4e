package mcp

// An Implementation names a client or server program.
type Implementation struct {
	Name        string `json:"name"`
	Version     string `json:"version"`
	Title       string `json:"title,omitzero"`
	Description string `json:"description,omitzero"`
	WebsiteURL  string `json:"websiteUrl,omitzero"`
	Icons       []Icon `json:"icons,omitzero"`
	Extra       Raw    `json:",embed"` // members that this package does not know, here and in other types
}

// An Icon is a picture for a program, tool, prompt or resource.
type Icon struct {
	Src      string   `json:"src"` // an https or data URI
	MIMEType string   `json:"mimeType,omitzero"`
	Sizes    []string `json:"sizes,omitzero"`
	Theme    string   `json:"theme,omitzero"` // "light" or "dark"
}

// DiscoverResult is the result of [MethodDiscover].
type DiscoverResult struct {
	SupportedVersions []string           `json:"supportedVersions"`
	Capabilities      ServerCapabilities `json:"capabilities"`
	Instructions      string             `json:"instructions,omitzero"`
	CacheHint
	Meta  Object `json:"_meta,omitzero"`
	Extra Raw    `json:",embed"`
}

// Settings declares a capability by being there, and holds its settings, if it has any.
type Settings struct {
	Extra Raw `json:",embed"`
}

// ServerCapabilities says what a server offers.
type ServerCapabilities struct {
	Tools        *ListCapability     `json:"tools,omitzero"`
	Prompts      *ListCapability     `json:"prompts,omitzero"`
	Resources    *ResourceCapability `json:"resources,omitzero"`
	Completions  *Settings           `json:"completions,omitzero"`
	Logging      *Settings           `json:"logging,omitzero"`
	Extensions   map[string]Raw      `json:"extensions,omitzero"`
	Experimental map[string]Raw      `json:"experimental,omitzero"`
	Extra        Raw                 `json:",embed"`
}

// ListCapability declares tools or prompts.
type ListCapability struct {
	ListChanged bool `json:"listChanged,omitzero"`
	Extra       Raw  `json:",embed"`
}

// ResourceCapability declares resources.
type ResourceCapability struct {
	ListChanged bool `json:"listChanged,omitzero"`
	Subscribe   bool `json:"subscribe,omitzero"`
	Extra       Raw  `json:",embed"`
}

// Honoured returns the part of f that a server with these capabilities can deliver.
func (c ServerCapabilities) Honoured(f Filter) Filter {
	agreed := Filter{
		ToolsChanged:     f.ToolsChanged && c.Tools != nil && c.Tools.ListChanged,
		PromptsChanged:   f.PromptsChanged && c.Prompts != nil && c.Prompts.ListChanged,
		ResourcesChanged: f.ResourcesChanged && c.Resources != nil && c.Resources.ListChanged,
	}
	if c.Resources != nil && c.Resources.Subscribe {
		agreed.Resources = f.Resources
	}
	if c.Extensions[ExtensionTasks] != nil {
		agreed.Tasks = f.Tasks
	}
	return agreed
}

// ClientCapabilities says what a client can do for one request.
type ClientCapabilities struct {
	Elicitation  *ElicitationCapability `json:"elicitation,omitzero"`
	Sampling     *SamplingCapability    `json:"sampling,omitzero"`
	Roots        *Settings              `json:"roots,omitzero"`
	Extensions   map[string]Raw         `json:"extensions,omitzero"`
	Experimental map[string]Raw         `json:"experimental,omitzero"`
	Extra        Raw                    `json:",embed"`
}

// ElicitationCapability declares that a client can put questions to its user.
// With neither mode set, it means forms.
type ElicitationCapability struct {
	Form  *Settings `json:"form,omitzero"`
	URL   *Settings `json:"url,omitzero"`
	Extra Raw       `json:",embed"`
}

// SamplingCapability declares that a client can ask its model on a server's behalf.
type SamplingCapability struct {
	Context *Settings `json:"context,omitzero"`
	Tools   *Settings `json:"tools,omitzero"`
	Extra   Raw       `json:",embed"`
}
