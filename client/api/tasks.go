package api

import "github.com/errand-run/errand/task"

// Common has the fields that every request which makes a task shares.
type Common struct {
	// TaskID, a UUID, lets a caller repeat a request that got no answer without
	// making a second task. The client package sets it.
	TaskID task.ID `json:"taskId,omitempty"`
	// Key does the same across callers: one key, one task, until that is pruned. A request
	// for other work with the same key is refused.
	Key   string `json:"key,omitempty"`
	Label string `json:"label,omitempty"`
	// Requester becomes the task's owner key. The queue is fair between owners.
	Requester string `json:"requester,omitempty"`
	// FlowID makes the task a part of a managed flow.
	FlowID task.FlowID `json:"flowId,omitempty"`
	// On places the task on a node of a fleet that has this label or name.
	On string `json:"on,omitempty"`
	// Queue names the queue that the task waits in. It must exist.
	Queue string `json:"queue,omitempty"`
	// Priority puts the task ahead of waiting tasks with a lower one. The default is 0.
	Priority *int `json:"priority,omitempty"`
	// StartAt keeps the task from starting before that time.
	StartAt task.Time `json:"startAt,omitempty"`

	Notify task.NotifyPolicy `json:"notifyPolicy,omitempty"`
	// Webhook is the URL that the task's notices are posted to.
	Webhook string `json:"webhook,omitempty"`
	Chat
	// UseDefaultDestination sends them where [notify] in the config says, if the task
	// has no other destination and no SessionKey.
	UseDefaultDestination bool `json:"useDefaultDestination,omitempty"`
	// SessionKey names the agent's session that is told of the task's end.
	SessionKey string `json:"sessionKey,omitempty"`
	// Reader has a command or a coding agent wait for the caller to read its output.
	Reader *Reader `json:"reader,omitempty"`
}

// Chat is a destination on a chat service.
type Chat struct {
	// Channel is "telegram", "slack" or "discord".
	Channel  string `json:"channel,omitempty"`
	To       string `json:"to,omitempty"`
	ThreadID string `json:"threadId,omitempty"`
	Account  string `json:"accountId,omitempty"`
}

// Submit asks errand to run a command, an ACP agent or a sub-agent.
type Submit struct {
	Common
	task.Request
	// Env is the work's whole environment, as NAME=value entries. Without it the
	// work gets a few basic variables, such as PATH and HOME. It never enters the ledger.
	Env []task.OSString `json:"env,omitzero"`
	// Project names a [projects.NAME] of the config, which gives the defaults of the request.
	Project string `json:"project,omitempty"`
	// Stdin is the command's standard input, of at most MaxStdin bytes. It never enters the ledger.
	Stdin []byte `json:"stdin,omitempty"`
	// After names tasks that must succeed first. If one does not, this one is cancelled.
	After []string `json:"after,omitempty"`
	// AfterAny names tasks that must end first, however they do.
	AfterAny []string `json:"afterAny,omitempty"`
	// MoveSession moves a kept agent's Session to Dir. Without it, a follow-up works in the
	// directory of the session's latest task.
	MoveSession bool `json:"moveSession,omitempty"`
}

// Reply is a message for the agent of a task.
type Reply struct {
	// Common is for the new task that the reply to an ended task becomes, as in Rerun. Whatever the state of the
	// task, a reply with the TaskID or the Key of an earlier one is not delivered again.
	Common
	Text string `json:"text"`
	// UnlessApproveAll refuses the reply if the task has every request approved and no sandbox. It is
	// for a caller that may not approve requests itself.
	UnlessApproveAll bool `json:"unlessApproveAll,omitempty"`
}

// Rerun asks for a new task from an earlier task's request.
type Rerun struct {
	// Common overrides the earlier task's label, requester, queue, priority, session, policy and
	// destination where it sets them.
	Common
	// Dir overrides its working directory.
	Dir task.OSString `json:"cwd,omitempty"`
	// Env overrides variables of its environment, as NAME=value entries.
	Env []task.OSString `json:"env,omitzero"`
	// ReplaceEnv makes Env the whole environment, but for the variables that the earlier task
	// named in PassEnv and this request does not.
	ReplaceEnv *bool `json:"replaceEnv,omitempty"`
	// After and AfterAny name the tasks to follow, in place of those that the earlier task followed.
	After    []string `json:"after,omitempty"`
	AfterAny []string `json:"afterAny,omitempty"`
	// PassEnv adds to the names in its request.
	PassEnv []string `json:"passEnv,omitempty"`
}

// StatusBlocked is a filter, not a status: successes that need a person, because
// their result was not delivered or OpenClaw marked them so.
const StatusBlocked task.Status = "blocked"

// TaskQuery selects the tasks that match all of its filters, newest first.
type TaskQuery struct {
	Runtime task.Runtime `json:"runtime,omitempty"`
	Status  task.Status  `json:"status,omitempty"`
	// Batch selects the tasks of the batch that this lookup names.
	Batch string `json:"batch,omitempty"`
	Queue string `json:"queue,omitempty"`
	// Label is a task's whole label, in any letter case.
	Label string `json:"label,omitempty"`
	// Search has words and quoted phrases that must each be in the label, the command or prompt, the error or
	// the result.
	Search string `json:"search,omitempty"`
	// Since and Until bound when a task ended or, if it has not, when it was made. Until is not included.
	Since task.Time `json:"since,omitempty"`
	Until task.Time `json:"until,omitempty"`
	// Limit is the size of a page, at most MaxPage.
	Limit int `json:"limit,omitempty"`
	// Cursor is the previous page's NextCursor.
	Cursor string `json:"-"`
}

// Filters reports whether the query has a filter, which Limit and Cursor are not.
func (q TaskQuery) Filters() bool { return q != TaskQuery{Limit: q.Limit, Cursor: q.Cursor} }

// MaxPage is the largest page of a list.
const MaxPage = 1000

// TaskPage is one page of tasks.
type TaskPage struct {
	Tasks []task.Task `json:"tasks"`
	// NextCursor is empty on the last page.
	NextCursor string `json:"nextCursor,omitempty"`
	// LastEventID is where to start /v1/events so as to miss no change to the page.
	LastEventID int64 `json:"lastEventId"`
}

// Cancel asks for a task, and all that it started, to be stopped.
type Cancel struct {
	// RequestID, a UUID, makes the request safe to repeat. Without one, a repeat is a second cancel, which
	// stops a flow's clean-up. The client package sets it.
	RequestID string `json:"requestId,omitempty"`
	// Reason becomes the task's error.
	Reason string `json:"reason,omitempty"`
}

// Cancelling is the answer to a Cancel, sent once the cancel is stored. The work may take some seconds more to
// stop.
type Cancelling struct {
	Task task.Task `json:"task"`
	// Descendants are the active tasks that it started, directly or not.
	Descendants []task.Task `json:"descendants"`
}

// SetNotify changes a task's policy.
type SetNotify struct {
	Policy task.NotifyPolicy `json:"notifyPolicy"`
}

// Answer answers a permission request.
type Answer struct {
	// ApprovalID picks the request. The default is the oldest that is open.
	ApprovalID string `json:"approvalId,omitempty"`
	// Decision is "approved" or "denied".
	Decision task.Decision `json:"decision"`
}

// LogQuery selects part of a task's log.
type LogQuery struct {
	// Follow goes on until the task has ended.
	Follow bool
	// Tail starts that many lines before the end.
	Tail *int
	// Transcript reads an agent's turn as JSON lines instead.
	Transcript bool
	// After is the Cursor of the last chunk that the caller has. It wins over Tail.
	After string
	// Raw leaves the secrets in the log unmasked. It needs the scope admin.
	Raw bool
	// AsReader is for the Reader that the task was submitted with, which gets every byte from
	// any node of a fleet. It needs Raw.
	AsReader bool
}

// LogChunk is a piece of a log. Its bytes need not be text.
type LogChunk struct {
	Data   []byte `json:"data,omitempty"`
	Cursor string `json:"cursor"`
	// Stderr marks errand's own lines and, in a raw log whose streams were kept apart, standard error.
	Stderr bool `json:"stderr,omitempty"`
	// Dropped, if set, is how many bytes are missing here. Data is then a line that
	// says so.
	Dropped int64 `json:"dropped,omitempty"`
	// Task is set on the last chunk, and shows how the task stood then.
	Task *task.Task `json:"task,omitempty"`
}
