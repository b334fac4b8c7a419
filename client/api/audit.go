package api

import "github.com/errand-run/errand/task"

// Severity says how much a finding matters.
type Severity string

// The severities.
const (
	SeverityWarn  Severity = "warn"
	SeverityError Severity = "error"
)

// FindingCode says what a finding is about.
type FindingCode string

// The codes. StaleRunning and InconsistentTimestamps apply to tasks and flows,
// and so does RestoreFailed, which marks a record that cannot be read in full.
const (
	StaleQueued            FindingCode = "stale_queued"
	StaleRunning           FindingCode = "stale_running"
	Lost                   FindingCode = "lost"
	DeliveryFailed         FindingCode = "delivery_failed"
	MissingCleanup         FindingCode = "missing_cleanup"
	InconsistentTimestamps FindingCode = "inconsistent_timestamps"
	RestoreFailed          FindingCode = "restore_failed"
	StaleWaiting           FindingCode = "stale_waiting"
	StaleBlocked           FindingCode = "stale_blocked"
	CancelStuck            FindingCode = "cancel_stuck"
	MissingLinkedTasks     FindingCode = "missing_linked_tasks"
	BlockedTaskMissing     FindingCode = "blocked_task_missing"
	ConfigBroken           FindingCode = "config_broken"
)

// FindingKind says which sort of record a finding is about.
type FindingKind string

// The kinds.
const (
	KindTask    FindingKind = "task"
	KindFlow    FindingKind = "task_flow"
	KindSession FindingKind = "session"
	// KindMessage is for the messages to one destination that belong to no task.
	KindMessage FindingKind = "message"
	// KindConfig is for errand.toml and errand.env.
	KindConfig FindingKind = "config"
)

// Finding is one thing that an audit found wrong.
type Finding struct {
	Kind     FindingKind `json:"kind"`
	Severity Severity    `json:"severity"`
	Code     FindingCode `json:"code"`
	Detail   string      `json:"detail"`
	AgeMs    *int64      `json:"ageMs,omitempty"`
	Status   string      `json:"status"`
	// Token is the id of the task or flow, the destination of the messages, or the path of the config file.
	Token string `json:"token,omitempty"`
	// Remedy is the command that deals with the finding.
	Remedy string     `json:"remedy"`
	Task   *task.Task `json:"task,omitempty"`
	Flow   *task.Flow `json:"flow,omitempty"`
}

// Totals counts findings.
type Totals struct {
	Total    int `json:"total"`
	Warnings int `json:"warnings"`
	Errors   int `json:"errors"`
}

// Tally counts the findings about one kind of record.
type Tally struct {
	Totals
	ByCode map[FindingCode]int `json:"byCode"`
}

// AuditSummary counts all findings. Its own numbers are those about tasks.
type AuditSummary struct {
	Tally
	Flows    Tally  `json:"taskFlows"`
	Combined Totals `json:"combined"`
}

// AuditQuery selects findings. A nil field selects all.
type AuditQuery struct {
	Severity *Severity    `json:"severity"`
	Code     *FindingCode `json:"code"`
	Limit    *int         `json:"limit"`
}

// Audit is the answer to an AuditQuery. Count and Summary ignore the filters.
type Audit struct {
	Count         int          `json:"count"`
	FilteredCount int          `json:"filteredCount"`
	Displayed     int          `json:"displayed"`
	Filters       AuditQuery   `json:"filters"`
	Summary       AuditSummary `json:"summary"`
	Findings      []Finding    `json:"findings"`
}

// Status answers "is anything wrong?".
type Status struct {
	Gateway Gateway     `json:"gateway"`
	Tasks   task.Counts `json:"tasks"`
	// Issues counts the failed, timed out and lost tasks that have been neither rerun nor dismissed.
	// Tasks.Failures counts only those too.
	Issues int `json:"issues"`
	// TaskAudit and Tasks.Failures leave out the lost tasks that RetainedLost counts.
	TaskAudit    Tally         `json:"taskAudit"`
	RetainedLost *RetainedLost `json:"taskAuditRetainedLost,omitempty"`
	FlowAudit    Tally         `json:"taskFlowAudit"`
	// Audit counts all findings, as the audit does.
	Audit Totals `json:"audit"`
	// Findings are the first few of the audit's, the worst first.
	Findings []Finding `json:"findings"`
	// AwaitingApproval are the tasks that cannot go on until a person answers.
	AwaitingApproval []task.Task `json:"awaitingApproval"`
	// AwaitingModel are the tasks that wait for a model which is unavailable.
	AwaitingModel []task.Task `json:"awaitingModel"`
	// RunnerGone are the tasks that will be lost when their grace period is over.
	RunnerGone []task.Task `json:"runnerGone"`
	// NoticesOwed counts the notices that have yet to be delivered.
	NoticesOwed int `json:"noticesOwed"`
	// AbsentNodes are the nodes of a fleet that are away or lost.
	AbsentNodes []task.Node `json:"absentNodes,omitempty"`
	// Paused says that all work is paused. PausedQueues are the queues that are paused by name.
	Paused       bool     `json:"paused,omitempty"`
	PausedQueues []string `json:"pausedQueues,omitempty"`
	// Cron is nil if there are no jobs.
	Cron *CronStatus `json:"cron,omitempty"`
	// UnheardAccounts are the chat accounts to which nothing listens, because no gateway runs.
	UnheardAccounts []string `json:"unheardAccounts,omitempty"`
	// NeedsPerson says, a line for each kind, what a person must deal with. It is empty if all is well.
	NeedsPerson []string `json:"needsPerson"`
}

// RetainedLost counts the lost tasks that are kept until their cleanup time.
type RetainedLost struct {
	Count            int       `json:"count"`
	NextCleanupAfter task.Time `json:"nextCleanupAfter"`
}
