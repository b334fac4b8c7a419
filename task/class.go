package task

// A task is classed by four fields, each of which answers one question:
//
//   - Runtime: which family do users see it in? These are OpenClaw's names.
//   - Runner: which part of errand answers for it?
//   - Kind: what was it made for, such as a flow's step or a job's run?
//   - Lane: which slots does it wait for?
//
// They are independent: a job's run has the runtime cron, whether it is a command or an agent. To
// ask what a task is, use the methods in this file, and not the fields.

// Runtime is the family of work that a task belongs to.
type Runtime string

// The runtimes.
const (
	Subagent Runtime = "subagent"
	ACP      Runtime = "acp"
	CLI      Runtime = "cli"
	Cron     Runtime = "cron"
)

// Runtimes lists every runtime.
func Runtimes() []Runtime { return []Runtime{Subagent, ACP, CLI, Cron} }

// Runner names what backs a task, and so can say whether it is alive.
type Runner string

// The runners.
const (
	RunnerProcess  Runner = "process"  // a command or an ACP agent under a shim
	RunnerAgent    Runner = "agent"    // turns of a built-in agent, in the gateway
	RunnerMedia    Runner = "media"    // a job at a provider of images, video or music
	RunnerLedger   Runner = "ledger"   // nothing runs: a system event, an approval, or a flow as a whole
	RunnerRemote   Runner = "remote"   // work that another program runs and reports
	RunnerImported Runner = "imported" // a record from OpenClaw, which never executes
)

// Local reports whether errand itself runs the work, as it does for any new runner.
func (r Runner) Local() bool { return r != "" && r != RunnerRemote && r != RunnerImported }

// Lane is a set of slots, with its own queue and its own limit.
type Lane string

// The lanes.
const (
	LanePool Lane = ""     // limited by max_running under [gateway]
	LaneCron Lane = "cron" // limited by max_running under [cron]
	LaneFree Lane = "free" // not limited
)

// Lanes lists every lane.
func Lanes() []Lane { return []Lane{LanePool, LaneCron, LaneFree} }

// The kinds of task that an agent's tools make, besides other agents.
const (
	KindExec  = "exec"
	KindImage = "image_generation"
	KindVideo = "video_generation"
	KindMusic = "music_generation"
	// KindToolApproval asks a person whether an agent may call a tool of an MCP server.
	KindToolApproval = "tool_approval"
)

// IsProcess reports whether the task is a command or a coding agent, which run under a shim.
func (t Task) IsProcess() bool { return t.Runner == RunnerProcess }

// IsCommand reports whether the task is a process that is not a coding agent.
func (t Task) IsCommand() bool { return t.IsProcess() && !t.HasAgent() }

// HasAgent reports whether an agent of any sort does the work.
func (t Task) HasAgent() bool { return t.AgentID != "" }

// IsCodingAgent reports whether an agent that speaks ACP does the work, under a shim.
func (t Task) IsCodingAgent() bool { return t.IsProcess() && t.HasAgent() }

// IsBuiltinAgent reports whether one of errand's own agents does the work, inside the gateway.
func (t Task) IsBuiltinAgent() bool { return t.Runner == RunnerAgent }

// IsConversationTask reports whether the task is a built-in agent's answer to one message of a conversation.
func (t Task) IsConversationTask() bool { return t.IsBuiltinAgent() && t.Runtime == CLI }

// IsSubagent reports whether the task is a sub-agent, which works in a session of its own.
func (t Task) IsSubagent() bool { return t.Runtime == Subagent }

// IsDelegated reports whether the task was handed to a sub-agent or a coding agent, other than by a job.
func (t Task) IsDelegated() bool { return t.Runtime == Subagent || t.Runtime == ACP }

// IsMediaJob reports whether a provider makes images, video or music for the task.
func (t Task) IsMediaJob() bool { return t.Runner == RunnerMedia }

// IsRemote reports whether another program runs the work and reports on it.
func (t Task) IsRemote() bool { return t.Runner == RunnerRemote }

// IsImported reports whether the task is a record from OpenClaw.
func (t Task) IsImported() bool { return t.Runner == RunnerImported }

// RunsNothing reports whether the task is only a record that errand moves on by itself: an
// approval, a system event, a skipped run, or a flow as a whole.
func (t Task) RunsNothing() bool { return t.Runner == RunnerLedger }

// IsExecCall reports whether the task is a command that an agent started with its exec tool.
func (t Task) IsExecCall() bool { return t.Kind == KindExec }

// CheckLabel is the label of the command that runs a built-in agent's check. Its other commands have none.
const CheckLabel = "check"

// IsAgentsCheck reports whether the task runs the check of the built-in agent that is its parent.
func (t Task) IsAgentsCheck() bool { return t.IsExecCall() && t.Label == CheckLabel }

// IsToolCall reports whether the task is a command or a media job of an agent, which
// is woken with the outcome under any policy.
func (t Task) IsToolCall() bool { return t.IsMediaJob() || t.IsProcess() && t.IsExecCall() }

// IsStep reports whether the task is a step of a flow file.
func (t Task) IsStep() bool { return t.Kind == KindStep }

// LeadsFlow reports whether the task stands for the whole run of a flow file.
func (t Task) LeadsFlow() bool {
	return t.RunsNothing() && (t.Kind == KindFlow || t.IsJobRun() && t.RunDetail().Payload == PayloadFlow)
}

// IsJobRun reports whether the task is a run of one of errand's own jobs.
func (t Task) IsJobRun() bool { return t.Runtime == Cron && t.Lane == LaneCron }

// IsToolApproval reports whether the task asks a person to allow a call of a tool.
func (t Task) IsToolApproval() bool { return t.Kind == KindToolApproval && t.RunsNothing() }

// IsJobApproval reports whether the task asks a person to allow a job that an agent has added.
func (t Task) IsJobApproval() bool { return t.Kind == KindJobApproval && t.RunsNothing() }

// HasLog reports whether the task has output that can be read while it runs.
func (t Task) HasLog() bool { return t.IsProcess() || t.IsBuiltinAgent() }

// HasTranscript reports whether errand keeps a record of an agent's conversation for the task.
func (t Task) HasTranscript() bool { return t.HasLog() && t.ChildSessionKey != "" }
