package api

import "github.com/errand-run/errand/task"

// Job is a cron job, with what follows from its record.
type Job struct {
	task.Job
	Status JobStatus `json:"status"`
	// Problem says why a broken job cannot run.
	Problem string `json:"problem,omitempty"`
	// Overdue is set if its next run should have started, as when no gateway is running.
	Overdue bool `json:"overdue,omitempty"`
	// Destination is where it would report now, if that is a chat or the [notify] command. Lists leave it out.
	Destination *task.Origin `json:"destination,omitempty"`
	// NextRuns are the next three due times at which it is to run.
	NextRuns []task.Time `json:"nextRunsAtMs"`
	// WebhookURL starts a job whose schedule is of the kind webhook. WebhookSecret opens that, and nothing
	// else. It is only in the answer to adding the job, or to an edit that makes a new secret.
	WebhookURL    string `json:"webhookUrl,omitempty"`
	WebhookSecret string `json:"webhookSecret,omitempty"`
}

// JobStatus sums up a job: one of these, or the task.RunStatus of its last run.
type JobStatus string

// The statuses that are not those of a run.
const (
	JobIdle     JobStatus = "idle" // it has not run yet
	JobRunning  JobStatus = "running"
	JobDisabled JobStatus = "disabled"
	JobBroken   JobStatus = "broken" // its record cannot be read
)

// PutJob adds a job, or replaces all that a job's owner says about it. In an edit, a
// value that is sent back with its secrets masked keeps them.
type PutJob struct {
	// ID, a UUID, makes adding safe to repeat. The client package sets it.
	ID task.JobID `json:"id,omitempty"`
	task.JobSpec
	// Enabled is true by default for a new job, and stays as it is in an edit.
	Enabled *bool `json:"enabled,omitempty"`
	// ExpectedRevision, if set, makes an edit a conflict if the job has another.
	ExpectedRevision string `json:"expectedConfigRevision,omitempty"`
	// RotateSecret gives the job's webhook a new secret. The old one stops working at once.
	RotateSecret bool `json:"rotateSecret,omitempty"`
	// CallerEnv is read only for the secrets in it, which are masked in the job's record.
	CallerEnv []task.OSString `json:"callerEnv,omitempty"`
}

// JobQuery selects jobs, oldest first.
type JobQuery struct {
	// All includes the jobs that were disabled. Those that need a person are always included.
	All     bool
	AgentID string
	// Limit is the size of the page, or zero for all of them.
	Limit, Offset int
}

// Offsets says where a page lies in a list.
type Offsets struct {
	Total   int  `json:"total"`
	Offset  int  `json:"offset"`
	Limit   int  `json:"limit"`
	HasMore bool `json:"hasMore"`
	// NextOffset is nil on the last page.
	NextOffset *int `json:"nextOffset"`
}

// JobPage is one page of jobs.
type JobPage struct {
	Jobs []Job `json:"jobs"`
	// SnapshotRevision is the same for pages of the same list.
	SnapshotRevision string `json:"snapshotRevision"`
	Offsets
}

// JobRemoved is the answer to removing a job.
type JobRemoved struct {
	OK      bool       `json:"ok"`
	Removed bool       `json:"removed"`
	ID      task.JobID `json:"id"`
	Name    string     `json:"name"`
}

// RunJob asks for a run outside a job's schedule, which does not move.
type RunJob struct {
	// TaskID, a UUID, makes the request safe to repeat. The client package sets it.
	TaskID task.ID `json:"taskId,omitempty"`
	// Mode is "force", which is the default, "if-enabled", or "due" to run only what is due.
	Mode string `json:"mode,omitempty"`
}

// JobStarted is the answer to a RunJob.
type JobStarted struct {
	OK       bool    `json:"ok"`
	Enqueued bool    `json:"enqueued,omitempty"`
	RunID    string  `json:"runId,omitempty"`
	TaskID   task.ID `json:"taskId,omitempty"`
	// Ran is false, with a Reason, if nothing was started.
	Ran    *bool  `json:"ran,omitempty"`
	Reason string `json:"reason,omitempty"`
}

// RunQuery selects the runs of a job, newest first.
type RunQuery struct {
	RunID    string
	Status   task.RunStatus
	Delivery task.RunDelivery
	// Text must be a part of the summary or the error, in either letter case.
	Text string
	// Active includes the runs that have not ended.
	Active      bool
	OldestFirst bool
	// Limit is 50 by default, and at most MaxPage.
	Limit, Offset int
}

// RunPage is one page of a job's runs.
type RunPage struct {
	Entries []Run `json:"entries"`
	Offsets
}

// Run is a job's task, as OpenClaw's run history has it.
type Run struct {
	At      task.Time  `json:"ts"`
	JobID   task.JobID `json:"jobId"`
	JobName string     `json:"jobName,omitempty"`
	// Action is "finished" or, for an active run, which has no Status, "started".
	Action string         `json:"action"`
	Status task.RunStatus `json:"status,omitempty"`
	// Completion is "succeeded", "failed" or "unknown". It takes delivery into account.
	Completion string `json:"completionStatus"`
	Summary    string `json:"summary,omitempty"`
	Error      string `json:"error,omitempty"`

	RunID      string      `json:"runId"`
	TaskID     task.ID     `json:"taskId"`
	TaskStatus task.Status `json:"taskStatus"`
	SessionKey string      `json:"sessionKey,omitempty"`
	// DueAt, SkippedCount and SkippedThrough are as in task.RunDetail.
	DueAt          task.Time `json:"dueAtMs,omitempty"`
	SkippedCount   int       `json:"skippedCount,omitempty"`
	SkippedThrough task.Time `json:"skippedThroughMs,omitempty"`
	// Webhook and WebhookID are task.RunDetail's Webhook and DeliveryID.
	Webhook   bool   `json:"webhook,omitempty"`
	WebhookID string `json:"webhookId,omitempty"`

	RunAt      task.Time `json:"runAtMs"`
	DurationMs int64     `json:"durationMs"`
	// NextRunAt is the job's, as it is now.
	NextRunAt task.Time `json:"nextRunAtMs,omitempty"`

	Delivered     bool             `json:"delivered"`
	Delivery      task.RunDelivery `json:"deliveryStatus"`
	DeliveryError string           `json:"deliveryError,omitempty"`
	Usage         RunUsage         `json:"usage,omitzero"`
}

// RunUsage is what a run and the tasks below it have asked of models.
type RunUsage struct {
	InputTokens  int64 `json:"input_tokens"`
	OutputTokens int64 `json:"output_tokens"`
	TotalTokens  int64 `json:"total_tokens"`
}

// CronStatus sums up the jobs.
type CronStatus struct {
	// Enabled is false while all work is paused.
	Enabled bool `json:"enabled"`
	// GatewayRunning must be true for any job to run.
	GatewayRunning bool `json:"gatewayRunning"`
	Jobs           int  `json:"jobs"`
	EnabledJobs    int  `json:"enabledJobs"`
	Running        int  `json:"running"`
	Failing        int  `json:"failing"`
	Paused         int  `json:"paused"`
	Broken         int  `json:"broken"`
	// Missed counts the jobs that are overdue, or that have missed a run since they last ran on time.
	Missed int `json:"missed"`
	// PausedNames names the first five of the paused jobs.
	PausedNames []string `json:"pausedNames,omitempty"`
	// NextWakeAt is nil if no job is ever due.
	NextWakeAt *task.Time `json:"nextWakeAtMs"`
}

// ImportCrontab asks for the jobs of a crontab to be added, disabled.
type ImportCrontab struct {
	Text task.OSString `json:"text"`
	// TZ is the zone of the lines that have no CRON_TZ. The default is the gateway's.
	TZ string `json:"tz,omitempty"`
	// System says that each line names a user, as in /etc/crontab. No such line is taken.
	System bool `json:"system,omitempty"`
}

// CrontabImport is the answer to an ImportCrontab.
type CrontabImport struct {
	Added []Job `json:"added"`
	// Existing counts the lines that were imported before.
	Existing int           `json:"existing"`
	NotTaken []CrontabLine `json:"notTaken"`
	// Notes are about lines that were taken, and may not do all that their writer expects.
	Notes []CrontabLine `json:"notes"`
}

// CrontabLine says something of a crontab's line. Those count from 1.
type CrontabLine struct {
	Line    int    `json:"line"`
	Message string `json:"message"`
}

// JobsEnabled is the answer to enabling all jobs.
type JobsEnabled struct {
	Enabled []Job     `json:"enabled"`
	Left    []JobLeft `json:"left"`
}

// JobLeft is a job that stays disabled.
type JobLeft struct {
	ID     task.JobID `json:"id"`
	Name   string     `json:"name"`
	Reason string     `json:"reason"`
}

const (
	// WebhookPath followed by a job's id is where the gateway takes the job's webhook.
	WebhookPath = "/hooks/"
	// MaxWebhookBody is the most that a delivery to it may hold.
	MaxWebhookBody = 4 << 20
)

// WebhookReceipt is the answer to a delivery that a job's webhook has accepted.
type WebhookReceipt struct {
	OK bool `json:"ok"`
	// TaskID is the delivery's run. It is empty if the sender only tried the address.
	TaskID task.ID `json:"taskId,omitempty"`
	RunID  string  `json:"runId,omitempty"`
	// Duplicate is set if the delivery was seen before, and so started nothing.
	Duplicate bool `json:"duplicate,omitempty"`
}
