package api

import "github.com/errand-run/errand/task"

// How many tasks one request can select.
const (
	MaxChanged = 10_000
	MaxFound   = 100_000
)

// Selection names tasks, by their ids or by a filter. One with both is refused. So is one with
// neither, which never means all tasks.
type Selection struct {
	// IDs are lookups, as a call about a single task takes one.
	IDs []string `json:"ids,omitempty"`
	// Filter selects tasks as it does for a list. Its Limit takes only the newest.
	Filter TaskQuery `json:"filter,omitzero"`
}

// TaskList is the answer about a Selection.
type TaskList struct {
	Count int         `json:"count"`
	Tasks []task.Task `json:"tasks"`
}

// CancelMany asks for several tasks, and all that they started, to be stopped in one change.
type CancelMany struct {
	// IDs and Filter are as in Selection. A filter selects only active tasks.
	IDs    []string  `json:"ids,omitempty"`
	Filter TaskQuery `json:"filter,omitzero"`
	// RequestID, a UUID, lets a caller repeat a request that got no answer. For a day, the repeat
	// gets the first one's results and changes nothing. The client package sets it.
	RequestID string `json:"requestId,omitempty"`
	// Reason becomes each task's error.
	Reason string `json:"reason,omitempty"`
}

// CancelResults is the answer to a CancelMany, sent once the cancels are stored.
type CancelResults struct {
	// Results has one entry for each id in their order, or for each task of the filter, oldest first.
	// A task of the filter that is cancelled with its parent is among that one's descendants instead.
	Results []CancelResult `json:"results"`
}

// CancelResult has either the cancel of one task or the reason why there was none.
type CancelResult struct {
	Cancelling *Cancelling `json:"cancelling,omitempty"`
	Error      *Error      `json:"error,omitempty"`
}

// RerunMany asks for a new task from the request of each of several, in one change. A filter selects
// only tasks that have ended, and have not been rerun yet.
type RerunMany struct {
	Selection
	// RequestID is as in CancelMany.
	RequestID string `json:"requestId,omitempty"`
	// Changes apply to every new task. They can have no task id, key or reader.
	Changes Rerun `json:"changes,omitzero"`
}

// RerunResults is the answer to a RerunMany.
type RerunResults struct {
	// Results are in the order of CancelResults.
	Results []RerunResult `json:"results"`
}

// RerunResult has either the task that repeats an earlier one or the reason why there is none.
type RerunResult struct {
	// EarlierID is empty if the lookup named no task.
	EarlierID task.ID    `json:"earlierTaskId,omitempty"`
	Task      *task.Task `json:"task,omitempty"`
	Error     *Error     `json:"error,omitempty"`
}

// RemoveMany asks for ended tasks to be deleted, with their logs and files, in one change.
type RemoveMany struct {
	Selection
	// RequestID is as in CancelMany.
	RequestID string `json:"requestId,omitempty"`
}

// RemoveResults is the answer to a RemoveMany.
type RemoveResults struct {
	// Results are in the order of CancelResults.
	Results []RemoveResult `json:"results"`
}

// RemoveResult says that a task was deleted or, with Error, why it stays.
type RemoveResult struct {
	// TaskID is empty if the lookup named no task.
	TaskID task.ID `json:"taskId,omitempty"`
	// PartIDs are the steps of a flow, or the tasks of a batch, that were deleted with it.
	PartIDs []task.ID `json:"partIds,omitempty"`
	Error   *Error    `json:"error,omitempty"`
}

// WasDiscarded reports whether err, from a later look at t, only says that t was one of an agent's
// quick commands. Those are deleted as soon as the agent has their result.
func WasDiscarded(t task.Task, err error) bool { return t.IsExecCall() && HasCode(err, CodeNotFound) }
