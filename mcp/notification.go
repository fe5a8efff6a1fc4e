package mcp

import "slices"

// A Notification is a one-way message about a request.
type Notification struct {
	Method string
	Meta   Object // params._meta
	Params Object // the rest of params
}

// NewNotification encodes typed params, such as a [Progress].
func NewNotification[T any](method string, params T) (Notification, error) {
	o, err := ObjectOf(params)
	if err != nil {
		return Notification{}, err
	}
	members, meta, err := splitMeta(o)
	return Notification{Method: method, Meta: meta, Params: members}, err
}

// ResourceUpdated returns the notification that a resource has changed.
func ResourceUpdated(uri string) Notification {
	return Notification{Method: NotifyResourceUpdated, Params: Object{{"uri", Quote(uri)}}}
}

// Decode unmarshals n's params into v, which must be a pointer.
func (n Notification) Decode(v any) error { return decodeWithMeta(n.Params, n.Meta, v) }

// AppendParams appends n's params as JSON.
func (n Notification) AppendParams(dst []byte) []byte {
	return appendWithMeta(append(dst, '{'), n.Params, n.Meta)
}

// Progress is the params of [NotifyProgress].
type Progress struct {
	Token    Raw     `json:"progressToken,omitzero"` // filled in by [Request.Notify]
	Progress float64 `json:"progress"`               // grows with every notification
	Total    float64 `json:"total,omitzero"`         // 0 when unknown
	Message  string  `json:"message,omitzero"`
}

// LogMessage is the params of [NotifyLog].
type LogMessage struct {
	Level  LogLevel `json:"level"`
	Logger string   `json:"logger,omitzero"`
	Data   Raw      `json:"data"`
}

// A LogLevel is a syslog severity.
type LogLevel string

// The log levels, least severe first.
const (
	LogDebug     LogLevel = "debug"
	LogInfo      LogLevel = "info"
	LogNotice    LogLevel = "notice"
	LogWarning   LogLevel = "warning"
	LogError     LogLevel = "error"
	LogCritical  LogLevel = "critical"
	LogAlert     LogLevel = "alert"
	LogEmergency LogLevel = "emergency"
)

var logLevels = []LogLevel{LogDebug, LogInfo, LogNotice, LogWarning, LogError, LogCritical, LogAlert, LogEmergency}

// Valid reports whether l is one of the eight levels.
func (l LogLevel) Valid() bool { return slices.Contains(logLevels, l) }

// Admits reports whether a client that asked for l wants a message at level.
func (l LogLevel) Admits(level LogLevel) bool {
	least := slices.Index(logLevels, l)
	return least >= 0 && slices.Index(logLevels, level) >= least
}

// A Filter selects the notifications of a [MethodListen] stream.
type Filter struct {
	ToolsChanged     bool     `json:"toolsListChanged,omitzero"`
	PromptsChanged   bool     `json:"promptsListChanged,omitzero"`
	ResourcesChanged bool     `json:"resourcesListChanged,omitzero"`
	Resources        []string `json:"resourceSubscriptions,omitempty"` // URIs
	Tasks            []string `json:"taskIds,omitempty"`
	Extra            Raw      `json:",embed"`
}

// ListenParams is the params of [MethodListen], and of [NotifyAcknowledged],
// where it holds the part of the filter that the server will honour.
type ListenParams struct {
	Notifications Filter `json:"notifications"`
}
