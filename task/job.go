package task

import "time"

// JobID identifies a cron job.
type JobID string

// Short returns the first eight characters, which is how tables print an id.
func (id JobID) Short() string { return shorten(string(id)) }

// Job is work that starts itself on a schedule. Each of its runs is a task with the
// runtime Cron and the job's id as its SourceID.
type Job struct {
	ID JobID `json:"id"`
	JobSpec
	Enabled   bool `json:"enabled"`
	CreatedAt Time `json:"createdAtMs"`
	UpdatedAt Time `json:"updatedAtMs"`
	// Revision changes with each edit, and not with runs.
	Revision string   `json:"configRevision"`
	State    JobState `json:"state"`
}

// JobSpec holds the settings of a job, as opposed to its state.
type JobSpec struct {
	Name        string `json:"name,omitempty"`
	DisplayName string `json:"displayName,omitempty"`
	Description string `json:"description,omitempty"`
	// DeclarationKey makes adding safe to repeat: one key, one job.
	DeclarationKey string `json:"declarationKey,omitempty"`
	AgentID        string `json:"agentId,omitempty"`
	// SessionKey is the session that the job was asked for in, and answers to.
	SessionKey string `json:"sessionKey,omitempty"`

	Schedule Schedule `json:"schedule"`
	// SessionTarget is one of the Target constants, or "session:NAME".
	SessionTarget string       `json:"sessionTarget,omitempty"`
	WakeMode      WakeMode     `json:"wakeMode,omitempty"`
	Payload       Payload      `json:"payload"`
	Delivery      JobDelivery  `json:"delivery,omitzero"`
	FailureAlert  FailureAlert `json:"failureAlert,omitzero"`

	// On places each run on a node of a fleet that has this label or name.
	On string `json:"on,omitempty"`
	// Queue and Priority are those of each run.
	Queue    string `json:"queue,omitempty"`
	Priority int    `json:"priority,omitempty"`
	// DeleteAfterRun removes a one-shot job once it has succeeded, as is the default.
	DeleteAfterRun *bool         `json:"deleteAfterRun,omitempty"`
	Missed         MissedPolicy  `json:"missed,omitempty"`
	Overlap        OverlapPolicy `json:"overlap,omitempty"`
	// PauseAfter is how many failures in a row disable the job, which backs off until then. The
	// default is 10 for a job that runs an agent. Any other neither pauses nor backs off.
	PauseAfter int `json:"pauseAfter,omitempty"`
}

// SandboxesAgents reports whether the agents of the job's runs are sandboxed whatever the config says.
func (s JobSpec) SandboxesAgents() bool {
	return s.Payload.IsSandboxed() || s.Payload.Sandbox == nil && s.Schedule.Kind == ScheduleWebhook
}

// Where a job's agent works.
const (
	TargetMain     = "main"     // a system event, in the main session or the job's own
	TargetIsolated = "isolated" // a fresh session for each run
	TargetCurrent  = "current"  // the same, for a job that answers to a session
	TargetNamed    = "session:" // and a name: one history for all runs
)

// WakeMode says when an agent takes a job's system event.
type WakeMode string

// The wake modes.
const (
	WakeNow         WakeMode = "now"
	WakeAtHeartbeat WakeMode = "next-heartbeat"
)

// Schedule says when a job is due.
type Schedule struct {
	Kind ScheduleKind `json:"kind"`
	// At is the one time, in RFC 3339.
	At string `json:"at,omitempty"`
	// EveryMs is the period, which counts from Anchor.
	EveryMs int64 `json:"everyMs,omitempty"`
	Anchor  Time  `json:"anchorMs,omitempty"`
	// Expr is a cron expression in the zone TZ. That is the gateway's unless it is given.
	Expr string `json:"expr,omitempty"`
	TZ   string `json:"tz,omitempty"`
	// StaggerMs delays each of Expr's times by the same part of this period.
	StaggerMs int64 `json:"staggerMs,omitempty"`
}

// ScheduleKind says which fields of a Schedule count.
type ScheduleKind string

// The kinds of schedule.
const (
	ScheduleAt    ScheduleKind = "at"
	ScheduleEvery ScheduleKind = "every"
	ScheduleCron  ScheduleKind = "cron"
	// ScheduleBoot runs once after each boot of the machine, and ScheduleWebhook once for each
	// request to the job's URL. Neither has any other field.
	ScheduleBoot    ScheduleKind = "boot"
	ScheduleWebhook ScheduleKind = "webhook"
)

// IsTrigger reports whether an event starts the job, and no clock.
func (k ScheduleKind) IsTrigger() bool { return k == ScheduleBoot || k == ScheduleWebhook }

// Payload says what each run of a job does.
type Payload struct {
	Kind PayloadKind `json:"kind"`
	// Text is a system event's, and Message the prompt of a built-in or an ACP agent.
	Text    string   `json:"text,omitempty"`
	Message string   `json:"message,omitempty"`
	Argv    []string `json:"argv,omitempty"`
	// Input is the standard input of Argv.
	Input string `json:"stdin,omitempty"`
	// Check and Retries are as in a Request.
	Check   string `json:"check,omitempty"`
	Retries int    `json:"retries,omitempty"`
	// Agent names the ACP agent.
	Agent   string         `json:"agent,omitempty"`
	Approve ApprovalPolicy `json:"approve,omitempty"`
	// ReadOnly keeps the ACP agent from changing anything.
	ReadOnly bool `json:"readOnly,omitempty"`
	// Model and Effort are as in a Request. In JSON, Effort has OpenClaw's name.
	Model  string `json:"model,omitempty"`
	Effort string `json:"thinking,omitempty"`
	WorktreeOptions
	// File is the absolute path of a flow file, which each run reads.
	File string `json:"file,omitempty"`
	// Params are the values for the flow's parameters.
	Params map[string]string `json:"params,omitempty"`
	Confinement

	// Dir and Path are the working directory and the PATH. Env is added to the
	// gateway's environment.
	Dir  string            `json:"cwd,omitempty"`
	Path string            `json:"path,omitempty"`
	Env  map[string]string `json:"env,omitempty"`
	// TZ and Umask are the variable TZ and the file mode mask of whoever added the job.
	TZ    string `json:"tz,omitempty"`
	Umask *int   `json:"umask,omitempty"`
	// TimeoutSeconds limits each run. Zero is no limit. The default is an hour for an agent, and
	// otherwise none.
	TimeoutSeconds *float64 `json:"timeoutSeconds,omitempty"`
}

// Timeout returns the limit on each run, or zero for none.
func (p Payload) Timeout() time.Duration {
	switch {
	case p.TimeoutSeconds != nil:
		return time.Duration(*p.TimeoutSeconds * float64(time.Second))
	case p.Kind.PromptsAgent():
		return time.Hour
	}
	return 0
}

// PayloadKind says which fields of a Payload count.
type PayloadKind string

// The kinds of payload.
const (
	PayloadSystemEvent PayloadKind = "systemEvent"
	PayloadAgentTurn   PayloadKind = "agentTurn"
	PayloadCommand     PayloadKind = "command"
	PayloadACP         PayloadKind = "acp"
	PayloadFlow        PayloadKind = "flow"
	// PayloadDigest sums up the time since the job's last run.
	PayloadDigest PayloadKind = "digest"
)

// StartsProcesses reports whether the payload is one that an agent's exec setting governs.
func (k PayloadKind) StartsProcesses() bool { return !k.RunsNothing() && k != PayloadAgentTurn }

// RunsNothing reports whether a run is over as soon as it is stored.
func (k PayloadKind) RunsNothing() bool { return k == PayloadSystemEvent || k == PayloadDigest }

// PromptsAgent reports whether the payload is a message for a built-in or an ACP agent.
func (k PayloadKind) PromptsAgent() bool { return k == PayloadAgentTurn || k == PayloadACP }

// JobDelivery says where a job's results go. For a webhook, To is the URL.
type JobDelivery struct {
	Mode DeliveryMode `json:"mode,omitempty"`
	Origin
	// BestEffort keeps a failed send from counting against a run's completion.
	BestEffort bool `json:"bestEffort,omitempty"`
}

// DeliveryMode says how a job's results are sent.
type DeliveryMode string

// The delivery modes.
const (
	DeliverAnnounce DeliveryMode = "announce"
	DeliverWebhook  DeliveryMode = "webhook"
	DeliverNone     DeliveryMode = "none"
)

// ChannelLast announces where the job's session last had a message from, or else where the config's [notify]
// says.
const ChannelLast = "last"

// FailureAlert says who is told that a job has begun to fail, and that it has recovered. Without a channel, that
// is whoever gets its results.
type FailureAlert struct {
	Disabled bool `json:"disabled,omitempty"`
	// After is how many failures in a row cause the alert. The default is 1.
	After int `json:"after,omitempty"`
	Origin
}

// MissedPolicy says what becomes of the runs that were due during downtime or sleep.
type MissedPolicy string

// The policies for missed runs.
const (
	MissedSkip MissedPolicy = "skip"
	MissedOnce MissedPolicy = "once" // the latest one is run
	MissedAll  MissedPolicy = "all"  // up to MaxWaitingRuns are
)

// MissedPolicies lists every policy for missed runs.
func MissedPolicies() []MissedPolicy { return []MissedPolicy{MissedSkip, MissedOnce, MissedAll} }

// OverlapPolicy says what becomes of a run that is due while an earlier one is active.
type OverlapPolicy string

// The policies for overlapping runs.
const (
	OverlapSkip  OverlapPolicy = "skip"
	OverlapQueue OverlapPolicy = "queue"
	OverlapAllow OverlapPolicy = "allow"
)

// OverlapPolicies lists every policy for overlapping runs.
func OverlapPolicies() []OverlapPolicy {
	return []OverlapPolicy{OverlapSkip, OverlapQueue, OverlapAllow}
}

// MaxWaitingRuns bounds a job's active runs, and so its catching up.
const MaxWaitingRuns = 100

// JobState sums up a job's runs so far. It is kept after their tasks are pruned.
type JobState struct {
	// NextRunAt allows for any backoff. RunningAt is when the oldest active run was made.
	NextRunAt Time `json:"nextRunAtMs,omitempty"`
	RunningAt Time `json:"runningAtMs,omitempty"`
	// LastDueAt is the latest due time that has been run or skipped.
	LastDueAt Time `json:"lastDueAtMs,omitempty"`

	LastTaskID         ID          `json:"lastTaskId,omitempty"`
	LastRunAt          Time        `json:"lastRunAtMs,omitempty"`
	LastRunStatus      RunStatus   `json:"lastRunStatus,omitempty"`
	LastDurationMs     int64       `json:"lastDurationMs,omitempty"`
	LastError          string      `json:"lastError,omitempty"`
	LastSummary        string      `json:"lastSummary,omitempty"`
	LastDeliveryStatus RunDelivery `json:"lastDeliveryStatus,omitempty"`
	LastDeliveryError  string      `json:"lastDeliveryError,omitempty"`

	ConsecutiveErrors  int    `json:"consecutiveErrors"`
	ConsecutiveSkipped int    `json:"consecutiveSkipped"`
	LastSkipReason     string `json:"lastSkipReason,omitempty"`
	// BackoffUntil is the time before which no run of a failing job starts.
	BackoffUntil Time `json:"backoffUntilMs,omitempty"`
	// Alerted is set from a failure alert until the recovery.
	Alerted      bool          `json:"alerted,omitempty"`
	AutoDisabled *AutoDisabled `json:"autoDisabled,omitempty"`
	// Missed is set from a due run that does not happen until a later one has run on time.
	Missed *MissedRuns `json:"missedRuns,omitempty"`
	// ApprovalTaskID is the task whose approval enables a job that an agent asked for.
	ApprovalTaskID ID `json:"approvalTaskId,omitempty"`
	// WakeDepth counts the wakes since a person spoke, with the one that a run causes.
	WakeDepth int `json:"wakeDepth,omitempty"`
}

// MissedRuns says which of a job's due runs did not happen.
type MissedRuns struct {
	// Count is zero if the runs still wait behind an earlier one.
	Count int `json:"count"`
	// DueAt and Reason are those of the latest, and At is when that was recorded.
	DueAt  Time   `json:"dueAtMs"`
	Reason string `json:"reason"`
	At     Time   `json:"atMs"`
}

// AutoDisabled says why errand itself paused a job.
type AutoDisabled struct {
	Reason string `json:"reason"`
	At     Time   `json:"atMs"`
}

// RunStatus is a run's outcome in OpenClaw's words.
type RunStatus string

// The outcomes of a run.
const (
	RunOK      RunStatus = "ok"
	RunError   RunStatus = "error"
	RunSkipped RunStatus = "skipped"
)

// RunDelivery is a run's delivery status in OpenClaw's words.
type RunDelivery string

// The delivery statuses of a run.
const (
	RunDelivered    RunDelivery = "delivered"
	RunNotDelivered RunDelivery = "not-delivered"
	RunUnknown      RunDelivery = "unknown" // it is still owed
	RunNotRequested RunDelivery = "not-requested"
)
