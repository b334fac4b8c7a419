package service

import (
	"cmp"
	"context"
	"path/filepath"
	"reflect"
	"slices"
	"time"

	"github.com/errand-run/errand/client/api"
	"github.com/errand-run/errand/internal/admission"
	"github.com/errand-run/errand/internal/flow/flowfile"
	"github.com/errand-run/errand/internal/ledger"
	"github.com/errand-run/errand/internal/util/plain"
	"github.com/errand-run/errand/internal/util/secret"
	"github.com/errand-run/errand/task"
)

// approvalPatience is how long an approval step waits, unless it has a timeout.
const approvalPatience = 30 * 24 * time.Hour

// RunFlow runs a flow file.
func (s *Service) RunFlow(ctx context.Context, in api.RunFlow) (api.Flow, error) {
	if err := Authorize(ctx, ChangeFlows); err != nil {
		return api.Flow{}, err
	}
	file, err := parseFlow(in)
	if err != nil {
		return api.Flow{}, err
	}
	d, err := s.prepareFlow(ctx, flowSpec(in, callerOf(ctx), nil), file, nil)
	if err != nil {
		return api.Flow{}, explain(err)
	}
	return s.startFlow(ctx, d)
}

func parseFlow(in api.RunFlow) (*flowfile.File, error) {
	file, err := flowfile.Parse(plain.Cut(cmp.Or(in.File, "flow"), maxLabel), in.Source)
	if err != nil {
		return nil, invalid("%v", err)
	}
	return file, nil
}

func (s *Service) startFlow(ctx context.Context, d *admission.Draft) (api.Flow, error) {
	askWhereLed(d)
	lead, err := s.Admission.Admit(ctx, d)
	if err != nil {
		return api.Flow{}, explain(err)
	}
	if lead.Kind != task.KindFlow {
		return api.Flow{}, invalid("task %s has this key already, and is not a flow's; choose another key",
			lead.ID.Short())
	}
	return s.Flow(ctx, string(lead.ID))
}

func flowSpec(in api.RunFlow, parent task.ID, known secret.Set) admission.Spec {
	request := task.Request{Prompt: in.Source, Dir: in.Dir, Umask: in.Umask, PassEnv: in.PassEnv}
	submit := api.Submit{Common: in.Common, Request: request, Env: in.Env}
	return admission.Spec{Submit: submit, Parent: parent, Secrets: known}
}

// prepareFlow returns the draft of a flow's own task, which holds those of its steps.
// reused names the tasks that stand for steps.
func (s *Service) prepareFlow(
	ctx context.Context, spec admission.Spec, file *flowfile.File, reused map[string]task.ID,
) (*admission.Draft, error) {
	if spec.FlowID != "" {
		return nil, invalid("a flow cannot be a part of another flow; leave flowId out")
	}
	if spec.Env == nil {
		spec.Env = task.OSStrings(s.Environ())
	}
	spec.Kind = task.KindFlow
	d, err := s.Admission.Group(ctx, spec, file.Goal)
	if err != nil {
		return nil, err
	}
	checkedModels := map[string]bool{}
	for _, step := range file.Steps {
		planned := ledger.PlannedStep{
			Step: task.Step{ID: step.ID, Needs: step.Needs, When: step.When, TaskID: reused[step.ID]},
		}
		planned.Reused = planned.TaskID != ""
		if !planned.Reused {
			sd, err := s.prepareStep(ctx, step, spec.Child(step.ID))
			if err == nil && step.ACP == "" && !checkedModels[step.Model] {
				checkedModels[step.Model] = true
				err = s.Admission.CheckModelOffered(ctx, sd)
			}
			if err != nil {
				return nil, invalid("%v", file.Errorf(step, "", "%v", err))
			}
			sd.Needs = nil // The ledger finds them from the step.
			planned.TaskID, planned.Admission, d.Children = sd.Task.ID, &sd.Admission, append(d.Children, sd)
		}
		d.Steps = append(d.Steps, planned)
	}
	return d, nil
}

// askWhereLed lets a flow's steps ask for approvals where a person reads of the flow.
func askWhereLed(d *admission.Draft) {
	for _, step := range d.Children {
		o := d.Task.Origin
		if o != nil && o.Channel != task.ChannelWebhook {
			step.SendTo(o)
		}
	}
}

func (s *Service) prepareStep(ctx context.Context, step flowfile.Step, spec admission.Spec) (*admission.Draft, error) {
	spec.Kind = task.KindStep
	for _, name := range step.Needs {
		spec.Needs = append(spec.Needs, ledger.Need{Name: name})
	}
	spec.Agent, spec.AgentID, spec.Prompt = step.ACP, step.Agent, step.Prompt
	spec.Check, spec.Retries, spec.TimeoutMs = step.Check, step.Retry, step.Timeout.Milliseconds()
	spec.Model, spec.Effort, spec.ReadOnly = step.Model, step.Effort, step.ReadOnly
	if filepath.IsAbs(step.Dir) {
		spec.Dir = task.OSString(step.Dir)
	} else if step.Dir != "" {
		spec.Dir = task.OSString(filepath.Join(string(spec.Dir), step.Dir))
	}
	switch {
	case step.Run != "":
		// The line break makes even one word go through a shell.
		spec.Command = []task.OSString{task.OSString(step.Run + "\n")}
	case step.ACP != "":
		spec.Approve = task.ApprovalPolicy(step.Approve)
	case step.Prompt == "":
		return s.Admission.Question(ctx, spec, step.Approve, cmp.Or(step.Timeout.Duration, approvalPatience))
	}
	return s.Admission.Work(ctx, spec)
}

// FollowUpFlow runs a flow from a file again, and reuses the steps that succeeded.
func (s *Service) FollowUpFlow(ctx context.Context, lookup string, in api.RunFlow) (api.Flow, error) {
	if err := Authorize(ctx, ChangeFlows); err != nil {
		return api.Flow{}, err
	}
	old, err := s.Flow(ctx, lookup)
	switch {
	case err != nil:
		return old, err
	case old.ControllerID != task.FileController:
		return old, invalid("flow %s was not run from a file, so errand cannot run it again", old.ID.Short())
	case !old.Finished():
		return old, conflict("errand tasks flow show "+old.ID.Short(),
			"flow %s is still %s; only one that has ended can be resumed", old.ID.Short(), old.Status)
	case old.Status == task.FlowSucceeded && in.Source == "":
		return old, conflict("",
			"flow %s succeeded, so there is nothing to resume; errand tasks flow run starts it afresh", old.ID.Short())
	case old.Own == nil:
		return old, conflict("", "the record of flow %s has been pruned; run its file again", old.ID.Short())
	}
	spec, err := s.Admission.Repeat(ctx, callerOf(ctx), *old.Own,
		api.Rerun{Common: in.Common, Dir: in.Dir, Env: in.Env, ReplaceEnv: in.ReplaceEnv, PassEnv: in.PassEnv})
	if err != nil {
		return old, explain(err)
	}
	before, err := parseFlow(api.RunFlow{File: old.Goal, Source: spec.Prompt})
	if err != nil {
		return old, err
	}
	file := before
	if in.Source != "" {
		if file, err = parseFlow(in); err != nil {
			return old, err
		}
		spec.Prompt = in.Source
	}
	spec.Umask = cmp.Or(in.Umask, spec.Umask)
	d, err := s.prepareFlow(ctx, spec, file, reusable(old.Steps, before, file))
	if err != nil {
		return old, explain(err)
	}
	return s.startFlow(ctx, d)
}

// reusable returns the tasks of the steps that succeeded, are unchanged, and need only
// steps that are reused too.
func reusable(done []task.Step, before, now *flowfile.File) map[string]task.ID {
	reused := map[string]task.ID{}
	for _, step := range now.Steps {
		i := slices.IndexFunc(done, func(d task.Step) bool {
			return d.ID == step.ID && d.Task != nil && d.Task.Status == task.Succeeded
		})
		if i >= 0 && slices.ContainsFunc(before.Steps,
			func(b flowfile.Step) bool { return reflect.DeepEqual(b, step) }) &&
			!slices.ContainsFunc(step.Needs, func(id string) bool { return reused[id] == "" }) {
			reused[step.ID] = done[i].TaskID
		}
	}
	return reused
}
