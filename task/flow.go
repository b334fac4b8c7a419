package task

import (
	"encoding/json"
	"slices"
)

// FlowID identifies a flow.
type FlowID string

// Short returns the first eight characters, which is how tables print an id.
func (id FlowID) Short() string { return shorten(string(id)) }

// Flow is the record of a goal that one or more tasks work towards.
type Flow struct {
	ID           FlowID   `json:"flowId"`
	Mode         SyncMode `json:"syncMode"`
	OwnerKey     string   `json:"ownerKey"`
	Origin       *Origin  `json:"requesterOrigin,omitempty"`
	ControllerID string   `json:"controllerId,omitempty"`
	// Revision rises with each change. A controller names the revision that it
	// read, so that it cannot overwrite a change that it has not seen.
	Revision int64        `json:"revision"`
	Status   FlowStatus   `json:"status"`
	Notify   NotifyPolicy `json:"notifyPolicy"`

	Goal           string `json:"goal"`
	CurrentStep    string `json:"currentStep,omitempty"`
	BlockedTaskID  ID     `json:"blockedTaskId,omitempty"`
	BlockedSummary string `json:"blockedSummary,omitempty"`
	// Params are the parameters of a flow from a file, with their secrets masked.
	Params map[string]string `json:"params,omitempty"`
	// State and Wait belong to the controller; errand only stores them.
	State json.RawMessage `json:"stateJson,omitempty"`
	Wait  json.RawMessage `json:"waitJson,omitempty"`

	CancelRequestedAt Time `json:"cancelRequestedAt,omitempty"`
	CreatedAt         Time `json:"createdAt"`
	UpdatedAt         Time `json:"updatedAt"`
	EndedAt           Time `json:"endedAt,omitempty"`

	// ImportNotes keeps the values that were repaired or had no place here when
	// the flow was imported, one to a line.
	ImportNotes string `json:"importNotes,omitempty"`
}

// Finished reports whether the flow is over. A blocked flow can be resumed
// unless it has an end time.
func (f Flow) Finished() bool {
	return f.Status.Terminal() || f.Status == FlowBlocked && f.EndedAt != 0
}

// SyncMode says whether a controller changes a flow's status, or the flow mirrors one task.
type SyncMode string

// The modes.
const (
	Mirrored SyncMode = "task_mirrored" // follows its one task
	Managed  SyncMode = "managed"       // driven by a controller
)

// FlowStatus is where a flow stands.
type FlowStatus string

// The flow statuses.
const (
	FlowQueued    FlowStatus = "queued"
	FlowRunning   FlowStatus = "running"
	FlowWaiting   FlowStatus = "waiting"
	FlowBlocked   FlowStatus = "blocked"
	FlowSucceeded FlowStatus = "succeeded"
	FlowFailed    FlowStatus = "failed"
	FlowCancelled FlowStatus = "cancelled"
	FlowLost      FlowStatus = "lost"
)

// FlowStatuses lists every flow status.
func FlowStatuses() []FlowStatus {
	return []FlowStatus{
		FlowQueued, FlowRunning, FlowWaiting, FlowBlocked,
		FlowSucceeded, FlowFailed, FlowCancelled, FlowLost,
	}
}

// Known reports whether s is one of FlowStatuses.
func (s FlowStatus) Known() bool { return slices.Contains(FlowStatuses(), s) }

// Terminal reports whether no flow with this status can move again.
func (s FlowStatus) Terminal() bool {
	return s == FlowSucceeded || s == FlowFailed || s == FlowCancelled || s == FlowLost
}

// FileController is the ControllerID of a flow that errand runs from a flow file. Such
// a flow has a task of its own, with the flow's id, which ends with it and reports for it.
const FileController = "errand/flow-file"

// The kinds of task that a flow file makes. A job's flow has KindRun for KindFlow.
const (
	KindFlow = "flow"
	KindStep = "flow_step"
)

// When says which outcomes of the steps that it needs let a step run.
type When string

// The conditions.
const (
	WhenSuccess When = "success" // all of them succeeded
	WhenFailure When = "failure" // one failed, or was skipped because of a failure
	WhenAlways  When = "always"
	WhenFinally When = "finally" // as always, and after a cancel of the flow too
)

// Step is a step of a flow that was run from a file.
type Step struct {
	ID    string   `json:"id"`
	Needs []string `json:"needs,omitempty"`
	When  When     `json:"when"`
	// Item is the element of the key "each" that the step is for.
	Item string `json:"item,omitempty"`
	// EnvNames are the variables that its key "env" sets.
	EnvNames []string `json:"envNames,omitempty"`
	// TaskID is the task that does it. For a step that is Reused, that is a task of
	// the flow that this one resumes.
	TaskID  ID   `json:"taskId"`
	Reused  bool `json:"reused,omitempty"`
	Skipped bool `json:"skipped,omitempty"`
	// Task is nil once it has been pruned.
	Task *Task `json:"task,omitempty"`
}

// Need is a task that another waits for.
type Need struct {
	// Name is a step's id or, for a task that only runs after others, a number from 1.
	Name string
	Task Task
	// AnyEnd is set if it only has to end, and need not succeed.
	AnyEnd bool
}
