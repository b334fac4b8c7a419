package admission

import (
	"context"
	"errors"
	"maps"
	"slices"

	"github.com/errand-run/errand/client/api"
	"github.com/errand-run/errand/internal/admission/input"
	"github.com/errand-run/errand/internal/agent"
	"github.com/errand-run/errand/internal/flow/flowfile/variable"
	"github.com/errand-run/errand/internal/ledger"
	"github.com/errand-run/errand/internal/runner/generate"
	"github.com/errand-run/errand/internal/util/proc"
	"github.com/errand-run/errand/task"
)

// This file has the tasks of a built-in agent's conversation: its turns, and what its tools start.

// Turn drafts a turn in a conversation, as errand agent asks for. The answer is in the session already,
// so it is sent only to a destination that the caller names.
func (a *Admitter) Turn(ctx context.Context, parent task.ID, in api.Ask) (*Draft, error) {
	session, err := a.ChatSession(in.SessionKey, in.AgentID)
	if err != nil {
		return nil, err
	}
	spec := Spec{Parent: parent, Runtime: task.CLI, AgentSession: &session}
	spec.Common = in.Common
	spec.Request = task.Request{
		Prompt: in.Message, AgentID: session.AgentID, Model: in.Model, Effort: in.Effort,
		TimeoutMs: in.TimeoutMs, MaxTokens: in.MaxTokens, MaxSteps: in.MaxSteps,
	}
	if err := checkWork(&spec); err != nil {
		return nil, err
	}
	d, err := a.builtinAgent(ctx, spec)
	if err != nil {
		return nil, err
	}
	last, err := a.lastRoute(ctx, session.Key)
	if err != nil {
		return nil, err
	}
	if err := a.sendToNamed(d, in.Common, last); err != nil {
		return nil, err
	}
	d.ListUnder(session)
	d.defaultOwner(session)
	d.defaultNotify()
	origin := d.Task.Origin
	if origin != nil && origin.IsChat() {
		d.Session.Route = &task.Route{Origin: *origin, Group: d.goesToGroup(last)}
	}
	return d, a.CheckModelOffered(ctx, d)
}

// ToolCall drafts what an agent's tool starts: a command, a media job or another agent.
func (a *Admitter) ToolCall(ctx context.Context, job agent.TaskSpec) (*Draft, error) {
	if job.Kind == task.KindToolApproval {
		return a.toolApproval(ctx, job)
	}
	spec, err := a.toolSpec(ctx, job)
	if err != nil {
		return nil, err
	}
	build := a.Work
	if job.Request.Media != nil {
		build = a.media
	}
	d, err := build(ctx, spec)
	if err != nil {
		return nil, err
	}
	d.InTurn, d.Depth = job.From.Turn.ID, job.From.Turn.Depth+1
	d.ReportTo(ledger.SessionRef{Key: job.From.Key, AgentID: job.From.AgentID, Kind: job.From.Kind}, job.Route)
	if d.Task.IsToolCall() {
		d.Task.Lane = task.LaneFree
	}
	if d.Task.IsToolCall() || job.From.Kind == task.SessionTask {
		d.reportToAgentFirst()
	}
	if job.Approval != "" {
		d.Gate = &ledger.Gate{Title: d.Hide(job.Approval), Timeout: a.Config().Tasks.ApprovalTimeout.Duration}
		if len(d.Gate.Title) > input.MaxText {
			return nil, errors.New("that is too long for a person to approve; write it to a file, and name the file")
		}
	}
	return d, a.CheckModelOffered(ctx, d)
}

// toolApproval drafts the question whether an agent may call a tool. The turn waits for the answer
// itself, so the task's end is not reported.
func (a *Admitter) toolApproval(ctx context.Context, call agent.TaskSpec) (*Draft, error) {
	spec := Spec{Kind: call.Kind}
	spec.Common = api.Common{TaskID: call.ID, Requester: call.From.Key, Notify: task.Silent}
	if call.Parent != nil {
		spec.Parent = call.Parent.ID
	}
	d, err := a.Question(ctx, spec, call.Approval, a.Config().Tasks.ApprovalTimeout.Duration)
	if err != nil {
		return nil, err
	}
	d.InTurn = call.From.Turn.ID
	d.Gate = &ledger.Gate{Title: d.Request.Prompt, Timeout: d.Request.Timeout()}
	d.ListUnder(ledger.SessionRef{Key: call.From.Key, AgentID: call.From.AgentID}) // That is where /approve finds it.
	if call.Route != nil {
		d.SendTo(&call.Route.Origin)
	}
	return d, nil
}

// toolSpec gives a tool's work the place, the environment, the umask and the sandbox of the agent's own task.
func (a *Admitter) toolSpec(ctx context.Context, job agent.TaskSpec) (Spec, error) {
	spec := Spec{Kind: job.Kind, FromTool: true}
	spec.Common = api.Common{TaskID: job.ID, Label: job.Label, Requester: job.From.Key, Queue: job.Queue}
	spec.Request, spec.Project = job.Request, job.Project
	if job.Continues != "" {
		spec.AgentSession = &ledger.SessionRef{Key: job.Continues, Kind: task.SessionTask}
	}
	if job.Parent == nil {
		return spec, nil
	}
	spec.Priority = &job.Parent.Priority // Urgent work is no faster than what it waits for.
	spec.Parent, spec.On = job.Parent.ID, job.Parent.On
	env, err := a.Files.WorkEnv(ctx, job.Parent.ID)
	if err != nil || job.Request.Media != nil {
		return spec, err
	}
	parent, _ := a.Ledger.Request(ctx, job.Parent.ID) // A damaged request has nothing to hand down.
	spec.Env, spec.Umask = task.OSStrings(env), parent.Umask
	spec.Confinement = InheritConfinement(spec.Confinement, parent.Confinement)
	inheritPayload(&spec, parent)
	if env != nil {
		spec.PassEnv = parent.PassEnv
	}
	if job.Parent.IsStep() {
		err = a.addStepVariables(ctx, &spec, *job.Parent)
	}
	return spec, err
}

// addStepVariables gives the work of a flow's built-in agent the outputs of earlier steps. They and the
// parameters go in the request too, so that the secrets in them are kept, and masked in its output.
func (a *Admitter) addStepVariables(ctx context.Context, spec *Spec, step task.Task) error {
	private, err := a.Files.Private(ctx, step)
	if err != nil {
		return err
	}
	inputs, err := a.Files.Inputs(ctx, step)
	if err != nil {
		return err
	}
	if len(inputs.Values) > 0 {
		env := proc.Override(a.envOrDefault(spec.Env), variable.Entries(inputs.Values))
		spec.Env, spec.PassEnv = task.OSStrings(env), union(spec.PassEnv, variable.Names(inputs.Values))
	}
	spec.Params, spec.hasStepParams = map[string]string{}, true
	maps.Copy(spec.Params, private.Request.Params)
	maps.Copy(spec.Params, inputs.Values)
	spec.Secrets = slices.Concat(inputs.Secrets, task.Strings(private.Secrets))
	return nil
}

func (a *Admitter) media(ctx context.Context, spec Spec) (*Draft, error) {
	if _, err := generate.Prepare(a.Config(), spec.Kind, spec.Request); err != nil {
		return nil, err
	}
	d, err := a.newDraft(ctx, spec, task.RunnerMedia, nil)
	if err != nil {
		return nil, err
	}
	d.setRequest(spec.Request)
	return d, a.route(ctx, d, spec)
}
