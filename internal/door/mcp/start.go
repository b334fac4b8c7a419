package mcp

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"strings"
	"time"

	"github.com/google/uuid"

	"github.com/errand-run/errand/client/api"
	"github.com/errand-run/errand/internal/admission/input"
	"github.com/errand-run/errand/internal/cron/schedule"
	"github.com/errand-run/errand/internal/flow/flowfile"
	"github.com/errand-run/errand/internal/runner/process"
	"github.com/errand-run/errand/task"
)

// requester gives clients a turn of their own in the queue, so that they cannot push a
// person's work aside.
const requester = "mcp"

var errOwnApproval = errors.New(`refused: a client cannot approve its own requests, so approve cannot be "all"; ` +
	`leave it out, and a person is asked`)

// StartInput has the arguments of every tool that starts a task.
type StartInput struct {
	Label       string `json:"label,omitempty" doc:"A short name for lists and notices."`
	Dir         string `json:"cwd,omitempty" doc:"The working directory. The default is the client's or, over HTTP, the gateway's home."`
	Key         string `json:"key,omitempty" doc:"An idempotency key. The same request with the same key returns the same task, and starts nothing; another request is refused."`
	Queue       string `json:"queue,omitempty" doc:"The name of a queue that the user has made, to wait for a place in."`
	Priority    *int   `json:"priority,omitempty" doc:"Start ahead of waiting tasks with a lower number. The default is 0."`
	At          string `json:"at,omitempty" doc:"Start no earlier than this: a time of day (18:00), a delay (2h) or a date."`
	WaitSeconds int    `json:"waitSeconds,omitempty" doc:"Wait this long for the end before answering. The default is not to wait."`
}

// WorkInput has the arguments that a command and an agent share.
type WorkInput struct {
	Timeout  string   `json:"timeout,omitempty" doc:"Stop each attempt after this long, such as 90s or 2h."`
	Check    string   `json:"check,omitempty" doc:"A shell command that runs afterwards, and must pass for the task to succeed."`
	Retries  int      `json:"retries,omitempty" doc:"How often to try again after a failure or a timeout."`
	After    []string `json:"after,omitempty" doc:"The ids of tasks that must succeed first."`
	AfterAny []string `json:"afterAny,omitempty" doc:"The ids of tasks that must end first, however they do."`
	Sandbox  bool     `json:"sandbox,omitempty" doc:"Confine the work to its directory. A coding agent then needs no approvals, except to reach other hosts."`
	WorktreeInput
	StartInput
}

// WorktreeInput asks for a git checkout of the work's own.
type WorktreeInput struct {
	Worktree *bool  `json:"worktree,omitempty" doc:"Work in a git checkout of its own. The changes are saved to a branch, for a person to review and land."`
	Base     string `json:"base,omitempty" doc:"The branch or commit that the worktree starts from. The default is HEAD."`
	Setup    string `json:"setup,omitempty" doc:"A shell command that prepares the worktree."`
}

type commandInput struct {
	Command string `json:"command" doc:"A line or a script for sh -c."`
	WorkInput
}

// AgentChoice says which agent does a job.
type AgentChoice struct {
	ACP     string `json:"acp,omitempty" doc:"A coding agent: claude, codex, gemini, opencode or one from errand's config. Without it a built-in agent does the job."`
	Agent   string `json:"agent,omitempty" doc:"The built-in agent's name. The default is main."`
	Approve string `json:"approve,omitempty" doc:"For a coding agent's permission requests: ask (a person; the default) or none (deny them)."`

	ReadOnly bool   `json:"readOnly,omitempty" doc:"Let the coding agent read, and change nothing."`
	Model    string `json:"model,omitempty" doc:"A model that the agent offers; for a built-in agent, provider/model."`
	Effort   string `json:"effort,omitempty" doc:"How hard the model thinks, such as low or high."`
}

func (c AgentChoice) policy() (task.ApprovalPolicy, error) {
	if c.Approve == "" {
		return "", nil
	}
	if _, err := input.Choose("approve", task.ApprovalPolicy(c.Approve), task.ApproveAll); err == nil {
		return "", errOwnApproval
	}
	return input.Choose("approve", task.ApprovalPolicy(c.Approve), task.ApproveAsk, task.ApproveNone)
}

type agentInput struct {
	Prompt string `json:"prompt" doc:"The job, with all that the agent needs to know."`
	AgentChoice
	Session   string  `json:"session,omitempty" doc:"Keep the coding agent under this name, and follow up on its last job there."`
	MaxTokens int64   `json:"maxTokens,omitempty" doc:"The most tokens that the agent and its own tasks may use."`
	MaxCost   float64 `json:"maxCost,omitempty" doc:"The most US dollars that a coding agent may spend."`
	WorkInput
}

type flowInput struct {
	Source string `json:"source" doc:"The flow as TOML: goal = \"...\", then a [[step]] table for each step. A step has an id and one of: run (a shell line), prompt (with acp or agent), approve (a question for a person). Optional: needs (a list of ids), when (success, failure, always, or finally for a clean-up that runs after a cancel too), each (a list; the step runs for each $ERRAND_ITEM), env (a table), check, retry, timeout, cwd, queue, sandbox; with a prompt, model and effort; with acp, read_only. worktree = true gives a step, or at the top all steps, a git checkout of its own. A [params] table declares variables, as NAME = \"default\" or NAME = {required = true}. A step sets variables for later steps by appending NAME=value lines to the file $ERRAND_OUTPUT."`
	// Params is a list, since some providers refuse a schema with an object of free keys.
	Params []paramInput `json:"params,omitempty" doc:"The values of the flow's parameters."`
	StartInput
}

type paramInput struct {
	Name  string `json:"name"`
	Value string `json:"value"`
}

func (t tools) runCommand(ctx context.Context, p progress, in commandInput) (detail, error) {
	if strings.TrimSpace(in.Command) == "" {
		return detail{}, errors.New("the command is empty; give a line for sh -c")
	}
	return t.submit(ctx, p, in.WorkInput, task.Request{Command: process.ShellCommand(in.Command)})
}

func (t tools) spawnAgent(ctx context.Context, p progress, in agentInput) (detail, error) {
	policy, err := in.policy()
	if err != nil {
		return detail{}, err
	}
	return t.submit(ctx, p, in.WorkInput, task.Request{
		Prompt: in.Prompt, Agent: in.ACP, AgentID: in.Agent, Approve: policy, Session: in.Session,
		MaxTokens: in.MaxTokens, MaxCost: in.MaxCost,
		Model: in.Model, Effort: in.Effort, ReadOnly: in.ReadOnly,
	})
}

type replyInput struct {
	TaskInput
	Text        string `json:"text" doc:"What to say to the agent."`
	Key         string `json:"key,omitempty" doc:"An idempotency key. Only the first reply with it is delivered."`
	WaitSeconds int    `json:"waitSeconds,omitempty" doc:"Wait this long for the end before answering. The default is not to wait."`
}

func (t tools) replyTask(ctx context.Context, p progress, in replyInput) (detail, error) {
	d, err := t.start(ctx, p, StartInput{Key: in.Key, WaitSeconds: in.WaitSeconds},
		func(c api.Common) (task.ID, error) {
			answering, err := t.gateway.Reply(ctx, in.TaskID, api.Reply{
				Common:           c,
				Text:             in.Text,
				UnlessApproveAll: true,
			})
			return answering.ID, err
		})
	d.Existing = false // An active task that takes the reply is no repeat.
	return d, err
}

func (t tools) submit(ctx context.Context, p progress, in WorkInput, r task.Request) (detail, error) {
	timeout, err := duration("timeout", in.Timeout)
	if err != nil {
		return detail{}, err
	}
	r.Dir, r.Umask = task.OSString(t.dir(in.Dir)), t.caller.Umask
	r.WorktreeOptions = task.WorktreeOptions(in.WorktreeInput)
	r.TimeoutMs, r.Check, r.Retries = timeout.Milliseconds(), in.Check, in.Retries
	if in.Sandbox {
		r.Sandbox = new(true)
	}
	return t.start(ctx, p, in.StartInput, func(c api.Common) (task.ID, error) {
		moves := r.Session != "" && in.Dir != ""
		made, err := t.gateway.Submit(ctx, api.Submit{
			Common:      c,
			Request:     r,
			Env:         t.caller.Env,
			After:       in.After,
			AfterAny:    in.AfterAny,
			MoveSession: moves,
		})
		return made.ID, err
	})
}

func (t tools) runFlow(ctx context.Context, p progress, in flowInput) (detail, error) {
	file, err := flowfile.Parse("source", in.Source)
	if err != nil {
		return detail{}, err
	}
	for _, step := range file.Steps {
		if step.ACP != "" && task.ApprovalPolicy(step.Approve) == task.ApproveAll {
			return detail{}, file.Errorf(step, "approve", "%v", errOwnApproval)
		}
	}
	params := map[string]string{}
	for _, param := range in.Params {
		params[param.Name] = param.Value
	}
	return t.start(ctx, p, in.StartInput, func(c api.Common) (task.ID, error) {
		flow, err := t.gateway.RunFlow(ctx, api.RunFlow{
			Common: c, File: "source", Source: in.Source, Dir: task.OSString(t.dir(in.Dir)), Umask: t.caller.Umask,
			Env: t.caller.Env, Params: params,
		})
		return task.ID(flow.ID), err
	})
}

// start has create make a task, and waits for that as long as it was asked to.
func (t tools) start(ctx context.Context, p progress, in StartInput, create func(
	api.Common,
) (task.ID, error)) (detail, error) {
	if err := inRange("waitSeconds", in.WaitSeconds, maxWait); err != nil {
		return detail{}, err
	}
	var startAt task.Time
	if in.At != "" {
		at, err := schedule.ParseStart(in.At, t.caller.Zone, time.Now())
		if err != nil {
			return detail{}, fmt.Errorf("at: %w", err)
		}
		startAt = task.TimeOf(at)
	}
	fresh := task.ID(uuid.NewString())
	id, err := create(api.Common{
		TaskID:                fresh,
		Key:                   in.Key,
		Label:                 in.Label,
		Requester:             requester,
		Queue:                 in.Queue,
		Priority:              in.Priority,
		StartAt:               startAt,
		UseDefaultDestination: true,
	})
	if err != nil {
		return detail{}, err
	}
	if in.WaitSeconds > 0 {
		_, err = t.await(ctx, p, []string{string(id)}, 1, time.Duration(in.WaitSeconds)*time.Second)
	}
	d, readErr := t.getTask(ctx, p, TaskInput{string(id)})
	if err = cmp.Or(err, readErr); err != nil {
		return d, fmt.Errorf(
			"task %s was accepted, so do not start it again; call wait_tasks, since following it failed: %w", id, err)
	}
	d.Existing = id != fresh
	return d, nil
}

// dir resolves a directory from the client's. If the client has none, a relative path is left for the service to
// refuse.
func (t tools) dir(given string) string {
	if filepath.IsAbs(given) {
		return given
	}
	return filepath.Join(t.caller.Dir, given)
}
