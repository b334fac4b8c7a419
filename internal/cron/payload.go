package cron

import (
	"cmp"
	"context"
	"os"
	"slices"
	"strings"

	"github.com/errand-run/errand/client/api"
	"github.com/errand-run/errand/internal/admission"
	"github.com/errand-run/errand/internal/admission/input"
	"github.com/errand-run/errand/internal/config"
	"github.com/errand-run/errand/internal/describe"
	"github.com/errand-run/errand/internal/digest"
	"github.com/errand-run/errand/internal/flow/flowfile"
	"github.com/errand-run/errand/internal/flow/flowfile/variable"
	"github.com/errand-run/errand/internal/ledger"
	"github.com/errand-run/errand/internal/session"
	"github.com/errand-run/errand/internal/util/plain"
	"github.com/errand-run/errand/internal/util/proc"
	"github.com/errand-run/errand/task"
)

// This file turns a job's payload into the draft of one run's task.

// envEvent tells a run which of GitHub's events started it. The body does not say.
const envEvent = "ERRAND_WEBHOOK_EVENT"

// prepare gives a run its draft, and stores the draft's files. If the job cannot run as things stand,
// that becomes the run's failure. The error is for what may pass, such as a full disk.
func (c *Jobs) prepare(ctx context.Context, j job, r *run) error {
	whole, err := c.unmask(ctx, j)
	whole.Spec.Payload.TimeoutSeconds = j.Payload.TimeoutSeconds // Migrations change only the ledger's copy.
	if err == nil && r.skip == "" && r.failure == "" {
		if err = c.checkExecAllowed(j); err == nil {
			err = c.draft(ctx, j.ID, whole, r)
		}
		if err == nil && j.Payload.Kind == task.PayloadDigest {
			r.digest, err = c.Digest(ctx, digest.Query{Since: j.State.LastRunAt, Audience: c.audience(j, r)})
		}
	}
	if api.HasCode(err, api.CodeInvalid) {
		secrets := slices.Concat(c.Admission.Secrets(), whole.Secrets)
		r.failure = plain.Text(secrets.Hide(err.Error()))
	} else if err != nil {
		return err
	}

	if r.skip != "" || r.failure != "" { // It has no work, but may have an alert to send.
		spec := admission.Spec{Runtime: task.Cron, Secrets: whole.Secrets}
		spec.TaskID = r.id
		if r.draft, err = c.Admission.Record(ctx, spec); err != nil {
			return err
		}
		// If the secrets are gone, the masked spec can still name a chat, but not a webhook.
		if whole.Spec.Delivery.Mode == "" && j.Delivery.Mode != task.DeliverWebhook {
			whole.Spec = j.JobSpec
		}
		_ = c.address(ctx, r.draft, whole.Spec) // A bad destination may be the run's very failure.
	}

	isAgent := func(step *admission.Draft) bool { return step.Task.HasAgent() }
	r.detail.HasAgentSteps = slices.ContainsFunc(r.draft.Children, isAgent)
	r.detail.BestEffort = j.Delivery.BestEffort
	if j.Delivery.Mode != task.DeliverNone {
		r.detail.Deliver, r.detail.SessionKey = true, j.SessionKey
	}
	return c.Admission.SaveFiles(ctx, r.draft)
}

// audience returns who reads a run's digest, or nil if it reaches no chat and no session.
func (c *Jobs) audience(j job, r *run) *digest.Audience {
	to := r.draft.Task.Origin
	if to == nil || !to.IsChat() || j.Delivery.Mode == task.DeliverNone {
		if j.SessionKey == "" {
			return nil
		}
		return &digest.Audience{}
	}
	isOnlyUser := slices.ContainsFunc(c.Config().Accounts(), func(a config.Account) bool {
		return len(a.AllowFrom) == 1 &&
			ledger.DestinationOf(c.DirectChat(a, a.AllowFrom[0].Text)) == ledger.DestinationOf(*to)
	})
	return &digest.Audience{Chat: *to, IsOnlyUser: isOnlyUser}
}

// draft gives a run its work and its destination. It stores nothing.
func (c *Jobs) draft(ctx context.Context, id task.JobID, whole unmasked, r *run) (err error) {
	spec := c.taskSpec(whole, r.id)
	if whole.Spec.Schedule.Kind == task.ScheduleWebhook && whole.Spec.Payload.Kind != task.PayloadSystemEvent {
		spec.Incoming = &admission.Payload{Body: r.body} // It is empty for a run by hand.
		spec.Env = append(spec.Env, task.OSString(envEvent+"="+r.detail.Event))
		spec.PassEnv = append(spec.PassEnv, envEvent)
	}
	switch whole.Spec.Payload.Kind {
	case task.PayloadSystemEvent:
		if r.draft, err = c.Admission.Record(ctx, spec); err == nil {
			err = c.draftEvent(ctx, whole.Spec, r)
		}
	case task.PayloadDigest:
		r.draft, err = c.Admission.Record(ctx, spec)
	case task.PayloadFlow:
		spec.Params = whole.Spec.Payload.Params
		r.draft, err = c.draftFlowFile(ctx, spec, whole.Spec.Payload.File)
	case task.PayloadAgentTurn:
		r.draft, err = c.draftTurn(ctx, id, whole.Spec, spec)
	default:
		r.draft, err = c.Admission.Work(ctx, spec)
	}
	if err != nil {
		return err
	}
	return c.address(ctx, r.draft, whole.Spec)
}

// taskSpec says what a job asks of each run's task. A new option of a job's work is passed on here.
func (c *Jobs) taskSpec(whole unmasked, id task.ID) admission.Spec {
	p := whole.Spec.Payload
	spec := admission.Spec{Runtime: task.Cron, Secrets: whole.Secrets}
	spec.Common = api.Common{TaskID: id, On: whole.Spec.On, Queue: whole.Spec.Queue, Priority: &whole.Spec.Priority}
	if p.Kind.RunsNothing() {
		return spec
	}
	spec.Request = task.Request{
		Command: task.OSStrings(p.Argv), Prompt: p.Message,
		Agent: p.Agent, Approve: p.Approve, ReadOnly: p.ReadOnly, Model: p.Model, Effort: p.Effort,
		Dir: task.OSString(p.Dir), Umask: p.Umask, TimeoutMs: p.Timeout().Milliseconds(),
		Confinement:     p.Confinement,
		WorktreeOptions: p.WorktreeOptions,
		Check:           p.Check, Retries: p.Retries,
	}
	spec.Stdin = []byte(p.Input)
	line := describe.ShellLine(p.Argv)
	if line != describe.Command(p.Argv) {
		// One word with a line break goes to the shell, which is then found whatever PATH is.
		spec.Command = []task.OSString{task.OSString(line + "\n")}
	}
	if p.Kind.PromptsAgent() && spec.TimeoutMs == 0 {
		spec.TimeoutMs = config.MaxDuration.Milliseconds() // Zero would get an agent's default.
	}

	// PassEnv names the variables that a run has on whichever node it runs.
	env := c.Admission.Environ()
	spec.PassEnv = variable.Names(p.Env)
	if p.Path != "" {
		env, spec.PassEnv = proc.Setenv(env, "PATH", p.Path), append(spec.PassEnv, "PATH")
	}
	if p.TZ != "" {
		env, spec.PassEnv = proc.Setenv(env, "TZ", p.TZ), append(spec.PassEnv, "TZ")
	}
	spec.Env = task.OSStrings(proc.Override(env, variable.Entries(p.Env)))
	return spec
}

// draftFlowFile reads a flow file afresh for each run.
func (c *Jobs) draftFlowFile(ctx context.Context, spec admission.Spec, path string) (*admission.Draft, error) {
	if info, err := os.Stat(path); err == nil && !info.Mode().IsRegular() {
		return nil, input.Invalid("the flow file %s is not a regular file, which each run could read", path)
	}
	source, err := flowfile.Read(path)
	if err != nil {
		return nil, input.Invalid("%v", err)
	}
	return c.DraftFlow(ctx, spec, path, source)
}

func (c *Jobs) draftEvent(ctx context.Context, j task.JobSpec, r *run) (err error) {
	if r.eventTo, err = c.Admission.ChatSession(j.SessionKey, j.AgentID); err != nil {
		return err
	}
	stored, found, err := session.Find(ctx, c.Ledger.Reader, r.eventTo.Key)
	if err != nil {
		return err
	}
	if found && stored.Kind != task.SessionChat {
		return input.Invalid("the session %s belongs to a task, and takes no system events; schedule a message instead",
			stored.Key)
	}
	r.event = &session.Item{
		Role:    task.RoleSystem,
		Text:    describe.WithPayload(plain.Text(r.draft.Hide(j.Payload.Text)), r.draft.Hide(string(r.body))),
		Urgency: session.AtOnce,
	}
	// An agent whose heartbeat is off would never take an event that waited for one.
	agent, _ := c.Config().Agent(r.eventTo.AgentID) // ChatSession has checked it.
	if j.WakeMode == task.WakeAtHeartbeat && agent.HeartbeatEvery.Duration > 0 {
		r.event.Urgency = session.AtHeartbeat
	}
	r.event.Route, err = c.eventRoute(ctx, j, stored.LastRoute)
	return err
}

// draftTurn drafts a built-in agent's turn, in the job's named session or else in a fresh one.
func (c *Jobs) draftTurn(
	ctx context.Context, id task.JobID, j task.JobSpec, spec admission.Spec,
) (*admission.Draft, error) {
	spec.AgentID = cmp.Or(j.AgentID, config.MainAgent)
	name, isNamed := strings.CutPrefix(j.SessionTarget, task.TargetNamed)
	if !isNamed {
		spec.AgentSession = &ledger.SessionRef{
			Key:  runSessionKey(spec.AgentID, id, spec.TaskID),
			Kind: task.SessionTask,
		}
		return c.Admission.Work(ctx, spec)
	}
	named, err := c.Admission.ChatSession(name, spec.AgentID)
	if err != nil {
		return nil, err
	}
	stored, found, err := session.Find(ctx, c.Ledger.Reader, named.Key)
	if err != nil || found && stored.Kind != named.Kind {
		return nil, cmp.Or(err, input.Invalid("the session %s belongs to a task; name another", named.Key))
	}
	spec.AgentSession = &named
	d, err := c.Admission.Work(ctx, spec)
	if err != nil {
		return nil, err
	}
	d.Task.RequesterSessionKey = named.Key // As with errand agent, the session is listed as asking for its own turn.
	return d, nil
}
