package service

import (
	"cmp"
	"context"

	"github.com/errand-run/errand/client/api"
	"github.com/errand-run/errand/internal/admission/input"
	"github.com/errand-run/errand/internal/ledger"
	"github.com/errand-run/errand/internal/util/plain"
	"github.com/errand-run/errand/task"
)

const listFlows = "errand tasks flow list"

func flowView(f ledger.FlowWithTasks) api.Flow {
	view := api.Flow{Flow: f.Flow, Tasks: f.Tasks, TaskSummary: task.NewCounts()}
	for _, t := range f.Tasks {
		view.TaskSummary.Add(t.Status, t.Runtime, 1)
	}
	return view
}

// onFlow finds a flow, has change act on it, and returns the result with its tasks.
func (s *Service) onFlow(ctx context.Context, lookup string, change func(
	task.Flow,
) (task.Flow, error)) (api.Flow, error) {
	if err := checkSizes(sized{"the id", len(lookup), maxLabel}); err != nil {
		return api.Flow{}, err
	}
	f, err := s.Ledger.LookupFlow(ctx, lookup)
	if err != nil {
		return api.Flow{}, withHint(err, listFlows)
	}
	if f, err = change(f); err != nil {
		return api.Flow{}, explain(err)
	}
	tasks, err := s.Ledger.FlowTasks(ctx, f.ID)
	view := flowView(ledger.FlowWithTasks{Flow: f, Tasks: tasks})
	if err != nil || f.ControllerID != task.FileController {
		return answer(view, err)
	}
	own, found, ownErr := s.Ledger.Existing(ctx, task.ID(f.ID), "")
	if found {
		view.Own = &own
	}
	view.Steps, err = s.Ledger.Steps(ctx, f.ID, tasks)
	return answer(view, cmp.Or(ownErr, err))
}

// Flow returns the flow that a lookup names: an id, a unique prefix of one, or an
// owner key.
func (s *Service) Flow(ctx context.Context, lookup string) (api.Flow, error) {
	if err := Authorize(ctx, ReadFlows); err != nil {
		return api.Flow{}, err
	}
	return s.onFlow(ctx, lookup, func(f task.Flow) (task.Flow, error) { return f, nil })
}

// Flows returns a page of flows, newest first.
func (s *Service) Flows(ctx context.Context, q api.FlowQuery) (api.FlowPage, error) {
	if err := Authorize(ctx, ReadFlows); err != nil {
		return api.FlowPage{}, err
	}
	status, statusErr := chooseIfSet("the status", q.Status, task.FlowStatuses()...)
	after, limit, err := parsePage(q.Cursor, q.Limit)
	if err = cmp.Or(statusErr, err); err != nil {
		return api.FlowPage{}, err
	}
	flows, next, err := s.Ledger.FlowPage(ctx, status, after, limit)
	if err != nil {
		return api.FlowPage{}, explain(err)
	}
	whole, err := s.Ledger.WithTasks(ctx, flows)
	page := api.FlowPage{Flows: make([]api.Flow, len(whole)), NextCursor: formatCursor(next)}
	for i, f := range whole {
		page.Flows[i] = flowView(f)
	}
	return answer(page, err)
}

// CreateFlow starts a managed flow.
func (s *Service) CreateFlow(ctx context.Context, in api.CreateFlow) (api.Flow, error) {
	if err := Authorize(ctx, ChangeFlows); err != nil {
		return api.Flow{}, err
	}
	id, err := input.IDOrNew("flowId", in.FlowID)
	err = cmp.Or(err,
		checkSizes(sized{"the goal", len(in.Goal), maxText}, sized{"the step", len(in.CurrentStep), maxLabel},
			sized{"controllerId", len(in.ControllerID), maxName}, sized{"the requester", len(in.Requester), maxName},
			sized{"the state", len(in.State), maxResult}))
	if err != nil {
		return api.Flow{}, err
	}
	f := task.Flow{
		ID: id, Goal: s.line(in.Goal), ControllerID: s.line(in.ControllerID), Notify: task.Silent,
		OwnerKey: cmp.Or(plain.Line(in.Requester), api.DefaultOwner), CurrentStep: s.line(in.CurrentStep),
		State: in.State,
	}
	if f.Goal == "" || f.ControllerID == "" {
		return api.Flow{}, invalid("a flow needs a goal, and a controllerId that names the program which drives it")
	}
	if f.ControllerID == task.FileController {
		return api.Flow{}, invalid("the controllerId %s is errand's own; choose another", f.ControllerID)
	}
	if _, err := s.Ledger.CreateFlow(ctx, f); err != nil {
		return api.Flow{}, explain(err)
	}
	return s.Flow(ctx, string(id))
}

// advance is onFlow for a controller's change.
func (s *Service) advance(ctx context.Context, lookup string, in api.FlowStep, change func(
	ledger.Step,
) (task.Flow, error)) (api.Flow, error) {
	if err := checkSizes(sized{"the step", len(in.CurrentStep), maxLabel},
		sized{"the state", len(in.State), maxResult}); err != nil {
		return api.Flow{}, err
	}
	return s.onFlow(ctx, lookup, func(f task.Flow) (task.Flow, error) {
		return change(ledger.Step{
			Flow:        f.ID,
			Revision:    in.Revision,
			CurrentStep: s.line(in.CurrentStep),
			State:       in.State,
		})
	})
}

// LinkTask makes a task a part of a managed flow.
func (s *Service) LinkTask(ctx context.Context, lookup string, in api.LinkTask) (api.Flow, error) {
	if err := Authorize(ctx, ChangeFlows); err != nil {
		return api.Flow{}, err
	}
	t, err := s.Task(ctx, string(in.TaskID))
	if err != nil {
		return api.Flow{}, err
	}
	return s.advance(ctx, lookup, in.FlowStep, func(step ledger.Step) (task.Flow, error) {
		return s.Ledger.LinkTask(ctx, step, t.ID)
	})
}

// WaitFlow pauses a managed flow.
func (s *Service) WaitFlow(ctx context.Context, lookup string, in api.WaitFlow) (api.Flow, error) {
	if err := Authorize(ctx, ChangeFlows); err != nil {
		return api.Flow{}, err
	}
	if err := checkSizes(sized{"waitJson", len(in.Wait), maxResult},
		sized{"blockedSummary", len(in.BlockedSummary), maxLabel}); err != nil {
		return api.Flow{}, err
	}
	wait := ledger.Wait{For: in.Wait, BlockedSummary: s.line(in.BlockedSummary)}
	if in.BlockedTaskID != "" {
		t, err := s.Task(ctx, string(in.BlockedTaskID))
		if err != nil {
			return api.Flow{}, err
		}
		wait.BlockedTaskID = t.ID
	}
	return s.advance(ctx, lookup, in.FlowStep, func(step ledger.Step) (task.Flow, error) {
		return s.Ledger.WaitFlow(ctx, step, wait)
	})
}

// ResumeFlow makes a managed flow run again.
func (s *Service) ResumeFlow(ctx context.Context, lookup string, in api.FlowStep) (api.Flow, error) {
	if err := Authorize(ctx, ChangeFlows); err != nil {
		return api.Flow{}, err
	}
	return s.advance(ctx, lookup, in, func(step ledger.Step) (task.Flow, error) {
		return s.Ledger.ResumeFlow(ctx, step)
	})
}

// FinishFlow ends a managed flow.
func (s *Service) FinishFlow(ctx context.Context, lookup string, in api.FinishFlow) (api.Flow, error) {
	if err := Authorize(ctx, ChangeFlows); err != nil {
		return api.Flow{}, err
	}
	status, err := Choose("the status", cmp.Or(in.Status, task.FlowSucceeded), task.FlowSucceeded, task.FlowFailed)
	if err != nil {
		return api.Flow{}, err
	}
	return s.advance(ctx, lookup, in.FlowStep, func(step ledger.Step) (task.Flow, error) {
		return s.Ledger.FinishFlow(ctx, step, status)
	})
}

// CancelFlow stores a cancel for a flow and its tasks.
func (s *Service) CancelFlow(ctx context.Context, lookup string) (api.Flow, error) {
	if err := Authorize(ctx, ChangeFlows); err != nil {
		return api.Flow{}, err
	}
	return s.onFlow(ctx, lookup, func(f task.Flow) (task.Flow, error) { return s.Ledger.CancelFlow(ctx, f.ID) })
}
