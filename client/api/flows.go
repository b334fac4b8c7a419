package api

import (
	"encoding/json"

	"github.com/errand-run/errand/task"
)

// Flow is a flow with its tasks, newest first.
type Flow struct {
	task.Flow
	Tasks       []task.Task `json:"tasks"`
	TaskSummary task.Counts `json:"taskSummary"`
}

// FlowQuery selects flows, newest first. Limit and Cursor are as in TaskQuery.
type FlowQuery struct {
	Status task.FlowStatus
	Limit  int
	Cursor string
}

// FlowPage is one page of flows.
type FlowPage struct {
	Flows      []Flow `json:"flows"`
	NextCursor string `json:"nextCursor,omitempty"`
}

// CreateFlow starts a managed flow.
type CreateFlow struct {
	// FlowID, a UUID, makes the request safe to repeat. The client package sets it.
	FlowID       task.FlowID `json:"flowId,omitempty"`
	Goal         string      `json:"goal"`
	ControllerID string      `json:"controllerId"`
	// Requester becomes the flow's owner key, which its tasks must share.
	Requester   string          `json:"requester,omitempty"`
	CurrentStep string          `json:"currentStep,omitempty"`
	State       json.RawMessage `json:"stateJson,omitempty"`
}

// FlowStep is what every change to a managed flow carries.
type FlowStep struct {
	// Revision is the one that the controller last read. Any other is a conflict.
	Revision int64 `json:"revision"`
	// CurrentStep and State replace the flow's, if they are set.
	CurrentStep string          `json:"currentStep,omitempty"`
	State       json.RawMessage `json:"stateJson,omitempty"`
}

// LinkTask makes an existing task a part of a flow.
type LinkTask struct {
	FlowStep
	TaskID task.ID `json:"taskId"`
}

// WaitFlow pauses a flow until it is resumed. With a blocked task or summary it
// becomes blocked; otherwise waiting.
type WaitFlow struct {
	FlowStep
	Wait           json.RawMessage `json:"waitJson,omitempty"`
	BlockedTaskID  task.ID         `json:"blockedTaskId,omitempty"`
	BlockedSummary string          `json:"blockedSummary,omitempty"`
}

// FinishFlow ends a flow.
type FinishFlow struct {
	FlowStep
	// Status is "succeeded", which is the default, or "failed".
	Status task.FlowStatus `json:"status,omitempty"`
}
