package agent

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/errand-run/errand/internal/describe"
	"github.com/errand-run/errand/internal/session"
	"github.com/errand-run/errand/internal/util/plain"
	"github.com/errand-run/errand/task"
)

const (
	yieldTool = "sessions_yield"
	// maxListed is how many ended tasks an agent is shown.
	maxListed = 20
	// maxAwaited is how many tasks an agent can wait for at once.
	maxAwaited = 32
)

func delegationTools() []Tool {
	return []Tool{
		NewTool("sessions_spawn",
			"Hand a job to a sub-agent, or to an ACP coding agent. Returns at once; "+
				"the result comes later as a task event.", spawn),
		NewTool(yieldTool, "End your turn to wait for the tasks that you started. You are woken with their results.",
			yield),
		NewTool("subagents", "List, wait for or cancel the tasks that you started.", subagents).waiting(),
		NewTool("sessions_send",
			"Steer one of your running sub-agents, or give one a follow-up, also after it has ended.", send),
	}
}

type spawnArgs struct {
	Task     string  `json:"task" doc:"The whole job. The other agent sees nothing else."`
	Label    string  `json:"label,omitempty"`
	Runtime  string  `json:"runtime,omitempty" enum:"subagent,acp"`
	AgentID  string  `json:"agentId,omitempty" doc:"For acp: the coding agent, such as codex or claude."`
	Dir      string  `json:"cwd,omitempty"`
	Timeout  float64 `json:"runTimeoutSeconds,omitempty"`
	Model    string  `json:"model,omitempty" doc:"Only if the user names one. For a sub-agent: provider/model."`
	Effort   string  `json:"effort,omitempty" doc:"How hard the model thinks, such as low or high."`
	Sandbox  bool    `json:"sandbox,omitempty" doc:"Confine the job to its directory, so that it needs no approvals."`
	Queue    string  `json:"queue,omitempty" doc:"Only if the user names one: the queue to wait in."`
	Worktree *bool   `json:"worktree,omitempty" doc:"Work in a git checkout of its own, for the user to review."`
	Base     string  `json:"base,omitempty" doc:"The worktree's branch or commit. Default HEAD."`
	Project  string  `json:"project,omitempty" doc:"One of the user's projects, which gives the directory, agent and check."`
	Check    string  `json:"check,omitempty" doc:"A shell line that must pass afterwards for the job to succeed."`
	// Thinking is OpenClaw's name for Effort.
	Thinking string `json:"thinking,omitempty" hidden:"true"`
	// Models often leave out the "run".
	OtherTimeout float64 `json:"timeoutSeconds,omitempty" hidden:"true"`
}

type accepted struct {
	Status          string  `json:"status"`
	TaskID          task.ID `json:"taskId"`
	RunID           string  `json:"runId"`
	ChildSessionKey string  `json:"childSessionKey,omitempty"`
	Note            string  `json:"note"`
}

func spawn(ctx context.Context, c *Call, a spawnArgs) (Result, error) {
	runtime, err := choose("runtime", a.Runtime, "subagent", "acp")
	if err = cmp.Or(required("task", a.Task), err); err != nil {
		return Result{}, err
	}
	spec := TaskSpec{
		Label:   a.Label,
		Queue:   a.Queue,
		Request: task.Request{Prompt: a.Task, TimeoutMs: seconds(cmp.Or(a.Timeout, a.OtherTimeout)).Milliseconds()},
	}
	spec.Request.Model, spec.Request.Effort = a.Model, cmp.Or(a.Effort, a.Thinking)
	if a.Sandbox {
		spec.Request.Sandbox = new(true)
	}
	spec.Request.Worktree, spec.Request.Base = a.Worktree, a.Base
	spec.Request.Check = a.Check
	switch {
	case a.Project != "":
		err = c.inProject(&spec, a)
	case runtime == "acp":
		spec.Request.Agent, spec.Request.Dir = a.AgentID, task.OSString(c.within(a.Dir))
		spec.Approval, err = c.permitProcess(&spec.Request,
			fmt.Sprintf("run the coding agent %s in %s: %s", a.AgentID, spec.Request.Dir, a.describeWork()))
		err = cmp.Or(err, required("agentId", a.AgentID), os.MkdirAll(c.workspace, 0o700))
	case a.AgentID != "" && !strings.EqualFold(a.AgentID, c.agent.ID):
		// Another agent may be allowed more than this one.
		err = fmt.Errorf(
			"a sub-agent runs as the agent that starts it, here %s; leave agentId out, or set runtime to acp",
			c.agent.ID)
	default:
		spec.Request.AgentID, spec.Request.Dir = c.agent.ID, c.request.Dir
		if a.Dir != "" {
			spec.Request.Dir = task.OSString(c.within(a.Dir))
		}
		// In a sandbox it will start processes without asking, so this is the time to ask.
		if a.Sandbox || c.IsSandboxedTask() || a.Dir != "" && c.IsConfined() {
			spec.Approval, err = c.permitProcess(&spec.Request, fmt.Sprintf("run a sub-agent in a sandbox in %s: %s",
				cmp.Or(string(spec.Request.Dir), "a directory of its own"), a.describeWork()))
		} else if a.Check != "" {
			spec.Approval, err = c.permitProcess(&spec.Request, "run a sub-agent: "+a.describeWork())
		}
		// A model that was chosen for a task, perhaps to keep its text local, holds for its sub-agents too.
		if a.Model == "" {
			spec.Request.Model, spec.Request.Effort = c.request.Model, cmp.Or(spec.Request.Effort, c.request.Effort)
		}
	}
	if err == nil && spec.Request.WantsWorktree() && a.Project == "" {
		err = c.permitWorktree(&spec, c.within(a.Dir))
	}
	if err != nil {
		return Result{}, err
	}
	return c.startChild(ctx, spec)
}

// permitWorktree treats a worktree as a command: making one runs git, and the repository's set-up.
func (c *Call) permitWorktree(spec *TaskSpec, dir string) (err error) {
	// A confined turn may have written the config of any repository but the one that its own worktree came from.
	if c.IsConfined() && (c.task == nil || c.task.Worktree == nil || dir != c.dir()) {
		return errors.New("you are in a sandbox, and can make a worktree only from one that you work in; leave it out")
	}
	spec.Request.Dir = task.OSString(dir)
	if spec.Approval == "" && !c.IsConfined() {
		spec.Approval, err = c.Permit(fmt.Sprintf("work in a worktree of %s: %s", dir, spec.Request.Prompt))
	}
	return err
}

// within resolves a directory that a model names.
func (c *Call) within(dir string) string {
	if filepath.IsAbs(dir) {
		return dir
	}
	return filepath.Join(c.dir(), dir)
}

func (c *Call) startChild(ctx context.Context, spec TaskSpec) (Result, error) {
	line, err := c.lineage(ctx)
	if err != nil {
		return Result{}, err
	}
	depth := len(slices.DeleteFunc(line, func(t task.Task) bool { return !t.IsSubagent() }))
	if depth >= c.agent.MaxDepth {
		return Result{}, fmt.Errorf(
			"sub-agents may be nested %d deep (max_depth), and you are at that limit; do the job yourself",
			c.agent.MaxDepth)
	}
	if err := c.checkLimit(ctx, c.agent.MaxChildren, "sub-agents (max_children)",
		func(t task.Task) bool { return !t.IsToolCall() }); err != nil {
		return Result{}, err
	}
	child, err := c.Start(ctx, spec)
	if err != nil {
		return Result{}, err
	}
	note := "Its result will come to you as a task event. Do not poll."
	if child.ApprovalID != "" {
		note = "It starts once a person has approved it. " + note
	}
	return JSON(accepted{"accepted", child.ID, child.RunID, child.ChildSessionKey, note})
}

// checkLimit refuses another task if the session has limit active ones for which counts is true.
func (c *Call) checkLimit(ctx context.Context, limit int, what string, counts func(task.Task) bool) error {
	active, err := session.ActiveTasks(ctx, c.Ledger.Reader, c.key)
	n := len(slices.DeleteFunc(active, func(t task.Task) bool { return t.ID == c.id || !counts(t) }))
	if n >= limit {
		return fmt.Errorf("this session has reached its limit of %d active %s; wait for one with %s, or cancel one",
			limit, what, yieldTool)
	}
	return err
}

func yield(ctx context.Context, c *Call, _ struct{}) (Result, error) {
	// In this order, a task that ends meanwhile is seen in one of the two.
	active, err := session.ActiveTasks(ctx, c.Ledger.Reader, c.key)
	if err != nil {
		return Result{}, err
	}
	inbox, err := session.Inbox(ctx, c.Ledger.Reader, c.key)
	if err != nil {
		return Result{}, err
	}
	if !slices.ContainsFunc(active, func(t task.Task) bool {
		return t.CancelRequestedAt == 0 && (c.task == nil || t.ParentTaskID == c.taskID)
	}) &&
		!slices.ContainsFunc(inbox,
			func(i session.Item) bool { return i.ForTask == c.taskID && i.Urgency > session.Quiet }) {
		return Result{}, errors.New(
			"none of your tasks is active, so there is nothing to wait for; give your answer now")
	}
	return Result{Text: `{"status":"yielded"}`}, nil
}

// ownTask returns the task that a model names, if its session started that, directly
// or not. Any other task is reported as missing.
func (c *Call) ownTask(ctx context.Context, name string) (task.Task, error) {
	name = strings.TrimSpace(name)
	mine, err := session.RecentTasks(ctx, c.Ledger, c.key, maxListed)
	if err != nil {
		return task.Task{}, err
	}
	i := slices.IndexFunc(mine, func(t task.Task) bool {
		return name != "" && (t.Label == name || t.ChildSessionKey == name)
	})
	if i >= 0 {
		return mine[i], nil
	}
	if found, err := c.Ledger.Lookup(ctx, name); err == nil {
		line, err := c.Ledger.Lineage(ctx, found)
		if err != nil || slices.ContainsFunc(line,
			func(t task.Task) bool { return t.RequesterSessionKey == c.key && t.ChildSessionKey != c.key }) {
			return found, err
		}
	}
	return task.Task{}, fmt.Errorf("you have no task %.80q; subagents with action list shows yours", name)
}

type subagentsArgs struct {
	Action  string   `json:"action,omitempty" enum:"list,wait,cancel"`
	TaskID  string   `json:"taskId,omitempty" doc:"For cancel."`
	TaskIDs []string `json:"taskIds,omitempty" doc:"For wait."`
	Timeout *float64 `json:"timeoutSeconds,omitempty" doc:"For wait: 0 to 60, default 30."`
}

// taskView is a task as an agent sees it.
type taskView struct {
	TaskID          task.ID      `json:"taskId"`
	Runtime         task.Runtime `json:"runtime"`
	Title           string       `json:"title"`
	Status          task.Status  `json:"status"`
	ChildSessionKey string       `json:"childSessionKey,omitempty"`
	Detail          string       `json:"detail,omitempty"`
	Output          string       `json:"output,omitempty"`
	Files           []string     `json:"files,omitempty"`
}

type taskViews struct {
	Reason string     `json:"reason,omitempty"`
	Tasks  []taskView `json:"tasks"`
}

func views(tasks []task.Task) []taskView {
	all := make([]taskView, len(tasks))
	for i, t := range tasks {
		all[i] = taskView{
			TaskID:          t.ID,
			Runtime:         t.Runtime,
			Title:           describe.Title(t, 80),
			Status:          t.Status,
			ChildSessionKey: t.ChildSessionKey,
		}
		if t.Status != task.Succeeded {
			all[i].Detail = describe.Why(t, 300)
		}
	}
	return all
}

func subagents(ctx context.Context, c *Call, a subagentsArgs) (Result, error) {
	action, err := choose("action", a.Action, "list", "wait", "cancel")
	if err != nil {
		return Result{}, err
	}
	if action == "list" {
		tasks, err := session.RecentTasks(ctx, c.Ledger, c.key, maxListed)
		if err != nil {
			return Result{}, err
		}
		return JSON(taskViews{Tasks: views(tasks)})
	}
	if a.TaskID != "" {
		a.TaskIDs = append(a.TaskIDs, a.TaskID)
	}
	if len(a.TaskIDs) == 0 || len(a.TaskIDs) > maxAwaited {
		return Result{}, fmt.Errorf("%s needs 1 to %d task ids", action, maxAwaited)
	}
	tasks := make([]task.Task, len(a.TaskIDs))
	for i, name := range a.TaskIDs {
		if tasks[i], err = c.ownTask(ctx, name); err != nil {
			return Result{}, err
		}
	}
	if action == "wait" {
		return c.waitFor(ctx, tasks, min(seconds(*cmp.Or(a.Timeout, new(30.0))), time.Minute))
	}
	for i, t := range tasks {
		cancel := c.Ledger.Withdraw
		if t.Status.Active() && c.awaitedByAnother(ctx, t) {
			cancel = c.Ledger.Cancel
		}
		all, err := cancel(ctx, t.ID, "cancelled by the agent that asked for it")
		if err != nil {
			return Result{}, err
		}
		tasks[i] = all[0]
	}
	return JSON(taskViews{Tasks: views(tasks)})
}

// awaitedByAnother reports whether someone besides the caller must be told of a task's end.
func (c *Call) awaitedByAnother(ctx context.Context, t task.Task) bool {
	if t.RequesterSessionKey != c.key {
		return true
	}
	parent, _ := c.Ledger.Task(ctx, t.ParentTaskID) // It may have none.
	return parent.Status.Active() && parent.ID != c.taskID
}

func (c *Call) waitFor(ctx context.Context, tasks []task.Task, timeout time.Duration) (_ Result, err error) {
	until := c.Ledger.Now().Add(timeout)
	for i, t := range tasks {
		if tasks[i], err = c.await(ctx, t.ID, func(task.Task) task.Time { return until }); err != nil {
			return Result{}, err
		}
	}
	answer := taskViews{Reason: "completed", Tasks: views(tasks)}
	var reported []task.ID
	for i, t := range tasks {
		if t.Status.Active() {
			answer.Reason = "timeout"
			continue
		}
		answer.Tasks[i].Output, answer.Tasks[i].Files = plain.Cut(t.Result(), maxOutput/2/len(tasks)), t.Files
		if t.RequesterSessionKey == c.key {
			reported = append(reported, t.ID)
		}
	}
	result, err := JSON(answer)
	result.effects.Reported = reported
	return result, err
}

type sendArgs struct {
	SessionKey string `json:"sessionKey" doc:"The sub-agent's childSessionKey, taskId or label."`
	Message    string `json:"message"`
	Mode       string `json:"mode,omitempty" enum:"steer,followup" doc:"steer reaches it between two steps; followup waits until it has answered."`
	TaskID     string `json:"taskId,omitempty" hidden:"true"`
	Label      string `json:"label,omitempty" hidden:"true"`
}

func send(ctx context.Context, c *Call, a sendArgs) (Result, error) {
	name := cmp.Or(a.SessionKey, a.TaskID, a.Label)
	mode, err := choose("mode", a.Mode, "steer", "followup")
	if err = cmp.Or(required("sessionKey", name), required("message", a.Message), err); err != nil {
		return Result{}, err
	}
	// A repeat of this call would find the follow-up that it started, and steer that.
	if child, found, err := c.Ledger.Existing(ctx, c.id, ""); found || err != nil {
		result, _ := JSON(accepted{
			"accepted", child.ID, child.RunID, child.ChildSessionKey, "Its result will come to you as a task event.",
		})
		return result, err
	}
	child, err := c.ownTask(ctx, name)
	switch {
	case err != nil:
		return Result{}, err
	case !child.IsBuiltinAgent():
		return Result{}, errors.New("only a sub-agent can be sent a message; cancel this task and start another")
	case child.Status.Active():
		item := session.Item{
			Role:    task.RoleUser,
			Text:    a.Message,
			ForTask: child.ID,
			Urgency: session.AtOnce,
			Depth:   c.session.Turn.Depth + 1,
		}
		if mode == "steer" {
			item.Urgency = session.Steering
		}
		return Result{Text: `{"status":"sent"}`, effects: session.TurnUpdate{Steer: &item}}, nil
	}
	earlier, err := c.Ledger.Request(ctx, child.ID)
	if err != nil {
		return Result{}, err
	}
	return c.startChild(ctx, TaskSpec{
		Label: child.Label, Continues: child.ChildSessionKey,
		Request: task.Request{
			Prompt: a.Message, AgentID: child.AgentID, Dir: task.OSString(child.Dir),
			Model: earlier.Model, Effort: earlier.Effort, Confinement: earlier.Confinement,
		},
	})
}
