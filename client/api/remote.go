package api

import "github.com/errand-run/errand/task"

// Register enters work that runs elsewhere. The task is running from the start.
type Register struct {
	Common
	// Text says what the work is.
	Text string `json:"task"`
	// Runtime is "cli" unless it is set.
	Runtime task.Runtime `json:"runtime,omitempty"`
	// LeaseMs is how long the work may go without a Report before it is lost.
	// The default is lost_after in the config.
	LeaseMs int64 `json:"leaseMs,omitempty"`

	// These are the harness's own names for the work. errand only stores them,
	// and finds the task by RunID and ChildSessionKey.
	Kind            string `json:"taskKind,omitempty"`
	SourceID        string `json:"sourceId,omitempty"`
	RunID           string `json:"runId,omitempty"`
	AgentID         string `json:"agentId,omitempty"`
	ChildSessionKey string `json:"childSessionKey,omitempty"`
}

// Report renews the lease of work that runs elsewhere. The answer is the task:
// the work should stop if that has a cancelRequestedAt, or is no longer active.
type Report struct {
	Progress string `json:"progressSummary,omitempty"`
}

// End reports how work that runs elsewhere ended.
type End struct {
	// Status is "succeeded", "failed", "timed_out" or "cancelled".
	Status   task.Status `json:"status"`
	Summary  string      `json:"terminalSummary,omitempty"`
	Error    string      `json:"error,omitempty"`
	ExitCode *int        `json:"exitCode,omitempty"`
}
