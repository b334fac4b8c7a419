package flow

import (
	"cmp"
	"context"
	"maps"
	"path/filepath"
	"reflect"
	"slices"
	"time"

	"github.com/errand-run/errand/client/api"
	"github.com/errand-run/errand/internal/admission"
	"github.com/errand-run/errand/internal/admission/input"
	"github.com/errand-run/errand/internal/flow/flowfile"
	"github.com/errand-run/errand/internal/flow/flowfile/variable"
	"github.com/errand-run/errand/internal/ledger"
	"github.com/errand-run/errand/internal/util/plain"
	"github.com/errand-run/errand/internal/util/secret"
	"github.com/errand-run/errand/task"
)

// This file turns a flow file into tasks: one for each step, and the flow's own, which has the flow's id,
// keeps the file's text as its prompt, and reports for the whole.
//
// To add a key to a step, add a field to flowfile.StepSpec, check it in flowfile/check.go, and put it
// in the step's request in draftStep.

// defaultApprovalTimeout is how long an approval step waits for its answer.
const defaultApprovalTimeout = 30 * 24 * time.Hour

// Run runs a flow file. parent is the task that asks, if one does.
func (fs Flows) Run(ctx context.Context, parent task.ID, in api.RunFlow) (api.Flow, error) {
	spec := admission.Spec{Parent: parent}
	spec.Common, spec.Env = in.Common, in.Env
	spec.Request = task.Request{Dir: in.Dir, Umask: in.Umask, PassEnv: in.PassEnv, Confinement: in.Confinement}
	spec.Params = in.Params
	d, err := fs.Draft(ctx, spec, in.File, in.Source)
	if err != nil {
		return api.Flow{}, err
	}
	return fs.admit(ctx, d)
}

// Draft returns the draft of a flow's own task, with those of its steps as its children. Storing the
// draft stores the flow, and launching its task starts the steps. fileName is for errors.
func (fs Flows) Draft(ctx context.Context, spec admission.Spec, fileName, source string) (*admission.Draft, error) {
	file, err := parse(fileName, source)
	if err != nil {
		return nil, err
	}
	spec.Prompt, spec.WorktreeOptions = source, file.Options()
	return fs.draft(ctx, spec, file, nil)
}

// RunAgain runs a flow from a file again, as a new flow that reuses the steps which succeeded.
func (fs Flows) RunAgain(ctx context.Context, parent task.ID, lookup string, in api.RunFlow) (api.Flow, error) {
	old, err := fs.Show(ctx, lookup)
	if err != nil {
		return old, err
	}
	if err := checkCanRunAgain(old, in); err != nil {
		return old, err
	}
	changes := api.Rerun{Common: in.Common, Dir: in.Dir, Env: in.Env, ReplaceEnv: in.ReplaceEnv, PassEnv: in.PassEnv}
	spec, err := fs.Admission.Repeat(ctx, parent, *old.Own, changes)
	if err != nil {
		return old, err
	}
	spec.RerunOf = old.Own.ID
	spec.Umask = cmp.Or(in.Umask, spec.Umask)
	spec.Confinement = admission.InheritConfinement(in.Confinement, spec.Confinement)
	oldFile, err := parse(old.Goal, spec.Prompt)
	file := oldFile
	if err == nil && in.Source != "" {
		spec.Prompt = in.Source
		file, err = parse(in.File, in.Source)
	}
	if err != nil {
		return old, err
	}
	spec.WorktreeOptions = file.Options()
	spec.ContinueIn(*old.Own) // The steps that are reused left their changes there.
	oldParams := spec.Params
	spec.Params = file.KeptParams(oldParams, in.Params)
	var reused map[string]task.ID
	// Any step may have read a parameter, in a script or in a program that it ran.
	if sameParams(oldFile, oldParams, file, spec.Params) {
		reused = reusable(old.Steps, oldFile, file)
	}
	d, err := fs.draft(ctx, spec, file, reused)
	if err != nil {
		return old, err
	}
	// This waits for the transaction, so that of two requests at once one is refused, and a request
	// that is only repeated finds its flow first.
	d.Precondition = func(ctx context.Context, tx *ledger.Tx) error {
		return checkNotResumed(ctx, tx.Reader, old.Own.ID)
	}
	return fs.admit(ctx, d)
}

// checkNotResumed refuses a flow that has a follow-up. A second one would not know what the first has
// done, and would do it again.
func checkNotResumed(ctx context.Context, r ledger.Reader, id task.ID) error {
	own, err := r.Task(ctx, id)
	if err != nil || own.RerunAs == "" {
		return err
	}
	latest, err := r.LatestRerun(ctx, own)
	if err != nil {
		return err
	}
	const resumed = "flow %s was already resumed as flow %s, "
	old, next := id.Short(), latest.ID.Short()
	switch {
	case latest.RerunAs != "":
		return input.Conflict("", resumed+"which has been deleted; run the file again to repeat every step",
			old, latest.RerunAs.Short())
	case !latest.LeadsFlow():
		return input.Conflict("errand tasks show "+next,
			"the task that started flow %s was rerun as task %s; resume the flow which that one starts, "+
				"or run the file again", old, next)
	case latest.Status.Active():
		return input.Conflict("errand tasks wait "+next,
			resumed+"which has not ended; resume that one if it fails, or run the file again", old, next)
	case latest.Status == task.Succeeded:
		return input.Conflict("errand tasks flow show "+next,
			resumed+"which succeeded; run the file again to repeat every step", old, next)
	}
	return input.Conflict("errand tasks flow resume "+next,
		resumed+"which did not succeed; resume that one, or run the file again", old, next)
}

func sameParams(oldFile *flowfile.File, oldGiven map[string]string, file *flowfile.File, given map[string]string) bool {
	was, oldErr := oldFile.AllParams(oldGiven)
	now, err := file.AllParams(given)
	return oldErr == nil && err == nil && maps.Equal(was, now)
}

func checkCanRunAgain(old api.Flow, in api.RunFlow) error {
	id := old.ID.Short()
	switch {
	case !isFromFile(old.Flow):
		return input.Invalid("flow %s was not run from a file, so errand cannot run it again", id)
	case !old.Finished():
		return input.Conflict("errand tasks flow show "+id,
			"flow %s is still %s; only one that has ended can be resumed", id, old.Status)
	case old.Status == task.FlowSucceeded && in.Source == "" && len(in.Params) == 0:
		return input.Conflict("",
			"flow %s succeeded, so there is nothing to resume; errand tasks flow run starts it afresh", id)
	case old.Own == nil:
		return input.Conflict("", "the record of flow %s has been pruned; run its file again", id)
	}
	return nil
}

// reusable returns, by step id, the tasks of the steps that succeeded, are unchanged in the file, and
// need only steps that are reused too.
func reusable(oldSteps []task.Step, oldFile, file *flowfile.File) map[string]task.ID {
	succeeded := map[string]task.ID{}
	for _, step := range oldSteps {
		if step.Task != nil && step.Task.Status == task.Succeeded {
			succeeded[step.ID] = step.TaskID
		}
	}
	reused := map[string]task.ID{}
	runsAgain := func(id string) bool { return reused[id] == "" }
	for _, step := range file.Steps {
		isSame := func(old flowfile.StepSpec) bool { return old.ID == step.ID && reflect.DeepEqual(old, step) }
		if slices.ContainsFunc(oldFile.Steps, isSame) && !slices.ContainsFunc(step.Needs, runsAgain) {
			reused[step.ID] = succeeded[step.ID]
		}
	}
	return reused
}

func parse(fileName, source string) (*flowfile.File, error) {
	file, err := flowfile.Parse(plain.Cut(cmp.Or(fileName, "flow"), input.MaxLabel), source)
	if err != nil {
		return nil, input.Invalid("%v", err)
	}
	return file, nil
}

func (fs Flows) admit(ctx context.Context, d *admission.Draft) (api.Flow, error) {
	own, err := fs.Admission.Admit(ctx, d)
	if err != nil {
		return api.Flow{}, err
	}
	if own.Kind != task.KindFlow {
		return api.Flow{}, input.Invalid("task %s has this key already, and is not a flow's; choose another key",
			own.ID.Short())
	}
	return fs.Show(ctx, string(own.ID))
}

// draft is Draft for a parsed file. reused has, by step id, the earlier tasks that stand for steps.
func (fs Flows) draft(
	ctx context.Context, spec admission.Spec, file *flowfile.File, reused map[string]task.ID,
) (*admission.Draft, error) {
	if spec.FlowID != "" {
		return nil, input.Invalid("a flow cannot be a part of another flow; leave flowId out")
	}
	if spec.Env == nil {
		spec.Env = task.OSStrings(fs.Admission.Environ())
	}
	params, err := file.AllParams(spec.Params)
	if err != nil {
		return nil, input.Invalid("%v", err)
	}
	spec.Secrets = slices.Concat(spec.Secrets, secret.InEnv(append(file.Variables(), variable.Entries(params)...)),
		secret.InEnv(task.Strings(spec.Env))) // A step's own variable may replace one of the environment.
	spec.Kind = cmp.Or(spec.Kind, task.KindFlow)
	own, err := fs.Admission.Group(ctx, spec, file.Goal)
	if err != nil {
		return nil, err
	}
	if own.Task.Worktree != nil {
		spec.ContinueIn(own.Task)
		spec.Shared, spec.On = own.Task.Worktree, own.Task.On
	}

	var steps []task.Step
	taskOf := map[string]task.ID{}
	checkedModels := map[string]bool{}
	for _, step := range file.Steps {
		taskOf[step.ID] = reused[step.ID]
		isReused := reused[step.ID] != ""
		if !isReused {
			d, err := fs.draftStep(ctx, spec, step, params, taskOf)
			if err == nil && step.ACP == "" && !checkedModels[step.Model] {
				checkedModels[step.Model] = true
				err = fs.Admission.CheckModelOffered(ctx, d)
			}
			if err != nil {
				return nil, input.Invalid("%v", file.Errorf(step, "", "%v", err))
			}
			own.Children = append(own.Children, d)
			taskOf[step.ID] = d.Task.ID
		}
		steps = append(steps, task.Step{
			ID: step.ID, Needs: step.Needs, When: step.When, TaskID: taskOf[step.ID], Reused: isReused,
			Item: own.Hide(step.Item), EnvNames: variable.Names(step.Env),
		})
	}
	own.CreateChildren = func(ctx context.Context, tx *ledger.Tx, t *ledger.TxTask) error {
		return create(ctx, tx, t.Task, own.HideVariables(params), steps, own.Children)
	}
	return own, nil
}

// draftStep turns a step's keys into a request. taskOf has the tasks of the steps before it.
func (fs Flows) draftStep(
	ctx context.Context, flow admission.Spec, step flowfile.StepSpec,
	params map[string]string, taskOf map[string]task.ID,
) (*admission.Draft, error) {
	spec := flow.Child(step.ID)
	spec.Kind = task.KindStep
	for _, id := range step.Needs {
		spec.Needs = append(spec.Needs, ledger.Need{Name: id, ID: taskOf[id]})
	}
	if step.Run == "" && step.Prompt == "" {
		return fs.Admission.Question(ctx, spec, step.Approve, cmp.Or(step.Timeout.Duration, defaultApprovalTimeout))
	}

	setVariables(&spec, step, params)
	spec.Agent = step.ACP
	spec.AgentID = step.Agent
	spec.Prompt = step.Prompt
	spec.Approve = task.ApprovalPolicy(step.Approve)
	spec.Model = step.Model
	spec.Effort = step.Effort
	spec.ReadOnly = step.ReadOnly
	spec.Confinement = admission.InheritConfinement(confinementOf(step, string(flow.Dir)), flow.Confinement)
	if flow.IsSandboxed() && !spec.IsSandboxed() {
		return nil, input.Invalid("the step %s turns off the sandbox that the whole flow was given; remove one",
			step.ID)
	}
	spec.Queue = cmp.Or(step.Queue, spec.Queue)
	spec.WorktreeOptions = step.Options()
	spec.Check = step.Check
	spec.Retries = step.Retry
	spec.TimeoutMs = step.Timeout.Milliseconds()
	if step.Run != "" {
		// The line break makes even one word go through a shell.
		spec.Command = []task.OSString{task.OSString(step.Run + "\n")}
	}
	if filepath.IsAbs(step.Dir) {
		spec.Dir = task.OSString(step.Dir)
	} else if step.Dir != "" {
		spec.Dir = task.OSString(filepath.Join(string(flow.Dir), step.Dir))
	}
	return fs.Admission.Work(ctx, spec)
}

// confinementOf returns a step's own sandbox. Its paths are relative to the flow's directory.
func confinementOf(step flowfile.StepSpec, dir string) task.Confinement {
	absolute := func(paths []string) (all []string) {
		for _, path := range paths {
			if !filepath.IsAbs(path) {
				path = filepath.Join(dir, path)
			}
			all = append(all, path)
		}
		return all
	}
	return task.Confinement{
		Sandbox:      step.Sandbox,
		SandboxRead:  absolute(step.SandboxRead),
		SandboxWrite: absolute(step.SandboxWrite),
		AllowHosts:   step.AllowHosts,
	}
}
