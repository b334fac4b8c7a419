package admission

import (
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/errand-run/errand/client/api"
	"github.com/errand-run/errand/internal/admission/input"
	"github.com/errand-run/errand/internal/util/plain"
	"github.com/errand-run/errand/internal/util/secret"
	"github.com/errand-run/errand/task"
)

// This file has the kinds of task for which errand starts nothing.

const (
	minLease = 100 * time.Millisecond
	maxLease = 30 * 24 * time.Hour
)

// Remote drafts the record of work that runs elsewhere, and reports through the API.
func (a *Admitter) Remote(ctx context.Context, parent task.ID, in api.Register) (*Draft, error) {
	runtime, err := input.Choose("the runtime", cmp.Or(in.Runtime, task.CLI), task.Runtimes()...)
	if err := cmp.Or(err, checkRemote(in)); err != nil {
		return nil, err
	}
	spec := Spec{Parent: parent, Runtime: runtime, Kind: a.Line(in.Kind), SourceID: a.Line(in.SourceID)}
	spec.Common = in.Common
	d, err := a.newDraft(ctx, spec, task.RunnerRemote, nil)
	if err != nil {
		return nil, err
	}
	d.Lease = cmp.Or(time.Duration(in.LeaseMs)*time.Millisecond, a.Config().Tasks.LostAfter.Duration)
	d.Task.Text = plain.Text(d.secrets.Redact(in.Text))
	d.Task.RunID = cmp.Or(a.Line(in.RunID), d.Task.RunID)
	d.Task.AgentID = a.Line(in.AgentID)
	d.Task.ChildSessionKey = a.Line(in.ChildSessionKey)
	return d, a.route(ctx, d, spec)
}

func checkRemote(in api.Register) error {
	switch {
	case plain.Text(in.Text) == "":
		return input.Invalid("the task's text is empty; say what the work is")
	case in.Queue != "" || in.Priority != nil || in.StartAt != 0:
		return input.Invalid(
			"errand does not start work that runs elsewhere, so that takes no queue, priority or startAt")
	case in.LeaseMs != 0 && (in.LeaseMs < minLease.Milliseconds() || in.LeaseMs > maxLease.Milliseconds()):
		return input.Invalid("the lease must be from 100 ms to 30 days, not %d ms", in.LeaseMs)
	}
	return cmp.Or(
		input.CheckSize("the task's text", len(in.Text), input.MaxResult),
		input.CheckSize("taskKind", len(in.Kind), input.MaxName),
		input.CheckSize("sourceId", len(in.SourceID), input.MaxName),
		input.CheckSize("runId", len(in.RunID), input.MaxName),
		input.CheckSize("agentId", len(in.AgentID), input.MaxName),
		input.CheckSize("childSessionKey", len(in.ChildSessionKey), input.MaxName))
}

// Question drafts a task whose only work is to be approved by a person within a time.
func (a *Admitter) Question(ctx context.Context, spec Spec, question string, timeout time.Duration) (*Draft, error) {
	if err := input.CheckSize("what a person is to approve", len(question), input.MaxText); err != nil {
		return nil, err
	}
	spec.Queue = "" // Nothing runs for it, so it takes no place.
	// It keeps no environment, but the question may quote a secret from there.
	spec.Secrets = slices.Concat(spec.Secrets, secret.InEnv(task.Strings(spec.Env)))
	d, err := a.newDraft(ctx, spec, task.RunnerLedger, nil)
	if err != nil {
		return nil, err
	}
	d.setRequest(task.Request{Prompt: plain.Text(question), TimeoutMs: timeout.Milliseconds()})
	return d, a.route(ctx, d, spec)
}

// Group drafts a task that stands for its Children, such as a flow's own. It keeps the request and the
// environment that they were made from, so that Repeat can make them again.
func (a *Admitter) Group(ctx context.Context, spec Spec, title string) (*Draft, error) {
	if err := checkStrings("the environment", task.Strings(spec.Env)); err != nil {
		return nil, err
	}
	env := append([]string{}, a.envOrDefault(spec.Env)...) // Not nil, so that even an empty one is kept.
	d, err := a.newDraft(ctx, spec, task.RunnerLedger, env)
	if err != nil {
		return nil, err
	}
	d.setRequest(spec.Request)
	d.Task.Text = plain.Cut(plain.Line(d.Hide(title)), input.MaxLabel)
	if err := cmp.Or(CheckWorktree(spec.WorktreeOptions), a.route(ctx, d, spec)); err != nil {
		return nil, err
	}
	return d, a.place(ctx, spec, d)
}

// Record drafts a task that has no request, such as a job's run that is skipped. Whoever stores it ends it.
func (a *Admitter) Record(ctx context.Context, spec Spec) (*Draft, error) {
	d, err := a.newDraft(ctx, spec, task.RunnerLedger, nil)
	if err != nil {
		return nil, err
	}
	return d, a.route(ctx, d, spec)
}
