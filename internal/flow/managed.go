package flow

import (
	"cmp"
	"context"
	"errors"

	"github.com/errand-run/errand/client/api"
	"github.com/errand-run/errand/internal/admission/input"
	"github.com/errand-run/errand/internal/ledger"
	"github.com/errand-run/errand/internal/util/plain"
	"github.com/errand-run/errand/task"
)

// Create starts a managed flow. If a flow has its id already, it returns that one.
func (fs Flows) Create(ctx context.Context, in api.CreateFlow) (api.Flow, error) {
	id, err := input.IDOrNew("flowId", in.FlowID)
	err = cmp.Or(err,
		input.CheckSize("the goal", len(in.Goal), input.MaxText),
		input.CheckSize("the step", len(in.CurrentStep), input.MaxLabel),
		input.CheckSize("controllerId", len(in.ControllerID), input.MaxName),
		input.CheckSize("the requester", len(in.Requester), input.MaxName),
		input.CheckSize("the state", len(in.State), input.MaxResult))
	if err != nil {
		return api.Flow{}, err
	}
	f := task.Flow{
		ID: id, Mode: task.Managed, Status: task.FlowRunning, Notify: task.Silent, State: in.State,
		OwnerKey:     cmp.Or(plain.Line(in.Requester), api.DefaultOwner),
		Goal:         fs.Admission.Line(in.Goal),
		ControllerID: fs.Admission.Line(in.ControllerID),
		CurrentStep:  fs.Admission.Line(in.CurrentStep),
	}
	switch {
	case f.Goal == "" || f.ControllerID == "":
		return api.Flow{}, input.Invalid(
			"a flow needs a goal, and a controllerId that names the program which drives it")
	case isFromFile(f):
		return api.Flow{}, input.Invalid("the controllerId %s is errand's own; choose another", f.ControllerID)
	}
	err = fs.Ledger.Write(ctx, func(ctx context.Context, tx *ledger.Tx) error {
		if _, err := Get(ctx, tx.Reader, id); !errors.Is(err, ledger.ErrNotFound) {
			return err
		}
		f.CreatedAt, f.UpdatedAt = tx.Now, tx.Now
		return insert(ctx, tx, f)
	})
	if err != nil {
		return api.Flow{}, err
	}
	return fs.Show(ctx, string(id))
}

// Link makes an existing task a part of a managed flow. A flow that mirrored the task is deleted.
func (fs Flows) Link(ctx context.Context, lookup string, in api.LinkTask) (api.Flow, error) {
	found, err := fs.Admission.FindTask(ctx, string(in.TaskID))
	if err != nil {
		return api.Flow{}, err
	}
	return fs.control(ctx, lookup, in.FlowStep, func(ctx context.Context, tx *ledger.Tx, f *task.Flow) error {
		t, err := tx.Load(ctx, found.ID)
		if err != nil {
			return err
		}
		if err := checkAccepts(*f, t.Task); err != nil || t.ParentFlowID == f.ID {
			return err
		}
		earlier, hadFlow, err := flowOf(ctx, tx, t.Task)
		switch {
		case err != nil:
			return err
		case !hadFlow:
		case earlier.Mode != task.Mirrored:
			return ledger.Conflict("task %s already belongs to flow %s", t.ID.Short(), earlier.ID.Short())
		default:
			if err := remove(ctx, tx, earlier.ID); err != nil {
				return err
			}
		}
		t.ParentFlowID = f.ID
		return tx.Save(ctx, t)
	})
}

// Wait pauses a managed flow until its controller resumes it. With a blocked task or summary the flow is
// blocked, and otherwise it is waiting.
func (fs Flows) Wait(ctx context.Context, lookup string, in api.WaitFlow) (api.Flow, error) {
	err := cmp.Or(
		input.CheckSize("waitJson", len(in.Wait), input.MaxResult),
		input.CheckSize("blockedSummary", len(in.BlockedSummary), input.MaxLabel))
	var blocker task.Task
	if err == nil && in.BlockedTaskID != "" {
		blocker, err = fs.Admission.FindTask(ctx, string(in.BlockedTaskID))
	}
	if err != nil {
		return api.Flow{}, err
	}
	summary := fs.Admission.Line(in.BlockedSummary)
	return fs.control(ctx, lookup, in.FlowStep, func(ctx context.Context, tx *ledger.Tx, f *task.Flow) error {
		f.Status, f.Wait = task.FlowWaiting, in.Wait
		f.BlockedTaskID, f.BlockedSummary = blocker.ID, summary
		if blocker.ID != "" || summary != "" {
			f.Status = task.FlowBlocked
		}
		if blocker.ID == "" {
			return nil
		}
		t, err := tx.Task(ctx, blocker.ID)
		if err == nil && t.ParentFlowID != f.ID {
			return ledger.Conflict("task %s is not a part of flow %s; link it first", t.ID.Short(), f.ID.Short())
		}
		return err
	})
}

// Resume makes a managed flow that is waiting or blocked run again.
func (fs Flows) Resume(ctx context.Context, lookup string, in api.FlowStep) (api.Flow, error) {
	return fs.control(ctx, lookup, in, func(_ context.Context, _ *ledger.Tx, f *task.Flow) error {
		setStatus(f, task.FlowRunning)
		return nil
	})
}

// Finish ends a managed flow as succeeded or failed.
func (fs Flows) Finish(ctx context.Context, lookup string, in api.FinishFlow) (api.Flow, error) {
	asked := cmp.Or(in.Status, task.FlowSucceeded)
	status, err := input.Choose("the status", asked, task.FlowSucceeded, task.FlowFailed)
	if err != nil {
		return api.Flow{}, err
	}
	return fs.control(ctx, lookup, in.FlowStep, func(_ context.Context, tx *ledger.Tx, f *task.Flow) error {
		markEnded(f, status, tx.Now)
		return nil
	})
}

// control makes a controller's change of a managed flow, if the controller has seen its latest revision.
func (fs Flows) control(
	ctx context.Context, lookup string, in api.FlowStep, apply func(context.Context, *ledger.Tx, *task.Flow) error,
) (api.Flow, error) {
	err := cmp.Or(
		input.CheckSize("the step", len(in.CurrentStep), input.MaxLabel),
		input.CheckSize("the state", len(in.State), input.MaxResult))
	if err != nil {
		return api.Flow{}, err
	}
	currentStep := fs.Admission.Line(in.CurrentStep)
	return fs.change(ctx, lookup, func(ctx context.Context, tx *ledger.Tx, f task.Flow) error {
		err := checkOpen(f)
		switch {
		case err != nil:
			return err
		case isFromFile(f):
			return ledger.Conflict("flow %s runs from a file, and only its steps move it", f.ID.Short())
		case f.Revision != in.Revision:
			return ledger.Conflict("flow %s is at revision %d, not %d; read it again",
				f.ID.Short(), f.Revision, in.Revision)
		}
		next := f
		markUpdated(&next, tx.Now)
		next.CurrentStep = cmp.Or(currentStep, f.CurrentStep)
		if len(in.State) > 0 {
			next.State = in.State
		}
		if err := apply(ctx, tx, &next); err != nil {
			return err
		}
		return save(ctx, tx, f, next)
	})
}

// checkOpen refuses a flow that takes neither changes nor tasks.
func checkOpen(f task.Flow) error {
	err := checkUnfinished(f)
	switch {
	case err != nil:
		return err
	case f.Mode != task.Managed:
		return ledger.Conflict("flow %s mirrors one task, and only that task moves it", f.ID.Short())
	case f.CancelRequestedAt != 0:
		return ledger.Conflict("flow %s is being cancelled", f.ID.Short())
	}
	return nil
}

// checkAccepts refuses a task that may not join a flow.
func checkAccepts(f task.Flow, t task.Task) error {
	err := checkOpen(f)
	// Work that runs elsewhere chooses its own kind, so the kind alone does not make it a step.
	isStep := t.IsStep() && !t.IsRemote()
	switch {
	case err != nil:
		return err
	case isFromFile(f) && !isStep:
		return ledger.Conflict("flow %s runs from a file, and takes no task but its steps", f.ID.Short())
	case f.OwnerKey != t.OwnerKey:
		return ledger.Conflict("flow %s belongs to %q and the task to %q; they need the same owner",
			f.ID.Short(), f.OwnerKey, t.OwnerKey)
	}
	return nil
}
