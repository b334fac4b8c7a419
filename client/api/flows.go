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
	// Steps and Own are set for a flow from a file, except in a list. Each step comes
	// after those that it needs. Own is the flow's own task, which has its outcome and
	// its delivery.
	Steps []task.Step `json:"steps,omitempty"`
	Own   *task.Task  `json:"flowTask,omitempty"`
	// FollowUpID is the flow that resumed this one, while that is kept.
	FollowUpID task.FlowID `json:"followUpId,omitempty"`
}

// WasRunAgain reports whether the flow was resumed, or the task that started it was rerun. It then
// cannot be resumed.
func (f Flow) WasRunAgain() bool { return f.Own != nil && f.Own.RerunAs != "" }

// FlowQuery selects flows, newest first. Limit and Cursor are as in TaskQuery.
type FlowQuery struct {
	Status task.FlowStatus
	Mode   task.SyncMode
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

// RunFlow runs a flow file. Common's TaskID becomes the id of the flow and of its own task.
type RunFlow struct {
	Common
	// Source is the file's text, and File its name, for errors. When a flow is resumed,
	// they may be left out for the text that it was run with.
	Source string `json:"source,omitempty"`
	File   string `json:"file,omitempty"`
	// Params are the values for the file's parameters. A flow that is resumed keeps those that are left out.
	Params map[string]string `json:"params,omitempty"`
	// Dir, Umask, Env and PassEnv are for each step, as in Submit.
	Dir     task.OSString   `json:"cwd,omitempty"`
	Umask   *int            `json:"umask,omitempty"`
	Env     []task.OSString `json:"env,omitzero"`
	PassEnv []string        `json:"passEnv,omitempty"`
	// Confinement is for each step too. A flow that is resumed keeps the one that it had.
	task.Confinement
	// ReplaceEnv is for a flow that is resumed. It and Env are then as in Rerun.
	ReplaceEnv *bool `json:"replaceEnv,omitempty"`
}
