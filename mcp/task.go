package mcp

import "time"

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

// UpdateTaskParams is the params of [MethodUpdateTask], beside the task's id.
type UpdateTaskParams struct {
	InputResponses Object `json:"inputResponses"`
}
