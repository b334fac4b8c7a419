// Package flow keeps flows: goals that one or more tasks work towards. There are three kinds.
//
//   - A flow from a file is a graph of steps, which errand runs (file.go, steps.go and package flowfile).
//   - A managed flow is driven by another program, its controller, through the API (managed.go).
//   - A mirrored flow is made for each agent's task that has no other, and follows it (mirrored.go).
//
// The package owns the tables flow_runs and flow_steps. A flow moves in the transaction that changes
// one of its tasks, through the hooks in hooks.go.
package flow

import (
	"cmp"
	"context"
	"slices"

	"github.com/errand-run/errand/client/api"
	"github.com/errand-run/errand/internal/admission"
	"github.com/errand-run/errand/internal/admission/input"
	"github.com/errand-run/errand/internal/ledger"
	"github.com/errand-run/errand/task"
)

// Flows has the calls that read and change flows.
type Flows struct {
	Ledger    *ledger.Ledger
	Admission *admission.Admitter
}

// Show returns the flow that a lookup names, with its tasks and its steps.
func (fs Flows) Show(ctx context.Context, lookup string) (api.Flow, error) {
	f, err := fs.Find(ctx, lookup)
	if err != nil {
		return api.Flow{}, err
	}
	return fs.view(ctx, f)
}

// Filter selects flows. An empty field selects all.
type Filter struct {
	Status task.FlowStatus
	Mode   task.SyncMode
}

// List returns a page of flows with their tasks, newest first, and the cursor of the next page.
func (fs Flows) List(
	ctx context.Context, filter Filter, after ledger.Cursor, limit int,
) ([]api.Flow, ledger.Cursor, error) {
	status, statusErr := input.ChooseIfSet("the status", filter.Status, task.FlowStatuses()...)
	mode, err := input.ChooseIfSet("the mode", filter.Mode, task.Managed, task.Mirrored)
	if err = cmp.Or(statusErr, err); err != nil {
		return nil, ledger.Cursor{}, err
	}
	flows, next, err := page(ctx, fs.Ledger.Reader, Filter{Status: status, Mode: mode}, after, limit)
	if err != nil {
		return nil, next, err
	}
	views := make([]api.Flow, len(flows))
	for i, f := range flows {
		if views[i], err = fs.withTasks(ctx, f); err != nil {
			return nil, next, err
		}
		if _, views[i].FollowUpID, err = fs.ownTaskAndFollowUp(ctx, f); err != nil {
			return nil, next, err
		}
	}
	return views, next, nil
}

// ownTaskAndFollowUp returns the own task of a flow from a file, and the flow that resumed it, as far as they are kept.
func (fs Flows) ownTaskAndFollowUp(ctx context.Context, f task.Flow) (*task.Task, task.FlowID, error) {
	if !isFromFile(f) {
		return nil, "", nil
	}
	own, found, err := fs.Ledger.FindTask(ctx, task.ID(f.ID))
	if !found {
		return nil, "", err
	}
	if own.RerunAs == "" {
		return &own, "", nil
	}
	next, found, err := fs.Ledger.FindTask(ctx, own.RerunAs)
	if !found || !next.LeadsFlow() {
		return &own, "", err
	}
	return &own, task.FlowID(next.ID), nil
}

func (fs Flows) withTasks(ctx context.Context, f task.Flow) (api.Flow, error) {
	tasks, err := tasksOf(ctx, fs.Ledger.Reader, f.ID)
	view := api.Flow{Flow: f, Tasks: tasks, TaskSummary: task.NewCounts()}
	for _, t := range tasks {
		view.TaskSummary.Add(t.Status, t.Runtime, 1)
	}
	return view, err
}

// view adds to a flow its tasks and, if it is from a file, its own task and its steps.
func (fs Flows) view(ctx context.Context, f task.Flow) (api.Flow, error) {
	view, err := fs.withTasks(ctx, f)
	if err != nil || !isFromFile(f) {
		return view, err
	}
	if view.Own, view.FollowUpID, err = fs.ownTaskAndFollowUp(ctx, f); err != nil {
		return view, err
	}
	view.Steps, err = stepsWithTasks(ctx, fs.Ledger.Reader, f.ID, view.Tasks)
	return view, err
}

// Asking returns the tasks of a flow, and those below them, that have an open request. The oldest is first.
func (fs Flows) Asking(ctx context.Context, id task.FlowID) (asking []task.Task, err error) {
	all, err := fs.Ledger.AwaitingApproval(ctx)
	for _, t := range all {
		line, err := fs.Ledger.Lineage(ctx, t)
		if err != nil {
			return nil, err
		}
		if slices.ContainsFunc(line, func(above task.Task) bool { return above.ParentFlowID == id }) {
			asking = append(asking, t)
		}
	}
	return asking, err
}

// change runs apply, in a transaction, on the flow that a lookup names. It returns the flow as that left it.
func (fs Flows) change(
	ctx context.Context, lookup string, apply func(context.Context, *ledger.Tx, task.Flow) error,
) (api.Flow, error) {
	found, err := fs.Find(ctx, lookup)
	if err != nil {
		return api.Flow{}, err
	}
	changed, err := ledger.WriteResult(ctx, fs.Ledger, func(ctx context.Context, tx *ledger.Tx) (task.Flow, error) {
		f, err := Get(ctx, tx.Reader, found.ID)
		if err != nil {
			return f, err
		}
		if err := apply(ctx, tx, f); err != nil {
			return f, err
		}
		return Get(ctx, tx.Reader, f.ID)
	})
	if err != nil {
		return api.Flow{}, err
	}
	return fs.view(ctx, changed)
}

func isFromFile(f task.Flow) bool { return f.ControllerID == task.FileController }

// checkUnfinished refuses a flow that can no longer change.
func checkUnfinished(f task.Flow) error {
	switch {
	case !f.Status.Known():
		return ledger.Conflict("flow %s has the unknown status %q, so errand leaves it as it is",
			f.ID.Short(), f.Status)
	case f.Finished():
		return ledger.Conflict("flow %s has already ended (%s)", f.ID.Short(), f.Status)
	}
	return nil
}

// markUpdated notes a change at a time. A flow's times never go back, whatever the clock does.
func markUpdated(f *task.Flow, now task.Time) { f.UpdatedAt = max(now, f.UpdatedAt, f.CreatedAt) }

// setStatus also clears what the flow was waiting for.
func setStatus(f *task.Flow, status task.FlowStatus) {
	f.Status, f.Wait, f.BlockedTaskID, f.BlockedSummary = status, nil, "", ""
}

func markEnded(f *task.Flow, status task.FlowStatus, now task.Time) {
	setStatus(f, status)
	markUpdated(f, now)
	f.EndedAt = f.UpdatedAt
}
