package service

import (
	"cmp"
	"context"
	"fmt"
	"net/http"
	"path/filepath"
	"reflect"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/errand-run/errand/client/api"
	"github.com/errand-run/errand/internal/flow/flowfile"
	"github.com/errand-run/errand/internal/ledger"
	"github.com/errand-run/errand/internal/util/plain"
	"github.com/errand-run/errand/internal/util/proc"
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
	d, err := s.prepareFlow(ctx, in, file, nil, nil)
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

func (s *Service) startFlow(ctx context.Context, d *draft) (api.Flow, error) {
	d.askWhereLed()
	lead, err := s.admit(ctx, d)
	if err != nil {
		return api.Flow{}, explain(err)
	}
	if lead.Kind != task.KindFlow {
		return api.Flow{}, invalid("task %s has this key already, and is not a flow's; choose another key",
			lead.ID.Short())
	}
	return s.Flow(ctx, string(lead.ID))
}

// prepareFlow returns the draft of a flow's own task, which holds those of its steps.
// reused names the tasks that stand for steps.
func (s *Service) prepareFlow(
	ctx context.Context, in api.RunFlow, file *flowfile.File, reused map[string]task.ID, known secret.Set,
) (*draft, error) {
	env := task.Strings(in.Env)
	if in.Env == nil {
		env = s.Environ()
	}
	if in.FlowID != "" {
		return nil, invalid("a flow cannot be a part of another flow; leave flowId out")
	}
	if err := checkStrings("the environment", env); err != nil {
		return nil, err
	}
	// The flow's own task keeps the environment, for the steps of a resume.
	d, err := s.newDraft(ctx, in.Common, task.CLI, append([]string{}, env...), known...)
	if err != nil {
		return nil, err
	}
	// The file's text is kept as the request, to resume the flow from.
	d.setRequest(task.Request{Prompt: in.Source, Dir: in.Dir, Umask: in.Umask, PassEnv: in.PassEnv})
	d.Task.Runner, d.Task.Kind = task.RunnerLedger, task.KindFlow
	d.Task.Text = plain.Cut(plain.Line(d.secrets.Hide(file.Goal)), maxLabel)

	checkedModels := map[string]bool{}
	for _, step := range file.Steps {
		planned := ledger.PlannedStep{
			Step: task.Step{ID: step.ID, Needs: step.Needs, When: step.When, TaskID: reused[step.ID]},
		}
		planned.Reused = planned.TaskID != ""
		if !planned.Reused {
			sd, err := s.prepareStep(ctx, step, in, env, known)
			if err == nil && step.ACP == "" && !checkedModels[step.Model] {
				checkedModels[step.Model] = true
				err = s.checkModelOffered(ctx, sd)
			}
			if err != nil {
				return nil, invalid("%v", file.Errorf(step, "", "%v", err))
			}
			sd.Task.Kind, sd.Task.Notify = task.KindStep, task.Silent
			s.offerResults(sd, step.Needs)
			planned.TaskID, planned.Admission, d.steps = sd.Task.ID, &sd.Admission, append(d.steps, sd)
		}
		d.Steps = append(d.Steps, planned)
	}
	return d, nil
}

// askWhereLed lets a flow's steps ask for approvals where a person reads of the flow.
func (d *draft) askWhereLed() {
	for _, step := range d.steps {
		o := d.Task.Origin
		if o != nil && o.Channel != task.ChannelWebhook {
			step.sendTo(o)
		}
	}
}

func (s *Service) prepareStep(
	ctx context.Context, step flowfile.Step, in api.RunFlow, env []string, known secret.Set,
) (*draft, error) {
	common := api.Common{Label: step.ID, On: in.On}
	r := task.Request{
		Agent: step.ACP, AgentID: step.Agent, Prompt: step.Prompt, Dir: in.Dir, Umask: in.Umask, PassEnv: in.PassEnv,
		Check: step.Check, Retries: step.Retry, TimeoutMs: step.Timeout.Milliseconds(),
		Model: step.Model, Effort: step.Effort, ReadOnly: step.ReadOnly,
	}
	if filepath.IsAbs(step.Dir) {
		r.Dir = task.OSString(step.Dir)
	} else if step.Dir != "" {
		r.Dir = task.OSString(filepath.Join(string(in.Dir), step.Dir))
	}
	switch {
	case step.Run != "":
		// The line break makes even one word go through a shell.
		r.Command = []task.OSString{task.OSString(step.Run + "\n")}
	case step.ACP != "":
		r.Approve = task.ApprovalPolicy(step.Approve)
	case step.Prompt == "":
		return s.prepareQuestion(ctx, common, step.Approve, cmp.Or(step.Timeout.Duration, approvalPatience),
			append(secret.InEnv(env), known...))
	}
	return s.prepare(ctx, api.Submit{Common: common, Request: r, Env: wholeEnv(env)}, known)
}

// prepareQuestion returns the draft of a task whose only work is to be approved.
func (s *Service) prepareQuestion(
	ctx context.Context, c api.Common, question string, patience time.Duration, known secret.Set,
) (*draft, error) {
	d, err := s.newDraft(ctx, c, task.CLI, nil, known...)
	if err = cmp.Or(err, checkSizes(sized{"what a person is to approve", len(question), maxText})); err != nil {
		return nil, err
	}
	d.setRequest(task.Request{Prompt: plain.Text(question), TimeoutMs: patience.Milliseconds()})
	d.Task.Runner = task.RunnerLedger
	return d, nil
}

// offerResults tells a process where the results of the tasks that it needs will be.
func (s *Service) offerResults(d *draft, names []string) {
	if d.Task.Runner != task.RunnerProcess {
		return
	}
	// Work that a step starts has the step's variables.
	d.env = slices.DeleteFunc(slices.Clone(d.env), func(entry string) bool {
		return strings.HasPrefix(entry, flowfile.ResultPrefix)
	})
	for _, name := range names {
		d.env = proc.Setenv(d.env, flowfile.ResultVariable(name), s.Files.ResultFile(d.Task.ID, name))
	}
}

// runAfter makes a draft wait for the tasks that lookups name.
func (s *Service) runAfter(ctx context.Context, d *draft, lookups []string) error {
	if len(lookups) > maxAfter {
		return invalid("a task can follow at most %d others; use a flow file for more", maxAfter)
	}
	var names []string
	for i, lookup := range lookups {
		t, err := s.Task(ctx, lookup)
		if err != nil {
			return err
		}
		if !t.Status.Known() {
			return invalid("task %s is damaged, and will never end", t.ID.Short())
		}
		names = append(names, strconv.Itoa(i+1))
		d.Needs = append(d.Needs, ledger.Need{Name: names[i], ID: t.ID})
		d.Notes.After = append(d.Notes.After, t.ID)
	}
	if names != nil {
		s.offerResults(d, names)
	}
	return nil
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
	own, err := s.originalOf(ctx, *old.Own)
	if err != nil {
		return old, err
	}
	d, err := s.prepareResume(ctx, old, own, in)
	if err != nil {
		return old, explain(err)
	}
	return s.startFlow(ctx, d)
}

// prepareResume returns the draft of a flow that follows up on old, whose own task is own.
func (s *Service) prepareResume(ctx context.Context, old api.Flow, own original, in api.RunFlow) (*draft, error) {
	request := own.private.Request
	before, err := parseFlow(api.RunFlow{File: old.Goal, Source: request.Prompt})
	if err != nil {
		return nil, err
	}
	next, file := in, before
	if in.Source == "" {
		next.Source = request.Prompt
	} else if file, err = parseFlow(in); err != nil {
		return nil, err
	}
	next.Dir = cmp.Or(in.Dir, request.Dir)
	next.Umask = cmp.Or(in.Umask, request.Umask)
	next.PassEnv = union(in.PassEnv, request.PassEnv)
	change := envChange{entries: in.Env, named: in.PassEnv, replace: in.ReplaceEnv}
	if next.Env, err = s.repeatEnv(ctx, own, change); err != nil {
		return nil, err
	}
	if next.Common, err = s.repeatCommon(ctx, own, in.Common); err != nil {
		return nil, err
	}
	d, err := s.prepareFlow(ctx, next, file, reusable(old.Steps, before, file), task.Strings(own.private.Secrets))
	if err != nil {
		return nil, err
	}
	s.noteRepeats(d, own, change)
	return d, s.repeatDelivery(ctx, d, own, in.Common)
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

func conflict(hint, format string, args ...any) error {
	return &api.Error{
		Status:  http.StatusConflict,
		Code:    api.CodeConflict,
		Message: fmt.Sprintf(format, args...),
		Hint:    hint,
	}
}
