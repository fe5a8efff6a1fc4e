package mcp

import (
	"time"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
)

// ExtensionTasks is the key of the tasks extension in both capability sets.
const ExtensionTasks = "io.modelcontextprotocol/tasks"

// A TaskStatus is where a task stands.
type TaskStatus string

// The statuses of a task.
const (
	TaskWorking       TaskStatus = "working"
	TaskInputRequired TaskStatus = "input_required"
	TaskCompleted     TaskStatus = "completed" // also with a tool error
	TaskFailed        TaskStatus = "failed"    // with a JSON-RPC error
	TaskCancelled     TaskStatus = "cancelled"
)

// Ended reports whether the status is final.
func (s TaskStatus) Ended() bool {
	return s == TaskCompleted || s == TaskFailed || s == TaskCancelled
}

// A Task is a call that goes on after its request. It is a result of type
// [ResultTask], the result of [MethodGetTask] and the params of [NotifyTask].
type Task struct {
	ID             string     `json:"taskId"`
	Status         TaskStatus `json:"status"`
	StatusMessage  string     `json:"statusMessage,omitzero"`
	CreatedAt      time.Time  `json:"createdAt"`
	LastUpdatedAt  time.Time  `json:"lastUpdatedAt"`
	TTLMs          *int64     `json:"ttlMs"` // from creation; nil for no limit
	PollIntervalMs int64      `json:"pollIntervalMs,omitzero"`

	InputRequests map[string]InputRequest `json:"inputRequests,omitzero"` // while input is required
	Result        *Result                 `json:"result,omitzero"`        // when completed
	Error         *Error                  `json:"error,omitzero"`         // when failed
	Meta          Object                  `json:"_meta,omitzero"`
}

type taskFields Task // without the methods

// UnmarshalJSONFrom lets no spelling of a time cost the task's result.
// Milliseconds may be any number. A timestamp without a zone is in UTC, and one
// in a rarer form of ISO 8601 is the zero Time.
func (t *Task) UnmarshalJSONFrom(dec *jsontext.Decoder) error {
	var in struct {
		taskFields
		CreatedAt      string   `json:"createdAt"`
		LastUpdatedAt  string   `json:"lastUpdatedAt"`
		TTLMs          *float64 `json:"ttlMs"`
		PollIntervalMs float64  `json:"pollIntervalMs"`
	}
	err := json.UnmarshalDecode(dec, &in)
	*t = Task(in.taskFields)
	t.CreatedAt, t.LastUpdatedAt, t.PollIntervalMs = timestamp(in.CreatedAt), timestamp(in.LastUpdatedAt), milliseconds(in.PollIntervalMs)
	if in.TTLMs != nil {
		t.TTLMs = new(milliseconds(*in.TTLMs))
	}
	return err
}

func timestamp(text string) time.Time {
	for _, zone := range [...]string{"Z07:00", "Z0700", "Z07", ""} {
		if t, err := time.Parse("2006-01-02T15:04:05"+zone, text); err == nil {
			return t
		}
	}
	return time.Time{}
}

// UpdateTaskParams is the params of [MethodUpdateTask], beside the task's id.
type UpdateTaskParams struct {
	InputResponses Object `json:"inputResponses"`
}
