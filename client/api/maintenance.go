package api

import "github.com/errand-run/errand/task"

// Maintenance is what a sweep would do or, if it was applied, what it did.
type Maintenance struct {
	// Mode is "preview" or "apply".
	Mode string          `json:"mode"`
	Work MaintenanceWork `json:"maintenance"`
	// Changes names each record behind the numbers in Work.
	Changes     []Change     `json:"changes"`
	Tasks       task.Counts  `json:"tasks"`
	Diagnostics Diagnostics  `json:"diagnostics"`
	AuditBefore AuditSummary `json:"auditBefore"`
	AuditAfter  AuditSummary `json:"auditAfter"`
}

// MaintenanceWork counts a sweep's changes.
type MaintenanceWork struct {
	Tasks    TaskWork    `json:"tasks"`
	Flows    FlowWork    `json:"taskFlows"`
	Sessions SessionWork `json:"sessions"`
}

// TaskWork counts a sweep's changes to tasks.
type TaskWork struct {
	Reconciled     int `json:"reconciled"`
	Recovered      int `json:"recovered"`
	CleanupStamped int `json:"cleanupStamped"`
	Pruned         int `json:"pruned"`
}

// FlowWork counts a sweep's changes to flows.
type FlowWork struct {
	Reconciled int `json:"reconciled"`
	Pruned     int `json:"pruned"`
}

// SessionWork counts a sweep's changes to the sessions of isolated cron runs. They are
// all in the ledger, so Stores is empty.
type SessionWork struct {
	RetentionMs     int64    `json:"retentionMs"`
	RunningCronJobs int      `json:"runningCronJobs"`
	Pruned          int      `json:"pruned"`
	SkippedStores   int      `json:"skippedStores"`
	Stores          []string `json:"stores"`
}

// Change is one thing that a sweep does to one record.
type Change struct {
	Kind   FindingKind `json:"kind"`
	ID     string      `json:"id"`
	Action Action      `json:"action"`
	Detail string      `json:"detail,omitempty"`
}

// Action is what a sweep does to a record.
type Action string

// The actions.
const (
	ActionMarkGone  Action = "mark_gone" // start the grace period of a task whose runner is gone
	ActionRecover   Action = "recover"   // apply an outcome that was stored elsewhere
	ActionReconcile Action = "reconcile" // a task becomes lost; a flow is put in order
	ActionStamp     Action = "stamp"     // set the cleanup time
	ActionPrune     Action = "prune"     // delete, with all that belongs to it
	ActionClose     Action = "close"     // stop an ACP agent that was kept for follow-ups
	ActionTidy      Action = "tidy"      // delete files that a crash left behind
)

// Diagnostics explains what a sweep makes of tasks that look stuck.
type Diagnostics struct {
	StaleRunningTasks []StaleTask `json:"staleRunningTasks"`
}

// StaleTask is a running task that has been silent for long.
type StaleTask struct {
	TaskID  task.ID      `json:"taskId"`
	Runtime task.Runtime `json:"runtime"`
	Status  task.Status  `json:"status"`
	// Decision is "retained" or "would_reconcile".
	Decision        string `json:"decision"`
	Reason          string `json:"reason"`
	AgeMs           int64  `json:"ageMs"`
	Detail          string `json:"detail,omitempty"`
	ChildSessionKey string `json:"childSessionKey,omitempty"`
	RunID           string `json:"runId,omitempty"`
}
