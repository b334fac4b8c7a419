package rundir

import (
	"errors"

	"github.com/errand-run/errand/internal/external/acp"
	"github.com/errand-run/errand/internal/sandbox"
	"github.com/errand-run/errand/internal/util/proc"
	"github.com/errand-run/errand/internal/worktree/checkout"
	"github.com/errand-run/errand/task"
)

// Format is the version of the files that this binary writes. It rises only if
// an older gateway would misread them.
const Format = 1

// Errors for a record that cannot be used.
var (
	ErrDamaged = errors.New("the record is damaged")
	ErrNewer   = errors.New("the run directory was written by a newer errand")
)

// Spec tells a shim what to run. The gateway writes it.
type Spec struct {
	Format    int             `json:"format"`
	TaskID    task.ID         `json:"taskId"`
	Argv      []task.OSString `json:"argv"`
	Dir       task.OSString   `json:"cwd"`
	Umask     *int            `json:"umask,omitempty"`
	TimeoutMs int64           `json:"timeoutMs,omitempty"`
	Check     string          `json:"check,omitempty"`
	LogLimit  int64           `json:"logLimit"`
	// Stdin is the path of the file that a command reads as its standard input, if it has one.
	Stdin string `json:"stdin,omitempty"`
	// Payload is the value of EnvPayload, if a webhook started the work.
	Payload string `json:"payload,omitempty"`
	// Continuation is the task's count of those when the spec was written. WorkedMs is how much of the
	// timeout the attempt's earlier shims have used.
	Continuation int   `json:"continuation,omitempty"`
	WorkedMs     int64 `json:"workedMs,omitempty"`
	// Agent is set when Argv starts an ACP agent.
	Agent *AgentSpec `json:"agent,omitempty"`
	// Sandbox, if set, confines all of the attempt's processes.
	Sandbox *sandbox.Policy `json:"sandbox,omitempty"`
	// Worktree is set when Dir is in a checkout of the task's own, and InPlace when it is in the user's.
	Worktree *WorktreeSpec     `json:"worktree,omitempty"`
	InPlace  *checkout.InPlace `json:"inPlace,omitempty"`
	// Step is set for a step of a flow, which gets a file for its outputs.
	Step *StepSpec `json:"step,omitempty"`
}

// StepSpec is what a flow's step gets besides the task's environment.
type StepSpec struct {
	// Inputs are the outputs of earlier steps.
	Inputs map[string]string `json:"inputs,omitempty"`
}

// AgentSpec is the turn that an ACP agent is to take.
type AgentSpec struct {
	Prompt string `json:"prompt"`
	// News and Recap are as in acp.Turn. Replies are the ids of those in News.
	News    string   `json:"news,omitempty"`
	Recap   string   `json:"recap,omitempty"`
	Replies []string `json:"replies,omitempty"`
	acp.Settings
	ApprovalTimeoutMs int64 `json:"approvalTimeoutMs"`
	// Attempt prefixes the ids of approvals, to make them unique in the task.
	Attempt int `json:"attempt"`
	// Asked counts the approvals of the attempt's earlier shims.
	Asked int `json:"asked,omitempty"`
	// Conversation is the directory that keeps the conversation for retries and replies.
	Conversation string `json:"conversation,omitempty"`
	// Session is set when the agent is kept for the tasks that follow.
	Session *SessionSpec `json:"session,omitempty"`
}

// SessionSpec names the session that a turn belongs to. Only one task of a
// session may run at a time.
type SessionSpec struct {
	// Dir is the absolute path of the session's directory, which the shim creates.
	Dir string `json:"dir"`
	// IdleMs is how long the agent is kept after this task. With 0 it is not kept.
	IdleMs int64 `json:"idleMs"`
}

// Started is the marker that a shim syncs before it runs anything.
type Started struct {
	Format int          `json:"format"`
	BootID string       `json:"bootId"`
	Shim   proc.Process `json:"shim"`
	// Child is the process that the shim started last, on a line of its own.
	Child proc.Process `json:"child,omitzero"`
}

// Status is how the work is going. The shim replaces it as that changes.
type Status struct {
	Progress     string `json:"progress,omitempty"`
	ToolUseCount int    `json:"toolUseCount,omitempty"`
	LastToolName string `json:"lastToolName,omitempty"`
	// At is when the work last printed or did anything.
	At        task.Time       `json:"at,omitempty"`
	Approvals []task.Approval `json:"approvals,omitempty"`
	// Agent is the mode and model of an ACP agent, and at its end what it has used.
	Agent acp.State `json:"agent,omitzero"`
	// Replies are the ids of those that an ACP agent has been given.
	Replies []string `json:"replies,omitempty"`
	// Hosts are those that a sandbox has let through or refused. The list only grows.
	Hosts []task.HostContact `json:"hosts,omitempty"`
}

// Exit is how the work ended. Whoever sees it may assume that the log is whole
// and that the work's processes are gone, but for those of an agent that is kept.
type Exit struct {
	Format   int         `json:"format"`
	Status   task.Status `json:"status"`
	EndedAt  task.Time   `json:"endedAt"`
	ExitCode *int        `json:"exitCode,omitempty"`
	Signal   string      `json:"signal,omitempty"`
	// Cause says why the work did not succeed, such as "exit 3".
	Cause string `json:"cause,omitempty"`
	// LastLine is the last line from the process that the cause is about.
	LastLine string `json:"lastLine,omitempty"`
	// Result is an agent's answer or the last line of a command's output.
	Result string `json:"result,omitempty"`
	// Note tells of processes that had to be ended, or could not be, and of a
	// conversation that was not carried over.
	Note string `json:"note,omitempty"`
	// Check is how the check went, if it had a result.
	Check task.CheckStatus `json:"check,omitempty"`
	// Work is set if the attempt ran in a git checkout.
	Work *Work `json:"work,omitempty"`
	// Outputs are the variables that a flow's step has set.
	Outputs map[string]string `json:"outputs,omitempty"`
	// CheckFrom is where the check's output starts in the log, if the check failed or timed out.
	CheckFrom *int64 `json:"checkFrom,omitempty"`
	// Remedy says what can be done about an agent's failure.
	Remedy acp.Remedy `json:"remedy,omitzero"`
	// WorkedMs is how much of its timeout the attempt has used.
	WorkedMs int64 `json:"workedMs,omitempty"`
	// Last is the final Status.
	Last Status `json:"last,omitzero"`
}

// Order is a line that a gateway writes to a shim's socket. Each may be
// repeated without harm.
type Order struct {
	Cancel bool `json:"cancel,omitempty"`
	// Answer carries an approval's id, decision and reason.
	Answer *task.Approval `json:"answer,omitempty"`
	// Reply is for an agent that can be steered. The status shows when it has taken it.
	Reply *acp.Reply `json:"reply,omitempty"`
	// Follow asks for one byte at once, and another whenever the topic changes.
	Follow Topic `json:"follow,omitempty"`
}

// Topic is something in a run directory that changes while the shim runs.
type Topic string

// The topics.
const (
	TopicStatus Topic = "status"
	TopicOutput Topic = "output"
)
