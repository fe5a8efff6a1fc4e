package mcp

// The methods of requests.
const (
	MethodDiscover              = "server/discover"
	MethodListTools             = "tools/list"
	MethodCallTool              = "tools/call"
	MethodListPrompts           = "prompts/list"
	MethodGetPrompt             = "prompts/get"
	MethodListResources         = "resources/list"
	MethodListResourceTemplates = "resources/templates/list"
	MethodReadResource          = "resources/read"
	MethodComplete              = "completion/complete"
	MethodListen                = "subscriptions/listen"
	MethodGetTask               = "tasks/get"
	MethodUpdateTask            = "tasks/update"
	MethodCancelTask            = "tasks/cancel"
)

// The methods of an [InputRequest].
const (
	MethodElicit        = "elicitation/create"
	MethodCreateMessage = "sampling/createMessage"
	MethodListRoots     = "roots/list"
)

// The methods of notifications.
const (
	NotifyProgress         = "notifications/progress"
	NotifyLog              = "notifications/message"
	NotifyCancelled        = "notifications/cancelled"
	NotifyAcknowledged     = "notifications/subscriptions/acknowledged"
	NotifyToolsChanged     = "notifications/tools/list_changed"
	NotifyPromptsChanged   = "notifications/prompts/list_changed"
	NotifyResourcesChanged = "notifications/resources/list_changed"
	NotifyResourceUpdated  = "notifications/resources/updated"
	NotifyTask             = "notifications/tasks"
)

// The keys that the protocol reserves in _meta.
const (
	MetaProtocolVersion    = "io.modelcontextprotocol/protocolVersion"
	MetaClientInfo         = "io.modelcontextprotocol/clientInfo"
	MetaClientCapabilities = "io.modelcontextprotocol/clientCapabilities"
	MetaLogLevel           = "io.modelcontextprotocol/logLevel"
	MetaServerInfo         = "io.modelcontextprotocol/serverInfo"
	MetaSubscriptionID     = "io.modelcontextprotocol/subscriptionId"
	MetaProgressToken      = "progressToken"
)

// NameMember returns the member of a method's params that [Request.Name] and
// the Mcp-Name header hold, or "" if the method names nothing.
func NameMember(method string) string {
	switch method {
	case MethodCallTool, MethodGetPrompt:
		return "name"
	case MethodReadResource:
		return "uri"
	case MethodGetTask, MethodUpdateTask, MethodCancelTask:
		return "taskId"
	}
	return ""
}

// MayAsk reports whether a method may be answered with [ResultInputRequired].
func MayAsk(method string) bool {
	return method == MethodCallTool || method == MethodGetPrompt || method == MethodReadResource
}

// Cacheable reports whether a method's complete results carry a [CacheHint].
func Cacheable(method string) bool {
	_, listed := ListOf(method)
	return listed || method == MethodDiscover || method == MethodReadResource
}

// A List describes one of the four paged lists.
type List struct {
	Method  string // the request that reads a page
	Member  string // the member of the result that holds the items
	Key     string // the member of an item that identifies it
	Changed string // the notification that outdates the list
}

// Lists returns the four lists: tools, prompts, resources and templates.
func Lists() [4]List {
	return [...]List{
		{MethodListTools, "tools", "name", NotifyToolsChanged},
		{MethodListPrompts, "prompts", "name", NotifyPromptsChanged},
		{MethodListResources, "resources", "uri", NotifyResourcesChanged},
		{MethodListResourceTemplates, "resourceTemplates", "uriTemplate", NotifyResourcesChanged},
	}
}

// ListOf returns the list that a method reads.
func ListOf(method string) (List, bool) {
	for _, l := range Lists() {
		if l.Method == method {
			return l, true
		}
	}
	return List{}, false
}
