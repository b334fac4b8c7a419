package flow

import (
	"context"
	"slices"
	"strings"
	"time"

	"github.com/errand-run/errand/internal/admission"
	"github.com/errand-run/errand/internal/describe"
	"github.com/errand-run/errand/internal/ledger"
	"github.com/errand-run/errand/internal/util/plain"
	"github.com/errand-run/errand/task"
)

// This file moves a flow from a file through its steps. No process drives it: all steps are stored at
// once as paused tasks, and the transaction that ends one launches or skips those that need it. The
// flow's own task needs them all, and so ends with the last.

// refreshEvery is how often a flow whose steps only make progress is noted as updated.
const refreshEvery = time.Minute

// create stores the flow of a new own task, with its steps. drafts are the tasks of those steps that are
// not reused. They stay paused until start. params has its secrets masked.
func create(
	ctx context.Context, tx *ledger.Tx, own task.Task, params map[string]string,
	steps []task.Step, drafts []*admission.Draft,
) error {
	f := task.Flow{
		ID: task.FlowID(own.ID), Mode: task.Managed, ControllerID: task.FileController, Status: task.FlowQueued,
		Goal: own.Text, OwnerKey: own.OwnerKey, Origin: own.Origin, Notify: own.Notify,
		Params: params, CreatedAt: tx.Now, UpdatedAt: tx.Now,
	}
	if err := insert(ctx, tx, f); err != nil {
		return err
	}
	var needs []ledger.Need
	for position, step := range steps {
		needs = append(needs, ledger.Need{Name: step.ID, ID: step.TaskID})
		if err := insertStep(ctx, tx, f.ID, position, step); err != nil {
			return err
		}
		if step.Reused {
			continue
		}
		if err := createStepTask(ctx, tx, own, step, drafts[0]); err != nil {
			return err
		}
		drafts = drafts[1:]
	}
	return tx.AddNeeds(ctx, own.ID, needs)
}

func createStepTask(ctx context.Context, tx *ledger.Tx, own task.Task, step task.Step, d *admission.Draft) error {
	d.Task.ParentTaskID, d.Task.ParentFlowID = own.ID, task.FlowID(own.ID)
	d.Task.OwnerKey, d.Task.Lane = own.OwnerKey, own.Lane
	if own.Origin != nil && own.Origin.Channel != task.ChannelWebhook {
		d.SendTo(own.Origin) // A step asks for approvals where a person reads of the flow.
	}
	t, err := tx.Create(ctx, d.Admission)
	if err != nil {
		return err
	}
	return tx.Pause(ctx, t, describe.Steps(step.Needs), 0)
}

// start starts a flow's own task, and the steps that need only reused steps, or none.
func start(ctx context.Context, tx *ledger.Tx, own *ledger.TxTask) error {
	if err := tx.Start(ctx, own); err != nil {
		return err
	}
	if err := tx.Pause(ctx, own, "the steps of flow "+own.ID.Short(), 0); err != nil {
		return err
	}
	f, err := Get(ctx, tx.Reader, task.FlowID(own.ID))
	if err != nil {
		return err
	}
	running := f
	running.Status = task.FlowRunning
	if err := save(ctx, tx, f, running); err != nil {
		return err
	}
	steps, err := stepsOf(ctx, tx.Reader, f.ID)
	if err != nil {
		return err
	}
	reused := map[string]bool{}
	for _, step := range steps {
		reused[step.ID] = step.Reused
		if step.Reused || slices.ContainsFunc(step.Needs, func(id string) bool { return !reused[id] }) {
			continue
		}
		t, err := tx.Load(ctx, step.TaskID)
		if err == nil && t.WaitsForNeeds() {
			err = reviewStep(ctx, tx, t)
		}
		if err != nil {
			return err
		}
	}
	return endIfDone(ctx, tx, own) // Every step may have been reused.
}

// reviewStep launches or skips a step once all that it needs have ended. It does not skip the step at
// the first failure, or a clean-up that needs it would run while the other steps still do.
func reviewStep(ctx context.Context, tx *ledger.Tx, t *ledger.TxTask) error {
	needs, err := tx.Needs(ctx, t.ID)
	if err != nil {
		return err
	}
	active := slices.DeleteFunc(slices.Clone(needs), func(n task.Need) bool { return n.Task.Status.Terminal() })
	if len(active) > 0 {
		t.SetWait(task.Wait{For: describe.Needs(active)})
		return tx.Save(ctx, t)
	}
	step, err := stepOf(ctx, tx.Reader, t.ID)
	if err != nil {
		return err
	}
	f, err := Get(ctx, tx.Reader, t.ParentFlowID)
	if err != nil {
		return err
	}
	switch {
	case f.CancelRequestedAt != 0 && (step.When != task.WhenFinally || f.Status == task.FlowQueued):
		return nil // The flow's cancel is about to reach this step.
	case step.When == task.WhenFinally:
		stopping, err := activeBefore(ctx, tx.Reader, f.ID, step.ID)
		if err != nil {
			return err
		}
		if len(stopping) > 0 {
			t.SetWait(task.Wait{For: describe.Steps(stopping)})
			return tx.Save(ctx, t)
		}
	}
	cause, reason, err := whySkip(ctx, tx.Reader, step, needs)
	if err != nil {
		return err
	}
	if cause == notSkipped {
		return launchStep(ctx, tx, t, step, needs)
	}
	if err := markSkipped(ctx, tx, t.ID, cause); err != nil {
		return err
	}
	return tx.Skip(ctx, t, reason)
}

// launchStep launches a step with the outputs of those before it, or fails it if they cannot be given.
func launchStep(ctx context.Context, tx *ledger.Tx, t *ledger.TxTask, step stepRow, needs []task.Need) error {
	refusal, err := setInputs(ctx, tx, t, step)
	switch {
	case err != nil:
		return err
	case refusal != "":
		return tx.Finish(ctx, t, task.Ending{Status: task.Failed, Error: refusal})
	}
	return tx.Launch(ctx, t, needs)
}

// whySkip applies the key "when" to a step whose needs have all ended.
func whySkip(ctx context.Context, r ledger.Reader, step stepRow, needs []task.Need) (skipCause, string, error) {
	cause, reason := notSkipped, ""
	for _, need := range needs {
		if need.Task.Status == task.Succeeded {
			continue
		}
		needed, err := stepOf(ctx, r, need.Task.ID)
		if err != nil {
			return notSkipped, "", err
		}
		cause, reason = notCalledFor, describe.Unmet(need)
		if needed.skipped != notCalledFor {
			cause = afterFailure
			break
		}
	}
	switch {
	case step.When == task.WhenSuccess:
		return cause, reason, nil
	case step.When == task.WhenFailure && cause != afterFailure:
		return notCalledFor, "it is for a failure, and none of the steps that it needs failed", nil
	}
	return notSkipped, "", nil
}

// updateCurrentSteps has a flow name the steps that are under way. It is waiting if all of them wait for
// an approval, and running otherwise.
func updateCurrentSteps(ctx context.Context, tx *ledger.Tx, f task.Flow) error {
	if f.Status == task.FlowQueued {
		return nil
	}
	steps, err := currentSteps(ctx, tx.Reader, f.ID)
	if len(steps) == 0 {
		return err // It is between two steps, or about to end.
	}
	next := f
	next.Status = task.FlowWaiting
	var ids []string
	for _, step := range steps {
		ids = append(ids, step.id)
		if step.approvalID == "" {
			next.Status = task.FlowRunning
		}
	}
	next.CurrentStep = plain.Cut(strings.Join(ids, ", "), 200)
	if next.Status == f.Status && next.CurrentStep == f.CurrentStep && tx.Now.Sub(f.UpdatedAt) < refreshEvery {
		return nil
	}
	markUpdated(&next, tx.Now)
	return save(ctx, tx, f, next)
}

// endIfDone ends a flow and its own task, once no step is active.
func endIfDone(ctx context.Context, tx *ledger.Tx, own *ledger.TxTask) error {
	id := task.FlowID(own.ID)
	active, err := hasActiveStep(ctx, tx.Reader, id)
	if err != nil || active || !own.Status.Active() {
		return err
	}
	f, err := Get(ctx, tx.Reader, id)
	if err != nil {
		return err
	}
	steps, err := stepsWithTasks(ctx, tx.Reader, id, nil)
	if err != nil {
		return err
	}
	end := task.Ending{Status: task.Succeeded, Summary: describe.StepCounts(steps), Error: describe.StepFailures(steps)}
	switch {
	case own.CancelRequestedAt != 0:
		end.Status = task.Cancelled
		if end.Error, err = tx.CancelReason(ctx, own.ID); err != nil {
			return err
		}
	case f.CancelRequestedAt != 0:
		end.Status, end.Error = task.Cancelled, cancelReason(id)
	case end.Error != "":
		end.Status = task.Failed
	}
	if end.Status == task.Cancelled && f.Status != task.FlowQueued {
		end.Error = withFailedCleanups(end.Error, steps)
	}
	ended := f
	ended.CurrentStep = ""
	markEnded(&ended, task.FlowStatus(end.Status), tx.Now)
	if err := save(ctx, tx, f, ended); err != nil {
		return err
	}
	if err := tx.Finish(ctx, own, end); err != nil {
		return err
	}
	return keepSteps(ctx, tx, steps, own.CleanupAfter)
}

// keepSteps keeps the steps' tasks for as long as the flow's own, however long ago they ended, so that
// the flow can be resumed.
func keepSteps(ctx context.Context, tx *ledger.Tx, steps []task.Step, until task.Time) error {
	for _, step := range steps {
		if step.Task == nil || step.Task.CleanupAfter >= until {
			continue
		}
		t, err := tx.Load(ctx, step.TaskID)
		if err != nil {
			return err
		}
		t.CleanupAfter = until
		if err := tx.Save(ctx, t); err != nil {
			return err
		}
	}
	return nil
}
