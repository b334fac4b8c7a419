// Package task defines errand's records (tasks, flows and their history) and
// the rules that their statuses follow. It does no I/O.
//
// JSON field names are OpenClaw's, where OpenClaw has the field.
package task

import (
	"cmp"
	"encoding/json"
	"time"
)

// ID identifies a task. errand's own ids are random UUIDs.
type ID string

// Short returns the first eight characters, which is how tables print an id.
func (id ID) Short() string { return shorten(string(id)) }

func shorten(id string) string {
	runes := []rune(id)
	return string(runes[:min(len(runes), 8)])
}

// Task is the record of one piece of background work.
type Task struct {
	ID       ID      `json:"taskId"`
	Runtime  Runtime `json:"runtime"`
	Kind     string  `json:"taskKind,omitempty"`
	SourceID string  `json:"sourceId,omitempty"`

	RequesterSessionKey string `json:"requesterSessionKey"`
	// OwnerKey names the requester. The queue takes turns between owners.
	OwnerKey         string          `json:"ownerKey"`
	Scope            Scope           `json:"scopeKind"`
	ChildSessionKey  string          `json:"childSessionKey,omitempty"`
	ParentFlowID     FlowID          `json:"parentFlowId,omitempty"`
	ParentTaskID     ID              `json:"parentTaskId,omitempty"`
	AgentID          string          `json:"agentId,omitempty"`
	RequesterAgentID string          `json:"requesterAgentId,omitempty"`
	RunID            string          `json:"runId,omitempty"`
	ExecutionOwner   *ExecutionOwner `json:"executionOwner,omitempty"`

	Label string `json:"label,omitempty"`
	// Text is what was asked for: a command line or a prompt.
	Text     string         `json:"task"`
	Status   Status         `json:"status"`
	Delivery DeliveryStatus `json:"deliveryStatus"`
	Notify   NotifyPolicy   `json:"notifyPolicy"`

	CreatedAt    Time `json:"createdAt"`
	StartedAt    Time `json:"startedAt,omitempty"`
	EndedAt      Time `json:"endedAt,omitempty"`
	LastEventAt  Time `json:"lastEventAt,omitempty"`
	CleanupAfter Time `json:"cleanupAfter,omitempty"`

	ToolUseCount *int   `json:"toolUseCount,omitempty"`
	LastToolName string `json:"lastToolName,omitempty"`
	// Error says why the task did not succeed.
	Error    string `json:"error,omitempty"`
	Progress string `json:"progressSummary,omitempty"`
	// Summary is an agent's answer or a command's last line. OpenClaw tells an
	// empty summary from none; Result does not.
	Summary *string         `json:"terminalSummary,omitempty"`
	Outcome Outcome         `json:"terminalOutcome,omitempty"`
	Detail  json.RawMessage `json:"detail,omitempty"`

	// ExitCode is the code that decided the outcome: the command's, or the
	// check's when the check failed. Signal is set instead when one killed it.
	ExitCode *int   `json:"exitCode,omitempty"`
	Signal   string `json:"signal,omitempty"`
	// Note is what errand has to add about the end, such as processes that it had
	// to stop.
	Note string `json:"note,omitempty"`
	// WaitingFor says what an active task needs before it can go on.
	WaitingFor string `json:"waitingFor,omitempty"`
	// WaitCause is the same for programs, where it is one of the causes that they can tell apart.
	WaitCause WaitCause `json:"waitCause,omitempty"`
	// ApprovalID names the oldest permission request that awaits an answer.
	ApprovalID string `json:"approvalId,omitempty"`
	// Attempt counts from 1. Between attempts it names the next one.
	Attempt     int    `json:"attempt,omitempty"`
	MaxAttempts int    `json:"maxAttempts,omitempty"`
	Dir         string `json:"cwd,omitempty"`
	// RegisteredBy is the id of the token that registered the task, unless that had the scope admin.
	RegisteredBy string `json:"registeredBy,omitempty"`
	// Key is the idempotency key that the task was submitted with.
	Key    string `json:"key,omitempty"`
	Runner Runner `json:"runner,omitempty"`
	Lane   Lane   `json:"lane,omitempty"`
	// Queue names the queue whose limit and pause the task obeys, if it is in one.
	Queue string `json:"queue,omitempty"`
	// Priority orders the tasks that wait to start, the highest first.
	Priority int `json:"priority,omitempty"`
	// StartAt is the time before which the task does not start.
	StartAt Time `json:"startAt,omitempty"`
	// On is the label, or the name, that a node of a fleet needs to take the task.
	On string `json:"on,omitempty"`
	// Node is the one that has the current attempt, or had the last.
	Node string `json:"node,omitempty"`

	// BatchID names the task that stands for this one's batch, and BatchItem is the line that this one is for.
	BatchID   ID     `json:"batchId,omitempty"`
	BatchItem string `json:"batchItem,omitempty"`
	// Batch is set on the task that stands for a batch.
	Batch BatchCounts `json:"batch,omitzero"`

	// Outputs are the variables that a flow's step has set, with their secrets masked. Inputs has, for
	// each output of an earlier step that this one is given, the task that set it.
	Outputs map[string]string `json:"outputs,omitempty"`
	Inputs  map[string]ID     `json:"inputs,omitempty"`

	// Model is the model that answered last.
	Model string `json:"model,omitempty"`
	// Mode is the permission mode that an ACP agent worked in, by the agent's own name for it.
	Mode string `json:"mode,omitempty"`
	// Sandboxed says that the task's processes run in a sandbox.
	Sandboxed bool `json:"sandboxed,omitempty"`

	// Usage is the task's own. TreeUsage adds that of all the tasks below it, and is
	// what MaxTokens limits.
	Usage     Usage `json:"usage,omitzero"`
	TreeUsage Usage `json:"treeUsage,omitzero"`
	MaxTokens int64 `json:"maxTokens,omitempty"`
	// MaxCost limits TreeUsage too, in US dollars.
	MaxCost float64 `json:"maxCost,omitempty"`
	// Files are the paths of what the task has made, on the machine that ran it.
	Files []string `json:"files,omitempty"`

	// Worktree is the checkout that the task was given. Changes is the size of the work there or, without
	// one, of what a coding agent changed in the user's own checkout.
	Worktree *Worktree `json:"worktree,omitempty"`
	Changes  *Changes  `json:"changes,omitempty"`
	Check    *Check    `json:"check,omitempty"`

	// AttemptStartedAt is when the current attempt began, if it is not the first.
	AttemptStartedAt Time `json:"attemptStartedAt,omitempty"`
	// Continuations counts the times that a coding agent went on without using a retry: after a usage
	// limit, or to read a reply.
	Continuations int `json:"continuations,omitempty"`
	// PausedAt is set while the task waits for something besides a slot, such as
	// other tasks. Nothing runs for it meanwhile.
	PausedAt          Time `json:"pausedAt,omitempty"`
	CancelRequestedAt Time `json:"cancelRequestedAt,omitempty"`
	// GoneSince is when the task's runner was first found to be gone.
	GoneSince Time `json:"goneSince,omitempty"`
	// DismissedAt is when an operator said that they know of the task's failure or loss.
	DismissedAt Time `json:"dismissedAt,omitempty"`
	// RerunAs is the latest task that was made to repeat this one, or the task that started it.
	RerunAs ID `json:"rerunAs,omitempty"`
	// DeletedRerunStatus is how the task RerunAs ended. It is set once that task has been deleted.
	DeletedRerunStatus Status `json:"deletedRerunStatus,omitempty"`

	Origin *Origin `json:"requesterOrigin,omitempty"`
	// DeliveryError is why the latest attempt to deliver failed.
	DeliveryError string `json:"deliveryError,omitempty"`
}

// UnknownRegistrar is the RegisteredBy of work that was running before errand recorded who had registered it.
const UnknownRegistrar = "unknown"

// Result returns the task's summary, or "" when it has none.
func (t Task) Result() string {
	if t.Summary == nil {
		return ""
	}
	return *t.Summary
}

// WasDealtWith reports whether the task was dismissed or rerun.
func (t Task) WasDealtWith() bool { return t.DismissedAt != 0 || t.RerunAs != "" }

// IsSettled reports whether the task is no issue even if it has failed: it was dealt with, or
// it stands for a batch, whose failures each count by themselves.
func (t Task) IsSettled() bool { return t.WasDealtWith() || t.Batch != BatchCounts{} }

// RetriesAfter reports whether an attempt that ends in this way is followed by another, unless the task is cancelled.
func (t Task) RetriesAfter(end Ending) bool {
	return end.Status.Failure() && !end.Final && t.Attempt < t.MaxAttempts
}

// IsOn reports whether a node is responsible for the task. Outside a fleet, tasks and gateways have no node.
func (t Task) IsOn(node string) bool { return t.Node == "" || t.Node == node }

// LastActive returns the latest time at which the task is known to have moved.
func (t Task) LastActive() Time {
	return cmp.Or(t.LastEventAt, t.StartedAt, t.CreatedAt)
}

// ExecutionOwner is the process that OpenClaw recorded as running a task.
type ExecutionOwner struct {
	Host          string `json:"host"`
	PID           int64  `json:"pid"`
	StartIdentity int64  `json:"startIdentity"`
}

// Origin says where a task's notices go. It is fixed when the task is made.
type Origin struct {
	Channel   string `json:"channel,omitempty"`
	To        string `json:"to,omitempty"`
	AccountID string `json:"accountId,omitempty"`
	// ThreadID is a JSON string or number, as the service spells it.
	ThreadID json.RawMessage `json:"threadId,omitempty"`
}

// Thread returns ThreadID as text.
func (o Origin) Thread() string {
	var text string
	if json.Unmarshal(o.ThreadID, &text) != nil {
		return string(o.ThreadID)
	}
	return text
}

// InThread returns the origin with a thread, or with none if that is empty.
func (o Origin) InThread(id string) Origin {
	o.ThreadID = nil
	if id != "" {
		o.ThreadID, _ = json.Marshal(id) // A string cannot fail.
	}
	return o
}

// IsChat reports whether the origin is on a chat service.
func (o Origin) IsChat() bool { return o.Channel != ChannelWebhook && o.Channel != ChannelCommand }

// The channels that need no chat service.
const (
	ChannelWebhook = "webhook" // To is the URL
	ChannelCommand = "command" // the config's [notify] command
)

// Ending is how one attempt at a task ended.
type Ending struct {
	Status   Status
	At       Time
	ExitCode *int
	Signal   string
	Error    string
	Summary  string
	Note     string
	Files    []string
	Outputs  map[string]string
	// Check is how the check went, if the attempt got as far as a result.
	Check CheckStatus

	// Final rules out a retry.
	Final bool
	// FailedCheck is set if an agent's work was done, and its check did not pass.
	FailedCheck *FailedCheck
	// UsageLimit is set if a coding agent's account has used up its allowance for now.
	UsageLimit *UsageLimit
	// OverBudget says that a coding agent was stopped at the task's limit on tokens or cost.
	OverBudget bool
	// Replies are the ids of the replies that a coding agent was given.
	Replies []string
}

// FailedCheck is what an agent's next attempt is told of a check.
type FailedCheck struct {
	// Output is the end of what it printed, with the secrets masked.
	Output string `json:"output,omitempty"`
	// Tree identifies the files that it judged. It is empty outside a git checkout.
	Tree string `json:"tree,omitempty"`
}

// UsageLimit is a refusal by a model's provider that waiting will cure.
type UsageLimit struct {
	// ResetsAt is zero if the provider did not say.
	ResetsAt Time
	// MaxWait bounds all of the task's waits for usage limits together.
	MaxWait time.Duration
	// Worked is how much of its time limit the attempt has used.
	Worked time.Duration
}
